cimport cython
from libc.stdint cimport uint64_t

from pdgfast._core.arena cimport Arena
from pdgfast._core.energy cimport Energy
from pdgfast._core.families cimport Families
from scopes cimport Scopes

cdef enum:
    CHUNK = 128  # worlds that are worked on together


cdef struct Estimate:
    double score
    double margin  # by which sampling may have left it too low
    double impossible  # the share of the worlds that a table rules out
    double n  # worlds drawn


cdef struct Last:  # the variable of a term that is drawn last
    int family, stride  # its table in the network, and its stride in the term
    const double* logs


@cython.final
cdef class Worlds:
    """A batch of worlds drawn from a network, and the sums over all batches so far."""

    cdef Energy energy
    cdef Families network
    cdef Arena arena
    cdef int n_chunks, n_threads
    cdef bint has_dead
    cdef int* states  # by chunk, then variable
    cdef double* weights  # per world; 0 if it is impossible
    cdef double* log_q
    cdef double* scores
    cdef double* counts  # per entry, of the possible worlds
    cdef double* smooth  # NULL, or counts in which each term's last variable has its conditional
    cdef Last* lasts  # per term
    cdef double* costs
    cdef uint64_t n_drawn
    cdef double n_possible, sum_log_q

    cdef int count_smoothly(self) except -1
    cdef void draw(self) noexcept nogil
    cdef void screen(self) noexcept nogil
    cdef void count(self) noexcept nogil
    cdef void count_term(self, int j) noexcept nogil
    cdef void add_up(self, const double* costs) noexcept nogil
    cdef double own_score(self) noexcept nogil
    cdef Estimate estimate(self, bint smooth) noexcept nogil


cdef inline const int* entries_of(
    const Scopes* s, int j, int skipped, const int* states, int* entries
) noexcept nogil:
    """For a chunk of worlds, their entries of table j, without its first `skipped` variables."""
    cdef const int* own
    cdef int b, i, card
    for b in range(CHUNK):
        entries[b] = 0
    for i in range(s.starts[j] + skipped, s.starts[j + 1]):
        own, card = states + <Py_ssize_t>s.members[i] * CHUNK, s.cards[s.members[i]]
        for b in range(CHUNK):
            entries[b] = entries[b] * card + own[b]
    return entries
