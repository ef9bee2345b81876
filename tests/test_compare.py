"""`compare` against scikit-learn's cross-validation on the same folds."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import sem
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from synthetic import correlated, mixed_frame, target
from test_bagging import Spy

import minrisk as mr

FOLDS = KFold(4)
COSTS = {"no": {"no": 0, "yes": 1, "ask": 0.6}, "yes": {"no": 4, "yes": 0, "ask": 0.6}}


@pytest.fixture
def labelled(rng):
    X = correlated(rng, 160, 3)
    return X, np.array(["no", "yes"])[target(rng, "logistic", X)]


def test_losses_and_paired_errors_are_those_of_the_held_out_rows(rng):
    X = correlated(rng, 120, 4)
    y, models = target(rng, "squared", X), {"near": KNeighborsRegressor(2), "line": mr.LinearRegressor()}
    result = mr.compare(models, X, y, cv=FOLDS)
    near, line = [(cross_val_predict(model, X, y, cv=FOLDS) - y) ** 2 for model in models.values()]
    assert_allclose(result.row_losses, [near, line])
    assert (result.best, result.loss_name, result.cost) == ("line", "squared error", None)
    assert_allclose(result.loss_se, [sem(near), sem(line)])
    assert_allclose([result.loss_gap, result.loss_gap_se], [[np.mean(near - line), 0], [sem(near - line), 0]])
    assert_allclose(result.difference("line", "near"), [np.mean(line - near), sem(near - line)])
    assert (result.seconds > 0).all()


def test_a_model_need_not_have_predict_before_it_is_fitted(rng):
    X = correlated(rng, 60, 2)
    y, stack = target(rng, "squared", X), StackingRegressor([("ridge", Ridge())], cv=2)
    expected = (np.hstack([clone(stack).fit(X[a], y[a]).predict(X[b]) for a, b in FOLDS.split(X)]) - y) ** 2
    assert_allclose(mr.compare({"stack": stack}, X, y, cv=FOLDS).row_losses[0], expected)


def test_decisions_are_priced_by_truth_and_action(labelled):
    X, y = labelled
    models = {"logistic": mr.LinearClassifier(), "bayes": GaussianNB()}
    result = mr.compare(models, X, y, COSTS, FOLDS, reject_cost=0.55)
    for k, model in enumerate(models.values()):
        proba = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
        actions = mr.decide(proba, ["no", "yes"], COSTS, 0.55)
        assert_allclose(result.row_costs[k], [COSTS[t].get(a, 0.55) for t, a in zip(y, actions)])
        assert result.loss[k] == pytest.approx(log_loss(y, proba))
    assert result.best == result.names[result.cost.argmin()]


def test_a_rule_decides_by_its_own_costs_which_judge_the_others(labelled):
    X, y = labelled
    rule, plain = mr.DecisionRule(mr.LinearClassifier(), costs=COSTS), mr.LinearClassifier()
    assert_array_equal(*mr.compare({"rule": rule, "plain": plain}, X, y).row_costs)
    other = COSTS | {"yes": {"no": 1, "yes": 0, "ask": 9}}
    result = mr.compare({"rule": rule}, X, y, other, FOLDS)
    actions = np.concatenate([rule.fit(X[a], y[a]).predict(X[b]) for a, b in FOLDS.split(X)])
    assert_allclose(result.row_costs[0], [other[t][a] for t, a in zip(y, actions)])


def test_scores_become_probabilities_but_errors_are_the_classifiers_own(labelled):
    X, y = labelled
    models = {"ours": mr.SVMClassifier(C=1), "theirs": make_pipeline(StandardScaler(), LinearSVC())}
    result = mr.compare(models, X, y, cv=FOLDS)
    assert_allclose(
        result.cost, [np.mean(cross_val_predict(m, X, y, cv=FOLDS) != y) for m in models.values()]
    )
    assert (result.loss < 0.7).all()


def test_the_loss_is_the_one_that_all_models_share(rng):
    X = correlated(rng, 150, 2)
    y, counts = target(rng, "poisson", X), mr.LinearRegressor("poisson")
    means = cross_val_predict(counts, X, y, cv=FOLDS)
    result = mr.compare({"one": counts, "bag": mr.BaggedRegressor(counts, rounds=30)}, X, y, cv=FOLDS)
    assert result.loss[0] == pytest.approx(mean_poisson_deviance(y, means))
    mixed = {"one": counts, "line": Ridge()}
    assert mr.compare(mixed, X, y, cv=FOLDS).loss[0] == pytest.approx(np.mean((y - means) ** 2))
    chosen = mr.compare(mixed, X, y, cv=FOLDS, loss=mr.Quantile(0.8))
    assert chosen.loss[0] == pytest.approx(mean_pinball_loss(y, means, alpha=0.8))
    spread = mr.LinearRegressor("negative_binomial")
    expected = [spread.fit(X[a], y[a] ** 2).row_losses(X[b], y[b] ** 2) for a, b in FOLDS.split(X)]
    assert_allclose(mr.compare({"": spread}, X, y**2, cv=FOLDS).row_losses[0], np.concatenate(expected))


def test_weights_are_repeats_and_zeros_are_deletion(rng):
    frame, X = mixed_frame(rng, 120)
    y, weights, offset = target(rng, "poisson", X), np.arange(120) % 3, rng.normal(0, 0.2, 120)
    models, rows = {"": mr.LinearRegressor("poisson", alpha=0.1)}, np.repeat(np.arange(120), weights)
    folds = list(FOLDS.split(X))
    result = mr.compare(models, frame, y, cv=folds, sample_weight=weights, offset=offset)
    assert_array_equal(result.rows, np.flatnonzero(weights))
    assert result.loss == pytest.approx(
        mr.compare(models, frame.iloc[rows], y[rows], cv=FOLDS, offset=offset[rows]).loss
    )
    with pytest.warns(mr.MinriskWarning, match="fitted without"):
        mr.compare({"near": KNeighborsRegressor()}, X, y, sample_weight=weights)


def test_groups_and_repeated_folds_do_not_shrink_the_standard_error(rng):
    X = correlated(rng, 60, 2)
    y, models, rows = target(rng, "squared", X), {"": Ridge()}, np.repeat(np.arange(60), 4)
    once = mr.compare(models, X, y).loss_se
    assert mr.compare(models, X, y, cv=RepeatedKFold(n_repeats=4, random_state=0)).loss_se == pytest.approx(
        once, rel=0.1
    )
    grouped = mr.compare(models, X[rows], y[rows], groups=rows)
    assert grouped.loss_se == pytest.approx(once, rel=0.1)
    assert len(set(zip(rows[grouped.rows], grouped.folds))) == 60


def test_time_and_groups_reach_the_inner_folds(rng):
    sides = []

    class Teller(Spy):
        def fit(self, X, y):
            sides.extend(super().fit(X, y).sides_)
            return self

    y = rng.permutation(90)
    bag = mr.BaggedRegressor(Teller(), rounds=40)
    result = mr.compare({"plain": Teller(), "bag": bag}, y[:, None], y, cv=2, time=y)
    assert sorted(y[result.rows]) == list(range(30, 90))
    assert all(train.max() < test.min() for train, test in sides)
    sides.clear()
    mr.compare({"": Teller()}, y[:, None], y, groups=y // 3)
    assert not any(set(train // 3) & set(test // 3) for train, test in sides)


def test_a_class_may_be_missing_from_a_fold():
    X, y = np.r_[0:4, 10:14, 20:24][:, None], np.repeat([0, 1, 2], 4)
    costs = {truth: {action: abs(truth - action) for action in range(3)} for truth in range(3)}
    models = {"plain": mr.LinearClassifier(alpha=1e-3), "rule": mr.DecisionRule(GaussianNB(), costs=costs)}
    assert mr.compare(models, X, y).cost.tolist() == [0, 0]
    result = mr.compare(models, X, y, cv=KFold(3))
    assert result.cost.tolist() == [1, 1]
    assert_allclose(result.loss, -np.log(1e-15))


def test_priors_and_costs_may_name_a_class_that_a_fold_lacks(rng):
    X, y = rng.normal(size=(40, 2)), np.r_[2, np.arange(39) % 2]
    costs = {truth: {action: 1.0 * (truth != action) for action in range(3)} for truth in range(3)}
    frozen = mr.NaiveBayes(priors=[0.2, 0.6, 0.2]).fit(X, np.arange(40) % 3)
    models = {
        "list": GaussianNB(priors=[0.2, 0.6, 0.2]),
        "mapping": mr.DiscriminantAnalysis(priors={0: 0.2, 1: 0.6, 2: 0.2}),
        "rule": make_pipeline(StandardScaler(), mr.DecisionRule(GaussianNB(), costs=costs, calibrate=None)),
        "frozen": mr.DecisionRule(FrozenEstimator(frozen), costs=costs, calibrate=None),
    }
    result = mr.compare(models, X, y, cv=[(np.arange(10, 40), np.arange(10))])
    for losses, model in zip(result.row_losses, [GaussianNB(), mr.DiscriminantAnalysis()]):
        proba = model.set_params(priors=[0.25, 0.75]).fit(X[10:], y[10:]).predict_proba(X[1:10])
        assert_allclose(losses[1:], -np.log(proba[np.arange(9), y[1:10]]))
    assert frozen.priors == models["list"].priors == [0.2, 0.6, 0.2]


def test_the_same_call_gives_the_same_result_and_a_failure_can_be_set_aside(rng):
    X = correlated(rng, 50, 2)
    models = {"forest": RandomForestRegressor(3), "gamma": mr.LinearRegressor("gamma")}
    with pytest.raises(mr.InputError, match=r"'gamma' failed.*positive"):
        mr.compare(models, X, X[:, 0])
    with pytest.warns(mr.MinriskWarning, match="'gamma' is set aside"):
        first, second = (mr.compare(models, X, X[:, 0], on_error="skip", n_jobs=n) for n in (1, 2))
    assert (first.names, list(first.failures)) == (["forest"], ["gamma"])
    assert_array_equal(first.row_losses, second.row_losses)


def test_the_table_and_the_figure_put_the_best_first_and_keep_names_as_text(labelled):
    result = mr.compare(
        {"$a^_$\x1b": mr.LinearClassifier(alpha=1e3), "<b>": mr.LinearClassifier()}, *labelled
    )
    assert repr(result).index("<b>") < repr(result).index("$a^_$\\x1b")
    assert "<b>" not in result._repr_html_()
    assert result.to_frame().loc["<b>", "loss_gap"] == 0
    figure = result.plot()
    figure.canvas.draw()
    assert figure.axes[0].get_yticklabels()[0].get_text() == "<b>"
    plt.close(figure)


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        ([Ridge()], {}, "must map"),
        ({"a": "ridge"}, {}, "'a' must be a scikit-learn"),
        ({"a": Ridge(), "b": GaussianNB()}, {}, "cannot be compared"),
        ({"a": Ridge()}, {"costs": COSTS}, "Costs need classifiers"),
        ({"a": Ridge()}, {"loss": "negative_binomial"}, "give its theta"),
        ({"a": Ridge()}, {"cv": 1}, "cv must be"),
        ({"a": GaussianNB()}, {"costs": COSTS}, "unknown class"),
        ({"a": GaussianNB()}, {"cv": KFold(2)}, "No fold has two classes"),
        ({"a": mr.DecisionRule(GaussianNB(), min_probability=0.9)}, {}, "needs a reject_cost"),
        ({c: mr.DecisionRule(GaussianNB(), reject_cost=c) for c in (0.1, 0.2)}, {}, "differ in reject_cost"),
    ],
)
def test_bad_input_names_its_cause(models, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.compare(models, [[1], [2], [3], [4]], [0, 0, 1, 1], **options)
