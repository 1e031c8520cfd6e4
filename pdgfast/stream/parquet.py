"""Parquet files of records."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any

from pdgfast.errors import require
from pdgfast.stream.source import Block, Columns, pa

BLOCK_CELLS = 1 << 22  # decoded at a time
MAX_BLOCK_ROWS = 1 << 17
BUFFER_BYTES = 1 << 16  # per column; without a buffer, a whole row group is read at once


class ParquetReader:
    """A Parquet file's layout, and any range of its rows. `stack` closes it."""

    def __init__(self, stack: ExitStack, path: str) -> None:
        self._open = require("pyarrow.parquet", "tables").ParquetFile
        self._file = stack.enter_context(pa.OSFile(os.fsencode(path)))
        footer = self._open(self._file)
        self._metadata, self.schema = footer.metadata, footer.schema_arrow
        sizes = [self._metadata.row_group(i).num_rows for i in range(footer.num_row_groups)]
        self.bounds = list(accumulate(sizes, initial=0))  # of the row groups

    def blocks(
        self, columns: Columns, span: tuple[int, int] | None, n_threads: int
    ) -> Iterator[Block]:
        start, stop = span or (0, self.bounds[-1])
        names = self.schema.names
        used = [names[i] for i in columns.used]
        coded = [names[i] for i in columns.variables.values() if is_text(self.schema.types[i])]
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
                at += len(batch)
                if len(rows):
                    rows.validate(full=True)  # a damaged page can hold any index
                    column = {i: rows[names[i]] for i in columns.used}.get
                    yield columns.block(column, None, len(rows) * row_bytes)
                if at >= stop:
                    break
            if at < min(end, stop):
                raise EOFError(f"row group {group} has fewer rows than the footer says")


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
