"""The steps of Newton's method on the dual."""

from libc.math cimport INFINITY

from contract cimport INFEASIBLE, VALUE
from pdgfast._core.policy cimport hessian_passes
from pdgfast._core.stack cimport push
from pdgfast._core.tolerance cimport feasible, wanted_error
from pdgfast._core.tree cimport Tree
from real cimport EPSILON, SLOWDOWN, clear, dot, exp, fabs, fmax, fmin, largest, log, reals

from .duals cimport (
    centre_rows, duals_from, find_theta, move_duals, normalise_step, project_rows, push_duals,
    renormalise, set_q, set_temperature,
)
from .hessian cimport count_unknowns, factorise_hessian, hessian_bytes, open_hessian, solve_hessian
from .objective cimport Objective, expected_cost, log_partition, push_marginals
from .passes cimport covariance, marginals, push_cliques, tilt_upward
from .proof cimport bound_at, hand_over, proved_distance, proves_infeasible, row_gap
from .run cimport entropy_of, gap_wanted, has_memory, iterate, must_stop, proved, take_score, vector
from .support cimport DIRECTIONS, find_support, list_covariance, open_support, support_bytes

cdef double COOLING = 0.1  # the least ratio of two temperatures
cdef double FIRST_RESIDUAL = 0.1  # the largest |ρ| with which a temperature is begun
cdef double PASSING_RESIDUAL = 0.3  # times g / min β: the |ρ| with which a temperature is left
cdef double FIRST_MISFIT = 3, PASSING_MISFIT = 1e-3  # likewise, relative to each hard entry
cdef double PASSING_GAP = 1e-2  # and the duality gap over g, which rare rows may keep up
cdef double STEP_RESIDUAL = 0.1, TANGENT_RESIDUAL = 0.001  # to which the equations are solved
cdef double LEAST_DAMPING = 1e-12, MOST_DAMPING = 1e12  # in units of max |ρ| / g
cdef double STIFFEST = 1e-3  # of g/ε: a hard row's weight, as rows that repeat make H singular
cdef double MAX_RISE = 3  # of any u in one step
cdef double SLIGHT_ROW = 1e-8  # times g: the mass of rows that a sparse pass may hold still
cdef double SPARSE_SHARE = 0.25  # of the entries, above which the full pass is faster
cdef double SPARSE_PASS = 2e4  # nanoseconds; a cheaper full pass is not worth the bookkeeping
cdef double CHEAP_HESSIAN = 1e6  # nanoseconds: it then serves every system, as it sees rare rows
cdef double FRESH_PRODUCTS = 2  # that a system needs with a fresh Hessian
cdef enum:
    MAX_PRODUCTS = 3000  # per system
    MAX_STEPS = 400  # per temperature
    ALL_STEPS = 2000  # and in all


cdef void prepare_equations(Newton* w, Run* run, real damping) noexcept nogil:
    """For μ as it is."""
    cdef const Objective* o = run.o
    cdef Equations* e = &w.e
    cdef (real*) c = w.d.c, q = w.d.q, row_mass = w.m.row_mass
    cdef real cold = 1 / w.d.g, stiffest = fmax(STIFFEST * w.d.g / EPSILON, o.scale), size
    cdef Py_ssize_t i
    e.sparse = e.has_support and find_support(&e.support, w.mu, e.slight * w.d.g / o.scale / 10)
    if e.sparse:
        damping = fmax(damping, e.slight / o.scale)
    for i in range(o.n):
        e.diagonal[i] = (row_mass[i] / fmin(c[i], stiffest) + damping) * q[i] if c[i] > 0 else 0
        size = e.diagonal[i] + fmax(w.m.mass[i], row_mass[i] * q[i]) * cold
        e.inverse[i] = 1 / fmax(size, 1e-290) if c[i] > 0 else 0


cdef inline bint is_cheap(const Equations* e, const Run* run) noexcept nogil:
    return e.hessian_passes * run.pass_time < SLOWDOWN * CHEAP_HESSIAN


