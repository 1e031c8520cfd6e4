"""Solving one model: reduce, then an engine for each part, then restore."""

from importlib import import_module

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.time cimport monotonic
from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memcpy

from buffers cimport doubles
from contract cimport (
    DISTRIBUTION, INFEASIBLE, INTERRUPTED, LOCAL_MINIMUM, NONCONVEX, OUT_OF_MEMORY, OUT_OF_TIME,
    PRECISE, RUNNING, SOLVED, STALLED, VALUE, Answer, Certificate, History, Method, Refine,
    Settings, Task, Tolerance,
)
from pdgfast._core.exact cimport solve_exactly
from pdgfast._core.monitor cimport Monitor, set_time_limit
from pdgfast._core.peel cimport ABSORBED, Term
from pdgfast._core.plan cimport EXACT, RELAXED, Part, Plan, part_bytes, plan_bytes
from pdgfast._core.policy cimport precision_pays
from pdgfast._core.restore cimport restore
from pdgfast._core.stack cimport close_stack, open_stack
from pdgfast._core.terms cimport open_terms, reduce_numbers
from pdgfast._core.tolerance cimport (
    accurate, falls_short, feasible, part_tolerance, value_proved, whole_tolerance,
)

cnp.import_array()

ctypedef Result (*Relax)(
    const Task* task, const Terms* terms, bint from_above, void* answers
) noexcept nogil

cdef double WAYPOINT_ENTRIES = 1e7  # of a part: the interior-point method takes no larger one
cdef double WAYPOINT_SHARE = 1000  # bytes of the budget for each, so that it is negligible

METHODS = ("automatic", "descent", "interior", "normal", "newton", "precise")
STATUSES = ("optimal", "local", "stopped", "nonconvex", "infeasible")
REASONS = (
    "running", "solved", "local minimum", "stalled", "out of iterations", "out of time",
    "nonconvex", "infeasible",
)


cdef int status_of(Stop stop) noexcept nogil:
    """A position in STATUSES."""
    if stop <= LOCAL_MINIMUM:
        return stop - SOLVED
    return 3 if stop == NONCONVEX else 4 if stop == INFEASIBLE else 2


cdef inline Result ended(Stop stop, double lower, double upper) noexcept nogil:
    return Result(stop, Certificate(lower, upper, 0, 0, 0, 0, 0), 0, 0, INFINITY, False, INFINITY)


cdef Result add_up(const Job* job) noexcept nogil:
    """The whole model's result. Parts that fell short are forgiven if the whole does not."""
    cdef double constant = job.constant.value, rounding = job.constant.rounding
    cdef Result whole = ended(SOLVED, constant - rounding, constant)
    cdef Certificate* known = &whole.known
    cdef Tolerance tolerance = whole_tolerance(&job.settings)
    cdef const Result* part
    cdef int k
    known.rounding, known.error = rounding, job.constant.error * job.constant.error
    for k in range(job.plan.n_parts):
        part = job.results + k
        whole.stop = max(whole.stop, part.stop)
        whole.entropy += part.entropy
        whole.iterations += part.iterations
        whole.convex_gamma = min(whole.convex_gamma, part.convex_gamma)
        known.lower += part.known.lower
        known.upper += part.known.upper
        known.rounding += part.known.rounding
        known.error += part.known.error * part.known.error
        known.residual = max(known.residual, part.known.residual)
        known.misfit = max(known.misfit, part.known.misfit)
    if whole.stop >= INFEASIBLE:
        return ended(whole.stop, INFINITY, INFINITY)
    if job.settings.gamma == 0:
        known.lower = max(known.lower, 0.0)
    cdef bint proved = value_proved(&tolerance, known)
    known.upper, known.error = max(known.upper, known.lower), min(sqrt(known.error), 1.0)
    if whole.stop != LOCAL_MINIMUM and whole.stop <= OUT_OF_TIME:
        whole.stop = SOLVED if proved and accurate(&tolerance, known) else max(whole.stop, STALLED)
    if not proved:  # then rounding may be what keeps it from the truth
        known.upper += known.rounding
    return whole


