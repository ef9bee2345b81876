"""Newton's method with a safeguarded step, for any smooth objective."""

from collections.abc import Callable
from math import inf, isfinite

import numpy as np

from minrisk.data.design import LEAST_SAMPLED_ROWS
from minrisk.errors import InputError
from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import MOST_MODEL_TERMS, Risk
from minrisk.solvers.history import History, Watch
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Exact, Modelled, Stepper, choose_stepper

MOST_STEPS = 500


def newton(
    risk: Risk,
    is_penalised: bool,
    start: np.ndarray | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    has_no_minimum: Callable[[Solution], bool] | None = None,
    watch: Watch | None = None,
) -> Solution:
    """Call with NumPy's floating-point warnings off: a trial step may overflow."""
    stepper, history = choose_stepper(risk, is_penalised), History(watch=watch)
    one_step_suffices = risk.loss.is_quadratic and (
        isinstance(stepper, Exact) or (isinstance(stepper, Modelled) and not risk.samples_hessian)
    )
    squares_error = isinstance(stepper, Exact) and risk.loss.has_true_curvature and not one_step_suffices
    if tol is None and risk.design.is_partitioned and squares_error:
        # The last step is taken untried, and squares the error. A rare term needs a gap as small as it is.
        tol = 1e-10 if risk.design.sample else max(1e-7 / risk.n_rows, stepper.settled)
    if one_step_suffices and risk.size <= MOST_MODEL_TERMS and risk.costs().gram <= 300 * risk.costs().sweep:
        _ = risk.design.plain_gram  # Its pass may give the first gradient too.
    point, size = first_point(risk, start, None if one_step_suffices or watch else is_penalised)
    return take_steps(risk, stepper, point, abs(size), tol, max_iter, history, has_no_minimum)


def take_steps(
    objective: Objective,
    stepper: Stepper,
    point: Point,
    size: float,
    tol: float | None,
    max_iter: int | None,
    history: History,
    has_no_minimum: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Stops when the gap that the next step predicts is within `tol` of the objective, relatively.

    Near a minimum Newton's gap collapses. If it only dwindles, `has_no_minimum` is asked whether to give up.
    """
    tol = stepper.settled if tol is None else tol
    best_gap, last_gap, least, last_fall, idle = inf, inf, inf, 0.0, 0
    history.record(point.coef, point.value)

    def solution(converged: bool) -> Solution:
        return Solution(point.coef, point.value, gap, converged, history, point.curvature)

    while True:
        floor = objective.floor(size, last_fall)
        target = tol * abs(point.value) + floor
        step, gap = stepper.propose(point, target)
        gap = abs(gap)  # Rounding in a singular Hessian can give it either sign.
        # A loose tolerance must not hide a fit that is running off to infinity.
        may_run_off = has_no_minimum is not None and gap > 0.25 * last_gap and stepper.is_sharp
        if gap <= target and not (may_run_off and gap > stepper.settled * abs(point.value) + floor):
            if stepper.is_safe_untried(gap / (abs(point.value) or inf)):
                coef = objective.inside(point.coef - step)
                return Solution(coef, point.value - gap, gap, True, history, point.curvature)
            return solution(True)
        if has_no_minimum is not None and 0.2 * last_gap < gap < 1e-10 * size / objective.n_rows:
            if has_no_minimum(solution(False)):
                return solution(False)
            has_no_minimum = None
        # An outlier can stall the gap for many steps, but the objective then still falls as predicted.
        is_moving = 0.5 * last_gap < last_fall < 2 * last_gap and point.value < least
        idle, least = 0 if gap < 0.8 * best_gap or is_moving else idle + 1, min(point.value, least)
        best_gap, last_gap = min(gap, best_gap), gap
        if idle >= (2 if stepper.is_exact else stepper.patience) and objective.is_rounding(point, gap, size):
            return solution(True)
        if history.is_over(MOST_STEPS if max_iter is None else max_iter) or _has_stalled(objective, history):
            return solution(False)
        if best_gap == gap and not last_fall:
            step *= stepper.first_stride(point, gap)
        following = search_line(objective, point, step, size)
        if following is None:
            return solution(objective.is_rounding(point, gap, size))
        point, last_fall = following, point.value - following.value
        history.record(point.coef, point.value)


def _has_stalled(objective: Objective, history: History) -> bool:
    """A user's function may have a corner, and numerical derivatives make every step dear."""
    return (
        not isinstance(objective, Risk)
        and len(history) > 40
        and history[-40] - history[-1] <= 1e-7 * abs(history[-1])
    )


def first_point(
    risk: Risk, start: np.ndarray | None, is_penalised: bool | None = None
) -> tuple[Point, float]:
    """Where to start, and the objective's size before any fitting. With `is_penalised`, a sample may help."""
    if start is not None and isfinite((point := risk.evaluate(risk.inside(start))).value):
        return point, point.value
    if (
        risk.design.n_rows >= LEAST_SAMPLED_ROWS
        and is_penalised is not None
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
        point = risk.evaluate(risk.inside(_imitate_intercept(risk)))
    if not isfinite(point.value) and risk.restraint is not None and (risk.held is None or not risk.held[0]):
        coef = risk.start()  # The constraint's slopes put some scores outside the link's range.
        coef[0] += coef[0] - risk.design.products(coef).min()
        point = risk.evaluate(coef)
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


def search_line(objective: Objective, point: Point, step: np.ndarray, size: float) -> Point | None:
    """Shorten the step until the objective falls. None if it never does."""
    trial, noise = objective.evaluate(objective.inside(point.coef - step)), objective.noise(point.value, size)
    lasso_fall = objective.lasso_value(point.coef) - objective.lasso_value(trial.coef)
    fall, length = float(step.dot(point.gradient)) + lasso_fall, 1.0
    for _ in range(100):
        rise = trial.value - point.value
        if rise <= -1e-4 * length * fall:
            return trial
        # Once rounding hides the objective's fall, its slope still tells whether the step overshot.
        if rise <= noise and -float(step.dot(trial.gradient)) - lasso_fall <= 0.8 * fall:
            return trial
        vertex = 0.5 * length * fall / (rise + length * fall) if rise + length * fall > 0 else 0.0
        length *= min(max(vertex, 0.1), 0.5)
        coef = point.coef - length * step
        if np.array_equal(coef, point.coef) or not isfinite(fall):
            break
        trial = objective.evaluate(coef)
    return None
