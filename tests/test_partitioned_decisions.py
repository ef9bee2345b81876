import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import N_ROWS, cut, fit_both, mixed_table, small_sample  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import minrisk as mr
from minrisk.decisions import folding, partitioned_folding

TABLE = mixed_table()
PLAIN = ["a", "b"]
COSTS = {"yes": {"yes": 0, "no": "size"}, "no": {"yes": 1, "no": 0}}


def rule_of(**options):
    classifier = mr.LinearClassifier(columns=mr.Columns(ignore=["size"]))
    return mr.DecisionRule(classifier, costs=COSTS, **options)


@pytest.mark.parametrize("vectors", [{}, {"sample_weight": "weight"}, {"groups": "group"}])
def test_decisions_and_their_evaluation_are_those_in_memory(vectors):
    predictors = [*PLAIN, "size"]
    local, spread = fit_both(rule_of(reject_cost=0.4, calibrate=None), TABLE, "event", predictors, **vectors)
    table = cut(TABLE)
    assert_array_equal(spread.predict(table[predictors]).compute(), local.predict(TABLE[predictors]))
    assert_allclose(spread.expected_costs(table).compute(), local.expected_costs(TABLE), rtol=1e-6)
    expected = local.evaluate(TABLE, TABLE.event, **{k: TABLE[v] for k, v in vectors.items()})
    with mr.count_passes() as passes:
        found = local.evaluate(table, table.event, **{k: table[v] for k, v in vectors.items()})
    assert passes.count == 1
    for name in ("mean_cost", "se", "reject_rate", "confusion", "calibration", "log_loss"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)
    assert_allclose(found.cost_curve().y, expected.cost_curve().y, rtol=0.25)


@pytest.mark.parametrize("priors", [None, [0.8, 0.2]])
def test_the_cap_on_rejections_holds_on_all_rows(priors):
    frozen = FrozenEstimator(LogisticRegression().fit(TABLE[PLAIN], TABLE.event))
    rule = mr.DecisionRule(frozen, max_reject_rate=0.1, calibrate=None, priors=priors)
    local, spread = fit_both(rule, TABLE, "event", PLAIN, sample_weight="weight")
    assert_allclose(spread.threshold_, local.threshold_, rtol=1e-6)
    unlabelled = mr.DecisionRule(frozen, max_reject_rate=0.1).fit(cut(TABLE)[PLAIN], None)
    assert np.mean(unlabelled.predict(TABLE[PLAIN]) == "reject") == pytest.approx(0.1, abs=1 / N_ROWS)


@pytest.mark.parametrize(
    ("enough_rows", "options", "vectors"),
    [
        (10_000, {}, {}),
        (10_000, {"cv": KFold(3), "priors": [0.7, 0.3]}, {}),
        (1000, {}, {"sample_weight": "weight"}),
        (50, {}, {"groups": "group", "sample_weight": "weight"}),
        (200, {}, {"sample_weight": "weight"}),
        (50, {"calibrate": "isotonic"}, {}),
    ],
    ids=["all folds", "a splitter", "two folds", "groups", "one draw", "isotonic"],
)
def test_calibration_holds_out_the_rows_that_it_does_in_memory(monkeypatch, enough_rows, options, vectors):
    monkeypatch.setattr(folding, "ENOUGH_ROWS", enough_rows)
    monkeypatch.setattr(folding, "ENOUGH_OF_A_CLASS", 5)
    rule = mr.DecisionRule(mr.NaiveBayes(), max_reject_rate=0.2, **{"calibrate": "sigmoid"} | options)
    local, spread = fit_both(rule, TABLE, "event", PLAIN, **vectors)
    assert_allclose(spread.predict_proba(TABLE[PLAIN]), local.predict_proba(TABLE[PLAIN]), atol=1e-7)
    assert_allclose(spread.threshold_, local.threshold_, rtol=1e-7)


def test_a_class_of_one_row_is_calibrated_as_in_memory():
    table = TABLE.assign(event=np.where(TABLE.index == 900, "maybe", TABLE.event))
    rule = mr.DecisionRule(mr.DiscriminantAnalysis(), calibrate="temperature")
    local, spread = fit_both(rule, table, "event", PLAIN)
    assert_allclose(spread.predict_proba(table[PLAIN]), local.predict_proba(table[PLAIN]), atol=1e-7)


def test_margins_are_calibrated_on_a_bounded_number_of_scores(monkeypatch):
    monkeypatch.setattr(partitioned_folding, "MOST_SCORES", 2000)
    rule = mr.DecisionRule(mr.SVMClassifier(C=0.1), max_reject_rate=0.2, cv=2)
    local, spread = fit_both(rule, TABLE, "event", PLAIN)
    assert spread.calibration_ == "sigmoid"
    gap = np.abs(spread.predict_proba(TABLE[PLAIN]) - local.predict_proba(TABLE[PLAIN])).max()
    assert 1e-3 < gap < 0.07
    assert 0.1 < np.mean(spread.predict(TABLE[PLAIN]) == "reject") <= 0.2


def test_a_classifier_that_would_load_all_rows_is_refused():
    with pytest.raises(mr.InputError, match=r"LogisticRegression.*needs all rows"):
        mr.DecisionRule(LogisticRegression()).fit(cut(TABLE)[PLAIN], cut(TABLE).event)


def test_auto_chooses_on_a_sample_and_fits_all_rows():
    table = TABLE.assign(amount=TABLE.amount + 2 * np.cos(2 * TABLE.a))
    model = mr.AutoRegressor(candidates=["linear", "additive"], progress=False)
    first, second = (cut(table, edges) for edges in [(0, 100, N_ROWS), (0, 1000, 2000, N_ROWS)])
    loss = model.fit(first[PLAIN], first.amount).verdict_.loss
    assert "s(a" in model.model_.formula
    assert model.fitted_.n_rows == N_ROWS
    assert "sample of 600 rows" in str(model.summary())
    assert model.row_losses(first[PLAIN], first.amount).mean().compute() < 1.1 * TABLE.amount.var()
    assert model.fit(second[PLAIN], second.amount).verdict_.loss == loss


def test_auto_sees_a_class_that_is_too_rare_for_the_sample():
    table = mixed_table(2, 30_000)
    table["event"] = table.a + 0.3 * table.amount > np.quantile(table.a + 0.3 * table.amount, 0.998)
    spread = cut(table, (0, 20_000, 30_000))
    model = mr.AutoClassifier(candidates=["linear"], progress=False).fit(spread[PLAIN], spread.event)
    assert_allclose(model.coef_, mr.LinearClassifier().fit(table[PLAIN], table.event).coef_, rtol=1e-6)
