cimport cython

from contract cimport Handover, Job, Result, Stop, Task
from pdgfast._core.arena cimport Arena
from pdgfast._core.monitor cimport Watch
from pdgfast._core.plan cimport Wiring
from pdgfast._core.stack cimport Stack
from pdgfast._core.terms cimport Terms


@cython.final
cdef class Worker:
    cdef Wiring wiring
    cdef Watch watch
    cdef Arena arena
    cdef Stack stack
    cdef Terms terms
    cdef Job job
    cdef Handover* handovers  # per part
    cdef int* chosen  # parts to solve in more precision
    cdef double idef
    cdef list approximations  # what the relaxed engine has found, part by part

    cdef Result solve(self) noexcept nogil
    cdef Result solve_part(self, int k, double later) noexcept nogil
    cdef Result bracket_part(self, const Task* task) noexcept nogil
    cdef Stop solve_parts(self, int count) noexcept nogil
    cdef Result refine(self, Result whole) noexcept nogil


cdef Result add_up(const Job* job) noexcept nogil
cdef int status_of(Stop stop) noexcept nogil
