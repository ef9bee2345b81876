"""Routes that exist only to save time give what the plain route would."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_digits, load_wine

import minrisk as mr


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
