"""Coordinate descent along a path of penalties, for any smooth loss.

Each step minimises a quadratic model on a working set, and one pass then gives the true gradient of every
term. That checks optimality over all of them, and shows which should join the set.
"""

from dataclasses import dataclass
from math import inf, isfinite, log

import numpy as np

from minrisk.data.by_column import largest_sizes, size_bounds
from minrisk.objective.objective import Point
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import Risk
from minrisk.solvers.column_descent import ColumnModel
from minrisk.solvers.local_models import FullGramModel, GramModel, GrowingGramModel, LocalModel
from minrisk.solvers.settings import MOST_GRAM_TERMS, Settings
from minrisk.solvers.solution import PathPoint

Array = np.ndarray
_MOST_STEPS = 300


def choose_model(risk: Risk, penalty: Penalty, random_state: Array) -> LocalModel:
    design, n_outputs = risk.design, risk.loss.n_outputs
    sweep, grams = risk.costs()
    cost, is_dense = grams / sweep, design.storage.is_all_dense
    is_tall = design.n_terms <= max(design.n_rows / 2, 100)
    if risk.size <= MOST_GRAM_TERMS and is_tall and (cost <= 100 or is_dense):
        return FullGramModel(risk, penalty, random_state, cost + risk.size**3 / 200 / design.costs.sweep)
    if is_dense and n_outputs == 1 and np.count_nonzero(penalty.lasso == 0) < MOST_GRAM_TERMS:
        return GrowingGramModel(risk, penalty, random_state, 3.0)
    return ColumnModel(risk, penalty, random_state)


