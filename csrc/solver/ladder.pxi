# Newton's method on the dual, down a ladder of temperatures g, for cliques too large to factorise.
#
# On a rung, a = min(gα, max(β/2, γα)), c = β - a and λ = c (u - log_p). With
#
#     θ = (a log_p - cost - λ)/g - tilt,
#
# it minimises Φ = g log Z, whose negative gradient is ρ = μ(s,t) - μ(s) q. The Hessian is
# H v = (μ(s)/c + δ) q v̄ + J Cov(v̄)/g, with v̄ = v - Σ_t q v, J w = w - q Σ_t w, and a damping δ.
# Conjugate gradients need only its products, one covariance pass each.

from real cimport EPSILON, hot, reals

include "support.pxi"

cdef double RUNG = 0.1  # the least ratio of two temperatures
cdef double PREDICTED = 0.1  # the largest |ρ| with which a rung is begun
cdef double RUNG_RESIDUAL = 0.3  # and, times g / min β, with which it is left
cdef double STEP_RESIDUAL = 0.1, PREDICTOR_RESIDUAL = 0.001  # to which the equations are solved
cdef double LAST_RESIDUAL = 1e-9  # on the last rung
cdef double MAX_RISE = 3  # of any u in one step
cdef double SLIGHT_ROW = 1e-8  # times g: the mass of rows that a sparse pass may hold still
cdef double COLDEST = 1e5  # in roundings of the weights: below, θ is mostly noise
cdef double WARMEST_LIMIT = 1e-7  # times min β: above, a small change may hide a slow one
cdef enum:
    MAX_PRODUCTS = 3000  # per system
    MAX_NEWTON = 400  # steps per rung


cdef struct Ladder:
    real g, phi, damping
    double last_iteration  # at which to give up
    Support* support  # or NULL
    real* c
    real* diagonal  # (μ(s)/c + δ) q
    real* right  # the right-hand side, then the residual
    real* v
    real* direction
    real* product
    real* scaled  # the preconditioned residual
    real* sums
    real* trial  # λ
    real* inverse  # of the preconditioner


cdef hot set_rung(Ladder* s, Problem* p, real g) noexcept nogil:
    cdef Py_ssize_t i
    s.g = g
    for i in range(p.n):
        s.c[i] = p.beta[i] - rung_share(p, i, g) if p.weight[i] > 0 else 0


cdef hot_real dual_value(Ladder* s, Problem* p, const real* lam, real* logs) noexcept nogil:
    """Φ at λ. Sets θ and the conditionals."""
    cdef Py_ssize_t i
    for i in range(p.n):
        p.theta[i] = (rung_share(p, i, s.g) * p.log_p[i] - p.cost[i] - lam[i]) / s.g - p.tilt[i]
        p.buffer[i] = p.theta[i] + p.mask[i]
    return s.g * sum_upward(&p.passes, p.buffer, logs)


cdef hot_real settle(Ladder* s, Problem* p) noexcept nogil:
    """Finish the calibration that `dual_value` began at λ. Sets `right` to ρ; returns max |ρ|."""
    cdef Report* report = p.report
    cdef real score
    cdef Py_ssize_t i
    marginals(&p.passes, p.mass)
    score = expected_cost(p) - p.gamma * (s.phi / s.g - dot(p.mass, p.theta, p.n))
    report.residual = hard_residual(p)
    if score < report.upper or p.has_hard:
        report.upper = score
        copy(p.start, p.theta, p.n)
    set_q(p, s.c)
    for i in range(p.n):
        s.right[i] = p.mass[i] - p.row_mass[i] * p.q[i] if s.c[i] > 0 else 0
    return largest(s.right, p.n)


cdef hot project(Ladder* s, Problem* p, reals w) noexcept nogil:
    """w = J w"""
    cdef Py_ssize_t i
    sum_rows(p, w, s.sums)
    for i in range(p.n):
        w[i] = w[i] - p.q[i] * s.sums[i] if s.c[i] > 0 else 0


