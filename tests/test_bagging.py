"""Bags against plain refits of the same resamples, and what each member is shown."""

import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold, check_cv
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from synthetic import correlated, mixed_frame, model_for, target

import minrisk as mr
from minrisk.assess import running
from minrisk.assess.refitting import Refitter
from minrisk.data.resampled_grams import resampled_grams
from minrisk.models.rows import read_rows


def refits(bag, model, X, y, weights=1.0, **options):
    return [clone(model).fit(X, y, sample_weight=counts * weights, **options) for counts in bag.counts_]


def out_of_bag(bag, predictions):
    return np.ma.masked_array(predictions, bag.counts_ > 0).mean(axis=0).filled(np.nan)


@pytest.fixture
def n_refits(monkeypatch):
    calls, fit = [], Refitter.fit
    monkeypatch.setattr(Refitter, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    return calls


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(("n_rows", "n_columns"), [(7, 1), (400, 6), (3000, 15), (16_000, 7), (130_000, 1)])
def test_shared_cross_products_are_each_resamples_own(rng, n_rows, n_columns):
    X, y, weights = correlated(rng, n_rows, n_columns), rng.normal(size=n_rows), rng.uniform(1, 2, n_rows)
    counts = rng.poisson(1, (7, n_rows)).astype(np.uint8)
    counts[[0, 1, 6], [2, 2, 3]] = 8, 255, 9
    design = mr.LinearRegressor().training_on(read_rows(X, y, weights, None, None, False)).design
    Z = np.column_stack([np.ones(n_rows), X - np.average(X, axis=0, weights=weights), y])
    expected = [(Z.T * own * weights) @ Z for own in counts]
    assert_allclose(resampled_grams(design, y, weights, counts), expected, atol=1e-12 * n_rows, rtol=1e-10)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.3},
        {"alpha": 0.3, "standardize": False, "fit_intercept": False},
        {"alpha": 0.3, "penalty_weights": {"age": 0, "sex": np.inf}},
        {"penalty": "lasso", "alpha": 0.05},
        {"penalty": "elastic_net", "alpha": 0.05},
    ],
)
def test_least_squares_members_equal_plain_refits(rng, n_refits, options):
    frame, X = mixed_frame(rng, 300)
    y, weights, offset = 50 + target(rng, "squared", X), rng.uniform(0.5, 2, 300), rng.normal(size=300)
    model = mr.LinearRegressor(**options, standard_errors=None)
    bag = mr.BaggedRegressor(model, rounds=6).fit(frame, y, weights, offset)
    assert len(n_refits) == (
        6 if options.get("penalty") == "lasso" else 0
    )  # Its levels' effects are not unique.
    plain = refits(bag, model, frame, y, weights, offset=offset)
    predictions = [member.predict(frame, offset) for member in plain]
    assert_allclose(bag.predict(frame, offset), np.mean(predictions, axis=0), rtol=1e-9)
    assert_allclose(bag.oob_prediction_, out_of_bag(bag, predictions), rtol=1e-9)
    gappy = frame[:9].assign(age=np.nan, region="new")
    for ours, theirs in zip(bag.estimators_, plain):
        assert ours.terms_ == theirs.terms_
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
        assert_allclose(ours.summary().deviance, theirs.summary().deviance, rtol=1e-6)
        with pytest.warns(mr.DataWarning):
            assert_allclose(ours.predict(gappy, offset[:9]), theirs.predict(gappy, offset[:9]), rtol=1e-8)


@pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")
@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
@pytest.mark.parametrize(
    "fault", ["outlier", "wild target", "timestamp", "rare", "aliased", "constant", "gaps"]
)
def test_hard_tables_equal_plain_refits(rng, alpha, fault):
    X = correlated(rng, 60, 3)
    y = target(rng, "squared", X)
    if fault == "outlier":
        X[0, 0] = 1e9
    elif fault == "wild target":
        y[0] = 1e13
    else:
        X[:, 2] = {
            "timestamp": X[:, 2] + 1.7e9,
            "rare": np.arange(60) == 0,
            "aliased": X[:, 0] - X[:, 1],
            "constant": 5.0,
            "gaps": np.where(np.arange(60) % 7, X[:, 2], np.nan),
        }[fault]
    model = mr.LinearRegressor(alpha=alpha)
    bag = mr.BaggedRegressor(model, rounds=8).fit(X, y)
    plain = refits(bag, model, X, y)
    for ours, theirs in zip(bag.estimators_, plain):
        assert_allclose(ours.predict(X[1:]), theirs.predict(X[1:]), rtol=1e-6, atol=1e-7)
    assert_allclose(
        bag.predict(X[1:]), np.mean([m.predict(X[1:]) for m in plain], axis=0), rtol=1e-6, atol=1e-7
    )


