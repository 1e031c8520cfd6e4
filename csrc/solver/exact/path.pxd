from real cimport real

from .fronts cimport StepCost
from .interior cimport Interior
from .run cimport Candidate, Run, Start


cdef StepCost cheapest_step(const Run* run) noexcept nogil
cdef bint open_path(
    Interior* w, Run* run, const Start* start, real g, StepCost cost
) noexcept nogil
cdef bint follow_path(Interior* w, Run* run, Candidate* candidate) noexcept nogil
cdef real variation(const Interior* w) noexcept nogil
cdef void write_logs(Interior* w, const real* logs, real* out) noexcept nogil
cdef bint solve_by_interior(
    Run* run, const Start* start, StepCost cost, Candidate* candidate
) noexcept nogil
