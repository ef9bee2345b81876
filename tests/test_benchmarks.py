import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize
from sklearn.linear_model import HuberRegressor, QuantileRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

ROOT = Path(__file__).parent.parent


@pytest.fixture
def harness(monkeypatch):
    """Imports a module of the benchmarks, which are not installed."""
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.{name}")


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_a_tiny_race_reports_an_accurate_peer(tmp_path):
    peer, results = "sklearn-newton-cholesky", tmp_path / "results.json"
    options = ["--only", peer, "--json", results, "--keep-blas-settings"]
    command = run_python("-m", "benchmarks", "small_fit", *options)
    assert command.returncode == 0, command.stderr
    assert peer in command.stdout
    (job,) = json.loads(results.read_text())["jobs"]
    (result,) = job["contenders"]
    assert job["fastest_peer"] == peer
    assert abs(result["gap"]) <= 1e-6
    assert result["runs"] >= 3


def test_a_failing_child_is_reported_rather_than_raised(harness):
    race, job = harness("race"), harness("jobs").JOBS["small_fit"]
    unknown_to_child = harness("job").Contender("stranger", prepare=None)
    outcome = race.race(job, [unknown_to_child], 1.0, 0, race.child_environment(keep_blas_settings=True))
    assert "stranger" in outcome.measurements["stranger"].problem


@pytest.mark.parametrize(("max_gap", "tolerance", "is_timed"), [(5e-3, 3e-3, True), (1e-9, 1e-4, False)])
def test_only_the_loosest_accurate_tolerance_is_timed(harness, monkeypatch, max_gap, tolerance, is_timed):
    job, measure = harness("job"), harness("measure")
    monkeypatch.setattr(measure, "MIN_SECONDS", 0)
    echo = job.Contender("echo", lambda data, tol: lambda: tol, tolerances=job.ladder(-1, -4))
    toy = job.Job("toy", "", None, [echo], gap=lambda _, __, tol: tol, max_gap=max_gap, measures_memory=False)
    measurement = measure.measure(toy, echo, None, None)
    assert measurement.tolerance == tolerance
    assert (measurement.seconds is not None) == is_timed


def test_verdicts_compare_minrisk_with_the_fastest_accurate_peer(harness):
    Measurement, report = harness("measure").Measurement, harness("report")
    measurements = {
        "minrisk": Measurement(seconds=1.0, peak_bytes=200),
        "intel": Measurement("not installed: sklearnex"),
        "sklearn-cholesky": Measurement(seconds=3.0),
    }
    summary = report.summarise(harness("race").Race(harness("jobs").JOBS["ols"], measurements, 100))
    ours = summary["contenders"][0]
    assert (ours["speedup"], ours["target_met"], ours["memory_limit_met"]) == (3.0, True, False)
    assert "intel: not installed" in report.render(summary)


def test_the_reference_minimises_the_stated_objective(harness):
    glm = harness("glm_problem")
    problem = harness("jobs").JOBS["small_fit"].data()
    direct = minimize(lambda w: glm.objective(problem, glm.Solution(w[1:], w[0])), np.zeros(6), tol=1e-8)
    assert glm.optimum(problem) == pytest.approx(direct.fun, rel=1e-9)


def test_columns_have_unit_variance_and_correlated_neighbours(harness):
    X = harness("synthetic").correlated_columns(np.random.default_rng(0), 20_000, 30)
    assert X.flags.c_contiguous
    assert X.var(axis=0) == pytest.approx(1, abs=0.05)
    assert np.corrcoef(X.T).diagonal(1).mean() == pytest.approx(0.5, abs=0.1)


def test_one_bad_point_fails_a_path(harness):
    job = harness("jobs").JOBS["ridge_path"]
    problem = job.data(scale=0.01)
    reference, fits = job.reference(problem), harness("path_contenders").sklearn_ridge_descent(problem, 1e-6)
    assert abs(job.gap(problem, reference, fits)) <= job.max_gap
    fits.coefs[50] *= 1.01
    assert job.gap(problem, reference, fits) > job.max_gap


@pytest.mark.parametrize("name", ["logistic_l1_path_sparse", "poisson_path_cat", "multinomial_path"])
def test_a_lasso_grid_starts_where_the_first_coefficient_enters(harness, name):
    pytest.importorskip("glmnet")
    problem = harness("jobs").JOBS[name].data(scale=0.05)
    around_the_start = replace(problem, alphas=problem.alphas[0] * np.array([1.001, 0.999]))
    above, below = harness("path_contenders").glmstar_path(around_the_start, 1e-10).coefs
    assert not above.any()
    assert below.any()


