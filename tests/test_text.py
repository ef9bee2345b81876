"""Raw text columns, in every model that reads a table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold

import minrisk as mr
from minrisk.decisions.reasons import strongest

TEXT = mr.Columns(text="note")


def notes(rng, n_rows=150, n_classes=2, n_words=60):
    """A number, a text and a category. Each class has its own word frequencies."""
    y = rng.integers(n_classes, size=n_rows)
    words, shares = [f"w{j}" for j in range(n_words)], rng.dirichlet(np.full(n_words, 0.3), n_classes)
    texts = [", ".join(rng.choice(words, rng.integers(1, 12), p=shares[k])).title() for k in y]
    frame = pd.DataFrame({"age": rng.normal(40 + y), "note": texts, "sex": rng.choice(["f", "m"], n_rows)})
    return frame, y


def by_hand(frame, vectorizer):
    counts = vectorizer.transform(frame.note).toarray()
    return np.column_stack([frame.age, counts, frame.sex == "f", frame.sex == "m"])


def words_of(texts):
    model = mr.LinearRegressor(alpha=1.0, columns=mr.Columns(text=0)).fit(texts, np.arange(len(texts)))
    return [term[3:-1] for term in model.terms_]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize(
    "model",
    [
        mr.LinearRegressor(alpha=0.1),
        mr.LinearClassifier(penalty="lasso", alpha=0.01),
        mr.SVMClassifier("rbf", C=1.0, gamma=0.1, tol=1e-9),
    ],
)
def test_words_are_the_counts_that_scikit_learn_gives(rng, model):
    frame, y = notes(rng)
    train, vectorizer = frame[:30], CountVectorizer().fit(frame.note[:30])
    ours = clone(model).set_params(standardize=False, columns=TEXT).fit(train, y[:30])
    plain = clone(model).set_params(standardize=False).fit(by_hand(train, vectorizer), y[:30])
    method = "decision_function" if hasattr(ours, "classes_") else "predict"
    assert_allclose(
        getattr(ours, method)(frame), getattr(plain, method)(by_hand(frame, vectorizer)), atol=1e-4
    )


def test_a_penalty_sees_words_unscaled(rng):
    frame, y = notes(rng)
    scaled, plain = (
        mr.LinearClassifier(alpha=0.1, standardize=flag, columns=TEXT).fit(frame[["note"]], y)
        for flag in (True, False)
    )
    assert_allclose(scaled.coef_, plain.coef_)


@pytest.mark.parametrize("kind", [mr.LinearRegressor, mr.LinearClassifier])
def test_each_fold_has_its_own_vocabulary(rng, kind):
    frame, y = notes(rng, 60, n_words=200)
    model = kind(alpha=[0.01, 0.3], columns=TEXT, cv=KFold(3)).fit(frame, y)
    for alpha, loss in zip([0.01, 0.3], model.path_.cv_loss):
        losses = [
            kind(alpha=alpha, columns=TEXT).fit(frame.iloc[a], y[a]).row_losses(frame.iloc[b], y[b])
            for a, b in KFold(3).split(y)
        ]
        assert loss == pytest.approx(np.mean(losses), rel=1e-4)


def test_words_ignore_case_and_unicode_form_and_keep_other_scripts_whole():
    texts = ["Café CAFE\N{COMBINING ACUTE ACCENT} a 42!", "हिन्दी भाषा", "免费 ok", "", "- ?"]
    assert words_of(texts) == sorted(["café", "42", "हिन्दी", "भाषा", "免", "费", "ok"])


def test_every_kind_of_table_gives_the_same_model(rng):
    frame, y = notes(rng)
    frame.loc[::7, "note"] = None
    texts = [None if pd.isna(text) else text for text in frame.note]
    tables = [frame[["note"]], frame[["note"]].astype("category"), frame.note, texts, pl.Series(texts)]
    tables += [pl.DataFrame({"note": texts}), pa.table({"note": texts}), np.array(texts)[:, None]]
    results = []
    for X in tables:
        with pytest.warns(mr.DataWarning, match=r"Missing text has no words: '\w+' \(22 rows\)"):
            results.append(mr.LinearRegressor(alpha=0.1, columns=mr.Columns(text=0)).fit(X, y).predict(X))
    assert_allclose(results, [results[0]] * len(tables))


def test_free_text_is_recognised_and_long_labels_are_not(rng):
    frame, y = notes(rng)
    frame["job"] = rng.choice(["works in a bank", "works on a farm", "has no work now"], len(y))
    model = mr.LinearClassifier(alpha=0.1).fit(frame, y)
    assert [column.role for column in model.schema_.inputs] == ["number", "text", "category", "category"]
    assert not model.set_params(columns=mr.Columns(categorical="note")).fit(frame, y).schema_.texts


def test_a_formula_can_add_a_text(rng):
    frame, y = notes(rng)
    model = mr.LinearClassifier(alpha=0.1, columns=TEXT)
    expected = clone(model).fit(frame, y).predict_proba(frame)
    for formula in ("note + age + sex", "."):
        assert_allclose(model.set_params(formula=formula).fit(frame, y).predict_proba(frame), expected, 1e-6)
    assert model.set_params(formula="age").fit(frame, y).terms_ == ["age"]


def test_a_stream_learns_new_words(rng):
    frame, y = notes(rng, n_words=200)
    whole = mr.LinearRegressor(alpha=0.1, standardize=False, columns=TEXT)
    stream = clone(whole).partial_fit(frame[:40], y[:40]).partial_fit(frame[40:], y[40:])
    assert stream.terms_ == whole.fit(frame, y).terms_
    assert_allclose(stream.coef_, whole.coef_, atol=1e-6)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("formula", [None, "age * sex + note"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_explanation_holds_only_the_words_of_its_row(rng, n_classes, formula):
    frame, y = notes(rng, n_classes=n_classes)
    model = mr.LinearClassifier(alpha=0.1, columns=TEXT, formula=formula).fit(frame, y)
    parts, names = model.explain(frame), np.array(model.explained_columns_)
    assert scipy.sparse.issparse(parts)
    assert_allclose(parts.toarray().sum(axis=-1) + model.baseline_, model.decision_function(frame), atol=1e-9)
    credited = names[np.atleast_2d(parts.toarray()[0]).any(axis=0)]
    words = {f"note[{word}]" for word in frame.note[0].lower().split(", ")}
    assert {name for name in credited if name.startswith("note")} == words


def test_a_wide_sparse_table_has_a_sparse_explanation(rng):
    X = scipy.sparse.random_array((300, 2000), density=0.01, rng=rng, format="csr")
    columns = mr.Columns(offset=5)
    with pytest.warns(mr.AliasWarning):
        model = mr.LinearRegressor(alpha=0.1, columns=columns).fit(X, rng.normal(size=300))
    for rows in (X, X[:3], X[:3].toarray()):
        assert_allclose(model.explain(rows).sum(axis=1) + model.baseline_, model.predict(rows), atol=1e-9)
    assert model.explain(X).nnz <= X.nnz


def test_the_strongest_sparse_reasons_are_the_dense_ones(rng):
    strength = rng.integers(-3, 4, (50, 9)) * (rng.random((50, 9)) < 0.3) * 1.0
    assert_array_equal(strongest(scipy.sparse.csr_array(strength), 4), strongest(strength, 4))


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"columns": mr.Columns(text="note", categorical="note")}, {}, "both text and categorical"),
        ({"columns": mr.Columns(text="nope")}, {}, "text names the column 'nope'"),
        ({"columns": mr.Columns(text="note", missing="error")}, {"note": None}, "'note' is missing"),
        ({"columns": TEXT}, {"note": b"bytes"}, "must hold text, but holds bytes"),
        ({"columns": TEXT, "formula": "note:sex"}, {}, "'note' is text"),
        ({"columns": TEXT, "formula": "log(note)"}, {}, "'note' is text"),
    ],
)
def test_bad_text_names_its_cause(rng, options, change, cause):
    frame, y = notes(rng)
    with pytest.raises(mr.InputError, match=cause):
        mr.LinearRegressor(alpha=0.1, **options).fit(frame.assign(**change), y)
