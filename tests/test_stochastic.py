"""Stochastic descent needs no tuning, and streams come to what one fit gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import KINDS, correlated, mixed_frame, model_for, target

import minrisk as mr
from minrisk.data.design import rows_of_runs
from minrisk.solvers.batches import Batches


def raw_table(rng, kind, n_rows, layout="dense"):
    X = correlated(rng, n_rows, 6)
    if layout == "sparse":
        X = scipy.sparse.random_array((n_rows, 1500), density=0.01, rng=rng, format="csr")
        X = X @ scipy.sparse.diags_array(np.geomspace(0.01, 100, 1500))
    if layout == "heavy tails":
        X = rng.standard_t(2.5, X.shape)
    y = target(rng, kind, X.clip(-5, 5) if layout == "heavy tails" else X)
    if layout == "sparse":
        return X, y
    return X * np.geomspace(1e-4, 1e4, 6) + [0, 5, 0, 1.7e9, 0, 0], y


@pytest.mark.parametrize("layout", ["dense", "sorted", "sparse", "heavy tails"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["stochastic", mr.Stochastic(batch_size=256)], ids=["growing", "fixed"])
def test_defaults_converge(rng, kind, layout, solver):
    X, y = raw_table(rng, kind, 6000, layout)
    order = np.argsort(y) if layout == "sorted" else np.arange(len(y))
    model = model_for(kind, alpha=0.03 if layout == "sparse" else 0.0)
    least = model.fit(X, y).history_[-1]
    assert -1e-7 <= min(model.set_params(solver=solver).fit(X[order], y[order]).history_) / least - 1 <= 1e-3


@pytest.mark.parametrize("solver", ["stochastic", "subgradient", mr.Stochastic(batch_size=64)], ids=range(3))
@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_a_hinge_leaves_a_start_where_the_larger_class_is_on_its_corner(rng, solver, share):
    frame, X = mixed_frame(rng, 1500)
    y = (score := target(rng, "squared", X)) < np.quantile(score, share)
    model = mr.LinearClassifier("hinge", alpha=0.01)
    least = model.fit(frame, y).history_[-1]
    assert min(model.set_params(solver=solver).fit(frame, y).history_) <= 1.01 * least


def test_a_tall_table_needs_a_part_of_one_epoch(rng, monkeypatch):
    X, y = raw_table(rng, "logistic", 300_000)
    order, drawn, draw = np.argsort(y), [], Batches.draw
    monkeypatch.setattr(Batches, "draw", lambda self, size: drawn.append(size) or draw(self, size))
    model = mr.LinearClassifier(solver="stochastic").fit(X[order], y[order])
    assert sum(drawn) < 150_000
    assert model.row_losses(X, y).mean() <= 1.001 * mr.LinearClassifier().fit(X, y).history_[-1]
    assert np.isnan(model.summary().se).all()  # It is several standard errors from the optimum.


@pytest.mark.parametrize(("n_rows", "size"), [(5, 1), (103, 10), (140_001, 2048), (140_001, 1000)])
def test_an_epoch_takes_each_row_once(rng, n_rows, size):
    batches, epochs = Batches(n_rows, size, rng), [[], []]
    for epoch in epochs:
        while not epoch or not batches.ends_epoch:
            epoch.append(rows_of_runs(batches.draw(size), batches.run, n_rows))
        assert_array_equal(np.sort(np.concatenate(epoch)), np.arange(n_rows))
        assert np.median(list(map(len, epoch))) == size
    assert not np.array_equal(*map(np.concatenate, epochs))


@pytest.mark.parametrize("kind", [mr.Gradient, mr.Subgradient])
def test_a_fixed_step_that_diverges_returns_the_best_point_and_says_so(rng, kind):
    X, y = raw_table(rng, "poisson", 100)
    with pytest.warns(mr.ConvergenceWarning, match="another step"):
        model = mr.LinearRegressor("poisson", solver=kind(step=50.0)).fit(X, y)
    assert model.row_losses(X, y).mean() / 2 <= model.history_[0] * (1 + 1e-9)


@pytest.mark.parametrize("solver", ["quasi_newton", "gradient", "stochastic", "subgradient"])
def test_every_solver_sees_separation_by_two_columns(rng, solver):
    X = correlated(rng, 200, 3)
    with pytest.warns(mr.SeparationWarning):
        assert mr.LinearClassifier(solver=solver).fit(X, X[:, 0] > X[:, 1]).converged_


def test_the_seed_decides_the_result_and_the_threads_do_not(rng, go_large):
    go_large()
    X, y = raw_table(rng, "logistic", 20_000)
    fits = [
        mr.LinearClassifier(solver="stochastic", **o).fit(X, y)
        for o in ({}, {"n_jobs": 1}, {"random_state": 1})
    ]
    assert_array_equal(fits[0].coef_, fits[1].coef_)
    assert not np.array_equal(fits[0].coef_, fits[2].coef_)


def streamed(model, X, y, size, epochs=1, **options):
    for start in list(range(0, len(y), size)) * epochs:
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
    return model


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.1}, {"penalty": "lasso", "alpha": 0.1}, {"constraint": mr.Bounds(0)}]
)
@pytest.mark.parametrize("size", [1, 70])
def test_a_least_squares_stream_equals_one_fit(rng, options, size):
    X, y = raw_table(rng, "squared", 200)
    model = streamed(mr.LinearRegressor(**options), X, y, size)
    whole = mr.LinearRegressor(**options).fit(X, y)
    assert_allclose(model.predict(X), whole.predict(X), atol=1e-6)
    assert_array_equal(model.coef_ == 0, whole.coef_ == 0)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (mr.LinearClassifier(), "logistic"),
        (mr.LinearClassifier(), "multinomial"),
        (mr.LinearClassifier(penalty="lasso", alpha=0.01), "multinomial"),
        (mr.LinearClassifier("hinge", alpha=0.01), "multinomial"),
        (mr.LinearClassifier("squared_hinge"), "logistic"),
        (mr.LinearRegressor("poisson"), "poisson"),
        (mr.LinearRegressor("gamma"), "gamma"),
        (mr.LinearRegressor(mr.Quantile(0.9)), "squared"),
        (mr.LinearRegressor(mr.Huber(0.5)), "squared"),
    ],
)
@pytest.mark.parametrize(("n_rows", "size", "gap"), [(600, 2, 0.04), (6000, 300, 0.004)])
def test_one_pass_over_a_stream_comes_close(rng, model, kind, n_rows, size, gap):
    X, y = raw_table(rng, kind, n_rows)
    options = {"classes": np.unique(y)} if kind in ("logistic", "multinomial") else {}
    loss = streamed(clone(model), X, y, size, **options).row_losses(X, y).mean()
    assert loss == pytest.approx(clone(model).fit(X, y).row_losses(X, y).mean(), rel=gap)


def test_a_sparse_stream_and_a_sorted_one(rng):
    X, y = raw_table(rng, "logistic", 6000, "sparse")
    model = mr.LinearClassifier(alpha=0.03)
    whole = clone(model).fit(X, y).coef_[0] * np.geomspace(0.01, 100, 1500)
    assert (
        np.corrcoef(streamed(clone(model), X, y, 500, 2).coef_[0] * np.geomspace(0.01, 100, 1500), whole)[
            0, 1
        ]
        > 0.95
    )
    X, y = raw_table(rng, "logistic", 4000)
    order = np.argsort(y)
    loss = (
        streamed(mr.LinearClassifier(), X[order], y[order], 200, 10, classes=[0, 1]).row_losses(X, y).mean()
    )
    assert loss <= 1.02 * mr.LinearClassifier().fit(X, y).history_[-1]


def test_levels_that_come_late_get_terms_and_a_saved_stream_goes_on(rng, tmp_path):
    frame, X = mixed_frame(rng, 600)
    order = np.argsort(-frame.region.str[1:].astype(int).to_numpy(), kind="stable")
    frame, y = frame.iloc[order], target(rng, "squared", X)[order]
    mr.save(streamed(mr.LinearRegressor(alpha=0.01), frame[:300], y[:300], 100), tmp_path / "m")
    model = streamed(mr.load(tmp_path / "m"), frame[300:], y[300:], 100)
    whole = mr.LinearRegressor(alpha=0.01).fit(frame, y)
    assert model.terms_ == whole.terms_
    assert_allclose(model.coef_, whole.coef_, atol=1e-8)
    new = pd.DataFrame(frame[:1]).assign(region="elsewhere")
    with pytest.warns(mr.DataWarning):
        assert_allclose(model.predict(new), whole.predict(new))


def test_a_stream_constrains_the_same_contrasts_as_a_fit(rng):
    frame, X = mixed_frame(rng, 200)
    frame, y = frame.sort_values("region", ascending=False), target(rng, "squared", X)
    model = mr.LinearRegressor(constraint=mr.Bounds(0))
    assert_allclose(streamed(clone(model), frame, y, 20).coef_, model.fit(frame, y).coef_, atol=1e-8)


def test_a_stream_goes_on_from_a_fit_in_any_storage_and_survives_a_bad_batch(rng):
    X = correlated(rng, 4000, 3) + 2
    y = target(rng, "logistic", X)
    model = mr.LinearClassifier().fit(X[:3000], y[:3000])
    for bad_X, bad_y, cause in (
        (X[:2], [0, 5], "classes are"),
        (X[:2, :2], [0, 1], "features"),
        (X[:2] * np.inf, [0, 1], "nfinit"),
    ):
        with pytest.raises(mr.InputError, match=cause):
            model.partial_fit(bad_X, bad_y)
    with pytest.warns(mr.MinriskWarning, match="earlier rows"):
        streamed(model, scipy.sparse.csr_array(X[3000:]), y[3000:], 50)
    assert_allclose(model.coef_, mr.LinearClassifier().fit(X, y).coef_, atol=0.03)
    assert not hasattr(mr.LinearClassifier(penalty="lasso"), "partial_fit")
