# One connected part, as flat vectors over its terms' entries, and what every method needs of it:
#
#     score(μ) = Σ μ(s,t) (weight (ℓ - log_p) + linear) - γ H(μ),      weight = β - γα,
#
# and, for any λ = weight (u - log_p) whose u are log conditionals, the lower bound
#
#     -γ log Σ_w exp(-Σ (linear + λ)/γ),      or at γ = 0,      min_w Σ (linear + λ).

from libc.math cimport INFINITY

from job cimport HISTORY, Job, Report
from pdgfast._core.reduction cimport Part, Plan, Term
from real cimport exp, expm1, fabs, fmax, fmin, hot, hot_real, log, log1p, reals

cdef double HARD = 1e100  # stands for β = ∞: any finite β gives a valid bound
cdef double CONVEX_SLACK = 1e-12  # by which rounding may take γα above β
cdef double NEGLIGIBLE = 1e-270  # a row with less mass has entries that underflow
cdef double RAREST = 1e-100  # the least mass that the limit tells from 0, to stay within range
cdef double FEASIBLE = 1e-7  # the residual at which hard constraints count as met
cdef double ERROR_ALLOWANCE = 10  # a distribution is optimal within this many times the accuracy

cdef enum Load:
    LOADED, NO_WORLD, CONCAVE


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


