"""Writing tables of scores, whole or not at all."""

from __future__ import annotations

import gzip
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from typing import Any

from pdgfast.errors import require
from pdgfast.io.files import atomic_path, is_gzip
from pdgfast.stream.kept import as_text
from pdgfast.stream.source import PARQUET_SUFFIXES, STANDARD, arrow_texts, pa

GROUP_BYTES = 1 << 24  # of a Parquet row group; the writer keeps notes on each until the end
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_NUMBER = r"^[+-]((\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|inf)$"


def is_file_output(path: str) -> bool:
    return path == STANDARD or path.lower().endswith((".csv", ".csv.gz", *PARQUET_SUFFIXES))


def write_tables(
    path: str,
    schema: Any,
    tables: Generator[Any, None, None],
    n_kept: int,
    footer: Callable[[], dict[str, str]] = dict,
) -> None:
    """Write CSV or Parquet, by the suffix. The last `n_kept` columns are the user's own.

    `footer` gives what a Parquet file notes after its last row.
    """
    with closing(tables), ExitStack() as stack:
        if path == STANDARD:
            return _write_csv(sys.stdout.buffer, schema, tables, n_kept)
        file: Any = stack.enter_context(open(stack.enter_context(atomic_path(path)), "wb"))
        if is_gzip(path):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        if path.lower().endswith(PARQUET_SUFFIXES):
            _write_parquet(file, schema, tables, footer)
        else:
            _write_csv(file, schema, tables, n_kept)


def _write_parquet(
    file: Any, schema: Any, tables: Iterable[Any], footer: Callable[[], dict[str, str]]
) -> None:
    coded = [field.name for field in schema if field.type == pa.string()]
    parquet = require("pyarrow.parquet", "tables")
    with parquet.ParquetWriter(file, schema, use_dictionary=coded) as writer:
        waiting, size = [], 0
        for table in tables:
            waiting.append(table)
            size += table.nbytes
            if size >= GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting, size = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
        if notes := footer():
            writer.add_key_value_metadata(notes)


def _write_csv(file: Any, schema: Any, tables: Iterable[Any], n_kept: int) -> None:
    arrow = require("pyarrow.csv", "tables")
    names = inert(arrow_texts(schema.names)).to_pylist()
    arrow.write_csv(pa.Table.from_arrays([arrow_texts([])] * len(names), names), file)
    options = arrow.WriteOptions(include_header=False, batch_size=1 << 13)
    for table in tables:
        columns = table.columns
        for i in range(len(columns) - n_kept, len(columns)):
            kind = columns[i].type
            if pa.types.is_floating(kind) or not pa.types.is_primitive(kind):
                columns[i] = inert(columns[i])
        arrow.write_csv(pa.Table.from_arrays(columns, names), file, options)


def inert(column: Any) -> Any:
    """The column as text, with an apostrophe before what a spreadsheet would run as a formula."""
    pc, text = require("pyarrow.compute", "tables"), as_text(column)
    runs = pc.and_not(*(pc.match_substring_regex(text, regex) for regex in (_FORMULA, _NUMBER)))
    apostrophe, nothing = arrow_texts(["'", ""])
    return pc.if_else(runs, pc.binary_join_element_wise(apostrophe, text, nothing), text)
