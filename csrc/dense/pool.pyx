"""The closed form for n tables on one variable, with the batch in the vector lanes.

With w = Σβ + γ (1 - n) > 0:  q ∝ Π p^(β/w),  value = -w log Σ Π p^(β/w),  blame = β KL(q ‖ p).
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, fabs

from buffers cimport doubles
from pdgfast._core.arena cimport Arena
from threads cimport thread_number
from vecmath cimport hot_int, vexp, vlog

cnp.import_array()

cdef extern from "lanes.h" nogil:
    ctypedef double* row "double *__restrict"
    void prefetch "pdg_prefetch"(const void* address)
    double log_ratio "pdg_log_ratio"(double x)
    double mass_log2 "pdg_mass_log2"(double x, double s)
    const double LN2 "0x1.62e42fefa39efp-1"

cdef enum:
    LIFT = 54  # binary places by which probabilities are raised, so that none is subnormal
    LINE = 8  # doubles in a cache line
    TILE_ENTRIES = 4096  # of all sources together, to stay in the first-level cache
    MIN_LANES = 16
    THREAD_ENTRIES = 1 << 17  # fewer are done before a thread on a busy machine has started
    ROUND_TILES = 4096  # between two looks for Ctrl-C


cdef struct Source:
    const double* table
    const double* beta
    Py_ssize_t table_step, beta_step  # from one item to the next; 0 if all items share it


cdef struct Pool:
    Source* sources
    Py_ssize_t n, k, size, lanes
    double gamma, slack
    double* proba
    double* value
    double* blame


cdef inline void start_logs(
    const double* column, Py_ssize_t step, Py_ssize_t m, row lifted, row ratios, row sums
) noexcept nogil:
    """Take in one source's probabilities of one state, up to the division in their logs."""
    cdef Py_ssize_t i
    cdef double p
    for i in range(m):
        p = column[i * step]
        sums[i] += p if p >= 0 else NAN
        lifted[i] = p = p * <double>(1LL << LIFT)
        ratios[i] = log_ratio(p)


cdef inline void finish_logs(
    Py_ssize_t m, row beta, row ratios, row logs, row log_q
) noexcept nogil:
    """Replace the lifted probabilities by their logs, of the exponent and of the rest."""
    cdef Py_ssize_t i
    cdef double log_p
    for i in range(m):
        log_p = LN2 * ((mass_log2(logs[i], 0) - <double>LIFT) + mass_log2(1, ratios[i]))
        logs[i] = log_p = log_p if logs[i] > 0 else -INFINITY
        log_q[i] += beta[i] * (log_p if beta[i] > 0 else 0)


cdef inline void share_blame(
    Py_ssize_t k, Py_ssize_t m, row q, row log_q, row logs, row divergence
) noexcept nogil:
    cdef Py_ssize_t i, _
    cdef double gap
    for _ in range(k):
        for i in range(m):
            gap = log_q[i] - logs[i]
            divergence[i] += q[i] * (gap if q[i] > 0 else 0)
        q, log_q, logs = q + m, log_q + m, logs + m


