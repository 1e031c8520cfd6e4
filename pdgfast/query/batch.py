"""Batches of integer records against tables of log factors: which tree each record runs on.

A record that needs no sum is looked up. In a wide network the kernel plans for each of the others.
Else they share the tree of all the tables, cut down to the variables that some record leaves open.
If that is still wide, the records with the same missing cells get a cut of their own, as do those
that the kernel could not plan for. Cutting changes no bit, and a record's other choices depend on
that record alone, so no result depends on the rest of the batch. A large batch is first swept with
the cut that a sample needs, and the records that this does not suit are then done as above.

Counts are sums over the batch, and so may take whichever way is fastest for it: the shared cut, a
cut for many records with the same missing cells, or a plan for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pdgfast._core.products import Products
from pdgfast._core.records import RecordBatch, ScaledFactors, sliced_size
from pdgfast._core.tree import EliminationTree
from pdgfast.arrays import Floats, Ints, int32
from pdgfast.errors import InputError
from pdgfast.model import Variables
from pdgfast.model.packed import Scopes
from pdgfast.model.records import Positions, check_positions
from pdgfast.plan.budget import RECORDS_GRANT, check_tree, threads_that_fit
from pdgfast.resources import memory_budget, thread_count

DROPPED, CLAMPED, FREE = range(3)  # the roles that the kernel gives to variables
SHARED_ENTRIES = 1 << 18  # past this, a sweep costs a record more than a plan of its own
NARROW_ENTRIES = 16  # per variable: a tree within this is shared, however long it is
PLAN_BYTES = 24 << 20  # for kept steps, or one record's plan: a larger one repays a good tree
ONE_TREE_ENTRIES = 1 << 26  # past this, a cut of the whole tree is far wider than a new tree
EFFORT = 1000  # of the search for the one tree, which many records will use
SPLIT_GROWTH = 4  # how far targets may widen a record's tree before they are taken in halves
LEAST_BYTES = 4  # per clique entry: a tree that fails this is not even planned
SAMPLE = 256  # records from which the roles of a large batch are guessed
GUESS_FROM = 1 << 13  # records; a survey of fewer costs less than the guess
GUESS_SUMS = 0.9  # the share of the sample that must need a sum, as the others are done twice
MANY_ALIKE = 16  # records with the same missing cells, for which counts get a tree
PATTERN_CELLS = 1 << 24  # cells sorted by pattern at a time


class Expectations(NamedTuple):
    """`counts` has one entry per table entry, and `log_partitions` one per record."""

    counts: Floats
    log_partition: float
    log_partitions: Floats


class Tables:
    """The scopes of some tables, with the tree that records share. `variables` names the axes."""

    def __init__(
        self,
        variables: Variables,
        scopes: Scopes,
        network: bool = False,
        max_memory: float | None = None,
        densities: Floats | None = None,
    ) -> None:
        self.variables, self.scopes, self.network = variables, scopes, network
        self.max_memory, self._densities = max_memory, densities
        self._shared_entries = max(SHARED_ENTRIES, NARROW_ENTRIES * len(variables))
        self._room = int(min(PLAN_BYTES, max(RECORDS_GRANT, max_memory or memory_budget()) / 2))

    @cached_property
    def tree(self) -> EliminationTree | None:
        """The tree of all the tables, unless it is too wide to be of use."""
        tree = EliminationTree(self.scopes, effort=EFFORT)
        return tree if tree.entries <= ONE_TREE_ENTRIES else None

    @cached_property
    def _products(self) -> Products:
        assert self.tree is not None
        return Products(self.tree, EFFORT, self._densities)

    @cached_property
    def _products_with_lookups(self) -> Products:
        assert self.tree is not None
        return Products(self.tree, EFFORT, self._densities, look_up=True)

    def cut(self, roles: Ints) -> tuple[EliminationTree, float, list[int]]:
        """A tree for these roles, the entries of its cliques, and the widest's variables."""
        if self.tree is not None:
            return self.tree, *sliced_size(self.tree, roles)
        cards, starts, members = self.scopes
        if self.network:
            sizes, kept = np.diff(starts), roles[members[starts[:-1]]] != DROPPED
            starts, members = int32(np.r_[0, np.cumsum(sizes * kept)]), members[kept.repeat(sizes)]
        tree = EliminationTree((int32(np.where(roles == FREE, cards, 1)), starts, members))
        return tree, tree.entries, tree.widest

    def run(
        self,
        batch: RecordBatch,
        records: Positions,
        targets: Sequence[int] = (),
        n_threads: int | None = None,
    ) -> None:
        """Fill in the outputs of `batch`, which holds `records`."""
        n_threads = thread_count(n_threads)
        rows = self._run_guessed(batch, records, targets, n_threads)
        if rows is not None and not len(rows):
            return
        left, roles = self._survey(batch, records, rows, targets, n_threads)
        if not (n_left := np.count_nonzero(left)):
            return
        if n_left < len(left):
            rows = np.flatnonzero(left) if rows is None else rows[left]
        if self._is_wide:
            left = self._each_alone(batch, rows, targets, n_threads)
            if not left.any():
                return
            rows = np.flatnonzero(left) if rows is None else rows[left]
            roles = self._survey(batch, records, rows, targets, n_threads)[1]
        # A new tree would depend on the batch, unless it is one record's own.
        if self.tree is not None or not self.network:
            tree, entries, widest = self.cut(roles)
            if entries <= self._shared_entries:
                self._sweep(batch, tree, entries, widest, roles, rows, targets, n_threads)
                return
        rows = np.arange(len(records)) if rows is None else rows
        if not self.network:  # a tree repays its planning only for many records
            rare = [some for some in _by_pattern(records, rows) if len(some) < MANY_ALIKE]
            tried = np.sort(np.concatenate([rows[:0], *rare]))
            rows = np.setdiff1d(rows, tried[~self._each_alone(batch, tried, targets, n_threads)])
        for alike in _by_pattern(records, rows):
            self._run_alike(batch, records, alike, targets, n_threads)

    @property
    def _is_wide(self) -> bool:
        """Whether each record is first tried with a plan of its own."""
        return self.network and (self.tree is None or self.tree.entries > self._shared_entries)

    def _each_alone(
        self, batch: RecordBatch, rows: Positions | None, targets: Sequence[int], n_threads: int
    ) -> Any:
        fitting = partial(threads_that_fit, n_threads, max_memory=self.max_memory)
        return batch.each_alone(rows, targets, self._room, fitting)

    def _run_guessed(
        self, batch: RecordBatch, records: Positions, targets: Sequence[int], n_threads: int
    ) -> Positions | None:
        """Sweep with the roles of a sample, to read a large batch only once: the rows left over."""
        if len(records) < GUESS_FROM or not self.network:
            return None
        sample = np.linspace(0, len(records) - 1, SAMPLE).astype(np.intp)
        left, roles = self._survey(batch, records, sample, targets, 1)
        if left.mean() < GUESS_SUMS or self.tree is None or self._is_wide:
            return None
        tree, entries, widest = self.cut(roles)
        if entries > self._shared_entries:
            return None
        misfits = np.empty(len(records), np.bool_)
        self._sweep(batch, tree, entries, widest, roles, None, targets, n_threads, misfits)
        return np.flatnonzero(misfits)

    def _run_alike(
        self,
        batch: RecordBatch,
        records: Positions,
        rows: Positions,
        targets: Sequence[int],
        n_threads: int,
    ) -> None:
        """Answer records that lack the same cells. A target is never clamped, so many are split."""

        def roles_for(some: Sequence[int]) -> Ints:
            return self._survey(batch, records, rows[:1], some, 1, look_up=False)[1]

        limit = None
        waiting = [targets]
        while waiting:
            some = waiting.pop()
            roles = roles_for(some)
            tree, entries, widest = self.cut(roles)
            if len(some) > 1 and entries > self._shared_entries:
                limit = limit or SPLIT_GROWTH * self.cut(roles_for(()))[1]
                if entries > limit:
                    waiting += some[: len(some) // 2], some[len(some) // 2 :]
                    continue
            self._sweep(batch, tree, entries, widest, roles, rows, some, n_threads)

    def _survey(
        self,
        batch: RecordBatch,
        records: Positions,
        rows: Positions | None,
        targets: Sequence[int],
        n_threads: int,
        look_up: bool = True,
    ) -> tuple[Any, Ints]:
        found = batch.survey(rows, targets, look_up, n_threads)
        if found is None:
            check_positions(self.variables, records)
            raise InputError("the records changed while they were read")
        return found

    def _sweep(
        self,
        batch: RecordBatch,
        tree: EliminationTree,
        entries: float,
        widest: list[int],
        roles: Ints,
        rows: Positions | None,
        targets: Sequence[int],
        n_threads: int,
        misfits: Any = None,
    ) -> None:
        job = f"summing out the missing cells of row {0 if rows is None else rows[0]}"

        def named() -> list[str]:
            names = list(self.variables)
            return [names[v] for v in widest]

        def threads_for(size: float) -> int:
            check_tree(job, size, named, self.variables, self.max_memory, RECORDS_GRANT)
            return threads_that_fit(n_threads, size, self.max_memory)

        threads_for(1 + LEAST_BYTES * entries)
        if tree is not self.tree:
            products = Products(tree)
        elif self.network and not targets and not batch.soft:
            products = self._products_with_lookups
        else:
            products = self._products
        narrow = entries > self._shared_entries
        batch.sweep(products, roles, rows, targets, narrow, self._room, threads_for, misfits)


def _by_pattern(records: Positions, rows: Positions) -> Iterator[Positions]:
    """The rows, in groups that lack the same cells."""
    step = max(1, PATTERN_CELLS // records.shape[1])
    for first in range(0, len(rows), step):
        some = rows[first : first + step]
        bits = np.ascontiguousarray(np.packbits(records[some] < 0, axis=1))
        patterns = bits.view(f"V{bits.shape[1]}").ravel()
        order = np.argsort(patterns, kind="stable")
        patterns = patterns[order]
        yield from np.split(some[order], np.flatnonzero(patterns[1:] != patterns[:-1]) + 1)


def expected_counts(
    tables: Tables,
    log_tables: Floats,
    records: Positions,
    weights: Floats | None = None,
    n_threads: int | None = None,
) -> Expectations:
    """The E step for the factors φ = exp(log_tables), laid end to end with `tables.scopes`.

        Z_r    = Σ_w Π φ(w), over the worlds w that agree with record r
        counts = Σ_r weight_r · P(entry | record r),    log_partition = Σ_r weight_r · log Z_r

    The factors need not be normalised, and may be 0. A record with Z_r = 0 adds no counts. Sums
    are taken in a fixed order, whatever the number of threads. Keep `Tables(variables, scopes)`
    from one iteration to the next, as it holds the tree. `records` come from `encode`.
    """
    if tables.network:
        raise InputError("expected counts need Tables(..., network=False)")
    if not (log_tables < np.inf).all():
        raise InputError("a log factor is NaN or +inf")
    if weights is not None:
        weights = np.ascontiguousarray(weights, np.float64)
        if weights.shape != (len(records),) or not ((weights >= 0) & (weights < np.inf)).all():
            raise InputError(f"weights must be {len(records)} finite numbers, none negative")
    counts, log_z = np.zeros(len(log_tables)), np.empty(len(records))
    factors = ScaledFactors(tables.scopes, log_tables, False)
    tables.run(
        RecordBatch(factors, records, {}, {}, log_z, counts, weights), records, (), n_threads
    )
    terms = log_z if weights is None else weights[weights > 0] * log_z[weights > 0]
    return Expectations(counts, float(terms.sum()), log_z)
