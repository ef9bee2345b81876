"""A walk of many small moves over a partitioned table, with one pass for a hundred of them.

The walk is rehearsed on quadratics, and the points that it visits are evaluated together. Those are the next
rehearsal's quadratics, whose errors are therefore squared, until they are below rounding.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from minrisk.data.lazy import MOST_AT_ONCE, together
from minrisk.objective.risk import Point, Risk
from minrisk.solvers.subsets.fits import Postponed

Array = np.ndarray
Evaluate = Callable[[Array], Point]
Result = TypeVar("Result")
_MOST_COEFFICIENTS = 200  # With more, a Hessian for every move costs more than a pass.
_NEAR = 1e-11  # A squared distance, as a share of the loss. The gradient's error is of that order.


class _Quadratic(NamedTuple):
    point: Point
    hessian: Array

    def at(self, coef: Array) -> tuple[Point, bool]:
        """And whether it is as good as exact there."""
        if not (move := coef - self.point.coef).any():
            return self.point, True
        value, gradient, bent = self.point.value, self.point.gradient, self.hessian @ move
        point = Point(coef, value + move @ (gradient + bent / 2), gradient + bent, None)
        return point, bool(abs(move @ bent) <= _NEAR * abs(value))


def looking_ahead(walk: Callable[[Evaluate], Result], risk: Risk, origin: Point) -> Result:
    """`walk` must depend on nothing but the points that it is given."""
    if risk.size > _MOST_COEFFICIENTS:
        return walk(risk.evaluate)

    def quadratic(point: Point) -> _Quadratic:
        return _Quadratic(point._replace(curvature=None), risk.hessian(point.curvature))

    settled, noted, ahead, count = list[Point](), list[Array](), [quadratic(origin)], 0

    def evaluate(coef: Array) -> Point:
        nonlocal count
        if (count := count + 1) <= len(settled):
            return settled[count - 1]
        if len(noted) == MOST_AT_ONCE:
            raise Postponed
        point, is_exact = ahead[min(len(noted), len(ahead) - 1)].at(coef)
        if is_exact and not noted:
            settled.append(point)
            del ahead[: len(ahead) > 1]
        else:
            noted.append(coef)
        return point

    while True:
        count, noted = 0, []
        with suppress(Postponed):
            result = walk(evaluate)
        if not noted:
            return result
        ahead = together(risk.design.y, lambda coef: quadratic(risk.evaluate(coef)), noted)
