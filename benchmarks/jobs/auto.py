"""The automatic model, beside a grid search of histogram gradient boosting."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.job import Call, Contender, Job, Speedup, Within
from benchmarks.synthetic import correlated_columns, scaled_rows

LEVELS = (2, 3, 4, 5, 8, 12, 30, 200)
GRID = {"learning_rate": [0.05, 0.1], "max_leaf_nodes": [7, 15, 31, 63, 127]}
N_TEST = 20_000


class Problem(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    truth: np.ndarray


def mixed_data(n_rows: int, classifies: bool, rng: np.random.Generator, scale: float) -> Problem:
    """17 numbers, 6 of them skewed, and 8 categories, with curves and two interactions."""
    n_rows = scaled_rows(n_rows, scale) + N_TEST
    z = correlated_columns(rng, n_rows, 17).T
    codes = [rng.choice(k, n_rows, p=(p := 1 / np.arange(1, k + 1)) / p.sum()) for k in LEVELS]
    X = pd.DataFrame({f"n{j}": np.exp(column) if j > 10 else column for j, column in enumerate(z)})
    X = X.assign(
        **{f"c{j}": pd.Categorical(np.char.add("l", own.astype(str))) for j, own in enumerate(codes)}
    )
    score = (
        np.sin(2 * z[0]) + 0.4 * z[1] ** 2 + 0.5 * z[2] + 0.6 * z[3] * z[8] + 0.5 * z[12] + codes[0] * z[5]
    )
    score += sum(0.4 * rng.normal(size=LEVELS[j])[codes[j]] for j in (2, 6, 7))
    truth = expit(score) if classifies else np.exp(score / 4)
    y = rng.random(n_rows) < truth if classifies else np.maximum(truth + rng.normal(0, 0.3, n_rows), 0)
    return Problem(X[N_TEST:], y[N_TEST:], X[:N_TEST], truth[:N_TEST])


def excess_loss(problem: Problem, _: None, model: Any) -> float:
    """The expected loss on new rows, relative to that of the true model."""
    truth = problem.truth
    if problem.y.dtype != bool:
        return float(np.mean((model.predict(problem.X_test) - truth) ** 2) / 0.3**2)
    guesses = (model.predict_proba(problem.X_test)[:, 1], truth)
    own, least = (np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p)) for p in guesses)
    return float(own / least - 1)


def minrisk(problem: Problem, tol: None) -> Call:
    import minrisk as mr

    model = mr.AutoClassifier() if problem.y.dtype == bool else mr.AutoRegressor()
    return partial(model.fit, problem.X, problem.y)


def boosting(n_jobs: int, problem: Problem, tol: None) -> Call:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.model_selection import GridSearchCV

    classifies = problem.y.dtype == bool
    model = HistGradientBoostingClassifier() if classifies else HistGradientBoostingRegressor()
    scoring = "neg_log_loss" if classifies else "neg_mean_squared_error"
    return partial(GridSearchCV(model, GRID, cv=5, scoring=scoring, n_jobs=n_jobs).fit, problem.X, problem.y)


def _job(name: str, what: str, n_rows: int, classifies: bool) -> Job:
    is_raced = n_rows <= 10_000
    peers = [Contender(f"boosting-grid-{n}-jobs", partial(boosting, n)) for n in (1, 2) if is_raced]
    return Job(
        name,
        f"the automatic model of {what}, {n_rows:,} x 25 mixed; the gap is new rows' loss over the truth's",
        partial(mixed_data, n_rows, classifies),
        [
            Contender("minrisk", minrisk, is_peer=False, target=Speedup(1) if is_raced else Within(600)),
            *peers,
        ],
        gap=excess_loss,
        max_gap=1.0,
    )


JOBS = (
    _job("auto_classes", "two classes", 10_000, True),
    _job("auto_amounts", "a positive amount", 10_000, False),
    _job("auto_million", "two classes", 1_000_000, True),
)
