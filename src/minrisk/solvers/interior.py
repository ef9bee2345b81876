"""The exact minimum of a loss with a corner, by Mehrotra's primal-dual interior point method.

It is Newton's method on corners that narrow with every step, with each corner's slope as a variable.
The lasso, bounds and a simplex are further corners: a steep enough one enforces a constraint exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.restraint import Restraint
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import factorise

Array = np.ndarray
_MOST_STEPS = 150
_ACCURACY = 1e-13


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
    risk: Risk, start: Array, rest: Rest | None = None, on_step: Callable[[Array], bool] | None = None
) -> Vertex:
    """`on_step` sees each iterate, and says whether to stop."""
    if risk.restraint is not None and risk.restraint.shape in ("diamond", "sphere"):
        return _within_ball(risk, start, rest)
    corners, coef = _Corners(risk, rest), start
    shares, spans, widths = corners.shares, corners.high - corners.low, corners.widths
    ridge = np.zeros(risk.size) if risk.ridge is None else risk.ridge
    residuals = corners.times(coef) - corners.targets
    typical = 1.0 if risk.loss.is_margin else typical_size(residuals[corners.own])
    # Separable classes have minima out to infinity. This ridge picks a near one, and fades with the barrier.
    anchor = risk.loss.is_margin * 0.01 * risk.design.mean_squares
    barrier = spans[0] * max(typical, shares[corners.own].dot(np.abs(residuals[corners.own]))) / 2
    slacks = _centred_slacks(residuals, spans, barrier)  # From the slope up to `high`, and down to `low`.
    parts, left, gap = barrier / slacks, 1.0, np.inf  # The residual's positive and negative part.
    is_linear, scale, first_gap = (
        not (ridge.any() or anchor.any() or np.any(widths)),
        typical * spans[0],
        4 * barrier,
    )
    for _ in range(_MOST_STEPS):
        slopes = np.where(slacks[0] < slacks[1], corners.high - slacks[0], corners.low + slacks[1])
        products = (parts * slacks).sum(axis=0)
        barrier = 0.5 * shares.dot(products) / shares.sum()
        gap = shares.dot(products) + left * first_gap + barrier * anchor.dot(coef * coef)
        if not gap > _ACCURACY * min(
            scale, abs(shares.dot(slopes * residuals)) + ridge.dot(coef * coef) + 1e-5 * scale
        ):
            break
        ratios = parts / slacks
        curvature = 1 / (ratios[0] + ratios[1] + widths)
        solve, mismatch = (
            corners.solver(risk, curvature, ridge + barrier * anchor),
            residuals - widths * slopes,
        )

        def direction(aims: Array, level: float) -> tuple[Array, Array, Array, Array]:
            """To where parts * slacks = aims * slacks, to first order."""
            pushed = curvature * (aims[0] - aims[1] - mismatch)  # noqa: B023
            step = solve(corners.pull(pushed - slopes) - (ridge + level * anchor) * coef)  # noqa: B023
            moves = corners.times(step)
            slack_steps = (curvature * moves - pushed) * _DOWN_AND_UP  # noqa: B023
            return step, moves, aims - parts - ratios * slack_steps, slack_steps  # noqa: B023

        _, _, part_steps, slack_steps = direction(np.zeros((2, 1)), 0.0)
        primal, dual = _lengths(parts, part_steps, slacks, slack_steps, is_linear, 1.0)
        hoped = shares.dot(((parts + primal * part_steps) * (slacks + dual * slack_steps)).sum(axis=0))
        level = barrier * max((hoped / shares.dot(products)) ** 3, 1e-6)
        second_order = part_steps * slack_steps * min(10 * primal * dual, 1.0)
        step, moves, part_steps, slack_steps = direction((level - second_order) / slacks, level)
        primal, dual = _lengths(parts, part_steps, slacks, slack_steps, is_linear, 0.9995)
        if not np.isfinite(step.sum() + primal + dual):
            break
        coef, residuals, left = (
            coef + primal * step,
            residuals + primal * moves,
            left * (1 - min(primal, dual)),
        )
        parts, slacks = parts + primal * part_steps, slacks + dual * slack_steps
        if on_step is not None and on_step(risk.inside(coef)):
            break
    # What is a rounding error from its corner, in the scores' units, is on it.
    distances = np.abs(residuals[corners.single]) * np.sqrt(risk.design.mean_squares[corners.terms]) / typical
    is_on = (distances <= 1e-7) & (distances <= slacks.min(axis=0)[corners.single] / spans[corners.single])
    coef = coef.copy()
    coef[corners.terms[is_on]] = corners.targets[corners.single][is_on]
    coef = _inside(risk, coef)
    value = risk.evaluate(coef).value + (
        0.0 if rest is None else max(rest.row.dot(coef) + rest.constant, 0.0)
    )
    return Vertex(coef, value, gap, slopes[corners.own], slopes[-1] / risk.n_rows)


_DOWN_AND_UP = np.array([[-1.0], [1.0]])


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


def _lengths(
    parts: Array, part_steps: Array, slacks: Array, slack_steps: Array, are_separate: bool, share: float
) -> tuple[float, float]:
    """How far each kind can go and stay positive."""
    primal = share / max(-(part_steps / parts).min(), share)
    dual = share / max(-(slack_steps / slacks).min(), share)
    return (primal, dual) if are_separate else (min(primal, dual),) * 2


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
        coef, value = (
            outer.coef + share * (inner.coef - outer.coef),
            outer.value + share * (inner.value - outer.value),
        )
        if value - lower <= 3 * found.gap + _ACCURACY * abs(value):
            break
        strength = max(inner.value - outer.value, 0.0) / (excess(outer.coef) - excess(inner.coef))
        found = solve(strength, coef)
        lower = max(lower, found.value + strength * excess(found.coef))
        inner, outer = (inner, found) if excess(found.coef) > 0 else (found, outer)
    return found._replace(coef=risk.inside(coef), value=value, gap=max(value - lower, 0.0) + found.gap)
