"""Ways to solve for a Newton step, and the choice among them by cost."""

from collections.abc import Callable
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from minrisk.data.design import Design
from minrisk.objective.corners import Cornered, may_be_sharp
from minrisk.objective.objective import Hessian, Objective, Point
from minrisk.objective.risk import MultinomialRisk, Risk
from minrisk.solvers.conjugate import conjugate_gradients
from minrisk.solvers.factors import (
    MOST_HESSIAN_TERMS,
    Factor,
    Preconditioner,
    eliminated_terms,
    factorise,
    hessian_fits,
)
from minrisk.solvers.preconditioners import Kronecker, by_contested_rows, uncorrelated
from minrisk.solvers.quadratic import minimise_model
from minrisk.solvers.secants import Secants

Array = np.ndarray


class Stepper:
    """Proposes H^-1 g, which is subtracted from the coefficients, and the gap that it predicts.

    settled: the relative gap at which coefficients have stopped moving, for all practical purposes.
    is_exact: whether the last proposal came from the Hessian at that very point.
    """

    settled = 1e-17
    is_exact = False
    patience = 8  # How many inexact steps may leave the gap as it was.

    @property
    def is_sharp(self) -> bool:
        """Whether its gap collapses near a minimum, rather than shrinking steadily."""
        return self.settled == Stepper.settled

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        raise NotImplementedError

    def is_safe_untried(self, relative_gap: float) -> bool:
        """Whether the last proposal needs no pass to check it, being within a standard error."""
        return False

    def first_stride(self, point: Point, gap: float) -> float:
        return 1.0


class Modelled(Stepper):
    """To the minimum of any objective's quadratic model, under its lasso and constraint.

    A Hessian from a sample is kept, with BFGS corrections, while it makes the gap collapse.
    """

    settled = 1e-15

    def __init__(self, objective: Objective) -> None:
        self.objective, self.secants, self.falls = objective, Secants(1), [inf, inf]
        self.loss = objective.loss if isinstance(objective, Risk) else None
        self.hessian: Hessian | None = None

    @property
    def is_sharp(self) -> bool:
        return self.is_exact

    @property
    def _is_collapsing(self) -> bool:
        return self.falls[-1] < 0.05 * self.falls[-2] < inf

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        is_quadratic, old = self.loss is not None and self.loss.is_quadratic, self.hessian
        has_learnt = self.secants.learn(point)
        if old is None or not (is_quadratic or (self.loss and not old.is_exact and self._is_collapsing)):
            self.hessian = old = None  # Free the old one before building the next.
            self.hessian = self.objective.hessian_at(point)
        elif has_learnt and not old.is_exact and old.matrix is not None:
            moved, changed, curvature = self.secants.latest
            bent = old.times(moved)
            update = np.outer(changed, changed / curvature) - np.outer(bent, bent / moved.dot(bent))
            self.hessian = Hessian.of(old.matrix + update, is_exact=False)
        assert self.hessian is not None
        self.is_exact = self.hessian.is_exact and self.hessian.matrix is not None
        coef, fall = minimise_model(self.objective, point, self.hessian, target_gap)
        self.falls.append(fall)
        return point.coef - coef, fall if self.is_exact else 1.5 * fall

    def is_safe_untried(self, relative_gap: float) -> bool:
        if self.loss is None or self.loss.has_limited_range or self.hessian is None:
            return False
        if self.is_exact and self.loss.is_quadratic:
            return True
        return relative_gap <= (1e-3 if self._is_collapsing and not self.hessian.is_exact else 1e-12)


class RiskStepper(Stepper):
    def __init__(self, risk: Risk) -> None:
        self.risk = risk

    def first_stride(self, point: Point, gap: float) -> float:
        return (
            self.risk.loss.first_stride(gap) if self.is_exact and np.count_nonzero(point.coef) <= 1 else 1.0
        )

    def is_safe_untried(self, relative_gap: float) -> bool:
        if self.risk.loss.has_limited_range:
            return False
        return relative_gap <= (1 / self.risk.design.n_rows if self.is_exact else 1e-12)


