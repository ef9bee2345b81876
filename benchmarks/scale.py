"""Logistic regression with standard errors on Parquet files that are larger than the memory it may use."""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.race import child_environment
from benchmarks.synthetic import correlated_columns

N_COLUMNS, ROWS_PER_FILE = 50, 100_000
LEVELS = [f"region {k:02}" for k in range(20)]


def write_files(folder: Path, gigabytes: float) -> list[Path]:
    """Files that are already there are kept. Each is about 40 MB."""
    import pandas as pd

    folder.mkdir(parents=True, exist_ok=True)
    truth = np.random.default_rng(0)
    slopes, effects = truth.normal(0, 0.15, N_COLUMNS), truth.normal(0, 0.3, len(LEVELS))
    files: list[Path] = []
    while sum(file.stat().st_size for file in files) < gigabytes * 1e9:
        files.append(folder / f"part.{len(files):04}.parquet")
        if not files[-1].exists():
            rng = np.random.default_rng(len(files))
            X, codes = correlated_columns(rng, ROWS_PER_FILE, N_COLUMNS), rng.integers(20, size=ROWS_PER_FILE)
            frame = pd.DataFrame(X * np.geomspace(0.1, 100, N_COLUMNS) + 3).add_prefix("x")
            frame["region"] = np.take(LEVELS, codes)
            frame["y"] = rng.random(ROWS_PER_FILE) < expit(X @ slopes + effects[codes] - 0.5)
            frame.to_parquet(files[-1], use_dictionary=["region"])
    return files


def fit(files: list[str]) -> dict[str, float]:
    import dask.dataframe as dd

    import minrisk as mr

    started, table = time.perf_counter(), dd.read_parquet(files)
    with mr.count_passes() as passes:
        model = mr.LinearClassifier().fit(table.drop(columns="y"), table.y)
    assert model.converged_
    assert np.isfinite(model.summary().se).all()
    return {
        "rows": model.fitted_.n_rows,
        "seconds": time.perf_counter() - started,
        "passes": passes.count,
        "returned_mb": passes.bytes_returned / 1e6,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are written, and kept")
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(fit(arguments.child)))
        return
    print("GB of Parquet        rows  seconds  s per 1e6 rows  passes  MB returned  peak MB")
    for k, gigabytes in enumerate([0.15, *arguments.gigabytes]):  # The first run only compiles.
        files = write_files(arguments.folder, gigabytes)
        command = [
            sys.executable,
            "-m",
            "benchmarks.scale",
            str(arguments.folder),
            "--child",
            *map(str, files),
        ]
        run = json.loads(subprocess.check_output(command, env=child_environment(False)))
        if k:
            size = sum(file.stat().st_size for file in files) / 1e9
            print(
                f"{size:13.2f} {run['rows']:11,} {run['seconds']:8.1f}"
                f" {run['seconds'] / run['rows'] * 1e6:15.2f} {run['passes']:7} {run['returned_mb']:12.0f}"
                f" {run['peak_mb']:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
