"""One step of stochastic descent on a stream: to the minimum of the new batch and a model of the past.

The step is implicit, so it needs no step size. It decays as the past gains weight. For least squares the
model is exact, and the stream gives what one fit would.
"""

from dataclasses import replace

import numpy as np

from minrisk.data.design import Design
from minrisk.objective.corners import Cornered, may_be_sharp, typical_size
from minrisk.objective.objective import Point
from minrisk.objective.past import MOST_FORMED, Batch, Past, WithPast
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import shifted_cholesky
from minrisk.solvers.history import History
from minrisk.solvers.newton import first_point, take_steps
from minrisk.solvers.row_newton import RowRisk, inverse_ridge, is_wide_and_sparse
from minrisk.solvers.separation import PRIOR_SD
from minrisk.solvers.steps import Modelled, Stepper

Array = np.ndarray
_PRIOR_ROWS = 1.0  # What holds back a coefficient that no row has settled yet.
_LEAST_TRUSTED_ROWS = 0.25
_MOST_STEPS = 50


class _Refactored(Stepper):
    """Newton's steps, from a factor that is kept for as long as the batch keeps its Hessian."""

    settled, is_exact = Modelled.settled, True

    def __init__(self, objective: WithPast) -> None:
        self.objective, self.hessian = objective, np.empty(0)

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        objective = self.objective
        if (hessian := objective.batch.curvature(point.curvature)) is not self.hessian:
            total = objective.risk.plus_ridge(hessian + objective.past.curvature)
            self.hessian, self.factor = hessian, shifted_cholesky(total, objective.free)
        step = self.factor.solve(point.gradient)
        return step, 0.5 * float(step.dot(point.gradient))


def online_step(
    risk: Risk, past: Past | None, coef: Array | None, seen: float, n_rows: int, is_lopsided: bool
) -> tuple[Past, float]:
    """The new past and the objective. `seen` is the weight before this batch, and `n_rows` includes it.

    Without a `past`, any `coef` is taken as the optimum of rows that were like these.
    A lopsided batch, of one class, has no curvature once it is fitted, so it is remembered as at even odds.
    """
    design, is_formed = risk.design, risk.size <= MOST_FORMED
    is_exact = risk.loss.is_quadratic and is_formed and (past.is_exact if past else not seen)
    if coef is None:
        coef = risk.inside(np.zeros(risk.size)) if is_lopsided else first_point(risk, None)[0].coef
    # An early model was made far from the optimum, and so must fade faster than its share of the rows.
    haste = 1 if is_exact else 2 if is_formed or design.storage.sparse is not None else 4
    share = haste * design.total_weight / (seen + haste * design.total_weight)
    tol = None if is_exact else 0.01 * share * min(risk.size / n_rows, 1.0)
    squares = _row_squares(design)
    if past is not None and not is_exact:
        coef = _trusted(coef, past, squares, haste * design.total_weight / (seen * design.n_rows))
    for _ in range(4 if may_be_sharp(risk.loss) and not seen else 1):  # The first residuals are no noise yet.
        spread, smooth = _rounded(risk, past, coef, share, n_rows)
        batch = Batch(plain := type(risk)(design, smooth.loss, None, None))
        past = past or (_imagined(smooth, batch, coef, is_lopsided, spread) if seen else None)
        before = _weighted(plain, past, coef, (1 - share) / share)
        prior = _prior(batch, before, share, squares)
        if is_exact:
            prior *= 1e-12
        curvature = before.curvature + (np.diag(prior) if is_formed else prior)
        held_back = Past(before.coef, before.value, before.gradient, curvature)
        coef = _minimum(_scaled_penalties(smooth, 1 / share, n_rows), batch, held_back, tol)
    # The prior stays in the model, or the part of the gradient that it balances would have no curvature.
    kept, point = before if is_exact else held_back, batch.evaluate(coef)
    value, gradient = kept.at(coef)
    value -= 0.0 if is_exact else 0.5 * float(prior.dot(np.square(coef - before.coef)))
    value, gradient = share * (value + point.value), share * (gradient + point.gradient)
    curvature = share * (kept.curvature + _curvature(batch, coef, is_lopsided))
    return Past(coef, value, gradient, curvature, spread, is_exact), value + risk.penalty(coef)


def _minimum(risk: Risk, batch: Batch, past: Past, tol: float | None) -> Array:
    is_formed, coef = past.curvature.ndim == 2, past.coef
    if not is_formed and is_wide_and_sparse(risk):
        # The past and the ridge add up to one ridge about another centre.
        ridge, pull, value = past.curvature, past.gradient, past.value
        if risk.ridge is not None:
            own = risk.pull(coef)
            ridge, pull, value = ridge + risk.ridge, pull + own, value + 0.5 * float(own.dot(coef))
        inverse = inverse_ridge(ridge, risk.held)
        move = pull * inverse
        on_rows = RowRisk(risk.design, risk.loss, inverse, coef - move, value - 0.5 * float(move.dot(pull)))
        return on_rows.minimum(tol, _MOST_STEPS).coef
    objective = WithPast(risk, batch, past)
    stepper = _Refactored(objective) if is_formed and risk.restraint is None else Modelled(objective)
    point = objective.evaluate(risk.inside(coef))
    return take_steps(objective, stepper, point, abs(point.value), tol, _MOST_STEPS, History()).coef


