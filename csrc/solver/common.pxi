# What the solver has in either precision.

from job cimport INFEASIBLE, OPTIMAL, STOPPED, Settings
from real cimport sqrt
from scopes cimport Scopes
from libc.stdio cimport printf
from libc.stdlib cimport getenv
cdef bint TRACE = getenv("PDGTRACE") != NULL

import os
cdef double X[16]
for _i in range(16):
    X[_i] = float(os.environ.get(f"X{_i}", "0"))

include "../passes.pxi"
include "terms.pxi"
include "problem.pxi"
include "interior.pxi"
