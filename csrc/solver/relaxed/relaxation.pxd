# The lower bound on the regions' tree, as a function of a point x and a temperature T ≥ γ.
#
# x holds a cost for some of the tree's table entries: weight · u in a soft row, where u are log
# conditionals; λ in a hard row, whose mean under p is 0; and δ and -δ on the two tables of a tie.
# It ends with the logits of the shares w that a bucket's regions have in its entropy. With
#
#     value(x) = min over beliefs b of  E_b[base + costs] - Σ_regions (γ w + T - γ) H_b(copy | rest)
#
# no distribution scores less than the value at T = γ (Liu and Ihler, 2011), whatever x is.
#
# A term is folded if a region has just its variables and eliminates its target. Its rows need no
# u then, as their weight · log μ(t|s) is so much more of that region's entropy.

cimport cython

from pdgfast._core.arena cimport Arena
from pdgfast._core.energy cimport Energy
from pdgfast._core.monitor cimport Monitor
from pdgfast._core.passes cimport Cliques, Passes
from pdgfast._core.regions cimport Regions
from pdgfast._core.stack cimport Stack


cdef struct Row:  # of a term, with several live entries
    Py_ssize_t start, end  # in x
    double weight


@cython.final
cdef class Relaxation:
    cdef Energy energy
    cdef Regions regions
    cdef Arena arena
    cdef Stack stack
    cdef Passes passes
    cdef Cliques beliefs
    cdef double temperature
    cdef double rounding  # that the last bound allowed for
    cdef bint tangents  # whether `offset` holds tangents, and the shares are out of use
    cdef bint limit  # whether they include those of IDef
    cdef Py_ssize_t n, n_rows, ties_at, logits_at  # x has the rows' entries, the ties', the logits
    cdef Py_ssize_t n_free  # live entries of the rows that have a choice, folded or not
    cdef Row* rows
    cdef Py_ssize_t* first_rows  # per term; and after the last, their number
    cdef int* folds  # per term: the region into which it is folded, or -1
    cdef Py_ssize_t* tie_starts  # in x
    # Per table entry of the tree.
    cdef double* tables
    cdef double* mass
    # Per entry of x, up to the logits.
    cdef Py_ssize_t* places  # its table entry; for a tie, in the first table
    cdef double* offset  # a cost that does not depend on x
    cdef double* u  # for a row: its log conditional; in a hard row, log p
    cdef double* q  # exp u
    # Per region.
    cdef double* shares
    cdef double* powers  # of its sum in the upward pass
    cdef double* entropies

    cdef void unfold(self) noexcept
    cdef bint prune(self) except -1
    cdef int lay_out(self) except -1
    cdef void start(self, double* x) noexcept nogil
    cdef void remember(self, const double* x) noexcept nogil
    cdef void remember_folded(self) noexcept nogil
    cdef double value(self, const double* x) noexcept nogil
    cdef void slope(self, double* gradient, double* scaling) noexcept nogil
    cdef double bound(self, const double* x) noexcept nogil
    cdef void take_tangents(self, bint limit) noexcept nogil
    cdef double entropy(self) noexcept nogil
    cdef double score(self) noexcept nogil
    cdef const double* log_conditionals(self) noexcept nogil


cdef Relaxation relax(
    Energy energy, Regions regions, Monitor* monitor, int n_threads, bint beliefs
)