class Exact(RiskStepper):
    """A new Hessian at every point."""

    is_exact = True
    factor: Factor | None = None

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        if self.factor is None or point.curvature is not None:
            self.factor = factorise(self.risk, point.curvature)
        step = self.factor.solve(point.gradient)
        return step, 0.5 * float(step.dot(point.gradient))

    def is_safe_untried(self, relative_gap: float) -> bool:
        """A table that has a sample has no rare column, so a short step is safe. That spares a pass."""
        design, loss = self.risk.design, self.risk.loss
        if design.is_partitioned and design.sample and not (loss.has_limited_range or may_be_sharp(loss)):
            return relative_gap <= 1e-3
        return super().is_safe_untried(relative_gap)


class Source(NamedTuple):
    """A way to get curvature, with its cost in passes. Below the objective `least_value` it is no use."""

    build: Callable[[Point], Preconditioner]
    cost: float
    is_exact: bool = False
    least_value: float = -inf


class Corrected(RiskStepper):
    """An earlier or approximate Hessian, corrected by BFGS updates from exact gradients.

    It moves on to the next source, and renews the last one, when that costs fewer passes than it saves.
    """

    def __init__(self, risk: Risk, sources: list[Source], settled: float = Stepper.settled) -> None:
        super().__init__(risk)
        self.sources, self.settled = sources, settled
        self.secants = Secants(30)
        self.gaps: list[float] = []

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        self.secants.learn(point)
        self.is_exact = False
        self.sources = [source for source in self.sources if not point.value < source.least_value]
        if self.gaps:
            step = self._solve(point.gradient)
            self.gaps.append(0.5 * float(step @ point.gradient))
        if not self.gaps or self._renewal_pays(target_gap):
            self.base = None  # Free the old factor before building the next.
            source = self.sources.pop(0) if len(self.sources) > 1 else self.sources[0]
            self.base, self.is_exact = source.build(point), source.is_exact
            self.secants.forget()
            step = self._solve(point.gradient)
            self.gaps = [0.5 * float(step @ point.gradient)]
        # Slow progress shows that the curvature is overstated somewhere, and so the gap understated.
        return step, self.gaps[-1] * (1 if self.is_exact else 1.5 / (1 - min(self._rate(), 0.95)))

    def is_safe_untried(self, relative_gap: float) -> bool:
        # A table that has a sample has no rare column, where a small gap could hide a long step.
        slowest = 0.2 if self.risk.loss.for_samples else 0.03  # A rounded corner's end is measured anyway.
        is_predictable = self._rate() < slowest and self.risk.design.sample is not None
        is_predictable &= not self.risk.loss.has_limited_range
        return (is_predictable and relative_gap <= 1e-3) or super().is_safe_untried(relative_gap)

    def _solve(self, gradient: Array) -> Array:
        assert self.base is not None
        return self.secants.solve(gradient, self.base.solve)

    def _rate(self) -> float:
        """The recent factor by which a step shrinks the gap."""
        recent = self.gaps[-4:]
        if len(recent) < 2 or min(recent) <= 0:
            return 0.9
        return (recent[-1] / recent[0]) ** (1 / (len(recent) - 1))

    def _renewal_pays(self, target_gap: float) -> bool:
        cost, gap, rate = self.sources[0].cost, self.gaps[-1], self._rate()
        if gap <= target_gap or len(self.gaps) <= cost / 3:
            return False
        passes_left = log(max(target_gap, 1e-300) / gap) / log(rate) if rate < 1 else inf
        return passes_left > cost + 4


