# Exponentiated gradient with momentum. For μ ∝ exp Σ θ the score's gradient is one table per term,
#
#     r = weight (ℓ - log_p) + linear + γθ,
#
# and a step is  x' = θ - η r,  θ' = x' + (k - 1)/(k + 2) (x' - x),  k steps after a restart.

from libc.math cimport log as log_double

from real cimport hot, reals

cdef double FIRST_STEP = 0.6  # times 1/max β
cdef double MAX_STEP = 2  # likewise
cdef double STABLE = 0.9  # the largest η times curvature that is let stand
cdef double SHRINK = 0.7, GROW = 1.02
cdef double WAIT = 2.5  # steps between two bounds, for each factor e that the gap must still fall
cdef double ROUNDING = 1e-14  # a smaller ⟨Δμ, Δθ⟩ says nothing about the curvature


cdef struct Descent:
    real* x
    real* gradient
    real* costs  # linear + λ at u = ℓ
    real* last_theta
    real* last_mass
    real* last_gradient
    real* best  # the θ of least score
    real step, max_step, k


cdef hot_real score_at(Problem* p, Descent* d) noexcept nogil:
    """The score at θ, and its gradient."""
    cdef real log_z = calibrate(p, p.theta), gamma = p.gamma
    cdef reals gradient = d.gradient, costs = d.costs
    cdef Py_ssize_t i
    expected_cost(p)
    for i in range(p.n):
        costs[i] = p.buffer[i]
        gradient[i] = p.buffer[i] + gamma * p.theta[i]
    return dot(p.mass, gradient, p.n) - gamma * log_z


cdef hot take_step(Problem* p, Descent* d) noexcept nogil:
    """Adapt η to the curvature since the last point, restart if going uphill, and move."""
    cdef reals theta = p.theta, x = d.x, gradient = d.gradient, change = p.buffer
    cdef real slope, last_slope, distance, momentum, step, moved
    cdef Py_ssize_t i
    if d.k >= 0:
        for i in range(p.n):
            change[i] = p.mass[i] - d.last_mass[i]
            d.last_theta[i] = theta[i] - d.last_theta[i]
        slope, last_slope = dot(change, gradient, p.n), dot(change, d.last_gradient, p.n)
        distance = dot(change, d.last_theta, p.n)
        if distance > ROUNDING:
            d.step *= SHRINK if d.step * (slope - last_slope) > STABLE * distance else GROW
            d.step = fmin(d.step, d.max_step)
        if slope > 0 and last_slope > 0:
            d.k = 0
    d.k = fmax(d.k, 0) + 1
    momentum, step = (d.k - 1) / (d.k + 2), d.step
    for i in range(p.n):
        moved = theta[i] - step * gradient[i]
        d.last_theta[i] = theta[i]
        theta[i] = moved + momentum * (moved - x[i])
        x[i] = moved
    d.gradient, d.last_gradient = d.last_gradient, d.gradient
    copy(d.last_mass, p.mass, p.n)


cdef void bound_at_ell(Problem* p, const Descent* d) noexcept nogil:
    cdef double before = p.report.lower
    raise_lower(p, d.costs)
    if p.report.lower > before:
        copy(p.proof, p.ell, p.n)


cdef real gibbs_error(Problem* p, Descent* d) noexcept nogil:
    """The total variation to the minimiser at γ > 0, as the gap bounds it: sd(Σ r) / 2γ."""
    covariance(&p.passes, d.gradient, p.cliques, p.buffer)
    return sqrt(fabs(dot(p.buffer, d.gradient, p.n))) / (2 * p.gamma)


cdef real start_descent(Problem* p, Descent* d) noexcept nogil:
    """Begin at the first guess, or at the warm start if its score is lower."""
    cdef const double* warm = p.job.warm
    cdef real score, warm_score = INFINITY
    cdef Py_ssize_t i
    copy(p.ell, p.log_p, p.n)
    copy(p.proof, p.log_p, p.n)
    if warm != NULL:
        for i in range(p.n):
            p.theta[i] = d.x[i] = warm[p.part.core_at + i]
        warm_score = score_at(p, d)
    first_guess(p, p.theta)
    score = score_at(p, d)
    if warm_score < score:
        copy(p.theta, d.x, p.n)
        score = score_at(p, d)
    copy(d.x, p.theta, p.n)
    copy(d.best, p.theta, p.n)
    d.step = fmax(largest(p.beta, p.n), p.gamma)
    d.step, d.max_step, d.k = FIRST_STEP / d.step, MAX_STEP / d.step, -1
    return score


cdef bint descend(Problem* p, double budget) noexcept nogil:
    """Take at most `budget` steps, or twice as many for a distribution. True if that is enough.

    Leaves the best θ in `start`, calibrated unless only the value is wanted and it is certified.
    """
    cdef real** v = p.vectors
    cdef Descent d = Descent(v[0], v[1], v[2], v[3], v[4], v[5], p.start, 0, 0, 0)
    cdef Report* report = p.report
    cdef double accuracy = p.job.settings.accuracy if p.gamma > 0 else 0, wait
    cdef real score = start_descent(p, &d)
    cdef Py_ssize_t n_steps = 0, next_bound = 0
    cdef bint proved = False
    while True:
        if score < report.upper or (proved and score < report.upper + wanted_gap(p)):
            report.upper = min(report.upper, <double>score)
            copy(d.best, p.theta, p.n)
        if not proved and n_steps >= next_bound:
            bound_at_ell(p, &d)
            proved = certified(p)
            wait = WAIT * log_double((report.upper - report.lower) / wanted_gap(p))
            next_bound = n_steps + <Py_ssize_t>(min(wait, 12 * WAIT) if wait > 1 else 1)
            if proved and p.job.mass == NULL:
                return True
        if proved and (accuracy == 0 or largest(d.gradient, p.n) < accuracy * p.gamma):
            break
        if n_steps >= budget * (1 + proved) or not score < INFINITY or not iterate(p, p.pass_cost):
            break
        take_step(p, &d)
        score = score_at(p, &d)
        n_steps += 1
    copy(p.theta, d.best, p.n)
    score_at(p, &d)
    if accuracy:
        report.error = min(<double>gibbs_error(p, &d), 1.0)
    if not proved:
        bound_at_ell(p, &d)
        calibrate(p, p.theta)
    return certified(p) and (p.job.mass == NULL or report.error <= accuracy)
