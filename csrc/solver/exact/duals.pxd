# The dual variables at a temperature g ≥ γ, which is the weight that the entropy H(μ) gets there.
#
# An edge's own entropy weighs a = min(gα, max(β/2, γα)): that is gα, held down so that the problem
# stays convex. Then c = β - a, and λ = c (u - log_p) for log conditionals u.

from pdgfast._core.stack cimport Stack
from real cimport real

from .objective cimport Objective
from .passes cimport Passes


cdef struct Duals:
    const Objective* o
    real g
    real* c
    real* linear  # cost + g tilt - a log_p
    real* lam
    real* q  # exp u
    real* scratch
    real* sums  # more scratch
    const real* mass  # NULL, or marginals about which a bound's costs are centred


cdef Duals push_duals(Stack* stack, const Objective* o) noexcept nogil
cdef void set_temperature(Duals* d, real g) noexcept nogil
cdef void set_q(Duals* d) noexcept nogil
cdef void duals_from(Duals* d, const real* u) noexcept nogil
cdef void renormalise(Duals* d) noexcept nogil
cdef void centre_rows(Duals* d, real* v) noexcept nogil
cdef void project_rows(Duals* d, real* w) noexcept nogil
cdef void normalise_step(Duals* d, real* step) noexcept nogil
cdef void move_duals(Duals* d, real* step) noexcept nogil
cdef void stretch_duals(Duals* d, const real* rates) noexcept nogil
cdef void find_theta(const Duals* d, const real* mass, real* theta) noexcept nogil
cdef real dual_bound(Duals* d, Passes* passes, real* step) noexcept nogil
