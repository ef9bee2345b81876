"""How each library fits or cross-validates a `PathProblem`. Each is imported only in its own process."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.glm_contenders import MAX_ITER, MINRISK_TOLERANCES, minrisk_model
from benchmarks.glm_problem import as_matrix
from benchmarks.job import Call, Contender, Speedup
from benchmarks.path_problem import Fits, PathProblem, held_out_losses, pooled_curve

GLMSTAR_MAX_PASSES = 10_000_000  # It counts them over the whole path.
GLMSTAR_MODELS = {
    "squared": "GaussNet",
    "logistic": "LogNet",
    "poisson": "FishNet",
    "multinomial": "MultiClassNet",
}

Solver = Callable[[PathProblem, Any], Any]


def minrisk(speedup: float) -> tuple[Contender, Contender]:
    """At the loosest tolerance that is accurate, and at the default one."""

    def prepare(problem: PathProblem, tol: float | None) -> Call:
        options = {"penalty": problem.penalty, "standardize": False} | ({"tol": tol} if tol else {})
        if problem.folds:
            options |= {"alpha": problem.alphas, "cv": problem.folds, "standard_errors": None}
            model = minrisk_model(problem, **options)
            return lambda: model.fit(problem.X, problem.y).path_
        return partial(minrisk_model(problem, **options).path, problem.X, problem.y, problem.alphas)

    def read(path: Any) -> Any:
        return Fits(path.coefs, path.intercepts) if path.cv_loss is None else path.cv_loss

    return (
        Contender("minrisk", prepare, read, MINRISK_TOLERANCES, is_peer=False, target=Speedup(speedup)),
        Contender("minrisk-default", prepare, read, is_peer=False),
    )


def peer(name: str, solve: Solver, tolerances: Sequence[float | None] = (None,), **options: Any) -> Contender:
    """`solve(problem, tol, **options)` imports its library, which only the warm-up pays for."""
    return Contender(
        name, lambda problem, tol: partial(solve, problem, tol, **options), tolerances=tolerances
    )


def glmstar_path(problem: PathProblem, tol: float) -> Fits:
    import glmnet
    from glmnet.paths.fastnet import FastNetControl

    is_ridge = problem.penalty == "ridge"
    model = getattr(glmnet, GLMSTAR_MODELS[problem.loss])(
        # For least squares, glmnet divides the ridge penalty by the target's standard deviation.
        lambda_values=problem.alphas * (problem.y.std() if is_ridge else 1),
        alpha=0.0 if is_ridge else 1.0,
        standardize=False,
        control=FastNetControl(thresh=tol, maxit=GLMSTAR_MAX_PASSES, fdev=0, devmax=1),  # No early end.
    ).fit(as_matrix(problem.X), problem.y)
    return Fits(np.moveaxis(model.coefs_, 1, -1), model.intercepts_)


def glmstar_curve(problem: PathProblem, tol: float, n_jobs: int = 1) -> np.ndarray:
    """Its own `cross_validation_path` waits for the fit to all rows, which here runs beside the folds."""

    def fold_losses(problem: PathProblem, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        return held_out_losses(problem.subset(held_out), glmstar_path(problem.subset(training), tol))

    # As an argument, X reaches the workers through shared memory.
    folds = [delayed(fold_losses)(problem, *fold) for fold in problem.folds]
    _, *losses = Parallel(n_jobs)([delayed(glmstar_path)(problem, tol), *folds])
    return pooled_curve(problem, losses)


def glum_path(problem: PathProblem, tol: float) -> Fits:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=problem.loss, alpha=list(problem.alphas), alpha_search=True, l1_ratio=1, gradient_tol=tol
    ).fit(problem.X, problem.y)
    return Fits(model.coef_path_, model.intercept_path_)


def sklearn_ridge_descent(problem: PathProblem, tol: float) -> Fits:
    from sklearn.linear_model import enet_path

    X = problem.X.astype(np.float32)
    means, y_mean = np.ones(len(X), X.dtype) @ X / len(X), problem.y.mean()
    X -= means  # enet_path fits no intercept.
    _, coefs, _ = enet_path(
        X,
        (problem.y - y_mean).astype(X.dtype),
        l1_ratio=0.0,
        alphas=problem.alphas,
        precompute=True,
        check_input=False,  # Spares a copy in column order, which X'X does not need.
        tol=tol,
        max_iter=MAX_ITER,
    )
    return Fits(coefs.T, y_mean - means @ coefs)


def sklearn_ridge_cholesky(problem: PathProblem, tol: None, dtype: type = np.float64) -> Fits:
    from sklearn.linear_model import Ridge

    # One copy of the target for each alpha makes them share X'X.
    targets = np.tile(problem.y.astype(dtype)[:, None], len(problem.alphas))
    model = Ridge(problem.alphas * len(targets), solver="cholesky", copy_X=False)
    model.fit(problem.X.astype(dtype), targets)
    return Fits(model.coef_, model.intercept_)


def sklearn_curve(problem: PathProblem, tol: float, dtype: type = np.float64) -> np.ndarray:
    from sklearn.linear_model import LassoCV

    # BLAS already has both cores, so a second job is slower.
    model = LassoCV(alphas=problem.alphas, cv=problem.folds, tol=tol, max_iter=MAX_ITER)
    model.fit(problem.X.astype(dtype, copy=False), problem.y)
    return pooled_curve(problem, model.mse_path_.T)
