cimport cython

from pdgfast._core.arena cimport Arena
from pdgfast._core.regions cimport Regions
from pdgfast._core.bracket cimport Bracket

cdef enum:
    NETWORK_BYTES = 12  # per entry of the network, with the scratch that makes it


@cython.final
cdef class Splitter:
    cdef Bracket bracket
    cdef Arena arena
    cdef const int* first  # the order of the smallest regions
    cdef int* ranks  # per term: of those of one size, the lowest is placed first
    cdef list arcs  # (source, target): an order eliminates the target first
    cdef int n_orders
    cdef dict stated  # the tables that the network must have, to meet the hard rows

    cdef Regions smallest(self)
    cdef Regions whole(self, double seconds, bint beliefs)
    cdef Regions choose(self, Regions now, double work, double n_live)


cdef double sweep_work(Regions r, double n_live) noexcept
cdef double region_bytes(Regions r) noexcept
