"""How each library fits the jobs in `jobs/optimisers.py`. Each is imported only in its own process."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from benchmarks.glm_contenders import MAX_ITER
from benchmarks.glm_problem import Problem, Solution
from benchmarks.job import Call, Contender, ladder
from benchmarks.r_process import r_peer
from benchmarks.residual_problem import ResidualProblem, intercept_first, nnls_on_gram, with_ones

NO_PENALTY = 1e-9  # At exactly zero, scikit-learn's duality gap cannot close.


def minrisk_model(problem: ResidualProblem, **options: Any) -> Any:
    import minrisk as mr

    if problem.loss == "nonnegative":
        return mr.LinearRegressor(constraint=mr.Bounds(0, None), **options)
    loss = mr.Quantile(0.5) if problem.loss == "median" else mr.Huber(problem.delta)
    return mr.LinearRegressor(loss, **options)


def with_serial_blas(contender: Contender, package: str = "") -> Contender:
    """Hold one package's BLAS, or all, to one thread. NumPy's and SciPy's pools otherwise fight for cores."""

    def prepare(problem: Any, tol: float | None) -> Call:
        pools = ThreadpoolController().select(user_api="blas")
        files = [
            pool["filepath"] for pool in pools.info() if f"{package}.libs" in pool["filepath"] or not package
        ]
        pools.select(filepath=files).limit(limits=1)  # For good, since the process is this contender's own.
        return contender.prepare(problem, tol)

    return replace(contender, prepare=prepare)


def sklearn_averaged_epoch(problem: Problem, step: float) -> Solution:
    from sklearn.linear_model import SGDClassifier

    # The rows are in random order already. Converting to float32 costs more than one epoch saves.
    options = {"learning_rate": "constant", "average": True, "max_iter": 1, "tol": None, "shuffle": False}
    model = SGDClassifier("log_loss", alpha=problem.alpha, eta0=step, **options)
    return Solution.of(model.fit(problem.X, problem.y))


def pyqreg_median(problem: ResidualProblem, tol: float) -> Solution:
    from pyqreg import QuantReg

    model = QuantReg(problem.y, with_ones(problem.X))  # Its `fit` would add standard errors.
    return intercept_first(model.fit_preproc_ipm(0.5, np.random.default_rng(0), eps=tol))


def statsmodels_median(problem: ResidualProblem, tol: float) -> Solution:
    from statsmodels.regression.quantile_regression import QuantReg

    return intercept_first(QuantReg(problem.y, with_ones(problem.X), hasconst=True).fit(p_tol=tol).params)


def _r_fit(name: str, package: str, fit: str, tolerances: tuple[float, ...]) -> Contender:
    return r_peer(
        name,
        package,
        lambda problem: {"X": problem.X, "y": problem.y},
        f"set.seed(1); weights <- suppressWarnings({fit})",
        lambda r: intercept_first(r.get("weights")),
        tolerances,
    )


def quantreg_median() -> Contender:
    # It refuses a tolerance above the quantile, and a loose one can make it start again on more rows.
    return _r_fit("r-quantreg-pfn", "quantreg", "rq.fit.pfn(cbind(1, X), y, eps = tol)$coef", ladder(-4, -6))


def conquer_median() -> Contender:
    # It smooths the corner. This bandwidth is narrow enough for the gap, and this kernel is its quickest.
    fit = 'conquer(X, y, kernel = "triangular", h = 0.005, tol = tol)$coeff'
    return _r_fit("r-conquer", "conquer", fit, ladder(-3, -6))


def scipy_huber(problem: ResidualProblem, tol: float) -> Solution:
    X, y = problem.X.astype(np.float32), problem.y

    def value_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = X @ weights[1:].astype(X.dtype) + (weights[0] - y)
        slopes = residuals.clip(-problem.delta, problem.delta)
        gradient = np.append(slopes.sum(), slopes.astype(X.dtype) @ X)
        return np.mean(slopes * (residuals - slopes / 2)), gradient / len(y)

    start, options = np.append(np.median(y), np.zeros(X.shape[1])), {"gtol": tol, "ftol": 0, "maxcor": 30}
    return intercept_first(
        minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    )


def skglm_huber(problem: ResidualProblem, tol: float) -> Solution:
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=tol, p0=problem.X.shape[1], fit_intercept=True)
    model = GeneralizedLinearEstimator(datafits.Huber(problem.delta), penalties.L1(0.0), solver)
    return Solution.of(model.fit(problem.X, problem.y))


def sklearn_huber(problem: ResidualProblem, tol: float) -> Solution:
    from sklearn.linear_model import HuberRegressor

    return Solution.of(HuberRegressor(alpha=0, tol=tol, max_iter=MAX_ITER).fit(problem.X, problem.y))


def sklearn_nonnegative(problem: ResidualProblem, tol: float) -> Solution:
    from sklearn.linear_model import enet_path

    X = problem.X.astype(np.float32)
    means, y_mean = np.ones(len(X), X.dtype) @ X / len(X), problem.y.mean()
    X -= means  # enet_path fits no intercept.
    options = {"precompute": True, "check_input": False, "tol": tol, "max_iter": MAX_ITER}
    y = (problem.y - y_mean).astype(X.dtype)
    _, coefs, _ = enet_path(X, y, l1_ratio=1.0, alphas=[NO_PENALTY], positive=True, **options)
    return Solution(coefs[:, 0], y_mean - means @ coefs[:, 0])


def scipy_nonnegative(problem: ResidualProblem, tol: None) -> Solution:
    return nnls_on_gram(problem.X.astype(np.float32), problem.y)


def glum_nonnegative(problem: ResidualProblem, tol: float) -> Solution:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(alpha=0, lower_bounds=np.zeros(problem.X.shape[1]), gradient_tol=tol)
    return Solution.of(model.fit(problem.X, problem.y))
