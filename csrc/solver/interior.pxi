# A primal-dual interior-point method in the clique marginals x, for trees with small cliques.
#
# With slacks z and duals λ = c (u - log_p), it follows τ → 0 in
#
#     Σ (linear + λ) + g log x(entry | separator) - z   is constant over the worlds,
#     μ(s,t) = μ(s) exp u(t|s),      x z = τ,
#
# by Mehrotra's predictor and corrector. g is γ, or for the limit a tiny temperature. Unlike a
# method in θ, it keeps every state in view, so that none can come back as a surprise.

from real cimport EPSILON, hot, reals

include "fronts.pxi"

cdef double LIMIT_TEMPERATURE = 5e6  # in roundings of the weights: balances the bias and the noise
cdef double HARD_STIFFNESS = 1e3  # of a hard row in the matrix, relative to the other weights
cdef double LEAST_CENTRING = 1e-3  # the most that τ falls in one step
cdef double VANISHING = 0.25  # the least d log x / d log g of an entry that the limit drives to 0
cdef double SLIGHT = 1e-4  # and its greatest mass
cdef double RARE = 1e-13  # a mass whose effects double precision cannot show at the limit
cdef double RARE_ENTRY = 1e-7  # likewise for a table entry, as two of them may multiply
cdef double MATCHED = 1e-4  # the relative step and residual that end the path
cdef enum:
    MAX_STEPS = 250
    PATIENCE = 12  # steps in a row that may get nowhere


cdef struct Interior:
    Fronts* f
    real g, tau, goal  # the temperature, the mean of x z, and the τ to reach
    real rarest  # the least mass that matters
    bint slow  # whether a mass vanishes only like a power of g, and so might yet level off
    real reach, dual_reach  # the longest steps that keep x and z positive
    # Per live entry.
    real* logs  # log x(entry | separator)
    real* target  # for x z
    real* dx
    real* dz
    # Per table entry.
    real* c
    real* linear
    real* own
    real* common
    real* offset  # the step in λ if x does not move
    real* force
    real* dmass
    real* drow
    real* dlam


cdef hot_real column_logs(Interior* s, const Problem* p) noexcept nogil:
    """Set `logs`, and return the entropy."""
    cdef const Fronts* f = s.f
    cdef const Front* front
    cdef Py_ssize_t a
    cdef int k
    for k in range(p.passes.tree.n_nodes):
        front = f.fronts + k
        for a in range(front.at, front.at + front.n):
            s.logs[a] = f.totals[front.column_at + f.pivot[a] - front.m]
    for a in range(f.n):
        s.logs[a] = log(f.x[a] / s.logs[a])
    return -dot(f.x, s.logs, f.n)


cdef hot start_interior(Interior* s, Problem* p, real gap) noexcept nogil:
    """Mix a little of the uniform conditionals into `previous`, and spread `gap` as x z."""
    cdef Fronts* f = s.f
    cdef const Front* front
    cdef real share = fmin(fmax(0.3 * gap / p.scale / p.passes.tree.n_nodes, 1e-6), 0.05), a_share
    cdef Py_ssize_t a, i
    cdef int k
    for a in range(f.n):
        f.x[a] = f.z[a] = 1
    settle_masses(f, p)
    for k in range(p.passes.tree.n_nodes):
        front = f.fronts + k
        for a in range(front.at, front.at + front.n):
            f.x[a] = share * f.x[a] + p.previous[p.passes.tree.nodes[k].at + f.origin[a]]
    settle_masses(f, p)
    for a in range(f.n):
        f.z[a] = gap / f.n / f.x[a]
    for i in range(p.n):
        a_share = rung_share(p, i, s.g)
        s.c[i] = p.weight[i] if p.gamma > 0 else p.beta[i] - a_share
        s.linear[i] = p.cost[i] + s.g * p.tilt[i] - a_share * p.log_p[i]
    expected_cost(p)
    duals_from_ell(p, s.c)


cdef hot set_curvature(Interior* s, Problem* p) noexcept nogil:
    """Linearised, μ(s,t) = μ(s) q gives δλ = offset + own δμ(s,t) - common δμ(s)."""
    cdef real stiffness = HARD_STIFFNESS * p.scale
    cdef Py_ssize_t i
    cdef bint live
    for i in range(p.n):
        live = p.mask[i] == 0
        s.common[i] = (s.c[i] if p.beta[i] < HARD else stiffness) / p.row_mass[i] if live else 0
        s.own[i] = s.common[i] / fmax(p.q[i], 1e-150)
        s.offset[i] = s.own[i] * (p.mass[i] - p.row_mass[i] * p.q[i])
    centre_rows(p, s.offset)  # as it is but for rounding, which a hard row would magnify


