"""What every solver returns."""

from typing import NamedTuple

import numpy as np


class Solution(NamedTuple):
    """`converged` means that `gap`, the estimated distance of `value` from the minimum, was checked.

    history: the objective at the start and after each step.
    curvature: each row's, at the last point that was evaluated.
    """

    coef: np.ndarray
    value: float
    gap: float
    converged: bool
    history: list[float]
    curvature: np.ndarray | None
