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

    @property
    def diagonal(self) -> Array:
        return self.curvature.diagonal() if self.curvature.ndim == 2 else self.curvature

    def times(self, move: Array) -> Array:
        return self.curvature.dot(move) if self.curvature.ndim == 2 else self.curvature * move

    def at(self, coef: Array) -> tuple[float, Array]:
        if coef is self.coef:
            return self.value, self.gradient
        move = coef - self.coef
        bent = self.times(move)
        return self.value + float(move.dot(self.gradient) + 0.5 * move.dot(bent)), self.gradient + bent


def _are_alike(rows: Array | None, before: Array | None) -> bool:
    if rows is None or before is None:  # A quadratic loss has one Hessian.
        return True
    return rows is before or bool(np.all(np.abs(rows - before) <= 0.2 * rows))


class Batch:
    """A batch's mean loss. The last point and Hessian are kept, since a late step hardly changes either."""

    def __init__(self, plain: Risk) -> None:
        self.plain = plain
        self._point: Point | None = None
        self._bent: tuple[Array | None, Array] | None = None

    def evaluate(self, coef: Array) -> Point:
        if self._point is None or self._point.coef is not coef:
            self._point = self.plain.evaluate(coef)
        return self._point

    def curvature(self, rows: Array | None) -> Array:
        """The Hessian or its diagonal, for rows whose own curvatures are within a fifth of these."""
        plain, bent = self.plain, self._bent
        if bent is None or not _are_alike(rows, bent[0]):
            is_formed = plain.size <= MOST_FORMED
            self._bent = bent = (
                rows,
                plain.hessian(rows) if is_formed else plain.unformed_hessian(rows).diagonal,
            )
        return bent[1]


class WithPast(Objective):
    """The risk of a new batch, plus the past."""

    def __init__(self, risk: Risk, batch: Batch, past: Past) -> None:
        self.risk, self.batch, self.past = risk, batch, past
        self.size, self.n_rows, self.free, self.restraint = risk.size, risk.n_rows, risk.free, risk.restraint

    def evaluate(self, coef: Array) -> Point:
        own, (value, gradient), risk = self.batch.evaluate(coef), self.past.at(coef), self.risk
        return risk.penalised(coef, own.value + value, risk.shaped(own.gradient + gradient), own.curvature)

    def hessian_at(self, point: Point, is_rough: bool = False) -> Hessian:
        own = self.batch.curvature(point.curvature)
        risk, total = self.risk, own + self.past.curvature
        if own.ndim == 2:
            return Hessian.of(risk.plus_ridge(total))
        diagonal = total if risk.ridge is None else total + np.resize(risk.ridge, risk.size)
        return Hessian(
            lambda move: risk.hessian_product(point.curvature, move) + self.past.times(move), diagonal
        )
