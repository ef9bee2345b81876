"""Gradient descent, for a smooth objective with any lasso and constraint."""

from collections import deque
from math import isfinite, sqrt

import numpy as np

from minrisk.objective.objective import Objective, Point
from minrisk.solvers.audit import Audit
from minrisk.solvers.history import History
from minrisk.solvers.metric import Metric
from minrisk.solvers.settings import Gradient
from minrisk.solvers.solution import Solution

_MOST_STEPS = 20_000


def gradient_descent(
    objective: Objective,
    point: Point,
    metric: Metric,
    options: Gradient,
    audit: Audit,
    history: History,
    max_iter: int | None,
) -> Solution:
    """From the last point of `history`. If a step that the user fixed diverges, the best point comes back."""
    best = before = point
    guesses, step, momentum = _Guesses(metric), 1.0, 1.0
    halves = options.step is None or options.halving
    while True:
        if options.step is not None:
            step = options.step_at(len(history) - 1)
        is_last = history.is_over(max_iter or _MOST_STEPS)
        if _has_arrived(point, metric, step, options, audit, is_last):
            return Solution(point.coef, point.value, audit.gap, True, history, point.curvature)
        if is_last:
            break
        base = point
        if options.accelerate:
            last, momentum = momentum, 0.5 + sqrt(0.25 + momentum * momentum)
            if last > 1:
                ahead = objective.inside(point.coef + (last - 1) / momentum * (point.coef - before.coef))
                base = trial if isfinite((trial := objective.evaluate(ahead)).value) else point
        if halves:
            following, step = halve(objective, base, metric, step, options.strategy, options.accelerate)
        else:
            following = objective.evaluate(metric.advance(base.coef, base.gradient, step, options.strategy))
        if following is None and base is point:
            converged = options.gradient_tol is None and audit.passes(point, 0.0, True)
            return Solution(point.coef, point.value, audit.gap, converged, history, point.curvature)
        if following is None or (base is not point and _rise(objective, point, following) > 0):
            momentum = 1.0
            continue
        if not (isfinite(following.value + following.gradient.sum()) and following.value < 1e150):
            break
        before, point = point, following
        history.record(point.coef, point.value)
        best = point if point.value <= best.value else best
        if options.step is None:
            step = 1.2 * step if options.accelerate else guesses.after(before, point, step)
    return Solution(best.coef, best.value, audit.gap, False, history, best.curvature)


def _has_arrived(
    point: Point, metric: Metric, step: float, options: Gradient, audit: Audit, is_last: bool
) -> bool:
    """Under a constraint, the gradient that counts is what projection leaves of it."""
    if metric.restraint is None:
        squared_norm = float(point.gradient.dot(metric.solve(point.gradient)))
    else:
        move = metric.advance(point.coef, point.gradient, step) - point.coef
        squared_norm = metric.squared_length(move) / step**2
    if options.gradient_tol is None:
        return audit.passes(point, 0.5 * step * squared_norm, is_last)
    audit.gap = 0.5 * step * squared_norm
    return squared_norm <= options.gradient_tol**2


def _rise(objective: Objective, point: Point, trial: Point) -> float:
    """From the slopes, once rounding hides it in the values."""
    rise = trial.value - point.value
    if not abs(rise) <= 1e-13 * abs(point.value):
        return rise
    rise = 0.5 * float((trial.coef - point.coef).dot(point.gradient + trial.gradient))
    if objective.restraint is not None:
        rise += float(objective.restraint.lasso.dot(np.abs(trial.coef) - np.abs(point.coef)))
    return rise


def halve(
    objective: Objective, point: Point, metric: Metric, step: float, strategy: str, is_strict: bool
) -> tuple[Point | None, float]:
    """The first halving of the step that lowers the objective; if strict, that does not overshoot either."""
    if length := np.abs(
        metric.solve(point.gradient)
    ).max():  # A guess from a steeper place may not move at all.
        step = max(step, 1e-14 * np.abs(point.coef).max() / length)
    for _ in range(300):
        coef = metric.advance(point.coef, point.gradient, step, strategy)
        if np.array_equal(coef, point.coef):
            break
        trial, needed = objective.evaluate(coef), metric.squared_length(coef - point.coef) / step
        if _rise(objective, point, trial) <= -(0.499 if is_strict else 1e-4) * needed:
            return trial, step
        step *= 0.5
    return None, step


class _Guesses:
    """Barzilai and Borwein's two steps from the last change of gradient, chosen by the ABBmin rule."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.short_steps = metric, deque[float](maxlen=5)

    def after(self, before: Point, point: Point, step: float) -> float:
        move = point.coef - before.coef
        change = (point.gradient - before.gradient) * (move != 0)
        if not (curvature := float(move.dot(change))) > 0:
            return 2 * step
        long = self.metric.squared_length(move) / curvature
        self.short_steps.append(curvature / (float(change.dot(self.metric.solve(change))) or curvature))
        return min(self.short_steps) if self.short_steps[-1] < 0.8 * long else long
