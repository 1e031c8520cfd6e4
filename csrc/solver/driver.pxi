# Solving one model: the reductions, then each part by the methods that suit it.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t

from job cimport INFEASIBLE, LOCAL, NONCONVEX, OPTIMAL, STOPPED, Job, Report, Status
from pdgfast._core.wide cimport refine

# Costs, in calibrations or nanoseconds, by which a method is chosen.
cdef double PATIENCE_ABOVE_ZERO = 3  # the descent gets as long as one interior-point step, or so many
cdef double MIN_DESCENT = 20, MAX_DESCENT = 700
cdef double STEP_PASSES = 600  # a dearer interior-point step loses to the ladder
cdef double CHEAP_STEP = 2e7  # but the limit is worth this much, for its greater accuracy
cdef double LAST_RESORT_STEP = 5e9  # and this much where the ladder fails
cdef double LADDER_STEPS = 20  # or has taken as long as so many of them
cdef double WIDE_IF_DOUBTFUL = 1e5, WIDE_IF_SHORT = 3e6  # a wide step costs some 300 times more
cdef double STATIONARY = 1e-8  # the change in any mass at which a local search ends
cdef double FLAT = 1e-5  # or the fall in the score, as a share of the tolerance
cdef enum:
    MAX_ROUNDS = 20000  # of a local search


cdef struct Engine:
    Terms terms
    Problem problem
    Fronts fronts
    real* saved  # the tilts, and the last masses, during a local search
    int* chosen  # parts for the wide solver


cdef int init_engine(Engine* engine, Arena arena, const Job* job, int n_threads) except -1:
    cdef const Plan* plan = job.plan
    cdef int k
    init_terms(&engine.terms, arena, plan)
    engine.saved = new_reals(arena, 2 * plan.core_entries)
    engine.chosen = arena.ints(plan.n_parts, 0)
    for k in range(plan.n_parts):
        engine.chosen[k] = k
    return init_problem(&engine.problem, arena, job, engine.chosen, plan.n_parts, n_threads)


cdef inline bint over(Problem* p) noexcept nogil:
    return p.report.status != OPTIMAL or settled(p) or must_stop(p, 0)


cdef void keep_theta(Problem* p, const real* theta) noexcept nogil:
    """Make μ ∝ exp Σ θ the answer."""
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = theta[i] + p.mask[i]
    sum_upward(&p.passes, p.buffer, p.cliques)
    store_part(p)


cdef void solve_directly(Problem* p) noexcept nogil:
    """Without duals the score is linear but for its entropy, and the bound is exact."""
    cdef Py_ssize_t i
    raise_lower(p, p.linear)
    p.report.upper, p.report.error = p.report.lower + ROUNDINGS * EPSILON * p.scale, 0
    p.report.step_cost = p.pass_cost if not certified(p) else 0
    for i in range(p.n):
        p.start[i] = -p.linear[i] / p.gamma if p.gamma > 0 else -p.tilt[i]
    if p.job.mass != NULL:
        keep_theta(p, p.start)


cdef void keep_if_better(Problem* p, Report* best) noexcept nogil:
    """Store the distribution in `cliques`, unless `best` describes a better one that is stored."""
    cdef Report* report = p.report
    if p.job.mass == NULL or report.status == INFEASIBLE:
        return
    if report.error < best.error or report.error == best.error and (
        report.residual < best.residual if best.residual > FEASIBLE else report.upper < best.upper
    ):
        store_part(p)
        best[0] = report[0]
    else:
        best.lower, best.iterations, best.status = report.lower, report.iterations, report.status
        report[0] = best[0]


cdef bint try_interior(Engine* engine, Report* best, real gap) noexcept nogil:
    cdef Problem* p = &engine.problem
    cdef bint ended = run_interior(p, &engine.fronts, gap, 1)
    cdef bint biased = p.report.biased or not certified(p)
    cdef real in_play = fmax(p.grain, largest(p.lam, p.n)) / p.scale  # what rounding acts on
    keep_if_better(p, best)
    if ended and p.gamma == 0 and not over(p):  # another balance between bias and noise
        run_interior(p, &engine.fronts, gap, fmax(fmin(in_play, 0.03), 1e-5) if biased else 30)
        keep_if_better(p, best)
    return ended


