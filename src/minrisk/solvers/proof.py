"""Whether a point is the minimum already: it is, if the corners that it lies on have slopes that balance it.

Along a path the minimum rests on one vertex for many penalties. And a class that lies among the others has
its best hinge at the very start, where every coefficient but the intercept is zero.
"""

import numpy as np

from minrisk.objective.corners import typical_size
from minrisk.objective.risk import Risk
from minrisk.solvers.corner_set import ACCURACY, CornerSet, Vertex

Array = np.ndarray
_MOST_STEPS = 15


def proven(risk: Risk, corners: CornerSet, coef: Array, residuals: Array) -> Vertex | None:
    """None unless the point is a vertex, and the only minimum."""
    if risk.is_smooth:
        return None
    is_on = corners.spans * np.abs(residuals) <= 1e-10 * corners.shares.dot(corners.losses(residuals))
    n_free = risk.size if risk.free is None else len(risk.free)
    if np.count_nonzero(is_on) < n_free or (found := _balance(risk, corners, coef, residuals, is_on)) is None:
        return None
    slopes, direction = found
    if (
        np.count_nonzero(np.minimum(slopes - corners.low, corners.high - slopes) > 1e-9 * corners.spans)
        < n_free
    ):
        return None
    ridge, gap = np.zeros(risk.size) if risk.ridge is None else risk.ridge, 0.0
    if risk.loss.is_margin and risk.restraint is None and not coef[1:].any():
        # Such classes would tie on every row. The faintest rounding of the corner ranks them, and the rows.
        coef, residuals = coef + ACCURACY * direction, residuals + ACCURACY * corners.times(direction)
        gap = 0.5 * ACCURACY**2 * float(ridge.dot(direction * direction))
    losses = corners.losses(residuals)
    value = float(corners.shares.dot(losses) + 0.5 * ridge.dot(coef * coef))
    gap += float(corners.shares.dot(losses - slopes * residuals))
    # One outlier can make any gap look small beside the value.
    scale = value if risk.loss.is_margin else min(value, 10 * typical_size(residuals[corners.own]))
    if not gap <= 8 * ACCURACY * scale:
        return None
    return corners.vertex(coef, value, max(gap, ACCURACY * value), slopes)


def _balance(
    risk: Risk, corners: CornerSet, coef: Array, residuals: Array, is_on: Array
) -> tuple[Array, Array] | None:
    """The balancing slopes nearest to the middle of their ranges, by Newton's method.

    They are linear in the terms along some direction, which is returned too, but cut off at the ends.
    """
    low, high, room, zeros = corners.low, corners.high, corners.spans * is_on, np.zeros(risk.size)
    pull, direction, softness = zeros if risk.ridge is None else risk.pull(coef), zeros, room * room
    slopes = wishes = np.where(is_on, low + 0.5 * room, np.where(residuals > 0, high, low))
    curvature, shares, own_shares = softness, corners.shares * is_on, corners.shares[corners.own]
    is_free = np.ones(risk.size, dtype=bool) if risk.held is None else ~risk.held
    allowed, n_free = ACCURACY * np.sqrt(risk.design.mean_squares), np.count_nonzero(is_free)
    # Under a ridge terms may be aliased, and rounding alone would send the direction far along them.
    damping = zeros if risk.ridge is None else 1e-9 * shares.dot(softness) * risk.design.mean_squares
    for n_steps in range(_MOST_STEPS):
        excess = (corners.pull(slopes) + pull) * is_free
        if not np.count_nonzero(~(np.abs(excess) <= allowed * own_shares.dot(np.abs(slopes[corners.own])))):
            return slopes, direction
        step = -corners.solver(curvature, damping)(excess)
        moves = corners.times(step)
        # If the risk falls along a step, no slopes can balance it.
        if n_steps % 4 == 0 and not shares.dot(corners.losses(moves) - slopes * moves) + excess.dot(step) > 0:
            return None
        wishes, direction = wishes + softness * moves, direction + step
        slopes = np.minimum(np.maximum(wishes, low), high)
        curvature = softness * (slopes == wishes)
        if np.count_nonzero(curvature) < n_free:
            return None
    return None
