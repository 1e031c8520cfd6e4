"""Estimates the score of a network, given that its world is possible, from samples.

The entropy's estimate has no bias. The rest is taken at the samples' own marginals, and as it is
convex in them, it errs upwards on average. The margin is for the noise.

That error is about the tables' entries over twice the samples. Smooth counts leave little of it,
but they are right only for a network that draws no impossible world.
"""

cimport cython
from cython.parallel cimport prange
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memset

from scopes cimport table_size
from splitmix cimport uniform
from vecmath cimport hot, vexp

cdef double SIGMAS = 5  # standard errors in the margin
cdef double FEWEST = 64  # possible worlds from which an error can be estimated
cdef uint64_t KEY = 0x5DEECE66D  # any fixed stream will do


cdef inline int* chunk_of(Worlds w, Py_ssize_t chunk) noexcept nogil:
    return w.states + chunk * CHUNK * w.energy.scopes.n_variables


cdef hot draw_chunk(Worlds w, Py_ssize_t chunk) noexcept nogil:
    cdef const Scopes* s = &w.network.scopes
    cdef const double* table = w.network.logs
    cdef int* states = chunk_of(w, chunk)
    cdef int columns[CHUNK]
    cdef int drawn[CHUNK]
    cdef double left[CHUNK]
    cdef double logs[CHUNK]
    cdef double log_q[CHUNK]
    cdef double p
    cdef uint64_t first = (w.n_drawn + chunk * CHUNK) * s.n_tables
    cdef int b, e, j, width
    cdef Py_ssize_t v
    for b in range(CHUNK):
        log_q[b] = 0
    for j in range(s.n_tables):
        v = s.members[s.starts[j]]
        width = <int>table_size(s, j) // s.cards[v]
        entries_of(s, j, 1, states, columns)
        for b in range(CHUNK):
            left[b], drawn[b] = uniform(KEY, first + j * CHUNK + b), 0
        for e in range(s.cards[v]):
            for b in range(CHUNK):
                logs[b] = table[e * width + columns[b]]
            for b in range(CHUNK):
                p = vexp(logs[b])
                drawn[b] = e if (p > 0) & (left[b] >= 0) else drawn[b]
                left[b] -= p
        for b in range(CHUNK):
            states[v * CHUNK + b] = drawn[b]
            log_q[b] += table[drawn[b] * width + columns[b]]
        table += width * s.cards[v]
    for b in range(CHUNK):
        w.log_q[chunk * CHUNK + b] = log_q[b]


cdef hot add_up_chunk(Worlds w, Py_ssize_t chunk, const double* costs) noexcept nogil:
    cdef double* scores = w.scores + chunk * CHUNK
    cdef const double* table
    cdef int entries[CHUNK]
    cdef int b, j
    for b in range(CHUNK):
        scores[b] = 0
    for j in range(w.energy.scopes.n_tables):
        table = costs + w.energy.pieces[j].at
        entries_of(w.energy.scopes, j, 0, chunk_of(w, chunk), entries)
        for b in range(CHUNK):
            scores[b] += table[entries[b]]


cdef hot count_table(Worlds w, int j) noexcept nogil:
    cdef double* counts = w.counts + w.energy.pieces[j].at
    cdef int entries[CHUNK]
    cdef Py_ssize_t chunk, b
    for chunk in range(w.n_chunks):
        entries_of(w.energy.scopes, j, 0, chunk_of(w, chunk), entries)
        for b in range(CHUNK):
            counts[entries[b]] += w.weights[chunk * CHUNK + b]


cdef hot smooth_table(Worlds w, int j, bint scores) noexcept nogil:
    """Add to term j's smooth counts, or else its expected cost to each world's score."""
    cdef const Scopes* s = &w.network.scopes
    cdef const Last* last = w.lasts + j
    cdef Py_ssize_t chunk, b, e, at = w.energy.pieces[j].at, v = s.members[s.starts[last.family]]
    cdef Py_ssize_t width = <Py_ssize_t>table_size(s, last.family) // s.cards[v]
    cdef int entries[CHUNK]
    cdef int columns[CHUNK]
    cdef double p[CHUNK]
    for chunk in range(w.n_chunks):
        entries_of(w.energy.scopes, j, 0, chunk_of(w, chunk), entries)
        entries_of(s, last.family, 1, chunk_of(w, chunk), columns)
        for b in range(CHUNK):
            entries[b] -= chunk_of(w, chunk)[v * CHUNK + b] * last.stride
        for e in range(s.cards[v]):
            for b in range(CHUNK):
                p[b] = last.logs[e * width + columns[b]]
            for b in range(CHUNK):
                p[b] = vexp(p[b])
            if scores:
                for b in range(CHUNK):
                    w.scores[chunk * CHUNK + b] += p[b] * w.costs[at + e * last.stride + entries[b]]
            else:
                for b in range(CHUNK):
                    w.smooth[at + e * last.stride + entries[b]] += p[b]
    for e in range(at, at + w.energy.pieces[j].size):
        w.smooth[e] = w.smooth[e] if w.energy.base[e] < INFINITY else 0


