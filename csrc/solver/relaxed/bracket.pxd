# A part being bracketed: what is known so far, and the budget that is left.

cimport cython

from contract cimport Certificate, Task
from pdgfast._core.energy cimport Energy
from pdgfast._core.relaxation cimport Relaxation


cdef struct Budget:  # a phase ends at this time, or when the part has had so many sweeps
    double time, sweeps


@cython.final
cdef class Bracket:
    cdef const Task* task
    cdef Energy energy
    cdef bint distribution  # whether that is the goal
    cdef bint cold  # whether γ is so small beside the weights that it takes cooling to reach
    cdef bint fixed, raked  # whether hard rows are met by a network's tables, or by worlds' weights
    cdef Budget end
    cdef double memory  # bytes for the regions, the network and its samples
    cdef Certificate known
    cdef double sweeps

    cdef Budget share(self, double share) noexcept
    cdef int raise_lower(self, Relaxation f, const double* x) except -1
    cdef bint closed(self) noexcept
    cdef bint over(self, Budget budget) except -1
    cdef bint late(self, Budget budget) except -1


cdef Bracket open_bracket(const Task* task, Energy energy, double share)
