"""The first pass over a partitioned table: its sizes, classes, groups, column totals and a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.data import row_sample
from minrisk.data.column_totals import ColumnTotals, totals_by_type
from minrisk.data.lazy import Lazy, total
from minrisk.data.picking import take_rows
from minrisk.data.row_sample import RowSample, most_sampled
from minrisk.data.table import Table, as_table
from minrisk.data.vectors import as_numbers, encode_labels, labels_of, refuse_rows
from minrisk.errors import InputError, counted
from minrisk.models.rows import MOST_CLASSES, Rows, check_classes
from minrisk.runtime.row_order import order_by_content
from minrisk.selection.shuffling import class_ranks

Array = np.ndarray
MOST_GROUPS = 10_000_000


class CutApart(InputError):
    """X and a vector have as many partitions, but of other lengths."""


class Piece(NamedTuple):
    """A partition's rows of positive weight, with classes and groups numbered by its own labels.

    number: the partition's; or for the sample its rows' `whereabouts`.
    is_shuffled: whether the rows come in another order in each pass. Folds then follow their contents.
    """

    number: Any
    given: tuple[Any, ...]
    rows: Rows
    group_labels: Array | None
    is_shuffled: bool

    @property
    def n_given(self) -> int:
        return self.given[0].shape[0]

    def whereabouts(self, y: Array | None) -> Array:
        """4 by rows: the partition, and the position there among all rows, those kept, and its class."""
        if isinstance(self.number, np.ndarray):
            return self.number
        n_rows, kept = len(self.rows.y), self.rows.kept
        positions = np.arange(n_rows) if kept is None else np.flatnonzero(kept)
        order: Any = slice(None)
        ranks = np.empty(n_rows, dtype=np.intp)
        if self.is_shuffled:
            order = order_by_content(tuple(take_rows(values, positions) for values in self.given))
        ranks[order] = np.arange(n_rows) if y is None else class_ranks(y[order])
        return np.array([np.full(n_rows, self.number), positions, np.arange(n_rows), ranks])

    def origin(self, y: Array, starts: Array, class_starts: Array) -> Array:
        """Each row's position among all, among those kept, and in a pack of one class after another."""
        classes = None if class_starts.shape[1] == 1 else y.astype(np.intp)
        number, *positions, ranks = self.whereabouts(classes)
        return np.array(
            [
                *(starts[:, number] + positions),
                class_starts[number, 0 if classes is None else classes] + ranks,
            ]
        )


def read_piece(partition: tuple[Any, ...], classify: bool, is_shuffled: bool) -> Piece | None:
    number, X, y, weights, offset, groups = partition
    n_rows = X.shape[0]
    for name, vector in zip(("y", "sample_weight", "offset", "groups"), partition[2:]):
        if np.ndim(vector) and vector.shape[0] != n_rows:
            raise CutApart(f"X has {counted(n_rows, 'row')} but {name} has {vector.shape[0]:,}.")
    if n_rows == 0:
        return None
    y = np.full(n_rows, y) if np.isscalar(y) else y
    kept, table = None, as_table(X).with_whole_entries()
    if weights is not None:
        weights = as_numbers(
            np.full(n_rows, weights) if np.isscalar(weights) else weights, "sample_weight", n_rows
        )
        refuse_rows(weights < 0, "sample_weight is negative")
        kept = None if weights.all() else weights > 0
    offset = None if offset is None else as_numbers(offset, "offset", n_rows)
    rows = Rows(table, np.empty(n_rows) if classify else as_numbers(y, "y", n_rows), weights, offset, None)
    if kept is not None:
        rows = rows.take(np.flatnonzero(kept))._replace(kept=kept)
    group_labels = None
    if classify and len(rows.y):
        classes, codes = labels_of(y, "y", n_rows, kept)
        rows = rows._replace(y=codes, classes=classes)
    if groups is not None and len(rows.y):
        group_labels, codes = labels_of(groups, "groups", n_rows, kept)
        rows = rows._replace(groups=codes)
    return Piece(number, (X, y, weights, offset, groups), rows, group_labels, is_shuffled)


def numbered(
    piece: Piece, classes: Array | None, group_labels: Array | None, sizes: dict[int, int]
) -> Rows | None:
    """With classes and groups numbered as in the whole table."""
    rows = piece.rows
    if not isinstance(piece.number, np.ndarray) and sizes.get(piece.number) != piece.n_given:
        raise InputError("Its rows changed between two passes. The table must stay as it is during a fit.")
    if not len(rows.y):
        return None
    if classes is not None and rows.classes is not None:
        numbers = np.searchsorted(classes, rows.classes).astype(np.float64 if len(classes) == 2 else np.intp)
        rows = rows._replace(y=numbers.take(rows.y))
    if group_labels is not None and piece.group_labels is not None:
        rows = rows._replace(groups=np.searchsorted(group_labels, piece.group_labels)[rows.groups])
    return rows


@dataclass
class RowTotals:
    """y: its least value, its greatest, and its weighted sum. by_class: the weight of each label."""

    n_rows: int
    weight: float
    y: Array
    by_class: dict[Any, float]
    columns: ColumnTotals

    @classmethod
    def of(cls, table: Table, y: Array, weights: Array | None, has_classes: bool) -> "RowTotals":
        by_class = {}
        if has_classes:
            labels, codes = encode_labels(y, "y")
            by_class = dict(zip(labels.tolist(), np.bincount(codes, weights, len(labels)).tolist()))
            by_class = {label: weight for label, weight in by_class.items() if weight}
        weight, weighed = (len(y), y.sum()) if weights is None else (weights.sum(), weights @ y)
        extremes = np.array([y.min(), y.max(), weighed], dtype=np.float64)
        return cls(len(y), float(weight), extremes, by_class, totals_by_type(table, weights))

    def __add__(self, other: "RowTotals") -> "RowTotals":
        y = np.array([min(self.y[0], other.y[0]), max(self.y[1], other.y[1]), self.y[2] + other.y[2]])
        by_class = {
            k: self.by_class.get(k, 0.0) + other.by_class.get(k, 0.0) for k in self.by_class | other.by_class
        }
        return RowTotals(
            self.n_rows + other.n_rows, self.weight + other.weight, y, by_class, self.columns + other.columns
        )

    def tell(self, y: Lazy, weights: Lazy | None, classes: Array | None = None) -> None:
        """So that no pass asks again. With `classes`, these totals are by label and y is their numbers."""
        low, high, weighed = self.y
        if self.by_class:
            labels = sorted(self.by_class) if classes is None else classes.tolist()
            masses = np.array([self.by_class[label] for label in labels])
            values = np.array(labels) if classes is None else np.arange(len(labels))
            low, high, weighed = values[0], values[-1], values @ masses
            y.known |= {"unique": values, ("weights", id(weights)): (values, masses)}
        y.known |= {"len": self.n_rows, "min": low, "max": high}
        y.known["mean", id(weights)] = (weighed / self.weight, weights)
        if weights is not None:
            weights.known |= {"len": self.n_rows, "sum": self.weight}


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
            totals.by_class = {labels[int(code)]: weight for code, weight in totals.by_class.items()}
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
