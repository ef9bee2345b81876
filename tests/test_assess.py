import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

import minrisk as mr
from minrisk.assess.validation import assess_fitted, cross_validate

COSTS = {0: {0: 0, 1: 1}, 1: {0: 4, 1: 0}}


def two_classes(rng, n_rows=300):
    X = rng.normal(size=(n_rows, 2))
    return X, (rng.logistic(size=n_rows) < 1.5 * X[:, 0] - 1).astype(int)


def test_regression_losses_match_a_loop_over_the_folds(rng):
    X, weights, offset = rng.normal(size=(120, 3)), rng.uniform(0.2, 2, 120), rng.normal(size=120)
    y, folds = X[:, 0] + offset + rng.normal(size=120), list(KFold(4).split(X))
    model, constant = np.empty(120), np.empty(120)
    for train, test in folds:
        rest = y - offset
        model[test] = rest[test] - LinearRegression().fit(X[train], rest[train], weights[train]).predict(
            X[test]
        )
        constant[test] = rest[test] - np.average(rest[train], weights=weights[train])
    result = cross_validate(mr.LinearRegressor(), X, y, cv=folds, sample_weight=weights, offset=offset)
    assert result.loss.model.mean == pytest.approx(np.average(model**2, weights=weights))
    assert result.loss.constant.mean == pytest.approx(np.average(constant**2, weights=weights))
    assert (result.loss_name, result.cost) == ("squared error", None)


def test_costs_match_a_loop_over_the_folds(rng):
    X, y = two_classes(rng)
    folds, matrix = list(KFold(5).split(X)), np.array([[0, 1], [4, 0]])
    cheapest, likeliest, constant = np.empty((3, len(y)))
    for train, test in folds:
        p = LogisticRegression(C=np.inf, tol=1e-10).fit(X[train], y[train]).predict_proba(X[test])[:, 1]
        cheapest[test] = matrix[y[test], (p > 0.2).astype(int)]
        likeliest[test] = matrix[y[test], (p > 0.5).astype(int)]
        constant[test] = matrix[y[test], int(y[train].mean() > 0.2)]
    result = cross_validate(mr.DecisionRule(mr.LinearClassifier(), costs=COSTS), X, y, cv=folds)
    assert result.cost.model == pytest.approx((cheapest.mean(), cheapest.std(ddof=1) / len(y) ** 0.5))
    assert result.cost.gain.se == pytest.approx((constant - cheapest).std(ddof=1) / len(y) ** 0.5)
    assert result.likeliest.mean_cost == pytest.approx(likeliest.mean())
    assert (result.cost.constant.mean, result.constant_action) == (pytest.approx(constant.mean()), 1)


def test_the_best_constant_may_be_to_reject(rng):
    rule = mr.DecisionRule(mr.LinearClassifier(), costs=COSTS, reject_cost=0.3)
    result = cross_validate(rule, *two_classes(rng))
    assert (result.constant_action, result.cost.constant.mean) == ("reject", pytest.approx(0.3))


def test_zero_weights_equal_deleting_the_rows(rng):
    (X, y), kept = two_classes(rng), rng.random(300) < 0.7
    weighted = cross_validate(mr.LinearClassifier(), X, y, sample_weight=kept.astype(float))
    assert weighted.loss.model == pytest.approx(
        cross_validate(mr.LinearClassifier(), X[kept], y[kept]).loss.model
    )


def test_a_class_that_a_fold_lacks_is_still_priced(rng):
    X, y = two_classes(rng, 60)
    y[0] = 2
    costs = {truth: dict.fromkeys((0, 1), 100 if truth == 2 else 0) for truth in (0, 1, 2)}
    result = cross_validate(mr.DecisionRule(mr.LinearClassifier(), costs=costs), X, y)
    assert (result.n_rows, result.likeliest) == (60, None)
    assert result.cost.model.mean == pytest.approx(100 / 60)


def test_forward_folds_do_not_see_the_future(rng):
    time = rng.permutation(240)
    X, y = (time[:, None] - 120.0) ** 3, time + rng.normal(size=240)
    forwards = cross_validate(mr.LinearRegressor(), X, y, time=time)
    errors = [y[time // 40 == k] - y[time // 40 < k].mean() for k in range(1, 6)]
    assert forwards.n_rows == 200
    assert forwards.loss.constant.mean == pytest.approx(np.mean(np.square(errors)))


def test_a_fold_that_cannot_be_fitted_is_reported_once(rng):
    X, y = two_classes(rng, 120)
    y[:40] = 0
    with pytest.warns(mr.MinriskWarning, match="2 of 5 folds could not be fitted") as caught:
        result = cross_validate(mr.LinearClassifier(), X, y, time=np.arange(120))
    assert (len(caught), result.n_folds, result.n_rows) == (1, 3, 60)


def test_a_fitted_rule_is_assessed_as_it_evaluates_itself(rng):
    rule = mr.DecisionRule(mr.LinearClassifier(), costs=COSTS, min_probability=0.6).fit(*two_classes(rng))
    X, y = two_classes(rng)
    result, own = assess_fitted(rule, X, y), rule.evaluate(X, y)
    assert result.cost.model == pytest.approx((own.mean_cost, own.se))
    assert result.loss.model.mean == pytest.approx(-np.log(rule.predict_proba(X)[np.arange(300), y]).mean())
    assert assess_fitted(rule, X[y == 1], y[y == 1]).loss.constant.mean == 0


def test_any_classifier_is_assessed_by_its_own_log_loss(rng):
    (X, y), folds = two_classes(rng), KFold(3)
    own = cross_validate(mr.LinearClassifier(), X, y, cv=folds)
    foreign = cross_validate(LogisticRegression(C=np.inf, tol=1e-10), X, y, cv=folds)
    assert foreign.loss.model == pytest.approx(own.loss.model)
    assert foreign.loss.constant == pytest.approx(own.loss.constant)
