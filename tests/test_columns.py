"""How a table's columns become terms: levels, gaps, roles and explanations."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from synthetic import KINDS, correlated, mixed_frame, model_for, target

import minrisk as mr

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def test_terms_follow_the_columns_and_a_penalty_keeps_every_level(rng):
    frame, _ = mixed_frame(rng, 100, n_levels=2)
    y = rng.normal(size=100)
    assert mr.LinearRegressor().fit(frame, y).terms_ == ["age", "region[r001]", "visits", "sex[m]", "smoker"]
    assert mr.LinearRegressor(alpha=1).fit(frame, y).terms_[1:3] == ["region[r000]", "region[r001]"]
    assert mr.LinearRegressor(fit_intercept=False).fit(frame, y).terms_[1:5] == [
        *("region[r000]", "region[r001]", "visits", "sex[m]")
    ]


@pytest.mark.parametrize(("base", "terms"), [({}, [9, 10]), ({"code": 10}, [2, 9]), ("largest", [2, 10])])
def test_levels_sort_by_value_and_the_base_can_be_chosen(base, terms):
    frame, y = pd.DataFrame({"code": [10, 9, 9, 9, 2, 2]}), [5, 1, 2, 3, 7, 9]
    model = mr.LinearRegressor(columns=mr.Columns(categorical="code", base=base)).fit(frame, y)
    assert model.terms_ == [f"code[{level}]" for level in terms]
    for codes in ([2, 9, 10], [2.0, 9.0, 10.0], ["2", "9", "10"]):
        assert_allclose(model.predict(pd.DataFrame({"code": codes})), [8, 2, 5])


def test_unused_and_weightless_levels_are_no_terms():
    frame = pd.DataFrame({"g": pd.Categorical(list("bbccd"), categories=list("dcba"))})
    assert mr.LinearRegressor().fit(frame, [1, 2, 3, 5, 9], [1, 1, 1, 1, 0]).terms_ == ["g[c]"]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("library", LIBRARIES)
def test_unseen_levels_get_the_average_effect(library):
    model = mr.LinearRegressor().fit(library({"g": list("aaabbc")}), [1, 2, 3, 5, 7, 20], [1, 1, 1, 1, 1, 3])
    with pytest.warns(mr.DataWarning) as caught:
        assert_allclose(model.predict(library({"g": ["b", "new", None]})), [6, 78 / 8, 78 / 8])
    assert all("'g' (1 row)" in str(warning.message) for warning in caught)
    assert caught[0].filename == __file__


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("library", LIBRARIES)
def test_gaps_in_training_get_an_indicator_or_a_level(library):
    table = library({"x": [1, 2, 3, None, None, 4, 5], "g": ["a", "a", None, "a", None, None, "a"]})
    y = np.array([2, 4, 6 + 1, 50, 50 + 1, 8 + 1, 10])
    with pytest.warns(mr.DataWarning, match="Missing"):
        model = mr.LinearRegressor().fit(table, y)
    assert model.terms_ == ["x", "x[missing]", "g[missing]"]
    assert_allclose(model.coef_, [2, 50 - 2 * 3, 1])
    with pytest.warns(mr.DataWarning, match="Missing"):
        assert_allclose(model.predict(table), y)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_a_matrix_takes_gaps_and_roles_as_a_frame_does(rng, form):
    X = np.column_stack([correlated(rng, 200, 3), rng.integers(0, 3, 200), rng.uniform(1, 2, 200)])
    y, columns = target(rng, "poisson", X), mr.Columns(categorical=[3], ignore=["x1"], exposure=-1)
    X[::9, 0] = X[::7, 1] = np.nan
    frame = pl.DataFrame(X, schema=[f"x{j}" for j in range(5)])
    with pytest.warns(mr.DataWarning, match=r"mean: 'x0' \(23 rows\)\.$"):
        model, expected = (mr.LinearRegressor("poisson", columns=columns).fit(t, y) for t in (form(X), frame))
    assert model.terms_ == ["x0", "x0[missing]", "x2", "x3[1]", "x3[2]"]
    assert_allclose(model.summary().se, expected.summary().se)
    X[0, 2] = np.nan
    with pytest.warns(mr.DataWarning, match="'x2'"):
        assert_allclose(model.predict(form(X)), expected.predict(X))


@pytest.mark.usefixtures("both_routes")
def test_a_gap_that_training_lacked_gets_the_weighted_mean(rng):
    X, weights = correlated(rng, 50, 2), rng.exponential(size=50)
    model = mr.LinearRegressor().fit(X, rng.normal(size=50), weights)
    with pytest.warns(mr.DataWarning, match="'x1'"):
        filled = model.predict(np.array([[1.0, np.nan]]))
    assert_allclose(filled, model.predict([[1.0, np.average(X[:, 1], weights=weights)]]))


@pytest.mark.parametrize("library", LIBRARIES)
def test_dates_count_in_days_and_decimals_are_numbers(library):
    days, money = [0, 1, 5, 9], [Decimal(text) for text in ("1.5", "2.0", "0.5", "7.0")]
    moments = [datetime.datetime(2020, 1, 1 + day, tzinfo=datetime.UTC) for day in days]
    model = mr.LinearRegressor().fit(
        library({"when": moments, "paid": money}), 3 * np.array(days) + np.array(money, float)
    )
    assert_allclose(model.coef_, [3, 1])


@pytest.mark.parametrize("dtype", [object, "date32[pyarrow]"])
def test_pandas_dates_without_a_time_count_in_days(dtype):
    dates = pd.Series([datetime.date(2020, 1, day) for day in (1, 2, 9)], dtype=dtype)
    assert_allclose(mr.LinearRegressor().fit(dates.to_frame(), [2, 4, 18]).coef_, [2])


def test_bins_sort_by_their_ends():
    frame = pd.DataFrame({"band": pd.cut([-9, -8, 0, 1, 20, 30], [-99, -5, 2, 99])})
    assert mr.LinearRegressor().fit(frame, range(6)).terms_ == ["band[(-5, 2]]", "band[(2, 99]]"]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, pl.DataFrame])
def test_indicators_of_gaps_keep_their_names_in_any_column(rng, form):
    X = correlated(rng, 100, 3)
    gaps = rng.random((100, 3)) < [0.1, 0.1, 0]
    X[gaps] = np.nan
    y = np.where(gaps, np.nanmean(X, axis=0), X) @ [1, 2, 3] + gaps @ [10, 20, 0]
    with pytest.warns(mr.DataWarning):
        model = mr.LinearRegressor().fit(form(X), y)
    assert [term.endswith("[missing]") for term in model.terms_] == [False, True, False, True, False]
    assert_allclose(model.coef_, [1, 10, 2, 20, 3])


def test_lists_may_mix_numbers_and_text():
    model = mr.LinearRegressor().fit([[1, "a"], [2, "a"], [1, "b"], [4, "b"]], [1, 2, 11, 14])
    assert dict(zip(model.terms_, model.coef_)) == pytest.approx({"x0": 1, "x1[b]": 10})


def test_the_penalty_sees_numbers_standardised_and_levels_as_they_are(rng):
    frame, _ = mixed_frame(rng, 100)
    y, scale = rng.normal(size=100), frame.age.std(ddof=0)
    scaled = pd.get_dummies(frame[["age", "region"]].assign(age=frame.age / scale)).to_numpy(float)
    centred = scaled - scaled.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred / 100 + 0.3 * np.eye(5), centred.T @ y / 100)
    assert_allclose(
        mr.LinearRegressor(alpha=0.3).fit(frame[["age", "region"]], y).coef_ * [scale, 1, 1, 1, 1], expected
    )


@pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")
@pytest.mark.parametrize("formula", [None, "bs(age, df=4) + region * visits + sex:smoker"])
@pytest.mark.parametrize("kind", KINDS)
def test_explanations_add_up_to_the_score_from_the_training_mean(rng, kind, formula):
    frame, X = mixed_frame(rng, 600)
    frame.loc[::5, "age"] = np.nan
    model = model_for(kind, formula=formula).fit(frame, target(rng, kind, X))
    assert_allclose(model.explain(frame).mean(axis=0), 0, atol=1e-9)
    frame.loc[::3, "region"] = "new"
    score = model.decision_function(frame) if hasattr(model, "classes_") else model.predict(frame)
    parts = model.explain(frame)
    assert_allclose(
        parts.sum(axis=-1) + model.baseline_, np.log(score) if kind == "poisson" else score, atol=1e-9
    )
    assert_allclose(parts[::3, ..., model.explained_columns_.index("region")], 0, atol=1e-9)