cdef bint is_proved(const Job* job, const Result* whole) noexcept nogil:
    cdef Tolerance tolerance = whole_tolerance(&job.settings)
    return value_proved(&tolerance, &whole.known)


cdef void* entry_of(const char* module, Monitor* monitor) noexcept with gil:
    """The function of an engine that is imported only when needed, or NULL after an error."""
    try:
        return PyCapsule_GetPointer(import_module(f"pdgfast._core.{module.decode()}").ENTRY, NULL)
    except BaseException as error:
        (<list>monitor.errors).append(error)
        return NULL


@cython.final
cdef class Worker:
    """The memory in which one thread solves models of one wiring, one after another."""

    def __cinit__(self, Wiring wiring not None, settings, bint distribution, Watch watch not None):
        cdef Job* job = &self.job
        cdef Settings* s = &job.settings
        cdef const Part* part
        cdef int k
        open_stack(&self.stack)
        self.wiring, self.watch, self.arena, self.approximations = wiring, watch, Arena(), []
        (s.gamma, s.tol, s.max_iter, s.time_limit, s.local, s.n_threads, s.max_memory,
         s.threshold, method) = settings
        s.method = <Method><int>METHODS.index(method)
        s.goal = DISTRIBUTION if distribution or s.local else VALUE
        if not (0 <= s.gamma < INFINITY and s.tol > 0 and s.n_threads > 0):
            raise ValueError("the settings are out of range")
        job.plan, job.monitor = wiring.wired(), &watch.monitor
        job.tasks = <Task*>self.arena.take(job.plan.n_parts, sizeof(Task))
        job.results = <Result*>self.arena.take(job.plan.n_parts, sizeof(Result))
        self.handovers = <Handover*>self.arena.take(job.plan.n_parts, sizeof(Handover))
        cdef double* lam = <double*>self.arena.take(job.plan.core_entries, sizeof(double))
        for k in range(job.plan.n_parts):
            part = job.plan.parts + k
            self.handovers[k].lam = lam + part.core_at
            if distribution and s.gamma == 0 and part.engine != RELAXED and (
                part.order.entries < min(WAYPOINT_ENTRIES, s.max_memory / WAYPOINT_SHARE)
            ):
                self.handovers[k].waypoint = <double*>self.arena.take(
                    2 * part.tree.clique_entries + part.tree.table_entries, sizeof(double)
                )
        self.chosen = self.arena.ints(job.plan.n_parts, 0)
        open_terms(&self.terms, &self.stack, &job.plan.reduction)
        if self.stack.exhausted:
            raise MemoryError
        job.peeled = <double*>self.terms.log_q

    def __dealloc__(self):
        close_stack(&self.stack)

    cdef Result solve(self) noexcept nogil:
        """Solve the model that has `job.numbers`, and fill `job.answer`."""
        cdef Job* job = &self.job
        set_time_limit(job.monitor, job.settings.time_limit)
        job.constant, self.idef = reduce_numbers(&self.terms, &job.numbers, &job.settings), NAN
        if job.constant.value == INFINITY:
            return ended(INFEASIBLE, INFINITY, INFINITY)
        cdef Stop stop = self.solve_parts(job.plan.n_parts)
        cdef Result whole = add_up(job) if stop < INFEASIBLE else ended(stop, INFINITY, INFINITY)
        if whole.stop <= STALLED:
            whole = self.refine(whole)
        if job.settings.goal == DISTRIBUTION and whole.stop < NONCONVEX:
            self.idef = restore(&self.terms, &job.numbers, &job.answer, &self.stack) - whole.entropy
        if self.stack.exhausted:
            whole.stop = OUT_OF_MEMORY
        return whole

    cdef Result solve_part(self, int k, double later) noexcept nogil:
        """A part that may take all the time gets its tables' share; `later` entries are to come."""
        cdef const Task* task = self.job.tasks + k
        if task.part.engine == EXACT:
            return solve_exactly(task, &self.terms, &self.stack)
        cdef double deadline = task.monitor.deadline
        cdef double share = task.part.table_entries / (task.part.table_entries + later)
        set_time_limit(task.monitor, share * (deadline - monotonic()))
        cdef Result result = self.bracket_part(task)
        task.monitor.deadline = deadline
        return result

    cdef Result bracket_part(self, const Task* task) noexcept nogil:
        cdef void* found = <void*>self.approximations
        cdef Relax solve_relaxed = <Relax>entry_of("relaxed", task.monitor)
        if solve_relaxed == NULL:
            return ended(INTERRUPTED, INFINITY, INFINITY)
        if task.part.engine == RELAXED:
            return solve_relaxed(task, &self.terms, True, found)
        cdef Result below = solve_relaxed(task, &self.terms, False, found)
        cdef bint value = task.settings.goal == VALUE
        if below.stop >= INFEASIBLE or value and below.stop in (SOLVED, OUT_OF_TIME):
            return below
        cdef Result result = solve_exactly(task, &self.terms, &self.stack)
        result.known.lower = max(result.known.lower, below.known.lower)
        if value and below.known.upper < (
            result.known.upper if feasible(&result.known) else INFINITY
        ):
            result.known.upper = below.known.upper
            result.known.residual = result.known.misfit = 0
        return result

    cdef Stop solve_parts(self, int count) noexcept nogil:
        """Solve the first `count`, and set the next one's task. Returns the last reason."""
        cdef Job* job = &self.job
        cdef const Plan* plan = job.plan
        cdef double offset = job.constant.value, spare = job.settings.max_memory - plan_bytes(plan)
        cdef Settings brief = job.settings  # for once the model is known not to be convex
        cdef const Settings* settings = &job.settings
        cdef Stop stop = RUNNING
        cdef int k
        cdef double later = 0
        brief.max_iter = 0
        for k in range(plan.n_parts):
            later += plan.parts[k].table_entries
        for k in range(plan.n_parts):
            later -= plan.parts[k].table_entries
            job.tasks[k] = Task(
                plan.parts + k, settings, job.numbers.warm,
                part_tolerance(settings, k, plan.n_parts, offset),
                spare - part_bytes(plan.parts + k), False, job.answer, job.monitor,
                self.handovers + k,
            )
            self.handovers[k].temperature, self.handovers[k].has_waypoint = 0, False
            if k < plan.n_parts - 1:
                job.tasks[k].answer.history = NULL
            if k == count:
                break
            job.results[k] = self.solve_part(k, later)
            stop = max(stop, job.results[k].stop)
            if stop >= INFEASIBLE:
                break
            if stop == NONCONVEX:
                settings = &brief
            offset += job.results[k].known.lower
        return stop

    cdef Result refine(self, Result whole) noexcept nogil:
        """Solve again, in more precision, the small parts that fell short or are in doubt."""
        cdef Job* job = &self.job
        cdef const Result* part
        cdef bint needed
        cdef int k, n_chosen = 0
        for k in range(job.plan.n_parts):
            part = job.results + k
            needed = job.settings.method == PRECISE or falls_short(
                &job.settings, &whole.known, &part.known, job.plan.n_parts
            )
            if (needed or part.doubtful) and precision_pays(
                part.step_time, &job.plan.parts[k].tree, needed
            ) and job.tasks[k].spare_bytes > part_bytes(job.plan.parts + k):
                self.chosen[n_chosen] = k
                n_chosen += 1
        needed = job.constant.rounding > job.settings.tol / 100 and not is_proved(job, &whole)
        needed |= 0 < whole_tolerance(&job.settings).accuracy < job.constant.error
        if not n_chosen and not needed:
            return whole
        cdef Refine again = <Refine>entry_of("precise.refine", job.monitor)
        if again == NULL or not again(job, self.chosen, n_chosen):
            return ended(INTERRUPTED if again == NULL else OUT_OF_MEMORY, INFINITY, INFINITY)
        return add_up(job)


