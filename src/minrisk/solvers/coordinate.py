"""Coordinate descent along a path of penalties, for any smooth loss.

Each step minimises a quadratic model on a working set, and one pass then gives the true gradient of every
term. That checks optimality over all of them, and shows which should join the set.
"""

from dataclasses import dataclass

import numpy as np

from minrisk.data.by_column import largest_sizes, size_bounds
from minrisk.data.design import ExpandedDesign
from minrisk.objective.objective import Point
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import Risk
from minrisk.runtime.caching import cached_property
from minrisk.runtime.compiler import frozen
from minrisk.solvers.active_factor import ActiveFactor
from minrisk.solvers.column_descent import ColumnModel
from minrisk.solvers.history import History
from minrisk.solvers.local_models import FullGramModel, GramModel, GrowingGramModel, LocalModel
from minrisk.solvers.proximal import Rules, Trail, settle
from minrisk.solvers.settings import MOST_GRAM_TERMS, Settings
from minrisk.solvers.solution import PathPoint

Array = np.ndarray
_MOST_STEPS = 300
_MOST_COMPILED_PRODUCTS = 2**21  # In a Hessian. Beyond that BLAS, and reusing one, gain more than calls cost.


def choose_model(risk: Risk, penalty: Penalty, settings: Settings) -> LocalModel:
    design, n_outputs, random_state = risk.design, risk.loss.n_outputs, settings.random_stream()
    sweep, grams = risk.costs()
    cost, is_dense = grams / sweep, design.storage.is_all_dense
    is_tall = design.n_terms <= max(design.n_rows / 2, 100)
    # Where all of X'X pays, least squares is solved from its sums and does not come here unasked.
    is_screened = is_dense and risk.loss.is_quadratic and settings.coordinate is None and penalty.lasso.any()
    if risk.size <= MOST_GRAM_TERMS and is_tall and (cost <= 100 or is_dense) and not is_screened:
        return FullGramModel(risk, penalty, random_state, cost + risk.size**3 / 200 / design.costs.sweep)
    if is_dense and n_outputs == 1 and np.count_nonzero(penalty.lasso == 0) < MOST_GRAM_TERMS:
        return GrowingGramModel(risk, penalty, random_state, 3.0)
    return ColumnModel(risk, penalty, random_state)


@dataclass
class CoordinateSolver:
    """Call `solve` with falling penalties. `risk` has no penalty of its own. It is a ground for `settle`."""

    risk: Risk
    penalty: Penalty
    start: Array
    settings: Settings

    def __post_init__(self) -> None:
        design, loss, settings, penalty = self.risk.design, self.risk.loss, self.settings, self.penalty
        self.tol = settings.path_tol(design.n_rows * design.n_terms)
        self.model = choose_model(self.risk, penalty, settings)
        self.trail = Trail(self.model.evaluate(self.start), 0.0, self.start, 0.0, self.start)
        limits = np.where(penalty.held, 0.0, penalty.limits(np.arange(self.risk.size)))
        self.weights = np.array([penalty.lasso, penalty.ridge, penalty.prior, *limits])
        sweeps = int((settings.coordinate and settings.coordinate.sweeps) or 0)
        most_steps = min(int(settings.max_iter or _MOST_STEPS * (30 if sweeps else 1)), 2**62)
        size, kind = abs(float(self.point.value)), (bool(loss.is_quadratic), bool(loss.has_limited_range))
        self.rules = Rules(float(self.tol), size, most_steps, sweeps, design.n_rows, *kind)
        self.inverse_lasso = np.where(self.model.outside, 1 / np.maximum(penalty.lasso, 1e-300), 0.0)
        self.unpenalised = np.flatnonzero(self.model.outside & (penalty.lasso == 0))

    @property
    def point(self) -> Point:
        return self.trail.point

    def solve(self, alpha: float, is_rough: bool = False) -> PathPoint:
        self.history = self.settings.history()
        self.trail, *outcome = settle(self, self.weights, self.rules, self.trail, alpha, is_rough)
        coef = self.trail.coef
        if self.penalty.constraint is not None:
            coef = self.penalty.constraint.project(coef)
        terms = np.flatnonzero(coef != 0)
        return PathPoint(terms, coef[terms], outcome[0], outcome[1], outcome[2], self.history)

    def solve_each(self, alphas: list[float], are_rough: list[bool]) -> list[PathPoint]:
        """For enough penalties to be worth compiling. On a small table, histories hold only values."""
        design, loss, size = self.risk.design, self.risk.loss, self.risk.size
        is_plain = loss.formula is not None and not (loss.is_quadratic or self.settings.watch)
        is_small = isinstance(design, ExpandedDesign) and design.n_rows * size**2 <= _MOST_COMPILED_PRODUCTS
        if not (is_plain and is_small and alphas):
            return list(map(self.solve, alphas, are_rough))
        from minrisk.solvers.expanded_ground import settle_along

        assert isinstance(design, ExpandedDesign)
        rows = (
            design.matrix,
            design.y,
            design.shares,
            np.empty(0) if design.offset is None else design.offset,
        )
        space = (self.model.random_state, np.empty((size, size)), ActiveFactor.empty(size))
        parts = (loss.formula, *map(frozen, rows), self.weights, *space)
        coefs, outcomes = np.empty((len(alphas), size)), np.empty((len(alphas), 4))
        self.trail, values = settle_along(
            parts, self.rules, self.trail, np.array(alphas), np.array(are_rough), coefs, outcomes
        )
        ends = outcomes[:, 3].astype(np.intp).tolist()
        return [
            PathPoint(slice(None), coef, mean_loss, gap, converged > 0, History(values[first:last]))
            for coef, (mean_loss, gap, converged, _), first, last in zip(
                coefs, outcomes.tolist(), [0, *ends], ends
            )
        ]

    def evaluate(self, coef: Array) -> Point:
        return self.model.evaluate(coef)

    def record(self, coef: Array, value: float) -> bool:
        """Returns whether to stop."""
        self.history.record(coef, value)
        return self.history.was_stopped

    def minimise(self, point: Point, alpha: float, tolerance: float, sweeps: int) -> tuple[Array, float]:
        self.model.sweeps = sweeps
        return self.model.minimise(point, alpha, tolerance)

    def prepare(self, point: Point, alpha: float, is_slow: bool) -> tuple[bool, bool]:
        """Extend the working set. Returns whether it has every term that fails the optimality check, and
        whether the model's curvature is that of this very point.
        """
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
        return is_complete, self.model.is_fresh

    @cached_property
    def _reach(self) -> tuple[Array, Array]:
        """A bound on each term's size in any row, and which of the bounds could be closer."""
        design = self.risk.design
        return size_bounds(design), np.isin(np.arange(design.n_terms), design.storage.dense_terms)

    def moves_little(self, before: Array, after: Array) -> bool:
        """Whether no term moves any row's score by more than 1."""
        (reach, is_rough), moved = self._reach, np.flatnonzero(after != before)
        steps, terms = np.abs(after[moved] - before[moved]), moved % len(reach)
        rough = np.unique(terms[(steps * reach[terms] > 1) & is_rough[terms]])
        if len(rough):
            reach[rough], is_rough[rough] = largest_sizes(self.risk.design.storage, rough), False
        return bool(np.all(steps * reach[terms] <= 1))
