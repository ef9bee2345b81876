"""The units in which first-order methods step: a function's own, or a table's standardised columns."""

import numpy as np

from minrisk.data.lazy import lazily
from minrisk.objective.corners import may_be_sharp, spread_curvature
from minrisk.objective.objective import Objective
from minrisk.objective.risk import Risk
from minrisk.runtime.caching import cached_property
from minrisk.solvers.factors import shifted_cholesky

Array = np.ndarray
_MOST_WHITENED = 1000


class Metric:
    """Stands in for the Hessian with a diagonal, 1 / `steps`, once terms are centred on `means`."""

    def __init__(self, objective: Objective, steps: Array, means: Array | None = None) -> None:
        self.restraint, self.steps, self.means = objective.restraint, steps, means
        self.scales = np.divide(1.0, steps, out=np.zeros(len(steps)), where=steps > 0)

    def _shift_intercepts(self, coef: Array, by: Array) -> Array:
        if self.means is not None:
            coef[:: len(self.means)] += by.reshape(-1, len(self.means)).dot(self.means)
        return coef

    def solve(self, gradient: Array) -> Array:
        if self.means is not None:
            step = np.outer(-gradient[:: len(self.means)], self.means).ravel()
            step += gradient
            step *= self.steps
            step[:: len(self.means)] -= step.reshape(-1, len(self.means)).dot(self.means)
            return step
        return gradient * self.steps

    def squared_length(self, move: Array) -> float:
        return float(np.square(self._shift_intercepts(move.copy(), move)).dot(self.scales))

    def advance(self, coef: Array, gradient: Array, step: float, strategy: str = "project") -> Array:
        """One step, shrunk by any lasso and kept inside any constraint."""
        end = coef - step * self.solve(gradient)
        if self.restraint is None:
            return end
        if strategy == "shorten":
            inside = self.restraint.shortened(coef, end, step * self.steps)
        else:
            inside = self.restraint.nearest(end, step * self.steps)[0]
        return self._shift_intercepts(inside, end - inside)


class Whitened(Metric):
    """Stands in with a whole matrix, so that correlated columns are no slower."""

    def __init__(self, objective: Objective, matrix: Array) -> None:
        self.restraint, self.matrix = None, matrix
        self.factor = shifted_cholesky(matrix, objective.free)

    def solve(self, gradient: Array) -> Array:
        return self.factor.solve(gradient)

    @cached_property
    def inverse(self) -> Array:
        root = self.factor.inverse_root()
        return root @ root.T

    def squared_length(self, move: Array) -> float:
        return float(move.dot(self.matrix.dot(move)))


def make_metric(objective: Objective, coef: Array, is_tuned: bool, whiten: bool) -> Metric:
    """If tuned, a step of 1 is about right for a risk at `coef`. It is whitened only where that is cheap."""
    if not isinstance(objective, Risk):
        return Metric(objective, np.ones(objective.size))
    design, (sweep, grams) = objective.design, objective.costs()
    rows = design.smallest_sample
    whiten &= is_tuned and objective.restraint is None and objective.size <= _MOST_WHITENED
    whiten &= grams * rows.n_rows / design.n_rows <= 10 * sweep + 1e7
    if not whiten and rows.n_rows > 20_000 and not rows.is_partitioned:
        rows = rows.take(slice(None, None, rows.n_rows // 5000 | 1))
    bend, curvature = 1.0, None
    if is_tuned and may_be_sharp(objective.loss):
        curvature = 0.0 * rows.y + spread_curvature(objective.loss, rows, coef)
    elif is_tuned:
        curvature = objective.on(rows).evaluate(coef).curvature
    if curvature is not None:
        own = curvature if curvature.ndim == 1 else lazily(lambda p: (p * (1 - p)).mean(0), curvature, ndim=1)
        bend = rows.mean_of(own) or 1.0
    if whiten:
        # A row that has no curvature here may have some a step away.
        if curvature is not None:
            curvature = (
                curvature + 0.1 * bend
                if curvature.ndim == 1
                else 0.95 * curvature + 0.05 / (objective.loss.n_outputs + 1)
            )
        return Whitened(objective, objective.on(rows).hessian(curvature))
    held = np.zeros(design.n_terms, dtype=bool) if objective.held is None else objective.held
    means = np.zeros(design.n_terms) if held[0] else design.moments.mean - design.storage.term_centres()
    means[0] = 0.0
    scales = bend * (design.mean_squares if held[0] else np.r_[1.0, design.moments.variance[1:]])
    scales = scales if objective.ridge is None else scales + objective.ridge
    steps = np.divide(1.0, scales, out=np.zeros(len(scales)), where=(scales > 0) & ~held)
    return Metric(objective, np.resize(steps, objective.size), means if means.any() else None)
