"""The exact minimum of a loss with a corner, by Mehrotra's primal-dual interior point method.

It is Newton's method on corners that narrow with every step, with each corner's slope as a variable.
The lasso, bounds and a simplex are further corners: a steep enough one enforces a constraint exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.restraint import Restraint
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import factorise

Array = np.ndarray
_MOST_STEPS = 300
_ACCURACY = 1e-13
_DOWN_AND_UP = np.array([[-1.0], [1.0]])


class Rest(NamedTuple):
    """Rows that are left out, as one: their loss is max(row @ coef + constant, 0)."""

    row: Array
    constant: float


class Vertex(NamedTuple):
    """`value` is within `gap` of the minimum. `slopes` are the rows', and `rest_slope` that of the rest."""

    coef: Array
    value: float
    gap: float
    slopes: Array
    rest_slope: float


class _Corners:
    """The rows, then single coefficients, then combinations, each with a target and a range of slopes."""

    def __init__(self, risk: Risk, rest: Rest | None) -> None:
        design, loss, size = risk.design, risk.loss, risk.size
        assert isinstance(loss, Cornered)
        restraint, self.design = risk.restraint or Restraint.none(size), design
        is_free = np.ones(size, dtype=bool) if risk.held is None else ~risk.held
        # No coefficient feels a stronger pull than this.
        pull = (
            max(-loss.low, loss.high) * np.sqrt(design.gram_diagonal(None)[1])
            if risk.restraint
            else np.zeros(size)
        )
        pull = pull + restraint.lasso + (0.0 if rest is None else np.abs(rest.row))
        ridge = np.zeros(size) if risk.ridge is None else risk.ridge
        steep = 2 * (pull + ridge * (restraint.limit + np.abs(restraint.project(np.zeros(size)))))
        steep = np.where(steep > 0, steep, steep.max() or 1.0)
        rows, extras = [], []
        if restraint.shape == "simplex":
            steep[restraint.members] = 2 * (largest := steep[restraint.members].max())
            rows.append(restraint.is_member * 1.0)
            extras.append((restraint.limit, -largest, largest))
        if rest is not None:
            rows.append(rest.row)
            extras.append((-rest.constant, 0.0, 1.0))
        zeros = np.zeros(size)
        singles = [
            (restraint.lasso > 0, zeros, -restraint.lasso, restraint.lasso),
            (np.isfinite(restraint.lower), restraint.lower, -steep, zeros),
            (np.isfinite(restraint.upper), restraint.upper, zeros, steep),
        ]
        self.terms = np.concatenate([np.flatnonzero(has & is_free) for has, *_ in singles])
        parts = [np.array(columns)[:, has & is_free] for has, *columns in singles]
        extra = np.hstack([*parts, np.reshape(extras, (-1, 3)).T])
        extra[1:] *= design.n_rows  # Each weighs as much as an average row.
        self.rows, n_rows = np.reshape(rows, (-1, size)), design.n_rows
        self.own, self.single = slice(n_rows), slice(n_rows, n_rows + len(self.terms))
        self.whole = slice(self.single.stop, None)
        targets = design.y if design.offset is None else design.y - design.offset
        self.targets, self.low, self.high = np.hstack([[targets, *loss.slope_range(design.y)], extra])
        self.shares = np.r_[design.row_shares(), np.full(extra.shape[1], 1 / n_rows)]
        self.widths = loss.width and np.r_[np.full(n_rows, loss.width), np.zeros(extra.shape[1])]

    def times(self, coef: Array) -> Array:
        return np.concatenate([self.design.products(coef), coef[self.terms], self.rows.dot(coef)])

    def pull(self, slopes: Array) -> Array:
        extra = np.bincount(self.terms, slopes[self.single], self.design.n_terms) + slopes[self.whole].dot(
            self.rows
        )
        return self.design.mean_products(slopes[self.own]) + extra / self.design.n_rows

    def solver(self, risk: Risk, curvature: Array, ridge: Array) -> Callable[[Array], Array]:
        extra = curvature[self.own.stop :] / self.design.n_rows
        ridge = ridge + np.bincount(self.terms, extra[: len(self.terms)], risk.size)
        rows = self.rows * np.sqrt(extra[len(self.terms) :, None]) if len(self.rows) else None
        return factorise(
            Risk(self.design, risk.loss, ridge, risk.held), curvature[self.own], False, rows
        ).solve


