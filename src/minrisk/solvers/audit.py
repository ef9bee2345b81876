"""How first-order methods learn that they are done. A small gradient alone may hide a long, flat valley."""

from collections.abc import Callable
from math import inf

from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import Risk
from minrisk.solvers.quadratic import minimise_model

Measure = Callable[[Point], float]


def model_gap(objective: Objective, point: Point) -> float:
    """The fall that a Newton step would bring, with a margin."""
    return 1.3 * minimise_model(objective, point, objective.hessian_at(point, is_rough=True))[1]


class Audit:
    """`measure` gives a point's distance from the minimum, but costs several steps, so is rarely asked.

    `gap` is its last answer, or the solver's own estimate.
    """

    def __init__(self, measure: Measure, tol: float) -> None:
        self.measure, self.tol, self.floor, self.gap = measure, tol, 0.0, inf
        self.minimum, self.ceiling, self.wait, self.patience = inf, inf, 0, 1

    def begin(self, objective: Objective, first_value: float) -> None:
        self.floor = max(1e-9 * self.tol, 1e-20) * objective.unit(first_value)
        self.ceiling = inf if isinstance(objective, Risk) else first_value

    def target(self, value: float) -> float:
        """A user's function may hold any constant, so its fall counts where that is less than its value."""
        relative = self.tol / (1 + self.tol)
        return (
            min(relative * abs(value), relative * max(self.ceiling - value, 0.0) + 1e-11 * abs(value))
            + self.floor
        )

    def passes(self, point: Point, estimate: float, is_last: bool = False) -> bool:
        """`estimate` is the solver's cheap and hopeful one."""
        target, self.wait = self.target(point.value), self.wait - 1
        self.gap = max(estimate, point.value - self.minimum)
        is_due = self.gap <= target or (estimate <= target and self.wait <= 0)
        if is_due or is_last:
            self.gap = self.measure(point)
            self.minimum, self.patience = point.value - self.gap, 2 * self.patience
            self.wait = self.patience
        return self.gap <= target
