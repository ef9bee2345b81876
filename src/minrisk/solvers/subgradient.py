"""The subgradient method, which needs no smoothness."""

from math import inf, isfinite

import numpy as np

from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import Risk
from minrisk.solvers.audit import Audit
from minrisk.solvers.gradient import halve
from minrisk.solvers.history import History
from minrisk.solvers.metric import Metric
from minrisk.solvers.settings import Subgradient
from minrisk.solvers.solution import Solution

_MOST_STEPS = 50_000


def subgradient_descent(
    objective: Objective,
    point: Point,
    metric: Metric,
    options: Subgradient,
    audit: Audit,
    history: History,
    max_iter: int | None,
) -> Solution:
    """From the last point of `history`, in rounds of steps.

    Iterates of one step size settle within about step * |g|^2 of the minimum. The automatic step then halves,
    and goes on from their mean. If that proves hasty, it goes back to longer steps and longer rounds.
    """
    best, step, n_steps, last_mean = point, 1.0, 10, inf
    if options.step is None and not isinstance(objective, Risk):  # Nothing else says how long a step may be.
        step = max(halve(objective, point, metric, step, options.strategy, True)[1], 1e-3)
    while True:
        first, total, values, jitter = point.coef, np.zeros(objective.size), list[float](), 0.0
        is_wild = False
        while len(values) < n_steps and not history.is_over(max_iter or _MOST_STEPS):
            if options.step is not None:
                step = options.step_at(len(history) - 1)
            coef = metric.advance(point.coef, point.gradient, step, options.strategy)
            trial = objective.evaluate(coef)
            ceiling = (
                1e150 if options.step else history[0] + 10 * abs(history[0] - best.value) + abs(history[0])
            )
            if is_wild := not (trial.value <= ceiling and isfinite(trial.gradient.sum())):
                break
            jitter += metric.squared_length(coef - point.coef) / step
            point, best = trial, trial if trial.value < best.value else best
            history.record(coef, point.value)
            total += coef
            values.append(point.value)
        is_last = history.is_over(max_iter or _MOST_STEPS) or (
            is_wild and (options.step is not None or step < 1e-200)
        )
        if is_wild and not is_last:
            point, step, last_mean = best, step / 4, inf
            continue
        count = max(len(values), 1)
        mean, jitter = sum(values) / count, jitter / count
        drift = metric.squared_length(point.coef - first) / (step * count)
        # A steady fall may go on for as long again as it has so far.
        estimate = jitter / 2 + drift * len(history) / count if values else inf
        # A risk's bound is worked out once, so asking again costs nothing.
        if audit.passes(best, 0.0 if isinstance(objective, Risk) else estimate, is_last) or is_last:
            converged = audit.gap <= audit.target(best.value)
            return Solution(best.coef, best.value, audit.gap, converged, history, None)
        if options.step is not None:
            continue
        if drift > 0.9 * count * jitter and mean < last_mean:  # Every step pointed the same way.
            step *= 4
        elif last_mean - mean <= 0.1 * jitter or mean > last_mean:
            if audit.gap > 30 * jitter and estimate < audit.gap / 10:
                step, n_steps = 8 * step, 2 * n_steps
            else:
                step *= 0.5
            point, mean = objective.evaluate(objective.inside(total / count)), inf
            history.record(point.coef, point.value)
            point = point if point.value <= max(values) else best  # Only a convex function is sure to gain.
            best = point if point.value < best.value else best
        last_mean = mean
