"""Quadratic models of the loss on a working set of terms, which coordinate descent minimises."""

from typing import Any

import numpy as np

from minrisk.data.by_column import dense_columns
from minrisk.objective.objective import Point
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import Risk
from minrisk.runtime.threads import parallel_map, split_evenly
from minrisk.solvers.active_factor import ActiveFactor
from minrisk.solvers.gram_descent import descend, quadratic_fall

Array = np.ndarray


class LocalModel:
    """With one output the intercept is solved for in closed form, as if terms were centred on `means`.

    terms: the working set, without such an intercept. total: the intercept's curvature.
    """

    is_fresh = True
    sweeps = 0  # Unless 0, `minimise` makes only so many.

    def __init__(self, risk: Risk, penalty: Penalty, random_state: Array) -> None:
        self.risk, self.penalty, self.random_state = risk, penalty, random_state
        self.profiles_intercept = risk.size == risk.design.n_terms and not penalty.held[0]
        self.outside = ~penalty.held
        self.outside[0] &= not self.profiles_intercept
        self.terms, self.means, self.total = np.empty(0, dtype=np.intp), np.empty(0), 1.0

    def evaluate(self, coef: Array) -> Point:
        return self.risk.evaluate(coef)

    def prepare(self, point: Point, wanted: Array, is_slow: bool) -> None:
        """Take in the `wanted` terms, and bring the curvature up to date as far as that pays."""
        raise NotImplementedError

    def _descend(self, lasso: Array, ridge: Array, tolerance: float, coef: Array, slope: Array) -> float:
        """Minimise in place, and return the objective's fall."""
        raise NotImplementedError

    def _intercept_curvature(self) -> float:
        return self.total

    def minimise(self, point: Point, alpha: float, tolerance: float) -> tuple[Array, float]:
        """The model's minimum, and how far below the objective at `point` it lies."""
        terms, penalty = self.terms, self.penalty
        pull = point.gradient[0] if self.profiles_intercept else 0.0
        values, slope = point.coef[terms], point.gradient[terms] - pull * self.means
        ridge = alpha * penalty.ridge[terms] + penalty.prior[terms]
        fall = self._descend(alpha * penalty.lasso[terms], ridge, tolerance, values, slope)
        coef = point.coef.copy()
        coef[terms] = values
        if self.profiles_intercept:
            coef[0] -= pull / self._intercept_curvature() + self.means @ (values - point.coef[terms])
        return coef, fall + 0.5 * pull * pull / self._intercept_curvature()


