"""Choosing the smoothness of a model under any loss, by way of its quadratic approximations."""

from typing import NamedTuple

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.data.design import Design
from minrisk.data.lazy import lazily
from minrisk.errors import InputError
from minrisk.models.design_effects import DesignEffects
from minrisk.models.estimation import Status, estimate_unpenalised
from minrisk.models.linear_training import Training
from minrisk.objective.corners import Cornered, may_be_sharp, spread_curvature
from minrisk.objective.deviance import TWO_CLASSES, Deviance
from minrisk.objective.loss import Loss
from minrisk.objective.objective import Point
from minrisk.objective.risk import Risk, make_risk
from minrisk.solvers.factors import hessian_fits
from minrisk.solvers.newton import first_point, search_line
from minrisk.solvers.settings import Settings
from minrisk.solvers.smoothness import Block, Smoothness

Array = np.ndarray
_MOST_ROUNDS = 40
FITTED = (Status.ESTIMATED, Status.SEPARATED)
# Where a curve alone separates the targets, only this prior on each wave's effect keeps it finite.
_WAVE_SD = 25.0


class Smoothed(NamedTuple):
    """The ridge that was chosen, the terms that it flattened, and a fit that is nearly converged."""

    ridge: Array
    flattened: Array
    freedom: Array
    coef: Array


