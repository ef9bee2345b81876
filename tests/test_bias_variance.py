"""The decompositions against closed forms, and against plain refits of the same resamples."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from synthetic import correlated, mixed_frame, target

import minrisk as mr


def wave(X):
    return np.sin(2 * np.pi * X[:, 0])


def drawn(n_rows, rounds):
    """A bag with the same seed draws the same resamples."""
    return mr.BaggedRegressor(Ridge(), rounds=rounds).fit(np.ones((n_rows, 1)), np.ones(n_rows)).counts_


def terms(result):
    return np.array([result.loss, result.bias2_plus_noise, result.variance]).T


def squared_terms(predictions, y, weights=None):
    """From rounds by rows, in which rows that were drawn are masked."""
    by_row = ((predictions - y) ** 2).mean(0), (predictions.mean(0) - y) ** 2, predictions.var(0)
    return [np.ma.average(values, weights=weights) for values in by_row]


@pytest.mark.parametrize("library", ["minrisk", "scikit-learn"])
def test_ridge_on_a_fixed_design_matches_its_closed_forms(rng, library):
    X, slopes, alphas, rounds = correlated(rng, 40, 6), rng.normal(size=6), np.array([1e-3, 0.3, 3]), 400
    model, over = (
        (mr.LinearRegressor(standardize=False), alphas) if library == "minrisk" else (Ridge(), 40 * alphas)
    )
    result = mr.simulate_bias_variance(
        model, lambda X: X @ slopes, 0.5, over={"alpha": over}, rounds=rounds, inputs=X
    )
    centred = X - X.mean(axis=0)
    for k, alpha in enumerate(alphas):
        hat = 1 / 40 + centred @ np.linalg.solve(centred.T @ centred + 40 * alpha * np.eye(6), centred.T)
        variance, bias2 = 0.25 * np.sum(hat**2) / 40, np.mean((hat @ X @ slopes - X @ slopes) ** 2)
        assert result.variance[k] == pytest.approx(variance, rel=0.12)
        assert result.bias2[k] == pytest.approx(
            bias2, abs=6 * np.sqrt((bias2 + variance / rounds) * variance / rounds)
        )
    assert_array_equal(result.noise, 0.25)
    assert_allclose(result.loss, result.bias2 + result.variance + result.noise, rtol=1e-14)


def test_the_bootstrap_variance_of_ridge_matches_the_sandwich_formula(rng):
    X, new, alphas = correlated(rng, 1500, 5), correlated(rng, 300, 5), [1e-3, 1.0]
    y = X[:, 0] + rng.normal(size=1500) * (1 + np.abs(X[:, 1]))
    model, test = mr.LinearRegressor(standardize=False), (new, new[:, 0])
    result = mr.bias_variance(model, X, y, {"alpha": alphas}, test, rounds=6000)
    Z, Z_new = np.c_[np.ones(1500), X], np.c_[np.ones(300), new]
    for k, alpha in enumerate(alphas):
        bread = np.linalg.inv(Z.T @ Z + 1500 * alpha * np.diag([0, 1, 1, 1, 1, 1]))
        pulls = Z * (y - Z @ (coef := bread @ Z.T @ y))[:, None]
        covariance = 1500 * bread @ np.cov(pulls.T) @ bread
        assert result.variance[k] == pytest.approx(
            np.mean((Z_new @ covariance * Z_new).sum(axis=1)), rel=0.05
        )
        assert result.bias2_plus_noise[k] == pytest.approx(np.mean((Z_new @ coef - test[1]) ** 2), rel=0.05)


@pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")
@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("judges", ["out of bag", "test", "gappy test"])
@pytest.mark.parametrize(
    ("options", "alphas"),
    [
        ({}, [0.5, 0, 1e-3]),
        ({"fit_intercept": False}, np.geomspace(1e-3, 10, 26)),
        ({"loss": "poisson"}, [0.3, 0.01, 0]),
        ({"loss": "poisson", "penalty": "elastic_net"}, [0.01, 0.3, 0]),
    ],
)
def test_shared_routes_equal_plain_refits(rng, judges, options, alphas):
    frame, X = mixed_frame(rng, 260)
    frame.loc[:1, "region"] = "rare"  # So that some rounds cannot share their sums.
    y, weights, offset = 1 + target(rng, "poisson", X), rng.uniform(1, 2, 260), rng.normal(0, 0.1, 260)
    train, new = (frame[:200], y[:200]), (frame[200:], y[200:], weights[200:], offset[200:])
    if judges == "gappy test":
        new = (new[0].assign(age=new[0].age.where(new[0].visits > 2)), *new[1:])
    test, model = None if judges == "out of bag" else new, mr.LinearRegressor(**options)
    per_row = {"sample_weight": weights[:200], "offset": offset[:200]}
    result, counts = mr.bias_variance(model, *train, {"alpha": alphas}, test, 9, **per_row), drawn(200, 9)
    assert not counts[:, :2].any(axis=1).all()
    table, truth, row_weights, row_offset = test or (*train, *per_row.values())
    for k in (0, 1, len(alphas) - 1):
        model.alpha = alphas[k]
        fits = [clone(model).fit(*train, own * weights[:200], offset[:200]) for own in counts]
        each = np.ma.masked_array(
            [fit.predict(table, row_offset) for fit in fits], test is None and counts > 0
        )
        assert_allclose(terms(result)[k], squared_terms(each, truth, row_weights), rtol=1e-6)
        assert_allclose(result.fits.each[k], each.filled(np.nan), rtol=1e-5)


def test_a_small_variance_survives_a_large_target(rng):
    X = correlated(rng, 80, 2)
    y = target(rng, "squared", X)
    for model in (mr.LinearRegressor(), Ridge()):
        assert_allclose(
            terms(mr.bias_variance(model, X, y + 1e9, rounds=9)),
            terms(mr.bias_variance(model, X, y, rounds=9)),
            rtol=1e-4,
        )


def test_the_first_term_is_the_loss_of_the_bag(rng):
    X, groups, tree = correlated(rng, 90, 3), np.arange(90) // 2, DecisionTreeRegressor(max_features=1)
    y = target(rng, "squared", X)
    bag = mr.BaggedRegressor(tree, rounds=15).fit(X, y, groups=groups)
    assert mr.bias_variance(tree, X, y, rounds=15, groups=groups).bias2_plus_noise == pytest.approx(
        [bag.oob_loss_]
    )


@pytest.mark.parametrize("kind", ["logistic", "multinomial"])
def test_each_loss_of_a_classifier_splits_by_its_definition(rng, kind):
    X = correlated(rng, 160, 3)
    codes, model = target(rng, kind, X), mr.LinearClassifier(alpha=0.01)
    y, truth = np.array(list("abcd"), dtype=object)[codes], codes[100:]
    proba = np.array(
        [clone(model).fit(X[:100], y[:100], own).predict_proba(X[100:]) for own in drawn(100, 12)]
    )

    def split(loss):
        return terms(
            mr.bias_variance(model, X[:100], y[:100], test=(X[100:], y[100:]), rounds=12, loss=loss)
        )[0]

    central, rows = softmax(np.log(proba).mean(axis=0), axis=1), np.arange(60)
    by_row = -np.log(proba[:, rows, truth]), -np.log(central[rows, truth]), entropy(central, proba, axis=2)
    assert_allclose(split("log_loss"), [values.mean() for values in by_row])
    votes = proba.argmax(axis=2)
    main = np.array([np.bincount(own).argmax() for own in votes.T])
    net = np.where(main == truth, 1.0 * (votes != main), -1.0 * (votes == truth))
    assert_allclose(split("auto"), [np.mean(votes != truth), np.mean(main != truth), net.mean()], atol=1e-14)
    brier = np.sum(squared_terms(proba, np.eye(proba.shape[2])[truth])[0]) * (1 if kind == "logistic" else 4)
    assert split("squared")[0] == pytest.approx(brier)


@pytest.mark.parametrize("loss", ["zero_one", "log_loss", "squared"])
def test_terms_add_up_for_any_classifier_with_string_labels(rng, loss):
    X = correlated(rng, 70, 2)
    y = np.array(["ant", "bee", "cat", "dog"])[target(rng, "multinomial", X)]
    y[0] = "elk"
    result = mr.bias_variance(KNeighborsClassifier(), X, y, {"n_neighbors": [1, 9]}, rounds=10, loss=loss)
    assert_allclose(result.loss, result.bias2_plus_noise + result.variance, rtol=1e-13)
    assert np.isfinite(result.loss).all()
    assert result.bias2 is None


def test_a_simulated_classifier_has_the_noise_of_its_truth():
    def split(loss):
        return mr.simulate_bias_variance(
            DummyClassifier(), lambda X: 0.3, n=50, rounds=300, loss=loss, test=[[0.5]]
        )

    brier, log, errors = split("squared"), split("log_loss"), split("zero_one")
    assert_allclose([brier.noise[0], log.noise[0], errors.noise[0]], [0.21, entropy([0.3, 0.7]), 0.3])
    assert_allclose([brier.variance[0], log.variance[0]], [0.21 / 50, 1 / (2 * 50)], rtol=0.25)
    for result in (brier, log, errors):
        assert 0 <= result.bias2[0] < 1e-3
        assert_allclose(result.loss, result.noise + result.bias2 + result.variance, rtol=1e-13)


def test_a_pipeline_trades_bias_for_variance_whatever_the_threads():
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), mr.LinearRegressor())
    result = mr.simulate_bias_variance(pipeline, wave, n=40, over={"degree": [1, 3, 8]}, rounds=30)
    assert (result.knob, result.best) == ("degree", 3)
    assert result.bias2[0] == pytest.approx(0.5 - 3 / np.pi**2, rel=0.05)
    assert (np.diff(result.variance[1:]) > 0).all()
    serial = mr.simulate_bias_variance(pipeline, wave, n=40, over={"degree": [1, 3, 8]}, rounds=30, n_jobs=1)
    assert_array_equal(terms(serial), terms(result))


def test_inputs_may_be_drawn_by_a_function_and_sets_of_one_class_are_left_out():
    model, truth = mr.LinearClassifier(alpha=0.1), lambda X: expit(X[:, 0] - 2)
    with pytest.warns(mr.MinriskWarning, match="had one class"):
        result = mr.simulate_bias_variance(
            model, truth, n=8, rounds=30, inputs=lambda rng, n: rng.normal(size=(n, 2))
        )
    assert 2 <= result.rounds < 30
    assert result.n_rows == 2000


def test_tables_and_figures_show_every_term(rng):
    X, tree = rng.random((60, 2)), DecisionTreeRegressor()
    simulated = mr.simulate_bias_variance(tree, wave, over={"max_depth": [1, 3, 9]}, rounds=5)
    real = mr.bias_variance(tree, X, wave(X), {"max_depth": [1, None]}, rounds=5)
    classes = mr.bias_variance(
        KNeighborsClassifier(), X[:, :1], np.where(wave(X) > 0, "$a^_$", "$"), rounds=5
    )
    assert list(simulated.to_frame()) == ["loss", "bias2", "noise", "variance"]
    assert_array_equal(simulated.plot().axes[0].lines[0].get_ydata(), simulated.loss)
    assert len(simulated.plot_fits([3]).axes[0].lines) == 5 + 2
    assert "None" in repr(real)
    assert "net variance" in repr(classes)
    for result in (real, classes):
        result.plot().canvas.draw()
        result.plot_fits().canvas.draw()
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"over": {"alfa": [1]}}, "'alfa', which the model lacks"),
        ({"over": {"alpha": 1}}, "a list of one or more"),
        ({"over": {"alpha": [1], "tol": [1]}}, "one parameter"),
        ({"over": {"alpha": [1, -1]}}, "alpha must be"),
        ({"rounds": 1}, "rounds must be"),
        ({"loss": "log_loss"}, "loss must be one of"),
        ({"test": [[1], [2], [3], [4], [5]]}, "test must be"),
        ({"test": ([[1, 2]], [1])}, "X has 2 features"),
        ({"test": ([[1]], [np.nan])}, "y is missing"),
        ({"test": ([[1]], [1]), "offset": [1] * 4}, "offset for both"),
        ({"model": mr.LinearClassifier("hinge"), "loss": "log_loss"}, "needs probabilities"),
        ({"model": mr.LinearClassifier(), "test": ([[1]], [7])}, "holds '7'"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    arguments = {"model": mr.LinearRegressor(), "X": [[1], [2], [3], [4]], "y": [0, 1, 0, 1]}
    with pytest.raises(mr.InputError, match=cause):
        mr.bias_variance(**arguments | options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"truth": 3}, "truth must be a function"),
        ({"truth": lambda X: X[:3, 0]}, r"truth\(X\) has 3"),
        ({"noise_sd": -1}, "noise_sd"),
        ({"n": 1}, "n must be"),
        ({"inputs": lambda rng, n: rng.random(n)}, "rows by columns"),
        ({"model": mr.LinearClassifier()}, "probability of class 1"),
    ],
)
def test_a_bad_simulation_names_its_cause(options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.simulate_bias_variance(**{"model": mr.LinearRegressor(), "truth": wave} | options)


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso", "alpha": 0.01}])
def test_groups_reach_a_smooth_term(rng, options):
    groups = np.arange(100) // 5
    X, y = rng.random((20, 2))[groups], rng.normal(size=20)[groups] + 0.1 * rng.normal(size=100)
    model = mr.LinearRegressor(formula="s(x0) + x1", **options)
    result = mr.bias_variance(model, X, y, test=(X, y), rounds=4, groups=groups)
    counts = mr.BaggedRegressor(Ridge(), rounds=4).fit(X, y, groups=groups).counts_
    fits = [clone(model).fit(X, y, sample_weight=own, groups=groups).predict(X) for own in counts]
    assert_allclose(result.variance, np.var(fits, axis=0).mean(), rtol=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_simulated_inputs_may_be_frames(frame):
    def inputs(rng, n):
        return frame({"dose": rng.random(n), "site": ["a", "b"] * (n // 2)})

    def truth(X):
        return X["dose"].to_numpy() + (X["site"].to_numpy() == "b")

    model = mr.LinearRegressor(formula="dose + site")
    result = mr.simulate_bias_variance(model, truth, noise_sd=0, n=20, rounds=3, inputs=inputs)
    assert result.loss[0] < 1e-20
