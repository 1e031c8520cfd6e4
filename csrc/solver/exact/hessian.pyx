"""Forming the Hessian from covariance passes, several directions at a time, and solving with it."""

from cholesky cimport BAND, TILE, factorise_band, row_stride, substitute_back, substitute_forward
from pdgfast._core.stack cimport push
from real cimport SLOWDOWN, clear, hot

from .objective cimport Table
from .run cimport must_stop
from .support cimport DIRECTIONS, Range, list_covariances


cdef Py_ssize_t count_unknowns(const Objective* o) noexcept nogil:
    cdef const Table* table
    cdef Py_ssize_t n = 0, i
    cdef int j
    for i in range(o.n):
        n += (o.weight[i] > 0) & (o.mask[i] == 0)
    for j in range(o.n_tables):
        table = o.tables + j
        for i in range(table.size // table.width):
            n -= o.weight[table.at + i * table.width] > 0
    return n


cdef double hessian_bytes(const Objective* o, Py_ssize_t n) noexcept nogil:
    return ((n + TILE + 4.0) * row_stride(n) + 2.0 * DIRECTIONS * o.n) * sizeof(real)


cdef void open_hessian(Hessian* h, Run* run, Py_ssize_t n) noexcept nogil:
    h.n, h.ld = n, row_stride(n)
    h.unknowns = <Unknown*>push(run.stack, n, sizeof(Unknown))
    h.matrix = <real*>push(run.stack, (n + TILE) * h.ld, sizeof(real))
    h.x = <real*>push(run.stack, n + TILE, sizeof(real))
    h.directions = <real*>push(run.stack, DIRECTIONS * run.o.n, sizeof(real))
    h.products = <real*>push(run.stack, DIRECTIONS * run.o.n, sizeof(real))


cdef void choose_unknowns(Hessian* h, const Objective* o, const real* q) noexcept nogil:
    """In the order of the nodes, so that a pass for the upper triangle skips the earlier ones."""
    cdef const Table* table
    cdef Py_ssize_t row, at, i, likeliest, n = 0
    cdef int k, j
    for k in range(o.tree.n_nodes):
        for j in range(o.tree.nodes[k].n_tables):
            table = o.tables + o.tree.nodes[k].links[j].source
            for row in range(table.size // table.width):
                at = likeliest = table.at + row * table.width
                for i in range(at, at + table.width):
                    likeliest = i if q[i] > q[likeliest] else likeliest
                for i in range(at, at + table.width):
                    if i != likeliest and o.weight[i] > 0 and o.mask[i] == 0 and n < h.n:
                        h.unknowns[n] = Unknown(i, at, at + table.width, k, j)
                        n += 1


cdef void fill_rows(
    Hessian* h, const Objective* o, const Support* support, const real* q, real cold,
    Py_ssize_t first,
) noexcept nogil:
    """J Cov(v̄)/g for the unit vectors v from `first` on."""
    cdef int count = min(<Py_ssize_t>DIRECTIONS, h.n - first), lane
    cdef Unknown u, low = h.unknowns[first], high = h.unknowns[first + count - 1]
    cdef real sums[DIRECTIONS]
    cdef Py_ssize_t k, i
    clear(h.directions, DIRECTIONS * o.n)
    for lane in range(count):
        u = h.unknowns[first + lane]
        for i in range(u.row, u.row_end):
            h.directions[i * DIRECTIONS + lane] = (i == u.entry) - q[u.entry]
    list_covariances(
        support, h.directions, h.products, Range(low.node, low.link, high.node, high.link)
    )
    for k in range(first, h.n):
        u = h.unknowns[k]
        if k == first or u.row != h.unknowns[k - 1].row:
            clear(sums, DIRECTIONS)
            for i in range(u.row, u.row_end):
                for lane in range(DIRECTIONS):
                    sums[lane] += h.products[i * DIRECTIONS + lane]
        for lane in range(count):
            h.matrix[(first + lane) * h.ld + k] = cold * (
                h.products[u.entry * DIRECTIONS + lane] - q[u.entry] * sums[lane]
            )


cdef hot factorise_from(Hessian* h, Py_ssize_t band) noexcept nogil:
    factorise_band(h.matrix, h.ld, h.n, h.n, band)


cdef bint factorise_hessian(
    Hessian* h, Run* run, const Support* support, const real* q, const real* diagonal, real cold
) noexcept nogil:
    """Of J (diagonal + cold Cov) on centred vectors. False if the run must stop."""
    cdef const Objective* o = run.o
    cdef Py_ssize_t k, other, i
    choose_unknowns(h, o, q)
    clear(h.matrix, (h.n + TILE) * h.ld)
    for k in range((h.n + DIRECTIONS - 1) // DIRECTIONS):
        fill_rows(h, o, support, q, cold, k * DIRECTIONS)
        if must_stop(run, run.pass_time):
            return False
    for k in range(h.n):
        i, other = h.unknowns[k].entry, k
        h.matrix[k * h.ld + k] += diagonal[i] + 1e-290
        while other < h.n and h.unknowns[other].row == h.unknowns[k].row:
            h.matrix[k * h.ld + other] -= diagonal[i] * q[h.unknowns[other].entry]
            other += 1
    for k in range((h.n + BAND - 1) // BAND):
        factorise_from(h, k * BAND)
        if must_stop(run, SLOWDOWN * h.n * h.n):
            return False
    return True


cdef void solve_hessian(const Hessian* h, const real* right, real* v, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(h.n):
        h.x[k] = right[h.unknowns[k].entry]
    clear(h.x + h.n, TILE)
    substitute_forward(h.matrix, h.ld, h.n, h.n, h.x)
    substitute_back(h.matrix, h.ld, h.n, h.n, h.x)
    clear(v, n)
    for k in range(h.n):
        v[h.unknowns[k].entry] = h.x[k]
