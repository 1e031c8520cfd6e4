"""One step of the descent, and when a bound is worth half of another."""

from libc.math cimport INFINITY, NAN, log as log_double

from real cimport MODELS, clear, dot, exp, fabs, fmax, fmin, largest, reals, sqrt, where_above

from .objective cimport bound_for, calibrate, centre_tables, push_marginals, push_vector, set_costs
from .passes cimport marginals, push_cliques, scale_upward

cdef double FIRST_STEP = 0.6  # times 1/max β, and up to 1 as γ nears β
cdef double MAX_STEP = 2  # likewise
cdef double STABLE = 0.9  # the largest η times curvature that is let stand
cdef double SHRINK = 0.7, GROW = 1.02
cdef double HEAVY = 0.25  # h: at 0 the method is Nesterov's, and at 1 Polyak's heavy ball
cdef double ROUNDING = 1e-14  # a smaller ⟨Δμ, Δθ⟩ says nothing about the curvature
cdef double EARLY = 3  # by how much the expected gap must be below the wanted one, for a bound
cdef double WAIT = 2.5  # steps between two bounds, at most, for each factor e that the gap lacks
cdef double LONGEST_WAIT = 30
cdef double MOST_CHANGE = 100  # in θ, for a step that scales μ
cdef enum:
    SCALINGS = 24  # such steps in a row, after which μ is made from θ again


cdef void push_descent(Descent* d, const Objective* o, Passes* passes, Stack* stack) noexcept nogil:
    d.o, d.passes, d.mu, d.m = o, passes, push_cliques(stack, o.tree), push_marginals(stack, o)
    d.theta, d.velocity = push_vector(stack, o), push_vector(stack, o)
    d.gradient, d.last_gradient = push_vector(stack, o), push_vector(stack, o)
    d.costs, d.scratch = push_vector(stack, o), push_vector(stack, o)
    d.last_mass = push_vector(stack, o)


cdef void begin_descent(Descent* d) noexcept nogil:
    """At rest at θ."""
    cdef const Objective* o = d.o
    cdef real weight = fmax(largest(o.beta, o.n), o.gamma)
    clear(d.velocity, o.n)
    clear(d.last_gradient, o.n)
    d.step = fmin(FIRST_STEP + 2 * o.gamma / weight, 1) / weight
    d.max_step, d.k, d.moved = MAX_STEP / weight, 0, False


cdef void score_masses(Descent* d) noexcept nogil:
    cdef const Objective* o = d.o
    cdef real gamma = o.gamma
    cdef reals gradient = d.gradient
    cdef Py_ssize_t i
    set_costs(o, d.m, NULL, d.costs)
    for i in range(o.n):
        gradient[i] = d.costs[i] + gamma * d.theta[i]
    d.score = dot(d.m.mass, gradient, o.n) - gamma * d.log_z


cdef void score_at(Descent* d) noexcept nogil:
    """Set the score at θ, and its marginals, costs and gradient."""
    d.log_z, d.scalings = calibrate(d.o, d.passes, d.theta, d.mu, d.m.mass), SCALINGS
    score_masses(d)


cdef bint scale(Descent* d, reals change) noexcept nogil:
    """Multiply μ by exp Σ change, which it uses up. False if that leaves the range of a number.

    Of several models, such a one gets a NaN instead, as the others must not be affected.
    """
    cdef Py_ssize_t i
    cdef real means = centre_tables(d.o, d.last_mass, change)
    d.log_z += where_above(largest(change, d.o.n), MOST_CHANGE, NAN, means)
    if MODELS == 1 and not d.log_z < INFINITY:
        return False
    for i in range(d.o.n):
        change[i] = exp(change[i])
    d.log_z += scale_upward(d.passes, change, d.mu.conditional)
    return MODELS > 1 or fabs(d.log_z) < INFINITY


cdef inline void adapt(Descent* d) noexcept nogil:
    """Fit η to the curvature since the last point, and restart if going uphill."""
    cdef reals change = d.scratch
    cdef Py_ssize_t i, n = d.o.n
    for i in range(n):
        change[i] = d.m.mass[i] - d.last_mass[i]
    cdef real slope = dot(change, d.gradient, n), last_slope = dot(change, d.last_gradient, n)
    cdef real distance = dot(change, d.velocity, n)
    cdef real factor = where_above(d.step * (slope - last_slope), STABLE * distance, SHRINK, GROW)
    d.step = fmin(d.step * where_above(distance, ROUNDING, factor, 1), d.max_step)
    d.k = where_above(fmin(slope, last_slope), 0, 0, d.k)


cdef void take_step(Descent* d) noexcept nogil:
    """From a θ that has been scored, to the next, which it scores."""
    cdef reals theta = d.theta, velocity = d.velocity, change = d.scratch
    cdef reals gradient = d.gradient, last_gradient = d.last_gradient
    cdef Py_ssize_t i
    if d.moved:
        adapt(d)
    d.k, d.moved = d.k + 1, True
    cdef real root = fmin(sqrt(d.o.gamma * d.step), 1)
    cdef real momentum = fmin((d.k - 1) / (d.k + 2), (1 - root) / (1 + root))
    cdef real now = d.step * (1 + (1 + HEAVY) * momentum), before = d.step * (1 - HEAVY) * momentum
    for i in range(d.o.n):
        velocity[i] = momentum * velocity[i] - now * gradient[i] + before * last_gradient[i]
        theta[i], change[i] = theta[i] + velocity[i], velocity[i]
    d.gradient, d.last_gradient = d.last_gradient, d.gradient
    d.m.mass, d.last_mass = d.last_mass, d.m.mass
    if d.scalings > 0 and scale(d, change):
        d.scalings -= 1
        marginals(d.passes, d.mu, d.m.mass)
        score_masses(d)
    else:
        score_at(d)


cdef real bound_at_ell(Descent* d) noexcept nogil:
    """The lower bound of the duals u = ℓ, but for rounding."""
    return bound_for(d.o, d.passes, d.costs, d.scratch)


cdef Schedule first_schedule() noexcept nogil:
    return Schedule(INFINITY, INFINITY, 1, LONGEST_WAIT)


cdef bint bound_is_due(Schedule* s, double score, double wanted) noexcept nogil:
    """To be asked once for each step."""
    s.change, s.score, s.wait = abs(score - s.score), score, s.wait - 1
    return s.wait < 0 or EARLY * s.ratio * s.change < wanted


cdef void note_gap(Schedule* s, double gap, double wanted) noexcept nogil:
    s.ratio = gap / s.change if 0 < s.change < INFINITY else 1
    s.wait = min(WAIT * log_double(gap / wanted), LONGEST_WAIT) - 1
