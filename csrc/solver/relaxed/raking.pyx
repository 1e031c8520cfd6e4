"""Weighs a batch of worlds so that it meets the hard rows, by proportional fitting.

Each step is the least change, in relative entropy, that meets one term: it multiplies an entry's
worlds by p / μ(t|s), and a row's by exp(-KL(p ‖ μ(·|s))). That is 0 if an entry has no world.
"""

from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memset

from pdgfast._core.energy cimport Piece, weight_at
from pdgfast._core.worlds cimport CHUNK, entries_of

cdef double MET = 1e-11  # a misfit relative to each entry, as in an exact solve
cdef enum:
    PATIENCE = 30  # rounds in which the misfit must halve


cdef double find_factors(Worlds w, const Piece* piece) noexcept:
    """From the term's counts into its costs. Returns the misfit."""
    cdef const double* log_p = w.energy.log_p + piece.source
    cdef (double*) counts = w.counts + piece.at, factors = w.costs + piece.at
    cdef double misfit = 0, total, divergence
    cdef Py_ssize_t row, i, start
    for row in range(piece.size // piece.width):
        start, total, divergence = row * piece.width, 0, 0
        for i in range(start, start + piece.width):
            total, factors[i] = total + counts[i], 1
        if not total or not weight_at(piece, start):
            continue
        for i in range(start, start + piece.width):
            if log_p[i] > -INFINITY:
                factors[i] = log_p[i] - log(counts[i] / total)
                divergence += exp(log_p[i]) * factors[i] if counts[i] else INFINITY
                misfit = max(misfit, min(fabs(factors[i]), 1))
        for i in range(start, start + piece.width):
            factors[i] = exp(factors[i] - divergence) if divergence < INFINITY else 0
    return misfit


cdef double meet_term(Worlds w, int j) noexcept:
    """Returns its misfit before. If that is small enough, nothing changes."""
    cdef const Piece* piece = w.energy.pieces + j
    cdef int entries[CHUNK]
    cdef Py_ssize_t chunk, b, n_variables = w.energy.scopes.n_variables
    memset(w.counts + piece.at, 0, piece.size * sizeof(double))
    w.count_term(j)
    cdef double misfit = find_factors(w, piece)
    for chunk in range(w.n_chunks if misfit > MET else 0):
        entries_of(w.energy.scopes, j, 0, w.states + chunk * CHUNK * n_variables, entries)
        for b in range(CHUNK):
            if w.weights[chunk * CHUNK + b]:
                w.weights[chunk * CHUNK + b] *= w.costs[piece.at + entries[b]]
    return misfit


cdef bint keep_total(Worlds w) noexcept:
    """False if next to no weight is left."""
    cdef Py_ssize_t i, n = w.n_chunks * CHUNK
    cdef double total = 0
    for i in range(n):
        total += w.weights[i]
    if not 1e-100 < total < INFINITY:
        return False
    for i in range(n):
        w.weights[i] *= w.n_possible / total
    return True


cdef bint fit(Bracket s, Worlds w, Budget budget) except -1:
    cdef double misfit, before = INFINITY
    cdef int j, rounds = 0
    while keep_total(w) and not s.late(budget):
        misfit, rounds = 0, rounds + 1
        for j in range(w.energy.scopes.n_tables):
            if w.energy.pieces[j].weight == INFINITY:
                misfit = max(misfit, meet_term(w, j))
        if misfit <= MET:
            return True
        if rounds % PATIENCE == 0:
            if not misfit < before / 2:
                break
            before = misfit
    return False


cdef bint rake(Bracket s, Worlds w, Budget budget) except -1:
    """After the only batch is counted. `log_q` follows the weights. If it fails, they are all 0."""
    cdef Py_ssize_t i, n = w.n_chunks * CHUNK
    for i in range(n):
        w.log_q[i] -= log(w.weights[i]) if w.weights[i] else 0
    if not fit(s, w, budget):
        memset(w.weights, 0, n * sizeof(double))
        w.n_possible = 0
        return False
    w.sum_log_q = 0
    for i in range(n):
        if w.weights[i]:
            w.log_q[i] += log(w.weights[i])
            w.sum_log_q += w.weights[i] * w.log_q[i]
    memset(w.counts, 0, w.energy.n * sizeof(double))
    w.count()
    return True
