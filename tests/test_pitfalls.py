"""Small inputs on which established libraries have been silently wrong.

`@pitfall` names a test's row of PITFALLS.md, which is kept beside the reference results.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from every_estimator import ESTIMATORS, answers, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from synthetic import odd_sparse

import minrisk as mr

pytestmark = pytest.mark.usefixtures("both_routes")

SIX = np.arange(1.0, 7)[:, None]
SIX_CLASSES = np.array([0, 0, 1, 0, 1, 1])
TWO_GROUPS = pd.DataFrame({"x": [0, 0, 1, 1]})
KINDS_TESTED = set()


def pitfall(*kinds):
    KINDS_TESTED.update(kinds)
    return lambda test: test


def test_every_listed_pitfall_has_a_test():
    page = reference.FOLDER.parent / "PITFALLS.md"
    if not page.exists():
        pytest.skip("the list of pitfalls is absent")
    lines = page.read_text(encoding="utf-8").splitlines()
    first_cells = [line.split("|")[1].strip() for line in lines if line.startswith("|")]
    assert set(first_cells[2:]) == KINDS_TESTED


@pitfall("Separation")
def test_separation_is_named_and_stays_finite():
    X = pd.DataFrame({"x": [1, 2, 3, 4]})
    with pytest.warns(mr.SeparationWarning, match="Separation by 'x'"):
        model = mr.LinearClassifier().fit(X, [0, 0, 1, 1])
    proba = model.predict_proba(X)
    assert np.all((proba > 0) & (proba < 1))
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert np.isnan(model.summary().p[1])


@pitfall("Zero cell")
def test_a_cell_of_zero_counts_gets_no_wald_statistic():
    with pytest.warns(mr.SeparationWarning, match="'x'"):
        summary = mr.LinearRegressor("poisson").fit(TWO_GROUPS, [2, 4, 0, 0]).summary()
    assert -10 < summary.coef[1] < -2
    assert np.isnan([summary.se[1], summary.p[1], summary.low[1]]).all()


@pitfall("False alarm")
def test_a_perfect_poisson_fit_is_no_separation():
    model = mr.LinearRegressor("poisson").fit([[0], [1]], [2, 6])
    assert_allclose([model.intercept_, *model.coef_], np.log([2, 3]))


@pitfall("Undamped Newton")
def test_steps_are_damped_where_plain_newton_diverges():
    x, y, repeats = np.array([(0, 0, 80), (0, 1, 1), (200, 0, 1), (-1, 0, 2), (-1, 1, 8)]).T
    for rows in ((x[:, None], y, repeats), (np.repeat(x, repeats)[:, None], np.repeat(y, repeats))):
        assert_allclose(mr.LinearClassifier().fit(*rows).summary().coef, [-4.3820, -5.7683], atol=1e-4)


@pitfall("Aliased columns")
def test_the_later_of_two_aliased_columns_goes():
    a = np.array([0, 0, 0, 1, 1, 1])
    with pytest.warns(mr.AliasWarning, match="0: 'b'"):
        summary = mr.LinearRegressor().fit(pd.DataFrame({"a": a, "b": 1 - a}), [1, 2, 3, 2, 3, 4]).summary()
    assert_allclose(summary.coef, [2, 1, 0])
    assert_allclose(summary.p[1:], [0.288, np.nan], atol=1e-3)


@pitfall("Units")
def test_columns_of_very_different_units():
    X = np.column_stack([SIX * 1e7, [0, 1, 0, 1, 1, 0]])
    assert_allclose(mr.LinearRegressor().fit(X, X @ [1e-7, 5]).coef_, [1e-7, 5])


@pitfall("Large offset", "Boolean target")
@pytest.mark.parametrize("shift", [0, 1.7e9])
@pytest.mark.parametrize("label_type", [int, bool, float, str])
def test_a_large_offset_and_the_type_of_labels_leave_the_slope(shift, label_type):
    model = mr.LinearClassifier().fit(SIX + shift, SIX_CLASSES.astype(label_type))
    assert_allclose(model.coef_, [[1.2140]], atol=1e-4)
    assert_allclose(model.decision_function(SIX + shift), -4.2491 + 1.2140 * SIX[:, 0], atol=1e-3)


@pitfall("Diverging steps")
@pytest.mark.parametrize("solver", ["stochastic", mr.Stochastic(batch_size=1), mr.Stochastic(step=1e6)])
def test_steps_do_not_diverge(solver):
    model = mr.LinearRegressor(solver=solver).fit([[100], [200], [300], [400]], [1, 2, 3, 4])
    assert model.coef_[0] == pytest.approx(0.01, rel=1e-4)


@pitfall("Intercept")
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "model", [mr.SVMClassifier(C=1), mr.LinearClassifier("hinge", alpha=1 / 4)], ids=repr
)
def test_the_hinge_has_a_free_intercept(model, standardize):
    x, y = np.arange(100.0, 104)[:, None], [0, 0, 1, 1]
    model = clone(model).set_params(standardize=standardize).fit(x, y)
    assert_array_equal(model.predict(x), y)
    assert not hasattr(model, "predict_proba")


@pitfall("Tied correlations")
def test_tied_correlations_share_the_fit():
    X = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
    assert_allclose(mr.LinearRegressor(penalty="lasso", alpha=0.1).fit(X, X.sum(axis=1)).coef_, [0.9, 0.9])


@pitfall("Exposure")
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


@pitfall("Zero weights")
def test_zero_weights_delete_rows():
    summary = mr.LinearRegressor().fit(SIX, [1, 3, 2, 5, 9, 9], [1, 1, 1, 1, 0, 0]).summary()
    assert summary.df_resid == 2
    assert_allclose(summary.se, [1.4230, 0.5196], atol=1e-4)


@pitfall("Weights and defaults")
def test_a_heavy_row_is_a_repeated_row_also_for_the_default_gamma():
    x, y = np.array([[0.0], [1], [2], [3], [4], [20]]), np.array([0, 1, 0, 0, 1, 1])
    weights = [8, 1, 1, 1, 1, 1]
    weighted = mr.SVMClassifier("rbf", C=1).fit(x, y, weights)
    repeated = mr.SVMClassifier("rbf", C=1).fit(x.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.decision_function(x), repeated.decision_function(x))


@pitfall("Overflow")
def test_small_integers_do_not_overflow_in_a_formula():
    X = pd.DataFrame({"x": np.arange(10, 60, 10, dtype=np.uint8)})
    model = mr.LinearRegressor(formula="x + I(x**2)").fit(X, X.x.astype(float) ** 2)
    assert_allclose(model.coef_, [0, 1], atol=1e-9)


@pitfall("Column order")
def test_columns_are_matched_by_name():
    X = pd.DataFrame({"a": [1, 2, 3, 4], "b": [1, 0, 0, 2]})
    for table in (X, X.astype(float)):
        model = mr.LinearRegressor().fit(table, X.a + 10 * X.b)
        assert_allclose(model.predict(table[["b", "a"]]), [11, 2, 3, 24])


@pitfall("Class missing from a fold")
@pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")
@pytest.mark.parametrize("cv", [5, KFold(2), KFold(3)], ids=["stratified", "halves", "a class a fold"])
@pytest.mark.parametrize(
    "model",
    [
        mr.LinearClassifier(penalty="ridge"),
        mr.LinearClassifier(penalty="lasso"),
        mr.SubsetClassifier(),
        mr.SVMClassifier("rbf"),
        mr.LocalClassifier(),
        mr.DiscriminantAnalysis(shrinkage="cv"),
        mr.AutoClassifier(),
        mr.DecisionRule(mr.NaiveBayes(), calibrate="sigmoid"),
    ],
    ids=repr,
)
def test_sorted_classes_survive_cross_validation(model, cv):
    x, y = np.r_[0:4, 10:14, 20:24][:, None], np.repeat([0, 1, 2], 4)
    assert clone(model).set_params(cv=cv).fit(x, y).predict([[1], [11], [21]]).tolist() == [0, 1, 2]


@pitfall("Variance floor")
@pytest.mark.parametrize("size", [1, 1e6])
def test_a_wide_column_sets_no_floor_for_a_narrow_one(size):
    model = mr.NaiveBayes().fit([[0, -size], [0.1, size], [1, -size], [1.1, size]], [0, 0, 1, 1])
    assert model.predict_proba([[0.05, 0]])[0, 0] == pytest.approx(1)


@pitfall("No smoothing")
def test_no_smoothing_gives_certainty_and_never_nan():
    X, y = [[2, 0], [1, 0], [0, 1], [0, 3]], [0, 0, 1, 1]
    model = mr.NaiveBayes("multinomial", smoothing=0).fit(X, y)
    assert_array_equal(model.predict_proba([[1, 0]]), [[1, 0]])
    ruled_out = [[1, 1], [2, 1], [0, 0]]
    limit = mr.NaiveBayes("multinomial", smoothing=1e-12).fit(X, y).predict_proba(ruled_out)
    assert_allclose(model.predict_proba(ruled_out), limit, atol=1e-8, equal_nan=False)


@pitfall("Singular covariance")
@pytest.mark.parametrize("boundary", ["linear", "quadratic"])
def test_a_column_without_spread_in_the_classes_is_used_and_named(boundary):
    X = pd.DataFrame({"x1": [0, 0, 0, 1, 1, 1], "x2": [1, 2, 3, 1, 2, 3]})
    with pytest.warns(mr.SeparationWarning, match="by 'x1':"):
        model = mr.DiscriminantAnalysis(boundary).fit(X, X.x1)
    assert_array_equal(model.predict(X), X.x1)
    assert model.predict_proba(X).min() > 0


@pitfall("Costs transposed")
def test_costs_are_read_by_truth_and_then_action():
    costs = {"neg": {"neg": 0, "pos": 1}, "pos": {"neg": 4, "pos": 0}}
    assert mr.decide([[0.7, 0.3], [0.9, 0.1]], ["neg", "pos"], costs).tolist() == ["pos", "neg"]
    assert mr.decide([[0.3, 0.7], [0.1, 0.9]], ["pos", "neg"], costs).tolist() == ["pos", "neg"]
    X, y = np.repeat([[0], [1]], 10, axis=0), 2 * (3 * ["pos"] + 7 * ["neg"])
    rule = mr.DecisionRule(mr.LinearClassifier(), costs=costs, calibrate=None).fit(X, y)
    assert rule.predict([[0]]).tolist() == ["pos"]
    assert dict(zip(rule.actions_, rule.expected_costs([[0]])[0])) == pytest.approx({"pos": 0.7, "neg": 1.2})


@pitfall("Tied x")
def test_tied_rows_give_their_means_in_any_order(rng):
    x, y = np.repeat([1.0, 2, 3], 4), np.add.outer([0, 10, 20], [0, 2, 4, 6]).ravel()
    for order in (np.arange(12), rng.permutation(12)):
        model = mr.LocalRegressor(span=0.3).fit(x[order, None], y[order])
        assert_allclose(model.predict([[1], [2], [3], [1.4], [1.5]]), [3, 13, 23, 3, 8])


@pitfall("Sparse oddities")
@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_an_odd_sparse_matrix_gives_the_dense_result_and_is_not_changed(model):
    X, y = problem(model)
    odd = odd_sparse(X)
    before = pickle.dumps([odd.data, odd.indices, odd.indptr])
    assert_allclose(answers(clone(model).fit(odd, y), odd), answers(clone(model).fit(X, y), X), atol=1e-6)
    assert pickle.dumps([odd.data, odd.indices, odd.indptr]) == before


@pitfall("Never out of bag")
@pytest.mark.parametrize("model", [mr.LinearRegressor(), DecisionTreeRegressor(), KNeighborsRegressor(1)])
def test_rows_that_are_never_out_of_bag_are_nan_and_left_out(model):
    X, y = np.arange(10.0)[:, None], 100 + np.arange(10.0)
    bag = mr.BaggedRegressor(model, rounds=3).fit(X, y)
    assert np.isnan(bag.oob_prediction_).any()
    assert_array_equal(np.isnan(bag.oob_prediction_), bag.counts_.all(axis=0))
    assert bag.oob_loss_ == pytest.approx(np.nanmean((bag.oob_prediction_ - y) ** 2))
    assert bag.oob_loss_ < 20


@pitfall("0-1 decomposition")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [mr.LinearClassifier(alpha=0.01), DecisionTreeClassifier()], ids=repr)
def test_the_error_rate_is_bias_plus_net_variance(rng, model, n_classes):
    X = rng.normal(size=(90, 3))
    y = np.array(["ant", "bee", "cat"])[rng.gumbel(X[:, :n_classes]).argmax(axis=1)]
    result = mr.bias_variance(model, X[:60], y[:60], test=(X[60:], y[60:]), rounds=11)
    members = mr.BaggedClassifier(model, rounds=11).fit(X[:60], y[:60]).estimators_  # The same resamples.
    assert_allclose(result.loss, np.mean([member.predict(X[60:]) != y[60:] for member in members]))
    assert_allclose(result.loss, result.bias2_plus_noise + result.variance, rtol=1e-13)


CHOOSERS = [
    mr.LinearRegressor(penalty="lasso", alpha=0.2),
    mr.SubsetRegressor(search="forward", size=3),
    mr.SubsetRegressor(size=3),
]


@pitfall("After selection")
@pytest.mark.parametrize("model", [*CHOOSERS, mr.LinearRegressor(alpha=1.0)], ids=repr)
def test_a_model_that_chose_or_shrank_prints_no_p_values(rng, model):
    model = clone(model).fit(rng.normal(size=(50, 20)), rng.normal(size=50))
    assert model.coef_.any()
    assert np.isnan(model.summary().p).all()


@pitfall("After selection")
@pytest.mark.parametrize("both_routes", ["small"], indirect=True)
@pytest.mark.parametrize("model", CHOOSERS, ids=repr)
def test_on_pure_noise_one_test_in_twenty_rejects(rng, model):
    tables = ((rng.normal(size=(50, 20)), rng.normal(size=50)) for _ in range(250))
    p = np.concatenate([mr.split_inference(model, X, y).summary().p[1:] for X, y in tables])
    assert len(p) > 600
    assert 0.03 < np.mean(p < 0.05) < 0.07
