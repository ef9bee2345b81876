"""Reading a CSV or Parquet file. A CSV's cells stay text here, so that `predict` can write them unchanged."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from math import inf
from pathlib import Path

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.guard import unguard
from minrisk.app.files.names import column_key, matcher
from minrisk.app.files.numbers import voted_mark
from minrisk.app.options import Dialect
from minrisk.errors import InputError, check_choice, counted, listed

# The first that is valid wins. Guessing by the letters takes short Western text for Urdu or Baltic.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_FIRST_LINE = re.compile(rb"[^\r\n]*")
_HEADER_ADVICE = "The first line must hold the column names, with no title above it."


@dataclass
class Table:
    """frame: the cells, under tidied names. headers: each name as the file spells it.

    separator: None for Parquet.
    lines: each row's line in the file, as a spreadsheet counts them.
    """

    source: str
    frame: pl.DataFrame
    headers: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    decimal: str | None = None
    plain_utf8: bool = True
    lines: np.ndarray | None = None
    has_quotes: bool = True  # Without them, no cell holds the separator.

    def place(self, row: int) -> str:
        return f"row {row + 1:,}" if self.lines is None else f"line {self.lines[row]:,}"

    @cached_property
    def find(self) -> Callable[[str], str | None]:
        """The column that a name stands for, whatever its case and spacing."""
        return matcher(self.frame.columns, column_key)

    def column(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        close = get_close_matches(name, self.frame.columns, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(self.frame.columns)}."
        raise InputError(f"{self.source} has no column {name!r} ({purpose}). {hint}")

    def columns(self, values: Iterable[str], purpose: str) -> list[str]:
        """The columns of a repeatable option, whose values are names or lists of names."""
        lists = ([value] if self.find(value) is not None else value.split(",") for value in values)
        return [self.column(name.strip(), purpose) for names in lists for name in names if name.strip()]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the user named, or else the one that the first rows agree on."""
        head = self.frame.head(1000).select(pl.col(pl.String))
        marks = {voted_mark(column) for column in head} - {None}
        return self.decimal or (marks.pop() if len(marks) == 1 else None)


def read_table(path: Path, dialect: Dialect) -> Table:
    check_choice("--decimal", dialect.decimal or ".", (".", ","))
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        table = _read_parquet(str(path), data)
    elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook, an archive or a model file. Give a CSV or Parquet table.")
    else:
        table = _read_csv(str(path), data, dialect)
    if table.frame.is_empty():
        raise InputError(f"{path} has no rows of data.")
    table.decimal = dialect.decimal
    return table


def _read_parquet(source: str, data: bytes) -> Table:
    try:
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {str(error).splitlines()[0]}.") from None
    return Table(source, *_named(source, frame, frame.columns))


def _read_csv(source: str, data: bytes, dialect: Dialect) -> Table:
    data, plain_utf8 = _as_utf8(source, data, dialect.encoding)
    if data.find(b"\n", 0, 1 << 20) < 0:  # Old Mac line ends.
        data = data.replace(b"\r", b"\n")
    body = data.lstrip(b"\r\n")
    first_line = _FIRST_LINE.match(body)[0].decode()  # type: ignore[index]
    if not body or body.isspace():
        raise InputError(f"{source} is empty.")
    separator = _separator(first_line, dialect.separator)
    if re.fullmatch(r"sep=.", first_line):  # A hint for Excel.
        body = body[len(first_line) :].lstrip(b"\r\n")
    lines_above = data.count(b"\n", 0, len(data) - len(body))
    try:
        frame = pl.read_csv(body, has_header=False, infer_schema=False, separator=separator)
    except pl.exceptions.PolarsError:
        _blank_lines(source, body, separator, lines_above)  # Names the line, where it is of another width.
        raise InputError(
            f'{source} has a stray quotation mark, or no data. A cell that holds " must be written in '
            'quotes, with the mark doubled: "5"" pipe".'
        ) from None
    lines = np.arange(frame.height) + lines_above + 1
    end = _last_filled_row(frame) + 1
    if frame.height > end and separator.encode() in body.rstrip()[-1:]:
        terminal.notice(f"The empty rows at the end of {source} were skipped.")
    if _may_have_short_lines(frame, body, separator):
        kept = np.setdiff1d(np.arange(end), _blank_lines(source, body, separator, lines_above))
        frame, lines = frame[kept], lines[kept]
    else:
        frame, lines = frame[:end], lines[:end]
    if frame.is_empty():
        raise InputError(f"{source} is empty.")
    if b"'" in body:
        frame = pl.DataFrame([unguard(column) for column in frame])
    headers = [header or "" for header in frame.row(0)]
    cells, spelt = _named(source, frame[1:], headers)
    return Table(
        source, cells, spelt, separator, plain_utf8=plain_utf8, lines=lines[1:], has_quotes=b'"' in body
    )


