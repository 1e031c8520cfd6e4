"""Choosing the likely entries, and solving on them."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from pdgfast._core.stack cimport push
from pdgfast._core.tree cimport Node, Tree
from real cimport fmax, fmin

from .objective cimport calibrate
from .passes cimport covariance, mark_live, reachable
from .path cimport cheapest_step, solve_by_interior
from .run cimport has_memory, vector

cdef double LEAST_SHARE = 1e-3, CAUTION = 0.01  # by which it falls after each failure
cdef double LEAST_MASS = 1e-200  # of a table entry; θ is warmed until none underflows
cdef enum:
    WARMINGS = 12  # each by a factor of 2


cdef bint find_rarity(
    Run* run, const real* theta, Cliques mu, real* mass, real* rarity
) noexcept nogil:
    """Set `mu`, and 1/mass for each table entry. False if it stays too large."""
    cdef const Objective* o = run.o
    cdef real least, warmth = 1
    cdef Py_ssize_t i
    for _ in range(WARMINGS):
        for i in range(o.n):
            rarity[i] = warmth * theta[i]
        calibrate(o, run.passes, rarity, mu, mass)
        least, warmth = 1, warmth / 2
        for i in range(o.n):
            least = fmin(least, mass[i] - o.mask[i])
            rarity[i] = 1 / (mass[i] - o.mask[i])
        if least > LEAST_MASS:
            return True
    return False


cdef void rule_out_unlikely(
    const Tree* tree, Cliques mu, const real* changes, real mean, real least, real* deviations
) noexcept nogil:
    """From a covariance pass to -∞ for an entry to leave out, else 0. A column keeps its best."""
    cdef const Node* node
    cdef real* column
    cdef const real* conditional
    cdef real common, enough
    cdef Py_ssize_t e, s, at
    cdef int k
    for k in range(tree.n_nodes):
        node = tree.nodes + k
        for s in range(node.width):
            column, conditional = deviations + node.at + s, mu.conditional + node.at + s
            common = changes[node.separator_at + s] + mean * mu.separators[node.separator_at + s]
            enough = 0
            for e in range(node.card):
                at = e * node.width
                column[at] = conditional[at] * fmax(column[at] + common, 0)
                enough = fmax(enough, fmin(column[at], least))
            for e in range(node.card):
                at = e * node.width
                column[at] = 0 if column[at] >= enough and conditional[at] > 0 else -INFINITY


cdef StepCost narrow(
    Run* run, Objective* likely, const real* theta, int failures, Cliques mu, real* clique_scratch
) noexcept nogil:
    """Make `likely` the objective on the likely entries under θ. Returns the cost of a step on it.

    That is ∞ if a table entry is left without mass, or the memory is short. It uses up `mu`.
    """
    cdef const Objective* o = run.o
    cdef StepCost cost = StepCost(INFINITY, INFINITY, 0, 0, False)
    cdef (real*) mass = vector(run), rarity = vector(run)
    cdef real mean = 0, least = LEAST_SHARE * CAUTION ** failures
    cdef Py_ssize_t i
    likely[0] = o[0]
    likely.live, likely.narrowed = <uint8_t*>push(run.stack, o.tree.clique_entries, 1), True
    if not has_memory(run) or not find_rarity(run, theta, mu, mass, rarity):
        return cost
    for i in range(o.n):
        mean += o.mask[i] == 0
    covariance(run.passes, mu, rarity, clique_scratch, mass)
    rule_out_unlikely(o.tree, mu, run.passes.messages, mean, least, clique_scratch)
    reachable(run.passes, clique_scratch, mu.separators, mass)
    for i in range(o.n):
        if o.mask[i] == 0 and not mass[i] > 0:
            return cost
    mark_live(o.tree, clique_scratch, mu.separators, likely.live)
    run.o = likely
    cost, run.o = cheapest_step(run), o
    cost.time = cost.time if cost.bytes < run.task.spare_bytes else INFINITY
    return cost


cdef void solve_narrowed(
    Run* run, const Objective* likely, StepCost cost, const Start* start, Candidate* candidate
) noexcept nogil:
    cdef const Objective* o = run.o
    run.o = likely
    solve_by_interior(run, start, cost, candidate)
    run.o = o