def test_two_peers_agree_on_a_held_out_curve(harness):
    pytest.importorskip("glmnet")
    peers, problem = harness("path_contenders"), harness("jobs").JOBS["lasso_cv_tall"].data(scale=0.00503)
    problem = replace(problem, X=problem.X[:, :20])
    assert peers.glmstar_curve(problem, 1e-14) == pytest.approx(peers.sklearn_curve(problem, 1e-12), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "model"),
    [("quantile", QuantileRegressor(alpha=0)), ("huber", HuberRegressor(alpha=0, tol=1e-8, max_iter=1000))],
)
def test_robust_references_agree_with_scikit_learn(harness, name, model):
    job = harness("jobs").JOBS[name]
    problem = job.data(scale=0.005)
    solution = harness("glm_problem").Solution.of(model.fit(problem.X, problem.y))
    assert abs(job.gap(problem, job.reference(problem), solution)) < 1e-8


def test_half_of_the_bounds_are_active_and_crossing_one_fails(harness):
    job, residual = harness("jobs").JOBS["nnls"], harness("residual_problem")
    problem = job.data(scale=0.01)
    bounds = (np.append(-np.inf, np.zeros(200)), np.inf)
    best = residual.intercept_first(lsq_linear(residual.with_ones(problem.X), problem.y, bounds, "bvls").x)
    assert abs(job.gap(problem, reference := job.reference(problem), best)) < 1e-10
    assert np.mean(best.coef < 1e-12) == pytest.approx(0.5, abs=0.15)
    best.coef[best.coef.argmin()] = -1e-9
    assert job.gap(problem, reference, best) > job.max_gap


def test_an_r_peer_is_reported_as_missing_without_rscript(harness, tmp_path):
    race, job = harness("race"), harness("jobs").JOBS["quantile"]
    env = race.child_environment(keep_blas_settings=True) | {"PATH": str(tmp_path)}
    outcome = race.race(job, [job.contender("r-quantreg-pfn")], 0.001, 0, env)
    assert outcome.measurements["r-quantreg-pfn"].problem == "not installed: Rscript"


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not on PATH")
def test_r_keeps_a_matrix_between_calls_and_survives_an_error(harness):
    r = harness("r_process").RProcess("stats")
    r.put("X", np.arange(6).reshape(2, 3))
    with pytest.raises(RuntimeError, match="on purpose"):
        r.run('cat("noise"); stop("on purpose")')
    assert r.get("X[2, ]").tolist() == [3, 4, 5]
    r.close()


# In a process of its own, because measuring changes the allocator's settings for good.
MEMORY_OF_A_WARM_WORKER = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from benchmarks.memory import peak_bytes

pool = ThreadPoolExecutor(1)
def call():
    pool.submit(lambda: np.ones(2_000_000).sum()).result()
for _ in range(3):
    call()
print(peak_bytes(call))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="memory is measured only with glibc")
def test_peak_memory_counts_pages_that_the_allocator_kept_from_the_warm_up():
    peak = run_python("-c", MEMORY_OF_A_WARM_WORKER).stdout.strip()
    if peak == "None":
        pytest.skip("this system cannot reset a process's peak")
    assert int(peak) == pytest.approx(16e6, rel=0.2)


@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize(
    ("name", "error"), [("svm_dense", 1e-6), ("svm_dense_tight", 1e-7), ("svm_sparse", 1e-3)]
)
def test_linear_svm_references_agree_with_cvxpy(harness, name, error, has_intercept):
    cp, job = pytest.importorskip("cvxpy"), harness("jobs").JOBS[name]
    problem = job.data(scale=0.003)
    problem = replace(problem, X=problem.X[:, :5000])
    coef, intercept = cp.Variable(problem.X.shape[1]), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(problem.y, problem.X @ coef + has_intercept * intercept))
    cp.Problem(cp.Minimize(cp.sum_squares(coef) / 2 + problem.C * cp.sum(hinge))).solve("CLARABEL")
    solution = harness("glm_problem").Solution(coef.value, intercept.value if has_intercept else 0.0)
    assert abs(job.gap(problem, job.reference(problem), solution)) < error


def test_the_kernel_reference_closes_its_duality_gap(harness):
    svm, job = harness("svm_problem"), harness("jobs").JOBS["svm_rbf"]
    problem = job.data(scale=0.03)
    fit = svm.exact_expansion(problem)
    kernel = rbf_kernel(problem.X[fit.support], gamma=problem.gamma)
    dual = np.abs(fit.weights).sum() - fit.weights @ kernel @ fit.weights / 2
    assert job.reference(problem) == pytest.approx(dual, rel=1e-5)
    assert job.gap(problem, dual, fit._replace(weights=0.9 * fit.weights)) > job.max_gap


def test_one_bad_value_fails_svm_predictions_and_curves(harness):
    predict, search = (harness("jobs").JOBS[name] for name in ("svm_predict", "svm_cv"))
    problem = predict.data(scale=0.01)
    scores = SVC(gamma=problem.gamma).fit(problem.X, problem.y).decision_function(problem.new_rows)
    assert predict.gap(problem, exact := predict.reference(problem), scores) < predict.max_gap
    scores[0] -= 0.02
    assert predict.gap(problem, exact, scores) > predict.max_gap
    assert search.gap(None, np.ones(3), np.array([1, 0.98, 1])) > search.max_gap
