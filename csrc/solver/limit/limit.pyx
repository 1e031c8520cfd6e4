"""The limit of the minimiser μ(g) as the temperature g falls to 0, and an estimate of its error.

The interior-point method solves at one tiny g and follows the tangent of the path to 0. Newton's
method lowers g until μ(g) stops changing. A mass that falls like a power of g becomes 0.
"""

from libc.math cimport INFINITY

from contract cimport RUNNING
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tolerance cimport settled, wanted_error
from pdgfast._core.tree cimport Node, Tree
from real cimport EPSILON, clear, copy, exp, fabs, fmax, fmin, largest, log, sqrt

from .duals cimport centre_rows
from .fronts cimport Fronts
from .interior cimport Interior, dual_response, solve_equations
from .newton cimport Newton, certify, converge, cool, find_tangent, gives_up, open_newton, respond
from .objective cimport Marginals, jitter, rarest_entry
from .path cimport follow_path, open_path, variation, write_logs
from .proof cimport bound_at, hand_over
from .run cimport finished, has_memory, keep_if_better, proved, unresolved, vector

# Temperatures, in roundings of the largest weight.
cdef double TEMPERATURE = 5e6  # balances the bias of the tangent, as g², and the noise, as 1/g
cdef double LEAST_TEMPERATURE = 1e3  # below it, the equations cannot be solved
cdef double COLDEST = 1e5  # below it, θ is mostly noise
# Not in roundings. It leaves room for the stiffness of hard rows, and hides their own rounding.
cdef double HARD_TEMPERATURE = 1e-18
cdef double WARMEST = 1e-7  # times min β: above it, a small change may hide a slow one
cdef double VANISHING = 0.25  # the least d log μ / d log g of an entry that the limit drives to 0
cdef double SLIGHT = 1e-4  # and its greatest mass
cdef double RARE = 1e-13  # a mass whose effect on the limit is lost in double precision
cdef double TINY_ENTRY = 1e-7  # likewise for a table entry, as two of them may multiply
cdef double UNSEEN = 1e-4  # times g: a smaller mass costs too little to show
cdef double FAR_OFF = 1e-3  # an error that another temperature is unlikely to mend
cdef enum:
    N_TEMPERATURES = 3  # that the interior-point method may try


cdef real coldest_temperature(const Objective* o) noexcept nogil:
    return o.gamma if o.gamma > 0 else COLDEST * EPSILON * o.scale


cdef bint has_tiny_entries(const Objective* o) noexcept nogil:
    return o.least_log_p < log(TINY_ENTRY)


cdef bint has_unseen_entry(const Objective* o, Marginals m, real g) noexcept nogil:
    """Whether a likely row has an entry so small that its cost does not show at temperature g.

    The limit may then turn on that cost, if the other costs leave some marginal free.
    """
    cdef real unseen = UNSEEN * g / o.scale
    cdef Py_ssize_t i
    for i in range(o.n):
        if m.mass[i] < unseen and o.log_p[i] < log(unseen) and m.row_mass[i] > 1e-6:
            if 0 < o.beta[i] <= o.scale:
                return True
    return False


cdef bint is_free(Interior* w) noexcept nogil:
    """Whether random costs of the size of g move some table's marginal."""
    cdef Py_ssize_t i
    for i in range(w.f.o.n):
        w.force[i] = w.d.g * jitter(i)
    clear(w.step.dx, w.f.n)
    solve_equations(w)
    return largest(w.step.dmass, w.f.o.n) > SLIGHT


cdef void take_tangent(Interior* w, Run* run) noexcept nogil:
    """step = d / d log g, with τ falling like g. The u that it leads to gives a tight bound."""
    cdef const Objective* o = run.o
    cdef real g = w.d.g
    cdef Py_ssize_t i
    for i in range(o.n):
        w.force[i] = g * (o.alpha[i] * log(w.d.q[i]) - o.tilt[i]) if o.mask[i] == 0 else 0
    for i in range(w.f.n):
        w.step.dx[i] = w.f.z[i] - g * w.logs[i]
    solve_equations(w)
    dual_response(w)
    for i in range(o.n):
        w.dlam[i] = fmin(-w.dlam[i], w.d.c[i])
    centre_rows(&w.d, w.dlam)
    w.d.mass = w.m.mass  # as the resolution is near the rounding of a long sum
    bound_at(run, &w.d, w.dlam)