def _as_utf8(source: str, data: bytes, encoding: str | None) -> tuple[bytes, bool]:
    """The text in UTF-8 without a byte-order mark, and whether it came so."""
    if encoding is not None:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{source} cannot be read with --encoding {encoding}: {error}.") from None
    else:
        from charset_normalizer import from_bytes

        valid = from_bytes(data, cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False)
        match = min(valid, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if match is None or (not match.bom and b"\0" in data[:4]):
            raise InputError(f"{source} is not UTF-8, Windows-1252 or marked UTF-16. Name its --encoding.")
        if match.encoding == "utf_8" and not match.bom:
            return data, True
        if match.encoding == "cp1252":
            terminal.notice(f"{source} was read as Windows-1252. If letters look wrong, name its --encoding.")
        text = str(match)
    return text.removeprefix("\ufeff").encode(), False


def _separator(header: str, named: str | None) -> str:
    if named is not None:
        named = "\t" if named in ("tab", "\\t") else named
        if len(named.encode()) != 1 or named in '"\r\n':
            raise InputError(f"--separator must be one plain character, or 'tab'; got {named!r}.")
        return named
    # Only the header is shown to the sniffer: decimal commas and free text below it would mislead.
    marks = "".join(mark for mark in re.sub(r'"[^"]*"', "", header) if mark in _SEPARATORS)
    return csv.Sniffer().sniff(marks or ",", _SEPARATORS).delimiter


def _last_filled_row(frame: pl.DataFrame) -> int:
    for start in range(frame.height, 0, -1000):
        block = frame[max(start - 1000, 0) : start]
        filled = block.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
        if len(filled):
            return start - block.height + filled[-1]
    return -1


def _may_have_short_lines(frame: pl.DataFrame, body: bytes, separator: str) -> bool:
    """Polars pads a short line with nulls, so that a dropped field would silently shift the others."""
    if frame.width == 1 or not frame.to_series(-1).has_nulls():
        return False
    between_cells = body.count(separator.encode())
    if b'"' in body:
        between_cells -= sum(frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    blank_at_end = max(body[-1000:].count(b"\n", len(body[-1000:].rstrip(b"\r\n"))) - 1, 0)
    return between_cells != (frame.height - blank_at_end) * (frame.width - 1)


def _blank_lines(source: str, body: bytes, separator: str, lines_above: int) -> list[int]:
    """The positions of blank lines. Any other line that is not as wide as the header is an error."""
    csv.field_size_limit(2**31 - 1)
    records = csv.reader(io.StringIO(body.decode(), newline=""), delimiter=separator)
    width, blank = len(next(records, [])), []
    for row, fields in enumerate(records, 1):
        if len(fields) <= 1 and not "".join(fields).strip():
            blank.append(row)
        elif len(fields) != width:
            advice = "Mend that line; a cell that holds the separator must be in quotes."
            if row <= 5:
                advice += f" {_HEADER_ADVICE} If {separator!r} is not the separator, name the --separator."
            raise InputError(
                f"Line {row + lines_above + 1:,} of {source} has {counted(len(fields), 'field')}, "
                f"but the header has {width}. {advice}"
            )
    return blank


def _named(source: str, frame: pl.DataFrame, headers: list[str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """Tidy the names. Only the first column may be without one, as a saved row index is."""
    names = [unicodedata.normalize("NFC", re.sub(r'^\s+"(.*)"\s*$', r"\1", text).strip()) for text in headers]
    kept = [j for j, name in enumerate(names) if name or _has_values(frame.to_series(j))]
    if unnamed := [j for j in kept[1:] if not names[j]]:
        raise InputError(f"Column {unnamed[0] + 1} of {source} has values but no name. {_HEADER_ADVICE}")
    if repeated := [name for name, count in Counter(names[j] for j in kept).items() if count > 1]:
        raise InputError(f"{source} has several columns named {listed(repeated)}. Rename all but one.")
    if patterns := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise InputError(f"Rename the column {listed(patterns)}: Polars takes ^...$ for a pattern of names.")
    tidy = pl.DataFrame({names[j]: frame.to_series(j) for j in kept})
    return tidy, {names[j]: headers[j] for j in kept}


def _has_values(column: pl.Series) -> bool:
    return bool((column.str.strip_chars() != "").any() if column.dtype == pl.String else column.count())