@dataclass
class CoordinateSolver:
    """Call `solve` with falling penalties. `risk` has no penalty of its own."""

    risk: Risk
    penalty: Penalty
    start: Array
    settings: Settings

    def __post_init__(self) -> None:
        design = self.risk.design
        self.tol = self.settings.path_tol(design.n_rows * design.n_terms)
        self.model = choose_model(self.risk, self.penalty, self.settings.random_stream())
        self.point = self.model.evaluate(self.start)
        self.reach, self.reach_is_exact = size_bounds(design), np.ones(design.n_terms, dtype=bool)
        self.reach_is_exact[design.storage.dense_terms] = False
        self.size, self.solved = abs(self.point.value), [(0.0, self.start)]
        self.inverse_lasso = np.where(self.model.outside, 1 / np.maximum(self.penalty.lasso, 1e-300), 0.0)
        self.unpenalised = np.flatnonzero(self.model.outside & (self.penalty.lasso == 0))

    def _objective(self, point: Point, alpha: float) -> float:
        terms = np.flatnonzero(point.coef != 0)
        return point.value + self.penalty.value(alpha, terms, point.coef[terms])

    def solve(self, alpha: float, is_rough: bool = False) -> PathPoint:
        """A rough solution only has to be a good start for the next."""
        point, value = self._first_point(alpha)
        history, last_fall, best_fall, idle = self.settings.history(), inf, inf, 0
        history.record(point.coef, value)
        sweeps = (self.settings.coordinate and self.settings.coordinate.sweeps) or 0
        is_slow = converged = False
        while True:
            target = (max(self.tol, 1e-4) if is_rough else self.tol) * abs(value) + 1e-20 * self.size
            is_complete = self._prepare(point, alpha, is_slow)
            tolerance, self.model.sweeps = min(1e-3 * target, 2e-7 * abs(value)), int(sweeps)
            coef, fall = self.model.minimise(point, alpha, tolerance)
            if sweeps and fall <= max(target, 1e-13 * self.size):  # A few sweeps do not show how far is left.
                self.model.sweeps = 0
                coef, fall = self.model.minimise(point, alpha, tolerance)
            is_slow, last_fall = fall > 0.1 * last_fall, fall
            gap = fall * (1 if point.curvature is None or self.model.is_fresh else 5 if is_slow else 2)
            idle, best_fall = 0 if fall < 0.8 * best_fall else idle + 1, min(fall, best_fall)
            is_close = gap <= target and (is_rough or self._is_balanced(point, alpha))
            converged = is_complete and (is_close or (idle >= 5 and gap <= 1e-13 * self.size))
            if converged and self._is_safe_untried(point, coef, fall / (abs(value) or inf)):
                value -= fall
                break
            if history.is_over(self.settings.max_iter or _MOST_STEPS * (30 if sweeps else 1)):
                coef = point.coef
                break
            following = self._search_line(point, value, coef, fall, alpha)
            if following is not None:
                point, value = following
                history.record(point.coef, value)
            if following is None or converged:
                coef, converged = point.coef, converged or gap <= 1e-13 * self.size
                break
        if self.penalty.constraint is not None:
            coef = self.penalty.constraint.project(coef)
        self.point, self.solved = point, [*self.solved[-1:], (alpha, coef)]
        terms = np.flatnonzero(coef != 0)
        mean_loss = value - self.penalty.value(alpha, terms, coef[terms])
        return PathPoint(terms, coef[terms], mean_loss, gap, converged, history)

    def _first_point(self, alpha: float) -> tuple[Point, float]:
        """The last two solutions, carried on in a straight line."""
        known = self.point, self._objective(self.point, alpha)
        (earlier, before), (later, coef) = self.solved[0], self.solved[-1]
        if self.risk.loss.is_quadratic or not earlier > later > alpha > 0:
            return known
        terms = np.flatnonzero(coef != 0)
        reach = min(
            ((later - alpha) / (earlier - later) + log(later / alpha) / log(earlier / later)) / 2, 2.0
        )
        values = coef[terms] + reach * (coef[terms] - before[terms])
        if np.array_equal(values, self.point.coef[terms]):
            return known
        guess = np.zeros(len(coef))
        guess[terms] = np.where((values * coef[terms] < 0) & (self.penalty.lasso[terms] > 0), 0.0, values)
        guess[terms] = np.clip(guess[terms], *self.penalty.limits(terms))
        point = self.model.evaluate(guess)
        value = self._objective(point, alpha)
        return (point, value) if value < known[1] else known

    def _prepare(self, point: Point, alpha: float, is_slow: bool) -> bool:
        """Extend the working set. Returns whether it has every term that fails the optimality check."""
        model, is_complete = self.model, True
        wanted = model.terms[:0]
        if not isinstance(model, FullGramModel):
            urgency = self.penalty.pulls(point.gradient, 0.0) * self.inverse_lasso
            wanted = np.flatnonzero(urgency > 0.9 * alpha)
            wanted = wanted[model.outside[wanted] & (point.coef[wanted] == 0)]
            # Correlated terms all fail until one of them is in, so they come a few at a time.
            room = max(len(model.terms), 100) * (4 if isinstance(model, ColumnModel) else 1)
            if len(wanted) > room:
                wanted = wanted[np.argpartition(-urgency[wanted], room)]
                wanted, is_complete = wanted[:room], urgency[wanted[room]] <= alpha
            if not len(model.terms):
                needed = np.union1d(self.unpenalised, np.flatnonzero(point.coef))
                wanted = np.union1d(wanted, needed[model.outside[needed]])
        if isinstance(model, GramModel) and len(model.terms) + len(wanted) > MOST_GRAM_TERMS:
            self.model = ColumnModel(self.risk, self.penalty, model.random_state)
            wanted = np.union1d(model.terms, wanted)
        self.model.prepare(point, wanted, is_slow)
        return is_complete

    def _is_balanced(self, point: Point, alpha: float) -> bool:
        """Whether no slope is far beyond its threshold. One outlier's curvature can make a gap look small."""
        terms = self.model.terms[self.penalty.lasso[self.model.terms] * alpha > 0]
        slopes = point.gradient[terms] + alpha * self.penalty.ridge[terms] * point.coef[terms]
        if self.penalty.constraint is not None:
            slopes *= point.coef[terms] != np.where(slopes > 0, *self.penalty.limits(terms))
        return bool(
            np.all(np.abs(slopes) <= (1.01 + 100 * self.tol**0.5) * alpha * self.penalty.lasso[terms])
        )

    def _search_line(
        self, point: Point, value: float, coef: Array, fall: float, alpha: float
    ) -> tuple[Point, float] | None:
        noise, length = 1e-13 * (abs(value) + self.size), 1.0
        while length > 1e-20 and isfinite(fall):
            trial = self.model.evaluate(coef if length == 1 else point.coef + length * (coef - point.coef))
            trial_value = self._objective(trial, alpha)
            if trial_value <= value - 1e-4 * length * fall + noise:
                return trial, trial_value
            length *= 0.5 if isfinite(trial_value) and length > 0.1 else 0.1
        return None

    def _is_safe_untried(self, point: Point, coef: Array, relative_fall: float) -> bool:
        """Whether the model can be trusted on this last step: no term moves any row's score by much."""
        if self.risk.loss.has_limited_range:
            return False
        if point.curvature is None or relative_fall * self.risk.design.n_rows <= 0.1:
            return True
        moved = np.flatnonzero(coef != point.coef)
        steps, terms = np.abs(coef[moved] - point.coef[moved]), moved % len(self.reach)
        rough = np.unique(terms[(steps * self.reach[terms] > 1) & ~self.reach_is_exact[terms]])
        if len(rough):
            self.reach[rough] = largest_sizes(self.risk.design.storage, rough)
            self.reach_is_exact[rough] = True
        return bool(np.all(steps * self.reach[terms] <= 1))
