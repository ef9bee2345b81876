"""Columns that predict the target almost perfectly on their own."""

from collections.abc import Sequence

import numpy as np

from minrisk.auto.survey import Step
from minrisk.auto.variables import Variable
from minrisk.models.rows import Rows

Array = np.ndarray
_TELLING = 0.97
_LEAST_ROWS, _MOST_ROWS, _MOST_CLASSES = 30, 20_000, 30


def giveaways(variables: Sequence[Variable], rows: Rows) -> list[Step]:
    """Often such a column is only known once the target is. A lone predictor is not pointed out."""
    columns = [v for v in variables if v.template == "{}" and v.kind != "text"]
    if len(rows.y) < _LEAST_ROWS or len({v.position for v in variables}) < 2 or np.ptp(rows.y) == 0:
        return []
    rows = rows.at_most(_MOST_ROWS)
    if rows.classes is None:
        targets = np.searchsorted(np.sort(rows.y), [rows.y]).astype(np.float64)
    else:
        common = np.argsort(-np.bincount(rows.y.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
        targets = (rows.y == common[:, None]).astype(np.float64)
    targets -= targets.mean(axis=1, keepdims=True)
    steps = []
    for variable in columns if targets.any() else ():
        if (share := _explained(variable, rows, targets)) >= _TELLING:
            text = (
                f"may give the target away: on its own it explains {min(share, 1):.1%} of it. If it is not "
                "known when the prediction is made, ignore it"
            )
            steps.append(Step(rows.table.name(variable.position), "leak", text))
    return steps


def _explained(variable: Variable, rows: Rows, targets: Array) -> float:
    """The share of the variance that other rows with the same level, or the nearest value, account for."""
    if variable.kind == "category":
        return _by_level(rows.table.labels(variable.position).codes.astype(np.intp) + 1, targets)
    x = rows.table.numbers(variable.position).astype(np.float64)
    # Ties are shuffled, or a table that is sorted by its target would seem to be predicted by anything.
    shuffled = np.random.default_rng(0).permutation(len(x))
    in_order = targets[:, shuffled[np.argsort(x[shuffled], kind="stable")]]
    steps = np.sum(np.diff(in_order) ** 2, axis=0)
    if rows.classes is not None:  # Even a perfect column must change class somewhere.
        steps = np.sort(steps)[: len(steps) - min(len(targets) - 1, len(steps) // 10)]
    return 1 - steps.sum() / (2 * np.sum(targets**2))


def _by_level(codes: Array, targets: Array) -> float:
    others = np.maximum(np.bincount(codes)[codes] - 1, 1)
    errors = [own - (np.bincount(codes, own)[codes] - own) / others for own in targets]
    return 1 - np.sum(np.square(errors)) / np.sum(targets**2)
