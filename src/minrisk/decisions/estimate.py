"""A mean over rows, with its standard error."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    mean: float
    se: float


def estimate_mean(
    values: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None
) -> Estimate:
    """The weighted mean, with a sandwich standard error whose independent units are the groups, or rows.

    Rows of weight 0 or value NaN take no part. With one unit left, the standard error is NaN.
    """
    weights = np.ones(len(values)) if weights is None else weights
    counts = (weights > 0) & ~np.isnan(values)
    if not counts.any():
        return Estimate(nan, nan)
    values, shares = values[counts], weights[counts] / weights[counts].sum()
    mean = float(shares @ values)
    if not np.isfinite(mean):
        return Estimate(mean, nan)
    pulls = shares * (values - mean)
    if groups is not None:
        pulls = np.bincount(np.unique(groups[counts], return_inverse=True)[1], pulls)
    units = len(pulls)
    return Estimate(mean, sqrt(pulls @ pulls * units / (units - 1)) if units > 1 else nan)
