"""A smooth loss near a point, as a quadratic."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import at_once
from minrisk.objective.risk import MultinomialRisk, Point, Risk
from minrisk.solvers.subsets.quadratic import Minimum, minimise

Array = np.ndarray


class Origin(NamedTuple):
    """The risk whose Hessian a `Minimum` has, its coefficients' places, and the rows' curvature in it."""

    risk: Risk
    places: Array
    curvature: Any


class Expansion(NamedTuple):
    """The quadratic that matches the loss at a point, over the coefficients of the `covered` candidates."""

    covered: Array
    point: Point
    hessian: Array
    places: Array
    owners: Array
    origin: Origin | None

    def minimum(self, at: Array) -> Minimum:
        """Over these coefficients, which include all that are not zero at the point."""
        point, hessian = self.point, self.hessian.take(at, 0).take(at, 1)
        parts = -point.gradient[at], hessian, point.coef[at], self.places[at], self.owners[at]
        return minimise(point.value, *parts)._replace(origin=self.origin)

    def about_zero(self) -> "Expansion":
        """The same quadratic, ready for any subset of its candidates."""
        coef, value, gradient = self.point.coef, self.point.value, self.point.gradient
        bent = self.hessian @ coef
        point = Point(np.zeros(len(coef)), value - coef @ (gradient - bent / 2), gradient - bent, None)
        return self._replace(point=point, origin=None)


class EagerRisk(MultinomialRisk):
    """Over partitions a Hessian comes in the pass of its point, as it does for two classes."""

    _last: tuple[Point, Array] | None = None

    def evaluate(self, coef: Array) -> Point:
        if not self.design.is_partitioned or self.samples_hessian:
            return super().evaluate(coef)
        if self._last is None or not np.array_equal(self._last[0].coef, coef):
            tasks = partial(super().evaluate, coef.copy()), partial(super().hessian, self.information(coef))
            point, hessian = at_once(self.design.y, *tasks)
            self._last = point, hessian
        return self._last[0]

    def hessian(self, curvature: Array | None, is_rough: bool = False) -> Array:
        if self._last is not None and curvature is self._last[0].curvature:
            return self._last[1].copy()
        return super().hessian(curvature)
