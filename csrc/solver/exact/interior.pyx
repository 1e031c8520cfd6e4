"""One step of the interior-point method."""

from pdgfast._core.monitor cimport halts
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tree cimport Node
from real cimport clear, dot, fmax, fmin, largest, log, reals, sum_of, where_above

from .duals cimport centre_rows, duals_from, push_duals, set_temperature, stretch_duals
from .fronts cimport Front, open_fronts, push_step, settle_masses, solve_fronts
from .objective cimport HARD, calibrate, expected_cost, push_marginals, push_vector, sum_rows
from .passes cimport Cliques, push_cliques

cdef double BOLD = 2  # times the way to the boundary
cdef double HELD = 0.3  # times the predictor's factor in τ: the least factor in an entry


cdef real column_logs(Interior* w) noexcept nogil:
    """Set `logs`, and return the entropy. At temperature 0 neither counts."""
    cdef const Fronts* f = &w.f
    cdef Py_ssize_t a
    if not w.d.g > 0:
        return 0
    for a in range(f.n):
        w.logs[a] = f.totals[f.column[a]]
    for a in range(f.n):
        w.logs[a] = log(f.x[a] / w.logs[a])
    return -dot(f.x, w.logs, f.n)


cdef bint begin(
    Interior* w, Passes* passes, const real* theta, real gap, Cliques mu
) noexcept nogil:
    """Mix a little of the uniform conditionals into the start, and spread its gap as x z."""
    cdef const Objective* o = w.f.o
    cdef Fronts* f = &w.f
    cdef const Front* front
    cdef const Node* node
    cdef real share = fmin(fmax(0.3 * gap / o.scale / o.tree.n_nodes, 1e-6), 0.05)
    cdef Py_ssize_t a
    cdef int k
    calibrate(o, passes, theta, mu, w.m.mass)
    for a in range(f.n):
        f.x[a] = f.z[a] = 1
    if halts(passes.monitor, 10.0 * f.n):
        return False
    settle_masses(f, w.m.mass)
    if halts(passes.monitor, 10.0 * f.n):
        return False
    for k in range(o.tree.n_nodes):
        node, front = o.tree.nodes + k, f.fronts + k
        for a in range(front.at, front.at + front.n):
            f.x[a] = share * f.x[a] + (
                mu.conditional[node.at + f.origin[a]]
                * mu.separators[node.separator_at + f.origin[a] % node.width]
            )
    settle_masses(f, w.m.mass)
    for a in range(f.n):
        f.z[a] = gap / f.n / f.x[a]
    expected_cost(o, w.m, o.linear, w.force)
    duals_from(&w.d, w.m.ell)
    return not halts(passes.monitor, 10.0 * f.n)


cdef bint open_interior(
    Interior* w, const Objective* o, Passes* passes, Stack* stack, const real* theta, real gap,
    real g, bint matrices,
) noexcept nogil:
    """At temperature g, near the distribution of θ. The caller sets `goal`, `stiffness`, `bold`.

    False if memory is refused, or the monitor has ended it.
    """
    open_fronts(&w.f, o, stack, matrices)
    w.d, w.m, w.step = push_duals(stack, o), push_marginals(stack, o), push_step(&w.f, stack)
    w.logs, w.dz = <real*>push(stack, w.f.n, sizeof(real)), <real*>push(stack, w.f.n, sizeof(real))
    w.target = <real*>push(stack, w.f.n, sizeof(real))
    w.own, w.common, w.offset = push_vector(stack, o), push_vector(stack, o), push_vector(stack, o)
    w.force, w.drow, w.dlam = push_vector(stack, o), push_vector(stack, o), push_vector(stack, o)
    cdef Top top = stack.top
    cdef Cliques mu = push_cliques(stack, o.tree)
    stack.top = top  # and nothing else is pushed while `mu` is in use
    if stack.exhausted:
        return False
    set_temperature(&w.d, g)
    clear(w.logs, w.f.n)
    return begin(w, passes, theta, gap, mu)


cdef real measure(Interior* w) noexcept nogil:
    """Set τ, and return the score of x."""
    cdef const Objective* o = w.f.o
    w.tau = dot(w.f.x, w.f.z, w.f.n) / w.f.n
    return expected_cost(o, w.m, w.d.lam, w.force) - o.gamma * column_logs(w)


