"""Refusing an output before the work, and writing a table after it."""

import io
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.guard import guard
from minrisk.app.files.layout import Layout
from minrisk.app.files.packing import ENDINGS, packed
from minrisk.errors import InputError, counted
from minrisk.store.atomic import replacing

_UNWRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".7z", ".rar", ".tar", ".tgz")


def check_output(
    path: Path, inputs: Iterable[Path | None], option: str = "--out", table: bool = False
) -> None:
    """table: whether a table is to be written, in the format that the name's ending says."""
    for source in inputs:
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{option} {path} would replace the input {source}. Choose another name.")
    if path.is_dir():
        raise InputError(f"{option} {path} is a folder. Name a file.")
    if format_of(path) in _UNWRITTEN or not (table or path.suffix.lower() not in (".xlsx", *ENDINGS)):
        ending = path.suffix if not table else format_of(path)
        remedy = " Use .csv, .xlsx or .parquet." if table else ""
        raise InputError(f"{option} {path}: minrisk does not write this as {ending}.{remedy}")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{option} {path} cannot be written: it is read-only.")
    if path.is_file() or not path.exists():
        folder = os.path.dirname(os.path.realpath(path))
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"{option} {path} cannot be written in {folder}: {error.strerror}.") from None


def format_of(path: Path) -> str:
    """The ending that names the format, such as .tsv for out.tsv.gz."""
    return (Path(path.stem) if path.suffix.lower() in ENDINGS else path).suffix.lower()


def write_table(frame: pl.DataFrame, path: Path, like: Layout | None = None) -> None:
    """By the file's ending. A CSV keeps the conventions of `like`, and opens as that did."""
    ending = format_of(path)
    with replacing(path) as file, packed(file, path) as stream:
        if ending in (".parquet", ".pq"):
            frame.write_parquet(stream)
            return
        frame = _flat(frame)
        if ending == ".xlsx":
            from minrisk.app.files.workbook_output import write_workbook

            write_workbook(frame, workbook := io.BytesIO())
            stream.write(workbook.getbuffer())
            return
        is_text = like is not None and like.separator is not None
        frame, n_guarded = _for_csv(frame, decimal_comma=like is not None and is_text and like.decimal == ",")
        separator = "\t" if ending == ".tsv" else (like and like.separator) or ","
        # Without a byte-order mark, Excel would read UTF-8 in the encoding that it came from.
        marked = like is not None and not like.is_plain_utf8
        sink: Any = stream if stream is file else _Sink(stream)
        frame.write_csv(sink, separator=separator, include_bom=marked)
    if n_guarded:
        terminal.notice(
            f"A spreadsheet would run {counted(n_guarded, 'cell')} of {path} as a formula, so an apostrophe "
            "now goes first. minrisk takes it off when it reads the file."
        )


class _Sink(io.RawIOBase):
    """Hides a compressor's file descriptor, to which Polars might write directly."""

    def __init__(self, stream: io.IOBase) -> None:
        self.write = stream.write  # type: ignore[method-assign]


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    columns = {}
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"Only Parquet can hold column {column.name!r} ({column.dtype}). Write to a .parquet file."
            )
        if column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 86_400e6  # Days, as minrisk reads a duration.
        columns[column.name] = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    return pl.DataFrame(columns)


def _for_csv(frame: pl.DataFrame, decimal_comma: bool) -> tuple[pl.DataFrame, int]:
    """The table to write, and how many of its cells were guarded."""
    headers, n_guarded = guard(pl.Series(frame.columns))
    columns = {}
    for header, column in zip(headers, frame):
        if column.dtype == pl.String:
            column, count = guard(column)
            n_guarded += count
        elif decimal_comma and column.dtype.is_float():
            column = column.cast(pl.String).str.replace(".", ",", literal=True)
        columns[header] = column
    return pl.DataFrame(columns), n_guarded
