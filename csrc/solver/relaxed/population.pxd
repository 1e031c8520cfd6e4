cimport cython

from pdgfast._core.arena cimport Arena
from pdgfast._core.worlds cimport Worlds
from uses cimport Use


@cython.final
cdef class Population:
    cdef Worlds worlds
    cdef Arena arena
    cdef int* starts  # variable v has uses[starts[v]:starts[v + 1]]
    cdef Use* uses
    cdef int* counts  # per entry
    cdef int* row_counts  # per row, from the term's first entry on
    cdef double* gains  # (k + 1) log(k + 1) - k log k
    cdef int* entries  # per use of one variable, and world of a chunk
    cdef double* changes  # per state
    cdef double* aims  # per world: the log weight that the last step aimed at, before momentum
    cdef double* kept  # per world: a weight to return to
    cdef int* copies  # per world
    cdef double n_draws

    cdef void renew(self) noexcept nogil
    cdef void improve(self, Py_ssize_t chunk, int first, int end, double noise) noexcept nogil
    cdef double score(self) noexcept nogil
    cdef double reweigh(self, double step, double momentum) noexcept nogil
    cdef void keep_weights(self) noexcept nogil
    cdef void restore_weights(self) noexcept nogil
