"""The reductions of a large table. Importing this loads Numba."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.blocks import Blocks
from minrisk.data.design import Design, RowLoss, blocked_costs
from minrisk.data.moments import Moments, centred_sums
from minrisk.data.storage import Storage
from minrisk.runtime.caching import cached_property

Array = np.ndarray


class _Bend(NamedTuple):
    """A loss whose gradient is a Hessian's product, when the curvatures are passed as its targets."""

    def terms(self, curvature: Any, move: Any) -> tuple[Any, Any, Any]:
        return 0.0, curvature * move, 0.0


class BlockedDesign(Design):
    """A large table, left where it lies and read in blocks."""

    def __init__(
        self, storage: Storage, moments: Moments, y: Array, weights: Array | None, offset: Array | None
    ) -> None:
        super().__init__(storage, moments, y, weights, offset)
        self.blocks = Blocks(storage)
        self.costs = blocked_costs(storage, self.n_rows)

    def _sample_of(self, rows: slice) -> Design:
        """Long rows are read where they lie, on all threads, sooner than a small sample is copied."""
        if not (self.storage.by_row and self.storage.is_all_dense and self.n_terms > 32):
            return self.take(rows)
        weights, offset = (v if v is None else v[rows].copy() for v in (self.weights, self.offset))
        return BlockedDesign(self.storage.take(rows), self.moments, self.y[rows].copy(), weights, offset)

    def products(self, coef: Array, offset: Array | None = None) -> Array:
        return self.blocks.scores(coef, offset)

    def evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Array | None]:
        if loss.is_quadratic and loss.formula is not None and self._knows_target and not coef[1:].any():
            with_target, squares = self.target_products(coef[0])
            return squares / 2, -with_target, None
        shape = (self.n_rows,) if coef.ndim == 1 else (len(coef) + 1, self.n_rows)
        curvature = np.empty(0 if loss.is_quadratic else shape)

        def respond(rows: slice, eta: Array) -> tuple[float, Array]:
            values, slopes, curvature[..., rows] = loss.terms(self.y[rows], eta)
            if self.weights is None:
                return values.sum(), slopes
            return values.dot(self.weights[rows]), slopes * self.weights[rows]

        if loss.formula is None:
            value, gradient = self.blocks.sweep(coef, self.offset, respond)
        else:
            value, gradient = self.blocks.fused_sweep(
                loss.formula, coef, self.y, self.weights, self.offset, curvature
            )
        return (
            value / self.total_weight,
            gradient / self.total_weight,
            None if loss.is_quadratic else curvature,
        )

    def evaluate_batch(self, loss: RowLoss, coef: Array, starts: Array, run: int) -> tuple[float, Array]:
        if loss.formula is None:
            return super().evaluate_batch(loss, coef, starts, run)
        runs = np.minimum(starts[:, None] + (0, run), self.n_rows)
        per_row = (self.y, self.weights, self.offset, np.empty(0))
        value, gradient = self.blocks.fused_sweep(loss.formula, coef, *per_row, runs)
        weight = (runs[:, 1] - starts).sum() / self.n_rows * self.total_weight
        return value / weight, gradient / weight

    def hessian_product(self, loss: RowLoss, curvature: Array | None, direction: Array) -> Array:
        rows_curvature = np.ones(self.n_rows) if curvature is None else curvature

        def respond(rows: slice, move: Array) -> tuple[float, Array]:
            bent = loss.bend(rows_curvature[..., rows], move)
            return 0.0, bent if self.weights is None else bent * self.weights[rows]

        if direction.ndim == 1:
            _, total = self.blocks.fused_sweep(
                _Bend(), direction, rows_curvature, self.weights, None, np.empty(0)
            )
        else:
            _, total = self.blocks.sweep(direction, None, respond)
        return total / self.total_weight

    def mean_products(self, values: Array) -> Array:
        per_row = values if self.weights is None else values * self.weights
        return self.blocks.transposed_products(np.divide(per_row, self.total_weight, dtype=np.float64))

    @cached_property
    def plain_gram(self) -> Array:
        """A dense table's target comes along as one more column, which saves least squares a pass."""
        if not self.storage.is_all_dense or self.y.dtype != np.float64:
            return self.gram()
        target = self.y if self.offset is None else self.y - self.offset
        centre = self.mean_of(target)
        gram, products = self.blocks.gram_and_products(self.weights, target - centre)
        products /= self.total_weight
        self._with_target = centre, np.roll(products[:-1], 1), float(products[-1])
        gram /= self.total_weight
        return gram

    @property
    def _knows_target(self) -> bool:
        return "_with_target" in vars(self)

    def target_products(self, shift: float) -> tuple[Array, float]:
        if not self._knows_target:
            return super().target_products(shift)
        centre, products, squares = self._with_target
        move = centre - shift
        return products + move * self.plain_gram[0], squares + move * (move + 2 * products[0])

    def gram(self, curvature: Array | None = None) -> Array:
        gram = self.blocks.gram(self.weighted(curvature))
        gram /= self.total_weight
        return gram

    def gram_diagonal(self, curvature: Array | None) -> tuple[Array, Array]:
        first, second = centred_sums(self.storage, self.weighted(curvature)) / self.total_weight
        return first, second
