"""Estimating a linear model on a design: which terms can be estimated, and their coefficients."""

from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import lazily
from minrisk.errors import InputError
from minrisk.objective.corners import may_be_sharp
from minrisk.objective.deviance import Deviance, deviance, estimates_theta
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.loss import Loss
from minrisk.objective.restraint import Restraint
from minrisk.objective.risk import MOST_MODEL_TERMS, Risk, make_risk
from minrisk.solvers.aliasing import aliased_terms
from minrisk.solvers.boundary import approach_boundary, has_boundary
from minrisk.solvers.dispatch import minimise_risk
from minrisk.solvers.paths import descend_once
from minrisk.solvers.separation import separating_terms, unsupported_terms, weak_prior
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import gram_is_cheap

Array = np.ndarray
Restrain = Callable[[Array], Restraint]  # From the terms that are held at zero.


class Status(IntEnum):
    """What became of a term. Model files hold these numbers."""

    ESTIMATED = 0
    OMITTED = 1  # A base level, or the intercept of a model without one.
    CONSTANT = 2
    ALIASED = 3
    SEPARATED = 4


class Estimate(NamedTuple):
    risk: Risk
    solution: Solution
    status: Array
    aliases_checked: bool = True
    first_class: Array | None = None
    on_boundary: bool = False
    freedom: Array | None = None  # Each term's effective degrees of freedom, in a model with smooth terms.


def screen(design: Design, intercept: bool) -> Array:
    """Without an intercept a constant column can play its part, unless it is zero."""
    status = np.zeros(design.n_terms, dtype=np.int8)
    if not intercept:
        status[design.mean_squares == 0] = Status.CONSTANT
        status[0] = Status.OMITTED
    elif np.count_nonzero(design.moments.variance) < design.n_terms - 1:
        status[1:] = (design.moments.variance[1:] == 0) * np.int8(Status.CONSTANT)
    return status


def estimate_ridge(
    design: Design,
    loss: Loss,
    intercept: bool,
    ridge: Array,
    settings: Settings,
    restrain: Restrain | None = None,
) -> Estimate:
    status = screen(design, intercept)
    held = status > 0 if np.count_nonzero(status) else None
    restraint = None if restrain is None else restrain(status > 0)

    def solve(loss: Loss, start: Array | None) -> Estimate:
        return estimate_from(make_risk(design, loss, ridge, held, restraint), start, settings, status)

    return with_theta(solve, design, loss, None)


def estimate_from(risk: Risk, start: Array | None, settings: Settings, status: Array) -> Estimate:
    """Of a risk whose ridge leaves it a minimum."""
    if has_boundary(risk.design, risk.loss) and not settings.is_first_order:
        solution, on_boundary = approach_boundary(risk, settings.tol, settings.max_iter)
        return Estimate(risk, solution, status, on_boundary=on_boundary)
    return Estimate(risk, _minimise(risk, start, settings, True), status)


def estimate_unpenalised(
    design: Design,
    loss: Loss,
    intercept: bool,
    base_terms: Array,
    settings: Settings,
    wants_covariance: bool,
    restrain: Restrain | None = None,
    start: Array | None = None,
) -> Estimate:
    """Under a constraint an aliased term may be needed, and a separating one may be held back."""
    status = screen(design, intercept)
    status[base_terms] = Status.OMITTED
    restraint = None if restrain is None else restrain(status > 0)
    takes_gram = gram_is_cheap(design) and not settings.is_first_order
    needs_gram = loss.is_quadratic and (wants_covariance or takes_gram)
    aliased = None if restraint else aliased_terms(design, status > 0, needs_gram)
    if aliased is not None:
        status[aliased] = Status.ALIASED
    held, is_checked = status > 0, aliased is not None or restraint is not None
    if restraint is None:
        separating = separating_terms(design, loss, intercept)
        for terms in design.storage.level_terms:
            if np.any(separating[terms] & (status[terms] == Status.OMITTED)):
                separating[terms] = True  # Every contrast with a separated base level is infinite.
        status[separating & ~held] = Status.SEPARATED
        if np.count_nonzero(~(separating | held)) > design.n_rows and np.any(separating & ~held):
            status[1:][~held[1:]] = Status.SEPARATED  # The rows cannot determine the others either.

    def solve(loss: Loss, start: Array | None) -> Estimate:
        while True:
            separated = status == Status.SEPARATED
            prior = weak_prior(design, loss, separated) if separated.any() else None
            risk = make_risk(design, loss, prior, held if held.any() else None, restraint)
            if has_boundary(design, loss) and not settings.is_first_order:
                solution, on_boundary = approach_boundary(risk, settings.tol, settings.max_iter)
                if on_boundary:
                    return Estimate(risk, solution, status, is_checked, on_boundary=True)
                start = solution.coef
            solution, unsupported = _fit_and_inspect(risk, status == Status.ESTIMATED, start, settings)
            if not unsupported.any():
                return Estimate(risk, solution, status, is_checked)
            status[unsupported], start = Status.SEPARATED, None

    if start is not None and np.any(start.reshape(-1, len(status))[:, status > 0]):
        start = None  # It leans on a term that has no plain estimate.
    return with_theta(solve, design, loss, start)


