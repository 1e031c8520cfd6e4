"""Walking a network from parents to children: samples, and the best world.

Each scope is (child, *parents). A variable with no table keeps its entry in `states`.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pdgfast._core.arena cimport Arena
from buffers cimport doubles, ints, new_array, read_scopes
from scopes cimport Scopes, table_size
from splitmix cimport uniform
from threads cimport thread_number
from vecmath cimport hot, vexp

cnp.import_array()

cdef extern from "lanes.h" nogil:
    void keep_loop "pdg_keep_loop"()

cdef enum:
    BLOCK = 128  # samples drawn together, one variable at a time
    MAX_SCAN = 16  # more states are searched by bisection


cdef const double* read_network(Scopes* scopes, Arena arena, network, states) except NULL:
    """Check that every walk stays within the tables, and return them."""
    read_scopes(scopes, arena, network[0])
    cdef const int* fixed = ints(states, scopes.n_variables)
    cdef double size = 0
    cdef int j
    for j in range(scopes.n_variables):
        if not 0 <= fixed[j] < scopes.cards[j]:
            raise ValueError("a state is out of range")
    for j in range(scopes.n_tables):
        if scopes.starts[j] == scopes.starts[j + 1] or table_size(scopes, j) >= 2.0 ** 31:
            raise ValueError("a table needs a child, and fewer than 2^31 entries")
        size += table_size(scopes, j)
    return doubles(network[1], <Py_ssize_t>size)


def best_world(network, states):
    """A copy of `states` in which each child has the first best state for its parents."""
    cdef Arena arena = Arena()
    cdef Scopes s
    cdef const double* table = read_network(&s, arena, network, states)
    result = states.copy()
    cdef int* world = ints(result, s.n_variables)
    cdef Py_ssize_t column, width
    cdef int i, j, child, best
    for j in range(s.n_tables):
        child, column, width, best = s.members[s.starts[j]], 0, 1, 0
        for i in range(s.starts[j] + 1, s.starts[j + 1]):
            column = column * s.cards[s.members[i]] + world[s.members[i]]
            width *= s.cards[s.members[i]]
        for i in range(1, s.cards[child]):
            if table[i * width + column] > table[best * width + column]:
                best = i
        world[child] = best
        table += s.cards[child] * width
    return result


cdef hot accumulate(const Scopes* s, const double* logs, double* sums) noexcept nogil:
    """sums = P(child ≤ state | parents): exactly 1 from the last possible state on."""
    cdef Py_ssize_t i, size, width, row
    cdef int j
    for j in range(s.n_tables):
        size = <Py_ssize_t>table_size(s, j)
        width = size // s.cards[s.members[s.starts[j]]]
        for i in range(size):
            sums[i] = vexp(logs[i])
        for i in range(width, size):
            sums[i] += sums[i - width]
        for row in range(size // width):
            for i in range(width):
                sums[row * width + i] /= sums[size - width + i]
        logs += size
        sums += size


cdef inline int bisect(const double* sums, int card, int width, double u) noexcept nogil:
    """The number of states whose sum is at most u."""
    cdef int low = 0, half
    while card > 1:
        half = card // 2
        low += half if sums[(low + half - 1) * width] <= u else 0
        card -= half
    return low


cdef inline void transpose(const int* worlds, Py_ssize_t n, int count, int* out) noexcept nogil:
    """Write `count` samples of n variables, with four variables to a store."""
    cdef int four[4]
    cdef Py_ssize_t b, k, v, _
    for b in range(count):
        v = 0
        for _ in range(n // 4):
            keep_loop()
            for k in range(4):
                four[k] = worlds[(v + k) * BLOCK + b]
            memcpy(out + v, four, sizeof(four))
            v += 4
        for k in range(n % 4):
            out[v + k] = worlds[(v + k) * BLOCK + b]
        out += n


cdef hot draw_block(
    const Scopes* s, const double* sums, uint64_t key, uint64_t first, int count,
    int* worlds, int* out,
) noexcept nogil:
    """`worlds` is scratch with a row per variable, and `out` gets a row per sample."""
    cdef int columns[BLOCK]
    cdef int drawn[BLOCK]
    cdef double u[BLOCK]
    cdef int b, i, j, card, width
    cdef Py_ssize_t v
    for j in range(s.n_tables):
        width = 1
        for b in range(count):
            columns[b] = drawn[b] = 0
            u[b] = uniform(key, (first + b) * s.n_tables + j)
        for i in range(s.starts[j] + 1, s.starts[j + 1]):
            v = s.members[i]
            card = s.cards[v]
            width *= card
            for b in range(count):
                columns[b] = columns[b] * card + worlds[v * BLOCK + b]
        v = s.members[s.starts[j]]
        card = s.cards[v]
        if card > MAX_SCAN:
            for b in range(count):
                drawn[b] = bisect(sums + columns[b], card, width, u[b])
        else:
            for i in range(card - 1):
                for b in range(count):
                    drawn[b] += (sums + i * width)[columns[b]] <= u[b]
        for b in range(count):
            worlds[v * BLOCK + b] = drawn[b]
        sums += card * width
    transpose(worlds, s.n_variables, count, out)


def draw(network, states, out, uint64_t key, int n_threads):
    """Fill each row of `out` with a sample, which depends on `key` and the row's number alone."""
    cdef Arena arena = Arena()
    cdef Scopes s
    cdef const double* logs = read_network(&s, arena, network, states)
    cdef const int* fixed = ints(states, s.n_variables)
    cdef Py_ssize_t n = len(out), room = <Py_ssize_t>s.n_variables * BLOCK, i, start, stop
    cdef Py_ssize_t n_blocks = (n + BLOCK - 1) // BLOCK
    cdef int* rows = ints(out, n * s.n_variables)
    n_threads = max(1, min(n_threads, n_blocks * room >> 20))  # a thread needs a millisecond
    cdef int* worlds = arena.ints(room * n_threads, 0)
    cdef cnp.ndarray table = new_array(cnp.NPY_FLOAT64, len(network[1]))
    cdef double* sums = <double*>cnp.PyArray_DATA(table)
    cdef Py_ssize_t stretch = n_threads * (1 + (1 << 23) // (room + 1))  # blocks in about 30 ms
    with nogil:
        accumulate(&s, logs, sums)
        for i in range(room * n_threads):
            worlds[i] = fixed[i // BLOCK % s.n_variables]
    start = 0
    while start < n_blocks:
        stop = min(start + stretch, n_blocks)
        for i in prange(start, stop, nogil=True, num_threads=n_threads):
            draw_block(&s, sums, key, i * BLOCK, min(n - i * BLOCK, <Py_ssize_t>BLOCK),
                       worlds + room * thread_number(), rows + i * room)
        start = stop
        PyErr_CheckSignals()
