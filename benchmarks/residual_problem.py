"""The mean of a loss of the residual r, with a free intercept and no penalty, and its optimum.

median         |r| / 2
huber          r^2 / 2 within delta, and delta * (|r| - delta / 2) beyond
nonnegative    r^2 / 2, with no negative slope
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import linprog, minimize, nnls
from scipy.special import huber

from benchmarks.glm_problem import Solution

BOUND_SLACK = 1e-12


@dataclass(frozen=True)
class ResidualProblem:
    X: np.ndarray
    y: np.ndarray
    loss: str
    delta: float = np.inf


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def intercept_first(weights: np.ndarray) -> Solution:
    return Solution(weights[1:], weights[0])


def objective(problem: ResidualProblem, solution: Solution) -> float:
    coef = np.asarray(solution.coef, np.float64)
    if problem.loss == "nonnegative" and coef.min() < -BOUND_SLACK:
        return np.inf
    residuals = problem.y - problem.X @ coef - solution.intercept
    losses = np.abs(residuals) / 2 if problem.loss == "median" else huber(problem.delta, residuals)
    return float(losses.mean())


def optimum(problem: ResidualProblem) -> float:
    """From SciPy in float64, so that no verdict rests on minrisk itself."""
    if problem.loss == "nonnegative":
        return objective(problem, nnls_on_gram(problem.X, problem.y))
    return _least_median(problem) if problem.loss == "median" else _least_huber(problem)


def relative_gap(problem: ResidualProblem, minimum: float, solution: Solution) -> float:
    return objective(problem, solution) / minimum - 1


def _least_median(problem: ResidualProblem) -> float:
    # The dual programme has one constraint per term, where the primal has one per row.
    terms = with_ones(problem.X).T
    options = {"bounds": (-0.5, 0.5), "method": "highs-ipm", "options": {"presolve": False}}
    dual = linprog(-problem.y, A_eq=terms, b_eq=np.zeros(len(terms)), **options)
    return -dual.fun / len(problem.y)


def _least_huber(problem: ResidualProblem) -> float:
    X, y, delta = with_ones(problem.X), problem.y, problem.delta

    def value_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = X @ weights - y
        return huber(delta, residuals).mean(), residuals.clip(-delta, delta) @ X / len(y)

    return minimize(value_and_gradient, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", tol=1e-14).fun


def nnls_on_gram(X: np.ndarray, y: np.ndarray) -> Solution:
    """SciPy's `nnls` on a Cholesky factor, many times faster than on X. The columns' means must be small."""
    means = (np.ones(len(X), X.dtype) @ X / len(X)).astype(np.float64)
    factor = cholesky(X.T @ X - len(X) * np.outer(means, means))
    coef, _ = nnls(factor, solve_triangular(factor, (y - y.mean()).astype(X.dtype) @ X, trans="T"))
    return Solution(coef, y.mean() - means @ coef)
