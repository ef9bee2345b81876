"""Refusing an output before the work, and writing a table after it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.guard import guard
from minrisk.app.files.tables import Table
from minrisk.errors import InputError, counted
from minrisk.store.atomic import replacing


def check_output(path: Path, inputs: Iterable[Path | None], option: str = "--out") -> None:
    for source in inputs:
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{option} {path} would replace the input {source}. Choose another name.")
    if path.is_dir():
        raise InputError(f"{option} {path} is a folder. Name a file.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise InputError(f"{option} {path}: minrisk does not write {path.suffix} files.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{option} {path} cannot be written: it is read-only.")
    if path.is_file() or not path.exists():
        folder = os.path.dirname(os.path.realpath(path))
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"{option} {path} cannot be written in {folder}: {error.strerror}.") from None


def write_table(frame: pl.DataFrame, path: Path, like: Table | None = None) -> None:
    """Parquet or CSV, by the file's ending. A CSV keeps the conventions of `like`, and opens as that did."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        with replacing(path) as stream:
            frame.write_parquet(stream)
        return
    separator = "\t" if suffix == ".tsv" else (like and like.separator) or ","
    decimal_comma = like is not None and like.separator is not None and like.decimal_mark == ","
    headers, n_guarded = guard(pl.Series(frame.columns))
    columns = []
    for header, column in zip(headers, frame):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"CSV cannot hold column {column.name!r} ({column.dtype}). Write to a .parquet file."
            )
        if column.dtype == pl.Duration:
            column = column.dt.to_string("iso")
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column, count = guard(column.cast(pl.String))
            n_guarded += count
        elif decimal_comma and column.dtype.is_float():
            column = column.cast(pl.String).str.replace(".", ",", literal=True)
        columns.append(column.alias(header))
    with replacing(path) as stream:
        # Without a byte-order mark, Excel would read UTF-8 in the encoding that it came from.
        marked = like is not None and not like.plain_utf8
        pl.DataFrame(columns).write_csv(stream, separator=separator, include_bom=marked)
    if n_guarded:
        terminal.notice(
            f"A spreadsheet would run {counted(n_guarded, 'cell')} of {path} as a formula, so an apostrophe "
            "now goes first. minrisk takes it off when it reads the file."
        )
