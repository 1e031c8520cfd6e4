"""Many models that share a wiring: each thread solves whole rows with a worker of its own."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.time cimport monotonic
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.string cimport memcpy

from buffers cimport doubles, ints
from contract cimport (
    AUTOMATIC, DESCENT, DISTRIBUTION, MAX_MODELS, OUT_OF_MEMORY, SOLVED, STALLED, Job, Method,
    Numbers, Result,
)
from pdgfast._core.arena cimport Arena
from pdgfast._core.driver cimport Worker, status_of
from pdgfast._core.gather cimport REFUSED, UNLIKE, Gathering, Offer, gathering_method
from pdgfast._core.monitor cimport Watch, interrupted, look, tend
from pdgfast._core.peel cimport Reduction
from pdgfast._core.plan cimport Wiring

cdef extern from "threads.h" nogil:
    Py_ssize_t claim "pdg_claim"(Py_ssize_t* next, Py_ssize_t count)

cnp.import_array()

cdef double SPIN_SECONDS = 0.002  # for which the first thread waits on the others without sleeping
cdef enum:
    CHUNK_ENTRIES = 1024  # a thread claims rows with about this many core entries at a time


cdef struct Column:
    # Values that differ by row: row r has values[r * size:(r + 1) * size], for this place.
    double* values
    Py_ssize_t at, size


cdef struct Columns:
    int n
    Column* columns


cdef struct Batch:
    Columns inputs  # into a thread's numbers
    Columns outputs  # from its answer
    const int* observed  # per row and probe
    int n_probes
    double* lower
    double* upper
    int* status
    Py_ssize_t n_rows, next_row, chunk
    bint out_of_memory


cdef struct Thread:
    PyObject* worker
    PyObject* gathering  # or NULL
    Py_ssize_t waiting[MAX_MODELS]  # the rows that it has
    Job* job
    double* numbers  # the tables, then α, then β
    volatile int busy


cdef Columns read_columns(Arena arena, list pairs, Py_ssize_t n_rows, Py_ssize_t room) except *:
    """From pairs of a place and an array with one row per model."""
    cdef Columns result = Columns(len(pairs), <Column*>arena.take(len(pairs), sizeof(Column)))
    cdef Py_ssize_t at, size
    cdef int k
    for k in range(result.n):
        at, array = pairs[k]
        size = array.size // n_rows
        if not 0 <= at <= room - size:
            raise ValueError("a column lies outside the model")
        result.columns[k] = Column(doubles(array, n_rows * size), at, size)
    return result


cdef bint load_row(Thread* thread, const Batch* batch, Py_ssize_t row) noexcept nogil:
    """True if its own numbers are all positive, so that it has the zeros of most other rows."""
    cdef const Column* column
    cdef bint positive = True
    cdef Py_ssize_t i
    cdef int k
    for k in range(batch.inputs.n):
        column = batch.inputs.columns + k
        for i in range(column.size):
            thread.numbers[column.at + i] = column.values[row * column.size + i]
            positive &= thread.numbers[column.at + i] > 0
    thread.job.numbers.observed = batch.observed + row * batch.n_probes
    return positive


cdef void store_row(Job* job, Batch* batch, Py_ssize_t row, Result result) noexcept nogil:
    cdef const Column* column
    cdef Py_ssize_t i
    cdef int k
    batch.lower[row], batch.upper[row] = result.known.lower, result.known.upper
    batch.status[row] = status_of(result.stop)
    if result.stop == OUT_OF_MEMORY:
        batch.out_of_memory = True
    for k in range(batch.outputs.n):
        column = batch.outputs.columns + k
        for i in range(column.size):
            column.values[row * column.size + i] = (
                job.answer.mass[column.at + i] if result.stop < STALLED else NAN
            )
    tend(job.monitor, 50 + 5 * job.plan.reduction.term_entries + job.plan.network_entries)


cdef void solve_waiting(Thread* thread, Batch* batch) noexcept nogil:
    cdef Result result
    cdef int k
    for k in range((<Gathering>thread.gathering).solve()):
        result = (<Gathering>thread.gathering).result(k)
        if result.stop != SOLVED:
            load_row(thread, batch, thread.waiting[k])
            result = (<Worker>thread.worker).solve()
        store_row(thread.job, batch, thread.waiting[k], result)


cdef void solve_row(Thread* thread, Batch* batch, Py_ssize_t row) noexcept nogil:
    """Or let it wait for others, with which it is solved side by side."""
    cdef Offer offer = REFUSED
    cdef int size
    cdef bint usual = load_row(thread, batch, row)
    if thread.gathering != NULL and (
        usual or (<Gathering>thread.gathering).group.method == DESCENT
    ):
        offer = (<Gathering>thread.gathering).offer()
    if offer == REFUSED:
        store_row(thread.job, batch, row, (<Worker>thread.worker).solve())
    elif offer == UNLIKE:
        solve_waiting(thread, batch)
        solve_row(thread, batch, row)
    else:
        size = (<Gathering>thread.gathering).group.size
        thread.waiting[size - 1] = row
        if size == (<Gathering>thread.gathering).room:
            solve_waiting(thread, batch)


cdef void work(Thread* thread, Batch* batch) noexcept nogil:
    cdef Py_ssize_t first = 0, row
    thread.busy = True
    while first < batch.n_rows and not (interrupted(thread.job.monitor) or batch.out_of_memory):
        first = claim(&batch.next_row, batch.chunk)
        for row in range(first, min(first + batch.chunk, batch.n_rows)):
            solve_row(thread, batch, row)
    if thread.gathering != NULL:
        solve_waiting(thread, batch)
    thread.busy = False


cdef void await_others(Thread* threads, int n_threads) noexcept nogil:
    """Keep looking for Ctrl-C, which only the first thread can see, while others finish a row."""
    cdef double start = monotonic()
    cdef int k
    for k in range(1, n_threads):
        while threads[k].busy:
            if monotonic() > start + SPIN_SECONDS:
                look(threads[0].job.monitor, SPIN_SECONDS / 4)


cdef void open_thread(Thread* thread, Worker worker, object numbers) except *:
    """In the worker's own memory, so that no two threads write to one cache line."""
    cdef Job* job = &worker.job
    cdef Py_ssize_t n = job.plan.reduction.table_entries, m = job.plan.reduction.n_edges
    cdef double* own = <double*>worker.arena.take(n + 2 * m, sizeof(double))
    memcpy(own, doubles(numbers.tables, n), n * sizeof(double))
    memcpy(own + n, doubles(numbers.alpha, m), m * sizeof(double))
    memcpy(own + n + m, doubles(numbers.beta, m), m * sizeof(double))
    job.numbers = Numbers(own, own + n, own + n + m, NULL, NULL)
    if job.settings.goal == DISTRIBUTION:
        n = job.plan.reduction.term_entries
        job.answer.mass = <double*>worker.arena.take(2 * n + m, sizeof(double))
        job.answer.multiplier, job.answer.blame = job.answer.mass + n, job.answer.mass + 2 * n
    thread.worker, thread.job, thread.numbers = <PyObject*>worker, job, own
    thread.gathering, thread.busy = NULL, False