cdef hot_int pool_tile(const Pool* pool, Py_ssize_t first, double* scratch) noexcept nogil:
    """Solve one tile of items, held state by state. Returns 1 if the closed form fails for one."""
    cdef Py_ssize_t n = pool.n, k = pool.k, m = min(pool.lanes, pool.size - first), i, j, t
    cdef (double*) weight = scratch, value = weight + m, top = value + m, total = top + m
    cdef (double*) betas = total + m, scales = betas + n * m, log_q = scales + n * m
    cdef double* q = log_q + k * m  # and after it each source's logs
    cdef double* beta
    cdef double* sums
    cdef double* logs
    cdef const double* table
    cdef const Source* source
    cdef double divergence, slack = pool.slack, least = -INFINITY if pool.gamma > 0 else 0
    cdef long bad = 0
    for i in range(m):
        weight[i], top[i], value[i], total[i] = pool.gamma * (1 - n), -INFINITY, 0, 0
    for i in range((n + k) * m):
        scales[i] = 0
    for j in range(n):
        source, beta, sums = pool.sources + j, betas + j * m, scales + j * m
        for i in range(m):
            beta[i] = source.beta[(first + i) * source.beta_step]
        logs, table = q + (j + 1) * k * m, source.table + first * source.table_step
        for t in range(k):
            start_logs(table + t, source.table_step, m, logs + t * m, q + t * m, sums)
        for t in range(k):
            for i in range((m + LINE - 1) // LINE if source.table_step else 0):  # the next tile
                prefetch(table + (k + t) * m + i * LINE)
            finish_logs(m, beta, q + t * m, logs + t * m, log_q + t * m)
        for i in range(m):
            bad += not fabs(sums[i] - 1) <= slack
        for i in range(m):
            sums[i] = LN2 * mass_log2(sums[i], log_ratio(sums[i]))
        for i in range(m):  # rescaling a row only adds a constant to the value and the blame
            weight[i] += beta[i]
            value[i] += beta[i] * sums[i]
    for i in range(m):
        bad += (weight[i] <= 0) | (weight[i] == INFINITY)
        total[i] = 1 / weight[i]
    if bad:
        return 1
    for t in range(k):
        for i in range(m):
            log_q[t * m + i] *= total[i]
            top[i] = max(top[i], log_q[t * m + i])
    for i in range(m):
        total[i] = 0
    for t in range(k):
        for i in range(m):
            q[t * m + i] = log_q[t * m + i] - top[i]
    for i in range(k * m):
        q[i] = vexp(q[i])
    for t in range(k):
        for i in range(m):
            total[i] += q[t * m + i]
    for i in range(m):
        top[i] += vlog(total[i])
        total[i] = 1 / total[i]
    for i in range(m):
        pool.value[first + i] = max(value[i] - weight[i] * top[i], least)
    for t in range(k):
        for i in range(m):
            q[t * m + i] *= total[i]
    for i in range(m if k > LINE else 0):  # along the longer side
        for t in range(k):
            pool.proba[(first + i) * k + t] = q[t * m + i]
    for t in range(0 if k > LINE else k):
        for i in range(m):
            pool.proba[(first + i) * k + t] = q[t * m + i]
    for j in range(n):
        beta, sums = betas + j * m, scales + j * m
        share_blame(k, m, q, log_q, q + (j + 1) * k * m, sums)
        for i in range(m):
            divergence = max(sums[i] - top[i], 0) if beta[i] > 0 else 0
            sums[i] = beta[i] * divergence + 0 * top[i]  # NaN where no state is possible
        for i in range(m):
            pool.blame[(first + i) * n + j] = sums[i]
    return 0


def pool_tables(
    list tables not None, list betas not None, double gamma, double slack,
    cnp.ndarray proba not None, cnp.ndarray value not None, blame, int n_threads,
):
    """Fill `proba`, `value` and `blame`. A table or β is given once, or for each item.

    Returns False, with the outputs unfinished, if a row is no distribution within `slack` or an
    item's w is not positive and finite.
    """
    cdef Arena arena = Arena()
    cdef Pool pool
    cdef Py_ssize_t j, tile, start = 0, stop, n_tiles, room
    cdef int refused = 0
    pool.n, pool.size, pool.gamma, pool.slack = len(tables), value.size, gamma, slack
    if pool.size == 0 or pool.n == 0 or n_threads < 1:
        return False
    pool.k = proba.size // pool.size
    pool.proba, pool.value = doubles(proba, pool.size * pool.k), doubles(value, pool.size)
    pool.blame = doubles(blame, pool.size * pool.n)
    pool.sources = <Source*>arena.take(pool.n, sizeof(Source))
    for j, (table, beta) in enumerate(zip(tables, betas, strict=True)):
        pool.sources[j].table_step = pool.k * (table.ndim > 1)
        pool.sources[j].beta_step = beta.ndim > 0
        pool.sources[j].table = doubles(table, pool.k * (pool.size if table.ndim > 1 else 1))
        pool.sources[j].beta = doubles(beta, pool.size if beta.ndim else 1)
    pool.lanes = max(TILE_ENTRIES // ((pool.n + 2) * (pool.k + 2)) // MIN_LANES, 1) * MIN_LANES
    pool.lanes = min(pool.lanes, pool.size)
    n_tiles = (pool.size + pool.lanes - 1) // pool.lanes
    n_threads = min(n_threads, 1 + pool.size * pool.k // THREAD_ENTRIES)
    room = (pool.n + 2) * (pool.k + 2) * pool.lanes
    cdef double* scratch = <double*>arena.take(room * n_threads, sizeof(double))
    cdef Py_ssize_t per_round = max(ROUND_TILES * TILE_ENTRIES // room, 1) * n_threads
    while start < n_tiles and not refused:
        stop = min(start + per_round, n_tiles)
        for tile in prange(start, stop, nogil=True, schedule="static", num_threads=n_threads):
            refused += pool_tile(&pool, tile * pool.lanes, scratch + room * thread_number())
        start = stop
        PyErr_CheckSignals()
    return not refused
