"""What the readers of record files share."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from pdgfast.errors import FileError, FormatError, InputError, PDGError, require
from pdgfast.io.files import FilePath, file_name
from pdgfast.model.names import Matcher, Variables
from pdgfast.model.records import match_columns

pa = require("pyarrow", "tables")

STANDARD = "-"  # the name of standard input and output
PARQUET_SUFFIXES = (".parquet", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class RecordFile(NamedTuple):
    """A file of records. One that was `listed` from a folder may be empty."""

    path: str
    listed: bool = False
    partition: tuple[tuple[str, str | None], ...] = ()  # from the folders `column=value` above it

    def header(self, names: list[str]) -> list[str]:
        """The file's own columns, and then those of its partition."""
        return names + [name for name, _ in self.partition if name not in names]


class Block(NamedTuple):
    """Some rows of a file. `progress` is the bytes of the file that they stand for."""

    cells: dict[str, Any]  # Arrow columns by variable
    kept: list[Any]
    lines: Any  # each row's line, in a text file
    progress: float

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.cells.values())))


class Columns(NamedTuple):
    """Where a file has the variables, and the columns to keep."""

    variables: dict[str, int]
    kept: list[int]
    constants: dict[int, str | None]  # the columns of the partition

    @classmethod
    def find(
        cls, file: RecordFile, names: list[str], variables: Variables, keep: Iterable[str]
    ) -> Columns:
        header, partition = file.header(names), dict(file.partition)
        kept = [kept_column(header, name) for name in keep]
        constants = {i: partition[header[i]] for i in range(len(names), len(header))}
        return cls(match_columns(variables, header, kept), kept, constants)

    @property
    def used(self) -> list[int]:
        """The columns to read: at least one, to count the rows."""
        return sorted({*self.variables.values(), *self.kept} - {*self.constants}) or [0]

    def block(self, read: dict[int, Any], lines: Any, progress: float) -> Block:
        """`read` has the values of the `used` columns."""
        n_rows = len(next(iter(read.values())))
        for i, value in self.constants.items():
            zeros = pa.repeat(pa.scalar(0, pa.int32()), n_rows)
            read[i] = pa.DictionaryArray.from_arrays(zeros, pa.array([value], pa.string()))
        cells = {name: read[i] for name, i in self.variables.items()}
        return Block(cells, [read[i] for i in self.kept], lines, progress)


def arrow_numbers(numbers: Any) -> Any:
    """`pa.array` without its import of pandas, which takes as long as scoring a million records."""
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, data])


def arrow_texts(texts: Iterable[str]) -> Any:
    """Likewise."""
    data = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, data)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(data), *map(pa.py_buffer, (offsets, b"".join(data))))


def kept_column(header: list[str], name: str) -> int:
    position = Matcher(header).position(name, "column")
    if header.count(header[position]) > 1:
        raise InputError(f"more than one column is named {header[position]!r}")
    return position


def input_files(records: FilePath | Iterable[FilePath], output: str) -> list[RecordFile]:
    """The files, with each folder replaced by those in and below it."""
    several = isinstance(records, Iterable) and not isinstance(records, str)
    files = []
    for path in map(file_name, records if several else [records]):  # type: ignore[arg-type]
        with reading(path):
            files += _listed(path, output) if os.path.isdir(path) else [_named(path)]
    if not files:
        raise InputError("there is no file of records to read")
    if files.count(RecordFile(STANDARD)) > 1:
        raise InputError("standard input can be read only once")
    return files


def _named(path: str, listed: bool = False) -> RecordFile:
    """A file, with a column for each folder `column=value` in its path."""
    split = (step.partition("=") for step in os.path.normpath(path).split(os.sep)[:-1])
    pairs = {unquote(key): unquote(value) for key, equals, value in split if equals}
    partition = ((k, None if value == _NULL_PARTITION else value) for k, value in pairs.items())
    return RecordFile(path, listed, tuple(partition))


def _listed(folder: str, output: str) -> list[RecordFile]:
    """By name, with numbers in numeric order. Leaves out what is hidden, and the job's output."""
    fs, root = require("pyarrow.fs", "tables"), os.path.realpath(folder)
    parts, found = os.path.join(os.path.realpath(output), ""), []
    for entry in fs.LocalFileSystem().get_file_info(fs.FileSelector(root, recursive=True)):
        steps = os.path.relpath(entry.path, root).split(os.sep)
        hidden = any(step[0] == "." or (step[0] == "_" and "=" not in step) for step in steps)
        written = len(parts) > len(root) + 1 and os.path.join(root, *steps).startswith(parts)
        if not (hidden or written or entry.type == fs.FileType.Directory or entry.size == 0):
            found.append(steps)
    found.sort(key=lambda steps: list(map(_numeric_order, steps)))
    return [_named(os.path.join(folder, *steps), listed=True) for steps in found]


def _numeric_order(name: str) -> tuple[list[int | str], str]:
    return [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", name))], name


def is_parquet(path: str) -> bool:
    if path.lower().endswith(PARQUET_SUFFIXES):
        return True
    if path == STANDARD or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"  # the mark, and the first field of a page header


def shown(path: str) -> str:
    return "standard input" if path == STANDARD else path


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    name = shown(path)
    try:
        yield
    except PDGError as error:
        error.args = (f"{name}: {error}",)
        raise
    except MemoryError:
        raise
    except (OSError, EOFError, UnicodeError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise FileError(f"cannot read {name}: {os.strerror(error.errno)}") from error
        raise FormatError(f"{name} is damaged, or not a file of records: {error}") from error
