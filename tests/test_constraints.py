"""Bounds, the simplex and balls, in the estimators and on their own."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.linear_model import lasso_path
from sklearn.model_selection import KFold, cross_val_predict
from synthetic import correlated, gradient, mixed_frame, target

import minrisk as mr
from minrisk.objective import risk


@pytest.mark.parametrize(
    "constraint",
    [mr.Bounds(-1, [1, 2, None, 0]), mr.Simplex(2), mr.Ball(1.5, 1), mr.Ball(1.5), mr.Ball(1, np.inf)],
)
def test_no_point_inside_is_nearer_than_the_projection(rng, constraint):
    points = rng.normal(size=(60, 4)) * rng.choice([0.1, 3, 1e6], (60, 1))
    inside = np.array([constraint.project(point) for point in points])
    assert all(map(constraint.contains, inside))
    for point, nearest in zip(points, inside):
        assert np.max((inside - nearest) @ (point - nearest)) <= 1e-9 * np.abs(point).max() ** 2


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("shape", [(200, 30), (25, 60), (12_000, 12)])
@pytest.mark.parametrize("is_formed", [True, False])
def test_non_negative_least_squares_matches_scipy(rng, monkeypatch, shape, is_formed):
    monkeypatch.setattr(risk, "MOST_MODEL_TERMS", 2500 * is_formed)
    X = correlated(rng, *shape) * np.geomspace(1e-3, 1e3, shape[1]) + 1e-3
    X[:, 1] = X[:, 0]
    y = rng.normal(size=len(X)) - 0.3 * X[:, 3] / X[:, 3].std()
    model = mr.LinearRegressor(constraint=mr.Bounds(0), fit_intercept=False).fit(X, y)
    coef, residual_norm = nnls(X, y, maxiter=10_000)
    assert model.row_losses(X, y).sum() == pytest.approx(residual_norm**2, rel=1e-9, abs=1e-12)
    if len(X) > shape[1]:
        assert_array_equal(model.coef_[2:] == 0, coef[2:] == 0)


@pytest.mark.parametrize("shape", [(200, 20), (40, 300)])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_non_negative_lasso_path_matches_scikit_learn(rng, go_large, shape, store):
    go_large()
    X = correlated(rng, *shape)
    y = target(rng, "squared", X)
    model = mr.LinearRegressor(
        penalty="lasso", constraint=mr.Bounds(0), standardize=False, fit_intercept=False, tol=1e-13
    )
    path = model.path(store(X), y)
    coefs = lasso_path(X, y, alphas=path.values, positive=True, tol=1e-13, max_iter=100_000)[1]
    assert_allclose(path.coefs, coefs.T, atol=1e-5)
    assert path.coefs[1].any()


@pytest.mark.parametrize("constraint", [mr.Bounds(0.01, 0.3), mr.Simplex(), mr.Ball(0.3)])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_folds_keep_the_constraint(rng, constraint, penalty):
    X = correlated(rng, 90, 4)
    y, options = target(rng, "squared", X), {"constraint": constraint, "penalty": penalty}
    path = mr.LinearRegressor(alpha=[0.3, 0.01], cv=KFold(3), **options).fit(X, y).path_
    for alpha, loss in zip(path.values, path.cv_loss):
        predictions = cross_val_predict(mr.LinearRegressor(alpha=alpha, **options), X, y, cv=KFold(3))
        assert loss == pytest.approx(np.mean((y - predictions) ** 2))


def test_bounds_by_name_reach_a_categorys_levels(rng):
    frame, X = mixed_frame(rng, 500)
    y = target(rng, "poisson", X)
    model = mr.LinearRegressor("poisson", constraint=mr.Bounds({"region": 0.5}, {"age": -0.1})).fit(frame, y)
    intercept_slope, (slopes,) = gradient("poisson", model, X, y)
    assert model.coef_[0] == -0.1
    assert model.coef_[1:4].min() == 0.5
    assert_allclose([*intercept_slope, *slopes[4:]], 0, atol=1e-9)
    assert np.isnan(model.summary().se).all()


def test_separation_counts_only_where_no_bound_stops_it():
    x, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    assert mr.LinearClassifier(constraint=mr.Bounds(upper=3)).fit(x, y).coef_ == 3
    assert mr.LinearClassifier(constraint=mr.Ball(2)).fit(x, y).coef_ == pytest.approx(2)
    with pytest.warns(mr.SeparationWarning, match="x0"):
        assert 0 < mr.LinearClassifier(constraint=mr.Bounds(0)).fit(x, y).coef_ < 10


def test_an_identity_link_with_non_negative_rates(rng):
    X = rng.uniform(0.1, 1, (400, 3))
    y = rng.poisson(X @ [3, 0, 1])
    options = {"link": "identity", "constraint": mr.Bounds(0), "fit_intercept": False}
    model = mr.LinearRegressor("poisson", **options).fit(X, y)
    slopes = X.T @ (1 - y / model.predict(X)) / 400
    assert_allclose(slopes * model.coef_, 0, atol=1e-7)
    assert slopes.min() > -1e-7


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: mr.Bounds(2, 1), "between the lower and upper bounds of 'x0'"),
        (lambda: mr.Bounds([0, 0, 0]), "3 values, for 2 columns"),
        (lambda: mr.Bounds({"x7": 0}), "'x7', which is no predictor"),
        (lambda: mr.Bounds("low"), "numbers or None"),
        (lambda: mr.Simplex(0), "positive"),
        (lambda: mr.Ball(1, 3), "norm"),
        (lambda: (0, 1), "a Bounds, a Simplex or a Ball"),
    ],
)
def test_a_bad_constraint_is_named(rng, make, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearRegressor(constraint=make()).fit(correlated(rng, 9, 2), np.arange(9))
