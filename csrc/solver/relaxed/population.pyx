"""A batch of worlds as a distribution of its own, improved by moves and by weights.

Its marginals are counts, so at γ = 0 its score is exact at any width. So is the change when one
variable of one world moves, as

    n · score = Σ count · base + weight (count log count - that of its row).
"""

cimport cython
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from pdgfast._core.energy cimport Energy, Piece, weight_at
from pdgfast._core.worlds cimport CHUNK, entries_of
from scopes cimport Scopes
from splitmix cimport uniform
from uses cimport list_uses
from vecmath cimport vexp, vlog

cdef double PENALTY = 1e6  # times the typical weight: a dead entry's cost, so that worlds leave it
cdef double STIFF = 8  # times the typical weight: what moves take a hard row's to be
cdef double STRIDE = 0.5  # the most by which a step spreads the log weights
cdef double LONGEST_RISE = 1  # of one log weight in a step, or an outlier takes all the weight
cdef double LIGHTEST = -200  # the log of the least weight, as 0 marks an impossible world


cdef inline void shift(Population p, const Use* use, int entry, int change) noexcept nogil:
    cdef const Piece* piece = p.worlds.energy.pieces + use.term
    p.counts[piece.at + entry] += change
    p.row_counts[piece.at + entry // <int>piece.width] += change


cdef inline void add_changes(
    Population p, const Use* use, int entry, int state, int card
) noexcept nogil:
    """What each state would cost in one term, for a world that now has `state` and `entry`.

    A hard row needs a world for each entry, so the first to fill one counts as if p were 1.
    """
    cdef const Piece* piece = p.worlds.energy.pieces + use.term
    cdef const double* base = p.worlds.energy.base + piece.at + entry - state * use.stride
    cdef const int* counts = p.counts + piece.at + entry - state * use.stride
    cdef const int* rows = p.row_counts + piece.at + entry // <int>piece.width
    cdef double dead = PENALTY * p.worlds.energy.scale, weight, gain
    cdef int e, own, at
    for e in range(card):
        if base[e * use.stride] == INFINITY:
            p.changes[e] += dead
            continue
        p.changes[e] += base[e * use.stride]
        own, at = e == state, entry + (e - state) * use.stride
        weight = weight_at(piece, at)
        if not weight:
            continue
        gain = p.gains[counts[e * use.stride] - own]
        if weight == INFINITY:
            weight = STIFF * p.worlds.energy.scale
            if counts[e * use.stride] > own:
                gain -= p.worlds.energy.log_p[piece.source + at]
        if use.row_stride:
            gain -= p.gains[rows[(e - state) * use.row_stride] - own]
        p.changes[e] += weight * gain


cdef inline int best_state(Population p, int card, double noise) noexcept nogil:
    """With Gumbel noise, which draws each state with probability ∝ exp(-change / noise)."""
    cdef double least = INFINITY, change
    cdef int e, best = 0
    for e in range(card):
        least = min(least, p.changes[e])
    cdef double reach = least + 12 * noise  # what lies further has no chance worth a draw
    least = INFINITY
    for e in range(card):
        change = p.changes[e]
        if change <= reach:
            p.n_draws += 1
            change += noise * vlog(1e-300 - vlog(1 - uniform(0, <uint64_t>p.n_draws)))
            if change < least:
                least, best = change, e
    return best


cdef void resample(Worlds w, int* copies) noexcept nogil:
    """Systematically: the worlds that get several copies replace those that get none."""
    cdef Py_ssize_t n = w.n_chunks * CHUNK, n_variables = w.energy.scopes.n_variables
    cdef Py_ssize_t i, v, free = 0
    cdef double due = 0.5
    cdef (int*) source, target
    for i in range(n):
        due += w.weights[i] * n / w.n_possible
        copies[i] = <int>due
        due -= copies[i]
    for i in range(n):
        while copies[i] > 1:
            while free < n and copies[free]:
                free += 1
            if free == n:
                return
            source = w.states + i // CHUNK * CHUNK * n_variables + i % CHUNK
            target = w.states + free // CHUNK * CHUNK * n_variables + free % CHUNK
            for v in range(n_variables):
                target[v * CHUNK] = source[v * CHUNK]
            copies[i], copies[free] = copies[i] - 1, 1


@cython.final
cdef class Population:
    def __cinit__(self, Worlds worlds not None):
        cdef Energy e = worlds.energy
        cdef const Scopes* s = e.scopes
        cdef Arena arena = Arena()
        cdef int n = s.n_variables, i, v, most_uses = 0, most_states = 0
        cdef Py_ssize_t k
        self.worlds, self.arena, self.starts = worlds, arena, arena.ints(n + 1, 0)
        self.uses = list_uses(s, arena, self.starts)
        for i in range(s.starts[s.n_tables]):
            self.uses[i].row_stride = self.uses[i].stride // e.pieces[self.uses[i].term].width
        for v in range(n):
            most_uses = max(most_uses, self.starts[v + 1] - self.starts[v])
            most_states = max(most_states, s.cards[v])
        self.counts, self.row_counts = arena.ints(e.n, 0), arena.ints(e.n, 0)
        self.entries = arena.ints(<Py_ssize_t>most_uses * CHUNK, 0)
        self.changes = <double*>arena.take(most_states, sizeof(double))
        self.gains = <double*>arena.take(worlds.n_chunks * CHUNK + 1, sizeof(double))
        self.aims = <double*>arena.take(worlds.n_chunks * CHUNK, sizeof(double))
        self.kept = <double*>arena.take(worlds.n_chunks * CHUNK, sizeof(double))
        self.copies = arena.ints(worlds.n_chunks * CHUNK, 0)
        for k in range(1, worlds.n_chunks * CHUNK + 1):
            self.gains[k] = (k + 1) * log(k + 1) - k * log(k)

    cdef void renew(self) noexcept nogil:
        """After `score`: copy each world in proportion to its weight, if any has one, and count."""
        cdef const Scopes* s = self.worlds.energy.scopes
        cdef int entries[CHUNK]
        cdef Use use = Use(0, 0, 0)
        cdef Py_ssize_t chunk, b
        cdef int j
        if self.worlds.n_possible:
            resample(self.worlds, self.copies)
        memset(self.counts, 0, self.worlds.energy.n * sizeof(int))
        memset(self.row_counts, 0, self.worlds.energy.n * sizeof(int))
        for j in range(s.n_tables):
            use.term = j
            for chunk in range(self.worlds.n_chunks):
                entries_of(s, j, 0, self.worlds.states + chunk * CHUNK * s.n_variables, entries)
                for b in range(CHUNK):
                    shift(self, &use, entries[b], 1)

    cdef void improve(self, Py_ssize_t chunk, int first, int end, double noise) noexcept nogil:
        """Set some variables of a chunk's worlds to their best states, give or take `noise`."""
        cdef const Scopes* s = self.worlds.energy.scopes
        cdef int* states = self.worlds.states + chunk * CHUNK * s.n_variables
        cdef const Use* uses
        cdef int b, k, n_uses, entry, old, new
        cdef Py_ssize_t v
        for v in range(first, end):
            uses, n_uses = self.uses + self.starts[v], self.starts[v + 1] - self.starts[v]
            for k in range(n_uses):
                entries_of(s, uses[k].term, 0, states, self.entries + k * CHUNK)
            for b in range(CHUNK):
                old = states[v * CHUNK + b]
                memset(self.changes, 0, s.cards[v] * sizeof(double))
                for k in range(n_uses):
                    add_changes(self, uses + k, self.entries[k * CHUNK + b], old, s.cards[v])
                new = states[v * CHUNK + b] = best_state(self, s.cards[v], noise)
                for k in range(n_uses if new != old else 0):
                    entry = self.entries[k * CHUNK + b]
                    shift(self, uses + k, entry, -1)
                    shift(self, uses + k, entry + (new - old) * uses[k].stride, 1)

    cdef double score(self) noexcept nogil:
        """Of the possible worlds, with equal weights and an entropy of 0; ∞ if there are none."""
        memset(self.worlds.counts, 0, self.worlds.energy.n * sizeof(double))
        memset(self.worlds.log_q, 0, self.worlds.n_chunks * CHUNK * sizeof(double))
        self.worlds.n_possible = 0
        self.worlds.screen()
        return self.worlds.own_score()

    cdef double reweigh(self, double step, double momentum) noexcept nogil:
        """After `score`: a step of exponentiated gradient on the weights. Returns the new score.

        `log_q` serves for the weights' logs.
        """
        cdef double top = -INFINITY, mean = 0, squares = 0, moved
        cdef Py_ssize_t i, n = self.worlds.n_chunks * CHUNK
        self.worlds.add_up(self.worlds.costs)
        for i in range(n):
            if self.worlds.weights[i]:
                mean += self.worlds.weights[i] * self.worlds.scores[i]
                squares += self.worlds.weights[i] * self.worlds.scores[i] ** 2
        mean, squares = mean / self.worlds.n_possible, squares / self.worlds.n_possible
        step = min(step, STRIDE / sqrt(max(squares - mean * mean, 1e-300)))
        for i in range(n):
            if self.worlds.weights[i]:
                moved = min(step * (mean - self.worlds.scores[i]), LONGEST_RISE)
                moved += self.worlds.log_q[i]
                self.worlds.log_q[i] = moved + momentum * (moved - self.aims[i])
                self.aims[i] = moved
                top = max(top, self.worlds.log_q[i])
        self.worlds.n_possible = 0
        for i in range(n):
            moved = vexp(max(self.worlds.log_q[i] - top, LIGHTEST))
            self.worlds.weights[i] = moved if self.worlds.weights[i] else 0
            self.worlds.n_possible += self.worlds.weights[i]
        memset(self.worlds.counts, 0, self.worlds.energy.n * sizeof(double))
        self.worlds.count()
        return self.worlds.own_score()

    cdef void keep_weights(self) noexcept nogil:
        memcpy(self.kept, self.worlds.weights, self.worlds.n_chunks * CHUNK * sizeof(double))

    cdef void restore_weights(self) noexcept nogil:
        cdef Py_ssize_t i
        self.worlds.n_possible = 0
        for i in range(self.worlds.n_chunks * CHUNK):
            self.worlds.weights[i] = self.kept[i]
            self.worlds.n_possible += self.kept[i]
