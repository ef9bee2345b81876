"""Additive models with their smoothness chosen, beside mgcv's bam and pyGAM."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.r_process import r_peer
from benchmarks.synthetic import correlated_columns, scaled_rows

SHAPES = (
    lambda x: np.sin(2 * x),
    lambda x: 0.3 * x**2 - 0.3,
    lambda x: np.tanh(3 * x) / 2,
    lambda x: np.exp(-4 * x**2) - 0.3,
    lambda x: 0.5 * x,
    lambda x: 0.4 * np.abs(x) - 0.3,
    lambda x: 0 * x,
    lambda x: -0.3 * x,
    lambda x: 0.4 * np.cos(3 * x),
    lambda x: 0.1 * np.maximum(x, 0) ** 2,
)
N_TEST = 50_000


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    true_scores: np.ndarray


def logistic_data(rng: np.random.Generator, scale: float) -> Problem:
    X = correlated_columns(rng, scaled_rows(100_000, scale) + N_TEST, len(SHAPES))
    scores = sum(shape(column) for shape, column in zip(SHAPES, X.T))
    return Problem(X[N_TEST:].copy(), rng.binomial(1, expit(scores[N_TEST:])), X[:N_TEST], scores[:N_TEST])


def excess_loss(problem: Problem, _: None, scores: np.ndarray) -> float:
    """The expected log loss on new rows, relative to that of the true model, which no peer can beat."""
    truth = expit(problem.true_scores)
    losses = [np.mean(np.logaddexp(0, each) - truth * each) for each in (scores, problem.true_scores)]
    return float(losses[0] / losses[1] - 1)


def minrisk(standard_errors: str | None, problem: Problem, tol: None) -> Call:
    import minrisk as mr

    model = mr.LinearClassifier(formula="s(.)", standard_errors=standard_errors)
    return lambda: partial(model.fit(problem.X, problem.y).decision_function, problem.X_test)


def pygam(problem: Problem, tol: None) -> Call:
    from pygam import LogisticGAM

    def call() -> Any:
        model = LogisticGAM().fit(problem.X, problem.y)  # Its search for a smoothness takes eleven such fits.
        return lambda: np.log(1 / (1 - model.predict_proba(problem.X_test)) - 1)

    return call


def bam(n_threads: int, size: int) -> Contender:
    terms = " + ".join(f's(X{j + 1}, bs = "cr", k = {size})' for j in range(len(SHAPES)))
    options = f"family = binomial, data = data.frame(X, y), discrete = TRUE, nthreads = {n_threads}"
    return r_peer(
        f"bam-k{size}-{n_threads}-threads",
        "mgcv",
        lambda problem: {"X": problem.X, "y": problem.y, "Z": problem.X_test},
        f"found <- bam(y ~ {terms}, {options})",
        lambda r: r.get("predict(found, data.frame(Z))"),
    )


def scored(score: Call) -> np.ndarray:
    return score()


JOBS = (
    Job(
        "additive",
        "additive logistic model, 1e5 x 10, smoothness chosen; the gap is new rows' loss over the truth's",
        logistic_data,
        [
            Contender("minrisk", partial(minrisk, None), scored, is_peer=False, target=Speedup(2)),
            Contender("minrisk-default", partial(minrisk, "auto"), scored, is_peer=False),
            *(bam(n_threads, size) for size in (10, 20) for n_threads in (1, 2)),
            Contender("pygam-one-smoothness", pygam, scored),
        ],
        gap=excess_loss,
        max_gap=0.02,
    ),
)
