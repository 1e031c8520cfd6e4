"""Chooses an order and regions for the memory and the work that a sweep may take.

The order with the smallest tree is seldom the best to split, so several are tried. They eliminate a
conditional's targets before its sources, as far as cycles allow: its message is then nearly flat,
and the network draws the targets from it, and so meets its zeros.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY

from pdgfast._core.arcs cimport weighed_arcs
from pdgfast._core.ascent cimport ASCENT_VECTORS
from pdgfast._core.energy cimport Energy, Piece
from pdgfast._core.order cimport Order, other_sequence
from pdgfast._core.regions cimport split_buckets
from pdgfast._core.bracket cimport Budget
from pdgfast._core.tree cimport BLOCK, MAX_CLIQUE
from scopes cimport Scopes

from pdgfast._core.stated import stated_tables

cdef double LARGEST_REGION = 1 << 26
# Bytes for a term's entry: what walks need, and what else the plan has counted.
cdef double WALK_BYTES = 100, WALK_SAVING = 200
cdef double ORDER_SHARE = 0.05  # of the time that is left, for each choice
cdef double ZERO_SPAN = 10  # typical weights that a dead entry counts for in a term's strength
cdef double MOST_ORDERS = 40, ORDER_VARIABLES = 5e4  # for each choice, and in all those orders


cdef double sweep_work(Regions r, double n_live) noexcept:
    """About the nanoseconds of one step of the ascent, with `n_live` entries of rows in x."""
    return 0.6 * r.link_entries + 2 * r.entries + 25 * (n_live + r.tie_entries) + 200 * r.n_regions


cdef double message_bytes(Regions r) noexcept:
    """With the tree's indices, of which a link has up to a block, and one for each block."""
    cdef double n_links = r.scopes.n_tables + 3 * r.n_regions
    return 8 * r.separator_entries + 4 * min(r.link_entries, BLOCK * n_links) + r.entries / 4


cdef double belief_bytes(Regions r) noexcept:
    return 8 * r.entries + 8 * r.separator_entries


cdef double region_bytes(Regions r) noexcept:
    """Also the beliefs, the ties' vectors, and scratch for the network."""
    return (message_bytes(r) + belief_bytes(r) + 8 * (ASCENT_VECTORS + 6) * r.tie_entries
            + 16 * r.limit)


cdef double walk_memory(Bracket s) noexcept:
    cdef double most = s.task.settings.max_memory - WALK_BYTES * s.energy.n
    return max(s.memory, min(s.memory + WALK_SAVING * s.energy.n, most))


cdef double span(Energy e, const Piece* piece) noexcept:
    cdef double least = INFINITY, most = -INFINITY, zeros = 0
    cdef Py_ssize_t i
    for i in range(piece.at, piece.at + piece.size):
        if e.base[i] < INFINITY:
            least, most = min(least, e.base[i]), max(most, e.base[i])
        else:
            zeros = ZERO_SPAN * e.scale
    return max(most - least, 0) + zeros


cdef int* rank_terms(Energy e, Arena arena) except NULL:
    """Those on the variables with the strongest terms first, so that weak ones are split off."""
    cdef const Scopes* s = e.scopes
    cdef double* strengths = <double*>arena.take(s.n_variables, sizeof(double))
    cdef double* totals = <double*>arena.take(s.n_tables, sizeof(double))
    cdef int* ranks = arena.ints(s.n_tables, 0)
    cdef double own
    cdef int i, j
    for j in range(s.n_tables):
        own = span(e, e.pieces + j)
        for i in range(s.starts[j], s.starts[j + 1]):
            strengths[s.members[i]] += own * own
    for j in range(s.n_tables):
        for i in range(s.starts[j], s.starts[j + 1]):
            totals[j] -= strengths[s.members[i]]
    ranking = np.argsort([totals[j] for j in range(s.n_tables)], kind="stable")
    for i, j in enumerate(ranking.tolist()):
        ranks[j] = i
    return ranks


