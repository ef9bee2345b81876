"""Discriminant analysis, against R, scikit-learn and plain normal densities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import KFold, TimeSeriesSplit
from test_naive_bayes import check_against_reference
from test_text import notes

import minrisk as mr

both_boundaries = pytest.mark.parametrize("boundary", ["linear", "quadratic"])
quietly = pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")


def normal_classes(rng, n_rows=400, width=4, n_classes=3):
    y = rng.permutation(np.arange(n_rows) % n_classes)
    mixing = np.eye(width) + rng.normal(0, 0.5, (n_classes, width, width))
    return np.einsum("ij,ijk->ik", rng.normal(size=(n_rows, width)), mixing[y]) + 0.5 * y[:, None], y


def by_densities(X, y, boundary, shrinkage, new):
    groups = [X[y == k] for k in np.unique(y)]
    covariances = [np.cov(group.T) for group in groups]
    if boundary == "linear":
        covariances = [np.average(covariances, 0, [len(group) - 1 for group in groups])] * len(groups)
    logs = [
        np.log(len(group))
        + multivariate_normal(group.mean(0), (1 - shrinkage) * c + shrinkage * np.diag(c.diagonal())).logpdf(
            new
        )
        for group, c in zip(groups, covariances)
    ]
    return softmax(logs, axis=0).T


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("case", reference.cases("lda") + reference.cases("qda"))
def test_reference_results(case):
    boundary = "linear" if case["kind"] == "lda" else "quadratic"
    check_against_reference(case, mr.DiscriminantAnalysis(boundary, priors=case["settings"]["priors"]))


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, pl.DataFrame])
@pytest.mark.parametrize(("n_rows", "width", "shrinkage"), [(400, 4, 0), (400, 4, 0.3), (30, 50, 0.9)])
@both_boundaries
def test_probabilities_are_the_normal_densities_in_any_units(rng, boundary, n_rows, width, shrinkage, store):
    X, y = normal_classes(rng, n_rows + 20, width)
    moved = X * np.resize([1, 1e-20, 1e20, -1], width) + np.resize([1e7, 0, 0, 0], width)
    model = mr.DiscriminantAnalysis(boundary, shrinkage=shrinkage).fit(store(moved[20:]), y[20:])
    expected = by_densities(X[20:], y[20:], boundary, shrinkage, X[:20])
    assert_allclose(model.predict_proba(store(moved[:20])), expected, atol=1e-6)


def test_full_quadratic_shrinkage_is_naive_bayes(rng):
    X, y = normal_classes(rng)
    model = mr.DiscriminantAnalysis("quadratic", shrinkage=1).fit(X, y)
    assert_allclose(model.predict_proba(X), mr.NaiveBayes().fit(X, y).predict_proba(X), atol=1e-12)


@both_boundaries
def test_many_blocks_give_the_same_digits_on_any_number_of_threads(rng, boundary):
    X, y = normal_classes(rng, 70_000, 8)
    one, two = (mr.DiscriminantAnalysis(boundary, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one[-50:], by_densities(X, y, boundary, 0, X[-50:]), atol=1e-9)


@quietly
@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("shrinkage", [0, 0.2])
@both_boundaries
def test_batches_and_weights_equal_one_fit_to_repeated_rows(rng, boundary, shrinkage):
    (frame, y), weights = notes(rng, 300, n_classes=3, n_words=40), rng.integers(0, 4, 300)
    model = mr.DiscriminantAnalysis(boundary, shrinkage=shrinkage, columns=mr.Columns(text="note"))
    rows = np.repeat(np.arange(300), weights)
    expected, stream = clone(model).fit(frame.iloc[rows], y[rows]), clone(model)
    for batch in np.split(np.argsort(y), [8, 16, 100, 250]):
        stream.partial_fit(frame.iloc[batch], y[batch], [0, 1, 2], weights[batch])
    for fitted in (stream, model.fit(frame, y, weights)):
        assert fitted.terms_ == expected.terms_
        assert_allclose(fitted.predict_proba(frame), expected.predict_proba(frame), atol=1e-6)


@quietly
@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3)])
@pytest.mark.parametrize("table", ["numbers", "wide", "gaps and levels", "text"])
@both_boundaries
def test_the_path_equals_refits_on_each_fold(rng, boundary, table, cv):
    X, y = normal_classes(rng, 120, 150 if table == "wide" else 4)
    if table == "gaps and levels":
        X = pd.DataFrame(X).mask(rng.random(X.shape) < 0.1).assign(g=rng.geometric(0.5, 120).astype(str))
    elif table == "text":
        X, y = notes(rng, 120, 3, n_words=30)
        X = X[["age", "note"]]
    X, weights, values = pd.DataFrame(X), rng.uniform(0.5, 2, 120), [0.5, 0, 0.05]
    model = mr.DiscriminantAnalysis(boundary, shrinkage=values, cv=cv).fit(X, y, weights)
    for k, value in enumerate(values):
        single, losses, held_out = mr.DiscriminantAnalysis(boundary, shrinkage=value), [], []
        for train, test in cv.split(y):
            logs = single.fit(X.iloc[train], y[train], weights[train]).predict_log_proba(X.iloc[test])
            losses += (-logs[np.arange(len(test)), y[test]]).tolist()
            held_out += test.tolist()
        assert model.path_.cv_loss[k] == pytest.approx(
            np.average(losses, weights=weights[held_out]), rel=1e-6
        )
        in_training = np.average(single.fit(X, y, weights).row_losses(X, y), weights=weights)
        assert model.path_.train_loss[k] == pytest.approx(in_training, rel=1e-6, abs=1e-12)
    assert model.shrinkage_ == values[model.path_.cv_loss.argmin()]
    assert_allclose(model.predict_proba(X), model.settled().fit(X, y, weights).predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_coefficients_give_the_scores_on_the_path_too(rng, n_classes):
    X, y = normal_classes(rng, n_classes=n_classes)
    model = mr.DiscriminantAnalysis(shrinkage=0.2).fit(X + 5, y)
    assert_allclose(((X + 5) @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(X + 5))
    path = model.path(X + 5, y, [0, 0.2])
    assert_allclose(path.coefs[1], model.coef_.squeeze())
    assert_allclose(path.intercepts[1], model.intercept_.squeeze())


@pytest.mark.parametrize(("width", "n_classes"), [(4, 3), (2, 5)])
def test_fishers_projection_whitens_the_classes_and_is_scikit_learns(rng, width, n_classes):
    X, y = normal_classes(rng, 400, width, n_classes)
    model, peer = mr.DiscriminantAnalysis().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    projected = model.transform(X)
    deviations = projected - np.array([projected[y == k].mean(0) for k in range(n_classes)])[y]
    assert_allclose(deviations.T @ deviations / (400 - n_classes), np.eye(2), atol=1e-9)
    assert_allclose(np.abs(np.corrcoef(projected.T, peer.transform(X).T).diagonal(2)), 1)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    assert_allclose(projected, (X - X.mean(0)) @ model.scalings_, atol=1e-9)


@pytest.mark.usefixtures("both_routes")
@both_boundaries
def test_constant_and_aliased_columns_are_named_and_change_nothing(rng, boundary):
    X, y = normal_classes(rng)
    padded = np.column_stack([X, np.full(400, 0.1), X[:, 0] - 3 * X[:, 1]])
    with pytest.warns(mr.AliasWarning) as caught:
        model = mr.DiscriminantAnalysis(boundary).fit(padded, y)
    assert [str(warning.message)[-5:-1] for warning in caught] == ["'x4'", "'x5'"]
    assert_allclose(model.predict_proba(padded), by_densities(X, y, boundary, 0, X), atol=1e-9)


@pytest.mark.parametrize("model", [mr.DiscriminantAnalysis("quadratic"), mr.NaiveBayes()])
def test_a_class_without_spread_borrows_the_pooled_variance(model):
    with pytest.warns(mr.SeparationWarning, match="'x0'"):
        model.fit([[0], [0], [0], [-1], [1], [3]], [0, 0, 0, 1, 1, 1])
    odds = multivariate_normal(1, 4).logpdf(2) - multivariate_normal(0, 2).logpdf(2)
    assert model.decision_function([[2]]) == pytest.approx([odds])


def test_a_category_is_its_indicators_without_the_base(rng):
    frame, y = notes(rng)
    model = mr.DiscriminantAnalysis().fit(frame[["age", "sex"]], y)
    plain = mr.DiscriminantAnalysis().fit(np.column_stack([frame.age, frame.sex == "m"]), y)
    assert model.terms_ == ["age", "sex[m]"]
    assert_allclose(model.summary(positive=0).coef, -plain.summary().coef)


@both_boundaries
def test_a_class_may_be_missing_from_a_fold(boundary):
    X, y = np.r_[0:4, 10:14, 20:24][:, None], np.repeat([0, 1, 2], 4)
    model = mr.DiscriminantAnalysis(boundary, shrinkage="cv", cv=KFold(4)).fit(X, y)
    assert_array_equal(model.predict([[1], [11], [21]]), [0, 1, 2])
    with pytest.warns(mr.MinriskWarning, match="No fold"):
        assert_array_equal(model.set_params(cv=KFold(3)).fit(X, y).predict([[1], [11], [21]]), [0, 1, 2])


@quietly
@pytest.mark.parametrize("n_words", [0, 20, 400])
@pytest.mark.parametrize("n_classes", [2, 3])
@both_boundaries
def test_explanations_add_up_to_the_score(rng, boundary, n_classes, n_words):
    frame, y = notes(rng, 80, n_classes, n_words or 5)
    frame = frame if n_words else frame.drop(columns="note")
    frame.loc[::9, "age"] = np.nan
    model = mr.DiscriminantAnalysis(boundary, shrinkage=0.3).fit(frame, y)
    frame.loc[::4, "sex"] = "x"
    parts = model.explain(frame).toarray() if n_words else model.explain(frame)
    assert_allclose(parts.sum(axis=-1) + model.baseline_, model.decision_function(frame), atol=1e-7)
    assert_allclose(parts[::4, ..., model.explained_columns_.index("sex")], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boundary": "cubic"}, "boundary must be one of"),
        ({"shrinkage": 1.5}, "shrinkage must be"),
        ({"shrinkage": "auto"}, "shrinkage must be"),
        ({"priors": [1, 1, 1]}, "sum to 1"),
    ],
)
def test_bad_options_name_their_cause(rng, options, cause):
    with pytest.raises(mr.InputError, match=cause):
        mr.DiscriminantAnalysis(**options).fit(*normal_classes(rng))


def test_a_table_too_large_in_both_directions_is_refused():
    with pytest.raises(mr.InputError, match="too many for discriminant analysis"):
        mr.DiscriminantAnalysis().fit(scipy.sparse.eye_array(6000), np.arange(6000) % 2)
