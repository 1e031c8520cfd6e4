# Partial Cholesky factorisation of a dense symmetric matrix, held as its upper triangle by rows.
#
# The first m rows become U with U'U = the leading block, the diagonal stored as its inverse, and
# the others become the Schur complement. Rows are `row_stride` apart, and there is room for
# TILE - 1 more of them. What lies left of the diagonal is scratch. Unlike LAPACK's, it goes on past
# a pivot that rounding has spoilt, works in either precision, and starts no threads of its own.

from real cimport EPSILON, LANES, MODELS, dot, fabs, fmax, padded, real, reals, sqrt

cdef extern from "real.h" nogil:
    enum:
        TILE "PDG_TILE"
    void subtract_products "pdg_subtract_products"(
        real* tile, const real* left, const real* right, Py_ssize_t ld, Py_ssize_t depth,
        int vectors,
    )
    void dot_rows "pdg_dot_rows"(
        const real* rows, Py_ssize_t ld, const real* x, Py_ssize_t n, real* sums
    )

cdef enum:
    BAND = 64  # rows that are updated together, so that each strip of U is fetched once for all
    DEPTH = 48  # rows of U in a strip, to fit the first-level cache


cdef inline Py_ssize_t row_stride(Py_ssize_t n) noexcept nogil:
    """For long rows an odd number of cache lines, so that a column spreads over the cache."""
    return padded(n) if n < BAND else ((n + 7) // 8 | 1) * 8


cdef inline void add_multiple(reals y, real a, reals x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        y[j] += a * x[j]


cdef inline void update_rows(
    real* matrix, Py_ssize_t ld, Py_ssize_t top, Py_ssize_t bottom,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Take from rows top to bottom what rows start to stop of U account for, strip by strip."""
    cdef const real* factor = matrix + start * ld
    cdef Py_ssize_t j = top // LANES * LANES, i
    while j < ld and start < stop:
        i = top
        while i < min(bottom, j + 2 * LANES):  # the rest is left of the diagonal
            if MODELS == 1 and j + 2 * LANES <= ld:
                subtract_products(matrix + i * ld + j, factor + i, factor + j, ld, stop - start, 2)
            else:
                subtract_products(matrix + i * ld + j, factor + i, factor + j, ld, stop - start, 1)
            i += TILE
        j += 2 * LANES if MODELS == 1 else 1  # one such number fills two registers


cdef inline void factorise_band(
    real* matrix, Py_ssize_t ld, Py_ssize_t n, Py_ssize_t m, Py_ssize_t band
) noexcept nogil:
    """Finish BAND rows from `band` on, once those above them are done."""
    cdef Py_ssize_t top = band, bottom = min(band + BAND, n), first, i, j, k
    cdef real least[BAND]
    cdef real* row
    cdef real inverse
    for i in range(band, bottom):  # a smaller pivot is rounding error
        least[i - band] = EPSILON * matrix[i * (ld + 1)]
    for k in range((min(band, m) + DEPTH - 1) // DEPTH):
        update_rows(matrix, ld, band, bottom, k * DEPTH, min((k + 1) * DEPTH, band, m))
    while top < bottom:
        update_rows(matrix, ld, top, top + 1, band, min(top, m))
        first = top // LANES * LANES
        for i in range(top, min(top + TILE, n)):
            row = matrix + i * ld
            for k in range(top, min(i, m)):
                add_multiple(row + first, -matrix[k * ld + i], matrix + k * ld + first, ld - first)
            if i < m:
                inverse = 1 / sqrt(fmax(fabs(row[i]), least[i - band]))
                for j in range(first, ld):
                    row[j] = row[j] * inverse if j > i else 0
                row[i] = inverse
        top += TILE


cdef inline Py_ssize_t whole_tiles(Py_ssize_t n, Py_ssize_t ld) noexcept nogil:
    """Rows end in zeros, so loops may run on to here. TILE finite numbers must follow x."""
    return min((n + TILE - 1) // TILE * TILE, ld)


cdef inline void take_rows(
    reals x, reals weights, reals rows, Py_ssize_t ld, Py_ssize_t n
) noexcept nogil:
    """x -= the sum of TILE rows, each times its weight."""
    cdef Py_ssize_t j
    for j in range(n):
        x[j] -= (weights[0] * rows[j] + weights[1] * rows[ld + j]) + (
            weights[2] * rows[2 * ld + j] + weights[3] * rows[3 * ld + j]
        )


cdef inline void substitute_forward(
    const real* matrix, Py_ssize_t ld, Py_ssize_t n, Py_ssize_t m, real* x
) noexcept nogil:
    """Eliminate the first m entries of a right-hand side, TILE at a time."""
    cdef Py_ssize_t top = 0, k, j
    n = whole_tiles(n, ld)
    while top + TILE <= m:
        for k in range(TILE):
            for j in range(k):
                x[top + k] -= x[top + j] * matrix[(top + j) * ld + top + k]
            x[top + k] *= matrix[(top + k) * (ld + 1)]
        top += TILE
        take_rows(x + top, x + top - TILE, <real*>matrix + (top - TILE) * ld + top, ld, n - top)
    for k in range(top, m):
        x[k] *= matrix[k * ld + k]
        add_multiple(x + k + 1, -x[k], <real*>matrix + k * ld + k + 1, n - k - 1)


cdef inline void substitute_back(
    const real* matrix, Py_ssize_t ld, Py_ssize_t n, Py_ssize_t m, real* x
) noexcept nogil:
    """Find the first m unknowns, given the others in their places."""
    cdef Py_ssize_t top = m // TILE * TILE, k, j
    cdef real sums[TILE]
    n = whole_tiles(n, ld)
    for k in range(m - 1, top - 1, -1):
        x[k] = (x[k] - dot(matrix + k * ld + k + 1, x + k + 1, n - k - 1)) * matrix[k * ld + k]
    while top > 0:
        dot_rows(matrix + (top - TILE) * ld + top, ld, x + top, n - top, sums)
        top -= TILE
        for k in range(TILE - 1, -1, -1):
            for j in range(k + 1, TILE):
                sums[k] += matrix[(top + k) * ld + top + j] * x[top + j]
            x[top + k] = (x[top + k] - sums[k]) * matrix[(top + k) * (ld + 1)]
