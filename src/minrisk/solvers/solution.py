"""What every solver returns."""

from typing import NamedTuple

import numpy as np

from minrisk.solvers.history import History


class Solution(NamedTuple):
    """`converged` means that `gap`, the estimated distance of `value` from the minimum, was checked.

    history: the objective at the start and after each step.
    curvature: each row's, at the last point that was evaluated.
    slopes: each row's, for a margin loss with a corner or from the dual solver. They solve the dual.
    """

    coef: np.ndarray
    value: float
    gap: float
    converged: bool
    history: History
    curvature: np.ndarray | None
    slopes: np.ndarray | None = None


class PathPoint(NamedTuple):
    """A solution at one penalty. Its coefficients are `values` at `terms`, and zero elsewhere.

    With three or more classes, terms run over every class. `mean_loss` leaves out the penalty.
    """

    terms: np.ndarray | slice
    values: np.ndarray
    mean_loss: float
    gap: float
    converged: bool
    history: History
    slopes: np.ndarray | None = None

    def dense(self, size: int) -> np.ndarray:
        coef = np.zeros(size)
        coef[self.terms] = self.values
        return coef
