"""The number of steps as a knob."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import correlated, mixed_frame, model_for, target

import minrisk as mr
from minrisk.selection.folds import hold_out

SOLVERS = ["auto", "newton", "quasi_newton", "gradient", "coordinate", "stochastic", "subgradient"]


def overfitted(rng, kind):
    X = correlated(rng, 400, 50) * np.geomspace(0.1, 10, 50)
    y = target(rng, kind, X[:, 40:])
    return X[:100], y[:100], (X[100:], y[100:])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["squared", "logistic", "multinomial"])
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_the_best_iterate_comes_back_and_the_steps_form_a_path(rng, solver, kind, alpha):
    X, y, validation = overfitted(rng, kind)
    model = model_for(kind, solver=solver, alpha=alpha).fit(X, y, validation=validation)
    path = pickle.loads(pickle.dumps(model)).path_
    assert path.knob == "steps"
    assert len(path.values) == len(model.history_) > 1
    assert model.row_losses(*validation).mean() == pytest.approx(path.cv_loss.min())
    assert model.row_losses(X, y).mean() == pytest.approx(path.train_loss[path.chosen])
    assert_allclose(path.coefs[path.chosen].ravel(), model.coef_.ravel(), atol=1e-12)
    assert path.cv_loss[-1] > path.cv_loss.min()
    assert np.isnan(model.summary().se).all()


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (mr.LinearRegressor(), "squared"),
        (mr.LinearRegressor("absolute"), "squared"),
        (mr.LinearRegressor("negative_binomial"), "poisson"),
        (mr.LinearRegressor(penalty="lasso", alpha=1e-3, constraint=mr.Bounds(-1, 1)), "squared"),
        (mr.LinearClassifier("hinge", alpha=1e-3), "multinomial"),
    ],
)
def test_stopping_early_beats_going_on(rng, model, kind):
    X, y, new = overfitted(rng, kind)
    full = model.set_params(early_stopping=False).fit(X, y).row_losses(*new).mean()
    assert model.set_params(early_stopping=0.25).fit(X, y).row_losses(*new).mean() < 0.9 * full


def test_a_share_is_what_the_same_rows_would_give_and_patience_counts_steps(rng):
    frame, X = mixed_frame(rng, 200, n_levels=60)
    y, weights, groups = target(rng, "logistic", X), rng.integers(1, 3, 200), np.arange(200) // 2
    train, test = hold_out(0.3, y, True, groups, 0)
    assert len(test) == 60
    assert not set(groups[train]) & set(groups[test])
    model = mr.LinearClassifier(early_stopping=0.3, patience=3)
    with pytest.warns(mr.DataWarning, match="region"):
        own = model.fit(
            frame.iloc[train], y[train], weights[train], validation=(frame.iloc[test], y[test], weights[test])
        ).coef_
    assert_allclose(model.fit(frame, y, weights, groups=groups).coef_, own)
    assert model.n_iter_ == model.path_.chosen + 3


def test_training_keeps_a_class_of_one_row(rng):
    X, y = correlated(rng, 12, 2), [0] * 6 + [1] * 5 + [2]
    assert list(mr.LinearClassifier(early_stopping=0.6).fit(X, y).classes_) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "validation", "cause"),
    [
        ({"early_stopping": 1.5}, None, "share of rows"),
        ({"early_stopping": 0.01}, None, "too few"),
        ({"early_stopping": True, "patience": 0}, None, "patience"),
        ({}, [[1.0]], "validation must be"),
        ({}, ([[1.0]], [7]), "classes are"),
        ({}, ([[1.0]], [1], None, [0.0]), "offset"),
    ],
)
def test_bad_options_are_named(options, validation, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearClassifier(**options).fit(np.arange(8.0)[:, None], [0, 1] * 4, validation=validation)
