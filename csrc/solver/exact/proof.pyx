"""What the dual variables prove: a bound, infeasibility, and the distance to the minimiser."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY

from contract cimport Handover
from pdgfast._core.tree cimport Node
from real cimport EPSILON, dot, exp, fabs, fmax, fmin, largest, sqrt, sum_of

from .duals cimport dual_bound, find_theta, renormalise
from .objective cimport HARD, Objective, divergence, log_partition, sum_rows
from .passes cimport max_upward
from .run cimport take_bound
from .terms cimport ROUNDINGS, SAME_TABLE

cdef double LEAST_PROOF = 1e-200  # a smaller sum may have underflowed


cdef void bound_at(Run* run, Duals* d, real* step) noexcept nogil:
    take_bound(run, dual_bound(d, run.passes, step))


cdef bint proves_infeasible(Run* run, Duals* d, const real* lam) noexcept nogil:
    """Whether Σ (lam - its row's mean) over the hard rows, whose mean must be 0, is always above.

    That must hold also for tables that differ by rounding, and beyond the rounding of the sums.
    """
    cdef const Objective* o = d.o
    cdef real rounding = EPSILON * (ROUNDINGS + o.n_tables)
    cdef Py_ssize_t i
    for i in range(o.n):  # in a hard row q = p
        d.scratch[i] = d.q[i] * (lam[i] + SAME_TABLE * fabs(lam[i])) if o.beta[i] == HARD else 0
    sum_rows(o, d.scratch, d.sums)
    for i in range(o.n):
        d.scratch[i] = o.mask[i]
        if o.beta[i] == HARD:
            d.scratch[i] += d.sums[i] - lam[i] + rounding * fabs(lam[i])
    return max_upward(run.passes, d.scratch, NULL) < -LEAST_PROOF


cdef real row_gap(Duals* d, Marginals m) noexcept nogil:
    """Σ c μ(s) KL(μ(t|s) ‖ q), over the rows that are not hard."""
    cdef const Objective* o = d.o
    cdef real ratio
    cdef Py_ssize_t i
    for i in range(o.n):
        ratio = m.ell[i] - o.log_p[i] - d.lam[i] / d.c[i]
        ratio = divergence(ratio, m.mass[i], m.row_mass[i] * d.q[i])
        d.scratch[i] = d.c[i] * ratio if 0 < d.c[i] < HARD / 2 and o.mask[i] == 0 else 0
    return sum_of(d.scratch, o.n)


cdef real proved_distance(
    Run* run, Duals* d, Cliques mu, Marginals m, const real* logs, real* clique_scratch
) noexcept nogil:
    """A bound on the total variation from μ to the minimiser at temperature g.

    With ν ∝ exp Σ θ, the duality gap is row_gap + g KL(μ ‖ ν). The score is g-strongly convex, so
    the gap is at least g KL(μ ‖ minimiser), and Pinsker's inequality gives the rest. The last terms
    allow for the rounding of the costs, and of the answer.
    """
    cdef const Objective* o = d.o
    cdef const Node* node
    cdef const real* mass
    cdef real total, term
    cdef real* other = clique_scratch
    cdef Py_ssize_t e, s, at
    cdef int k
    renormalise(d)
    total = row_gap(d, m) / d.g
    find_theta(d, m.mass, d.scratch)
    log_partition(o, run.passes, d.scratch, NULL, other, d.scratch)
    for at in range(o.tree.clique_entries):
        term = divergence(logs[at] - other[at], mu.conditional[at], exp(other[at]))
        other[at] = term if other[at] > -INFINITY else 0
    for k in range(o.tree.n_nodes):
        node = o.tree.nodes + k
        mass = mu.separators + node.separator_at
        for e in range(node.card):
            total += dot(mass, other + node.at + e * node.width, node.width)
    for s in range(o.n):
        d.scratch[s] = d.lam[s] * fmin(m.mass[s] * 1e3, 1)
    term = EPSILON * fmax(o.grain, largest(d.scratch, o.n)) / d.g
    return sqrt(total / 2) + term + DBL_EPSILON * o.tree.n_nodes


cdef void hand_over(Run* run, const Duals* d) noexcept nogil:
    cdef Handover* handover = run.task.handover
    cdef Py_ssize_t i
    handover.temperature = d.g
    for i in range(d.o.n):
        handover.lam[i] = d.lam[i]
