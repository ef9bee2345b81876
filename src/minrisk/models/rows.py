"""The arguments of `fit`, checked and kept together."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import as_rows, lazily
from minrisk.data.table import Table, as_table
from minrisk.data.vectors import as_numbers, as_vector, as_weights, encode_labels
from minrisk.errors import InputError, OneClassError, listed, notify
from minrisk.objective.loss import Loss
from minrisk.runtime.passes import is_partitioned
from minrisk.selection.folds import Fold, make_folds, thinned, within

MOST_CLASSES = 10_000


class Rows(NamedTuple):
    """Only rows of positive weight; `kept` marks them among the user's, if there were others.

    With `classes`, y numbers them from 0. `groups` are numbered from 0 too.
    """

    table: Table
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None
    classes: np.ndarray | None = None
    kept: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        weights, offset, groups = (
            v if v is None else v[rows] for v in (self.weights, self.offset, self.groups)
        )
        return Rows(self.table.take(rows), self.y[rows], weights, offset, groups, self.classes)

    def take_both(self, fold: Fold) -> list["Rows"]:
        return [self.take(fold.train), self.take(fold.test)]

    def check_targets(self, check: Callable[[np.ndarray], None]) -> None:
        check(self.y)

    def at_most(self, count: int) -> "Rows":
        return self if len(self.y) <= count else self.take(thinned(np.arange(len(self.y)), count))

    @property
    def labels(self) -> np.ndarray:
        """The targets as the user gave them."""
        return self.y if self.classes is None else self.classes[self.y.astype(np.intp)]

    @property
    def originals(self) -> np.ndarray:
        """Each row's position among the user's."""
        return np.arange(len(self.y)) if self.kept is None else np.flatnonzero(self.kept)

    def split(self, fold: Fold) -> tuple["Rows", "Rows"]:
        """Classes are numbered as training has them. Held-out rows of other classes are left out."""
        train, test = self.take_both(fold)
        if (
            self.classes is None
            or len(self.classes) == 2
            or len(present := np.unique(train.y)) == len(self.classes)
        ):
            return train, test
        test = test.take(as_rows(np.isin(test.y, present)))
        number = np.full(len(self.classes), -1, dtype=np.float64 if len(present) == 2 else np.intp)
        number[present] = np.arange(len(present))
        train = train._replace(y=lazily(np.take, number, train.y), classes=self.classes[present])
        return train, test._replace(y=lazily(np.take, number, test.y))

    def scored_for(self, loss: Loss) -> "Rows":
        """A margin loss takes two classes as -1 and 1."""
        return self._replace(y=2 * self.y - 1) if loss.is_margin and loss.n_outputs == 1 else self

    def one_against_rest(self, k: int) -> "Rows":
        return self._replace(y=np.where(self.y == k, 1.0, -1.0), classes=np.array([-1, 1]), kept=None)

    def folds(self, cv: Any, random_state: Any) -> list[Fold]:
        folds = self._asked_folds(cv, random_state)
        if self.classes is None or isinstance(cv, Integral):
            return folds
        if any(np.isin(self.y[test], self.y[train]).any() for train, test in folds):
            return folds
        notify(
            "No fold of cv holds out a class that it also trains on, as when rows are sorted by class. "
            "Shuffled folds are used instead."
        )
        return self._asked_folds(max(len(folds), 2), random_state)

    def _asked_folds(self, cv: Any, random_state: Any) -> list[Fold]:
        stratify = self.classes is not None
        if (
            self.kept is None
            or isinstance(cv, Integral)
            or (hasattr(cv, "get_n_splits") and not hasattr(cv, "test_fold"))
        ):
            return make_folds(cv, self.y, stratify=stratify, groups=self.groups, random_state=random_state)
        # These folds name the user's own row numbers.
        number, folds = np.cumsum(self.kept) - 1, within(make_folds(cv, self.kept), self.kept, len(self.kept))
        return make_folds([Fold(number[train], number[test]) for train, test in folds], self.y)


def read_any_rows(X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, classify: bool) -> Rows:
    """For a model that needs only sums over the rows, and so takes a Dask collection too.

    One model may also hand another the `Rows` that it has read.
    """
    if isinstance(X, Rows):
        return X
    if not is_partitioned(X):
        return read_rows(X, y, sample_weight, offset, groups, classify)
    from minrisk.models.partitioned_rows import read_partitioned

    return read_partitioned(X, y, sample_weight, offset, groups, classify)


def read_rows(X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, classify: bool) -> Rows:
    table = as_table(X)
    n_rows = table.n_rows
    rows = Rows(
        table,
        as_vector(y, "y", n_rows) if classify else as_numbers(y, "y", n_rows),
        as_weights(sample_weight, n_rows),
        None if offset is None else as_numbers(offset, "offset", n_rows),
        None if groups is None else as_vector(groups, "groups", n_rows),
    )
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))._replace(kept=rows.weights > 0)
    if rows.groups is not None:
        rows = rows._replace(groups=encode_labels(rows.groups, "groups")[1].astype(np.intp))
    if not classify:
        return rows
    classes, codes = encode_labels(rows.y, "y")
    check_classes(classes)
    codes = codes.astype(np.float64 if len(classes) == 2 else np.intp, copy=False)
    return Rows(rows.table, codes, rows.weights, rows.offset, rows.groups, classes, rows.kept)


def read_more_rows(X: Any, y: Any, sample_weight: Any, offset: Any, classes: np.ndarray | None) -> Rows:
    """For a model whose classes, if it has any, are settled."""
    if classes is None:
        return read_rows(X, y, sample_weight, offset, None, False)
    table = as_table(X)
    labels = as_vector(y, "y", table.n_rows)
    if (numbers := class_numbers(classes, labels)).min() < 0:
        strays = listed(dict.fromkeys(labels[numbers < 0].tolist()))
        raise InputError(f"y has {strays}, but the model's classes are {listed(classes)}.")
    rows = read_rows(table, numbers, sample_weight, offset, None, False)
    return rows._replace(y=rows.y if len(classes) == 2 else rows.y.astype(np.intp), classes=classes)


def read_classes(labels: Any) -> np.ndarray:
    classes = encode_labels(as_vector(labels, "classes", len(labels)), "classes")[0]
    check_classes(classes)
    return classes


def class_numbers(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    labels, codes = encode_labels(y, "y")
    number_of = {label: k for k, label in enumerate(classes.tolist())}
    return np.array([number_of.get(label, -1) for label in labels.tolist()])[codes]


def check_classes(classes: np.ndarray) -> None:
    if len(classes) == 1:
        error = OneClassError(f"y has only one class, {listed(classes)}. Classification needs at least two.")
        error.label = classes[0]
        raise error
    if classes.dtype.kind in "fO":
        numbers = [label for label in classes.tolist() if isinstance(label, float)]
        if any(abs(number) == np.inf for number in numbers):
            raise InputError("y holds infinity.")
        if len(classes) > 2 and not all(number.is_integer() for number in numbers):
            raise InputError("Unknown label type: y is continuous. Use a regressor, or turn y into classes.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}.")
