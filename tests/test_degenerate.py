"""Separation and aliasing, judged by linear programming and by ranks."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from synthetic import correlated, mixed_frame, model_for, target

import minrisk as mr


def fit_and_catch(model, X, y, category):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert model.converged_
    return " ".join(str(warning.message) for warning in caught if warning.category is category)


def without_wald(model):
    summary = model.summary()
    return [term for term, se in zip(summary.terms, np.atleast_2d(summary.se)[0]) if np.isnan(se)]


def is_separated(kind, X, y):
    """Whether some direction improves a row's fit without end and worsens none."""
    X = np.column_stack([np.ones(len(X)), X])
    fixed = X[:0]
    if kind == "multinomial":
        unit = np.eye(y.max() + 1)
        gains = np.array([np.kron(unit[k] - other, x) for x, k in zip(X, y) for other in unit])
    elif kind == "logistic":
        gains = X * (2 * y - 1)[:, None]
    else:
        gains, fixed = -X[y == 0], X[y > 0]
    equal = {"A_eq": fixed, "b_eq": np.zeros(len(fixed))} if len(fixed) else {}
    return -linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1), **equal).fun > 1e-7


@pytest.mark.parametrize(
    ("kind", "link"),
    [
        ("logistic", None),
        ("logistic", "probit"),
        ("logistic", "cloglog"),
        ("poisson", None),
        ("multinomial", None),
    ],
)
def test_separation_is_reported_exactly_when_it_exists(rng, kind, link):
    verdicts = []
    for trial in range(80):
        shape = (rng.integers(8, 25) * (2 if kind == "multinomial" else 1), rng.integers(2, 6))
        X = rng.normal(size=shape) if trial % 2 else rng.integers(0, 3, shape).astype(float)
        y = target(rng, kind, X) * (rng.random(len(X)) < (0.4 if kind == "poisson" else 1))
        y = np.unique(y, return_inverse=True)[1]
        if y.any():
            said = fit_and_catch(model_for(kind, link=link), X, y, mr.SeparationWarning)
            verdicts.append(is_separated(kind, X, y))
            assert bool(said) == verdicts[-1], trial
    assert 5 < sum(verdicts) < len(verdicts) - 5


@pytest.mark.parametrize("n_rows", [600, 120_000])
@pytest.mark.parametrize("as_numbers", [False, True])
@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_a_rare_level_is_named_alone_and_barely_moves_the_rest(rng, kind, as_numbers, n_rows):
    frame, X = mixed_frame(rng, n_rows)
    y = target(rng, kind, X)
    rare = np.flatnonzero(y == 0)[:2]
    frame.loc[rare, "region"] = "rare"
    table = pd.get_dummies(frame, drop_first=True) if as_numbers else frame
    model = model_for(kind)
    assert "rare" in fit_and_catch(model, table, y, mr.SeparationWarning)
    assert without_wald(model) == ["region_rare" if as_numbers else "region[rare]"]
    assert model.n_iter_ < 15
    others = model_for(kind).fit(frame.drop(index=rare), np.delete(y, rare)).summary().to_frame()
    common = ["age", "visits", "smoker"]
    assert_allclose(
        model.summary().to_frame().loc[common, ["coef", "se"]], others.loc[common, ["coef", "se"]], atol=3e-3
    )


def test_a_separated_base_level_affects_only_its_column(rng):
    frame, X = mixed_frame(rng, 500)
    y = target(rng, "logistic", X)
    frame.loc[np.flatnonzero(y == 0)[:3], "region"] = "a"
    model = mr.LinearClassifier()
    assert fit_and_catch(model, frame, y, mr.SeparationWarning)
    assert without_wald(model) == ["intercept", *(term for term in model.terms_ if term.startswith("region"))]


@pytest.mark.parametrize("n_rows", [300, 40_000])
@pytest.mark.parametrize("kind", ["logistic", "poisson", "multinomial"])
def test_columns_that_separate_only_together_are_named(rng, kind, n_rows):
    X = correlated(rng, n_rows, 30 if n_rows > 1000 else 5)
    y = target(rng, kind, X)
    X[:, 3] = X[:, 1]
    X[np.flatnonzero(y == 0)[:4], 3] += 1
    model = model_for(kind)
    assert fit_and_catch(model, X, y, mr.SeparationWarning)
    assert without_wald(model) == ["x1", "x3"]


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9, 1e10, 1e11])
def test_an_outlier_on_the_right_side_is_no_separation(rng, outlier):
    X = correlated(rng, 300, 3)
    y = rng.binomial(1, 1 / (1 + np.exp(-X[:, 0])))
    model = mr.LinearClassifier().fit(np.vstack([X, [outlier, 0, 0]]), np.r_[y, 1])
    assert_allclose(model.coef_, mr.LinearClassifier().fit(X, y).coef_, atol=1e-6)


def test_unpenalised_text_is_finite_and_usable(rng):
    X = scipy.sparse.random_array((1500, 6000), density=0.004, rng=rng, format="csr")
    y, model = target(rng, "logistic", X), mr.LinearClassifier()
    assert fit_and_catch(model, X, y, mr.SeparationWarning)
    assert model.score(X, y) > 0.99


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("seed", range(10))
def test_aliased_columns_are_those_that_add_no_rank(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-5, 5, (rng.choice([8, 60]), 12)).astype(float)
    for j in rng.choice(np.arange(1, 12), 4, replace=False):
        X[:, j] = X[:, :j] @ rng.integers(-1, 2, j) + 3
    ranks = [np.linalg.matrix_rank(np.column_stack([np.ones(len(X)), X[:, :j]])) for j in range(13)]
    X = X * 10.0 ** rng.integers(-6, 6, 12)
    y, model = rng.normal(size=len(X)), mr.LinearRegressor()
    assert fit_and_catch(model, X, y, mr.AliasWarning)
    assert (model.coef_ != 0).tolist() == (np.diff(ranks) > 0).tolist()
    assert model.summary().df_resid == len(X) - ranks[-1]


