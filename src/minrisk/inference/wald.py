"""Tests and intervals from estimates and the root of their covariance."""

from math import isinf
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack, solve_triangular

from minrisk.errors import InputError


class ColumnTest(NamedTuple):
    """A Wald test that all of a column's coefficients are zero. `statistic` is the chi-square."""

    column: str
    df: int
    statistic: float
    p: float


def critical_value(level: float, df: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return float(special.ndtri((1 + level) / 2) if isinf(df) else special.stdtrit(df, (1 + level) / 2))


def two_sided_p(ratio: np.ndarray, df: float) -> np.ndarray:
    return 2 * (special.ndtr(-np.abs(ratio)) if isinf(df) else special.stdtr(df, -np.abs(ratio)))


def joint_test(column: str, coef: np.ndarray, root: np.ndarray, df: float) -> ColumnTest:
    """By the F distribution if `df` is finite. NaN if the covariance is singular, as with few clusters."""
    count, scales = len(coef), np.linalg.norm(root, axis=1)
    statistic = np.nan
    if count <= df and np.all(scales > 0):
        scaled = root / scales[:, None]
        lower, failed = lapack.dpotrf(scaled @ scaled.T, lower=1)
        if not failed and lower.diagonal().min() > 1e-7:
            statistic = float(np.sum(solve_triangular(lower, coef / scales, lower=True) ** 2))
    p = special.chdtrc(count, statistic) if isinf(df) else special.fdtrc(count, df, statistic / count)
    return ColumnTest(column, count, statistic, float(p))
