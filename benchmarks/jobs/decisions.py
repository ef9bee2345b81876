"""Calibration of one and the same scikit-learn classifier: fit, then the probabilities of new rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.job import Call, Contender, Job, Speedup


class Problem(NamedTuple):
    classifier: Any
    method: str
    X: np.ndarray
    y: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray


def make_data(
    model: str, method: str, n_rows: int, n_classes: int, rng: np.random.Generator, scale: float
) -> Problem:
    from sklearn.naive_bayes import GaussianNB
    from sklearn.svm import LinearSVC

    n_rows = max(int(n_rows * scale), 500)
    y = rng.integers(n_classes, size=2 * n_rows)
    factors = 0.7 * rng.normal(size=(n_classes, 5))[y] + rng.normal(size=(len(y), 5))
    X = factors.repeat(6, axis=1) + rng.normal(size=(len(y), 30))
    classifier = GaussianNB() if model == "bayes" else LinearSVC()
    return Problem(classifier, method, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def fit_and_predict(model: Any, problem: Problem) -> np.ndarray:
    return model.fit(problem.X, problem.y).predict_proba(problem.X_new)


def minrisk(problem: Problem, tol: None, method: str | None = None) -> Call:
    from minrisk import DecisionRule

    return partial(
        fit_and_predict, DecisionRule(problem.classifier, calibrate=method or problem.method), problem
    )


def sklearn(problem: Problem, tol: None, n_jobs: int | None = None) -> Call:
    from joblib import parallel_config
    from sklearn.calibration import CalibratedClassifierCV

    model = CalibratedClassifierCV(problem.classifier, method=problem.method, ensemble=False, n_jobs=n_jobs)

    def call() -> np.ndarray:
        with parallel_config("threading"):  # Worker processes would outlive the race.
            return fit_and_predict(model, problem)

    return call


def log_loss(problem: Problem, proba: np.ndarray) -> float:
    return float(-np.log(np.maximum(proba[np.arange(len(proba)), problem.y_new], 1e-15)).mean())


def job(model: str, method: str, n_rows: int, n_classes: int) -> Job:
    return Job(
        f"calibrate_{method}",
        f"{'GaussianNB' if model == 'bayes' else 'LinearSVC'}, {n_classes} classes, {n_rows:,} rows",
        partial(make_data, model, method, n_rows, n_classes),
        [
            Contender("minrisk", minrisk, is_peer=False, target=Speedup(2)),
            Contender("minrisk-default", partial(minrisk, method="auto"), is_peer=False),
            Contender("sklearn", sklearn),
            Contender("sklearn-2-jobs", partial(sklearn, n_jobs=2)),
        ],
        reference=lambda problem: log_loss(problem, sklearn(problem, None)()),
        gap=lambda problem, peers, proba: max(log_loss(problem, proba) / peers - 1, 0.0),
        max_gap=2e-3,
    )


JOBS = (
    job("svm", "sigmoid", 200_000, 2),
    job("bayes", "temperature", 200_000, 5),
    job("bayes", "isotonic", 200_000, 2),
)
