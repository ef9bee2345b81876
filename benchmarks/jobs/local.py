"""Loess with one and two predictors: a fit, and then every fitted value."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.r_process import r_peer
from benchmarks.synthetic import scaled_rows

SPAN, CHECKED_ROWS = 0.3, 1000
# The peers' only control of accuracy is the size of their cells. 0 stands for no interpolation.
CELLS = (0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.007, 0.005, 0.002, 0.0)


class Problem(NamedTuple):
    """Predictors have one spread, so nobody standardises them."""

    X: np.ndarray
    y: np.ndarray


def wavy_data(n_rows: int, n_columns: int, rng: np.random.Generator, scale: float) -> Problem:
    X = rng.uniform(-2, 2, (max(scaled_rows(n_rows, scale), 200), n_columns))
    signal = np.sin(1.5 * X[:, 0]) + np.cos(X[:, 1:]).sum(axis=1)
    return Problem(X, signal + rng.normal(0, 0.5, len(X)))


def exact_values(problem: Problem) -> np.ndarray:
    """At the first rows, by weighted least squares."""
    (X, y), values = problem, []
    for point in X[:CHECKED_ROWS]:
        distances = np.linalg.norm(X - point, axis=1)
        radius = np.partition(distances, last := int(len(X) * SPAN + 1e-5) - 1)[last]
        near = distances < radius
        linear = np.column_stack([np.ones(near.sum()), X[near] - point])
        terms = np.column_stack(
            [linear[:, i] * linear[:, j] for i, j in zip(*np.triu_indices(X.shape[1] + 1))]
        )
        weighted = terms.T * (1 - (distances[near] / radius) ** 3) ** 3
        values.append(np.linalg.solve(weighted @ terms, weighted @ y[near])[0])
    return np.array(values)


def worst_error(problem: Problem, reference: np.ndarray, fitted: Any) -> float:
    return float(np.abs(np.asarray(fitted)[:CHECKED_ROWS] - reference).max() / problem.y.std())


def minrisk(tol: float, problem: Problem, _: None) -> Call:
    import minrisk as mr

    model = mr.LocalRegressor(span=SPAN, standardize=False, tol=tol)
    return lambda: model.fit(*problem).predict(problem.X)


def fastloess(problem: Problem, cell: float) -> Call:
    from fastloess import Loess

    options = {"iterations": 0, "degree": "quadratic", "boundary_policy": "noboundary"}
    options |= {"dimensions": problem.X.shape[1], "distance_metric": "euclidean"}
    options |= {"cell": cell, "boundary_degree_fallback": False} if cell else {"surface_mode": "direct"}
    return lambda: Loess(SPAN, **options).fit(problem.X.ravel(), problem.y).y


def skmisc(problem: Problem, cell: float) -> Call:
    from skmisc.loess import loess

    options = {"cell": cell} if cell else {"surface": "direct"}

    def call() -> np.ndarray:
        X = problem.X.ravel("F").reshape(problem.X.shape)  # It reads rows as if they were columns.
        model = loess(X, problem.y, span=SPAN, normalize=False, trace_hat="approximate", **options)
        model.fit()
        return model.outputs.fitted_values.copy()

    return call


R_LOESS = (
    f'found <- suppressWarnings(loess(y ~ X, span = {SPAN}, normalize = FALSE, statistics = "none", '
    'surface = if (tol > 0) "interpolate" else "direct", cell = max(tol, 1e-3)))'
)


def loess_job(name: str, description: str, shape: tuple[int, int], error: float, target: float) -> Job:
    contenders = [
        Contender("minrisk", partial(minrisk, error), is_peer=False, target=Speedup(target)),
        Contender("minrisk-default", partial(minrisk, 1e-4), is_peer=False),
        r_peer("r-loess", "stats", Problem._asdict, R_LOESS, lambda r: r.get("fitted(found)"), CELLS),
        Contender("fastloess", fastloess, tolerances=CELLS),
        Contender("scikit-misc", skmisc, tolerances=CELLS),
    ]
    return Job(name, description, partial(wavy_data, *shape), contenders, exact_values, worst_error, error)


JOBS = (
    loess_job("loess_1d", "loess of 1e5 rows, span 0.3, degree 2, within 1e-3 sd", (100_000, 1), 1e-3, 10),
    loess_job("loess_2d", "the same of 2e4 rows and two predictors, within 1e-2 sd", (20_000, 2), 1e-2, 5),
)
