"""Making a part's objective: ruling out entries, normalising rows, and testing convexity."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memset

from contract cimport DISTRIBUTION, INFEASIBLE, NONCONVEX, OUT_OF_MEMORY, RUNNING
from pdgfast._core.monitor cimport interrupted
from pdgfast._core.peel cimport Term
from pdgfast._core.stack cimport Top, push
from real cimport EPSILON, clear, copy, exp, fabs, fmax, fmin, largest, log, real
from scopes cimport Scopes

from .objective cimport HARD, N_VECTORS, Table, place_vectors, push_vector, rarest_entry, sum_rows
from .passes cimport mark_live, max_upward, reachable
from .terms cimport ROUNDINGS, is_silent

cdef double CONVEX_SLACK = 1e-12  # by which rounding may take γα above β


cdef bint rule_out_broken_rows(Objective* o, const Terms* terms) noexcept nogil:
    """A hard row that needs a dead entry cannot be met. True if that kills another entry."""
    cdef const Table* table
    cdef Py_ssize_t at, row, t
    cdef bint changed = False, broken
    cdef int j
    for j in range(o.n_tables):
        table = o.tables + j
        if not table.hard:
            continue
        for row in range(table.size // table.width):
            at, broken = table.at + row * table.width, False
            for t in range(at, at + table.width):
                broken = broken or o.mask[t] < 0 and o.log_p[t] > -INFINITY
            if broken and not is_silent(terms, o.part.terms[j], row * table.width):
                for t in range(at, at + table.width):
                    changed = changed or o.mask[t] == 0
                    o.mask[t] = -INFINITY
    return changed


cdef Stop prune(Objective* o, const Terms* terms, Passes* passes, Stack* stack) noexcept nogil:
    """Extend `mask` to every dead entry, and set `live`."""
    o.live = <uint8_t*>push(stack, o.tree.clique_entries, 1)
    cdef Top top = stack.top
    cdef real* regret = <real*>push(stack, o.tree.clique_entries, sizeof(real))
    cdef real* separators = <real*>push(stack, o.tree.separator_entries, sizeof(real))
    cdef real* reached = push_vector(stack, o)
    cdef Py_ssize_t i
    if stack.exhausted:
        return OUT_OF_MEMORY
    while True:
        if max_upward(passes, o.mask, regret) == -INFINITY:
            return INFEASIBLE
        reachable(passes, regret, separators, reached)
        for i in range(o.n):
            o.mask[i] = 0 if reached[i] > 0 else -INFINITY
        if not rule_out_broken_rows(o, terms) or interrupted(passes.monitor):
            break
    mark_live(o.tree, regret, separators, o.live)
    stack.top = top
    return RUNNING


cdef inline bint weigh_row(
    Objective* o, Py_ssize_t at, Py_ssize_t width, real alpha, real beta, bint distribution
) noexcept nogil:
    """Set a row's weights. False if they make the problem concave."""
    cdef Py_ssize_t t, n_live = 0
    cdef real excess = 0
    for t in range(at, at + width):
        n_live += o.mask[t] == 0
    if n_live < 2:
        alpha = beta = 0
    elif o.gamma * alpha > beta * (1 + CONVEX_SLACK) or (beta == 0 and distribution):
        excess = alpha - (beta / o.gamma if beta else 0)
    for t in range(at, at + width):
        o.alpha[t], o.beta[t], o.excess[t] = alpha - excess, beta, excess
    if 0 < beta < HARD:
        o.scale = fmax(o.scale, beta)
    o.has_hard = o.has_hard or beta == HARD
    return excess == 0


