"""Routes that exist only to save time give what the plain route would."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import Ridge, RidgeClassifier

import minrisk as mr
from minrisk.solvers import online, paths, steps

pytestmark = pytest.mark.filterwarnings("ignore:Constant terms")


def test_a_hinge_path_that_stops_moving_equals_separate_fits_with_their_duals():
    X, y = load_wine(return_X_y=True)
    values, y = 2.0 ** np.arange(-4, 11), y == 0
    path = mr.SVMClassifier().path(X, y, values)
    assert np.array_equal(path.coefs[-2], path.coefs[-1])
    for C, coef in zip(values, path.coefs):
        assert_allclose(coef, mr.SVMClassifier(C=C).fit(X, y).coef_[0], rtol=1e-5, atol=1e-8)
    everyone = np.arange(len(y))  # Judged on its training rows, a fit on the flat stretch is chosen.
    model = mr.SVMClassifier(C=values, standardize=False, cv=[(everyone, everyone)]).fit(X, y)
    centred = (X - X.mean(axis=0))[model.support_]
    assert_allclose(model.dual_coef_ @ centred, model.coef_, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("alpha", [1e-6, 1.0])
def test_one_ridge_on_a_wide_table_with_repeated_rows_solves_the_normal_equations(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 1, (30, 400)).repeat(2, axis=0), rng.normal(size=60)
    model = mr.LinearRegressor(alpha=alpha, standardize=False).fit(X, y)
    left, sizes, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = (sizes / (sizes**2 + len(y) * alpha) * ((y - y.mean()) @ left)) @ right
    assert_allclose(model.coef_, expected, atol=1e-8)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_gram_pass_carries_a_far_off_target_with_weights_and_an_offset(order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(60_000, 11)), order=order)
    weights, offset = rng.uniform(0.5, 2, (2, len(X)))
    y = 1e6 + X.sum(axis=1) + offset + rng.normal(size=len(X))
    terms = np.column_stack([np.ones(len(X)), X]) * np.sqrt(weights)[:, None]
    expected, (squares,), *_ = np.linalg.lstsq(terms, (y - offset - 1e6) * np.sqrt(weights))
    assert_allclose(mr.LinearRegressor().fit(X, y, weights, offset).coef_, expected[1:], rtol=1e-9)
    path = mr.LinearRegressor(penalty="ridge").path(X, y, [1e-11, 1e-12], weights, offset)
    assert_allclose(path.coefs[-1], expected[1:], rtol=1e-9)
    assert path.train_loss[-1] == pytest.approx(squares / weights.sum(), rel=1e-9)


def test_well_separated_classes_reach_the_ridge_optimum():
    X, y = load_digits(return_X_y=True)
    X = X[:, X.std(axis=0) > 0]
    model = mr.LinearClassifier(alpha=1e-3, standardize=False).fit(X, y)
    slopes = softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(10)[y]
    assert_allclose(slopes.T @ X / len(y), -1e-3 * model.coef_, atol=1e-7)


def test_a_polars_category_reads_as_its_text_does():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"a": rng.choice(list("zyx"), 200), "b": rng.choice(list("qzpa"), 200)})
    y = rng.normal(size=200)
    coded, plain = (mr.LinearRegressor().fit(X, y) for X in (table.cast(pl.Categorical), table))
    assert coded.terms_ == plain.terms_
    assert_allclose(coded.predict(table.cast(pl.Categorical)[::-1]), plain.predict(table[::-1]))


@pytest.fixture
def wide_sparse(rng):
    """With a repeated row, a column that needs a centre, and empty ones."""
    X = scipy.sparse.random_array((300, 3000), density=0.005, rng=rng).toarray()
    X[1], X[:, 0], X[:, -50:] = X[0], rng.normal(10, 0.02, 300), 0.0
    return X


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_a_ridge_solved_by_rows_has_no_gradient(rng, monkeypatch, wide_sparse, loss, has_intercept):
    monkeypatch.setattr(steps.Conjugate, "propose", None)  # Which steps over the terms.
    X, (weights, offset) = wide_sparse[:, not has_intercept :], rng.uniform(0.5, 2, (2, 300))
    y = rng.poisson(2, 300) if loss == "poisson" else rng.integers(2, size=300)
    options = {"alpha": 1e-4, "standardize": False, "fit_intercept": has_intercept}
    model = mr.LinearClassifier(**options) if loss == "logistic" else mr.LinearRegressor(loss, **options)
    coef = model.fit(scipy.sparse.csr_array(X), y, weights, offset).coef_.ravel()
    mean = {"squared": np.array, "poisson": np.exp, "logistic": expit}[loss]
    slopes = (mean(X @ coef + model.intercept_ + offset) - y) * weights / weights.sum()
    assert_allclose(slopes @ (X - has_intercept * X.mean(axis=0)), -1e-4 * coef, atol=1e-9)
    assert abs(slopes.sum() if has_intercept else model.intercept_) < 1e-9


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [3, 19])
def test_classes_that_share_sparse_passes_equal_a_peer(rng, wide_sparse, n_classes, has_intercept):
    X, y, weights = wide_sparse[:, 1:], rng.integers(n_classes, size=300), rng.uniform(0.5, 2, 300)
    peer = RidgeClassifier(1e-3 * weights.sum(), fit_intercept=has_intercept).fit(X, y, weights)
    model = mr.LinearClassifier("squared", alpha=1e-3, standardize=False, fit_intercept=has_intercept)
    model.fit(sparse := scipy.sparse.csr_array(X), y, weights)
    assert_allclose(model.decision_function(sparse), peer.decision_function(X), atol=1e-6)
    assert model.fitted_.deviance == pytest.approx(model.row_losses(sparse, y) @ weights)


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_wide_ridge_path_equals_a_peer(rng, wide_sparse, form, has_intercept):
    X, y, (weights, offset) = wide_sparse[:80], rng.normal(size=80), rng.uniform(0.5, 2, (2, 80))
    model = mr.LinearRegressor(penalty="ridge", standardize=False, fit_intercept=has_intercept)
    path = model.path(form(X), y, [1.0, 1e-3], weights, offset)
    peer = Ridge(1e-3 * weights.sum(), fit_intercept=has_intercept).fit(X, y - offset, weights)
    assert_allclose(X @ path.coefs[-1] + path.intercepts[-1], peer.predict(X), atol=1e-9)
    squares = (y - offset - peer.predict(X)) ** 2
    assert path.train_loss[-1] == pytest.approx(np.average(squares, weights=weights))


def test_a_stream_solved_by_rows_comes_close_to_one_solved_by_terms(rng, monkeypatch, wide_sparse):
    X, y = scipy.sparse.csr_array(wide_sparse), rng.integers(2, size=300)

    def streamed():
        model = mr.LinearClassifier(alpha=1e-3, standardize=False)
        for rows in (slice(200), slice(100, 300), slice(300)):
            model.partial_fit(X[rows], y[rows])
        return model

    by_rows = streamed()
    monkeypatch.setattr(online, "is_wide_and_sparse", lambda _: False)
    by_terms = streamed()
    assert_allclose(by_rows.history_, by_terms.history_, rtol=5e-3)
    assert np.linalg.norm(by_rows.coef_ - by_terms.coef_) < 0.1 * np.linalg.norm(by_terms.coef_)


@pytest.mark.parametrize(
    ("loss", "size", "width"),
    [("squared", 100, 2000), ("poisson", 100, 700), ("poisson", 100, 2000), ("poisson", 300, 2000)],
)
def test_a_stream_of_rare_terms_with_uneven_values_ends_near_one_fit(rng, loss, size, width):
    X = scipy.sparse.random_array((3000, width), density=0.005, rng=rng, data_sampler=rng.standard_normal)
    X, y = X.tocsr(), rng.poisson(np.exp(X @ rng.normal(0, 0.2, width)))
    streamed = mr.LinearRegressor(loss, alpha=0.3)
    for start in range(0, 3000, size):
        streamed.partial_fit(X[start : start + size], y[start : start + size])
    whole = mr.LinearRegressor(loss, alpha=0.3).fit(X, y).predict(X)
    assert np.std(streamed.predict(X) - whole) < 0.8 * np.std(whole)


@pytest.mark.parametrize(("penalty", "n_columns"), [("ridge", 3), ("lasso", 3), ("ridge", 150)])
def test_a_least_squares_path_keeps_a_curve_smooth(rng, monkeypatch, penalty, n_columns):
    X = pl.DataFrame(rng.normal(size=(100, n_columns)))
    y = 3 * np.sin(2 * X[:, 0].to_numpy()) + rng.normal(0, 0.3, 100)
    model = mr.LinearRegressor(penalty=penalty, formula=" + ".join(["s(column_0)", *X.columns[1:]]))
    coefs = model.path(X, y, [0.1, 0.01]).coefs
    monkeypatch.setattr(paths, "suits_cross_products", lambda *_: False)
    monkeypatch.setattr(paths.row_space, "is_worthwhile", lambda *_: False)
    assert_allclose(coefs, model.path(X, y, [0.1, 0.01]).coefs, atol=1e-5)


def test_separation_with_more_terms_than_rows_gives_every_slope_the_prior(rng):
    X = (scipy.sparse.random_array((100, 11_000), density=0.1, rng=rng) > 0).astype(float)
    with pytest.warns(mr.MinriskWarning) as caught:
        model = mr.LinearClassifier().fit(X, y := rng.integers(2, size=100))
    assert mr.SeparationWarning in [warning.category for warning in caught]
    slopes = model.predict_proba(X)[:, 1] - y
    assert_allclose(slopes @ X, -model.coef_[0] / 25, atol=1e-8)
