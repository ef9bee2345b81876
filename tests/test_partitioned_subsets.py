import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from partitioned import N_ROWS, PREDICTORS, UNEVEN, cut, fit_both, mixed_table, small_sample  # noqa: F401
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

import minrisk as mr
from minrisk.models import subset_method

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.filterwarnings("ignore::minrisk.MinriskWarning")
TABLE = mixed_table().assign(copy=lambda t: t.a + 1e-7 * t.amount, flat=3.0)
PLAIN, FEW_PARTS = ["a", "b", "stamp", "exposure"], (0, 2990, 2990, N_ROWS)
WEIGHTED, FORMULA = {"sample_weight": "weight"}, "bs(a, df=4) + b * C(colour) + gappy"


def assert_same_path(local, spread):
    assert (spread.subsets, spread.chosen, spread.optimal) == (local.subsets, local.chosen, local.optimal)
    for field in ("train_loss", "cv_loss", "criterion", "lower_bounds"):
        if (expected := getattr(local, field)) is not None:
            assert_allclose(getattr(spread, field), expected, rtol=1e-6, atol=1e-12, err_msg=field)
    assert_allclose(spread.coefs, local.coefs, rtol=1e-6, atol=1e-7)


def assert_same(local, spread):
    assert_same_path(local.path_, spread.path_)
    assert_allclose(spread.coef_, local.coef_, rtol=1e-6, atol=1e-9)
    expected, found = local.summary(), spread.summary()
    assert found.notes == expected.notes
    assert_allclose([found.deviance, found.null_deviance], [expected.deviance, expected.null_deviance])


SQUARES = {
    "best": ({}, [*PLAIN, "colour"], {}, 4),
    "gaps": ({"cv": 3}, PREDICTORS, {"groups": "group", "offset": "size", **WEIGHTED}, 9),
    "forward": ({"search": "forward", "keep": "stamp"}, PLAIN, WEIGHTED, 4),
    "backward": ({"search": "backward", "size": "bic"}, [*PREDICTORS, "flat"], {}, 4),
    "stagewise": ({"search": "stagewise", "cv": 2}, [*PLAIN, "colour"], {}, 7),
    "in pairs": ({"search": "stagewise", "per_step": 2, "size": "aic"}, PREDICTORS, {}, 4),
    "formula": ({"formula": FORMULA, "size": [1, 3], "cv": 2}, PREDICTORS, {}, 14),
    "no intercept": ({"fit_intercept": False, "size": 2}, ["a", "b", "colour"], {}, 4),
    "listed folds": ({"cv": TimeSeriesSplit(2)}, PREDICTORS, {}, 6),
}


@pytest.mark.parametrize("name", SQUARES)
def test_least_squares_subsets_are_as_in_memory(name):
    options, predictors, vectors, most_passes = SQUARES[name]
    with mr.count_passes() as passes:
        assert_same(
            *fit_both(mr.SubsetRegressor(**options), TABLE, "amount", predictors, FEW_PARTS, **vectors)
        )
    assert passes.count <= most_passes


GLMS = {
    "best": (mr.SubsetClassifier(cv=2), "event", {}, 40),
    "forward": (mr.SubsetClassifier(search="forward", size="aic"), "event", WEIGHTED, 20),
    "backward": (mr.SubsetClassifier(search="backward", size="bic"), "kind", {}, 32),
    "classes": (mr.SubsetClassifier(size=3, keep="b"), "kind", WEIGHTED, 28),
    "stagewise": (mr.SubsetClassifier(search="stagewise", step=0.05, size=4), "event", {}, 20),
    "in pairs": (mr.SubsetRegressor("gamma", search="stagewise", per_step=2, size="bic"), "size", {}, 20),
    "formula": (
        mr.SubsetRegressor("poisson", formula="a * gappy + C(colour)", size="aic"),
        "count",
        {"offset": "exposure"},
        30,
    ),
    "theta": (mr.SubsetRegressor("negative_binomial", search="forward", size=2), "count", {}, 65),
}


@pytest.mark.parametrize("name", GLMS)
def test_glm_subsets_are_as_in_memory(name):
    model, target, vectors, most_passes = GLMS[name]
    with mr.count_passes() as passes:
        assert_same(*fit_both(model, TABLE, target, edges=FEW_PARTS, **vectors))
    assert passes.count <= most_passes


