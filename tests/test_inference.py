"""Standard errors, tests and intervals, against statsmodels and against simulation."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from synthetic import correlated, mixed_frame, model_for, target

import minrisk as mr

FAMILIES = sm.families


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("loss", "link", "family"),
    [
        ("squared", "log", FAMILIES.Gaussian(FAMILIES.links.Log())),
        ("squared", "inverse", FAMILIES.Gaussian(FAMILIES.links.InversePower())),
        ("poisson", "identity", FAMILIES.Poisson(FAMILIES.links.Identity())),
        ("gamma", "identity", FAMILIES.Gamma(FAMILIES.links.Identity())),
        ("binomial", "log", FAMILIES.Binomial(FAMILIES.links.Log())),
        (mr.Tweedie(2.5), "inverse", FAMILIES.Tweedie(FAMILIES.links.InversePower(), var_power=2.5)),
        (mr.NegativeBinomial(2), "log", FAMILIES.NegativeBinomial(alpha=0.5)),
    ],
)
def test_less_usual_links_match_statsmodels(rng, loss, link, family):
    X = rng.uniform(size=(300, 3))
    y = rng.gamma(9, (3 + X @ [1, 2, -1]) / 9) / (20 if loss == "binomial" else 1)
    ours, theirs = (
        mr.LinearRegressor(loss, link=link).fit(X, y).summary(),
        sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13),
    )
    assert_allclose(ours.coef, theirs.params, rtol=1e-5)
    assert_allclose(ours.se, theirs.bse, rtol=1e-5)
    assert_allclose([ours.deviance, ours.null_deviance], [theirs.deviance, theirs.null_deviance], rtol=1e-7)


@pytest.mark.parametrize("n_rows", [400, 90_000])
@pytest.mark.parametrize(
    ("kind", "peer"), [("squared", sm.OLS), ("logistic", sm.Logit), ("poisson", sm.Poisson)]
)
def test_clustered_errors_match_statsmodels(rng, kind, peer, n_rows):
    frame, X = mixed_frame(rng, n_rows)
    y, groups = target(rng, kind, X), rng.integers(0, 40, n_rows) ** 2
    ours = model_for(kind).fit(frame, y, groups=groups.astype(str)).summary()
    options = {} if kind == "squared" else {"disp": False, "tol": 1e-12}
    theirs = peer(y, sm.add_constant(X)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True, **options
    )
    assert_allclose(ours.se, theirs.bse, rtol=1e-6)
    assert_allclose(ours.p, theirs.pvalues, rtol=1e-4, atol=1e-300)


@pytest.mark.parametrize(("errors", "cov_type"), [("model", "nonrobust"), ("hc0", "HC0")])
def test_multinomial_errors_match_statsmodels(rng, errors, cov_type):
    X = correlated(rng, 500, 3)
    y = target(rng, "multinomial", X)
    ours = mr.LinearClassifier(standard_errors=errors).fit(X, y).summary()
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12, cov_type=cov_type)
    assert_allclose(ours.se, theirs.bse.T, rtol=1e-6)
    assert_allclose([ours.aic, ours.null_deviance], [theirs.aic, -2 * theirs.llnull], rtol=1e-6)


def test_overdispersion_is_pointed_out_and_quasi_errors_allow_for_it(rng):
    X = correlated(rng, 500, 3)
    y = rng.poisson(5 * target(rng, "gamma", X))
    assert "Overdispersion" in str(mr.LinearRegressor("poisson").fit(X, y).summary())
    assert "Overdispersion" not in str(
        mr.LinearRegressor("poisson").fit(X, target(rng, "poisson", X)).summary()
    )
    quasi = mr.LinearRegressor("poisson", standard_errors="quasi").fit(X, y).summary()
    assert_allclose(
        quasi.se, sm.GLM(y, sm.add_constant(X), FAMILIES.Poisson()).fit(scale="X2").bse, rtol=1e-5
    )


def test_a_whole_column_is_tested_as_by_comparing_two_fits(rng):
    frame, X = mixed_frame(rng, 200)
    y = target(rng, "squared", X)
    full, reduced = (sm.OLS(y, sm.add_constant(x)).fit() for x in (X, np.delete(X, [1, 2, 3], axis=1)))
    tests = {test.column: test for test in mr.LinearRegressor().fit(frame, y).summary().column_tests}
    assert tests["region"].df == 3
    assert_allclose(tests["region"].p, full.compare_f_test(reduced)[1])


def test_intervals_match_statsmodels(rng):
    frame, X = mixed_frame(rng, 200)
    y = target(rng, "squared", X)
    model, theirs = mr.LinearRegressor().fit(frame, y), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(model.predict_interval(frame, level=0.9), theirs.get_prediction().conf_int(alpha=0.1))
    assert_allclose(
        model.predict_interval(frame, kind="observation"), theirs.get_prediction().conf_int(obs=True)
    )
    assert_allclose(np.c_[model.summary().low, model.summary().high], theirs.conf_int())
    counts, offset = target(rng, "poisson", X), rng.normal(0, 0.1, 200)
    theirs = sm.GLM(counts, sm.add_constant(X), FAMILIES.Poisson(), offset=offset).fit(tol=1e-12)
    ours = mr.LinearRegressor("poisson").fit(frame, counts, offset=offset).predict_interval(frame, offset)
    assert_allclose(ours, theirs.get_prediction(sm.add_constant(X), offset=offset).conf_int(), rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial", "gamma", "inverse_gaussian"])
def test_intervals_for_observations_cover_them(rng, loss):
    X = rng.normal(size=(4000, 2))
    mean = np.exp(4 + 0.3 * X[:, 0])
    y = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(rng.gamma(4, mean / 4)),
        "gamma": rng.gamma(4, mean / 4),
        "inverse_gaussian": rng.wald(mean, 200),
    }[loss]
    low, high = mr.LinearRegressor(loss).fit(X, y).predict_interval(X, kind="observation", level=0.8).T
    assert 0.79 < np.mean((low <= y) & (y <= high)) < 0.87


def test_intervals_for_class_probabilities_cover_them(rng):
    X, slopes = rng.normal(size=(400, 1)), np.array([[0.0, 1.0, -0.5]])
    truth = np.exp(slopes[0]) / np.exp(slopes).sum()
    fits = (mr.LinearClassifier().fit(X, rng.gumbel(X @ slopes).argmax(axis=1)) for _ in range(200))
    ends = np.array([model.predict_interval([[1.0]], level=0.8)[0] for model in fits])
    assert_allclose(np.mean((ends[..., 0] < truth) & (truth < ends[..., 1]), axis=0), 0.8, atol=0.08)


def test_the_positive_class_is_named_and_can_be_swapped(rng):
    X = correlated(rng, 200, 2)
    model = mr.LinearClassifier().fit(X, np.where(target(rng, "logistic", X), "good", "bad"))
    usual, swapped = model.summary(), model.summary(positive="bad")
    assert "positive class is 'good'" in str(usual)
    assert "positive class is 'bad'" in str(swapped)
    assert_allclose([swapped.coef, swapped.low, swapped.p], [-usual.coef, -usual.high, usual.p])
    assert_allclose(usual.to_frame()["odds_ratio"], np.exp(usual.coef))


def test_names_stay_text_in_a_terminal_and_a_notebook(rng):
    frame = pd.DataFrame({"<script>\x1b[2J": rng.choice(["a\nb", "<b>"], 50)})
    summary = mr.LinearRegressor().fit(frame, rng.normal(size=50)).summary()
    assert "\x1b" not in str(summary)
    assert "<script>" not in summary._repr_html_()
    assert (
        json.loads(json.dumps(summary.to_dict(), allow_nan=False))["coefficients"][0]["term"] == "intercept"
    )


def test_counts_without_overdispersion_get_the_poisson_fit(rng):
    X = correlated(rng, 500, 2)
    y = rng.binomial(5, 0.5, 500)
    model = mr.LinearRegressor("negative_binomial").fit(X, y)
    assert model.theta_ > 1e4
    assert_allclose(model.coef_, mr.LinearRegressor("poisson").fit(X, y).coef_, atol=1e-5)


def test_a_ratio_for_a_column_in_large_units_shows_how_far_it_is_from_one(rng):
    x = rng.normal(size=200)
    summary = mr.LinearClassifier().fit(x[:, None] * 1e5, rng.logistic(size=200) < x).summary()
    line = next(line for line in repr(summary).splitlines() if line.startswith(summary.terms[1]))
    printed = np.log([float(cell) for cell in line.split()[-3:]])
    assert printed == pytest.approx([summary.coef[1], summary.low[1], summary.high[1]], rel=0.1)
