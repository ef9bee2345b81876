"""Fitting a linear model to one batch of rows after another."""

from dataclasses import replace
from typing import Any

import numpy as np

from minrisk.data.encoding import encode
from minrisk.data.growth import following, grown, term_places
from minrisk.data.learning import Learnt, too_large
from minrisk.data.moments import Moments, measure
from minrisk.errors import InputError
from minrisk.models.estimation import Estimate, Status, screen
from minrisk.models.linear_fit import LinearFit
from minrisk.models.linear_notices import status_notices
from minrisk.models.linear_path import joined
from minrisk.models.linear_training import Training
from minrisk.models.rows import Rows
from minrisk.models.smooth_terms import refuse_smooths
from minrisk.objective.corners import Cornered
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import against_first_class
from minrisk.objective.past import MOST_FORMED, Past
from minrisk.objective.risk import make_risk
from minrisk.solvers.history import History
from minrisk.solvers.online import online_step
from minrisk.solvers.paths import risk_at
from minrisk.solvers.solution import Solution

Array = np.ndarray
_MOST_STEPS_KEPT = 10_000


def learn_batch(
    options: Any, loss: Loss, rows: Rows, alpha: float, fit: LinearFit | None
) -> tuple[LinearFit, Training]:
    """The model after these rows. `fit`, the one before them, is left as it is."""
    if not (loss.is_smooth or loss.is_margin or isinstance(loss, Cornered)):
        raise InputError("partial_fit takes a loss of your own only if it is smooth.")
    if estimates_theta(loss):
        raise InputError("partial_fit cannot estimate theta. Give it, as in NegativeBinomial(theta=2).")
    if fit is None:
        training = Training(options, loss, rows)
    else:
        refuse_smooths(fit.schema, "partial_fit")
        fit.given_offset(rows.offset, len(rows.y))
        fit = _with_new_levels(fit, rows)
        training = Training(options, loss, rows, learnt=_encoded(fit, rows))
    design = training.design
    seen = 0.0 if fit is None else fit.total_weight
    n_rows = len(rows.y) + (fit.n_rows if fit else 0)
    status = screen(design, training.intercept)
    if alpha == 0:
        status[training.schema.base_terms(training.intercept)] = Status.OMITTED
    penalty, estimates, pasts = training.penalty(design.moments, status > 0), [], []
    for k, part in enumerate(parts := training.binary_parts()):
        risk, coef, past = risk_at(part.design, part.loss, penalty, alpha), None, None
        if fit is not None:
            coef = (
                fit.public_coef()[k]
                if len(parts) > 1
                else (fit.public_coef() if risk.has_first_class else fit.coef).ravel()
            )
            if fit.pasts and fit.pasts[k].coef.shape == coef.shape:
                coef = (past := fit.pasts[k]).coef
        is_lopsided = np.ptp(part.design.y) == 0 and (rows.classes is not None or not part.design.y[0])
        past, value = online_step(risk, past, coef, seen, n_rows, bool(is_lopsided))
        rows_of_coef = risk.shaped(past.coef)
        flat = against_first_class(rows_of_coef) if risk.has_first_class else past.coef
        solution = Solution(
            flat, past.value, 0.0, past.is_exact and not training.gaps, History([value]), None
        )
        first_class = rows_of_coef[0] if risk.has_first_class else None
        estimates.append(
            Estimate(make_risk(part.design, part.loss), solution, status, first_class=first_class)
        )
        pasts.append(past)
    estimate, total = joined(training, estimates), seen + design.total_weight
    values = [
        *(() if fit is None else fit.history[-_MOST_STEPS_KEPT:].tolist()),
        estimate.solution.history[-1],
    ]
    notices = [message for message, _ in status_notices(training.schema, status)]
    learnt = training.as_fit(estimate, alpha, notices)
    deviance = 2 * total * estimate.solution.value
    return replace(
        learnt, n_rows=n_rows, total_weight=total, deviance=deviance, history=History(values), pasts=pasts
    ), training


def _encoded(fit: LinearFit, rows: Rows) -> Learnt:
    """The batch, centred as the first one was, with the moments of all rows so far."""
    schema = replace(fit.schema, refuse_unseen=True) if fit.schema.formula is not None else fit.schema
    for suspects in (None, schema.numbers):
        storage, offset, gaps = encode(schema, rows.table.with_whole_entries(), suspects)
        storage, own = measure(storage, rows.weights)
        if np.isfinite(own.variance).all():
            break
    else:
        raise too_large(schema, own)
    storage = storage.centred_on(fit.centres)
    weight = len(rows.y) if rows.weights is None else rows.weights.sum()
    moments = Moments(fit.means, fit.variances).merged(own, weight / (weight + fit.total_weight))
    return Learnt(following(fit.schema, moments.mean), storage, moments, offset, gaps)


def _with_new_levels(fit: LinearFit, rows: Rows) -> LinearFit:
    """A level or word that is new in this batch gets a term, which starts at zero."""
    if (schema := grown(fit.schema, rows.table)) is fit.schema:
        return fit
    places = term_places(fit.schema, schema)

    def widened(array: Array) -> Array:
        """Along the last axis, which runs over the terms once or for each class."""
        by_class = array.reshape(*array.shape[:-1], -1, len(places))
        wide = np.zeros((*by_class.shape[:-1], schema.n_terms), dtype=array.dtype)
        wide[..., places] = by_class
        return wide.reshape(*array.shape[:-1], -1)

    def widened_past(past: Past) -> Past:
        coef, curvature = widened(past.coef), past.curvature
        if curvature.ndim == 2:
            curvature = widened(widened(curvature).T) if len(coef) <= MOST_FORMED else curvature.diagonal()
        curvature = curvature if curvature.ndim == 2 else widened(curvature)
        return replace(past, coef=coef, gradient=widened(past.gradient), curvature=curvature)

    names = ("coef", "centres", "means", "variances", "status", "first_class")
    arrays: dict[str, Any] = {
        name: widened(array) for name in names if (array := getattr(fit, name)) is not None
    }
    return replace(fit, schema=schema, pasts=fit.pasts and list(map(widened_past, fit.pasts)), **arrays)
