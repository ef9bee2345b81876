"""What a set of decisions cost, once the truth is known."""

from dataclasses import dataclass, field
from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from minrisk.decisions.costs import REJECTED, CostTable
from minrisk.decisions.curves import Curve, Outcomes, Reliability, probability_losses
from minrisk.decisions.estimate import estimate_mean
from minrisk.errors import InputError, listed
from minrisk.plots import decisions as plots
from minrisk.plots.canvas import new_figure

_MOST_LINES = 8


@dataclass(frozen=True, eq=False)
class Evaluation:
    """mean_cost, se: per row. Without a `reject_cost` they cover the decided rows alone.

    reject_rate: the rejected share of the weight.
    confusion: the weight of the rows, true `classes` by `decisions`.
    decisions: the actions and, if the rule can reject, its reject label.
    outcomes: the rows' probabilities and costs, from which the curves are drawn.
    """

    mean_cost: float
    se: float
    reject_rate: float
    confusion: np.ndarray
    classes: np.ndarray
    decisions: np.ndarray
    outcomes: Outcomes | None = field(default=None, repr=False)

    @cached_property
    def reliability(self) -> Reliability:
        """Each class's mean probability beside its frequency, in bins of the probability."""
        return self._outcomes.reliability()

    @property
    def calibration(self) -> float:
        """The calibration error: the mean gap between probability and frequency, over bins and classes."""
        return nan if self.outcomes is None else self.reliability.error

    @cached_property
    def log_loss(self) -> float:
        rows = self._outcomes
        return float(np.average(probability_losses(rows.proba, rows.truth), weights=rows.weights))

    def cost_curve(self, label: Any = None) -> Curve:
        """The mean cost of acting on a class, by default the last, above each threshold on its probability.

        Other rows get the cheapest other action, and none is rejected.
        """
        labels = self.classes.tolist()
        if label is not None and label not in labels:
            raise InputError(f"{label!r} is no class. The classes are {listed(labels)}.")
        return self._outcomes.cost_curve(len(labels) - 1 if label is None else labels.index(label))

    def rejection_curve(self) -> Curve:
        """The likeliest class's error rate on the rows that are left, against the share rejected."""
        return self._outcomes.rejection_curve()

    def plot(self, figure: Any = None) -> Any:
        """Draw the four plots below, and return the figure. Each of them takes and returns an axes."""
        if self.outcomes is None:
            return self.plot_confusion(figure and figure.subplots()).figure
        panels = (self.plot_confusion, self.plot_reliability, self.plot_thresholds, self.plot_rejection)
        figure = figure or new_figure(10, 8)
        for draw, ax in zip(panels, figure.subplots(2, 2).flat):
            draw(ax)
        return figure

    def plot_confusion(self, ax: Any = None) -> Any:
        title = f"Mean cost {self.mean_cost:.3g} (standard error {self.se:.2g})"
        return plots.plot_confusion(self.confusion, self.classes, self.decisions, title, ax)

    def plot_reliability(self, ax: Any = None) -> Any:
        bins, shown = self.reliability, self.shown()
        lines = {self.classes[k]: (bins.probability[k], bins.frequency[k], bins.rows[k]) for k in shown}
        return plots.plot_reliability(lines, f"Calibration error {self.calibration:.2g}", ax)

    def plot_thresholds(self, ax: Any = None) -> Any:
        curves = {self.classes[k]: self._outcomes.cost_curve(k) for k in self.shown()}
        return plots.plot_thresholds(curves, self.mean_cost, self._outcomes.break_even, ax)

    def plot_rejection(self, ax: Any = None) -> Any:
        return plots.plot_rejection(*self.rejection_curve(), self.reject_rate, ax)

    @property
    def _outcomes(self) -> Outcomes:
        if self.outcomes is None:
            raise InputError("These decisions came without probabilities.")
        return self.outcomes

    def shown(self) -> list[int]:
        """Of two classes the later, and otherwise the commonest."""
        commonest = np.argsort(-self.confusion.sum(axis=1), kind="stable")[:_MOST_LINES]
        return [1] if len(self.classes) == 2 else sorted(commonest.tolist())


def row_costs(table: CostTable, truth: np.ndarray, chosen: np.ndarray, X: Any) -> np.ndarray:
    """The cost of each row's decision; NaN for a rejection that has no price."""
    costs = np.take_along_axis(table.incurred(truth, X), chosen[:, None], axis=1)[:, 0]
    return np.where(chosen == REJECTED, table.rejection(X, len(truth)), costs)


def confusion_of(
    table: CostTable, decisions: np.ndarray, truth: np.ndarray, chosen: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    shape = len(table.classes), len(decisions)
    cells = truth * shape[1] + chosen % shape[1]
    return np.bincount(cells, weights, minlength=shape[0] * shape[1]).reshape(shape)


def evaluate_decisions(
    table: CostTable,
    decisions: np.ndarray,
    truth: np.ndarray,
    chosen: np.ndarray,
    X: Any,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    proba: np.ndarray | None = None,
) -> Evaluation:
    """`truth` and `chosen` are positions among the table's classes and actions."""
    cost = estimate_mean(row_costs(table, truth, chosen, X), weights, groups)
    confusion = confusion_of(table, decisions, truth, chosen, weights)
    reject_rate = float(np.average(chosen == REJECTED, weights=weights))
    outcomes = None if proba is None else Outcomes.of(table, proba, truth, X, weights)
    return Evaluation(cost.mean, cost.se, reject_rate, confusion, table.classes, decisions, outcomes)
