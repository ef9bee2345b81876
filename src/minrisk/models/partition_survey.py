"""The first pass over a partitioned table: its sizes, classes, groups, column totals and a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minrisk.data import row_sample
from minrisk.data.lazy import Lazy, total
from minrisk.data.row_sample import RowSample, most_sampled
from minrisk.data.vectors import encode_labels
from minrisk.errors import InputError
from minrisk.models.partition_piece import Piece
from minrisk.models.row_totals import RowTotals
from minrisk.models.rows import MOST_CLASSES, check_classes

Array = np.ndarray
MOST_GROUPS = 10_000_000


@dataclass
class Survey:
    """sizes: each partition's rows, of any weight. counts: by partition, the rows of each label."""

    totals: Any
    sample: Any
    sizes: dict[int, int]
    counts: dict[int, dict[Any, int]]
    classes: Array | None
    group_labels: Array | None

    @classmethod
    def of(cls, n_partitions: int, most_rows: int, piece: Piece) -> "Survey":
        rows, sizes = piece.rows, {piece.number: piece.n_given}
        if not len(rows.y):
            return cls(None, None, sizes, {}, None, None)
        totals = RowTotals.of(rows.table, rows.y, rows.weights, rows.classes is not None)
        counts: dict[Any, int] = {None: len(rows.y)}
        if rows.classes is not None:
            labels = _joined(rows.classes, rows.classes[:0], "y", MOST_CLASSES).tolist()
            totals.by_class = {labels[int(code)]: sums for code, sums in totals.by_class.items()}
            counts = dict(zip(labels, np.bincount(rows.y).tolist()))
        most = most_sampled(rows.table, most_rows)
        share = most / n_partitions  # With a margin, since the partition with the densest keys sets the rate.
        sample = _sample(piece, int(share + 4 * share**0.5 + 10), 1.0, most)
        return cls(
            totals,
            sample,
            sizes,
            {piece.number: counts},
            rows.classes,
            piece.group_labels,
        )

    def __add__(self, other: "Survey") -> "Survey":
        sizes, counts = self.sizes | other.sizes, self.counts | other.counts
        if self.totals is None or other.totals is None:
            filled = other if self.totals is None else self
            return Survey(filled.totals, filled.sample, sizes, counts, filled.classes, filled.group_labels)
        classes = _joined(self.classes, other.classes, "y", MOST_CLASSES)
        groups = _joined(self.group_labels, other.group_labels, "groups", MOST_GROUPS)
        return Survey(self.totals + other.totals, self.sample + other.sample, sizes, counts, classes, groups)

    @property
    def n_given(self) -> int:
        return sum(self.sizes.values())

    def _counts(self) -> Array:
        """Partitions by classes."""
        labels = [None] if self.classes is None else self.classes.tolist()
        partitions = (self.counts.get(number, {}) for number in range(max(self.sizes) + 1))
        return np.array([[counts.get(label, 0) for label in labels] for counts in partitions])

    @property
    def pack_ends(self) -> Array:
        return np.cumsum(self._counts().sum(axis=0))

    def starts(self) -> tuple[Array, Array]:
        """Of each partition among all rows and among those kept, and of each of its classes in the pack."""
        counts = self._counts()
        sizes = np.array([[self.sizes.get(number, 0) for number in range(len(counts))], counts.sum(axis=1)])
        in_pack = (np.cumsum(counts.T).reshape(counts.T.shape) - counts.T).T
        return np.cumsum(sizes, axis=1) - sizes, in_pack


def _joined(first: Array | None, second: Array | None, name: str, most: int) -> Any:
    if first is None or second is None:
        return None
    is_alike = (first.dtype.kind in "biuf") == (second.dtype.kind in "biuf")
    both = np.concatenate([first, second], dtype=None if is_alike else object)
    labels = np.unique(encode_labels(both, name)[0]) if both.dtype.kind == "O" else np.unique(both)
    if len(labels) > most:
        if name == "y":
            check_classes(labels)
        raise InputError(f"{name} has over {most:,} different values, the limit for a partitioned table.")
    return labels


def _sample(piece: Piece, quota: int, rate: float, most: int) -> RowSample | None:
    if not len(piece.rows.y):
        return None
    whereabouts = piece.whereabouts(None if piece.rows.classes is None else piece.rows.y)
    return RowSample.of(piece.given, whereabouts, quota, rate, most)


def survey(piece: Lazy, n_partitions: int) -> Survey:
    found = total(partial(Survey.of, n_partitions, row_sample.MOST_ROWS), piece)
    if found is None:
        raise InputError("X is empty: it has 0 rows.")
    if found.totals is None:
        raise InputError("Every sample_weight is zero, so no rows are left.")
    n_rows, most = found.totals.n_rows, found.sample.most
    if found.sample.n_rows < (n_rows if n_rows <= most else most / 4):  # The partitions were very uneven.
        found.sample = total(partial(_sample, quota=most, rate=1.1 * most / n_rows, most=most), piece)
    return found