@cython.final
cdef class Outcome:
    """The result of a solve. The arrays are None for the value alone."""

    cdef readonly str status, reason
    cdef readonly double lower, upper, error, residual, idef, convex_gamma
    cdef readonly Py_ssize_t iterations
    cdef readonly bint proved
    cdef readonly double attained  # `upper` if the hard rows are met, and else ∞
    cdef readonly double impossible_share  # of the relaxed networks' samples
    cdef readonly double margin  # the part of `upper` that allows for the noise of samples
    cdef readonly list nonconvex
    cdef readonly list networks  # of the relaxed parts: (starts, members, log tables)
    cdef readonly object mass, multiplier, blame, log_tables, theta, history


cdef inline cnp.ndarray zeros(cnp.npy_intp size):
    return cnp.PyArray_ZEROS(1, &size, cnp.NPY_FLOAT64, 0)


cdef inline double* data(object array) noexcept:
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef list edges_at_fault(const Job* job):
    cdef const Term* terms = job.plan.reduction.terms
    return [
        j for j in range(job.plan.reduction.n_edges)
        if job.answer.nonconvex[terms[j].host if terms[j].fate == ABSORBED else j]
    ]


def solve(Wiring wiring not None, numbers, settings, bint distribution, warm, Watch watch not None):
    """Solve one model, which has no probes."""
    cdef Worker worker = Worker(wiring, settings, distribution, watch)
    cdef Outcome out = Outcome.__new__(Outcome)
    cdef Job* job = &worker.job
    cdef const Plan* plan = job.plan
    cdef int m = plan.reduction.scopes.n_tables
    cdef Result result
    job.numbers.tables = doubles(numbers.tables, plan.reduction.table_entries)
    job.numbers.alpha, job.numbers.beta = doubles(numbers.alpha, m), doubles(numbers.beta, m)
    job.numbers.warm = NULL if warm is None else doubles(warm, plan.core_entries)
    if job.settings.goal == DISTRIBUTION:
        out.mass, out.blame = zeros(plan.reduction.term_entries), zeros(m)
        out.multiplier = zeros(plan.reduction.term_entries)
        out.log_tables, out.theta = zeros(plan.network_entries), zeros(plan.core_entries)
        job.answer = Answer(
            data(out.mass), data(out.multiplier), data(out.blame), data(out.log_tables),
            data(out.theta), <History*>worker.arena.take(1, sizeof(History)), NULL,
        )
    job.answer.nonconvex = worker.arena.ints(plan.reduction.n_terms, 0)
    with nogil:
        result = worker.solve()
    watch.check()
    if result.stop == OUT_OF_MEMORY:
        raise MemoryError
    out.status, out.reason = STATUSES[status_of(result.stop)], REASONS[result.stop]
    out.lower, out.upper, out.error = result.known.lower, result.known.upper, result.known.error
    out.residual, out.iterations = result.known.residual, <Py_ssize_t>result.iterations
    out.idef, out.convex_gamma = worker.idef, result.convex_gamma
    out.attained, out.networks = out.upper if feasible(&result.known) else INFINITY, []
    for margin, impossible, network in worker.approximations:
        out.margin += margin if out.attained < INFINITY else 0
        out.impossible_share += impossible * (1 - out.impossible_share)
        out.networks += [network] if network else []
    out.proved = is_proved(job, &result)
    out.nonconvex = edges_at_fault(job) if result.stop == NONCONVEX else []
    if distribution:
        out.history = zeros(3 * job.answer.history.n).reshape(-1, 3)
        memcpy(data(out.history), job.answer.history.rows, out.history.nbytes)
    return out
