"""The solvers on their own, for a function that a user wrote."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite
from numbers import Integral
from typing import Any

import numpy as np

from minrisk.errors import ConvergenceWarning, InputError, counted, notify
from minrisk.objective.constraints import Constraint
from minrisk.objective.derivatives import as_point
from minrisk.objective.function import Function
from minrisk.objective.objective import Point
from minrisk.solvers.audit import Audit, model_gap
from minrisk.solvers.axis_descent import axis_descent
from minrisk.solvers.dispatch import DEFAULT_TOL, descend
from minrisk.solvers.history import History
from minrisk.solvers.newton import MOST_STEPS, take_steps
from minrisk.solvers.quadratic import minimise_model
from minrisk.solvers.settings import (
    Settings,
    Stochastic,
    Subgradient,
    as_solver,
    check_limits,
    check_seed,
    check_suits,
)
from minrisk.solvers.solution import Solution
from minrisk.solvers.stationary import corner_gap, inspect
from minrisk.solvers.steps import Modelled

Array = np.ndarray


@dataclass
class Minimum:
    """What `minimize` found. `success` means that the solver converged, and on a local minimum.

    kind: "minimum", "saddle" or "maximum"; None if the solver stopped elsewhere.
    runs: one result for each start, if there were several.
    """

    x: Any
    fun: float
    success: bool
    kind: str | None
    message: str
    nit: int
    history: History
    runs: list["Minimum"] = field(default_factory=list, repr=False)


@np.errstate(all="ignore")
def minimize(
    f: Callable[..., Any],
    x0: Any,
    solver: Any = "newton",
    grad: Callable[..., Any] | None = None,
    hess: Callable[..., Any] | None = None,
    constraint: Constraint | None = None,
    data: Any = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    starts: Any = 1,
    check: bool = True,
    random_state: Any = 0,
) -> Minimum:
    """A local minimum of `f` from `x0`, which may have any shape. Nothing is rescaled.

    solver: as for the linear models, by name or as an object with options.
    grad, hess: functions like `f`. They are checked against numerical derivatives, unless `check` is False.
    data: rows, or a tuple of things with the same rows. Then `f(x, rows)` is a mean over some of them.
    starts: how many starts to try, x0 and random ones; or a list of points to try beside x0.
    """
    settings, x0 = Settings(tol, max_iter, as_solver(solver), random_state), as_point(x0, "x0")
    check_suits(settings.solver, None, None, constraint)
    check_limits(tol, max_iter)
    check_seed(random_state)
    for name, given in (
        ("f", f),
        ("grad", f if grad is None else grad),
        ("hess", f if hess is None else hess),
    ):
        if not callable(given):
            raise InputError(f"{name} must be a function; got {type(given).__name__}.")
    restraint = None if constraint is None else constraint.on_array(x0.shape)
    function = Function(f, grad, hess, x0.shape, restraint, not isinstance(settings.solver, Subgradient))
    if data is not None:
        function = _over_rows(function, data)
    elif isinstance(settings.solver, Stochastic):
        raise InputError(
            "Stochastic descent samples rows: pass data=, and write f(x, rows). Or use 'gradient'."
        )
    first, *others = map(function.inside, _starts(function, x0, starts, random_state))
    (function if check else replace(function, grad=None, hess=None)).check(first)
    if not isfinite(function.evaluate(first).value):
        raise InputError("The function's value and gradient at x0 must be finite, and below 1e150.")
    usable = [first, *(x for x in others if isfinite(function.evaluate(x).value))]
    runs = [_run(function, x, settings) for x in usable]
    best = min(runs, key=lambda run: run.fun)
    best = next(
        (
            run
            for run in sorted(runs, key=lambda run: run.fun)
            if run.success and run.fun <= best.fun + 1e-9 * abs(best.fun) + 1e-15
        ),
        best,
    )
    if not best.success:
        notify(best.message, ConvergenceWarning)
    return replace(best, runs=runs) if others else best


def _over_rows(function: Function, data: Any) -> Function:
    from minrisk.data.picking import take_rows

    parts = data if isinstance(data, tuple) else (data,)
    try:
        (n_rows,) = {part.shape[0] if hasattr(part, "shape") else len(part) for part in parts} - {0}
    except (TypeError, ValueError, IndexError):
        raise InputError(
            "data must be rows, or a tuple of things that have the same number of rows."
        ) from None

    def take(rows: Array) -> Any:
        taken = tuple(take_rows(part, rows) for part in parts)
        return taken if isinstance(data, tuple) else taken[0]

    return replace(function, arguments=(data,), take=take, n_rows=n_rows)


def _starts(function: Function, x0: Array, starts: Any, random_state: Any) -> list[Array]:
    """Random ones are uniform between two bounds, and otherwise normal around x0."""
    if not isinstance(starts, Integral):
        given = as_point(starts, "starts")
        if given.shape[1:] != x0.shape or not given.ndim:
            raise InputError(f"starts must be a count, or a list of points of x0's shape, {x0.shape}.")
        return [x0.ravel(), *given.reshape(len(given), -1)]
    if int(starts) < 1:
        raise InputError(f"starts must be at least 1; got {starts}.")
    rng, shape, bounds = np.random.default_rng(random_state), (int(starts) - 1, x0.size), function.restraint
    drawn = rng.normal(x0.ravel(), 2 * np.maximum(np.abs(x0.ravel()), 1.0), shape)
    if bounds is not None and bounds.shape is not None:
        drawn = bounds.limit * (
            rng.dirichlet(np.ones(x0.size), shape[0])
            if bounds.shape == "simplex"
            else rng.uniform(-1, 1, shape)
        )
    elif bounds is not None:
        spans = bounds.upper - bounds.lower
        drawn = np.where(np.isfinite(spans), bounds.lower + spans * rng.random(shape), drawn)
    return [x0.ravel(), *drawn]


def _run(function: Function, start: Array, settings: Settings) -> Minimum:
    measure, kind = partial(model_gap if function.is_smooth else corner_gap, function), None
    if settings.is_first_order:
        found = descend(function, start, settings, measure)
    elif settings.coordinate is not None:
        tol = DEFAULT_TOL["gradient"] if settings.tol is None else settings.tol
        found = axis_descent(function, start, settings, Audit(measure, tol))
    else:
        found, kind = _newton(function, start, settings)
    if found.converged and kind is None:
        kind, _ = inspect(function, function.evaluate(found.coef), found.gap)
    history, steps = found.history, counted(len(found.history) - 1, "step")
    if kind is None:
        message = f"The solver did not converge in {steps}. {_remedy(found, settings)}"
    elif kind == "minimum":
        message = f"Reached a local minimum in {steps}."
    else:
        message = f"The solver stopped at a {kind}, not a minimum. Try another start, or solver='newton'."
    history = history.with_points(lambda coef: coef.reshape(function.shape))
    x = found.coef.reshape(function.shape).copy()[()]
    return Minimum(x, found.value, kind == "minimum", kind, message, len(history) - 1, history)


def _newton(function: Function, start: Array, settings: Settings) -> tuple[Solution, str | None]:
    """From a saddle it steps down, and goes on."""
    history, point, stepper = settings.history(), function.evaluate(start), Modelled(function)
    size, limit = function.unit(point.value), settings.max_iter or MOST_STEPS
    while True:
        found = take_steps(function, stepper, point, size, settings.tol, limit, history)
        if not found.converged:
            return found, None
        point = _polished(function, stepper, function.evaluate(found.coef))
        kind, lower = inspect(function, point, found.gap)
        if lower is None or history.is_over(limit) or not isfinite((below := function.evaluate(lower)).value):
            return found._replace(coef=point.coef, value=point.value), kind
        point = below


def _polished(function: Function, stepper: Modelled, point: Point) -> Point:
    """The last step is too short to show in the value, but it doubles the digits of x."""
    assert stepper.hessian is not None
    trial = function.evaluate(minimise_model(function, point, stepper.hessian)[0])
    return trial if trial.value <= point.value + function.noise(point.value, 0.0) else point


def _remedy(found: Solution, settings: Settings) -> str:
    history = found.history
    if found.value < -1e12 * max(abs(history[0]), 1.0):
        return "The function seems to have no minimum: it falls without end."
    if found.converged and abs(found.value) < 1e-9 * abs(history[0]):
        return "The function seems to have no minimum: it levels off, and still falls."
    if getattr(settings.solver, "step", None) is not None and history[-1] > history[0]:
        return "The steps diverged: make them smaller, or use step=None."
    if len(history) - 1 == settings.max_iter:
        return "Raise max_iter."
    return "If the function has a corner, use solver='subgradient'; otherwise raise max_iter or tol."
