"""Reading a run of a text table's lines.

Polars reads them where it can vouch for the result. Untidy lines go to Python's, which also finds faults.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from minrisk.app.files.guard import unguard
from minrisk.app.files.header import is_figure
from minrisk.app.files.layout import Content, Layout, decode, lines_of, records
from minrisk.app.files.table import Table
from minrisk.errors import InputError, counted
from minrisk.runtime.threads import parallel_map

_BLOCK = 1 << 18
_BLANK_LINE = re.compile(rb"\n[ \r]*(?=\n)|\n[ \r]+\Z")
_POINT_IN_DOUBT = re.compile(rb"\.\d{3}(?!\d)")
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def read_lines(
    layout: Layout, data: bytes, first_line: int, *, as_text: bool = False, ends_file: bool = False
) -> Table:
    """`data` is whole lines, in the file's encoding, and `first_line` is the number of the first.

    as_text: keep numbers as they are written. ends_file: whether notes below the table may follow.
    """
    if layout.encoding != "utf-8":
        marked = layout.byte_order_mark + data
        data = decode(layout.source, marked, layout.encoding, layout.dialect, first_line).encode()
    if b"\n" not in data:  # Old Mac line ends.
        data = data.replace(b"\r", b"\n")
    # Polars takes the width from its first line, and would unpack lines that start as zlib does.
    header = str(layout.separator).encode().join([b"x"] * len(layout.names)) + b"\n"
    return _Lines(layout, header + data, len(header), first_line).read(as_text, ends_file)


def read_whole(layout: Layout, content: Content, path: Path | None, as_text: bool) -> Table:
    """As `read_lines` for all of a file's data, but without a copy. `path` has `content`, if it is given."""
    above = content[: layout.start]
    is_usual = above.count(b"\n") == 1 == layout.first_line - 1 and above.count(b'"') % 2 == 0
    if layout.encoding != "utf-8" or not is_usual or above.startswith(b"x") > above[1:2].isalnum():
        return read_lines(layout, content[layout.start :], layout.first_line, as_text=as_text, ends_file=True)
    return _Lines(layout, content, layout.start, layout.first_line, path).read(as_text, True)


def _refuse_swallowed_lines(table: Table) -> None:
    """Many programs write tabs with no quoting. Then a text that opens a quotation takes in later lines."""
    record = rf"\n(?:[^\t\n]*\t){{{min(len(table.layout.names) - 1, 100)}}}"
    for column in table.frame.select(pl.col(pl.String)):
        if len(rows := column.str.contains(record).arg_true()):
            raise InputError(
                f"A quotation mark in {table.place(rows[0])} of {table.source} makes later lines part of its "
                "cell. If the file never puts cells in quotes, pass --no-quotes."
            )


