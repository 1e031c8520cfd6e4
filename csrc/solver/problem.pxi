# One connected part, as flat vectors over its terms' entries, and what every method needs of it:
#
#     score(μ) = Σ μ(s,t) (weight (ℓ - log_p) + linear) - γ H(μ),      weight = β - γα,
#
# and, for any λ = weight (u - log_p) whose u are log conditionals, the lower bound
#
#     -γ log Σ_w exp(-Σ (linear + λ)/γ),      or at γ = 0,      min_w Σ (linear + λ).

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from job cimport Job, Report
from pdgfast._core.reduction cimport Part, Plan, Term
from real cimport exp, expm1, fabs, fmax, fmin, hot, hot_real, log, log1p, reals

cdef double HARD = 1e100  # stands for β = ∞: any finite β gives a valid bound
cdef double NEGLIGIBLE = 1e-270  # a row with less mass has entries that underflow
cdef double UNSEEN = 500  # roundings: the least mass whose pull shows at the limit's temperature
cdef double RAREST = 1e-100  # the least mass that the limit tells from 0, to stay within range


cdef struct Rows:
    Py_ssize_t at, size, width


cdef struct Problem:
    Job* job
    const Part* part
    Report* report
    Passes passes
    Py_ssize_t n  # entries
    int n_terms
    Rows* rows  # per term
    real gamma
    real scale, least_beta  # the largest and the least finite weight
    real grain  # the size of the numbers that went into the costs
    bint has_hard, has_zeros, has_duals, has_costs
    double pass_cost  # nanoseconds for one calibration
    double offset, share  # the rest of the model's value, and this part's share of the tolerance
    bint offset_final  # whether the whole value is at least as far from 0 as offset + value
    # The part: 0 for a dead entry, and with α = β = 0 in a row that has one live entry.
    real* log_p
    real* cost
    real* tilt
    real* alpha
    real* beta
    real* excess  # the part of α that makes the problem concave
    real* mask  # -∞ for a dead entry
    real* weight
    real* linear
    # The iterate.
    real* theta
    real* lam
    real* q  # exp u
    real* mass
    real* row_mass  # μ(s), at each entry of the row
    real* ell
    real* start  # θ after the descent
    real* proof  # and the u of its best bound
    real* buffer
    real* vectors[12]  # for the method under way
    real* cliques  # per clique entry: scratch, and at the end the log conditionals
    real* previous  # per clique entry


cdef int init_problem(
    Problem* p, Arena arena, const Job* job, const int* parts, int n_parts, int n_threads
) except -1:
    """Allocate for the largest of each size among the given parts."""
    cdef const Plan* plan = job.plan
    cdef Tree* most = <Tree*>arena.take(1, sizeof(Tree))
    cdef const Tree* tree
    cdef int k, n_terms = 0
    for k in range(n_parts):
        tree = &plan.parts[parts[k]].tree
        most.block_size = max(most.block_size, tree.block_size)
        most.table_entries = max(most.table_entries, tree.table_entries)
        most.clique_entries = max(most.clique_entries, tree.clique_entries)
        most.separator_entries = max(most.separator_entries, tree.separator_entries)
        most.partial_entries = max(most.partial_entries, tree.partial_entries)
        n_terms = max(n_terms, plan.parts[parts[k]].scopes.n_tables)
    init_passes(&p.passes, arena, most, job.monitor, n_threads)
    p.passes.conditional = new_reals(arena, most.clique_entries)
    p.passes.message = new_reals(arena, most.separator_entries)
    p.passes.mass = new_reals(arena, most.separator_entries)
    p.passes.shift = new_reals(arena, most.separator_entries)
    p.rows = <Rows*>arena.take(n_terms, sizeof(Rows))
    p.cliques = new_reals(arena, most.clique_entries)
    p.previous = new_reals(arena, most.clique_entries)
    cdef real** vectors = &p.log_p
    for k in range(&p.cliques - vectors):
        vectors[k] = new_reals(arena, most.table_entries)
    return 0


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


