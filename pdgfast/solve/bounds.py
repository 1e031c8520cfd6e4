"""Brackets at any width: on the inconsistency, on log Z, and on the best world."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Self

import numpy as np

from pdgfast._core.forward import draw
from pdgfast.errors import ConvergenceError, ZeroProbabilityError
from pdgfast.model import Model
from pdgfast.model.factors import conditioned
from pdgfast.model.names import state_positions
from pdgfast.plan.prepared import DEFAULT_SECONDS, Prepared
from pdgfast.plan.settings import Settings
from pdgfast.solve.driver import find_solution
from pdgfast.solve.progress import watched
from pdgfast.solve.search import Search

TINY_GAMMA = 2.0**-20  # a power of 2, so that beta - gamma alpha is exactly 0
CANDIDATES = 32  # samples, from the best of which the search for the best world starts
SOLVE_SHARE = 0.7  # of the time limit, for the solve that gives them and the bound


class Bounds(tuple[float, float]):
    """`(lower, upper)`. The lower bound is proved, and so is the upper one unless `sampled`.

    A sampled upper bound is an estimate of a distribution's score plus `margin`, which is five
    standard errors.
    """

    margin: float

    def __new__(cls, lower: float, upper: float, margin: float = 0.0) -> Self:
        bounds = super().__new__(cls, (lower, upper))
        bounds.margin = margin
        return bounds

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (*self, self.margin)

    @property
    def lower(self) -> float:
        return self[0]

    @property
    def upper(self) -> float:
        return self[1]

    @property
    def sampled(self) -> bool:
        return self.margin > 0

    def __repr__(self) -> str:
        note = f", sampled with margin={self.margin:.2g}" if self.sampled else ""
        return f"Bounds(lower={self.lower:.7g}, upper={self.upper:.7g}{note})"


def find_bounds(model: Model, settings: Settings, progress: bool = False) -> Bounds:
    prepared, settings = Prepared.at_any_width(model, settings.gamma > 0, settings)
    outcome = watched(prepared, settings, False, None, progress)
    return Bounds(outcome.lower, outcome.attained, outcome.margin)


def log_scale(graph: Model, evidence: Mapping[str, str], sliced: Model) -> float:
    """log Z of Π (p exp(log_scale))^alpha under the evidence, less that of `sliced`'s Π p^alpha.

    `sliced` is `conditioned(graph, evidence)`, whose inconsistency at γ = 1 is minus its log Z.
    """
    observed = state_positions(graph.variables, evidence)
    fixed = (e for e in graph.edges.values() if e.alpha and observed.keys() >= set(e.scope))
    logs = [e.alpha * math.log(e.table[tuple(observed[v] for v in e.scope)]) for e in fixed]
    edges = *graph.edges.values(), *sliced.edges.values()
    return math.fsum(logs + [edge.alpha * edge.log_scale for edge in edges])


def log_partition_bounds(graph: Model, evidence: Mapping[str, str], settings: Settings) -> Bounds:
    """Around log Z of Π (p exp(log_scale))^alpha under the evidence. The margin is in the lower."""
    try:
        sliced = conditioned(graph, evidence)
    except ZeroProbabilityError:
        return Bounds(-math.inf, -math.inf)
    found = find_bounds(sliced, settings._replace(gamma=1.0))
    scale = log_scale(graph, evidence, sliced)
    return Bounds(scale - found.upper, scale - found.lower, found.margin)


def best_world(
    graph: Model, evidence: Mapping[str, str], settings: Settings
) -> tuple[dict[str, str], Bounds]:
    """A world of high weight Π (p exp(log_scale))^alpha; its log weight, and a bound on any's.

    With alpha = beta / γ the score is E[-log weight] - γ H, so at a tiny γ it is least at the best.
    """
    sliced = conditioned(graph, evidence)
    edges = list(sliced.edges.values())
    cold = sliced.with_edges(replace(edge, alpha=edge.beta / TINY_GAMMA) for edge in edges)
    seconds = settings.time_limit if settings.time_limit < math.inf else DEFAULT_SECONDS
    deadline = monotonic() + seconds
    settings = settings._replace(gamma=TINY_GAMMA, time_limit=SOLVE_SHARE * settings.time_limit)
    solution = find_solution(cold, settings, approximate=True)
    if solution.status == "infeasible":
        raise ZeroProbabilityError("the evidence has probability 0")
    network, worlds = solution.network, np.empty((CANDIDATES, len(graph.variables)), np.int32)
    draw(network, np.zeros(len(graph.variables), np.int32), worlds, 0, settings.n_threads)
    search = Search(sliced, max(deadline, monotonic() + (1 - SOLVE_SHARE) * seconds))
    enough = -solution.lower_bound - settings.tol * max(abs(solution.lower_bound), 1)
    best = search.improved(max(worlds, key=search.log_weight), enough)
    entries = [edge.table[tuple(best[sliced.positions[v]] for v in edge.scope)] for edge in edges]
    if not all(entries):
        raise ConvergenceError("no possible world was found; allow more time or memory")
    world = zip(graph.variables.items(), best.tolist(), strict=True)
    scale, found = log_scale(graph, evidence, sliced), search.log_weight(best)
    bounds = Bounds(scale + found, scale + max(-solution.lower_bound, found))
    return {name: states[i] for (name, states), i in world}, bounds
