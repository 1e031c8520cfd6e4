# Loading a part into a problem: ruling out entries, normalising rows, and testing convexity.

cdef double CONVEX_SLACK = 1e-12  # by which rounding may take γα above β

cdef enum Load:
    LOADED, NO_WORLD, CONCAVE


cdef bint prune(Problem* p, const Terms* terms) noexcept nogil:
    """Mask the entries that no world of finite score has. False if no world is left.

    A hard row that needs a masked entry cannot be met, which rules out its source.
    """
    cdef const Rows* rows
    cdef Py_ssize_t i, row, t
    cdef bint again = True, broken
    cdef int j
    while again and not interrupted(p.job.monitor):
        if max_upward(&p.passes, p.mask, p.cliques) == -INFINITY:
            return False
        reachable(&p.passes, p.cliques, p.buffer)
        for i in range(p.n):
            p.mask[i] = 0 if p.buffer[i] > 0 else -INFINITY
        again = False
        for j in range(p.n_terms):
            rows = p.rows + j
            for row in range(rows.size // rows.width * (terms.beta[p.part.terms[j]] == INFINITY)):
                i, broken = rows.at + row * rows.width, False
                for t in range(i, i + rows.width):
                    broken = broken or p.mask[t] < 0 and p.log_p[t] > -INFINITY
                for t in range(i, i + rows.width * broken):
                    again = again or p.mask[t] == 0
                    p.mask[t] = -INFINITY
    return True


cdef inline bint load_row(
    Problem* p, Py_ssize_t at, Py_ssize_t width, real alpha, real beta
) noexcept nogil:
    """Set a row's weights. False if they make the problem concave."""
    cdef Py_ssize_t t, n_live = 0
    cdef real excess = 0
    for t in range(at, at + width):
        n_live += p.mask[t] == 0
    if n_live < 2:
        alpha = beta = 0
    elif p.gamma * alpha > beta * (1 + CONVEX_SLACK) or (beta == 0 and p.job.mass != NULL):
        excess = alpha - (beta / p.gamma if beta else 0)
    for t in range(at, at + width):
        p.alpha[t], p.beta[t], p.excess[t] = alpha - excess, beta, excess
    if 0 < beta < HARD:
        p.scale, p.least_beta = fmax(p.scale, beta), fmin(p.least_beta, beta)
    p.has_hard = p.has_hard or beta == HARD
    p.has_duals = p.has_duals or beta > p.gamma * alpha * (1 + CONVEX_SLACK)
    return excess == 0


cdef hot normalise_tables(Problem* p) noexcept nogil:
    """Make each row of p sum to 1 over its live entries, and move the rest into the cost."""
    cdef real* top = p.vectors[0]
    cdef real* total = p.vectors[1]
    cdef real* beta = p.vectors[2]
    cdef Py_ssize_t i
    cdef real shift
    for i in range(p.n):
        p.buffer[i] = exp(p.log_p[i] + p.mask[i] - top[i])
    sum_rows(p, p.buffer, total)
    for i in range(p.n):
        shift = top[i] + log(total[i])
        p.cost[i] = p.cost[i] - beta[i] * shift if p.mask[i] == 0 else 0
        p.log_p[i] = p.log_p[i] - shift if p.mask[i] == 0 else 0
        p.tilt[i] = p.tilt[i] if p.mask[i] == 0 else 0


cdef hot set_objective(Problem* p) noexcept nogil:
    cdef real gamma = p.gamma, weight
    cdef Py_ssize_t i
    for i in range(p.n):
        weight = p.beta[i] - gamma * p.alpha[i]
        p.weight[i] = weight if weight > CONVEX_SLACK * p.beta[i] else 0
        p.linear[i] = p.cost[i] + gamma * (p.tilt[i] - p.alpha[i] * p.log_p[i])


cdef Load load_part(Problem* p, const Terms* terms, Job* job, int k) noexcept nogil:
    cdef const Term* term
    cdef const Rows* rows
    cdef Py_ssize_t i, t, row, at = 0
    cdef real beta, top
    cdef bint convex = True
    cdef int j, source
    p.job, p.part, p.report = job, job.plan.parts + k, job.reports + k
    p.passes.tree, p.gamma = &p.part.tree, job.settings.gamma
    p.n, p.n_terms = p.part.tree.table_entries, p.part.scopes.n_tables
    p.pass_cost = 0.6 * p.part.tree.link_work + 1.2 * p.part.tree.clique_entries
    p.pass_cost += 60 * p.part.tree.n_nodes + 2.5 * p.n
    p.has_zeros = p.has_hard = p.has_duals = False
    p.scale, p.grain, p.least_beta = p.gamma, 0, INFINITY
    for j in range(p.n_terms):
        term = job.plan.terms + p.part.terms[j]
        p.rows[j] = Rows(at, term.size, term.width)
        copy(p.log_p + at, terms.log_p + term.at, term.size)
        copy(p.cost + at, terms.cost + term.at, term.size)
        copy(p.tilt + at, terms.tilt + term.at, term.size)
        p.grain = fmax(p.grain, terms.grain[p.part.terms[j]])
        at += term.size
    for i in range(p.n):
        p.mask[i] = 0 if p.log_p[i] - p.cost[i] > -INFINITY else -INFINITY
        p.has_zeros |= p.mask[i] < 0
    if p.has_zeros and not prune(p, terms):
        return NO_WORLD
    for j in range(p.n_terms):
        rows, source = p.rows + j, p.part.terms[j]
        beta = fmin(terms.beta[source], HARD)
        for row in range(rows.size // rows.width):
            at, top = rows.at + row * rows.width, -INFINITY
            for t in range(at, at + rows.width):
                top = fmax(top, p.log_p[t] + p.mask[t])
            for t in range(at, at + rows.width):
                p.vectors[0][t], p.vectors[2][t] = top, beta if beta < HARD else 0
            if not load_row(p, at, rows.width, terms.alpha[source], beta):
                convex = False
                p.report.convex_gamma = fmin(p.report.convex_gamma, beta / terms.alpha[source])
                if job.nonconvex != NULL:
                    job.nonconvex[source] = True
    normalise_tables(p)
    set_objective(p)
    top = largest(p.cost, p.n)
    p.has_costs, p.grain = top > 0, fmax(p.grain, top)
    p.scale = fmax(p.scale, p.grain) or 1
    p.least_beta = fmin(p.least_beta, p.scale)
    return LOADED if convex else CONCAVE
