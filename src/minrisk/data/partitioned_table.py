"""A table whose rows stay in their partitions. A schema is learnt from its totals."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.column_totals import MOST_LEVELS, ColumnTotals, totals_by_role
from minrisk.data.column_values import Labels
from minrisk.data.encoding import Encoded, encode
from minrisk.data.lazy import Lazy, lazily, total
from minrisk.data.moments import Moments
from minrisk.data.partitioned_storage import PartitionedStorage
from minrisk.data.schema import Gap, Schema
from minrisk.data.table import Table
from minrisk.data.words import Words, is_prose
from minrisk.errors import InputError

Array = np.ndarray
_FEW_ROWS = 200


class PartitionedTable(Table):
    """local: each partition's `Table`. sample: of the whole table, even where this is a part of it.

    totals: under these `weights`.
    origin: each row's position among the user's, among those kept, and in a pack of one class after another.
    pack_ends: where each class ends in that pack. depth: how many times rows were taken from the user's.
    """

    is_partitioned = True

    def __init__(
        self,
        local: Lazy,
        sample: Table,
        weights: Lazy | None,
        totals: ColumnTotals,
        n_rows: int,
        origin: Lazy,
        pack_ends: Array,
        depth: int = 0,
    ) -> None:
        self.local, self.sample, self.weights, self.totals = local, sample, weights, totals
        self.origin, self.pack_ends, self.depth = origin, pack_ends, depth
        self.n_rows, self.names, self.n_columns = n_rows, sample.names, sample.n_columns
        self.matrix, self.columns = None, ()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.local.__reduce__()

    @property
    def is_sparse(self) -> bool:
        return self.sample.is_sparse

    def holds_text(self, position: int) -> bool:
        tally = self.totals.labels.get(position)
        return position in self.totals.not_numbers or (tally is not None and tally.n_missing == self.n_rows)

    def holds_dates(self, position: int) -> bool:
        return self.sample.holds_dates(position)

    def are_boolean(self, positions: Array) -> Array:
        return self.sample.are_boolean(positions)

    def is_declared_category(self, position: int) -> bool:
        return self.sample.is_declared_category(position)

    def numbers(self, position: int) -> Any:
        return lazily(Table.numbers, self.local, position)

    def is_prose(self, position: int, labels: Labels | None = None) -> bool:
        """Totals have the labels of a column with few of them. The sample judges the others."""
        if (tally := self.totals.labels.get(position)) is None:
            return self.sample.is_prose(position)
        return is_prose(
            [value for value in tally.weights if value is not None], self.n_rows - tally.n_missing
        )

    def prepare(self, numbers: Sequence[int], labels: Sequence[int], texts: Sequence[int]) -> None:
        """Have the totals of these columns, by one more pass if the first one could not foresee them."""
        have = self.totals
        if np.isin(numbers, have.numbers.positions).all():
            numbers = []
        labels, texts = [j for j in labels if j not in have.labels], [j for j in texts if j not in have.words]
        if not (len(numbers) or labels or texts):
            return
        more = total(
            partial(totals_by_role, numbers=numbers, labels=labels, texts=texts), self.local, self.weights
        )
        if crowded := [j for j in labels if j not in more.labels]:
            raise InputError(
                f"The column {self.name(crowded[0])!r} has over {MOST_LEVELS:,} levels. If it is an "
                "identifier, ignore it."
            )
        self.totals = ColumnTotals(
            more.numbers if len(numbers) else have.numbers,
            have.labels | more.labels,
            have.words | more.words,
            have.not_numbers,
        )

    def weighed_labels(self, position: int, weights: Any) -> tuple[Labels, Any, int]:
        """A row for each label."""
        by_value, n_missing = self.totals.labels[position]
        values = [value for value in by_value if value is not None]
        weighed = np.array([by_value.get(None, 0.0), *map(by_value.__getitem__, values)])
        return Labels(np.arange(-1, len(values)), values), weighed, n_missing

    def words(self, position: int) -> Words:
        """One row that has every word, and a mark for each row that is missing."""
        import polars as pl

        found, n_missing = self.totals.words[position]
        counts = scipy.sparse.csr_array(np.ones((1, len(found))))
        return Words(counts, pl.Series(list(found), dtype=pl.String).sort(), np.broadcast_to(True, n_missing))

    def learn_gaps(self, schema: Schema) -> bool:
        numbers = self.totals.numbers.at(schema.numbers)
        schema.means = numbers.moments.mean.copy()
        for k in np.flatnonzero(numbers.n_missing):
            schema.n_missing[int(schema.numbers[k])] = int(numbers.n_missing[k])
        return bool(numbers.n_missing.any())

    def moments(self, schema: Schema) -> Moments:
        """Of the terms of a schema without formula or text, which need no further pass."""
        mean, variance, starts = np.ones(schema.n_terms), np.zeros(schema.n_terms), schema.first_terms()
        numbers = self.totals.numbers.at(schema.numbers)
        present = numbers.weights / (self.n_rows if self.weights is None else self.weights.sum())
        is_gappy, terms = numbers.n_missing > 0, starts[schema.numbers]
        mean[terms] = numbers.moments.mean
        variance[terms] = numbers.moments.variance * np.where(is_gappy, present, 1.0)
        indicators = [(terms[is_gappy] + 1, 1 - present[is_gappy])]
        indicators += [(starts[c.position] + np.arange(len(c.levels)), c.shares) for c in schema.categories]
        for places, shares in indicators:
            mean[places], variance[places] = shares, shares * (1 - shares)
        return Moments(mean, variance)

    def encoded(self, schema: Schema, suspects: Array | None) -> Encoded:
        """Its gaps are those of the table that the schema was learnt from, and only count their rows."""
        local = lazily(encode, schema, self.local, suspects)
        few = encode(
            schema.lenient(), self.sample.take(np.arange(min(self.sample.n_rows, _FEW_ROWS))), suspects
        )
        storage = PartitionedStorage.of(lazily(attrgetter("storage"), local), few.storage, self.n_rows)
        offset = None if few.offset is None else lazily(attrgetter("offset"), local)
        gappy = [*schema.indicated, *(j for j in schema.named_terms if j in schema.n_missing)]
        gaps = [Gap(schema.name(j), "missing", range(schema.n_missing[j])) for j in gappy]
        local.is_kept = True
        return Encoded(storage, offset, gaps)