cdef void solve_convex(Engine* engine) noexcept nogil:
    cdef Problem* p = &engine.problem
    cdef Fronts* f = &engine.fronts
    cdef Report* report = p.report
    cdef Report best
    cdef bint limit = p.gamma == 0 and p.job.mass != NULL, fits, suits
    cdef bint cold = p.has_hard or not p.has_duals  # the descent cannot start these
    cdef real gap = p.scale * p.passes.tree.n_nodes
    cdef double budget
    cdef Py_ssize_t i
    report.lower, report.upper, report.error, report.residual = -INFINITY, INFINITY, 1, 0
    clear(p.lam, p.n)
    if not p.has_duals and not (limit and p.has_costs):
        solve_directly(p)
        return
    measure_fronts(f, p)
    fits = f.bytes < p.job.settings.spare_memory and f.cost < LAST_RESORT_STEP
    suits = fits and f.cost < max(STEP_PASSES * p.pass_cost, CHEAP_STEP * (limit or p.has_hard))
    report.step_cost = f.cost if fits else INFINITY
    if TRACE:
        printf("step %.1e pass %.1e\n", f.cost, p.pass_cost)
    if p.gamma == 0:
        raise_lower(p, p.linear)
    if cold:
        first_guess(p, p.start)
        report.residual = p.has_hard
    else:
        budget = f.cost / p.pass_cost if suits else MAX_DESCENT
        budget = min(max(budget, MIN_DESCENT), MAX_DESCENT)
        if p.gamma > 0:  # where it converges linearly
            budget *= PATIENCE_ABOVE_ZERO
        if descend(p, budget) and p.job.mass == NULL:
            return
        gap = fmax(report.upper - report.lower, 1e-7 * p.scale)
    for i in range(p.n * (p.job.theta != NULL)):
        p.job.theta[p.part.core_at + i] = p.start[i]
    if p.job.mass != NULL:
        keep_theta(p, p.start)
    best = report[0]
    if suits and not over(p) and (try_interior(engine, &best, gap) or f.cost < WIDE_IF_SHORT):
        return  # what may still be lacking is precision
    if not over(p):
        calibrate(p, p.start)
        expected_cost(p)
        budget = LADDER_STEPS * f.cost / p.pass_cost if fits and not suits else INFINITY
        run_ladder(p, p.scale if cold else gap, not cold, report.iterations + budget)
        keep_if_better(p, &best)
    if fits and not suits and not over(p):
        try_interior(engine, &best, gap)


cdef inline real jitter(uint64_t i) noexcept nogil:
    """A fixed number in [-0.5, 0.5) that looks random."""
    i = (i + 1) * 0x9E3779B97F4A7C15ULL
    return ((i ^ i >> 31) * 0xBF58476D1CE4E5B9ULL >> 40) / 16777216.0 - 0.5


cdef void search_locally(Engine* engine) noexcept nogil:
    """Minimise with the excess entropies replaced by their tangents -E[u], again and again.

    The score never rises. The first round, without them, gives a true lower bound.
    """
    cdef Problem* p = &engine.problem
    cdef Report* report = p.report
    cdef real* tilt = engine.saved
    cdef real* last = engine.saved + p.n
    cdef double lower = -INFINITY, score = INFINITY, change
    cdef bint flat
    cdef Py_ssize_t i
    cdef int turn
    copy(tilt, p.tilt, p.n)
    p.has_costs = True
    for turn in range(MAX_ROUNDS):
        solve_convex(engine)
        if report.status == INFEASIBLE:
            return
        lower = report.lower if turn == 0 or p.gamma == 0 else lower
        take_masses(p)
        change = 0
        for i in range(p.n):
            change = max(change, <double>fabs(p.mass[i] - last[i]))
            report.upper -= p.gamma * p.mass[i] * (p.excess[i] * p.ell[i] + p.tilt[i] - tilt[i])
        if report.residual > FEASIBLE:
            report.status = STOPPED
        flat = p.gamma > 0 and score - report.upper < FLAT * wanted_gap(p)
        if must_stop(p, p.pass_cost) or (turn > 2 and (flat or change < STATIONARY + report.error)):
            break
        score = report.upper
        copy(last, p.mass, p.n)
        for i in range(p.n):  # the first tangent is tilted, since a symmetric point may be a maximum
            p.tilt[i] = tilt[i] - p.excess[i] * (p.ell[i] + (0.1 * jitter(i) if turn == 0 else 0))
        set_objective(p)
        report.iterations += 1
    else:
        report.status = STOPPED
    report.lower = lower
    if report.status == OPTIMAL:
        report.status = LOCAL


