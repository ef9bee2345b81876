"""Naive Bayes, against R, scikit-learn and sums by hand."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from test_text import notes

import minrisk as mr

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")
COUNTED = {"visits": "multinomial", "calls": "multinomial"}


def mixed(rng, n_rows=200, n_classes=3):
    """Every likelihood, with gaps in each."""
    frame, y = notes(rng, n_rows, n_classes, n_words=150)
    frame["smoker"] = pd.array(rng.random(n_rows) < 0.3 + 0.1 * y, dtype="boolean")
    frame["visits"], frame["calls"] = rng.poisson(1.0 + y), rng.poisson(2.0, n_rows)
    frame["town"] = [f"t{code}" for code in rng.geometric(0.2, n_rows)]
    return frame.mask(rng.random(frame.shape) < 0.1), y


def counts_and_classes(rng, n_classes):
    y = rng.integers(n_classes, size=300)
    return rng.poisson(rng.gamma(1, 0.2, (n_classes, 40))[y]), y


def check_against_reference(case, model):
    table, expected = reference.table(case["data"]), case["expected"]
    X, y = table[case["features"]], table[case["target"]]
    proba = model.fit(X, y).predict_proba(X)
    tolerance = {"rtol": case["rtol"], "atol": case["atol"]}
    assert list(map(str, model.classes_)) == list(map(str, expected["classes"]))
    assert_allclose(proba[:10], expected["proba"], **tolerance)
    assert_allclose(model.row_losses(X, y).mean(), expected["log_loss"], **tolerance)
    assert (model.predict(X) == y).sum() == expected["n_correct"]
    if rows := case["settings"].get("missing_rows"):
        assert_allclose(proba[rows], expected["proba_missing"], **tolerance)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("case", reference.cases("naive_bayes"))
def test_reference_results(case):
    check_against_reference(case, mr.NaiveBayes(smoothing=case["settings"]["laplace"]))


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("kind", ["Bernoulli", "Multinomial", "Categorical"])
def test_counts_agree_with_scikit_learn(rng, kind, n_classes, store):
    X, y = counts_and_classes(rng, n_classes)
    X, weights = X.clip(0, 1) if kind == "Categorical" else X, rng.uniform(0.1, 3, len(y))
    peer = getattr(naive_bayes, f"{kind}NB")(
        alpha=0.3, **{"min_categories": 2} if kind == "Categorical" else {}
    )
    varied = X[:, X.any(axis=0)]
    model = mr.NaiveBayes(kind.lower(), smoothing=0.3).fit(store(varied), y, weights)
    assert_allclose(
        model.predict_log_proba(store(varied)),
        peer.fit(varied, y, weights).predict_log_proba(varied),
        atol=1e-10,
    )


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, pl.DataFrame])
def test_normals_skip_gaps_and_ignore_units(rng, store):
    y = rng.integers(3, size=700)
    X = rng.normal(y[:, None], 1 + y[:, None], (700, 5))
    X[rng.random(X.shape) < 0.1] = np.nan
    logs = [
        np.log(np.mean(y == k))
        + np.nansum(norm.logpdf(X, np.nanmean(X[y == k], 0), np.nanstd(X[y == k], 0, ddof=1)), axis=1)
        for k in range(3)
    ]
    moved = store(X * [1, 1e-30, 1e30, 1, -1] + [0, 0, 0, 1.7e9, 0])
    assert_allclose(mr.NaiveBayes().fit(moved, y).predict_proba(moved), softmax(logs, axis=0).T, atol=1e-6)


@pytest.mark.usefixtures("both_routes")
def test_a_far_row_of_tiny_weight_costs_no_digits(rng):
    X, y, weights = rng.normal(size=(60, 2)), np.arange(60) % 2, np.ones(60)
    X[0], weights[0] = 1e9, 1e-40
    expected = mr.NaiveBayes().fit(X[1:], y[1:]).predict_proba(X[1:])
    assert_allclose(mr.NaiveBayes().fit(X, y, weights).predict_proba(X[1:]), expected, rtol=1e-9)


def test_likelihoods_follow_the_columns(rng):
    frame, y = mixed(rng)
    kinds = ["gaussian", "multinomial", "categorical", "bernoulli", "gaussian", "gaussian", "categorical"]
    assert mr.NaiveBayes().fit(frame, y).likelihoods_ == dict(zip(frame, kinds))
    chosen = {"note": "bernoulli", "visits": "categorical", "age": "bernoulli"}
    assert mr.NaiveBayes(chosen).fit(frame, y).likelihoods_.items() >= chosen.items()


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_table_of_counts_is_recognised_however_it_is_stored(rng, store):
    X, y = counts_and_classes(rng, 2)
    for values, kind in ((X, "multinomial"), (X > 0, "bernoulli"), (rng.poisson(2, X.shape), "gaussian")):
        assert set(mr.NaiveBayes().fit(store(values), y).likelihoods_.values()) == {kind}


@pytest.mark.parametrize("kind", ["Bernoulli", "Multinomial"])
def test_raw_text_is_scikit_learns_pipeline(rng, kind):
    frame, y = notes(rng, n_classes=3, n_words=300)
    words = CountVectorizer().fit(frame.note[:60])
    peer = getattr(naive_bayes, f"{kind}NB")().fit(words.transform(frame.note[:60]), y[:60])
    model = mr.NaiveBayes(kind.lower()).fit(frame.note[:60], y[:60])
    assert_allclose(model.predict_proba(frame.note), peer.predict_proba(words.transform(frame.note)))


@pytest.mark.parametrize("text", ["bernoulli", "multinomial"])
def test_a_row_of_gaps_gets_the_priors_and_is_reported(rng, text):
    frame, y = mixed(rng)
    model = mr.NaiveBayes(COUNTED | {"note": text}, priors={0: 0.5, 1: 0.2, 2: 0.3}).fit(frame, y)
    row = frame[:1].mask(np.ones((1, 7), dtype=bool)).assign(town="elsewhere")
    with pytest.warns(mr.DataWarning) as caught:
        assert_allclose(model.predict_proba(row), [[0.5, 0.2, 0.3]])
    missing, unseen = (str(warning.message) for warning in caught)
    assert missing.count("(1 row)") == 6
    assert unseen == "Unseen levels were skipped: 'town' (1 row)."


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize("text", ["bernoulli", "multinomial"])
def test_batches_and_weights_equal_one_fit_to_repeated_rows(rng, text, smoothing):
    (frame, y), weights = mixed(rng), rng.integers(0, 4, 200)
    model = mr.NaiveBayes(COUNTED | {"note": text}, smoothing=smoothing)
    rows = np.repeat(np.arange(200), weights)
    expected, stream = clone(model).fit(frame.iloc[rows], y[rows]), clone(model)
    for batch in np.array_split(np.argsort(y), 9):  # Most batches have one class, and new words and levels.
        stream.partial_fit(frame.iloc[batch], y[batch], [0, 1, 2], weights[batch])
        stream = pickle.loads(pickle.dumps(stream))
    for fitted in (stream, model.fit(frame, y, weights)):
        assert fitted.summary().terms == expected.summary().terms
        assert_allclose(fitted.predict_proba(frame), expected.predict_proba(frame), atol=1e-7)


def test_weights_that_add_up_to_one_keep_the_variances(rng):
    X, y = rng.normal(size=(50, 3)), np.arange(50) % 2
    expected = mr.NaiveBayes().fit(X, y).predict_proba(X)
    assert_allclose(mr.NaiveBayes().fit(X, y, np.full(50, 0.02)).predict_proba(X), expected)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("kind", ["bernoulli", "multinomial"])
@pytest.mark.parametrize("oddity", ["duplicates", "unsorted", "gaps"])
def test_sparse_oddities_give_the_dense_result(rng, kind, oddity):
    X, y = counts_and_classes(rng, 3)
    X = np.where(rng.random(X.shape) < 0.01 * (oddity == "gaps"), np.nan, X)
    plain, copies = scipy.sparse.csr_array(X[:, ::-1]), 2 if oddity == "duplicates" else 1
    data, indices = np.repeat(plain.data / copies, copies), np.repeat(39 - plain.indices, copies)
    odd = scipy.sparse.csr_array((data, indices, copies * plain.indptr), X.shape)
    for array in (odd.data, odd.indices, odd.indptr):
        array.flags.writeable = False
    expected = mr.NaiveBayes(kind).fit(X, y).predict_proba(X)
    assert_allclose(mr.NaiveBayes(kind).fit(odd, y).predict_proba(odd), expected)


def test_columns_without_spread_are_named():
    X = pd.DataFrame({"flat": 0.1, "flag": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 1, 2, 4]})
    with (
        pytest.warns(mr.AliasWarning, match="'flat'"),
        pytest.warns(mr.SeparationWarning, match="in 'flag',"),
    ):
        model = mr.NaiveBayes().fit(X, X.flag)
    proba = model.predict_proba(X.assign(flat=7))
    assert_array_equal(proba.argmax(axis=1), X.flag)
    assert 0 < proba.min() < 0.01


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("text", ["bernoulli", "multinomial", None])
def test_explanations_add_up_and_gaps_add_nothing(rng, n_classes, text):
    frame, y = mixed(rng, n_classes=n_classes)
    model = mr.NaiveBayes(
        COUNTED | {"note": text or "auto"}, columns=mr.Columns(ignore=[] if text else "note")
    )
    parts = model.fit(frame, y).explain(frame)
    assert scipy.sparse.issparse(parts) == bool(text)
    parts = parts.toarray() if text else parts
    assert_allclose(parts.sum(axis=-1) + model.baseline_, model.decision_function(frame), atol=1e-9)
    for name in frame.columns.drop("note"):
        assert not parts[frame[name].isna(), ..., model.explained_columns_.index(name)].any()


def test_a_wide_sparse_table_has_a_sparse_explanation(rng):
    X = scipy.sparse.random_array((300, 2000), density=0.01, rng=rng, format="csr")
    X.data[::50] = np.nan
    model = mr.NaiveBayes("bernoulli").fit(X, rng.integers(2, size=300))
    assert model.explain(X).nnz <= X.nnz
    for rows in (X, X[:3]):
        assert_allclose(model.explain(rows).sum(axis=1) + model.baseline_, model.decision_function(rows))


def test_the_summary_has_each_classs_estimates():
    X = pd.DataFrame({"x": [1.0, 3, 2, 6], "g": list("aaab")})
    table = mr.NaiveBayes().fit(X, list("nnyy")).summary().to_frame()["estimate"]
    assert table["n"].to_dict() == pytest.approx(
        {"(prior)": 0.5, "x (mean)": 2, "x (sd)": 2**0.5, "g[a]": 0.75, "g[b]": 0.25}
    )


def test_threads_change_no_digit(rng):
    X, y = rng.normal(size=(120_000, 10)), rng.integers(3, size=120_000)
    assert_array_equal(*(mr.NaiveBayes(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2)))


def test_small_fits_never_load_the_compiler():
    code = """
