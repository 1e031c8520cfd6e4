"""Hyperedges as ordinary edges between product variables."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product

import numpy as np

from pdgfast.errors import TooLargeError
from pdgfast.model.edge import MAX_ENTRIES
from pdgfast.model.model import M, Model
from pdgfast.model.names import MAX_STATES, first_repeat, free_name


def expand(model: M) -> M:
    """An equivalent model in which every edge has at most one source and one target.

    A set of variables becomes one product variable, with a deterministic projection to each
    member. A projection forbids the worlds in which the two differ, and in all others adds
    nothing to Inc or IDef. It has alpha = 0, so it limits no gamma.
    """
    expanded = model.with_edges(())
    products: dict[tuple[str, ...], str] = {}

    def single(names: tuple[str, ...]) -> tuple[str, ...]:
        if len(names) > 1 and names not in products:
            products[names] = _add_product(expanded, names)
        return (products[names],) if len(names) > 1 else names

    edges = []
    for edge in model.edges.values():
        given, target = single(edge.given), single(edge.target)
        shape = [len(expanded.variables[name]) for name in given + target]
        edges.append(replace(edge, given=given, target=target, table=edge.table.reshape(shape)))
    return expanded.with_edges([*edges, *expanded.edges.values()])


def _add_product(model: Model, members: tuple[str, ...]) -> str:
    """Add the product of `members` and its projections, and return its name."""
    axes = [model.variables[member] for member in members]
    shape = tuple(map(len, axes))
    size = math.prod(shape)
    name, _ = free_name("×".join(members), model.variables)
    if size > MAX_STATES or size * sum(shape) > MAX_ENTRIES:
        raise TooLargeError(f"the product variable {name!r} would have {size:,} states: too many")
    states = [",".join(labels) for labels in product(*axes)]
    if first_repeat(states) is not None:  # some state has a comma of its own
        states = [repr(labels) for labels in product(*axes)]
    model.add_variable(name, states)
    for member, k, state in zip(members, shape, np.indices(shape), strict=True):
        label, _ = free_name(f"{name}→{member}", model.edges)
        model.add_edge(member, state.reshape(-1, 1) == np.arange(k), name, alpha=0, name=label)
    return name
