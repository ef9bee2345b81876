"""Splitting rows into training and held-out parts."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from numbers import Integral
from operator import add
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import class_weights, total
from minrisk.data.vectors import encode_labels
from minrisk.errors import InputError, counted
from minrisk.selection.shuffling import class_ranks, shuffled_within, shuffling_keys

MOST_PERMUTED_ROWS = 20_000  # More are shuffled as a partitioned table's are, which is quicker too.


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


class Complementary(list[Fold]):
    """Folds whose held-out parts divide the rows, and each trains on all the others."""


class Pieces:
    """Sums over `Complementary` folds' held-out parts. Subtracting one from the whole would lose digits."""

    def __init__(self, held_out: list[Any]) -> None:
        self.held_out, self._before = held_out, list(accumulate(held_out))
        self._after = list(accumulate(held_out[:0:-1]))[::-1]
        self.whole = self._before[-1]

    def without(self, k: int) -> Any:
        return reduce(add, self._before[max(k - 1, 0) : k] + self._after[k : k + 1])


def check_count(count: int) -> None:
    if count < 2:
        raise InputError(f"cv must be at least 2; got {count}.")


def make_folds(
    cv: Any,
    y: np.ndarray,
    *,
    stratify: bool = False,
    groups: np.ndarray | None = None,
    random_state: Any = 0,
) -> list[Fold]:
    """Folds from a count, a scikit-learn splitter, or pairs of training and held-out rows.

    A count shuffles, keeps groups together, spreads each class evenly, and shrinks to fit few rows.
    """
    if isinstance(cv, Integral):
        check_count(int(cv))
        fold_of_row = _shuffle(y, stratify, groups, random_state) % int(cv)
        held_out = (fold_of_row == k for k in range(fold_of_row.max() + 1))
        return Complementary(Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(f"cv must be a count, a splitter, or pairs of training and test rows; got {cv!r}.")
    pairs = cv.split(np.empty((len(y), 1)), y, groups) if hasattr(cv, "split") else cv
    rows = np.arange(len(y))
    try:
        folds = [Fold(rows[train], rows[test]) for train, test in pairs]
    except (IndexError, ValueError) as error:
        raise InputError(f"cv does not fit these {len(y):,} rows: {error}") from None
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise InputError("cv must give at least one fold, each with training rows and held-out rows.")

    def cover(parts: Sequence[np.ndarray]) -> bool:
        return sum(map(len, parts)) == len(y) and bool(np.bincount(np.concatenate(parts), None, len(y)).all())

    return Complementary(folds) if all(map(cover, [[fold.test for fold in folds], *folds])) else folds


def hold_out(
    share: float, y: np.ndarray, stratify: bool, groups: np.ndarray | None, random_state: Any
) -> Fold:
    """About that share of the rows, or of the groups, and of each class. Training keeps every class."""
    place = _shuffle(y, stratify, groups, random_state)
    is_held_out = np.floor((place + 1) * share + 0.5) > np.floor(place * share + 0.5)
    for lost in np.setdiff1d(y, y[~is_held_out]) if stratify else ():
        is_held_out &= place != place[y == lost][0]
    if not 0 < np.count_nonzero(is_held_out) < len(y):
        unit = counted(int(place.max()) + 1, "sample" if groups is None else "group")
        raise InputError(f"{unit} are too few to hold out a share of {share:g} and train on the rest.")
    return Fold(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))


def within(folds: Sequence[Fold], kept: np.ndarray, n_rows: int) -> list[Fold]:
    """What is left of the folds among these rows."""
    is_kept = np.zeros(n_rows, dtype=bool)
    is_kept[kept] = True
    parts = [Fold(*(part[is_kept[part]] for part in fold)) for fold in folds]
    return [fold for fold in parts if len(fold.train) and len(fold.test)]


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of them, drawn at random but always alike."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _shuffle(y: np.ndarray, stratify: bool, groups: np.ndarray | None, random_state: Any) -> np.ndarray:
    """Each row's place in a shuffled pack of rows, or of groups, that has one class after another."""
    classes = encode_labels(y, "y")[1].astype(np.intp) if stratify else None
    if groups is None and len(y) > MOST_PERMUTED_ROWS:
        numbers = np.zeros(len(y), dtype=np.intp) if classes is None else classes
        ends = np.cumsum(counts := np.bincount(numbers))
        return shuffled_within(
            (ends - counts)[numbers] + class_ranks(numbers), ends, shuffling_keys(random_state)
        )
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return shuffled_units(units, classes, random_state, "sample" if groups is None else "group")[units]


def shuffled_units(units: Any, classes: Any, random_state: Any, unit: str = "group") -> np.ndarray:
    """The place of each unit. Units and any classes are numbered from 0, and may be lazy.

    A number that no row has changes nothing, so some rows of a table are shuffled as a table of them is.
    """
    rarity = None
    if classes is not None:
        rarity = np.argsort(np.argsort(-class_weights(classes, None, int(classes.max()) + 1), kind="stable"))
    sizes, strata = total(_sizes_and_strata, units, classes, rarity, combine=_of_both)
    present = np.flatnonzero(sizes)
    if (count := len(present)) < 2:
        raise InputError(f"Holding out rows needs at least 2 {unit}s; there is {counted(count, unit)}.")
    shuffled = present[np.random.default_rng(random_state).permutation(count)]
    place = np.zeros(len(sizes), dtype=np.intp)
    place[shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]] = np.arange(count)
    return place


def _sizes_and_strata(units: np.ndarray, classes: Any, rarity: np.ndarray | None) -> np.ndarray:
    """2 by units. A group counts as its rarest class."""
    sizes = np.bincount(units)
    strata = np.zeros_like(sizes)
    if rarity is not None:
        np.maximum.at(strata, units, rarity[classes.astype(np.intp, copy=False)])
    return np.array([sizes, strata])


def _of_both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    width = max(first.shape[1], second.shape[1])
    first, second = (np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in (first, second))
    return np.array([first[0] + second[0], np.maximum(first[1], second[1])])


def forward_folds(time: np.ndarray, n_folds: int = 5, groups: np.ndarray | None = None) -> list[Fold]:
    """Folds that train on the past and test on the next period. Rows of one time stay together.

    With groups, a fold does not train on the groups that it tests.
    """
    _, moment, counts = np.unique(time, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise InputError("Folds that run forwards need at least 2 different times.")
    period_of_moment = (np.cumsum(counts) - counts) * (n_folds + 1) // len(time)
    period_of_moment[-1] = max(period_of_moment[-1], 1)
    period = period_of_moment[moment]
    folds = []
    for later in np.unique(period)[1:]:
        train, test = period < later, period == later
        if groups is not None:
            train &= ~np.isin(groups, groups[test])
        if train.any():
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise InputError("Every group runs through all periods, so none can be held out from the past.")
    return folds