def interior_point(
    risk: Risk,
    start: Array,
    rest: Rest | None = None,
    on_step: Callable[[Array], bool] | None = None,
    is_warm: bool = False,
) -> Vertex:
    """`on_step` sees each iterate, and says whether to stop. A warm start begins with a lower barrier."""
    if risk.restraint is not None and risk.restraint.shape in ("diamond", "sphere"):
        return _within_ball(risk, start, rest)
    path = _CentralPath(risk, _Corners(risk, rest), start, is_warm)
    for _ in range(_MOST_STEPS):
        if not (path.measure() and path.step()) or (on_step is not None and on_step(risk.inside(path.coef))):
            break
    coef, slopes = _inside(risk, path.snapped_coef()), path.snapped_slopes()
    if risk.loss.is_margin and not risk.is_smooth and risk.restraint is None and risk.shrinks_every_slope:
        slopes = _balanced(risk, path.corners, coef, slopes)
    value = risk.value(coef) + (0.0 if rest is None else max(rest.row.dot(coef) + rest.constant, 0.0))
    return Vertex(coef, value, path.gap, slopes[path.corners.own], slopes[-1] / risk.n_rows)


class _CentralPath:
    """Keeps each part times its slack near the `barrier`, which falls to zero.

    parts: a corner's residual's positive and negative one. slacks: from its slope to `high`, and to `low`.
    """

    def __init__(self, risk: Risk, corners: _Corners, coef: Array, is_warm: bool) -> None:
        self.risk, self.corners, self.coef, self.spans = risk, corners, coef, corners.high - corners.low
        self.ridge = np.zeros(risk.size) if risk.ridge is None else risk.ridge
        self.residuals = corners.times(coef) - corners.targets
        own = np.abs(self.residuals[corners.own])
        self.typical = 1.0 if risk.loss.is_margin else typical_size(own)
        self.barrier = self.spans[0] * max(self.typical, corners.shares[corners.own].dot(own)) / 2
        self.imbalance, self.barrier = 4 * self.barrier, self.barrier * (0.1 if is_warm else 1.0)
        self.slacks = _centred_slacks(self.residuals, self.spans, self.barrier)
        self.parts = self.barrier / self.slacks
        self.may_run_off = risk.loss.is_margin and not risk.shrinks_every_slope
        self.is_linear = not (self.ridge.any() or self.may_run_off or np.any(corners.widths))

    def measure(self) -> bool:
        """Returns whether the gap is still worth closing."""
        corners, slacks, shares = self.corners, self.slacks, self.corners.shares
        self.slopes = np.where(slacks[0] < slacks[1], corners.high - slacks[0], corners.low + slacks[1])
        products = shares.dot((self.parts * slacks).sum(axis=0))
        self.barrier = 0.5 * products / shares.sum()
        self.gap = (1 + self.may_run_off) * products + self.imbalance
        value = abs(shares.dot(self.slopes * self.residuals)) + self.ridge.dot(self.coef * self.coef)
        scale = self.typical * self.spans[0]
        return bool(self.gap > _ACCURACY * min(scale, value + 1e-5 * scale))

    def step(self) -> bool:
        """A step without the barrier shows how far it may fall; a second goes there. False if that fails."""
        shares, squares = self.corners.shares, self.risk.design.mean_squares
        # Separable classes have minima out to infinity. The barrier times the size's log picks a near one.
        self.anchor = self.may_run_off * 2 * squares / (200 + squares.dot(self.coef * self.coef))
        self.ratios = self.parts / self.slacks
        self.curvature = 1 / (self.ratios[0] + self.ratios[1] + self.corners.widths)
        self.solve = self.corners.solver(self.risk, self.curvature, self.ridge + self.barrier * self.anchor)
        _, _, part_steps, slack_steps = self._direction(np.zeros((2, 1)), 0.0)
        primal, dual = self._lengths(part_steps, slack_steps, 1.0)
        hoped = ((self.parts + primal * part_steps) * (self.slacks + dual * slack_steps)).sum(axis=0)
        level = self.barrier * max((0.5 * shares.dot(hoped) / shares.sum() / self.barrier) ** 3, 1e-6)
        second_order = part_steps * slack_steps * min(10 * primal * dual, 1.0)
        step, moves, part_steps, slack_steps = self._direction((level - second_order) / self.slacks, level)
        primal, dual = self._lengths(part_steps, slack_steps, 0.9995 if min(primal, dual) > 0.8 else 0.99)
        if not np.isfinite(step.sum() + primal + dual):
            return False
        self.coef, self.residuals = self.coef + primal * step, self.residuals + primal * moves
        self.parts, self.slacks = self.parts + primal * part_steps, self.slacks + dual * slack_steps
        self.imbalance *= 1 - min(primal, dual)
        return True

    def _direction(self, aims: Array, level: float) -> tuple[Array, Array, Array, Array]:
        """To where parts * slacks = aims * slacks, to first order."""
        corners = self.corners
        pushed = self.curvature * (aims[0] - aims[1] - self.residuals + corners.widths * self.slopes)
        step = self.solve(corners.pull(pushed - self.slopes) - (self.ridge + level * self.anchor) * self.coef)
        moves = corners.times(step)
        slack_steps = (self.curvature * moves - pushed) * _DOWN_AND_UP
        return step, moves, aims - self.parts - self.ratios * slack_steps, slack_steps

    def _lengths(self, part_steps: Array, slack_steps: Array, share: float) -> tuple[float, float]:
        """That share of how far each kind can go and stay positive."""
        primal = share / max(-(part_steps / self.parts).min(), share)
        dual = share / max(-(slack_steps / self.slacks).min(), share)
        return (primal, dual) if self.is_linear else (min(primal, dual),) * 2

    def snapped_coef(self) -> Array:
        """What is a rounding error from its corner, in the scores' units, is on it."""
        corners, single, coef = self.corners, self.corners.single, self.coef.copy()
        distances = np.abs(self.residuals[single]) * np.sqrt(self.risk.design.mean_squares[corners.terms])
        is_on = distances <= self.typical * np.minimum(
            self.slacks.min(axis=0)[single] / self.spans[single], 1e-7
        )
        coef[corners.terms[is_on]] = corners.targets[single][is_on]
        return coef

    def snapped_slopes(self) -> Array:
        corners, slacks, largest = self.corners, self.slacks, np.abs(self.slopes[self.corners.own]).max()
        is_off = slacks.min(axis=0) <= np.minimum(1e-7, np.abs(self.residuals) / self.typical) * largest
        return np.where(is_off, np.where(slacks[0] < slacks[1], corners.high, corners.low), self.slopes)