cdef double excess(Splitter s, Regions r, double work, double n_live) noexcept:
    """Above 1 if the regions take more work, or with their network more memory than there is."""
    cdef double size = region_bytes(r) + NETWORK_BYTES * r.entries
    return max(sweep_work(r, n_live) / max(work, 1), size / s.bracket.memory)


cdef Regions largest(Splitter s, const int* sequence, double limit, double work, double n_live):
    """The largest regions of an order that are not in excess, or None; `limit` is a guess."""
    cdef Regions best = None, tried
    cdef double factor = 0
    limit = max(limit, 2)
    while 1 < limit <= LARGEST_REGION and not s.bracket.late(s.bracket.end):
        tried = split_buckets(s.bracket.energy.scopes, sequence, s.ranks, limit)
        if excess(s, tried, work, n_live) <= 1:
            best = tried
            if factor == 0.5 or not tried.n_ties:
                break
            factor = 2
        elif factor == 2:
            break
        else:
            factor = 0.5
        limit *= factor
    return best


@cython.final
cdef class Splitter:
    def __cinit__(self, Bracket bracket not None):
        cdef Energy e = bracket.energy
        cdef int j, n = e.scopes.n_variables
        self.bracket, self.arena, self.stated = bracket, Arena(), {}
        self.first, self.ranks = bracket.task.part.order.sequence, rank_terms(e, self.arena)
        self.arcs = [] if bracket.task.part.ordered else weighed_arcs(e)
        if self.arcs:
            self.first = other_sequence(self.arena, e.scopes, self.arcs, 0)
        bracket.raked = any(
            [e.pieces[j].beta == INFINITY and e.has_choice(j) for j in range(e.scopes.n_tables)]
        )
        if not bracket.raked or (found := stated_tables(e)) is None:
            return
        drawn_first, self.stated = found
        moved = set(drawn_first)
        others = [self.first[j] for j in range(n) if self.first[j] not in moved]
        cdef int* sequence = self.arena.ints(n, 0)
        for j, v in enumerate(others + drawn_first[::-1]):
            sequence[j] = v
        self.first, bracket.fixed, bracket.raked = sequence, True, False

    cdef Regions smallest(self):
        return split_buckets(self.bracket.energy.scopes, self.first, self.ranks, 1)

    cdef Regions whole(self, double seconds, bint beliefs):
        """The planned tree, if a sweep takes no longer, and its messages or its beliefs fit."""
        cdef const Order* order = &self.bracket.task.part.order
        if order.widest_entries > MAX_CLIQUE:
            return None
        cdef Regions r = split_buckets(
            self.bracket.energy.scopes, order.sequence, self.ranks, order.widest_entries
        )
        cdef double size = message_bytes(r)
        cdef double room = walk_memory(self.bracket) if beliefs else self.bracket.memory
        size += belief_bytes(r) if beliefs else 0
        return r if size <= room and 1e-9 * sweep_work(r, 0) <= seconds else None

    cdef Regions choose(self, Regions now, double work, double n_live):
        """The planned tree if it is not in excess, else the regions that have the fewest ties."""
        cdef const Order* order = &self.bracket.task.part.order
        cdef Regions tried, best
        cdef const int* sequence
        cdef int _
        if order.widest_entries <= LARGEST_REGION and not self.stated:
            best = split_buckets(now.scopes, order.sequence, self.ranks, order.widest_entries)
            if excess(self, best, work, n_live) <= 1:
                return best
        cdef Budget budget = self.bracket.share(ORDER_SHARE)
        best = largest(self, now.sequence, now.limit, work, n_live)
        if best is None or self.bracket.task.part.ordered or self.stated:
            return now if best is None else best
        cdef double n_orders = min(MOST_ORDERS, 1 + ORDER_VARIABLES / now.scopes.n_variables)
        for _ in range(<int>n_orders if best.n_ties else 0):
            self.n_orders += 1
            sequence = other_sequence(self.arena, now.scopes, self.arcs, self.n_orders)
            tried = largest(self, sequence, best.limit, work, n_live)
            if tried is not None and tried.n_ties < best.n_ties:
                best = tried
            if not best.n_ties or self.bracket.late(budget):
                break
        return best