@pytest.mark.usefixtures("both_routes")
def test_the_interface_and_the_thread_count_change_nothing(rng):
    X = np.float32(correlated(rng, 500, 4)).astype(float)
    y, bag = (
        target(rng, "squared", X),
        mr.BaggedRegressor(mr.LinearRegressor(penalty="lasso", alpha=0.01), rounds=5),
    )
    expected = clone(bag).set_params(n_jobs=1).fit(X, y).predict(X)
    assert_array_equal(bag.fit(X, y).predict(X), expected)
    for form in (
        np.asfortranarray,
        np.float32,
        pd.DataFrame,
        pl.DataFrame,
        scipy.sparse.coo_array,
        np.ndarray.tolist,
    ):
        assert_allclose(bag.fit(form(X), y).predict(form(X)), expected, atol=1e-9)
        assert_allclose(bag.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["logistic", "multinomial"])
def test_a_classifier_averages_its_members_probabilities(rng, kind):
    X = correlated(rng, 150, 3)
    y, model = np.array(list("abcd"))[target(rng, kind, X)], mr.LinearClassifier(alpha=0.01)
    bag = mr.BaggedClassifier(model, rounds=25).fit(X, y)
    each = np.array([member.predict_proba(X) for member in refits(bag, model, X, y)])
    assert_allclose(bag.predict_proba(X), each.mean(axis=0), atol=1e-9)
    expected = np.column_stack([out_of_bag(bag, own) for own in each.transpose(2, 0, 1)])
    assert_allclose(bag.oob_prediction_, expected, atol=1e-9)
    assert bag.oob_loss_ == pytest.approx(log_loss(y, expected))
    assert bag.oob_error_ == pytest.approx(np.mean(bag.classes_[expected.argmax(axis=1)] != y))


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("alpha", [0.0, 0.02])
@pytest.mark.parametrize("kind", ["logistic", "poisson", "gamma"])
def test_glm_members_equal_plain_refits(rng, n_refits, kind, alpha):
    frame, X = mixed_frame(rng, 900)
    y, weights, offset = target(rng, kind, X), rng.uniform(0.5, 2, 900), rng.normal(0, 0.2, 900)
    model, bagged = (
        model_for(kind, alpha=alpha),
        mr.BaggedClassifier if kind == "logistic" else mr.BaggedRegressor,
    )
    bag = bagged(model, rounds=5).fit(frame, y, weights, offset)
    assert not n_refits
    for ours, theirs in zip(bag.estimators_, refits(bag, model, frame, y, weights, offset=offset)):
        assert_allclose(
            np.r_[ours.intercept_, ours.coef_.flat], np.r_[theirs.intercept_, theirs.coef_.flat], atol=1e-7
        )
        assert ours.summary().deviance == pytest.approx(theirs.summary().deviance)


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_a_resample_that_is_separated_says_so(rng, kind):
    X = np.c_[rng.normal(size=300), np.arange(300) < 6]
    y = np.r_[1, np.zeros(5), target(rng, kind, X)[6:]]
    model, bagged = model_for(kind), mr.BaggedClassifier if kind == "logistic" else mr.BaggedRegressor
    with pytest.warns(mr.SeparationWarning, match="of 20 rounds: Separation by 'x1'"):
        bag = bagged(model, rounds=20).fit(X, y)
    with pytest.warns(mr.SeparationWarning):
        plain = refits(bag, model, X, y)
    assert_allclose([m.coef_ for m in bag.estimators_], [m.coef_ for m in plain], atol=1e-6)


def test_a_count_model_is_judged_by_its_deviance(rng):
    X, offset = correlated(rng, 200, 2), rng.normal(size=200)
    y, model = target(rng, "poisson", X), mr.LinearRegressor("poisson")
    bag = mr.BaggedRegressor(model, rounds=25).fit(X, y, offset=offset)
    predictions = [member.predict(X, offset) for member in refits(bag, model, X, y, offset=offset)]
    assert_allclose(bag.predict(X, offset), np.mean(predictions, axis=0))
    assert bag.oob_loss_ == pytest.approx(mean_poisson_deviance(y, out_of_bag(bag, predictions)))
    with pytest.raises(mr.InputError, match="needs one here"):
        bag.predict(X)


