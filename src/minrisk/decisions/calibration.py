"""Probabilities for a classifier that gives only scores."""

import warnings
from typing import Any

import numpy as np

from minrisk.errors import MinriskWarning


def as_columns(scores: Any) -> np.ndarray:
    scores = np.asarray(scores, dtype=np.float64)
    return scores.reshape(len(scores), -1)


def fit_calibrator(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> Any:
    """A logistic regression on held-out scores.

    As in Platt's method, each class gets one imagined mistake, so n rows promise no odds far past n to 1.
    """
    from minrisk.models.linear import LinearClassifier

    weights = np.ones(len(codes)) if weights is None else weights
    classes = np.unique(codes[weights > 0])
    means = np.array([np.average(scores[codes == k], axis=0, weights=weights[codes == k]) for k in classes])
    real, mistaken = np.nonzero(classes[:, None] != classes)
    # A mistake weighs no more than an average row, in case the weights are no counts.
    mistakes = np.full(len(real), min(weights[weights > 0].mean(), 1.0) / max(len(classes) - 1, 1))
    model = LinearClassifier(alpha=0.01 / len(codes), standard_errors=None)
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):  # Scores may be constant.
        return model.fit(
            np.r_[scores, means[real]], np.r_[codes, classes[mistaken]], np.r_[weights, mistakes]
        )
