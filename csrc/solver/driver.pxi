# Solving one model: the reductions, then each part, then more precision where it is needed.

from libc.math cimport INFINITY

from job cimport INFEASIBLE, LOCAL, NONCONVEX, OPTIMAL, STOPPED, Job, Report, Status
from pdgfast._core.wide cimport refine


cdef int init_engine(Engine* engine, Arena arena, const Job* job, int n_threads) except -1:
    cdef const Plan* plan = job.plan
    cdef int k
    init_terms(&engine.terms, arena, plan)
    engine.saved = new_reals(arena, 2 * plan.core_entries)
    engine.chosen = arena.ints(plan.n_parts, 0)
    for k in range(plan.n_parts):
        engine.chosen[k] = k
    return init_problem(&engine.problem, arena, job, engine.chosen, plan.n_parts, n_threads)


cdef inline Report new_report(Status status, double lower, double upper) noexcept nogil:
    cdef Report report
    memset(&report, 0, sizeof(report))
    report.status, report.lower, report.upper, report.convex_gamma = status, lower, upper, INFINITY
    return report


cdef Report add_up(const Job* job) noexcept nogil:
    """The whole model's report. Errors of independent parts add like Hellinger distances."""
    cdef Report total = new_report(OPTIMAL, job.constant - job.rounding, job.constant)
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
    cdef Report total = new_report(INFEASIBLE, INFINITY, INFINITY)
    cdef Load load
    reduce_numbers(&engine.terms, job)
    p.offset = job.constant
    if job.constant == INFINITY:
        return total
    for k in range(n):
        job.reports[k] = new_report(OPTIMAL, 0, 0)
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
    if total.status <= LOCAL and refine_parts(engine, job, &total):
        total = add_up(job)
    if total.status == OPTIMAL or total.status == STOPPED:
        total.status = OPTIMAL if meets_tolerance(&total, settings) and (
            job.mass == NULL or total.error <= ERROR_ALLOWANCE * settings.accuracy
        ) else STOPPED
    return total