cdef inline real longest_step(reals values, reals steps, reals ratios, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(n):
        ratios[a] = fmin(steps[a] / values[a], 0)
    return 1 / fmax(largest(ratios, n), 1e-9)


cdef hot find_direction(Interior* s, Problem* p) noexcept nogil:
    """Newton's step towards x z = target. Uses up `target`."""
    cdef Fronts* f = s.f
    cdef Py_ssize_t i, a
    for i in range(p.n):
        s.force[i] = -((s.linear[i] + p.lam[i]) + s.offset[i])
    for a in range(f.n):
        s.dx[a] = s.target[a] / f.x[a] - s.g * s.logs[a]
    solve_fronts(f, p, s.force, s.dx, s.dmass)
    sum_rows(p, s.dmass, s.drow)
    for i in range(p.n):
        s.dlam[i] = s.offset[i] + s.own[i] * (s.dmass[i] - p.q[i] * s.drow[i])
    for a in range(f.n):
        s.dz[a] = (s.target[a] - f.z[a] * s.dx[a]) / f.x[a] - f.z[a]
    s.reach = longest_step(f.x, s.dx, s.target, f.n)
    s.dual_reach = longest_step(f.z, s.dz, s.target, f.n)


cdef hot_real predict_and_correct(Interior* s, Problem* p) noexcept nogil:
    """Find the step, and return the share of τ that the predictor would leave."""
    cdef Fronts* f = s.f
    cdef real primal, dual, left, centre
    cdef Py_ssize_t i, a
    clear(s.target, f.n)
    find_direction(s, p)
    primal, dual = fmin(s.reach, 1), fmin(s.dual_reach, 1)
    for a in range(f.n):
        s.target[a] = (f.x[a] + primal * s.dx[a]) * (f.z[a] + dual * s.dz[a])
    left = fmin(sum_of(s.target, f.n) / f.n / s.tau, 1)
    centre = fmax(s.tau * fmax(left * left, LEAST_CENTRING), s.goal / 2)
    if fmin(primal, dual) > 0.1:  # else the second-order terms are those of a step never taken
        primal = dual = 1
    for a in range(f.n):
        s.target[a] = centre - primal * dual * s.dx[a] * s.dz[a]
    primal, dual = fmin(s.reach, 1), fmin(s.dual_reach, 1)
    for i in range(p.n):
        if p.beta[i] < HARD and p.mask[i] == 0:
            s.offset[i] -= primal * dual * s.dlam[i] * s.drow[i] / p.row_mass[i]
    find_direction(s, p)
    return left


cdef hot_real advance(Interior* s, Problem* p, real left) noexcept nogil:
    """Move most of the way to the boundary, with q on a straight line. Returns the length."""
    cdef Fronts* f = s.f
    cdef real most = 1 - fmin(fmax(left, 1e-3), 0.03)
    cdef real primal = fmin(most * s.reach, 1), dual = fmin(most * s.dual_reach, 1), ratio
    cdef Py_ssize_t i, a
    for a in range(f.n):
        f.x[a] += primal * s.dx[a]
        f.z[a] += dual * s.dz[a]
    for i in range(p.n):
        ratio = dual * s.dlam[i] / s.c[i] if s.c[i] > 0 else 0
        s.force[i] = s.c[i] * log1p(fmax(ratio, -most))
    move_duals(p, s.c, s.force, p.lam)
    set_q(p, s.c)
    settle_masses(f, p)
    return fmin(primal, dual)


cdef hot take_bounds(Interior* s, Problem* p) noexcept nogil:
    cdef Report* report = p.report
    cdef real score = expected_cost(p) - p.gamma * column_logs(s, p)
    report.residual = hard_residual(p)
    if score < report.upper or p.has_hard:
        report.upper = score
    s.tau = dot(s.f.x, s.f.z, s.f.n) / s.f.n
    if s.tau <= s.goal or (s.tau < 10 * wanted_gap(p) and not certified(p)):
        bound_at_duals(p, s.c, p.lam, s.force)


cdef hot_real variation(Interior* s, const Problem* p) noexcept nogil:
    """The total variation that δx makes: the less of two bounds from the conditionals' changes."""
    cdef const Fronts* f = s.f
    cdef const Front* front
    cdef real total = 0, squares = 0, change
    cdef Py_ssize_t a, column
    cdef int k
    for k in range(p.passes.tree.n_nodes):
        front = f.fronts + k
        for a in range(front.at, front.at + front.n):
            column = front.column_at + f.pivot[a] - front.m
            change = s.dx[a] - f.x[a] * f.sent[column] / f.totals[column]
            total += fabs(change)
            squares += change * change / f.x[a]
    return fmin(total, sqrt(squares)) / 2


cdef void bound_at_zero(Interior* s, Problem* p) noexcept nogil:
    """Take the bound at the u to which the tangent `dmass` leads: tight to second order."""
    cdef Py_ssize_t i
    sum_rows(p, s.dmass, s.drow)
    for i in range(p.n):
        s.dlam[i] = fmin(s.own[i] * (p.q[i] * s.drow[i] - s.dmass[i]), s.c[i])
    centre_rows(p, s.dlam)
    move_duals(p, s.c, s.dlam, s.force)
    bound_at_duals(p, s.c, s.force, s.force)


cdef real extrapolate(Interior* s, Problem* p) noexcept nogil:
    """Take `logs` along the path's tangent to g = 0, and return an estimate of the error left.

    What falls like a power of g or faster gets probability 0. The error is the second-order term:
    the response to the change that the tangent makes in the entropy's own force.
    """
    cdef Fronts* f = s.f
    cdef const Front* front
    cdef real rate, column_rate, overshoot = 0
    cdef Py_ssize_t i, a, column
    cdef int k
    for i in range(p.n):
        s.force[i] = s.g * (p.alpha[i] * log(p.q[i]) - p.tilt[i]) if p.mask[i] == 0 else 0
    for a in range(f.n):
        s.dx[a] = f.z[a] - s.g * s.logs[a]
    solve_fronts(f, p, s.force, s.dx, s.dmass)  # dx / d log g, with τ falling like g
    bound_at_zero(s, p)
    for k in range(p.passes.tree.n_nodes):
        front = f.fronts + k
        for a in range(front.at, front.at + front.n):
            column = front.column_at + f.pivot[a] - front.m
            rate, column_rate = s.dx[a] / f.x[a], f.sent[column] / f.totals[column]
            if column_rate < VANISHING < rate and f.x[a] < SLIGHT and a < front.at + front.m:
                s.logs[a] = -INFINITY
                s.slow |= f.z[a] < 100 * s.g
                overshoot += fabs(f.x[a] - s.dx[a])
            elif column_rate < VANISHING:
                s.logs[a] += log(fmax(1 - (rate - column_rate), 0.5))
            s.dx[a] = s.g * (rate - column_rate)
    clear(s.force, p.n)
    solve_fronts(f, p, s.force, s.dx, s.dmass)
    return 2 * variation(s, p) + overshoot


cdef bint is_loose(Interior* s, Problem* p) noexcept nogil:
    """Whether a force as weak as the entropy's moves some table's marginal."""
    cdef Py_ssize_t i
    for i in range(p.n):
        s.force[i] = s.g * jitter(i)
    clear(s.dx, s.f.n)
    solve_fronts(s.f, p, s.force, s.dx, s.dmass)
    return largest(s.dmass, p.n) > SLIGHT


cdef void write_conditionals(Interior* s, Problem* p) noexcept nogil:
    """Normalise `logs`, and put them in `cliques`."""
    cdef const Tree* tree = p.passes.tree
    cdef Fronts* f = s.f
    cdef const Front* front
    cdef real* sums
    cdef Py_ssize_t a
    cdef int k
    for a in range(tree.clique_entries):
        p.cliques[a] = -INFINITY
    clear(f.sent, f.n_columns)
    for k in range(tree.n_nodes):
        front = f.fronts + k
        sums = f.sent + front.column_at
        for a in range(front.at, front.at + front.n):
            sums[f.pivot[a] - front.m] += exp(s.logs[a])
        for a in range(front.at, front.at + front.n):
            p.cliques[tree.nodes[k].at + f.origin[a]] = s.logs[a] - log(sums[f.pivot[a] - front.m])


cdef void keep_masses(Problem* p, const real* theta) noexcept nogil:
    """previous = the clique marginals of θ."""
    cdef const Node* node
    cdef const real* mass
    cdef Py_ssize_t e, s, at
    cdef int k
    calibrate(p, theta)
    for k in range(p.passes.tree.n_nodes):
        node = p.passes.tree.nodes + k
        mass = p.passes.mass + node.separator_at
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                p.previous[at + s] = p.passes.conditional[at + s] * mass[s]


cdef bint rare_at_rest(const Interior* s, const Problem* p) noexcept nogil:
    """Whether the last step and the residual are small also relative to each rare mass."""
    cdef real residual
    cdef Py_ssize_t i
    for i in range(s.f.n):
        if fabs(s.dx[i]) > MATCHED * (s.f.x[i] + s.rarest):
            return False
    for i in range(p.n):
        residual = p.mass[i] - p.row_mass[i] * p.q[i]
        if s.c[i] > 0 and fabs(residual) > MATCHED * (p.mass[i] + s.rarest):
            return False
    return True


cdef bint follow_path(Interior* s, Problem* p, real* noise) noexcept nogil:
    """Step until the value is certified and, for a distribution, x has come to rest."""
    cdef Report* report = p.report
    cdef double accuracy = p.job.settings.accuracy
    cdef real left, gap, length = 0, moved = 1, best_tau = INFINITY, best_moved = 1
    cdef int k, idle = 0, _
    for _ in range(MAX_STEPS):
        take_bounds(s, p)
        if not s.tau < INFINITY:
            return False
        if certified(p) and accuracy == 0 and (report.residual < FEASIBLE / 100 or idle > 1):
            return True
        gap = report.upper - report.lower - (s.g - p.gamma) * 20 * p.passes.tree.n_nodes
        if s.tau <= s.goal and gap > wanted_gap(p) and s.goal > RAREST:  # unlikely rows lag behind
            s.goal = s.tau * LEAST_CENTRING
        idle += 1
        if s.tau < 0.7 * best_tau and best_tau > s.goal:
            idle, best_tau, best_moved = 0, s.tau, INFINITY
        elif moved < 0.7 * best_moved:
            idle, best_moved = 0, moved
        if s.tau <= s.goal and length > 0.9 and accuracy > 0 and report.residual < FEASIBLE:
            noise[0] = moved
            if (moved < accuracy / 4 and rare_at_rest(s, p)) or idle > 3:
                return True
        if idle > PATIENCE or not iterate(p, 0):
            return False
        set_curvature(s, p)
        for k in range(p.passes.tree.n_nodes):
            factorise_front(s.f, p, k, s.own, s.common, s.g)
            if must_stop(p, report.step_cost / p.passes.tree.n_nodes):
                return False
        left = predict_and_correct(s, p)
        if p.has_hard and (proves_infeasible(p, p.lam) or infeasible_direction(s, p)):
            report.status = INFEASIBLE
            return False
        moved = variation(s, p) if accuracy else 1
        length = advance(s, p, left)
    return False


cdef bint infeasible_direction(Interior* s, Problem* p) noexcept nogil:
    """Whether the step in λ, centred exactly, proves that the hard rows cannot be met."""
    centre_rows(p, s.dlam)
    return proves_infeasible(p, s.dlam)


cdef bint run_interior(Problem* p, Fronts* f, real gap, real temperature) noexcept nogil:
    """Solve from the θ in `start`, whose gap is `gap`. True if the path was followed to its end.

    For a distribution, leaves its log conditionals in `cliques` and sets the report's error.
    """
    cdef real** v = p.vectors
    cdef bint limit = p.gamma == 0 and p.job.mass != NULL, ended
    cdef real rarest = rarest_mass(p) if p.job.mass != NULL else 1, noise = 1, bias = 0
    cdef Interior s
    s.rarest, s.slow = rarest, False
    keep_masses(p, p.start)
    if not build_fronts(f, p):
        return False
    s.f, s.g = f, temperature * LIMIT_TEMPERATURE * EPSILON * p.scale if limit else p.gamma
    s.c, s.linear, s.own, s.common, s.offset = v[0], v[1], v[2], v[3], v[4]
    s.force, s.dmass, s.drow, s.dlam = v[5], v[6], v[7], v[8]
    s.logs, s.target = pool_reals(&f.pool, f.n), pool_reals(&f.pool, f.n)
    s.dx, s.dz = pool_reals(&f.pool, f.n), pool_reals(&f.pool, f.n)
    s.goal = p.job.settings.accuracy * fmin(s.g, p.least_beta) * fmin(0.1 / f.n, s.rarest)
    s.goal = fmin(s.goal, p.job.settings.tol * p.share / f.n / 100)
    start_interior(&s, p, gap)
    ended = follow_path(&s, p, &noise)
    if p.job.mass == NULL or not s.tau < INFINITY:
        return ended
    if ended and limit:
        bias = extrapolate(&s, p)
        if s.g * largest(p.alpha, p.n) > p.least_beta / 2:
            bias = 1
        elif has_unseen_entry(p) and is_loose(&s, p):
            bias = 1
    write_conditionals(&s, p)
    p.report.error = min(<double>(noise + bias), 1.0) if ended else 1
    p.report.balance = noise / fmax(bias, 1e-300)
    p.report.doubtful = limit and rarest < (SLIGHT if s.slow else RARE)
    return ended
