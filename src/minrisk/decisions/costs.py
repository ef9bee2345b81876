"""Costs by truth and action, and the action of least expected cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from minrisk.data.vectors import refuse_rows
from minrisk.decisions.rows import column_of
from minrisk.errors import InputError, listed

Cost = float | str  # A number, or the name of the column that holds each row's cost.
Costs = Mapping[Any, Mapping[Any, Cost]]
REJECTED = -1  # In place of an action's position.


def decide(
    proba: Any,
    classes: Sequence[Any] | np.ndarray,
    costs: Costs | None = None,
    reject_cost: Cost | None = None,
    *,
    reject_label: Any = "reject",
    X: Any = None,
) -> np.ndarray:
    """For each row of probabilities, the action of least expected cost.

    `costs[truth][action]` is a number, or the name of a column of `X`. Actions need not be classes.
    Without costs, every mistake costs 1. A row is rejected where that is cheaper than every action.
    """
    table = CostTable.build(classes, costs, reject_cost)
    proba = as_probabilities(proba, len(table.classes))
    labels = table.labels(reject_label) if reject_cost is not None else table.actions
    return labels[table.cheapest_or_rejected(proba, X)]


@dataclass(frozen=True)
class CostTable:
    """Checked costs, in the order of the classes and the actions."""

    classes: np.ndarray
    actions: np.ndarray
    fixed: np.ndarray  # Classes by actions; 0 where the cost comes from a column.
    varying: dict[tuple[int, int], str]
    reject_cost: Cost | None

    @classmethod
    def build(cls, classes: Any, costs: Costs | None, reject_cost: Cost | None = None) -> "CostTable":
        classes = classes if isinstance(classes, np.ndarray) else label_array(list(classes))
        truths = classes.tolist()
        if classes.ndim != 1 or not truths or len(set(truths)) < len(truths):
            raise InputError("classes must list each class once, in the order of the probabilities.")
        if reject_cost is not None:
            reject_cost = _checked(reject_cost, "reject_cost")
        if costs is None:
            return cls(classes, classes, 1 - np.eye(len(truths)), {}, reject_cost)
        actions = _actions(costs, truths)
        fixed, varying = np.zeros((len(truths), len(actions))), {}
        for k, truth in enumerate(truths):
            for a, action in enumerate(actions):
                pair = f"action {action!r} when the truth is {truth!r}"
                if action not in costs[truth]:
                    raise InputError(f"The costs lack the {pair}. Give every pair, also those that cost 0.")
                cost = _checked(costs[truth][action], f"The cost of {pair}")
                if isinstance(cost, str):
                    varying[k, a] = cost
                else:
                    fixed[k, a] = cost
        labels = classes if actions == truths else label_array(actions)
        return cls(classes, labels, fixed, varying, reject_cost)

    @property
    def columns(self) -> list[str]:
        """The columns of X that hold costs."""
        names = [*self.varying.values(), self.reject_cost]
        return list(dict.fromkeys(name for name in names if isinstance(name, str)))

    def labels(self, reject_label: Any) -> np.ndarray:
        """The actions and then the reject label, which `REJECTED` indexes."""
        if reject_label in [*self.classes.tolist(), *self.actions.tolist()]:
            raise InputError(
                f"{reject_label!r} is a class or an action, so it cannot also mark rejected rows. "
                "Rename it, or choose another reject_label."
            )
        return label_array([*self.actions.tolist(), reject_label])

    def expected(self, proba: np.ndarray, X: Any) -> np.ndarray:
        """Rows by actions, with each action's column contiguous."""
        expected = (self.fixed.T @ proba.T).T
        for (k, a), cost in self.by_row(X, len(proba)).items():
            expected[:, a] += proba[:, k] * cost
        return expected

    def cheapest(self, proba: np.ndarray, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cheapest action, the first of any that tie, and its expected cost."""
        if self.varying or not np.array_equal(self.fixed, 1 - np.eye(len(self.classes))):
            return _least(self.expected(proba, X))
        # Sums of the other classes' probabilities round, and could break a tie unlike the classifier.
        chosen, least = _least(-proba)
        return chosen, 1 + least

    def cheapest_or_rejected(self, proba: np.ndarray, X: Any) -> np.ndarray:
        chosen, risk = self.cheapest(proba, X)
        if self.reject_cost is not None:
            chosen[risk > self.rejection(X, len(proba))] = REJECTED
        return chosen

    def incurred(self, truth: np.ndarray, X: Any) -> np.ndarray:
        """What each action costs in each row, given the position of its true class."""
        incurred = self.fixed[truth]
        for (k, a), cost in self.by_row(X, len(truth)).items():
            np.copyto(incurred[:, a], cost, where=truth == k)
        return incurred

    def rejection(self, X: Any, n_rows: int) -> np.ndarray:
        """What rejecting each row costs; NaN if that has no price."""
        if isinstance(self.reject_cost, str):
            return column_of(X, self.reject_cost, n_rows)
        return np.broadcast_to(np.nan if self.reject_cost is None else self.reject_cost, n_rows)

    def break_even(self) -> tuple[int, float] | None:
        """With two classes and actions: an action, and the later class's probability above which it wins."""
        if self.fixed.shape != (2, 2) or self.varying or self.reject_cost is not None:
            return None
        if_first, if_second = self.fixed[:, 1] - self.fixed[:, 0]
        if if_first * if_second >= 0:  # One action is never the worse.
            return None
        return int(if_second < 0), float(if_first / (if_first - if_second))

    def by_row(self, X: Any, n_rows: int) -> dict[tuple[int, int], np.ndarray]:
        values = {name: column_of(X, name, n_rows) for name in dict.fromkeys(self.varying.values())}
        return {pair: values[name] for pair, name in self.varying.items()}


def _least(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`argmin` and `min` of each row. NumPy's own are several times slower on short rows."""
    position, least = np.zeros(len(values), dtype=np.intp), values[:, 0].copy()
    for j in range(1, values.shape[1]):
        np.maximum(position, (values[:, j] < least) * j, out=position)
        np.minimum(least, values[:, j], out=least)
    return position, least


def _actions(costs: Costs, truths: list[Any]) -> list[Any]:
    """Classes first and then the other actions by name, so that the order of the mapping breaks no tie."""
    if not isinstance(costs, Mapping) or not all(isinstance(row, Mapping) for row in costs.values()):
        raise InputError(
            "costs must be a mapping of mappings, costs[truth][action], since a bare matrix does not say "
            "which side is the truth. For a pandas table with a row per truth, use .to_dict('index')."
        )
    known = ", ".join(map(repr, truths[:10]))  # Unlike `listed`, this tells 1 from "1".
    for truth in costs:
        if truth not in truths:
            raise InputError(f"The costs name the unknown class {truth!r}. The classes are {known}.")
    if absent := [truth for truth in truths if truth not in costs]:
        raise InputError(f"The costs do not say what happens when the truth is {listed(absent)}.")
    named = {action for row in costs.values() for action in row}
    if not named:
        raise InputError("The costs name no action.")
    return [truth for truth in truths if truth in named] + sorted(named.difference(truths), key=str)


def _checked(cost: Any, what: str) -> Cost:
    if isinstance(cost, str):
        return cost
    if not isinstance(cost, Real) or not isfinite(cost):
        raise InputError(f"{what} must be a finite number or a column's name; got {cost!r}.")
    return float(cost)


def label_array(labels: list[Any]) -> np.ndarray:
    """Labels that keep their types: NumPy alone would turn [0, "reject"] into text."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if {type(label) for label in labels} in ({str}, {int}, {float}, {bool}):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def as_probabilities(proba: Any, n_classes: int) -> np.ndarray:
    try:
        proba = np.asarray(proba, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The probabilities must be numbers: {error}.") from None
    if proba.ndim != 2 or proba.shape[1] != n_classes:
        raise InputError(
            f"The probabilities need a row per case and a column for each of the {n_classes} classes; "
            f"their shape is {proba.shape}."
        )
    if proba.size and not proba.min() >= 0:
        refuse_rows(~(proba >= 0).all(axis=1), "A probability is negative or missing")
    # Loose enough for probabilities that were stored with three or four decimals.
    slack = min(5e-4 * n_classes, 0.01) + 1e-9
    refuse_rows(np.abs(proba @ np.ones(n_classes) - 1) > slack, "The probabilities do not sum to 1")
    return proba
