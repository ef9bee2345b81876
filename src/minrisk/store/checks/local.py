"""Checks that a loaded local model's parts fit together, before any compiled loop reads them."""

import numpy as np
from sklearn.base import is_classifier

from minrisk.models.local_base import LocalModel
from minrisk.models.local_space import MOST_AXES
from minrisk.objective.deviance import Deviance
from minrisk.objective.multinomial import Multinomial
from minrisk.store.checks.parts import are_floats, check_schema, require


def check_local(model: LocalModel) -> None:
    fit = model.fitted_
    rows, space = fit.rows, fit.rows.space
    (n_axes,), (n_rows,), n_outputs = space.terms.shape, rows.y.shape, fit.loss.n_outputs
    n_terms = check_schema(space.schema)
    require(
        space.schema.formula is None and space.terms.dtype.kind == "i" and 0 < n_axes <= MOST_AXES, "terms"
    )
    require(0 <= space.terms.min() <= space.terms.max() < n_terms, "terms")
    require(isinstance(space.n_indicators, int) and 0 <= space.n_indicators <= n_axes, "terms")
    require(
        all(are_floats(v, (n_axes,)) for v in (space.centres, space.scales, space.lows, space.highs)),
        "scales",
    )
    require(n_rows > 1 and are_floats(rows.points, (n_axes, n_rows)), "rows")
    require(np.abs(rows.points).max() < 1e160 and (space.scales > 0).all(), "rows")
    for weights in (rows.weights, fit.robustness):
        require(weights is None or (are_floats(weights, (n_rows,)) and weights.min() > 0), "weights")
    require(rows.weights is None or np.isfinite(rows.weights.sum()), "weights")
    require(rows.offset is None or (are_floats(rows.offset, (n_rows,)) and n_outputs == 1), "offsets")
    require(isinstance(fit.loss, Deviance | Multinomial) and fit.loss.name == rows.loss.name, "losses")
    require(n_outputs == rows.loss.n_outputs and type(fit.loss) is type(rows.loss), "losses")
    require(len(model.classes_) == n_outputs + 1 if is_classifier(model) else n_outputs == 1, "classes")
    if isinstance(fit.loss, Multinomial):
        is_whole = n_outputs > 1 and rows.y.dtype.kind == "i"
        require(is_whole and np.array_equal(np.unique(rows.y), np.arange(n_outputs + 1)), "targets")
    else:
        require(are_floats(rows.y, (n_rows,)), "targets")
        fit.loss.check_target(rows.y)
    require(all(isinstance(count, int) for count in (fit.degree, fit.robust_iterations)), "options")
    require(0 <= fit.degree <= 2 and 0 <= fit.robust_iterations <= 100, "options")
    require(0 < fit.span <= 1 and 0 <= fit.tol < 1, "options")
