"""Records as integer arrays: one column per variable, state positions, -1 for missing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from pdgfast.errors import InputError, require
from pdgfast.model.names import Matcher, Variables, is_integer, listing, unknown

Positions: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.signedinteger[Any]]]"

MISSING = -1
UNKNOWN = -2  # a cell that names no state
_FORMS = "records are a DataFrame or Arrow table of states, or an integer array of state positions"


def encode(variables: Variables, records: object, encoded: bool = False) -> Positions:
    """Checked state positions, of shape (records, variables).

    The result has any signed integer type and any strides, and may be the caller's own array.
    `encoded=True` says that integers are positions, in an array or in a table.
    """
    positions = unchecked(variables, records, encoded)
    check_positions(variables, positions)
    return positions


def unchecked(variables: Variables, records: object, encoded: bool) -> Positions:
    """Like `encode`, for a caller that checks the range of an integer array as it reads it."""
    table = _as_table(records)
    if table is None:
        array = _as_array(records, len(variables))
        if array.dtype.kind in "iu":
            if not encoded:
                _refuse_ambiguous(variables)
            return _signed(array)
        table = list(variables), list(array.T)
    header, columns = table
    found = match_columns(variables, header)
    if len({len(column) for column in columns}) > 1:
        raise InputError("the columns of the records differ in length")
    return Codebook(variables, encoded).encode({v: columns[i] for v, i in found.items()})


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


def match_columns(variables: Collection[str], header: Sequence[str]) -> dict[str, int]:
    """The column of each variable that has one. An exact name goes before a near one."""
    names = list(variables)
    matcher = Matcher(names)
    candidates: dict[str, list[int]] = {}
    for i, text in enumerate(header):
        if (v := matcher.find(text)) is not None:
            candidates.setdefault(names[v], []).append(i)
    if not candidates:
        raise InputError(
            f"no column matches a variable: the columns are {listing(header)}, "
            f"and the variables are {listing(names)}"
        )
    found = {}
    for name, near in candidates.items():
        best = [i for i in near if header[i] == name] or near
        if len(best) > 1:
            rivals = listing([header[i] for i in best])
            raise InputError(f"the variable {name!r} has more than one column: {rivals}")
        found[name] = best[0]
    return found


class Codebook:
    """Turns columns of states into positions. `missing` lists texts that mean an empty cell."""

    def __init__(
        self, variables: Variables, encoded: bool = False, missing: Iterable[str] = ()
    ) -> None:
        self._variables = variables
        self._index = {name: v for v, name in enumerate(variables)}
        self._encoded = encoded
        self._missing = {"", *missing, *(["-1", "-1.0"] if encoded else [])}
        self._matchers: dict[str, Matcher] = {}
        self._dtype = np.min_scalar_type(-max([2, *map(len, variables.values())]))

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
        by_variable = np.full((len(self._variables), n_rows), MISSING, self._dtype)
        faults = []
        for name, column in columns.items():
            codes, labels = _factorised(name, column)
            found = [self._position(name, label) for label in labels]
            cells = by_variable[self._index[name]]
            np.array([MISSING, *found], self._dtype).take(codes, out=cells, mode="clip")
            if not lenient and UNKNOWN in found and cells.min(initial=0) == UNKNOWN:
                row = int(cells.argmin())
                faults.append((row, name, labels[codes[row] - 1]))
        if faults:
            row, name, label = min(faults, key=lambda fault: fault[0])
            place = f"{where(row)}, column {name!r}"
            raise unknown("state", _text(label), self._states(name), place)
        return by_variable.T

    def _states(self, name: str) -> Sequence[str]:
        states = self._variables[name]
        return [str(i) for i in range(len(states))] if self._encoded else states

    def _position(self, name: str, label: object) -> int:
        if label is None or (isinstance(label, (float, np.floating)) and label != label):
            return MISSING
        text = _text(label)
        if name not in self._matchers:
            self._matchers[name] = Matcher(self._states(name))
        position = self._matchers[name].find(text) if text else None
        if position is not None:
            return position
        return MISSING if text.strip() in self._missing else UNKNOWN


def decode(cell: bytes) -> str:
    """Text from a file: UTF-8, or else what Windows writes."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode("cp1252", "replace")


