"""Refusing an output before the work, and writing a table after it."""

import io
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from minrisk.app import terminal
from minrisk.app.files.guard import guard
from minrisk.app.files.layout import Layout
from minrisk.app.files.packing import ENDINGS, packed
from minrisk.app.files.table import in_days, is_flat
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
    write_pieces(iter([frame]), path, like)


def write_pieces(frames: Iterator[pl.DataFrame], path: Path, like: Layout | None = None) -> None:
    """As `write_table`, holding one frame at a time. They have the same columns."""
    ending, n_guarded = format_of(path), 0
    with replacing(path) as file, packed(file, path) as stream:
        sink: Any = stream if stream is file else _Sink(stream)
        if ending in (".parquet", ".pq"):
            _write_parquet(frames, sink)
            return
        if ending == ".xlsx":
            from minrisk.app.files.workbook_output import write_workbook

            write_workbook(_flat(pl.concat(frames)), workbook := io.BytesIO())
            stream.write(workbook.getbuffer())
            return
        decimal_comma = like is not None and like.separator is not None and like.decimal == ","
        separator = "\t" if ending == ".tsv" else (like and like.separator) or ","
        # Without a byte-order mark, Excel would read UTF-8 in the encoding that it came from.
        marked = like is not None and not like.is_plain_utf8
        for k, frame in enumerate(frames):
            frame, count = _for_csv(_flat(frame), decimal_comma, with_header=k == 0)
            frame.write_csv(sink, separator=separator, include_bom=marked and k == 0, include_header=k == 0)
            n_guarded += count
    if n_guarded:
        terminal.notice(
            f"A spreadsheet would run {counted(n_guarded, 'cell')} of {path} as a formula, so an apostrophe "
            "now goes first. minrisk takes it off when it reads the file."
        )


def _write_parquet(frames: Iterator[pl.DataFrame], sink: Any) -> None:
    """Polars cannot append to Parquet, but it can draw the frames of one file from a source."""
    ahead = deque(islice(frames, 2))
    if len(ahead) == 1:
        ahead[0].write_parquet(sink)
        return
    context, failures = copy_context(), list[BaseException]()

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        while ahead:
            yield ahead.popleft()
        try:  # This runs on Polars's threads, and it would wrap an error in one of its own.
            while (frame := context.run(next, frames, None)) is not None:
                yield frame
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)

    register_io_source(source, schema=ahead[0].schema).sink_parquet(sink)
    if failures:
        raise failures[0]


class _Sink(io.RawIOBase):
    """Hides a compressor's file descriptor, to which Polars might write directly."""

    def __init__(self, stream: io.IOBase) -> None:
        self.write = stream.write  # type: ignore[method-assign]


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    columns = {}
    for column in map(in_days, frame):
        if not is_flat(column.dtype):
            raise InputError(
                f"Only Parquet can hold column {column.name!r} ({column.dtype}). Write to a .parquet file."
            )
        columns[column.name] = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    return pl.DataFrame(columns)


def _for_csv(frame: pl.DataFrame, decimal_comma: bool, with_header: bool) -> tuple[pl.DataFrame, int]:
    """The table to write, and how many of its cells were guarded."""
    headers, n_guarded = guard(pl.Series(frame.columns))
    columns, n_guarded = {}, n_guarded * with_header
    for header, column in zip(headers, frame):
        if column.dtype == pl.String:
            column, count = guard(column)
            n_guarded += count
        elif decimal_comma and column.dtype.is_float():
            column = column.cast(pl.String).str.replace(".", ",", literal=True)
        columns[header] = column
    return pl.DataFrame(columns), n_guarded
