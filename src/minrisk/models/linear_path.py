"""A linear model's `Path`, and the estimate that the penalty's options ask for."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.errors import ConvergenceWarning, listed
from minrisk.models.estimation import Estimate, Status
from minrisk.models.linear_fit import measure_name
from minrisk.models.linear_training import Notice, Training
from minrisk.models.linear_validation import cross_validate
from minrisk.models.penalised import Penalised, Traced
from minrisk.objective.deviance import Deviance, estimates_theta
from minrisk.selection.path import Path, choose

Array = np.ndarray
_MOST_DENSE_TERMS = 10_000


def estimate_model(
    training: Training, alpha: float | Array | None
) -> tuple[Estimate, float, Path | None, list[Notice]]:
    """For one penalty, or the one that cross-validation chooses from several or, for None, from a grid."""
    options = training.options
    if isinstance(alpha, float):
        if alpha == 0:
            return training.estimate_unpenalised(options.standard_errors is not None), alpha, None, []
        if (
            training.lasso_share == 0
            and options.penalty_weights is None
            and training.settings.coordinate is None
        ):
            return training.estimate_ridge(alpha), alpha, None, []
        problem = Penalised(training)
        return problem.estimate(*problem.trace(np.array([alpha]))), alpha, None, []
    problem = Penalised(training)
    alphas = problem.grid() if alpha is None else alpha
    traced, losses, weights, folds_converged = cross_validate(
        problem, alphas, options.cv, options.random_state
    )
    choice = choose(losses, weights, options.cv_rule, simplicity=alphas)
    chosen, alpha = choice.chosen, float(alphas[choice.chosen])
    if alpha > 0:
        traced[chosen] = problem.polished(traced[chosen], alpha)
    path = replace(_make_path(problem, alphas, traced), **choice._asdict())
    notices = _unconverged(alphas, traced)
    if not folds_converged:
        notices.append(
            ("Some fits inside cross-validation did not converge. Raise max_iter.", ConvergenceWarning)
        )
    estimate = problem.estimate(traced[chosen]) if alpha > 0 else training.estimate_unpenalised(False)
    return estimate, alpha, path, notices


def trace_path(training: Training, alphas: Array | None) -> tuple[Path, list[Notice]]:
    problem = Penalised(training)
    alphas = problem.grid() if alphas is None else alphas
    traced = problem.trace(alphas)
    return _make_path(problem, alphas, traced), training.status_notices(problem.status) + _unconverged(
        alphas, traced
    )


def _unconverged(alphas: Array, traced: list[Traced]) -> list[Notice]:
    failed = [f"{alpha:.3g}" for alpha, (point, _) in zip(alphas, traced) if not point.converged]
    message = (
        f"The path did not converge at alpha {listed(failed)}. Raise max_iter, or stop at a larger alpha."
    )
    return [(message, ConvergenceWarning)] if failed else []


def _make_path(problem: Penalised, alphas: Array, traced: list[Traced]) -> Path:
    training, design = problem.training, problem.design
    shown, centres = 1 + np.flatnonzero(problem.status[1:] != Status.OMITTED), design.storage.term_centres()
    is_sparse = training.lasso_share > 0 and len(shown) > _MOST_DENSE_TERMS
    slopes: list[Any] = []
    intercepts = []
    for point, _ in traced:
        coef = problem.coefficients(point)
        intercepts.append(coef[..., 0] - coef @ centres)
        values = coef[..., 1:] if len(shown) == design.n_terms - 1 else coef[..., shown]
        slopes.append((at := np.flatnonzero(values != 0), values.ravel()[at]) if is_sparse else values)
    shape = (len(alphas), *np.shape(intercepts[0]), len(shown))
    return Path(
        values=np.array(alphas),
        train_loss=np.array([_training_loss(problem, step) for step in traced]),
        coefs=_sparse_rows(slopes, shape) if is_sparse else np.array(slopes),
        intercepts=np.array(intercepts),
        knob="alpha",
        loss_name=measure_name(training.loss, estimates_theta(training.loss)),
        terms=None if len(shown) > _MOST_DENSE_TERMS else [training.schema.term_names[j] for j in shown],
        scales=np.sqrt(design.moments.variance[shown]),
    )


def _sparse_rows(rows: list[tuple[Array, Array]], shape: tuple[int, ...]) -> scipy.sparse.sparray:
    positions, values = zip(*rows)
    starts = np.cumsum([0, *map(len, positions)])
    flat_shape = (shape[0], np.prod(shape[1:]))
    matrix = scipy.sparse.csr_array(
        (np.concatenate(values), np.concatenate(positions), starts), shape=flat_shape
    )
    return matrix if len(shape) == 2 else matrix.tocoo().reshape(shape)


def _training_loss(problem: Penalised, step: Traced) -> float:
    point, loss = step
    if not estimates_theta(problem.training.loss):
        return point.mean_loss * loss.held_out_factor
    assert isinstance(loss, Deviance)
    return point.mean_loss - problem.design.mean_of(loss.family.saturated(problem.design.y, 1.0, 1.0))
