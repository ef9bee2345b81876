"""Whatever the folds and the shortcut, the held-out loss is that of refitting on each training part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from synthetic import KINDS, correlated, mixed_frame, model_for, target

import minrisk as mr
from minrisk.models import linear_validation
from minrisk.selection.folds import make_folds

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning", "ignore:Constant terms")
ALPHAS = [0.02, 0.3, 0.004]


def by_hand(model, X, y, folds, weights=None, offset=None):
    weights, totals, held_out = np.ones(len(y)) if weights is None else weights, 0.0, 0.0
    for train, test in folds:
        part = [(X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows]) for rows in (train, test)]
        offsets = [None if offset is None else offset[rows] for rows in (train, test)]
        fits = (
            clone(model).set_params(alpha=a).fit(*part[0], weights[train], offsets[0]) for a in model.alpha
        )
        totals += np.array([fit.row_losses(*part[1], offsets[1]) @ weights[test] for fit in fits])
        held_out += weights[test].sum()
    return totals / held_out


def awkward_frame(rng, n_rows):
    """With a level, and a column's only non-zero values, that fall in single folds."""
    frame, X = mixed_frame(rng, n_rows)
    frame.loc[n_rows - 1, "region"] = "alone"
    frame["flag"] = np.arange(n_rows) == 5
    return frame, X


@pytest.mark.parametrize(
    "cv",
    [
        4,
        KFold(3),
        GroupKFold(3),
        TimeSeriesSplit(3, gap=4),
        ShuffleSplit(3, test_size=0.4, train_size=0.5, random_state=1),
        [(np.r_[0:80, 20:60], np.r_[80:120]), (np.r_[70:160], np.r_[0:50])],
    ],
    ids=["count", "blocks", "groups", "time", "overlapping", "own"],
)
@pytest.mark.parametrize("penalty", ["ridge", "elastic_net"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fold_equals_refitting(rng, kind, penalty, cv):
    frame, X = awkward_frame(rng, 160)
    y, weights, groups = target(rng, kind, X), rng.exponential(size=160), rng.integers(0, 20, 160)
    offset = None if kind == "multinomial" else rng.normal(0, 0.2, 160)
    groups = groups if isinstance(cv, int | GroupKFold) else None
    model = model_for(kind, penalty=penalty, alpha=ALPHAS, cv=cv).fit(frame, y, weights, offset, groups)
    folds = make_folds(cv, y, stratify=hasattr(model, "classes_"), groups=groups)
    expected = by_hand(model, frame, y, folds, weights, offset)
    assert_allclose(model.path_.cv_loss, expected, rtol=1e-6)
    assert model.alpha_ == ALPHAS[expected.argmin()]
    assert_allclose(
        model.coef_,
        clone(model).set_params(alpha=model.alpha_).fit(frame, y, weights, offset).coef_,
        atol=1e-6,
    )


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("case", ["gaps", "knots", "outlier", "no intercept", "free", "wide", "zero"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_what_is_learnt_is_learnt_inside_each_fold(rng, penalty, case):
    frame, X = mixed_frame(rng, 90)
    y = target(rng, "squared", X)
    options = {
        "knots": {"formula": "bs(age, df=5) + region"},
        "no intercept": {"fit_intercept": False},
        "free": {"penalty_weights": {"sex": 0, "age": 2}},
        "zero": {"alpha": [0.0, 0.1]},
    }.get(case, {})
    if case in ("gaps", "outlier"):
        frame.loc[[3, 4], "age"] = np.nan if case == "gaps" else 1e9
    X = correlated(rng, 90, 200) if case == "wide" else frame
    model = mr.LinearRegressor(**({"penalty": penalty, "alpha": ALPHAS, "cv": KFold(3)} | options)).fit(X, y)
    assert_allclose(model.path_.cv_loss, by_hand(model, X, y, KFold(3).split(y)), rtol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", ["tall", "wide", "categories"])
def test_leave_one_out_is_exact_and_needs_few_refits(
    rng, monkeypatch, shape, standardize, weighted, intercept
):
    X = (
        awkward_frame(rng, 40)[0]
        if shape == "categories"
        else correlated(rng, 40, 5 if shape == "tall" else 70) + 2
    )
    y, weights = rng.normal(3, size=40), rng.uniform(0.5, 2, 40) if weighted else None
    refit, refits = linear_validation._refit, []
    monkeypatch.setattr(linear_validation, "_refit", lambda *a: refits.append(1) or refit(*a))
    model = mr.LinearRegressor(
        alpha=ALPHAS, cv=LeaveOneOut(), standardize=standardize, fit_intercept=intercept
    )
    model.fit(X, y, weights)
    assert_allclose(model.path_.cv_loss, by_hand(model, X, y, LeaveOneOut().split(y), weights), rtol=1e-6)
    assert len(refits) <= 2


def test_a_class_or_base_level_that_a_fold_lacks_does_no_harm(rng):
    y = np.repeat([0, 1, 2], [30, 29, 1])
    frame = mixed_frame(rng, 60)[0].assign(x=3 * y + rng.normal(size=60))
    frame.loc[0, "region"] = "only"
    for penalty in ("ridge", "lasso"):
        model = mr.LinearClassifier(
            penalty=penalty, columns=mr.Columns(base={"region": "only"}, unseen="error")
        )
        assert model.fit(frame, y).score(frame, y) > 0.85


def test_rows_of_zero_weight_leave_the_users_own_folds(rng):
    X = correlated(rng, 60, 4)
    y, weights, folds = target(rng, "squared", X), rng.integers(0, 3, 60), list(KFold(3).split(X))
    model = mr.LinearRegressor(penalty="lasso", alpha=ALPHAS, cv=folds).fit(X, y, weights)
    assert_allclose(model.path_.cv_loss, by_hand(model, X, y, folds, weights))


@pytest.mark.parametrize("kind", KINDS)
def test_parallel_folds_change_no_digit(rng, kind):
    X = correlated(rng, 500, 20)
    y = target(rng, kind, X)
    one, two = (model_for(kind, penalty="lasso", n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.path_.cv_loss, two.path_.cv_loss)


def test_on_noise_the_one_standard_error_rule_keeps_nothing(rng):
    fits = (
        mr.LinearRegressor(penalty="lasso", cv_rule="1se").fit(rng.normal(size=(50, 20)), rng.normal(size=50))
        for _ in range(20)
    )
    assert sum(model.coef_.any() for model in fits) <= 3


def test_counted_folds_stratify_keep_groups_whole_and_shrink(rng):
    y, groups = np.repeat([0, 1], [90, 10]), rng.integers(0, 30, 100)
    assert [y[test].sum() for _, test in make_folds(5, y, stratify=True)] == [2] * 5
    assert not any(set(groups[train]) & set(groups[test]) for train, test in make_folds(5, y, groups=groups))
    assert len(make_folds(5, y[:3])) == 3


def test_a_class_of_one_row_does_not_swamp_the_standard_error(rng):
    X = rng.normal(size=(60, 3))
    y = np.r_[2, X[1:, 0] > 0]
    assert mr.LinearClassifier(penalty="lasso", cv_rule="1se").fit(X, y).score(X, y) > 0.9
