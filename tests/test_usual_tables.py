"""The short cuts that tables of usual size take, each against a route that has none."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import minrisk as mr
from minrisk.objective.function import Function
from minrisk.objective.objective import Point
from minrisk.solvers.secants import Secants
from minrisk.solvers.stochastic import StochasticDescent

AS_GIVEN = {"penalty": "ridge", "standardize": False, "standard_errors": None}


def words(rng, n_rows, n_words, per_row):
    rows, columns = np.repeat(np.arange(n_rows), per_row), rng.integers(n_words, size=n_rows * per_row)
    return scipy.sparse.csr_matrix((rng.random(len(rows)) / 2, (rows, columns)), (n_rows, n_words))


def test_secants_solve_as_bfgs_updates_of_the_last_pairs_do(rng):
    hessian, points = np.cov(rng.normal(size=(8, 30))), rng.normal(size=(20, 8))
    secants, inverse = Secants(3), np.eye(8) / 2
    for x in points:
        secants.learn(Point(x, 0.0, hessian @ x, None))
    for move in np.diff(points, axis=0)[-3:]:
        change = hessian @ move
        across = np.eye(8) - np.outer(move, change) / (move @ change)
        inverse = across @ inverse @ across.T + np.outer(move, move) / (move @ change)
    assert_allclose(secants.solve(points[0], lambda vector: vector / 2), inverse @ points[0])


@pytest.mark.parametrize("unit", [1.0, 1e-3, 1e-7])
def test_a_rough_hessian_is_right_in_any_units(unit):
    function = Function(lambda x: rosen(x / unit), lambda x: rosen_der(x / unit) / unit, None, (6,))
    matrix = function.second_derivatives(function.evaluate(np.full(6, unit)), is_rough=True)
    assert_allclose(matrix * unit**2, rosen_hess(np.ones(6)), atol=1e-2)


@pytest.mark.filterwarnings("ignore:Constant terms")
def test_compiled_stochastic_steps_are_those_of_python(rng, monkeypatch):
    X = rng.normal(size=(20_001, 30))
    X[:, 7] = 1.0
    y, weights = rng.logistic(X[:, 0] - X[:, 1]) > 0, rng.uniform(0.5, 2, len(X))
    model = mr.LinearClassifier(alpha=1e-3, solver=mr.Stochastic(batch_size=64), **AS_GIVEN)
    compiled = model.fit(X, y, weights).coef_
    monkeypatch.setattr(StochasticDescent, "_plain_steps", lambda *_: None)
    assert_allclose(compiled, model.fit(X, y, weights).coef_, atol=1e-9)


@pytest.mark.parametrize("n_rows", [200, 30_000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_all_classes_at_once_equal_ridge_classifier(rng, n_rows, fit_intercept):
    X, weights = rng.normal(2, 1, (n_rows, 20)), rng.uniform(0.5, 2, n_rows)
    y = rng.gumbel(X[:, :4]).argmax(axis=1)
    model = mr.LinearClassifier("squared", alpha=0.01, fit_intercept=fit_intercept, **AS_GIVEN)
    peer = RidgeClassifier(alpha=0.01 * weights.sum(), fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(model.fit(X, y, weights).decision_function(X), peer.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 80), (90, 400)])
def test_a_ridge_path_on_many_terms_equals_single_fits(rng, shape):
    X, y, alphas = rng.normal(size=shape), rng.normal(size=shape[0]), [10.0, 0.1, 1e-5]
    path = mr.LinearRegressor(**AS_GIVEN).path(X, y, alphas)
    assert_allclose(path.coefs, [Ridge(alpha * len(y)).fit(X, y).coef_ for alpha in alphas], atol=1e-9)


@pytest.mark.parametrize(("spread", "noise"), [(1.0, 1.0), (1e-6, 1.0), (1.0, 1e-7)])
def test_least_squares_with_a_tol_keeps_its_digits(rng, spread, noise):
    X = rng.normal(size=(30_000, 20))
    X[:, 1] = X[:, 0] + spread * X[:, 1]
    y = rng.normal(X.sum(axis=1), noise)
    coef, (squares,), *_ = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)
    model = mr.LinearRegressor(tol=1e-6).fit(X, y)
    assert_allclose(model.fitted_.deviance, squares, rtol=1e-6)
    assert_allclose(model.coef_[2:], coef[2:-1], rtol=1e-7)


def test_words_that_no_row_has_change_nothing(rng):
    X, y = words(rng, 300, 20_000, 10), rng.integers(3, size=300)
    used = np.unique(X.indices)
    model = mr.LinearClassifier(alpha=1 / 300, **AS_GIVEN)
    with pytest.warns(mr.AliasWarning):
        model.fit(X, y)
    peer = LogisticRegression(tol=1e-10, solver="newton-cg").fit(X[:, used], y)
    assert_allclose(model.coef_[:, used], peer.coef_, atol=1e-5)
    assert not np.delete(model.coef_, used, axis=1).any()


@pytest.mark.parametrize(("tol", "error"), [(None, 1e-6), (1e-7, 1e-3)])
def test_a_squared_hinge_on_words_equals_liblinear(rng, tol, error):
    X, y = words(rng, 2000, 3000, 25), rng.integers(2, size=2000)
    model = mr.LinearClassifier("squared_hinge", alpha=1 / 2000, fit_intercept=False, tol=tol, **AS_GIVEN)
    peer = LinearSVC(fit_intercept=False, tol=1e-9, random_state=0).fit(X, y)
    assert_allclose(model.fit(X, y).coef_, peer.coef_, atol=error)


def test_a_class_among_the_others_has_no_slopes_at_any_c(rng):
    X, y = rng.normal(size=(200, 3)), np.arange(200) < 12
    path = mr.SVMClassifier(standardize=False).path(X, y, [0.1, 1.0, 10.0])
    alone = mr.SVMClassifier(C=10.0, standardize=False).fit(X, y)
    assert_allclose(path.coefs[-1].ravel(), alone.coef_[0], atol=1e-8)
    assert_allclose(path.intercepts, -1.0, atol=1e-8)


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), mr.LinearRegressor()])
def test_a_bag_without_out_of_bag_rows_predicts_the_same(rng, model):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    usual, lean = (mr.BaggedRegressor(model, rounds=5, out_of_bag=asked).fit(X, y) for asked in (True, False))
    assert_array_equal(lean.predict(X), usual.predict(X))
    assert np.isnan([*lean.oob_prediction_, lean.oob_loss_]).all()
    with pytest.raises(mr.InputError, match="out_of_bag"):
        mr.BaggedRegressor(model, out_of_bag="no").fit(X, y)


@pytest.mark.parametrize("options", [{}, {"constraint": mr.Bounds(0)}, {"penalty": "elastic_net"}], ids=str)
def test_a_strong_lasso_on_many_terms_equals_its_point_on_a_long_path(rng, options):
    X = rng.normal(size=(1500, 600)) + rng.normal(size=(1500, 1))
    y, weights = rng.normal(X[:, :6] @ [3, -3, 2, -2, 1, -1]), rng.integers(1, 4, len(X))
    model = mr.LinearRegressor(**{"penalty": "lasso", "alpha": 0.5} | options)
    from_sums = model.path(X, y, [0.5, 1e-3], weights).coefs[0]
    assert 0 < np.count_nonzero(from_sums) < 100
    assert_allclose(model.fit(X, y, weights).coef_, from_sums, atol=1e-7)


def test_a_strong_lasso_that_keeps_most_terms_of_a_tall_table_copies_no_columns(rng):
    X = rng.normal(size=(20_000, 510))
    y, model = X.sum(axis=1), mr.LinearRegressor(penalty="lasso", alpha=0.3)
    model.fit(X, y)  # The compiler's memory is not the fit's.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.coef_.all()
    assert peak < X.nbytes / 2
