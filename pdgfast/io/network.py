"""What the Bayesian network formats share: one table per variable, and no cycle."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from pdgfast.errors import InputError
from pdgfast.io.source import Source
from pdgfast.model import Model
from pdgfast.model.edge import checked_shape
from pdgfast.model.names import chosen
from pdgfast.model.network import parents_first

NAME_KEY = "pdgfast_name"  # the property that holds a name which is no identifier
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Network:
    """Collects the variables and tables of a file, each with its place there."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.model = Model()
        self._places: dict[str, int] = {}

    def add_variable(self, name: str, states: Sequence[str], place: int) -> None:
        with self.source.at(place):
            if _UNDECODED.search(name + "".join(states)):
                raise InputError(f"variable {name!r} is not UTF-8 text; save the file as UTF-8")
            self.model.add_variable(name, states)
        self._places[name] = place

    def shape(self, child: str, parents: Sequence[str], place: int) -> tuple[int, ...]:
        """The shape of a table that is yet to be added, with the child last."""
        where = f"the table of {child!r}"
        variables = self.model.variables
        with self.source.at(place):
            if child in self.model.edges:
                raise InputError(f"variable {child!r} has a second table")
            scope = chosen([*parents, child], variables, where=where)
            return checked_shape(variables, scope, where)

    def add_table(
        self,
        child: str,
        parents: Sequence[str],
        values: ArrayLike,
        place: int,
        *,
        child_slowest: bool = False,
    ) -> None:
        """Add flat `values`, in which the last parent runs faster than the first."""
        shape = self.shape(child, parents, place)
        table = np.asarray(values)
        with self.source.at(place):
            if table.size != math.prod(shape):
                raise InputError(
                    f"the table of {child!r} has {table.size} numbers, but needs {math.prod(shape)}"
                )
            if child_slowest:
                table = table.reshape(shape[-1], -1).T
            self.model.add_edge(child, table.reshape(shape), parents, name=child)

    def unsupported(self, name: str, kind: str, place: int) -> InputError:
        rule = "only discrete chance nodes with full tables are supported"
        return self.source.error(f"cannot read the {kind} node {name!r}: {rule}", place)

    def finished(self) -> Model:
        edges = self.model.edges
        if not self._places:
            raise self.source.error("the file declares no variable")
        for name, place in self._places.items():
            if name not in edges:
                message = f"variable {name!r} has no table; is the file cut short?"
                raise self.source.error(message, place)
        with self.source.at():
            parents_first({child: edge.given for child, edge in edges.items()})
        return self.model


def identifiers(names: Collection[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct identifier for each name: itself where it is one."""
    spare = (f"node_{n}" for n in count(1) if f"node_{n}" not in names)
    return {
        name: name if IDENTIFIER.fullmatch(name) and name not in reserved else next(spare)
        for name in names
    }
