"""What every solver returns."""

from typing import NamedTuple

import numpy as np


class Solution(NamedTuple):
    """`converged` means that `gap`, the estimated distance of `value` from the minimum, was checked.

    history: the objective at the start and after each step.
    escape: if the objective has no minimum, a direction in which it falls without end.
    """

    coef: np.ndarray
    value: float
    gap: float
    converged: bool
    history: list[float]
    escape: np.ndarray | None = None
