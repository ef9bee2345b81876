"""Which rows fit the candidates, which choose among them, and which judge the choice."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import InputError
from minrisk.models.rows import Rows
from minrisk.selection.folds import Fold, hold_out, thinned, within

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
        others = within([*folds[k + 1 :], *folds[:k]], outer.train, n_rows)
        inner = _neighbours(others, k, len(folds), n_rows) or _split_again(rows, outer.train, random_state)
        nests.append(Nest(_capped(outer), list(map(_capped, inner))))
    return nests


def _neighbours(others: list[Fold], k: int, n_folds: int, n_rows: int) -> list[Fold]:
    """Of the folds that follow the k-th in a ring. Neighbours choose each other, and more rows need fewer."""
    if n_rows >= 2 * FEW_ROWS and len(others) >= 2:
        pairs_with_next = k % 2 == 0 and k < n_folds - 1
        return [others[0] if pairs_with_next else others[-1]]
    reach = 2 if n_rows < FEW_ROWS else 1
    return others if len(others) <= 2 * reach else [*others[:reach], *others[-reach:]]


def _split_again(rows: Rows, train: Array, random_state: Any) -> list[Fold]:
    groups = None if rows.groups is None else rows.groups[train]
    try:
        fold = hold_out(0.25, rows.y[train], rows.classes is not None, groups, random_state)
    except InputError:
        return []
    return [Fold(train[fold.train], train[fold.test])]


def _capped(fold: Fold) -> Fold:
    return Fold(thinned(fold.train, MOST_TRAINING_ROWS), thinned(fold.test, MOST_TEST_ROWS))