cdef void take_masses(Problem* p) noexcept nogil:
    """Set μ and ℓ to those of the stored answer."""
    cdef Py_ssize_t at
    cdef int j
    for j in range(p.n_terms):
        at = p.job.plan.terms[p.part.terms[j]].at
        copy(p.mass + p.rows[j].at, <real*>p.job.mass + at, p.rows[j].size)
    expected_cost(p)


cdef Report add_up(const Job* job) noexcept nogil:
    """The whole model's report. Errors of independent parts add like Hellinger distances."""
    cdef Report total = Report(OPTIMAL, job.constant - job.rounding, job.constant, 0, 0, 0, INFINITY, 0, 0, 0, 0)
    cdef const Report* report
    cdef int k
    for k in range(job.plan.n_parts):
        report = job.reports + k
        total.status = max(total.status, report.status)
        total.lower += report.lower
        total.upper += report.upper
        total.error += report.error * report.error
        total.entropy += report.entropy
        total.iterations += report.iterations
        total.residual = max(total.residual, report.residual)
        total.convex_gamma = min(total.convex_gamma, report.convex_gamma)
    if total.status == INFEASIBLE:
        total.lower = total.upper = INFINITY
    total.error = min(<double>sqrt(total.error), 1.0)
    if job.settings.gamma == 0:
        total.lower = max(total.lower, 0.0)
    total.upper = max(total.upper, total.lower)
    return total


cdef bint meets_tolerance(const Report* total, const Settings* settings) noexcept nogil:
    if total.lower > settings.threshold:
        return True
    return total.residual <= FEASIBLE and (
        total.upper - total.lower <= settings.tol * max(abs(total.upper), 1.0)
        or total.upper <= settings.threshold < INFINITY
    )


cdef bint refine_parts(Engine* engine, Job* job, const Report* total) noexcept nogil:
    """Solve again, in wider precision, the small parts that fell short or are in doubt."""
    cdef double allowed = ERROR_ALLOWANCE * job.settings.accuracy
    cdef bint unproved = not meets_tolerance(total, job.settings), wanted
    cdef bint tiny_entries = engine.terms.rarest < log(RARE_ENTRY) and job.settings.gamma == 0
    cdef const Report* report
    cdef int k, n_chosen = 0, n = job.plan.n_parts
    for k in range(n):
        report = job.reports + k
        wanted = unproved and (
            report.upper - report.lower > job.settings.tol / n or report.residual > FEASIBLE
        )
        wanted |= allowed > 0 and total.error > allowed and report.error > allowed / sqrt(n)
        if report.status == OPTIMAL and 0 < report.step_cost < (
            WIDE_IF_SHORT if wanted else WIDE_IF_DOUBTFUL * (report.doubtful or tiny_entries)
        ):
            engine.chosen[n_chosen] = k
            n_chosen += 1
    wanted = n_chosen or (unproved and job.rounding > job.settings.tol / 100)
    if wanted:
        refine(job, engine.chosen, n_chosen)
    return wanted


cdef Report solve_job(Engine* engine, Job* job) noexcept nogil:
    cdef Problem* p = &engine.problem
    cdef const Settings* settings = job.settings
    cdef int n = job.plan.n_parts, k
    cdef bint concave = False
    cdef Report total = Report(INFEASIBLE, INFINITY, INFINITY, 0, 0, 0, INFINITY, 0, 0, 0, 0)
    cdef Load load
    reduce_numbers(&engine.terms, job)
    p.offset = job.constant
    if job.constant == INFINITY:
        return total
    for k in range(n):
        job.reports[k] = Report(OPTIMAL, 0, 0, 0, 0, 0, INFINITY, 0, 0, 0, 0)
        load = load_part(p, &engine.terms, job, k)
        p.share = 0.99 if n == 1 else 0.49 if k == n - 1 else 0.24 / (n - 1)
        p.offset_final = k == n - 1 or settings.gamma == 0
        concave |= load == CONCAVE and not settings.local
        if load == NO_WORLD:
            return total
        if concave:
            p.report.status = NONCONVEX
        elif load == CONCAVE:
            search_locally(engine)
        else:
            solve_convex(engine)
        if p.report.status == INFEASIBLE or interrupted(job.monitor):
            return total
        note_bounds(p, True)
        p.offset += p.report.lower
    total = add_up(job)
    if total.status == OPTIMAL and not interrupted(job.monitor) and refine_parts(engine, job, &total):
        total = add_up(job)
    if total.status == OPTIMAL or total.status == STOPPED:
        total.status = OPTIMAL if meets_tolerance(&total, settings) and (
            job.mass == NULL or total.error <= ERROR_ALLOWANCE * settings.accuracy
        ) else STOPPED
    return total
