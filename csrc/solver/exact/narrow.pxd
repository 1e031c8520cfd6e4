# The interior-point method on the likely clique entries alone: its cost is cubic in their number.
#
# A rare row needs its duals too, so an entry a is judged by its shares of the table entries e,
#
#     share(a) = Σ_e μ(a | e) = μ(a) E[Σ_tables 1/μ(e) | a],
#
# which one covariance pass gives. The lower bound is still taken over all worlds. So leaving out
# too much costs time, but cannot give a wrong value.

from real cimport real

from .fronts cimport StepCost
from .objective cimport Objective
from .passes cimport Cliques
from .run cimport Candidate, Run, Start


cdef StepCost narrow(
    Run* run, Objective* likely, const real* theta, int failures, Cliques mu, real* clique_scratch
) noexcept nogil
cdef void solve_narrowed(
    Run* run, const Objective* likely, StepCost cost, const Start* start, Candidate* candidate
) noexcept nogil
