# The passes over an elimination tree. With f(w) = Σ_a tables_a(w) and μ ∝ exp f:
#
#   sum_upward    log Z = log Σ_w exp f(w), and each node's conditional under μ, and its log
#   tilt_upward   the same for f plus the log conditionals `base`, which may be the output too
#   scale_upward  multiplies μ, given by its conditionals, by tables, and returns the log of its
#                 new total. It takes no exp or log for each entry, so the tables must be near 1
#   marginals     from the conditionals: μ on each separator, and on each table
#   marginals_afresh  the same on each table, after `sum_upward`, from its messages alone. It uses
#                 them up, and needs room to save those that one node receives
#   max_upward    max_w f(w), and each entry's regret: 0 for a column's best state, else less
#   reachable     from the regrets: a positive number for what some world with f(w) > -∞ has
#   mark_live     after that, if f is 0 or -∞: whether such a world has each clique entry
#   covariance    for other tables f: μ(x) (E[f | x] - E f) on each table
#
# Tables may hold -∞, except in the covariance pass. The outputs of an upward pass may be NULL. No
# result depends on the number of threads.

from pdgfast._core.monitor cimport Monitor
from pdgfast._core.stack cimport Stack
from pdgfast._core.tree cimport Tree
from real cimport real


cdef struct Passes:
    const Tree* tree
    Monitor* monitor  # once it has abandoned the job, the passes skip work and give a NaN
    int n_threads
    real* messages  # per separator entry
    real* blocks  # per thread: a block, two of its rows, and what all of a node's blocks share
    real* partials  # sums by chunk
    Py_ssize_t first_wanted  # a downward pass leaves the table entries before this one 0
    const double* powers  # per node, or NULL for 1: `sum_upward` sends w log Σ exp(f / w)


cdef struct Cliques:  # a distribution on the tree
    real* conditional  # per clique entry: of the node's variable, given its separator
    real* separators  # per separator entry: its probability


cdef void open_passes(
    Passes* p, Stack* stack, const Tree* tree, Monitor* monitor, int n_threads
) noexcept nogil
cdef Cliques push_cliques(Stack* stack, const Tree* tree) noexcept nogil
cdef real sum_upward(Passes* p, const real* tables, real* conditional, real* logs) noexcept nogil
cdef real tilt_upward(
    Passes* p, const real* base, const real* tables, real* conditional, real* logs
) noexcept nogil
cdef real scale_upward(Passes* p, const real* factors, real* conditional) noexcept nogil
cdef void marginals(Passes* p, Cliques mu, real* out) noexcept nogil
cdef void marginals_afresh(Passes* p, const real* tables, real* saved, real* out) noexcept nogil
cdef real max_upward(Passes* p, const real* tables, real* regret) noexcept nogil
cdef void reachable(Passes* p, const real* regret, real* separators, real* out) noexcept nogil
cdef void mark_live(
    const Tree* tree, const real* regret, const real* separators, unsigned char* live
) noexcept nogil
cdef void covariance(
    Passes* p, Cliques mu, const real* tables, real* clique_scratch, real* out
) noexcept nogil
