"""Which columns pushed each row towards its answer."""

from typing import Any

import numpy as np
import scipy.sparse

from minrisk.decisions.costs import REJECTED, CostTable


def pushes_towards(chosen: np.ndarray, proba: np.ndarray, parts: Any, table: CostTable, X: Any) -> Any:
    """Rows by columns: what each adds to the log odds that speak for the decision.

    Those are the odds of the class where the chosen action saves most over the next cheapest action,
    against the class where it loses most. A rejected row has no side, so its pushes are NaN.

    parts: a classifier's `explain(X)`. If that is sparse, so is the result, and a rejected row is empty.
    """
    rows = np.arange(len(chosen))
    others = table.expected(proba, X)
    others[rows, chosen] = np.inf
    runner_up = others.argmin(axis=1)
    costs = (table.incurred(np.full(len(rows), k), X) for k in range(len(table.classes)))
    saving = proba * np.column_stack([cost[rows, runner_up] - cost[rows, chosen] for cost in costs])
    favoured, opposed = saving.argmax(axis=1), saving.argmin(axis=1)
    if scipy.sparse.issparse(parts):
        entries = parts.tocoo()
        row, column = entries.coords[0], entries.coords[-1]
        if parts.ndim == 2:
            side = (favoured - opposed)[row]
        else:
            side = 1 * (entries.coords[1] == favoured[row]) - (entries.coords[1] == opposed[row])
        values = entries.data * side * (chosen[row] != REJECTED)
        return scipy.sparse.csr_array((values, (row, column)), (len(rows), parts.shape[-1]))
    if parts.ndim == 2:
        pushes = parts * (favoured - opposed)[:, None]
    else:
        pushes = parts[rows, favoured] - parts[rows, opposed]
    pushes[chosen == REJECTED] = np.nan
    return pushes


def strongest(strength: Any, most: int) -> np.ndarray:
    """Each row's columns of greatest positive strength, strongest first; -1 where there are no more."""
    if scipy.sparse.issparse(strength):
        return _strongest_entries(scipy.sparse.csr_array(strength, copy=True), most)
    order = np.argsort(-strength, axis=1, kind="stable")[:, :most]
    return np.where(np.take_along_axis(strength, order, axis=1) > 0, order, -1)


def _strongest_entries(strength: Any, most: int) -> np.ndarray:
    """Takes each row's maximum out, again and again, which for a few reasons is quicker than sorting."""
    strength.sum_duplicates()
    order, lengths = np.full((strength.shape[0], most), -1), np.diff(strength.indptr)
    filled = np.flatnonzero(lengths)
    values, starts = strength.data, strength.indptr[filled]
    for rank in range(min(most, lengths.max(initial=0))):
        greatest = np.maximum.reduceat(values, starts)
        ties = np.flatnonzero(values == np.repeat(greatest, lengths[filled]))
        first = ties[np.searchsorted(ties, starts)]
        order[filled, rank] = np.where(greatest > 0, strength.indices[first], -1)
        values[first] = 0.0
    return order
