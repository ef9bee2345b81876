"""Newton's method with a safeguarded step, for any smooth risk."""

from collections.abc import Callable
from math import inf, isfinite

import numpy as np

from minrisk.data.design import LEAST_SAMPLED_ROWS
from minrisk.errors import InputError
from minrisk.objective.risk import Point, Risk
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Exact, Stepper, choose_stepper

MOST_STEPS = 500


def newton(
    risk: Risk,
    is_penalised: bool,
    start: np.ndarray | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    has_no_minimum: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Stops when the gap that the next step predicts is within `tol` of the objective, relatively.

    Near a minimum Newton's gap collapses. If it only dwindles, `has_no_minimum` is asked whether to give up.
    Call with NumPy's floating-point warnings off: a trial step may overflow.
    """
    stepper, n_rows = choose_stepper(risk, is_penalised), risk.design.n_rows
    tol = stepper.settled if tol is None else tol
    point, first_value = _first_point(risk, stepper, is_penalised, start)
    history, best_gap, last_gap, idle = [point.value], inf, inf, 0
    size = abs(first_value)
    floor = 0.0 if risk.loss.is_quadratic else 1e-20 * size  # For an objective that tends to zero.

    def solution(converged: bool) -> Solution:
        return Solution(point.coef, point.value, gap, converged, history, point.curvature)

    while True:
        target = tol * abs(point.value) + floor
        step, gap = stepper.propose(point, target)
        # A loose tolerance must not hide a fit that is running off to infinity.
        may_run_off = has_no_minimum is not None and gap > 0.25 * last_gap and stepper.is_sharp
        if gap <= target and not (may_run_off and gap > stepper.settled * abs(point.value) + floor):
            if stepper.is_safe_untried(gap / (abs(point.value) or inf)):
                return Solution(point.coef - step, point.value - gap, gap, True, history, point.curvature)
            return solution(True)
        if has_no_minimum is not None and 0.2 * last_gap < gap < 1e-10 * size / n_rows:
            if has_no_minimum(solution(False)):
                return solution(False)
            has_no_minimum = None
        # An outlier can stall the gap for many steps, but the objective then still falls as predicted.
        is_moving = len(history) > 1 and 0.5 * last_gap < history[-2] - history[-1] < 2 * last_gap
        idle = 0 if gap < 0.8 * best_gap or is_moving else idle + 1
        best_gap, last_gap = min(gap, best_gap), gap
        if idle >= (2 if stepper.is_exact else 8) and _is_rounding(risk, point, gap, size):
            return solution(True)
        if len(history) > (MOST_STEPS if max_iter is None else max_iter):
            return solution(False)
        if len(history) == 1 and stepper.is_exact and np.count_nonzero(point.coef) <= 1:
            step *= risk.loss.first_stride(gap)
        following = _search_line(risk, point, step, 1e-6 * abs(point.value) + 1e-13 * size)
        if following is None:
            return solution(_is_rounding(risk, point, gap, size))
        point = following
        history.append(point.value)


def _first_point(
    risk: Risk, stepper: Stepper, is_penalised: bool, start: np.ndarray | None
) -> tuple[Point, float]:
    """Where to start, and the objective's size before any fitting."""
    if start is not None and isfinite((point := risk.evaluate(start)).value):
        return point, point.value
    one_step_suffices = risk.loss.is_quadratic and isinstance(stepper, Exact)
    if (
        risk.design.n_rows >= LEAST_SAMPLED_ROWS
        and not one_step_suffices
        and (sample := risk.design.sample) is not None
    ):
        sampling_error = risk.size / sample.n_rows
        try:
            trial = newton(risk.on(sample), is_penalised, tol=min(sampling_error / 4, 0.02), max_iter=12)
        except InputError:  # The sample may hold one class only.
            trial = None
        if trial and trial.converged and (point := risk.evaluate(trial.coef)).value <= 1.1 * trial.history[0]:
            return point, trial.history[0]
    point = risk.evaluate(risk.start())
    if not isfinite(point.value):
        point = risk.evaluate(_imitate_intercept(risk))
    if not isfinite(point.value):
        raise InputError(
            f"The {risk.loss.name} is not finite at any start that was tried. Check the link, the offset "
            "and the size of the target."
        )
    return point, point.value


def _imitate_intercept(risk: Risk) -> np.ndarray:
    """Coefficients that give nearly the same score to all rows, for links that are undefined at zero."""
    constant = np.zeros(risk.size)
    constant[0] = risk.loss.start(risk.design)
    pull = risk.design.hessian_product(risk.loss, None, constant)
    return Exact(risk).propose(Point(constant, 0.0, pull, None), 0.0)[0]


def _search_line(risk: Risk, point: Point, step: np.ndarray, noise: float) -> Point | None:
    """Shorten the step until the objective falls. None if it never does."""
    trial = risk.evaluate(point.coef - step)
    fall, length = float(step.dot(point.gradient)), 1.0
    for _ in range(100):
        rise = trial.value - point.value
        if rise <= -1e-4 * length * fall:
            return trial
        # Once rounding hides the objective's fall, its slope still tells whether the step overshot.
        if rise <= noise and -float(step.dot(trial.gradient)) <= 0.8 * fall:
            return trial
        vertex = 0.5 * length * fall / (rise + length * fall) if rise + length * fall > 0 else 0.0
        length *= min(max(vertex, 0.1), 0.5)
        coef = point.coef - length * step
        if np.array_equal(coef, point.coef) or not isfinite(fall):
            break
        trial = risk.evaluate(coef)
    return None


def _is_rounding(risk: Risk, point: Point, gap: float, first_value: float) -> bool:
    """Whether a gap that has stopped shrinking is as small as float64 lets it be."""
    if gap <= 1e-9 * abs(point.value) + 1e-20 * abs(first_value):
        return True
    curvature = 1.0 if point.curvature is None else float(point.curvature.mean())
    squared_scores = np.sum(risk.shaped(point.coef) ** 2 * risk.design.mean_squares)
    return bool(gap <= 1e-26 * curvature * (squared_scores + (not risk.loss.is_quadratic)))
