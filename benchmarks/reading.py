"""Time reading a CSV file for `minrisk fit`, beside Polars alone: `python -m benchmarks.reading [ROWS]`."""

import contextlib
import io
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from minrisk.app.files.tables import read_table
from minrisk.app.options import Dialect, FitOptions
from minrisk.app.training import read_training


def tables(n_rows):
    """Each table's name, its cells, and how Polars is to write it and to read it."""
    rng = np.random.default_rng(0)
    numbers = {f"x{j}": rng.normal(50, 20, n_rows).round(3) for j in range(16)}
    counts = {f"k{j}": rng.integers(500, size=n_rows) for j in range(4)}
    labels = {f"c{j}": rng.choice([f"level {k}" for k in range(5 * 4**j)], n_rows) for j in range(3)}
    days = np.datetime64("2020-01-01") + rng.integers(900, size=n_rows)
    mixed = pl.DataFrame(counts | labels | {"day": days, "y": rng.choice(["good", "bad"], n_rows)})
    mixed = mixed.hstack(pl.DataFrame(numbers)[:, :8]).with_columns(x1=pl.when(pl.col("k0") > 20).then("x1"))
    continental = {"separator": ";", "decimal_comma": True}
    yield "21 numbers", pl.DataFrame(numbers | counts | {"y": rng.normal(size=n_rows)}), {}, {}
    yield "12 numbers, 4 labels, a date", mixed, {}, {}
    yield (
        "with quotes and NA",
        mixed,
        {"null_value": "NA", "quote_style": "non_numeric"},
        {"null_values": "NA"},
    )
    yield "with decimal commas", mixed, continental, continental


def for_fit(path):
    with contextlib.redirect_stderr(io.StringIO()):
        read_training(read_table(path, Dialect()), FitOptions(model="linear", target="y"))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(n_rows=1_000_000):
    print("Table: pl.read_csv, minrisk's table, minrisk's training rows (seconds, best of 5)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, writing, reading in tables(int(n_rows)):
            frame.write_csv(path, **writing)
            polars = partial(pl.read_csv, path, try_parse_dates=True, **reading)
            works = polars, partial(read_table, path, Dialect()), partial(for_fit, path)
            times = np.min([[seconds(work) for work in works] for _ in range(5)], axis=0)
            print(f"{name}: {', '.join(f'{value:.2f}' for value in times)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
