"""How predicted numbers compare with the truth, in bins of rows."""

from typing import NamedTuple

import numpy as np

from minrisk.decisions.estimate import estimate_mean

Array = np.ndarray
LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
_LEAST_ROWS, _MOST_BINS = 10, 20


class Bins(NamedTuple):
    """By bin of the prediction: its mean, the mean residual, and the residuals' quantiles at `LEVELS`."""

    predicted: Array
    mean: Array
    se: Array
    quantiles: Array


class Residuals(NamedTuple):
    """A residual is the truth less the prediction."""

    predicted: Array
    truth: Array
    weights: Array | None
    groups: Array | None

    @property
    def values(self) -> Array:
        return self.truth.astype(np.float64) - self.predicted

    def quantiles(self, levels: tuple[float, ...], rows: Array | slice = slice(None)) -> Array:
        weights = None if self.weights is None else self.weights[rows]
        values = self.truth[rows].astype(np.float64) - self.predicted[rows]
        return np.quantile(values, levels, weights=weights, method="inverted_cdf")

    def bins(self) -> Bins | None:
        """Of about equally many rows. Equal predictions stay together. None if the rows are too few."""
        values = self.values
        counts = np.isfinite(values) & (True if self.weights is None else self.weights > 0)
        order = np.flatnonzero(counts)[np.argsort(self.predicted[counts], kind="stable")]
        if len(order) < _LEAST_ROWS:
            return None
        ranked, starts = self.predicted[order], [0]
        n_bins = int(np.clip(min(len(order) ** 0.5 / 2, len(order) / _LEAST_ROWS), 1, _MOST_BINS))
        for start in np.searchsorted(ranked, ranked[np.arange(1, n_bins) * len(order) // n_bins]):
            if min(start - starts[-1], len(order) - start) >= _LEAST_ROWS:
                starts.append(start)
        found = []
        for rows in np.split(order, starts[1:]):
            weights, groups = (None if v is None else v[rows] for v in (self.weights, self.groups))
            centre = np.average(self.predicted[rows], weights=weights)
            mean, se = estimate_mean(values[rows], weights, groups)
            found.append((centre, mean, se, self.quantiles(LEVELS, rows)))
        return Bins(*map(np.array, zip(*found)))

    def histogram(self) -> tuple[Array, Array]:
        """Edges, and the shares of the weight between them. The outer 1% is left out."""
        n_bins = int(np.clip(len(self.truth) ** 0.5, 3, 40))
        low, high = self.quantiles((0.005, 0.995))
        room = 1e-9 * max(abs(low), abs(high)) or 1.0  # Equal residuals still need bins.
        weight, edges = np.histogram(self.values, n_bins, (low - room, high + room), weights=self.weights)
        return edges, weight / (len(self.truth) if self.weights is None else self.weights.sum())

    @property
    def share_covered(self) -> float:
        """The share of rows that are at or below their prediction, which a quantile should match."""
        return float(np.average(self.values <= 0, weights=self.weights))

    @property
    def is_lumpy(self) -> bool:
        """Whether most rows have one value, such as no claim. Their residuals only mirror the prediction."""
        return bool(np.unique(self.truth, return_counts=True)[1].max() > len(self.truth) / 2)
