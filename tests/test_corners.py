"""Quantiles, Huber and the margin losses."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import SVC
from synthetic import correlated, mixed_frame, target

import minrisk as mr
from minrisk.solvers import screening


def least_pinball(X, y, tau, lasso=0.0):
    """By the dual linear program."""
    X, n = scipy.sparse.csr_array(X), len(y)
    rows, limits = scipy.sparse.vstack([X.T, -X.T]), np.full(2 * X.shape[1], lasso * n)
    return -linprog(-y, rows, limits, np.ones((1, n)), [0.0], (tau - 1, tau), method="highs-ipm").fun / n


def awkward(rng, kind, n):
    X = correlated(rng, n, 4)
    noise = rng.standard_t(1.5, n)
    if kind == "ties":
        X = X.round()
        return X, (X.sum(axis=1) + noise).round()
    if kind == "rare level":
        X[:, 0] = np.arange(n) < 3
    if kind == "sorted":
        X = np.sort(X, axis=0) + 0.1 * X
    if kind == "skewed":
        X = np.exp(2 * X)
    noise = {"mostly exact": noise * (rng.random(n) < 0.2), "faint": 1e-7 * noise}.get(kind, noise)
    y = X @ [1, 2, 0, -1] + noise * (1 + np.abs(X[:, 1]))
    return X, np.maximum(y - 3, 0) if kind == "mostly zero" else y


@pytest.mark.parametrize(
    "kind", ["plain", "ties", "rare level", "sorted", "skewed", "mostly exact", "mostly zero"]
)
@pytest.mark.parametrize(("n", "tau"), [(50, 0.5), (3000, 0.02), (12_000, 0.7)])
def test_quantiles_are_exact_on_awkward_tables(rng, kind, n, tau):
    X, y = awkward(rng, kind, n)
    model = mr.LinearRegressor(mr.Quantile(tau)).fit(X, y)
    assert model.row_losses(X, y).mean() == pytest.approx(least_pinball(X, y, tau), rel=1e-9)


@pytest.mark.parametrize("n", [200, 20_000])
def test_neither_an_outlier_nor_units_move_a_median_fit(rng, n):
    X, y = awkward(rng, "plain", n)
    y[0] = 1e3
    plain = mr.LinearRegressor("absolute").fit(X, y)
    y[0] = 1e13
    assert_allclose(mr.LinearRegressor("absolute").fit(X, y).coef_, plain.coef_, rtol=1e-6)
    y[0], scales = 1e3, np.array([1e-8, 1, 1e8, 1])
    moved = mr.LinearRegressor("absolute").fit(X * scales + [0, 1.7e9, 0, 0], 1e-9 * y + 1e-4)
    assert_allclose(moved.coef_ * scales, 1e-9 * plain.coef_, atol=1e-14)


@pytest.mark.parametrize("n", [6, 20_000])
def test_exact_and_constant_targets(rng, n):
    X = correlated(rng, n, 3)
    assert_allclose(mr.LinearRegressor("absolute").fit(X, X @ [1, 2, 3] + 4).coef_, [1, 2, 3], atol=1e-10)
    assert_allclose(mr.LinearRegressor(mr.Quantile(0.9)).fit(X, np.full(n, 7.0)).predict(X), 7)


@pytest.mark.parametrize("loss", ["absolute", mr.Quantile(0.3), mr.Huber(0.7)])
def test_weights_equal_repeated_rows_and_offsets_a_shifted_target(rng, loss):
    frame, X = mixed_frame(rng, 301)
    y, weights, offset = target(rng, "squared", X), rng.integers(0, 4, 301), rng.normal(size=301)
    rows = np.repeat(np.arange(301), weights)
    weighted = mr.LinearRegressor(loss).fit(frame, y + offset, weights, offset)
    assert_allclose(weighted.coef_, mr.LinearRegressor(loss).fit(X[rows], y[rows]).coef_, atol=1e-6)


def test_a_lasso_on_many_sparse_terms_has_exact_zeros(rng):
    X = scipy.sparse.random_array((2500, 400), density=0.05, rng=rng, format="csr")
    y = X[:, :5] @ np.arange(1, 6) + rng.standard_t(2, 2500)
    model = mr.LinearRegressor(mr.Quantile(0.5), penalty="lasso", alpha=7e-4, standardize=False).fit(X, y)
    assert model.history_[-1] == pytest.approx(least_pinball(X, y, 0.5, 7e-4), rel=1e-9)
    assert 4 <= np.count_nonzero(model.coef_) == np.count_nonzero(np.abs(model.coef_) > 1e-6) < 400


@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_without_a_hessian_the_gap_is_still_certified(rng, monkeypatch, loss):
    X = correlated(rng, 300, 20)
    model = (mr.LinearClassifier if loss == "hinge" else mr.LinearRegressor)(loss, alpha=0.01)
    y = target(rng, "logistic" if loss == "hinge" else "squared", X)
    exact = model.fit(X, y).history_[-1]
    monkeypatch.setattr(screening, "MOST_TERMS", 0)
    assert 1e-15 < min(model.fit(X, y).history_) / exact - 1 <= 1e-6


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_loose_tolerance_is_kept(rng, tol):
    X = correlated(rng, 30_000, 5)
    y = target(rng, "logistic", X)
    values = [mr.LinearClassifier("hinge", alpha=1e-4, tol=t).fit(X, y).history_[-1] for t in (None, tol)]
    assert 0 <= values[1] / values[0] - 1 <= tol


@pytest.mark.parametrize("delta", [1e-9, 1e-3, 1e6])
def test_huber_runs_from_the_median_to_least_squares(rng, delta):
    X, y = awkward(rng, "plain", 500)
    model = mr.LinearRegressor(mr.Huber(delta)).fit(X, y)
    slopes = np.clip(y - model.predict(X), -delta, delta)
    assert_allclose(np.c_[np.ones(500), X].T @ slopes / min(delta, 1) / 500, 0, atol=1e-5)
    limit = mr.LinearRegressor("absolute" if delta < 1 else "squared").fit(X, y)
    assert_allclose(model.coef_, limit.coef_, atol=2e-3)


@pytest.mark.parametrize("loss", [mr.Quantile(0.5), mr.Quantile(0.9), mr.Huber(1.0)])
@pytest.mark.parametrize("kind", ["model", "hc1", "cluster"])
def test_intervals_cover_the_truth(rng, loss, kind):
    covered, n = [], 600
    groups = np.arange(n) // 4 if kind == "cluster" else None
    for _ in range(100):
        X, noise = rng.uniform(-1, 1, (n, 3)), rng.standard_t(4, n)
        if kind == "cluster":
            X, noise = X[groups], 0.4 * noise + rng.normal(size=n)[groups]
        noise *= 1 if kind == "model" else 0.3 + X[:, 0] ** 2
        summary = mr.LinearRegressor(loss, standard_errors=kind).fit(X, noise, groups=groups).summary()
        covered += list(summary.p[1:] > 0.05)
    assert 0.9 <= np.mean(covered) <= 0.99


def test_tied_residuals_give_no_standard_errors(rng):
    X, y = awkward(rng, "mostly exact", 300)
    summary = mr.LinearRegressor("absolute").fit(X, y).summary()
    assert np.isnan(summary.se).all()
    assert "tied" in str(summary)


def test_the_hinge_with_ridge_is_the_support_vector_machine(rng):
    X = correlated(rng, 200, 4)
    y = np.array(["no", "yes"])[target(rng, "logistic", X)]
    model = mr.LinearClassifier("hinge", alpha=1 / 200, standardize=False).fit(X, y)
    assert_allclose(model.coef_, SVC(kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-5)
    assert_allclose(model.summary("no").coef[1:], -model.coef_[0])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_classes_without_a_penalty_stay_finite_and_are_named(loss):
    x, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    with pytest.warns(mr.SeparationWarning, match="separable"):
        model = mr.LinearClassifier(loss).fit(x, y)
    assert 1.99 < model.coef_[0, 0] < 100
    assert_array_equal(model.predict(x), y)


@pytest.mark.parametrize("kind", ["logistic", "multinomial"])
def test_least_squares_classification_matches_scikit_learn(rng, kind):
    X = correlated(rng, 200, 4)
    y = target(rng, kind, X)
    model, peer = mr.LinearClassifier("squared", alpha=0.1, standardize=False), RidgeClassifier(alpha=20)
    assert_allclose(model.fit(X, y).decision_function(X), peer.fit(X, y).decision_function(X), atol=1e-10)
    assert_array_equal(model.predict(X), peer.predict(X))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "squared"])
def test_several_classes_share_one_cross_validated_penalty(rng, loss):
    X = correlated(rng, 150, 3)
    y, alphas, cv = target(rng, "multinomial", X), [1.0, 0.1, 1e-3], KFold(3)
    model = mr.LinearClassifier(loss, penalty="elastic_net", alpha=alphas, cv=cv).fit(X, y)
    own = [
        mr.LinearClassifier(loss, penalty="elastic_net", alpha=alphas, cv=cv).fit(X, y == k) for k in range(4)
    ]
    assert_allclose(model.path_.cv_loss, sum(each.path_.cv_loss for each in own))
    assert_allclose(model.coef_, [each.path_.coefs[model.path_.chosen] for each in own], atol=1e-6)
    assert model.row_losses(X, y).mean() == pytest.approx(model.path_.train_loss[model.path_.chosen])


def test_a_quantile_lasso_path_starts_where_the_first_term_enters_and_validates_by_refits(rng):
    X, y = awkward(rng, "plain", 90)
    model = mr.LinearRegressor(mr.Quantile(0.3), penalty="lasso", cv=KFold(3))
    path = model.path(X, y)
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    model.set_params(alpha=path.values[[5, 40]]).fit(X, y)
    for alpha, loss in zip(model.path_.values, model.path_.cv_loss):
        single = mr.LinearRegressor(mr.Quantile(0.3), penalty="lasso", alpha=alpha)
        residuals = y - cross_val_predict(single, X, y, cv=KFold(3))
        assert loss == pytest.approx(np.maximum(0.3 * residuals, -0.7 * residuals).mean(), rel=1e-6)


def test_a_hinge_on_nearly_aliased_columns_reaches_its_minimum(rng):
    for _ in range(8):
        X = rng.normal(size=(60, 3))
        y, apart = np.sign(X[:, 0] + rng.logistic(size=60)), rng.normal(size=60)
        signed = np.c_[np.ones(60), X, apart].T * y
        least = -linprog(-np.ones(60), A_eq=signed, b_eq=np.zeros(5), bounds=(0, 1)).fun / 60
        X = np.c_[X, X[:, 0] + 1e-6 * apart]
        model = mr.LinearClassifier("hinge", alpha=0).fit(X, y)
        assert model.row_losses(X, y).mean() == pytest.approx(least, rel=1e-7)


def test_a_vast_outlier_does_not_pass_the_start_off_as_the_minimum(rng):
    X, y = awkward(rng, "plain", 201)
    y[0] = 1e3
    plain = mr.LinearRegressor("absolute").fit(X, y)
    y[0] = 1e16
    assert_allclose(mr.LinearRegressor("absolute").fit(X, y).coef_, plain.coef_, rtol=1e-5)
