"""The elastic net, of which the lasso and ridge are the two ends."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minrisk.objective.restraint import Restraint

Array = np.ndarray
_NO_LIMITS = np.array([[-np.inf], [np.inf]])


class Penalty(NamedTuple):
    """sum(alpha * lasso * |w| + (alpha * ridge + prior) * w ** 2 / 2), with `held` coefficients at zero."""

    lasso: Array
    ridge: Array
    prior: Array
    held: Array
    constraint: Restraint | None = None

    def for_outputs(self, n_outputs: int) -> "Penalty":
        if n_outputs == 1:
            return self
        parts = (self.lasso, self.ridge, self.prior, self.held)
        lasso, ridge, prior, held = (np.tile(part, n_outputs) for part in parts)
        return Penalty(lasso, ridge, prior, held)

    def limits(self, terms: Array) -> Array:
        """The lower and upper bounds of these terms, as two rows."""
        if self.constraint is None:
            return _NO_LIMITS.repeat(len(terms), axis=1)
        return np.array([self.constraint.lower[terms], self.constraint.upper[terms]])

    def pulls(self, gradient: Array, coef: Array | float) -> Array:
        """The gradient's sizes, or zero where it presses a coefficient against its bound."""
        if self.constraint is None:
            return np.abs(gradient)
        return np.abs(gradient) * self.constraint.may_descend(coef, gradient)

    def restraint(self, alpha: float, n_vectors: int) -> Restraint | None:
        if not (alpha and self.lasso.any()):
            return self.constraint
        lasso = alpha * np.tile(self.lasso, n_vectors)
        return replace(self.constraint or Restraint.none(len(lasso)), lasso=lasso)

    def values(self, alphas: Array, coefs: Array) -> Array:
        """Of a row of coefficients for each alpha."""
        halves = 0.5 * coefs * coefs
        return alphas * (np.abs(coefs) @ self.lasso + halves @ self.ridge) + halves @ self.prior

    def value(self, alpha: float, terms: Array | slice, coef: Array) -> float:
        """Of coefficients that are zero outside `terms`."""
        squares = (alpha * self.ridge[terms] + self.prior[terms]) * coef
        return float(alpha * self.lasso[terms] @ np.abs(coef) + 0.5 * squares @ coef)
