"""How probabilities compare with outcomes, and what other thresholds would have cost."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from minrisk.decisions.costs import CostTable

Array = np.ndarray
LEAST_PROBABILITY = 1e-15  # In a log loss.
# Tenths, with finer bins at the ends: that is where uneven costs and rare classes put the threshold.
_TAIL = np.array([0.001, 0.003, 0.01, 0.03])
_EDGES = np.r_[_TAIL, np.arange(1, 10) / 10, 1 - _TAIL[::-1]]


class Curve(NamedTuple):
    x: Array
    y: Array


class Reliability(NamedTuple):
    """Classes by bins, with NaN in empty bins. `rows` is the number of equal rows that a bin is worth."""

    probability: Array
    frequency: Array
    weight: Array
    rows: Array

    @classmethod
    def of(cls, binned: Array) -> "Reliability":
        probability, hits, weight, square = binned
        with np.errstate(invalid="ignore"):
            return cls(probability / weight, hits / weight, weight, np.nan_to_num(weight**2 / square))

    @property
    def error(self) -> float:
        return float(np.nansum(self.weight * np.abs(self.frequency - self.probability)) / self.weight.sum())


def floored_logs(proba: Array) -> Array:
    return np.log(np.maximum(proba, LEAST_PROBABILITY))


def probability_losses(proba: Array, truth: Array) -> Array:
    """Each row's log loss."""
    return -floored_logs(proba[np.arange(len(truth)), truth])


class Outcomes(NamedTuple):
    """expected, incurred: rows by actions. remedies: the action that suits each class best."""

    proba: Array
    truth: Array
    weights: Array
    expected: Array
    incurred: Array
    remedies: Array
    break_even: float | None

    @classmethod
    def of(cls, table: CostTable, proba: Array, truth: Array, X: Any, weights: Array | None) -> "Outcomes":
        weights = np.ones(len(truth)) if weights is None else weights
        typical, even = table.fixed.copy(), table.break_even()
        for pair, costs in table.by_row(X, len(truth)).items():
            typical[pair] = np.average(costs, weights=weights)
        costs_by_action = table.expected(proba, X), table.incurred(truth, X)
        return cls(proba, truth, weights, *costs_by_action, typical.argmin(axis=1), even and even[1])

    def summed_log_loss(self) -> float:
        return float(self.weights @ probability_losses(self.proba, self.truth))

    def binned(self) -> Array:
        """Sums by classes by bins: of the probability, the hits, the weight and its square."""
        sums, squares = [], self.weights**2
        for k, column in enumerate(self.proba.T):
            bins = np.searchsorted(_EDGES, column, side="right")
            parts = (self.weights * column, self.weights * (self.truth == k), self.weights, squares)
            sums.append([np.bincount(bins, part, len(_EDGES) + 1) for part in parts])
        return np.transpose(sums, (1, 0, 2))

    def reliability(self) -> Reliability:
        return Reliability.of(self.binned())

    def cost_curve(self, k: int) -> Curve:
        reach = max(logit(0.999), 0 if self.break_even is None else abs(logit(self.break_even)) + 2.5)
        thresholds = expit(np.linspace(-reach, reach, 401))
        others = self.expected.copy()
        others[:, self.remedies[k]] = np.inf
        otherwise = self.incurred[np.arange(len(others)), others.argmin(axis=1)]
        change = self.weights * (self.incurred[:, self.remedies[k]] - otherwise)
        by_bin = np.bincount(np.searchsorted(thresholds, self.proba[:, k]), change, len(thresholds) + 1)
        above = np.cumsum(by_bin[::-1])[::-1][1:]
        return Curve(thresholds, (self.weights @ otherwise + above) / self.weights.sum())

    def rejection_curve(self) -> Curve:
        """Rows that are equally sure go together. The last rows are too few to tell, so it stops at 98%."""
        place = np.unique(-self.proba.max(axis=1), return_inverse=True)[1]
        wrong = self.weights * (self.proba.argmax(axis=1) != self.truth)
        kept, errors = (np.cumsum(np.bincount(place, values)) for values in (self.weights, wrong))
        points = np.unique(np.searchsorted(kept, np.linspace(0.02, 1, 491) * kept[-1]))[::-1]
        return Curve(1 - kept[points] / kept[-1], errors[points] / kept[points])
