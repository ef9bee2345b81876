"""The mean and spread of many fits' answers, row by row, without keeping the answers."""

from collections.abc import Callable

import numpy as np

from minrisk.data.design import upper_triangle
from minrisk.data.storage import Rows, Storage
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
Answer = Callable[[Array], Array]
_CACHED_ENTRIES = 2**16


class Tally:
    """count: by rows. mean: models by rows by outputs. spread: summed squares about it, models by rows."""

    def __init__(self, n_models: int, n_rows: int, n_outputs: int) -> None:
        self.count, self.spread = np.zeros(n_rows), np.zeros((n_models, n_rows))
        self.mean = np.zeros((n_models, n_rows, n_outputs))

    def add(self, rows: Rows, answers: Array) -> None:
        self.merge(rows, 1.0, answers, 0.0)

    def merge(self, rows: Rows, count: Array | float, mean: Array, spread: Array | float) -> None:
        """By differences of means: sums of squares would lose a small variance beside a large target."""
        before = self.count[rows]
        share = count / np.maximum(before + count, 1.0)
        move = mean - self.mean[:, rows]
        self.spread[:, rows] += spread + before * share * np.einsum("aik,aik->ai", move, move)
        self.mean[:, rows] += share[:, None] * move
        self.count[rows] += count


def linear_spread(
    coefs: Array, storage: Storage, offset: Array | None, counts: Array | None, answer: Answer | None
) -> tuple[Array, Array, Array]:
    """What `Tally.merge` takes, for coefficients that are rounds by models by terms.

    With `counts`, each row hears only from the rounds that did not draw it. `answer` turns scores into
    answers, with a new first axis for the outputs; None where the scores are the answers.
    """
    if answer is None:
        return _spread_of_scores(coefs, storage, offset, counts)
    by_model, n_outputs = np.ascontiguousarray(coefs.transpose(1, 0, 2)), len(answer(np.zeros(1)))
    count, spread = np.empty(storage.n_rows), np.empty((len(by_model), storage.n_rows))
    mean = np.empty((*spread.shape, n_outputs))

    def block(rows: slice) -> None:
        matrix = storage.expand(rows)
        is_out = np.ones((len(coefs), matrix.shape[1])) if counts is None else 1.0 * (counts[:, rows] == 0)
        count[rows] = is_out.sum(axis=0)
        for a, own in enumerate(by_model):
            values = answer(own @ matrix if offset is None else own @ matrix + offset[rows])
            centre = np.einsum("kri,ri->ki", values, is_out) / np.maximum(count[rows], 1.0)
            values = np.square(values - centre[:, None])
            mean[a, rows], spread[a, rows] = centre.T, np.einsum("kri,ri->i", values, is_out)

    parallel_map(block, chunks(slice(0, storage.n_rows), max(_CACHED_ENTRIES // 2 // len(coefs), 64)))
    return count, mean, spread


def _spread_of_scores(
    coefs: Array, storage: Storage, offset: Array | None, counts: Array | None
) -> tuple[Array, Array, Array]:
    centre, n_rounds = coefs.mean(axis=0), len(coefs)
    deviations = np.ascontiguousarray((coefs - centre).transpose(1, 0, 2))
    if counts is None:  # A triangle gives the same sums of squares, from fewer rows.
        deviations = upper_triangle(deviations)
    count, ones = np.full(storage.n_rows, float(n_rounds)), np.ones(n_rounds)
    mean, spread = np.empty((2, len(centre), storage.n_rows))

    def block(rows: slice) -> None:
        matrix = storage.expand(rows)
        mean[:, rows], own = centre @ matrix, np.empty((deviations.shape[1], matrix.shape[1]))
        if counts is not None:
            is_out = (counts[:, rows] == 0).astype(np.float64)
            count[rows] = ones @ is_out
        for a, deviation in enumerate(deviations):
            np.matmul(deviation, matrix, out=own)
            if counts is not None:
                own *= is_out
            spread[a, rows] = np.einsum("ri,ri->i", own, own)
            if counts is not None:
                move = ones @ own / np.maximum(count[rows], 1.0)
                mean[a, rows] += move
                spread[a, rows] -= count[rows] * move * move

    size = max(_CACHED_ENTRIES // max(deviations.shape[1:]), 64)
    parallel_map(block, chunks(slice(0, storage.n_rows), size))
    return count, (mean if offset is None else mean + offset)[..., None], np.maximum(spread, 0.0)
