# A local minimum of a part that is not convex.

cdef double STATIONARY = 1e-8  # the change in any mass at which a local search ends
cdef double FLAT = 1e-5  # or the fall in the score, as a share of the tolerance
cdef enum:
    MAX_ROUNDS = 20000  # of a local search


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
        for i in range(p.n):  # with a jitter at first, as a symmetric point may be a maximum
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
