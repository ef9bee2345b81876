"""Which rows are left undecided."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import lazily
from minrisk.data.order_statistics import at_ranks
from minrisk.decisions.costs import REJECTED, CostTable
from minrisk.errors import InputError


class Rejection(NamedTuple):
    """A rule's three reasons to reject. The table has the `reject_cost`."""

    table: CostTable
    min_probability: float | None
    max_rate: float | None

    @property
    def has_reason(self) -> bool:
        return self.table.reject_cost is not None or self.min_probability is not None

    def choose(self, proba: np.ndarray, X: Any, threshold: float | None) -> tuple[np.ndarray, np.ndarray]:
        chosen, risk = self.table.cheapest(proba, X)
        if self.max_rate == 0 or (self.max_rate is None and not self.has_reason):
            return chosen, risk
        rejected, urgency = self._doubts(proba, risk, X)
        if threshold is not None:
            rejected &= urgency > threshold
        elif not self.has_reason:
            raise InputError("max_reject_rate has no threshold yet: call fit, or pass one to adopt.")
        price = self.table.rejection(X, len(proba))
        return np.where(rejected, REJECTED, chosen), np.where(rejected, price, risk)

    def threshold(self, proba: np.ndarray, X: Any, weights: np.ndarray | None) -> float | None:
        """The least threshold that keeps the rejected share within the cap; None if it is so already."""
        assert self.max_rate is not None
        calm = lazily(self._calm, proba, X, ndim=1)
        weight = len(calm) if weights is None else weights.sum()
        allowed = self.max_rate * weight * (1 + 1e-12)  # 0.29 * 100 rounds to below 29.
        first_kept = float(at_ranks(calm, weights, np.array([allowed]))[0])
        return -first_kept if first_kept < np.inf else None

    def _calm(self, proba: np.ndarray, X: Any) -> np.ndarray:
        """The order in which rows are rejected. Infinite for those that never are."""
        rejected, urgency = self._doubts(proba, self.table.cheapest(proba, X)[1], X)
        return np.where(rejected, -urgency, np.inf)

    def _doubts(self, proba: np.ndarray, risk: np.ndarray, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows to reject if there were no cap, and the expected cost that rejecting each would save."""
        urgency, rejected = risk, np.full(len(risk), not self.has_reason)
        if self.table.reject_cost is not None:
            urgency = risk - self.table.rejection(X, len(risk))
            rejected |= urgency > 0
        if self.min_probability is not None:
            rejected |= np.logical_and.reduce([column < self.min_probability for column in proba.T])
        return rejected, urgency


def check_rejection(least: Any, share: Any, names: tuple[str, str]) -> None:
    if least is not None and not (isinstance(least, Real) and 0 <= float(least) <= 1):
        raise InputError(f"{names[0]} must be from 0 to 1; got {least!r}.")
    if share is not None and not (isinstance(share, Real) and 0 <= float(share) < 1):
        raise InputError(f"{names[1]} must be at least 0 and below 1; got {share!r}.")
