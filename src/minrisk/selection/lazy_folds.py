"""Folds of a partitioned table, as lazy masks. They are those that the same rows would get in memory."""

from typing import Any

import numpy as np

from minrisk.data.lazy import Lazy, lazily
from minrisk.errors import InputError
from minrisk.selection.folds import Complementary, Fold, check_count, make_folds, shuffled_units
from minrisk.selection.shuffling import shuffled_within, shuffling_keys

Array = np.ndarray
MOST_FOLDS = 100


def counted_folds(
    count: int, places: Lazy, ends: Array, depth: int, classes: Any, groups: Any, random_state: Any
) -> list[Fold]:
    """`places` and `ends` describe a pack of the user's rows that has one class after another."""
    check_count(count)
    _check_few(count)
    if groups is None:
        shuffled = lazily(shuffled_within, places, ends, shuffling_keys(random_state, depth))
    else:
        of_group = shuffled_units(groups, classes, random_state)
        count = min(count, int(of_group.max()) + 1)
        shuffled = lazily(np.take, (of_group % count).astype(np.uint8), groups)
    fold_of_row = shuffled % count
    fold_of_row.is_kept = True
    return Complementary(Fold(fold_of_row != k, fold_of_row == k) for k in range(count))


def listed_folds(cv: Any, positions: Lazy, n_rows: int) -> list[Fold]:
    """From a splitter that needs only the number of rows, or from pairs of row numbers."""
    if hasattr(cv, "split"):
        if any(word in type(cv).__name__ for word in ("Stratified", "Group", "Leave")):
            raise InputError(
                f"{type(cv).__name__} needs all rows at once. Give cv a count: it stratifies classes and "
                "keeps groups together."
            )
        cv = cv.split(np.empty((n_rows, 0)))
    folds = make_folds(cv, np.broadcast_to(0, n_rows))
    _check_few(len(folds))
    return [Fold(*(lazily(_is_marked, _bits(rows, n_rows), positions) for rows in fold)) for fold in folds]


def _check_few(count: int) -> None:
    if count > MOST_FOLDS:
        raise InputError(f"A partitioned table takes up to {MOST_FOLDS} folds; got {count:,}.")


def _bits(rows: Array, n_rows: int) -> Array:
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    if np.count_nonzero(mask) < len(rows):
        raise InputError("A fold of a partitioned table cannot hold a row twice. Use weights.")
    return np.packbits(mask, bitorder="little")


def _is_marked(bits: Array, positions: Array) -> Array:
    return (bits[positions >> 3] >> (positions & 7) & 1).astype(bool)