cdef real extrapolate(Interior* w, Run* run) noexcept nogil:
    """Take `logs` along the tangent to g = 0, and return an estimate of the error left.

    That is the second-order term: the response to the change in the gradient of g H(μ).
    """
    cdef const Objective* o = run.o
    cdef Fronts* f = &w.f
    cdef real* dx = w.step.dx
    cdef real g = w.d.g, rate, column_rate, overshoot = 0, bias
    cdef bint slow = False  # whether a mass vanishes only like a power of g, and may yet level off
    cdef Py_ssize_t a
    take_tangent(w, run)
    for a in range(f.n):
        rate, column_rate = dx[a] / f.x[a], w.step.dtotals[f.column[a]] / f.totals[f.column[a]]
        if column_rate < VANISHING < rate and f.x[a] < SLIGHT:
            w.logs[a] = -INFINITY
            slow |= f.z[a] < 100 * g
            overshoot += fabs(f.x[a] - dx[a])
        elif column_rate < VANISHING:
            w.logs[a] += log(fmax(1 - (rate - column_rate), 0.5))
        dx[a] = g * (rate - column_rate)
    clear(w.force, o.n)
    solve_equations(w)
    bias = 2 * variation(w) + overshoot
    run.doubtful = w.rarest < (SLIGHT if slow else RARE)
    if g * largest(o.alpha, o.n) > o.least_beta / 2:
        return 1
    return 1 if has_unseen_entry(o, w.m, g) and is_free(w) else bias


cdef bint limit_by_interior(
    Run* run, const Start* start, StepCost cost, bint retry_far_off, Candidate* candidate
) noexcept nogil:
    """True if it followed the path to its end, so that only precision may be lacking."""
    cdef const Objective* o = run.o
    cdef Top top = run.stack.top
    cdef Interior w
    cdef real g = TEMPERATURE * EPSILON * o.scale, bias, factor, in_play
    cdef bint ended, resumed
    cdef int turn
    if o.has_hard:
        g = fmax(g, HARD_TEMPERATURE * o.scale)
    for turn in range(N_TEMPERATURES):
        resumed = run.task.handover.has_waypoint
        if not open_path(&w, run, start, g, cost):
            return False
        ended = follow_path(&w, run, candidate)
        if resumed and not ended and run.stop == RUNNING:  # the waypoint may be at fault
            run.task.handover.has_waypoint, run.stack.top = False, top
            if not open_path(&w, run, start, g, cost):
                return False
            ended = follow_path(&w, run, candidate)
        if ended:
            hand_over(run, &w.d)
        bias = extrapolate(&w, run) if ended else 1
        run.known.error = fmin(w.distance + bias, 1)
        write_logs(&w, w.logs, candidate.logs)
        copy(candidate.lam, w.d.lam, o.n)
        factor = exp(log(fmin(w.distance, 1) / fmax(2 * bias, 1e-300)) / 3) if proved(run) else 0
        factor = fmin(fmax(factor, 0.03), 30)  # towards the g at which noise + bias is least
        in_play = fmax(o.grain, largest(w.d.lam, o.n)) / o.scale  # what rounding acts on
        run.stack.top = top
        keep_if_better(run, candidate)
        if unresolved(run) > 1 and w.distance < wanted_error(&run.task.tolerance):
            factor = fmin(factor, fmax(0.5 / sqrt(unresolved(run)), 0.03))  # the gap is g² or g
        if not ended or finished(run) or 0.7 < factor < 1.4:
            break
        if run.known.error > FAR_OFF and not retry_far_off:
            break
        g *= fmin(in_play, factor) if factor < 1 and turn == 0 else factor
        g = fmax(g, LEAST_TEMPERATURE * EPSILON * o.scale)
    return ended or turn > 0


