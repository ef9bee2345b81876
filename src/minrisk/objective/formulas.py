"""Half the unit deviance of each family, with its slope and curvature, on the family's natural scale.

Each formula is written once and runs two ways: in NumPy on arrays, and compiled on single numbers.
So it uses only arithmetic and the functions that runtime/vector_math.py stands in for.
"""

from typing import Any, NamedTuple

import numpy as np

_TINY = 1e-300  # Keeps y * log(y) at 0 where y is.


class Squared(NamedTuple):
    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        residual = eta - y
        return 0.5 * residual * residual, residual, 1.0


class Logistic(NamedTuple):
    proportions: bool

    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        odds = np.exp(np.minimum(eta, 700.0))
        total = odds + 1.0
        mean = odds / total
        value = np.maximum(np.log1p(odds), eta) - y * eta
        if self.proportions:
            value += y * np.log(np.maximum(y, _TINY)) + (1.0 - y) * np.log(np.maximum(1.0 - y, _TINY))
        return value, mean - y, mean / total


class LogPoisson(NamedTuple):
    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        mean = np.exp(eta)
        residual = mean - y
        return y * (np.log(np.maximum(y, _TINY)) - eta) + residual, residual, mean


class LogGamma(NamedTuple):
    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        log_ratio = np.log(y) - eta
        ratio = np.exp(log_ratio)
        return ratio - 1.0 - log_ratio, 1.0 - ratio, ratio


class LogTweedie(NamedTuple):
    """Above power 2 the curvature can be negative. It is kept above `floor` times its expected value."""

    power: float
    floor: float

    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        one, two = 1.0 - self.power, 2.0 - self.power
        observed, expected = y * np.exp(one * eta), np.exp(two * eta)
        saturated = y * np.exp(one * np.log(np.maximum(y, _TINY)))
        value = (saturated - observed) / one + (expected - saturated) / two
        return value, expected - observed, np.maximum(two * expected - one * observed, self.floor * expected)


class LogNegativeBinomial(NamedTuple):
    theta: float

    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        mean = np.exp(eta)
        spread = 1.0 + mean / self.theta
        log_ratio = np.log1p(y / self.theta) - np.log1p(mean / self.theta)
        value = y * (np.log(np.maximum(y, _TINY)) - eta) - (y + self.theta) * log_ratio
        return value, (mean - y) / spread, mean / spread * (1.0 + y / self.theta) / spread


class Corner(NamedTuple):
    """See objective/corners.py. `sharpness` is 1 / width, and the last two fields are 0 or 1.

    With `reports_residual`, eta - y comes in the place of the curvature, which saves a pass.
    """

    low: float
    high: float
    width: float
    sharpness: float
    shift: float
    lift: float
    floor: float
    is_margin: float
    reports_residual: float = 0.0

    def terms(self, y: Any, eta: Any) -> tuple[Any, Any, Any]:
        sign = y * self.is_margin + (1.0 - self.is_margin)
        residual = sign * (eta - y) + self.shift
        pull = residual * self.sharpness
        slope = np.minimum(np.maximum(pull, self.low), self.high)
        if self.reports_residual:
            third = eta - y
        else:
            least = self.floor / (abs(residual) + (self.width * self.floor + 1e-200))
            third = self.sharpness * (slope == pull) + least * (slope != pull)
        return slope * (residual - 0.5 * self.width * slope) + self.lift, sign * slope, third
