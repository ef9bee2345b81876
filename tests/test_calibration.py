"""Calibration, priors, and how close a rule comes to the best possible one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import minrisk as mr
from minrisk.assess.validation import cross_validate

COSTS = {0: {0: 0, 1: 1, 2: 3}, 1: {0: 6, 1: 0, 2: 1}, 2: {0: 20, 1: 4, 2: 0}}
CENTRES = np.array([[0, 0], [2, 0.3], [1, 2.2], [-1.5, 1.5]])


def gaussians(rng, n_rows, shares=(0.5, 0.5), copies=1):
    """Rows, classes and true probabilities. Naive Bayes counts each copy of a column as news."""
    y = rng.choice(len(shares), n_rows, p=shares)
    X = CENTRES[y] + rng.normal(size=(n_rows, 2))
    distances = ((X[:, None] - CENTRES[: len(shares)]) ** 2).sum(axis=2)
    return np.tile(X, copies), y, softmax(np.log(shares) - distances / 2, axis=1)


@pytest.mark.parametrize("deployed", [None, (0.2, 0.3, 0.5)])
@pytest.mark.parametrize(
    ("classifier", "copies"), [(mr.LinearClassifier(), 1), (mr.SVMClassifier(C=1), 1), (GaussianNB(), 8)]
)
def test_the_cost_is_within_2_percent_of_the_best_possible_rules(rng, classifier, copies, deployed):
    X, y, _ = gaussians(rng, 5000, (0.6, 0.3, 0.1), copies)
    rule = mr.DecisionRule(classifier, costs=COSTS, reject_cost=0.7, priors=deployed).fit(X, y)
    X, y, truth = gaussians(rng, 50_000, deployed or (0.6, 0.3, 0.1), copies)
    risks = np.c_[truth @ pd.DataFrame(COSTS).T.to_numpy(), np.full(len(y), 0.7)]
    taken = np.array([3 if action == "reject" else action for action in rule.predict(X)])
    best, result = risks.min(axis=1).mean(), rule.evaluate(X, y)
    assert risks[np.arange(len(y)), taken].mean() < 1.02 * best
    assert abs(result.mean_cost - best) < 0.02 * best + 3 * result.se
    assert 0.1 < result.reject_rate < 0.6


@pytest.mark.parametrize("shares", [(0.7, 0.3), (0.5, 0.3, 0.2)])
@pytest.mark.parametrize("method", ["auto", "sigmoid", "temperature", "isotonic"])
def test_probabilities_that_round_to_0_and_1_are_calibrated_from_their_logs(rng, method, shares):
    X, y, _ = gaussians(rng, 3000, shares, copies=60)
    rule = mr.DecisionRule(GaussianNB(), calibrate=method).fit(X, y)
    X, y, truth = gaussians(rng, 5000, shares, copies=60)
    assert (rule.classifier_.predict_proba(X).max(axis=1) == 1).mean() > 0.5
    proba = rule.predict_proba(X)
    assert rule.calibration_ == ("sigmoid" if method == "auto" else method)
    assert proba.min() > 0
    assert log_loss(y, proba) < log_loss(y, truth) * (1.2 if method == "temperature" else 1.04)


def test_the_temperature_minimises_the_held_out_log_loss(rng):
    X, y, _ = gaussians(rng, 4000, (0.3, 0.3, 0.4), copies=2)
    folds, logs = list(KFold(3).split(X)), np.empty((4000, 3))
    for train, test in folds:
        logs[test] = GaussianNB().fit(X[train], y[train]).predict_log_proba(X[test])
    best = minimize_scalar(lambda slope: -log_softmax(slope * logs, axis=1)[np.arange(4000), y].mean()).x
    rule = mr.DecisionRule(GaussianNB(), calibrate="temperature", cv=folds).fit(X, y)
    assert_allclose(
        rule.predict_proba(X), softmax(best * rule.classifier_.predict_log_proba(X), 1), atol=2e-3
    )


@pytest.mark.parametrize(("method", "gap"), [("sigmoid", 0.002), ("isotonic", 0.01)])
def test_calibration_agrees_with_scikit_learns(rng, method, gap):
    (X, y, _), folds = gaussians(rng, 3000), KFold(3)
    peer = CalibratedClassifierCV(RidgeClassifier(), method=method, cv=folds, ensemble=False).fit(X, y)
    rule = mr.DecisionRule(RidgeClassifier(), calibrate=method, cv=folds).fit(X, y)
    assert np.abs(rule.predict_proba(X) - peer.predict_proba(X)).mean() < gap


def test_auto_leaves_good_probabilities_alone(rng):
    for n_rows in (30, 100, 1000, 3000) * 3:
        X, y, _ = gaussians(rng, n_rows)
        rule = mr.DecisionRule(LinearDiscriminantAnalysis()).fit(X, y)
        assert rule.calibration_ == "none"
        assert_array_equal(rule.predict_proba(X), rule.classifier_.predict_proba(X))


@pytest.mark.parametrize(
    "classifier", [DecisionTreeClassifier(random_state=0), KNeighborsClassifier(3), mr.LinearClassifier()]
)
def test_auto_humbles_a_classifier_that_overfits(rng, classifier):
    X, y, _ = gaussians(rng, 2400)
    X = np.c_[X, rng.normal(size=(2400, 60)) / 10]
    rule = mr.DecisionRule(classifier).fit(X[:400], y[:400])
    raw, proba = rule.classifier_.predict_proba(X[400:]), rule.predict_proba(X[400:])
    assert log_loss(y[400:], proba) < 0.95 * log_loss(y[400:], raw)
    assert f"{rule.calibration_.capitalize()} calibration takes" in str(rule.calibrator_)


@pytest.mark.parametrize(
    ("kind", "n_rows", "n_fits"), [(mr.LinearClassifier, 500, 1), (GaussianNB, 60_000, 2)]
)
def test_auto_fits_no_more_folds_than_it_needs(rng, monkeypatch, kind, n_rows, n_fits):
    calls, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *args, **params: calls.append(1) or fit(*args, **params))
    mr.DecisionRule(kind()).fit(*gaussians(rng, n_rows)[:2])
    assert len(calls) == n_fits


def test_a_frozen_classifier_is_not_sharpened_on_its_training_rows(rng):
    (X, y, _), (X_new, y_new, _) = gaussians(rng, 500), gaussians(rng, 2000)
    forest = RandomForestClassifier(20, min_samples_leaf=2, random_state=0).fit(X, y)
    assert mr.DecisionRule(FrozenEstimator(forest)).fit(X, y).calibration_ == "none"
    assert mr.DecisionRule(FrozenEstimator(forest)).fit(X_new, y_new).calibration_ != "none"


def test_groups_stay_together_in_the_folds(rng):
    X, y, _ = gaussians(rng, 200)
    rows = np.arange(200).repeat(6)
    rule = mr.DecisionRule(KNeighborsClassifier(1)).fit(X[rows], y[rows], groups=rows)
    assert rule.predict_proba(X).max() < 0.9


@pytest.mark.parametrize("method", ["auto", "temperature", "isotonic"])
def test_weights_equal_repeated_rows_and_zero_weights_deleted_ones(rng, method):
    (X, y, _), counts = gaussians(rng, 300, (0.4, 0.3, 0.3), copies=4), rng.integers(4, size=300)
    rows, fold = np.arange(300).repeat(counts), np.arange(300) % 3

    def fitted(rows, **params):
        folds = [(np.flatnonzero(fold[rows] != k), np.flatnonzero(fold[rows] == k)) for k in range(3)]
        rule = mr.DecisionRule(
            GaussianNB(var_smoothing=0), calibrate=method, cv=folds, priors=[0.1, 0.1, 0.8]
        )
        return rule.fit(X[rows], y[rows], **params).predict_proba(X)

    assert_allclose(fitted(np.arange(300), sample_weight=counts), fitted(rows), atol=1e-4)


@pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")
@pytest.mark.parametrize("cv", [5, KFold(3), KFold(2)])
@pytest.mark.parametrize("method", ["auto", "sigmoid", "temperature", "isotonic"])
@pytest.mark.parametrize("classifier", [mr.LinearClassifier(), GaussianNB(), SVC(kernel="linear")])
def test_a_class_missing_from_a_fold(classifier, method, cv):
    X, y = np.r_[0:4, 10:14, 20:24][:, None], np.arange(3).repeat(4)
    rule = mr.DecisionRule(classifier, calibrate=method, cv=cv).fit(X, y)
    assert rule.predict([[1], [11], [21]]).tolist() == [0, 1, 2]
    assert 0 < rule.predict_proba([[1]])[0, 0] <= 1


def test_noise_never_reverses_the_ranking(rng):
    for _ in range(10):
        X, y = rng.normal(size=(40, 1)), np.arange(40) % 2
        rule = mr.DecisionRule(RidgeClassifier()).fit(X, y)
        assert (
            np.diff(rule.predict_proba(X)[np.argsort(rule.classifier_.decision_function(X)), 1]) >= 0
        ).all()


def test_pipelines_take_weights_raw_text_and_levels_that_a_fold_lacks(rng):
    X, y, _ = gaussians(rng, 200)
    weights, pipeline = rng.uniform(size=200), make_pipeline(StandardScaler(), LogisticRegression(C=10))
    rule = mr.DecisionRule(pipeline, calibrate=None).fit(X, y, weights)
    named = {f"{name}__sample_weight": weights for name in pipeline.named_steps}
    assert_allclose(rule.predict_proba(X), pipeline.fit(X, y, **named).predict_proba(X))
    texts = [f"{'up' if x > 1 else 'down'} " * 9 for x in X[:, 0]]
    rule = mr.DecisionRule(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, y)
    assert rule.predict_proba(["up " * 9])[0, 1] == pytest.approx(y[X[:, 0] > 1].mean(), abs=0.05)
    frame = pd.DataFrame({"x": X[:, 0], "id": np.arange(200) // 2 % 99})
    encoder = make_column_transformer((OneHotEncoder(), ["id"]), remainder="passthrough")
    rule = mr.DecisionRule(make_pipeline(encoder, LogisticRegression())).fit(frame, y)
    assert "no fold could be fitted (Found unknown categories" in str(rule.calibrator_)


def test_a_precomputed_kernel_and_scores_by_pair_of_classes(rng):
    X, y, truth = gaussians(rng, 400, (0.25,) * 4)
    direct = mr.DecisionRule(SVC(kernel="linear", decision_function_shape="ovo")).fit(X, y)
    gram = mr.DecisionRule(SVC(kernel="precomputed", decision_function_shape="ovo")).fit(X @ X.T, y)
    assert_allclose(gram.predict_proba(X @ X.T), direct.predict_proba(X), atol=0.01)
    assert np.abs(direct.predict_proba(X) - truth).mean() < 0.04


def test_new_priors_equal_a_generative_models_own(rng):
    X, y, _ = gaussians(rng, 300, (0.6, 0.3, 0.1))
    wanted = GaussianNB(priors=[0.2, 0.1, 0.7]).fit(X, y).predict_proba(X)
    for own in (None, [0.1, 0.8, 0.1]):
        rule = mr.DecisionRule(GaussianNB(priors=own), calibrate=None).fit(X, y)
        moved = rule.with_priors({2: 0.7, 0: 0.2, 1: 0.1})
        assert (moved.classifier_, rule.priors) == (rule.classifier_, None)
        for same in (
            moved,
            clone(moved).fit(X, y),
            rule.set_params(priors=pd.Series({2: 0.7, 0: 0.2, 1: 0.1})),
        ):
            assert_allclose(same.predict_proba(X), wanted)


def test_calibration_keeps_the_priors_that_a_classifier_was_given(rng):
    X, y, _ = gaussians(rng, 4000, copies=5)
    rule = mr.DecisionRule(GaussianNB(priors=[0.9, 0.1])).fit(X, y)
    X, _, truth = gaussians(rng, 1000, (0.9, 0.1), copies=5)
    assert np.abs(rule.predict_proba(X) - truth).mean() < 0.015


def test_a_prior_of_0_rules_out_a_class_that_seemed_certain(rng):
    rule = mr.DecisionRule(GaussianNB(), priors=[1, 0], calibrate=None).fit(
        *gaussians(rng, 99, copies=500)[:2]
    )
    assert_array_equal(rule.predict_proba(np.tile([5.0, 0], (1, 500))), [[1, 0]])


def test_estimated_priors_are_the_fixed_point_of_em_and_near_the_truth(rng):
    rule = mr.DecisionRule(GaussianNB()).fit(*gaussians(rng, 6000, (0.6, 0.3, 0.1), copies=4)[:2])
    X = gaussians(rng, 6000, (0.1, 0.3, 0.6), copies=4)[0]
    estimate, proba, shares = rule.estimate_priors(X), rule.predict_proba(X), rule.priors_
    for _ in range(200):
        posterior = proba * shares / rule.priors_
        shares = (posterior / posterior.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(list(estimate.values()), shares, atol=2e-3)
    assert_allclose(shares, [0.1, 0.3, 0.6], atol=0.035)
    assert rule.with_priors(estimate).estimate_priors(X) == estimate
    with pytest.warns(mr.MinriskWarning, match="say little"):
        assert min(rule.estimate_priors(X[:2]).values()) > 0


def test_validation_and_the_cap_on_rejections_are_for_rows_of_the_new_priors(rng):
    rule = mr.DecisionRule(mr.LinearClassifier(), costs=COSTS, max_reject_rate=0.2, priors=[0.9, 0.05, 0.05])
    X, y, _ = gaussians(rng, 6000, (0.3, 0.3, 0.4))
    later = rule.fit(X, y).evaluate(*gaussians(rng, 40_000, rule.priors)[:2])
    held_out = cross_validate(rule, X, y)
    assert later.reject_rate == pytest.approx(0.2, abs=0.02)
    assert held_out.cost.model.mean == pytest.approx(later.mean_cost, rel=0.12)
    assert held_out.loss.model.mean == pytest.approx(later.log_loss, rel=0.08)
    assert held_out.loss.constant.mean == pytest.approx(-np.log(rule.priors) @ rule.priors)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calibrate": "platt"}, "calibrate must be one of"),
        ({"calibrate": None, "classifier": SVC()}, "no probabilities without calibration"),
        ({"priors": [0.5, 0.6]}, "sum to 1.1"),
        ({"priors": [1.5, -0.5]}, "0 or more"),
        ({"priors": [1]}, "for each of"),
        ({"priors": {0: 1}}, "lacks the class '1'"),
        ({"priors": {"no": 0.5, 1: 0.5}}, "unknown class 'no'"),
        ({"priors": {0: 0.5, "0": 0.2, 1: 0.5}}, "names 0 twice"),
        ({"classifier": KNeighborsClassifier()}, "takes no sample_weight"),
        ({"cv": 1}, "at least 2"),
    ],
)
def test_faults_are_named(rng, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.DecisionRule(**{"classifier": GaussianNB(), **options}).fit(*gaussians(rng, 50)[:2], np.ones(50))


@pytest.mark.parametrize("method", [None, "temperature", "auto"])
@pytest.mark.parametrize(
    "classifier", [mr.NaiveBayes(), make_pipeline(StandardScaler(), GaussianNB()), mr.LinearClassifier()]
)
def test_new_priors_replace_a_frozen_classifiers_own_not_those_of_the_rows(rng, classifier, method):
    frozen = FrozenEstimator(classifier.fit(*gaussians(rng, 4000, (0.85, 0.15))[:2]))
    rule = mr.DecisionRule(frozen, priors=[0.3, 0.7], calibrate=method).fit(*gaussians(rng, 2000)[:2])
    X, _, best = gaussians(rng, 500, (0.3, 0.7))
    # A temperature that is learnt under other shares is too high, which no priors undo.
    assert np.abs(rule.predict_proba(X) - best).mean() < (0.1 if method == "temperature" else 0.03)


@pytest.mark.parametrize("method", [None, "temperature", "auto"])
@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(class_weight="balanced"),
        mr.BaggedClassifier(mr.DiscriminantAnalysis(priors=[0.2, 0.3, 0.5]), rounds=3),
    ],
)
def test_new_priors_allow_for_a_classifier_that_reweights_its_classes(rng, classifier, method):
    rule = mr.DecisionRule(classifier, priors=[0.3, 0.6, 0.1], calibrate=method)
    rule.fit(*gaussians(rng, 3000, (0.7, 0.2, 0.1))[:2])
    X, _, best = gaussians(rng, 500, (0.3, 0.6, 0.1))
    assert np.abs(rule.predict_proba(X) - best).mean() < 0.03


@pytest.mark.parametrize("priors", [[0.33] * 3, {"0": 0.33, 1.0: 0.33, 2: 0.33}])
def test_rules_and_generative_models_read_priors_alike(rng, priors):
    X, y, _ = gaussians(rng, 200, (0.6, 0.3, 0.1))
    pipeline = make_pipeline(StandardScaler(), mr.DiscriminantAnalysis(priors=priors)).fit(X, y)
    assert_allclose(mr.DecisionRule(mr.NaiveBayes(priors=priors)).fit(X, y).priors_, 1 / 3)
    adopted = mr.DecisionRule(pipeline, priors=priors).adopt(pipeline)
    assert_allclose(adopted.predict_proba(X), pipeline.predict_proba(X))
