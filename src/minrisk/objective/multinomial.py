"""The log loss of three or more classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import class_weights
from minrisk.objective.loss import Array, Loss


@dataclass
class Multinomial(Loss):
    """Targets are class numbers. Eta, classes by rows, is each later class's log-odds against the first.

    A row's curvature is given by its probabilities p, as diag(p) - pp'.
    """

    n_classes: int
    name, has_true_curvature = "log loss", True

    def __post_init__(self) -> None:
        self.n_outputs = self.n_classes - 1

    def _softmax(self, eta: Array) -> tuple[Array, Array]:
        """Every class's probability, and the log of the sum of the odds."""
        top = eta.max(axis=0, initial=0.0)
        odds = np.empty((self.n_classes, eta.shape[1]))
        np.negative(top, out=odds[0])
        np.subtract(eta, top, out=odds[1:])
        total = np.exp(odds, out=odds).sum(axis=0)
        odds *= 1 / total
        return odds, np.log(total) + top

    def mean(self, eta: Array) -> Array:
        return self._softmax(eta)[0]

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        probabilities, log_total = self._softmax(eta)
        slopes, cells = probabilities.copy(), y * np.intp(len(y)) + np.arange(len(y))
        slopes.ravel()[cells] -= 1.0
        return log_total - eta.take(cells - len(y)) * (y > 0), slopes[1:], probabilities

    def value(self, y: Array, eta: Array) -> Array:
        return self.terms(y, eta)[0]

    def bend(self, curvature: Array, move: Array) -> Array:
        weighted = curvature[1:] * move
        weighted -= curvature[1:] * weighted.sum(axis=0)
        return weighted

    def start(self, design: Design) -> Array:
        log_counts = np.log(class_weights(design.y, design.weights, self.n_classes).clip(1e-3))
        return log_counts[1:] - log_counts[0]

    def open_sides(self, y: Array) -> tuple[Array, Array]:
        return y, 2 * np.eye(self.n_classes, dtype=int) - 1


def over_all_classes(contrasts: Array) -> Array:
    """From log-odds against the first class, along the first axis, to scores that sum to zero."""
    full = np.concatenate([np.zeros_like(contrasts[:1]), contrasts])
    return full - full.mean(axis=0)


def against_first_class(scores: Array) -> Array:
    """The reverse, flattened. A single output has no classes to contrast, and stays as it is."""
    rows = np.atleast_2d(scores)
    return rows[0] if len(rows) == 1 else (rows[1:] - rows[0]).ravel()
