"""Evaluating a part's score at μ ∝ exp Σ θ, where θ has a number for each entry."""

from libc.stdint cimport uint64_t

from pdgfast._core.stack cimport Top, push
from real cimport copy, dot, fmax, fmin, hot, log, reals, where_above

from .passes cimport marginals, max_upward, push_cliques, sum_upward

cdef double NEGLIGIBLE = 1e-270  # a row with less mass has entries that underflow


cdef real* push_vector(Stack* stack, const Objective* o) noexcept nogil:
    return <real*>push(stack, o.n, sizeof(real))


cdef void place_vectors(Objective* o, real* block) noexcept nogil:
    """In a block of N_VECTORS times `o.n` numbers."""
    cdef Py_ssize_t n = o.n
    o.log_p, o.cost, o.tilt, o.alpha = block, block + n, block + 2 * n, block + 3 * n
    o.beta, o.mask, o.weight = block + 4 * n, block + 5 * n, block + 6 * n
    o.linear, o.guess, o.excess = block + 7 * n, block + 8 * n, block + 9 * n


cdef Marginals push_marginals(Stack* stack, const Objective* o) noexcept nogil:
    cdef Marginals m
    m.mass, m.row_mass, m.ell = push_vector(stack, o), push_vector(stack, o), push_vector(stack, o)
    if not stack.exhausted:
        copy(m.ell, o.log_p, o.n)
    return m


cdef inline void sum_rows_of(reals values, reals sums, Py_ssize_t size, int width) noexcept nogil:
    cdef Py_ssize_t at = 0, t
    cdef real total
    while at < size:
        total = values[at]
        for t in range(1, width):
            total += values[at + t]
        for t in range(width):
            sums[at + t] = total
        at += width


cdef hot sum_each_table(const Objective* o, real* values, real* sums) noexcept nogil:
    cdef const Table* table
    cdef int j
    for j in range(o.n_tables):
        table = o.tables + j
        if table.width == 2:  # the commonest widths get unrolled loops
            sum_rows_of(values + table.at, sums + table.at, table.size, 2)
        elif table.width == 3:
            sum_rows_of(values + table.at, sums + table.at, table.size, 3)
        elif table.width == 4:
            sum_rows_of(values + table.at, sums + table.at, table.size, 4)
        else:
            sum_rows_of(values + table.at, sums + table.at, table.size, table.width)


cdef void sum_rows(const Objective* o, const real* values, real* sums) noexcept nogil:
    """sums[s, t] = Σ_t values[s, t]"""
    sum_each_table(o, <real*>values, sums)


cdef real centre_tables(const Objective* o, const real* mass, real* costs) noexcept nogil:
    """Take from each table its mean under `mass`, so that long sums stay small. Returns theirs."""
    cdef const Table* table
    cdef real mean, total = 0
    cdef Py_ssize_t i
    cdef int j
    for j in range(o.n_tables):
        table = o.tables + j
        mean = dot(mass + table.at, costs + table.at, table.size)
        for i in range(table.at, table.at + table.size):
            costs[i] -= mean
        total += mean
    return total


cdef real log_partition(
    const Objective* o, Passes* p, const real* theta, real* conditional, real* logs, real* scratch
) noexcept nogil:
    """`sum_upward` over the live worlds. `scratch` may be `theta` itself."""
    cdef Py_ssize_t i
    for i in range(o.n):
        scratch[i] = theta[i] + o.mask[i]
    return sum_upward(p, scratch, conditional, logs)


cdef real bound_for(const Objective* o, Passes* p, const real* costs, real* scratch) noexcept nogil:
    """The lower bound for `costs` = linear + λ, but for rounding. `scratch` may be `costs`."""
    cdef real factor = -1 / o.gamma if o.gamma > 0 else -1
    cdef Py_ssize_t i
    for i in range(o.n):
        scratch[i] = factor * costs[i] + o.mask[i]
    if o.gamma > 0:
        return -o.gamma * sum_upward(p, scratch, NULL, NULL)
    return -max_upward(p, scratch, NULL)


cdef real calibrate(
    const Objective* o, Passes* p, const real* theta, Cliques mu, real* mass
) noexcept nogil:
    """Set `mu` and `mass`, and return log Z."""
    cdef real log_z = log_partition(o, p, theta, mu.conditional, NULL, mass)
    marginals(p, mu, mass)
    return log_z


cdef void set_costs(const Objective* o, Marginals m, const real* lam, real* costs) noexcept nogil:
    """Set μ(s), ℓ and `costs` from the masses. The score is Σ mass costs - γ H(μ).

    A hard row costs its λ, so a residual is paid for to first order. A row whose mass has
    underflowed keeps the ℓ that it had.
    """
    cdef reals mass = m.mass, row_mass = m.row_mass, ell = m.ell
    cdef real value
    cdef Py_ssize_t i
    sum_rows(o, mass, row_mass)
    for i in range(o.n):
        value = log(fmax(mass[i], NEGLIGIBLE * 1e-30) / row_mass[i])
        value = where_above(row_mass[i], NEGLIGIBLE, value, ell[i])
        ell[i] = where_above(o.mask[i], -1, value, 0)
    for i in range(o.n):
        costs[i] = o.linear[i] + o.weight[i] * (ell[i] - o.log_p[i])
    if o.has_hard:
        for i in range(o.n):
            costs[i] = costs[i] if o.beta[i] < HARD else o.linear[i] + lam[i]


cdef real expected_cost(
    const Objective* o, Marginals m, const real* lam, real* costs
) noexcept nogil:
    set_costs(o, m, lam, costs)
    return dot(m.mass, costs, o.n)


cdef real rarest_entry(
    const Objective* o, Passes* p, const real* theta, real least_beta, Stack* stack
) noexcept nogil:
    """The least mass under θ of a live entry whose β is at least `least_beta`."""
    cdef Top top = stack.top
    cdef Cliques mu = push_cliques(stack, o.tree)
    cdef real* mass = push_vector(stack, o)
    cdef real least = 1
    cdef Py_ssize_t i
    if not stack.exhausted:
        calibrate(o, p, theta, mu, mass)
        for i in range(o.n):
            least = fmin(least, mass[i] if o.mask[i] == 0 and o.beta[i] >= least_beta else 1)
    stack.top = top
    return fmax(least, RAREST)


cdef real jitter(Py_ssize_t i) noexcept nogil:
    """A fixed number in [-0.5, 0.5) that looks random."""
    cdef uint64_t mixed = <uint64_t>(i + 1) * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9ULL >> 40) / 16777216.0 - 0.5
