"""Least squares under a loose `tol`, which may use float32 products or skip its last pass."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import minrisk as mr

ALPHAS = np.geomspace(1, 1e-12, 7)


def table(rng, twin_noise=1.0, noise=1.0, unit=1.0):
    X = rng.normal(size=(9001, 66))
    X[:, 1] = X[:, 0] + twin_noise * X[:, 1]
    y = X @ rng.normal(size=66) + (X[:, 1] - X[:, 0]) / twin_noise + noise * rng.normal(size=len(X))
    X[:, 2] = unit * (X[:, 2] + 1e6)
    return X, y + 100


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    "hardship", [{}, {"twin_noise": 1e-4}, {"noise": 1e-3}, {"unit": 1e25}, {"unit": 1e-25}], ids=str
)
def test_a_ridge_path_is_within_its_tolerance_however_float32_would_fare(rng, hardship, as_frame):
    X, y = table(rng, **hardship)
    model = mr.LinearRegressor(penalty="ridge", tol=1e-5)
    path = model.path(pd.DataFrame(X).add_prefix("x") if as_frame else X, y, ALPHAS)
    scaled, target = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    left, singular, right = np.linalg.svd(scaled, full_matrices=False)

    def objective(slopes, alpha):
        return np.mean((target - scaled @ slopes) ** 2) + alpha * slopes @ slopes

    for alpha, coef in zip(ALPHAS, path.coefs):
        exact = (singular / (singular**2 + len(y) * alpha) * (target @ left)) @ right
        assert objective(coef * X.std(axis=0), alpha) <= (1 + 1e-5) * objective(exact, alpha)
    assert_allclose(path.train_loss, model.set_params(tol=None).path(X, y, ALPHAS).train_loss, rtol=1e-5)


def test_bounded_least_squares_from_cross_products_equals_scipy(rng):
    X = rng.normal(size=(30_000, 20)) + rng.normal(size=(30_000, 1))
    y = X @ rng.normal(size=20) + rng.normal(size=len(X))
    model = mr.LinearRegressor(constraint=mr.Bounds(0), tol=1e-6).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, nnls(X - X.mean(axis=0), y - y.mean())[0], atol=1e-10)
