"""A rule's evaluation on a Dask collection, in one pass. Only its two curves come from a sample."""

from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from minrisk.data import row_sample
from minrisk.data.row_sample import RowSample
from minrisk.data.vectors import as_vector, as_weights, labels_of
from minrisk.decisions.curves import Outcomes, Reliability
from minrisk.decisions.estimate import MeanTotals
from minrisk.decisions.evaluation import Evaluation, evaluate_decisions, row_costs
from minrisk.decisions.rows import class_positions
from minrisk.errors import InputError
from minrisk.runtime.partitions import Partitions


@dataclass
class _Totals:
    """`first` is one partition's evaluation, without its rows. The others are over all partitions so far."""

    first: Evaluation
    cost: MeanTotals
    confusion: np.ndarray
    rejected: float
    log_loss: float
    reliability: Any
    outcomes: Any

    def __add__(self, other: "_Totals") -> "_Totals":
        names = ("confusion", "rejected", "log_loss", "reliability", "outcomes")
        sums = (None if getattr(self, n) is None else getattr(self, n) + getattr(other, n) for n in names)
        return replace(self, cost=self.cost.merged(other.cost), **dict(zip(names, sums)))  # type: ignore[arg-type]


def _evaluate(
    rule: Any, quota: int, number: int, X: Any, y: Any, weights: Any, offset: Any, groups: Any
) -> Any:
    n_rows = X.shape[0]
    if n_rows == 0 or (weights is not None and np.all(np.asarray(weights) == 0)):
        return None
    proba = rule.predict_proba(X, offset)
    chosen, truth = rule.choose(proba, X)[0], class_positions(rule.classes_, as_vector(y, "y", n_rows))
    weights, known = as_weights(weights, n_rows), proba if rule.has_probabilities else None
    found = evaluate_decisions(rule.cost_table_, rule.decisions_, truth, chosen, X, weights, None, known)
    labels = None if groups is None else np.take(*labels_of(groups, "groups", n_rows, None))
    cost, weight = (
        MeanTotals.of(row_costs(rule.cost_table_, truth, chosen, X), weights, labels),
        found.confusion.sum(),
    )
    totals = _Totals(found, cost, found.confusion, found.reject_rate * weight, 0.0, None, None)
    if (rows := found.outcomes) is not None:
        whereabouts = np.array([np.full(n_rows, number), np.arange(n_rows)])
        totals.outcomes = RowSample.of(rows[:5], whereabouts, quota, 1.0, row_sample.MOST_ROWS)
        totals.log_loss, totals.reliability = found.log_loss * weight, rows.binned()
        totals.first = replace(found, outcomes=Outcomes._make([*[np.empty(0)] * 5, *rows[5:]]))
    return totals


def evaluate_partitioned(rule: Any, X: Any, y: Any, weights: Any, offset: Any, groups: Any) -> Evaluation:
    partitions = Partitions(X, {"y": y, "sample_weight": weights, "offset": offset, "groups": groups})
    quota = max(2 * row_sample.MOST_ROWS // partitions.n_partitions, row_sample.LEAST_ROWS)
    totals = partitions.reduce(partial(_evaluate, rule, quota), add)
    if totals is None:
        raise InputError("X is empty: it has 0 rows, or none with any weight.")
    weight, outcomes, (mean, se) = totals.confusion.sum(), totals.first.outcomes, totals.cost.estimate
    found = replace(
        totals.first, mean_cost=mean, se=se, reject_rate=totals.rejected / weight, confusion=totals.confusion
    )
    if outcomes is not None:
        sample = dict(zip(outcomes._fields, totals.outcomes.arguments()[1:]))
        found = replace(found, outcomes=outcomes._replace(**sample))
        vars(found).update(log_loss=totals.log_loss / weight, reliability=Reliability.of(totals.reliability))
    return found
