"""The routes that only small tables take, each checked by plain algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import minrisk as mr

LINES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "time stamps": lambda rng, n: 1.7e9 + rng.uniform(0, 1, n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "far clusters": lambda rng, n: rng.integers(0, 3, n) * 1e3 + rng.normal(size=n),
    "a heap of ties": lambda rng, n: np.where(rng.random(n) < 0.2, 0.0, rng.exponential(size=n)),
}


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("line", LINES)
def test_loess_on_a_short_line_is_weighted_least_squares(rng, line, degree):
    x = LINES[line](rng, 600)
    y, counts = np.sin(x) + rng.normal(size=len(x)), rng.integers(1, 4, len(x))
    fitted = mr.LocalRegressor(span=0.3, degree=degree, tol=0).fit(x[:, None], y, counts).predict(x[:, None])
    for row in [x.argmin(), x.argmax(), *range(40)]:
        radius = np.sort(np.abs(x - x[row]).repeat(counts))[int(0.3 * counts.sum() + 1e-5) - 1]
        places = (x - x[row]) / radius
        roots = np.sqrt(counts * np.maximum(1 - np.abs(places) ** 3, 0) ** 3)
        coef = np.linalg.lstsq(np.vander(places, degree + 1) * roots[:, None], y * roots)[0]
        assert fitted[row] == pytest.approx(coef[-1], abs=1e-8)


def test_a_long_path_is_optimal_under_weights_offsets_and_bounds(rng):
    X = rng.normal(size=(150, 6)) + rng.normal(size=(150, 1))
    weights, offset = rng.uniform(0.5, 2, 150), rng.normal(0, 0.3, 150)
    y = rng.poisson(np.exp(X @ [0.5, -0.4, 0.1, 0, 0, 0.3] + offset))
    options = {"constraint": mr.Bounds(-0.2, 0.3), "penalty_weights": [1, 1, 1, 1, 1, np.inf]}
    model = mr.LinearRegressor("poisson", penalty="elastic_net", standardize=False, **options)
    path = model.path(X, y, np.geomspace(3, 1e-3, 20), weights, offset)
    for alpha, coef, intercept in zip(path.values, path.coefs, path.intercepts):
        residuals = weights * (np.exp(X @ coef + intercept + offset) - y) / weights.sum()
        stepped = coef - X.T @ residuals - alpha / 2 * coef
        nearest = (np.sign(stepped) * np.maximum(np.abs(stepped) - alpha / 2, 0)).clip(-0.2, 0.3)
        assert_allclose([*coef, residuals.sum()], [*nearest[:5], 0, 0], atol=1e-7)
    assert path.coefs[-1, 0] == 0.3


@pytest.mark.parametrize("tol", [1e-1, 1e-3, 1e-6])
def test_a_quantile_fit_that_stops_early_is_within_its_tolerance(rng, tol):
    X = rng.normal(size=(300, 4))
    y = X.sum(axis=1) + rng.standard_t(2, 300)
    least = -linprog(-y, A_eq=np.c_[np.ones(300), X].T, b_eq=np.zeros(5), bounds=(-0.2, 0.8)).fun
    model = mr.LinearRegressor(mr.Quantile(0.8), tol=tol, standard_errors=None).fit(X, y)
    residuals = y - model.predict(X)
    assert model.converged_
    assert np.maximum(0.8 * residuals, -0.2 * residuals).sum() <= (1 + tol) * least


def test_a_loose_tolerance_leaves_the_support_vectors_exact(rng):
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + rng.normal(size=200) > 0
    loose, exact = (mr.SVMClassifier(C=1.0, tol=tol).fit(X, y) for tol in (1e-2, None))
    assert loose.support_.tolist() == exact.support_.tolist()


def test_a_frame_of_integer_categories_predicts_by_level(rng):
    frame = pd.DataFrame({"code": pd.Categorical(rng.choice([30, 10, 20], 90))})
    y = frame["code"].map({10: 1.0, 20: 5.0, 30: 2.0}).to_numpy(float) + rng.normal(size=90)
    means = pd.Series(y).groupby(frame["code"], observed=True).transform("mean")
    assert_allclose(mr.LinearRegressor().fit(frame, y).predict(frame), means)


def test_a_validated_lasso_keeps_its_history_at_a_given_tolerance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    model = mr.LinearClassifier(penalty="lasso", tol=1e-8).fit(X, rng.logistic(X[:, 0]) > 0)
    assert np.isfinite(model.history_.seconds).all()
    assert_allclose(model.history_.points[-1][1:], model.coef_.ravel(), atol=1e-9)


def test_a_lasso_path_keeps_the_base_level_where_it_has_no_penalty():
    rng = np.random.default_rng(0)
    codes = rng.choice(4, 500, p=[0.1, 0.2, 0.3, 0.4])
    X, y = pd.DataFrame({"site": np.array(list("nesw"))[codes]}), codes + rng.normal(size=500)
    path = mr.LinearRegressor(penalty="lasso").path(X, y, [0.1, 0.0])
    assert path.intercepts[-1] == pytest.approx(mr.LinearRegressor().fit(X, y).intercept_)
