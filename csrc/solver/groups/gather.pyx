"""Collecting a worker's models, so that their largest parts are solved side by side."""

from importlib import import_module

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from contract cimport (
    AUTOMATIC, INTERIOR, RUNNING, SOLVED, STALLED, VALUE, Certificate, Job, Stop, Task,
)
from pdgfast._core.driver cimport add_up
from pdgfast._core.fronts cimport StepCost, measure_fronts
from pdgfast._core.load cimport load_objective
from pdgfast._core.objective cimport N_VECTORS
from pdgfast._core.passes cimport Passes, open_passes
from pdgfast._core.peel cimport Reduction
from pdgfast._core.plan cimport plan_bytes
from pdgfast._core.policy cimport method_for_lanes
from pdgfast._core.run cimport rounding_of
from pdgfast._core.stack cimport Top, close_stack, open_stack, push
from pdgfast._core.terms cimport reduce_numbers
from real cimport largest, real


cdef Method gathering_method(Worker worker) noexcept:
    """Or AUTOMATIC. It holds for the whole batch, so that no model's answer depends on another."""
    cdef const Job* job = &worker.job
    cdef const Reduction* r = &job.plan.reduction
    cdef Objective o
    if job.settings.goal != VALUE or job.settings.method != AUTOMATIC or not job.plan.n_parts:
        return AUTOMATIC
    if min(job.settings.max_iter, job.settings.time_limit, job.settings.threshold) < INFINITY:
        return AUTOMATIC
    memset(&o, 0, sizeof(Objective))
    o.tree = &job.plan.parts[job.plan.n_parts - 1].tree
    o.n = o.tree.table_entries
    cdef StepCost step = measure_fronts(&o)
    cdef double convexity = job.settings.gamma / largest(<real*>job.numbers.beta, r.n_edges)
    cdef Method method = method_for_lanes(
        o.tree, step.time, convexity, r.scopes.n_tables == r.n_edges  # records differ in zeros
    )
    cdef double size = step.bytes if method == INTERIOR else sizeof(real) * (
        2 * step.entries + 2 * N_VECTORS * o.n
    )
    if 2 * MAX_MODELS * size > job.settings.max_memory - plan_bytes(job.plan):
        return AUTOMATIC
    return method


cdef bint are_alike(const Objective* a, const Objective* b) noexcept nogil:
    cdef bint alike = (a.gamma > 0) == (b.gamma > 0)
    cdef Py_ssize_t i
    for i in range(a.n):
        alike &= (a.mask[i] == b.mask[i]) & ((a.weight[i] > 0) == (b.weight[i] > 0))
    return alike


cdef void fill_lane(
    Group* group, int k, int room, const Objective* o, const Task* task
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(N_VECTORS * o.n):
        group.vectors[i * room + k] = o.log_p[i]
    group.gamma[k], group.scale[k], group.tolerance[k] = o.gamma, o.scale, task.tolerance
    group.known[k] = Certificate(-INFINITY if o.gamma else 0, INFINITY, rounding_of(o), 0, 0, 0, 0)


@cython.final
cdef class Gathering:
    def __cinit__(self, Worker worker not None, Method method):
        open_stack(&self.stack)
        module = import_module("pdgfast._core.several.group")
        self.solve_group = <SolveGroup>PyCapsule_GetPointer(module.ENTRY, NULL)
        self.worker, self.room, self.group.method = worker, module.SIZE, method
        cdef Py_ssize_t n_results = self.room * worker.job.plan.n_parts
        self.results = <Result*>worker.arena.take(n_results, sizeof(Result))

    def __dealloc__(self):
        close_stack(&self.stack)

    cdef Offer offer(self) noexcept nogil:
        """The model that has the worker's numbers. Its lesser parts are solved at once."""
        cdef Job* job = &self.worker.job
        cdef Group* group = &self.group
        cdef int k = group.size, last = job.plan.n_parts - 1
        cdef const Task* task = job.tasks + last
        cdef Top top = self.stack.top
        cdef Objective o
        cdef Passes passes
        job.constant = reduce_numbers(&self.worker.terms, &job.numbers, &job.settings)
        if job.constant.value == INFINITY or self.worker.solve_parts(last) > SOLVED:
            return REFUSED
        open_passes(&passes, &self.stack, &task.part.tree, job.monitor, 1)
        cdef Stop stop = load_objective(&o, task, &self.worker.terms, &passes, &self.stack)
        cdef bint fit = stop == RUNNING and o.has_soft_duals and not o.has_hard
        if fit and k == 0:  # this objective stays on the stack
            group.vectors = <double*>push(&self.stack, N_VECTORS * o.n * self.room, sizeof(double))
            self.first, group.part, group.tables, group.live = o, o.part, o.tables, o.live
            fit = not self.stack.exhausted
        if not fit or k > 0:
            self.stack.top = top
        if not fit or group.method == INTERIOR and not are_alike(&self.first, &o):
            return UNLIKE if fit else REFUSED
        fill_lane(group, k, self.room, &o, task)
        self.constants[k], group.size = job.constant, k + 1
        memcpy(self.results + k * job.plan.n_parts, job.results, last * sizeof(Result))
        return TAKEN

    cdef int solve(self) noexcept nogil:
        """Returns the number of models, each of which then has a `result`."""
        cdef Job* job = &self.worker.job
        cdef int size = self.group.size, k
        if size:
            for k in range(size, self.room):
                fill_lane(&self.group, k, self.room, &self.first, job.tasks + job.plan.n_parts - 1)
            self.solve_group(&self.group, &self.stack, job.monitor)
        self.group.size, self.stack.top = 0, Top(&self.stack.blocks, NULL, 0)
        return size

    cdef Result result(self, int k) noexcept nogil:
        """Of the whole model. Unless it is SOLVED, the model must be solved alone."""
        cdef Job job = self.worker.job
        job.constant, job.results = self.constants[k], self.results + k * job.plan.n_parts
        job.results[job.plan.n_parts - 1] = Result(
            STALLED, self.group.known[k], 0, 0, INFINITY, False, INFINITY
        )
        return add_up(&job)
