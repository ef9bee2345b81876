"""scikit-learn's `score`, which on a Dask collection takes one pass and leaves the rows where they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from minrisk.data.moments import Moments, merge_weighed
from minrisk.data.vectors import as_numbers, as_vector
from minrisk.errors import InputError
from minrisk.runtime.passes import is_partitioned

Array = np.ndarray


class ScoredByR2(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the variance of y that the predictions explain."""
        if not is_partitioned(X):
            return super().score(X, y, sample_weight)
        (error, _), (_, variance) = _moments(_errors_and_targets, self, X, y, sample_weight)
        return float(1 - error / variance if variance else error == 0)


class ScoredByAccuracy(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        if not is_partitioned(X):
            return super().score(X, y, sample_weight)
        return float(_moments(_hits, self, X, y, sample_weight).mean[0])


def _errors_and_targets(y: Any, predicted: Array) -> Array:
    y = as_numbers(y, "y", len(predicted))
    return np.array([(y - predicted) ** 2, y])


def _hits(y: Any, predicted: Array) -> Array:
    from sklearn.metrics import accuracy_score

    y = as_vector(y, "y", len(predicted))
    accuracy_score(y[:1], predicted[:1])  # Text against numbers is an error, and not a score of 0.
    return 1.0 * (y == predicted)[None]


def _moments(measure: Callable[[Any, Array], Array], model: Any, X: Any, y: Any, weights: Any) -> Moments:
    from minrisk.runtime.partitions import Partitions

    check_is_fitted(model)
    partitions = Partitions(X, {"y": y, "sample_weight": weights})
    if (found := partitions.reduce(partial(_of_partition, measure, model), merge_weighed)) is None:
        raise InputError("X is empty: it has 0 rows, or none with any weight.")
    return found[1]


def _of_partition(
    measure: Callable[[Any, Array], Array], model: Any, _: int, X: Any, y: Any, weights: Any
) -> tuple[float, Moments] | None:
    n_rows = X.shape[0]
    if n_rows == 0:
        return None
    weights = np.ones(n_rows) if weights is None else as_numbers(weights, "sample_weight", n_rows)
    if not weights.any():
        return None
    values = measure(y, model.predict(X))
    mean = values[:, 0] + np.average(values - values[:, :1], 1, weights)  # Exact for a constant.
    return weights.sum(), Moments(mean, np.average((values - mean[:, None]) ** 2, 1, weights))
