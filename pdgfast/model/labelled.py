"""Tables of numbers that are labelled with states: nested dicts, and frames of any library."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pdgfast.arrays import Ints, int32
from pdgfast.errors import InputError
from pdgfast.model.frames import (
    Frame,
    Items,
    Level,
    as_dict,
    as_frame,
    cells,
    has_columns,
    is_default,
    label_text,
)
from pdgfast.model.names import Variables, listing, matcher_of

_LISTS = {list, tuple}


def unlabelled(
    table: Any,
    variables: Variables,
    scope: tuple[str, ...],
    where: str,
    items: Items | None = None,
    partial: bool = False,
) -> object:
    """`table` with whatever is labelled put in the order of `scope` and its states.

    With `items` it may have one more axis, which then stands in front, in their order. With
    `partial`, whatever is left out or None is NaN.
    """
    if type(table) is np.ndarray and not table.dtype.names:
        return table
    if items is not None and _Reader(variables, where).n_axes(table, scope) <= len(scope):
        items = None
    if _plain(table, len(scope) + (items is not None)):
        return table
    reader = _Reader(variables, where, partial)
    return reader.ordered(table, scope) if items is None else reader.batch(table, scope, items)


def last_labels(table: Any) -> Sequence[object] | None:
    """The labels along the last axis of a table or batch over one variable, if it has any."""
    if type(table) in _LISTS:
        return last_labels(table[0]) if table and type(table[0]) not in _LISTS else None
    if isinstance(table := as_dict(table), Mapping):
        return list(table)
    if (frame := as_frame(table)) is None:
        return None
    series = getattr(table, "ndim", 2) == 1 and frame.row_labels
    return cells(frame.row_labels[-1].labels) if series else frame.header


def _plain(table: Any, depth: int) -> bool:
    """Whether there are only lists down to `depth`. Much faster than visiting each."""
    rows = [table]
    for level in range(depth):
        if level:
            rows = list(chain.from_iterable(rows))
        if not _LISTS.issuperset(map(type, rows)):
            return False
    return True


class _Grid(NamedTuple):
    """Columns of numbers, with the labels down their side and across their top."""

    side: Sequence[Level]
    top: Sequence[Level]
    columns: list[Any]


class _Reader:
    def __init__(self, variables: Variables, where: str, partial: bool = False) -> None:
        self.variables, self.where, self.partial = variables, where, partial

    def n_axes(self, table: Any, scope: tuple[str, ...]) -> int:
        """The axes of a table in any form, judged by its first entry."""
        count = 0
        while count <= len(scope):
            if (grid := self.grid(table, scope)) is not None:
                return count + max(len(grid.side), 1) + len(grid.top)
            if not isinstance(table, (list, tuple, Mapping)):
                return count + len(getattr(table, "shape", [0] * hasattr(table, "to_pylist")))
            if not table:
                return len(scope) + 1
            if isinstance(table, Mapping):
                key, table = next(iter(table.items()))
                count += len(key) if isinstance(key, tuple) else 1
                if count >= len(scope):
                    return count + hasattr(table, "__len__") * bool(getattr(table, "ndim", 1))
            else:
                count, table = count + 1, table[0]
        return count

    def batch(self, table: Any, scope: tuple[str, ...], items: Items) -> object:
        if isinstance(table, (list, tuple)):
            return [self.ordered(item, scope) for item in table]
        grid = self.grid(table, scope, keyed_by_state=True)
        if grid is None:
            return table
        if len(grid.top) == len(scope) and not any(v.name in scope for v in grid.side):
            values = self.from_grid(grid._replace(side=()), scope, len(grid.columns[0]))
            return values[items.order(grid.side, self.where)]
        # Whole tables, one under another: the first level that names no variable is the item.
        i = next((i for i, level in enumerate(grid.side) if not self.names_variable(level)), None)
        if i is None:
            raise self.wrong_levels(grid, scope)
        rows: dict[object, list[int]] = {}
        for row, item in enumerate(cells(grid.side[i].labels)):
            rows.setdefault(item, []).append(row)
        side = [(v.name, cells(v.labels)) for j, v in enumerate(grid.side) if j != i]
        columns = [np.asarray(column) for column in grid.columns]
        parts = (
            _Grid(
                [Level(name, [labels[row] for row in some]) for name, labels in side],
                grid.top,
                [column[some] for column in columns],
            )
            for some in rows.values()
        )
        values = np.array([self.from_grid(part, scope) for part in parts])
        return values[items.order([Level(grid.side[i].name, list(rows))], self.where)]

    def ordered(self, table: Any, scope: tuple[str, ...]) -> object:
        if not scope:
            return table
        if table is None and self.partial:
            return np.full([len(self.variables[name]) for name in scope], np.nan)
        if (grid := self.grid(table, scope)) is not None:
            if len(grid.top) == len(scope) and len(grid.columns[0]) == 1:
                return self.from_grid(grid._replace(side=()), scope, 1)[0]
            numbers = Level(None, range(len(grid.columns[0])))
            return self.from_grid(grid._replace(side=grid.side or [numbers]), scope)
        if isinstance(table := as_dict(table), Mapping):
            return self.from_dict(table, scope)
        if isinstance(table, (list, tuple)):
            return [self.ordered(row, scope[1:]) for row in table]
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
        values = [*table.values(), None]
        rows = [self.ordered(values[i], scope[depth:]) for i in self.order(scope[:depth], levels)]
        for name in reversed(scope[1:depth]):
            k = len(self.variables[name])
            rows = [rows[i : i + k] for i in range(0, len(rows), k)]
        return rows

    def grid(
        self, table: Any, scope: tuple[str, ...], keyed_by_state: bool = False
    ) -> _Grid | None:
        """The labels and numbers of a frame. Dicts make one if a key names a variable."""
        if not scope or isinstance(table, (tuple, float)):
            return None
        keyed = table[0] if isinstance(table, list) and table else table
        if isinstance(table, list) and isinstance(keyed, Mapping):  # rows, or else whole tables
            if any(hasattr(c, "__len__") and not isinstance(c, str) for c in keyed.values()):
                return None
        elif isinstance(table, list):
            return None
        if isinstance(keyed, Mapping) and not keyed_by_state:
            if not self.state_columns(list(keyed), scope):
                return None
        elif not (keyed_by_state or has_columns(table) or hasattr(table, "ndim")):
            return None
        try:
            frame = as_frame(table)
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None
        if frame is not None and frame.row_labels and getattr(table, "ndim", 2) != 2:
            return _Grid(frame.row_labels, [], frame.columns)  # a Series
        return None if frame is None else self.tidied(frame, scope)

    def state_columns(self, header: list[Any], scope: tuple[str, ...]) -> list[int]:
        """The columns that are named after a variable, and not after a state."""
        states = [matcher_of(self.variables[name]) for name in (scope[0], scope[-1])]
        names, found = matcher_of(scope), []
        for i, text in enumerate(map(label_text, header)):
            if text in scope:
                named = not any(text in of.names for of in states)
            else:
                named = not any(of.candidates(text) for of in states) and bool(
                    names.candidates(text)
                )
            found += [i] * named
        return found

    def tidied(self, frame: Frame, scope: tuple[str, ...]) -> _Grid:
        """Columns of states go to the side, and a lone column of numbers needs no label."""
        side, keys = list(frame.row_labels), self.state_columns(frame.header, scope)
        if keys:
            side = [level for level in side if self.names_variable(level)]
            side += [Level(frame.header[i], frame.columns[i]) for i in keys]
        rest = [i for i in range(len(frame.header)) if i not in keys]
        if not rest:
            raise InputError(f"{self.where}: the table has no column of numbers")
        header, columns = [frame.header[i] for i in rest], [frame.columns[i] for i in rest]
        if len(rest) == 1 and len(side) >= len(scope):
            state = isinstance(header[0], str) and header[0] in self.variables[scope[-1]]
            if not (state and is_default(side)):
                return _Grid(side, [], columns)
        names = frame.header_names
        levels = zip(*header, strict=True) if len(names) > 1 else [header]
        return _Grid(side, list(map(Level, names, levels)), columns)

    def names_variable(self, level: Level) -> bool:
        name = level.name
        return name is not None and bool(matcher_of(self.variables).candidates(label_text(name)))

    def from_grid(self, grid: _Grid, scope: tuple[str, ...], n_items: int | None = None) -> Any:
        """Each level holds the states of one variable. With `n_items`, the rows are a batch."""
        names, n_side = self.level_variables(grid, scope), len(grid.side)
        for name, level in zip(names, (*grid.side, *grid.top), strict=True):
            self.check_numbering(name, level)
        across = self.order(names[n_side:], [v.labels for v in grid.top]) if grid.top else [0]
        columns = [*grid.columns, np.full(len(grid.columns[0]), np.nan)]
        values = np.stack([np.asarray(columns[i]) for i in across], axis=1)
        if grid.side:
            values = np.vstack([values, np.full(len(across), np.nan)]) if self.partial else values
            values = values[self.order(names[:n_side], [cells(v.labels) for v in grid.side])]
        front = [] if n_items is None else [n_items]
        values = values.reshape(front + [len(self.variables[name]) for name in names])
        return values.transpose([0] * len(front) + [len(front) + names.index(v) for v in scope])

    def check_numbering(self, name: str, level: Level) -> None:
        """The numbers that pandas gives to unlabelled rows do not stand for False and True."""
        states = self.variables[name]
        if len(states) == 2 and states[0].lower() == "true" and is_default([level]):
            raise InputError(
                f"{self.where}: the labels 0 and 1 are ambiguous for {name!r}, whose first state "
                f"is {states[0]!r}; use the states, or name that axis {name!r} if 0 means false"
            )

    def level_variables(self, grid: _Grid, scope: tuple[str, ...]) -> list[str]:
        """The variable of each level: the one it names, else the first that is left."""
        levels, matcher = [*grid.side, *grid.top], matcher_of(scope)
        found = [None if v.name is None else matcher.find(label_text(v.name)) for v in levels]
        named = [axis for axis in found if axis is not None]
        foreign = any(
            axis is None and self.names_variable(level)
            for axis, level in zip(found, levels, strict=True)
        )
        if foreign or len(levels) != len(scope) or len(set(named)) < len(named):
            raise self.wrong_levels(grid, scope)
        left = (name for axis, name in enumerate(scope) if axis not in named)
        return [next(left) if axis is None else scope[axis] for axis in found]

    def wrong_levels(self, grid: _Grid, scope: tuple[str, ...]) -> InputError:
        levels = [level.name for level in (*grid.side, *grid.top)]
        return InputError(
            f"{self.where}: the index and columns have the levels {levels}, "
            f"but need one level for each of {listing(scope)}"
        )

    def order(self, names: Sequence[str], levels: Sequence[Iterable[object]]) -> Ints:
        """Where each combination of the states of `names` stands among the labels, or -1."""
        shape = [len(self.variables[name]) for name in names]
        if math.prod(shape) > np.iinfo(np.intp).max:
            raise InputError(f"{self.where}: {listing(names)} have too many states for one table")
        flat = np.ravel_multi_index(tuple(map(self.positions, names, levels)), shape)
        if self.partial and len(np.unique(flat)) == len(flat):
            places = np.full(math.prod(shape), -1, np.int32)
            places[flat] = np.arange(len(flat))
            return places
        size = (
            math.prod(shape) if self.partial else min(math.prod(shape), len(flat) + 1)
        )  # finds a gap
        counts = np.bincount(flat[flat < size], minlength=size)
        if (counts != 1).any():
            cell = int(counts.argmax() if counts.max() > 1 else counts.argmin())
            states = zip(names, np.unravel_index(cell, shape), strict=True)
            label = ", ".join(f"{name}={self.variables[name][i]}" for name, i in states)
            fault = "is given twice" if counts[cell] else "is missing; give every state, even at 0"
            raise InputError(f"{self.where}: the entry for {label} {fault}")
        return int32(flat.argsort())

    def positions(self, name: str, labels: Iterable[object]) -> Ints:
        matcher, where = matcher_of(self.variables[name]), f"{self.where}, variable {name!r}"
        return int32([matcher.position(label, "state", where) for label in labels])
