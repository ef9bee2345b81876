"""One partition, read as any table in memory is."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.picking import take_rows
from minrisk.data.table import as_table
from minrisk.data.vectors import as_numbers, labels_of, refuse_rows
from minrisk.errors import InputError, counted
from minrisk.models.rows import Rows
from minrisk.runtime.row_order import order_by_content
from minrisk.selection.shuffling import class_ranks

Array = np.ndarray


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
