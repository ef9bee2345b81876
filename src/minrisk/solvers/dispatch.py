"""Running the solver that was asked for, or the one that suits."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np

from minrisk.data.design import Design
from minrisk.errors import InputError
from minrisk.objective.corners import Cornered, SquaredHinge, may_be_sharp
from minrisk.objective.deviance import Deviance
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import Multinomial
from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import Risk, make_risk
from minrisk.solvers import gradient, quasi_newton, stochastic, subgradient
from minrisk.solvers.audit import Audit, Measure, model_gap
from minrisk.solvers.metric import make_metric
from minrisk.solvers.narrowing import minimise_cornered
from minrisk.solvers.newton import first_point, newton, take_steps
from minrisk.solvers.row_newton import ridge_on_rows, suits_rows
from minrisk.solvers.screening import MOST_TERMS
from minrisk.solvers.settings import Auto, Dual, Gradient, QuasiNewton, Settings, Stochastic, Subgradient
from minrisk.solvers.shortcuts import from_cross_products, without_empty_terms
from minrisk.solvers.solution import Solution

Array = np.ndarray
DEFAULT_TOL = {"quasi_newton": 1e-14, "gradient": 1e-11, "stochastic": 1e-3, "subgradient": 1e-2}
HUBER_STEPS = 40
_DUAL_CHECKS, _MOST_DUAL_STIFFNESS = 20, 30


def minimise_risk(
    risk: Risk,
    start: Array | None,
    settings: Settings,
    is_penalised: bool = True,
    has_no_minimum: Callable[[Solution], bool] | None = None,
    slopes: Array | None = None,
) -> Solution:
    """By any solver but coordinate descent, which takes whole paths. The dual one starts from `slopes`."""
    has_slopes = risk.held is None or not risk.held[1:].all()
    if risk.design.is_partitioned:
        start, settings = _beyond_the_sample(risk, start, settings)
    elif (isinstance(settings.solver, Dual) and has_slopes) or (
        isinstance(settings.solver, Auto) and _suits_dual(risk)
    ):
        from minrisk.solvers.dual import dual_ascent

        return dual_ascent(risk, slopes, settings)
    if settings.is_first_order:
        return _first_order(risk, start, settings)
    if not risk.is_smooth:
        return minimise_cornered(risk, start, settings)
    tol, max_iter = settings.tol, settings.max_iter
    if (
        tol is not None
        and start is None
        and not settings.watch
        and (direct := from_cross_products(risk, tol))
    ):
        return direct
    if has_no_minimum is None and not settings.watch and (reduced := without_empty_terms(risk)):
        (part, places), coef = reduced, np.zeros(risk.size)
        found = minimise_risk(part, None if start is None else start[places], settings, is_penalised)
        coef[places] = found.coef
        return found._replace(coef=coef, history=found.history.with_points(None))
    if start is None and not settings.watch and suits_rows(risk):
        return ridge_on_rows(risk, tol, max_iter)
    if start is None and _dual_is_quick(risk, settings):
        from minrisk.solvers.dual import dual_ascent

        found = dual_ascent(risk, None, settings._replace(tol=max(tol or 0.0, 1e-11), max_iter=_DUAL_CHECKS))
        if found.converged and found.gap <= (tol or 0.0) * found.value:
            return found
        start = found.coef  # Newton's method settles the last digits.
    if not (may_be_sharp(risk.loss) and isinstance(settings.solver, Auto)):
        return newton(risk, is_penalised, start, tol, max_iter, has_no_minimum, settings.watch)
    found = newton(risk, is_penalised, start, tol, min(max_iter or HUBER_STEPS, HUBER_STEPS))
    is_done = found.converged or len(found.history) - 1 == max_iter
    return found if is_done else minimise_cornered(risk, found.coef, settings)


def _beyond_the_sample(risk: Risk, start: Array | None, settings: Settings) -> tuple[Array | None, Settings]:
    """A fair batch of a partitioned table costs a pass. So batches grow to the sample, then to all rows."""
    if not isinstance(solver := settings.solver, Stochastic):
        return start, settings
    if start is None and (sample := risk.design.sampled_rows) is not None:
        with suppress(InputError):  # The sample may hold one class only.
            start = minimise_risk(risk.on(sample), None, settings._replace(max_iter=20)).coef
    whole = (Gradient if risk.is_smooth else Subgradient)(strategy=solver.strategy)
    return start, settings._replace(solver=whole, tol=_tol(settings))


def _suits_dual(risk: Risk) -> bool:
    """A corner, and too many terms for the interior point method."""
    is_sharp = isinstance(risk.loss, Cornered) and not risk.is_smooth
    return is_sharp and risk.size > MOST_TERMS and risk.restraint is None and risk.shrinks_every_slope


def _dual_is_quick(risk: Risk, settings: Settings) -> bool:
    """A squared hinge on many sparse terms, whose dual has a small condition number."""
    design, loss = risk.design, risk.loss
    is_plain = isinstance(settings.solver, Auto) and not (
        settings.watch or settings.max_iter or risk.restraint
    )
    if not (
        is_plain and isinstance(loss, SquaredHinge) and risk.size > MOST_TERMS and risk.shrinks_every_slope
    ):
        return False
    if design.is_partitioned or design.storage.is_small or design.storage.dense is not None:
        return False
    assert risk.ridge is not None
    is_shrunk = (risk.ridge > 0) & (design.storage.sparse is not None)
    stiffness = np.sum(design.mean_squares[is_shrunk] / risk.ridge[is_shrunk]) / (design.n_rows * loss.width)
    return bool(0 < stiffness <= _MOST_DUAL_STIFFNESS)


def fit_intercept(design: Design, loss: Loss, is_fitted: bool) -> tuple[Risk, Array]:
    """The model with no other term, and its coefficients."""
    bare = design if design.n_terms == 1 else design.without_columns()
    risk = make_risk(bare, loss, held=None if is_fitted else np.ones(1, dtype=bool))
    is_known = design.offset is None and isinstance(loss, Deviance | Multinomial)
    if not is_fitted or is_known or (isinstance(loss, Cornered) and not loss.is_smooth):
        return risk, risk.start()
    return risk, minimise_risk(risk, None, Settings()).coef


def _first_order(risk: Risk, start: Array | None, settings: Settings) -> Solution:
    is_warm = start is not None
    if start is not None or risk.loss.has_limited_range:
        start = first_point(risk, start)[0].coef
    start = risk.start() if start is None else start
    if not may_be_sharp(risk.loss) or (risk.is_smooth and _tol(settings) < 1e-6):
        return descend(risk, start, settings, partial(model_gap, risk), is_warm)

    @cache
    def lower_bound() -> float:
        """A quadratic model says little of a corner, so the bound comes from rounding it."""
        found = minimise_risk(risk, None, Settings(tol=None if risk.is_smooth else _tol(settings) / 5))
        return found.value - found.gap

    def measure(point: Point) -> float:
        return max(point.value - lower_bound(), 0.0)

    return descend(risk, start, settings, measure, is_warm)


def _tol(settings: Settings) -> float:
    return DEFAULT_TOL[settings.solver.name] if settings.tol is None else settings.tol


def descend(
    objective: Objective, start: Array, settings: Settings, measure: Measure, is_warm: bool = False
) -> Solution:
    """By the method in `settings` that needs only gradients."""
    options, limit, history = settings.solver, settings.max_iter, settings.history()
    audit = Audit(measure, _tol(settings))
    if isinstance(options, Stochastic):
        rng = np.random.default_rng(settings.random_state)
        descent = stochastic.StochasticDescent(objective, start, options, audit, history, rng)
        return descent.solve(limit, is_warm)
    point = objective.evaluate(start)
    audit.begin(objective, point.value)
    if isinstance(options, QuasiNewton):
        steps = quasi_newton.QuasiNewtonSteps(
            objective, make_metric(objective, start, True, False), options.memory, audit
        )
        return take_steps(
            objective,
            steps,
            point,
            objective.unit(point.value),
            audit.tol,
            limit or quasi_newton.MOST_STEPS,
            history,
        )
    assert isinstance(options, Gradient | Subgradient)
    metric = make_metric(
        objective, start, options.step is None, isinstance(options, Subgradient) and not settings.watch
    )
    history.record(start, point.value)
    if isinstance(options, Gradient):
        return gradient.gradient_descent(objective, point, metric, options, audit, history, limit)
    return subgradient.subgradient_descent(objective, point, metric, options, audit, history, limit)
