"""The parts of an objective that are not smooth in the coefficients: the lasso and a constraint."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Face(NamedTuple):
    """Where a restraint is smooth: `free` coefficients may move, at right angles to any `normal`.

    bend: the curvature that a sphere adds along itself.
    """

    free: Array
    normal: Array | None = None
    bend: float = 0.0


@dataclass(frozen=True)
class Restraint:
    """sum(lasso * |w|) within the bounds. The `members` also have a `limit`, if there is a `shape`:

    "simplex", their sum equals it; "diamond", their sizes sum to no more; "sphere", their length is no more.
    """

    lasso: Array
    lower: Array
    upper: Array
    shape: str | None = None
    limit: float = 0.0
    members: Array | None = None

    @classmethod
    def none(cls, size: int) -> "Restraint":
        return cls(np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))

    def on(self, terms: Array) -> "Restraint":
        """With all other terms at zero."""
        members = None if self.members is None else np.flatnonzero(np.isin(terms, self.members))
        lasso, lower, upper = self.lasso[terms], self.lower[terms], self.upper[terms]
        return replace(self, lasso=lasso, lower=lower, upper=upper, members=members)

    @property
    def is_member(self) -> Array:
        return np.isin(np.arange(len(self.lasso)), () if self.members is None else self.members)

    def value(self, coef: Array) -> float:
        return float(self.lasso.dot(np.abs(coef)))

    def extent(self, coef: Array) -> float:
        """What `limit` limits."""
        return float(np.linalg.norm(coef[self.members], 2 if self.shape == "sphere" else 1))

    def may_descend(self, coef: Array | float, gradient: Array) -> Array:
        """Which coefficients the gradient does not press against a bound."""
        return np.where(gradient > 0, coef > self.lower, coef < self.upper)

    def is_open(self, coef: Array) -> Array:
        """Which coefficients are off their bounds, and could grow without end."""
        return (coef > self.lower) & (coef < self.upper) & np.isinf(self.upper - self.lower) & ~self.is_member

    def project(self, point: Array) -> Array:
        if self.shape is None:
            return np.clip(point, self.lower, self.upper)
        return replace(self, lasso=np.zeros(len(point))).nearest(point, np.ones(len(point)))[0]

    def _shrunk(self, point: Array, steps: Array) -> Array:
        thresholds = steps * self.lasso
        return point - np.minimum(np.maximum(point, -thresholds), thresholds)

    def nearest(self, point: Array, steps: Array) -> tuple[Array, float]:
        """The minimum of the restraint plus sum((w - point) ** 2 / steps) / 2, and the limit's multiplier."""
        coef = np.minimum(np.maximum(self._shrunk(point, steps), self.lower), self.upper)
        if self.shape is None or (self.shape != "simplex" and self.extent(coef) <= self.limit):
            return coef, 0.0
        members = self.members
        own, steps = coef[members], steps[members]
        if self.shape == "sphere":
            multiplier = _sphere_multiplier(own, steps, self.limit)
            own = own / (1 + steps * multiplier)
        else:
            sizes = np.abs(own) if self.shape == "diamond" else point[members] - steps * self.lasso[members]
            sizes, multiplier = _shared_out(sizes, steps, self.limit)
            own = sizes if self.shape == "simplex" else np.sign(own) * sizes
        coef[members] = own
        coef[members] *= self.limit / (self.extent(coef) or 1.0)  # Long steps cost the sum its digits.
        return coef, multiplier

    def face(self, coef: Array, multiplier: float) -> Face:
        """Of a result of `nearest`."""
        free = (coef > self.lower) & (coef < self.upper) & ((coef != 0) | (self.lasso == 0))
        if self.shape != "simplex" and multiplier == 0:
            return Face(free)
        normal, own = np.zeros(len(coef)), coef[self.members]
        if self.shape == "sphere":
            normal[self.members] = own
            return Face(free, normal, multiplier)
        normal[self.members], free[self.members] = np.sign(own), own != 0
        return Face(free, normal)

    def shortened(self, start: Array, point: Array, steps: Array) -> Array:
        """As far from `start` towards `point` as stays inside. A step that cannot begin is projected."""
        end = self._shrunk(point, steps)
        if self.shape == "simplex":
            own = steps[self.members]
            end[self.members] -= own * (end[self.members].sum() - self.limit) / own.sum()
        move = end - start
        room = np.where(move > 0, self.upper, self.lower) - start
        share = np.divide(room, move, out=np.ones(len(move)), where=move != 0).min(initial=1.0)
        if self.shape in ("diamond", "sphere") and self.extent(end) > self.limit:
            share = 0.0
            if self.extent(start) < self.limit:
                from scipy.optimize import brentq

                share = brentq(lambda t: self.extent(start + t * move) - self.limit, 0.0, 1.0)
        return self.project(start + share * move) if share > 1e-6 else self.nearest(point, steps)[0]


def _shared_out(sizes: Array, steps: Array, total: float) -> tuple[Array, float]:
    """max(sizes - steps * multiplier, 0) with this total, and that multiplier."""
    exits = sizes / steps
    top = exits.max()
    exits = exits - top  # Measured from the largest, a small total keeps its digits.
    order = np.argsort(-exits)
    levels = (np.cumsum((exits * steps)[order]) - total) / np.cumsum(steps[order])
    level = levels[max(np.count_nonzero(exits[order] > levels) - 1, 0)]
    return steps * np.maximum(exits - level, 0.0), float(top + level)


def _sphere_multiplier(coef: Array, steps: Array, radius: float) -> float:
    """1 / length is concave and nearly straight in it, so Newton's steps rise to the root."""
    multiplier = 0.0
    for _ in range(100):
        damping = 1 / (1 + steps * multiplier)
        squares = np.square(coef * damping)
        excess = np.sqrt(squares.sum()) / radius - 1
        if not excess > 1e-15:
            break
        multiplier += excess * squares.sum() / squares.dot(steps * damping)
    return multiplier
