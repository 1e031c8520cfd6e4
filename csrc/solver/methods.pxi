# Solving one convex part, by the methods that suit it.

# Costs, in calibrations or nanoseconds, by which a method is chosen.
cdef double PATIENCE_ABOVE_ZERO = 3  # interior-point steps' worth of descent; at γ = 0, one
cdef double MIN_DESCENT = 10, MAX_DESCENT = 700
cdef double STEP_PASSES = 600  # a dearer interior-point step loses to the ladder
cdef double CHEAP_STEP = 2e7  # but the limit is worth this much, for its greater accuracy
cdef double LAST_RESORT_STEP = 5e9  # and this much where the ladder fails
cdef double LADDER_STEPS = 20  # or has taken as long as so many of them
cdef double SECOND_OPINION_STEP = 3e8  # but only this much where the ladder ran out of precision
cdef double HOPELESS_STEP = 1e8, HOPELESS_ERROR = 1e-3  # too dear and too far off to try again


cdef struct Engine:
    Terms terms
    Problem problem
    Fronts fronts
    real* saved  # the tilts, and the last masses, during a local search
    int* chosen  # parts for the wide solver


cdef inline bint over(Problem* p) noexcept nogil:
    return p.report.status != OPTIMAL or settled(p) or must_stop(p, 0)


cdef void keep_start(Problem* p) noexcept nogil:
    """Make μ ∝ exp Σ start the answer."""
    cdef Py_ssize_t i
    for i in range(p.n):
        p.buffer[i] = p.start[i] + p.mask[i]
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
        keep_start(p)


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
    """For the limit, try other temperatures g too: the bias goes as g², and the noise as 1/g."""
    cdef Problem* p = &engine.problem
    cdef real temperature = 1, factor, in_play
    cdef bint ended
    cdef int turn
    for turn in range(3):
        ended = run_interior(p, &engine.fronts, gap, temperature)
        factor = fmin(fmax(exp(log(p.report.balance / 2) / 3), 0.03), 30) if certified(p) else 0.03
        in_play = fmax(p.grain, largest(p.lam, p.n)) / p.scale  # what rounding acts on
        keep_if_better(p, best)
        if not ended or p.gamma > 0 or over(p) or 0.7 < factor < 1.4:
            break
        if engine.fronts.cost > HOPELESS_STEP and best.error > HOPELESS_ERROR:
            break
        temperature *= fmax(fmin(in_play, factor), 1e-5) if factor < 1 and turn == 0 else factor
    return ended or turn > 0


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
        keep_start(p)
    best = report[0]
    if suits and not over(p) and (try_interior(engine, &best, gap) or f.cost < WIDE_IF_SHORT):
        return  # what may still be lacking is precision
    if not over(p):
        budget = LADDER_STEPS * f.cost / p.pass_cost if fits and not suits else INFINITY
        if run_ladder(p, &f.pool, p.scale if cold else gap, not cold, report.iterations + budget):
            fits = fits and f.cost < SECOND_OPINION_STEP
        keep_if_better(p, &best)
    if fits and not suits and not over(p):
        try_interior(engine, &best, gap)
