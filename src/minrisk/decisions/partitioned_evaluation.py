"""A rule's evaluation on a Dask collection, in one pass. Only its two curves come from a sample."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.data import row_sample
from minrisk.data.row_sample import RowSample
from minrisk.data.vectors import labels_of
from minrisk.decisions.curves import Outcomes
from minrisk.decisions.evaluation import Decided, Evaluation, Totals
from minrisk.errors import InputError
from minrisk.runtime.partitions import Partitions

_PER_ROW = 5  # The first fields of `Outcomes`.


class _Part(NamedTuple):
    """If there are probabilities: a sample of the outcomes, and their other fields, from any partition."""

    totals: Totals
    sample: Any = None
    others: tuple[Any, ...] = ()

    def merged(self, other: "_Part") -> "_Part":
        return _Part(self.totals + other.totals, self.sample and self.sample + other.sample, self.others)


def _evaluate(
    rule: Any, quota: int, number: int, X: Any, y: Any, weights: Any, offset: Any, groups: Any
) -> _Part | None:
    n_rows = X.shape[0]
    if n_rows == 0 or (weights is not None and np.all(np.asarray(weights) == 0)):
        return None
    decided = Decided.by(rule, X, y, weights, offset)
    labels = None if groups is None else np.take(*labels_of(groups, "groups", n_rows, None))
    if (outcomes := decided.outcomes()) is None:
        return _Part(decided.totals(labels))
    whereabouts = np.array([np.full(n_rows, number), np.arange(n_rows)])
    sample = RowSample.of(outcomes[:_PER_ROW], whereabouts, quota, 1.0, row_sample.MOST_ROWS)
    return _Part(decided.totals(labels, outcomes), sample, outcomes[_PER_ROW:])


def evaluate_partitioned(rule: Any, X: Any, y: Any, weights: Any, offset: Any, groups: Any) -> Evaluation:
    partitions = Partitions(X, {"y": y, "sample_weight": weights, "offset": offset, "groups": groups})
    quota = max(2 * row_sample.MOST_ROWS // partitions.n_partitions, row_sample.LEAST_ROWS)
    whole = partitions.reduce(partial(_evaluate, rule, quota), _Part.merged)
    if whole is None:
        raise InputError("X is empty: it has 0 rows, or none with any weight.")
    outcomes = whole.sample and Outcomes(*whole.sample.arguments()[1:], *whole.others)
    return whole.totals.evaluation(rule.cost_table_, rule.decisions_, outcomes)