cdef hot sum_rows(const Problem* p, real* values, real* sums) noexcept nogil:
    """sums[s, t] = Σ_t values[s, t]"""
    cdef const Rows* rows
    cdef int j
    for j in range(p.n_terms):
        rows = p.rows + j
        if rows.width == 2:
            sum_rows_of(values + rows.at, sums + rows.at, rows.size, 2)
        elif rows.width == 3:
            sum_rows_of(values + rows.at, sums + rows.at, rows.size, 3)
        elif rows.width == 4:
            sum_rows_of(values + rows.at, sums + rows.at, rows.size, 4)
        else:
            sum_rows_of(values + rows.at, sums + rows.at, rows.size, rows.width)


cdef hot_real calibrate(Problem* p, const real* theta) noexcept nogil:
    """Set the masses of μ ∝ exp Σ θ, and return log Z."""
    cdef Py_ssize_t i
    cdef real log_z
    for i in range(p.n):
        p.buffer[i] = theta[i] + p.mask[i]
    log_z = sum_upward(&p.passes, p.buffer, NULL)
    marginals(&p.passes, p.mass)
    return log_z


cdef hot_real expected_cost(Problem* p) noexcept nogil:
    """The score without its -γ H(μ), counting λ for a hard row. Sets μ(s) and ℓ from the masses.

    A row whose mass has underflowed keeps the ℓ that it had.
    """
    cdef reals mass = p.mass, row_mass = p.row_mass, ell = p.ell, cost = p.buffer
    cdef real value
    cdef Py_ssize_t i
    sum_rows(p, mass, row_mass)
    for i in range(p.n):
        value = log(fmax(mass[i], NEGLIGIBLE * 1e-30) / row_mass[i])
        value = value if row_mass[i] > NEGLIGIBLE else ell[i]
        ell[i] = value if p.mask[i] == 0 else 0
    for i in range(p.n):
        value = p.weight[i] * (ell[i] - p.log_p[i])
        cost[i] = p.linear[i] + (value if p.beta[i] < HARD else p.lam[i])
    return dot(mass, cost, p.n)


cdef hot_real hard_residual(Problem* p) noexcept nogil:
    """max |μ(s,t) - μ(s) p(t|s)| over the hard rows."""
    cdef real residual = 0
    cdef Py_ssize_t i
    for i in range(p.n * p.has_hard):
        if p.beta[i] == HARD and p.mask[i] == 0:
            residual = fmax(residual, fabs(p.mass[i] - p.row_mass[i] * exp(p.log_p[i])))
    return residual


cdef inline void take_bound(Problem* p, real bound) noexcept nogil:
    bound -= ROUNDINGS * EPSILON * p.scale
    if bound > p.report.lower:
        p.report.lower = bound


cdef hot raise_lower(Problem* p, const real* costs) noexcept nogil:
    """Take the bound for `costs` = linear + λ. At γ > 0 this overwrites the conditionals."""
    cdef real factor = -1 / p.gamma if p.gamma > 0 else -1, bound
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = factor * costs[i] + p.mask[i]
    if p.gamma > 0:
        bound = -p.gamma * sum_upward(&p.passes, p.buffer, NULL)
    else:
        bound = -max_upward(&p.passes, p.buffer, NULL)
    take_bound(p, bound)


cdef hot bound_at_duals(Problem* p, const real* c, const real* lam, real* costs) noexcept nogil:
    """Take the bound at the u for which lam = c (u - log_p). `costs` is scratch."""
    cdef Py_ssize_t i
    for i in range(p.n):
        costs[i] = p.linear[i] + (lam[i] * (p.weight[i] / c[i]) if c[i] > 0 else 0)
    raise_lower(p, costs)


cdef inline real rung_share(const Problem* p, Py_ssize_t i, real g) noexcept nogil:
    """gα, held down so that the problem at temperature g is convex."""
    return fmin(g * p.alpha[i], fmax(p.beta[i] / 2, p.gamma * p.alpha[i]))