def test_a_duration_is_aliased_with_the_timestamps_that_it_separates(rng):
    start, duration = 1.7e9 + rng.uniform(0, 1e3, 200), rng.uniform(0, 100, 200)
    with pytest.warns(mr.AliasWarning, match="0: 'x2'"):
        mr.LinearRegressor().fit(np.column_stack([start, start + duration, duration]), rng.normal(size=200))


def test_nested_categories_lose_one_level_of_each_parent(rng):
    town = rng.integers(0, 300, 20_000)
    frame = pd.DataFrame({"county": town // 30, "town": town})
    y, model = rng.normal(town % 7), mr.LinearRegressor(columns=mr.Columns(categorical=["county", "town"]))
    assert fit_and_catch(model, frame, y, mr.AliasWarning)
    assert without_wald(model) == [f"town[{k}]" for k in range(59, 300, 30)]
    assert_allclose(model.predict(frame), pd.Series(y).groupby(town).transform("mean"), atol=1e-9)


@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_constant_columns_are_named(rng, alpha):
    frame = pd.DataFrame({"x": rng.normal(size=30), "same": [0.1 + 0.2, 0.3] * 15, "one": "level"})
    with pytest.warns(mr.AliasWarning, match=r"Constant terms.*'same', 'one\[level\]'"):
        model = mr.LinearRegressor(alpha=alpha).fit(frame, rng.normal(size=30))
    assert model.coef_[1:].tolist() == [0, 0]


def test_a_column_of_ones_can_stand_in_for_the_intercept(rng):
    X = correlated(rng, 100, 3) + 10
    y = target(rng, "gamma", X)
    for link in ("log", "inverse"):
        usual = mr.LinearRegressor("gamma", link=link).fit(X, y).summary()
        manual = mr.LinearRegressor("gamma", link=link, fit_intercept=False).fit(np.c_[np.ones(100), X], y)
        assert_allclose(manual.summary().coef, usual.coef, rtol=1e-6)
        assert_allclose(manual.summary().se, usual.se, rtol=1e-6)


def test_ill_conditioned_columns_are_no_separation_of_several_classes(rng):
    years = pd.DataFrame({"year": rng.uniform(2000, 2020, 3000)})
    u = (years.year - 2010) / 5
    y = rng.gumbel(np.c_[0 * u, 3 * u, -3 * u**3]).argmax(axis=1)
    raw, tidy = (mr.LinearClassifier(formula=f"poly(year, 3, raw={r})").fit(years, y) for r in (True, False))
    assert_allclose(raw.predict_proba(years), tidy.predict_proba(years), atol=1e-5)
    assert_allclose(raw.summary().p[:, -1], tidy.summary().p[:, -1], rtol=1e-3)


def test_a_loose_tolerance_does_not_hide_separation(rng):
    X = correlated(rng, 300, 4)
    y = target(rng, "logistic", X)
    X[:, 1], y[:3] = X[:, 0] + (np.arange(300) < 3), 1
    assert "'x0', 'x1'" in fit_and_catch(mr.LinearClassifier(tol=1e-6), X, y, mr.SeparationWarning)


@pytest.mark.parametrize(("loss", "link"), [(mr.Tweedie(1.5), None), ("squared", "log")])
def test_the_weak_prior_ignores_the_units_of_the_target(loss, link):
    X, y, slopes = np.repeat([[0], [1]], 20, axis=0), np.r_[[0, 1, 2, 3] * 5, [0] * 20], []
    for unit in (1e-4, 1, 1e4):
        model = mr.LinearRegressor(loss, link=link)
        assert fit_and_catch(model, X, unit * y, mr.SeparationWarning)
        slopes.append(model.coef_[0])
    assert_allclose(slopes, slopes[0])


def test_an_optimum_on_the_edge_of_the_range_is_reached_and_named():
    X = np.repeat([[0], [1]], 10, axis=0)
    with pytest.warns(mr.MinriskWarning, match="end of its range"):
        risks = mr.LinearClassifier(link="log").fit(X, [0, 1] * 5 + [1] * 10)
    assert_allclose(risks.summary().ratio, [0.5, 2], rtol=1e-7)
    assert np.isnan(risks.summary().se).all()
    with pytest.warns(mr.MinriskWarning, match="end of its range"):
        rates = mr.LinearRegressor("poisson", link="identity").fit(X, [2, 4] * 5 + [0] * 10)
    assert_allclose(rates.summary().coef, [3, -3], rtol=1e-7)
    with pytest.warns(mr.DataWarning, match="1 row the identity link"):
        rates.predict([[0], [2]])
    assert rates.row_losses([[2]], [1]) == np.inf


def test_log_binomial_fits_converge(rng):
    for _ in range(20):
        X = rng.uniform(size=(200, 3))
        y = rng.random(200) < np.exp(X @ [0.6, 0.5, 0.4] - 1.55)
        assert not fit_and_catch(mr.LinearClassifier(link="log"), X, y, mr.ConvergenceWarning)
