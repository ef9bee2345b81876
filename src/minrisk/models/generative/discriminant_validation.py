"""Cross-validating a discriminant's shrinkage."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minrisk.data.class_scatter import ClassScatter
from minrisk.data.columns import Columns
from minrisk.data.encoding import encode
from minrisk.data.lazy import at_once, together
from minrisk.errors import notify
from minrisk.models.generative.classifier import labelled
from minrisk.models.generative.discriminant_training import (
    MOST_ENTRIES,
    Priors,
    Summed,
    boundaries_at,
    mean_losses,
    trace,
)
from minrisk.models.rows import Rows
from minrisk.runtime.threads import map_fits, parallel_map
from minrisk.selection.folds import Complementary, Fold, Pieces
from minrisk.selection.path import Path, choose

Array = np.ndarray


def cross_validate(
    whole: Summed,
    rows: Rows,
    columns: Columns | None,
    values: Array,
    priors: Priors,
    folds: Sequence[Fold],
    rule: str,
) -> tuple[ClassScatter, Path]:
    """The sums of all rows, and the path. Every route equals a refit on each training part."""
    schema, nothing = whole.schema, (np.zeros(len(values)), 0.0)
    has_fixed_terms = not (schema.categories or schema.indicated)  # Levels and means are the fold's own.
    pieces = _shared_sums(whole, folds) if has_fixed_terms else None

    def judge(k: int) -> tuple[Array, float]:
        held_out: tuple[Any, ...]
        if has_fixed_terms:
            own, held_out = schema, (whole.storage, whole.labelled, folds[k].test)
            part = whole.sums(folds[k].train) if pieces is None else pieces.without(k)
        else:
            train, test = rows.take_both(folds[k])
            if not (len(train.y) and len(test.y)):
                return nothing
            refit = Summed.learn(train.table, labelled(train), columns and columns.for_folds(), whole.pools)
            own, part = refit.schema, refit.sums()
            held_out = (
                encode(own, test.table, np.array(schema.indicated, dtype=np.intp)).storage,
                labelled(test),
            )
        if part is None or np.count_nonzero(part.weights.total) < 2:
            return nothing
        return mean_losses(
            boundaries_at(own, part, values), part.centres, priors(part.weights.total), *held_out
        )

    def on_all_rows() -> tuple[ClassScatter, Path]:
        sums = whole.sums() if pieces is None else pieces.whole
        return sums, trace(whole, sums, values, priors)

    in_memory = partial(map_fits, entries=len(rows.y) * rows.table.n_columns)
    in_folds = partial(together, rows.y, judge, range(len(folds)), in_memory)
    judged, (sums, path) = at_once(rows.y, in_folds, on_all_rows)
    losses, weights = map(np.array, zip(*judged))
    if weights.any():
        path.cv_loss, path.cv_se, path.chosen = choose(
            losses[weights > 0], weights[weights > 0], rule, values
        )
    else:
        path.chosen = int(values.argmax())
        notify("No fold holds out a class that it also trains on, so the strongest shrinkage is taken.")
    return sums, path


def _shared_sums(whole: Summed, folds: Sequence[Fold]) -> Pieces | None:
    """If the folds split the rows, one pass gives each one's sums."""
    n_rows, width = whole.storage.n_rows, len(whole.centres)
    size = 3 * len(folds) * width**2 * (1 if whole.pools else whole.labelled.n_classes)
    if size > MOST_ENTRIES // 2 or width >= n_rows // 2 or not isinstance(folds, Complementary):
        return None
    return Pieces(together(whole.labelled.y, whole.sums, [fold.test for fold in folds], parallel_map))
