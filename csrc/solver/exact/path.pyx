"""Following the interior-point method's path to its end, and certifying what it finds there."""

from libc.math cimport INFINITY

from contract cimport DISTRIBUTION, INFEASIBLE, INTERIOR, NORMAL, Certificate, Handover, Method
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tolerance cimport feasible, least_tau, wanted_error
from pdgfast._core.tree cimport Tree
from real cimport EPSILON, SLOWDOWN, clear, copy, exp, fabs, fmax, fmin, log, sqrt

from .duals cimport renormalise
from .fronts cimport Fronts, Step, factorise_fronts, measure_fronts, settle_masses
from .interior cimport (
    LEAST_CENTRING, advance, measure, open_interior, predict_and_correct, set_curvature,
)
from .normal cimport Normal, factorise_normal, measure_normal, open_normal, solve_normal
from .objective cimport RAREST, Marginals, Objective, expected_cost, push_marginals, rarest_entry
from .passes cimport Cliques, push_cliques
from .proof cimport bound_at, proved_distance, proves_infeasible
from .run cimport gap_wanted, has_memory, iterate, must_stop, proved, take_score, unfold

cdef double HARD_STIFFNESS = 1e3  # the least weight of a hard row in the matrix, over the others
cdef double HARD_BARRIER = 1e-13  # the share of a rare mass that the barrier may hold up
cdef double MATCHED = 1e-4  # the relative step and residual that end the path
cdef double HELD_UP = 100  # the z/g above which an entry is there only for the barrier
cdef double UNBENT = 0.1  # the τ/g down to which the path hardly depends on the temperature
cdef double PROGRESS = 0.7  # the factor by which τ or the step must fall to count as progress
cdef enum:
    MAX_STEPS = 250
    PATIENCE = 12  # steps in a row that may make no progress


cdef StepCost cheapest_step(const Run* run) noexcept nogil:
    """Of the two ways to solve the interior-point equations."""
    cdef StepCost fronts = measure_fronts(run.o), normal = measure_normal(run.o, &fronts)
    cdef Method forced = run.task.settings.method
    cdef double spare = run.task.spare_bytes
    cdef bint better = normal.time < fronts.time or fronts.bytes > spare
    if forced in (INTERIOR, NORMAL):
        return normal if forced == NORMAL else fronts
    return normal if better and normal.bytes < spare else fronts


cdef real hard_stiffness(const Objective* o, real g) noexcept nogil:
    """The weight of a hard row in the matrix. A rare entry needs more, and rounding limits it."""
    cdef real most = o.scale / sqrt(EPSILON) / 10
    if g > 0:
        most = fmin(most, g / EPSILON / 100)
    return fmax(fmin(HARD_STIFFNESS * o.scale / o.rarest_hard, most), HARD_STIFFNESS * o.scale)


cdef void solve_by_normal(void* normal, const real* table_force, Step step) noexcept nogil:
    solve_normal(<Normal*>normal, table_force, step)


cdef bint wants_waypoint(const Run* run) noexcept nogil:
    """Not in more precision, as it holds doubles, and not with hard rows.

    Those that repeat each other leave λ free to drift, and it would turn their rounding into costs.
    """
    cdef const Handover* handover = run.task.handover
    if handover.waypoint == NULL or handover.has_waypoint:
        return False
    return not (run.task.tentative or run.o.has_hard)


cdef void keep_waypoint(const Interior* w, Handover* handover) noexcept nogil:
    cdef const Fronts* f = &w.f
    cdef const Tree* tree = f.o.tree
    cdef double* pair
    cdef Py_ssize_t a
    cdef int k
    for k in range(tree.n_nodes):
        for a in range(f.fronts[k].at, f.fronts[k].at + f.fronts[k].n):
            pair = handover.waypoint + 2 * (tree.nodes[k].at + f.origin[a])
            pair[0], pair[1] = f.x[a], f.z[a]
    for a in range(f.o.n):
        handover.waypoint[2 * tree.clique_entries + a] = w.d.lam[a]
    handover.has_waypoint = True


cdef void go_to_waypoint(Interior* w, const Handover* handover) noexcept nogil:
    cdef Fronts* f = &w.f
    cdef const Tree* tree = f.o.tree
    cdef const double* pair
    cdef Py_ssize_t a
    cdef int k
    for k in range(tree.n_nodes):
        for a in range(f.fronts[k].at, f.fronts[k].at + f.fronts[k].n):
            pair = handover.waypoint + 2 * (tree.nodes[k].at + f.origin[a])
            f.x[a], f.z[a] = pair[0], pair[1]
    settle_masses(f, w.m.mass)
    for a in range(f.o.n):
        w.d.lam[a] = handover.waypoint[2 * tree.clique_entries + a]
    renormalise(&w.d)


