"""The arguments of `fit` when X is a Dask collection. Each partition is read as any table in memory is."""

from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np

from minrisk.data import row_sample
from minrisk.data.lazy import Lazy, Source, at_once, lazily, sampled, total
from minrisk.data.partitioned_table import PartitionedTable
from minrisk.data.picking import take_rows
from minrisk.data.row_sample import most_sampled
from minrisk.data.table import Table
from minrisk.errors import InputError
from minrisk.models.partition_piece import CutApart, Piece, numbered, read_piece
from minrisk.models.partition_survey import Survey, survey
from minrisk.models.row_totals import RowTotals
from minrisk.models.rows import Rows, check_classes, read_rows
from minrisk.runtime.partitions import Partitions, stack
from minrisk.selection.folds import Fold
from minrisk.selection.lazy_folds import counted_folds, listed_folds
from minrisk.selection.shuffling import shuffled_within, shuffling_keys

Array = np.ndarray


class PartitionedRows(Rows):
    """Every vector is lazy, and so are the two masks of a fold."""

    table: PartitionedTable

    def take(self, rows: Any) -> Rows:
        """One pass, which finds all that a fit of these rows needs to start."""
        whole = self.table
        y: Any = self.y[rows]
        weights, offset, groups = (
            v if v is None else v[rows] for v in (self.weights, self.offset, self.groups)
        )
        local = lazily(_marked, whole.local, rows)
        local.is_kept = True
        totals = total(RowTotals.of, local, y, weights, self.classes is not None)
        if totals is None:
            y.known["len"] = 0
            return self._replace(y=y)
        layout = (whole.origin[rows], whole.pack_ends, whole.depth + 1)
        table = PartitionedTable(local, whole.sample, weights, totals.columns, totals.n_rows, *layout)
        table.native = lazily(_native_rows, whole.native, rows)
        table.totals.not_numbers |= whole.totals.not_numbers
        totals.tell(y, weights)
        return PartitionedRows(table, y, weights, offset, groups, self.classes)

    def take_both(self, fold: Fold) -> list[Rows]:
        return at_once(self.y, *(partial(self.take, mask) for mask in fold))

    def check_targets(self, check: Any) -> None:
        """The sample and the two extremes show any fault of range, and only then is the row looked for."""
        try:
            check(np.r_[self.y.min(), self.y.max(), sampled(self.y)])
        except InputError:
            total(check, self.y)

    @property
    def sample(self) -> Rows:
        return Rows(*map(sampled, (self.table.local, *self[1:5])))._replace(classes=self.classes)

    def drawn(self, shares: Any, random_state: Any) -> Any:
        """A mask of that share of the rows, or those of each class. Partitioning does not change it."""
        table, keys = self.table, shuffling_keys(random_state, self.table.depth + 1)
        sizes = np.diff(table.pack_ends, prepend=0)
        lasts = table.pack_ends - sizes + np.ceil(shares * sizes)
        places = lazily(shuffled_within, table.origin[2], table.pack_ends, keys)
        return places < lazily(np.take, lasts, np.searchsorted(table.pack_ends, places, "right"))

    def in_memory(self, least_of_a_class: int, random_state: Any) -> Rows:
        """As many rows as the sample may have. A rare class has more than its share, with less weight."""
        sizes = np.diff(self.table.pack_ends, prepend=0)
        most = most_sampled(self.table.sample, row_sample.MOST_ROWS)
        usual = min(most / len(self.y), 1.0)
        shares = np.clip(min(least_of_a_class, most / len(sizes)) / sizes, usual, 1.0)
        mask = self.drawn(shares, random_state)
        vectors = [v if v is None else v[mask] for v in self[1:5]]
        parts = total(lambda *own: [own], lazily(_native_rows, self.table.native, mask), *vectors)
        X, y, weights, offset, groups = (None if each[0] is None else stack(each) for each in zip(*parts))
        if self.classes is None:
            return _in_memory(X, y, weights, offset, groups, False)
        numbers = np.asarray(y, dtype=np.intp)
        if np.ptp(shares):
            weights = (usual / shares)[numbers] * (1.0 if weights is None else weights)
        return _in_memory(X, self.classes[numbers], weights, offset, groups, True)

    def folds(self, cv: Any, random_state: Any) -> list[Fold]:
        table = self.table
        if isinstance(cv, Integral):
            strata = None if self.classes is None else self.y
            return counted_folds(int(cv), table, strata, self.groups, random_state)
        if isinstance(cv, list) and cv and isinstance(cv[0][0], Lazy):
            return cv
        if hasattr(cv, "get_n_splits") and not hasattr(cv, "test_fold"):
            return listed_folds(cv, table.origin[1], table.pack_ends[-1])
        return listed_folds(cv, table.origin[0], table.origin.known["n_given"])


def _marked(table: Table, mask: Array) -> Table | None:
    return table.take(np.flatnonzero(mask)) if mask.any() else None


def _native_rows(X: Any, mask: Array | None) -> Any:
    return X if mask is None else take_rows(X, np.flatnonzero(mask)) if mask.any() else None


def _in_memory(X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, classify: bool) -> Rows:
    rows = read_rows(X, y, sample_weight, offset, groups, classify)
    rows.table.native = X
    return rows


def read_partitioned(X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, classify: bool) -> Rows:
    """A table that is no larger than the sample comes back as rows in memory."""
    if y is None:
        raise InputError("This call requires y to be passed, but the target y is None.")
    vectors = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    source = Source(X if isinstance(X, Partitions) else Partitions(X, vectors))
    piece = lazily(read_piece, Lazy(source, None, ()), classify, source.partitions.is_shuffled)
    try:
        found = survey(piece, source.partitions.n_partitions)
    except CutApart:
        source.partitions = Partitions(X, vectors, trusts_lengths=False)
        found = survey(piece, source.partitions.n_partitions)
    if found.totals.n_rows == found.sample.n_rows and found.n_given == found.totals.n_rows:
        _, X, y, sample_weight, offset, groups = found.sample.arguments()
        return _in_memory(X, y, sample_weight, offset, groups, classify)
    source.sample, piece.is_kept = found.sample.arguments(), True
    return _from_survey(piece, found, sample_weight is not None, offset is not None)


def _from_survey(piece: Lazy, found: Survey, has_weights: bool, has_offset: bool) -> Rows:
    totals, classes, group_labels = found.totals, found.classes, found.group_labels
    if classes is not None:
        check_classes(classes)
    local = lazily(numbered, piece, classes, group_labels, found.sizes)
    table, y, weights, offset, groups = (lazily(attrgetter(name), local) for name in Rows._fields[:5])
    origin = lazily(Piece.origin, piece, y, *found.starts(), ndim=2)
    local.is_kept = origin.is_kept = True
    origin.known["n_given"] = found.n_given
    weights, offset = weights if has_weights else None, offset if has_offset else None
    totals.tell(y, weights, classes)
    if group_labels is not None:
        groups.known |= {"max": len(group_labels) - 1, "unique": np.arange(len(group_labels))}
    layout = (origin, found.pack_ends)
    whole = PartitionedTable(table, sampled(table), weights, totals.columns, totals.n_rows, *layout)
    whole.native = lazily(lambda own, _: _native_rows(own.given[0], own.rows.kept), piece, local)
    return PartitionedRows(whole, y, weights, offset, None if group_labels is None else groups, classes)
