"""The exact minimum of a loss with a corner, by Mehrotra's primal-dual interior point method.

It is Newton's method on corners that narrow with every step, with each corner's slope as a variable.
"""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite

import numpy as np
from scipy.linalg import lstsq

from minrisk.objective.corners import typical_size
from minrisk.objective.risk import Risk
from minrisk.solvers.corner_set import ACCURACY, CornerSet, Rest, Vertex
from minrisk.solvers.proof import proven

Array = np.ndarray
_MOST_STEPS = 300
_LEAST_WEIGHT = 0.1  # In the barrier, as a share of an average row's.
_DOWN_AND_UP = np.array([[-1.0], [1.0]])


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
    corners = CornerSet(risk, rest)
    residuals = corners.times(start) - corners.targets
    if (found := proven(risk, corners, start, residuals)) is not None:
        return found
    path = _CentralPath(risk, corners, start, residuals, is_warm)
    for _ in range(_MOST_STEPS):
        if not (path.measure(tol) and path.step()) or (on_step is not None and on_step(*path.iterate())):
            break
    coef, slopes = _inside(risk, path.snapped_coef()), path.slopes if tol else path.snapped_slopes()
    has_support = risk.loss.is_margin and not risk.is_smooth and risk.restraint is None and not tol
    if has_support and risk.shrinks_every_slope:
        slopes = _balanced(risk, corners, coef, slopes)
    value = risk.design.mean_of(
        risk.loss.value(risk.design.y, risk.design.products(coef, risk.design.offset))
    )
    value += risk.penalty(coef) + (0.0 if rest is None else max(rest.row.dot(coef) + rest.constant, 0.0))
    return corners.vertex(coef, value, path.gap, slopes)


