"""Records as integer arrays: one column per variable, state positions, -1 for missing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from pdgfast.errors import InputError
from pdgfast.model.frames import (
    Frame,
    Items,
    as_frame,
    cells,
    holds_intervals,
    is_instance,
    is_null,
    label_text,
)
from pdgfast.model.names import Matcher, Variables, listing, matcher_of

Positions: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.signedinteger[Any]]]"

MISSING = -1
UNKNOWN = -2  # a cell that names no state
_FORMS = "records are a DataFrame or Arrow table of states, or an integer array of state positions"


def encode(
    variables: Variables,
    records: object,
    encoded: bool = False,
    items: Items | None = None,
    unknown: str = "error",
) -> Positions:
    """Checked state positions, of shape (records, variables).

    The result has any signed integer type and any strides, and may be the caller's own array.
    `encoded=True` says that integers are positions, in an array or in a table. The records come
    first among the `items` of a call, and so set their order. `unknown="missing"` reads a cell that
    names no state as missing.
    """
    positions = unchecked(variables, records, encoded, items, unknown)
    check_positions(variables, positions)
    return positions


def unchecked(
    variables: Variables,
    records: object,
    encoded: bool,
    items: Items | None = None,
    unknown: str = "error",
) -> Positions:
    """Like `encode`, for a caller that checks the range of an integer array as it reads it."""
    lenient, frame = is_lenient(unknown), as_frame(records)
    if frame is None:
        array = _as_array(records, variables)
        if array.dtype.kind in "iu":
            if not encoded:
                _refuse_ambiguous(variables)
            array, cards = _signed(array), map(len, variables.values())
            return np.where((array >= 0) & (array < [*cards]), array, MISSING) if lenient else array
        frame = Frame(list(variables), list(array.T))
    if items is not None:
        items.order(frame.row_labels, "the records")
    columns = {v: column for v, (_, column) in variable_columns(variables, frame).items()}
    positions = Codebook(variables, encoded).encode(columns, lenient=lenient)
    return np.maximum(positions, MISSING, out=positions) if lenient else positions


def is_lenient(unknown: object) -> bool:
    if not isinstance(unknown, str) or unknown not in ("error", "missing"):
        raise InputError(f'unknown must be "error" or "missing", not {unknown!r}')
    return unknown == "missing"


def variable_columns(variables: Variables, frame: Frame) -> dict[str, tuple[int, Any]]:
    """Each variable's column, and its place. The named levels of the index follow the columns."""
    named = [v for v in frame.row_labels if v.name is not None and v.name not in frame.header]
    header = list(map(label_text, (*frame.header, *(level.name for level in named))))
    columns = [*frame.columns, *(level.labels for level in named)]
    return {v: (i, columns[i]) for v, i in match_columns(variables, header).items()}


def check_positions(variables: Variables, positions: Positions) -> None:
    if not positions.size:
        return
    cards = np.array([len(states) for states in variables.values()])
    wrong = (positions.min(0) < MISSING) | (positions.max(0) >= cards)
    if wrong.any():
        v = int(wrong.argmax())
        column = positions[:, v]
        row = int(((column < MISSING) | (column >= cards[v])).argmax())
        name = list(variables)[v]
        raise InputError(
            f"row {row}, column {name!r}: {column[row]} is not a position from 0 to "
            f"{cards[v] - 1}, or -1 for missing; the states are {listing(variables[name])}"
        )


def match_columns(
    variables: Collection[str], header: Sequence[str], spoken_for: Collection[int] = ()
) -> dict[str, int]:
    """The column of each variable that has one. An exact name goes before a near one.

    A column that looks like a misspelt variable is an error, unless it is `spoken_for`.
    """
    names: Sequence[str] = ()
    matcher = None
    candidates: dict[str, list[int]] = {}
    for i, text in enumerate(header):
        if text not in variables:
            matcher = matcher or matcher_of(names := tuple(variables))
            if (v := matcher.find(text)) is None:
                continue
            text = names[v]
        candidates.setdefault(text, []).append(i)
    found = {}
    for name, near in candidates.items():
        best = [i for i in near if header[i] == name] or near
        if len(best) > 1:
            rivals = listing([header[i] for i in best])
            raise InputError(f"the variable {name!r} has more than one column: {rivals}")
        found[name] = best[0]
    if len(found) < min(len(header), len(variables)):
        used = {*found.values(), *spoken_for}
        _refuse_lookalikes(
            [name for name in variables if name not in found],
            [text for i, text in enumerate(header) if i not in used],
        )
    if not found:
        raise InputError(
            f"no column matches a variable: the columns are {listing(header)}, "
            f"and the variables are {listing(variables)}"
        )
    return found


