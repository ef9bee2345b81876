"""The reductions of a large table that has patches. Importing this loads Numba."""

import numpy as np

from minrisk.data import patch_products
from minrisk.data.blocked_design import BlockedDesign
from minrisk.data.design import Design, RowLoss
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum

Array = np.ndarray


class PatchedDesign(BlockedDesign):
    """Blocks see the other terms. A patch costs the same however many terms it has."""

    def products(self, coef: Array, offset: Array | None = None) -> Array:
        eta = super().products(coef, offset)
        patch_products.add_scores(self.storage, coef, eta)
        return eta

    def evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Array | None]:
        eta = self.products(coef, self.offset)
        curvature = np.empty(eta.shape if coef.ndim == 1 else (len(coef) + 1, self.n_rows))

        def respond(rows: slice) -> float:
            values, eta[..., rows], curvature[..., rows] = loss.terms(self.y[rows], eta[..., rows])
            return values.sum() if self.weights is None else values.dot(self.weights[rows])

        total = parallel_sum(respond, chunks(slice(0, self.n_rows), 2**14))
        return total / self.total_weight, self.mean_products(eta), None if loss.is_quadratic else curvature

    evaluate_batch = Design.evaluate_batch

    def hessian_product(self, loss: RowLoss, curvature: Array | None, direction: Array) -> Array:
        move = self.products(direction)
        return self.mean_products(move if curvature is None else loss.bend(curvature, move))

    def mean_products(self, values: Array) -> Array:
        if values.ndim == 2:
            return np.array([self.mean_products(row) for row in values])
        means, patches = super().mean_products(values), self.storage.patches
        per_row = values if self.weights is None else values * self.weights
        for patch, total in zip(patches, parallel_map(lambda p: patch_products.sums(p, per_row), patches)):
            means[patch.terms] = total / self.total_weight
        return means

    def gram(self, curvature: Array | None = None) -> Array:
        gram = super().gram(curvature)
        patch_products.fill_gram(self.storage, self.row_shares(curvature), gram)
        return gram
