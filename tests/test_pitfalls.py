"""Small inputs on which established libraries have been silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import minrisk as mr

pytestmark = pytest.mark.usefixtures("both_routes")

SIX = np.arange(1.0, 7)[:, None]
SIX_CLASSES = np.array([0, 0, 1, 0, 1, 1])
TWO_GROUPS = pd.DataFrame({"x": [0, 0, 1, 1]})


def test_separation_is_named_and_stays_finite():
    X = pd.DataFrame({"x": [1, 2, 3, 4]})
    with pytest.warns(mr.SeparationWarning, match="Separation by 'x'"):
        model = mr.LinearClassifier().fit(X, [0, 0, 1, 1])
    proba = model.predict_proba(X)
    assert np.all((proba > 0) & (proba < 1))
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert np.isnan(model.summary().p[1])


def test_a_cell_of_zero_counts_gets_no_wald_statistic():
    with pytest.warns(mr.SeparationWarning, match="'x'"):
        summary = mr.LinearRegressor("poisson").fit(TWO_GROUPS, [2, 4, 0, 0]).summary()
    assert -10 < summary.coef[1] < -2
    assert np.isnan([summary.se[1], summary.p[1], summary.low[1]]).all()


def test_a_perfect_poisson_fit_is_no_separation():
    model = mr.LinearRegressor("poisson").fit([[0], [1]], [2, 6])
    assert_allclose([model.intercept_, *model.coef_], np.log([2, 3]))


def test_steps_are_damped_where_plain_newton_diverges():
    x, y, repeats = np.array([(0, 0, 80), (0, 1, 1), (200, 0, 1), (-1, 0, 2), (-1, 1, 8)]).T
    for rows in ((x[:, None], y, repeats), (np.repeat(x, repeats)[:, None], np.repeat(y, repeats))):
        assert_allclose(mr.LinearClassifier().fit(*rows).summary().coef, [-4.3820, -5.7683], atol=1e-4)


def test_the_later_of_two_aliased_columns_goes():
    a = np.array([0, 0, 0, 1, 1, 1])
    with pytest.warns(mr.AliasWarning, match="0: 'b'"):
        summary = mr.LinearRegressor().fit(pd.DataFrame({"a": a, "b": 1 - a}), [1, 2, 3, 2, 3, 4]).summary()
    assert_allclose(summary.coef, [2, 1, 0])
    assert_allclose(summary.p[1:], [0.288, np.nan], atol=1e-3)


def test_columns_of_very_different_units():
    X = np.column_stack([SIX * 1e7, [0, 1, 0, 1, 1, 0]])
    assert_allclose(mr.LinearRegressor().fit(X, X @ [1e-7, 5]).coef_, [1e-7, 5])


@pytest.mark.parametrize("shift", [0, 1.7e9])
@pytest.mark.parametrize("label_type", [int, bool, float, str])
def test_a_large_offset_and_the_type_of_labels_leave_the_slope(shift, label_type):
    model = mr.LinearClassifier().fit(SIX + shift, SIX_CLASSES.astype(label_type))
    assert_allclose(model.coef_, [[1.2140]], atol=1e-4)
    assert_allclose(model.decision_function(SIX + shift), -4.2491 + 1.2140 * SIX[:, 0], atol=1e-3)


def test_exposure_is_needed_to_predict():
    y, exposure = [9, 21, 33, 57], np.array([10, 20, 10, 20])
    by_offset = mr.LinearRegressor("poisson").fit(TWO_GROUPS, y, offset=np.log(exposure))
    assert_allclose(by_offset.predict(TWO_GROUPS, offset=np.log(exposure)), [10, 20, 30, 60])
    with pytest.raises(mr.InputError, match="offset"):
        by_offset.predict(TWO_GROUPS.to_numpy(float))
    X = TWO_GROUPS.assign(years=exposure)
    by_column = mr.LinearRegressor("poisson", columns=mr.Columns(exposure="years")).fit(X, y)
    assert_allclose(by_column.predict(X), [10, 20, 30, 60])
    with pytest.raises(mr.InputError, match="'years'"):
        by_column.predict(TWO_GROUPS)


def test_zero_weights_delete_rows():
    summary = mr.LinearRegressor().fit(SIX, [1, 3, 2, 5, 9, 9], [1, 1, 1, 1, 0, 0]).summary()
    assert summary.df_resid == 2
    assert_allclose(summary.se, [1.4230, 0.5196], atol=1e-4)


def test_small_integers_do_not_overflow_in_a_formula():
    X = pd.DataFrame({"x": np.arange(10, 60, 10, dtype=np.uint8)})
    model = mr.LinearRegressor(formula="x + I(x**2)").fit(X, X.x.astype(float) ** 2)
    assert_allclose(model.coef_, [0, 1], atol=1e-9)


def test_columns_are_matched_by_name():
    X = pd.DataFrame({"a": [1, 2, 3, 4], "b": [1, 0, 0, 2]})
    for table in (X, X.astype(float)):
        model = mr.LinearRegressor().fit(table, X.a + 10 * X.b)
        assert_allclose(model.predict(table[["b", "a"]]), [11, 2, 3, 24])


def test_sorted_classes_survive_cross_validation():
    x = np.add.outer([0, 10, 20], np.arange(4)).reshape(-1, 1)
    model = mr.LinearClassifier(penalty="ridge").fit(x, np.repeat([0, 1, 2], 4))
    assert model.predict([[1], [11], [21]]).tolist() == [0, 1, 2]


def test_a_shrunken_model_prints_no_p_values(rng):
    summary = mr.LinearRegressor(alpha=1.0).fit(rng.normal(size=(50, 20)), rng.normal(size=50)).summary()
    assert np.isnan(summary.p).all()
