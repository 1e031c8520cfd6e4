from .run cimport Candidate, Run, Start


cdef void descend(
    Run* run, double n_steps, double step_time, Start* start, Candidate* candidate
) noexcept nogil
