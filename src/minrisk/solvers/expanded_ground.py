"""The ground of proximal Newton steps on a small table, where a NumPy call would cost more than a pass."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.kernels import apply_loss
from minrisk.objective.objective import Point
from minrisk.runtime.compiler import kernel, scratch, summand, with_compiled_methods
from minrisk.runtime.vector_math import dot
from minrisk.solvers import active_factor
from minrisk.solvers.active_factor import ActiveFactor
from minrisk.solvers.gram_descent import descend, quadratic_fall
from minrisk.solvers.proximal import LASSO, LOWER, PRIOR, RIDGE, Rules, Trail, settle

Array = np.ndarray


@with_compiled_methods
class Expanded(NamedTuple):
    """`matrix` is terms by rows. Every step has the exact Hessian of every term, in `gram`.

    values: the objective at each point that was recorded.
    """

    formula: Any
    matrix: Array
    y: Array
    shares: Array
    offset: Array
    weights: Array
    random_state: Array
    gram: Array
    factor: ActiveFactor
    values: list[float]

    def evaluate(self, coef: Array) -> Point:
        n_terms, n_rows = self.matrix.shape
        eta, curvature, gradient = scratch(n_rows, 0.0), scratch(n_rows, 0.0), np.empty(n_terms)
        _add(1.0, self.offset, eta)
        for j in range(n_terms):
            if coef[j] != 0:
                _add(coef[j], self.matrix[j], eta)
        value = apply_loss(self.formula, self.y, self.shares, eta, curvature)[0]
        for j in range(n_terms):
            gradient[j] = dot(self.matrix[j], eta)
        return Point(coef, value, gradient, curvature)

    def record(self, coef: Array, value: float) -> bool:
        self.values.append(value)
        return False

    def prepare(self, point: Any, alpha: float, is_slow: bool) -> tuple[bool, bool]:
        matrix, weighted = self.matrix, scratch(len(self.y), 0.0)
        for j in range(len(matrix)):
            for i in range(len(weighted)):
                weighted[i] = matrix[j, i] * self.shares[i] * point.curvature[i]
            for k in range(j + 1):
                self.gram[j, k] = self.gram[k, j] = dot(matrix[k], weighted)
        active_factor.clear(self.factor)
        return True, True

    def minimise(self, point: Point, alpha: float, tolerance: float, sweeps: int) -> tuple[Array, float]:
        size, weights = len(point.coef), self.weights
        coef, slope, lasso, ridge = scratch(size, 0.0), scratch(size, 0.0), np.empty(size), np.empty(size)
        for j in range(size):
            coef[j], slope[j] = point.coef[j], point.gradient[j]
            lasso[j], ridge[j] = alpha * weights[LASSO, j], alpha * weights[RIDGE, j] + weights[PRIOR, j]
        limits = weights[LOWER:]
        descend(
            self.gram, self.factor, lasso, ridge, limits, tolerance, sweeps, self.random_state, coef, slope
        )
        return coef, quadratic_fall(lasso, ridge, point.coef, coef, point.gradient, slope)

    def moves_little(self, before: Array, after: Array) -> bool:
        return False  # Trying the step is as cheap as asking.


@summand
def _add(factor: float, values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]


@kernel
def settle_along(
    parts: Any, rules: Rules, trail: Trail, alphas: Array, are_rough: Array, coefs: Array, outcomes: Array
) -> tuple[Trail, list[float]]:
    """Fills a row of `coefs` for each penalty, and one of `outcomes`: the mean loss, the gap, whether it
    converged, and where its recorded values end. `parts` are those of `Expanded`, but for the last.
    """
    ground = Expanded(*parts, [0.0 for _ in range(0)])  # type: ignore[call-arg]
    for k in range(len(alphas)):
        trail, mean_loss, gap, converged = settle(
            ground, ground.weights, rules, trail, alphas[k], are_rough[k]
        )
        outcomes[k, 0], outcomes[k, 1], outcomes[k, 2] = mean_loss, gap, converged
        outcomes[k, 3] = len(ground.values)
        for j in range(coefs.shape[1]):
            coefs[k, j] = trail.coef[j]
    return trail, ground.values
