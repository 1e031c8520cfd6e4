# A step of exponentiated gradient with momentum. For μ ∝ exp Σ θ the score's gradient is one table
# per term,
#
#     r = weight (ℓ - log_p) + linear + γθ,
#
# and with r' the gradient before it, a step adds to θ the velocity
#
#     v' = m v - η (r + m ((1 + h) r - (1 - h) r')).
#
# The momentum m is (k - 1)/(k + 2), k steps after a restart. The score is γ-strongly convex, so m
# need not pass (1 - √γη)/(1 + √γη).

from pdgfast._core.stack cimport Stack
from real cimport real

from .objective cimport Marginals, Objective
from .passes cimport Cliques, Passes


cdef struct Descent:
    const Objective* o
    Passes* passes
    Cliques mu
    Marginals m
    real* theta
    real* velocity
    real* gradient
    real* costs  # linear + λ at u = ℓ
    real* last_mass
    real* last_gradient
    real* scratch
    real log_z, score, step, max_step, k
    int scalings  # steps left that may start from `mu`; whoever overwrites that sets this to 0
    bint moved


cdef struct Schedule:  # of bounds, for the gap is expected to shrink like the score's change
    double score, change  # in the last step
    double ratio  # of the gap to the change, at the last bound
    double wait  # steps until one is due anyway


cdef void push_descent(Descent* d, const Objective* o, Passes* passes, Stack* stack) noexcept nogil
cdef void begin_descent(Descent* d) noexcept nogil
cdef void score_at(Descent* d) noexcept nogil
cdef void take_step(Descent* d) noexcept nogil
cdef real bound_at_ell(Descent* d) noexcept nogil
cdef Schedule first_schedule() noexcept nogil
cdef bint bound_is_due(Schedule* s, double score, double wanted) noexcept nogil
cdef void note_gap(Schedule* s, double gap, double wanted) noexcept nogil
