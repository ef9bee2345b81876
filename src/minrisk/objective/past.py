"""Rows of a stream that have gone by, remembered as a quadratic model of their mean loss."""

from dataclasses import dataclass

import numpy as np

from minrisk.objective.objective import Hessian, Objective, Point
from minrisk.objective.risk import Risk

Array = np.ndarray
MOST_FORMED = 1000


@dataclass
class Past:
    """About `coef`. `curvature` is the Hessian, or only its diagonal.

    spread: a typical residual, which says how far to round a loss's corner.
    """

    coef: Array
    value: float
    gradient: Array
    curvature: Array
    spread: float = 0.0
    is_exact: bool = False

    def times(self, move: Array) -> Array:
        return self.curvature.dot(move) if self.curvature.ndim == 2 else self.curvature * move

    def at(self, coef: Array) -> tuple[float, Array]:
        move = coef - self.coef
        bent = self.times(move)
        return self.value + float(move.dot(self.gradient + 0.5 * bent)), self.gradient + bent


class WithPast(Objective):
    """The risk of a new batch, plus the past."""

    def __init__(self, risk: Risk, past: Past) -> None:
        self.risk, self.past = risk, past
        self.size, self.n_rows, self.free, self.restraint = risk.size, risk.n_rows, risk.free, risk.restraint

    def evaluate(self, coef: Array) -> Point:
        point, (value, gradient) = self.risk.evaluate(coef), self.past.at(coef)
        return Point(coef, point.value + value, point.gradient + gradient, point.curvature)

    def hessian_at(self, point: Point, is_rough: bool = False) -> Hessian:
        past = self.past
        if past.curvature.ndim == 2:
            return Hessian.of(self.risk.hessian(point.curvature) + past.curvature)
        own = self.risk.unformed_hessian(point.curvature)
        return Hessian(lambda move: own.times(move) + past.times(move), own.diagonal + past.curvature)
