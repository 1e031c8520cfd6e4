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

cdef enum:
    TILE_ENTRIES = 4096  # of all sources together, to stay in the first-level cache
    MIN_LANES = 8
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


cdef inline bint load_logs(
    const Pool* pool, const double* table, Py_ssize_t step, Py_ssize_t m,
    double* logs, double* total,
) noexcept nogil:
    """logs[state][item] = log of the rescaled table. False unless each row is a distribution."""
    cdef Py_ssize_t i, t
    cdef long bad = 0
    for i in range(m):
        total[i] = 0
    for t in range(pool.k):
        for i in range(m):
            logs[t * m + i] = table[i * step + t]
        for i in range(m):
            total[i] += logs[t * m + i] if logs[t * m + i] >= 0 else NAN
    for i in range(m):
        bad += not fabs(total[i] - 1) <= pool.slack
        total[i] = 1 / total[i]
    for t in range(pool.k):
        for i in range(m):
            logs[t * m + i] = vlog(logs[t * m + i] * total[i])
    return bad == 0


cdef hot_int pool_tile(const Pool* pool, Py_ssize_t first, double* scratch) noexcept nogil:
    """Solve one tile of items. Returns 1 if the closed form does not apply to them all."""
    cdef Py_ssize_t n = pool.n, k = pool.k, m = min(pool.lanes, pool.size - first), i, j, t
    cdef double* weight = scratch
    cdef double* top = scratch + m
    cdef double* total = scratch + 2 * m
    cdef double* betas = scratch + 3 * m
    cdef double* log_q = betas + n * m
    cdef double* q = log_q + k * m
    cdef double* logs
    cdef double* beta
    cdef const Source* source
    cdef long bad = 0
    for i in range(m):
        weight[i], top[i] = pool.gamma * (1 - n), -INFINITY
    for i in range(k * m):
        log_q[i] = 0
    for j in range(n):
        source, logs, beta = pool.sources + j, q + (j + 1) * k * m, betas + j * m
        if not load_logs(pool, source.table + first * source.table_step, source.table_step, m,
                         logs, total):
            return 1
        for i in range(m):
            beta[i] = source.beta[(first + i) * source.beta_step]
            weight[i] += beta[i]
        for t in range(k):
            for i in range(m):
                log_q[t * m + i] += beta[i] * (logs[t * m + i] if beta[i] > 0 else 0)
    for i in range(m):
        bad += not 0 < weight[i] < INFINITY
    if bad:
        return 1
    for t in range(k):
        for i in range(m):
            log_q[t * m + i] /= weight[i]
            top[i] = log_q[t * m + i] if log_q[t * m + i] > top[i] else top[i]
    for i in range(m):
        total[i] = 0
    for t in range(k):
        for i in range(m):
            q[t * m + i] = vexp(log_q[t * m + i] - top[i])
            total[i] += q[t * m + i]
    for i in range(m):
        top[i] += vlog(total[i])
        total[i] = 1 / total[i]
        weight[i] *= -top[i]
        pool.value[first + i] = weight[i] if weight[i] > 0 or pool.gamma > 0 else 0
    for t in range(k):
        for i in range(m):
            q[t * m + i] *= total[i]
            log_q[t * m + i] -= top[i]
        for i in range(m):
            pool.proba[(first + i) * k + t] = q[t * m + i]
    for j in range(n):
        logs, beta = q + (j + 1) * k * m, betas + j * m
        for i in range(m):
            total[i] = 0
        for t in range(k):
            for i in range(t * m, (t + 1) * m):
                total[i - t * m] += q[i] * (log_q[i] - logs[i] if q[i] > 0 else 0)
        for i in range(m):
            total[i] = beta[i] * total[i] if beta[i] > 0 and total[i] > 0 else 0
            pool.blame[(first + i) * n + j] = total[i] if top[i] > -INFINITY else NAN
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
    pool.lanes = max(TILE_ENTRIES // ((pool.n + 2) * (pool.k + 1)) // MIN_LANES, 1) * MIN_LANES
    n_tiles = (pool.size + pool.lanes - 1) // pool.lanes
    n_threads = min(n_threads, 1 + n_tiles // 16)
    room = ((pool.n + 2) * (pool.k + 1) + 1) * pool.lanes
    cdef double* scratch = <double*>arena.take(room * n_threads, sizeof(double))
    cdef Py_ssize_t per_round = max(ROUND_TILES * TILE_ENTRIES // room, 1) * n_threads
    while start < n_tiles and not refused:
        stop = min(start + per_round, n_tiles)
        for tile in prange(start, stop, nogil=True, schedule="static", num_threads=n_threads):
            refused += pool_tile(&pool, tile * pool.lanes, scratch + room * thread_number())
        start = stop
        PyErr_CheckSignals()
    return not refused
