"""The exact reductions, applied to a model's numbers."""

from libc.math cimport INFINITY

from contract cimport DISTRIBUTION
from pdgfast._core.peel cimport ABSORBED, COST, FREE, PARTIAL, PEELED, Term
from pdgfast._core.stack cimport push
from real cimport EPSILON, clear, exp, fabs, fmax, fmin, hot, largest, log, sum_of

cdef double TIE = 1e-13  # the relative difference below which two costs are equal
TABLE_ROUNDING = SAME_TABLE  # for Python


cdef void open_terms(Terms* terms, Stack* stack, const Reduction* reduction) noexcept nogil:
    cdef Py_ssize_t m = reduction.n_terms, n = reduction.term_entries
    cdef real* at = <real*>push(stack, 5 * m + 6 * n, sizeof(real))
    cdef real* entries = at + 5 * m
    terms[0] = Terms(
        reduction, NULL, at, at + m, at + 2 * m, at + 3 * m, at + 4 * m,
        entries, entries + n, entries + 2 * n, entries + 3 * n, entries + 4 * n, entries + 5 * n,
    )


cdef inline void load_edge(Terms* terms, const Numbers* numbers, int t) noexcept nogil:
    cdef const Term* term = terms.reduction.terms + t
    cdef real* log_p = terms.log_p + term.at
    cdef real total
    cdef Py_ssize_t i, row
    terms.alpha[t], terms.beta[t] = numbers.alpha[t], numbers.beta[t]
    if term.kind == COST:
        terms.alpha[t] = terms.beta[t] = 0
        for i in range(term.size):
            terms.cost[term.at + i] = 0 if log_p[i] > -INFINITY else INFINITY
    terms.least_beta[t] = terms.beta[t] if terms.beta[t] > 0 else INFINITY
    if terms.beta[t] == 0:
        clear(log_p, term.size)
    elif sizeof(real) > sizeof(double):  # the rows sum to 1 only in double precision
        for row in range(term.size // term.width):
            total = 0
            for i in range(term.width):
                total += numbers.tables[term.at + row * term.width + i]
            total = log(total)
            for i in range(term.width):
                log_p[row * term.width + i] -= total
    if term.kind == PARTIAL:
        for i in range(term.size):
            log_p[i] = 0 if is_silent(terms, t, i) else log_p[i]


cdef inline void load_probe(Terms* terms, int t, int state) noexcept nogil:
    cdef const Term* term = terms.reduction.terms + t
    cdef int i
    for i in range(term.size):
        terms.cost[term.at + i] = 0 if state < 0 or state == i else INFINITY


cdef inline real least_finite(const real* values, Py_ssize_t n) noexcept nogil:
    cdef real least = 0
    cdef Py_ssize_t i
    for i in range(n):
        least = fmin(least, values[i] if values[i] > -INFINITY else 0)
    return least


cdef inline void merge_hard(Terms* terms, const Term* guest, const Term* host, real host_beta,
                            real guest_beta) noexcept nogil:
    """Beside a hard table, another is a linear cost: infinite where two hard rows differ."""
    cdef real* cost = terms.cost + host.at
    cdef real hard, other, beta = guest_beta if host_beta == INFINITY else host_beta
    cdef Py_ssize_t i, t
    for i in range(host.size):
        hard, other = terms.log_p[host.at + i], terms.log_p[guest.at + guest.index[i]]
        if host_beta < INFINITY:
            hard, other = other, hard
        terms.log_p[host.at + i] = hard
        if beta < INFINITY:
            cost[i] += beta * (hard - other) if hard > -INFINITY else 0
        elif hard != other and not fabs(hard - other) < SAME_TABLE:
            for t in range(host.width):
                cost[i - i % host.width + t] = INFINITY


cdef inline bint is_same_table(
    const Terms* terms, const Term* guest, const Term* host
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(host.size):
        if terms.log_p[host.at + i] != terms.log_p[guest.at + guest.index[i]]:
            return False
    return True


cdef inline void absorb(Terms* terms, int t) noexcept nogil:
    """Add a term into its host: the weights add, and so does β log_p."""
    cdef const Term* guest = terms.reduction.terms + t
    cdef const Term* host = terms.reduction.terms + guest.host
    cdef real own = terms.beta[guest.host], added = terms.beta[t], total = own + added, finite
    cdef real* log_p = terms.log_p + host.at
    cdef Py_ssize_t i
    terms.alpha[guest.host] += terms.alpha[t]
    terms.beta[guest.host] = total
    terms.grain[guest.host] = fmax(terms.grain[guest.host], terms.grain[t])
    terms.least_log_p[guest.host] = fmin(terms.least_log_p[guest.host], terms.least_log_p[t])
    if guest.kind != COST and is_same_table(terms, guest, host):
        return
    terms.least_beta[guest.host] = fmin(terms.least_beta[guest.host], terms.least_beta[t])
    if guest.kind != COST:
        finite = fmax(own if own < INFINITY else 0, added if added < INFINITY else 0)
        terms.grain[guest.host] = fmax(terms.grain[guest.host], finite)
    if guest.kind == COST:
        for i in range(host.size):
            terms.cost[host.at + i] += terms.cost[guest.at + guest.index[i]]
            terms.tilt[host.at + i] += terms.tilt[guest.at + guest.index[i]]
    elif total == INFINITY:
        merge_hard(terms, guest, host, own, added)
    elif added > 0:
        own, added = own / total, added / total
        for i in range(host.size):
            log_p[i] = own * log_p[i] + added * terms.log_p[guest.at + guest.index[i]]


cdef inline real row_top(const real* values, Py_ssize_t width) noexcept nogil:
    cdef real top = values[0]
    cdef Py_ssize_t t
    for t in range(1, width):
        top = fmax(top, values[t])
    return top


cdef real soft_max(real* values, real* q, Py_ssize_t width, real weight) noexcept nogil:
    """max_q E_q[values] + weight H(q). Sets q, and replaces `values` by log q."""
    cdef real top = row_top(values, width), total = 0, inverse
    cdef Py_ssize_t t
    cdef bint found = False
    if top == -INFINITY:
        clear(values, width)
    elif weight > 0:
        inverse = 1 / weight
        for t in range(width):
            values[t] = (values[t] - top) * inverse
    else:  # entropy is worth nothing or less, so ties are shared only in the first case
        for t in range(width):
            values[t] = 0 if values[t] == top and not found else -INFINITY
            found = found or (values[t] == 0 and weight < 0)
    for t in range(width):
        q[t] = exp(values[t])
    total = sum_of(q, width)
    inverse, total = 1 / total, log(total)
    for t in range(width):
        q[t] *= inverse
        values[t] -= total
    return top + fmax(weight, 0) * total


cdef inline real entropy_weight(const Terms* terms, int j, real gamma) noexcept nogil:
    return terms.beta[j] + gamma * (1 - terms.alpha[j])


cdef hot peel(Terms* terms, int j, const Settings* settings, real* constant) noexcept nogil:
    """Minimise a term less γ H(t|s) over each row."""
    cdef const Term* term = terms.reduction.terms + j
    cdef real gamma = settings.gamma, alpha = terms.alpha[j], beta = terms.beta[j]
    cdef real left, left_tilt, top, tie, grain = terms.grain[j]
    cdef bint costless, distribution = settings.goal == DISTRIBUTION
    cdef Py_ssize_t width = term.width, row, t, at
    cdef (real*) log_p, cost, tilt, log_q, q
    for row in range(term.size // width):
        at = term.at + row * width
        log_p, cost, tilt = terms.log_p + at, terms.cost + at, terms.tilt + at
        log_q, q, left_tilt = terms.log_q + at, terms.q + at, 0
        if beta == INFINITY:
            for t in range(width):
                log_q[t], q[t] = log_p[t], exp(log_p[t])
            left = expected(q, cost, width)
        elif beta > 0 or gamma > 0:
            costless = gamma == 0 and terms.grain[j] == 0 and largest(cost, width) == 0
            for t in range(width):
                log_q[t] = beta * log_p[t] - cost[t] - gamma * tilt[t]
            left = -soft_max(log_q, q, width, entropy_weight(terms, j, gamma))
            left, grain = 0 if costless else left, grain if costless else fmax(grain, beta)
        else:  # the least cost decides, and the tilt among equals
            for t in range(width):
                log_q[t] = -cost[t]
            top = row_top(log_q, width)
            tie = TIE * fabs(top) + ROUNDINGS * EPSILON * grain
            for t in range(width):
                log_q[t] = -tilt[t] if log_q[t] >= top - tie else -INFINITY
            soft_max(log_q, q, width, 1 - alpha)
            left = -top
        if distribution if gamma == 0 else beta == INFINITY:
            left_tilt = expected(q, tilt, width) + (1 - alpha) * expected(q, log_q, width)
        if beta == INFINITY and distribution:
            for t in range(width):
                terms.lam[at + t] = 0 if q[t] == 0 else left + gamma * left_tilt - (
                    cost[t] + gamma * (tilt[t] + (1 - alpha) * log_q[t])
                )
        if term.residue < 0:
            constant[0] += left + gamma * left_tilt
        else:
            at = terms.reduction.terms[term.residue].at + row
            terms.cost[at], terms.tilt[at] = left, left_tilt
    terms.grain[j] = grain
    if term.residue >= 0:
        terms.grain[term.residue], terms.least_log_p[term.residue] = grain, terms.least_log_p[j]
        terms.least_beta[term.residue] = terms.least_beta[j] if grain > 0 else INFINITY


cdef Constant reduce_numbers(
    Terms* terms, const Numbers* numbers, const Settings* settings
) noexcept nogil:
    cdef const Reduction* r = terms.reduction
    cdef const Term* term
    cdef real constant = 0, grain = 0, error = 0, weight
    cdef Py_ssize_t i
    cdef int k
    terms.tables = numbers.tables
    clear(terms.alpha, 5 * r.n_terms)  # and the other numbers per term
    for i in range(r.table_entries):
        terms.log_p[i] = log(numbers.tables[i])
    clear(terms.log_p + r.table_entries, r.term_entries - r.table_entries)
    clear(terms.cost, r.term_entries)
    clear(terms.tilt, r.term_entries)
    for k in range(r.n_terms):
        terms.least_beta[k] = INFINITY
    for k in range(r.n_edges):
        load_edge(terms, numbers, k)
        term = r.terms + k
        if settings.goal == DISTRIBUTION and term.fate != FREE:
            terms.least_log_p[k] = least_finite(terms.log_p + term.at, term.size)
    for k in range(r.n_edges, r.scopes.n_tables):
        load_probe(terms, k, numbers.observed[k - r.n_edges])
    for k in range(r.n_steps):
        term = r.terms + r.steps[k]
        if term.fate == ABSORBED:
            absorb(terms, r.steps[k])
        elif term.fate == PEELED:
            weight = entropy_weight(terms, r.steps[k], settings.gamma)
            error += terms.grain[r.steps[k]] / weight if weight > 0 else 0
            peel(terms, r.steps[k], settings, &constant)
            grain += terms.grain[r.steps[k]] if term.residue < 0 else 0
    return Constant(constant, ROUNDINGS * EPSILON * grain, ROUNDINGS * EPSILON * error)
