"""Parquet files of records."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pdgfast.errors import FormatError, require
from pdgfast.model.frames import noted_range
from pdgfast.stream.source import Block, Columns, pa

BLOCK_CELLS = 1 << 22  # decoded at a time
MAX_BLOCK_ROWS = 1 << 17
BUFFER_BYTES = 1 << 16  # per column; without a buffer, a whole row group is read at once


class ParquetReader:
    """A Parquet file's layout, and any range of its rows. `stack` closes it."""

    def __init__(self, stack: ExitStack, path: str, encoding: str | None = None) -> None:
        self._open = require("pyarrow.parquet", "tables").ParquetFile
        self._file = stack.enter_context(pa.OSFile(os.fsencode(path)))
        footer = self._open(self._file)
        self._metadata, self.schema = footer.metadata, footer.schema_arrow
        sizes = [self._metadata.row_group(i).num_rows for i in range(footer.num_row_groups)]
        self.bounds = list(accumulate(sizes, initial=0))  # of the row groups
        self._n_stored = len(self.schema)
        self._index = noted_range(self.schema, self.bounds[-1])
        if self._index is not None:
            self.schema = self.schema.append(pa.field(str(self._index.name), pa.int64()))
        # The columns of bytes, which are text if their encoding is given.
        self._encoded = {
            i: encoding for i, t in enumerate(self.schema.types) if encoding and _is_bytes(t)
        }
        self.types = [
            pa.string() if i in self._encoded else t for i, t in enumerate(self.schema.types)
        ]

    def blocks(
        self, columns: Columns, span: tuple[int, int] | None, n_threads: int
    ) -> Iterator[Block]:
        start, stop = span or (0, self.bounds[-1])
        names = self.schema.names
        wanted = [i for i in columns.used if i < self._n_stored] or [0]
        used = [names[i] for i in wanted]
        stored = set(columns.variables.values()).difference(columns.constants)
        coded = [names[i] for i in stored if _is_text(self.types[i])]
        file = self._open(
            self._file,
            metadata=self._metadata,
            read_dictionary=coded,
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        size = min(MAX_BLOCK_ROWS, 1 + BLOCK_CELLS // len(used))
        row_bytes = self._file.size() / max(self.bounds[-1], 1)
        for group, (at, end) in enumerate(pairwise(self.bounds)):
            if max(at, start) >= min(end, stop):
                continue
            for batch in file.iter_batches(size, [group], used, use_threads=n_threads > 1):
                rows = batch.slice(min(max(start - at, 0), len(batch)), stop - max(start, at))
                first, at = max(start, at), at + len(batch)
                if len(rows):
                    _validate(rows)
                    read = {i: self._decoded(i, rows[names[i]]) for i in wanted}
                    if self._index is not None:
                        some = self._index.labels[first : first + len(rows)]
                        read[self._n_stored] = pa.array(np.arange(some.start, some.stop, some.step))
                    yield columns.block(read, None, len(rows) * row_bytes)
                if at >= stop:
                    break
            if at < min(end, stop):
                raise EOFError(f"row group {group} has fewer rows than the footer says")

    def _decoded(self, i: int, column: Any) -> Any:
        if (encoding := self._encoded.get(i)) is None:
            return column
        try:
            texts = [None if cell is None else cell.decode(encoding) for cell in column.to_pylist()]
        except UnicodeError as error:
            name = self.schema.names[i]
            raise FormatError(
                f"column {name!r} is not {encoding} text ({error}); see --encoding"
            ) from None
        return pa.array(texts, pa.string())


def _validate(rows: Any) -> None:
    """A damaged page can hold any index. Arrow's own check is slow where cells are missing."""
    for column in rows.columns:
        if pa.types.is_dictionary(column.type) and column.type.index_type == pa.int32():
            indices = np.frombuffer(column.buffers()[1], np.uint32, column.offset + len(column))
            if indices[column.offset :].max() < len(column.dictionary):  # those of nulls too
                column = column.dictionary
        column.validate(full=True)


def _is_bytes(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
