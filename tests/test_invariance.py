"""Results depend on the problem alone: not on storage, units, order, threads or how weights are given."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import KINDS, correlated, mixed_frame, model_for, odd_sparse, read_only, target

import minrisk as mr


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def assert_same_fit(first, second):
    assert_allclose(first.coef_, second.coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(first.intercept_, second.intercept_, rtol=1e-6, atol=1e-7)
    assert_allclose(first.summary().se, second.summary().se, rtol=1e-6)
    assert_allclose(first.summary().deviance, second.summary().deviance, rtol=1e-9)


def contents(X):
    return X.to_csv() if isinstance(X, pd.DataFrame) else pickle.dumps(X)


FORMS = {
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "odd sparse": odd_sparse,
    "pandas": pd.DataFrame,
    "pandas types": lambda X: pd.DataFrame(X).astype({0: "f4", 1: "i8", 2: "i4", 3: "Int64", 4: "i2"}),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table(dict(zip("abcde", X.T))),
}


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("form", FORMS)
def test_storage_changes_nothing_and_is_not_changed(rng, form):
    X = np.round(2 * correlated(rng, 301, 5)) * (rng.random((301, 5)) < 0.6)
    X[:, 0] += 2000
    y, stored = target(rng, "logistic", X), FORMS[form](X)
    before = contents(stored)
    model, plain = mr.LinearClassifier().fit(stored, y), mr.LinearClassifier().fit(X, y)
    assert_same_fit(model, plain)
    assert_allclose(model.predict_proba(stored), plain.predict_proba(X), atol=1e-9)
    assert_allclose(plain.predict_proba(stored), plain.predict_proba(X), atol=1e-9)
    assert_allclose(plain.explain(stored), model.explain(X), atol=1e-7)
    assert_allclose(plain.predict_interval(stored), model.predict_interval(X), atol=1e-7)
    assert contents(stored) == before


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("errors", ["model", "hc1", "cluster"])
@pytest.mark.parametrize("kind", KINDS)
def test_categories_equal_their_indicators(rng, kind, errors):
    frame, X = mixed_frame(rng, 700)
    y, rows = (
        target(rng, kind, X),
        {"sample_weight": rng.exponential(size=700), "groups": np.arange(700) % 90},
    )
    plain = model_for(kind, standard_errors=errors).fit(X, y, **rows)
    for table in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        model = model_for(kind, standard_errors=errors).fit(table, y, **rows)
        assert_same_fit(model, plain)
        assert_allclose(outputs(model, table), outputs(plain, X), atol=1e-7)


def test_eliminating_the_largest_category_changes_nothing(rng):
    frame, X = mixed_frame(rng, 5000, n_levels=120)
    y = target(rng, "poisson", X)
    assert_same_fit(mr.LinearRegressor("poisson").fit(frame, y), mr.LinearRegressor("poisson").fit(X, y))


@pytest.mark.parametrize(
    "loss", ["gamma", "inverse_gaussian", "binomial", "negative_binomial", mr.Tweedie(1.3), mr.Tweedie(2.5)]
)
def test_compiled_losses_equal_their_numpy_formulas(rng, go_large, loss):
    X = correlated(rng, 400, 4)
    y = target(rng, "gamma", X)
    y = y / (1 + y) if loss == "binomial" else rng.poisson(3 * y) if loss == "negative_binomial" else y
    small = mr.LinearRegressor(loss).fit(X, y)
    go_large()
    assert_same_fit(mr.LinearRegressor(loss).fit(X, y), small)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("alpha", [0.0, 0.1])
@pytest.mark.parametrize("kind", KINDS)
def test_units_offsets_and_order_change_nothing(rng, kind, alpha):
    X = np.round(correlated(rng, 400, 4) * 64) / 64
    y, rows, columns = target(rng, kind, X), rng.permutation(400), [2, 0, 3, 1]
    moved = (X * [1e-9, 1, 1e12, 1] + [0, 1.7e9, 0, -5])[:, columns]
    plain, model = (
        model_for(kind, alpha=alpha).fit(X, y),
        model_for(kind, alpha=alpha).fit(moved[rows], y[rows]),
    )
    assert_allclose(outputs(model, moved), outputs(plain, X), atol=1e-7)


@pytest.mark.parametrize("formula", [None, "bs(age, df=5) + poly(visits, 2) + sex * scale(age) + region"])
@pytest.mark.parametrize("kind", KINDS)
def test_integer_weights_equal_repeated_rows(rng, kind, formula):
    frame, X = mixed_frame(rng, 300)
    y, weights = target(rng, kind, X), rng.integers(0, 4, 300)
    repeated = np.repeat(np.arange(300), weights)
    weighted = model_for(kind, alpha=0.01, formula=formula).fit(frame, y, weights)
    expanded = model_for(kind, alpha=0.01, formula=formula).fit(frame.iloc[repeated], y[repeated])
    assert_allclose(weighted.coef_, expanded.coef_, atol=1e-7)


def large_fit(n_jobs=None):
    rng = np.random.default_rng(1)
    X = correlated(rng, 60_000, 20)
    model = mr.LinearClassifier(n_jobs=n_jobs).fit(X, target(rng, "logistic", X))
    return np.r_[model.coef_[0], model.summary().se]


def test_threads_change_no_digit_and_blas_is_left_as_it_was():
    before = threadpoolctl.ThreadpoolController().select(user_api="blas")
    counts = [library.num_threads for library in before.lib_controllers]
    with ThreadPoolExecutor(3) as callers:
        for result in callers.map(large_fit, [None, 2, -1]):
            assert_array_equal(result, large_fit(1))
    assert [library.num_threads for library in before.lib_controllers] == counts


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_fit():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(large_fit).get(timeout=120), expected)
