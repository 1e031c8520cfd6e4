from pdgfast._core.bracket cimport Bracket, Budget
from pdgfast._core.worlds cimport Worlds


cdef bint rake(Bracket s, Worlds w, Budget budget) except -1
