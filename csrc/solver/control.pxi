# When a part is solved, when it must stop short, and the record of its bounds.

from job cimport HISTORY

# The dearest interior-point steps, in nanoseconds, for which a part is solved again in wide type.
cdef double WIDE_IF_DOUBTFUL = 1e5, WIDE_IF_SHORT = 3e6  # a wide step costs some 300 times more
cdef double FEASIBLE = 1e-7  # the residual at which hard constraints count as met
cdef double ERROR_ALLOWANCE = 10  # a distribution is optimal within this many times the accuracy


cdef inline double wanted_gap(const Problem* p) noexcept nogil:
    """At γ = 0 no value is negative, so a lesser part may also spend in proportion to its own."""
    cdef double low = p.offset + p.report.lower, high = p.offset + p.report.upper
    cdef double size = max(low, -high) if p.offset_final else 0
    cdef double own = 0.24 * max(p.report.lower, 0.0) if p.gamma == 0 and p.share < 0.25 else 0
    return p.job.settings.tol * (p.share * max(size, 1.0) + own)


cdef inline bint certified(const Problem* p) noexcept nogil:
    cdef const Report* report = p.report
    cdef double threshold = p.job.settings.threshold - p.offset
    if threshold < INFINITY and report.lower > threshold:
        return True
    if report.residual > FEASIBLE:
        return False
    if threshold < INFINITY and report.upper <= threshold * p.share:
        return True
    return report.upper - report.lower <= wanted_gap(p)


cdef inline bint settled(const Problem* p) noexcept nogil:
    """Whether the value and, if it is wanted, the distribution are good enough."""
    cdef double allowed = ERROR_ALLOWANCE * p.job.settings.accuracy * sqrt(p.share)
    return certified(p) and (allowed == 0 or p.report.error <= allowed)


cdef inline bint must_stop(Problem* p, double work) noexcept nogil:
    """Whether a limit is reached or the user has interrupted, after `work` more nanoseconds."""
    cdef Job* job = p.job
    cdef Report* report = p.report
    job.monitor.iterations = report.iterations
    job.monitor.lower, job.monitor.upper = p.offset + report.lower, p.offset + report.upper
    cdef double now = tend(job.monitor, work)
    if now > job.settings.deadline or report.iterations >= job.settings.max_iter:
        report.status = STOPPED
    return report.status == STOPPED or interrupted(job.monitor)


cdef inline void note_bounds(Problem* p, bint always) noexcept nogil:
    cdef Job* job = p.job
    cdef double* row
    if job.history == NULL or p.part != job.plan.parts + job.plan.n_parts - 1:
        return
    row = job.history + 3 * min(job.n_history, HISTORY - 1)
    if always or job.n_history == 0 or p.report.iterations > 1.05 * (row - 3)[0]:
        row[0], row[1] = p.report.iterations, p.offset + p.report.lower
        row[2] = p.offset + p.report.upper
        job.n_history = min(job.n_history + 1, <int>HISTORY)


cdef inline bint iterate(Problem* p, double work) noexcept nogil:
    """Count one iteration. False if the solve must stop."""
    p.report.iterations += 1
    note_bounds(p, False)
    return not must_stop(p, work)
