"""Least-squares searches where X'X lacks the digits to compare subsets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import minrisk as mr


def trips(rng, n_others):
    """The target follows the minute or so between two times that spread over a year."""
    X = pd.DataFrame(rng.normal(size=(200, n_others))).add_prefix("v")
    X["start"] = 1.7e9 + rng.uniform(0, 3e7, 200)
    X["end"] = X["start"] + rng.exponential(60, 200)
    return X, (X["end"] - X["start"]) / 60 + 0.3 * X["v0"] + 0.1 * rng.normal(size=200)


def test_near_copies_agree_with_brute_force(rng):
    X, y = trips(rng, 3)
    weights = rng.integers(1, 4, len(y))

    def loss(names):
        part = X[list(names)]
        if "start" in names and "end" in names:
            part = part.assign(end=X["end"] - X["start"])
        matrix = np.column_stack([np.ones(len(y)), (part - part.mean()) / part.std()])
        root = np.sqrt(weights / weights.sum())
        return np.linalg.lstsq(matrix * root[:, None], y * root)[1][0]

    path = mr.SubsetRegressor().path(X, y, range(1, 6), sample_weight=weights)
    assert path.optimal
    assert_allclose(path.train_loss, [min(map(loss, combinations(X, k))) for k in range(1, 6)], rtol=1e-7)


@pytest.mark.parametrize(
    ("n_others", "options"),
    [(3, {"size": [1, 2, 3]}), (14, {"size": 3}), (14, {"size": 3, "search": "backward"})],
)
def test_near_copies_are_chosen_for_their_difference(rng, n_others, options):
    assert mr.SubsetRegressor(**options).fit(*trips(rng, n_others)).selected_ == ["v0", "start", "end"]


def test_a_time_is_no_copy_of_a_category_that_stands_for_the_intercept(rng):
    X = pd.DataFrame({"group": list("abc") * 30, "noise": rng.normal(size=90), "time": rng.normal(size=90)})
    y = 100 * X["time"] + rng.normal(size=90)
    model = mr.SubsetRegressor(size=2, fit_intercept=False).fit(X.assign(time=1.7e9 + 100 * X["time"]), y)
    assert model.selected_ == ["group", "time"]


@pytest.mark.parametrize("search", ["best", "forward", "backward"])
@pytest.mark.parametrize("size", ["bic", [1, 2]])
def test_one_huge_effect_hides_no_small_one(rng, search, size):
    X = rng.normal(size=(200, 5))
    y = 1e8 * X[:, 0] + X[:, 3] + 0.1 * rng.normal(size=200)
    model = mr.SubsetRegressor(search=search, size=size, max_size=2).fit(X, y)
    assert model.selected_ == [0, 3]
    assert model.path_.train_loss[-1] == pytest.approx(np.mean((y - model.predict(X)) ** 2), rel=1e-5)


@pytest.mark.parametrize("size", ["bic", "cv"])
def test_an_exact_polynomial_keeps_just_its_powers(size):
    X = np.arange(21.0)[:, None] ** np.arange(1, 8)
    assert mr.SubsetRegressor(size=size).fit(X, 1 + X[:, :5].sum(axis=1)).selected_ == [0, 1, 2, 3, 4]


def test_near_copies_are_found_even_without_time(rng):
    with pytest.warns(mr.ConvergenceWarning, match="time limit"):
        model = mr.SubsetRegressor(size=3, time_limit=0).fit(*trips(rng, 14))
    assert model.selected_ == ["v0", "start", "end"]
    assert not model.optimal_
