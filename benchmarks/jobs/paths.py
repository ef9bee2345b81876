"""Whole paths of penalised fits and their cross-validation, judged as `path_problem` says."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from benchmarks import path_contenders as fits
from benchmarks.glm_contenders import minrisk_model
from benchmarks.glm_problem import Problem
from benchmarks.job import Call, Contender, Job, ladder
from benchmarks.path_contenders import peer
from benchmarks.path_problem import PathProblem, judged_values, lasso_problem, worst_gap
from benchmarks.synthetic import (
    correlated_columns,
    frame_and_counts,
    planted_scores,
    scaled_rows,
    several_classes,
    some_columns,
    tf_idf,
    two_classes,
)

CATEGORY_SIZES = (5, 20, 50, 125, 300)
CURVE_GAP = 1e-4
REFERENCE_TOLERANCE = 1e-14
HUGE_PATH_BYTES = 2_000_000_000


def noisy_numbers(rng: np.random.Generator, X: Any) -> np.ndarray:
    return rng.normal(3 + planted_scores(rng, X, sd=2.0))


def with_folds(rng: np.random.Generator, problem: PathProblem, n_folds: int) -> PathProblem:
    splitter = KFold(n_folds, shuffle=True, random_state=int(rng.integers(2**32)))
    return replace(problem, folds=list(splitter.split(problem.y)))


def wide_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = correlated_columns(rng, scaled_rows(1000, scale), 20_000)
    return lasso_problem(X, noisy_numbers(rng, some_columns(rng, X, 50)), "squared", 100, down_to=0.01)


def tall_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = correlated_columns(rng, scaled_rows(100_000, scale), 300)
    y = noisy_numbers(rng, some_columns(rng, X, 30))
    return with_folds(rng, lasso_problem(X, y, "squared", 100, down_to=0.001), 10)


def sparse_logistic_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = tf_idf(rng, scaled_rows(20_000, scale), 50_000)
    return lasso_problem(X, two_classes(rng, some_columns(rng, X, 200)), "logistic", 50, down_to=0.01)


def logistic_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = correlated_columns(rng, scaled_rows(20_000, scale), 200)
    y = two_classes(rng, some_columns(rng, X, 20))
    return with_folds(rng, lasso_problem(X, y, "logistic", 50, down_to=0.005), 5)


def poisson_data(rng: np.random.Generator, scale: float) -> PathProblem:
    frame, counts = frame_and_counts(rng, scaled_rows(100_000, scale), CATEGORY_SIZES, active_share=0.3)
    return lasso_problem(frame, counts, "poisson", 50, down_to=0.001)


def multinomial_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = correlated_columns(rng, scaled_rows(10_000, scale), 100)
    y = several_classes(rng, [some_columns(rng, X, 10) for _ in range(5)])
    return lasso_problem(X, y, "multinomial", 50, down_to=0.01)


def ridge_data(rng: np.random.Generator, scale: float) -> PathProblem:
    X = correlated_columns(rng, scaled_rows(100_000, scale), 200)
    alphas = np.geomspace(100, 1e-4, 100)
    return PathProblem(X, noisy_numbers(rng, X), "squared", alphas=alphas, penalty="ridge")


def huge_data(rng: np.random.Generator, scale: float) -> Problem:
    X = tf_idf(rng, scaled_rows(100_000, scale), 1_000_000, words_per_row=94)
    return Problem(X, noisy_numbers(rng, some_columns(rng, X, 200)), "squared")


def default_lasso_path(problem: Problem, tol: None) -> Call:
    return partial(minrisk_model(problem, penalty="lasso").path, problem.X, problem.y)


def memory_beside_input(problem: Problem) -> int:
    X = problem.X
    return HUGE_PATH_BYTES - sum(array.nbytes for array in (X.data, X.indices, X.indptr, problem.y))


def path_job(
    name: str,
    description: str,
    make_data: Callable[[np.random.Generator, float], PathProblem],
    contenders: Sequence[Contender],
    exact: fits.Solver = fits.glmstar_path,
    max_gap: float = Job.max_gap,
) -> Job:
    def reference(problem: PathProblem) -> np.ndarray:
        return judged_values(problem, exact(problem, REFERENCE_TOLERANCE))

    return Job(name, description, make_data, contenders, reference, worst_gap, max_gap)


JOBS = (
    path_job(
        "lasso_path_wide",
        "lasso, 1,000 x 20,000, 100 alphas down to 1%",
        wide_data,
        [*fits.minrisk(speedup=5), peer("glmstar", fits.glmstar_path, (3e-10, *ladder(-10, -12)))],
    ),
    path_job(
        "lasso_cv_tall",
        "lasso, 1e5 x 300, 10 folds, 100 alphas down to 0.1%",
        tall_data,
        [
            *fits.minrisk(speedup=10),
            peer("sklearn-float32", fits.sklearn_curve, ladder(-5, -8), dtype=np.float32),
            peer("sklearn", fits.sklearn_curve, ladder(-6, -8)),
        ],
        exact=fits.sklearn_curve,
        max_gap=CURVE_GAP,
    ),
    path_job(
        "logistic_l1_path_sparse",
        "logistic lasso, 2e4 x 5e4 tf-idf, 50 alphas down to 1%",
        sparse_logistic_data,
        [*fits.minrisk(speedup=2), peer("glmstar", fits.glmstar_path, ladder(-6, -10))],
    ),
    path_job(
        "logistic_l1_cv",
        "logistic lasso, 2e4 x 200, 5 folds, 50 alphas down to 0.5%",
        logistic_data,
        [*fits.minrisk(speedup=3), peer("glmstar", fits.glmstar_curve, ladder(-6, -11), n_jobs=2)],
        exact=fits.glmstar_curve,
        max_gap=CURVE_GAP,
    ),
    path_job(
        "poisson_path_cat",
        "Poisson lasso, a frame of 1e5 rows, 10 numbers and 500 levels, 50 alphas down to 0.1%",
        poisson_data,
        [
            *fits.minrisk(speedup=2),
            peer("glum", fits.glum_path, ladder(-2, -5)),
            peer("glmstar", fits.glmstar_path, ladder(-4, -9)),
        ],
    ),
    path_job(
        "multinomial_path",
        "multinomial lasso, 1e4 x 100, 5 classes, 50 alphas down to 1%",
        multinomial_data,
        [*fits.minrisk(speedup=2), peer("glmstar", fits.glmstar_path, ladder(-7, -11))],
    ),
    path_job(
        "ridge_path",
        "ridge, 1e5 x 200, 100 alphas from 100 down to 1e-4",
        ridge_data,
        [
            *fits.minrisk(speedup=2),
            peer("sklearn-cholesky", fits.sklearn_ridge_cholesky, dtype=np.float32),
            peer("sklearn-descent", fits.sklearn_ridge_descent, ladder(-4, -6)),
            peer("glmstar", fits.glmstar_path, ladder(-8, -11)),
        ],
        exact=fits.sklearn_ridge_cholesky,
    ),
    Job(
        "huge_sparse_path",
        "the default lasso path, 1e5 x 1e6 tf-idf with 1e7 entries, in 2 GB with the input",
        huge_data,
        [Contender("minrisk", default_lasso_path, is_peer=False)],
        memory_limit=memory_beside_input,
    ),
)
