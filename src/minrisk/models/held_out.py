"""Rows that took no part in a fit, ready to judge many sets of its coefficients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minrisk.data.design import scores
from minrisk.data.encoding import encode
from minrisk.data.lazy import lazily, together
from minrisk.errors import InputError
from minrisk.models.linear_fit import add_offsets, held_out_measure
from minrisk.models.linear_training import Training
from minrisk.models.rows import Rows
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss

Array = np.ndarray
_MOST_JOINT_ENTRIES = 2**16


def unpack_judging_rows(given: Any, name: str, has_offset: bool) -> tuple[Any, ...]:
    """X, y, weights and offset, from a user's tuple. `has_offset` says whether training has one."""
    if not (isinstance(given, tuple | list) and 2 <= len(given) <= 4):
        raise InputError(f"{name} must be (X, y), (X, y, sample_weight) or (X, y, sample_weight, offset).")
    X, y, weights, offset = (*given, None, None)[:4]
    if (offset is not None) != has_offset:
        raise InputError(f"Give an offset for both the training and the {name} rows, or for neither.")
    return X, y, weights, offset


class HeldOut:
    def __init__(self, training: Training, rows: Rows, gappy_columns: Array | None) -> None:
        storage, offset, self.gaps = encode(training.schema, rows.table, gappy_columns)
        self.storage = storage.flattened()  # As in training: many fits are then one matrix product.
        self.centres, self.rows = training.design.storage.term_centres(), rows
        self.storage.centres = self.centres[self.storage.dense_terms]
        self.offset = add_offsets(rows.offset, offset)
        self.estimates_theta = estimates_theta(training.loss)

    def _scores(self, coefs: Array) -> Array:
        coefs = self.storage.adapted(coefs, self.centres)
        return scores(self.storage, coefs[0] if len(coefs) == 1 else coefs, self.offset)

    def row_losses(self, coefs: Array, losses: Sequence[Loss]) -> list[Array]:
        """For each fit. `coefs` has a row for each, or for each of its classes."""
        etas = self._scores(coefs)
        width, measure = len(coefs) // len(losses), partial(_measure, self.estimates_theta)
        return [
            lazily(measure, loss, self.rows.y, etas, slice(k * width, (k + 1) * width), ndim=1)
            for k, loss in enumerate(losses)
        ]

    def mean_losses(self, coefs: Array, losses: Sequence[Loss]) -> list[float]:
        y, loss, n_fits = self.rows.y, losses[0], len(losses)
        is_few = not self.storage.is_partitioned and n_fits * len(y) <= _MOST_JOINT_ENTRIES
        if not (is_few and all(other is loss for other in losses)):
            return together(y, self.mean, self.row_losses(coefs, losses))
        # The fits' rows, end to end, take one call of the loss.
        etas = self._scores(coefs).reshape(n_fits, -1, len(y)).transpose(1, 0, 2).reshape(-1, n_fits * len(y))
        values = _measure(self.estimates_theta, loss, np.tile(y, n_fits), etas, slice(None))
        return np.average(values.reshape(n_fits, -1), axis=1, weights=self.rows.weights).tolist()

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.rows.weights))


def _measure(is_theta_estimated: bool, loss: Loss, y: Array, etas: Array, outputs: slice) -> Array:
    eta = np.atleast_2d(etas)[outputs]
    return held_out_measure(loss, is_theta_estimated, y, eta[0] if len(eta) == 1 else eta[1:] - eta[0])