cdef bint open_path(
    Interior* w, Run* run, const Start* start, real g, StepCost cost
) noexcept nogil:
    """False if the run must stop."""
    cdef const Objective* o = run.o
    cdef double accuracy = run.task.tolerance.accuracy
    w.rarest = rarest_entry(o, run.passes, o.guess, 0, run.stack) if accuracy else 1
    w.cost, w.stiffness, w.bold = cost, hard_stiffness(o, g), not (accuracy or o.has_hard)
    if not open_interior(w, o, run.passes, run.stack, start.theta, start.gap, g, not cost.normal):
        if has_memory(run):
            must_stop(run, 0)
        return False
    if run.task.handover.has_waypoint:
        go_to_waypoint(w, run.task.handover)
    if cost.normal:
        w.other, w.solve_otherwise = push(run.stack, 1, sizeof(Normal)), solve_by_normal
        open_normal(<Normal*>w.other, run, &w.f, &w.d)
    w.goal = least_tau(&run.task.tolerance) * o.scale / w.f.n
    if accuracy:
        w.goal = fmin(w.goal, accuracy * fmin(g, o.least_beta) * fmin(0.1 / w.f.n, w.rarest))
    if accuracy and o.has_hard and g > o.gamma:  # the limit takes the barrier's share away again
        w.goal = fmin(w.goal, HARD_BARRIER * g * w.rarest)
    return has_memory(run)


cdef bint factorise(Interior* w, Run* run) noexcept nogil:
    """False if the run must stop."""
    set_curvature(w)
    if not w.f.matrices:
        return factorise_normal(<Normal*>w.other, run, w.common)
    return factorise_fronts(&w.f, w.own, w.common, w.d.g, run.task.monitor) or not must_stop(run, 0)


cdef void take_bounds(Interior* w, Run* run) noexcept nogil:
    cdef real score = measure(w)
    if score < run.known.upper or run.o.has_hard:
        take_score(run, w.m, w.d.lam, score)
    if w.tau <= w.goal or (w.tau < 10 * gap_wanted(run) and not proved(run)):
        bound_at(run, &w.d, NULL)


cdef real variation(const Interior* w) noexcept nogil:
    """The total variation of `step`: the less of two bounds from the conditionals' changes."""
    cdef const Fronts* f = &w.f
    cdef real total = 0, squares = 0, change
    cdef Py_ssize_t a
    for a in range(f.n):
        change = w.step.dx[a] - f.x[a] * w.step.dtotals[f.column[a]] / f.totals[f.column[a]]
        total += fabs(change)
        squares += change * change / f.x[a]
    return fmin(total, sqrt(squares)) / 2


cdef bint rare_at_rest(const Interior* w) noexcept nogil:
    """Whether the last step and the residual are small also relative to each rare mass."""
    cdef real residual
    cdef Py_ssize_t i
    for i in range(w.f.n):
        if fabs(w.step.dx[i]) > MATCHED * (w.f.x[i] + w.rarest):
            return False
    for i in range(w.f.o.n):
        residual = w.m.mass[i] - w.m.row_mass[i] * w.d.q[i]
        if w.d.c[i] > 0 and fabs(residual) > MATCHED * (w.m.mass[i] + w.rarest):
            return False
    return True


cdef void write_logs(Interior* w, const real* logs, real* out) noexcept nogil:
    """From logs per live entry, which need not be normalised, to log conditionals."""
    cdef const Objective* o = w.f.o
    cdef Fronts* f = &w.f
    cdef real* table
    cdef Py_ssize_t a
    cdef int k
    for a in range(o.tree.clique_entries):
        out[a] = -INFINITY
    for a in range(f.n):
        w.dz[a] = exp(logs[a])
    clear(f.sums, f.n_columns)
    for a in range(f.n):
        f.sums[f.column[a]] += w.dz[a]
    for a in range(f.n_columns):
        f.sums[a] = log(f.sums[a])
    for k in range(o.tree.n_nodes):
        table = out + o.tree.nodes[k].at
        for a in range(f.fronts[k].at, f.fronts[k].at + f.fronts[k].n):
            table[f.origin[a]] = logs[a] - f.sums[f.column[a]]


cdef real negligible_barrier(const Interior* w, const Run* run) noexcept nogil:
    """The τ whose own part in the duality gap leaves the wanted distance provable."""
    cdef double wanted = wanted_error(&run.task.tolerance)
    return w.d.g * wanted * wanted / w.f.n / 10


