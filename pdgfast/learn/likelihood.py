"""What records add to a model's inconsistency I at γ = 1, and the masses that give its gradient.

Where β = α on every edge, I = -log Σ_w Π p^α, which the record kernel sums. Any other model goes
to the solver, record by record.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, compress
from typing import NamedTuple

import numpy as np

from pdgfast._core.tables import normalised_rows
from pdgfast.arrays import Floats, int32
from pdgfast.errors import InputError
from pdgfast.model import Model
from pdgfast.model.edge import WEIGHT_RANGE, float_copy
from pdgfast.model.frames import Items
from pdgfast.model.model import M
from pdgfast.model.records import MISSING, Positions, encode
from pdgfast.plan.settings import Settings
from pdgfast.query.batch import Tables, expected_counts
from pdgfast.query.latent import LatentClass, latent_class
from pdgfast.solve.driver import find_solution
from pdgfast.solve.sweep import NONCONVEX, STOPPED, Wanted, prepare_rows, record_rows, sweep
from pdgfast.solve.value import find_value

CHUNK_ENTRIES = 1 << 22  # masses that the solver returns at a time


def feasible_value(model: Model, settings: Settings) -> float:
    """The inconsistency. An infeasible model raises the error that names its edges."""
    value = find_value(model, settings)
    if value == math.inf:
        _ = find_solution(model, settings).network
    return value


def weighted(
    model: Model, records: object, weights: object, encoded: bool
) -> tuple[Positions, object]:
    """The records as positions, and their weights in the same order."""
    items = Items()
    return encode(model.variables, records, encoded, items), items.column(weights, "the weights")


class Sample(NamedTuple):
    """Distinct records, each with its total weight and the row where it first stood.

    Those with the fewest cells come first, which suits the kernel for a latent class.
    """

    records: Positions
    weights: Floats
    rows: Positions

    @classmethod
    def of(cls, records: Positions, weights: object) -> Sample:
        """Leaves out the records that say nothing: those without a weight or without a cell."""
        each = np.ones(len(records)) if weights is None else float_copy(weights, "weights")
        if each.shape != (len(records),) or not ((each >= 0) & (each <= WEIGHT_RANGE[1])).all():
            raise InputError(
                f"weights must be {len(records)} numbers from 0 to {WEIGHT_RANGE[1]:g}"
            )
        lengths = np.count_nonzero(records != MISSING, axis=1)
        rows = np.flatnonzero((each > 0) & (lengths > 0))
        if not rows.size:
            raise InputError("there is no record with an observed cell and a weight above 0")
        kept = np.ascontiguousarray(records[rows], np.min_scalar_type(-2 - int(records.max())))
        keys = kept.view(f"V{kept[0].nbytes}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(lengths[rows[first]], kind="stable")
        totals, first = np.bincount(group, each[rows]).astype(float), first[order]
        return cls(kept[first], totals[order], rows[first])

    @classmethod
    def blank(cls, model: Model) -> Sample:
        """One record that observes nothing."""
        return cls(np.full((1, len(model.variables)), MISSING), np.ones(1), np.zeros(1, np.intp))


class Likelihood:
    """A model as a function of the tables of some edges, which lie end to end in one vector."""

    def __init__(self, model: Model, names: Sequence[str], settings: Settings) -> None:
        self.model, self.settings, wanted = model, settings, set(names)
        self.edges = [edge for edge in model.edges.values() if edge.name in wanted]
        packed, sizes = model.packed(), [edge.table.size for edge in model.edges.values()]
        chosen = np.repeat([name in wanted for name in model.edges], sizes)
        self._chosen = slice(None) if chosen.all() else chosen  # a mask is far slower
        alpha = packed.alpha.repeat(sizes)
        with np.errstate(divide="ignore"):
            self._logs = alpha * np.log(np.where(alpha > 0, packed.tables, 1))
        factors = np.array_equal(packed.alpha, packed.beta)
        self._kernel = Tables(model.variables, packed.scopes) if factors else None
        self._listed: tuple[Sample | None, LatentClass | None] = None, None
        self.tables: Floats = packed.tables[chosen]
        self.beta: Floats = packed.beta.repeat(sizes)[self._chosen]
        shapes = [edge.table.shape[len(edge.given) :] for edge in self.edges]
        counts = [e.table.size // math.prod(s) for e, s in zip(self.edges, shapes, strict=True)]
        self._widths = int32(list(map(math.prod, shapes))).repeat(counts)
        self._starts = self._widths.cumsum() - self._widths

    def by_row(self, values: Floats, reduction: np.ufunc = np.add) -> Floats:
        """At each entry, the sum of its row."""
        totals: Floats = reduction.reduceat(values, self._starts).repeat(self._widths)
        return totals

    def normalised(self, values: Floats) -> Floats:
        """A row of zeros gives way to the model's own."""
        return normalised_rows(values, self._widths, self.tables)

    def put(self, model: M, tables: Floats) -> M:
        """`model` with these tables."""
        edges = dict(model.edges)
        ends = accumulate(edge.table.size for edge in self.edges)
        for edge, end in zip(self.edges, ends, strict=True):
            table = tables[end - edge.table.size : end].reshape(edge.table.shape)
            edges[edge.name] = replace(edge, table=table.copy())
        return model.with_edges(edges.values())

    def weighted_logs(self, tables: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.beta * np.log(tables)

    def expect(self, tables: Floats, own_logs: Floats, sample: Sample) -> tuple[Floats, Floats]:
        """I with each record observed, and the weighted sum of the solutions' μ(s,t).

        `own_logs` are the `weighted_logs` of the tables.
        """
        if self._kernel is None:
            return self._solve(self.put(self.model, tables), sample)
        logs = own_logs  # here α = β > 0
        if len(logs) < len(self._logs):
            logs = self._logs.copy()
            logs[self._chosen] = own_logs
        n_threads = self.settings.n_threads
        if len(sample.records) > 1 and self._listed[0] is not sample:
            self._listed = sample, latent_class(self._kernel.scopes, sample.records)
        listed, latent = self._listed
        if listed is sample and latent:
            counts, log_z = latent.expect(logs, sample.weights, n_threads)
        else:
            counts, _, log_z = expected_counts(
                self._kernel, logs, sample.records, sample.weights, n_threads
            )
        return -log_z, counts[self._chosen]

    def _solve(self, model: Model, sample: Sample) -> tuple[Floats, Floats]:
        values, counts = np.empty(len(sample.records)), np.zeros(len(self.tables))
        wanted = Wanted(masses=[edge.name for edge in self.edges])
        step = max(CHUNK_ENTRIES // len(counts), self.settings.n_threads)
        seen = set(compress(model.variables, sample.records.max(axis=0) >= 0))
        prepared = prepare_rows(record_rows(model, sample.records[:0], seen), self.settings, wanted)
        for first in range(0, len(values), step):
            part = slice(first, first + step)
            rows = record_rows(model, sample.records[part], seen)
            found = sweep(rows, self.settings, wanted, prepared=prepared)
            for row in np.flatnonzero(np.isin(found.status, (STOPPED, NONCONVEX))).tolist():
                alone = find_solution(rows.model_at(row), self.settings)  # or raises the reason
                found.upper[row] = alone.inconsistency
                for edge in self.edges if alone.status != "infeasible" else ():
                    found.masses[edge.name][row] = alone.marginal(edge.scope)
            values[part] = found.upper
            masses = np.hstack([mass.reshape(rows.size, -1) for mass in found.masses.values()])
            counts += np.einsum("r,re->e", sample.weights[part], np.nan_to_num(masses))
        return values, counts