def _refuse_lookalikes(variables: list[str], columns: list[str]) -> None:
    from pdgfast.model.spelling import lookalikes

    for variable, column in lookalikes(variables, columns):
        raise InputError(
            f"the variable {variable!r} has no column, and the column {column!r} has nearly its "
            f"name: call it {variable!r}, or leave it out if it is something else"
        )


class Codebook:
    """Turns columns of states into positions. `missing` lists texts that mean an empty cell."""

    def __init__(
        self, variables: Variables, encoded: bool = False, missing: Iterable[str] = ()
    ) -> None:
        self._variables = variables
        self._index = {name: v for v, name in enumerate(variables)}
        self._encoded = encoded
        self._missing = [*missing, *(["-1"] if encoded else [])]
        self._matchers: dict[str, Matcher] = {}
        self.dtype = np.min_scalar_type(-max([2, *map(len, variables.values())]))

    def encode(
        self,
        columns: Mapping[str, Any],
        where: Callable[[int], str] = "row {}".format,
        lenient: bool = False,
    ) -> Positions:
        """The positions for pandas, Arrow or plain columns, by variable.

        An unknown state is an error, in which `where` names the row; if `lenient`, it becomes
        UNKNOWN.
        """
        n_rows = len(next(iter(columns.values())))
        by_variable = np.full((len(self._variables), n_rows), MISSING, self.dtype)
        faults = []
        for name, column in columns.items():
            intervals = self._matcher(name).intervals
            codes, labels = (intervals and intervals.grouped(column)) or factorised(name, column)
            found = [self.position(name, label) for label in labels]
            out = by_variable[self._index[name]]
            _take(np.array([MISSING, *found], self.dtype), codes, out)
            if not lenient and UNKNOWN in found and out.min(initial=0) == UNKNOWN:
                row = int(out.argmin())
                faults.append((row, name, labels[codes[row] - 1]))
        if faults:
            row, name, label = min(faults, key=lambda fault: fault[0])
            text, matcher = label_text(label), self._matcher(name)
            if not matcher.holding(text):
                matcher = matcher_of(matcher.names[: len(self._variables[name])])
            raise matcher.refusal(text, "state", f"{where(row)}, column {name!r}")
        return by_variable.T

    def _matcher(self, name: str) -> Matcher:
        """Of the states, and after them the texts for a missing cell that are no state."""
        if name not in self._matchers:
            states = self._variables[name]
            states = tuple(map(str, range(len(states)))) if self._encoded else states
            marks = tuple(text for text in self._missing if text not in states)
            self._matchers[name] = matcher_of(states + marks)
        return self._matchers[name]

    def position(self, name: str, label: object) -> int:
        """The position of one cell's state, or MISSING or UNKNOWN."""
        if type(label) is not str and is_null(label):
            return MISSING
        text = label_text(label)
        found = self._matcher(name).holding(text) if text else ()
        if not found:
            return UNKNOWN if text.strip() else MISSING
        if min(found) >= len(self._variables[name]):
            return MISSING
        return found[0] if len(found) == 1 else UNKNOWN


def _take(table: Positions, codes: Positions, out: Positions) -> None:
    if table.itemsize == codes.itemsize == 1:  # NumPy would widen the codes first
        out[:] = np.frombuffer(codes.tobytes().translate(table.tobytes().ljust(256)), table.dtype)
    else:
        table.take(codes, out=out, mode="clip")


