"""Compiled steps on a symmetric matrix whose slot 0 is the target, and whose other slots are terms.

Eliminating a slot from the terms' cross-products adds that term to the model. Eliminating it from their
inverse, bordered by the coefficients, drops the term. Either way `matrix[0, 0]` falls by the loss's change.
"""

import numpy as np

from minrisk.runtime.compiler import in_place
from minrisk.solvers.subsets.quadratic import SPANNED

Array = np.ndarray


@in_place
def copy(source: Array, size: int, out: Array) -> None:
    for i in range(size):
        for k in range(size):
            out[i, k] = source[i, k]


@in_place
def remove(matrix: Array, size: int, slot: int, eliminate: bool, row: Array) -> None:
    """The last slot takes this one's place."""
    last, pivot = size - 1, matrix[slot, slot]
    for k in range(size):
        row[k] = matrix[slot, k]
        matrix[slot, k] = matrix[last, k]
    row[slot] = row[last]
    for i in range(last):
        matrix[i, slot] = matrix[i, last]
    if eliminate and pivot > SPANNED:
        for i in range(last):
            factor = row[i] / pivot
            for k in range(last):
                matrix[i, k] -= factor * row[k]


@in_place
def invert(products: Array, size: int, out: Array, row: Array) -> tuple[int, float]:
    """Fill `out` with the bordered inverse. Returns the slot of most variance inflation, and how much.

    Even if that is infinite, `-out[0, 0]` bounds the loss. A term that the model spans already stands apart.
    """
    copy(products, size, out)
    weakest, worst = 0, 0.0
    for slot in range(1, size):
        pivot = out[slot, slot]
        for k in range(size):
            row[k] = out[slot, k] if pivot > SPANNED else 0.0
        if pivot <= SPANNED:
            if products[slot, slot] > SPANNED:
                weakest, worst = slot, np.inf
            pivot = 1.0
        for i in range(size):
            factor = row[i] / pivot
            for k in range(size):
                out[i, k] -= factor * row[k]
        for k in range(size):
            out[slot, k] = out[k, slot] = row[k] / pivot
        out[slot, slot] = -1 / pivot
    for i in range(size):
        for k in range(size):
            out[i, k] = -out[i, k]
        if i > 0 and out[i, i] > worst:
            weakest, worst = i, out[i, i]
    return weakest, worst


@in_place
def changes(
    matrix: Array, size: int, owners: Array, widths: Array, block: Array, row: Array, out: Array
) -> None:
    """For each slot, how much eliminating its whole candidate would change the loss."""
    for slot in range(1, size):
        pivot = matrix[slot, slot]
        out[slot] = matrix[0, slot] * matrix[0, slot] / pivot if pivot > SPANNED else 0.0
    if len(block) <= 2:
        return
    for slot in range(1, size):
        if widths[owners[slot]] > 1:
            out[slot] = -1.0
    for first in range(1, size):
        if out[first] < 0:
            width = 0
            for i in range(size):
                if i == 0 or owners[i] == owners[first]:
                    column = 0
                    for k in range(size):
                        if k == 0 or owners[k] == owners[first]:
                            block[width, column] = matrix[i, k]
                            column += 1
                    width += 1
            block[0, 0] = 0.0
            for left in range(width, 1, -1):
                remove(block, left, left - 1, left > 0, row)
            for i in range(first, size):
                if owners[i] == owners[first]:
                    out[i] = -block[0, 0]


@in_place
def separable_costs(inverse: Array, size: int, row: Array, out: Array) -> None:
    """A cost for each slot, such that dropping any set of terms costs at least the sum of theirs.

    Dropping D costs max over u of 2 u'b - u'Hu, with u zero outside D. Give u the signs of b: then only
    entries of H that agree with those signs count against it, and Gershgorin moves them to the diagonal.
    """
    row[0] = 0.0
    for k in range(1, size):
        row[k] = (1.0 if inverse[0, k] >= 0 else -1.0) / np.sqrt(inverse[k, k])
    for i in range(1, size):
        total, scale = 0.0, row[i]
        for k in range(size):
            correlation = inverse[i, k] * row[k] * scale
            total += correlation if correlation > 0 else 0.0
        out[i] = (inverse[0, i] * scale) ** 2 / total


@in_place
def sort(values: Array, count: int, out: Array) -> None:
    """By counting smaller values, which has no branch to mispredict."""
    for i in range(count):
        out[i] = -1.0
    for i in range(count):
        rank = 0
        for k in range(count):
            rank += values[k] < values[i]
        out[rank] = values[i]
    for i in range(1, count):
        out[i] = max(out[i], out[i - 1])


@in_place
def best_pair(products: Array, size: int, least: float, diagonal: Array) -> tuple[float, int, int]:
    """The two slots that lower the loss most, if by more than `least`, and by how much."""
    first = second = 0
    for k in range(size):
        diagonal[k] = products[k, k]
    diagonal[0] = -1.0
    for i in range(2, size):
        pivot = 1 / diagonal[i] if diagonal[i] > SPANNED else 0.0
        slope = products[0, i] * pivot
        alone, hits = slope * products[0, i], 0
        for k in range(i):
            pull, spread = products[0, k] - slope * products[i, k], diagonal[k] - pivot * products[i, k] ** 2
            hits += (pull * pull > (least - alone) * spread) & (spread > SPANNED)
        if hits or alone > least:
            for k in range(1, i):
                pull = products[0, k] - slope * products[i, k]
                spread = diagonal[k] - pivot * products[i, k] ** 2
                gain = alone + (pull * pull / spread if spread > SPANNED else 0.0)
                if gain > least:
                    least, first, second = gain, i, k
    return least, first, second
