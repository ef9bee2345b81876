import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minrisk as mr
from minrisk.decisions.reasons import pushes_towards, strongest

COSTS = {
    0: {0: 0, 1: 1, 2: 2, "test": 0.7},
    1: {0: 5, 1: 0, 2: 1, "test": 0.8},
    2: {0: 9, 1: 3, 2: 0, "test": 1},
}


def blobs(rng, n_rows=400, n_classes=3):
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(size=(n_rows, 3)) + 1.3 * np.eye(3)[y], y


def test_expected_costs_and_decisions_follow_from_the_probabilities(rng):
    X, y = blobs(rng)
    rule = mr.DecisionRule(LogisticRegression(), costs=COSTS, reject_cost=0.75).fit(X, y)
    proba = LogisticRegression().fit(X, y).predict_proba(X)
    expected = [[sum(row[k] * COSTS[k][action] for k in COSTS) for action in rule.actions_] for row in proba]
    assert rule.actions_.tolist() == [0, 1, 2, "test"]
    assert_allclose(rule.expected_costs(X), expected)
    wanted = ["reject" if min(row) > 0.75 else rule.actions_[np.argmin(row)] for row in expected]
    assert rule.predict(X).tolist() == wanted
    assert {0, 2, "reject"} <= set(wanted)


def test_min_probability_rejects_the_unsure_rows(rng):
    X, y = blobs(rng)
    rule = mr.DecisionRule(LogisticRegression(), min_probability=0.7, reject_label=-1).fit(X, y)
    assert_array_equal(rule.predict(X) == -1, rule.predict_proba(X).max(axis=1) < 0.7)


@pytest.mark.parametrize("share", [0, 0.001, 0.29, 0.9])
def test_max_reject_rate_rejects_the_costliest_rows_whatever_the_batch(rng, share):
    X, y = blobs(rng, 100)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    rule = mr.DecisionRule(frozen, costs=COSTS, max_reject_rate=share).fit(X, y)
    costliest = np.argsort(-rule.expected_costs(X).min(axis=1))[: round(100 * share)]
    assert set(np.flatnonzero(rule.predict(X) == "reject")) == set(costliest)
    assert [rule.predict(row[None])[0] for row in X] == rule.predict(X).tolist()


def test_max_reject_rate_caps_other_reasons_to_reject(rng):
    X, y = blobs(rng)

    def rejected(**options):
        return mr.DecisionRule(LogisticRegression(), **options).fit(X, y).predict(X) == "reject"

    uncapped, capped = rejected(reject_cost=0.2), rejected(reject_cost=0.2, max_reject_rate=0.1)
    assert uncapped.mean() > 0.3
    assert 0.06 < capped.mean() <= 0.1
    assert not (capped & ~uncapped).any()
    assert_array_equal(rejected(reject_cost=0.2, max_reject_rate=0.95), uncapped)


def test_max_reject_rate_holds_on_new_rows_for_a_classifier_that_overfits(rng):
    forest = RandomForestClassifier(25, random_state=0)
    rule = mr.DecisionRule(forest, max_reject_rate=0.2).fit(*blobs(rng, 600))
    assert 0.1 < rule.evaluate(*blobs(rng, 3000)).reject_rate < 0.25


def test_weights_count_as_repeated_rows_in_the_threshold(rng):
    X, y = blobs(rng, 80)
    counts = rng.integers(4, size=80)
    rule = mr.DecisionRule(FrozenEstimator(LogisticRegression().fit(X, y)), max_reject_rate=0.3)
    repeated = clone(rule).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert rule.fit(X, y, sample_weight=counts).threshold_ == pytest.approx(repeated.threshold_)


def test_fit_clones_the_classifier_unless_it_is_frozen(rng):
    (X, y), other = blobs(rng), blobs(rng, 30)
    fitted = LogisticRegression().fit(X, y)
    before = fitted.predict_proba(X)
    assert_array_equal(mr.DecisionRule(FrozenEstimator(fitted)).fit(*other).predict_proba(X), before)
    assert not np.allclose(mr.DecisionRule(fitted).fit(*other).predict_proba(X), before)
    assert_array_equal(fitted.predict_proba(X), before)


