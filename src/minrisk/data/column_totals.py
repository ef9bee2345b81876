"""All that a schema needs to know of some rows' columns, as totals that merge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.columns import Columns
from minrisk.data.learning import learn
from minrisk.data.moments import Moments
from minrisk.data.table import Table
from minrisk.data.vocabulary import Vocabulary
from minrisk.errors import InputError

Array = np.ndarray
MOST_LEVELS = 1_000_000
_MOST_UNASKED_LEVELS = 20_000  # A column with more may be an identifier or prose, so it waits to be wanted.


class NumberTotals(NamedTuple):
    """For each of the columns at `positions`, of the rows that have a value."""

    positions: Array
    weights: Array
    moments: Moments
    n_missing: Array

    def at(self, positions: Array) -> "NumberTotals":
        places = np.searchsorted(self.positions, positions)
        moments = Moments(self.moments.mean[places], self.moments.variance[places])
        return NumberTotals(positions, self.weights[places], moments, self.n_missing[places])

    def merged(self, other: "NumberTotals") -> "NumberTotals":
        shared = np.intersect1d(self.positions, other.positions)
        first, second = self.at(shared), other.at(shared)
        weights = first.weights + second.weights
        moments = first.moments.merged(second.moments, second.weights / np.where(weights > 0, weights, 1.0))
        return NumberTotals(shared, weights, moments, first.n_missing + second.n_missing)


class Tally(NamedTuple):
    """The weight of each label, with None for missing; or of a text, its words, which have no weights."""

    weights: dict[Any, float]
    n_missing: int

    def merged(self, other: "Tally") -> "Tally":
        weights = dict(self.weights)
        for value, weight in other.weights.items():
            weights[value] = weights.get(value, 0.0) + weight
        return Tally(weights, self.n_missing + other.n_missing)


@dataclass
class ColumnTotals:
    """A column that either side lacks is left out of a sum. `not_numbers` held labels somewhere."""

    numbers: NumberTotals
    labels: dict[int, Tally] = field(default_factory=dict)
    words: dict[int, Tally] = field(default_factory=dict)
    not_numbers: frozenset[int] = frozenset()

    def __add__(self, other: "ColumnTotals") -> "ColumnTotals":
        labels, words = (
            {j: mine[j].merged(theirs[j]) for j in mine.keys() & theirs.keys()}
            for mine, theirs in ((self.labels, other.labels), (self.words, other.words))
        )
        labels = {j: tally for j, tally in labels.items() if len(tally.weights) <= MOST_LEVELS}
        return ColumnTotals(
            self.numbers.merged(other.numbers), labels, words, self.not_numbers | other.not_numbers
        )


def totals_by_type(table: Table, weights: Array | None) -> ColumnTotals:
    """Before anyone has said which columns count. So one that cannot be read is only left out."""
    labelled, numbers = list[int](), list(range(table.n_columns) if table.matrix is not None else ())
    for j in range(0 if table.matrix is not None else table.n_columns):
        with suppress(InputError):
            (labelled if table.holds_text(j) else numbers).append(j)
    try:
        totals = ColumnTotals(_number_totals(table, weights, numbers))
    except InputError:
        totals = ColumnTotals(_number_totals(table, weights, []))
    for j in labelled:
        with suppress(InputError):
            totals.labels |= _label_tallies(table, weights, j, _MOST_UNASKED_LEVELS)
    # The type of a column without values says nothing.
    empty = {j for j, tally in totals.labels.items() if tally.n_missing == table.n_rows}
    totals.not_numbers = frozenset(labelled) - empty
    return totals


def totals_by_role(
    table: Table, weights: Array | None, numbers: Sequence[int], labels: Sequence[int], texts: Sequence[int]
) -> ColumnTotals:
    totals = ColumnTotals(_number_totals(table, weights, numbers))
    for j in labels:
        totals.labels |= _label_tallies(table, weights, j, MOST_LEVELS)
    for j in texts:
        words = Vocabulary.learn(j, found := table.words(j)).words
        totals.words[j] = Tally(dict.fromkeys(words, 0.0), int(found.is_missing.sum()))
    return totals


def _label_tallies(table: Table, weights: Array | None, position: int, most: int) -> dict[int, Tally]:
    codes, values = table.labels(position)
    sums = np.bincount(np.add(codes, 1, dtype=np.intp), weights, len(values) + 1)
    if np.count_nonzero(sums) > most:
        return {}
    by_value = {values[k - 1] if k else None: float(sums[k]) for k in np.flatnonzero(sums).tolist()}
    return {position: Tally(by_value, int(np.count_nonzero(codes < 0)))}


def _number_totals(table: Table, weights: Array | None, numbers: Sequence[int]) -> NumberTotals:
    positions = np.array(numbers, dtype=np.intp)
    if not len(positions):
        return NumberTotals(positions, np.empty(0), Moments(np.empty(0), np.empty(0)), positions)
    others = np.setdiff1d(np.arange(table.n_columns), positions).tolist()
    dates = [] if table.matrix is not None else [j for j in numbers if table.holds_text(j)]
    columns = Columns(ignore=[*map(table.name, others)], dates=[*map(table.name, dates)])
    schema, _, (mean, variance), *_ = learn(table, columns if others or dates else None, None, weights)
    terms, n_missing = schema.first_terms()[positions], np.zeros(table.n_columns, dtype=np.intp)
    n_missing[list(schema.n_missing)] = list(schema.n_missing.values())
    n_missing, present = n_missing[positions], np.ones(len(positions))
    present[n_missing > 0] -= mean[terms[n_missing > 0] + 1]
    present[n_missing == table.n_rows] = 0.0
    moments = Moments(mean[terms], variance[terms] / np.where(present > 0, present, 1.0))
    return NumberTotals(
        positions, present * (table.n_rows if weights is None else weights.sum()), moments, n_missing
    )
