"""Cheap stand-ins for a Hessian."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from minrisk.objective.risk import MultinomialRisk, Risk
from minrisk.solvers.factors import Preconditioner, cholesky, shifted_cholesky

Array = np.ndarray


class Uncorrelated:
    """The Hessian if the terms were uncorrelated. Terms that are stored uncentred are centred here."""

    def __init__(self, first_row: Array, diagonal: Array, ridge: Array | None, held: Array | None) -> None:
        self.means = np.zeros(len(diagonal))
        if (held is None or not held[0]) and diagonal[0] > 0:
            self.means[1:] = first_row[1:] / diagonal[0]
        variances = np.maximum(diagonal - self.means * first_row, 1e-10 * diagonal)
        if ridge is not None:
            variances += ridge
        usable = variances > 0 if held is None else (variances > 0) & ~held
        self.inverse = np.divide(1.0, variances, out=np.zeros(len(diagonal)), where=usable)

    def solve(self, vector: Array) -> Array:
        solution = (vector - self.means * vector[0]) * self.inverse
        solution[0] -= self.means @ solution
        return solution


class Kronecker:
    """A class matrix times one Gram matrix, plus the penalty. A change of basis separates the classes."""

    def __init__(
        self, risk: MultinomialRisk, classes: Array, build: Callable[[float], Preconditioner]
    ) -> None:
        scales, self.basis = scipy.linalg.eigh(classes, risk.class_penalty(), check_finite=False)
        self.parts = [build(scale) for scale in np.maximum(scales, 1e-14 * scales.max())]

    def solve(self, vector: Array) -> Array:
        rotated = self.basis.T @ vector.reshape(len(self.parts), -1)
        return (self.basis @ np.array([part.solve(row) for part, row in zip(self.parts, rotated)])).ravel()


def uncorrelated(risk: Risk, curvature: Array | None) -> Preconditioner:
    if not isinstance(risk, MultinomialRisk):
        return Uncorrelated(*risk.design.gram_diagonal(curvature), risk.ridge, risk.held)
    classes, per_row = risk.separable_curvature(curvature)
    first_row, diagonal = risk.design.gram_diagonal(per_row)
    return Kronecker(
        risk, classes, lambda s: Uncorrelated(s * first_row, s * diagonal, risk.ridge, risk.held)
    )


def by_contested_rows(risk: MultinomialRisk, probabilities: Array | None) -> Preconditioner:
    """Where classes lie well apart, few rows matter to each pair, and no one Gram matrix suits all pairs."""
    hessian = risk.hessian(probabilities, is_rough=True)
    return cholesky(hessian, risk.free) or shifted_cholesky(risk.hessian(probabilities), risk.free)


def kronecker(risk: MultinomialRisk, probabilities: Array | None) -> Preconditioner:
    classes, per_row = risk.separable_curvature(probabilities)
    gram = risk.design.gram(per_row)

    def build(scale: float) -> Preconditioner:
        matrix = scale * gram
        if risk.ridge is not None:
            matrix.ravel()[:: len(matrix) + 1] += risk.ridge
        return shifted_cholesky(matrix, risk.free_terms, risk.diagonal_terms)

    return Kronecker(risk, classes, build)