cdef void weigh_rows(Objective* o, const Task* task, const Terms* terms) noexcept nogil:
    cdef const Table* table
    cdef real alpha, beta
    cdef bint silent
    cdef Py_ssize_t row
    cdef int j
    for j in range(o.n_tables):
        table = o.tables + j
        alpha, beta = terms.alpha[o.part.terms[j]], fmin(terms.beta[o.part.terms[j]], HARD)
        for row in range(table.size // table.width):
            silent = is_silent(terms, o.part.terms[j], row * table.width)
            if not weigh_row(o, table.at + row * table.width, table.width, alpha,
                             0 if silent else beta, task.settings.goal == DISTRIBUTION):
                o.convex_gamma = min(o.convex_gamma, <double>(beta / alpha))
                if task.answer.nonconvex != NULL:
                    task.answer.nonconvex[o.part.terms[j]] = True


cdef void normalise_rows(Objective* o, const Terms* terms, real* top, real* shift) noexcept nogil:
    """Make each row of p sum to 1 over its live entries, and move the rest into the cost.

    A whole row that is off only by rounding gets no cost, which a low temperature would magnify.
    """
    cdef const Table* table
    cdef real beta, most
    cdef Py_ssize_t i, at, row
    cdef bint whole
    cdef int j
    for j in range(o.n_tables):
        table = o.tables + j
        for row in range(table.size // table.width):
            at, most = table.at + row * table.width, -INFINITY
            for i in range(at, at + table.width):
                most = fmax(most, o.log_p[i] + o.mask[i])
            for i in range(at, at + table.width):
                top[i] = most
    for i in range(o.n):
        o.linear[i] = exp(o.log_p[i] + o.mask[i] - top[i])  # as scratch: it is set later
    sum_rows(o, o.linear, shift)
    for i in range(o.n):
        shift[i] = top[i] + log(shift[i])
    for j in range(o.n_tables):
        table, beta = o.tables + j, terms.beta[o.part.terms[j]]
        for row in range(table.size // table.width):
            at = table.at + row * table.width
            whole = fabs(shift[at]) <= ROUNDINGS * EPSILON * (1 - top[at])
            for i in range(at, at + table.width):
                whole &= (o.mask[i] == 0) | (o.log_p[i] == -INFINITY)
            if whole or top[at] == -INFINITY or beta >= HARD:
                continue
            if not is_silent(terms, o.part.terms[j], at - table.at):
                o.grain = fmax(o.grain, beta)
                for i in range(at, at + table.width):
                    o.cost[i] -= beta * shift[i]
    for i in range(o.n):
        o.log_p[i] = o.log_p[i] - shift[i] if o.mask[i] == 0 else 0
        o.tilt[i] = o.tilt[i] if o.mask[i] == 0 else 0
        o.cost[i] = o.cost[i] if o.mask[i] == 0 else 0


cdef void make_guess(Objective* o, real* n_tables) noexcept nogil:
    cdef const Scopes* scopes = &o.part.scopes
    cdef real count
    cdef Py_ssize_t i
    cdef int j
    clear(n_tables, scopes.n_variables)
    for j in range(o.n_tables):
        for i in range(scopes.starts[j] + o.tables[j].term.n_given, scopes.starts[j + 1]):
            n_tables[scopes.members[i]] += 1
    for j in range(o.n_tables):
        count = 1
        for i in range(scopes.starts[j] + o.tables[j].term.n_given, scopes.starts[j + 1]):
            count = fmax(count, n_tables[scopes.members[i]])
        for i in range(o.tables[j].at, o.tables[j].at + o.tables[j].size):
            o.guess[i] = o.log_p[i] / count


cdef void combine_weights(Objective* o) noexcept nogil:
    """Set `weight` and `linear` from the other vectors."""
    cdef real gamma = o.gamma, weight
    cdef Py_ssize_t i
    for i in range(o.n):
        weight = o.beta[i] - gamma * o.alpha[i]
        o.weight[i] = weight if weight > CONVEX_SLACK * o.beta[i] else 0
        o.linear[i] = o.cost[i] + gamma * (o.tilt[i] - o.alpha[i] * o.log_p[i])


cdef void absorb_joint(Objective* o) noexcept nogil:
    """A table of the whole joint has the entropy H(μ) itself, so its weight adds to γ.

    The score is then strictly convex, and the limit is its minimiser.
    """
    cdef const Table* joint = NULL
    cdef Py_ssize_t i
    cdef int j
    for j in range(o.n_tables):
        if o.tables[j].term.n_axes - o.tables[j].term.n_given == o.part.scopes.n_variables:
            joint = o.tables + j
    if joint == NULL or not 0 < o.weight[joint.at] < HARD / 2:
        return
    cdef real weight = o.weight[joint.at]
    for i in range(joint.at, joint.at + joint.size):
        o.linear[i] -= weight * o.log_p[i]
        o.weight[i] = 0
    o.gamma += weight
    copy(o.cost, o.linear, o.n)
    clear(o.tilt, o.n)
    clear(o.alpha, o.n)
    for i in range(o.n):
        o.beta[i] = HARD if o.beta[i] == HARD else o.weight[i]


cdef bint copy_terms(Objective* o, const Terms* terms) noexcept nogil:
    """Returns whether the terms themselves rule out an entry."""
    cdef const Term* term
    cdef Py_ssize_t i, at = 0, n_dead = 0
    cdef int j
    for j in range(o.n_tables):
        term = terms.reduction.terms + o.part.terms[j]
        o.tables[j] = Table(at, term.size, term.width, term, False)
        o.tables[j].hard = terms.beta[o.part.terms[j]] == INFINITY
        copy(o.log_p + at, terms.log_p + term.at, term.size)
        copy(o.cost + at, terms.cost + term.at, term.size)
        copy(o.tilt + at, terms.tilt + term.at, term.size)
        o.grain = fmax(o.grain, terms.grain[o.part.terms[j]])
        o.least_beta = fmin(o.least_beta, terms.least_beta[o.part.terms[j]])
        o.least_log_p = fmin(o.least_log_p, terms.least_log_p[o.part.terms[j]])
        at += term.size
    for i in range(o.n):
        o.mask[i] = 0 if o.log_p[i] > -INFINITY and o.cost[i] < INFINITY else -INFINITY
        n_dead += o.mask[i] < 0
    return n_dead > 0


cdef Stop load_objective(
    Objective* o, const Task* task, const Terms* terms, Passes* passes, Stack* stack
) noexcept nogil:
    """RUNNING, or the reason not to go on. A NONCONVEX objective is loaded too."""
    cdef Py_ssize_t i
    memset(o, 0, sizeof(Objective))
    o.part, o.tree, o.gamma = task.part, &task.part.tree, task.settings.gamma
    o.n, o.n_tables = o.tree.table_entries, o.part.scopes.n_tables
    o.scale, o.least_beta, o.convex_gamma = o.gamma, INFINITY, INFINITY
    o.tables = <Table*>push(stack, o.n_tables, sizeof(Table))
    cdef real* block = <real*>push(stack, N_VECTORS * o.n, sizeof(real))
    if stack.exhausted:
        return OUT_OF_MEMORY
    place_vectors(o, block)
    cdef Stop stop = prune(o, terms, passes, stack) if copy_terms(o, terms) else RUNNING
    if stop != RUNNING:
        return stop
    cdef Top top = stack.top
    cdef real* scratch = <real*>push(stack, 2 * o.n + o.part.scopes.n_variables, sizeof(real))
    if stack.exhausted:
        return OUT_OF_MEMORY
    weigh_rows(o, task, terms)
    normalise_rows(o, terms, scratch, scratch + o.n)
    make_guess(o, scratch)
    combine_weights(o)
    if o.has_hard:
        for i in range(o.n):
            scratch[i] = o.log_p[i] if o.beta[i] == HARD else 0
        o.rarest_hard = rarest_entry(o, passes, scratch, HARD, stack)
    if o.convex_gamma == INFINITY:
        absorb_joint(o)
    stack.top = top
    for i in range(o.n):
        o.has_soft_duals |= (o.weight[i] > 0) & (o.beta[i] < HARD)
    o.has_duals = o.has_hard or o.has_soft_duals
    cdef real most_cost = largest(o.cost, o.n)
    o.has_costs, o.grain = most_cost > 0, fmax(o.grain, most_cost)
    o.scale = fmax(o.scale, o.grain)
    o.least_beta = fmin(o.least_beta, o.scale)
    if o.scale == 0:  # no finite weight has any effect
        o.scale = o.least_beta = 1
    return NONCONVEX if o.convex_gamma < INFINITY else RUNNING
