"""Every way of taking a Newton step reaches the optimum, as judged by gradients worked out here."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from synthetic import KINDS, correlated, gradient, mixed_frame, model_for, one_hot, target

import minrisk as mr
from minrisk.solvers import newton, steps


@pytest.fixture
def steppers(monkeypatch):
    """The classes that the solver chose, in order."""
    chosen = []

    def recording(*arguments):
        stepper = steps.choose_stepper(*arguments)
        chosen.append(type(stepper))
        return stepper

    monkeypatch.setattr(newton, "choose_stepper", recording)
    return chosen


def assert_optimal(kind, model, X, y, alpha=0.0, atol=1e-7, **rows):
    intercepts, slopes = gradient(kind, model, X, y, **rows)
    assert model.converged_
    assert_allclose(intercepts, 0, atol=atol)
    assert_allclose(slopes + alpha * model.coef_, 0, atol=atol)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("alpha", [0.0, 0.05])
@pytest.mark.parametrize("kind", KINDS)
def test_fits_are_optimal_with_weights_and_offsets(rng, kind, alpha):
    X = correlated(rng, 503, 7)
    y, weights = target(rng, kind, X), rng.exponential(size=503)
    offset = None if kind == "multinomial" else rng.normal(0, 0.3, 503)
    model = model_for(kind, alpha=alpha, standardize=False).fit(X, y, weights, offset)
    assert_optimal(kind, model, X, y, alpha, weights=weights, offset=0.0 if offset is None else offset)


@pytest.mark.parametrize("kind", KINDS)
def test_tall_tables_use_a_sample_and_still_reach_the_optimum(rng, steppers, kind):
    X = correlated(rng, 30_000, 80)
    y = target(rng, kind, X)
    model = model_for(kind, standard_errors=None).fit(X, y)
    assert steps.Corrected in steppers
    assert_optimal(kind, model, X, y, atol=1e-6)


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_columns_that_a_sample_would_miss_are_still_estimated(rng, kind):
    X = correlated(rng, 40_000, 40)
    y = target(rng, kind, X)
    rare = np.r_[np.flatnonzero(y > 0.5)[:3], np.flatnonzero(y <= 0.5)[:2]]
    X[:, 0] = X[:, 1]
    X[rare, 0] += 1  # Two columns that differ in five rows only.
    X[:, 2] = np.isin(np.arange(len(X)), [rare[0], rare[3]])
    model = model_for(kind, standard_errors=None).fit(X, y)
    assert_optimal(kind, model, X, y, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Constant terms")
@pytest.mark.parametrize("kind", KINDS)
def test_wide_sparse_ridge_needs_no_hessian(rng, steppers, kind):
    X = scipy.sparse.random_array((2000, 12_000), density=0.002, rng=rng, format="csr")
    y = target(rng, kind, X)
    X.data[X.indices == 0] *= 100  # A dominant term rules out steps over the rows.
    model = model_for(kind, alpha=1e-4, standardize=False).fit(X, y)
    assert steppers[-1] is steps.Conjugate
    assert_optimal(kind, model, X, y, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_many_levels_with_a_tiny_ridge(rng, kind):
    frame, _ = mixed_frame(rng, 6000, n_levels=150)
    X = one_hot(frame)
    y = target(rng, kind, X)
    model = model_for(kind, alpha=1e-6, standardize=False).fit(frame, y)
    assert_optimal(kind, model, X, y, 1e-6, atol=1e-5)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6, 1e-9])
@pytest.mark.parametrize("kind", KINDS)
def test_tol_bounds_the_relative_gap(rng, kind, tol):
    X = correlated(rng, 20_000, 50)
    y = target(rng, kind, X)
    loose, best = (model_for(kind, tol=t, standard_errors=None).fit(X, y) for t in (tol, None))
    assert loose.row_losses(X, y).mean() <= (1 + tol) * best.row_losses(X, y).mean()


def test_least_squares_takes_one_step(rng):
    X = correlated(rng, 300, 10)
    assert mr.LinearRegressor().fit(X, target(rng, "squared", X)).n_iter_ == 1


def test_the_objective_never_rises(rng):
    X = rng.standard_cauchy((300, 3))
    model = mr.LinearRegressor("poisson").fit(X, rng.poisson(np.exp(3 * np.tanh(X[:, 0]))))
    assert np.all(np.diff(model.history_) <= 1e-12)


def test_running_out_of_steps_is_reported(rng):
    X = correlated(rng, 200, 4)
    with pytest.warns(mr.ConvergenceWarning, match="Raise max_iter"):
        model = mr.LinearClassifier(max_iter=1).fit(X, target(rng, "logistic", X))
    assert not model.converged_


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "inverse_gaussian"])
def test_exact_fits_converge(rng, loss):
    X = correlated(rng, 50, 3)
    eta = X @ [0.1, 0.2, -0.3] + 1
    model = mr.LinearRegressor(loss).fit(X, eta if loss == "squared" else np.exp(eta))
    assert_allclose(model.coef_, [0.1, 0.2, -0.3], atol=1e-9)
    constant = mr.LinearRegressor(loss).fit(X, np.full(50, 3.7))
    assert_allclose(constant.predict(X), 3.7, rtol=1e-10)