@cython.final
cdef class Worlds:
    def __cinit__(self, Energy energy not None, Families network not None, double n, int n_threads):
        self.energy, self.network, self.arena = energy, network, Arena()
        self.n_chunks, self.n_threads = max(<int>(n / CHUNK), 1), n_threads
        cdef Py_ssize_t size = self.n_chunks * CHUNK
        self.has_dead = energy.n_live(0, energy.n) < energy.n
        self.states = self.arena.ints(size * energy.scopes.n_variables, 0)
        self.weights = <double*>self.arena.take(size, sizeof(double))
        self.log_q = <double*>self.arena.take(2 * size + 2 * energy.n, sizeof(double))
        self.scores, self.counts = self.log_q + size, self.log_q + 2 * size
        self.costs = self.counts + energy.n

    cdef int count_smoothly(self) except -1:
        """Before the first batch: keep `smooth`, until a world is impossible."""
        cdef (const Scopes*) s = self.energy.scopes, net = &self.network.scopes
        cdef Last* own = <Last*>self.arena.take(s.n_variables, sizeof(Last))
        cdef const double* logs = self.network.logs
        cdef int i, j, v, stride
        self.smooth = <double*>self.arena.take(self.energy.n, sizeof(double))
        self.lasts = <Last*>self.arena.take(s.n_tables, sizeof(Last))
        for j in range(net.n_tables):
            own[net.members[net.starts[j]]] = Last(j, 0, logs)
            logs += <Py_ssize_t>table_size(net, j)
        for j in range(s.n_tables):
            self.lasts[j].family, stride = -1, 1
            for i in range(s.starts[j + 1] - 1, s.starts[j] - 1, -1):
                v = s.members[i]
                if own[v].family > self.lasts[j].family:
                    self.lasts[j] = Last(own[v].family, stride, own[v].logs)
                stride *= s.cards[v]
        return 0

    cdef void draw(self) noexcept nogil:
        """Replace the batch by a new one."""
        cdef Py_ssize_t chunk
        for chunk in prange(self.n_chunks, num_threads=self.n_threads, schedule="static"):
            draw_chunk(self, chunk)
        self.n_drawn += self.n_chunks * CHUNK

    cdef void screen(self) noexcept nogil:
        """Give each possible world of the batch the weight 1, and add it to the sums."""
        cdef Py_ssize_t i
        if self.has_dead:
            self.add_up(self.energy.base)
        for i in range(self.n_chunks * CHUNK):
            self.weights[i] = not self.has_dead or self.scores[i] < INFINITY
            self.n_possible += self.weights[i]
            self.sum_log_q += self.log_q[i] if self.weights[i] else 0
        self.count()
        if self.smooth == NULL or self.n_possible < self.n_drawn:
            self.smooth = NULL
            return
        for i in prange(self.energy.scopes.n_tables, num_threads=self.n_threads, schedule="static"):
            smooth_table(self, i, False)

    cdef void count(self) noexcept nogil:
        """Add the worlds' weights to `counts`."""
        cdef int j
        for j in prange(self.energy.scopes.n_tables, num_threads=self.n_threads, schedule="static"):
            count_table(self, j)

    cdef void count_term(self, int j) noexcept nogil:
        count_table(self, j)

    cdef void add_up(self, const double* costs) noexcept nogil:
        """scores = each world's sum of `costs`."""
        cdef Py_ssize_t chunk
        for chunk in prange(self.n_chunks, num_threads=self.n_threads, schedule="static"):
            add_up_chunk(self, chunk, costs)

    cdef double own_score(self) noexcept nogil:
        """Of the counted worlds as a distribution, without its entropy and rounded up."""
        cdef double rounding = DBL_EPSILON * (self.energy.n + self.n_drawn) * self.energy.magnitude
        if not self.n_possible:
            return INFINITY
        return self.energy.expected(self.counts, self.costs) / self.n_possible + rounding

    cdef Estimate estimate(self, bint smooth) noexcept nogil:
        """The spread is that of each world's share in the score, within the last batch."""
        cdef double gamma = self.energy.gamma, n = self.n_possible, kept = n / self.n_drawn
        cdef double score, total = 0, mean = 0, squares = 0, variance = 0, last
        cdef Py_ssize_t i
        score = self.energy.expected(self.smooth if smooth else self.counts, self.costs)
        score = (score + gamma * self.sum_log_q) / n
        if smooth:
            memset(self.scores, 0, self.n_chunks * CHUNK * sizeof(double))
            for i in range(self.energy.scopes.n_tables):
                smooth_table(self, i, True)
        else:
            self.add_up(self.costs)
        for i in range(self.n_chunks * CHUNK):
            if self.weights[i]:
                self.scores[i] += gamma * self.log_q[i]
                total, squares = total + self.weights[i], squares + self.weights[i] ** 2
                mean += self.weights[i] * self.scores[i]
        for i in range(self.n_chunks * CHUNK):
            if self.weights[i]:
                variance += (self.weights[i] * (self.scores[i] - mean / total)) ** 2
        last, n = total * total / squares, n * total / squares  # as effective numbers
        if not (last >= 2 and n >= FEWEST):
            return Estimate(INFINITY, 0, 1 - kept, self.n_drawn)
        variance = variance / squares * last / (last - 1) + gamma * gamma * (1 - kept)
        cdef double unseen = (self.energy.magnitude / self.energy.scopes.n_tables + gamma) / n
        if last < FEWEST:
            variance *= FEWEST / last  # as it is itself uncertain
        cdef double margin = SIGMAS * (sqrt(variance / n) + unseen)
        return Estimate(score - gamma * log(kept), margin, 1 - kept, self.n_drawn)