@pytest.mark.parametrize(
    "model", [mr.LinearClassifier(alpha=1e-3), mr.SVMClassifier("rbf", C=10), LinearSVC()]
)
def test_resamples_may_lack_a_class(model):
    X, y = np.r_[0:4, 10:14, 20:24][:, None] / 10, np.repeat([0, 1, 2], 4)
    bag = mr.BaggedClassifier(model, rounds=60, random_state=1).fit(X[3:], y[3:])
    assert any(len(member.classes_) == 2 for member in bag.estimators_)
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)
    assert bag.fit(X, y).predict([[0.1], [1.1], [2.1]]).tolist() == [0, 1, 2]


def test_a_resample_of_one_class_is_drawn_again_but_a_bad_row_is_not_dodged():
    X = np.arange(8.0)[:, None]
    with pytest.warns(mr.MinriskWarning, match="drawn again"):
        bag = mr.BaggedClassifier(mr.LinearClassifier(alpha=0.1), rounds=20).fit(X, X[:, 0] == 7)
    assert bag.counts_[:, 7].all()
    with pytest.raises(mr.InputError, match="0 or more"):
        mr.BaggedRegressor(mr.LinearRegressor("poisson")).fit(X, X[:, 0] - 1)


def test_zero_weights_are_deletion_and_groups_are_drawn_whole(rng):
    X, groups = correlated(rng, 60, 2), np.repeat(list("abcdefghijklmnopqrst"), 3)
    y, weights = target(rng, "squared", X), np.arange(60) % 4
    bag, kept = mr.BaggedRegressor(DecisionTreeRegressor(), rounds=9), weights > 0
    expected = clone(bag).fit(X[kept], y[kept], weights[kept], groups=groups[kept])
    assert_array_equal(bag.fit(X, y, weights, groups=groups).predict(X), expected.predict(X))
    assert_array_equal(bag.oob_prediction_[kept], expected.oob_prediction_)
    counts = bag.fit(X, y, groups=groups).counts_.reshape(9, 20, 3)
    assert not np.ptp(counts, axis=2).any()
    assert (counts.sum(axis=(1, 2)) == 60).all()


class Spy(RegressorMixin, BaseEstimator):
    """Keeps the targets, which name the rows, on each side of its inner folds."""

    def __init__(self, cv=None):
        self.cv = cv

    def fit(self, X, y):
        self.y_, self.sides_ = y, [(y[train], y[test]) for train, test in check_cv(self.cv).split(X, y)]
        return self

    def predict(self, X):
        return np.zeros(len(X))


