"""Reading a Parquet file, whole or in runs of rows."""

import io
from pathlib import Path

import numpy as np
import polars as pl

from minrisk import limits
from minrisk.app.files.header import tidy_names
from minrisk.app.files.layout import Layout
from minrisk.app.files.packing import naming_damage
from minrisk.app.files.table import Table
from minrisk.app.options import Dialect

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def _scan(file: Path | bytes) -> pl.LazyFrame:
    source = file if isinstance(file, Path) else io.BytesIO(file)
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def parquet_layout(source: str, file: Path | bytes, dialect: Dialect) -> Layout:
    with naming_damage(f"The Parquet file {source}", *_FAILURES):
        headers = tuple(_scan(file).collect_schema())
        names = tidy_names(source, headers, [True] * len(headers))
        n_rows = _scan(file).select(pl.len()).collect().item()
    size = file.stat().st_size if isinstance(file, Path) else len(file)
    most = max(limits.FREELY_UNPACKED_CELLS, limits.MOST_CELLS_PER_BYTE * size)
    limits.check_limit(f"{source}, of only {size:,} bytes,", n_rows * len(headers), "cells", most)
    return Layout(source, headers, names, dialect, dialect.decimal)


def read_parquet_rows(layout: Layout, file: Path | bytes, start: int = 0, n_rows: int | None = None) -> Table:
    """Only the row groups that hold these rows are read. `start` counts from 0."""
    with naming_damage(f"The Parquet file {layout.source}", *_FAILURES):
        frame = _scan(file).slice(start, n_rows).collect()
    return Table.of(layout, frame.get_columns(), np.arange(start + 1, start + 1 + frame.height), "row")
