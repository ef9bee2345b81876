"""One step of stochastic descent on a stream: to the minimum of the new batch and a model of the past.

The step is implicit, so it needs no step size and cannot diverge. It decays as the past gains weight. For
least squares the model is exact, and the stream gives what one fit would.
"""

from dataclasses import replace

import numpy as np

from minrisk.objective.corners import Cornered, may_be_sharp, typical_size
from minrisk.objective.past import MOST_FORMED, Past, WithPast
from minrisk.objective.risk import Risk
from minrisk.solvers.history import History
from minrisk.solvers.newton import first_point, take_steps
from minrisk.solvers.steps import Modelled

Array = np.ndarray


def is_exact(risk: Risk) -> bool:
    return risk.loss.is_quadratic and risk.size <= MOST_FORMED


def online_step(
    risk: Risk, past: Past | None, coef: Array | None, seen: float, n_rows: int, is_lopsided: bool
) -> tuple[Past, float]:
    """The new past and the objective. `seen` is the weight before this batch, and `n_rows` includes it.

    Without a `past`, any `coef` is taken as the optimum of rows that were like these.
    A lopsided batch, of one class, has no curvature once it is fitted, so it is remembered as at even odds.
    """
    design, loss = risk.design, risk.loss
    if coef is None:
        coef = risk.inside(np.zeros(risk.size)) if is_lopsided else first_point(risk, None)[0].coef
    # An early model was made far from the optimum, and so must fade faster than its share of the rows.
    haste = 1 if is_exact(risk) else 2 if risk.size <= MOST_FORMED or design.storage.sparse is not None else 4
    share = haste * design.total_weight / (seen + haste * design.total_weight)
    for _ in range(
        4 if may_be_sharp(loss) and not seen else 1
    ):  # The first residuals say nothing of the noise.
        spread, smooth = _rounded(risk, past, coef, share, n_rows)
        plain = type(risk)(smooth.design, smooth.loss, None, None)
        if past is None and seen:
            value, gradient = (
                plain.evaluate(coef).value,
                np.zeros(risk.size) if risk.ridge is None else -risk.pull(coef),
            )
            gradient = gradient if risk.restraint is None else gradient - risk.restraint.lasso * np.sign(coef)
            past = Past(coef, value, gradient, _curvature(plain, coef, is_lopsided), spread)
        before = _anchor(plain, past, coef, (1 - share) / share, is_exact(risk))
        objective = WithPast(_scaled_penalties(smooth, 1 / share), before)
        point = objective.evaluate(risk.inside(coef))
        tol = None if is_exact(risk) else 0.01 * share * min(risk.size / n_rows, 1.0)
        found = take_steps(objective, Modelled(objective), point, abs(point.value), tol, 50, History())
        coef = found.coef
    point, curvature = plain.evaluate(coef), _curvature(plain, coef, is_lopsided)
    value, gradient = (0.0, np.zeros(risk.size)) if past is None else past.at(coef)
    value = share * point.value + (1 - share) * value
    if past is not None:
        curvature = share * curvature + (1 - share) * past.curvature
    gradient = share * point.gradient + (1 - share) * gradient
    return Past(coef, value, gradient, curvature, spread), value + risk.penalty(coef)


def _curvature(plain: Risk, coef: Array, is_lopsided: bool) -> Array:
    rows = plain.evaluate(
        np.zeros(plain.size)
        if is_lopsided and plain.n_rows >= 20 and np.isfinite(plain.value(0 * coef))
        else coef
    ).curvature
    return plain.hessian(rows) if plain.size <= MOST_FORMED else plain.unformed_hessian(rows).diagonal


def _anchor(plain: Risk, past: Past | None, coef: Array, weight: float, is_slight: bool) -> Past:
    """The weighted past, and a pull to `coef` worth less than a row, for batches that settle nothing."""
    design = plain.design
    bend = 1.0
    if not plain.loss.is_quadratic:
        curvature = plain.evaluate(plain.inside(0 * coef) if plain.loss.n_outputs > 1 else coef).curvature
        assert curvature is not None
        bend = 0.25 if design.y.dtype.kind == "i" else design.mean_of(curvature) or 1.0
    pull = np.resize(design.mean_squares, plain.size) * bend * (1e-12 if is_slight else 0.3 / design.n_rows)
    pull = np.diag(pull) if plain.size <= MOST_FORMED else pull
    if past is None:
        return Past(coef, 0.0, np.zeros(plain.size), pull, 0.0)
    value, gradient = past.at(coef)
    return Past(coef, weight * value, weight * gradient, weight * past.curvature + pull, 0.0)


def _scaled_penalties(risk: Risk, factor: float) -> Risk:
    restraint = risk.restraint and replace(risk.restraint, lasso=factor * risk.restraint.lasso)
    return type(risk)(
        risk.design, risk.loss, None if risk.ridge is None else factor * risk.ridge, risk.held, restraint
    )


def _rounded(risk: Risk, past: Past | None, coef: Array, share: float, n_rows: int) -> tuple[float, Risk]:
    """The typical residual, and the risk with its corner rounded, less as rows add up."""
    design, loss = risk.design, risk.loss
    if not (isinstance(loss, Cornered) and may_be_sharp(loss)):
        return 0.0, risk
    spread = typical_size(design.products(coef, design.offset) - design.y)
    spread = (
        spread
        if past is None
        else past.spread + max(share, 0.1) * (min(spread, 3 * past.spread) - past.spread)
    )
    return spread, risk.under(loss.rounded(2 * spread * min(min(risk.size, 100) / n_rows, 1.0) ** (1 / 3)))
