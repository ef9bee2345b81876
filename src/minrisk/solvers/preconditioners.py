"""Cheap stand-ins for a Hessian."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from minrisk.objective.risk import MultinomialRisk, Risk
from minrisk.solvers.factors import Preconditioner, cholesky, shifted_cholesky

Array = np.ndarray
Solve = Callable[[Array], Array]


class Uncorrelated:
    """The Hessian if the terms were uncorrelated. Terms that are stored uncentred are centred here.

    With several `scales` for the data's part, it solves a row of the vector for each.
    """

    def __init__(self, risk: Risk, curvature: Array | None, scales: Any = 1.0) -> None:
        (first_row, diagonal), held = risk.design.gram_diagonal(curvature), risk.held
        self.means = np.zeros(len(diagonal))
        if (held is None or not held[0]) and diagonal[0] > 0:
            self.means[1:] = first_row[1:] / diagonal[0]
        variances = np.multiply.outer(scales, np.maximum(diagonal - self.means * first_row, 1e-10 * diagonal))
        if risk.ridge is not None:
            variances += risk.ridge
        usable = variances > 0 if held is None else (variances > 0) & ~held
        self.inverse = np.divide(usable, np.maximum(variances, 1e-300, out=variances), out=variances)

    def solve(self, vector: Array) -> Array:
        solution = np.multiply.outer(-vector[..., 0], self.means)
        solution += vector
        solution *= self.inverse
        solution[..., 0] -= solution @ self.means
        return solution


class Kronecker:
    """A class matrix times one Gram matrix, plus the penalty. A change of basis separates the classes.

    From each class's scale, `build` makes the function that solves a row for each.
    """

    def __init__(self, risk: MultinomialRisk, classes: Array, build: Callable[[Array], Solve]) -> None:
        scales, self.basis = scipy.linalg.eigh(classes, risk.class_penalty(), check_finite=False)
        self.solve_rows = build(np.maximum(scales, 1e-14 * scales.max()))

    def solve(self, vector: Array) -> Array:
        return (self.basis @ self.solve_rows(self.basis.T @ vector.reshape(len(self.basis), -1))).ravel()


def uncorrelated(risk: Risk, curvature: Array | None) -> Preconditioner:
    if not isinstance(risk, MultinomialRisk):
        return Uncorrelated(risk, curvature)
    classes, per_row = risk.separable_curvature(curvature)
    return Kronecker(risk, classes, lambda scales: Uncorrelated(risk, per_row, scales).solve)


def by_contested_rows(risk: MultinomialRisk, probabilities: Array | None) -> Preconditioner:
    """Where classes lie well apart, few rows matter to each pair, and no one Gram matrix suits all pairs."""
    hessian = risk.hessian(probabilities, is_rough=True)
    return cholesky(hessian, risk.free) or shifted_cholesky(risk.hessian(probabilities), risk.free)


def kronecker(risk: MultinomialRisk, probabilities: Array | None) -> Preconditioner:
    classes, per_row = risk.separable_curvature(probabilities)
    gram = risk.design.gram(per_row)

    def factor(scale: float) -> Preconditioner:
        matrix = scale * gram
        if risk.ridge is not None:
            matrix.ravel()[:: len(matrix) + 1] += risk.ridge
        return shifted_cholesky(matrix, risk.free_terms, risk.diagonal_terms)

    def build(scales: Array) -> Solve:
        factors = list(map(factor, scales))
        return lambda rows: np.array([each.solve(row) for each, row in zip(factors, rows)])

    return Kronecker(risk, classes, build)
