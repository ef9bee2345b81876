"""A mean over rows, with its standard error."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Estimate(NamedTuple):
    mean: float
    se: float


class MeanTotals(NamedTuple):
    """What the estimate needs of some rows. Each row pulls the mean by its weight times its deviation.

    squares: the sums of a row's squared weight times 1, its deviation, and the square of that.
    groups: if there are any, their labels, and 2 by groups: the weight and the pull of each.
    """

    n_rows: int = 0
    weight: float = 0.0
    mean: float = nan
    squares: Array = np.zeros(3)
    groups: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, values: Array, weights: Array | None = None, groups: Array | None = None) -> "MeanTotals":
        """Rows of weight 0 or value NaN take no part."""
        weights = np.ones(len(values)) if weights is None else weights
        counts = (weights > 0) & ~np.isnan(values)
        if not counts.any():
            return cls()
        values, weights = values[counts], weights[counts]
        mean = float(weights / weights.sum() @ values)
        pulls = weights * (values - mean) if np.isfinite(mean) else weights * nan
        by_group = None if groups is None else _by_group(groups[counts], np.array([weights, pulls]))
        squares = np.array([weights @ weights, weights @ pulls, pulls @ pulls])
        return cls(len(values), float(weights.sum()), mean, squares, by_group)

    def merged(self, other: "MeanTotals") -> "MeanTotals":
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        weight = self.weight + other.weight
        mean = (self.weight * self.mean + other.weight * other.mean) / weight
        first, second = self._about(mean), other._about(mean)
        groups = None
        if first.groups is not None and second.groups is not None:
            groups = _by_group(*(np.concatenate(pair, axis=-1) for pair in zip(first.groups, second.groups)))
        return MeanTotals(self.n_rows + other.n_rows, weight, mean, first.squares + second.squares, groups)

    def _about(self, mean: float) -> "MeanTotals":
        shift, groups = self.mean - mean, self.groups
        squares = np.array([[1, 0, 0], [shift, 1, 0], [shift * shift, 2 * shift, 1]]) @ self.squares
        if groups is not None:
            groups = groups[0], np.array([[1, 0], [shift, 1]]) @ groups[1]
        return self._replace(mean=mean, squares=squares, groups=groups)

    @property
    def estimate(self) -> Estimate:
        """With a sandwich standard error whose independent units are the groups, or rows. One gives NaN."""
        units, squares = self.n_rows, self.squares[2]
        if self.groups is not None:
            units, squares = len(self.groups[0]), self.groups[1][1] @ self.groups[1][1]
        is_known = units > 1 and squares >= 0
        return Estimate(self.mean, sqrt(squares * units / (units - 1)) / self.weight if is_known else nan)


def _by_group(labels: Array, values: Array) -> tuple[Array, Array]:
    distinct, numbers = np.unique(labels, return_inverse=True)
    return distinct, np.array([np.bincount(numbers, row) for row in values])


def estimate_mean(values: Array, weights: Array | None = None, groups: Array | None = None) -> Estimate:
    return MeanTotals.of(values, weights, groups).estimate
