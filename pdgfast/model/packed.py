"""A model as the flat arrays that the kernels take. Names become integers here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pdgfast.arrays import Floats, Ints, frozen, int32
from pdgfast.model.edge import Edge
from pdgfast.model.names import Variables


class Scopes(NamedTuple):
    """The axes of tables laid end to end, each in C order.

    Table j has the variables `members[starts[j]:starts[j + 1]]`, and variable v has `cards[v]`
    states.
    """

    cards: Ints
    starts: Ints
    members: Ints

    @classmethod
    def of(cls, cards: object, scopes: Iterable[Iterable[int]]) -> Scopes:
        starts = [0]
        members: list[int] = []
        for scope in scopes:
            members += scope
            starts.append(len(members))
        return cls(int32(cards), int32(starts), int32(members))


class Packed(NamedTuple):
    """The edges in order. The first `n_given[j]` variables of scope j are its sources."""

    scopes: Scopes
    n_given: Ints
    tables: Floats
    alpha: Floats
    beta: Floats


def pack(variables: Variables, positions: Mapping[str, int], edges: Collection[Edge]) -> Packed:
    position = positions.__getitem__
    tables = [edge.table for edge in edges]
    return Packed(
        Scopes.of(
            list(map(len, variables.values())), [map(position, e.given + e.target) for e in edges]
        ),
        int32([len(edge.given) for edge in edges]),
        frozen(np.concatenate(tables, axis=None) if tables else np.empty(0)),
        np.array([edge.alpha for edge in edges], dtype=np.float64),
        np.array([edge.beta for edge in edges], dtype=np.float64),
    )
