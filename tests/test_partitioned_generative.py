from itertools import cycle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import N_ROWS, PREDICTORS, UNEVEN, cut, dask, fit_both, mixed_table, small_sample  # noqa: F401
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

import minrisk as mr

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.filterwarnings("ignore::minrisk.MinriskWarning")
PLAIN, CHUNKS = ["a", "b", "stamp"], tuple(np.diff(UNEVEN).tolist())


def make_table():
    """The last rows alone hold a word and a class."""
    table, rng = mixed_table(), np.random.default_rng(1)
    words = rng.choice(["late", "calm", "storm", "ice", "fog", "dry", "wet"], (N_ROWS, 4))
    table["note"] = [" ".join(row) + " wet" * kind for row, kind in zip(words, table.kind)]
    table.loc[N_ROWS - 1, "note"], table.loc[5, "note"] = "hail and ice", None
    table["flag"], table["code"] = table.a + rng.normal(size=N_ROWS) > 0, table.group % 4
    table["late"] = np.where(table.index >= N_ROWS - 8, 3, table.kind)
    return table.assign(copy=2 * table.a - table.b, flat=3.0, step=1.0 * table.kind)


TABLE = make_table()
TEXT = mr.Columns(text=["note"])


def assert_same(local, spread, X):
    assert_array_equal(spread.classes_, local.classes_)
    expected, found = local.summary(), spread.summary()
    assert (found.title, found.terms, found.notes) == (expected.title, expected.terms, expected.notes)
    assert_allclose(found.coef, expected.coef, rtol=1e-6, atol=1e-9)
    assert_allclose(spread.predict_proba(X), local.predict_proba(X), atol=1e-6)
    assert spread.schema_.inputs == local.schema_.inputs


BAYES = {
    "auto": (mr.NaiveBayes(), [*PREDICTORS, "flag", "flat", "step"], 2),
    "text": (mr.NaiveBayes(columns=TEXT), ["a", "note"], 3),
    "presence": (mr.NaiveBayes("bernoulli", columns=TEXT, smoothing=0), ["a", "gappy", "note"], 3),
    "counts": (mr.NaiveBayes("multinomial"), ["count", "size", "code"], 2),
    "by column": (mr.NaiveBayes({"code": "categorical", "note": "bernoulli"}), ["code", "note", "b"], 3),
}


@pytest.mark.parametrize("name", BAYES)
def test_naive_bayes_is_as_in_memory(name):
    weights = {} if name == "text" else {"sample_weight": "weight"}
    model, predictors, n_passes = BAYES[name]
    with mr.count_passes() as passes:
        local, spread = fit_both(model, TABLE, "late", predictors, **weights)
    assert_same(local, spread, TABLE[predictors])
    assert spread.likelihoods_ == local.likelihoods_
    assert passes.count == n_passes


@pytest.mark.parametrize("kind", ["counts", "sparse", "boolean", "negative at the end", "measured"])
def test_the_likelihood_of_a_matrix_is_chosen_from_all_its_rows(kind):
    y = TABLE.kind.to_numpy()
    X = np.random.default_rng(0).poisson(0.1 + 0.1 * y[:, None], (N_ROWS, 12)).astype(float)
    X[-1, 0] -= 9 * (kind == "negative at the end")
    X = X > 0 if kind == "boolean" else X + TABLE[["size"]].to_numpy() * (kind == "measured")
    rows = da.from_array(X, chunks=(CHUNKS, -1))
    if kind in ("sparse", "boolean"):
        rows = rows.map_blocks(scipy.sparse.csr_array)
    local, spread = mr.NaiveBayes().fit(X, y), mr.NaiveBayes().fit(rows, y)
    assert spread.likelihoods_ == local.likelihoods_
    assert_same(local, spread, X)


def test_bad_values_are_named_with_their_partition():
    table = TABLE.assign(count=np.where(TABLE.index == 2995, -1, TABLE["count"]))
    with pytest.raises(mr.InputError, match=r"partition 5.*Negative values.*count"):
        mr.NaiveBayes("multinomial").fit(cut(table)[["count", "size"]], table.kind)
    with pytest.raises(mr.InputError, match="'gappy' is missing"):
        mr.NaiveBayes(columns=mr.Columns(missing="error")).fit(cut(table)[["a", "gappy"]], table.kind)