cdef hot_real conjugate_gradients(Ladder* s, Problem* p, real damping, real tol) noexcept nogil:
    """Solve H v = J right, and return v · right."""
    cdef reals right = s.right, v = s.v, direction = s.direction, product = s.product
    cdef real size, first = 0, last = 1, length, gain = 0, cold = 1 / s.g
    cdef Py_ssize_t i
    cdef int k
    cdef real warmth = s.g / p.scale, slight = SLIGHT_ROW * fmin(warmth, 1e-3)
    cdef real least = slight * warmth / 10
    cdef bint sparse = s.support != NULL and find_support(s.support, &p.passes, least)
    damping = fmax(damping, sparse * slight / p.scale)
    project(s, p, right)
    for i in range(p.n):
        s.diagonal[i] = (p.row_mass[i] / s.c[i] + damping) * p.q[i] if s.c[i] > 0 else 0
        size = s.diagonal[i] + fmax(p.mass[i], p.row_mass[i] * p.q[i]) * cold
        s.inverse[i] = 1 / fmax(size, 1e-290) if s.c[i] > 0 else 0
        v[i] = direction[i] = 0
    for k in range(MAX_PRODUCTS):
        for i in range(p.n):
            s.scaled[i] = right[i] * s.inverse[i]
        size = dot(right, s.scaled, p.n)
        first = size if k == 0 else first
        if not size > tol * tol * first or not iterate(p, 0.7 * p.pass_cost):
            break
        length, last = size / last, size
        for i in range(p.n):
            direction[i] = s.scaled[i] + length * direction[i]
        centre_rows(p, direction)
        if sparse:
            sparse_covariance(s.support, &p.passes, direction, product)
        else:
            covariance(&p.passes, direction, p.cliques, product)
        project(s, p, product)
        for i in range(p.n):
            product[i] = product[i] * cold + s.diagonal[i] * direction[i]
        length = size / dot(direction, product, p.n)
        if not 0 < length < INFINITY:
            break
        gain += length * size
        for i in range(p.n):
            v[i] += length * direction[i]
            right[i] -= length * product[i]
    return gain