class _Lines:
    """UTF-8 with one line of names, which ends at `start`."""

    def __init__(self, layout: Layout, data: Content, start: int, first_line: int, path: Path | None = None):
        self.layout, self.data, self.start, self.first_line, self.path = layout, data, start, first_line, path
        self.separator, self.width = str(layout.separator), len(layout.names)
        self.has_quotes = layout.dialect.quotes and data.find(b'"', start) >= 0

    def read(self, as_text: bool, ends_file: bool) -> Table:
        numeric = () if as_text else self._numeric_fields()
        table = self._quickly(numeric, ends_file)
        if table is None and numeric:
            table = self._quickly((), ends_file)
        if table is None:
            table = self._slowly(ends_file)
        if self.separator == "\t" and self.has_quotes and self.width > 1:
            _refuse_swallowed_lines(table)
        if self.data.find(b"'", self.start) >= 0:
            cells = [unguard(column) if column.dtype == pl.String else column for column in table.frame]
            table.frame = pl.DataFrame(dict(zip(table.frame.columns, cells)))
        return table

    def _numeric_fields(self) -> tuple[int, ...]:
        """Those that can go straight into numbers without losing a leading zero or guessing at a mark."""
        layout = self.layout
        if "." in layout.doubtful_marks and layout.decimal != "." and self.data.find(b".", self.start) >= 0:  # noqa: SIM102
            if _POINT_IN_DOUBT.search(self.data, self.start):
                return ()
        may_be_codes = layout.whole and self._over_blocks(self._has_leading_zero, overlap=2)
        return layout.fractional + (() if may_be_codes else layout.whole)

    def _over_blocks(self, count: Callable[[np.ndarray], Any], overlap: int = 0) -> int:
        """A sum over blocks of bytes that fit in the cache. Each starts with the end of the one before."""
        codes = np.frombuffer(self.data, np.uint8)
        starts = range(max(self.start, overlap), len(codes), _BLOCK)

        def over(some: range) -> int:
            return sum(int(count(codes[at - overlap : at + _BLOCK])) for at in some)

        return sum(parallel_map(over, [starts[k : k + 32] for k in range(0, len(starts), 32)]))

    def _count(self, character: str) -> int:
        return self._over_blocks(lambda block: np.count_nonzero(block == ord(character)))

    def _has_leading_zero(self, block: np.ndarray) -> Any:
        before = block[:-2]
        found = before == ord(self.separator)
        found |= before == ord("\n")
        if self.has_quotes:
            found |= before == ord('"')
        found &= block[1:-1] == ord("0")
        return found.any() and (found & (block[2:] - ord("0") < 10)).any()

    def _by_polars(self, numeric: tuple[int, ...], only: int | None = None) -> pl.DataFrame:
        layout, chosen = self.layout, set(numeric)
        scan = pl.scan_csv(
            self.path or self.data,  # type: ignore[arg-type]
            has_header=False,
            skip_lines=1,
            schema={f"column_{j + 1}": pl.Float64 if j in chosen else pl.String for j in range(self.width)},
            separator=self.separator,
            quote_char='"' if self.has_quotes else None,
            null_values=layout.missing and {f"column_{j + 1}": layout.missing for j in numeric},
            decimal_comma=bool(numeric) and layout.decimal == ",",
            glob=False,
        )
        return (scan if only is None else scan.select(pl.nth(only))).collect(engine="streaming")

    def _quickly(self, numeric: tuple[int, ...], ends_file: bool) -> Table | None:
        # Older Polars takes a lone line of names for data.
        if self.start == len(self.data) or (self.width > 50 and self._pads_too_much()):
            return None
        try:
            frame = self._by_polars(numeric)
        except _FAILURES:
            return None
        places = np.arange(self.first_line, self.first_line + frame.height)
        table = replace(
            Table.of(self.layout, frame.get_columns(), places, "line"), has_quotes=self.has_quotes
        )
        if numeric:
            names = self.layout.names
            table.reread = lambda name: self._by_polars((), names.index(name)).to_series()
        # Polars pads a short line with nulls, so that a dropped field would silently shift the others.
        if self.width > 1 and not frame.to_series(-1).has_nulls():
            return table
        lacking = frame.height * (self.width - 1) - self._count(self.separator)
        if self.has_quotes and len(numeric) < self.width:
            inside = pl.col(pl.String).str.count_matches(self.separator, literal=True).sum()
            lacking += sum(frame.select(inside).row(0))
        if not lacking and self.width > 1:
            return table
        empty = table.empty_rows()
        n_blank = len(_BLANK_LINE.findall(self.data, self.start - 1))
        if lacking != n_blank * (self.width - 1) or n_blank != len(empty):
            return None
        return table.take(np.delete(np.arange(frame.height), empty)) if n_blank else table

    def _pads_too_much(self) -> bool:
        """Many short lines under a wide header would be padded to far more than the file's size."""
        return self._count("\n") * self.width > 2 * len(self.data) + _BLOCK

    def _slowly(self, ends_file: bool) -> Table:
        layout, width = self.layout, self.width
        text = decode(layout.source, self.data[self.start :], "utf-8", layout.dialect, self.first_line)
        reader = records(lines_of(text), self.separator, layout.dialect, text, strict=True)
        places: list[int] = []
        frames, line = [], self.first_line - 1
        note: tuple[int, int] | None = None  # The first short line that no data has followed yet.

        def rows() -> Any:
            nonlocal line, note
            for line, fields in enumerate(reader, self.first_line):
                if len(fields) != width or width == 1:
                    if not "".join(fields).strip():
                        continue
                    if len(fields) == 1 < width and ends_file and places and not is_figure(fields[0]):
                        note, fields = note or (line, 1), fields + [""] * (width - 1)
                    elif len(fields) < width or "".join(fields[width:]).strip() or not fields[width - 1]:
                        raise self._wrong_width(*note or (line, len(fields)))
                    del fields[width:]
                elif note and "".join(fields[1:]).strip():
                    raise self._wrong_width(*note)
                places.append(line)
                yield fields

        try:
            found = rows()
            while block := list(islice(found, 1_000_000 // width + 1)):
                frames.append([pl.Series(column, dtype=pl.String) for column in zip(*block)])
        except csv.Error:
            raise self._stray_quote(line + 1, may_be_separator=width == 1 or not places) from None
        columns = [pl.concat(parts) for parts in zip(*frames)] or [pl.Series(dtype=pl.String)] * width
        columns = [column.set(column == "", None) for column in columns]
        return Table.of(layout, columns, np.array(places, dtype=np.intp), "line")

    def _stray_quote(self, line: int, may_be_separator: bool) -> InputError:
        fault = "has a stray quotation mark"
        if may_be_separator:
            fault = (
                f"cannot be split at {self.separator!r}. If that is not the separator, name the "
                f"{self.layout.dialect.option('separator')}, such as space. Otherwise the line {fault}"
            )
        return InputError(
            f"Line {line:,} of {self.layout.source} {fault}. A cell that starts with one must be in quotes, "
            'with the mark doubled: """A"" grade". If the file never puts cells in quotes, pass --no-quotes.'
        )

    def _wrong_width(self, line: int, n_fields: int) -> InputError:
        layout, option = self.layout, self.layout.dialect.option
        advice = "Mend that line; a cell that holds the separator must be in quotes."
        if line == layout.first_line and n_fields == self.width + 1:
            advice += f" If each line starts with a row name, as R writes them, pass {option('row-names')}."
        if line < layout.first_line + 20:
            advice += (
                f" If the names are not in line {layout.first_line - 1}, pass {option('header')} LINE; "
                f"if {self.separator!r} is not the separator, name the {option('separator')}."
            )
        return InputError(
            f"Line {line:,} of {layout.source} has {counted(n_fields, 'field')}, but the header has "
            f"{self.width:,}. {advice}"
        )
