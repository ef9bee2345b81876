"""What a rule learns about a classifier of a partitioned table. Only a bounded number of scores come back."""

import warnings
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from minrisk.data.lazy import class_weights, lazily, total
from minrisk.decisions.rows import class_positions
from minrisk.decisions.scores import ENOUGH_OF_A_CLASS, ENOUGH_ROWS, for_folds, read_scores, settled
from minrisk.decisions.training import Scored, Trial
from minrisk.errors import InputError, MinriskWarning
from minrisk.runtime.caching import cached_property

Array = np.ndarray
_MOST_SCORES = 2**22


@dataclass
class PartitionedTrial(Trial):
    """`data` is the sample of `rows`."""

    rows: Any = None

    @property
    def n_units(self) -> int:
        return len(self.rows.y) if self.rows.groups is None else int(self.rows.groups.max()) + 1

    def truth_of(self, rows: Any) -> Any:
        """A frozen classifier may have more classes than the rows do."""
        return lazily(
            np.take, class_positions(self.fitted.classes_, rows.classes), lazily(np.asarray, rows.y, np.intp)
        )

    @cached_property
    def shares(self) -> Array:
        rows, shares = self.rows, np.zeros(len(self.fitted.classes_))
        weights = class_weights(rows.y, rows.weights, len(rows.classes))
        shares[class_positions(self.fitted.classes_, rows.classes)] = weights / weights.sum()
        return shares

    @cached_property
    def tested(self) -> tuple[Any, Any, str | None]:
        """Some rows, a model that was fitted without them, and why there is none, if so."""
        rows, count = self.rows, int(self.cv) if isinstance(self.cv, Integral) else 5
        sizes = np.diff(rows.table.pack_ends, prepend=0)
        needed = 2 * max(ENOUGH_ROWS, ENOUGH_OF_A_CLASS * len(rows.y) / sizes.min())
        share = min(needed * (4 if self.method == "isotonic" else 1), _MOST_SCORES / len(sizes)) / len(rows.y)
        if self.is_frozen:
            return rows.take(rows.drawn(share, self.random_state)), self.fitted, None
        if rows.groups is None:
            is_test = rows.drawn(share := min(share, 1 / count), self.random_state)
            fold = (~is_test, is_test)
        else:
            train, is_test = rows.folds(count, self.random_state)[0]
            fold = (train, is_test & rows.drawn(share * count, self.random_state))
        train, test = rows.take_both(fold)
        try:
            if len(np.unique(train.y)) < len(sizes) or not len(test.y):
                raise InputError("a fold lacks a class")
            with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given them.
                return test, for_folds(settled(self.fitted)).fit(train, None), None
        except InputError as error:
            return rows.take(rows.drawn(share, self.random_state)), self.fitted, str(error).rstrip(".")

    def scores_of(self, model: Any, rows: Any) -> Any:
        return lazily(partial(_quiet_scores, model, self.source), rows.table.native, rows.offset, ndim=2)

    @cached_property
    def scored(self) -> Scored:
        rows, model, failure = self.tested
        parts = total(
            lambda *own: [own], self.scores_of(model, rows), self.truth_of(rows), rows.weights, rows.groups
        )
        scores, truth, weights, groups = (
            None if p[0] is None else np.concatenate(p, axis=-1) for p in zip(*parts)
        )
        assert scores is not None
        assert truth is not None
        return Scored(scores, truth, weights, groups, failure)

    def weights_under(self, rows: Any, priors: Array | None) -> Any:
        if priors is None:
            return rows.weights
        ratios = lazily(np.take, priors / np.maximum(self.shares, 1e-300), self.truth_of(rows))
        return ratios if rows.weights is None else ratios * rows.weights

    def trained_on(self, priors: Array | None) -> tuple[Any, Any, Any]:
        return self.rows.table.native, self.rows.offset, self.weights_under(self.rows, priors)

    def tested_on(self, priors: Array | None) -> tuple[Any, Any, Any]:
        rows, model, _ = self.tested
        return rows.table.native, self.scores_of(model, rows), self.weights_under(rows, priors)


def _quiet_scores(model: Any, source: str, X: Any, offset: Any) -> Array:
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):  # The fit has named the gaps.
        return read_scores(model, source, X, offset)
