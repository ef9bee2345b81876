"""Corners that the interior point method cannot take: a user's own, or those of very many terms.

This is the method of multipliers. Each round minimises the rounded loss, with every row's corner moved by
that row's last slope. Each such minimum is a bound below the true one.
"""

import numpy as np

from minrisk.data.design import make_design
from minrisk.data.lazy import lazily
from minrisk.objective.corners import spread_curvature
from minrisk.objective.envelope import envelope
from minrisk.objective.loss import Loss
from minrisk.objective.risk import MOST_MODEL_TERMS, Risk
from minrisk.solvers.history import History
from minrisk.solvers.newton import newton
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution

_TOL, _MOST_ROUNDS = 1e-6, 200


def minimise_rounded(risk: Risk, start: np.ndarray, tol: float, most_steps: int) -> Solution:
    """A lasso on too many terms for a Hessian keeps few of them, and coordinate descent reads only those."""
    restraint = risk.restraint
    is_wide = risk.size > MOST_MODEL_TERMS and not risk.design.is_partitioned
    if restraint is None or restraint.shape or not restraint.lasso.any() or not is_wide:
        return newton(risk, risk.ridge is not None, start, tol, most_steps)
    from minrisk.solvers.paths import descend_once

    return descend_once(risk, start, Settings(tol, most_steps))


def move_corners(risk: Risk, coef: np.ndarray, settings: Settings, history: History) -> Solution:
    """From `coef`, the last point of `history`."""
    design, tol = risk.design, _TOL if settings.tol is None else settings.tol
    width, slopes = 0.5 / spread_curvature(risk.loss, design, coef), 0.0 * design.y
    value, lower, narrowest = history[-1], -np.inf, 1e-7 * width
    gap, best = abs(value), coef
    while not history.is_over(settings.max_iter or _MOST_ROUNDS):
        rounded = envelope(risk.loss, width)
        offset = width * slopes if design.offset is None else width * slopes + design.offset
        shifted = make_design(design.storage, design.moments, design.y, design.weights, offset)
        constant = 0.5 * width * design.mean_of(slopes * slopes)
        inner_tol = min(0.03 * gap / (abs(value) + constant or 1.0), 0.01)
        found = minimise_rounded(risk.on(shifted).under(rounded), coef, inner_tol, 30)
        coef = found.coef
        history.record(coef, risk.value(coef))
        best, value = (coef, history[-1]) if history[-1] <= value else (best, value)
        if not found.converged:
            continue
        lower = max(lower if lower <= value else -np.inf, found.value - constant - 3 * found.gap)
        gap, before = max(value - lower, 0.0), gap
        if gap <= tol * abs(value) + 1e-12 * abs(history[0]):
            return Solution(best, value, gap, True, history, None)
        slopes = lazily(_slopes, rounded, design.y, shifted.products(coef, offset))
        width = max(width / 2, narrowest) if gap > 0.2 * before else width
    return Solution(best, value, gap, False, history, None)


def _slopes(loss: Loss, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    return loss.terms(y, eta)[1]
