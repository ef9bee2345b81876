"""Smooth terms, checked against penalised splines built with SciPy and a marginal likelihood written out."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

import minrisk as mr


def curved_table(rng, n_rows):
    frame = pd.DataFrame(
        {
            "a": rng.uniform(-2, 2, n_rows),
            "b": rng.lognormal(size=n_rows),
            "c": rng.normal(size=n_rows),
            "g": rng.choice(["p", "q", "r"], n_rows),
        }
    )
    return frame, (
        np.sin(2 * frame.a) + 0.5 * np.log(frame.b) + 0.4 * frame.c + 0.5 * (frame.g == "q")
    ).values


def spline_and_penalty(x, knots):
    """The natural splines through the knots, and the integral of (nearby gaps * f'')^2 by Gauss's rule."""
    splines, penalty = CubicSpline(knots, np.eye(len(knots)), bc_type="natural"), 0.0
    gaps = np.diff(knots)
    for left, gap, before, after in zip(knots, gaps, np.r_[gaps[1], gaps[:-1]], np.r_[gaps[1:], gaps[-2]]):
        bends = splines(left + gap * (0.5 + np.array([-1, 1]) / 12**0.5), 2)
        penalty = penalty + gap * (before + gap + after) ** 2 * bends.T @ bends
    return splines(x), penalty


def test_the_fit_is_the_penalised_spline_of_greatest_marginal_likelihood(rng, both_routes):
    x = rng.gamma(3, size=300)
    y = np.sin(x) + 0.3 * rng.normal(size=300)
    model = mr.LinearRegressor(formula="s(x0)").fit(x[:, None], y)
    basis, penalty = spline_and_penalty(x, model.schema_.formula.factors[0].basis.knots)

    def fitted(log_strength):
        hessian = basis.T @ basis + np.exp(log_strength) * penalty
        coef = np.linalg.solve(hessian, basis.T @ y)
        score = 298 * np.log(y @ (y - basis @ coef)) + np.linalg.slogdet(hessian)[1]
        return score - (len(coef) - 2) * log_strength, coef, hessian

    def at_freedom(log_strength):
        return np.trace(np.linalg.solve(fitted(log_strength)[2], basis.T @ basis)) - 1

    options = {"bounds": (-10, 15), "method": "bounded", "options": {"xatol": 1e-9}}
    best = minimize_scalar(lambda t: fitted(t)[0], **options).x
    own = minimize_scalar(lambda t: (at_freedom(t) - model.edf_["s(x0)"]) ** 2, **options).x
    score, coef, hessian = fitted(own)
    assert score - fitted(best)[0] < 0.1
    assert_allclose(model.predict(x[:, None]), basis @ coef, atol=1e-6)
    variance = np.sum((y - basis @ coef) ** 2) / (299 - at_freedom(own))
    errors = np.sqrt(variance * np.einsum("ij,ji->i", basis, np.linalg.solve(hessian, basis.T)))
    assert_allclose(np.ptp(model.predict_interval(x[:, None]), axis=1), 2 * 1.968 * errors, rtol=1e-3)


def test_a_logistic_fit_balances_its_gradient_against_the_bending(rng, both_routes):
    x = rng.normal(size=1500)
    y = rng.random(1500) < expit(2 * np.sin(2 * x))
    model = mr.LinearClassifier(formula="s(x0, df=8)").fit(x[:, None], y)
    knots = model.schema_.formula.factors[0].basis.knots
    basis, penalty = spline_and_penalty(x, knots)
    pull, bending = (
        basis.T @ (y - model.predict_proba(x[:, None])[:, 1]),
        penalty @ model.decision_function(knots[:, None]),
    )
    assert len(knots) == 9
    assert_allclose(pull, bending * (pull @ bending) / (bending @ bending), atol=2e-3 * np.abs(pull).max())


def test_straight_terms_come_out_straight_and_curved_ones_curved():
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        frame, truth = curved_table(rng, 300)
        found.append(mr.LinearRegressor(formula="s(.)").fit(frame, truth + 0.5 * rng.normal(size=300)).edf_)
    edf = pd.DataFrame(found)
    assert (edf["s(c)"] == 1).mean() >= 0.9
    assert edf["s(a)"].min() > 4
    assert edf["s(b)"].min() > 2