DISCRIMINANTS = {
    "plain": ({}, PREDICTORS, "late", {}, 2),
    "degenerate": ({}, [*PLAIN, "copy", "flat", "step"], "kind", {"sample_weight": "weight"}, 2),
    "text": ({"shrinkage": 0.2, "columns": TEXT}, ["a", "note"], "event", {}, 4),
    "shared sums": ({"shrinkage": "cv"}, PLAIN, "late", {"sample_weight": "weight"}, 3),
    "refits": (
        {"shrinkage": "cv", "cv": 2, "priors": [0.3, 0.7]},
        PREDICTORS,
        "event",
        {"groups": "group"},
        5,
    ),
    "listed folds": ({"shrinkage": [0, 0.5], "cv": TimeSeriesSplit(3)}, PLAIN, "kind", {}, 3),
    "unseen level": ({"shrinkage": [0, 0.5], "cv": TimeSeriesSplit(3)}, PREDICTORS, "late", {}, 4),
}


@pytest.mark.parametrize(
    ("name", "boundary"),
    [*zip(DISCRIMINANTS, cycle(["linear", "quadratic"])), ("plain", "quadratic"), ("degenerate", "linear")],
)
def test_discriminants_are_as_in_memory(name, boundary):
    options, predictors, target, vectors, n_passes = DISCRIMINANTS[name]
    model = mr.DiscriminantAnalysis(boundary, **options)
    with mr.count_passes() as passes:
        local, spread = fit_both(model, TABLE, target, predictors, (0, 700, 700, 2990, N_ROWS), **vectors)
    assert_same(local, spread, TABLE[predictors])
    assert_allclose(spread.transform(TABLE[predictors]), local.transform(TABLE[predictors]), atol=1e-6)
    if local.path_ is not None:
        for field in ("train_loss", "cv_loss", "cv_se", "chosen"):
            assert_allclose(getattr(spread.path_, field), getattr(local.path_, field), rtol=1e-6)
    assert passes.count == n_passes


@pytest.mark.parametrize("column", ["kind", "gappy"])
@pytest.mark.parametrize("model", [mr.NaiveBayes(), mr.DiscriminantAnalysis("quadratic", shrinkage=0.1)])
def test_sorting_changes_nothing(model, column):
    local = clone(model).fit(TABLE[PREDICTORS], TABLE.kind)
    rows = cut(TABLE.sort_values(column), range(0, N_ROWS + 1, 1000))
    assert_same(local, clone(model).fit(rows[PREDICTORS], rows.kind), TABLE[PREDICTORS])


@pytest.mark.parametrize("model", [mr.NaiveBayes(), mr.DiscriminantAnalysis(), mr.SubsetClassifier(size=1)])
def test_a_decision_rule_fits_them_on_partitions(model):
    rows = cut(TABLE, (0, 1000, N_ROWS))
    rule = mr.DecisionRule(model).fit(rows[PLAIN], rows.event)
    assert_same(clone(model).fit(TABLE[PLAIN], TABLE.event), rule.classifier_, TABLE[PLAIN])


def test_a_path_of_shrinkages():
    local, spread = (mr.DiscriminantAnalysis().path(t[PREDICTORS], t.kind) for t in (TABLE, cut(TABLE)))
    assert_allclose(spread.train_loss, local.train_loss, rtol=1e-6)
    assert_allclose(spread.coefs, local.coefs, rtol=1e-6, atol=1e-9)


