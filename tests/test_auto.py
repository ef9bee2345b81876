"""The automatic model: what it chooses, what it says, and that its reported loss is honest."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import minrisk as mr
from minrisk.assess.comparison import Comparison
from minrisk.auto import trials
from minrisk.auto.contest import simplest_of_the_best
from minrisk.models.rows import read_rows


def table(rng, n_rows):
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    return frame.assign(g=rng.choice(["p", "q", "r"], n_rows))


SHAPES = {
    "linear": lambda X: X.a - X.b + 0.5 * X.c + (X.g == "q"),
    "additive": lambda X: 2 * np.sin(2 * X.a) + X.b,
    "additive with interactions": lambda X: X.a * X.b + X.c * (X.g == "q"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_model_that_made_the_data_is_chosen_and_its_loss_is_as_reported(rng, name):
    X, new = table(rng, 1000), table(rng, 5000)
    model = mr.AutoRegressor().fit(X, SHAPES[name](X) + 0.5 * rng.normal(size=1000))
    verdict = model.verdict_
    assert verdict.chosen == name
    assert (
        abs(0.25 + np.mean((model.predict(new) - SHAPES[name](new)) ** 2) - verdict.loss)
        < 3 * verdict.loss_se
    )
    assert verdict.loss < 0.33


def test_amounts_that_multiply_get_a_log_link_and_are_judged_by_squared_error(rng):
    X = table(rng, 800)
    y = np.exp(0.5 * SHAPES["linear"](X)) * rng.gamma(50, size=800)
    model = mr.AutoRegressor().fit(X, y)
    assert model.verdict_.chosen.startswith("multiplicative")
    assert_allclose(model.row_losses(X, y), (model.predict(X) - y) ** 2)


def test_an_interaction_without_main_effects_is_found_among_many_columns(rng):
    X = rng.normal(size=(1500, 12))
    y = rng.random(1500) < expit(3 * np.tanh(2 * X[:, 4]) * np.tanh(2 * X[:, 9]))
    model = mr.AutoClassifier(candidates=["additive with interactions"], cv=2).fit(X, y)
    assert max(model.edf_, key=model.edf_.get) in ("s(x4):s(x9)", "s(x9):s(x4)")


def test_a_shuffled_target_shows_no_gain():
    gains = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        verdict = mr.AutoRegressor().fit(rng.normal(size=(80, 10)), rng.normal(size=80)).verdict_
        gains.append(verdict.gain)
        assert "no measurable gain" in str(verdict)
    assert np.mean(gains) <= 0


@pytest.mark.parametrize(
    "cv", [5, 2, 10, KFold(4), TimeSeriesSplit(3), ShuffleSplit(1, test_size=0.3, random_state=0)], ids=str
)
@pytest.mark.parametrize("n_rows", [60, 4000, 30_000])
def test_no_row_that_judges_a_choice_takes_part_in_it(rng, cv, n_rows):
    groups = rng.integers(0, n_rows // 3, n_rows) if isinstance(cv, int) else None
    rows = read_rows(np.zeros((n_rows, 1)), rng.normal(size=n_rows), None, None, groups, False)
    unit = np.arange(n_rows) if groups is None else groups
    for outer, inner in trials.plan(rows, cv, 0):
        assert inner
        for fold in inner:
            assert not np.isin(unit[outer.test], unit[np.r_[fold.train, fold.test]]).any()
            assert not np.isin(unit[fold.test], unit[fold.train]).any()


def test_a_held_out_target_changes_neither_the_choice_nor_the_fit_that_it_judges(rng):
    X = table(rng, 300)
    y = (SHAPES["additive"](X) + rng.normal(size=300)).values
    model = mr.AutoRegressor(cv=KFold(5))
    (_, test), before = model.fit(X, y).fold_models_[0]
    y = np.where(np.isin(np.arange(300), test), -50 * X.c, y)
    assert_allclose(model.fit(X, y).fold_models_[0][1].predict(X), before.predict(X))


@pytest.mark.parametrize(
    ("excess", "noise", "expected"), [(0.004, 1.0, "simple"), (0.006, 1.0, "rich"), (0.004, 0.001, "rich")]
)
def test_a_simpler_model_must_be_neither_measurably_nor_half_a_percent_worse(excess, noise, expected):
    losses = np.array([1 + excess + noise * np.resize([-1, 1], 100), np.ones(100)])
    rows = np.arange(100)
    comparison = Comparison(
        ["simple", "rich"], "loss", None, losses, None, rows, rows, None, None, np.ones(2), {}
    )
    assert simplest_of_the_best(comparison) == expected


def test_raw_columns_need_no_preparation_and_each_step_is_told(rng):
    n, effects = 2500, rng.normal(size=600)
    hours, shop = rng.integers(0, 24 * 1100, n), rng.integers(0, 600, n)
    X = pd.DataFrame(
        {
            "order_id": rng.permutation(n),
            "code": [f"K{k}" for k in range(n)],
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h"),
            "shop_id": shop,
            "size": rng.lognormal(0, 2, n),
            "same": 1,
        }
    )
    truth = (X.when.dt.day_of_week > 4) + np.sin(X.when.dt.hour / 4) + np.cos(X.when.dt.day_of_year / 58)
    truth += effects[shop] + 0.5 * np.log(X["size"])
    with pytest.warns(mr.DataWarning, match="identifier"):
        model = mr.AutoRegressor(candidates=["ridge", "additive"], cv=3).fit(
            X, truth + 0.3 * rng.normal(size=n)
        )
    assert np.mean((model.predict(X.drop(columns=["order_id", "code"])) - truth) ** 2) < 0.05
    told = {(step["column"], step["kind"]) for step in model.verdict_.steps}
    assert told >= {("order_id", "identifier"), ("code", "identifier"), ("when", "date"), ("size", "skew")}
    assert told >= {("shop_id", "key"), ("shop_id", "rare"), ("same", "constant")}
    (weekday,) = model.effects(X, "weekday(when)")
    assert_allclose(weekday.values - weekday.values[0], [0, 0, 0, 0, 0, 1, 1], atol=0.12)


def test_free_text_is_read_beside_other_columns(rng):
    words = np.array([f"word{k}" for k in range(60)])
    X = table(rng, 300).assign(note=[" ".join(rng.choice(words, 8)) for _ in range(300)])
    y = 3 * X.note.str.contains("word7 ") + 2 * np.sin(2 * X.a) + 0.3 * rng.normal(size=300)
    model = mr.AutoRegressor(candidates=["lasso", "additive"], cv=2).fit(X, y)
    assert model.verdict_.chosen == "additive"
    assert model.verdict_.gain > 0.6 * model.verdict_.constant_loss


@pytest.mark.parametrize("kind", ["copy", "logarithm", "label", "gap", "threshold"])
def test_a_column_that_gives_the_target_away_is_pointed_out(rng, kind):
    X = table(rng, 200)
    amount = np.exp(X.a + rng.normal(size=200))
    y = amount if kind in ("copy", "logarithm") else amount > 1
    X["later"] = {
        "copy": amount * 1.2,
        "logarithm": np.log(amount),
        "label": np.where(amount > 1, "paid", rng.choice(["lost", "open"], 200)),
        "gap": np.where(amount > 1, X.b, np.nan),
        "threshold": amount,
    }[kind]
    model = (mr.AutoClassifier if y.dtype == bool else mr.AutoRegressor)(candidates=["ridge"], cv=2)
    with pytest.warns(mr.DataWarning) as told:
        steps = model.fit(X, y).verdict_.steps
    assert [step["column"] for step in steps if step["kind"] == "leak"] == ["later"]
    assert any("give the target away" in str(warning.message) for warning in told)


def test_a_table_sorted_by_a_rare_class_has_no_giveaway(rng):
    X = table(rng, 200).assign(flag=rng.integers(0, 2, 200))
    assert not mr.AutoClassifier(candidates=["ridge"]).fit(X, np.arange(200) < 6).verdict_.steps


def test_the_chosen_formula_refits_to_the_same_model_whatever_the_names(rng):
    X = table(rng, 400)
    y = SHAPES["additive with interactions"](X) + np.log(size := rng.lognormal(0, 2, 400))
    X = X.assign(size=size).set_axis(["a b", "class", "x:y^2", "it's `g`", "$ (net)"], axis=1)
    model = mr.AutoRegressor(candidates="additive with interactions", cv=2).fit(
        X, y + 0.3 * rng.normal(size=400)
    )
    assert ":" in model.model_.formula
    y = y + 0.3 * np.random.default_rng(0).normal(size=400)
    assert np.corrcoef(clone(model.model_).fit(X, y).predict(X), model.predict(X))[0, 1] > 0.995


def test_exposure_weights_and_groups_reach_every_candidate(rng):
    X = table(rng, 600).assign(years=rng.uniform(0.2, 2, 600))
    y = rng.poisson(X.years * np.exp(np.sin(2 * X.a) + 1))
    rows, weights = np.repeat(np.arange(600), 2), np.resize([1, 1, 1, 1, 0, 0], 1200)
    model = mr.AutoRegressor("poisson", columns=mr.Columns(exposure="years"), cv=3)
    model.fit(X.iloc[rows], y[rows], weights, groups=rows)
    assert model.verdict_.chosen.startswith("additive")
    assert_allclose(model.predict(X.assign(years=2 * X.years)), 2 * model.predict(X))
    assert weights[model.comparison_.rows].all()
    assert 0.9 < model.verdict_.loss < 1.4


def test_sparse_wide_tiny_and_polars_tables_work(rng):
    X = scipy.sparse.random_array((150, 700), density=0.05, rng=rng, format="csr")
    dense = rng.normal(size=150)
    wide = mr.AutoRegressor(cv=2).fit(
        scipy.sparse.hstack([X, dense[:, None]]), dense + 0.5 * rng.normal(size=150)
    )
    assert wide.verdict_.chosen == "lasso"
    with warnings.catch_warnings(action="ignore", category=mr.MinriskWarning):
        x = np.r_[0:4, 10:14, 20:24][:, None]
        assert mr.AutoClassifier().fit(x, np.repeat([0, 1, 2], 4)).predict([[1], [11], [21]]).tolist() == [
            0,
            1,
            2,
        ]
        rare = mr.AutoClassifier(cv=2).fit(
            pl.DataFrame({"x": dense}), ["once", *np.where(dense > 0, "up", "down")[1:]]
        )
    assert rare.classes_.tolist() == ["down", "once", "up"]
    with pytest.raises(mr.InputError, match="candidates"):
        mr.AutoRegressor(candidates=["forest"]).fit(x, x[:, 0])


def test_one_stray_value_or_one_wild_candidate_does_not_spoil_the_choice(rng):
    X = table(rng, 400)
    y = SHAPES["additive"](X) + 0.3 * rng.normal(size=400)
    X.loc[3, "b"] = 999
    with pytest.warns(mr.DataWarning, match="999"):
        assert mr.AutoRegressor(candidates=["linear", "additive"]).fit(X, y).verdict_.loss < 0.5
    losses, rows = np.array([[70.0, 60], [1, 1], [1e27, 1]]), np.arange(2)
    assert (
        simplest_of_the_best(
            Comparison(list("abc"), "", None, losses, None, rows, rows, None, None, rows, {})
        )
        == "b"
    )


def test_copied_rows_and_a_lone_class_give_no_false_gain(rng):
    X, y, rows = rng.normal(size=(80, 6)), rng.normal(size=80), np.repeat(np.arange(80), 5)
    with pytest.warns(mr.DataWarning, match="320 rows are copies"):
        assert "no measurable gain" in str(mr.AutoRegressor().fit(X[rows], y[rows]).verdict_)
    with pytest.warns(mr.DataWarning, match="one row"):
        assert mr.AutoClassifier().fit(X, np.arange(80) == 5).verdict_.chosen == "constant"
    few = rng.integers(0, 2, (300, 3))
    assert not mr.AutoClassifier(candidates="ridge").fit(few, rng.integers(0, 2, 300)).verdict_.steps


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_written_as_text_are_dates(rng, frame):
    days = pd.date_range("2020", periods=300)
    X = frame({"day": days.astype(str).tolist()})
    model = mr.AutoRegressor(candidates="additive").fit(
        X, (days.day_of_week == 6) + 0.1 * rng.normal(size=300)
    )
    assert_allclose(model.predict(frame({"day": ["2020-03-01", "2020-03-04"]})), [1, 0], atol=0.1)


@pytest.mark.parametrize(("width", "size"), [(40, 0.2), (90, 1.0), (300, 1.0)])
def test_a_ridge_by_marginal_likelihood_is_that_ridge_and_near_the_best(rng, width, size):
    X = rng.normal(size=(100, width))
    y = X @ (size * rng.normal(size=width)) + rng.normal(size=100)
    model = mr.LinearRegressor(alpha="reml", standardize=False).fit(X, y)
    assert_allclose(
        model.coef_, mr.LinearRegressor(alpha=model.alpha_, standardize=False).fit(X, y).coef_, atol=1e-6
    )
    centred, target = X - X.mean(axis=0), y - y.mean()

    def score(alpha):
        covariance = np.eye(100) + centred @ centred.T / (100 * alpha)
        return 99 * np.log(target @ np.linalg.solve(covariance, target)) + np.linalg.slogdet(covariance)[1]

    assert score(model.alpha_) < min(map(score, np.geomspace(1e-4, 100, 200))) + 0.6
    assert np.isnan(model.summary().p).all()
