"""The exact engine: one part on its tree, by the methods that the policy chooses."""

from libc.math cimport INFINITY
from libc.string cimport memset

from contract cimport (
    DISTRIBUTION, INTERRUPTED, LOCAL_MINIMUM, NONCONVEX, RUNNING, SOLVED, STALLED, Certificate,
)
from pdgfast._core.monitor cimport interrupted
from pdgfast._core.policy cimport Facts, Methods, choose, pass_time
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tolerance cimport feasible, settled
from real cimport SLOWDOWN, clear, copy, fabs, fmax, fmin, real

from .descent cimport descend
from .fitting cimport fit_proportionally
from .fronts cimport StepCost
from .limit cimport coldest_temperature, has_tiny_entries, limit_by_interior, limit_by_newton
from .load cimport combine_weights, load_objective
from .newton cimport solve_by_newton
from .objective cimport (
    Marginals, Objective, Table, bound_for, expected_cost, jitter, log_partition, push_marginals,
)
from .passes cimport Passes, open_passes
from .path cimport cheapest_step, solve_by_interior
from .run cimport (
    Candidate, Run, Start, finished, gap_wanted, has_memory, is_limit,
    keep_if_better, must_stop, note_bounds, rounding_of, take_bound, vector,
)

cdef double LEAST_GAP = 1e-7  # times the largest weight: for a method to start from
cdef double STATIONARY = 1e-8  # the change in any mass at which a local search ends
cdef double FLAT = 1e-5  # or the fall in the score, as a share of the tolerance
cdef enum:
    MAX_ROUNDS = 20000  # of a local search


cdef void keep_start(Run* run, const Start* start, Candidate* candidate) noexcept nogil:
    cdef const Objective* o = run.o
    cdef double* theta = run.task.answer.theta
    cdef Py_ssize_t i
    if run.task.settings.goal != DISTRIBUTION:
        return
    if theta != NULL:
        for i in range(o.n):
            theta[o.part.core_at + i] = start.theta[i]
    log_partition(o, run.passes, start.theta, NULL, candidate.logs, candidate.lam)
    clear(candidate.lam, o.n)
    keep_if_better(run, candidate)


cdef void solve_directly(Run* run, Start* start, Candidate* candidate) noexcept nogil:
    """Without duals the score is linear but for its entropy, and the bound is exact."""
    cdef const Objective* o = run.o
    cdef Py_ssize_t i
    take_bound(run, bound_for(o, run.passes, o.linear, start.theta))
    run.known.upper = run.known.lower + run.known.rounding
    run.known.error = fmin(run.known.rounding / o.gamma, 1) if o.gamma > 0 else 0
    for i in range(o.n):
        start.theta[i] = -o.linear[i] / o.gamma if o.gamma > 0 else -o.tilt[i]
    keep_start(run, start, candidate)


cdef bint try_interior(
    Run* run, const Methods* methods, StepCost step, const Start* start, Candidate* candidate
) noexcept nogil:
    """True if only precision may still be lacking."""
    cdef Top top = run.stack.top
    if is_limit(run):
        return limit_by_interior(run, start, step, methods.retry_far_off, candidate)
    cdef bint ended = solve_by_interior(run, start, step, candidate)
    run.stack.top = top
    keep_if_better(run, candidate)
    return ended


cdef bint try_newton(Run* run, double n_passes, Start* start, Candidate* candidate) noexcept nogil:
    cdef Top top = run.stack.top
    cdef bint ended
    if is_limit(run):
        ended = limit_by_newton(run, start, n_passes, candidate)
    else:
        ended = solve_by_newton(run, start, coldest_temperature(run.o), n_passes, candidate)
    run.stack.top = top
    keep_if_better(run, candidate)
    return ended


cdef double solve_convex(Run* run, Start start, Candidate* candidate) noexcept nogil:
    """Returns the time of an interior-point step, or ∞ if more precision could not help."""
    cdef const Objective* o = run.o
    cdef Top top = run.stack.top
    run.known = Certificate(-INFINITY, INFINITY, rounding_of(o), 0, o.has_hard, 1, 0)
    run.kept = run.known
    run.kept.error = INFINITY
    if not o.has_duals and not (is_limit(run) and o.has_costs):
        solve_directly(run, &start, candidate)
        return INFINITY if settled(&run.task.tolerance, &run.known) else run.pass_time
    cdef StepCost step = cheapest_step(run)
    cdef Facts facts = Facts(
        pass_time(o.tree), step.time, step.bytes < run.task.spare_bytes, is_limit(run),
        o.gamma > 0, o.has_hard, o.has_soft_duals, run.task.tentative,
        run.task.handover.temperature > 0 and not o.has_hard,
    )
    cdef Methods methods = choose(facts, run.task.settings.method)
    cdef bint final = False
    if o.gamma == 0:
        take_bound(run, bound_for(o, run.passes, o.linear, start.theta))
    if methods.descent_steps:
        descend(run, methods.descent_steps, step.time, &start, candidate)
        run.stack.top = top
        start.gap = fmax(run.known.upper - run.known.lower, LEAST_GAP * o.scale)
    else:
        copy(start.theta, o.guess, o.n)
        start.u = NULL
        start.gap = o.scale * o.tree.n_nodes
    if methods.fitting_passes:
        fit_proportionally(run, methods.fitting_passes, candidate)
        run.stack.top = top
        keep_if_better(run, candidate)
    if has_memory(run) and run.kept.error == INFINITY:
        keep_start(run, &start, candidate)
    if methods.interior_first and not finished(run):
        final = try_interior(run, &methods, step, &start, candidate)
    if methods.newton_passes and not final and not finished(run):
        final = try_newton(run, methods.newton_passes, &start, candidate)
    if methods.interior_last and not final and not finished(run):
        try_interior(run, &methods, step, &start, candidate)
    return step.time