ANSWERS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "row_losses"]
LAZY = [
    (mr.NaiveBayes(columns=TEXT), ["a", "colour", "note"], "event", [*ANSWERS, "explain"]),
    (mr.DiscriminantAnalysis("quadratic"), PREDICTORS, "kind", [*ANSWERS, "explain", "transform"]),
    (mr.SubsetClassifier(size=2), PREDICTORS, "kind", [*ANSWERS, "explain"]),
    (mr.LocalClassifier(0.8), ["a"], "event", [*ANSWERS, "predict_interval"]),
    (mr.LocalRegressor(span=0.5), ["a"], "amount", ["predict", "row_losses", "predict_interval"]),
    (mr.BaggedClassifier(mr.NaiveBayes(), rounds=3), PLAIN, "event", ["predict", "predict_proba"]),
    (mr.BaggedRegressor(mr.LinearRegressor(), rounds=3), PLAIN, "amount", ["predict"]),
    (mr.LowRankKernel(rank=5), PLAIN, "amount", ["transform"]),
]


@pytest.mark.parametrize(("model", "predictors", "target", "methods"), LAZY, ids=lambda v: type(v).__name__)
def test_answers_stay_lazy(model, predictors, target, methods):
    table = TABLE.iloc[:300]
    model, rows = clone(model).fit(table[predictors], table[target]), cut(table, (0, 100, 100, 300))
    for method in methods:
        expected, found = (
            getattr(model, method)(t[predictors], *[t[target]] * (method == "row_losses"))
            for t in (table, rows)
        )
        expected = expected.toarray() if scipy.sparse.issparse(expected) else expected
        assert isinstance(found, da.Array)
        assert found.shape[1:] == expected.shape[1:]
        same = assert_array_equal if expected.dtype.kind in "OU" else assert_allclose
        same(found.compute(), expected)
    if hasattr(model, "constant"):
        expected, found = (model.constant(t[predictors], t[target]) for t in (TABLE, cut(TABLE)))
        assert_allclose(found.intercept_, expected.intercept_, rtol=1e-6)


def test_a_local_fit_gives_its_errors_lazily_too():
    model = mr.LocalRegressor(span=0.5).fit(TABLE[["a"]][:300], TABLE.amount[:300])
    found = model.predict(cut(TABLE)[["a"]], return_std=True)
    assert_allclose(dask.compute(*found), model.predict(TABLE[["a"]], return_std=True))


REFUSED = {
    "split_inference": lambda X, y: mr.split_inference(mr.SubsetRegressor(), X, y),
    "partial_fit of a line": lambda X, y: mr.LinearRegressor().partial_fit(X, y),
    "partial_fit of naive Bayes": lambda X, y: mr.NaiveBayes().partial_fit(X, y),
    "partial_fit of a discriminant": lambda X, y: mr.DiscriminantAnalysis().partial_fit(X, y, [0, 1]),
    "LocalRegressor": lambda X, y: mr.LocalRegressor().fit(X, y),
    "LocalClassifier": lambda X, y: mr.LocalClassifier().path(X, y),
    "LowRankKernel": lambda X, y: mr.LowRankKernel().fit(X),
    "BaggedRegressor": lambda X, y: mr.BaggedRegressor(mr.LinearRegressor()).fit(X, y),
    "BaggedClassifier": lambda X, y: mr.BaggedClassifier(mr.NaiveBayes()).fit(X, y),
    "compare": lambda X, y: mr.compare({"line": mr.LinearRegressor()}, X, y),
    "bias_variance": lambda X, y: mr.bias_variance(mr.LinearRegressor(), X, y),
    "bias_variance on a test": lambda X, y: mr.bias_variance(
        mr.LinearRegressor(), TABLE[PLAIN], TABLE.amount, test=(X, y)
    ),
    "detect_shift": lambda X, y: mr.detect_shift(TABLE[PLAIN], X),
    "plot_regions": lambda X, y: mr.plot_regions(mr.NaiveBayes().fit(TABLE[PLAIN], TABLE.kind), X, y),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_all_rows_says_so_before_reading_any(name):
    def unreadable(block):
        raise AssertionError("A partition was read.")

    X = da.zeros((10, 3), chunks=(5, 3)).map_blocks(unreadable, meta=np.empty((0, 3)))
    with pytest.raises(mr.InputError, match=rf"^{name.split()[0]}.* needs all rows at once.* Use "):
        REFUSED[name](X, X[:, 0])
