"""Real tables in raw units, whose classes are all but separable."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import PredefinedSplit
from synthetic import gradient

import minrisk as mr

CANCER, WINE = load_breast_cancer(return_X_y=True), load_wine(return_X_y=True)


@pytest.mark.parametrize("table", [CANCER, WINE], ids=["cancer", "wine"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_margin_loss_reaches_zero(table, loss):
    with pytest.warns(mr.SeparationWarning):
        model = mr.LinearClassifier(loss).fit(*table)
    assert model.converged_ is True
    assert model.row_losses(*table).max() < 1e-6


@pytest.mark.parametrize("alpha", [1e-5, 1e-8, 1e-11])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_hinge_with_the_faintest_ridge_closes_its_duality_gap(alpha, fit_intercept):
    X, y = CANCER
    X, C = X / X.std(axis=0), 1 / (alpha * len(y))
    model = mr.SVMClassifier(C=C, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    (pulls,), (coef,) = model.dual_coef_, model.coef_
    dual = (
        np.abs(pulls).sum() - np.sum((pulls @ (X - fit_intercept * X.mean(axis=0))[model.support_]) ** 2) / 2
    )
    assert coef @ coef / 2 + C * model.row_losses(X, y).sum() == pytest.approx(dual, rel=1e-5)
    assert_allclose(pulls @ X[model.support_], coef, atol=1e-5 * np.abs(coef).max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge"])
def test_a_stream_of_single_rows_stays_sound(seed, loss):
    (X, y), model = CANCER, mr.LinearClassifier(loss)
    for i in np.random.default_rng(seed).permutation(len(y)):
        model.partial_fit(X[[i]], y[[i]], classes=[0, 1])
    assert model.score(X, y) > 0.94
    assert model.row_losses(X, y).mean() < 0.2


@pytest.mark.parametrize("constraint", [mr.Simplex(10), mr.Bounds(0.5)])
def test_a_constraint_that_forces_huge_scores(constraint):
    model = mr.LinearClassifier(constraint=constraint).fit(*CANCER)
    (intercept_slope,), (slopes,) = gradient("logistic", model, *CANCER)
    assert intercept_slope == pytest.approx(0, abs=1e-6)
    assert_allclose(constraint.project(model.coef_[0] - slopes), model.coef_[0], atol=1e-4)


def test_a_series_of_bounds_is_read_by_name():
    X, y = load_wine(return_X_y=True, as_frame=True)
    lower = pd.Series([-9.0] * 12 + [5.0], index=X.columns[::-1])
    assert mr.LinearRegressor(constraint=mr.Bounds(lower)).fit(X, y).coef_[0] == 5


def test_listed_folds_keep_their_rows_when_others_are_held_out():
    (X, y), cv = WINE, PredefinedSplit(np.arange(178) % 3)
    assert mr.LinearRegressor(penalty="ridge", cv=cv, early_stopping=True).fit(X, y).score(X, y) > 0.85


@pytest.mark.filterwarnings("ignore::minrisk.errors.ConvergenceWarning")
def test_one_huge_weight_does_not_pass_for_convergence():
    (X, y), weights = CANCER, np.r_[1e14, np.ones(568)]
    model = mr.SVMClassifier(C=1, standardize=False, solver="dual", max_iter=200)
    model.fit((X - X.mean(axis=0)) / X.std(axis=0), y, weights)
    assert model.converged_ == (model.gap_ <= 1e-6)
