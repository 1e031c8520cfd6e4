"""Scores as the forms that the kernel evaluates.

Every score is a weighted sum of conditional entropies and of expected costs. With m_S the marginal
on S of a joint whose total is Z,

    H(T | S) = (Σ m_S log m_S − Σ m_ST log m_ST) / Z,

so a score is Σ m (k log m + c) / Z over the entries m of a few marginals, whatever Z is.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.model import Edge, Model
from pdgfast.model.edge import refuse_partial
from pdgfast.score.tiling import Axes, Tiling, tile_marginals

HARD_SLACK = 1e-9  # nats by which tables with β = ∞ may be missed: above float32 and solver error


class Objective(NamedTuple):
    """A score: the first form, or infinity if a later form exceeds its limit."""

    tiling: Tiling
    forms: Floats  # axes (form, k or c, entry)
    kappa: float  # the weight of Σ x log x over the joint, in the first form
    limits: tuple[float, ...]
    least: float  # what the score cannot fall below, but for rounding
    tile_forms: tuple[Floats, float] | None  # for joints of one block: the forms in log₂, and κ


class _Form:
    """A sum of entropies and expected costs, by the set of variables that each is over."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.weights: dict[Axes, float] = defaultdict(float)
        self.entry_weights: dict[Axes, Floats] = {}  # k, where it differs between the entries
        self.costs: dict[Axes, Floats] = {}

    def add_entropy(self, weight: float, target: Iterable[str], given: Iterable[str] = ()) -> None:
        sources = axes_of(self._model, given)
        scope = sources | axes_of(self._model, target)
        if weight and scope != sources:
            self.weights[sources] += weight
            self.weights[scope] -= weight

    def add_stated_entropy(self, weight: float, edge: Edge) -> None:
        """Add weight · Σ μ(s) H(T | s), over the rows that the table has."""
        if not edge.partial:
            return self.add_entropy(weight, edge.target, edge.given)
        stated, sources = weight * ~np.isnan(edge.table), edge.table.shape[: len(edge.given)]
        self._add(self.entry_weights, edge.scope, -stated)
        self._add(self.entry_weights, edge.given, stated.reshape(*sources, -1)[..., 0])

    def add_cost(self, edge: Edge, cost: Floats) -> None:
        self._add(self.costs, edge.scope, cost)

    def _add(self, sums: dict[Axes, Floats], names: tuple[str, ...], values: Floats) -> None:
        order = np.argsort([self._model.positions[v] for v in names])
        scope = axes_of(self._model, names)
        sums[scope] = sums.get(scope, 0) + values.transpose(order).ravel()

    def add_surprise(self, weight: float, edge: Edge, log_scale: float = 0) -> None:
        """Add weight · E[−log p], over the entries where p is not 0."""
        logs = np.log(np.where(edge.table > 0, edge.table, 1))
        self.add_cost(edge, -weight * (logs + log_scale))


def axes_of(model: Model, variables: Iterable[str]) -> Axes:
    """The positions of those variables that have more than one state."""
    states, positions = model.variables, model.positions
    return frozenset(positions[v] for v in variables if len(states[v]) > 1)


def cards_of(model: Model) -> tuple[int, ...]:
    return tuple(map(len, model.variables.values()))


def score(model: Model, inc: bool, gamma: float) -> Objective:
    """Inc + γ·IDef, or γ·IDef alone."""
    finite, hard = _Form(model), _Form(model)
    finite.add_entropy(-gamma, model.variables)
    for edge in model.edges.values():
        finite.add_entropy(gamma * edge.alpha, edge.target, edge.given)
        if inc and edge.beta > 0:
            form, beta = (hard, 1.0) if edge.beta == math.inf else (finite, edge.beta)
            form.add_stated_entropy(-beta, edge)
            form.add_surprise(beta, edge)
    guards = [(hard, HARD_SLACK), (_forbidden(model), 0.0)] if inc else []
    return _compiled(model, finite, guards, least=-math.inf if gamma else 0)


def free_energy(model: Model) -> Objective:
    """Σ β·E[−log φ] − H, where φ is an edge's table at the scale that its factor had."""
    refuse_partial(model.edges.values(), "is no factor")
    form = _Form(model)
    form.add_entropy(-1, model.variables)
    for edge in model.edges.values():
        if edge.beta == math.inf:
            raise InputError(f"edge {edge.name!r} has beta = inf, but a factor's weight is finite")
        if edge.beta > 0:
            form.add_surprise(edge.beta, edge, edge.log_scale)
    return _compiled(model, form, [(_forbidden(model), 0.0)], least=-math.inf)


def entropy(model: Model, target: tuple[str, ...], given: tuple[str, ...]) -> Objective:
    form = _Form(model)
    form.add_entropy(1, target, given)
    return _compiled(model, form, [], least=0)


def _forbidden(model: Model) -> _Form:
    """The mass on entries that some table rules out."""
    form = _Form(model)
    for edge in model.edges.values():
        if edge.beta > 0 and not edge.table.all():
            form.add_cost(edge, (edge.table == 0).astype(np.float64))
    return form


def _compiled(
    model: Model, main: _Form, guards: list[tuple[_Form, float]], least: float
) -> Objective:
    guards = [(form, limit) for form, limit in guards if form.costs]
    forms = [main, *(form for form, _ in guards)]
    kappa = main.weights.pop(axes_of(model, model.variables), 0.0)
    main.weights = {scope: weight for scope, weight in main.weights.items() if weight}
    needed = [
        scope for form in forms for scope in (*form.weights, *form.entry_weights, *form.costs)
    ]
    scopes = tuple(dict.fromkeys([frozenset(), *needed]))
    tiling = tile_marginals(cards_of(model), scopes)
    entries = dict(zip(scopes, map(slice, tiling.starts, tiling.starts[1:]), strict=True))
    arrays = np.zeros((len(forms), 2, tiling.width))
    for form, (k, c) in zip(forms, arrays, strict=True):
        for scope, weight in form.weights.items():
            k[entries[scope]] = weight
        for scope, weights in form.entry_weights.items():
            k[entries[scope]] += weights
        for scope, cost in form.costs.items():
            c[entries[scope]] = cost
    limits = tuple(limit for _, limit in guards)
    tile_forms = _over_tile(tiling, arrays, kappa) if tiling.blocks == 1 else None
    return Objective(tiling, arrays, kappa, limits, least, tile_forms)


def _over_tile(tiling: Tiling, forms: Floats, kappa: float) -> tuple[Floats, float]:
    """If the worlds are one of the marginals, κ joins its k."""
    result = forms.copy()
    if tiling.worlds < tiling.width:
        result[0, 0, tiling.worlds : tiling.worlds + tiling.block] += kappa
        kappa = 0.0
    result[:, 0] *= math.log(2)
    return result, kappa
