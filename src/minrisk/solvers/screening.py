"""Solving exactly for the rows near a corner (after Portnoy and Koenker), and for the terms that matter.

The other rows are taken to stay on their side, and the other terms at zero. Both are then checked.
"""

from dataclasses import replace

import numpy as np

from minrisk.data.by_column import rough_leverages, with_terms
from minrisk.data.design import Design
from minrisk.data.lazy import sampled
from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.risk import Risk
from minrisk.runtime.caching import cached_property
from minrisk.solvers.corner_set import Rest
from minrisk.solvers.interior import interior_point
from minrisk.solvers.progress import Progress

Array = np.ndarray
MOST_TERMS = 2500  # For the interior point method.


def enough_rows(n_rows: int, n_terms: int) -> int:
    """As many as should hold all that may yet change sides."""
    return max(12 * n_terms, int(np.sqrt(n_rows * n_terms)), 500)


def working_terms(risk: Risk, coef: Array, gradient: Array | None = None) -> Array:
    """Under a lasso on many terms, those that are not zero and the keenest of the others. Otherwise all."""
    design, restraint = risk.design, risk.restraint
    if restraint is None or risk.size <= 100 or not restraint.lasso.any():
        return np.arange(risk.size)
    if gradient is None:
        assert isinstance(risk.loss, Cornered)
        reach = 0.05 * typical_size(design.products(coef, design.offset) - design.y)
        gradient = risk.under(risk.loss.rounded(reach)).evaluate(coef).gradient
    is_in = (coef != 0) | (restraint.lasso == 0)
    if risk.held is not None:
        is_in[1:] &= ~risk.held[1:]
    keenness = np.where(is_in, 0.0, _keenness(risk, coef, gradient))
    keenest = np.argsort(-keenness)[: max(np.count_nonzero(is_in), 50)]
    return np.union1d(np.flatnonzero(is_in), keenest[keenness[keenest] > 0.7])


def _keenness(risk: Risk, coef: Array, gradient: Array) -> Array:
    """Above 1 for a term at zero that should not be."""
    restraint, multiplier = risk.restraint, 0.0
    assert restraint is not None
    if restraint.shape in ("simplex", "diamond"):
        step = 1e-6 * restraint.limit / (np.abs(gradient).max() or 1.0)
        multiplier = restraint.nearest(coef - step * gradient, np.full(len(gradient), step))[1]
    if restraint.shape == "simplex":
        gradient, multiplier = gradient + multiplier, 0.0
    pulls = np.abs(gradient) * restraint.may_descend(0.0, gradient)
    can_enter = restraint.lasso > 0 if risk.held is None else (restraint.lasso > 0) & ~risk.held
    return np.divide(pulls, restraint.lasso + multiplier, out=np.zeros(len(pulls)), where=can_enter)