class Smoother:
    """Takes turns between Newton's steps and the best smoothness for their quadratic model, as Gu proposed.

    The terms in no block are fitted first, on their own, which finds any that are aliased or separated.
    """

    def __init__(self, training: Training, design: Design, blocks: list[Block], status: Array) -> None:
        self.design, self.blocks, self.status, groups = design, blocks, status, training.rows.groups
        self.design_effects = None if groups is None else DesignEffects(design, blocks, groups)
        in_block = np.zeros(design.n_terms, dtype=bool)
        for block in blocks:
            in_block[block.terms] = True
        own = np.flatnonzero(~in_block & (status != Status.CONSTANT))
        bases = 1 + np.flatnonzero(status[own[1:]] != Status.ESTIMATED)
        plain = estimate_unpenalised(
            with_terms(design, own[1:]), training.loss, training.intercept, bases, Settings(), False
        )
        status[own] = np.where(status[own] > 0, status[own], plain.status)
        self.held = ~np.isin(status, FITTED)
        self.n_plain, self.loss = np.count_nonzero(~self.held[own]), plain.risk.loss
        self.prior = np.zeros(design.n_terms)
        self.prior[own] = 0.0 if plain.risk.ridge is None else plain.risk.ridge
        if self.loss.is_margin or self.loss.sides is not None:
            unit = 1.0 if _has_unit_dispersion(self.loss) else min(plain.solution.value, 1.0)
            spreads = design.moments.variance if training.intercept else design.mean_squares
            self.prior[in_block] = unit * spreads[in_block] / (_WAVE_SD**2 * design.total_weight)
        coef = np.zeros((self.loss.n_outputs, design.n_terms))
        coef[:, own] = plain.solution.coef.reshape(len(coef), -1)
        self.coef, risk = coef.ravel(), make_risk(design, self.loss, self.prior, self.held)
        if not hessian_fits(risk):
            raise InputError(
                f"With {risk.size:,} coefficients the marginal likelihood is out of reach. Give smooth "
                "terms a smaller df, merge levels, or use penalty='ridge' with alpha='cv'."
            )
        self.smoothness, self.reach = Smoothness(risk, blocks), np.inf

    def choose(self, loss: Loss) -> Smoothed:
        design, smoothness = self.design, self.smoothness
        ridge = smoothness.ridge(smoothness.strengths) if smoothness.is_started else self.prior
        for count in range(_MOST_ROUNDS):
            if count == 0 or may_be_sharp(loss):
                risk = make_risk(design, _rounded(loss, design, self.coef), None, self.held)
                point = first_point(risk, self.coef)[0]
            precisions = self._precisions(risk, point, ridge)
            smoothness.set_model(point, risk.hessian(self._curvature(risk, point)))
            point, ridge, gain = self._step(risk, point, precisions)
            self.coef = point.coef
            if gain < max(count, 5) * smoothness.settled:  # A long crawl is not worth its end.
                break
        flattened = smoothness.flattened
        coef = np.where(np.tile(flattened, loss.n_outputs), 0.0, self.coef)
        return Smoothed(np.where(flattened, 0.0, ridge), flattened, smoothness.freedom(), coef)

    def _curvature(self, risk: Risk, point: Point) -> Array | None:
        """Once a step has failed, wrong rows get some from their squared slope, which has the same mean."""
        if self.reach == np.inf or risk.loss.name != "log loss" or point.curvature is None:
            return point.curvature
        if risk.loss.n_outputs > 1:
            return 0.95 * point.curvature + 0.05 * lazily(
                np.equal, self.design.y, np.arange(risk.loss.n_outputs + 1)[:, None], ndim=2
            )
        slopes = self.design.map_rows(lambda y, eta: risk.loss.terms(y, eta)[1], point.coef)
        return 0.95 * point.curvature + 0.05 * slopes**2

    def _step(self, risk: Risk, point: Point, precisions: Array) -> tuple[Point, Array, float]:
        """The next point, its ridge, and the log-likelihood that was gained.

        A row far on the wrong side has slope but no curvature, so the quadratic can promise any gain for
        less smoothing. Where the loss does not keep that promise, strengths may fall less far.
        """
        doubted = 0.0
        while True:
            coef, misfit, gain = self.smoothness.improve(precisions, self.reach)
            ridge = self.smoothness.ridge(self.smoothness.strengths)
            penalised = make_risk(self.design, risk.loss, ridge, self.held)
            if risk.loss.is_quadratic:
                return risk.evaluate(coef), ridge, gain
            before = _with_ridge(penalised, point, 1.0)
            after = search_line(penalised, before, point.coef - coef, abs(before.value)) or before
            promised, fall = precisions.max() * (before.value - np.array([point.value + misfit, after.value]))
            if fall > 0.25 * promised - 0.1:
                self.reach *= 2
                break
            if gain == 0 or self.reach <= 0.5:
                break
            self.reach, doubted = 2.0 if self.reach > 2 else 0.5, gain
        return _with_ridge(penalised, after, -1.0), ridge, max(gain, doubted) + 0.2 * abs(fall)

    def _precisions(self, risk: Risk, point: Point, ridge: Array) -> Array:
        """For each block, what `Smoothness.improve` takes. Groups of like rows count for less."""
        design, loss = self.design, risk.loss
        is_class = loss.n_outputs > 1 or getattr(loss, "family", None) == TWO_CLASSES
        spare_rows = max(design.n_observations - self.n_plain, 1)
        precision = spare_rows if loss.is_quadratic else design.total_weight
        if (is_class or loss.is_quadratic) and self.design_effects is None:
            return np.full(len(self.blocks), precision)
        slopes = design.map_rows(lambda y, eta: loss.terms(y, eta)[1], risk.shaped(point.coef))
        if not (is_class or loss.is_quadratic):
            bend = 1.0 if point.curvature is None else design.mean_of(point.curvature)
            unexplained = design.mean_of(slopes**2) / bend + (ridge * point.coef) @ point.coef
            explained = design.mean_squares @ point.coef**2 * bend
            estimate = spare_rows / max(unexplained, 1e-24 * explained, 1e-290)
            precision = min(estimate, precision) if _has_unit_dispersion(loss) else estimate
        if self.design_effects is None:
            return np.full(len(self.blocks), precision)
        return precision / self.design_effects.of(slopes)


def _has_unit_dispersion(loss: Loss) -> bool:
    return loss.n_outputs > 1 or (isinstance(loss, Deviance) and loss.family.fixed_dispersion)


def _with_ridge(risk: Risk, point: Point, sign: float) -> Point:
    pull = sign * risk.pull(point.coef)
    return point._replace(value=point.value + 0.5 * pull @ point.coef, gradient=point.gradient + pull)


def _rounded(loss: Loss, design: Design, coef: Array) -> Loss:
    """A corner has no curvature, so its smoothness is that of the loss with the nearer residuals rounded."""
    if not (isinstance(loss, Cornered) and may_be_sharp(loss)):
        return loss
    return loss.rounded((loss.high - loss.low) / spread_curvature(loss.widened(0.0), design, coef) / 8)