cdef void multiply(Newton* w, Run* run, const real* tables, real* out) noexcept nogil:
    if w.e.sparse and w.e.support.n < SPARSE_SHARE * run.o.tree.clique_entries:
        list_covariance(&w.e.support, tables, out, NULL, False)
    else:
        covariance(run.passes, w.mu, tables, w.clique_scratch, out)


cdef real conjugate_gradients(Newton* w, Run* run, real tol) noexcept nogil:
    """Solve the equations, and return v · right. Factorise once products have cost as much."""
    cdef Equations* e = &w.e
    cdef reals right = e.right, v = e.v, direction = e.direction, product = e.product
    cdef reals scaled = e.scaled
    cdef real size, first = 0, last = INFINITY, length, gain = 0, cold = 1 / w.d.g
    cdef Py_ssize_t i, n = run.o.n
    cdef bint fresh = False
    cdef int _
    project_rows(&w.d, right)
    clear(v, n)
    clear(direction, n)
    e.spent = e.spent - FRESH_PRODUCTS if e.thorough else 0
    if is_cheap(e, run):
        e.spent = INFINITY
    for _ in range(min(<Py_ssize_t>MAX_PRODUCTS, 5 * n)):
        if e.thorough and e.spent > e.hessian_passes and e.sparse and not fresh:
            e.factorised = factorise_hessian(&e.hessian, run, &e.support, w.d.q, e.diagonal, cold)
            run.iterations += e.hessian.n // DIRECTIONS
            e.spent, fresh, first, last = 0, True, 0, INFINITY
        if e.factorised:
            solve_hessian(&e.hessian, right, scaled, n)
        else:
            for i in range(n):
                scaled[i] = right[i] * e.inverse[i]
        size = dot(right, scaled, n)
        first = size if first == 0 else first
        if not size > tol * tol * first or not iterate(run, 0.7 * run.pass_time):
            break
        length, last = size / last, size
        for i in range(n):
            direction[i] = scaled[i] + length * direction[i]
        centre_rows(&w.d, direction)
        multiply(w, run, direction, product)
        project_rows(&w.d, product)
        for i in range(n):
            product[i] = product[i] * cold + e.diagonal[i] * direction[i]
        length, e.spent = size / dot(direction, product, n), e.spent + 1
        if not 0 < length < INFINITY:
            break
        gain += length * size
        for i in range(n):
            v[i] += length * direction[i]
            right[i] -= length * product[i]
    return gain


cdef real find_residual(Newton* w, Run* run) noexcept nogil:
    """From the conditionals: the masses, the score and ρ. Returns max |ρ|."""
    cdef const Objective* o = run.o
    cdef Py_ssize_t i
    marginals(run.passes, w.mu, w.m.mass)
    cdef real score = expected_cost(o, w.m, w.d.lam, w.scratch)
    if o.gamma > 0:
        score -= o.gamma * entropy_of(o.tree, w.mu, w.logs)
    if score < run.known.upper or o.has_hard:
        take_score(run, w.m, w.d.lam, score)
    for i in range(o.n):
        w.rho[i] = w.m.mass[i] - w.m.row_mass[i] * w.d.q[i] if w.d.c[i] > 0 else 0
    return largest(w.rho, o.n)


cdef real try_step(Newton* w, Run* run, real length) noexcept nogil:
    """Set `step`, and in `scratch` the tilt. Returns the change in the Lagrangian, over g.

    That is Φ with each row's second-order terms weighed by its present mass.
    """
    cdef const Objective* o = run.o
    cdef real cold = 1 / w.d.g, change
    cdef Py_ssize_t i
    for i in range(o.n):
        w.step[i] = fmin(length * w.e.v[i], MAX_RISE * w.d.c[i])
        w.scratch[i] = length * w.pending[i] - cold * w.step[i]
    normalise_step(&w.d, w.step)
    change = -cold * dot(w.m.mass, w.step, o.n) - dot(w.m.mass, w.scratch, o.n)
    return change + tilt_upward(run.passes, w.logs, w.scratch, NULL, NULL)


