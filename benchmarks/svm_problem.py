"""The objective that every contender in a support vector race minimises, and its optimum.

    |w|^2 / 2 + C * sum(hinge)

An intercept, where there is one, is free. No reference comes from minrisk.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches

from benchmarks.glm_problem import Solution

CACHE_MB = 2000  # Room for every kernel value of the largest job.
BLOCK_ROWS = 500
CHECKED_ROWS = slice(None, None, 10)  # The harness is slower than those it checks.
EXACT_TOLERANCE = 1e-5


@dataclass(frozen=True)
class SVMProblem:
    """`y` is -1 or 1. `gamma` makes the kernel RBF. With `folds`, `C` is a rising grid."""

    X: Any
    y: np.ndarray
    C: Any
    gamma: float | None = None
    folds: list[tuple[np.ndarray, np.ndarray]] | None = None
    new_rows: np.ndarray | None = None


class Expansion(NamedTuple):
    """A kernel model: the positions of its support vectors, and their signed weights."""

    support: np.ndarray
    weights: np.ndarray
    intercept: float

    @classmethod
    def of(cls, model: Any) -> "Expansion":
        return cls(model.support_, model.dual_coef_[0].astype(np.float64), float(model.intercept_[0]))

    def scores(self, problem: SVMProblem, rows: np.ndarray) -> np.ndarray:
        vectors, blocks = problem.X[self.support], gen_batches(len(rows), BLOCK_ROWS)
        sums = [rbf_kernel(rows[block], vectors, problem.gamma) @ self.weights for block in blocks]
        return np.concatenate(sums) + self.intercept


def objective(problem: SVMProblem, fit: Solution | Expansion) -> float:
    if isinstance(fit, Expansion):
        scores = fit.scores(problem, problem.X)
        squared_norm = fit.weights @ (scores[fit.support] - fit.intercept)
    else:
        coef = np.ravel(fit.coef).astype(np.float64)
        scores, squared_norm = problem.X @ coef + fit.intercept, coef @ coef
    return float(squared_norm / 2 + problem.C * np.maximum(1 - problem.y * scores, 0).sum())


def linear_optima(problem: SVMProblem) -> dict[bool, float]:
    """By whether there is an intercept."""
    fit = _dual_descent if sparse.issparse(problem.X) else _smoothed_newton
    return {has_intercept: objective(problem, fit(problem, has_intercept)) for has_intercept in (False, True)}


def linear_gap(problem: SVMProblem, optima: dict[bool, float], fit: Solution) -> float:
    return objective(problem, fit) / optima[bool(np.any(fit.intercept))] - 1


def _dual_descent(problem: SVMProblem, has_intercept: bool) -> Solution:
    # LIBLINEAR penalises the intercept, which costs less than its square in an objective of about C * n.
    options = {"fit_intercept": has_intercept, "tol": 1e-3, "max_iter": 100_000, "random_state": 0}
    return Solution.of(LinearSVC(loss="hinge", C=problem.C, **options).fit(problem.X, problem.y))


def _smoothed_newton(problem: SVMProblem, has_intercept: bool) -> Solution:
    """Newton's method on a softplus that narrows to the hinge. Dual descent takes minutes on tall data."""
    # Without an intercept its column is zero, and the penalty holds it there.
    signed = problem.y[:, None] * np.column_stack([problem.X, np.full(len(problem.y), has_intercept)])
    penalised = np.append(np.ones(problem.X.shape[1]), not has_intercept)

    def value_and_gradient(weights: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        shortfall = (1 - signed @ weights) / width
        value = penalised @ weights**2 / 2 + problem.C * width * np.logaddexp(0, shortfall).sum()
        return value, penalised * weights - problem.C * expit(shortfall) @ signed

    def hessian(weights: np.ndarray, width: float) -> np.ndarray:
        slopes = expit((1 - signed @ weights) / width)
        curvature = slopes * (1 - slopes)
        near = curvature > 1e-12
        return np.diag(penalised) + problem.C / width * (signed[near].T * curvature[near]) @ signed[near]

    weights = np.zeros(len(penalised))
    for width in np.logspace(0, -7, 8):
        weights = minimize(value_and_gradient, weights, (width,), "trust-exact", True, hessian).x
    return Solution(weights[:-1], weights[-1] * has_intercept)


def exact_expansion(problem: SVMProblem) -> Expansion:
    model = SVC(C=problem.C, gamma=problem.gamma, tol=EXACT_TOLERANCE, cache_size=CACHE_MB)
    return Expansion.of(model.fit(problem.X, problem.y))


def kernel_optimum(problem: SVMProblem) -> float:
    return objective(problem, exact_expansion(problem))


def kernel_gap(problem: SVMProblem, optimum: float, fit: Expansion) -> float:
    return objective(problem, fit) / optimum - 1


def exact_scores(problem: SVMProblem) -> np.ndarray:
    return exact_expansion(problem).scores(problem, problem.new_rows[CHECKED_ROWS])


def worst_score_error(problem: SVMProblem, exact: np.ndarray, scores: np.ndarray) -> float:
    return float(np.abs(scores[CHECKED_ROWS] - exact).max())


def searched_curve(problem: SVMProblem, model: Any, X: np.ndarray) -> np.ndarray:
    """The held-out mean hinge loss at each C, from a grid search that ends with a fit to all rows."""
    scorer = make_scorer(hinge_loss, greater_is_better=False, response_method="decision_function")
    search = GridSearchCV(model, {"C": problem.C}, scoring=scorer, cv=problem.folds, n_jobs=-1)
    return -search.fit(X, problem.y).cv_results_["mean_test_score"]


def libsvm_curve(problem: SVMProblem, tol: float = 1e-3) -> np.ndarray:
    model = SVC(kernel="precomputed", tol=tol)
    return searched_curve(problem, model, rbf_kernel(problem.X, gamma=problem.gamma))


def worst_curve_gap(problem: SVMProblem, exact: np.ndarray, curve: np.ndarray) -> float:
    return float(np.abs(curve / exact - 1).max())
