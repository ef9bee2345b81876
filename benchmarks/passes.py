"""Count each model's passes over a Dask table, and the bytes that a fit moves on a cluster."""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from scipy.special import expit

import minrisk as mr

MODELS = {
    "least squares": (mr.LinearRegressor(), "amount"),
    "logistic": (mr.LinearClassifier(), "event"),
    "Poisson": (mr.LinearRegressor("poisson"), "count"),
    "negative binomial": (mr.LinearRegressor("negative_binomial"), "count"),
    "three classes": (mr.LinearClassifier(), "kind"),
    "least-squares lasso, 100 penalties, 5 folds": (mr.LinearRegressor(penalty="lasso"), "amount"),
    "logistic lasso, 100 penalties, 5 folds": (mr.LinearClassifier(penalty="lasso"), "event"),
    "median": (mr.LinearRegressor("absolute"), "amount"),
    "linear SVM, one C": (mr.SVMClassifier(C=0.01), "event"),
    "stochastic descent": (mr.LinearClassifier(solver="stochastic", alpha=1e-4), "event"),
    "best subset, least squares, 5 folds": (mr.SubsetRegressor(progress=False), "amount"),
    "forward logistic, BIC": (mr.SubsetClassifier(search="forward", size="bic", progress=False), "event"),
    "naive Bayes": (mr.NaiveBayes(), "event"),
    "discriminant": (mr.DiscriminantAnalysis(), "event"),
    "decision rule over logistic": (mr.DecisionRule(mr.LinearClassifier(), reject_cost=0.3), "event"),
    "automatic": (mr.AutoClassifier(progress=False), "event"),
}


def partition(number: int, n_rows: int, n_columns: int) -> Any:
    import pandas as pd

    rng = np.random.default_rng([number, 1])
    X = 0.8 * rng.standard_normal((n_rows, n_columns)) + 0.6 * rng.standard_normal((n_rows, 1))
    score = X[:, :10] @ np.linspace(-0.6, 0.8, 10)
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            amount=score + rng.standard_t(3, n_rows),
            event=rng.random(n_rows) < expit(score),
            kind=np.digitize(score + rng.logistic(size=n_rows), [-1, 1]),
            count=rng.negative_binomial(3, 3 / (3 + np.exp(score / 3))),
        )
    )


def table(n_partitions: int, n_rows: int, n_columns: int, persists: bool = True) -> tuple[Any, Any]:
    import dask.dataframe as dd

    shape = {"n_rows": n_rows // n_partitions, "n_columns": n_columns}
    rows = dd.from_map(partition, range(n_partitions), meta=partition(0, 2, n_columns)[:0], **shape)
    rows = rows.persist() if persists else rows
    return rows[[f"x{j}" for j in range(n_columns)]], rows


def count(names: list[str], sizes: list[int]) -> None:
    tables = [table(8, n_rows, 20) for n_rows in sizes]
    print(f"Passes, MB returned and seconds, for 20 columns and {' or '.join(f'{n:,}' for n in sizes)} rows")
    for name in names:
        (model, target), cells = MODELS[name], []
        for X, rows in tables:
            started = time.perf_counter()
            with mr.count_passes() as passes:
                model.fit(X, rows[target])
            cells.append(
                f"{passes.count:4} {passes.bytes_returned / 1e6:5.0f} {time.perf_counter() - started:6.1f}"
            )
        print(f"{name:45}", " | ".join(cells), flush=True)


def traffic() -> None:
    """All bytes on the loopback interface count, so nothing else should use it. Partitions are made anew."""
    import psutil
    from distributed import Client, LocalCluster

    def sent() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    print(
        "workers, partitions, rows, columns: passes, seconds, MB to the client and in all (by the formulas)"
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0, "threads_per_worker": 1}
    shapes = [(2, 8, 10**6, 20), (2, 32, 4 * 10**6, 20), (2, 1000, 10**6, 20), (2, 32, 200_000, 300)]
    with LocalCluster(n_workers=2, silence_logs=50, **options) as cluster, Client(cluster) as client:
        for shape in [*shapes, (4, 32, 200_000, 300)]:
            n_workers, n_partitions, _, n_columns = shape
            cluster.scale(n_workers)
            client.wait_for_workers(n_workers)
            (X, rows), before, started = table(*shape[1:], persists=False), sent(), time.perf_counter()
            with mr.count_passes() as passes:
                mr.LinearClassifier().fit(X, rows.event)
            sample = min(200_000, 2**22 // n_columns) * 8 * (n_columns + 7)
            sums, levels = 8 * (n_columns + 2) ** 2, np.ceil(np.log(n_partitions) / np.log(8))
            bound = (levels + 3) * sample + passes.count * (8 / 7 * n_partitions + 2) * (sums + 20e3)
            print(
                f"{shape}: {passes.count}, {time.perf_counter() - started:.1f},"
                f" {passes.bytes_returned / 1e6:.0f} ({(sample + (passes.count - 1) * sums) / 1e6:.0f}),"
                f" {(sent() - before) / 1e6:.0f} (at most {bound / 1e6:.0f})",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.passes", description=__doc__)
    parser.add_argument("models", nargs="*", help="those whose names hold any of these; by default all")
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 2_000_000])
    parser.add_argument("--traffic", action="store_true", help="measure bytes on a local cluster instead")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mr.MinriskWarning)
    if arguments.traffic:
        traffic()
    else:
        count(
            [name for name in MODELS if any(part in name for part in arguments.models or [""])],
            arguments.rows,
        )


if __name__ == "__main__":
    main()
