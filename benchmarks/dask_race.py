"""Race Dask-ML's solvers at equal accuracy, on two worker processes that listen on the loopback address."""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.glm_problem import Solution, optimum, relative_gap
from benchmarks.job import ladder
from benchmarks.jobs import JOBS
from benchmarks.race import BLAS_SETTINGS

MAX_GAP = 1e-6
# Newton's tolerance is on the step, L-BFGS's on the gradient of a sum, and the others' on a fall.
LADDERS = {
    "newton": ladder(0, -4),
    "lbfgs": ladder(3, -2),
    "admm": ladder(-2, -8)[::2],
    "proximal_grad": ladder(-5, -12)[::2],
    "gradient_descent": ladder(-5, -12)[::2],
}


def ours(tol: float | None, errors: str | None, X: Any, y: Any) -> Solution:
    import minrisk as mr

    return Solution.of(mr.LinearClassifier(tol=tol, standard_errors=errors).fit(X, y))


def peer(solver: str, tol: float, X: Any, y: Any) -> Solution:
    from dask_ml.linear_model import LogisticRegression

    options = {"abstol": tol, "reltol": tol} if solver == "admm" else {}
    model = LogisticRegression(solver=solver, C=1e12, tol=tol, max_iter=250, solver_kwargs=options).fit(X, y)
    return Solution(np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_))


def timed(call: Callable[[], Solution]) -> tuple[float, Solution]:
    started, solution = time.perf_counter(), call()
    return time.perf_counter() - started, solution


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dask_race", description=__doc__)
    parser.add_argument("--scale", type=float, default=4.0, help="multiply the rows of `logistic` by this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--patience", type=float, default=60, help="give up a solver after so many seconds")
    parser.add_argument("--solvers", nargs="*", default=list(LADDERS))
    arguments = parser.parse_args()
    for name in BLAS_SETTINGS:  # For the workers, which have yet to start.
        os.environ.pop(name, None)
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    warnings.simplefilter("ignore")
    problem = JOBS["logistic"].data(arguments.scale, arguments.seed)
    gap = partial(relative_gap, problem, optimum(problem))
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:

        def spread(values: np.ndarray) -> Any:
            blocks = np.array_split(values, arguments.partitions)
            workers = list(client.nthreads())
            held = [
                client.scatter(block, workers=workers[k % 2], hash=False) for k, block in enumerate(blocks)
            ]
            parts = [da.from_delayed(part, block.shape, block.dtype) for part, block in zip(held, blocks)]
            # What came over the network is misaligned in memory, which would slow every contender.
            return da.concatenate(parts).map_blocks(np.copy).persist()

        X, y = spread(problem.X), spread(problem.y)
        wait([X, y])
        print(f"Logistic regression, {X.shape[0]:,} x {X.shape[1]}, in {arguments.partitions} partitions")
        ours(None, "auto", X, y)
        contenders: dict[str, list[Any]] = {
            "minrisk": [partial(ours, tol, None) for tol in ladder(-2, -8)],
            "minrisk-default": [partial(ours, None, "auto")],
        }
        for solver in arguments.solvers:
            contenders[f"dask-ml {solver}"] = [partial(peer, solver, tol) for tol in LADDERS[solver]]
        for name, rungs in contenders.items():
            for rung in rungs:
                seconds, solution = timed(call := partial(rung, X, y))
                if abs(left := gap(solution)) <= MAX_GAP:
                    times = [timed(call)[0] for _ in range(3)]
                    print(f"{name:26} {median(times):8.2f} s   gap {left:.1e}   {rung.args}", flush=True)
                    break
                if seconds > arguments.patience:
                    print(f"{name:26} {seconds:8.2f} s   and still a gap of {left:.1e}", flush=True)
                    break


if __name__ == "__main__":
    main()
