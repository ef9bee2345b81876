"""Quantiles and the hinge, on tables of any size: Newton's method on a corner that narrows.

A rounded corner is never above the sharp one, so each rounded minimum bounds the true one from below. Once few
rows are near the corner, the interior point method solves for those alone (after Portnoy and Koenker), and
the others are checked.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.data.design import make_design
from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.risk import Risk
from minrisk.solvers.history import History
from minrisk.solvers.interior import Rest, interior_point
from minrisk.solvers.newton import first_point, newton
from minrisk.solvers.multipliers import move_corners
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution

Array = np.ndarray
_MOST_TERMS = 2500  # For the interior point method.
_EXACT = 1e-11
_MOST_STAGES = 200


def minimise_cornered(risk: Risk, start: Array | None, settings: Settings) -> Solution:
    if isinstance(risk.loss, Cornered):
        return _Narrowing(risk, start, settings).solve()
    history, (point, _) = settings.history(), first_point(risk, start)
    history.record(point.coef, point.value)
    return move_corners(risk, point.coef, settings, history)


class _Narrowing:
    def __init__(self, risk: Risk, start: Array | None, settings: Settings) -> None:
        assert isinstance(risk.loss, Cornered)
        self.risk, self.loss, self.design, self.settings = risk, risk.loss, risk.design, settings
        self.history: History = settings.history()
        self.is_warm, self.lower, self.value = start is not None, 0.0, inf
        self.tol = _EXACT if settings.tol is None else max(settings.tol, _EXACT / 10)
        if start is None:  # Only an exact intercept needs all rows.
            start = risk.on(self.design.sample or self.design).start()
        self._reach(risk.inside(start))
        self.size = self.value

    def _reach(self, coef: Array) -> bool:
        """Record an iterate, and return whether to stop."""
        self.residuals = self.design.products(coef, self.design.offset)
        value = self.design.mean_of(self.loss.value(self.design.y, self.residuals)) + self.risk.penalty(coef)
        self.residuals -= self.design.y
        self.coef, self.value = coef, value
        self.history.record(coef, value)
        return self._is_over()

    def _is_over(self) -> bool:
        return self.history.is_over(self.settings.max_iter or 10 * _MOST_STAGES)

    def _is_close(self) -> bool:
        return self.value - self.lower <= self.tol * self.value + 1e-14 * self.size

    def _enough_rows(self, n_terms: int) -> int:
        """As many as should hold all that may yet change sides."""
        return max(12 * n_terms, int(1.2 * np.sqrt(self.design.n_rows * n_terms)), 500)

    def solve(self) -> Solution:
        n_rows, n_terms = self.design.n_rows, len(self._working_terms(None))
        if n_terms <= _MOST_TERMS and n_rows > 3 * self._enough_rows(n_terms):
            self._narrow(self._enough_rows(n_terms) / n_rows)
        if not (self._is_over() or (self.settings.tol and self._is_close()) or self._finish()):
            return move_corners(self.risk, self.coef, self.settings, self.history)
        gap = max(self.value - self.lower, 0.0)
        return Solution(self.coef, self.value, gap, self._is_close(), self.history, None)

    def _narrow(self, last_share: float) -> None:
        """In stages whose corner holds a falling share of the rows. The last is half that of the near rows."""
        share = min(8 * last_share, 0.5) if self.is_warm else 0.8
        for _ in range(_MOST_STAGES):
            spread = self._spread(share)
            reach = 2 * spread if self.loss.low * self.loss.high else spread
            rounding = (
                share * reach * (self.loss.high - self.loss.low) / 24
            )  # About what it takes off the loss.
            rounded, tol = self.risk.under(self.loss.rounded(reach)), min(0.03 * rounding / self.value, 0.01)
            found = newton(rounded, rounded.ridge is not None, self.coef, tol, 30)
            if found.converged:
                self.lower = max(self.lower, found.value - found.gap)
            if self._reach(found.coef) or (self.settings.tol and self._is_close()):
                return
            if (
                self._spread(share) > 0.4 * spread
            ):  # Otherwise the fit has moved on, and the corner was too wide.
                if share <= last_share:
                    return
                share = max(share / 5, last_share / 2)

    def _spread(self, share: float) -> float:
        """How far from the corner that share of the rows reaches, ties aside."""
        sizes = np.abs(self.residuals[:: int(len(self.residuals) * share) // 200 + 1])
        sizes = sizes[sizes > 0]
        return float(np.quantile(sizes, share)) if len(sizes) else typical_size(self.residuals)

    def _working_terms(self, gradient: Array | None) -> Array:
        """Under a lasso on many terms, those that are not zero and the keenest of the others."""
        risk, restraint = self.risk, self.risk.restraint
        if restraint is None or risk.size <= 100 or not restraint.lasso.any():
            return np.arange(risk.size)
        if gradient is None:
            gradient = (
                risk.under(self.loss.rounded(0.1 * typical_size(self.residuals))).evaluate(self.coef).gradient
            )
        is_in = (self.coef != 0) | (restraint.lasso == 0)
        if risk.held is not None:
            is_in[1:] &= ~risk.held[1:]
        keenness = np.where(is_in, 0.0, self._keenness(gradient))
        keenest = np.argsort(-keenness)[: max(np.count_nonzero(is_in) // 2, 50)]
        return np.union1d(np.flatnonzero(is_in), keenest[keenness[keenest] > 0.7])

    def _keenness(self, gradient: Array) -> Array:
        """Above 1 for a term at zero that should not be."""
        restraint = self.risk.restraint
        assert restraint is not None
        multiplier = 0.0
        if restraint.shape in ("simplex", "diamond"):
            step = 1e-6 * restraint.limit / (np.abs(gradient).max() or 1.0)
            multiplier = restraint.nearest(self.coef - step * gradient, np.full(len(gradient), step))[1]
        if restraint.shape == "simplex":
            gradient, multiplier = gradient + multiplier, 0.0
        pull = np.where(
            np.where(gradient < 0, restraint.upper > 0, restraint.lower < 0), np.abs(gradient), 0.0
        )
        if self.risk.held is not None:
            pull[self.risk.held] = 0.0
        return np.divide(
            pull, restraint.lasso + multiplier, out=np.zeros(len(pull)), where=restraint.lasso > 0
        )

    def _finish(self) -> bool:
        """Solve for the near rows and the working terms, and add those that prove to matter. False if too many."""
        design, risk, terms = self.design, self.risk, self._working_terms(None)
        low, high = self.loss.slope_range(design.y)
        start, residuals, is_near = self.coef, self.residuals, np.zeros(design.n_rows, dtype=bool)
        count = self._enough_rows(len(terms))
        while len(terms) <= _MOST_TERMS:
            # How far a row is from the part of the loss that is not straight.
            distances = np.maximum(residuals - self.loss.width * high, self.loss.width * low - residuals)
            is_near |= distances <= (
                inf if 3 * count >= design.n_rows else max(np.partition(distances, count)[count], 0)
            )
            slopes = np.where(is_near, 0.0, np.where(residuals > 0, high, low))
            coef, lower = self._solve_part(start, np.flatnonzero(is_near), terms, slopes)
            if self._reach(coef):
                self.lower = max(self.lower, lower if len(terms) == risk.size else 0.0)
                return True
            crossed = ~is_near & ((self.residuals - self.loss.width * slopes) * residuals < 0)
            wanted = terms[:0]
            if len(terms) < risk.size:
                gradient = design.mean_products(slopes) + (0.0 if risk.ridge is None else risk.pull(coef))
                wanted = np.setdiff1d(np.flatnonzero(self._keenness(gradient) > 1 + 1e-7), terms)
            if not len(wanted):
                self.lower = max(self.lower, lower)
                if not crossed.any() or (self.settings.tol and self._is_close()):
                    return True
            if np.count_nonzero(crossed) > count:  # The rows were too few to say anything.
                count *= 2
                continue
            is_near |= crossed
            if len(wanted):
                terms = np.union1d(terms, np.union1d(self._working_terms(gradient), wanted[:1]))
                count = max(count, self._enough_rows(len(terms)))
        return False

    def _solve_part(self, start: Array, rows: Array, terms: Array, slopes: Array) -> tuple[Array, float]:
        """The minimum if the other rows keep their `slopes`, and a bound below its value. Fills in the rest."""
        design, risk, width = self.design, self.risk, self.loss.width
        is_whole = len(rows) == design.n_rows
        part = design if is_whole else design.take(rows)
        part = part if len(terms) == risk.size else with_terms(part, terms[1:])
        scale, rest = design.total_weight / part.total_weight, None
        if not is_whole:
            targets = design.y if design.offset is None else design.y - design.offset
            constant = -design.mean_of(slopes * (targets + 0.5 * width * slopes))
            rest = Rest(scale * design.mean_products(slopes)[terms], scale * constant)
        restraint = None if risk.restraint is None else risk.restraint.on(terms)
        if restraint is not None:
            restraint.lasso[:] *= scale
        ridge, held = None if risk.ridge is None else scale * risk.ridge[terms], risk.held
        reduced = Risk(part, self.loss, ridge, None if held is None else held[terms], restraint)
        on_step: Callable[[Array], bool] | None = (
            self._reach if is_whole and len(terms) == risk.size else None
        )
        vertex, coef = interior_point(reduced, start[terms], rest, on_step), np.zeros(risk.size)
        slopes *= vertex.rest_slope
        coef[terms], slopes[rows] = vertex.coef, vertex.slopes
        return coef, (vertex.value - vertex.gap) / scale