cdef bint prune(Problem* p, const Terms* terms) noexcept nogil:
    """Mask the entries that no world of finite score has. False if no world is left.

    A hard row that needs a masked entry cannot be met, which rules out its source.
    """
    cdef const Rows* rows
    cdef Py_ssize_t i, row, t
    cdef bint again = True, broken
    cdef int j
    while again and not interrupted(p.job.monitor):
        if max_upward(&p.passes, p.mask, p.cliques) == -INFINITY:
            return False
        reachable(&p.passes, p.cliques, p.buffer)
        for i in range(p.n):
            p.mask[i] = 0 if p.buffer[i] > 0 else -INFINITY
        again = False
        for j in range(p.n_terms):
            rows = p.rows + j
            for row in range(rows.size // rows.width * (terms.beta[p.part.terms[j]] == INFINITY)):
                i, broken = rows.at + row * rows.width, False
                for t in range(i, i + rows.width):
                    broken = broken or p.mask[t] < 0 and p.log_p[t] > -INFINITY
                for t in range(i, i + rows.width * broken):
                    again = again or p.mask[t] == 0
                    p.mask[t] = -INFINITY
    return True


cdef inline bint load_row(
    Problem* p, Py_ssize_t at, Py_ssize_t width, real alpha, real beta
) noexcept nogil:
    """Set a row's weights. False if they make the problem concave."""
    cdef Py_ssize_t t, n_live = 0
    cdef real excess = 0
    for t in range(at, at + width):
        n_live += p.mask[t] == 0
    if n_live < 2:
        alpha = beta = 0
    elif p.gamma * alpha > beta * (1 + CONVEX_SLACK) or (beta == 0 and p.job.mass != NULL):
        excess = alpha - (beta / p.gamma if beta else 0)
    for t in range(at, at + width):
        p.alpha[t], p.beta[t], p.excess[t] = alpha - excess, beta, excess
    if 0 < beta < HARD:
        p.scale, p.least_beta = fmax(p.scale, beta), fmin(p.least_beta, beta)
    p.has_hard = p.has_hard or beta == HARD
    p.has_duals = p.has_duals or beta > p.gamma * alpha * (1 + CONVEX_SLACK)
    return excess == 0


cdef hot normalise_tables(Problem* p) noexcept nogil:
    """Make each row of p sum to 1 over its live entries, and move the rest into the cost."""
    cdef real* top = p.vectors[0]
    cdef real* total = p.vectors[1]
    cdef real* beta = p.vectors[2]
    cdef Py_ssize_t i
    cdef real shift
    for i in range(p.n):
        p.buffer[i] = exp(p.log_p[i] + p.mask[i] - top[i])
    sum_rows(p, p.buffer, total)
    for i in range(p.n):
        shift = top[i] + log(total[i])
        p.cost[i] = p.cost[i] - beta[i] * shift if p.mask[i] == 0 else 0
        p.log_p[i] = p.log_p[i] - shift if p.mask[i] == 0 else 0
        p.tilt[i] = p.tilt[i] if p.mask[i] == 0 else 0


cdef hot set_objective(Problem* p) noexcept nogil:
    cdef real gamma = p.gamma, weight
    cdef Py_ssize_t i
    for i in range(p.n):
        weight = p.beta[i] - gamma * p.alpha[i]
        p.weight[i] = weight if weight > CONVEX_SLACK * p.beta[i] else 0
        p.linear[i] = p.cost[i] + gamma * (p.tilt[i] - p.alpha[i] * p.log_p[i])


cdef Load load_part(Problem* p, const Terms* terms, Job* job, int k) noexcept nogil:
    cdef const Term* term
    cdef const Rows* rows
    cdef Py_ssize_t i, t, row, at = 0
    cdef real beta, top
    cdef bint convex = True
    cdef int j, source
    p.job, p.part, p.report = job, job.plan.parts + k, job.reports + k
    p.passes.tree, p.gamma = &p.part.tree, job.settings.gamma
    p.n, p.n_terms = p.part.tree.table_entries, p.part.scopes.n_tables
    p.pass_cost = 0.6 * p.part.tree.link_work + 1.2 * p.part.tree.clique_entries
    p.pass_cost += 60 * p.part.tree.n_nodes + 2.5 * p.n
    p.has_zeros = p.has_hard = p.has_duals = False
    p.scale, p.grain, p.least_beta = p.gamma, 0, INFINITY
    for j in range(p.n_terms):
        term = job.plan.terms + p.part.terms[j]
        p.rows[j] = Rows(at, term.size, term.width)
        copy(p.log_p + at, terms.log_p + term.at, term.size)
        copy(p.cost + at, terms.cost + term.at, term.size)
        copy(p.tilt + at, terms.tilt + term.at, term.size)
        p.grain = fmax(p.grain, terms.grain[p.part.terms[j]])
        at += term.size
    for i in range(p.n):
        p.mask[i] = 0 if p.log_p[i] - p.cost[i] > -INFINITY else -INFINITY
        p.has_zeros |= p.mask[i] < 0
    if p.has_zeros and not prune(p, terms):
        return NO_WORLD
    for j in range(p.n_terms):
        rows, source = p.rows + j, p.part.terms[j]
        beta = fmin(terms.beta[source], HARD)
        for row in range(rows.size // rows.width):
            at, top = rows.at + row * rows.width, -INFINITY
            for t in range(at, at + rows.width):
                top = fmax(top, p.log_p[t] + p.mask[t])
            for t in range(at, at + rows.width):
                p.vectors[0][t], p.vectors[2][t] = top, beta if beta < HARD else 0
            if not load_row(p, at, rows.width, terms.alpha[source], beta):
                convex = False
                p.report.convex_gamma = min(p.report.convex_gamma, <double>(beta / terms.alpha[source]))
                if job.nonconvex != NULL:
                    job.nonconvex[source] = True
    normalise_tables(p)
    set_objective(p)
    top = largest(p.cost, p.n)
    p.has_costs, p.grain = top > 0, fmax(p.grain, top)
    p.scale = fmax(p.scale, p.grain) or 1
    p.least_beta = fmin(p.least_beta, p.scale)
    return LOADED if convex else CONCAVE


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


cdef inline double wanted_gap(const Problem* p) noexcept nogil:
    """At γ = 0 no value is negative, so a lesser part may also spend in proportion to its own."""
    cdef double low = p.offset + p.report.lower, high = p.offset + p.report.upper
    cdef double size = max(low, -high) if p.offset_final else 0
    cdef double own = 0.24 * max(p.report.lower, 0.0) if p.gamma == 0 and p.share < 0.25 else 0
    return p.job.settings.tol * (p.share * max(size, 1.0) + own)


cdef inline bint certified(const Problem* p) noexcept nogil:
    cdef const Report* report = p.report
    cdef double threshold = p.job.settings.threshold - p.offset
    if threshold < INFINITY and report.lower > threshold:
        return True
    if report.residual > FEASIBLE:
        return False
    if threshold < INFINITY and report.upper <= threshold * p.share:
        return True
    return report.upper - report.lower <= wanted_gap(p)


cdef inline bint settled(const Problem* p) noexcept nogil:
    """Whether the value and, if it is wanted, the distribution are good enough."""
    cdef double allowed = ERROR_ALLOWANCE * p.job.settings.accuracy * sqrt(p.share)
    return certified(p) and (allowed == 0 or p.report.error <= allowed)


cdef inline bint must_stop(Problem* p, double work) noexcept nogil:
    """Whether a limit is reached or the user has interrupted, after `work` more nanoseconds."""
    cdef Job* job = p.job
    cdef Report* report = p.report
    job.monitor.iterations = report.iterations
    job.monitor.lower, job.monitor.upper = p.offset + report.lower, p.offset + report.upper
    if tend(job.monitor, work) > job.settings.deadline or report.iterations >= job.settings.max_iter:
        report.status = STOPPED
    return report.status == STOPPED or interrupted(job.monitor)


cdef inline void note_bounds(Problem* p, bint always) noexcept nogil:
    cdef Job* job = p.job
    cdef double* row
    if job.history == NULL or p.part != job.plan.parts + job.plan.n_parts - 1:
        return
    row = job.history + 3 * min(job.n_history, HISTORY - 1)
    if always or job.n_history == 0 or p.report.iterations > 1.05 * (row - 3)[0]:
        row[0], row[1] = p.report.iterations, p.offset + p.report.lower
        row[2] = p.offset + p.report.upper
        job.n_history = min(job.n_history + 1, <int>HISTORY)


cdef inline bint iterate(Problem* p, double work) noexcept nogil:
    """Count one iteration. False if the solve must stop."""
    p.report.iterations += 1
    note_bounds(p, False)
    return not must_stop(p, work)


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


cdef hot store_part(Problem* p) noexcept nogil:
    """Make the distribution whose log conditionals are in `cliques` this part's answer."""
    cdef Job* job = p.job
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef const Term* term
    cdef real* conditional = p.passes.conditional
    cdef real* mass
    cdef real entropy = 0
    cdef double* out
    cdef Py_ssize_t i, e, s, at
    cdef int n
    if interrupted(job.monitor):
        return
    for i in range(tree.clique_entries):
        conditional[i] = exp(p.cliques[i])
    marginals(&p.passes, p.mass)
    for n in range(tree.n_nodes):
        node = tree.nodes + n
        mass = p.passes.mass + node.separator_at
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                entropy -= mass[s] * conditional[at + s] * fmax(p.cliques[at + s], -1e300)
    p.report.entropy = entropy
    p.report.upper = expected_cost(p) - p.gamma * entropy
    p.report.residual = hard_residual(p)
    for n in range(p.n_terms):
        term, at = job.plan.terms + p.part.terms[n], p.rows[n].at
        for i in range(term.size):
            job.mass[term.at + i] = p.mass[at + i]
            job.multiplier[term.at + i] = p.row_mass[at + i] * p.lam[at + i]
    for n in range(tree.n_nodes if job.log_tables != NULL else 0):
        node = tree.nodes + n
        out = job.log_tables + p.part.network_at + tree.clique_entries - node.at
        out -= node.card * node.width
        for i in range(node.card * node.width):
            out[i] = p.cliques[node.at + i]
        for s in range(node.width):
            if p.passes.mass[node.separator_at + s] == 0:
                fill_if_empty(out + s, node.card, node.width)


cdef inline void fill_if_empty(double* logs, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    """Make a conditional uniform if all its entries are -∞."""
    cdef Py_ssize_t e
    for e in range(count):
        if logs[e * stride] > -INFINITY:
            return
    for e in range(count):
        logs[e * stride] = -log(count)
