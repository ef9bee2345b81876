"""A linear model along a sequence of penalties, and its cross-validation."""

from typing import Any

import numpy as np

from minrisk.errors import InputError
from minrisk.models.linear_fit import LinearFit, over_all_classes
from minrisk.models.linear_training import Training
from minrisk.models.rows import Rows
from minrisk.objective.risk import make_risk
from minrisk.selection.path import Path


def automatic_grid(training: Training) -> np.ndarray:
    """From a penalty that flattens every coefficient to one that hardly touches any."""
    design, scales = training.design, training.penalty_scales()
    risk = make_risk(design, training.loss)
    curvature = risk.evaluate(risk.start()).curvature
    bend = 1.0 if curvature is None else float(curvature.mean()) or 1.0
    spreads = design.moments.variance[scales > 0] / scales[scales > 0]
    spreads = spreads[spreads > 0] if spreads.any() else np.ones(1)
    return np.geomspace(100 * bend * spreads.max(), 1e-4 * bend * np.median(spreads), 25)


def fit_along(training: Training, alphas: np.ndarray) -> list[LinearFit]:
    """In the order given, though each fit starts from that of the next larger penalty."""
    fits: dict[int, LinearFit] = {}
    start = None
    for k in np.argsort(-alphas):
        fits[k] = training.fit(float(alphas[k]), start=start)[0]
        start = fits[k].coef.ravel()
    return [fits[k] for k in range(len(alphas))]


def _mean_losses(fits: list[LinearFit], rows: Rows) -> np.ndarray:
    losses = [fit.row_losses(rows.y, fit.scores(rows.table, rows.offset, report=False)) for fit in fits]
    return np.average(losses, axis=1, weights=rows.weights)


def trace_path(training: Training, alphas: np.ndarray) -> Path:
    fits = fit_along(training, alphas)
    coefs = np.array(
        [fit.in_user_units() if fit.coef.ndim == 1 else over_all_classes(fit.in_user_units()) for fit in fits]
    )
    return Path(alphas, _mean_losses(fits, training.rows), coefs[..., 1:], coefs[..., 0])


def cross_validate(training: Training, path: Path, cv: Any, random_state: Any) -> None:
    """Everything, from levels to scales, is learnt again inside each fold."""
    rows, losses, weights = training.rows, [], []
    for train, test in rows.folds(cv, random_state):
        if rows.y[train].min() < rows.y[train].max() or training.loss.is_quadratic:
            part = Training(training.options, training.loss, rows.take(train))
            part.schema.refuse_unseen = False
            losses.append(_mean_losses(fit_along(part, path.values), rows.take(test)))
            weights.append(len(test) if rows.weights is None else rows.weights[test].sum())
    if not losses:
        raise InputError(
            "The penalty cannot be cross-validated: in every fold, all training targets are equal."
        )
    path.record_folds(np.array(losses), np.array(weights, dtype=np.float64))