class _CentralPath:
    """Keeps each part times its slack near the `barrier`, which falls to zero.

    parts: a corner's residual's positive and negative one. slacks: from its slope to `high`, and to `low`.
    """

    def __init__(self, risk: Risk, corners: CornerSet, coef: Array, residuals: Array, is_warm: bool) -> None:
        self.risk, self.corners, self.spans = risk, corners, corners.spans
        self.coef, self.residuals = coef, residuals
        self.ridge = np.zeros(risk.size) if risk.ridge is None else risk.ridge
        self._size_up()
        share = 0.1 if is_warm else 1.0
        if not (is_warm or corners.has_extras) and risk.n_rows >= 5 * risk.size:
            self._approach()
            share = 0.15
        self.barrier *= share
        self.imbalance = 4 * self.barrier
        # A very light row would have next to no barrier, and would cut every step short.
        shares = np.maximum(corners.shares, _LEAST_WEIGHT / risk.n_rows)
        self.lightness = corners.shares / shares
        self.slacks = _centred_slacks(self.residuals * self.lightness, self.spans, self.barrier)
        self.parts = self.barrier / (self.lightness * self.slacks)
        self.may_run_off = risk.loss.is_margin and not risk.shrinks_every_slope
        self.has_ridge, self.has_widths = np.count_nonzero(self.ridge) > 0, risk.is_smooth
        self.is_linear = not (self.has_ridge or self.may_run_off or self.has_widths)
        self.signs = _DOWN_AND_UP.repeat(len(self.spans), axis=1)
        self.opposite_ends = np.array([corners.low, corners.high]) / self.spans
        self.both_shares = np.concatenate([shares, shares])
        self.whole_share, self.scale = float(self.both_shares.sum()), float(self.typical * self.spans[0])

    def _size_up(self) -> None:
        rows = self.corners.own
        sizes = np.abs(self.residuals[rows])
        self.typical = 1.0 if self.risk.loss.is_margin else typical_size(sizes)
        self.barrier = float(self.spans[0] * max(self.typical, self.corners.shares[rows].dot(sizes))) / 2

    def _approach(self) -> None:
        """Steps on parabolas that lie above the corners, as rounded to an ever shorter reach.

        Far from the minimum each gains more than a step on the central path, and one factor serves them all.
        """
        corners, halves, ridge = self.corners, 0.5 * self.spans, self.ridge
        solve: Callable[[Array], Array] | None = None
        middles = corners.low + halves
        for reach, stride in ((1.0, 1.0), (0.5, 1.3), (0.3, 1.5)):
            curvature = halves / np.maximum(np.abs(self.residuals), reach * self.typical)
            gradient = corners.pull(middles + curvature * self.residuals) + ridge * self.coef
            solve = solve or corners.solver(curvature, ridge)
            moves = corners.times(step := solve(gradient))
            bend = corners.shares.dot(curvature * moves * moves) + ridge.dot(step * step)
            if not isfinite(length := -stride * gradient.dot(step) / bend):
                return
            self.coef, self.residuals = self.coef + length * step, self.residuals + length * moves
            self._size_up()

    def _twice_the_ridge(self) -> float:
        return float(self.ridge.dot(self.coef * self.coef)) if self.has_ridge else 0.0

    def iterate(self) -> tuple[Array, float]:
        """The nearest allowed point, and the risk there."""
        corners = self.corners
        if self.has_widths or corners.has_limits:
            return (coef := self.risk.inside(self.coef)), self.risk.value(coef)
        losses = corners.losses(self.residuals)
        return self.coef, float(corners.shares.dot(losses)) + 0.5 * self._twice_the_ridge()

    def measure(self, tol: float) -> bool:
        """Returns whether the gap is still worth closing."""
        corners, shared = self.corners, self.slacks * self.opposite_ends
        self.slopes = shared[0] + shared[1]  # This way a slope near an end of zero keeps its digits.
        self.products = self.parts * self.slacks * self.lightness
        total = float(self.both_shares.dot(self.products.ravel()))
        self.barrier, self.gap = total / self.whole_share, (1 + self.may_run_off) * total + self.imbalance
        value = abs(float(corners.shares.dot(self.slopes * self.residuals))) + self._twice_the_ridge()
        return self.gap > max(
            ACCURACY * min(self.scale, value + 1e-5 * self.scale), tol * min(self.scale, value)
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


def _balanced(risk: Risk, corners: CornerSet, coef: Array, slopes: Array) -> Array:
    """Users see these slopes as dual coefficients, and the last, ill-conditioned steps cost them digits."""
    free, pull = slice(None) if risk.free is None else risk.free, risk.pull(coef)
    excess = (corners.pull(slopes) + pull)[free]
    on_corner = np.flatnonzero(((slopes > corners.low) & (slopes < corners.high))[corners.own])
    if np.abs(excess).max(initial=0) <= 1e-7 * np.abs(pull).max() or not 0 < len(on_corner) <= 2 * risk.size:
        return slopes
    pulls = risk.design.storage.take(on_corner).expand()[free] * corners.shares[on_corner]
    # Repeated rows leave the rank short, which neither rounding nor a term's units may hide.
    units = np.sqrt(risk.design.mean_squares[free])
    pulls, excess = pulls / units[:, None], excess / units
    moved = slopes[on_corner] - lstsq(pulls, excess, 1e-11, lapack_driver="gelsy", check_finite=False)[0]
    moved = np.clip(moved, corners.low[on_corner], corners.high[on_corner])
    if np.linalg.norm(excess + pulls.dot(moved - slopes[on_corner])) < np.linalg.norm(excess):
        slopes[on_corner] = moved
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
    half = np.abs(residuals) * spans * (0.5 / barrier)
    near = spans / (1 + half + np.hypot(half, 1.0))
    return near + (spans - 2 * near) * np.array([residuals <= 0, residuals > 0])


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
        if value - lower <= 3 * found.gap + ACCURACY * abs(value):
            break
        strength = max(inner.value - outer.value, 0.0) / (excess(outer.coef) - excess(inner.coef))
        found = solve(strength, coef)
        lower = max(lower, found.value + strength * excess(found.coef))
        inner, outer = (inner, found) if excess(found.coef) > 0 else (found, outer)
    return found._replace(coef=risk.inside(coef), value=value, gap=max(value - lower, 0.0) + found.gap)
