import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import minrisk as mr
from minrisk.decisions.costs import CostTable
from minrisk.decisions.estimate import estimate_mean

MISS_COSTS_4 = {"neg": {"neg": 0, "pos": 1}, "pos": {"neg": 4, "pos": 0}}


@pytest.mark.parametrize("n_classes", [1, 2, 3, 7])
@pytest.mark.parametrize("reject_cost", [None, 1.5])
def test_decisions_match_a_search_over_actions(rng, n_classes, reject_cost):
    classes, actions = list(range(n_classes)), [*range(n_classes), "refer", "wait"]
    costs = {truth: {action: rng.uniform(-1, 6) for action in actions} for truth in classes}
    proba = rng.dirichlet(np.full(n_classes, 0.5), 300)
    wanted = []
    for row in proba:
        expected = {action: sum(p * costs[k][action] for k, p in enumerate(row)) for action in actions}
        if reject_cost is not None:
            expected["reject"] = reject_cost
        wanted.append(min(expected, key=expected.get))
    assert mr.decide(proba, classes, costs, reject_cost).tolist() == wanted


def test_without_costs_the_likeliest_class_wins_even_by_a_hair(rng):
    proba = rng.dirichlet(np.ones(6), 2000)
    proba[:, 4] = np.nextafter(proba[:, 1], rng.integers(2, size=2000))
    proba /= proba.sum(axis=1, keepdims=True)
    assert_array_equal(mr.decide(proba, np.arange(6)), proba.argmax(axis=1))


def test_integer_labels_stay_integers_beside_reject():
    decisions = mr.decide([[0.9, 0.1], [0.5, 0.5], [0, 1]], np.array([0, 1]), reject_cost=0.2)
    assert decisions.tolist() == [0, "reject", 1]
    assert mr.decide([[0.5, 0.5]], [0, 1], reject_cost=0.2, reject_label=-1).dtype.kind == "i"
    assert mr.decide([[0.5, 0.5]], ["a", "b"], reject_cost=0.2).tolist() == ["reject"]


def test_ties_do_not_depend_on_the_order_of_the_costs_and_are_not_rejected():
    forwards = {"a": {"x": 0, "y": 1}, "b": {"x": 1, "y": 0}}
    backwards = {"b": {"y": 0, "x": 1}, "a": {"y": 1, "x": 0}}
    for costs in (forwards, backwards):
        assert mr.decide([[0.5, 0.5]], ["a", "b"], costs, reject_cost=0.5).tolist() == ["x"]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda v: pd.DataFrame({"amount": v}), "amount"),
        (lambda v: pl.DataFrame({"amount": v}), "amount"),
        (lambda v: np.column_stack([v * 0, v]), "x1"),
        (lambda v: sparse.coo_array(np.column_stack([v * 0, v])), "x1"),
    ],
)
def test_a_cost_may_name_a_column(make, name):
    costs = {"bad": {"lend": name, "refuse": 0}, "good": {"lend": 0, "refuse": 10}}
    X, proba = make(np.array([50.0, 200.0])), [[0.1, 0.9]] * 2
    assert mr.decide(proba, ["bad", "good"], costs, X=X).tolist() == ["lend", "refuse"]


def test_no_rows_give_no_decisions():
    assert mr.decide(np.empty((0, 2)), ["neg", "pos"], MISS_COSTS_4, 1).shape == (0,)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"costs": [[0, 1], [4, 0]]}, "mapping of mappings"),
        ({"costs": {**MISS_COSTS_4, "maybe": {"neg": 1, "pos": 1}}}, "unknown class 'maybe'"),
        ({"costs": {"neg": MISS_COSTS_4["neg"]}}, "when the truth is 'pos'"),
        ({"costs": {**MISS_COSTS_4, "pos": {"neg": 4}}}, "lack the action 'pos' when the truth is 'pos'"),
        ({"costs": {**MISS_COSTS_4, "pos": {"neg": np.inf, "pos": 0}}}, "finite number"),
        ({"costs": {**MISS_COSTS_4, "pos": {"neg": "amount", "pos": 0}}}, "column 'amount'"),
        ({"reject_cost": np.nan}, "reject_cost must be a finite"),
        ({"reject_cost": 1, "reject_label": "pos"}, "is a class or an action"),
        ({"classes": ["neg", "neg"]}, "each class once"),
        ({"proba": [0.3, 0.7]}, "shape"),
        ({"proba": [[0.3, 0.3]]}, "sum to 1"),
        ({"proba": [[np.nan, 1]]}, "negative or missing"),
        ({"proba": [[-0.5, 1.5]]}, "negative or missing"),
    ],
)
def test_faults_are_named(changes, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.decide(**{"proba": [[0.5, 0.5]], "classes": ["neg", "pos"], "costs": MISS_COSTS_4, **changes})


def test_the_decision_turns_at_the_break_even_probability():
    costs = {"a": {"x": 3, "y": -1}, "b": {"x": 0, "y": 7}}
    action, p = CostTable.build(["a", "b"], costs).break_even()
    around = [[1 - q, q] for q in (p - 1e-9, p + 1e-9)]
    assert (action, mr.decide(around, ["a", "b"], costs).tolist()) == (0, ["y", "x"])


def test_standard_errors_match_a_regression_on_a_constant(rng):
    import statsmodels.api as sm

    values, weights, groups = rng.normal(size=90), rng.uniform(0.1, 3, 90), rng.integers(12, size=90)
    model = sm.WLS(values, np.ones(90), weights)
    for fit, by in [
        (model.fit(cov_type="HC1"), None),
        (model.fit("pinv", "cluster", {"groups": groups}), groups),
    ]:
        assert estimate_mean(values, weights, by) == pytest.approx((fit.params[0], fit.bse[0]))


def test_a_zero_weight_deletes_its_row_and_its_group(rng):
    values, groups = rng.normal(size=20), np.arange(20) // 2
    weights = (groups < 7).astype(float)
    assert estimate_mean(values, weights, groups) == pytest.approx(
        estimate_mean(values[:14], None, groups[:14])
    )
