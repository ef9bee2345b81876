"""The function that solvers minimise: a mean loss over a design, plus penalties."""

from itertools import combinations

import numpy as np

from minrisk.data.design import Costs, Design
from minrisk.data.lazy import lazily, together, total
from minrisk.objective.loss import Array, Loss
from minrisk.objective.multinomial import against_first_class, over_all_classes
from minrisk.objective.objective import Hessian, Objective, Point
from minrisk.objective.restraint import Restraint
from minrisk.runtime.caching import cached_property

MOST_MODEL_TERMS = 2500  # That a quadratic model forms its Hessian for.


class Risk(Objective):
    """mean loss + sum(ridge * coef ** 2) / 2, over a flat vector of coefficients for the centred terms.

    `held` terms stay at 0: their gradient is 0, and factors of the Hessian leave them out.
    """

    has_first_class = False

    def __init__(
        self,
        design: Design,
        loss: Loss,
        ridge: Array | None,
        held: Array | None,
        restraint: Restraint | None = None,
    ) -> None:
        self.design, self.loss, self.ridge, self.held, self.restraint = design, loss, ridge, held, restraint
        n_vectors = loss.n_outputs + self.has_first_class
        self.size, self.n_rows, self.is_smooth = design.n_terms * n_vectors, design.n_rows, loss.is_smooth
        self.free_terms = self.free = None if held is None else np.flatnonzero(~held)
        if held is not None and n_vectors > 1:
            self.free = np.flatnonzero(~np.tile(held, n_vectors))

    @cached_property
    def _held_terms(self) -> Array:
        """Several times quicker to assign through than the mask."""
        assert self.held is not None
        return np.flatnonzero(self.held)

    def on(self, design: Design) -> "Risk":
        return type(self)(design, self.loss, self.ridge, self.held, self.restraint)

    @property
    def shrinks_every_slope(self) -> bool:
        if self.ridge is None or not self.ridge.any():
            return False
        return bool(np.all((self.ridge > 0 if self.held is None else (self.ridge > 0) | self.held)[1:]))

    def sampled(self, rows: Design) -> "Risk":
        """For its curvature."""
        return self.on(rows).under(self.loss.for_samples or self.loss)

    def under(self, loss: Loss) -> "Risk":
        return type(self)(self.design, loss, self.ridge, self.held, self.restraint)

    def shaped(self, coef: Array) -> Array:
        """As the design takes them."""
        return coef

    def start(self) -> Array:
        coef = np.zeros(self.size)
        if self.held is None or not self.held[0]:
            self.shaped(coef)[..., 0] = self.loss.start(self.design)
        if self.restraint is None or self.restraint.shape != "simplex":
            return self.inside(coef)
        return self.restraint.nearest(coef, 1 / np.maximum(self.design.mean_squares, 1e-300))[
            0
        ]  # The least scores.

    def pull(self, coef: Array) -> Array:
        """The penalty's gradient."""
        assert self.ridge is not None
        return self.ridge * coef

    def class_penalty(self) -> Array:
        """The penalty's Hessian is the Kronecker product of this and diag(ridge)."""
        return np.ones((1, 1))

    def evaluate(self, coef: Array) -> Point:
        return self.penalised(coef, *self.design.evaluate(self.loss, self.shaped(coef)))

    def evaluate_batch(self, coef: Array, starts: Array, run: int) -> Point:
        return self.penalised(
            coef, *self.design.evaluate_batch(self.loss, self.shaped(coef), starts, run), None
        )

    def value(self, coef: Array) -> float:
        shaped = self.shaped(coef)
        if self.design.storage.is_small or self.loss.n_outputs > 1 or shaped[1:].any():
            return self.evaluate(coef).value
        return self.design.constant_loss(self.loss, shaped[0])

    def penalised(self, coef: Array, value: float, gradient: Array, curvature: Array | None) -> Point:
        if self.restraint is not None:
            value += self.restraint.value(coef)
        if self.held is not None:
            gradient[..., self._held_terms] = 0.0
        gradient = gradient.ravel()
        if self.ridge is not None:
            pull = self.pull(coef)
            value += 0.5 * float(pull.dot(coef))
            gradient += pull
        return Point(coef, value, gradient, curvature)

    def penalty(self, coef: Array) -> float:
        return (0.0 if self.ridge is None else 0.5 * float(self.pull(coef).dot(coef))) + self.lasso_value(
            coef
        )

    def floor(self, size: float, last_fall: float) -> float:
        return 0.0 if self.loss.is_quadratic and self.restraint is None else 1e-20 * size

    def is_rounding(self, point: Point, gap: float, size: float) -> bool:
        if super().is_rounding(point, gap, size):
            return True
        curvature = 1.0 if point.curvature is None else float(point.curvature.mean())
        squared_scores = np.sum(self.shaped(point.coef) ** 2 * self.design.mean_squares)
        return bool(gap <= 1e-26 * curvature * (squared_scores + (not self.loss.is_quadratic)))

    @property
    def samples_hessian(self) -> bool:
        """Whether the whole table's would cost more than the passes that it saves."""
        sweep, grams = self.costs()
        limit = self.design.cheap_hessian if self.design.is_partitioned else 1.5
        return grams > (6 if self.loss.is_quadratic else limit) * sweep

    def hessian_at(self, point: Point, is_rough: bool = False) -> Hessian:
        design, curvature = self.design, point.curvature
        if self.restraint and self.loss.name == "log loss" and curvature is not None and point.value > 2:
            # A constraint can force scores so large that no row has curvature left.
            curvature = curvature + 1e-3 * np.abs(point.gradient[0]) / point.value + 1e-8 / point.value
        rows = design.smallest_sample if is_rough else (self.samples_hessian and design.sample) or design
        if rows is not design and self.size <= MOST_MODEL_TERMS:
            part = self.sampled(rows)
            curvature = None if self.loss.is_quadratic else part.evaluate(point.coef).curvature
            return Hessian.of(part.hessian(curvature), is_exact=False)
        sweep, grams = self.costs()
        if self.size <= MOST_MODEL_TERMS and grams <= 300 * sweep:
            return Hessian.of(self.hessian(curvature))
        return self.unformed_hessian(curvature)

    def unformed_hessian(self, curvature: Array | None) -> Hessian:
        design = self.design
        if curvature is None or curvature.ndim == 1:
            diagonal = design.gram_diagonal(curvature)[1]
        else:
            own = (curvature * (1 - curvature))[not self.has_first_class :]
            outputs = range(self.size // design.n_terms)
            diagonal = np.concatenate(together(own, lambda k: design.gram_diagonal(own[k])[1], outputs))
        diagonal = diagonal if self.ridge is None else diagonal + np.resize(self.ridge, self.size)
        return Hessian(lambda direction: self.hessian_product(curvature, direction), diagonal)

    def hessian_product(self, curvature: Array | None, direction: Array) -> Array:
        product = self.design.hessian_product(self.loss, curvature, self.shaped(direction))
        if self.held is not None:
            product[..., self._held_terms] = 0.0
        if self.ridge is None:
            return product.ravel()
        pull = self.shaped(self.pull(direction))
        pull += product
        return pull.ravel()

    def hessian(self, curvature: Array | None) -> Array:
        """A new matrix, which the caller may overwrite."""
        return self.plus_ridge(
            self.design.plain_gram.copy() if curvature is None else self.design.gram(curvature)
        )

    def plus_ridge(self, hessian: Array) -> Array:
        """Overwrites it."""
        if self.ridge is not None:
            hessian.flat[:: self.size + 1] += (
                np.resize(self.ridge, self.size) if self.has_first_class else self.ridge
            )
        return hessian

    def costs(self) -> Costs:
        """Of one pass, and of the Gram matrices in one Hessian: one for each pair of classes."""
        (sweep, gram), n_outputs = self.design.costs, self.loss.n_outputs
        return Costs(
            sweep * (1 + n_outputs / 4 if n_outputs > 1 else 1), gram * n_outputs * (n_outputs + 1) / 2
        )

    def information(self, coef: Array) -> Array | None:
        """The per-row curvature that standard errors use."""
        if self.loss.is_quadratic:
            return None
        if self.loss.is_canonical and not self.design.is_partitioned:  # That pass is compiled.
            return self.evaluate(coef).curvature
        return self.design.map_rows(self.loss.information, coef)

    @cached_property
    def diagonal_terms(self) -> slice | None:
        """The largest category's levels, whose block of the Hessian is diagonal, if that saves work."""
        largest = max(
            self.design.storage.level_terms, key=lambda terms: terms.stop - terms.start, default=None
        )
        return largest if largest is not None and largest.stop - largest.start >= 100 else None


class MultinomialRisk(Risk):
    """Coefficients contrast each later class with the first. The penalty sees them less their class mean."""

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(self.loss.n_outputs, -1)

    def pull(self, coef: Array) -> Array:
        matrix = self.shaped(coef)
        pull = matrix - matrix.sum(axis=0) / (len(matrix) + 1)
        pull *= self.ridge
        return pull.ravel()

    def class_penalty(self) -> Array:
        return np.eye(self.loss.n_outputs) - 1 / (self.loss.n_outputs + 1)

    def hessian(self, curvature: Array | None, is_rough: bool = False) -> Array:
        """diag(p) - pp' is a sum over pairs of classes, with weights p[k] * p[m] that cannot cancel."""
        assert curvature is not None
        n_outputs, n_terms = self.loss.n_outputs, self.design.n_terms
        blocks = np.zeros((n_outputs, n_terms, n_outputs, n_terms))
        pairs = list(combinations(range(n_outputs + 1), 2))

        def gram_of(pair: tuple[int, int]) -> Array:
            return (self.design.rough_gram if is_rough else self.design.gram)(
                curvature[pair[0]] * curvature[pair[1]]
            )

        grams = together(curvature, gram_of, pairs) if self.design.is_partitioned else map(gram_of, pairs)
        for (k, m), gram in zip(pairs, grams):
            blocks[m - 1, :, m - 1] += gram
            if k > 0:
                blocks[k - 1, :, k - 1] += gram
                blocks[k - 1, :, m - 1] = blocks[m - 1, :, k - 1] = -gram
        return self.plus_ridge(blocks.reshape(self.size, self.size))

    def plus_ridge(self, hessian: Array) -> Array:
        if self.ridge is None:
            return hessian
        blocks, terms = (
            hessian.reshape((self.loss.n_outputs, len(self.ridge)) * 2),
            np.arange(len(self.ridge)),
        )
        blocks[:, terms, :, terms] += self.ridge[:, None, None] * self.class_penalty()
        return blocks.reshape(hessian.shape)

    def separable_curvature(self, probabilities: Array | None) -> tuple[Array, Array]:
        """A class matrix and a number per row, whose product stands in for each row's curvature."""
        weighted = self.design.weighted(probabilities)
        assert probabilities is not None
        assert weighted is not None
        overlap = total(lambda first, second: first @ second.T, weighted, probabilities)
        np.fill_diagonal(overlap, 0.0)
        classes = np.diag(overlap.sum(axis=1)) - overlap
        uncertainty = np.maximum(
            1 - lazily(lambda p: np.einsum("ki,ki->i", p, p), probabilities, ndim=1), 1e-16
        )
        return classes[1:, 1:] / np.trace(classes), uncertainty

    def information(self, coef: Array) -> Array | None:
        if self.design.is_partitioned:  # The Hessian's own pass can find them.
            return lazily(self.loss.mean, self.design.products(self.shaped(coef)))
        return self.evaluate(coef).curvature


def make_risk(
    design: Design,
    loss: Loss,
    ridge: Array | None = None,
    held: Array | None = None,
    restraint: Restraint | None = None,
) -> Risk:
    kind = Risk if loss.n_outputs == 1 else MultinomialRisk if restraint is None else AllClassesRisk
    return kind(design, loss, ridge, held, restraint)


class AllClassesRisk(Risk):
    """The multinomial loss with a row of coefficients for every class, as the lasso needs."""

    has_first_class = True

    @cached_property
    def contrasts(self) -> Risk:
        return make_risk(self.design, self.loss)

    def start(self) -> Array:
        return over_all_classes(
            self.shaped(make_risk(self.design, self.loss, held=self.held).start())
        ).ravel()

    def pull(self, coef: Array) -> Array:
        return (self.shaped(coef) * self.ridge).ravel()

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(-1, self.design.n_terms)

    def evaluate(self, coef: Array) -> Point:
        return self._widened(coef, self.contrasts.evaluate(against_first_class(self.shaped(coef))))

    def evaluate_batch(self, coef: Array, starts: Array, run: int) -> Point:
        contrasts = against_first_class(self.shaped(coef))
        return self._widened(coef, self.contrasts.evaluate_batch(contrasts, starts, run))

    def _widened(self, coef: Array, point: Point) -> Point:
        return self.penalised(
            coef, point.value, _with_first_class(self.shaped(point.gradient)), point.curvature
        )

    def hessian_product(self, curvature: Array | None, direction: Array) -> Array:
        product = self.contrasts.hessian_product(curvature, against_first_class(self.shaped(direction)))
        return self._widened(direction, Point(direction, 0.0, product, None)).gradient

    def hessian(self, curvature: Array | None) -> Array:
        hessian = self.contrasts.hessian(curvature)
        for _ in range(2):  # The rows, and then the columns.
            hessian = _with_first_class(hessian.reshape(self.loss.n_outputs, -1)).reshape(self.size, -1).T
        return self.plus_ridge(hessian)


def _with_first_class(derivatives: Array) -> Array:
    """Moving every class alike changes nothing, so derivatives sum to zero over the classes."""
    return np.concatenate([-derivatives.sum(axis=0, keepdims=True), derivatives])
