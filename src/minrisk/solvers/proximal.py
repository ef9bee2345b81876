"""Proximal Newton steps at one penalty of a path.

The loop is written once and runs two ways: in Python on a `CoordinateSolver`, and compiled on a small table's
`Expanded`. Either is its `ground`, which evaluates the loss and minimises a quadratic model of it.

`weights` has a column for each term: its lasso, ridge and prior, and its bounds. Both are 0 for a held term.
"""

from math import inf, isfinite, log
from typing import Any, NamedTuple

import numpy as np

from minrisk.objective.objective import Point
from minrisk.runtime.compiler import kernel, twofold

Array = np.ndarray
LASSO, RIDGE, PRIOR, LOWER, UPPER = range(5)


class Rules(NamedTuple):
    """size: the objective's before any fitting. sweeps: unless 0, how many make a step."""

    tol: float
    size: float
    most_steps: int
    sweeps: int
    n_rows: int
    is_quadratic: bool
    has_limited_range: bool


class Trail(NamedTuple):
    """The point that was last evaluated, and the last two penalties with their solutions."""

    point: Point
    earlier: float
    before: Array
    later: float
    coef: Array


@kernel
def penalty_value(weights: Array, alpha: float, coef: Array) -> float:
    total = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            ridge = alpha * weights[RIDGE, j] + weights[PRIOR, j]
            total += alpha * weights[LASSO, j] * abs(coef[j]) + 0.5 * ridge * coef[j] * coef[j]
    return total


@kernel
def _carried_on(weights: Array, origin: Array, coef: Array, share: float, keeps_signs: bool) -> Array:
    """`coef` plus this share of the way from `origin` to it, within the bounds."""
    out = np.empty(len(coef))
    for j in range(len(coef)):
        value = coef[j] + share * (coef[j] - origin[j])
        if keeps_signs and (coef[j] == 0 or (value * coef[j] < 0 and weights[LASSO, j] > 0)):
            value = 0.0
        if value != coef[j]:
            value = weights[LOWER, j] if value < weights[LOWER, j] else value
            value = weights[UPPER, j] if value > weights[UPPER, j] else value
        out[j] = value
    return out


@kernel
def _is_balanced(weights: Array, alpha: float, leeway: float, coef: Array, gradient: Array) -> bool:
    """Whether no slope is far beyond its threshold. One outlier's curvature can make a gap look small."""
    for j in range(len(coef)):
        threshold, slope = alpha * weights[LASSO, j], gradient[j] + alpha * weights[RIDGE, j] * coef[j]
        is_beyond = threshold > 0 and not abs(slope) <= leeway * threshold
        if is_beyond and coef[j] != (weights[LOWER, j] if slope > 0 else weights[UPPER, j]):
            return False
    return True


@twofold
def _first_point(ground: Any, weights: Array, rules: Rules, trail: Trail, alpha: float) -> Any:
    """The last two solutions, carried on in a straight line."""
    known, earlier, before, later, coef = trail
    known_value = known.value + penalty_value(weights, alpha, known.coef)
    if rules.is_quadratic or not earlier > later > alpha > 0:
        return known, known_value
    reach = min(((later - alpha) / (earlier - later) + log(later / alpha) / log(earlier / later)) / 2, 2.0)
    point = ground.evaluate(_carried_on(weights, before, coef, reach, True))
    value = point.value + penalty_value(weights, alpha, point.coef)
    return (point, value) if value < known_value else (known, known_value)


@twofold
def _search_line(
    ground: Any,
    weights: Array,
    alpha: float,
    point: Point,
    value: float,
    coef: Array,
    fall: float,
    size: float,
) -> Any:
    """Whether the objective fell on the way to `coef`, and the point and value that are left."""
    noise, length = 1e-13 * (abs(value) + size), 1.0
    while length > 1e-20 and isfinite(fall):
        trial = ground.evaluate(
            coef if length == 1 else _carried_on(weights, coef, point.coef, -length, False)
        )
        trial_value = trial.value + penalty_value(weights, alpha, trial.coef)
        if trial_value <= value - 1e-4 * length * fall + noise:
            return True, trial, trial_value
        length *= 0.5 if isfinite(trial_value) and length > 0.1 else 0.1
    return False, point, value


@twofold
def settle(ground: Any, weights: Array, rules: Rules, trail: Trail, alpha: float, is_rough: bool) -> Any:
    """The trail that ends at this penalty's solution, its mean loss and gap, and whether it converged.

    A rough solution only has to be a good start for the next.
    """
    point, value = _first_point(ground, weights, rules, trail, alpha)
    rounding, leeway = 1e-13 * rules.size, 1.01 + 100 * rules.tol**0.5
    last_fall, best_fall, idle, n_steps, is_slow = inf, inf, 0, 0, False
    is_stopped = ground.record(point.coef, value)
    while True:
        target = (max(rules.tol, 1e-4) if is_rough else rules.tol) * abs(value) + 1e-20 * rules.size
        is_complete, is_fresh = ground.prepare(point, alpha, is_slow)
        tolerance = min(1e-3 * target, 2e-7 * abs(value))
        coef, fall = ground.minimise(point, alpha, tolerance, rules.sweeps)
        if rules.sweeps and fall <= max(target, rounding):  # A few sweeps do not show how far is left.
            coef, fall = ground.minimise(point, alpha, tolerance, np.intp(0))
        is_slow, last_fall = fall > 0.1 * last_fall, fall
        gap = fall * (1 if rules.is_quadratic or is_fresh else 5 if is_slow else 2)
        idle, best_fall = 0 if fall < 0.8 * best_fall else idle + 1, min(fall, best_fall)
        is_close = gap <= target and (
            is_rough or _is_balanced(weights, alpha, leeway, point.coef, point.gradient)
        )
        converged = is_complete and (is_close or (idle >= 5 and gap <= rounding))
        # The model can be trusted on a last step that moves no row's score by much.
        is_short = rules.is_quadratic or fall * rules.n_rows <= 0.1 * abs(value)
        if converged and not rules.has_limited_range and (is_short or ground.moves_little(point.coef, coef)):
            value -= fall
            break
        if is_stopped or n_steps >= rules.most_steps or value < -1e100:
            coef = point.coef
            break
        has_fallen, point, value = _search_line(ground, weights, alpha, point, value, coef, fall, rules.size)
        if has_fallen:
            is_stopped, n_steps = ground.record(point.coef, value), n_steps + 1
        if converged or not has_fallen:
            coef, converged = point.coef, converged or gap <= rounding
            break
    mean_loss = value - penalty_value(weights, alpha, coef)
    return Trail(point, trail.later, trail.coef, alpha, coef), mean_loss, gap, converged
