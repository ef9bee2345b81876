"""Rows that are copies of each other, which would make held-out rows look easy."""

from collections.abc import Iterator

import numpy as np

from minrisk.auto.survey import Step, Survey
from minrisk.models.rows import Rows

_SAMPLE = 2000


def with_copies_grouped(rows: Rows, survey: Survey) -> tuple[Rows, list[Step]]:
    """Only where the columns have so many values that rows could not be equal by chance."""
    if rows.groups is not None or not survey.variables:
        return rows, []
    rng, n_rows = np.random.default_rng(0), len(rows.y)
    kinds = {variable.position: variable.kind for variable in survey.variables}

    def columns() -> Iterator[np.ndarray]:
        yield rows.y.astype(np.float64)
        for j, kind in kinds.items():
            values = rows.table.numbers(j) if kind == "number" else rows.table.labels(j).codes
            yield values.astype(np.float64)

    keys = np.zeros(n_rows, dtype=np.uint64)
    for values in columns():
        mixed = (values.view(np.uint64) ^ keys) * (rng.integers(2**63, dtype=np.uint64) | np.uint64(1))
        keys = mixed ^ (mixed >> np.uint64(32))
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    if not 10 <= len(firsts) <= 0.98 * n_rows:
        return rows, []
    chance = float(len(firsts))
    for values in columns():
        counts = np.unique(values[firsts[:_SAMPLE]], return_counts=True)[1]
        chance *= np.sum((counts / counts.sum()) ** 2)
    if chance > 1e-3 + 1.5 / len(firsts):
        return rows, []
    text = f"{n_rows - len(firsts):,} rows are copies of others. Each stays with its original in the folds"
    return rows._replace(groups=firsts.argsort().argsort()[groups]), [Step(None, "copies", text)]
