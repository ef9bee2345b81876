"""The support vector machine on given columns: `LinearClassifier` with alpha = 1 / (C * the total weight)."""

from dataclasses import replace
from typing import Any

import numpy as np

from minrisk.data.table import as_table
from minrisk.models.kernel_fit import KernelFit
from minrisk.models.linear import LinearClassifier
from minrisk.models.low_rank import features, missed_share
from minrisk.models.rows import Rows
from minrisk.models.svm_fit import SVMFit, in_users_rows
from minrisk.selection.path import Path

Array = np.ndarray
_SHARED = ("columns", "standardize", "fit_intercept", "solver", "tol", "max_iter", "cv_rule", "random_state")
_MOST_DOUBLE_ENTRIES = 2**24


def fit_linear(
    options: Any, rows: Rows, values: Array, cv: Any, **changes: Any
) -> tuple[SVMFit | None, Path | None]:
    """At the one C in `values`, or with folds at the best of them. For no folds, [], only the path."""
    total = len(rows.y) if rows.weights is None else rows.weights.sum()
    alphas, shared = 1 / (values * total), {name: getattr(options, name) for name in _SHARED} | changes
    alpha = float(alphas[0]) if cv is None else alphas
    model = LinearClassifier(options.loss, penalty="ridge", alpha=alpha, cv=cv or 5, **shared)
    training = model.training_on(rows._replace(kept=None))
    training.penalises_sum, training.settings = True, training.settings._replace(needs_slopes=True)
    if cv == []:
        return None, replace(model.path_of(training, alphas), values=values, knob="C")
    risk, solution, *_ = model.fit_training(training)
    path, fit, design = model.path_, model.fitted_, training.design
    C = float(values[0 if path is None else path.chosen])
    slopes = solution.slopes
    if design.is_partitioned:  # Support vectors are rows, and those stay where they are.
        slopes = np.empty((len(fit.public_coef()) if fit.coef.ndim == 2 else 1, 0))
    elif slopes is None or risk.loss.is_smooth:
        slopes = (
            np.empty((1, 0))
            if not risk.loss.is_margin
            else np.array(
                [
                    part.loss.terms(part.design.y, design.products(coef))[1]
                    for part, coef in zip(training.binary_parts(), np.atleast_2d(fit.public_coef()))
                ]
            )
        )
    support, dual_coef = in_users_rows(
        -C * np.atleast_2d(slopes) * (1.0 if rows.weights is None or not slopes.size else rows.weights),
        rows.kept,
    )
    gap = solution.gap / (min(solution.history.values) or 1.0)
    budget = fit.deviance / 2 if options.loss == "hinge" else None
    model.alpha, model.cv, model.path_ = model.alpha_, 5, None
    found = SVMFit(
        model, risk.loss, C, support, dual_coef, budget, gap, fit.converged, model.n_iter_, len(rows.y)
    )
    return found, path and replace(path, values=values, knob="C")


def fit_low_rank(
    options: Any, rows: Rows, own_rows: Any, landmarks: KernelFit, values: Array, cv: Any
) -> tuple[SVMFit | None, Path | None]:
    """The linear fit to the landmarks' columns, turned back into a sum of kernels."""
    is_large = len(rows.y) * landmarks.coef.shape[1] > _MOST_DOUBLE_ENTRIES
    table = as_table(features(landmarks, own_rows, np.float32 if is_large else np.float64))
    found, path = fit_linear(options, rows._replace(table=table), values, cv, columns=None, standardize=False)
    path = path and replace(path, coefs=None, intercepts=None, terms=None, scales=None)
    if found is None:
        return None, path
    linear = found.scorer
    assert isinstance(linear, LinearClassifier)
    scorer = replace(landmarks, coef=landmarks.coef @ linear.coef_.T, intercept=linear.intercept_)
    found = replace(found, scorer=scorer, kernel_error=missed_share(landmarks, own_rows, rows.weights))
    return found, path