def _curvature(batch: Batch, coef: Array, is_lopsided: bool) -> Array:
    at_even_odds = is_lopsided and batch.plain.n_rows >= 20 and not batch.plain.loss.has_limited_range
    return batch.curvature(batch.evaluate(np.zeros(len(coef)) if at_even_odds else coef).curvature)


def _imagined(risk: Risk, batch: Batch, coef: Array, is_lopsided: bool, spread: float) -> Past:
    """Rows that `coef` is the optimum of, with this batch's curvature and the known spread of each term."""
    gradient = np.zeros(risk.size) if risk.ridge is None else -risk.pull(coef)
    gradient -= 0.0 if risk.restraint is None else risk.restraint.lasso * np.sign(coef)
    curvature, doubt = _curvature(batch, coef, is_lopsided), risk.size / (risk.size + risk.n_rows)
    known = curvature.flat[0] * np.resize(risk.design.mean_squares, risk.size)
    curvature = (1 - doubt) * curvature + doubt * (np.diag(known) if curvature.ndim == 2 else known)
    return Past(coef, batch.evaluate(coef).value, gradient, curvature, spread)


def _weighted(plain: Risk, past: Past | None, coef: Array, weight: float) -> Past:
    if past is None:
        return Past(
            coef, 0.0, np.zeros(plain.size), np.zeros((plain.size,) * (1 + (plain.size <= MOST_FORMED)))
        )
    value, gradient = past.at(coef)
    return Past(coef, weight * value, weight * gradient, weight * past.curvature)


def _row_squares(design: Design) -> Array:
    """Each term's typical square. However rare a level or a word is, its rows move by all of its effect."""
    squares, storage = design.mean_squares.copy(), design.storage
    if (sparse := storage.sparse) is not None:
        sums = np.bincount(sparse.indices, np.square(sparse.data, dtype=np.float64), sparse.shape[1])
        counts = np.bincount(sparse.indices, minlength=len(sums))
        np.maximum(squares[1:], sums / np.maximum(counts, 1), out=squares[1:])
    # A small sparse batch is stored as a dense one. Its first row tells, without a pass.
    if storage.is_small and storage.dense is not None and not storage.dense_values(slice(1)).all():
        values, terms = storage.dense_values(slice(None)), storage.dense_terms
        own = np.square(values, dtype=np.float64).sum(axis=0) / np.maximum(np.count_nonzero(values, 0), 1)
        is_near_zero = (design.moments.mean**2 <= design.moments.variance)[terms]
        squares[terms] = np.maximum(squares[terms], own * is_near_zero)
    for levels in storage.level_terms:
        squares[levels] = 0.25
    return squares


def _trusted(coef: Array, past: Past, squares: Array, row_weight: float) -> Array:
    """A slope that was learnt on far smaller values would throw these rows far off, so it is cut back.

    `row_weight` is that of one new row, over the past's.
    """
    known = past.diagonal
    needed = np.outer(_LEAST_TRUSTED_ROWS * row_weight * known[:: len(squares)], squares).ravel()
    doubtful = np.flatnonzero((known < needed) & (coef != 0))
    if len(doubtful):
        coef = coef.copy()
        coef[doubtful] *= known[doubtful] / needed[doubtful]
    return coef


def _prior(batch: Batch, before: Past, share: float, squares: Array) -> Array:
    """A diagonal that tops each term's curvature up to that of a row, and renews what fades."""
    plain = batch.plain
    design, bend = plain.design, 0.25 if plain.loss.name == "log loss" else 1.0
    diagonal = before.diagonal
    if not (plain.loss.is_quadratic or plain.loss.name == "log loss"):
        curvature = batch.evaluate(before.coef).curvature
        assert curvature is not None
        bend = share * (design.mean_of(curvature) + diagonal[0]) or 1.0
    squares = squares * (_PRIOR_ROWS * bend / design.n_rows)
    least = squares if plain.size == len(squares) else np.tile(squares, plain.size // len(squares))
    return np.maximum(least - diagonal, share * least)


def _scaled_penalties(risk: Risk, factor: float, n_rows: int) -> Risk:
    """A stream's first rows are always separable, so unpenalised classes get the weak prior of such a fit."""
    ridge = risk.ridge
    if ridge is None and (risk.loss.name == "log loss" or risk.loss.is_margin) and not risk.loss.is_quadratic:
        ridge = 4 * risk.design.moments.variance / (PRIOR_SD**2 * n_rows)
    restraint = risk.restraint and replace(risk.restraint, lasso=factor * risk.restraint.lasso)
    ridge = None if ridge is None else factor * ridge
    return type(risk)(risk.design, risk.loss, ridge, risk.held, restraint)


def _rounded(risk: Risk, past: Past | None, coef: Array, share: float, n_rows: int) -> tuple[float, Risk]:
    """The typical residual, and the risk with its corner rounded, less as rows add up."""
    design, loss = risk.design, risk.loss
    if not (isinstance(loss, Cornered) and may_be_sharp(loss)):
        return 0.0, risk
    spread = typical_size(design.products(coef, design.offset) - design.y)
    spread = float(np.clip(spread, 0.1, 1.0)) if loss.is_margin else spread
    if past is not None and past.spread:
        spread = past.spread + max(share, 0.1) * (min(spread, 3 * past.spread) - past.spread)
    return spread, risk.under(loss.rounded(2 * spread * min(min(risk.size, 100) / n_rows, 1.0) ** (1 / 3)))
