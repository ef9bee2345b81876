"""The routes by which minrisk's linear models share work between resamples, or between penalties."""

from collections.abc import Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np

from minrisk.assess.refitting import Refitter
from minrisk.data.picking import take_rows
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_path import estimate_model
from minrisk.models.penalised import Penalised
from minrisk.models.resampled import Resampled, has_fixed_terms
from minrisk.models.resampled_glm import ResampledGLM
from minrisk.models.resampled_squares import ResampledSquares
from minrisk.models.rows import read_rows
from minrisk.objective.deviance import Deviance, estimates_theta
from minrisk.runtime.threads import chunks

Array = np.ndarray
_SHORT_PATH = 9  # A longer one is solved less exactly than a single fit.


def fixed_alphas(refitters: Sequence[Refitter], knob: str | None) -> Array | None:
    """Their penalties, if they are linear models that differ in nothing else, and hold out no rows."""
    model = refitters[0].model
    if type(model) not in (LinearRegressor, LinearClassifier) or model.early_stopping:
        return None
    alphas = [refitter.model._alphas() for refitter in refitters]
    if knob not in (None, "alpha") or not all(isinstance(alpha, Real) for alpha in alphas):
        return None
    return np.array(alphas)


def resampled(refitter: Refitter, alphas: Array | None) -> Resampled | None:
    """What fits the model to many resamples at once, if anything does."""
    model, sample = refitter.model, refitter.data.sample
    if alphas is None:
        return None
    model._check_options(groups=True)
    options = (model.constraint, model.formula, model.max_iter)
    if model.solver != "auto" or any(option is not None for option in options):
        return None
    rows = read_rows(refitter.X, sample.y, sample.weights, sample.offset, None, model._classifies)
    loss, is_ridge = model._loss_for(rows), model.penalty in (None, "ridge") and model.penalty_weights is None
    if not isinstance(loss, Deviance) or loss.formula is None or estimates_theta(loss):
        return None
    if not (loss.is_quadratic or is_ridge) or not has_fixed_terms(training := model.training_on(rows)):
        return None
    return (ResampledSquares if loss.is_quadratic else ResampledGLM)(training, alphas)


@np.errstate(all="ignore")
def fit_along(refitter: Refitter, alphas: Array, rows: Array, counts: Array | None, seed: int) -> list[Any]:
    """A fitted model for each penalty. They read the rows once, and lassos start from each other."""
    model, (rows, arguments) = copy(refitter.model), refitter.arguments(rows, counts, seed)
    model.random_state, y = seed, refitter.data.sample.y[rows]
    model._check_options(groups=True)
    weights, offset, groups = map(arguments.get, ("sample_weight", "offset", "groups"))
    training = model.training_on(
        read_rows(take_rows(refitter.X, rows), y, weights, offset, groups, model._classifies)
    )
    estimates: dict[float, Any] = {}
    is_default = model.solver == "auto" and model.tol is None and model.max_iter is None
    if is_default and training.lasso_share and training.loss.formula is not None and model.constraint is None:
        problem, falling = Penalised(training), np.unique(alphas[alphas > 0])[::-1]
        for part in chunks(slice(0, len(falling)), _SHORT_PATH):
            estimates |= dict(
                zip(falling[part].tolist(), map(problem.estimate, problem.trace(falling[part])))
            )

    def estimate(training: Any, alpha: float) -> Any:
        return (estimates[alpha], alpha, None, []) if alpha in estimates else estimate_model(training, alpha)

    members = [copy(model) for _ in alphas]
    for member, alpha in zip(members, alphas.tolist()):
        member.alpha = alpha
        member.fit_training(training, estimate)
    return members