cdef void certify(Interior* w, Run* run, Candidate* candidate) noexcept nogil:
    """Write the candidate, and set `distance`.

    An entry that only the barrier holds up gets the conditional that its slack z stands for. That
    may break a rare hard row, and then the path must go on.
    """
    cdef const Objective* o = run.o
    cdef Fronts* f = &w.f
    cdef Top top = run.stack.top
    cdef Cliques mu = push_cliques(run.stack, o.tree)
    cdef Marginals m = push_marginals(run.stack, o)
    cdef real* scratch = <real*>push(run.stack, o.tree.clique_entries, sizeof(real))
    cdef real held_up = HELD_UP if w.tau > negligible_barrier(w, run) else INFINITY
    cdef Py_ssize_t a
    if not has_memory(run):
        return
    for a in range(f.n_columns):
        f.sums[a] = INFINITY
    for a in range(f.n):
        f.sums[f.column[a]] = fmin(f.sums[f.column[a]], f.z[a])
    for a in range(f.n):
        w.target[a] = (f.z[a] - f.sums[f.column[a]]) / w.d.g
        w.target[a] = w.logs[a] - w.target[a] if w.target[a] > held_up else w.logs[a]
    write_logs(w, w.target, candidate.logs)
    copy(candidate.lam, w.d.lam, o.n)
    unfold(run, candidate.logs, mu, m.mass)
    expected_cost(o, m, w.d.lam, w.force)
    w.distance = proved_distance(run, &w.d, mu, m, candidate.logs, scratch)
    cdef Certificate known = run.known
    take_score(run, m, w.d.lam, known.upper)
    w.distance, run.known = w.distance if feasible(&run.known) else 1, known
    run.stack.top = top


cdef bint follow_path(Interior* w, Run* run, Candidate* candidate) noexcept nogil:
    """Step until the value is proved and, for a distribution, x is at rest. False if it fails."""
    cdef const Objective* o = run.o
    cdef Certificate* known = &run.known
    cdef double accuracy = run.task.tolerance.accuracy, best_misfit = INFINITY
    cdef real left, length = 0, moved = 1, best_tau = INFINITY, best_moved = 1, before
    cdef real bias = 20 * (w.d.g - o.gamma) * o.tree.n_nodes  # the gap that g alone may leave
    cdef int idle = 0, _
    w.distance = INFINITY
    for _ in range(MAX_STEPS):
        take_bounds(w, run)
        if not w.tau < INFINITY:
            return False
        if w.tau < UNBENT * w.d.g and wants_waypoint(run):
            keep_waypoint(w, run.task.handover)
        if accuracy == 0 and proved(run):
            return True
        if o.narrowed and w.tau * w.f.n < gap_wanted(run) / 300:
            return False  # it is an entry left out that spoils the bound
        if RAREST < w.goal >= w.tau and (
            accuracy == 0 or known.upper - known.lower - bias > gap_wanted(run)
        ):
            w.goal = w.tau * LEAST_CENTRING  # unlikely rows lag behind
        idle += 1
        if w.tau < PROGRESS * best_tau and best_tau > w.goal:
            idle, best_tau, best_moved = 0, w.tau, INFINITY
        elif moved < PROGRESS * best_moved:
            idle, best_moved = 0, moved
        if known.misfit < PROGRESS * best_misfit and not feasible(known):
            idle, best_misfit = 0, known.misfit
        if w.tau <= w.goal and accuracy > 0 and feasible(known):
            if (length > 0.9 and moved < accuracy and rare_at_rest(w)) or idle > 3:
                before = w.distance
                certify(w, run, candidate)
                if not wanted_error(&run.task.tolerance) <= 2 * w.distance < before:
                    return True
                w.goal = fmin(w.tau * LEAST_CENTRING, negligible_barrier(w, run) / 10)
        if idle > PATIENCE or not iterate(run, SLOWDOWN * w.cost.time) or not factorise(w, run):
            return False
        left = predict_and_correct(w)
        if o.has_hard and (
            proves_infeasible(run, &w.d, w.d.lam) or proves_infeasible(run, &w.d, w.dlam)
        ):
            run.stop = INFEASIBLE
            return False
        moved = variation(w) if accuracy else 1
        length = advance(w, left)
    return False


cdef bint solve_by_interior(
    Run* run, const Start* start, StepCost cost, Candidate* candidate
) noexcept nogil:
    """For the value, or the distribution at γ > 0. True if it followed the path to its end."""
    cdef Interior w
    if not open_path(&w, run, start, run.o.gamma, cost):
        return False
    cdef bint ended = follow_path(&w, run, candidate)
    if run.task.settings.goal == DISTRIBUTION:
        if not ended:
            certify(&w, run, candidate)
        run.known.error = fmin(w.distance, 1)
    return ended