class Conjugate(RiskStepper):
    """Conjugate gradients on products with the Hessian, which is never formed."""

    settled = 1e-14

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        def leeway(gap: float) -> float:
            """Solve only as finely as the quadratic model deserves, and no finer than the target needs."""
            share = 0.0 if point.curvature is None else (gap / max(abs(point.value), gap)) ** 0.5
            return min(max(share, 0.1 * target_gap / gap), 0.05)

        times = partial(self.risk.hessian_product, point.curvature)
        first_guess = uncorrelated(self.risk, point.curvature)
        step, gap = conjugate_gradients(times, first_guess.solve, point.gradient, leeway)
        return step, 1.5 * gap


def gram_is_cheap(design: Design) -> bool:
    """For least squares, beside the passes that a sample's would need. A pass down columns is the dearer."""
    return design.costs.gram <= (4 if design.storage.by_row else 6) * design.costs.sweep


def choose_stepper(risk: Risk, is_penalised: bool) -> Stepper:
    if risk.restraint is not None:
        return Modelled(risk)
    design, n_outputs = risk.design, risk.loss.n_outputs
    sweep, grams = risk.costs()
    exact = (grams + _factor_cost(risk, risk.size)) / sweep
    # Near a narrow corner the rows' own curvature is noisy, and a sample's at a wide one guides as well.
    is_guided = risk.loss.for_samples is not None and not design.is_partitioned and design.sample is not None
    if exact <= (1.2 if is_guided else design.cheap_hessian) or (
        risk.loss.is_quadratic and (design.has_plain_gram or (exact <= 8 and gram_is_cheap(design)))
    ):
        return Exact(risk)
    # With few rows to a term, residuals are so small that a rough step sends rows across a corner at random.
    is_tight = isinstance(risk.loss, Cornered) and design.storage.is_all_dense and 4 * risk.size > risk.n_rows
    if is_tight and exact <= 400 and hessian_fits(risk):
        return Exact(risk)
    # Without a penalty nothing bounds the condition number, so a Hessian is worth far more.
    limit = 60 if is_penalised else inf
    sources = [Source(lambda point: factorise(risk, point.curvature), exact, is_exact=True)]
    rows = risk if design.sample is None else risk.sampled(design.sample)

    def curvature(point: Point) -> Array | None:
        if rows is risk or point.curvature is None:
            return point.curvature
        if rows.loss is risk.loss and rows.design.spacing and not design.is_partitioned:
            return point.curvature[..., :: rows.design.spacing].copy()
        return rows.evaluate(point.coef).curvature

    if isinstance(rows, MultinomialRisk) and exact > 20:
        cost = (rows.design.costs.gram + n_outputs * _factor_cost(risk, design.n_terms)) / sweep
        if cost > limit or n_outputs * design.n_terms**2 > MOST_HESSIAN_TERMS**2:
            return Conjugate(risk)
        separable = Source(lambda point: Kronecker(rows, curvature(point)), cost + 6)
        last = sources if hessian_fits(risk) else []
        if last and isinstance(risk, MultinomialRisk) and risk.shrinks_every_slope:
            rough = (grams / 8 + _factor_cost(risk, risk.size) / 2) / sweep
            last = [Source(lambda point: by_contested_rows(risk, point.curvature), rough)]
            if rough < 100:  # A low loss means classes that lie apart.
                separable = separable._replace(least_value=0.3 * log(n_outputs + 1))
        return Corrected(risk, [separable, separable, *last], Conjugate.settled)
    if rows is not risk:
        cost = (rows.costs().gram + _factor_cost(risk, risk.size)) / sweep
        sources.insert(0, Source(lambda point: factorise(rows, curvature(point)), cost))
    if sources[0].cost > limit or not hessian_fits(risk):
        return Conjugate(risk)
    return Exact(risk) if risk.loss.is_quadratic and rows is risk else Corrected(risk, sources)


def _factor_cost(risk: Risk, size: int) -> float:
    eliminated = 0 if size <= 100 else eliminated_terms(risk)
    return (size - eliminated) ** 2 * (size + 2 * eliminated) / 80 + 3 * size**2
