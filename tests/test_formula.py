"""Formulas, against the matrices that formulaic builds by evaluating them."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic import mixed_frame, target

import minrisk as mr


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(
    "formula",
    [
        "age + sex * visits",
        "region * sex",
        "0 + region + sex + age",
        "region + region:age",
        "region:age",
        "(age + visits + sex) ** 2",
        "np.log(age) + I(age**2 / 100) + np.sqrt(visits) + I(age > 55)",
        "bs(age, df=6) + C(visits)",
        "bs(age, df=3, degree=1) * sex",
        "poly(age, 3) + center(visits):scale(age)",
    ],
)
def test_formulas_span_what_formulaic_builds(rng, formula):
    frame, X = mixed_frame(rng, 300)
    y, matrix = target(rng, "squared", X), formulaic.model_matrix(formula, frame).to_numpy(dtype=float)
    model = mr.LinearRegressor(formula=formula).fit(frame, y)
    assert len(model.summary().terms) == matrix.shape[1]
    assert_allclose(model.predict(frame), matrix @ np.linalg.lstsq(matrix, y)[0], atol=1e-8)
    assert_allclose(model.predict(frame[:1]), model.predict(frame)[:1])


def test_terms_are_named_and_only_their_columns_are_needed(rng):
    frame, _ = mixed_frame(rng, 200, n_levels=2)
    frame = frame.rename(columns={"age": "age (years)"})
    model = mr.LinearRegressor(formula="log(`age (years)`) + sex * region + I(visits^2)")
    model.fit(frame, frame.visits**2 + np.log(frame["age (years)"]))
    assert model.terms_[1:] == ["sex[m]", "region[r001]", "I(visits ^ 2)", "sex[m]:region[r001]"]
    assert_allclose(model.coef_, [1, 0, 0, 1, 0], atol=1e-9)
    assert len(model.predict(frame.drop(columns="smoker"))) == 200


def test_a_dot_stands_for_every_predictor(rng):
    frame, _ = mixed_frame(rng, 100, n_levels=2)
    model = mr.LinearRegressor(formula=". - sex", columns=mr.Columns(ignore=["age"]))
    assert model.fit(frame, rng.normal(size=100)).terms_ == ["region[r001]", "visits", "smoker"]


@pytest.mark.parametrize("basis", ["bs", "ns"])
def test_splines_go_on_linearly_with_the_slope_at_the_edge(rng, basis):
    x = np.linspace(0, 3, 200)
    model = mr.LinearRegressor(formula=f"{basis}(x0, df=6)").fit(x[:, None], np.sin(2 * x))
    assert len(model.coef_) == 6
    assert_allclose(model.predict(x[:, None]), np.sin(2 * x), atol=0.05)
    for points in ([3 - 1e-6, 3, 4, 9], [1e-6, 0, -1, -7]):
        slopes = np.diff(model.predict(np.array(points)[:, None])) / np.diff(points)
        assert_allclose(slopes, slopes[0], rtol=1e-4)


def test_natural_splines_are_straight_at_their_ends():
    x = np.linspace(0, 1, 100)[:, None]
    model = mr.LinearRegressor(formula="ns(x0, df=4)").fit(x, 50 * x[:, 0] ** 2)
    assert abs(np.diff(model.predict(np.array([[0], [1e-4], [2e-4]])), 2)[0]) < 1e-8


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("age + height", "'height'"),
        ("y ~ age", "right-hand side"),
        ("age + (", "cannot be read"),
        ("age + age**2", r"I\(x\*\*2\)"),
        ("log(age) + visits^3", r"I\(x\*\*3\)"),
        ("log(region)", "categorical"),
        ("log(visits)", r"'log\(visits\)' is not a finite number"),
        ("bs(age, df=2)", "df must be"),
        ("bs(age, colour=2)", "colour"),
        ("C(age > 3)", "one column"),
        ("I(2)", "no column"),
        ("print(age)", "cannot hold"),
        ("I(age.sum())", "cannot hold"),
        ("bs(age, df=len('abcd'))", "plain values"),
    ],
)
def test_bad_formulas_name_their_cause(rng, formula, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearRegressor(formula=formula).fit(mixed_frame(rng, 100)[0], rng.normal(size=100))


def test_a_column_named_1_is_never_taken_for_the_intercept(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 2)))
    with pytest.raises(mr.InputError, match=r"Q\('1'\)"):
        mr.LinearRegressor(formula="`1`").fit(frame, frame[1])
    assert mr.LinearRegressor(formula="`0` + Q('1')").fit(frame, frame[1]).coef_ == pytest.approx([0, 1])
