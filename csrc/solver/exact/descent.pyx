"""Exponentiated gradient: for how long it goes on, and what it proves."""

from libc.math cimport INFINITY

from contract cimport AUTOMATIC, RUNNING, VALUE
from pdgfast._core.policy cimport Progress, more_descent, narrowing_may_pay, narrowing_pays
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tolerance cimport wanted_error
from real cimport copy, fmin, real

from .duals cimport Duals, duals_from, push_duals, set_temperature
from .fronts cimport StepCost
from .momentum cimport (
    Descent, Schedule, begin_descent, bound_at_ell, bound_is_due, first_schedule, note_gap,
    push_descent, score_at, take_step,
)
from .narrow cimport narrow, solve_narrowed
from .objective cimport Objective, log_partition
from .proof cimport proved_distance
from .run cimport gap_wanted, has_memory, iterate, proved, take_bound

cdef double LEAST_WAIT = 4  # steps between two proofs of the distribution


cdef void prove(Descent* d, Run* run, Start* start) noexcept nogil:
    cdef double before = run.known.lower
    take_bound(run, bound_at_ell(d))
    if run.known.lower > before:
        copy(start.u, d.m.ell, run.o.n)


cdef real distance_left(Descent* d, Run* run, real* logs) noexcept nogil:
    """To the minimiser at γ > 0, by the duals u = ℓ."""
    cdef Top top = run.stack.top
    cdef Duals duals = push_duals(run.stack, run.o)
    cdef real* scratch = <real*>push(run.stack, run.o.tree.clique_entries, sizeof(real))
    if not has_memory(run):
        return 1
    set_temperature(&duals, run.o.gamma)
    duals_from(&duals, d.m.ell)
    log_partition(run.o, run.passes, d.theta, NULL, logs, d.scratch)
    cdef real distance = proved_distance(run, &duals, d.mu, d.m, logs, scratch)
    run.stack.top = top
    return fmin(distance, 1)


cdef void keep_if_lower(const Descent* d, Run* run, Start* start) noexcept nogil:
    if d.score < run.known.upper:
        run.known.upper = d.score
        copy(start.theta, d.theta, run.o.n)


cdef void begin(Descent* d, Run* run, Start* start) noexcept nogil:
    """Begin at the first guess, or at the warm start if its score is lower."""
    cdef const Objective* o = run.o
    cdef real warm_score = INFINITY
    cdef Py_ssize_t i
    if run.task.warm != NULL:
        for i in range(o.n):
            d.theta[i] = start.theta[i] = run.task.warm[o.part.core_at + i]
        score_at(d)
        warm_score = d.score
    copy(d.theta, o.guess, o.n)
    score_at(d)
    if warm_score < d.score:
        copy(d.theta, start.theta, o.n)
        score_at(d)
    begin_descent(d)
    copy(start.theta, d.theta, o.n)
    copy(start.u, o.log_p, o.n)
    keep_if_lower(d, run, start)
    if run.task.warm != NULL:
        prove(d, run, start)


cdef inline bint moves_on(Descent* d, Run* run) noexcept nogil:
    if not d.score < INFINITY or not iterate(run, run.pass_time):
        return False
    take_step(d)
    return True


cdef void find_value(Descent* d, Run* run, double n_steps, Start* start) noexcept nogil:
    """Until it is proved, for at most so many more steps."""
    cdef Schedule schedule = first_schedule()
    cdef double last_iteration = run.iterations + n_steps
    while not proved(run):
        if bound_is_due(&schedule, d.score, gap_wanted(run)):
            prove(d, run, start)
            note_gap(&schedule, run.known.upper - run.known.lower, gap_wanted(run))
        if proved(run) or run.iterations >= last_iteration or not moves_on(d, run):
            return
        keep_if_lower(d, run, start)


cdef void find_value_in_stages(
    Descent* d, Run* run, double n_steps, double step_time, Start* start, Candidate* candidate
) noexcept nogil:
    """Stop where the interior-point method looks faster, and try it on the likely entries."""
    cdef Progress p = Progress(0, 0, INFINITY, INFINITY)
    cdef Objective likely
    cdef Top top = run.stack.top
    cdef StepCost cost
    cdef bint positive_gamma = run.o.gamma > 0
    cdef double stage = more_descent(p, 0, positive_gamma)
    cdef int failures = 0
    while stage >= 1 and run.stop == RUNNING:
        find_value(d, run, min(stage, n_steps - p.steps), start)
        if run.stop == RUNNING and not proved(run):
            prove(d, run, start)
        if run.stop != RUNNING or proved(run):
            return
        start.gap, d.scalings = run.known.upper - run.known.lower, 0
        p = Progress(p.steps + stage, stage, start.gap / gap_wanted(run), p.gap)
        cost = narrow(run, &likely, start.theta, failures, d.mu, candidate.logs)
        stage = 0
        if p.steps < n_steps:
            stage = more_descent(p, cost.time / run.pass_time, positive_gamma)
        if stage == 0 and narrowing_pays(cost.time, step_time, run.pass_time):
            solve_narrowed(run, &likely, cost, start, candidate)
            stage, failures = min(p.steps, n_steps - p.steps), failures + 1
        run.stack.top = top


cdef void find_distribution(
    Descent* d, Run* run, double n_steps, double taken, real* logs
) noexcept nogil:
    """Go on from a proved value at γ > 0, which has `taken` steps, and set the error.

    The distribution has twice the value's digits, so it takes at least as many steps again.
    """
    cdef double wanted = wanted_error(&run.task.tolerance) / 10, first = run.iterations
    cdef double until = first + 1.25 * taken
    while run.iterations < first + n_steps and run.known.error > wanted and run.stop == RUNNING:
        while run.iterations < until and moves_on(d, run):
            pass
        run.known.error = distance_left(d, run, logs)
        until = run.iterations + max(LEAST_WAIT, (run.iterations - first) / 3)
        if not d.score < INFINITY:
            return


cdef void descend(
    Run* run, double n_steps, double step_time, Start* start, Candidate* candidate
) noexcept nogil:
    """Take at most `n_steps`, and about as many more for a distribution. Sets `start`."""
    cdef const Objective* o = run.o
    cdef Descent d
    cdef double first = run.iterations
    cdef bint value = run.task.settings.goal == VALUE
    push_descent(&d, o, run.passes, run.stack)
    if not has_memory(run):
        return
    begin(&d, run, start)
    cdef bint automatic = run.task.settings.method == AUTOMATIC
    if value and automatic and narrowing_may_pay(n_steps, step_time, o.gamma > 0):
        find_value_in_stages(&d, run, n_steps, step_time, start, candidate)
    else:
        find_value(&d, run, n_steps, start)
    cdef bint done = proved(run)
    if value and (done or run.stop != RUNNING):
        return
    if done and o.gamma > 0 and run.iterations - first < n_steps / 2:
        find_distribution(&d, run, n_steps, run.iterations - first, candidate.logs)
        if run.known.error < 1:
            copy(start.theta, d.theta, o.n)
            return
    if not (value and d.score <= run.known.upper):
        copy(d.theta, start.theta, o.n)
        score_at(&d)
    if o.gamma > 0 and not value:
        run.known.error = distance_left(&d, run, candidate.logs)
    if not done:
        prove(&d, run, start)
