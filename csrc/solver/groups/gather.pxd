cimport cython

from contract cimport MAX_MODELS, Constant, Group, Method, Result, SolveGroup
from pdgfast._core.driver cimport Worker
from pdgfast._core.objective cimport Objective
from pdgfast._core.stack cimport Stack


cdef enum Offer:
    TAKEN, REFUSED
    UNLIKE  # those that are waiting, so it can be taken once they are solved


@cython.final
cdef class Gathering:
    cdef Worker worker
    cdef SolveGroup solve_group
    cdef int room
    cdef Group group
    cdef Stack stack
    cdef Objective first
    cdef Constant constants[MAX_MODELS]
    cdef Result* results  # per model and part

    cdef Offer offer(self) noexcept nogil
    cdef int solve(self) noexcept nogil
    cdef Result result(self, int k) noexcept nogil


cdef Method gathering_method(Worker worker) noexcept
