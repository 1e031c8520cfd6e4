"""Many parallel edges as three, so that leaving one out costs no pass over the others.

With B = Σ β and g = Π p^(β/B), whose row s sums to Z(s) ≤ 1,

    Σ β E KL(μ(T|s) ‖ p) = B E KL(μ(T|s) ‖ g/Z) + B E[−log Z(s)].

The last term is the cost of observing a new variable whose probability, given s, is Z(s).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pdgfast._core.terms import TABLE_ROUNDING
from pdgfast.arrays import Floats
from pdgfast.model import Edge


class Pool(NamedTuple):
    """log g with one row for each s, and the sums of the weights."""

    logs: Floats
    alpha: float
    beta: float

    def joined(self, other: Pool) -> Pool:
        beta = self.beta + other.beta
        if self.beta == 0 or other.beta == 0:
            logs = self.logs if self.beta else other.logs
        elif beta < math.inf:
            logs = self.beta / beta * self.logs + other.beta / beta * other.logs
        else:  # hard tables rule out the rows on which they differ
            same = np.isclose(self.logs, other.logs, 0, TABLE_ROUNDING, equal_nan=True)
            logs = np.where(same.all(1, keepdims=True), self.logs, -np.inf)
        return Pool(logs, self.alpha + other.alpha, beta)


def parallel_groups(edges: Iterable[Edge]) -> list[list[Edge]]:
    """The edges that can share a pool: all hard or all soft, and silent on the same rows."""
    groups = defaultdict(list)
    for edge in edges:
        silent = np.isnan(_rows(edge)).tobytes() if edge.partial else None
        key = frozenset(edge.given), frozenset(edge.target), edge.beta == math.inf, silent
        groups[key].append(edge)
    return list(groups.values())


def _rows(edge: Edge) -> Floats:
    """The table as a matrix, with the sources and the targets each in the order of their names."""
    axes = [edge.scope.index(v) for v in (*sorted(edge.given), *sorted(edge.target))]
    return edge.table.transpose(axes).reshape(math.prod(edge.table.shape[: len(edge.given)]), -1)


class ParallelEdges:
    """One of the `parallel_groups`. `witness` names the new variable, which has two states."""

    def __init__(self, edges: list[Edge], witness: str) -> None:
        self._first, self._witness = edges[0], witness
        with np.errstate(divide="ignore"):
            pools = [Pool(np.log(_rows(edge)), edge.alpha, edge.beta) for edge in edges]
        nothing = Pool(pools[0].logs, 0, 0)
        self._before = list(accumulate(pools, Pool.joined, initial=nothing))
        self._after = list(accumulate(reversed(pools), Pool.joined, initial=nothing))[::-1]

    def pooled(self, without: int | None = None) -> list[Edge]:
        """Three edges that add to any score what the group does, or all of it but one edge."""
        first, witness, pool = self._first, (self._witness,), self._before[-1]
        if without is not None:
            pool = self._before[without].joined(self._after[without + 1])
        rows = np.exp(pool.logs)
        totals = rows.sum(1, keepdims=True)
        rows = np.divide(rows, totals, out=np.full_like(rows, 1 / rows.shape[1]), where=totals != 0)
        hard = pool.beta == math.inf
        seen = 1.0 * (totals != 0) if hard else np.fmin(totals, 1)  # 1 on a silent row
        given, target = tuple(sorted(first.given)), tuple(sorted(first.target))
        shape = [first.table.shape[first.scope.index(v)] for v in given + target]
        chance = np.hstack([seen, 1 - seen]).reshape(*shape[: len(given)], 2)
        pooled = replace(first, given=given, target=target, table=rows.reshape(shape))
        return [
            replace(pooled, alpha=pool.alpha, beta=pool.beta),
            Edge("chance", given, witness, chance, 0, 1 if hard else pool.beta),
            Edge("seen", (), witness, np.array([1.0, 0.0])),
        ]
