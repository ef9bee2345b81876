"""The objective that every contender in a GLM race minimises, and its optimum.

    mean of half the deviance + alpha / 2 * |coef|^2

The intercept is free, the penalty sees the columns as given, and a category keeps all its levels.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, xlogy
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

# Scores are fits by classes by rows, with one class unless the loss is multinomial.
HALF_DEVIANCES = {
    "squared": lambda y, eta: (y - eta[:, 0]) ** 2 / 2,
    "logistic": lambda y, eta: np.logaddexp(0, eta[:, 0]) - y * eta[:, 0],
    "poisson": lambda y, eta: np.exp(eta[:, 0]) - y * eta[:, 0] + xlogy(y, y) - y,
    "multinomial": lambda y, eta: logsumexp(eta, axis=1) - eta[:, y, np.arange(len(y))],
}


@dataclass(frozen=True)
class Problem:
    """`X` is an array, a CSR matrix or a pandas frame. Classes in `y` are integers from 0."""

    X: Any
    y: np.ndarray
    loss: str
    alpha: float = 0.0

    @property
    def C(self) -> float:
        """The same penalty, for libraries that minimise C * sum of losses + |coef|^2 / 2."""
        return 1 / (self.alpha * len(self.y)) if self.alpha else np.inf


class Solution(NamedTuple):
    """Coefficients in the units of `X`, and in scikit-learn's shapes."""

    coef: np.ndarray
    intercept: Any

    @classmethod
    def of(cls, model: Any) -> "Solution":
        return cls(model.coef_, model.intercept_)


def as_matrix(X: Any) -> Any:
    """A frame as a CSR matrix with an indicator for each level. Other input is returned as it is."""
    if not _is_frame(X):
        return X
    values, positions, n_terms = np.ones(X.shape), np.empty(X.shape, np.int32), 0
    for j, (_, column) in enumerate(X.items()):
        if column.dtype == "category":
            positions[:, j] = column.cat.codes.to_numpy(np.int32) + n_terms
        else:
            values[:, j], positions[:, j] = column, n_terms
        n_terms += _n_terms(column)
    row_starts = np.arange(0, values.size + 1, X.shape[1])
    return sparse.csr_matrix((values.ravel(), positions.ravel(), row_starts), shape=(len(X), n_terms))


def mean_losses(problem: Problem, coefs: np.ndarray, intercepts: Any) -> np.ndarray:
    """The mean of half the deviance for each of several fits, which lie along the first axis."""
    X = as_matrix(problem.X)
    eta = coefs.reshape(-1, X.shape[1]) @ X.T + np.reshape(intercepts, (-1, 1))
    return HALF_DEVIANCES[problem.loss](problem.y, eta.reshape(len(coefs), -1, X.shape[0])).mean(axis=1)


def objective(problem: Problem, solution: Solution) -> float:
    coef = np.asarray(solution.coef, np.float64)
    (loss,) = mean_losses(problem, coef[None], solution.intercept)
    return float(loss + problem.alpha / 2 * np.sum(coef**2))


def exact_fit(problem: Problem) -> Any:
    """scikit-learn's most accurate fit, in float64, so that no verdict rests on minrisk itself."""
    if problem.loss == "squared":
        model = Ridge(alpha=1 / problem.C, solver="cholesky")
    elif problem.loss == "poisson":
        model = PoissonRegressor(alpha=problem.alpha, solver="newton-cholesky", tol=1e-10)
    else:
        hessian_is_large = problem.loss == "multinomial" or sparse.issparse(problem.X)
        solver = "newton-cg" if hessian_is_large else "newton-cholesky"
        model = LogisticRegression(C=problem.C, solver=solver, tol=1e-10)
    return model.fit(as_matrix(problem.X), problem.y)


def optimum(problem: Problem) -> float:
    return objective(problem, Solution.of(exact_fit(problem)))


def relative_gap(problem: Problem, minimum: float, solution: Solution) -> float:
    return objective(problem, solution) / minimum - 1


def memory_limit(problem: Problem) -> int:
    """A quarter of the input, four vectors of rows and three Hessians, in bytes."""
    X, y = problem.X, problem.y
    if _is_frame(X):
        input_bytes, n_terms = X.memory_usage().sum(), sum(_n_terms(column) for _, column in X.items())
    else:
        input_bytes, n_terms = X.nbytes, X.shape[1]
    n_parameters = (n_terms + 1) * (y.max() + 1 if problem.loss == "multinomial" else 1)
    return int((input_bytes + y.nbytes) / 4 + 8 * (4 * len(y) + 3 * n_parameters**2))


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _n_terms(column: Any) -> int:
    return len(column.cat.categories) if column.dtype == "category" else 1