def solve_rows(
    Wiring wiring not None, numbers, settings, list inputs not None, observed,
    list outputs not None, lower, upper, cnp.ndarray status not None,
):
    """Solve one model per entry of `status`, filling it, `lower`, `upper` and the `outputs`.

    `inputs` are pairs of a place in (tables, α, β) and the rows' values for it. `outputs` are pairs
    of a place in (masses, multipliers, blame) and an array to fill. `observed` has a state, or -1,
    for each row and probe. `settings.max_memory` is for each thread.
    """
    cdef const Reduction* r = &wiring.wired().reduction
    cdef Py_ssize_t n_rows = cnp.PyArray_SIZE(status)
    cdef int n_threads = min(settings.n_threads, n_rows), k
    cdef Arena arena = Arena()
    cdef Batch batch
    cdef Method method
    if n_threads < 1:
        return
    batch.inputs = read_columns(arena, inputs, n_rows, r.table_entries + 2 * r.n_edges)
    batch.outputs = read_columns(arena, outputs, n_rows, 2 * r.term_entries + r.n_edges)
    batch.n_probes = r.scopes.n_tables - r.n_edges
    batch.observed = ints(observed, n_rows * batch.n_probes)
    batch.lower, batch.upper = doubles(lower, n_rows), doubles(upper, n_rows)
    batch.status, batch.n_rows, batch.next_row = ints(status, n_rows), n_rows, 0
    batch.chunk = min(n_rows // (32 * n_threads), CHUNK_ENTRIES // (1 + wiring.plan.core_entries))
    batch.chunk, batch.out_of_memory = max(batch.chunk, 1), False
    cdef Thread* threads = <Thread*>arena.take(n_threads, sizeof(Thread))
    cdef list errors = []
    cdef list workers = [
        Worker(wiring, settings, len(outputs) > 0, Watch(errors)) for _ in range(n_threads)
    ]
    cdef list gatherings = []
    for k in range(n_threads):
        open_thread(threads + k, workers[k], numbers)
        threads[k].job.monitor.in_charge = k == 0
        if n_threads > 1:
            threads[k].job.settings.n_threads = 1
        method = gathering_method(workers[k])
        if method != AUTOMATIC:
            gatherings.append(Gathering(workers[k], method))
            threads[k].gathering = <PyObject*>gatherings[k]
    with nogil:
        for k in prange(n_threads, num_threads=n_threads, schedule="static"):
            work(threads + k, &batch)
            if k == 0:
                await_others(threads, n_threads)
    (<Worker>workers[0]).watch.check()
    if batch.out_of_memory:
        raise MemoryError
