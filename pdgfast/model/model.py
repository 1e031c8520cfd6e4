"""Variables and edges, and the ways to make one model from others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from pdgfast.errors import InputError
from pdgfast.model.edge import (
    WEIGHT_RANGE,
    Edge,
    checked_table,
    checked_weight,
    claims_no_structure,
)
from pdgfast.model.names import (
    Names,
    Variables,
    checked_name,
    checked_states,
    chosen,
    chosen_axes,
    free_name,
    state_order,
    state_positions,
    unknown,
)
from pdgfast.model.packed import Packed, pack
from pdgfast.model.synonyms import warn_of_respellings
from pdgfast.model.weights import by_edge, kept_convex

Weights = float | Mapping[str, float] | None


class Model:
    """A hypergraph of conditional probability tables over discrete variables."""

    def __init__(
        self, variables: Mapping[str, int | Iterable[object]] | None = None, gamma: float | None = 0
    ) -> None:
        self._variables: dict[str, tuple[str, ...]] = {}
        self._positions: dict[str, int] = {}
        self._edges: dict[str, Edge] = {}
        self._suffixes: dict[str, int] = {}  # where the search for a free "name#n" goes on
        self._packed: Packed | None = None
        self._borrowed = False  # whether the dicts above are another model's
        self._gamma = None if gamma is None else checked_weight(gamma, "gamma")
        if variables is None:
            return
        if not hasattr(variables, "items"):
            raise InputError(f"variables must be a dict from name to states, not {variables!r}")
        for name, states in variables.items():
            self.add_variable(name, states)

    @property
    def variables(self) -> Variables:
        """Each variable's states."""
        return MappingProxyType(self._variables)

    @property
    def positions(self) -> Mapping[str, int]:
        """Each variable's axis in a joint, and column in integer records."""
        return MappingProxyType(self._positions)

    @property
    def edges(self) -> Mapping[str, Edge]:
        return MappingProxyType(self._edges)

    @property
    def gamma(self) -> float | None:
        """The default gamma; None for a union of models whose defaults differ."""
        return self._gamma

    def resolve_gamma(self, gamma: float | None) -> float:
        """The gamma that a call means."""
        if gamma is not None:
            return checked_weight(gamma, "gamma")
        if self._gamma is None:
            raise InputError("this is a union of models whose default gammas differ: give a gamma")
        return self._gamma

    def packed(self) -> Packed:
        """The model as flat arrays: the same object until the model changes."""
        if self._packed is None:
            self._packed = pack(self._variables, self._positions, self._edges.values())
        return self._packed

    def add_variable(self, name: str, states: int | Iterable[object]) -> None:
        """Add a variable with the given states, or with states "0" to "k-1" for an integer k."""
        name = checked_name(name, "a variable")
        if name in self._variables:
            raise InputError(f"there is already a variable named {name!r}")
        labels = checked_states(name, states)
        self._before_change()
        self._variables[name] = labels
        self._positions[name] = len(self._positions)

    def add_edge(
        self,
        target: Names,
        table: object,
        given: Names | None = None,
        *,
        alpha: float | None = None,
        beta: float = 1.0,
        name: str | None = None,
        log_scale: float = 0.0,
        normalize: bool = False,
        partial: bool = False,
    ) -> str:
        """Add the belief p(target | given) = table, and return the edge's name.

        `normalize=True` divides each row by its sum, so it may hold counts or percentages.
        `partial=True` lets rows be left out, None or NaN, and the edge is silent on those. `alpha`
        is 1 by default, and always 0 for a partial table.
        """
        where = f"edge {target if name is None else name!r}"
        targets = chosen_axes(target, self._variables, where)
        sources = chosen_axes(given, self._variables, where)
        if not targets:
            raise InputError(f"{where} needs at least one target variable")
        for variable in sources:
            if variable in targets:
                raise InputError(f"{where}: variable {variable!r} is both given and a target")
        if name is None:
            name = self._free_name(",".join(targets))
        elif (name := checked_name(name, "an edge")) in self._edges:
            raise InputError(f"there is already an edge named {name!r}")
        where = f"edge {name!r}"
        if not (isinstance(log_scale, (float, Real)) and abs(log_scale) <= WEIGHT_RANGE[1]):
            raise InputError(f"{where}: log_scale must be a finite number, not {log_scale!r}")
        alpha = checked_weight(float(not partial) if alpha is None else alpha, "alpha", where)
        if partial and alpha:
            raise claims_no_structure(where)
        values = checked_table(
            table, self._variables, sources, targets, where, normalize=normalize, partial=partial
        )
        if partial and np.isnan(values).all():
            raise InputError(f"{where}: a partial table needs at least one row")
        edge = Edge(
            name,
            sources,
            targets,
            values,
            alpha,
            checked_weight(beta, "beta", where, infinite=True),
            float(log_scale),
            bool(partial and np.isnan(values).any()),
        )
        self._before_change()
        self._edges[name] = edge
        return name

    def remove_edge(self, name: str) -> None:
        if not isinstance(name, str) or name not in self._edges:
            raise unknown("edge", name, self._edges)
        self._before_change()
        del self._edges[name]
        self._suffixes.clear()

    def _before_change(self) -> None:
        if self._borrowed:
            vars(self).update(vars(self.copy()))
        self._packed = None

    def _free_name(self, stem: str) -> str:
        name, self._suffixes[stem] = free_name(stem, self._edges, self._suffixes.get(stem, 2))
        return name

    @classmethod
    def assemble(cls, variables: Variables, edges: Iterable[Edge], gamma: float | None) -> Self:
        """A model from parts that were checked in another. A clashing edge name gets `#2`."""
        model = cls(gamma=gamma)
        model._variables = dict(variables)
        model._positions = {name: i for i, name in enumerate(variables)}
        for edge in edges:
            if edge.name in model._edges:
                edge = replace(edge, name=model._free_name(edge.name))
            model._edges[edge.name] = edge
        return model

    def with_edges(self, edges: Iterable[Edge]) -> Self:
        """A model with these variables and those edges."""
        return self.assemble(self._variables, edges, self._gamma)

    def copy(self) -> Self:
        model = type(self)(gamma=self._gamma)
        model._variables, model._positions = self._variables.copy(), self._positions.copy()
        model._edges = self._edges.copy()
        return model

    __copy__ = copy

    def lazy_copy(self) -> Self:
        """A copy that costs nothing until it is changed. This model must never change again."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), _borrowed=True, _suffixes={})
        return model

    def restrict(self, variables: Names) -> Self:
        """A model of these variables alone, with the edges that lie within them."""
        kept = set(chosen(variables, self._variables))
        return self.assemble(
            {name: states for name, states in self._variables.items() if name in kept},
            (edge for edge in self._edges.values() if kept.issuperset(edge.scope)),
            self._gamma,
        )

    def observe(self, observations: Mapping[str, object]) -> Self:
        """A model with one more point-mass edge, named `variable=state`, per observation."""
        model = self.copy()
        for variable, position in state_positions(self._variables, observations).items():
            states = self._variables[variable]
            table = np.zeros(len(states))
            table[position] = 1
            model.add_edge(variable, table, name=model._free_name(f"{variable}={states[position]}"))
        return model

    def reweight(self, beta: Weights = None, alpha: Weights = None) -> Self:
        """A model with other confidences: one number for all edges, or a dict by name or pattern.

        In a pattern such as `south/*`, `*` is any text. A name overrides a pattern, and a later
        pattern an earlier one. Given only betas, a merge adjusts α and γ to stay convex. A partial
        table keeps its α of 0.
        """
        edges = dict(self._edges)
        for field, weights in (("beta", beta), ("alpha", alpha)):
            if weights is None:
                continue
            for name, weight in by_edge(weights, edges).items():
                named = hasattr(weights, "items") and name in weights  # type: ignore[operator]
                if field == "alpha" and edges[name].partial and not named:
                    continue
                change: dict[str, Any] = {
                    field: checked_weight(weight, field, f"edge {name!r}", infinite=field == "beta")
                }
                edges[name] = replace(edges[name], **change)
        if alpha is not None:
            return self.with_edges(edges.values())
        convex = kept_convex(self._gamma, self._edges.values(), edges.values())
        return self.assemble(self._variables, *convex)

    def __or__(self, other: Model) -> Self:
        if not isinstance(other, Model):
            return NotImplemented
        return _merged(type(self), [("", self), ("", other)])

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_packed": None}

    def __repr__(self) -> str:
        sizes = f"{len(self._variables)} variables, {len(self._edges)} edges"
        return f"<{type(self).__name__}: {sizes}>"


M = TypeVar("M", bound=Model)


def union(models: Mapping[str, M] | Iterable[M]) -> M:
    """One model with every edge of `models`. With a dict, each edge is named `key/name`."""
    if isinstance(models, Mapping):
        parts = [(f"{key}/", model) for key, model in models.items()]
    else:
        parts = [("", model) for model in models] if isinstance(models, Iterable) else []
    if not parts or not all(isinstance(model, Model) for _, model in parts):
        raise InputError("a union takes a dict or a list of one or more models")
    return _merged(type(parts[0][1]), parts)


def _merged(kind: type[M], parts: Sequence[tuple[str, Model]]) -> M:
    warn_of_respellings([model.variables for _, model in parts])
    variables: dict[str, tuple[str, ...]] = {}
    edges, gammas = [], set()
    for prefix, model in parts:
        gammas.add(model.gamma)
        orders = {}
        for name, states in model.variables.items():
            first = variables.setdefault(name, states)
            if first != states:
                orders[name] = state_order(name, first, states)
        for edge in model.edges.values():
            table = edge.table
            for axis, name in enumerate(edge.scope):
                if name in orders:
                    table = np.ascontiguousarray(table.take(orders[name], axis))
            edges.append(replace(edge, name=prefix + edge.name, table=table))
    return kind.assemble(variables, edges, gammas.pop() if len(gammas) == 1 else None)
