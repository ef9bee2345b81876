"""The function that solvers minimise: a mean loss over a design, plus a ridge penalty."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from minrisk.data.design import Costs, Design
from minrisk.objective.loss import Array, Loss
from minrisk.objective.multinomial import against_first_class


class Point(NamedTuple):
    coef: Array
    value: float
    gradient: Array
    curvature: Array | None


class Risk:
    """mean loss + sum(ridge * coef ** 2) / 2, over a flat vector of coefficients for the centred terms.

    `held` terms stay at 0: their gradient is 0, and factors of the Hessian leave them out.
    """

    def __init__(self, design: Design, loss: Loss, ridge: Array | None, held: Array | None) -> None:
        self.design, self.loss, self.ridge, self.held = design, loss, ridge, held
        self.size = design.n_terms * loss.n_outputs
        self.free_terms = self.free = None if held is None else np.flatnonzero(~held)

    def on(self, design: Design) -> "Risk":
        return type(self)(design, self.loss, self.ridge, self.held)

    def shaped(self, coef: Array) -> Array:
        """As the design takes them."""
        return coef

    def start(self) -> Array:
        coef = np.zeros(self.size)
        if self.held is None or not self.held[0]:
            self.shaped(coef)[..., 0] = self.loss.start(self.design)
        return coef

    def pull(self, coef: Array) -> Array:
        """The penalty's gradient."""
        assert self.ridge is not None
        return self.ridge * coef

    def evaluate(self, coef: Array) -> Point:
        value, gradient, curvature = self.design.evaluate(self.loss, self.shaped(coef))
        if self.held is not None:
            gradient[..., self.held] = 0.0
        gradient = gradient.ravel()
        if self.ridge is not None:
            pull = self.pull(coef)
            value += 0.5 * float(pull.dot(coef))
            gradient += pull
        return Point(coef, value, gradient, curvature)

    def penalty(self, coef: Array) -> float:
        return 0.0 if self.ridge is None else 0.5 * float(self.pull(coef).dot(coef))

    def hessian_product(self, curvature: Array | None, direction: Array) -> Array:
        product = self.design.hessian_product(self.loss, curvature, self.shaped(direction))
        if self.held is not None:
            product[..., self.held] = 0.0
        return product.ravel() if self.ridge is None else product.ravel() + self.pull(direction)

    def hessian(self, curvature: Array | None) -> Array:
        """A new matrix, which the caller may overwrite."""
        hessian = self.design.plain_gram.copy() if curvature is None else self.design.gram(curvature)
        if self.ridge is not None:
            hessian.ravel()[:: self.size + 1] += self.ridge
        return hessian

    def costs(self) -> Costs:
        """Of one pass, and of the Gram matrices in one Hessian: one for each pair of classes."""
        (sweep, gram), n_outputs = self.design.costs, self.loss.n_outputs
        return Costs(
            sweep * (1 + n_outputs / 4 if n_outputs > 1 else 1), gram * n_outputs * (n_outputs + 1) / 2
        )

    def information(self, coef: Array) -> Array | None:
        """The per-row curvature that standard errors use."""
        return None if self.loss.is_quadratic else self.design.map_rows(self.loss.information, coef)

    @cached_property
    def diagonal_terms(self) -> slice | None:
        """The largest category's levels, whose block of the Hessian is diagonal, if that saves work."""
        largest = max(
            self.design.storage.level_terms, key=lambda terms: terms.stop - terms.start, default=None
        )
        return largest if largest is not None and largest.stop - largest.start >= 100 else None


class MultinomialRisk(Risk):
    """Coefficients contrast each later class with the first. The penalty sees them less their class mean."""

    def __init__(self, design: Design, loss: Loss, ridge: Array | None, held: Array | None) -> None:
        super().__init__(design, loss, ridge, held)
        self.free = None if held is None else np.flatnonzero(~np.tile(held, loss.n_outputs))

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(self.loss.n_outputs, -1)

    def pull(self, coef: Array) -> Array:
        matrix = self.shaped(coef)
        return ((matrix - matrix.sum(axis=0) / (len(matrix) + 1)) * self.ridge).ravel()

    def class_penalty(self) -> Array:
        """The penalty's Hessian is the Kronecker product of this and diag(ridge)."""
        return np.eye(self.loss.n_outputs) - 1 / (self.loss.n_outputs + 1)

    def hessian(self, curvature: Array | None) -> Array:
        """diag(p) - pp' is a sum over pairs of classes, with weights p[k] * p[m] that cannot cancel."""
        assert curvature is not None
        n_outputs, n_terms = self.loss.n_outputs, self.design.n_terms
        blocks = np.zeros((n_outputs, n_terms, n_outputs, n_terms))
        for k, m in combinations(range(n_outputs + 1), 2):
            gram = self.design.gram(curvature[k] * curvature[m])
            blocks[m - 1, :, m - 1] += gram
            if k > 0:
                blocks[k - 1, :, k - 1] += gram
                blocks[k - 1, :, m - 1] = blocks[m - 1, :, k - 1] = -gram
        if self.ridge is not None:
            terms = np.arange(n_terms)
            blocks[:, terms, :, terms] += self.ridge[:, None, None] * self.class_penalty()
        return blocks.reshape(self.size, self.size)

    def separable_curvature(self, probabilities: Array | None) -> tuple[Array, Array]:
        """A class matrix and a number per row, whose product stands in for each row's curvature."""
        weighted = self.design.weighted(probabilities)
        assert probabilities is not None
        assert weighted is not None
        overlap = weighted @ probabilities.T
        np.fill_diagonal(overlap, 0.0)
        classes = np.diag(overlap.sum(axis=1)) - overlap
        uncertainty = np.maximum(1 - np.einsum("ki,ki->i", probabilities, probabilities), 1e-16)
        return classes[1:, 1:] / np.trace(classes), uncertainty

    def information(self, coef: Array) -> Array | None:
        return self.evaluate(coef).curvature


def make_risk(design: Design, loss: Loss, ridge: Array | None = None, held: Array | None = None) -> Risk:
    return (Risk if loss.n_outputs == 1 else MultinomialRisk)(design, loss, ridge, held)


class AllClassesRisk(Risk):
    """The unpenalised multinomial loss with a row of coefficients for every class, as the lasso needs."""

    def __init__(self, design: Design, loss: Loss) -> None:
        super().__init__(design, loss, None, None)
        self.contrasts, self.size = make_risk(design, loss), design.n_terms * (loss.n_outputs + 1)

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(-1, self.design.n_terms)

    def evaluate(self, coef: Array) -> Point:
        point = self.contrasts.evaluate(against_first_class(self.shaped(coef)))
        return point._replace(coef=coef, gradient=_with_first_class(self.shaped(point.gradient)).ravel())

    def hessian(self, curvature: Array | None) -> Array:
        hessian = self.contrasts.hessian(curvature)
        for _ in range(2):  # The rows, and then the columns.
            hessian = _with_first_class(hessian.reshape(self.loss.n_outputs, -1)).reshape(self.size, -1).T
        return hessian


def _with_first_class(derivatives: Array) -> Array:
    """Moving every class alike changes nothing, so derivatives sum to zero over the classes."""
    return np.concatenate([-derivatives.sum(axis=0, keepdims=True), derivatives])
