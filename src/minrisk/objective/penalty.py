"""The elastic net, of which the lasso and ridge are the two ends."""

from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Penalty(NamedTuple):
    """sum(alpha * lasso * |w| + (alpha * ridge + prior) * w ** 2 / 2), with `held` coefficients at zero."""

    lasso: Array
    ridge: Array
    prior: Array
    held: Array

    def for_outputs(self, n_outputs: int) -> "Penalty":
        return self if n_outputs == 1 else Penalty(*(np.tile(part, n_outputs) for part in self))

    def value(self, alpha: float, terms: Array | slice, coef: Array) -> float:
        """Of coefficients that are zero outside `terms`."""
        squares = (alpha * self.ridge[terms] + self.prior[terms]) * coef
        return float(alpha * self.lasso[terms] @ np.abs(coef) + 0.5 * squares @ coef)