cdef void search_locally(Run* run, Start start, Candidate* candidate) noexcept nogil:
    """Minimise with the excess entropies replaced by their tangents -E[u], again and again.

    The score never rises. The first round, without them, gives a true lower bound.
    """
    cdef const Objective* whole = run.o
    cdef Objective o = whole[0]
    cdef Marginals m = push_marginals(run.stack, whole)
    cdef (real*) last = vector(run), scratch = vector(run)
    cdef const Table* table
    cdef double lower = -INFINITY, score = INFINITY, change
    cdef Py_ssize_t i
    cdef int turn, j
    o.tilt, o.linear, o.has_costs = vector(run), vector(run), True
    if not has_memory(run):
        return
    copy(o.tilt, whole.tilt, o.n)
    clear(last, o.n)
    run.o = &o
    for turn in range(MAX_ROUNDS):
        combine_weights(&o)
        solve_convex(run, start, candidate)
        if run.stop >= NONCONVEX:
            break
        lower = run.known.lower if turn == 0 or o.gamma == 0 else lower
        for j in range(o.n_tables):
            table = o.tables + j
            for i in range(table.size):
                m.mass[table.at + i] = run.task.answer.mass[table.term.at + i]
        expected_cost(&o, m, candidate.lam, scratch)
        change = 0
        for i in range(o.n):
            change = max(change, <double>fabs(m.mass[i] - last[i]))
            scratch[i] = o.excess[i] * m.ell[i] + o.tilt[i] - whole.tilt[i]
            run.known.upper -= o.gamma * m.mass[i] * scratch[i]
        if must_stop(run, run.pass_time) or not feasible(&run.known):
            break
        if turn > 2 and (
            change < STATIONARY + run.known.error
            or o.gamma > 0 and score - run.known.upper < FLAT * gap_wanted(run)
        ):
            run.stop = LOCAL_MINIMUM
            break
        score = run.known.upper
        copy(last, m.mass, o.n)
        for i in range(o.n):  # with a jitter at first, as a symmetric point may be a maximum
            o.tilt[i] = whole.tilt[i] - o.excess[i] * (m.ell[i] + 0.1 * jitter(i) * (turn == 0))
        run.iterations += 1
    run.o, run.known.lower = whole, lower


cdef Result solve_exactly(const Task* task, const Terms* terms, Stack* stack) noexcept nogil:
    cdef Top top = stack.top
    cdef Objective o
    cdef Passes passes
    cdef Run run
    cdef Start start
    cdef Candidate candidate
    cdef double step_time = INFINITY
    memset(&run, 0, sizeof(Run))
    open_passes(&passes, stack, &task.part.tree, task.monitor, task.settings.n_threads)
    run.task, run.o, run.passes, run.stack = task, &o, &passes, stack
    run.pass_time = SLOWDOWN * pass_time(passes.tree)
    run.stop = load_objective(&o, task, terms, &passes, stack)
    start = Start(vector(&run), vector(&run), 0)
    candidate = Candidate(<real*>push(stack, o.tree.clique_entries, sizeof(real)), vector(&run))
    if has_memory(&run) and run.stop == RUNNING:
        step_time = solve_convex(&run, start, &candidate)
    elif run.stop == NONCONVEX and task.settings.local:
        run.stop = RUNNING
        search_locally(&run, start, &candidate)
    if o.has_hard and feasible(&run.known):  # a bound also for the rows as they are met
        run.known.lower = min(run.known.lower, run.known.upper - 2 * run.known.worth)
    note_bounds(&run, True)
    task.monitor.may_abandon = False
    if interrupted(task.monitor):
        run.stop = INTERRUPTED
    elif run.stop == RUNNING:
        run.stop = SOLVED if settled(&task.tolerance, &run.known) else STALLED
    stack.top = top
    return Result(
        run.stop, run.known, run.entropy, run.iterations, o.convex_gamma,
        is_limit(&run) and (run.doubtful or has_tiny_entries(&o)), step_time,
    )