class GramModel(LocalModel):
    """Holds the Hessian of the working set, and reuses it, rescaled, while the rows' curvature is alike."""

    def __init__(self, risk: Risk, penalty: Penalty, random_state: Array, renewal_cost: float) -> None:
        super().__init__(risk, penalty, random_state)
        self.renewal_cost, self.scale, self.age = renewal_cost, 1.0, -1
        self.curvature: Array | None = None
        self.gram, self.factor = np.empty((0, 0)), ActiveFactor.empty(0)

    def _renew(self) -> None:
        raise NotImplementedError

    def _grow(self, wanted: Array) -> None:
        pass

    def prepare(self, point: Point, wanted: Array, is_slow: bool) -> None:
        self.is_fresh = self.age < 0 or (
            point.curvature is not None and self._is_stale(point.curvature, is_slow)
        )
        if self.is_fresh:
            self.curvature, self.scale, self.age = point.curvature, 1.0, 0
            self._renew()
        self.age += 1
        self._grow(wanted)

    def _is_stale(self, curvature: Array, is_slow: bool) -> bool:
        assert self.curvature is not None
        if (
            self.renewal_cost < 1
            or self.risk.loss.has_limited_range
            or (is_slow and self.age > self.renewal_cost / 4)
        ):
            return True
        rows = slice(None, None, curvature.shape[-1] // 4096 + 1)
        now, then = curvature[..., rows], self.curvature[..., rows]
        if now.ndim == 2:
            now, then = now * (1 - now), then * (1 - then)
        self.scale = float(now.sum() / then.sum())
        if not 0 < self.scale < np.inf:
            return True
        drift = np.abs(now - self.scale * then).sum() / now.sum()
        return bool(drift * self.age > self.renewal_cost or drift > 0.6)

    def _intercept_curvature(self) -> float:
        return self.total * self.scale

    def descend(self, lasso: Array, ridge: Array, tolerance: float, coef: Array, slope: Array) -> bool:
        limits, rest = self.penalty.limits(self.terms), (self.sweeps, self.random_state, coef, slope)
        return descend(self.gram, self.factor, lasso, ridge, limits, tolerance, *rest)

    def _descend(self, lasso: Array, ridge: Array, tolerance: float, coef: Array, slope: Array) -> float:
        before, first_slope, scale = coef.copy(), slope.copy(), self.scale
        slope /= scale  # Dividing the objective instead of multiplying the Gram matrix keeps its factor.
        self.descend(lasso / scale, ridge / scale, tolerance / scale, coef, slope)
        return quadratic_fall(lasso, ridge, before, coef, first_slope, scale * slope)


class FullGramModel(GramModel):
    """For tall tables, where one pass gives the Hessian of every term."""

    def _renew(self) -> None:
        if not len(self.terms):
            self.terms, self.outside = np.flatnonzero(self.outside), np.zeros_like(self.outside)
        hessian = self.risk.hessian(self.curvature)
        self.gram, self.means = hessian[self.terms[:, None], self.terms], np.zeros(len(self.terms))
        if self.profiles_intercept:
            self.total = max(hessian[0, 0], 1e-300)
            self.means = hessian[0, self.terms] / self.total
            self.gram -= np.outer(self.means, hessian[0, self.terms])
        self.gram, self.factor = np.ascontiguousarray(self.gram), ActiveFactor.empty(len(self.terms))


class GrowingGramModel(GramModel):
    """For wide, dense tables. It keeps the working columns, centred and weighted, to extend the Hessian."""

    columns: Any = None

    def _renew(self) -> None:
        design, terms = self.risk.design, self.terms
        self.shares = design.row_shares(self.curvature)
        self.total, self.terms, self.means = max(self.shares.sum(), 1e-300), terms[:0], self.means[:0]
        self.factor.length[0], self.factor.place[:] = 0, -1
        if self.columns is None:
            self._reserve(0)
        self._grow(terms)

    def _reserve(self, size: int) -> None:
        old_gram, old_columns, old_factor, used = self.gram, self.columns, self.factor, len(self.terms)
        capacity = (
            min(max(4 * size, 256), max(size, 3200), self.risk.size) | 8
        )  # No power of two, for the cache.
        self.gram, self.factor = np.empty((capacity, capacity)), ActiveFactor.empty(capacity)
        self.columns = np.empty((capacity, self.risk.design.n_rows))
        if used:
            self.gram[:used, :used], self.columns[:used] = old_gram[:used, :used], old_columns[:used]
            for new, old in zip(self.factor, old_factor):
                corner = (slice(old_factor.length[0]),) * 2 if old.ndim == 2 else slice(len(old))
                new[corner] = old[corner]

    def _grow(self, wanted: Array) -> None:
        if not len(wanted):
            return
        old, size = len(self.terms), len(self.terms) + len(wanted)
        if size > len(self.gram):
            self._reserve(size)
        columns = dense_columns(self.risk.design.storage, wanted)
        means = columns @ self.shares / self.total if self.profiles_intercept else np.zeros(len(wanted))
        columns -= means[:, None]
        new = np.multiply(columns, np.sqrt(self.shares), out=self.columns[old:size])

        def fill(part: slice) -> None:
            block = self.columns[part] @ new.T
            self.gram[part, old:size] = block
            known = slice(part.start, max(min(part.stop, old), part.start))
            self.gram[old:size, known] = block[: known.stop - known.start].T

        parallel_map(fill, split_evenly(size, 2 if size * new.size > 1e7 else 1))
        self.terms, self.means = np.concatenate([self.terms, wanted]), np.concatenate([self.means, means])
        self.outside[wanted] = False