def _minimise(
    risk: Risk,
    start: Array | None,
    settings: Settings,
    is_penalised: bool,
    has_no_minimum: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Bounds on very many terms pin most of them, and coordinate descent is quicker to find which."""
    is_bounded = risk.restraint is not None and risk.restraint.shape is None and not may_be_sharp(risk.loss)
    is_wide = risk.size > min(max(risk.n_rows, 100), MOST_MODEL_TERMS)
    walks = settings.coordinate is not None or (is_bounded and is_wide and settings.solver.name == "auto")
    if walks and not risk.design.is_partitioned:
        return descend_once(risk, start, settings)
    return minimise_risk(risk, start, settings, is_penalised, has_no_minimum)


def _fit_and_inspect(
    risk: Risk, free: Array, start: Array | None, settings: Settings
) -> tuple[Solution, Array]:
    """The fit, and the terms that turn out to have no finite estimate."""
    unsupported = np.zeros(len(free), dtype=bool)
    if risk.loss.sides is None:
        return _minimise(risk, start, settings, False), unsupported
    if settings.is_first_order or (settings.coordinate and settings.coordinate.sweeps):
        # Only Newton's steps go far enough to show separation. What a sample determines, the whole does.
        for rows in dict.fromkeys([risk.design.smallest_sample, risk.design]):
            with suppress(InputError):  # The sample may hold one class only.
                solution, unsupported = _fit_and_inspect(risk.on(rows), free, start, Settings())
                if not unsupported.any():
                    break
        if unsupported.any():
            return solution, unsupported
        if settings.is_first_order:
            return minimise_risk(risk, start, settings, False), unsupported

    def has_no_minimum(solution: Solution) -> bool:
        may_run_off = free if risk.restraint is None else free & risk.restraint.is_open(solution.coef)
        unsupported[:] = unsupported_terms(risk, solution, may_run_off)
        return bool(unsupported.any())

    solution = _minimise(risk, start, settings, False, has_no_minimum)
    if not unsupported.any():
        has_no_minimum(solution)
    return solution, unsupported


def with_theta(
    solve: Callable[[Loss, Array | None], Estimate],
    design: Design,
    loss: Loss,
    start: Array | None,
    guess: Any = None,
) -> Estimate:
    """Theta and the coefficients are orthogonal, so taking turns converges in a few rounds."""
    if not estimates_theta(loss):
        return solve(loss, start)
    from minrisk.solvers.theta import best_theta

    assert isinstance(loss, Deviance)
    theta = 1.0 if guess is None else guess.family.theta
    for _ in range(100):
        estimate = solve(deviance(NegativeBinomial(theta), loss.link), start)
        start, previous = estimate.solution.coef, theta
        theta = best_theta(design, lazily(loss.mean, design.products(start, design.offset)), theta)
        if abs(theta - previous) <= 1e-9 * theta * max(1.0, theta / design.mean_of(design.y)):
            return estimate
    return estimate._replace(solution=estimate.solution._replace(converged=False))
