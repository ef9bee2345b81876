"""Which rows fit the candidates, which choose among them, and which judge the choice."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import InputError
from minrisk.models.rows import Rows
from minrisk.selection.folds import Fold, hold_out, thinned

Array = np.ndarray
FEW_ROWS, MANY_ROWS = 3000, 25_000
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 200_000, 100_000


class Nest(NamedTuple):
    """The `inner` folds lie within the `outer` one's training rows, and choose the model that it tests."""

    outer: Fold
    inner: list[Fold]


def plan(rows: Rows, cv: Any, random_state: Any) -> list[Nest]:
    """An inner fold is another outer fold less this one's test rows, so that two nests share each fit."""
    n_rows, stratify = len(rows.y), rows.classes is not None
    if isinstance(cv, Integral) and int(cv) >= 2 and n_rows > MANY_ROWS:
        folds = [hold_out(1 / int(cv), rows.y, stratify, rows.groups, random_state)]
    else:
        folds = rows.folds(cv, random_state)
    nests = []
    for k, outer in enumerate(folds):
        others = [*folds[k + 1 :], *folds[:k]]
        inner = within(others, outer.train, n_rows)
        if len(inner) > (4 if n_rows < FEW_ROWS else 2):  # Neighbours on both sides choose each other.
            reach = 2 if n_rows < FEW_ROWS else 1
            inner = [*inner[:reach], *inner[-reach:]]
        if n_rows >= 2 * FEW_ROWS and len(inner) == 2 and len(folds) > 2:  # One neighbour is enough.
            inner = [inner[k % 2 or -(k == len(folds) - 1)]]
        if not inner:
            inner = _split_again(rows, outer.train, random_state)
        nests.append(Nest(_capped(outer), list(map(_capped, inner))))
    return nests


def within(folds: Sequence[Fold], kept: Array, n_rows: int) -> list[Fold]:
    """What is left of the folds among these rows."""
    is_kept = np.zeros(n_rows, dtype=bool)
    is_kept[kept] = True
    parts = [Fold(*(part[is_kept[part]] for part in fold)) for fold in folds]
    return [fold for fold in parts if len(fold.train) and len(fold.test)]


def _split_again(rows: Rows, train: Array, random_state: Any) -> list[Fold]:
    groups = None if rows.groups is None else rows.groups[train]
    try:
        fold = hold_out(0.25, rows.y[train], rows.classes is not None, groups, random_state)
    except InputError:
        return []
    return [Fold(train[fold.train], train[fold.test])]


def _capped(fold: Fold) -> Fold:
    return Fold(thinned(fold.train, MOST_TRAINING_ROWS), thinned(fold.test, MOST_TEST_ROWS))