cdef real distance(
    const Tree* tree, const real* separators, const real* logs, const real* others
) noexcept nogil:
    """A bound on the total variation between two sets of log conditionals."""
    cdef const Node* node
    cdef real total = 0, squares = 0, now, before, mass
    cdef Py_ssize_t e, s, at
    cdef int k
    for k in range(tree.n_nodes):
        node = tree.nodes + k
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                now, before = exp(logs[at + s] / 2), exp(others[at + s] / 2)
                mass = separators[node.separator_at + s]
                total += mass * fabs(now * now - before * before)
                squares += mass * (now - before) * (now - before)
    return fmin(total / 2, sqrt(squares))


cdef real changes_to_come(real change, real last, real ratio, double accuracy) noexcept nogil:
    """Their sum as a geometric series, which falls no faster than g does: by `ratio`."""
    cdef real rate = fmax(change / fmax(last, accuracy), ratio)
    if change < 3 * accuracy:  # mostly rounding, which says nothing about the rate
        rate = 0.5
    return fmin(change * rate / (1 - rate), 1) if rate < 0.9 else 1


cdef void drop_vanishing(
    const Tree* tree, real* logs, const real* previous, real ratio, real rarest
) noexcept nogil:
    """Give probability 0 to the slight conditionals that fell like a power of g's `ratio`.

    A rare row is solved only roughly, so nothing goes that the tables alone could make as rare.
    """
    cdef const Node* node
    cdef real fall = VANISHING * log(ratio), slight = log(fmin(SLIGHT, rarest / 100)), total
    cdef Py_ssize_t e, s, at
    cdef int k
    for k in range(tree.n_nodes):
        node = tree.nodes + k
        for s in range(node.width):
            total = 0
            for e in range(node.card):
                at = node.at + e * node.width + s
                if logs[at] < fmin(previous[at] + fall, slight):
                    logs[at] = -INFINITY
                total += exp(logs[at])
            if total > 0:
                for e in range(node.card):
                    logs[node.at + e * node.width + s] -= log(total)


cdef bint yields(Newton* w, Run* run, real* force, real* response) noexcept nogil:
    """Whether random costs of the size of g move some table's marginal."""
    cdef Py_ssize_t i
    for i in range(run.o.n):
        force[i] = jitter(i)
    respond(w, run, force, response)
    return largest(response, run.o.n) > 10 * SLIGHT


cdef bint limit_by_newton(
    Run* run, Start* start, double n_passes, Candidate* candidate
) noexcept nogil:
    """True if it needs no colder temperature, or has none left."""
    cdef const Objective* o = run.o
    cdef real rarest = rarest_entry(o, run.passes, o.guess, 0, run.stack)
    cdef real coldest = coldest_temperature(o), wanted = wanted_error(&run.task.tolerance)
    cdef real* previous = <real*>push(run.stack, o.tree.clique_entries, sizeof(real))
    cdef (real*) force = vector(run), response = vector(run)
    cdef real g, change = 0, last, error = 1
    cdef Newton w
    cdef bint converged, close
    if not has_memory(run) or not open_newton(&w, run, start, coldest, n_passes, candidate):
        return False
    run.known.error = 1
    while True:
        g, close = w.d.g, w.d.g < 10 * WARMEST * o.least_beta
        converged = converge(&w, run, wanted / 10 if close else 1)
        if gives_up(&w, run) or (close and not converged):
            return False
        find_tangent(&w, run)
        if w.last_g > 0:
            last, change = change, distance(o.tree, w.mu.separators, w.logs, previous)
            error = changes_to_come(change, last, g / w.last_g, run.task.tolerance.accuracy)
        if g < WARMEST * o.least_beta and error < wanted and unresolved(run) <= 1:
            if not (has_unseen_entry(o, w.m, g) and yields(&w, run, force, response)):
                run.known.error = fmin(error + certify(&w, run), 1)
        if g <= coldest or settled(&run.task.tolerance, &run.known):
            break
        run.known.error = 1
        copy(previous, w.logs, o.tree.clique_entries)
        cool(&w, run)
    if w.last_g > 0:
        drop_vanishing(o.tree, w.logs, previous, g / w.last_g, rarest)
    return True
