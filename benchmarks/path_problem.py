"""A GLM at a sequence of penalties, and how far an answer is from the best.

    mean of half the deviance + alpha * |coef|_1        (lasso)
    mean of half the deviance + alpha / 2 * |coef|^2    (ridge)

The answer is `Fits`, or with folds the curve of held-out losses.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.glm_problem import Problem, as_matrix, mean_losses

PENALTIES = {"lasso": np.abs, "ridge": lambda coefs: coefs**2 / 2}


@dataclass(frozen=True, kw_only=True)
class PathProblem(Problem):
    """`alphas` decrease. `folds` are pairs of training and held-out rows."""

    alphas: np.ndarray
    penalty: str = "lasso"
    folds: list[tuple[np.ndarray, np.ndarray]] | None = None

    def subset(self, rows: np.ndarray) -> "PathProblem":
        return replace(self, X=self.X[rows], y=self.y[rows], folds=None)


class Fits(NamedTuple):
    """`coefs` are alphas by terms, or alphas by classes by terms, and may be sparse."""

    coefs: Any
    intercepts: np.ndarray


def lasso_problem(X: Any, y: np.ndarray, loss: str, n_alphas: int, down_to: float) -> PathProblem:
    """With a geometric grid from the least alpha at which every coefficient is zero."""
    targets = np.eye(y.max() + 1)[y] if loss == "multinomial" else y
    largest = np.abs(as_matrix(X).T @ (targets - targets.mean(axis=0))).max() / len(y)
    return PathProblem(X, y, loss, alphas=largest * np.geomspace(1, down_to, n_alphas))


def objectives(problem: PathProblem, fits: Fits) -> np.ndarray:
    coefs = np.asarray(fits.coefs.toarray() if sparse.issparse(fits.coefs) else fits.coefs, np.float64)
    sizes = PENALTIES[problem.penalty](coefs).reshape(len(coefs), -1).sum(axis=1)
    return mean_losses(problem, coefs, fits.intercepts) + problem.alphas * sizes


def held_out_losses(problem: PathProblem, fits: Fits) -> np.ndarray:
    """Mean squared errors or log losses."""
    return mean_losses(problem, *fits) * (2 if problem.loss == "squared" else 1)


def pooled_curve(problem: PathProblem, losses_by_fold: Any) -> np.ndarray:
    return np.average(losses_by_fold, axis=0, weights=[len(held_out) for _, held_out in problem.folds])


def judged_values(problem: PathProblem, answer: Any) -> np.ndarray:
    """A number for each alpha: the objective, or with folds the held-out loss."""
    return answer if problem.folds else objectives(problem, answer)


def worst_gap(problem: PathProblem, reference: np.ndarray, answer: Any) -> float:
    """The relative gap farthest from zero, with its sign."""
    gaps = judged_values(problem, answer) / reference - 1
    return float(gaps[np.abs(gaps).argmax()])
