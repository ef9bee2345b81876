"""Interpolated fits stay within `tol` of exact ones, and their number does not grow with the rows."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minrisk as mr
from minrisk.solvers.local.cloud import Cloud
from minrisk.solvers.local.fits import Fits
from minrisk.solvers.local.proxies import Proxies

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.MinriskWarning")

PREDICTORS = {
    "skewed": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "clustered": lambda rng, shape: (
        (k := rng.choice(4, (shape[0], 1), p=[0.5, 0.3, 0.15, 0.05])) + rng.normal(size=shape) / 6**k / 5
    ),
    "tied": lambda rng, shape: np.where(rng.random(shape) < 0.3, 0, rng.exponential(size=shape).round(3)),
}


def problem(rng, kind, shape):
    """Rows, their signal, and queries: training rows, new rows, and points anywhere in the range."""
    X = PREDICTORS[kind](rng, shape)
    anywhere = rng.uniform(X.min(axis=0), np.quantile(X, 0.99, axis=0), (300, shape[1]))
    queries = np.vstack([X[:500], PREDICTORS[kind](rng, (500, shape[1])), anywhere])
    return X, np.sin(2 * X.clip(max=5)).sum(axis=1), queries


@pytest.fixture
def n_fits(monkeypatch):
    counts, fit = [], Fits.__init__

    def counted(self, problem, queries, radii, precision):
        counts.append(len(radii))
        fit(self, problem, queries, radii, precision)

    monkeypatch.setattr(Fits, "__init__", counted)
    return counts


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize(("n_columns", "tol", "rounds"), [(1, 1e-4, 0), (1, 1e-3, 2), (2, 1e-2, 0)])
def test_regression_stays_within_tol(rng, kind, n_columns, tol, rounds):
    X, signal, queries = problem(rng, kind, (6000 if rounds else 12_000, n_columns))
    y = signal + rng.standard_t(3, len(X)) / 3
    exact, quick = (mr.LocalRegressor(span=0.3, robust_iterations=rounds, tol=t).fit(X, y) for t in (0, tol))
    assert 0 < np.abs(quick.predict(queries) - exact.predict(queries)).max() <= tol * y.std()


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_stay_within_tol(rng, kind, n_classes):
    X, signal, queries = problem(rng, kind, (8000, 1))
    y = (np.outer(signal, [2, -2, 0][:n_classes]) + rng.gumbel(size=(8000, n_classes))).argmax(axis=1)
    exact, quick = (mr.LocalClassifier(0.3, tol=tol).fit(X, y).predict_proba(queries) for tol in (0, 1e-3))
    assert 0 < np.abs(quick - exact).max() <= 1e-3 * min(np.std(y == k) for k in range(n_classes))


def test_standard_errors_and_held_out_losses_follow(rng):
    X, signal, queries = problem(rng, "skewed", (4000, 1))
    y = signal + rng.normal(size=4000)
    exact, quick = (mr.LocalRegressor(tol=tol).fit(X, y) for tol in (0, 1e-4))
    assert_allclose(quick.path_.cv_loss, exact.path_.cv_loss, rtol=1e-4)
    assert_allclose(
        *(model.predict(queries, return_std=True) for model in (quick, exact)), atol=1e-4 * y.std()
    )


@pytest.mark.parametrize("n_columns", [1, 2])
def test_an_answer_depends_on_no_other_query_and_no_thread_count(rng, n_columns):
    X, signal, queries = problem(rng, "skewed", (10_000, n_columns))
    one, two = (mr.LocalRegressor(span=0.4, tol=1e-2, n_jobs=n_jobs).fit(X, signal) for n_jobs in (1, 2))
    alone = [one.predict(query[None])[0] for query in queries[::100]]
    assert_array_equal(one.predict(queries), two.predict(queries))
    assert_allclose(two.predict(queries)[::100], alone, atol=1e-10)


@pytest.mark.parametrize("model", [mr.LocalRegressor(), mr.LocalClassifier(0.3)])
def test_more_rows_need_no_more_fits(rng, n_fits, model):
    totals = []
    for n_rows in (15_000, 60_000):
        X, signal, _ = problem(rng, "skewed", (n_rows, 1))
        model.fit(X, 1.0 * (signal + rng.logistic(size=n_rows) > 0)).predict_interval(X)
        totals.append(sum(n_fits) - sum(totals))
    assert totals[1] < 1.2 * totals[0]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("n_axes", [1, 3])
def test_radii_are_exact(rng, n_axes):
    points, masses = PREDICTORS["tied"](rng, (n_axes, 900)).round(2), rng.integers(1, 5, 900)
    queries = np.hstack([points[:, :300], rng.normal(size=(n_axes, 50))])
    distances = np.sort(np.linalg.norm(points.repeat(masses, axis=1)[:, None] - queries[..., None], axis=0))
    for mass in (1, 40, 1000, masses.sum()):
        assert_allclose(Cloud(points, 1.0 * masses).reach(mass)(queries), distances[:, mass - 1], atol=1e-12)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("origin", [0, 1e8])
def test_proxies_have_the_sums_of_their_rows(rng, kind, origin):
    x = np.unique(origin + PREDICTORS[kind](rng, (5000, 1)))
    weights, residuals = rng.lognormal(0, 2, len(x)), rng.normal(size=len(x))
    queries = np.append(rng.choice(x, 30), [x[0], x[-1], x[-1] + 1])
    radii = np.sort(np.abs(x - queries[:, None]))[np.arange(33), rng.integers(5, len(x), 33)]
    gradients, grams = Proxies.of(x, weights, residuals).squares(queries, radii, 3)
    for query, radius, gradient, gram in zip(queries, radii, gradients, grams):
        terms = np.vander(u := ((x - query) / radius).clip(-1, 1), 3, increasing=True)
        weighted = terms.T * weights * (1 - np.abs(u) ** 3) ** 3
        assert_allclose(gram, weighted @ terms, rtol=0, atol=1e-11 * gram[0, 0])
        assert_allclose(gradient, weighted @ residuals, rtol=0, atol=1e-11 * gram[0, 0])


def test_small_fits_never_load_the_compiler():
    code = "import minrisk, sys; X = [[k] for k in range(200)];"
    code += "minrisk.LocalClassifier().fit(X, [k % 2 for k in range(200)]).predict_interval(X);"
    subprocess.run([sys.executable, "-c", code + "assert 'numba' not in sys.modules"], check=True)