cdef void set_curvature(Interior* w) noexcept nogil:
    """Linearised, μ(s,t) = μ(s) q gives δλ = offset + own δμ(s,t) - common δμ(s)."""
    cdef const Objective* o = w.f.o
    cdef reals own = w.own, common = w.common, offset = w.offset
    cdef real stiffness = w.stiffness, c
    cdef Py_ssize_t i
    for i in range(o.n):
        c = w.d.c[i] if o.beta[i] < HARD else stiffness
        common[i] = c / w.m.row_mass[i] if o.mask[i] == 0 else 0
    for i in range(o.n):
        own[i] = common[i] / fmax(w.d.q[i], 1e-150)
        offset[i] = own[i] * (w.m.mass[i] - w.m.row_mass[i] * w.d.q[i])
    centre_rows(&w.d, w.offset)  # as it is but for rounding, which a hard row would magnify


cdef inline real longest_step(reals values, reals steps, reals ratios, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(n):
        ratios[a] = fmin(steps[a] / values[a], 0)
    return 1 / fmax(largest(ratios, n), 1e-9)


cdef void solve_equations(Interior* w) noexcept nogil:
    """For the forces in `force` and `step.dx`."""
    if w.f.matrices:
        solve_fronts(&w.f, w.force, w.step)
    else:
        w.solve_otherwise(w.other, w.force, w.step)


cdef void dual_response(Interior* w) noexcept nogil:
    """Set `drow` and `dlam` to the changes in μ(s) and λ that `step.dmass` brings."""
    cdef Py_ssize_t i
    sum_rows(w.f.o, w.step.dmass, w.drow)
    for i in range(w.f.o.n):
        w.dlam[i] = w.own[i] * (w.step.dmass[i] - w.d.q[i] * w.drow[i])


cdef void find_direction(Interior* w) noexcept nogil:
    """Newton's step towards x z = target. Uses up `target`."""
    cdef Fronts* f = &w.f
    cdef real* dx = w.step.dx
    cdef real g = w.d.g
    cdef Py_ssize_t i, a
    for i in range(f.o.n):
        w.force[i] = -((w.d.linear[i] + w.d.lam[i]) + w.offset[i])
    for a in range(f.n):
        dx[a] = w.target[a] / f.x[a] - g * w.logs[a]
    solve_equations(w)
    dual_response(w)
    for i in range(f.o.n):
        w.dlam[i] += w.offset[i]
    for a in range(f.n):
        w.dz[a] = (w.target[a] - f.z[a] * dx[a]) / f.x[a] - f.z[a]
    w.reach = longest_step(f.x, dx, w.target, f.n)
    w.dual_reach = longest_step(f.z, w.dz, w.target, f.n)


cdef real predict_and_correct(Interior* w) noexcept nogil:
    """Find the step, and return the share of τ that the predictor would leave."""
    cdef Fronts* f = &w.f
    cdef const Objective* o = f.o
    cdef real primal, dual, left, centre, second_order
    cdef Py_ssize_t i, a
    clear(w.target, f.n)
    find_direction(w)
    primal, dual = fmin(w.reach, 1), fmin(w.dual_reach, 1)
    for a in range(f.n):
        w.target[a] = (f.x[a] + primal * w.step.dx[a]) * (f.z[a] + dual * w.dz[a])
    left = fmin(sum_of(w.target, f.n) / f.n / w.tau, 1)
    centre = fmax(w.tau * fmax(left * left, LEAST_CENTRING), w.goal / 2)
    second_order = where_above(fmin(primal, dual), 0.1, 1, primal * dual)  # less for a short step
    for a in range(f.n):
        w.target[a] = centre - second_order * w.step.dx[a] * w.dz[a]
    for i in range(o.n):
        if o.beta[i] < HARD and o.mask[i] == 0:
            w.offset[i] -= primal * dual * w.dlam[i] * w.drow[i] / w.m.row_mass[i]
    find_direction(w)
    return left


cdef real advance(Interior* w, real left) noexcept nogil:
    """Move most of the way to the boundary, with q on a straight line. Returns the length.

    A bold step goes further, and holds back the few entries that would cross it.
    """
    cdef Fronts* f = &w.f
    cdef const real* c = w.d.c
    cdef real most = 1 - fmin(fmax(left, 1e-3), 0.03), share = most, least = 0
    if w.bold:
        share, least = BOLD * most, fmax(HELD * left, 1 - most)
    cdef real primal = fmin(share * w.reach, 1), dual = fmin(share * w.dual_reach, 1)
    cdef Py_ssize_t i, a
    for a in range(f.n):
        f.x[a] = fmax(least * f.x[a], f.x[a] + primal * w.step.dx[a])
        f.z[a] = fmax(least * f.z[a], f.z[a] + dual * w.dz[a])
    for i in range(f.o.n):
        w.force[i] = fmax(dual * w.dlam[i] / c[i], -most) if c[i] > 0 else 0
    stretch_duals(&w.d, w.force)
    settle_masses(f, w.m.mass)
    return fmin(primal, dual)
