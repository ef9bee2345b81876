"""Quantiles and the hinge, on tables of any size: Newton's method on a corner that narrows.

The slopes at each rounded minimum bound the true minimum from below. Once few rows are near the corner, the
interior point method solves for those alone (after Portnoy and Koenker), and the others are checked.
"""

from dataclasses import replace

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.risk import Risk
from minrisk.solvers.interior import Rest, interior_point
from minrisk.solvers.multipliers import move_corners
from minrisk.solvers.newton import first_point, newton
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
    """`coef` is the last iterate. Once it has been `_reach`ed, its residuals and subgradient are known."""

    residuals: Array
    gradient: Array

    def __init__(self, risk: Risk, start: Array | None, settings: Settings) -> None:
        assert isinstance(risk.loss, Cornered)
        self.risk, self.loss, self.design, self.settings = risk, risk.loss, risk.design, settings
        self.history, self.reporter = settings.history(), risk.loss.reporting_residuals()
        self.is_warm, self.lower = start is not None, 0.0
        self.tol = _EXACT if settings.tol is None else max(settings.tol, _EXACT / 10)
        self.coef = (
            risk.on(self.design.sample or self.design).start() if start is None else risk.inside(start)
        )
        self.size = self.value = risk.value(self.coef)
        self.history.record(self.coef, self.value)

    def _measure(self, coef: Array) -> None:
        value, self.gradient, residuals = self.design.evaluate(self.reporter, coef)
        assert residuals is not None
        self.coef, self.value, self.residuals = coef, value + self.risk.penalty(coef), residuals

    def _reach(self, coef: Array) -> bool:
        """Record an iterate, and return whether to stop."""
        self._measure(coef)
        self.history.record(coef, self.value)
        return self._is_over()

    def _is_over(self) -> bool:
        return self.history.is_over(self.settings.max_iter or 10 * _MOST_STAGES)

    def _is_close(self) -> bool:
        return self.value - self.lower <= self.tol * self.value + 1e-14 * self.size

    def _enough_rows(self, n_terms: int) -> int:
        """As many as should hold all that may yet change sides."""
        return max(12 * n_terms, int(np.sqrt(self.design.n_rows * n_terms)), 500)

    def solve(self) -> Solution:
        if self.value == 0:  # No loss is below zero.
            return Solution(self.coef, 0.0, 0.0, True, self.history, None)
        n_rows, n_terms = self.design.n_rows, len(self._working_terms(None))
        if n_terms <= _MOST_TERMS and n_rows > 3 * self._enough_rows(n_terms):
            self._narrow(self._enough_rows(n_terms) / n_rows)
        else:
            self._measure(self.coef)
        if not (self._is_over() or (self.settings.tol and self._is_close()) or self._finish()):
            return move_corners(self.risk, self.coef, self.settings, self.history)
        gap = max(self.value - self.lower, 0.0)
        return Solution(self.coef, self.value, gap, self._is_close(), self.history, None)

    def _narrow(self, last_share: float) -> None:
        """In stages, whose corner holds a falling share of the rows. The first are on a sample, if there is one."""
        risk, rows, span = self.risk, self.design.sample or self.design, self.loss.high - self.loss.low
        wide_share = float(np.clip(30 * min(risk.size, 200) / rows.n_rows, last_share, 0.5))
        residuals, share = rows.products(self.coef, rows.offset) - rows.y, 0.9
        for _ in range(0 if self.is_warm else _MOST_STAGES):
            reach = _reach_of(residuals, share)
            wide = risk.on(rows).under(self.loss.rounded(reach))
            self.coef = newton(
                wide, risk.ridge is not None, self.coef, min(risk.size / rows.n_rows, 0.01), 30
            ).coef
            residuals = rows.products(self.coef, rows.offset) - rows.y
            if (
                _reach_of(residuals, share) > 0.4 * reach
            ):  # Otherwise the fit has moved on, and the corner was too wide.
                if share <= 4 * wide_share:
                    break
                share = max(share / 8, 2 * wide_share)
        for_samples, share = self.loss.rounded(_reach_of(residuals, max(wide_share, 0.2))), wide_share
        for _ in range(_MOST_STAGES):
            # What the rounding leaves uncertain is about share * reach * span / 12.
            loose = np.sqrt(
                4 * self.tol * min(self.value, self.size / 2) * share / span / _reach_of(residuals, share)
            )
            share = max(share / 30, min(loose, share / 2), last_share)
            rounded = self.loss.rounded(reach := _reach_of(residuals, share), for_samples)
            tol = min(share * reach * span / 100 / (self.value or 1.0), 0.01)
            found = newton(risk.under(rounded), risk.ridge is not None, self.coef, tol, 30)
            if self._reach(found.coef):
                return
            if found.converged and self.settings.tol:
                self.lower = max(self.lower, self.value - self._duality_gap(rounded, reach, found.gap))
            residuals = self.residuals
            if self._is_close() or (share <= last_share and _reach_of(residuals, share) > 0.3 * reach):
                return

    def _duality_gap(self, rounded: Cornered, reach: float, rounded_gap: float) -> float:
        """From the rounded loss's slopes, with an allowance for the Newton step that would balance them."""
        rows = np.flatnonzero(
            np.abs(self.residuals) <= reach + self.loss.width * (self.loss.high - self.loss.low)
        )
        y, residuals, weights = self.design.y[rows], self.residuals[rows], self.design.weights
        shares = (np.ones(len(rows)) if weights is None else weights[rows]) / self.design.total_weight
        slopes = rounded.terms(y, y + residuals)[1]
        gap = shares.dot(
            self.loss.value(y, y + residuals) - slopes * (residuals - 0.5 * self.loss.width * slopes)
        )
        return float(gap + np.sqrt(2 * rounded_gap * shares.dot(residuals * residuals) / rounded.width))

    def _working_terms(self, gradient: Array | None) -> Array:
        """Under a lasso on many terms, those that are not zero and the keenest of the others."""
        risk, restraint = self.risk, self.risk.restraint
        if restraint is None or risk.size <= 100 or not restraint.lasso.any():
            return np.arange(risk.size)
        if gradient is None:
            residuals = self.design.products(self.coef, self.design.offset) - self.design.y
            gradient = (
                risk.under(self.loss.rounded(0.05 * typical_size(residuals))).evaluate(self.coef).gradient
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
        """Solve for the near rows and the working terms, and add any that prove to matter. False if too many."""
        design, risk, terms = self.design, self.risk, self._working_terms(None)
        start, residuals, gradient, loss = (
            self.coef,
            self.residuals,
            self.gradient,
            self.value - risk.penalty(self.coef),
        )
        distances = (
            np.abs(residuals) - self.loss.width * self.loss.high
        )  # From where the loss is not straight.
        count, is_near = self._enough_rows(len(terms)), distances <= 0
        while len(terms) <= _MOST_TERMS:
            is_near |= 3 * count >= design.n_rows or distances <= np.partition(distances, count)[count]
            rows = np.flatnonzero(is_near)
            coef, lower, pulls = self._solve_part(start, loss, gradient, residuals, rows, terms)
            if self._reach(coef):
                self.lower = max(self.lower, lower if len(terms) == risk.size else 0.0)
                return True
            crossed = ~is_near & (self.residuals * np.sign(residuals) < self.loss.width * self.loss.high)
            wanted = (
                terms[:0]
                if pulls is None
                else np.setdiff1d(np.flatnonzero(self._keenness(pulls) > 1 + 1e-7), terms)
            )
            if not len(wanted):
                self.lower = max(self.lower, lower)
                if not crossed.any() or (self.settings.tol and self._is_close()):
                    return True
            if np.count_nonzero(crossed) > count:  # The rows were too few to say anything.
                count *= 2
                continue
            is_near |= crossed
            if len(wanted):
                terms = np.union1d(terms, np.union1d(self._working_terms(pulls), wanted[:1]))
                count = max(count, self._enough_rows(len(terms)))
        return False

    def _solve_part(
        self, start: Array, loss: float, gradient: Array, residuals: Array, rows: Array, terms: Array
    ) -> tuple[Array, float, Array | None]:
        """The minimum if the other rows keep their slopes at `start`, where all rows have this loss and gradient.

        Also gives a bound below its value and, if some terms are left out, the gradient that judges them.
        """
        design, risk = self.design, self.risk
        is_whole, has_all_terms = len(rows) == design.n_rows, len(terms) == risk.size
        near = design if is_whole else design.take(rows)
        scale, rest, others = design.total_weight / near.total_weight, None, np.zeros(risk.size)
        if not is_whole:
            values, slopes, _ = self.loss.terms(near.y, near.y + residuals[rows])
            others = scale * gradient - near.mean_products(slopes)
            rest = Rest(others[terms], scale * loss - near.mean_of(values) - others.dot(start))
        restraint = None if risk.restraint is None else risk.restraint.on(terms)
        restraint = restraint and replace(restraint, lasso=scale * restraint.lasso)
        ridge, held = None if risk.ridge is None else scale * risk.ridge[terms], risk.held
        part = near if has_all_terms else with_terms(near, terms[1:])
        reduced = Risk(part, self.loss, ridge, None if held is None else held[terms], restraint)
        vertex = interior_point(
            reduced, start[terms], rest, self._reach if is_whole and has_all_terms else None
        )
        coef, pulls = np.zeros(risk.size), None
        coef[terms] = vertex.coef
        if not has_all_terms:
            pulls = (near.mean_products(vertex.slopes) + vertex.rest_slope * others) / scale
            pulls += 0.0 if risk.ridge is None else risk.pull(coef)
        return coef, (vertex.value - vertex.gap) / scale, pulls


def _reach_of(residuals: Array, share: float) -> float:
    """How far from the corner that share of the rows reaches, ties aside."""
    sizes = np.abs(residuals[:: int(len(residuals) * share) // 200 + 1])
    sizes = sizes[sizes > 0]
    place = int(share * len(sizes))
    return float(np.partition(sizes, place)[place]) if len(sizes) else typical_size(residuals)
