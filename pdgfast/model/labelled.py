"""Tables whose entries are labelled with states: nested dicts, and pandas or xarray objects."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from pdgfast.arrays import Ints, int32
from pdgfast.errors import InputError, require
from pdgfast.model.names import Matcher, Variables, listing, unknown

_LISTS = {list, tuple}


def unlabelled(
    table: Any, variables: Variables, scope: tuple[str, ...], where: str, *, batch: bool = False
) -> object:
    """`table` with whatever is labelled put in the order of `scope` and its states.

    With `batch`, one unlabelled axis stands in front.
    """
    if isinstance(table, np.ndarray) or _plain(table, len(scope) + batch):
        return table
    reader = _Reader(variables, where)
    if not batch:
        return reader.ordered(table, scope)
    if hasattr(table, "iterrows"):
        table = [row for _, row in table.iterrows()]
    return [reader.ordered(item, scope) for item in table] if type(table) in _LISTS else table


def n_axes(table: Any, limit: int) -> int:
    """The axes of a table in any form, judged by its first entry, and counted up to `limit`."""
    count = 0
    while count < limit and isinstance(table, (list, tuple, Mapping)):
        if not table:
            return limit
        if isinstance(table, Mapping):
            key, table = next(iter(table.items()))
            count += len(key) if isinstance(key, tuple) else 1
        else:
            count, table = count + 1, table[0]
    if hasattr(table, "iloc"):
        return count + int(sum(axis.nlevels for axis in table.axes))
    return count + len(getattr(table, "shape", ()))


def _plain(table: Any, depth: int) -> bool:
    """Whether there are only lists down to `depth`. Much faster than visiting each."""
    rows = [table]
    for level in range(depth):
        if level:
            rows = list(chain.from_iterable(rows))
        if not _LISTS.issuperset(map(type, rows)):
            return False
    return True


class _Reader:
    def __init__(self, variables: Variables, where: str) -> None:
        self.variables, self.where = variables, where
        self._matchers: dict[str, Matcher] = {}

    def ordered(self, table: Any, scope: tuple[str, ...]) -> object:
        if not scope:
            return table
        if isinstance(table, Mapping):
            return self.from_dict(table, scope)
        if isinstance(table, (list, tuple)):
            return [self.ordered(row, scope[1:]) for row in table]
        if hasattr(table, "coords"):  # xarray
            return self.from_pandas(table.to_series(), scope)
        if hasattr(table, "iloc"):
            return self.from_pandas(table, scope)
        if hasattr(table, "columns") and hasattr(table, "to_pandas"):  # Arrow, Polars
            require("pandas", "tables")
            return self.from_pandas(table.to_pandas(), scope)
        return table

    def from_dict(self, table: Mapping[Any, Any], scope: tuple[str, ...]) -> object:
        """Keys are states of the first variable, or tuples of states of the first few."""
        keys = [key if isinstance(key, tuple) else (key,) for key in table]
        depth = len(keys[0]) if keys else 1
        if not 0 < depth <= len(scope) or any(len(key) != depth for key in keys):
            raise InputError(
                f"{self.where}: each key must be a state, or a tuple of states of the same "
                f"leading variables among {listing(scope)}"
            )
        levels = [[key[axis] for key in keys] for axis in range(depth)]
        values = list(table.values())
        rows = [self.ordered(values[i], scope[depth:]) for i in self.order(scope[:depth], levels)]
        for name in reversed(scope[1:depth]):
            k = len(self.variables[name])
            rows = [rows[i : i + k] for i in range(0, len(rows), k)]
        return rows

    def from_pandas(self, table: Any, scope: tuple[str, ...]) -> object:
        """Each level of the index and the columns holds the states of one variable."""
        if table.ndim == 2:
            table = self.tidied(table, scope)
        names = self.level_variables([name for axis in table.axes for name in axis.names], scope)
        values, start = table.to_numpy(), 0
        for position, axis in enumerate(table.axes):
            levels = [axis.get_level_values(i).tolist() for i in range(axis.nlevels)]
            values = values.take(self.order(names[start : start + len(levels)], levels), position)
            start += len(levels)
        shape = [len(self.variables[name]) for name in names]
        return values.reshape(shape).transpose([names.index(name) for name in scope])

    def tidied(self, frame: Any, scope: tuple[str, ...]) -> Any:
        """The frame with its columns of states in the index, and without a spare axis."""
        states = self.variables[scope[-1]]
        keys = [name for name in scope if name in list(frame.columns) and name not in states]
        if keys and frame.columns.is_unique:
            frame = frame.set_index(keys, append=any(name in scope for name in frame.index.names))
        rows, columns = frame.axes
        if len(columns) == 1 and rows.nlevels == len(scope):
            return frame.iloc[:, 0]
        if len(rows) == 1 and columns.nlevels == len(scope):
            return frame.iloc[0]
        return frame

    def level_variables(self, levels: list[object], scope: tuple[str, ...]) -> list[str]:
        """The variable of each level: the one it names, else the first that is left."""
        found = [Matcher(scope).find(str(level)) if level is not None else None for level in levels]
        named = [axis for axis in found if axis is not None]
        foreign = any(level in self.variables and level not in scope for level in levels)
        if foreign or len(levels) != len(scope) or len(set(named)) < len(named):
            raise InputError(
                f"{self.where}: the index and columns have the levels {levels}, "
                f"but need one level for each of {listing(scope)}"
            )
        left = (name for axis, name in enumerate(scope) if axis not in named)
        return [next(left) if axis is None else scope[axis] for axis in found]

    def order(self, names: Sequence[str], levels: Sequence[Iterable[object]]) -> Ints:
        """Where each combination of the states of `names` stands among the labels."""
        shape = [len(self.variables[name]) for name in names]
        cells = np.ravel_multi_index(tuple(map(self.positions, names, levels)), shape)
        counts = np.bincount(cells, minlength=min(math.prod(shape), len(cells) + 1))
        if (counts != 1).any():
            cell = int(counts.argmax() if counts.max() > 1 else counts.argmin())
            states = zip(names, np.unravel_index(cell, shape), strict=True)
            label = ", ".join(f"{name}={self.variables[name][i]}" for name, i in states)
            fault = "is given twice" if counts[cell] else "is missing; give every state, even at 0"
            raise InputError(f"{self.where}: the entry for {label} {fault}")
        return int32(cells.argsort())

    def positions(self, name: str, labels: Iterable[object]) -> Ints:
        if name not in self._matchers:
            self._matchers[name] = Matcher(self.variables[name])
        found = []
        for label in labels:
            found.append(self._matchers[name].find(str(label)))
            if found[-1] is None:
                where = f"{self.where}, variable {name!r}"
                raise unknown("state", label, self.variables[name], where)
        return int32(found)
