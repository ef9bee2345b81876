"""Reading a Parquet file, whole or in runs of rows."""

import io
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from minrisk import limits
from minrisk.app.files.header import tidy_names
from minrisk.app.files.layout import Layout
from minrisk.app.files.packing import naming_damage
from minrisk.app.files.table import Table
from minrisk.app.options import Dialect


def _naming_damage(source: str) -> AbstractContextManager[None]:
    return naming_damage(
        f"The Parquet file {source}", pl.exceptions.PolarsError, pl.exceptions.PanicException
    )


def _scan(file: Path | bytes) -> pl.LazyFrame:
    source = file if isinstance(file, Path) else io.BytesIO(file)
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def parquet_layout(source: str, file: Path | bytes, dialect: Dialect) -> Layout:
    with _naming_damage(source):
        headers = tuple(_scan(file).collect_schema())
        names = tidy_names(source, headers, [True] * len(headers), dialect)
        n_rows = _scan(file).select(pl.len()).collect().item()
    size = file.stat().st_size if isinstance(file, Path) else len(file)
    most = max(limits.FREELY_UNPACKED_CELLS, limits.MOST_CELLS_PER_BYTE * size)
    limits.check_limit(f"{source}, of only {size:,} bytes,", n_rows * len(headers), "cells", most)
    return Layout(source, headers, names, dialect, dialect.decimal)


def parquet_shape(source: str, file: Path | bytes, measure: bool) -> tuple[int, float, list[pl.DataType]]:
    """The rows, about how many bytes each takes in memory, and the types. `measure` reads some text."""
    with _naming_damage(source):
        scan = _scan(file)
        schema, n_rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        uneven = [pl.nth(j) for j, t in enumerate(schema.dtypes()) if not (t.is_numeric() or t.is_temporal())]
        row_bytes = 8.0 * (len(schema) + len(uneven))
        if measure and uneven and n_rows:
            row_bytes += scan.select(uneven).head(1000).collect().estimated_size() / min(n_rows, 1000)
    return n_rows, row_bytes, schema.dtypes()


def read_parquet_rows(
    layout: Layout,
    file: Path | bytes,
    start: int = 0,
    n_rows: int | None = None,
    only: Collection[str] | None = None,
) -> Table:
    """Only the row groups that hold these rows are read. `start` counts from 0. `only` names columns."""
    with _naming_damage(layout.source):
        scan = _scan(file).slice(start, n_rows)
        if only is not None and not set(only).issuperset(layout.names):
            kept = [j for j, name in enumerate(layout.names) if name in only] or [0]
            names, headers = zip(*((layout.names[j], layout.headers[j]) for j in kept))
            scan, layout = scan.select(pl.nth(kept)), replace(layout, names=names, headers=headers)
        frame = scan.collect()
    return Table.of(layout, frame.get_columns(), np.arange(start + 1, start + 1 + frame.height), "row")