import minrisk as mr, sys
X, y = ["win a big prize", "see you at home", "win cash right now", "at home right now"], [1, 0, 1, 0]
mr.NaiveBayes().fit(X, y).predict(X)
for model in (mr.NaiveBayes(), mr.DiscriminantAnalysis("quadratic")):
    model.fit([[1], [2], [4], [3]], y).predict([[1]])
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


X4 = pd.DataFrame({"a": [1.0, 2, 3, 5], "b": [1.0, 0, 4, 2], "g": pd.Categorical(list("uvuv"))})


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(
    ("options", "a", "cause"),
    [
        ({"likelihood": "normal"}, 1, "likelihood must be one of"),
        ({"likelihood": {"z": "gaussian"}}, 1, "likelihood names the column 'z'"),
        ({"likelihood": {"g": "gaussian"}}, 1, "'g' holds labels"),
        ({"likelihood": "multinomial"}, -1, "Negative values in data: 'a'"),
        ({"likelihood": "bernoulli"}, np.inf, "'a' holds infinity in 1 row"),
        ({}, -np.inf, "'a' holds infinity in 1 row"),
        ({}, 1e200, "'a' are too large"),
        ({"columns": mr.Columns(missing="error")}, np.nan, "'a' is missing"),
        ({"columns": mr.Columns(offset="b")}, 1, "no exposure or offset"),
        ({"smoothing": -1}, 1, "smoothing must be"),
        ({"priors": [0.5, 0.6]}, 1, "sum to 1"),
        ({"priors": {0: 0.5, 2: 0.5}}, 1, "unknown class 2"),
    ],
)
def test_bad_input_names_its_cause(options, a, cause):
    bad = X4.assign(a=[a, 2, 3, 5])
    with pytest.raises(mr.InputError, match=cause):
        mr.NaiveBayes(**options).fit(bad, [0, 0, 1, 1])
    if a != 1:
        model = mr.NaiveBayes(**options).fit(X4, [0, 0, 1, 1])
        answers = () if a == 1e200 else (model.predict, model.predict_proba, model.decision_function)
        for method in (*answers, model.explain):
            with pytest.raises(mr.InputError, match=cause):
                method(bad)


