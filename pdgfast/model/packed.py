"""A model as the flat arrays that the kernels take. Names become integers here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pdgfast._core.tables import flat_arrays
from pdgfast.arrays import Floats, Ints, int32
from pdgfast.model.edge import Edge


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


def pack(
    variables: dict[str, tuple[str, ...]], positions: dict[str, int], edges: Iterable[Edge]
) -> Packed:
    scopes, n_given, tables, alpha, beta = flat_arrays(variables, positions, tuple(edges))
    return Packed(Scopes(*scopes), n_given, tables, alpha, beta)