def test_pickle_and_adopt_keep_every_decision(rng):
    X, y = blobs(rng)
    rule = mr.DecisionRule(LogisticRegression(), costs=COSTS, max_reject_rate=0.2).fit(X, y)
    rebuilt = mr.DecisionRule(**rule.get_params(deep=False)).adopt(rule.classifier_, rule.threshold_)
    for copy in (rebuilt, pickle.loads(pickle.dumps(rule))):
        assert_array_equal(copy.predict(X), rule.predict(X))
    with pytest.raises(NotFittedError):
        clone(rule).predict(X)


def test_fit_parameters_reach_a_pipelines_step(rng):
    X, y = blobs(rng)
    params = {"logisticregression__sample_weight": rng.uniform(size=len(y))}
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    rule = mr.DecisionRule(pipeline, max_reject_rate=0.1).fit(X, y, groups=np.arange(len(y)) // 4, **params)
    assert_allclose(rule.predict_proba(X), pipeline.fit(X, y, **params).predict_proba(X))


def test_offsets_reach_the_classifier(rng):
    (X, y), offset = blobs(rng, n_classes=2), rng.normal(size=400)
    rule = mr.DecisionRule(mr.LinearClassifier(), max_reject_rate=0.1, calibrate=None)
    rule.fit(X, y, offset=offset)
    direct = mr.LinearClassifier().fit(X, y, offset=offset)
    assert_allclose(rule.predict_proba(X, offset=offset), direct.predict_proba(X, offset=offset))
    assert 0.05 < rule.evaluate(X, y, offset=offset).reject_rate <= 0.1


@pytest.mark.parametrize("reject_cost", [None, "fee"])
def test_evaluation_matches_a_tally_by_hand(rng, reject_cost):
    X, y = blobs(rng, n_classes=2)
    X = pd.DataFrame(X, columns=list("abc")).assign(amount=rng.uniform(1, 9, 400), fee=rng.uniform(size=400))
    costs, weights = {0: {0: 0, 1: 1}, 1: {0: "amount", 1: -0.5}}, rng.uniform(size=400)
    rule = mr.DecisionRule(LogisticRegression(), costs=costs, reject_cost=reject_cost, min_probability=0.7)
    result = rule.fit(X, y).evaluate(X, y, sample_weight=weights)
    paid, confusion = [], np.zeros((2, 3))
    for i, decision in enumerate(rule.predict(X)):
        confusion[y[i], result.decisions.tolist().index(decision)] += weights[i]
        cost = reject_cost if decision == "reject" else costs[y[i]][decision]
        if cost is not None:
            paid.append((X[cost][i] if isinstance(cost, str) else cost, weights[i]))
    assert result.mean_cost == pytest.approx(sum(c * w for c, w in paid) / sum(w for _, w in paid))
    assert_allclose(result.confusion, confusion)
    assert result.reject_rate == pytest.approx(confusion[:, 2].sum() / weights.sum())


def test_repeating_rows_within_groups_adds_no_certainty(rng):
    X, y = blobs(rng)
    rule = mr.DecisionRule(LogisticRegression(), costs=COSTS).fit(X, y)
    repeated = rule.evaluate(X.repeat(5, axis=0), y.repeat(5), groups=np.arange(400).repeat(5).astype(str))
    assert repeated.se == pytest.approx(rule.evaluate(X, y).se)


def test_a_search_finds_the_cheaper_rule(rng):
    rule = mr.DecisionRule(LogisticRegression(), costs=COSTS)
    search = GridSearchCV(rule, {"classifier__C": [1e-6, 1]}, cv=3).fit(*blobs(rng))
    assert search.best_params_ == {"classifier__C": 1}


def test_the_plot_shows_every_count_and_takes_labels_as_text(rng):
    from matplotlib.figure import Figure

    X, y = blobs(rng, n_classes=2)
    y = np.array([r"$\bad{$", "ok"])[y]
    result = mr.DecisionRule(LogisticRegression(), reject_cost=0.3).fit(X, y).evaluate(X, y)
    figure = result.plot(Figure())
    figure.draw_without_rendering()
    assert [int(text.get_text()) for text in figure.axes[0].texts] == result.confusion.ravel().tolist()
    assert [bool(ax.lines) for ax in figure.axes] == [False, True, True, True]


def test_the_curves_match_a_loop_over_the_thresholds(rng):
    (X, y), weights = blobs(rng, n_classes=2), rng.uniform(size=400)
    X, costs = np.c_[X, rng.uniform(1, 9, 400)], {0: {"lend": -1, "deny": 0}, 1: {"lend": "x3", "deny": 0}}
    rule = mr.DecisionRule(LogisticRegression(), costs=costs).fit(X, y)
    result, p = rule.evaluate(X, y, weights), rule.predict_proba(X)[:, 1]
    for threshold, cost in np.transpose(result.cost_curve())[::20]:
        assert cost == pytest.approx(np.average((p <= threshold) * np.where(y, X[:, 3], -1), weights=weights))
    order = np.argsort(np.abs(p - 0.5))
    for share, error in np.transpose(result.rejection_curve())[::20]:
        kept = order[np.cumsum(weights[order]) > share * weights.sum() + 1e-9]
        assert error == pytest.approx(np.average((p[kept] > 0.5) != y[kept], weights=weights[kept]))


def test_the_calibration_error_is_the_gap_between_probability_and_frequency():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.arange(200) % 100 < np.repeat([25, 75], 100)
    rule = mr.DecisionRule(mr.LinearClassifier()).fit(X, y)
    assert rule.evaluate(X, y).calibration == pytest.approx(0, abs=1e-9)
    later = rule.evaluate(X, np.arange(200) % 100 < np.repeat([35, 45], 100))
    assert later.calibration == pytest.approx((0.1 + 0.3) / 2)
    assert_allclose(later.reliability.frequency[1][later.reliability.rows[1] > 0], [0.35, 0.45])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classifier": mr.LinearRegressor()}, "has no predict_proba"),
        ({"min_probability": 70}, "from 0 to 1"),
        ({"max_reject_rate": 1}, "below 1"),
        ({"min_probability": 0.5, "reject_label": 2}, "is a class or an action"),
        ({"costs": {str(k): row for k, row in COSTS.items()}}, "unknown class '0'. The classes are 0, 1, 2"),
        ({"reject_cost": "fee"}, "column 'fee'"),
    ],
)
def test_faults_are_named_at_fit(rng, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.DecisionRule(**{"classifier": LogisticRegression(), **options}).fit(*blobs(rng))


def test_evaluating_an_unknown_class_is_an_error(rng):
    rule = mr.DecisionRule(LogisticRegression()).fit(*blobs(rng, n_classes=2))
    with pytest.raises(mr.InputError, match="target holds '2'"):
        rule.evaluate(*blobs(rng))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_main_reason_raises_the_margin_of_the_decision(rng, n_classes):
    X, y = blobs(rng, n_classes=n_classes)
    rule = mr.DecisionRule(LogisticRegression()).fit(X, y)
    coef, proba = rule.classifier_.coef_, rule.predict_proba(X)
    parts = X * coef[0] if n_classes == 2 else X[:, None, :] * coef
    chosen, _ = rule.choose(proba)
    pushes = pushes_towards(chosen, proba, parts, rule.cost_table_, X)
    rows, main, runner_up = np.arange(len(y)), strongest(pushes, 1)[:, 0], np.argsort(proba)[:, -2]
    without = X.copy()
    without[rows, main] = 0
    before, after = (
        np.log(p[rows, chosen] / p[rows, runner_up]) for p in (proba, rule.predict_proba(without))
    )
    assert_allclose((before - after)[main >= 0], pushes.max(axis=1)[main >= 0], atol=1e-9)
