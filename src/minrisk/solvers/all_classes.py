"""Least squares of each class against the rest. The classes share one Hessian, and their passes."""

from typing import Any

import numpy as np

from minrisk.objective.objective import Point
from minrisk.objective.risk import Risk
from minrisk.runtime.threads import parallel_map, split_evenly
from minrisk.solvers.factors import factorise
from minrisk.solvers.history import History
from minrisk.solvers.newton import take_steps
from minrisk.solvers.row_newton import RowRisk, inverse_ridge
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Exact

Array = np.ndarray
_MOST_GROUPED = 12  # Classes that share a pass over a sparse table. More would crowd the cache.


class _SquaredSigns:
    """Summed over the classes, whose targets are 1 for a row's own and -1 for the others."""

    is_quadratic, formula = True, None

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        residuals = eta + 1.0
        residuals[y, np.arange(len(y))] -= 2.0
        return 0.5 * np.einsum("ki,ki->i", residuals, residuals), residuals, 1.0

    def bend(self, curvature: Array, move: Array) -> Array:
        return move


class _AllClasses(Risk):
    """One class's risk, with a row of coefficients for each."""

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(-1, self.design.n_terms)

    def pull(self, coef: Array) -> Array:
        return (self.shaped(coef) * self.ridge).ravel()

    def evaluate(self, coef: Array) -> Point:
        return self.penalised(coef, *self.design.evaluate(_SquaredSigns(), self.shaped(coef)))


class _SharedFactor(Exact):
    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        self.factor = self.factor or factorise(self.risk, None)
        step = np.concatenate([self.factor.solve(row) for row in self.risk.shaped(point.gradient)])
        return step, 0.5 * float(step.dot(point.gradient))


def fit_all_classes(one: Risk, n_classes: int, settings: Settings) -> tuple[Solution, float]:
    """The solution and its mean loss. The design's targets are class numbers, and the loss is one class's."""
    risk = _AllClasses(one.design, one.loss, one.ridge, one.held)
    point = risk.evaluate(np.zeros(n_classes * one.size))
    limits = settings.tol, settings.max_iter
    found = take_steps(risk, _SharedFactor(risk), point, point.value, *limits, History())
    return found, found.value - risk.penalty(found.coef)


def fit_classes_on_rows(one: Risk, n_classes: int, settings: Settings) -> tuple[Solution, float]:
    """The same for a table that `suits_rows`, and has no dense columns."""
    design, inverse = one.design, inverse_ridge(one.ridge, one.held)
    coef = np.zeros((n_classes, one.size))

    def fit(classes: slice) -> Solution:
        signs = np.where(design.y == np.r_[classes][:, None], 1.0, -1.0)
        coef[classes, 0] = signs.dot(design.row_shares()) if inverse[0] else 0.0
        risk = RowRisk(design.with_targets(signs), one.loss, inverse, coef[classes])
        found = risk.minimum(settings.tol, settings.max_iter)
        coef[classes] = found.coef
        return found._replace(coef=coef[classes])

    parts = parallel_map(fit, split_evenly(n_classes, -(-n_classes // (2 * _MOST_GROUPED)) * 2))
    _, values, gaps, converged, histories, *_ = zip(*parts)
    found = Solution(
        coef.ravel(), sum(values), sum(gaps), all(converged), History.total(list(histories)), None
    )
    return found, found.value - 0.5 * float(np.einsum("kj,kj->j", coef, coef) @ one.ridge)
