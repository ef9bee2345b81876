"""Held-out scores on a partitioned table. The folds share their passes, and the scores are bounded."""

import warnings
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from minrisk.data.lazy import class_weights, lazily, sampled, together
from minrisk.data.picking import take_rows
from minrisk.decisions.folding import LACKS_A_CLASS, Folding, joined
from minrisk.decisions.rows import class_positions
from minrisk.decisions.scores import Labelled, quiet_scores
from minrisk.errors import InputError
from minrisk.runtime.caching import cached_property
from minrisk.selection.folds import Fold
from minrisk.selection.lazy_folds import pack_of

Array = np.ndarray
MOST_SCORES = 2**22


class _Part(NamedTuple):
    """A model, a lazy mask of the rows that it is to score, and how many of those each class has."""

    model: Any
    mask: Any
    sizes: Array


@dataclass
class PartitionedFolding(Folding):
    """`data` is lazy. Held-out rows are numbered within their partitions."""

    rows: Any

    @classmethod
    def of(
        cls, fitted: Any, rows: Any, cv: Any, random_state: Any, n_jobs: int | None
    ) -> "PartitionedFolding":
        positions = class_positions(fitted.classes_, rows.classes)  # A frozen one may have more classes.
        truth = lazily(np.take, positions, lazily(np.asarray, rows.y, np.intp))
        truth.known["weights", id(rows.weights)] = (
            positions,
            class_weights(rows.y, rows.weights, len(positions)),
        )
        data = Labelled(rows.table.native, rows.y, truth, rows.weights, rows.offset, rows.groups, {})
        return cls(fitted, data, cv, random_state, n_jobs, rows)

    @cached_property
    def at_hand(self) -> Labelled:
        X, sample = sampled(self.rows.table.native), self.rows.sample
        return Labelled.of(
            self.fitted.classes_, X, sample.labels, sample.weights, sample.offset, sample.groups, {}
        )

    @property
    def n_units(self) -> int:
        return len(self.rows.y if self.rows.groups is None else np.unique(self.rows.groups))

    @property
    def _most_rows(self) -> float:
        return MOST_SCORES / len(self.rows.classes)

    def _class_sizes(self) -> Array:
        return _sizes(self.rows)

    def _all_folds(self) -> list[Fold]:
        return self.rows.folds(self.cv, self.random_state)

    def _fold_at(self, places: Array) -> Fold:
        is_test = np.isin(pack_of(self.rows.table)[0], places)
        return Fold(~is_test, is_test)

    def _try_each(self, model: Any, source: str, folds: list[Fold]) -> list[Any]:
        def fit(fold: Fold) -> _Part | str:
            train, test = self.rows.take_both(fold)
            if not (len(train.y) and len(test.y) and _sizes(train).all()):
                return LACKS_A_CLASS
            try:
                return _Part(clone(model).fit(train, None), fold.test, _sizes(test))
            except InputError as error:
                return str(error).rstrip(".")

        with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given them.
            return together(self.rows.y, fit, folds)

    def _joined(self, source: str, parts: list[Any]) -> tuple[Array, Array]:
        rows, sizes = self.rows, self._class_sizes()
        if (rest := np.where(sum(part.sizes for part in parts), 0, sizes)).any():
            parts = [*parts, _Part(self.fitted, np.isin(rows.y, np.flatnonzero(rest)), rest)]
        models, masks, counts = zip(*parts)
        if (share := self._most_rows / np.sum(counts)) < 1:
            masks = tuple(mask & rows.drawn(share, self.random_state) for mask in masks)
        both = lazily(partial(_scored, models, source), rows.table.native, rows.offset, *masks)
        return lazily(itemgetter(0), both), lazily(itemgetter(1), both, ndim=2)


def _sizes(rows: Any) -> Array:
    return class_weights(rows.y, None, len(rows.classes))


def _scored(models: Any, source: str, X: Any, offset: Any, *masks: Array) -> tuple[Array, Array] | None:
    parts = [
        (rows, quiet_scores(model, source, take_rows(X, rows), take_rows(offset, rows)))
        for model, rows in zip(models, map(np.flatnonzero, masks))
        if len(rows)
    ]
    return joined(parts) if parts else None
