cimport cython

from pdgfast._core.families cimport Families
from pdgfast._core.bracket cimport Bracket
from pdgfast._core.worlds cimport Estimate


@cython.final
cdef class Found:
    """The best network so far. Its score, or a population's, is the upper bound."""

    cdef Families network
    cdef double margin  # the part of that bound that allows for the noise of samples
    cdef double impossible  # the share of the network's samples that a table rules out
    cdef Families spare  # from early beliefs, as those at the lowest temperatures make poor ones
    cdef Estimate glance  # the spare's, from few samples


cdef bint is_narrow(Bracket s, double gap) noexcept
cdef int glance_at(Bracket s, Found found, Families network) except -1
cdef int bound_above(Bracket s, Found found, double temperature, double room) except -1
