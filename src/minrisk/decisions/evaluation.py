"""What a set of decisions cost, once the truth is known."""

from dataclasses import dataclass, field
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.vectors import as_vector, as_weights
from minrisk.decisions.costs import REJECTED, CostTable
from minrisk.decisions.curves import Curve, Outcomes, Reliability
from minrisk.decisions.estimate import MeanTotals
from minrisk.decisions.rows import class_positions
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
        return self._outcomes.summed_log_loss() / float(self._outcomes.weights.sum())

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


class Decided(NamedTuple):
    """Rows with their decisions. `truth` and `chosen` are positions among the classes and the actions."""

    table: CostTable
    decisions: np.ndarray
    truth: np.ndarray
    chosen: np.ndarray
    X: Any
    weights: np.ndarray | None
    proba: np.ndarray | None

    @classmethod
    def by(cls, rule: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> "Decided":
        proba = rule.predict_proba(X, offset)
        chosen, truth = (
            rule.choose(proba, X)[0],
            class_positions(rule.classes_, as_vector(y, "y", len(proba))),
        )
        weights, known = as_weights(sample_weight, len(proba)), proba if rule.has_probabilities else None
        return cls(rule.cost_table_, rule.decisions_, truth, chosen, X, weights, known)

    def outcomes(self) -> Outcomes | None:
        return (
            None
            if self.proba is None
            else Outcomes.of(self.table, self.proba, self.truth, self.X, self.weights)
        )

    def totals(self, groups: np.ndarray | None, outcomes: Outcomes | None = None) -> "Totals":
        table, decisions, truth, chosen, X, weights, _ = self
        cost, shape = (
            MeanTotals.of(row_costs(table, truth, chosen, X), weights, groups),
            (len(table.classes), len(decisions)),
        )
        confusion = np.bincount(truth * shape[1] + chosen % shape[1], weights, shape[0] * shape[1]).reshape(
            shape
        )
        if outcomes is None:
            return Totals(cost, confusion)
        return Totals(cost, confusion, outcomes.summed_log_loss(), outcomes.binned())

    def evaluation(self, groups: np.ndarray | None) -> Evaluation:
        return self.totals(groups).evaluation(self.table, self.decisions, self.outcomes())


@dataclass(frozen=True)
class Totals:
    """What an evaluation needs of some rows. The last two are only for rows that will not be at hand."""

    cost: MeanTotals
    confusion: np.ndarray
    log_loss: float = 0.0
    binned: np.ndarray | None = None

    def __add__(self, other: "Totals") -> "Totals":
        binned = None if self.binned is None else self.binned + other.binned
        return Totals(
            self.cost.merged(other.cost),
            self.confusion + other.confusion,
            self.log_loss + other.log_loss,
            binned,
        )

    def evaluation(self, table: CostTable, decisions: np.ndarray, outcomes: Outcomes | None) -> Evaluation:
        """The `outcomes` may be a sample of the rows."""
        weight, rejected = self.confusion.sum(), self.confusion[:, len(table.actions) :].sum()
        found = Evaluation(
            *self.cost.estimate, float(rejected / weight), self.confusion, table.classes, decisions, outcomes
        )
        if self.binned is not None:  # In place of those that it would work out from the sample.
            vars(found).update(log_loss=self.log_loss / weight, reliability=Reliability.of(self.binned))
        return found