cdef hot try_step(Ladder* s, Problem* p, real length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(p.n):
        s.scaled[i] = fmin(length * s.v[i], MAX_RISE * s.c[i])
    move_duals(p, s.c, s.scaled, s.trial)


cdef real search_line(Ladder* s, Problem* p, real gain) noexcept nogil:
    """Halve the step until it lowers Φ. Returns its length, or 0 if none does."""
    cdef real length = 1, phi, rounding = 8 * EPSILON * (fabs(s.phi) + p.scale)
    while length >= 1e-6 and not must_stop(p, p.pass_cost):
        try_step(s, p, length)
        phi = dual_value(s, p, s.trial, NULL)
        if phi <= s.phi - 1e-4 * fmin(length * gain, s.g) + rounding:
            s.phi = phi
            copy(p.lam, s.trial, p.n)
            return length
        length /= 2
    dual_value(s, p, p.lam, NULL)
    return 0


cdef bint climb_rung(Ladder* s, Problem* p, real tol) noexcept nogil:
    """Newton's steps until max |ρ| < tol. False if they stall, or the solve is over."""
    cdef real residual, gain, length
    cdef int _
    for _ in range(MAX_NEWTON):
        residual = settle(s, p)
        if p.gamma == 0:
            bound_at_duals(p, s.c, p.lam, s.scaled)
        elif s.g == p.gamma:
            take_bound(p, -s.phi)
        if p.has_hard and proves_infeasible(p, p.lam):
            p.report.status = INFEASIBLE
            return False
        if (p.job.mass == NULL and certified(p)) or must_stop(p, p.pass_cost):
            return False
        if residual < fmax(tol, 4 * EPSILON * largest(p.theta, p.n)):
            return True
        gain = conjugate_gradients(s, p, s.damping * residual / s.g, STEP_RESIDUAL)
        length = search_line(s, p, gain)
        s.damping = fmax(s.damping / 4, 1e-12) if length == 1 else s.damping * 4
        if s.damping > 1e12 or p.report.iterations > s.last_iteration:
            return False
    return False


cdef void step_down(Ladder* s, Problem* p, real coldest) noexcept nogil:
    """Go along the path's tangent to the lowest rung at which ρ stays small.

    Stretched to g = γ, the tangent also gives a bound.
    """
    cdef real g = s.g, ratio = RUNG, slope, colder
    cdef Py_ssize_t i
    for i in range(p.n):
        slope = p.alpha[i] if rung_share(p, i, g) == g * p.alpha[i] else 0
        slope *= p.log_p[i] + (p.lam[i] / s.c[i] if s.c[i] > 0 else 0)
        s.direction[i] = p.theta[i] + p.tilt[i] - slope
    covariance(&p.passes, s.direction, p.cliques, s.right)
    conjugate_gradients(s, p, g / (p.least_beta * p.least_beta), PREDICTOR_RESIDUAL)
    for i in range(p.n):
        s.product[i] = p.lam[i] / s.c[i] if s.c[i] > 0 else 0
        s.direction[i] = s.v[i] / s.c[i] if s.c[i] > 0 else 0
    try_step(s, p, 1 - p.gamma / g)
    bound_at_duals(p, s.c, s.trial, s.scaled)
    while True:
        colder = g * ratio if g * ratio > 1.5 * coldest else coldest
        set_rung(s, p, colder)
        for i in range(p.n):
            p.lam[i], s.v[i] = s.product[i] * s.c[i], s.direction[i] * s.c[i]
        set_q(p, s.c)
        try_step(s, p, 1 - colder / g)
        copy(p.lam, s.trial, p.n)
        s.phi = dual_value(s, p, p.lam, NULL)
        if settle(s, p) < PREDICTED or ratio > 0.8:
            break
        ratio = exp(0.6 * log(ratio))


cdef real change_since(Problem* p) noexcept nogil:
    """A bound on the total variation between the log conditionals in `cliques` and `previous`."""
    cdef const Node* node
    cdef real total = 0, squares = 0, now, before, mass
    cdef Py_ssize_t e, s, at
    cdef int k
    for k in range(p.passes.tree.n_nodes):
        node = p.passes.tree.nodes + k
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                now, before = exp(p.cliques[at + s] / 2), exp(p.previous[at + s] / 2)
                mass = p.passes.mass[node.separator_at + s]
                total += mass * fabs(now * now - before * before)
                squares += mass * (now - before) * (now - before)
    return fmin(total / 2, sqrt(squares))


cdef real estimate_error(Problem* p, real last_change, real ratio, bint climbed) noexcept nogil:
    """Sum the changes to come as a geometric series, at best of g's `ratio`. Returns this one."""
    cdef real change = change_since(p), accuracy = p.job.settings.accuracy
    cdef real rate = fmax(change / fmax(last_change, accuracy), ratio)
    if change < 3 * accuracy:  # mostly rounding, which says nothing about the rate
        rate = 0.5
    p.report.error = min(<double>(change * rate / (1 - rate)), 1.0) if rate < 0.9 and climbed else 1
    return change


cdef bint yields(Ladder* s, Problem* p) noexcept nogil:
    """Whether a force as weak as the entropy's moves some table's marginal."""
    cdef Py_ssize_t i
    for i in range(p.n):
        s.trial[i] = jitter(i)
    covariance(&p.passes, s.trial, p.cliques, s.right)
    conjugate_gradients(s, p, s.g / (p.least_beta * p.least_beta), PREDICTOR_RESIDUAL / 100)
    for i in range(p.n):
        s.trial[i] -= s.v[i] / s.g
    covariance(&p.passes, s.trial, p.cliques, s.right)
    return largest(s.right, p.n) > 10 * SLIGHT


cdef void drop_vanishing(Problem* p, real ratio, real rarest) noexcept nogil:
    """Give probability 0 to the slight conditionals that fell like a power of g's `ratio`.

    A rare row is solved only roughly, so nothing goes that the tables alone could make as rare.
    """
    cdef const Node* node
    cdef real fall = VANISHING * log(ratio), slight = log(fmin(SLIGHT, rarest / 100)), total
    cdef real* logs
    cdef Py_ssize_t e, s
    cdef int k
    for k in range(p.passes.tree.n_nodes):
        node = p.passes.tree.nodes + k
        for s in range(node.width):
            logs, total = p.cliques + node.at + s, 0
            for e in range(node.card):
                if logs[e * node.width] < fmin(
                    p.previous[node.at + s + e * node.width] + fall, slight
                ):
                    logs[e * node.width] = -INFINITY
                total += exp(logs[e * node.width])
            for e in range(node.card * (total > 0)):
                logs[e * node.width] -= log(total)


cdef bint run_ladder(
    Problem* p, Pool* pool, real g, bint warm, double last_iteration
) noexcept nogil:
    """Solve from temperature g, and the descent's u if `warm`. True if it reaches the last rung.

    For a distribution, leaves its log conditionals in `cliques` and sets the report's error.
    """
    cdef real** v = p.vectors
    cdef Support support
    cdef Ladder s = Ladder(
        g, 0, 0.1, last_iteration, NULL, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9]
    )
    cdef Report* report = p.report
    cdef real coldest = p.gamma or COLDEST * EPSILON * p.scale, compared = 0, change = 0, tol
    cdef real rarest = rarest_mass(p) if p.job.mass != NULL else 1
    cdef real warmest = fmax(fmin(WARMEST_LIMIT, rarest), WARMEST_LIMIT / 100) * p.least_beta
    cdef real share
    cdef Py_ssize_t i
    cdef bint climbed
    if reserve_support(&support, p, pool):
        s.support = &support
    set_rung(&s, p, fmax(g, coldest))
    for i in range(p.n):  # a little of p, as an entry whose u is very low takes long to bring back
        share = 0.01 * fmin(s.g / p.scale, 1) if warm else 1
        p.ell[i] = log((1 - share) * exp(p.proof[i] if warm else 0) + share * exp(p.log_p[i]))
        p.ell[i] = fmax(p.ell[i], p.log_p[i] + log(share))
    duals_from_ell(p, s.c)
    s.phi = dual_value(&s, p, p.lam, NULL)
    while True:
        tol = RUNG_RESIDUAL * fmin(s.g / p.least_beta, 1e-3) if s.g > coldest else 0
        climbed = climb_rung(&s, p, LAST_RESIDUAL + tol)
        if p.job.mass != NULL:
            dual_value(&s, p, p.lam, p.cliques)
        if report.status != OPTIMAL or must_stop(p, 0) or report.iterations > last_iteration:
            return False
        if p.job.mass == NULL:
            if certified(p) or s.g == coldest:
                return certified(p)
        elif p.gamma > 0:
            if s.g == coldest:  # Newton's decrement is about 2γ KL to the minimiser
                change = fmax(settle(&s, p), LAST_RESIDUAL) / s.g
                change = conjugate_gradients(&s, p, change, STEP_RESIDUAL)
                report.error = min(<double>sqrt(change / s.g), 1.0) if climbed else 1
                dual_value(&s, p, p.lam, p.cliques)
                return True
        elif compared == 0 or s.g < 2 * RUNG * compared or s.g == coldest:
            if compared:
                change = estimate_error(p, change, s.g / compared, climbed)
                if s.g == coldest or (s.g < warmest and settled(p)):
                    if has_unseen_entry(p):
                        report.error = 1 if yields(&s, p) else report.error
                        dual_value(&s, p, p.lam, p.cliques)
                    drop_vanishing(p, s.g / compared, rarest)
                    return True
            elif s.g == coldest:
                return False
            copy(p.previous, p.cliques, p.passes.tree.clique_entries)
            compared = s.g
        step_down(&s, p, coldest)
