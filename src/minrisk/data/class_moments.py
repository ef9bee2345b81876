"""Each class's weights, and its means and spreads column by column. All of these merge."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import lazily
from minrisk.data.moments import EPSILON
from minrisk.data.numbers import NotFinite, Numbers
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray


class Labelled(NamedTuple):
    """Each row's class, numbered from 0, and its weight."""

    y: Array
    weights: Array | None
    n_classes: int

    @property
    def local(self) -> Any:
        """For `total`: itself, or each partition's."""
        return lazily(Labelled, *self)

    def take(self, rows: slice | Array) -> "Labelled":
        return Labelled(self.y[rows], None if self.weights is None else self.weights[rows], self.n_classes)

    def in_class_order(self) -> tuple[Array, Array]:
        """The rows, and the edges between one class's and the next's."""
        order = np.argsort(self.y.astype(np.uint8 if self.n_classes <= 256 else np.uint16), kind="stable")
        return order, np.append(0, np.bincount(self.y, minlength=self.n_classes).cumsum())

    def members(self) -> list[tuple[int, Array]]:
        """Each class that has rows, with those rows."""
        order, edges = self.in_class_order()
        return [(k, order[a:b]) for k, (a, b) in enumerate(pairwise(edges.tolist())) if b > a]

    def for_kernels(self) -> tuple[Array, Array]:
        from minrisk.runtime.compiler import frozen, unsigned

        return unsigned(self.y), frozen(np.empty(0) if self.weights is None else self.weights)


@dataclass
class ClassWeights:
    """Each class's sum of weights and of their squares."""

    total: Array
    squares: Array
    n_rows: int

    @classmethod
    def of(cls, labelled: Labelled) -> "ClassWeights":
        y, weights, n_classes = labelled
        total = np.bincount(y, weights, n_classes).astype(np.float64)
        return cls(total, total if weights is None else np.bincount(y, weights**2, n_classes), len(y))

    def __add__(self, other: "ClassWeights") -> "ClassWeights":
        return ClassWeights(
            self.total + other.total, self.squares + other.squares, self.n_rows + other.n_rows
        )

    @property
    def one_row(self) -> Array:
        """The weight that a mean uses up: 1, so that weights count as repeats, unless they are smaller."""
        return np.minimum(ratio(self.squares, self.total), 1.0)


def ratio(top: Array, bottom: Array) -> Array:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)


def degrees_of_freedom(weight: Array, one_row: Array) -> Array:
    return np.where(weight > one_row * (1 + 1e-12), weight - one_row, 0.0)


def beyond_rounding(variance: Array, mean: Array) -> Array:
    """0 where the values differ in their last digits only."""
    return np.where(variance > np.square(4 * EPSILON * mean), variance, 0.0)


@dataclass
class ColumnMoments:
    """Classes by columns, over the observed values: their weight, mean and squared deviations from it."""

    weight: Array
    mean: Array
    squares: Array

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        weight, shift = self.weight + other.weight, other.mean - self.mean
        share = ratio(other.weight, weight)
        squares = self.squares + other.squares + self.weight * share * shift * shift
        return ColumnMoments(weight, self.mean + share * shift, squares)

    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and variance, over all classes."""
        shares = ratio(self.weight, self.weight.sum(axis=0))
        anchor = np.take_along_axis(self.mean, shares.argmax(axis=0)[None], axis=0)[0]
        mean = anchor + (shares * (self.mean - anchor)).sum(axis=0)
        between = (shares * (self.mean - mean) * (self.mean - mean)).sum(axis=0)
        return mean, ratio(self.squares.sum(axis=0), self.weight.sum(axis=0)) + between


def column_moments(numbers: Numbers, labelled: Labelled) -> tuple[ColumnMoments, Array]:
    """Also returns each column's number of gaps."""

    def block(rows: slice) -> tuple[ColumnMoments, Array]:
        n_missing = np.zeros(numbers.width, dtype=np.int64)
        if not (numbers.is_small or numbers.is_sparse):
            return _compiled(numbers, rows, labelled.take(rows), n_missing), n_missing
        parts = chunks(rows, max(2**20 // numbers.width, 16))
        moments = (_in_numpy(numbers.dense_block(part), labelled.take(part), n_missing) for part in parts)
        return reduce(add, moments), n_missing

    moments, n_missing = zip(*parallel_map(block, numbers.split(4 * labelled.n_classes * numbers.width)))
    total = reduce(add, moments)
    if not np.isfinite(total.overall()[1]).all():
        raise NotFinite
    return total, reduce(add, n_missing)


def _from_sums(anchor: Array, first: Array, second: Array, weight: Array) -> ColumnMoments:
    shift = ratio(first, weight)
    return ColumnMoments(weight, anchor + shift, np.maximum(second - first * shift, 0.0))


def _in_numpy(values: Array, labelled: Labelled, n_missing: Array) -> ColumnMoments:
    sums = np.zeros((4, labelled.n_classes, values.shape[1]))
    for k, rows in labelled.members():
        own, weights = (
            values[rows],
            np.ones(len(rows)) if labelled.weights is None else labelled.weights[rows],
        )
        anchor, weight, gaps = own[weights.argmax()].copy(), weights.sum(), np.isnan(own)
        if gaps.any():
            n_missing += gaps.sum(axis=0)
            heaviest = (weights[:, None] * ~gaps).argmax(axis=0)
            anchor, weight = own[heaviest, np.arange(len(anchor))], weights @ ~gaps
            anchor[weight == 0] = 0.0
            np.copyto(own, anchor, where=gaps)
        own -= anchor
        sums[0, k], sums[1, k], sums[2, k], sums[3, k] = anchor, weights @ own, weights @ (own * own), weight
    return _from_sums(*sums)


def _compiled(numbers: Numbers, rows: slice, labelled: Labelled, n_missing: Array) -> ColumnMoments:
    from minrisk.data.class_kernels import add_moments

    # The padding keeps the sums that a loop writes away from those that it reads, so that it vectorises.
    sums, complete = np.zeros((labelled.n_classes, 4, numbers.width + 64)), np.zeros(labelled.n_classes)
    y, weights = labelled.for_kernels()
    for part, matrix in numbers.by_rows(rows):
        add_moments(matrix, y[part], weights[part], sums, complete, n_missing)
    anchor, first, second, weight = sums[..., : numbers.width].swapaxes(0, 1)
    return _from_sums(anchor, first, second, weight + complete[:, None])
