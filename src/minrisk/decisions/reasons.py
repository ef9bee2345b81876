"""Which columns pushed each row towards its answer."""

from typing import Any

import numpy as np

from minrisk.decisions.costs import REJECTED, CostTable


def pushes_towards(
    chosen: np.ndarray, proba: np.ndarray, parts: np.ndarray, table: CostTable, X: Any
) -> np.ndarray:
    """Rows by columns: what each adds to the log odds that speak for the decision.

    Those are the odds of the class where the chosen action saves most over the next cheapest action,
    against the class where it loses most. A rejected row has no side, so its pushes are NaN.

    parts: a linear classifier's `explain(X)`.
    """
    rows = np.arange(len(chosen))
    others = table.expected(proba, X)
    others[rows, chosen] = np.inf
    runner_up = others.argmin(axis=1)
    costs = (table.incurred(np.full(len(rows), k), X) for k in range(len(table.classes)))
    saving = proba * np.column_stack([cost[rows, runner_up] - cost[rows, chosen] for cost in costs])
    favoured, opposed = saving.argmax(axis=1), saving.argmin(axis=1)
    if parts.ndim == 2:
        pushes = parts * (favoured - opposed)[:, None]
    else:
        pushes = parts[rows, favoured] - parts[rows, opposed]
    pushes[chosen == REJECTED] = np.nan
    return pushes


def strongest(strength: np.ndarray, most: int) -> np.ndarray:
    """Each row's columns of greatest positive strength, strongest first; -1 where there are no more."""
    order = np.argsort(-strength, axis=1, kind="stable")[:, :most]
    return np.where(np.take_along_axis(strength, order, axis=1) > 0, order, -1)
