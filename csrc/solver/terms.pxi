# The numbers of the exact reductions. With ℓ = log μ(t|s), a term adds to the score
#
#     E_μ[ β (ℓ - log_p) - γ α ℓ + cost + γ tilt ].
#
# `tilt` is what counts only in second place in the limit. An infinite cost rules an entry out.

from libc.math cimport INFINITY

from job cimport Job
from pdgfast._core.reduction cimport ABSORBED, COST, FREE, PEELED, Plan, Term
from real cimport EPSILON, exp, fabs, fmax, hot, log

cdef double SAME_TABLE = 1e-12  # the relative difference that rounding makes between hard tables
cdef double ROUNDINGS = 4  # of the largest weight, by which a computed value may be off
cdef double TIE = 1e-13  # and between costs


cdef struct Terms:
    real* alpha  # per term
    real* beta
    real* grain  # the largest weight whose rounding errors are in the term
    real* log_p  # per entry; once peeled, log μ(t|s)
    real* cost
    real* tilt
    real* q  # per entry of a peeled term: μ(t|s)
    real constant, constant_grain
    real rarest  # the least log_p that is finite, among the edges that are not free


cdef int init_terms(Terms* terms, Arena arena, const Plan* plan) except -1:
    terms.alpha, terms.beta = new_reals(arena, plan.n_terms), new_reals(arena, plan.n_terms)
    terms.grain = new_reals(arena, plan.n_terms)
    terms.log_p = new_reals(arena, plan.term_entries)
    terms.cost = new_reals(arena, plan.term_entries)
    terms.tilt = new_reals(arena, plan.term_entries)
    terms.q = new_reals(arena, plan.term_entries)
    return 0


cdef inline void load_edge(Terms* terms, const Job* job, int t) noexcept nogil:
    cdef const Term* term = job.plan.terms + t
    cdef real* log_p = terms.log_p + term.at
    cdef real total
    cdef Py_ssize_t i, row
    terms.alpha[t], terms.beta[t] = job.alpha[t], job.beta[t]
    if term.kind == COST:
        terms.alpha[t] = terms.beta[t] = 0
        for i in range(term.size):
            terms.cost[term.at + i] = 0 if log_p[i] > -INFINITY else INFINITY
    if terms.beta[t] == 0:
        clear(log_p, term.size)
    elif EPSILON < 1e-17:  # the rows sum to 1 only in double precision
        for row in range(term.size // term.width):
            total = 0
            for i in range(term.width):
                total += job.tables[term.at + row * term.width + i]
            total = log(total)
            for i in range(term.width):
                log_p[row * term.width + i] -= total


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


cdef inline void absorb(Terms* terms, const Plan* plan, int t) noexcept nogil:
    """Add a term into its host: the weights add, and so does β log_p."""
    cdef const Term* guest = plan.terms + t
    cdef const Term* host = plan.terms + guest.host
    cdef real own = terms.beta[guest.host], added = terms.beta[t], total = own + added, finite
    cdef real* log_p = terms.log_p + host.at
    cdef Py_ssize_t i
    terms.alpha[guest.host] += terms.alpha[t]
    terms.beta[guest.host] = total
    terms.grain[guest.host] = fmax(terms.grain[guest.host], terms.grain[t])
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


cdef inline real soft_max(real* values, real* q, Py_ssize_t width, real weight) noexcept nogil:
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


cdef inline real expected(const real* q, const real* values, Py_ssize_t width) noexcept nogil:
    cdef real total = 0
    cdef Py_ssize_t t
    for t in range(width):
        total += q[t] * values[t] if q[t] > 0 else 0
    return total


cdef inline void peel(Terms* terms, const Job* job, int j) noexcept nogil:
    """Minimise a term less γ H(t|s) over each row: its entropy weighs β + γ (1 - α)."""
    cdef const Term* term = job.plan.terms + j
    cdef real gamma = job.settings.gamma, alpha = terms.alpha[j], beta = terms.beta[j]
    cdef real left, left_tilt, top, grain = terms.grain[j]
    cdef bint costless
    cdef Py_ssize_t width = term.width, row, t, at
    cdef real* log_p
    cdef real* cost
    cdef real* tilt
    cdef real* q
    for row in range(term.size // width):
        at = term.at + row * width
        log_p, cost, tilt, q = terms.log_p + at, terms.cost + at, terms.tilt + at, terms.q + at
        left_tilt = 0
        if beta == INFINITY:
            for t in range(width):
                q[t] = exp(log_p[t])
            left = expected(q, cost, width)
        elif beta > 0 or gamma > 0:
            costless = gamma == 0 and terms.grain[j] == 0 and largest(cost, width) == 0
            for t in range(width):
                log_p[t] = beta * log_p[t] - cost[t] - gamma * tilt[t]
            left = -soft_max(log_p, q, width, beta + gamma * (1 - alpha))
            left, grain = 0 if costless else left, grain if costless else fmax(grain, beta)
        else:  # the least cost decides, and the tilt among equals
            for t in range(width):
                log_p[t] = -cost[t]
            top = row_top(log_p, width)
            for t in range(width):
                log_p[t] = -tilt[t] if log_p[t] >= top - TIE * fabs(top) else -INFINITY
            soft_max(log_p, q, width, 1 - alpha)
            left = -top
        if job.mass != NULL if gamma == 0 else beta == INFINITY:
            left_tilt = expected(q, tilt, width) + (1 - alpha) * expected(q, log_p, width)
        if beta == INFINITY and job.mass != NULL:
            for t in range(width):
                job.multiplier[at + t] = 0 if q[t] == 0 else left + gamma * left_tilt - (
                    cost[t] + gamma * (tilt[t] + (1 - alpha) * log_p[t])
                )
        if term.residue < 0:
            terms.constant += left + gamma * left_tilt
            terms.constant_grain += grain
        else:
            at = job.plan.terms[term.residue].at + row
            terms.cost[at], terms.tilt[at], terms.grain[term.residue] = left, left_tilt, grain


cdef hot reduce_numbers(Terms* terms, Job* job) noexcept nogil:
    cdef const Plan* plan = job.plan
    cdef const Term* term
    cdef Py_ssize_t i
    cdef int k
    for i in range(plan.table_entries):
        terms.log_p[i] = log(job.tables[i])
    clear(terms.cost, plan.term_entries)
    clear(terms.tilt, plan.term_entries)
    clear(terms.grain, plan.n_terms)
    terms.constant = terms.constant_grain = terms.rarest = 0
    for k in range(plan.edges.n_tables):
        load_edge(terms, job, k)
        term = plan.terms + k
        if job.mass != NULL and plan.n_parts and term.fate != FREE:
            for i in range(term.at, term.at + term.size):
                if -INFINITY < terms.log_p[i] < terms.rarest:
                    terms.rarest = terms.log_p[i]
    for k in range(plan.n_steps):
        term = plan.terms + plan.steps[k]
        if term.fate == ABSORBED:
            absorb(terms, plan, plan.steps[k])
        elif term.fate == PEELED:
            peel(terms, job, plan.steps[k])
    job.constant, job.rounding = terms.constant, ROUNDINGS * EPSILON * terms.constant_grain
