# A primal-dual interior-point method in the clique marginals x, for trees with small cliques.
#
# With slacks z and duals λ = c (u - log_p), it follows τ → 0 in
#
#     Σ (linear + λ) + g log x(entry | separator) - z   is constant over the worlds,
#     μ(s,t) = μ(s) exp u(t|s),      x z = τ,
#
# by Mehrotra's predictor and corrector. The temperature g is γ, or tiny for the limit. Unlike a
# method in θ, it keeps every state in view, so that none can come back as a surprise.

from pdgfast._core.stack cimport Stack
from real cimport real

from .duals cimport Duals
from .fronts cimport Fronts, Step, StepCost
from .objective cimport Marginals, Objective
from .passes cimport Passes

cdef extern from *:
    const double LEAST_CENTRING "1e-3"  # the most that τ falls in one step

ctypedef void (*Solve)(void* other, const real* table_force, Step step) noexcept nogil


cdef struct Interior:
    Fronts f
    Duals d
    Marginals m
    Step step
    void* other  # without the fronts' matrices, what solves the equations
    Solve solve_otherwise
    StepCost cost
    real tau, goal  # the mean of x z, and the τ to reach
    real rarest  # the least mass that matters
    real stiffness  # of a hard row in the matrix
    bint bold  # whether steps may leave the path a little, which only the value allows
    real distance  # proved, to the minimiser at the temperature
    real reach, dual_reach  # the longest steps that keep x and z positive
    # Per live entry.
    real* logs  # log x(entry | separator)
    real* target  # for x z
    real* dz
    # Per table entry.
    real* own
    real* common
    real* offset  # the step in λ if x does not move
    real* force
    real* drow
    real* dlam


cdef bint open_interior(
    Interior* w, const Objective* o, Passes* passes, Stack* stack, const real* theta, real gap,
    real g, bint matrices,
) noexcept nogil
cdef real measure(Interior* w) noexcept nogil
cdef void set_curvature(Interior* w) noexcept nogil
cdef void solve_equations(Interior* w) noexcept nogil
cdef void dual_response(Interior* w) noexcept nogil
cdef real predict_and_correct(Interior* w) noexcept nogil
cdef real advance(Interior* w, real left) noexcept nogil
