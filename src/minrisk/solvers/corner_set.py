"""A small problem as nothing but corners and a ridge.

The lasso, bounds and a simplex are further corners: a steep enough one enforces a constraint exactly.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minrisk.objective.corners import Cornered
from minrisk.objective.restraint import Restraint
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import factorise, is_ill_conditioned

Array = np.ndarray
ACCURACY = 1e-13


class Rest(NamedTuple):
    """Rows that are left out, as one: their loss is max(row @ coef + constant, 0)."""

    row: Array
    constant: float


class Vertex(NamedTuple):
    """`value` is within `gap` of the minimum. `slopes` are the rows', and `rest_slope` that of the rest."""

    coef: Array
    value: float
    gap: float
    slopes: Array
    rest_slope: float


class CornerSet:
    """The rows, then single coefficients, then combinations, each with a target and a range of slopes."""

    def __init__(self, risk: Risk, rest: Rest | None) -> None:
        design, loss, size = risk.design, risk.loss, risk.size
        assert isinstance(loss, Cornered)
        self.design, n_rows = design, design.n_rows
        targets = design.y if design.offset is None else design.y - design.offset
        self.targets, (self.low, self.high) = targets, loss.slope_range(design.y)
        self.shares = design.row_shares()
        self.widths: Array | float = loss.width
        self.terms, self.rows = np.empty(0, dtype=np.intp), np.empty((0, size))
        self.has_extras, self.has_limits = risk.restraint is not None or rest is not None, False
        if self.has_extras:
            extra = self._extras(risk, loss, rest)
            self.targets, self.low, self.high = np.hstack([[targets, self.low, self.high], extra])
            self.shares = np.append(self.shares, np.full(extra.shape[1], 1 / n_rows))
            self.widths = loss.width and loss.width * (np.arange(len(self.shares)) < n_rows)
        self.own, self.single = slice(n_rows), slice(n_rows, n_rows + len(self.terms))
        self.whole = slice(self.single.stop, None)
        self.spans = self.high - self.low
        # No later step corrects a rough factor's error in the slopes, so nearly aliased terms need QR.
        is_tall = design.storage.is_all_dense and size <= min(n_rows, 100)
        self.is_delicate = is_tall and risk.ridge is None and is_ill_conditioned(risk)
        self.bent = Risk(design, loss, None, risk.held)

    def _extras(self, risk: Risk, loss: Cornered, rest: Rest | None) -> Array:
        """Sets `terms` and `rows`, and returns their targets and their least and greatest slopes."""
        design, size = self.design, risk.size
        restraint = risk.restraint or Restraint.none(size)
        is_free = np.ones(size, dtype=bool) if risk.held is None else ~risk.held
        # No coefficient feels a stronger pull than this.
        pull = (
            max(-loss.low, loss.high) * np.sqrt(design.gram_diagonal(None)[1])
            if risk.restraint
            else np.zeros(size)
        )
        pull = pull + restraint.lasso + (0.0 if rest is None else np.abs(rest.row))
        ridge = np.zeros(size) if risk.ridge is None else risk.ridge
        steep = 2 * (pull + ridge * (restraint.limit + np.abs(restraint.project(np.zeros(size)))))
        steep = np.where(steep > 0, steep, steep.max() or 1.0)
        rows, extras = [], []
        if restraint.shape == "simplex":
            steep[restraint.members] = 2 * (largest := steep[restraint.members].max())
            rows.append(restraint.is_member * 1.0)
            extras.append((restraint.limit, -largest, largest))
        if rest is not None:
            rows.append(rest.row)
            extras.append((-rest.constant, 0.0, 1.0))
        zeros = np.zeros(size)
        singles = [
            (restraint.lasso > 0, zeros, -restraint.lasso, restraint.lasso),
            (np.isfinite(restraint.lower), restraint.lower, -steep, zeros),
            (np.isfinite(restraint.upper), restraint.upper, zeros, steep),
        ]
        self.has_limits = bool(restraint.shape or singles[1][0].any() or singles[2][0].any())
        self.terms = np.concatenate([np.flatnonzero(has & is_free) for has, *_ in singles])
        parts = [np.array(columns)[:, has & is_free] for has, *columns in singles]
        extra = np.hstack([*parts, np.reshape(extras, (-1, 3)).T])
        extra[1:] *= design.n_rows  # Each weighs as much as an average row.
        self.rows = np.reshape(rows, (-1, size))
        return extra

    def losses(self, residuals: Array) -> Array:
        """Without any rounding."""
        return np.maximum(self.low * residuals, self.high * residuals)

    def vertex(self, coef: Array, value: float, gap: float, slopes: Array) -> Vertex:
        return Vertex(coef, value, gap, slopes[self.own], slopes[-1] / self.design.n_rows)

    def times(self, coef: Array) -> Array:
        own = self.design.products(coef)
        return np.concatenate([own, coef[self.terms], self.rows.dot(coef)]) if self.has_extras else own

    def pull(self, slopes: Array) -> Array:
        if not self.has_extras:
            return self.design.mean_products(slopes)
        extra = np.bincount(self.terms, slopes[self.single], self.design.n_terms) + slopes[self.whole].dot(
            self.rows
        )
        return self.design.mean_products(slopes[self.own]) + extra / self.design.n_rows

    def solver(self, curvature: Array, ridge: Array) -> Callable[[Array], Array]:
        rows = None
        if self.has_extras:
            extra = curvature[self.own.stop :] / self.design.n_rows
            ridge = ridge + np.bincount(self.terms, extra[: len(self.terms)], len(ridge))
            rows = self.rows * np.sqrt(extra[len(self.terms) :, None]) if len(self.rows) else None
        self.bent.ridge = ridge
        return factorise(self.bent, curvature[self.own], self.is_delicate, rows).solve