class WeighedSpy(Spy):
    def fit(self, X, y, sample_weight=None):
        self.weights_ = sample_weight
        return super().fit(X, y)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("model", "copies"),
    [
        (WeighedSpy(), False),
        (make_pipeline(StandardScaler(), WeighedSpy(3)), False),
        (Spy(), True),
        (make_pipeline(PCA(1), WeighedSpy(3)), True),
    ],
)
def test_rows_are_copied_only_if_need_be_and_never_cross_inner_folds(rng, model, copies, size):
    y = rng.permutation(45)
    bag = mr.BaggedRegressor(model, rounds=4).fit(
        correlated(rng, 45, 2), y, groups=y // size if size > 1 else None
    )
    for member, counts in zip(bag.estimators_, bag.counts_):
        spy = member[-1] if hasattr(member, "steps") else member
        assert_array_equal(spy.y_, np.repeat(y, counts) if copies else y[counts > 0])
        assert copies or spy.weights_.tolist() == counts[counts > 0].tolist()
        assert not any(set(train // size) & set(test // size) for train, test in spy.sides_)


@pytest.mark.parametrize("cv", [4, KFold(4, shuffle=True, random_state=0), list(KFold(4).split(range(120)))])
def test_searches_inside_a_bag_are_not_fooled_by_copies(rng, cv):
    X, y = correlated(rng, 120, 30), rng.normal(size=120)
    search = GridSearchCV(
        KNeighborsRegressor(), {"n_neighbors": [1, 40]}, cv=cv, scoring="neg_mean_squared_error"
    )
    bag = mr.BaggedRegressor(search, rounds=3).fit(X, y)
    assert [member.best_params_["n_neighbors"] for member in bag.estimators_] == [40] * 3
    X = correlated(rng, 120, 60)
    bag = mr.BaggedRegressor(make_pipeline(PCA(60), mr.LinearRegressor(alpha=[1e-6, 1e3], cv=cv)), rounds=3)
    assert [member[-1].alpha_ for member in bag.fit(X, y).estimators_] == [1e3] * 3


@pytest.mark.parametrize(
    "model",
    [
        mr.LinearRegressor(penalty="lasso", alpha=0.5),
        mr.LinearRegressor(penalty="lasso", alpha=0.5, formula="x0 + x1 + poly(x2, 1) + x3"),
        mr.SubsetRegressor(size=1),
        DecisionTreeRegressor(max_depth=1),
        make_pipeline(StandardScaler(), Lasso(0.5)),
        make_pipeline(SelectKBest(f_regression, k=1), KNeighborsRegressor()),
    ],
)
def test_selection_frequency_finds_the_column_that_matters(rng, model):
    X = rng.normal(size=(200, 4))
    bag = mr.BaggedRegressor(model, rounds=4).fit(X, 3 * X[:, 2] + rng.normal(size=200))
    assert bag.selection_frequency_.tolist() == [0, 0, 1, 0]


def test_selection_is_by_column_and_absent_where_members_cannot_tell(rng):
    frame, _ = mixed_frame(rng, 200)
    frame = frame.rename(columns={"region": "$re^_gion$"})
    y = 5 * (frame.iloc[:, 1] == "r002") + rng.normal(size=200)
    bag = mr.BaggedRegressor(mr.SubsetRegressor(size=1), rounds=4).fit(frame, y)
    assert bag.selection_frequency_.tolist() == [0, 1, 0, 0, 0]
    bag.plot_selection().canvas.draw()
    bag = mr.BaggedRegressor(make_pipeline(PCA(2), Ridge()), rounds=2).fit(frame[["age", "visits"]], y)
    assert not hasattr(bag, "selection_frequency_")


def test_notices_come_once_and_rare_levels_are_no_news(rng):
    frame, X = mixed_frame(rng, 100)
    frame.loc[0, "region"] = "rare"
    bag = mr.BaggedRegressor(mr.LinearRegressor(alpha=0.1), rounds=20).fit(frame, target(rng, "squared", X))
    bag.predict(frame)
    with pytest.warns(mr.DataWarning, match=r"Unseen.*'sex' \(3 rows\)") as caught:
        bag.predict(frame[1:4].assign(sex="x"))
    assert len(caught) == 1
    shown = warnings.showwarning
    with pytest.warns(mr.ConvergenceWarning, match="In 9 of 9 rounds") as caught:
        mr.BaggedClassifier(mr.LinearClassifier(alpha=1e-3, max_iter=1), rounds=9).fit(X, X[:, 0] > 50)
    assert sum(each.category is mr.ConvergenceWarning for each in caught) == 1
    assert warnings.showwarning is shown


def test_processes_give_what_threads_give(rng, monkeypatch):
    class Placed(LinearSVC):
        def fit(self, X, y, sample_weight=None):
            warnings.warn("A word from a member", stacklevel=1)
            self.process_ = os.getpid()
            return super().fit(X, y, sample_weight)

    X = correlated(rng, 60, 3)
    y, bag = target(rng, "logistic", X), mr.BaggedClassifier(Placed(), rounds=12, n_jobs=1)
    with pytest.warns(UserWarning, match="In 12 of 12 rounds: A word"):
        expected = clone(bag).fit(X, y)
    for name, value in {"_START_SECONDS": 0, "_DISPATCH_SECONDS": 0, "process_time": float}.items():
        monkeypatch.setattr(running, name, value)
    monkeypatch.setattr(running, "thread_count", lambda: 2)
    with pytest.warns(UserWarning, match="In 12 of 12 rounds: A word"):
        bag.fit(X, y)
    assert bag.estimators_[-1].process_ != os.getpid()
    assert_array_equal([m.coef_ for m in bag.estimators_], [m.coef_ for m in expected.estimators_])
    assert_array_equal(bag.oob_prediction_, expected.oob_prediction_)


def test_a_pipeline_may_take_raw_text():
    texts, labels = ["win cash now", "see you soon", "cash prize", "see the film"] * 9, ["spam", "ham"] * 18
    bag = mr.BaggedClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), rounds=5).fit(texts, labels)
    assert bag.predict(["cash", "see"]).tolist() == ["spam", "ham"]


