"""What a set of decisions cost, once the truth is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.decisions.costs import REJECTED, CostTable
from minrisk.decisions.estimate import estimate_mean


@dataclass(frozen=True, eq=False)
class Evaluation:
    """mean_cost, se: per row. Without a `reject_cost` they cover the decided rows alone.

    reject_rate: the rejected share of the weight.
    confusion: the weight of the rows, true `classes` by `decisions`.
    decisions: the actions and, if the rule can reject, its reject label.
    """

    mean_cost: float
    se: float
    reject_rate: float
    confusion: np.ndarray
    classes: np.ndarray
    decisions: np.ndarray

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion table, and return the Matplotlib axes."""
        from minrisk.plots.decisions import plot_confusion

        title = f"Mean cost {self.mean_cost:.3g} (standard error {self.se:.2g})"
        return plot_confusion(self.confusion, self.classes, self.decisions, title, ax)


def row_costs(table: CostTable, truth: np.ndarray, chosen: np.ndarray, X: Any) -> np.ndarray:
    """The cost of each row's decision; NaN for a rejection that has no price."""
    costs = np.take_along_axis(table.incurred(truth, X), chosen[:, None], axis=1)[:, 0]
    return np.where(chosen == REJECTED, table.rejection(X, len(truth)), costs)


def evaluate_decisions(
    table: CostTable,
    decisions: np.ndarray,
    truth: np.ndarray,
    chosen: np.ndarray,
    X: Any,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
) -> Evaluation:
    """`truth` and `chosen` are positions among the table's classes and actions."""
    cost = estimate_mean(row_costs(table, truth, chosen, X), weights, groups)
    shape = len(table.classes), len(decisions)
    cells = truth * shape[1] + chosen % shape[1]
    confusion = np.bincount(cells, weights, minlength=shape[0] * shape[1]).reshape(shape)
    reject_rate = float(np.average(chosen == REJECTED, weights=weights))
    return Evaluation(cost.mean, cost.se, reject_rate, confusion, table.classes, decisions)
