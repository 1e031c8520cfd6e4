"""Simulated annealing of one world under log tables, by drawing one variable at a time."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport uint64_t

from buffers cimport doubles, ints, read_scopes
from pdgfast._core.arena cimport Arena
from scopes cimport Scopes, table_size
from splitmix cimport uniform
from uses cimport Use, list_uses

cnp.import_array()

cdef double REACH = 15  # temperatures below the best state, beyond which another is never drawn


cdef inline int drawn(double* logs, int card, double temperature, double share) noexcept:
    """The state at which the cumulative probability passes `share`."""
    cdef double top = -INFINITY, total = 0
    cdef int e
    for e in range(card):
        top = max(top, logs[e])
    for e in range(card):
        if logs[e] > top - REACH * temperature:
            total += exp((logs[e] - top) / temperature) if logs[e] < top else 1
        logs[e] = total
    for e in range(card - 1):
        if logs[e] > share * total:
            return e
    return card - 1


def anneal(
    network, start, double hot, double cold, Py_ssize_t n_sweeps, uint64_t key, double seconds
):
    """A copy of the world `start` after the sweeps, or those that there is the time for."""
    cdef Arena arena = Arena()
    cdef Scopes s
    read_scopes(&s, arena, network.scopes)
    result = start.copy()
    cdef (int*) world = ints(result, s.n_variables), starts = arena.ints(s.n_variables + 1, 0)
    cdef const Use* uses = list_uses(&s, arena, starts)
    cdef Py_ssize_t* entries = <Py_ssize_t*>arena.take(s.n_tables, sizeof(Py_ssize_t))
    cdef Py_ssize_t size = 0, sweep, at
    cdef int j, k, v, e, move, most_states = 0
    cdef double temperature, deadline = monotonic() + seconds
    for j in range(s.n_tables):
        entries[j], size = size, size + <Py_ssize_t>table_size(&s, j)
    for v in range(s.n_variables):
        if not 0 <= world[v] < s.cards[v]:
            raise ValueError("a state is out of range")
        most_states = max(most_states, s.cards[v])
        for k in range(starts[v], starts[v + 1]):
            entries[uses[k].term] += world[v] * uses[k].stride
    cdef const double* tables = doubles(network.log_tables, size)
    cdef double* logs = <double*>arena.take(most_states, sizeof(double))
    for sweep in range(n_sweeps):
        temperature = hot * exp(log(cold / hot) * (sweep + 1) / n_sweeps)
        for v in range(s.n_variables):
            for e in range(s.cards[v]):
                logs[e] = 0
                for k in range(starts[v], starts[v + 1]):
                    at = entries[uses[k].term] + (e - world[v]) * uses[k].stride
                    logs[e] += tables[at]
            e = drawn(logs, s.cards[v], temperature, uniform(key, sweep * s.n_variables + v))
            move, world[v] = e - world[v], e
            for k in range(starts[v], starts[v + 1] if move else 0):
                entries[uses[k].term] += move * uses[k].stride
        PyErr_CheckSignals()
        if monotonic() > deadline:
            break
    return result
