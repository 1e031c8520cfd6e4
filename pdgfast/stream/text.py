"""CSV files of records, as people save them."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice, starmap
from typing import Any, NamedTuple

import numpy as np

from pdgfast._core.cells import Cells
from pdgfast._core.records_text import whole_rows
from pdgfast.errors import FormatError, TooLargeError
from pdgfast.io.files import stated_encoding
from pdgfast.io.source import NOT_UTF8
from pdgfast.model import Variables
from pdgfast.stream.header import Header, find_header
from pdgfast.stream.source import STANDARD, Block, Columns, RecordFile, arrow_numbers, pa

BLOCK_BYTES = 1 << 22  # parsed at a time: enough rows to hide the cost of a call
MAX_ROW_BYTES = 1 << 24  # a longer row is an unclosed quote, or no table at all
HEADER_LINES = 100  # in which the header is looked for
MAX_PARSERS = 8  # more would wait for the thread that reads
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_GZIP = b"\x1f\x8b"
# How Parquet, Feather, zip, old Excel, xz and zstd files start.
_FOREIGN = b"PAR1\x15", b"ARROW1\0", b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ", b"(\xb5/\xfd"
_NO_SEPARATOR = "\x1f"  # for a file of one column, in which "0,5" is one cell


class TextRows(NamedTuple):
    """Whole rows of text, and the line of each."""

    text: memoryview
    lines: Any
    progress: int
    is_ascii: bool = True


class TextReader:
    """One pass over a CSV file, which may be compressed. `stack` closes it."""

    def __init__(
        self,
        stack: ExitStack,
        file: RecordFile,
        variables: Variables,
        keep_empty: bool,
        encoding: str | None,
    ) -> None:
        self._file: Any = sys.stdin.buffer if file.path == STANDARD else None
        self._file = self._file or stack.enter_context(open(file.path, "rb"))  # noqa: SIM115
        self._keep_empty, self._position = keep_empty, 0
        self._open(file.path, encoding)
        head = self._read(BLOCK_BYTES).removeprefix("\ufeff".encode())
        lines = head.splitlines(keepends=True)[:HEADER_LINES]
        header = find_header([line.decode(errors="replace") for line in lines], variables)
        if header is None and not (file.listed and len(lines) < HEADER_LINES):
            raise FormatError("the file is empty; it needs a header that names the variables")
        self.header = header = header or Header([], ",", 0, len(lines))
        if len(header.names) == 1:
            self.header = header._replace(separator=_NO_SEPARATOR)
        top = b"".join(lines[: header.end_line])
        _check_text(top.replace(b"\0", b"\xff"), 1)  # zeros are UTF-16 without its mark
        self._rest = head[len(top) :]
        if not self._rest and not head.endswith((b"\n", b"\r")) and self._read(1):
            raise TooLargeError(f"the header is longer than the limit of {BLOCK_BYTES:,} bytes")
        self.title_lines = sum(bool(line.strip()) for line in lines[: header.first_line])
        self.empty_rows = 0

    def _open(self, path: str, encoding: str | None) -> None:
        stream, compression = self._file, COMPRESSIONS.get(os.path.splitext(path)[1].lower())
        if compression or stream.peek(2).startswith(_GZIP):
            stream = io.BufferedReader(pa.CompressedInputStream(stream, compression or "gzip"))
        if (start := stream.peek(8)).startswith(_FOREIGN):
            raise FormatError(
                "Feather, a workbook, an archive or piped Parquet cannot be read; use CSV, which "
                f"may be compressed in a file that ends in {', '.join(COMPRESSIONS)}"
            )
        self._stream, self._encoding = stream, stated_encoding(start, encoding)
        self._decoder = None
        if self._encoding not in (None, "utf-8"):
            self._decoder = codecs.getincrementaldecoder(self._encoding)()

    def _read(self, size: int) -> bytes:
        """More of the file, as UTF-8."""
        data: bytes = self._stream.read(size)
        if self._decoder is None:
            return data
        try:
            text = self._decoder.decode(data, final=len(data) < size)
            return text.encode() if text or not data else self._read(size)
        except UnicodeError as error:
            raise FormatError(f"not {self._encoding} text ({error}); see --encoding") from None

    def rows(self) -> Iterator[TextRows]:
        line, separator = self.header.end_line + 1, ord(self.header.separator)
        block, last = bytearray(self._rest), False
        self._rest, one_column = b"", len(self.header.names) == 1
        while True:
            size, used, lines, line, empty = whole_rows(
                block, separator, last, self._keep_empty, one_column, line
            )
            if size:
                yield from self._held_back()
                yield TextRows(memoryview(block)[:size], lines, self._advance(), block.isascii())
            self.empty_rows += empty
            block = block[used:]
            if last and block:
                raise FormatError(f"line {line}: a quote is never closed")
            if len(block) > MAX_ROW_BYTES:
                raise TooLargeError(
                    f"line {line}: the row is longer than the limit of {MAX_ROW_BYTES:,} bytes; "
                    "is a quote left open?"
                )
            if last:
                return
            more = self._read(BLOCK_BYTES)
            block += more
            last = not more

    def _held_back(self) -> Iterator[TextRows]:
        """Rows of bare separators are records after all, if another record follows them."""
        row = (self.header.separator * (len(self.header.names) - 1) or '""').encode() + b"\n"
        while n := min(self.empty_rows, 1 + BLOCK_BYTES // len(row)):
            self.empty_rows -= n
            yield TextRows(memoryview(row * n), range(n), 0)

    def _advance(self) -> int:
        before = self._position
        self._position = self._file.tell() if self._file.seekable() else 0
        return self._position - before

    def blocks(self, columns: Columns, n_threads: int) -> Iterator[Block]:
        """Threads parse a few blocks and then rest, so that they never compete with the kernel."""
        rows, n_threads = self.rows(), min(n_threads, MAX_PARSERS)
        with ThreadPoolExecutor(n_threads) as pool:
            while some := list(islice(rows, n_threads)):
                apply: Any = pool.map if len(some) > 1 else map
                yield from list(apply(self._parse, some, [columns] * len(some)))

    def _parse(self, rows: TextRows, columns: Columns) -> Block:
        if not rows.is_ascii:
            _check_text(rows.text, rows.lines[0])
        cells = Cells(np.asarray(rows.text), ord(self.header.separator), len(self.header.names))
        if cells.ragged:
            raise FormatError(
                f"line {rows.lines[cells.n_rows]} has {cells.ragged} cells, "
                f"and the header has {cells.n_columns}"
            )
        if cells.n_rows != len(rows.lines):
            raise FormatError(f"the rows from line {rows.lines[0]} on cannot be told apart")
        used = columns.used
        read = dict(zip(used, starmap(_dictionary, cells.columns(used)), strict=True))
        return columns.block(read, rows.lines, rows.progress)


def _dictionary(codes: Any, offsets: Any, data: Any) -> Any:
    texts = pa.StringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))
    return pa.DictionaryArray.from_arrays(arrow_numbers(codes), texts, safe=False)


def _check_text(text: bytes | memoryview, first_line: int) -> None:
    try:
        str(text, "utf-8")
    except UnicodeDecodeError as error:
        line = first_line + len(bytes(text[: error.start + 1]).splitlines()) - 1
        raise FormatError(f"near line {line}: this is {NOT_UTF8}") from None