def test_files_and_pickles_keep_a_bag_and_refuse_what_they_cannot(rng, tmp_path):
    frame, X = mixed_frame(rng, 120)
    y, path = np.array(["no", "yes"])[target(rng, "logistic", X)], tmp_path / "bag"
    bag = mr.BaggedClassifier(mr.LinearClassifier(alpha=0.1), rounds=4)
    bag.fit(frame, y, np.arange(120) % 5, groups=np.arange(120) // 2)
    mr.save(bag, path)
    for loaded in (mr.load(path), pickle.loads(pickle.dumps(bag))):
        assert_array_equal(loaded.predict_proba(frame), bag.predict_proba(frame))
        assert_array_equal(loaded.counts_, bag.counts_)
        assert loaded.oob_loss_ == bag.oob_loss_
    bag.estimators_[1] = mr.LinearClassifier(alpha=0.1).fit(X, y)
    mr.save(bag, path)
    with pytest.raises(mr.ModelFileError, match="members"):
        mr.load(path)
    with pytest.raises(mr.InputError, match="holds a DecisionTreeClassifier"):
        mr.save(mr.BaggedClassifier(DecisionTreeClassifier(), rounds=2).fit(X, y), path)


@pytest.mark.filterwarnings("ignore::minrisk.MinriskWarning")
@pytest.mark.parametrize(
    "model",
    [
        mr.LinearClassifier(formula="s(x) + level"),
        mr.LinearClassifier(penalty="ridge", alpha=0.1, columns=mr.Columns(text=["note"])),
        mr.LocalClassifier(span=0.9, columns=mr.Columns(ignore=["note", "level"])),
        mr.NaiveBayes(columns=mr.Columns(text=["note"])),
        mr.DiscriminantAnalysis(shrinkage=0.1, columns=mr.Columns(ignore=["note"])),
    ],
)
def test_a_saved_bag_of_any_model_is_the_mean_of_its_refits(rng, tmp_path, model):
    notes = [" ".join(rng.choice(["red", "green", "blue", "grey"], 4)) for _ in range(80)]
    X = pd.DataFrame({"x": rng.normal(size=80), "level": rng.choice(["a", "b"], 80), "note": notes})
    y = np.where(X["x"] + rng.normal(size=80) > 0, "yes", "no")
    mr.save(mr.BaggedClassifier(model, rounds=3).fit(X, y), tmp_path / "bag")
    bag = mr.load(tmp_path / "bag")
    expected = np.mean([fit.predict_proba(X) for fit in refits(bag, model, X, y)], axis=0)
    assert_allclose(bag.predict_proba(X), expected, atol=1e-6)


def test_a_smooth_term_is_the_same_whether_rows_are_copied_or_weighted(rng):
    X = rng.random((40, 1))
    y, model = np.sin(6 * X[:, 0]) + 0.5 * rng.normal(size=40), mr.LinearRegressor(formula="s(x0)")
    weighted, copied = (
        mr.BaggedRegressor(each, rounds=5).fit(X, y).predict(X)
        for each in (model, make_pipeline(SimpleImputer(), model))
    )
    assert_allclose(copied, weighted, atol=1e-3)


def test_a_rule_starts_from_the_priors_of_a_bags_members(rng):
    X, y = rng.normal(size=(200, 1)), np.arange(200) % 2
    bag = mr.BaggedClassifier(mr.NaiveBayes(priors=[0.9, 0.1]), rounds=5)
    rule = mr.DecisionRule(bag, priors=[0.5, 0.5], calibrate=None).fit(X, y)
    assert_allclose(rule.predict_proba(X).mean(axis=0), 0.5, atol=0.03)


def test_small_bags_never_load_the_compiler():
    code = "import minrisk as m, sys; m.BaggedRegressor(m.LinearRegressor()).fit([[1], [2], [4]], [0, 1, 3]);"
    subprocess.run([sys.executable, "-Wignore", "-c", code + "assert 'numba' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("bag", "arguments", "cause"),
    [
        (mr.BaggedRegressor(Ridge), {}, "must be a scikit-learn"),
        (mr.BaggedRegressor(mr.LinearClassifier()), {}, "use BaggedClassifier"),
        (mr.BaggedRegressor(Ridge(), rounds=0), {}, "rounds must be"),
        (mr.BaggedRegressor(Ridge(), random_state="a"), {}, "random_state"),
        (mr.BaggedRegressor(Ridge()), {"offset": [1, 2, 3, 4]}, "Ridge takes no offset"),
        (mr.BaggedRegressor(Ridge()), {"groups": [1] * 4}, "at least 2 groups"),
        (mr.BaggedRegressor(mr.LinearRegressor(alpha=-1)), {}, "alpha must be"),
        (mr.BaggedClassifier(mr.DecisionRule(mr.LinearClassifier(), reject_cost=0.1)), {}, "around the bag"),
    ],
)
def test_bad_input_names_its_cause(bag, arguments, cause):
    with pytest.raises(mr.InputError, match=cause):
        bag.fit([[1], [2], [3], [4]], [0, 1, 0, 1], **arguments)