@pytest.mark.parametrize("model", [mr.NaiveBayes("gaussian"), mr.DiscriminantAnalysis("quadratic")])
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_a_huge_value_goes_to_the_widest_class_and_stops_no_other_row(rng, model, kind):
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 2)) * np.array([[1, 1], [5, 1], [1, 5]])[y]
    new = np.vstack([[[1e200, 0.0], [0.0, -1e308]], X])
    proba = model.fit(kind(X), y).predict_proba(kind(new))
    assert proba[:2].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert_allclose(proba[2:], model.predict_proba(kind(X)), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_long_rows_of_a_large_table_get_the_normal_posterior(rng, go_large, dtype):
    """The rows lie apart with NaN between them, some have gaps, and their count is no multiple of 4."""
    go_large()
    y, wider = rng.integers(0, 3, 1003), np.full((1003, 24), np.nan, dtype)
    X = wider[:, :19]
    X[:] = 1000 + rng.normal(0.2 * y[:, None], 1 + 0.1 * y[:, None], X.shape)
    X[300:310, 4] = X[0, 18] = np.nan
    found = mr.NaiveBayes().fit(X, y).predict_proba(X)
    logs = [
        np.nansum(norm.logpdf(X, np.nanmean(own, 0), np.nanstd(own, 0, ddof=1)), axis=1) + np.log(len(own))
        for own in (X[y == k].astype(float) for k in range(3))
    ]
    assert_allclose(found, softmax(logs, axis=0).T, rtol=1e-8)
