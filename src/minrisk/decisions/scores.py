"""Any classifier's scores, as an array of classes by rows."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from minrisk.data.picking import take_rows
from minrisk.data.vectors import as_vector, as_weights
from minrisk.decisions.any_estimator import output_of
from minrisk.decisions.rows import as_groups, class_positions, count_rows
from minrisk.errors import MinriskWarning

SOURCES = ("margins", "logits", "log probabilities")


class Labelled(NamedTuple):
    """`truth` is each row's position among the classes. `params` are the classifier's fit arguments."""

    X: Any
    y: np.ndarray
    truth: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None
    params: dict[str, Any]

    @classmethod
    def of(
        cls, classes: Any, X: Any, y: Any, weights: Any, offset: Any, groups: Any, params: dict[str, Any]
    ) -> "Labelled":
        X, n_rows = _indexable(X), count_rows(X)
        y, weights = as_vector(y, "y", n_rows), as_weights(weights, n_rows)
        # A class whose rows have no weight need not be one of the classifier's.
        truth = class_positions(
            classes, y if weights is None else np.where(weights, y, y[[weights.argmax()]])
        )
        offset = None if offset is None else as_vector(offset, "offset", n_rows)
        params = {name: _indexable(value) for name, value in params.items()}
        return cls(X, y, truth, weights, offset, as_groups(groups, n_rows), params)

    def weighed(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def scored(
        self, model: Any, source: str, rows: np.ndarray, train: np.ndarray | None = None
    ) -> np.ndarray:
        X = self.X if train is None and len(rows) == len(self.y) else part_of(model, self.X, rows, train)
        return quiet_scores(model, source, X, take_rows(self.offset, rows))


def _indexable(value: Any) -> Any:
    return np.asarray(value) if hasattr(value, "__array__") and not hasattr(value, "shape") else value


def softmax(scores: np.ndarray) -> np.ndarray:
    proba = np.exp(scores - scores.max(axis=0))
    proba /= proba.sum(axis=0)
    return proba


def read_scores(model: Any, source: str, X: Any, offset: Any = None) -> np.ndarray:
    if source != "log probabilities":
        scores = np.asarray(output_of(model, "decision_function", X, offset), dtype=np.float64)
        if scores.size == len(scores):
            return np.multiply.outer([-0.5, 0.5], scores.ravel())
        return np.ascontiguousarray(scores.T)
    with np.errstate(divide="ignore"):
        if hasattr(model, "predict_log_proba"):  # Naive Bayes's probabilities round to 0; their logs do not.
            logs = output_of(model, "predict_log_proba", X, offset)
            return np.ascontiguousarray(np.transpose(logs), dtype=np.float64)
        return np.log(np.transpose(output_of(model, "predict_proba", X, offset)), dtype=np.float64, order="C")


def quiet_scores(model: Any, source: str, X: Any, offset: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):  # The fit has named the gaps.
        return read_scores(model, source, X, offset)


def source_of(fitted: Any, data: Labelled) -> str:
    """The decision function never rounds to certainty, so it is best wherever it gives the probabilities."""
    if not hasattr(fitted, "predict_proba"):
        return "margins"
    if hasattr(fitted, "decision_function"):
        rows = data.weighed()
        rows = rows[:: len(rows) // 50 + 1]
        logits, logs = (data.scored(fitted, source, rows) for source in SOURCES[1:])
        if logits.shape == logs.shape and np.abs(softmax(logits) - np.exp(logs)).max() < 1e-5:
            return "logits"
    return "log probabilities"


def part_of(model: Any, X: Any, rows: np.ndarray, train: np.ndarray | None) -> Any:
    """A precomputed kernel keeps only the columns of the training rows."""
    part = take_rows(X, rows)
    if train is not None and get_tags(model).input_tags.pairwise:
        return (part if hasattr(part, "tocsr") else np.asarray(part))[:, train]
    return part
