"""Fits that need more than Newton's method: stochastic, non-smooth, robust and constrained."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import HuberRegressor

from benchmarks import glm_contenders, glm_problem, residual_problem
from benchmarks import optimiser_contenders as fits
from benchmarks.glm_problem import Problem
from benchmarks.job import Job, ladder
from benchmarks.path_contenders import peer
from benchmarks.residual_problem import ResidualProblem
from benchmarks.synthetic import correlated_columns, planted_scores, scaled_rows, two_classes


def sgd_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(1_000_000, scale), 100)
    return Problem(X, two_classes(rng, X), "logistic", alpha=1e-4)


def heavy_tailed(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    X = correlated_columns(rng, n_rows, n_columns)
    return X, 3 + planted_scores(rng, X, sd=2.0) + rng.standard_t(2, n_rows)


def quantile_data(rng: np.random.Generator, scale: float) -> ResidualProblem:
    return ResidualProblem(*heavy_tailed(rng, scaled_rows(100_000, scale), 20), "median")


def huber_data(rng: np.random.Generator, scale: float) -> ResidualProblem:
    X, y = heavy_tailed(rng, scaled_rows(200_000, scale), 50)
    # HuberRegressor cannot hold its scale fixed. With this delta it has the same optimum as the others.
    fitted = HuberRegressor(alpha=0, tol=1e-8, max_iter=1000).fit(X, y)
    return ResidualProblem(X, y, "huber", delta=fitted.epsilon * fitted.scale_)


def nnls_data(rng: np.random.Generator, scale: float) -> ResidualProblem:
    X = correlated_columns(rng, scaled_rows(200_000, scale), 200)
    # Negative slopes push correlated neighbours to their bounds too, so they are small.
    slopes = np.abs(rng.standard_normal(200)) * rng.choice([1, -0.1], 200, p=[0.5, 0.5])
    scores = X @ slopes
    return ResidualProblem(X, rng.normal(3 + scores * (2 / scores.std())), "nonnegative")


minrisk = partial(glm_contenders.minrisk, make_model=fits.minrisk_model, tolerances=ladder(-1, -8))
residual_job = partial(Job, reference=residual_problem.optimum, gap=residual_problem.relative_gap)

JOBS = (
    Job(
        "sgd",
        "stochastic descent, logistic, 1e6 x 100, ridge 1e-4",
        sgd_data,
        [
            *minrisk(speedup=4, make_model=partial(glm_contenders.minrisk_model, solver="stochastic")),
            peer("sklearn-sgd", fits.sklearn_averaged_epoch, ladder(-2, -4)),  # Its ladder is the step.
            replace(glm_contenders.logistic_regression("intel", "lbfgs"), tolerances=ladder(4, -1)),
        ],
        reference=glm_problem.optimum,
        gap=glm_problem.relative_gap,
        max_gap=1e-3,
    ),
    residual_job(
        "quantile",
        "the median, 1e5 x 20, heavy tails",
        quantile_data,
        [
            *minrisk(speedup=8),
            fits.with_serial_blas(peer("pyqreg", fits.pyqreg_median, ladder(3, -6))),
            fits.conquer_median(),
            fits.quantreg_median(),
            peer("statsmodels", fits.statsmodels_median, ladder(-3, -7)),
        ],
    ),
    residual_job(
        "huber",
        "Huber's loss at a fixed delta, 2e5 x 50, heavy tails",
        huber_data,
        [
            *minrisk(speedup=2),
            fits.with_serial_blas(peer("scipy-lbfgs", fits.scipy_huber, ladder(-2, -6)), "scipy"),
            peer("skglm", fits.skglm_huber, ladder(-1, -6)),
            fits.with_serial_blas(peer("sklearn", fits.sklearn_huber, ladder(3, -4)), "scipy"),
        ],
    ),
    residual_job(
        "nnls",
        "least squares with no negative slope, 2e5 x 200, half of the bounds active",
        nnls_data,
        [
            *minrisk(speedup=2),
            peer("sklearn-gram", fits.sklearn_nonnegative, ladder(0, -8)),
            fits.with_serial_blas(peer("scipy-gram", fits.scipy_nonnegative), "scipy"),
            peer("glum", fits.glum_nonnegative, ladder(-2, -6)),
        ],
    ),
)