def _text(label: object) -> str:
    return decode(label) if isinstance(label, bytes) else str(label)


def _is(value: object, module: str, *classes: str) -> bool:
    """isinstance, without importing a library that the caller has not."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _factorised(name: str, column: Any) -> tuple[Positions, Sequence[object]]:
    """Codes, 0 for a null, and the distinct labels that they number from 1."""
    try:
        if _is(column, "pyarrow", "Array", "ChunkedArray"):
            return _factorised_arrow(column)
        if _is(column, "pandas", "Series"):
            codes, uniques = column.factorize()
            return codes + 1, list(uniques.to_numpy() if uniques.dtype.kind == "f" else uniques)
        seen: dict[str | None, int] = {}
        texts = (None if _is_null(cell) else _text(cell) for cell in column)
        return np.array([seen.setdefault(text, len(seen) + 1) for text in texts], np.intp), list(
            seen
        )
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"column {name!r} does not hold states ({error})") from None


def _is_null(cell: object) -> bool:
    if isinstance(cell, (float, np.floating)):
        return bool(cell != cell)
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def _factorised_arrow(column: Any) -> tuple[Positions, Sequence[object]]:
    if column.null_count == len(column):
        return np.zeros(len(column), np.intp), []
    if not hasattr(column.type, "index_type"):
        column = column.dictionary_encode()
    if hasattr(column, "chunks"):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    indices, labels, start = column.indices, column.dictionary, column.offset
    # From the buffers, as Arrow's fill_null would take longer than scoring the records.
    validity, data = indices.buffers()
    raw = np.frombuffer(data, str(indices.type), start + len(indices))[start:]
    codes = np.add(raw, 1, dtype=np.intp, casting="unsafe")
    if indices.null_count:
        bits = np.frombuffer(validity, np.uint8)[start // 8 :]
        codes *= np.unpackbits(bits, count=start % 8 + len(raw), bitorder="little")[start % 8 :]
    floats = str(labels.type) == "float"  # as Python floats, 0.1 would read 0.10000000149
    return codes, list(labels.to_numpy(False)) if floats else labels.to_pylist()


def _as_table(records: Any) -> tuple[list[str], list[Any]] | None:
    """The header and the columns, if the records have named columns."""
    if _is(records, "pandas", "DataFrame"):
        return list(map(str, records.columns)), [column for _, column in records.items()]
    if _is(records, "pyarrow", "Table", "RecordBatch"):
        return records.schema.names, records.columns
    if isinstance(records, Mapping):
        for name, column in records.items():
            if isinstance(column, (str, bytes)) or not hasattr(column, "__len__"):
                raise InputError(f"{name!r} is not a column of states; put one record in a list")
        return list(map(str, records)), list(records.values())
    if isinstance(records, list) and records and all(isinstance(r, Mapping) for r in records):
        names = dict.fromkeys(name for record in records for name in record)
        return list(map(str, names)), [[record.get(name) for record in records] for name in names]
    if hasattr(records, "__arrow_c_stream__") and hasattr(records, "columns"):
        return _as_table(require("pyarrow", "tables").table(records))
    return None


def _as_array(records: Any, n_variables: int) -> Any:
    if _is(records, "numpy.ma", "MaskedArray") and records.dtype.kind in "iu":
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
    if array.dtype.kind not in "iuUSO":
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
    for name, states in variables.items():
        if all(map(is_integer, states)) and any(s != str(i) for i, s in enumerate(states)):
            raise InputError(
                f"an integer array is ambiguous, as variable {name!r} has the states "
                f"{listing(states)}: pass encoded=True if it holds positions, or else a DataFrame"
            )
