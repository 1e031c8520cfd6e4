"""What the Bayesian network formats share: one table per variable, and no cycle."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Collection, Container, Sequence
from itertools import count, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.io.source import NOT_UTF8, Source
from pdgfast.model import Model
from pdgfast.model.edge import checked_shape
from pdgfast.model.names import chosen, unknown
from pdgfast.model.network import parents_first

NAME_KEY = "pdgfast_name"  # the property that holds a name which is no identifier
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
MAX_PIECES = 16  # into which spaces or commas may have cut an unquoted name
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
                raise InputError(f"variable {name!r} is {NOT_UTF8}")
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
        first_parent_fastest: bool = False,
    ) -> None:
        """Add flat `values`, which by default run first parent slowest and child fastest."""
        shape = self.shape(child, parents, place)
        table = np.asarray(values)
        with self.source.at(place):
            if table.size != math.prod(shape):
                raise InputError(
                    f"the table of {child!r} has {table.size} numbers, but needs {math.prod(shape)}"
                )
            if child_slowest:
                table = table.reshape(shape[-1], -1).T
            if first_parent_fastest:
                table = with_parents_reversed(table.reshape(shape))
            table, normalize = table.reshape(shape), self.source.normalize
            self.model.add_edge(child, table, parents, name=child, normalize=normalize)

    def add_function(
        self, child: str, parents: Sequence[str], results: Sequence[str], place: int
    ) -> None:
        """Add the table of a deterministic node, which lists one state for each row."""
        *sizes, k = self.shape(child, parents, place)
        where, height = f"the table of {child!r}", math.prod(sizes)
        positions = {state: i for i, state in enumerate(self.model.variables[child])}
        with self.source.at(place):
            if len(results) != height:
                raise InputError(f"{where} lists {len(results)} states, but needs {height}")
            for state in results:
                if state not in positions:
                    raise unknown("state", state, positions, where)
        self.source.imply(8 * k * height, where, place)
        table = np.zeros((height, k))
        table[np.arange(height), [positions[state] for state in results]] = 1
        self.add_table(child, parents, table, place)

    def unsupported(self, name: str, kind: str, place: int) -> InputError:
        rule = "only discrete chance nodes with tables are supported"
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


class ListedTable:
    """A table that a file lists row by row, in any order, perhaps with a default for the rest."""

    def __init__(self, network: Network, child: str, parents: Sequence[str], place: int) -> None:
        self._network, self._child, self._parents, self._place = network, child, parents, place
        self.numbers: dict[int, None] = {}  # of the rows that are listed
        self.values = array("d")  # and their entries
        self.default: array[float] | None = None

    def error(self, message: str, place: int) -> InputError:
        return self._network.source.error(f"the table of {self._child!r}: {message}", place)

    def add(self, row: int | None, values: array[float], place: int) -> None:
        """Take a row, or with None the default."""
        if row in self.numbers or (row is None and self.default is not None):
            raise self.error("this row is listed twice", place)
        if row is None:
            self.default = values
        else:
            self.numbers[row] = None
            self.values += values

    def finish(self) -> None:
        network, place = self._network, self._place
        *axes, states = (network.model.variables[v] for v in (*self._parents, self._child))
        height, width = math.prod(map(len, axes)), len(states)
        if len(self.numbers) == height:
            table = np.empty((height, width))
        elif self.default is None:
            labels = next(s for row, s in enumerate(product(*axes)) if row not in self.numbers)
            raise self.error(f"there is no row for ({', '.join(labels)}), and no default", place)
        else:
            network.source.imply(8 * height * width, f"the table of {self._child!r}", place)
            table = np.tile(self.default, (height, 1))
        table[list(self.numbers)] = np.frombuffer(self.values).reshape(-1, width)
        network.add_table(self._child, self._parents, table, place)


def with_parents_reversed(table: Floats) -> Floats:
    """The table whose rows, with the first parent running fastest, are those of `table`."""
    n = table.ndim - 1
    return table.reshape(*table.shape[:n][::-1], -1).transpose(*range(n)[::-1], n)


def rejoined(pieces: Sequence[str], glue: str, known: Container[str]) -> list[str]:
    """The known names that `pieces` were cut from, or the pieces if there are none such."""
    ways = [1] + [0] * len(pieces)  # to make names of the first so many pieces, counted up to 2
    starts = [0] * len(ways)
    for end in range(1, len(ways)):
        for start in range(max(end - MAX_PIECES, 0), end):
            if ways[start] and glue.join(pieces[start:end]).strip() in known:
                ways[end], starts[end] = min(ways[end] + ways[start], 2), start
    if ways[-1] > 1:
        raise InputError(f"{glue.join(pieces)!r} can be cut into names in more than one way")
    names, end = [], len(pieces)
    while ways[-1] and end:
        names.append(glue.join(pieces[starts[end] : end]).strip())
        end = starts[end]
    return names[::-1] or [piece.strip() for piece in pieces]


def intervals(bounds: Sequence[str]) -> list[str]:
    """The states between thresholds. Each holds its lower bound, and the last its upper one too."""
    ends = [bound.lower().replace("infinity", "inf") for bound in bounds]
    return [
        f"{'(' if low == '-inf' else '['}{low}, {high}{']' if high == ends[-1] != 'inf' else ')'}"
        for low, high in pairwise(ends)
    ]


def identifiers(names: Collection[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct identifier for each name: itself where it is one."""
    spare = (f"node_{n}" for n in count(1) if f"node_{n}" not in names)
    return {
        name: name if IDENTIFIER.fullmatch(name) and name not in reserved else next(spare)
        for name in names
    }