cdef real take_step(Newton* w, Run* run, real gain, real drift) noexcept nogil:
    """Halve the step until μ moves about as predicted, and take it. Returns its length, or 0."""
    cdef const Objective* o = run.o
    cdef real length = 1, cold = 1 / w.d.g, change, allowed
    cdef Py_ssize_t i
    while length >= 1e-9 and not must_stop(run, run.pass_time):
        change = try_step(w, run, length)
        allowed = length * fmin(drift, 1) - 1e-4 * fmin(length * gain * cold, 1)
        if change <= allowed + 8 * EPSILON * o.n_tables * (1 + cold * largest(w.step, o.n)):
            tilt_upward(run.passes, w.logs, w.scratch, w.mu.conditional, w.logs)
            for i in range(o.n):
                w.d.lam[i] += w.step[i]
                w.pending[i] -= w.scratch[i] + cold * w.step[i]
            set_q(&w.d)
            return length
        length /= 2
    return 0


cdef bint converge(Newton* w, Run* run, real distance) noexcept nogil:
    """Step at this temperature until ρ is small, and a `distance` below 1 is about provable.

    False if that stalls, or the run is over.
    """
    cdef const Objective* o = run.o
    cdef real g = w.d.g, residual, gain, length = 0, drift, gap = 0, damping
    cdef real passing = PASSING_RESIDUAL * fmin(g / o.least_beta, 1e-3)
    cdef bint value = run.task.settings.goal == VALUE
    cdef Py_ssize_t i
    cdef int _
    cdef real least_damping = LEAST_DAMPING if distance == 1 else LEAST_DAMPING * SLIGHT_ROW
    w.e.thorough = distance < 1 or o.has_hard or is_cheap(&w.e, run)
    w.e.slight = fmin(g / o.scale, 1e-3) * fmin(distance * distance / 100, SLIGHT_ROW)
    w.e.slight *= o.rarest_hard if o.has_hard else 1
    for _ in range(MAX_STEPS):
        residual = find_residual(w, run)
        if g == o.gamma or o.gamma == 0:
            bound_at(run, &w.d, NULL)
        if o.has_hard and proves_infeasible(run, &w.d, w.d.lam):
            run.stop = INFEASIBLE
        if (value and proved(run)) or must_stop(run, run.pass_time):
            return False
        covariance(run.passes, w.mu, w.pending, w.clique_scratch, w.e.right)
        drift = fabs(dot(w.e.right, w.pending, o.n))
        gap = row_gap(&w.d, w.m) / g + drift / 2
        if distance < 1:
            if gap < 2 * distance * distance and feasible(&run.known):
                break
        elif residual < 1e-9 + passing and drift < 1e-4 and run.known.misfit < PASSING_MISFIT:
            if gap < PASSING_GAP or not w.e.thorough:
                break
        damping = w.damping * residual / g
        prepare_equations(w, run, damping)
        for i in range(o.n):
            w.e.right[i] += w.rho[i]
        gain = conjugate_gradients(w, run, TANGENT_RESIDUAL if drift > 1 else STEP_RESIDUAL)
        length = take_step(w, run, gain, drift)
        w.damping = fmax(w.damping / 4, least_damping) if length == 1 else w.damping * 4
        w.n_steps += 1
        if gives_up(w, run):
            return False
    else:
        return False
    hand_over(run, &w.d)
    if w.last_g > 0 and g > o.gamma:  # the line through the last two u, at γ
        for i in range(o.n):
            w.step[i] = (w.d.lam[i] - w.d.c[i] * w.last_u[i]) * ((g - o.gamma) / (w.last_g - g))
            w.step[i] = fmin(w.step[i], MAX_RISE * w.d.c[i])
        bound_at(run, &w.d, w.step)
    return True


cdef bint gives_up(const Newton* w, Run* run) noexcept nogil:
    if w.damping > MOST_DAMPING or w.n_steps > ALL_STEPS or run.iterations > w.last_iteration:
        return True
    return must_stop(run, 0)