class Screening:
    """About the progress's last iterate. Rows within `reach` of the corner there count as near."""

    def __init__(self, progress: Progress, reach: float, is_warm: bool) -> None:
        self.progress, self.risk, self.loss = progress, progress.risk, progress.loss
        self.design, self.is_warm = progress.design, is_warm and not reach
        self.start, self.residuals, self.gradient = progress.coef, progress.residuals, progress.gradient
        self.mean_loss = progress.value - self.risk.penalty(self.start)
        self.straight_from = self.loss.width * self.loss.high
        self.is_near = np.abs(self.residuals) <= reach + self.straight_from

    @cached_property
    def distances(self) -> Array:
        """A rare level's rows move further."""
        return (np.abs(self.residuals) - self.straight_from) / np.sqrt(rough_leverages(self.design))

    def _crossed(self) -> Array:
        """The rows that were left out, and are no longer on their side."""
        if not self.design.is_partitioned and self.is_near.all():
            return ~self.is_near
        sides = self.progress.residuals * np.sign(self.residuals)
        return ~self.is_near & (sides < self.straight_from - 1e-12 * typical_size(self.residuals))

    def solve(self) -> bool:
        """False if too many terms matter, or too many rows of a partitioned table."""
        progress, risk, n_rows = self.progress, self.risk, self.design.n_rows
        terms, n_repairs = working_terms(risk, self.start), 0
        count = 0 if self.design.is_partitioned else int(self.is_near.sum())
        while len(terms) <= MOST_TERMS:
            # From the solution at a nearby penalty, few rows change sides. A second round would cost passes.
            is_frugal = self.is_warm and not self.design.is_partitioned
            count = max(count, max(5 * len(terms), 200) if is_frugal else enough_rows(n_rows, len(terms)))
            self.is_near |= 3 * count >= n_rows or self.distances <= self._distance_of(count)
            # A row on the corner must take the side that it took in the gradient, so it keeps its residual.
            if (found := self.design.gathered(self.is_near, self.residuals)) is None:
                return False
            near, residuals = found
            coef, lower, pulls = self._solve_part(near, residuals, terms)
            before, is_over = progress.value, progress.reach(coef)
            crossed, wanted = self._crossed(), terms[:0]
            if pulls is not None:
                wanted = np.setdiff1d(np.flatnonzero(_keenness(risk, coef, pulls) > 1 + 1e-7), terms)
            if not len(wanted):
                progress.lower = max(progress.lower, lower)
            if is_over or (not len(wanted) and (progress.may_stop or not crossed.any())):
                return True
            n_repairs += bool(crossed.any()) and not len(wanted)
            if np.count_nonzero(crossed) > count or n_repairs > 2:  # The rows were too few to say much.
                count = 2 * near.n_rows
                continue
            self.is_near |= crossed
            if len(wanted):  # Terms may leave only while the value falls, or they could go round in circles.
                kept = terms[:0] if progress.value < (1 - 1e-9) * before and not crossed.any() else terms
                terms = np.union1d(np.r_[kept, wanted[:1]], working_terms(risk, coef, pulls))
        return False

    def _distance_of(self, count: int) -> float:
        """Within which about so many rows lie."""
        distances = sampled(self.distances)
        place = count * len(distances) // self.design.n_rows
        return np.partition(distances, place)[place]

    def _solve_part(self, near: Design, residuals: Array, terms: Array) -> tuple[Array, float, Array | None]:
        """The minimum, a bound below its value and, if terms are left out, the gradient that judges them."""
        design, risk = self.design, self.risk
        is_whole, has_all_terms = near.n_rows == design.n_rows, len(terms) == risk.size
        scale, rest, others = design.total_weight / near.total_weight, None, np.zeros(risk.size)
        if not is_whole:
            values, slopes, _ = self.loss.terms(near.y, near.y + residuals)
            others = scale * self.gradient - near.mean_products(slopes)
            rest = Rest(others[terms], scale * self.mean_loss - near.mean_of(values) - others.dot(self.start))
        restraint = risk.restraint and risk.restraint.on(terms)
        reduced = Risk(
            near if has_all_terms else with_terms(near, terms[1:]),
            self.loss,
            None if risk.ridge is None else scale * risk.ridge[terms],
            None if risk.held is None else risk.held[terms],
            restraint and replace(restraint, lasso=scale * restraint.lasso),
        )
        on_step = self.progress.note if is_whole and has_all_terms else None
        # Zeros, bounds and support vectors show only at the very end.
        settings = self.progress.settings
        is_loose = settings.tol is not None and not (restraint or settings.needs_slopes)
        tol = self.progress.tol / 2 if is_loose else 0.0
        vertex = interior_point(reduced, self.start[terms], rest, on_step, self.is_warm, tol)
        coef, pulls = np.zeros(risk.size), None
        coef[terms] = vertex.coef
        self.progress.keep_slopes(self.residuals, self.is_near, vertex.slopes, round(vertex.rest_slope, 9))
        if not has_all_terms:
            pulls = (near.mean_products(vertex.slopes) + vertex.rest_slope * others) / scale
            pulls += 0.0 if risk.ridge is None else risk.pull(coef)
        return coef, (vertex.value - vertex.gap) / scale, pulls
