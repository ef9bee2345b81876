"""Single fits of generalised linear models, all judged by the objective in `glm_problem`."""

from functools import partial

import numpy as np

from benchmarks import glm_contenders as fits
from benchmarks.glm_problem import Problem, memory_limit, optimum, relative_gap
from benchmarks.job import Job, ladder
from benchmarks.synthetic import (
    correlated_columns,
    frame_and_counts,
    make_raw,
    planted_scores,
    scaled_rows,
    several_classes,
    tf_idf,
    two_classes,
)

CATEGORY_SIZES = (2, 8, 20, 30, 50, 300, 500, 1000)


def ols_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(1_000_000, scale), 100)
    y = rng.normal(3 + planted_scores(rng, X, sd=2.0))
    make_raw(rng, X)
    return Problem(X, y, "squared")


def logistic_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(500_000, scale), 100)
    y = two_classes(rng, X)
    make_raw(rng, X)
    return Problem(X, y, "logistic")


def poisson_cat_data(rng: np.random.Generator, scale: float) -> Problem:
    frame, counts = frame_and_counts(rng, scaled_rows(1_000_000, scale), CATEGORY_SIZES)
    return Problem(frame, counts, "poisson", alpha=1e-6)


def multinomial_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(50_000, scale), 200)
    return Problem(X, several_classes(rng, [X] * 10), "multinomial", alpha=1e-4)


def sparse_logistic_data(rng: np.random.Generator, scale: float) -> Problem:
    X = tf_idf(rng, scaled_rows(100_000, scale), 50_000)
    return Problem(X, two_classes(rng, X), "logistic", alpha=1e-5)


def small_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(200, scale), 5)
    return Problem(X, two_classes(rng, X), "logistic", alpha=5e-3)


glm_job = partial(Job, reference=optimum, gap=relative_gap)

JOBS = (
    glm_job(
        "ols",
        "least squares, 1e6 x 100 raw columns",
        ols_data,
        [*fits.minrisk(speedup=2), fits.intel_least_squares(), fits.sklearn_least_squares()],
        memory_limit=memory_limit,
    ),
    glm_job(
        "logistic",
        "logistic, 5e5 x 100 raw columns, no penalty",
        logistic_data,
        [
            *fits.minrisk(speedup=8),
            fits.logistic_regression("intel", "lbfgs", fits.standardised_float32),
            fits.logistic_regression("sklearn", "lbfgs", fits.standardised_float32),
            fits.logistic_regression("sklearn", "newton-cholesky", fits.standardised_float32),
        ],
        memory_limit=memory_limit,
    ),
    glm_job(
        "poisson_cat",
        "Poisson, a frame of 1e6 rows, 10 numbers and 8 categories of 1,910 levels, ridge 1e-6",
        poisson_cat_data,
        [
            *fits.minrisk(speedup=4),
            fits.glum_poisson(ladder(0, -8)),
            fits.sklearn_poisson("newton-cholesky", ladder(-2, -8)),
        ],
        memory_limit=memory_limit,
    ),
    glm_job(
        "multinomial",
        "multinomial, 5e4 x 200, 10 classes, ridge 1e-4",
        multinomial_data,
        [
            *fits.minrisk(speedup=3),
            fits.logistic_regression("sklearn", "newton-cg", fits.float32),
            # In float32, Intel stalls short of the gap.
            fits.logistic_regression("intel", "lbfgs"),
        ],
        memory_limit=memory_limit,
    ),
    glm_job(
        "sparse_logistic",
        "logistic, 1e5 x 5e4 tf-idf, ridge 1e-5",
        sparse_logistic_data,
        [
            *fits.minrisk(speedup=2),
            fits.liblinear(),
            fits.logistic_regression("sklearn", "newton-cg", fits.float32),
        ],
    ),
    glm_job(
        "small_fit",
        "logistic, 200 x 5, ridge 5e-3",
        small_data,
        [*fits.minrisk(speedup=1), fits.liblinear(), fits.logistic_regression("sklearn", "newton-cholesky")],
    ),
)
