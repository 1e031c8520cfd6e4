from contract cimport Stop
from pdgfast._core.bracket cimport Bracket
from pdgfast._core.regions cimport Regions


cdef Stop bracket_whole(Bracket s, Regions whole, bint alone) except *