cdef void follow_force(Newton* w, Run* run, const real* force, real tol) noexcept nogil:
    """Set `e.v` to the change in λ that answers a change in θ of `force`."""
    cdef real g = w.d.g, least_beta = run.o.least_beta
    prepare_equations(w, run, g / (least_beta * least_beta))
    multiply(w, run, force, w.e.right)
    conjugate_gradients(w, run, tol)


cdef void respond(Newton* w, Run* run, const real* force, real* dmass) noexcept nogil:
    """The change in the minimiser's masses when g times `force` is taken from the costs."""
    cdef Py_ssize_t i
    follow_force(w, run, force, TANGENT_RESIDUAL / 100)
    for i in range(run.o.n):
        w.scratch[i] = force[i] - w.e.v[i] / w.d.g
    multiply(w, run, w.scratch, dmass)


cdef void find_tangent(Newton* w, Run* run) noexcept nogil:
    """Set `slope` to -du / d log g. Stretched to g = γ, that gives a bound."""
    cdef const Objective* o = run.o
    cdef real* c = w.d.c
    cdef real g = w.d.g
    cdef Py_ssize_t i
    find_theta(&w.d, w.m.mass, w.start.theta)
    for i in range(o.n):
        w.last_u[i] = w.d.lam[i] / c[i] if c[i] > 0 else 0
        w.slope[i] = w.start.theta[i] + o.tilt[i]
        if g * o.alpha[i] <= fmax(o.beta[i] / 2, o.gamma * o.alpha[i]):
            w.slope[i] -= o.alpha[i] * (o.log_p[i] + w.last_u[i])
    follow_force(w, run, w.slope, TANGENT_RESIDUAL)
    for i in range(o.n):
        w.slope[i] = w.e.v[i] / c[i] if c[i] > 0 else 0
        w.step[i] = fmin((1 - o.gamma / g) * w.e.v[i], MAX_RISE * c[i])
    bound_at(run, &w.d, w.step)


cdef void cool(Newton* w, Run* run) noexcept nogil:
    """Go along the tangent to the lowest temperature at which ρ stays small."""
    cdef const Objective* o = run.o
    cdef real* c = w.d.c
    cdef real g = w.d.g, ratio = COOLING, colder
    cdef bint near
    cdef Py_ssize_t i
    while True:
        colder = g * ratio if g * ratio > 1.5 * w.coldest else w.coldest
        set_temperature(&w.d, colder)
        for i in range(o.n):
            w.step[i] = c[i] * fmin((1 - colder / g) * w.slope[i], MAX_RISE)
            w.d.lam[i] = c[i] * w.last_u[i] + w.step[i]
        find_theta(&w.d, w.m.mass, w.scratch)
        for i in range(o.n):
            w.d.lam[i], w.pending[i] = c[i] * w.last_u[i], w.step[i]
        set_q(&w.d)
        move_duals(&w.d, w.step)
        for i in range(o.n):
            w.pending[i] = (w.pending[i] - w.step[i]) / colder
        log_partition(o, run.passes, w.scratch, w.mu.conditional, w.logs, w.scratch)
        near = find_residual(w, run) < FIRST_RESIDUAL and run.known.misfit < FIRST_MISFIT
        if near or ratio > 0.8:
            break
        ratio = exp(0.6 * log(ratio))
    w.last_g = g


cdef real certify(Newton* w, Run* run) noexcept nogil:
    return fmin(proved_distance(run, &w.d, w.mu, w.m, w.logs, w.clique_scratch), 1)


