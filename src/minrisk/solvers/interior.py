"""The exact minimum of a loss with a corner, by Mehrotra's primal-dual interior point method.

It is Newton's method on corners that narrow with every step, with each corner's slope as a variable.
The lasso, bounds and a simplex are further corners: a steep enough one enforces a constraint exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite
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
        self.design, n_rows = design, design.n_rows
        targets = design.y if design.offset is None else design.y - design.offset
        self.targets, (self.low, self.high) = targets, loss.slope_range(design.y)
        self.shares = design.row_shares()
        self.widths: Array | float = loss.width
        self.terms, self.rows = np.empty(0, dtype=np.intp), np.empty((0, size))
        self.has_extras = risk.restraint is not None or rest is not None
        if self.has_extras:
            extra = self._extras(risk, loss, rest)
            self.targets, self.low, self.high = np.hstack([[targets, self.low, self.high], extra])
            self.shares = np.append(self.shares, np.full(extra.shape[1], 1 / n_rows))
            self.widths = loss.width and loss.width * (np.arange(len(self.shares)) < n_rows)
        self.own, self.single = slice(n_rows), slice(n_rows, n_rows + len(self.terms))
        self.whole = slice(self.single.stop, None)
        self.bent = Risk(design, loss, None, risk.held)

    def _extras(self, risk: Risk, loss: Cornered, rest: Rest | None) -> Array:
        """Sets `terms` and `rows`, and returns their targets and their least and greatest slopes."""
        design, size = self.design, risk.size
        restraint = risk.restraint or Restraint.none(size)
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
        self.rows = np.reshape(rows, (-1, size))
        return extra

    def times(self, coef: Array) -> Array:
        own = self.design.products(coef)
        return np.concatenate([own, coef[self.terms], self.rows.dot(coef)]) if self.has_extras else own

    def pull(self, slopes: Array) -> Array:
        if not self.has_extras:
            return self.design.mean_products(slopes)
        extra = np.bincount(self.terms, slopes[self.single], self.design.n_terms) + slopes[self.whole].dot(
            self.rows
        )
        return self.design.mean_products(slopes[self.own]) + extra / self.design.n_rows

    def solver(self, curvature: Array, ridge: Array) -> Callable[[Array], Array]:
        rows = None
        if self.has_extras:
            extra = curvature[self.own.stop :] / self.design.n_rows
            ridge = ridge + np.bincount(self.terms, extra[: len(self.terms)], len(ridge))
            rows = self.rows * np.sqrt(extra[len(self.terms) :, None]) if len(self.rows) else None
        self.bent.ridge = ridge
        return factorise(self.bent, curvature[self.own], False, rows).solve


def interior_point(
    risk: Risk,
    start: Array,
    rest: Rest | None = None,
    on_step: Callable[[Array, float], bool] | None = None,
    is_warm: bool = False,
    tol: float = 0.0,
) -> Vertex:
    """`on_step` sees each iterate and its value, and says whether to stop.

    A warm start begins with a lower barrier. A `tol` above 0 stops short of the corners.
    """
    if risk.restraint is not None and risk.restraint.shape in ("diamond", "sphere"):
        return _within_ball(risk, start, rest)
    path = _CentralPath(risk, _Corners(risk, rest), start, is_warm)
    for _ in range(_MOST_STEPS):
        if not (path.measure(tol) and path.step()) or (on_step is not None and on_step(*path.iterate())):
            break
    coef, slopes = _inside(risk, path.snapped_coef()), path.snapped_slopes()
    has_support = risk.loss.is_margin and not risk.is_smooth and risk.restraint is None and not tol
    if has_support and risk.shrinks_every_slope:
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
        self.barrier = float(self.spans[0] * max(self.typical, corners.shares[corners.own].dot(own))) / 2
        self.imbalance, self.barrier = 4 * self.barrier, self.barrier * (0.1 if is_warm else 1.0)
        self.slacks = _centred_slacks(self.residuals, self.spans, self.barrier)
        self.parts = self.barrier / self.slacks
        self.may_run_off = risk.loss.is_margin and not risk.shrinks_every_slope
        self.has_ridge, self.has_widths = bool(self.ridge.any()), bool(np.any(corners.widths))
        self.is_linear = not (self.has_ridge or self.may_run_off or self.has_widths)
        self.signs = _DOWN_AND_UP.repeat(len(self.spans), axis=1)
        self.both_shares = np.concatenate([corners.shares, corners.shares])
        self.whole_share, self.scale = float(self.both_shares.sum()), float(self.typical * self.spans[0])

    def _twice_the_ridge(self) -> float:
        return float(self.ridge.dot(self.coef * self.coef)) if self.has_ridge else 0.0

    def iterate(self) -> tuple[Array, float]:
        """The nearest allowed point, and the risk there."""
        corners = self.corners
        if corners.has_extras or self.has_widths:
            return (coef := self.risk.inside(self.coef)), self.risk.value(coef)
        losses = np.maximum(corners.low * self.residuals, corners.high * self.residuals)
        return self.coef, float(corners.shares.dot(losses)) + 0.5 * self._twice_the_ridge()

    def measure(self, tol: float) -> bool:
        """Returns whether the gap is still worth closing."""
        corners, above, below = self.corners, self.slacks[0], self.slacks[1]
        self.slopes = np.where(above < below, corners.high - above, corners.low + below)
        self.products = self.parts * self.slacks
        total = float(self.both_shares.dot(self.products.ravel()))
        self.barrier, self.gap = total / self.whole_share, (1 + self.may_run_off) * total + self.imbalance
        value = abs(float(corners.shares.dot(self.slopes * self.residuals))) + self._twice_the_ridge()
        return self.gap > max(
            _ACCURACY * min(self.scale, value + 1e-5 * self.scale), tol * min(self.scale, value)
        )

    def step(self) -> bool:
        """A step without the barrier shows how far it may fall; a second goes there. False if that fails.

        Steps of parts and slacks are measured in shares of them.
        """
        corners, ridge, anchor = self.corners, self.ridge, None
        if self.may_run_off:
            # Separable classes have minima out to infinity. The barrier times the size's log picks one.
            squares = self.risk.design.mean_squares
            anchor = 2 * squares / (200 + squares.dot(self.coef * self.coef))
        rates = self.signs / self.slacks
        ratios, excess = self.parts * rates, self.residuals
        softness = ratios[1] - ratios[0]
        if self.has_widths:
            softness, excess = softness + corners.widths, excess - corners.widths * self.slopes
        curvature = np.reciprocal(softness)
        solve = corners.solver(curvature, ridge if anchor is None else ridge + self.barrier * anchor)

        def direction(excess: Array, ridge: Array) -> tuple[Array, Array, Array]:
            step = -solve(corners.pull(self.slopes + curvature * excess) + ridge * self.coef)
            moves = corners.times(step)
            return step, moves, rates * (curvature * (moves + excess))

        slack_steps = direction(excess, ridge)[2]
        part_steps = -1.0 - slack_steps
        primal, dual = self._lengths(part_steps, slack_steps, 1.0)
        second_order, weighted = part_steps * slack_steps, self.both_shares * self.products.ravel()
        hoped = (dual - primal) * weighted.dot(slack_steps.ravel()) + primal * dual * weighted.dot(
            second_order.ravel()
        )
        level = self.barrier * max((1 - primal + hoped / self.whole_share / self.barrier) ** 3, 1e-6)
        aims = level / self.products - second_order * min(10 * primal * dual, 1.0)
        aimed = aims * self.parts
        step, moves, slack_steps = direction(
            excess + (aimed[1] - aimed[0]), ridge if anchor is None else ridge + level * anchor
        )
        part_steps = aims - 1.0 - slack_steps
        primal, dual = self._lengths(part_steps, slack_steps, 0.9995 if min(primal, dual) > 0.8 else 0.99)
        if not isfinite(step.sum() + primal + dual):
            return False
        self.coef, self.residuals = self.coef + primal * step, self.residuals + primal * moves
        self.parts *= 1.0 + primal * part_steps
        self.slacks *= 1.0 + dual * slack_steps
        self.imbalance *= 1 - min(primal, dual)
        return True

    def _lengths(self, part_steps: Array, slack_steps: Array, share: float) -> tuple[float, float]:
        """That share of how far each kind can go and stay positive."""
        primal = share / max(-part_steps.item(part_steps.argmin()), share)  # Half the time of `min`.
        dual = share / max(-slack_steps.item(slack_steps.argmin()), share)
        return (primal, dual) if self.is_linear else (min(primal, dual),) * 2

    def snapped_coef(self) -> Array:
        """What is a rounding error from its corner, in the scores' units, is on it."""
        corners, single, coef = self.corners, self.corners.single, self.coef.copy()
        if not len(corners.terms):
            return coef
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
