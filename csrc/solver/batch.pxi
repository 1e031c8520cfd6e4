# Many models that share a plan: each thread solves whole rows with its own engine.

from time import sleep

from cython.parallel cimport prange

from buffers cimport doubles, ints

cdef extern from "threads.h" nogil:
    Py_ssize_t claim "pdg_claim"(Py_ssize_t* next, Py_ssize_t count)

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
    Columns inputs  # into a worker's numbers
    Columns outputs  # from its results
    int n_observed
    const int* states  # per row, for each of the last `n_observed` edges: a state, or -1
    double* lower
    double* upper
    int* status
    double time_limit
    Py_ssize_t n_rows, next_row, chunk


cdef struct Worker:
    Engine engine
    Job job
    Settings settings
    Monitor monitor
    double* numbers  # the tables, then α, then β
    double* results  # the masses, then the multipliers, then the blame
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


cdef inline void observe(Worker* worker, const Batch* batch, Py_ssize_t row) noexcept nogil:
    cdef const Plan* plan = worker.job.plan
    cdef const Term* term = plan.terms + plan.edges.n_tables - batch.n_observed
    cdef int k, state, t
    for k in range(batch.n_observed):
        state = batch.states[row * batch.n_observed + k]
        for t in range(term[k].size):
            worker.numbers[term[k].at + t] = state < 0 or state == t


cdef void solve_row(Worker* worker, const Batch* batch, Py_ssize_t row) noexcept nogil:
    cdef Job* job = &worker.job
    cdef const Column* column
    cdef Report report
    cdef Py_ssize_t i
    cdef bint solved
    cdef int k
    for k in range(batch.inputs.n):
        column = batch.inputs.columns + k
        for i in range(column.size):
            worker.numbers[column.at + i] = column.values[row * column.size + i]
    observe(worker, batch, row)
    if batch.time_limit < INFINITY:
        worker.settings.deadline = monotonic() + batch.time_limit
    report = solve_job(&worker.engine, job)
    batch.lower[row], batch.upper[row] = report.lower, report.upper
    batch.status[row] = report.status
    solved = report.status < STOPPED
    if solved and batch.outputs.n:
        spread_masses(&worker.engine.terms, job)
        assign_blame(&worker.engine.terms, job, worker.results + 2 * job.plan.term_entries)
    for k in range(batch.outputs.n):
        column = batch.outputs.columns + k
        for i in range(column.size):
            column.values[row * column.size + i] = worker.results[column.at + i] if solved else NAN
    tend(&worker.monitor, 50 + 5 * job.plan.term_entries + job.plan.network_entries)


cdef void work(Worker* worker, Batch* batch) noexcept nogil:
    cdef Py_ssize_t first = 0, row
    worker.busy = True
    while first < batch.n_rows and not interrupted(&worker.monitor):
        first = claim(&batch.next_row, batch.chunk)
        for row in range(first, min(first + batch.chunk, batch.n_rows)):
            solve_row(worker, batch, row)
    worker.busy = False


cdef void doze(Monitor* monitor) noexcept with gil:
    try:
        PyErr_CheckSignals()
        sleep(SPIN_SECONDS / 4)
    except BaseException as error:
        (<list>monitor.errors).append(error)


cdef void await_others(Worker** workers, int n_workers) noexcept nogil:
    """Keep looking for Ctrl-C, which only the first thread can see, while others finish a row."""
    cdef double start = monotonic()
    cdef int k
    for k in range(1, n_workers):
        while workers[k].busy:
            if monotonic() > start + SPIN_SECONDS:
                doze(&workers[0].monitor)


cdef Worker* new_worker(
    Arena arena, const Plan* plan, const Settings* settings, object packed, bint results,
    list errors,
) except NULL:
    cdef Worker* worker = <Worker*>arena.take(1, sizeof(Worker))
    cdef Py_ssize_t n = plan.table_entries, m = plan.edges.n_tables
    cdef real* numbers = new_reals(arena, n + 2 * m)
    copy(numbers, <real*>doubles(packed.tables, n), n)
    copy(numbers + n, <real*>doubles(packed.alpha, m), m)
    copy(numbers + n + m, <real*>doubles(packed.beta, m), m)
    worker.numbers, worker.settings = <double*>numbers, settings[0]
    worker.monitor = new_monitor(errors, False, None)
    worker.job.plan, worker.job.settings = plan, &worker.settings
    worker.job.monitor = &worker.monitor
    worker.job.tables, worker.job.alpha = worker.numbers, worker.numbers + n
    worker.job.beta = worker.numbers + n + m
    if results:
        worker.results = <double*>new_reals(arena, 2 * plan.term_entries + m)
        worker.job.mass, worker.job.multiplier = worker.results, worker.results + plan.term_entries
    start_job(&worker.job, &worker.engine, arena, settings.n_threads)
    return worker


def solve_rows(
    Reduction reduction not None, packed, settings, double spare_memory, list inputs not None,
    cnp.ndarray states not None, list outputs not None, lower, upper, cnp.ndarray status not None,
):
    """Solve one model per entry of `status`, filling it, `lower`, `upper` and the `outputs`.

    `inputs` are pairs of a place in (tables, α, β) and the rows' values for it. `outputs` are pairs
    of a place in (masses, multipliers, blame) and an array to fill. `states` are the observations
    that the last edges make.
    """
    cdef const Plan* plan = reduction.wired()
    cdef Py_ssize_t n_rows = cnp.PyArray_SIZE(status), m = plan.edges.n_tables
    cdef Settings s = read_settings(settings, spare_memory, len(outputs) > 0)
    cdef Arena arena = Arena()
    cdef list errors = [], arenas = []
    cdef Batch batch
    cdef int n_workers = min(<Py_ssize_t>s.n_threads, n_rows), k
    if n_rows == 0:
        return
    batch.inputs = read_columns(arena, inputs, n_rows, plan.table_entries + 2 * m)
    batch.outputs = read_columns(arena, outputs, n_rows, 2 * plan.term_entries + m)
    batch.n_observed = min(cnp.PyArray_SIZE(states) // n_rows, m)
    batch.states = ints(states, n_rows * batch.n_observed)
    batch.lower, batch.upper = doubles(lower, n_rows), doubles(upper, n_rows)
    batch.status, batch.time_limit = ints(status, n_rows), settings.time_limit
    s.n_threads = s.n_threads if n_workers == 1 else 1
    cdef Worker** workers = <Worker**>arena.take(n_workers, sizeof(Worker*))
    for k in range(n_workers):
        arenas.append(Arena())  # each its own, so that no two threads write to one cache line
        workers[k] = new_worker(arenas[k], plan, &s, packed, len(outputs) > 0, errors)
    workers[0].monitor.in_charge = True
    batch.chunk = min(n_rows // (32 * n_workers), CHUNK_ENTRIES // (1 + plan.core_entries))
    batch.chunk, batch.next_row, batch.n_rows = max(batch.chunk, 1), 0, n_rows
    with nogil:
        for k in prange(n_workers, num_threads=n_workers, schedule="static"):
            work(workers[k], &batch)
            if k == 0:
                await_others(workers, n_workers)
        for k in range(n_workers):
            free(workers[k].engine.fronts.pool.memory)
    if errors:
        raise errors[0]