cdef void open_equations(Equations* e, Run* run) noexcept nogil:
    cdef const Tree* tree = run.o.tree
    cdef double entries = tree.clique_entries, indices = tree.link_work
    cdef Py_ssize_t n = count_unknowns(run.o)
    e.right, e.v, e.diagonal, e.inverse = vector(run), vector(run), vector(run), vector(run)
    e.scaled, e.direction, e.product = vector(run), vector(run), vector(run)
    e.hessian_passes, e.spent, e.factorised = hessian_passes(run.o.tree, n), 0, False
    cdef double size = hessian_bytes(run.o, n) + support_bytes(tree, entries, indices, DIRECTIONS)
    e.has_support = e.hessian_passes < MAX_PRODUCTS and size < run.task.spare_bytes
    if e.has_support:
        open_hessian(&e.hessian, run, n)
        open_support(&e.support, run.stack, tree, entries, indices, DIRECTIONS)
        return
    entries, indices, e.hessian_passes = SPARSE_SHARE * entries, SPARSE_SHARE * indices, INFINITY
    size = support_bytes(tree, entries, indices, 1)
    e.has_support = run.pass_time > SPARSE_PASS and size < run.task.spare_bytes
    if e.has_support:
        open_support(&e.support, run.stack, tree, entries, indices, 1)


cdef void first_duals(Newton* w, Run* run, const Start* start) noexcept nogil:
    """Where an earlier run has left off, or else at a temperature as large as the start's gap."""
    cdef const Objective* o = run.o
    cdef real g = fmax(o.scale if start.u == NULL else start.gap, w.coldest)
    cdef real share = 1 if start.u == NULL else 0.01 * fmin(g / o.scale, 1), q
    cdef bint handed = run.task.tentative and run.task.handover.temperature > 0
    cdef Py_ssize_t i
    set_temperature(&w.d, run.task.handover.temperature if handed else g)
    if start.u != NULL:  # with a little of p, as an entry whose u is very low is slow to come back
        for i in range(o.n):
            q = (1 - share) * exp(start.u[i]) + share * exp(o.log_p[i])
            w.m.ell[i] = fmax(log(q), o.log_p[i] + log(share))
    duals_from(&w.d, w.m.ell)
    if handed:
        for i in range(o.n):
            w.d.lam[i] = run.task.handover.lam[i]
        renormalise(&w.d)


cdef bint open_newton(
    Newton* w, Run* run, Start* start, real coldest, double n_passes, Candidate* candidate
) noexcept nogil:
    """It works in the candidate's own memory. False if more is refused."""
    cdef const Objective* o = run.o
    w.d, w.m = push_duals(run.stack, o), push_marginals(run.stack, o)
    w.mu = push_cliques(run.stack, o.tree)
    w.logs, w.d.lam = candidate.logs, candidate.lam
    w.clique_scratch = <real*>push(run.stack, o.tree.clique_entries, sizeof(real))
    w.pending, w.rho, w.step = vector(run), vector(run), vector(run)
    w.last_u, w.slope, w.scratch = vector(run), vector(run), vector(run)
    open_equations(&w.e, run)
    if not has_memory(run):
        return False
    w.start, w.coldest, w.damping, w.last_g, w.n_steps = start, coldest, 0.1, 0, 0
    w.last_iteration = run.iterations + n_passes
    first_duals(w, run, start)
    clear(w.pending, o.n)
    find_theta(&w.d, w.pending, w.scratch)
    log_partition(o, run.passes, w.scratch, w.mu.conditional, w.logs, w.scratch)
    return True


cdef bint solve_by_newton(
    Run* run, Start* start, real coldest, double n_passes, Candidate* candidate
) noexcept nogil:
    """For the value, or the distribution at γ > 0. True if it has reached its last temperature."""
    cdef Newton w
    if not open_newton(&w, run, start, coldest, n_passes, candidate):
        return False
    cdef bint value = run.task.settings.goal == VALUE
    cdef real last = 1e-9 if value else wanted_error(&run.task.tolerance) / 10
    while True:
        converge(&w, run, last if w.d.g == coldest else 1)
        if value and not proved(run) and run.known.upper - run.known.lower < gap_wanted(run):
            converge(&w, run, 0.5)  # only the hard rows are left
        if gives_up(&w, run) or w.d.g <= coldest or (value and proved(run)):
            break
        find_tangent(&w, run)
        if value and proved(run):
            break
        cool(&w, run)
    if not value and run.stop < INFEASIBLE:
        find_residual(&w, run)
        run.known.error = certify(&w, run) if w.d.g == coldest else 1
    return not gives_up(&w, run)
