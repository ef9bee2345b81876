"""A classifier's scores for rows that it was not fitted to, from no more fits than are needed."""

import warnings
from dataclasses import dataclass
from math import ceil, inf
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from minrisk.decisions.any_estimator import for_folds, settled
from minrisk.decisions.rows import count_rows, take_params
from minrisk.decisions.scores import Labelled, part_of
from minrisk.runtime.caching import cached_property
from minrisk.selection.folds import Fold, make_folds
from minrisk.selection.shuffling import shuffled_within, shuffling_keys

Array = np.ndarray
# A few parameters that are learnt from this many rows cost about 1e-4 in log loss.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 10_000, 500
LACKS_A_CLASS = "a fold lacks a class"


class HeldOutScores(NamedTuple):
    """Row numbers and their scores, classes by rows. `failure` says why they are training rows after all."""

    rows: Array
    scores: Array
    failure: str | None


@dataclass
class Folding:
    """A fitted classifier and its rows, in memory. On partitions the same rows are held out."""

    fitted: Any
    data: Labelled
    cv: Any
    random_state: Any
    n_jobs: int | None

    @property
    def at_hand(self) -> Labelled:
        """The rows that can be read without a pass."""
        return self.data

    @property
    def is_frozen(self) -> bool:
        return isinstance(self.fitted, FrozenEstimator)

    @property
    def n_units(self) -> int:
        """At worst, a group's rows are copies of one."""
        rows, groups = self._rows, self.data.groups
        return len(rows) if groups is None else int(np.count_nonzero(np.bincount(groups[rows])))

    def held_out(self, source: str, appetite: int) -> HeldOutScores:
        """`appetite` multiplies the rows that are needed.

        A class that no fold could score, such as one of a single row, gets its scores from `fitted`.
        """
        if self.is_frozen:
            return HeldOutScores(*self._joined(source, []), None)
        folds = self._needed_folds(appetite) if isinstance(self.cv, Integral) else self._all_folds()
        results = self._try_each(for_folds(settled(self.fitted)), source, folds)
        parts = [result for result in results if not isinstance(result, str)]
        failure = None if parts else next(iter(results), "there is only one group")
        return HeldOutScores(*self._joined(source, parts), failure)

    def _needed_folds(self, appetite: int) -> list[Fold]:
        """Only as many as give enough held-out rows: on a large table, one."""
        if (n_units := self.n_units) < 2:
            return []
        sizes, count = self._class_sizes(), int(self.cv)
        n_rows = int(sizes.sum())
        units = appetite * max(ENOUGH_ROWS, ENOUGH_OF_A_CLASS * n_rows / sizes[sizes > 0].min())
        needed = units * n_rows / n_units
        if self.data.groups is None and 2 <= count <= n_rows / needed:
            first = np.arange(int(min(2 * needed, n_rows // count, self._most_rows)))
            return [
                self._fold_at(shuffled_within(first, np.array([n_rows]), shuffling_keys(self.random_state)))
            ]
        folds = self._all_folds()
        return folds[: ceil(len(folds) * needed / n_rows)]

    @property
    def _most_rows(self) -> float:
        return inf

    @cached_property
    def _rows(self) -> Array:
        return self.data.weighed()

    def _class_sizes(self) -> Array:
        return np.bincount(self.data.truth[self._rows])

    def _all_folds(self) -> list[Fold]:
        rows, truth, groups = self._rows, self.data.truth, self.data.groups
        if not isinstance(self.cv, Integral):
            folds = make_folds(self.cv, truth, groups=groups)
            return [Fold(*(part[np.isin(part, rows)] for part in fold)) for fold in folds]
        groups = None if groups is None else groups[rows]
        folds = make_folds(self.cv, truth[rows], stratify=True, groups=groups, random_state=self.random_state)
        return [Fold(rows[train], rows[test]) for train, test in folds]

    def _fold_at(self, places: Array) -> Fold:
        """Holds out the rows at these places in a pack of one class after another."""
        rows, is_test = self._rows, np.zeros(len(self._rows), dtype=bool)
        classes = self.data.truth[rows].astype(np.min_scalar_type(len(self.fitted.classes_)))
        is_test[np.argsort(classes, kind="stable")[places]] = True
        return Fold(rows[~is_test], rows[is_test])

    def _try_each(self, model: Any, source: str, folds: list[Fold]) -> list[Any]:
        """For each fold, its part for `_joined`, or why it has none."""
        n_classes = np.count_nonzero(self._class_sizes())
        return Parallel(self.n_jobs)(delayed(_score)(model, source, self.data, f, n_classes) for f in folds)

    def _joined(self, source: str, parts: list[Any]) -> tuple[Array, Array]:
        is_unscored, truth = self._class_sizes() > 0, self.data.truth
        for rows, _ in parts:
            is_unscored[truth[rows]] = False
        if len(rest := self._rows[is_unscored[truth[self._rows]]]):
            parts = [*parts, (rest, self.data.scored(self.fitted, source, rest))]
        return joined(parts)


def joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.concatenate([rows for rows, _ in parts]), np.hstack([scores for _, scores in parts])


def _score(model: Any, source: str, data: Labelled, fold: Fold, n_classes: int) -> tuple[Array, Array] | str:
    if np.count_nonzero(np.bincount(data.truth[fold.train])) < n_classes or not len(fold.test):
        return LACKS_A_CLASS
    with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given them.
        try:
            params = take_params(data.params, fold.train, count_rows(data.X))
            X = part_of(model, data.X, fold.train, fold.train)
            scores = data.scored(
                clone(model).fit(X, data.y[fold.train], **params), source, fold.test, fold.train
            )
        except (ValueError, LookupError) as error:  # Such as an encoder that meets a new level.
            return str(error).rstrip(".")
    return (fold.test, scores) if np.isfinite(scores.max(axis=0)).all() else "a fold's scores are not finite"
