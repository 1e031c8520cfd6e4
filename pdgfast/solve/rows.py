"""A batch of models that differ in tables, weights and observations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdgfast.arrays import Floats, Ints
from pdgfast.errors import InputError
from pdgfast.model import Model
from pdgfast.model.edge import (
    WEIGHT_RANGE,
    checked_table,
    checked_weight,
    claims_no_structure,
    float_copy,
)
from pdgfast.model.frames import Items, as_frame, has_columns
from pdgfast.model.names import chosen, matcher_of, state_positions
from pdgfast.model.records import encode


@dataclass(frozen=True)
class ModelRows:
    """`model`, with what differs by row. Each array has `size` rows."""

    model: Model
    size: int
    tables: dict[str, Floats]
    alpha: dict[str, Floats]
    beta: dict[str, Floats]
    observed: tuple[str, ...]  # the variables that some row observes
    states: Ints  # a column for each of them, with -1 for missing
    batched: bool  # whether anything came with a batch axis

    def model_at(self, row: int) -> Model:
        edges = dict(self.model.edges)
        for name, stack in self.tables.items():
            edges[name] = replace(edges[name], table=stack[row].copy())
        for name, weights in self.alpha.items():
            edges[name] = replace(edges[name], alpha=float(weights[row]))
        for name, weights in self.beta.items():
            edges[name] = replace(edges[name], beta=float(weights[row]))
        cells = zip(self.observed, self.states[row].tolist(), strict=True)
        seen = {name: self.model.variables[name][state] for name, state in cells if state >= 0}
        return self.model.with_edges(edges.values()).observe(seen)


def by_edge(model: Model, values: object, what: str) -> dict[str, Any]:
    """The items of a dict, Series or table whose keys are edge names."""
    if values is None:
        return {}
    if has_columns(values) and not hasattr(values, "items") and (frame := as_frame(values)):
        pairs = list(zip(frame.header, frame.columns, strict=True))
    elif hasattr(values, "items"):
        pairs = list(values.items())
    else:
        raise InputError(f"{what} must be a dict by edge name, not {type(values).__name__}")
    names = chosen([name for name, _ in pairs], model.edges, "edge")
    return {name: value for name, (_, value) in zip(names, pairs, strict=True)}


def checked_weights(values: object, field: str, where: str, items: Items) -> Floats:
    """One weight, or one per row."""
    if isinstance(values, float):  # the commonest case, and far quicker
        return np.array(checked_weight(float(values), field, where, infinite=field == "beta"))
    weights = float_copy(items.column(values, f"the {field} of {where}"), where)
    if weights.ndim > 1:
        raise InputError(
            f"{where}: give one {field} per row, not an array of shape {weights.shape}"
        )
    if weights.ndim == 0:
        return checked_weights(float(weights), field, where, items)
    low, high = WEIGHT_RANGE
    fine = (weights == 0) | ((weights >= low) & (weights <= high))
    for row in np.flatnonzero(~(fine | ((weights == np.inf) & (field == "beta"))))[:1]:
        checked_weight(float(weights.flat[row]), field, f"{where}, item {row}")
    return weights


def _stack(model: Model, name: str, values: object, items: Items) -> Floats:
    edge, where = model.edges[name], f"edge {name!r}"
    return checked_table(
        values, model.variables, edge.given, edge.target, where, items=items, partial=edge.partial
    )


def _observations(
    model: Model, records: Any, encoded: bool, items: Items
) -> tuple[tuple[str, ...], Ints]:
    if records is None:
        return (), np.empty(0, np.int32)
    if _is_one_record(model, records):
        seen = state_positions(model.variables, records, encoded)
        return tuple(seen), np.array(list(seen.values()), np.int32)
    positions = encode(model.variables, records, encoded, items)
    used = np.flatnonzero(positions.max(axis=0, initial=-1) >= 0)
    names = list(model.variables)
    return tuple(names[v] for v in used), np.ascontiguousarray(positions[:, used], np.int32)


def _is_one_record(model: Model, records: Any) -> bool:
    """A dict of cells, or a Series that is not itself the column of a variable."""
    if isinstance(records, Mapping):
        return all(
            isinstance(c, (str, bytes)) or not hasattr(c, "__len__") for c in records.values()
        )
    if not hasattr(records, "items") or has_columns(records):
        return False
    return not (
        isinstance(records.name, str) and matcher_of(model.variables).candidates(records.name)
    )


def checked_rows(
    model: Model, tables: object, beta: object, alpha: object, records: object, encoded: bool
) -> ModelRows:
    """Copy and check a batch. What comes without a batch axis holds for every row."""
    items = Items()
    observed, states = _observations(model, records, encoded, items)
    stacks = {k: _stack(model, k, v, items) for k, v in by_edge(model, tables, "tables").items()}
    alphas, betas = (
        {
            name: checked_weights(values, field, f"edge {name!r}", items)
            for name, values in by_edge(model, by, field).items()
        }
        for field, by in (("alpha", alpha), ("beta", beta))
    )
    for name, weights in alphas.items():
        if model.edges[name].partial and weights.any():
            raise claims_no_structure(f"edge {name!r}")
    sizes = {
        f"the {what} of {name!r}": len(array)
        for what, arrays in (("tables", stacks), ("alpha", alphas), ("beta", betas))
        for name, array in arrays.items()
        if array.ndim > (model.edges[name].table.ndim if arrays is stacks else 0)
    }
    if states.ndim == 2:
        sizes["the observations"] = len(states)
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{size} for {what}" for what, size in sizes.items())
        raise InputError(f"the batch has different numbers of rows: {counts}")
    size = next(iter(sizes.values()), 1)

    def filled(array: Floats, shape: tuple[int, ...]) -> Floats:
        whole = (size, *shape)
        return array if array.shape == whole else np.broadcast_to(array, whole).copy()

    return ModelRows(
        model.copy(),
        size,
        {name: filled(stack, model.edges[name].table.shape) for name, stack in stacks.items()},
        {name: filled(weights, ()) for name, weights in alphas.items()},
        {name: filled(weights, ()) for name, weights in betas.items()},
        observed,
        np.ascontiguousarray(np.broadcast_to(states, (size, len(observed)))),
        bool(sizes),
    )
