"""Cheap stand-ins for a Hessian."""

from typing import Any

import numpy as np
import scipy.linalg

from minrisk.objective.risk import MultinomialRisk, Risk
from minrisk.runtime.threads import chunks, parallel_sum
from minrisk.solvers.factors import Preconditioner, cholesky, shifted_cholesky

Array = np.ndarray


class Uncorrelated:
    """The Hessian if the terms were uncorrelated. Terms that are stored uncentred are centred here."""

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
        solution = (vector - self.means * vector[0]) * self.inverse
        solution[0] -= self.means @ solution
        return solution


def _class_basis(risk: MultinomialRisk, probabilities: Array | None) -> tuple[Array, Array, Array]:
    """The Hessian is taken as a class matrix times one Gram matrix, plus the penalty.

    Returns a basis that separates the classes, the Gram matrix's scale in each, and the rows' curvature.
    """
    classes, per_row = risk.separable_curvature(probabilities)
    scales, basis = scipy.linalg.eigh(classes, risk.class_penalty(), check_finite=False)
    return basis, np.maximum(scales, 1e-14 * scales.max()), per_row


class UncorrelatedClasses(Uncorrelated):
    """The same for each class of that basis. A tile of terms stays in the cache through both its changes."""

    def __init__(self, risk: MultinomialRisk, probabilities: Array | None) -> None:
        self.basis, scales, per_row = _class_basis(risk, probabilities)
        super().__init__(risk, per_row, scales)

    def solve(self, vector: Array) -> Array:
        rows, solution = vector.reshape(self.inverse.shape), np.empty(self.inverse.shape)

        def solve_tile(terms: slice) -> Array:
            rotated = self.basis.T @ (rows[:, terms] - rows[:, :1] * self.means[terms])
            rotated *= self.inverse[:, terms]
            return np.matmul(self.basis, rotated, out=solution[:, terms]) @ self.means[terms]

        shifts = parallel_sum(solve_tile, chunks(slice(0, rows.shape[1]), max(2**15 // len(rows), 64)))
        solution[:, 0] -= shifts
        return solution.ravel()


class Kronecker:
    """A factor of the Gram matrix for each class of that basis."""

    def __init__(self, risk: MultinomialRisk, probabilities: Array | None) -> None:
        self.basis, scales, per_row = _class_basis(risk, probabilities)
        gram, ridge = risk.design.gram(per_row), 0.0 if risk.ridge is None else np.diag(risk.ridge)
        self.parts = [
            shifted_cholesky(s * gram + ridge, risk.free_terms, risk.diagonal_terms) for s in scales
        ]

    def solve(self, vector: Array) -> Array:
        rotated = self.basis.T @ vector.reshape(len(self.parts), -1)
        return (self.basis @ np.array([part.solve(row) for part, row in zip(self.parts, rotated)])).ravel()


def uncorrelated(risk: Risk, curvature: Array | None) -> Preconditioner:
    if isinstance(risk, MultinomialRisk):
        return UncorrelatedClasses(risk, curvature)
    return Uncorrelated(risk, curvature)


def by_contested_rows(risk: MultinomialRisk, probabilities: Array | None) -> Preconditioner:
    """Where classes lie well apart, few rows matter to each pair, and no one Gram matrix suits all pairs."""
    hessian = risk.hessian(probabilities, is_rough=True)
    return cholesky(hessian, risk.free) or shifted_cholesky(risk.hessian(probabilities), risk.free)