cdef hot centre_rows(Problem* p, reals v) noexcept nogil:
    """v -= Σ_t q v, and 0 where the entry has no dual."""
    cdef real* sums = p.vectors[11]
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = p.q[i] * v[i]
    sum_rows(p, p.buffer, sums)
    for i in range(p.n):
        v[i] = v[i] - sums[i] if p.weight[i] > 0 else 0


cdef hot move_duals(Problem* p, const real* weight, const real* step, real* lam) noexcept nogil:
    """lam = λ + step, renormalised so that each row of exp u sums to 1."""
    cdef real* sums = p.vectors[11]
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = p.q[i] * expm1(step[i] / weight[i] if weight[i] > 0 else 0)
    sum_rows(p, p.buffer, sums)
    for i in range(p.n):
        lam[i] = p.lam[i] + step[i] - weight[i] * log1p(sums[i]) if p.mask[i] == 0 else 0


cdef hot set_q(Problem* p, const real* weight) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(p.n):
        p.q[i] = exp(p.log_p[i] + p.mask[i] + (p.lam[i] / weight[i] if weight[i] > 0 else 0))


cdef hot duals_from_ell(Problem* p, const real* weight) noexcept nogil:
    """u = ℓ, except in hard rows, whose λ is 0."""
    cdef Py_ssize_t i
    for i in range(p.n):
        p.lam[i] = weight[i] * (p.ell[i] - p.log_p[i]) if p.beta[i] < HARD else 0
    set_q(p, weight)


cdef bint proves_infeasible(Problem* p, const real* lam) noexcept nogil:
    """Whether Σ λ over the hard rows is positive in every world, though its mean must be 0."""
    cdef real size = 0
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = p.mask[i] - (lam[i] if p.beta[i] == HARD else 0)
        size = fmax(size, fabs(lam[i]) if p.beta[i] == HARD else 0)
    return -max_upward(&p.passes, p.buffer, NULL) > SAME_TABLE * size * p.n_terms


cdef hot first_guess(Problem* p, real* theta) noexcept nogil:
    """The product of the tables, where those with a common target share the weight of one."""
    cdef const Scopes* scopes = &p.part.scopes
    cdef real* n_tables = p.passes.shift  # per variable
    cdef real count
    cdef Py_ssize_t i
    cdef int j
    cdef const Term* term
    clear(n_tables, scopes.n_variables)
    for j in range(p.n_terms):
        term = p.job.plan.terms + p.part.terms[j]
        for i in range(scopes.starts[j] + term.n_given, scopes.starts[j + 1]):
            n_tables[scopes.members[i]] += 1
    for j in range(p.n_terms):
        term, count = p.job.plan.terms + p.part.terms[j], 1
        for i in range(scopes.starts[j] + term.n_given, scopes.starts[j + 1]):
            count = fmax(count, n_tables[scopes.members[i]])
        for i in range(p.rows[j].at, p.rows[j].at + p.rows[j].size):
            theta[i] = p.log_p[i] / count


cdef real rarest_mass(Problem* p) noexcept nogil:
    """How rare the tables alone make a live entry."""
    cdef real least = 1
    cdef Py_ssize_t i
    first_guess(p, p.theta)
    calibrate(p, p.theta)
    for i in range(p.n):
        least = fmin(least, p.mass[i] if p.mask[i] == 0 else 1)
    return fmax(least, RAREST)


cdef inline real jitter(uint64_t i) noexcept nogil:
    """A fixed number in [-0.5, 0.5) that looks random."""
    i = (i + 1) * 0x9E3779B97F4A7C15ULL
    return ((i ^ i >> 31) * 0xBF58476D1CE4E5B9ULL >> 40) / 16777216.0 - 0.5


cdef bint has_unseen_entry(const Problem* p) noexcept nogil:
    """Whether a row that has mass has a probability too small for the limit to show its pull."""
    cdef real unseen = log(UNSEEN * EPSILON)
    cdef Py_ssize_t i
    for i in range(p.n):
        if p.log_p[i] < unseen and 0 < p.beta[i] < HARD and p.row_mass[i] > 1e-6:
            if p.mass[i] < UNSEEN * EPSILON:
                return True
    return False
