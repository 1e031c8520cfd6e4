# One connected part, as flat vectors over its terms' entries. With ℓ = log μ(t|s),
#
#     score(μ) = Σ μ(s,t) (weight (ℓ - log_p) + linear) - γ H(μ),      weight = β - γα.
#
# An entry is dead if no world of finite score has it, and a row is hard if its β is infinite.

from libc.stdint cimport uint8_t

from pdgfast._core.peel cimport Term
from pdgfast._core.plan cimport Part
from pdgfast._core.stack cimport Stack
from pdgfast._core.tree cimport Tree
from real cimport fabs, fmax, real

from .passes cimport Cliques, Passes

cdef extern from *:
    const double HARD "1e100"  # stands for β = ∞: any finite β gives a valid bound
    const double RAREST "1e-100"  # the least mass that is told from 0, to stay within range

cdef enum:
    N_VECTORS = 10  # of an objective


cdef struct Table:
    Py_ssize_t at, size, width  # its place in the vectors, its entries, and those of a row
    const Term* term
    bint hard


cdef struct Objective:  # constant once loaded
    const Part* part
    const Tree* tree
    Py_ssize_t n  # entries
    int n_tables
    Table* tables
    real gamma
    real scale, least_beta  # the largest and the least finite weight, before any merging
    real grain  # the size of the numbers that went into the costs
    real least_log_p  # that is finite, over the edges that went into the part
    real rarest_hard  # the least mass of a hard entry, under the hard tables alone
    double convex_gamma  # the largest γ at which it is convex
    bint has_hard, has_costs
    bint has_duals, has_soft_duals  # whether a row has weight, and one that is not hard does
    uint8_t* live  # per clique entry, or NULL if none is dead
    bint narrowed  # whether `live` leaves out unlikely entries too
    # Per entry: 0 for a dead one, and with α = β = 0 in a row that has one live entry.
    real* log_p
    real* cost
    real* tilt
    real* alpha
    real* beta
    real* excess  # the part of α that makes the problem concave
    real* mask  # -∞ for a dead entry
    real* weight
    real* linear
    real* guess  # a first θ: the product of the tables, those of one target sharing one weight


cdef struct Marginals:  # of a distribution, per entry
    real* mass  # μ(s,t)
    real* row_mass  # μ(s)
    real* ell


cdef real* push_vector(Stack* stack, const Objective* o) noexcept nogil
cdef void place_vectors(Objective* o, real* block) noexcept nogil
cdef Marginals push_marginals(Stack* stack, const Objective* o) noexcept nogil
cdef void sum_rows(const Objective* o, const real* values, real* sums) noexcept nogil
cdef real centre_tables(const Objective* o, const real* mass, real* costs) noexcept nogil
cdef real log_partition(
    const Objective* o, Passes* p, const real* theta, real* conditional, real* logs, real* scratch
) noexcept nogil
cdef real bound_for(const Objective* o, Passes* p, const real* costs, real* scratch) noexcept nogil
cdef real calibrate(
    const Objective* o, Passes* p, const real* theta, Cliques mu, real* mass
) noexcept nogil
cdef void set_costs(const Objective* o, Marginals m, const real* lam, real* costs) noexcept nogil
cdef real expected_cost(
    const Objective* o, Marginals m, const real* lam, real* costs
) noexcept nogil
cdef real rarest_entry(
    const Objective* o, Passes* p, const real* theta, real least_beta, Stack* stack
) noexcept nogil
cdef real jitter(Py_ssize_t i) noexcept nogil


cdef inline real divergence(real log_ratio, real a, real b) noexcept nogil:
    """a log(a/b) - a + b, which is never negative, without its cancellation."""
    if fabs(log_ratio) < 1e-3:
        return fmax(a, b) * log_ratio * log_ratio / 2
    return b if a == 0 else a * (log_ratio - 1) + b
