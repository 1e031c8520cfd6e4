"""From the rows of a file to their scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pdgfast.errors import InputError, TooLargeError, check_type, require
from pdgfast.io.files import stated_encoding
from pdgfast.model.names import chosen, free_name
from pdgfast.model.records import MISSING, UNKNOWN, Codebook, is_lenient
from pdgfast.pdg import PDG
from pdgfast.plan.settings import checked_settings
from pdgfast.solve.sweep import Wanted, prepare_rows, record_rows, sweep
from pdgfast.stream.kept import as_type, kept_types
from pdgfast.stream.parquet import ParquetReader
from pdgfast.stream.source import (
    Block,
    Columns,
    RecordFile,
    arrow_numbers,
    arrow_texts,
    is_parquet,
    pa,
    reading,
)
from pdgfast.stream.text import TextReader

STATUSES = ("ok", "impossible", "invalid", "excluded")
BATCH_BYTES = 1 << 24  # of positions and results at a time
SOLVED_ROWS = 1 << 12  # at a time, when each is a model to solve
# For an approximate solution: no time limit, so that all shards and reruns find the same one.
SWEEPS, MEMORY = 200, 1e8


@dataclass(frozen=True)
class Options:
    """What to compute for each record, and how to read the files."""

    gamma: float | None = None
    targets: Sequence[str] = ()  # variables whose probabilities are written
    inconsistency: bool = False  # also write that of the model with the record observed
    keep: Sequence[str] = ()  # input columns to copy
    missing: Sequence[str] = ()  # texts, other than states, that mean an empty cell
    allow_invalid: bool = False  # mark a row with an unknown state, where the default is an error
    keep_empty_rows: bool = True  # False skips the rows of empty cells that end a CSV file
    encoded: bool = False  # the cells are state positions
    encoding: str | None = None  # of text without a byte-order mark, if it is not UTF-8
    unknown: str = "error"  # "missing" reads a cell that names no state as empty
    surprise: bool = False  # also write -log P(cell | the other cells) for each variable
    impute: bool = False  # also write each variable's cell, or its likeliest state if that is empty
    approximate: bool = False  # if the model is too wide to solve exactly


@dataclass
class Summary:
    """What a job gave. The counts include the parts that an earlier run had finished."""

    statuses: Counter[str] = field(default_factory=Counter)
    no_column: set[str] = field(default_factory=set)  # variables that some file lacks
    title_lines: int = 0
    empty_rows: int = 0  # that were skipped at the end of a file
    blank_records: int = 0  # that were scored, though all their cells are missing
    unknown_cells: int = 0  # that named no state, and were read as missing
    unsolved: int = 0  # rows whose inconsistency fell short of the tolerance, and is NaN
    parts_written: int = 0
    parts_skipped: int = 0

    @property
    def rows(self) -> int:
        return self.statuses.total()

    def add(self, other: Summary) -> None:
        for name, value in vars(other).items():
            mine = getattr(self, name)
            setattr(self, name, mine | value if isinstance(value, set) else mine + value)


class ScoringJob:
    """A solved model, the options, and the schema of the output."""

    def __init__(
        self, model: PDG, options: Options, files: Sequence[RecordFile], n_threads: int | None
    ) -> None:
        check_type(model, PDG, "the model")
        check_type(options, Options, "options")
        stated_encoding(b"", options.encoding)
        if is_lenient(options.unknown) and options.allow_invalid:
            raise InputError("an unknown state can be read as missing or marked invalid, not both")
        self.model = model
        self.options = options = replace(
            options,
            gamma=model.resolve_gamma(options.gamma),
            targets=chosen(_distinct(options.targets), model.variables),
            keep=_distinct(options.keep),
            missing=_distinct(options.missing),
        )
        fields = [("row", pa.int64()), ("log_prob", pa.float64()), ("status", pa.string())]
        fields += [(f"{v}={s}", pa.float64()) for v in options.targets for s in model.variables[v]]
        fields += [("inconsistency", pa.float64())] * options.inconsistency
        fields += [(f"surprise:{v}", pa.float64()) for v in model.variables if options.surprise]
        fields += [(v, pa.string()) for v in model.variables if options.impute]
        self._kept_types = kept_types(files, options.keep, options.encoding)
        types: dict[str, Any] = {}
        for name, kind in [*fields, *zip(options.keep, self._kept_types, strict=True)]:
            types[free_name(name, types)[0]] = kind
        self.schema = pa.schema(types)
        try:
            self.solution = model.solve(gamma=options.gamma, n_threads=n_threads)
        except TooLargeError:
            if not options.approximate or options.inconsistency:
                raise
            limits: dict[str, Any] = {"max_iter": SWEEPS, "max_memory": MEMORY}
            self.solution = model.solve(
                options.gamma, approximate=True, n_threads=n_threads, **limits
            )
        self.solution.network  # noqa: B018  (raises if the model is infeasible)

    @property
    def n_texts(self) -> int:
        """The last columns, which hold the user's own text."""
        return len(self.options.keep) + self.options.impute * len(self.model.variables)

    def score(
        self,
        file: RecordFile,
        span: tuple[int, int] | None,
        first_row: int,
        n_threads: int,
        summary: Summary,
        advance: Callable[[float, int], object] | None = None,
    ) -> Generator[Any, None, None]:
        """Tables of scores for a file whose first row is `first_row`, or for a `span` of its rows.

        `advance` is told the bytes and the rows of each.
        """
        options, variables = self.options, self.model.variables
        codebook = Codebook(variables, options.encoded, options.missing)
        step = 1 + BATCH_BYTES // (len(variables) + 8 * len(self.schema))
        step = min(step, SOLVED_ROWS) if options.inconsistency else step
        row, solve, lenient = span[0] if span else 0, None, is_lenient(options.unknown)
        with reading(file.path), ExitStack() as stack:
            for block in self._blocks(stack, file, span, n_threads, summary):
                if options.inconsistency and solve is None:
                    solve = self._solver({*block.cells}, n_threads)
                for at in range(0, block.n_rows, step):
                    cells = {name: column.slice(at, step) for name, column in block.cells.items()}
                    where = _locator(row, None if block.lines is None else block.lines[at:])
                    positions = codebook.encode(cells, where, options.allow_invalid or lenient)
                    if lenient:
                        summary.unknown_cells += int((positions == UNKNOWN).sum())
                        np.maximum(positions, MISSING, out=positions)
                    n = len(positions)
                    columns = [arrow_numbers(np.arange(first_row + row, first_row + row + n))]
                    try:
                        columns += self._results(cells, positions, solve, n_threads, summary)
                    except TooLargeError as error:
                        raise TooLargeError(f"counting from {where(0)}: {error}") from None
                    for column, kind in zip(block.kept, self._kept_types, strict=True):
                        columns.append(as_type(column.slice(at, step), kind))
                    yield pa.Table.from_arrays(columns, schema=self.schema)
                    row += n
                    if advance:
                        advance(block.progress * n / block.n_rows, n)

    def _blocks(
        self,
        stack: ExitStack,
        file: RecordFile,
        span: tuple[int, int] | None,
        n_threads: int,
        summary: Summary,
    ) -> Iterator[Block]:
        variables, options = self.model.variables, self.options
        if is_parquet(file.path):
            parquet = ParquetReader(stack, file.path, options.encoding)
            if file.listed and not parquet.bounds[-1]:
                return
            columns = Columns.find(file, parquet.schema.names, variables, options.keep)
            yield from parquet.blocks(columns, span, n_threads)
        else:
            text = self._text(stack, file)
            if not text.header.names:
                return
            columns = Columns.find(file, text.header.names, variables, options.keep)
            yield from text.blocks(columns, n_threads)
            summary.title_lines += text.title_lines
            summary.empty_rows += text.empty_rows
        summary.no_column |= {*variables} - {*columns.variables}

    def _text(self, stack: ExitStack, file: RecordFile) -> TextReader:
        keep_empty, encoding = self.options.keep_empty_rows, self.options.encoding
        return TextReader(stack, file, self.model.variables, keep_empty, encoding)

    def count_rows(self, file: RecordFile) -> int:
        """The records in a CSV file, without parsing them."""
        with reading(file.path), ExitStack() as stack:
            return sum(len(rows.lines) for rows in self._text(stack, file).rows())

    def _solver(self, columns: set[str], n_threads: int) -> Callable[[Any], Any]:
        """From records to inconsistencies. One plan gives a file's batches the same rounding."""
        model, settings = self.model, checked_settings(self.solution.gamma, n_threads=n_threads)
        none = record_rows(model, np.empty((0, len(model.variables)), np.int32), columns)
        prepared = prepare_rows(none, settings, Wanted())
        return lambda records: (
            sweep(record_rows(model, records, columns), settings, Wanted(), prepared=prepared).upper
        )

    def _results(
        self,
        cells: dict[str, Any],
        positions: Any,
        solve: Callable[[Any], Any] | None,
        n_threads: int,
        summary: Summary,
    ) -> list[Any]:
        options, solution = self.options, self.solution
        invalid: Any = np.flatnonzero(positions.min(1) == UNKNOWN) if options.allow_invalid else []
        positions[invalid] = MISSING
        numbers = [solution.log_prob(positions, encoded=True, n_threads=n_threads)]
        if options.targets:
            proba = solution.predict_proba(
                positions, options.targets, encoded=True, n_threads=n_threads
            )
            numbers += [column for table in proba.values() for column in table.T.copy()]
        if solve is not None:
            numbers.append(solve(positions))
            summary.unsolved += int(np.isnan(np.delete(numbers[-1], invalid)).sum())
        if options.surprise:
            numbers += list(solution.surprise(positions, encoded=True, n_threads=n_threads).T)
        status = (numbers[0] == -np.inf).view(np.int8)
        if len(zeros := np.flatnonzero(status)):
            excluded = solution.excludes(positions[zeros], encoded=True, n_threads=n_threads)
            status[zeros[excluded]] = STATUSES.index("excluded")
        status[invalid] = STATUSES.index("invalid")
        certain = positions[np.flatnonzero(numbers[0] == 0)]
        summary.blank_records += int((certain == MISSING).all(1).sum()) - len(invalid)
        for column in numbers:
            column[invalid] = np.nan
        summary.statuses += Counter(dict(zip(STATUSES, np.bincount(status).tolist(), strict=False)))
        texts = self._imputed(cells, positions, invalid, n_threads) if options.impute else []
        log_prob, *others = map(arrow_numbers, numbers)
        return [log_prob, arrow_texts(STATUSES).take(arrow_numbers(status)), *others, *texts]

    def _imputed(
        self, cells: dict[str, Any], positions: Any, invalid: Any, n_threads: int
    ) -> list[Any]:
        """Each variable's cells as they were written, and states in the empty ones."""
        pc, columns = require("pyarrow.compute", "tables"), []
        best = self.solution.impute(positions, encoded=True, n_threads=n_threads)
        best[invalid] = MISSING
        for v, (name, states) in enumerate(self.model.variables.items()):
            names = list(map(str, range(len(states)))) if self.options.encoded else states
            fills = pa.array(best[:, v], mask=best[:, v] == positions[:, v])
            own = [as_type(cells[name], pa.string())] if name in cells else []
            columns.append(pc.coalesce(pa.array(names, pa.string()).take(fills), *own))
        return columns


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _locator(first_row: int, lines: Any) -> Callable[[int], str]:
    return lambda i: f"row {first_row + i}" + ("" if lines is None else f" (line {lines[i]})")


@contextmanager
def progress_bar(total: float | None, show: bool) -> Iterator[Callable[[float, int], object]]:
    """A function to call with the bytes and the rows that are done."""
    if not show:
        yield lambda size, rows: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit="B" if total else " rows", unit_scale=True, leave=False) as bar:
        yield lambda size, rows: bar.update(min(size, total - bar.n) if total else rows)
