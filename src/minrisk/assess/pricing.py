"""One price list for the decisions of several classifiers and rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minrisk.assess.anatomy import has_only_scores, has_own_decisions, last_step
from minrisk.assess.refitting import Labelled, answers
from minrisk.data.picking import take_rows
from minrisk.decisions.costs import CostTable
from minrisk.decisions.evaluation import row_costs
from minrisk.decisions.rows import given, positions_in
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, listed

Array = np.ndarray


def _agreed(option: str, value: Any, rules: Mapping[Any, DecisionRule]) -> Any:
    """The value that was given, or else the one that the rules share."""
    own = [getattr(rule, option) for rule in rules.values() if getattr(rule, option) is not None]
    if value is None and any(other != own[0] for other in own):
        raise InputError(f"The rules differ in {option}. Pass the {option} that should judge them all.")
    return own[0] if value is None and own else value


class Pricing:
    def __init__(self, data: Labelled, models: Mapping[Any, Any], costs: Any, reject_cost: Any) -> None:
        rules = {name: last_step(model) for name, model in models.items() if has_own_decisions(model)}
        costs, reject_cost = _agreed("costs", costs, rules), _agreed("reject_cost", reject_cost, rules)
        self.data, self.table = data, CostTable.build(data.classes, costs, reject_cost)
        self.models = models
        self.name = "error rate" if costs is None and reject_cost is None else "cost"
        for name, rule in rules.items():
            if reject_cost is None and not (rule.min_probability is None and rule.max_reject_rate is None):
                raise InputError(
                    f"The rule {name!r} can reject rows, so a fair comparison needs a reject_cost."
                )
            actions = rule.costs_over(data.classes)[0].actions
            if len(unpriced := actions[positions_in(self.table.actions, actions) < 0]):
                raise InputError(f"The rule {name!r} has actions that the costs lack: {listed(unpriced)}.")

    def row_costs(self, name: Any, fitted: Any, proba: Array, X: Any, offset: Any, rows: Array) -> Array:
        """`X` is those rows as the model takes them, and `proba` its probabilities of all the classes.

        A classifier that has only scores comes fitted inside a rule, which gave it those.
        """
        table = self.table
        priced = take_rows(self.data.sample.X, rows) if table.columns else None
        if has_own_decisions(fitted):
            labels = np.asarray(fitted.predict(X, **given(offset=offset)))
            chosen = positions_in(table.actions, labels)  # The reject label is none, so it gets REJECTED.
        elif self.name == "error rate" and has_only_scores(self.models[name]):
            chosen = answers(fitted.classifier_, X, offset, table.classes, votes=True).argmax(axis=1)
        else:
            chosen = table.cheapest_or_rejected(proba, priced)
        return row_costs(table, self.data.target[rows], chosen, priced)