@pytest.mark.parametrize(
    ("model", "target"), [(mr.SubsetRegressor(), "amount"), (mr.SubsetClassifier(), "event")]
)
def test_sorting_changes_no_path(model, target):
    rows = cut(TABLE.sort_values([target, "colour"]))
    assert_same_path(*(model.path(t[PREDICTORS], t[target]) for t in (TABLE, rows)))


def test_a_level_that_separates_gets_its_prior():
    table = TABLE.assign(event=np.where(TABLE.colour == "ochre", "yes", TABLE.event))
    local, spread = fit_both(mr.SubsetClassifier(size=2), table, "event", ["a", "colour"], FEW_PARTS)
    assert local.fitted_.has_prior
    assert_same(local, spread)


def test_near_copies_are_told_apart():
    fits = fit_both(mr.SubsetRegressor(size=2), TABLE, "amount", ["a", "b", "copy"], FEW_PARTS)
    assert [fit.selected_ for fit in fits] == [["a", "copy"]] * 2


def test_repeated_rows_count_once_towards_a_perfect_fit():
    table = TABLE.iloc[np.arange(N_ROWS) % 5].reset_index(drop=True)
    assert_same(*fit_both(mr.SubsetRegressor(size="aic"), table, "amount", ["a", "b", "size", "exposure"]))


@pytest.mark.parametrize(
    "model", [mr.SubsetRegressor(size=3, search="forward"), mr.SubsetClassifier(size=2, search="forward")]
)
def test_sparse_partitions(model):
    X = scipy.sparse.random_array((N_ROWS, 200), density=0.05, format="csr", rng=0)
    y = 1.0 * (X[:, [3, 7, 150]] @ [9, -8, 7] + np.random.default_rng(0).logistic(size=N_ROWS) > 0)
    rows = da.from_array(X.toarray(), chunks=((2990, 10), -1)).map_blocks(scipy.sparse.csr_array)
    assert_same(clone(model).fit(X, y), clone(model).fit(rows, y))


@pytest.mark.parametrize("limit", [0, 7])
def test_a_search_that_runs_out_of_time_keeps_true_bounds(limit, monkeypatch):
    monkeypatch.setattr("minrisk.solvers.subsets.rehearsal._MOST_NOTED", 40)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10)) + rng.normal(size=(1000, 1))
    y = X @ rng.normal(size=10) / 4 + rng.logistic(size=1000) > 0
    best = mr.SubsetClassifier().path(X, y).train_loss
    with mr.count_passes() as passes:  # A pass takes a second, and nothing else takes any time.
        monkeypatch.setattr("minrisk.runtime.progress.monotonic", lambda: passes.count)
        with pytest.warns(mr.ConvergenceWarning, match="time limit"):
            path = mr.SubsetClassifier(time_limit=limit, progress=False).path(da.from_array(X), y)
    assert passes.count <= limit + 10
    assert np.all((path.lower_bounds <= best + 1e-9) & (best <= path.train_loss + 1e-9))


@pytest.mark.parametrize("model", [mr.SubsetRegressor(), mr.SubsetClassifier(size="bic")])
def test_rounding_does_not_add_a_copy_or_a_constant(model):
    table, target = TABLE.assign(mix=2 * TABLE.a - TABLE.b), "amount" if model.size == "cv" else "event"
    fits = fit_both(model, table, target, ["a", "b", "mix", "flat"], FEW_PARTS)
    assert [fit.selected_ for fit in fits] == [["a", "b"]] * 2


def test_reading_does_not_use_up_the_time_of_least_squares(monkeypatch):
    rows, limits = cut(TABLE, FEW_PARTS), []
    search = subset_method.best_subsets
    monkeypatch.setattr(subset_method, "best_subsets", lambda *a: limits.append(a[-1].left) or search(*a))
    with mr.count_passes() as passes:
        monkeypatch.setattr("minrisk.runtime.progress.monotonic", lambda: 100.0 * passes.count)
        mr.SubsetRegressor(cv=2, progress=False).fit(rows[PREDICTORS], rows.amount)
    assert len(limits) == 3
    assert min(limits) >= 10