def factorised(name: str, column: Any) -> tuple[Positions, Sequence[object]]:
    """Codes, 0 for a null, and the labels that they number from 1."""
    try:
        if hasattr(column, "to_arrow"):  # polars
            column = column.to_arrow()
        if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
            if not holds_intervals(column):
                return _factorised_arrow(column)
            column = column.to_pandas()
        if is_instance(column, "pandas", "Series", "Index"):
            codes, uniques = column.array.factorize()  # a Series would build an Index of them
            return codes + 1, cells(uniques)
        seen: dict[str | None, int] = {}
        texts = (None if is_null(cell) else label_text(cell) for cell in column)
        codes = np.array([seen.setdefault(text, len(seen) + 1) for text in texts], np.intp)
        return codes, list(seen)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"column {name!r} does not hold states ({error})") from None


def _factorised_arrow(column: Any) -> tuple[Positions, Sequence[object]]:
    """Each chunk keeps its own labels, as Arrow cannot join all dictionaries."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.intp), []
    if not hasattr(column.type, "index_type"):
        column = column.dictionary_encode()
    chunks = list(filter(len, getattr(column, "chunks", [column])))
    few = sum(len(chunk.dictionary) for chunk in chunks) < np.iinfo(np.int8).max
    codes: Any = np.empty(len(column), np.int8 if few else np.intp)
    at, before, dictionary = 0, 0, None
    labels: list[object] = []
    for chunk in chunks:
        if dictionary is None or not dictionary.equals(chunk.dictionary):
            dictionary, before = chunk.dictionary, len(labels)
            labels += cells(dictionary)
        indices, start, out = chunk.indices, chunk.offset, codes[at : at + len(chunk)]
        # From the buffers, as Arrow's fill_null would take longer than scoring the records.
        validity, data = indices.buffers()
        raw = np.frombuffer(data, str(indices.type), start + len(chunk))[start:]
        np.add(raw, before + 1, out=out, dtype=codes.dtype, casting="unsafe")
        if indices.null_count:
            bits = np.frombuffer(validity, np.uint8)[start // 8 :]
            valid = np.unpackbits(bits, count=start % 8 + len(raw), bitorder="little")
            out *= valid.view(np.int8)[start % 8 :]
        at += len(chunk)
    return codes, labels


def _as_array(records: Any, variables: Variables) -> Any:
    n_variables = len(variables)
    if is_instance(records, "numpy.ma", "MaskedArray") and records.dtype.kind in "iu":
        records = np.where(records.mask, MISSING, _signed(records.data))
    try:
        array = np.asarray(records)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{_FORMS} ({error})") from None
    if array.shape == (0,):
        return np.empty((0, n_variables), np.int8)
    if array.ndim == 0:
        raise InputError(f"{_FORMS}, not {type(records).__name__}")
    if array.ndim != 2 or array.shape[1] != n_variables:
        raise InputError(
            f"an array of records has one column per variable, so the shape (B, {n_variables}), "
            f"not {array.shape}"
        )
    raw = array.dtype.kind == "f" and any(matcher_of(s).intervals for s in variables.values())
    if array.dtype.kind not in "iuUSO" and not raw:
        raise InputError(f"{_FORMS} with -1 for missing, not an array of {array.dtype}")
    return array


def _signed(array: Any) -> Positions:
    """The same numbers, signed, aligned and in the machine's byte order."""
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "u":
        fits = int(array.max(initial=0)) >> (8 * array.itemsize - 1) == 0
        if not fits and array.itemsize == 8:
            raise InputError(f"{array.max()} is not the position of a state")
        array = array.view(f"i{array.itemsize}") if fits else array.astype(f"i{2 * array.itemsize}")
    signed: Positions = array
    return signed


def _refuse_ambiguous(variables: Variables) -> None:
    for states in dict.fromkeys(variables.values()):
        if matcher_of(states).misplaces_integers:
            name = next(name for name in variables if variables[name] == states)
            raise InputError(
                f"an integer array is ambiguous, as variable {name!r} has the states "
                f"{listing(states)}: pass encoded=True if it holds positions, or else a DataFrame"
            )
