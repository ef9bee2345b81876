"""Where the solution of a loss with a corner stands, between a value reached and a bound below."""

import numpy as np

from minrisk.objective.corners import Cornered
from minrisk.objective.risk import Risk
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution

Array = np.ndarray
_EXACT, _MOST_STEPS = 1e-11, 2000


class Progress:
    """`coef` is the last iterate. Once it is measured, its residuals and the loss's subgradient are known."""

    value: float
    residuals: Array
    gradient: Array
    slopes: Array | None = None  # Each row's, in the dual solution behind the bound.

    def __init__(self, risk: Risk, start: Array, settings: Settings, is_measured: bool) -> None:
        assert isinstance(risk.loss, Cornered)
        self.risk, self.loss, self.design, self.settings = risk, risk.loss, risk.design, settings
        self.tol = _EXACT if settings.tol is None else max(settings.tol, _EXACT / 10)
        self.coef, self.lower = start, 0.0
        if is_measured:
            self.measure(start)
        elif (
            self.design.is_partitioned
            or self.design.offset is not None
            or self.loss.is_margin
            or start[1:].any()
        ):
            self.value = risk.value(start)
        else:  # A sharp corner's value alone takes a fraction of the time of all its terms.
            total = self.design.sum_rows(lambda y, _, weights: weights * self.loss.value(y, start[:1]), None)
            self.value = float(total) / self.design.total_weight
        self.size, self.best, self.history = self.value, (self.value, start), settings.history()
        self.history.record(start, self.value)

    def measure(self, coef: Array) -> None:
        value, self.gradient, residuals = self.design.evaluate(self.loss.reporting_residuals(), coef)
        assert residuals is not None
        self.coef, self.value, self.residuals = coef, value + self.risk.penalty(coef), residuals

    def reach(self, coef: Array) -> bool:
        """Record an iterate, and return whether the steps are used up."""
        self.measure(coef)
        return self.note(coef, self.value)

    def note(self, coef: Array, value: float) -> bool:
        """The same for an iterate whose value is known, and from which nothing will start."""
        self.history.record(coef, value)
        if value < (1 - 1e-9) * self.lower:  # That bound rested on Newton's estimate of a gap.
            self.lower = 0.0
        self.best = (value, coef) if value <= self.best[0] else self.best
        return self.is_over

    def keep_slopes(self, residuals: Array, rows: Array, slopes: Array, factor: float = 1.0) -> None:
        """Of a margin loss: those of some rows, and for the others `factor` times the slope on their side."""
        if self.loss.is_margin and not self.design.is_partitioned:
            self.slopes = np.multiply(residuals, self.design.y)
            np.multiply(self.slopes < 0, self.design.y, out=self.slopes)
            self.slopes *= -factor
            self.slopes[rows] = slopes

    @property
    def is_over(self) -> bool:
        return self.history.is_over(self.settings.max_iter or _MOST_STEPS)

    @property
    def is_close(self) -> bool:
        return self.value - self.lower <= self.tol * self.value + 1e-14 * self.size

    @property
    def may_stop(self) -> bool:
        """One outlier can make any value look close, so the default goes on to the exact solution."""
        return self.settings.tol is not None and self.is_close

    def solution(self) -> Solution:
        value, coef = (self.value, self.coef) if self.is_close else self.best
        return Solution(
            coef, value, max(value - self.lower, 0.0), self.is_close, self.history, None, self.slopes
        )
