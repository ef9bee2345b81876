"""How a file is laid out, found from its head. With that, any run of its lines can be read alone."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from mmap import mmap

import polars as pl

from minrisk import limits
from minrisk.app import terminal
from minrisk.app.files import numbers
from minrisk.app.files.guard import unguard
from minrisk.app.files.header import filled_cells, find_header, tidy_names
from minrisk.app.options import Dialect
from minrisk.errors import InputError

HEAD_BYTES = 1 << 23
UTF8 = ("ascii", "utf-8", "utf-8-sig")
# With other code pages among them, a short Western text is taken for Cyrillic or Greek.
_ENCODINGS = [*UTF8, "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_SAMPLE_BYTES, _SAMPLE_CHARACTERS, _SAMPLE_CELLS = 1 << 16, 1 << 13, 5000

Content = bytes | mmap


@dataclass(frozen=True)
class Layout:
    """headers: each field's name as the file spells it. names: tidied, or None for a field to drop.

    dialect: what the user said. decimal: the mark that the user named, or that the first rows agree on.
    separator: None unless the file is text, as are those below.
    start, first_line: the byte and the line at which the data start.
    fractional, whole: the fields that hold only plain numbers in the first rows.
    missing: how the first rows spell a missing number, other than by nothing.
    titles: the filled cells above the names, in a sheet too.
    """

    source: str
    headers: tuple[str, ...]
    names: tuple[str | None, ...]
    dialect: Dialect = field(default_factory=Dialect)
    decimal: str | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    start: int = 0
    first_line: int = 2
    fractional: tuple[int, ...] = ()
    whole: tuple[int, ...] = ()
    missing: str | None = None
    titles: tuple[str, ...] = ()

    @property
    def is_plain_utf8(self) -> bool:
        return self.encoding == "utf-8" and not self.byte_order_mark

    @property
    def doubtful_marks(self) -> str:
        """Semicolons, tabs and decimal commas may come from where a point marks thousands."""
        return ",." if self.separator in (";", "\t") or self.decimal == "," else ","


def find_layout(source: str, content: Content, dialect: Dialect) -> Layout:
    """`content` is a text table, or at least its first HEAD_BYTES."""
    encoding = _encoding(source, content, dialect)
    head = content[:HEAD_BYTES]
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    is_whole = len(head) < HEAD_BYTES
    text = decode(source, head, encoding, dialect, is_whole=is_whole)
    separator = _separator(source, text, dialect)
    rows, ends = _first_rows(source, text, separator, dialect, is_whole)
    if dialect.row_names:
        width = max(map(len, rows), default=0)
        rows = [["", *row] if len(row) == width - 1 else row for row in rows]
    header, first = find_header(source, rows, dialect)
    headers, body = rows[header], rows[first:]
    columns = [*islice(zip_longest(headers, *body, fillvalue=""), len(headers))]
    if any(name.startswith("'") for name in headers):
        headers = unguard(pl.Series(headers)).to_list()
    names = tidy_names(source, headers, [bool("".join(column[1:]).strip()) for column in columns], dialect)
    decimal = dialect.decimal or numbers.agreed_mark([column[1:] for column in columns])
    first = min(first, len(rows))
    start = len(mark) + len(text[: ends[first - 1]].encode(encoding)) - len("".encode(encoding))
    # Between commas, a decimal comma is in quotes; and where nothing settles the mark, 1.234 is in doubt.
    point = decimal or ("." if separator not in (";", "\t") else "")
    plain = numbers.plain_columns([column[1:] for column in columns], point) if point != separator else ()
    place = encoding, mark, start, first + 1
    layout = Layout(source, tuple(headers), names, dialect, decimal, separator, *place, *plain)
    return replace(layout, titles=filled_cells(rows[:header]))


def decode(
    source: str, data: bytes, encoding: str, dialect: Dialect, first_line: int = 1, is_whole: bool = True
) -> str:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data, is_whole).removeprefix("\ufeff")
    except UnicodeError as error:
        line = first_line + data.count(b"\n", 0, getattr(error, "start", 0))
        raise InputError(
            f"Line {line:,} of {source} is not {encoding} text. Name its {dialect.option('encoding')}."
        ) from None


def records(
    lines: Iterable[str], separator: str, dialect: Dialect, text: str, strict: bool
) -> Iterator[list[str]]:
    """The fields of each of the lines of `text`. Slower than Polars, but it takes what people type."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
        skipinitialspace=separator != " " and f'{separator} "' in text,
        strict=strict,
    )


def lines_of(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _encoding(source: str, content: Content, dialect: Dialect) -> str:
    name = dialect.encoding
    if name is None:
        import chardet

        # ASCII is the same in all of them, so the sample is the first block that has anything else.
        blocks = (content[at : at + _SAMPLE_BYTES] for at in range(0, len(content), _SAMPLE_BYTES))
        sample = next((block for block in blocks if not block.isascii()), content[:_SAMPLE_BYTES])
        sample = sample.replace(b"\x1b", b" ")  # Colour codes from a terminal do not make a file binary.
        name = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
        if name is None:
            raise InputError(
                f"{source} is no CSV, Parquet or Excel file. If it is text, name its "
                f"{dialect.option('encoding')}, such as utf-8."
            )
        if name == "Windows-1252":
            terminal.notice(
                f"{source} was read as {name}. If letters look wrong, name its {dialect.option('encoding')}."
            )
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise InputError(f"{dialect.option('encoding')} {name!r} is unknown. Try utf-8 or cp1251.") from None
    name = codecs.lookup(name).name
    return "utf-8" if name in UTF8 else name


def _separator(source: str, text: str, dialect: Dialect) -> str:
    declared = re.match(r'"?sep=(.)"?\W*[\r\n]', text)  # Excel's way of naming it.
    named = dialect.separator or (declared and declared[1])
    if named is None:
        from clevercsv import Detector

        sample = text[:_SAMPLE_CHARACTERS].replace("\0", "")
        if (found := Detector().detect(sample, delimiters=list(",;\t|"))) is None:
            raise InputError(f"The separator of {source} is unclear. Name the {dialect.option('separator')}.")
        return found.delimiter or ","  # A single column has none.
    named = _SEPARATOR_NAMES.get(named, named)
    if len(named.encode()) != 1 or named in '"\r\n\0':
        raise InputError(
            f"{dialect.option('separator')} must be one plain character, 'tab' or 'space'; got {named!r}."
        )
    return named


def _first_rows(
    source: str, text: str, separator: str, dialect: Dialect, is_whole: bool
) -> tuple[list[list[str]], list[int]]:
    """Some rows, and where in `text` each ends."""
    rows: list[list[str]] = []
    ends, end, width = [], 0, 1

    def lines() -> Iterator[str]:
        nonlocal end
        for line in lines_of(text):
            end += len(line)
            yield line

    fewest = max(dialect.header or 0, dialect.first_row or 0) + 12
    for row in records(lines(), separator, dialect, text[:_SAMPLE_BYTES], strict=False):
        limits.check_limit(source, len(row), "columns", limits.MOST_COLUMNS)
        if end == len(text) and not is_whole:
            if len(rows) < 2:
                raise InputError(f"The first two lines of {source} are longer than {HEAD_BYTES:,} bytes.")
            break
        rows.append(row)
        ends.append(end)
        width = max(width, len(row))
        if len(rows) > fewest and len(rows) * width > _SAMPLE_CELLS:
            break
    return rows, ends