def test_a_straight_term_equals_the_plain_column(rng):
    X = rng.normal(size=(200, 2))
    y = X @ [1.0, -2.0] + rng.normal(size=200)
    smooth, plain = mr.LinearRegressor(formula="s(.)").fit(X, y), mr.LinearRegressor().fit(X, y)
    summary = smooth.summary()
    assert summary.edf == {"s(x0)": 1, "s(x1)": 1}
    assert_allclose(smooth.predict_interval(3 * X), plain.predict_interval(3 * X))
    assert_allclose(summary.se[summary.terms.index("s(x1)[slope]")], plain.summary().se[2])


TARGETS = {
    "squared": lambda rng, eta: eta + 0.5 * rng.normal(size=len(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
    "inverse_gaussian": lambda rng, eta: rng.wald(np.exp(eta), 20),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(4, np.exp(eta) / 4)),
    "binomial": lambda rng, eta: rng.binomial(5, expit(eta)) / 5,
    mr.Tweedie(1.5): lambda rng, eta: rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2),
    "absolute": lambda rng, eta: eta + 0.4 * rng.standard_t(2, len(eta)),
    mr.Huber(0.5): lambda rng, eta: eta + 0.4 * rng.standard_t(2, len(eta)),
}


@pytest.mark.parametrize("loss", TARGETS, ids=str)
def test_every_loss_recovers_the_curves(rng, loss):
    frame, truth = curved_table(rng, 2000)
    weights = np.full(2000, 5) if loss == "binomial" else None
    model = mr.LinearRegressor(loss, formula="s(.)").fit(frame, TARGETS[loss](rng, truth), weights)
    assert model.converged_
    assert np.mean((model.baseline_ + model.explain(frame).sum(axis=1) - truth) ** 2) < 0.03
    assert model.edf_["s(c)"] < 3 < model.edf_["s(a)"] < 17


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_three_classes_do_not_depend_on_which_comes_first(rng, both_routes, loss):
    frame, truth = curved_table(rng, 1500)
    proba = softmax(np.column_stack([0 * truth, 2 * truth, frame.a**2 - 1]), axis=1)
    y = (rng.random((1500, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    first, second = (mr.LinearClassifier(loss, formula="s(.)").fit(frame, labels) for labels in (y, 2 - y))
    assert_allclose(first.decision_function(frame), second.decision_function(frame)[:, ::-1], atol=1e-4)
    assert np.mean(first.predict(frame) == proba.argmax(axis=1)) > (0.88 if loss == "log_loss" else 0.75)


@pytest.mark.parametrize(
    "formula", ["s(.)", "s(a) + s(g) + s(b, df=4):s(c, df=4)", "g + s(a) + g:s(b, df=5)"]
)
def test_large_tables_give_the_fit_of_small_ones(rng, go_large, formula):
    frame, truth = curved_table(rng, 800)
    frame.loc[::13, "b"] = np.nan
    y, weights, new = rng.poisson(np.exp(truth)), rng.uniform(0.5, 2, 800), curved_table(rng, 900)[0]

    def answers():
        with pytest.warns(mr.DataWarning):
            model = mr.LinearRegressor("poisson", formula=formula, standard_errors="hc1").fit(
                frame, y, weights
            )
        return np.column_stack([model.predict(new), model.predict_interval(new), model.explain(new)])

    small = answers()
    go_large()
    assert_allclose(answers(), small, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_units_row_order_storage_and_whole_weights_change_nothing(rng, loss):
    frame, truth = curved_table(rng, 400)
    X, y, weights = frame[["a", "b", "c"]].values.round(2), TARGETS[loss](rng, truth), rng.integers(0, 4, 400)
    rows = rng.permutation(np.repeat(np.arange(400), weights))
    model = mr.LinearRegressor(loss, formula="s(.)")
    expected = model.fit(X, y, weights).predict(X)
    assert_allclose(model.fit(X[rows], y[rows]).predict(X), expected, rtol=1e-7, atol=1e-8)
    assert_allclose(
        model.fit(scipy.sparse.csr_array(X), y, weights).predict(X), expected, rtol=1e-7, atol=1e-8
    )
    moved = X * [1e-9, -1e8, 100] + [0, 0, 1.7e9]
    assert_allclose(model.fit(moved, y, weights).predict(moved), expected, rtol=1e-5, atol=1e-5)


def test_the_targets_units_change_nothing(rng):
    frame, truth = curved_table(rng, 300)
    y, model = truth + rng.normal(size=300), mr.LinearRegressor(formula="s(.)")
    expected = model.fit(frame, y).predict(frame)
    for scale, shift in ((1e-12, 0.0), (1e12, 0.0), (1.0, 1e9)):
        assert_allclose(
            (model.fit(frame, scale * y + shift).predict(frame) - shift) / scale, expected, atol=1e-5
        )


def test_copies_within_groups_do_not_make_a_curve_rougher(rng):
    frame, truth = curved_table(rng, 200)
    y, rows = truth + rng.normal(size=200), np.repeat(np.arange(200), 8)
    single = mr.LinearRegressor(formula="s(.)").fit(frame, y).edf_
    copied = mr.LinearRegressor(formula="s(.)").fit(frame.iloc[rows], y[rows], groups=rows).edf_
    assert_allclose(list(copied.values()), list(single.values()), atol=1)


def test_overdispersed_counts_do_not_make_a_curve_rougher(rng):
    x = rng.uniform(size=(1000, 1))
    model = mr.LinearRegressor("poisson", formula="s(.)").fit(
        x, rng.poisson(rng.gamma(1, 200 * np.exp(x[:, 0])))
    )
    assert model.edf_["s(x0)"] == 1


def test_bands_cover_the_truth_about_as_often_as_they_say():
    covered, grid = [], np.linspace(0.02, 0.98, 30)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=150)
        model = mr.LinearRegressor(formula="s(.)").fit(x[:, None], np.sin(6 * x) + 0.5 * rng.normal(size=150))
        low, high = model.predict_interval(grid[:, None]).T
        covered.append((low < np.sin(6 * grid)) & (np.sin(6 * grid) < high))
    assert 0.92 < np.mean(covered) < 0.99


def test_a_curve_goes_on_straight_beyond_the_data(rng, both_routes):
    x = rng.uniform(-1, 1, (300, 1))
    model = mr.LinearRegressor(formula="s(.)").fit(x, x[:, 0] ** 2 + 0.05 * rng.normal(size=300))
    for end in (x.min(), x.max()):
        points = end * np.array([1 - 1e-6, 1, 2, 1e6, 1e200])
        slopes = np.diff(model.predict(points[:, None])) / np.diff(points)
        assert_allclose(slopes, slopes[0], rtol=1e-4)


def test_few_values_ties_outliers_and_constants_need_no_care(rng, both_routes):
    frame = pd.DataFrame({"two": rng.integers(0, 2, 600), "three": rng.integers(0, 3, 600), "same": 7.0})
    frame["zeros"], frame["wild"] = rng.exponential(size=600) * (rng.random(600) < 0.1), rng.normal(size=600)
    truth = frame.two + (frame.three == 1) + np.sqrt(frame.zeros) + np.tanh(2 * frame.wild)
    frame.loc[0, "wild"] = 1e9
    with pytest.warns(mr.AliasWarning, match="same"):
        model = mr.LinearRegressor(formula="s(.)").fit(frame, truth + 0.1 * rng.normal(size=600))
    assert np.sqrt(np.mean((model.predict(frame) - truth) ** 2)) < 0.04
    assert [round(model.edf_[f"s({name})"]) for name in ("two", "three", "same")] == [1, 2, 0]


def test_exact_data_twin_columns_and_more_terms_than_rows(rng):
    X = rng.uniform(-1, 1, (60, 8))
    y = X[:, 0] ** 2 + X[:, 1]
    assert_allclose(mr.LinearRegressor(formula="s(.)").fit(X, y).predict(X), y, atol=0.01)
    assert_allclose(mr.LinearRegressor(formula="s(.)").fit(X, 0 * y + 3).predict(X), 3)
    noisy = y + 0.1 * rng.normal(size=60)
    with pytest.warns(mr.AliasWarning):
        twins = mr.LinearRegressor(formula="s(.)").fit(X[:, [0, 0, 1]], noisy)
    assert_allclose(twins.predict(X[:, [0, 0, 1]]), y, atol=0.12)


@pytest.mark.parametrize("boundary", [np.abs, np.positive])
def test_separation_by_a_curve_is_named_and_stays_finite(rng, boundary):
    x = rng.uniform(-2, 2, (200, 1))
    x = x[np.abs(boundary(x[:, 0]) - 1) > 0.1]
    y = boundary(x[:, 0]) > 1
    with pytest.warns(mr.SeparationWarning, match=r"s\(x0\)"):
        model = mr.LinearClassifier(formula="s(.)").fit(x, y)
    proba = model.predict_proba(x)
    assert np.all((proba > 0) & (proba < 1))
    assert np.array_equal(model.predict(x), y)


def test_a_smooth_category_shrinks_rare_levels_as_a_random_effect_does(rng, both_routes):
    effects, levels = 0.5 * rng.normal(size=300), np.repeat(np.arange(300), 4)
    y = effects[levels] + rng.normal(size=1200)
    model = mr.LinearRegressor(formula="s(x0)", columns=mr.Columns(categorical=[0])).fit(levels[:, None], y)
    means = y.reshape(300, 4).mean(axis=1)
    kept = 1 - y.reshape(300, 4).var(axis=1, ddof=1).mean() / (4 * means.var(ddof=1))
    assert_allclose(model.predict(np.arange(300)[:, None]), y.mean() + kept * (means - y.mean()), atol=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge"},
        {"penalty": "lasso"},
        {"alpha": [0.0, 0.01]},
        {"penalty": "lasso", "alpha": 0.01, "penalty_weights": {"a": 0}},
        {"solver": "quasi_newton"},
        {"solver": "coordinate"},
        {"solver": "stochastic"},
        {"early_stopping": True},
        {"constraint": mr.Bounds({"c": 0})},
    ],
    ids=str,
)
def test_smooth_terms_work_beside_penalties_constraints_and_other_solvers(rng, both_routes, options):
    frame, truth = curved_table(rng, 600)
    model = mr.LinearRegressor(formula="s(a) + s(b) + c + g", **options).fit(
        frame, truth + 0.5 * rng.normal(size=600)
    )
    assert np.mean((model.predict(frame) - truth) ** 2) < 0.025


def test_a_dot_smooths_the_numbers_that_have_no_term_of_their_own(rng):
    frame, truth = curved_table(rng, 100)
    frame["odd `name`"] = rng.integers(0, 3, 100)

    def terms(formula, **options):
        model = mr.LinearRegressor(formula=formula, **options).fit(frame, truth)
        return [group.name for group in model.schema_.groups]

    assert terms("s(.)") == ["s(a)", "s(b)", "s(c)", "g", "s(odd `name`)"]
    assert terms("s(.)", columns=mr.Columns(categorical=[4], ignore=["a"])) == [
        "s(b)",
        "s(c)",
        "g",
        "odd `name`",
    ]
    assert terms("log(b) + s(., df=5) - a + c:g") == ["s(c)", "g", "s(odd `name`)", "log(b)", "c:g"]


def test_what_cannot_choose_a_smoothness_says_so(rng):
    frame, y = curved_table(rng, 100)
    assert not hasattr(mr.LinearRegressor(formula="s(a)"), "partial_fit")
    with pytest.raises(mr.InputError, match=r"smoothness of 's\(a\)'.*ns\("):
        mr.SubsetRegressor(formula="s(a) + b").fit(frame, y)
    for formula in ("s(a, df=0)", "s(a, df=1000)", "s(a, knots=3)"):
        with pytest.raises(mr.InputError, match="cannot be built"):
            mr.LinearRegressor(formula=formula).fit(frame, y)


def test_the_summary_gives_freedom_and_no_p_values_for_curves(rng):
    frame, truth = curved_table(rng, 400)
    with warnings.catch_warnings(action="error"):
        summary = mr.LinearRegressor(formula="s(.)").fit(frame, truth + 0.3 * rng.normal(size=400)).summary()
    p = dict(zip(summary.terms, summary.p))
    assert all(np.isnan(value) for term, value in p.items() if term.startswith("s(a)"))
    assert p["g[q]"] < 1e-6
    assert_allclose(summary.df_resid, 400 - 3 - sum(summary.edf.values()))
    assert "effective df" in repr(summary)
    assert "s(a)[" not in repr(summary)


@pytest.mark.parametrize("loss", ["absolute", mr.Quantile(0.9), mr.Quantile(0.1)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_corner_does_not_keep_a_strong_curve_straight(loss, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1000, 1))
    y = np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=1000)
    smooth, fixed = (mr.LinearRegressor(loss, formula=f).fit(x, y) for f in ("s(x0)", "ns(x0, df=8)"))
    assert smooth.row_losses(x, y).mean() < 1.05 * fixed.row_losses(x, y).mean()


def test_a_few_large_groups_do_not_hide_a_curve(rng):
    x = rng.normal(size=(400, 1))
    y = np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=400)
    assert (
        mr.LinearRegressor(formula="s(.)", alpha="reml").fit(x, y, groups=np.arange(400) % 3).score(x, y)
        > 0.8
    )
