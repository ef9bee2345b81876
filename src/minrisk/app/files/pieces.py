"""A piece of a table: runs of rows from one or more files, which can be read alone, in any process."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from minrisk.app.files.cutting import OnDisk, Span
from minrisk.app.files.delimited import read_lines
from minrisk.app.files.layout import Layout
from minrisk.app.files.margins import (
    MOST_BELOW,
    ends_labelled,
    ends_with_a_sum,
    starts_with_totals,
    subtotal_rows,
    total_rows,
    without_footer,
)
from minrisk.app.files.packing import unpack
from minrisk.app.files.parquet import read_parquet_rows
from minrisk.app.files.table import LABEL_TYPES, Table
from minrisk.errors import InputError
from minrisk.runtime.threads import parallel_map


@dataclass(frozen=True)
class Run:
    """size: of the file on disk. packing: its compression, if it is small enough to unpack at each reading.

    earlier: the file's other spans, if this is its last; else None. subtotals_in: the column that marks any.
    totals_on_top: whether this is the first of several spans, and starts with the totals of them all.
    """

    layout: Layout
    path: Path
    size: int
    packing: str | None
    keys: dict[str, str | None]
    span: Span
    earlier: tuple[Span, ...] | None
    subtotals_in: str | None = None
    totals_on_top: bool = False

    def read(self, as_text: bool = False, only: Collection[str] | None = None) -> Table:
        """`only` spares the other columns of Parquet."""
        try:
            table = self._cells(self.span, as_text, only)
            if self.earlier is None:
                totals = subtotal_rows(table.frame[self.subtotals_in]) if self.subtotals_in else []
                totals = totals or [0] * self.totals_on_top
            else:
                table = table if self.layout.separator is None else without_footer(table)
                above = partial(self._above, only) if self.earlier else None
                totals = total_rows(table, above)
                if not totals and table.layout.names != self.layout.names and ends_with_a_sum(table, above):
                    totals = self.read().totals or []
        except OSError as error:
            raise InputError(f"{self.layout.source} cannot be read: {error.strerror or error}.") from None
        return replace(table, totals=totals)

    def labelled_ends(self) -> tuple[bool, bool]:
        """Whether a Parquet file's first row, and any of its last rows, is called a total."""
        stop = self.span.stop
        ends = Span(0, 1, 1, 1), Span(start := max(stop - MOST_BELOW, 0), stop, start + 1, stop - start)
        return ends_labelled(self._cells(ends[0])), ends_labelled(self._cells(ends[1]))

    def file_starts_with_totals(self) -> bool:
        """Asked of the last of a file's several runs."""
        first, *later = *(self.earlier or ()), self.span
        return starts_with_totals(self._cells(first), lambda: map(self._cells, later))

    def _above(self, only: Collection[str] | None) -> Iterator[Table]:
        return (self._cells(span, False, only) for span in self.earlier or ())

    def _cells(self, span: Span, as_text: bool = False, only: Collection[str] | None = None) -> Table:
        layout, file = self.layout, OnDisk(self.path)
        if len(file) != self.size:
            raise InputError(f"{layout.source} changed while it was being read.")
        content = self.packing and unpack(layout.source, file[:], self.packing, layout.dialect.sheet)
        if layout.separator is None:
            return read_parquet_rows(layout, content or self.path, span.start, span.n_rows, only)
        data, is_last = (content or file)[span.start : span.stop], self.earlier is not None
        return read_lines(layout, data, span.first_line, as_text=as_text, ends_file=is_last)


@dataclass(frozen=True)
class Piece:
    """layout: the whole table's. types: of the columns of Parquet, and of those that folders add.

    first_row: how many rows come before it. names_files: whether the table's own name does not name its file.
    """

    layout: Layout
    types: dict[str, pl.DataType]
    runs: tuple[Run, ...]
    first_row: int
    names_files: bool

    @property
    def n_rows(self) -> int:
        return sum(run.span.n_rows for run in self.runs)

    def read(self, as_text: bool = False, only: Collection[str] | None = None) -> Table:
        if only is not None:  # Any column of text may be the one that says "Total".
            only = {*only, *(name for name, dtype in self.types.items() if dtype in LABEL_TYPES)}
        is_parquet = self.layout.separator is None  # Text gives notices, which should come in order.
        read = partial(Run.read, as_text=as_text, only=only)
        tables = parallel_map(read, self.runs) if is_parquet else list(map(read, self.runs))
        names = [
            n for n in self.layout.names if n is not None and (only is None or not is_parquet or n in only)
        ]
        frames = [self._completed(run, table, names) for run, table in zip(self.runs, tables)]
        if mixed := [] if len(frames) == 1 else _mixed(frames):
            frames = [f.with_columns(map(table.written, mixed)) for f, table in zip(frames, tables)]
        frame = pl.concat(frames, rechunk=True) if len(frames) > 1 else frames[0]
        starts = np.cumsum([0, *(each.height for each in frames)]).tolist()
        files = pl.Series([table.source for table in tables], dtype=pl.Categorical)
        return Table(
            self.layout,
            frame,
            np.concatenate([table.places for table in tables]),
            tables[0].place_name,
            any(table.has_quotes for table in tables),
            partial(_written, tables) if any(table.reread for table in tables) else None,
            files.gather(np.repeat(np.arange(len(tables)), np.diff(starts))) if self.names_files else None,
            [start + row for start, table in zip(starts, tables) for row in table.totals or ()],
        )

    def _completed(self, run: Run, table: Table, names: list[str]) -> pl.DataFrame:
        """With the folders' columns, and in the order and types that all files share."""
        own, columns = dict(zip(table.frame.columns, table.frame.get_columns())), {}
        for name in names:
            column = (
                own[name] if name in own else pl.repeat(run.keys.get(name), len(table.places), eager=True)
            )
            dtype = self.types.get(name, pl.String if column.dtype == pl.Null else column.dtype)
            columns[name] = column if column.dtype == dtype else column.cast(dtype)
        return pl.DataFrame(columns)


def _mixed(frames: list[pl.DataFrame]) -> list[str]:
    """The columns that some files gave as numbers and others as text."""
    types = zip(*(frame.dtypes for frame in frames))
    return [name for name, own in zip(frames[0].columns, types) if len(set(own)) > 1]


def _written(tables: list[Table], name: str) -> pl.Series:
    return pl.concat([table.written(name) for table in tables])
