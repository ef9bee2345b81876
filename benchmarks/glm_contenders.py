"""How each library fits a GLM `Problem`. Each is imported only in its own process."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.glm_problem import Problem, Solution, as_matrix
from benchmarks.job import Call, Contender, Speedup, ladder

MAX_ITER = 2000
MINRISK_TOLERANCES = ladder(-2, -8)
PEER_TOLERANCES = ladder(-1, -8)
INTEL_TOLERANCES = ladder(2, -5)  # For the same gap, they are thousands of times scikit-learn's.
SCALING_SAMPLE_ROWS = 5000
INTEL_MAX_C = 1e6  # Given an infinite C, Intel silently hands the fit to scikit-learn.

# Converts X for a peer, and returns the mean and scale that it took out of the columns.
Conversion = Callable[[Any], tuple[Any, Any, Any]]


def unchanged(X: Any) -> tuple[Any, float, float]:
    return X, 0.0, 1.0


def float32(X: Any) -> tuple[Any, float, float]:
    return unchanged(X.astype(np.float32))


def standardised_float32(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Only for fits without a penalty, whose optimum does not depend on the columns' scales."""
    sample = X[:: max(len(X) // SCALING_SAMPLE_ROWS, 1)]  # Rough moments condition the problem as well.
    mean, scale = sample.mean(axis=0).astype(np.float32), sample.std(axis=0).astype(np.float32)
    converted = X.astype(np.float32)
    converted -= mean
    converted /= scale
    return converted, mean, scale


def minrisk_model(problem: Problem, **options: Any) -> Any:
    import minrisk as mr

    if problem.alpha:
        options |= {"penalty": "ridge", "alpha": problem.alpha, "standardize": False}
    if problem.loss in ("logistic", "multinomial"):
        return mr.LinearClassifier(**options)
    return mr.LinearRegressor(problem.loss, **options)


def minrisk(
    speedup: float,
    make_model: Callable[..., Any] = minrisk_model,
    tolerances: tuple[float, ...] = MINRISK_TOLERANCES,
) -> tuple[Contender, Contender]:
    """The fit that races, which like its peers computes no standard errors, and the default call."""

    def racing(problem: Problem, tol: float) -> Call:
        return partial(make_model(problem, tol=tol, standard_errors=None).fit, problem.X, problem.y)

    def default(problem: Problem, tol: None) -> Call:
        return partial(make_model(problem).fit, problem.X, problem.y)

    return (
        Contender("minrisk", racing, Solution.of, tolerances, is_peer=False, target=Speedup(speedup)),
        Contender("minrisk-default", default, Solution.of, is_peer=False),
    )


def _estimator_peer(
    name: str,
    make_model: Callable[[Problem, Any], Any],
    convert: Conversion = unchanged,
    tolerances: tuple[float | None, ...] = PEER_TOLERANCES,
) -> Contender:
    def prepare(problem: Problem, tol: float | None) -> Call:
        model = make_model(problem, tol)

        def fit() -> tuple[Any, Any, Any]:
            X, mean, scale = convert(problem.X)
            return model.fit(X, problem.y), mean, scale

        return fit

    def read(result: tuple[Any, Any, Any]) -> Solution:
        model, mean, scale = result
        coef = model.coef_.astype(np.float64) / scale
        return Solution(coef, model.intercept_ - (coef * mean).sum(axis=-1))

    return Contender(name, prepare, read, tolerances)


def _linear_models(library: str) -> Any:
    return import_module({"sklearn": "sklearn", "intel": "sklearnex"}[library] + ".linear_model")


def intel_least_squares() -> Contender:
    return _estimator_peer(
        "intel", lambda problem, tol: _linear_models("intel").LinearRegression(), tolerances=(None,)
    )


def sklearn_least_squares() -> Contender:
    # Ridge solves the normal equations, several times faster than LinearRegression's SVD.
    def make_model(problem: Problem, tol: None) -> Any:
        return _linear_models("sklearn").Ridge(alpha=1 / problem.C, solver="cholesky")

    return _estimator_peer("sklearn-cholesky", make_model, tolerances=(None,))


def logistic_regression(library: str, solver: str, convert: Conversion = unchanged) -> Contender:
    """`LogisticRegression` from the library "sklearn" or "intel"."""

    def make_model(problem: Problem, tol: float) -> Any:
        estimator = _linear_models(library).LogisticRegression
        C = min(problem.C, INTEL_MAX_C) if library == "intel" else problem.C
        return estimator(C=C, solver=solver, tol=tol, max_iter=MAX_ITER)

    tolerances = INTEL_TOLERANCES if library == "intel" else PEER_TOLERANCES
    return _estimator_peer(f"{library}-{solver}", make_model, convert, tolerances)


def sklearn_poisson(solver: str, tolerances: tuple[float, ...]) -> Contender:
    def make_model(problem: Problem, tol: float) -> Any:
        estimator = _linear_models("sklearn").PoissonRegressor
        return estimator(alpha=problem.alpha, solver=solver, tol=tol, max_iter=MAX_ITER)

    return _estimator_peer(f"sklearn-{solver}", make_model, lambda X: unchanged(as_matrix(X)), tolerances)


def glum_poisson(tolerances: tuple[float, ...]) -> Contender:
    def make_model(problem: Problem, tol: float) -> Any:
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(family="poisson", alpha=problem.alpha, gradient_tol=tol)

    return _estimator_peer("glum", make_model, tolerances=tolerances)


def _as_csr(X: Any) -> sparse.csr_matrix:
    """The one format that LIBLINEAR reads without a Python loop. Dense input skips the search for zeros."""
    if sparse.issparse(X):
        return X
    n_rows, n_columns = X.shape
    columns = np.tile(np.arange(n_columns, dtype=np.int32), n_rows)
    row_starts = np.arange(0, X.size + 1, n_columns, dtype=np.int32)
    return sparse.csr_matrix((X.ravel(), columns, row_starts), shape=X.shape)


def liblinear() -> Contender:
    def prepare(problem: Problem, tol: float) -> Call:
        from liblinear import liblinearutil

        # "-B 1 -R" is an unpenalised intercept, which only the primal solver "-s 0" offers.
        options = liblinearutil.parameter(f"-s 0 -c {problem.C} -e {tol} -B 1 -R -q")
        return lambda: liblinearutil.train(liblinearutil.problem(problem.y, _as_csr(problem.X)), options)

    def read(model: Any) -> Solution:
        coef, intercept = model.get_decfun(model.get_labels().index(1))
        return Solution(np.array(coef), intercept)

    return Contender("liblinear", prepare, read, PEER_TOLERANCES)