def _balanced(risk: Risk, corners: _Corners, coef: Array, slopes: Array) -> Array:
    """Users see these slopes as dual coefficients, and the last, ill-conditioned steps cost them digits."""
    free, pull = slice(None) if risk.free is None else risk.free, risk.pull(coef)
    excess = (corners.pull(slopes) + pull)[free]
    on_corner = np.flatnonzero(((slopes > corners.low) & (slopes < corners.high))[corners.own])
    if np.abs(excess).max(initial=0) <= 1e-7 * np.abs(pull).max() or not 0 < len(on_corner) <= 2 * risk.size:
        return slopes
    pulls = risk.design.storage.take(on_corner).expand()[free] * corners.shares[on_corner]
    moved = slopes[on_corner] - lstsq(pulls, excess, lapack_driver="gelsy", check_finite=False)[0]
    slopes[on_corner] = np.clip(moved, corners.low[on_corner], corners.high[on_corner])
    return slopes


def _inside(risk: Risk, coef: Array) -> Array:
    """Projecting on a simplex would spread a rounding error over the zeros."""
    restraint = risk.restraint
    if restraint is None or restraint.shape != "simplex":
        return risk.inside(coef)
    own = np.maximum(coef[restraint.members], 0.0)
    coef[restraint.members] = own * (restraint.limit / own.sum())
    return coef


def _centred_slacks(residuals: Array, spans: Array, barrier: float) -> Array:
    """Those with barrier / slack[0] - barrier / slack[1] = residual."""
    half = 0.5 * np.abs(residuals) * spans / barrier
    near = spans / (1 + half + np.hypot(half, 1.0))
    return np.where(residuals > 0, [near, spans - near], [spans - near, near])


def _within_ball(risk: Risk, start: Array, rest: Rest | None) -> Vertex:
    """A ball is a lasso or a ridge of unknown strength. Cutting planes on the dual function find that.

    The answer mixes the last solutions on either side of the surface.
    """
    ball = risk.restraint
    assert ball is not None
    members, is_round = ball.is_member, ball.shape == "sphere"

    def excess(coef: Array) -> float:
        return (ball.extent(coef) ** 2 - ball.limit**2) / 2 if is_round else ball.extent(coef) - ball.limit

    def solve(strength: float, start: Array) -> Vertex:
        ridge = (0.0 if risk.ridge is None else risk.ridge) + is_round * strength * members
        restraint = replace(ball, shape=None, lasso=ball.lasso + (not is_round) * strength * members)
        found = interior_point(Risk(risk.design, risk.loss, ridge, risk.held, restraint), start, rest)
        size = excess(found.coef) + (ball.limit**2 / 2 if is_round else ball.limit)
        return found._replace(value=found.value - strength * size)

    outer = found = solve(0.0, start)
    if excess(outer.coef) <= 0:
        return outer
    centre = np.where(members, 0.0, start)
    value = risk.evaluate(centre).value + (
        0.0 if rest is None else max(rest.row.dot(centre) + rest.constant, 0)
    )
    inner, lower = outer._replace(coef=centre, value=value), outer.value
    for _ in range(200):
        share = excess(outer.coef) / (excess(outer.coef) - excess(inner.coef))
        coef = outer.coef + share * (inner.coef - outer.coef)
        value = outer.value + share * (inner.value - outer.value)
        if value - lower <= 3 * found.gap + _ACCURACY * abs(value):
            break
        strength = max(inner.value - outer.value, 0.0) / (excess(outer.coef) - excess(inner.coef))
        found = solve(strength, coef)
        lower = max(lower, found.value + strength * excess(found.coef))
        inner, outer = (inner, found) if excess(found.coef) > 0 else (found, outer)
    return found._replace(coef=risk.inside(coef), value=value, gap=max(value - lower, 0.0) + found.gap)
