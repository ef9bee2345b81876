"""A linear model's `Path`, and the estimate that the penalty's options ask for."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.lazy import lazily, together
from minrisk.errors import ConvergenceWarning, listed
from minrisk.models.additive import estimate_additive
from minrisk.models.estimation import Estimate, Status, screen
from minrisk.models.linear_fit import measure_name
from minrisk.models.linear_notices import Notice, status_notices
from minrisk.models.linear_training import Training
from minrisk.models.linear_validation import cross_validate
from minrisk.models.penalised import Penalised, Traced
from minrisk.objective.corners import EachAgainstRest
from minrisk.objective.deviance import Deviance, estimates_theta
from minrisk.objective.multinomial import against_first_class
from minrisk.objective.risk import make_risk
from minrisk.runtime.threads import chunks, map_fits
from minrisk.selection.path import MOST_DENSE_TERMS, Path, choose
from minrisk.solvers.all_classes import fit_all_classes, fit_classes_on_rows
from minrisk.solvers.history import History
from minrisk.solvers.paths import suits_cross_products
from minrisk.solvers.row_newton import suits_rows
from minrisk.solvers.row_space import pays_for_one_fit
from minrisk.solvers.solution import Solution

Array = np.ndarray


def estimate_model(
    training: Training, alpha: float | Array | str | None, spacing: int = 1
) -> tuple[Estimate, float, Path | None, list[Notice]]:
    """For one penalty, or the one that cross-validation chooses from several or, for None, from a grid.

    A `spacing` takes only every so many values of the grid.
    """
    if isinstance(alpha, float) and alpha > 0 and (shared := _estimate_all_classes(training, alpha)):
        return shared, alpha, None, []
    options, parts = training.options, training.binary_parts()
    each = partial(together, training.design.y)
    if isinstance(alpha, str):
        found, strengths = zip(*each(partial(estimate_additive, shrinks_all=True), parts))
        return joined(training, list(found)), min(strengths), None, []
    if isinstance(alpha, float):
        entries = training.design.n_rows * training.design.n_terms
        estimates = each(partial(_estimate_at, alpha=alpha), parts, partial(map_fits, entries=entries))
        return joined(training, estimates), alpha, None, []
    problems = list(map(Penalised, parts))
    alphas = _grid(problems)[::spacing] if alpha is None else alpha
    cv = options.cv if len(parts) == 1 else training.rows.folds(options.cv, options.random_state)
    results = each(lambda problem: cross_validate(problem, alphas, cv, options.random_state), problems)
    losses = np.sum([r.losses for r in results], axis=0)
    weights = np.max([r.weights for r in results], axis=0)
    choice = choose(losses[weights > 0], weights[weights > 0], options.cv_rule, simplicity=alphas)
    chosen, alpha, estimates = choice.chosen, float(alphas[choice.chosen]), []
    for problem, (traced, *_) in zip(problems, results):
        if alpha > 0:
            traced[chosen] = problem.polished(traced[chosen], alpha)
        estimates.append(
            problem.estimate(traced[chosen]) if alpha > 0 else _estimate_at(problem.training, 0.0)
        )
    traces = [result.traced for result in results]
    notices = _unconverged(alphas, traces)
    if not all(result.converged for result in results):
        notices.append(
            ("Some fits inside cross-validation did not converge. Raise max_iter.", ConvergenceWarning)
        )
    path = replace(make_path(problems, alphas, traces), **choice._asdict())
    return joined(training, estimates), alpha, path, notices


def _estimate_at(training: Training, alpha: float) -> Estimate:
    options = training.options
    if alpha == 0 and training.roughness is not None:
        return estimate_additive(training)[0]
    if alpha == 0:
        return training.estimate_unpenalised(options.standard_errors is not None)
    is_plain_ridge = training.lasso_share == 0 and options.penalty_weights is None and training.loss.is_smooth
    is_plain_ridge &= not _suits_row_space(training)
    if is_plain_ridge and training.settings.coordinate is None and training.roughness is None:
        return training.estimate_ridge(alpha)
    problem = Penalised(training)
    return problem.estimate(*problem.trace(np.array([alpha])))


def _is_ridge_on_classes(training: Training) -> bool:
    """Whether it is a plain ridge, by least squares on three or more classes."""
    loss, settings = training.loss, training.settings
    if not (isinstance(loss, EachAgainstRest) and loss.binary.is_quadratic):
        return False
    is_newton = settings.solver.name in ("auto", "newton") and not (settings.watch or training.restrain)
    is_plain = training.lasso_share == 0 and training.options.penalty_weights is None
    return is_newton and is_plain and training.roughness is None and not training.design.is_partitioned


def _estimate_all_classes(training: Training, alpha: float) -> Estimate | None:
    """None if the classes have no work to share."""
    if not _is_ridge_on_classes(training):
        return None
    design, loss, status = training.design, training.loss, screen(training.design, training.intercept)
    assert isinstance(loss, EachAgainstRest)
    ridge, held = alpha * training.penalty_scales(design.moments), status > 0 if status.any() else None
    one = make_risk(design, loss.binary, ridge, held)
    if suits_cross_products(design, loss.binary):
        found, mean_loss = fit_all_classes(one, loss.n_classes, training.settings)
    elif design.storage.dense is None and suits_rows(one):
        found, mean_loss = fit_classes_on_rows(one, loss.n_classes, training.settings)
    else:
        return None
    coef = found.coef.reshape(loss.n_classes, -1)
    solution = found._replace(coef=against_first_class(coef), value=mean_loss)
    return Estimate(make_risk(design, loss), solution, status, first_class=coef[0])


def _suits_row_space(training: Training) -> bool:
    is_free = training.restrain is None and not training.loss.has_limited_range
    return is_free and training.settings.solver.name == "auto" and pays_for_one_fit(training.design)


def joined(training: Training, estimates: list[Estimate]) -> Estimate:
    """One estimate from those of the training's `binary_parts`."""
    if len(estimates) == 1:
        return estimates[0]
    solutions = [estimate.solution for estimate in estimates]
    coef = np.array([solution.coef for solution in solutions])
    solution = Solution(
        against_first_class(coef),
        sum(solution.value - risk.penalty(solution.coef) for risk, solution, *_ in estimates),
        sum(solution.gap for solution in solutions),
        all(solution.converged for solution in solutions),
        History.total([solution.history for solution in solutions]),
        None,
        None if solutions[0].slopes is None else np.array([solution.slopes for solution in solutions]),
    )
    risk = make_risk(training.design, training.loss)
    freedoms = [estimate.freedom for estimate in estimates if estimate.freedom is not None]
    freedom = np.mean(freedoms, axis=0) * training.loss.n_outputs if freedoms else None
    return estimates[0]._replace(risk=risk, solution=solution, first_class=coef[0], freedom=freedom)


def _grid(problems: list[Penalised]) -> Array:
    return np.max(together(problems[0].design.y, Penalised.grid, problems), axis=0)


def trace_path(training: Training, alphas: Array | None) -> tuple[Path, list[Notice]]:
    problems = list(map(Penalised, training.binary_parts()))
    alphas = _grid(problems) if alphas is None else alphas
    traces = together(training.design.y, lambda problem: problem.trace(alphas), problems)
    notices = status_notices(training.schema, problems[0].status) + _unconverged(alphas, traces)
    return make_path(problems, alphas, traces), notices


def _unconverged(alphas: Array, traces: list[list[Traced]]) -> list[Notice]:
    failed = sorted({k for traced in traces for k, step in enumerate(traced) if not step.point.converged})
    if not failed:
        return []
    named = listed(f"{alpha:.3g}" for alpha in alphas[failed])
    message = f"The path did not converge at alpha {named}. Raise max_iter, or stop at a larger alpha."
    return [(message, ConvergenceWarning)]


def make_path(
    problems: list[Penalised], alphas: Array, traces: list[list[Traced]], has_coefs: bool = True
) -> Path:
    """From one problem, or from one for each class."""
    problem = problems[0]
    training, design = problem.training, problem.design
    train_loss = np.sum([_training_losses(problem, traced) for traced in traces], axis=0)
    path = Path(
        np.array(alphas), train_loss, "alpha", measure_name(training.loss, estimates_theta(training.loss))
    )
    if not has_coefs:
        return path
    shown, centres = 1 + np.flatnonzero(problem.status[1:] != Status.OMITTED), design.storage.term_centres()
    is_sparse = training.lasso_share > 0 and len(shown) > MOST_DENSE_TERMS
    slopes: list[Any] = []
    intercepts = []
    for part in chunks(slice(0, len(alphas)), max(2**16 // design.n_terms, 1)):
        each = [
            own.shown_coefficients(traced[part], alphas[part] == 0) for own, traced in zip(problems, traces)
        ]
        coefs = each[0] if len(each) == 1 else np.stack(each, axis=1)
        intercepts.append(coefs[..., 0] - coefs @ centres)
        values = coefs[..., 1:] if len(shown) == design.n_terms - 1 else coefs[..., shown]
        if is_sparse:
            slopes += [(at := np.flatnonzero(own != 0), own.ravel()[at]) for own in values]
        else:
            slopes.append(values)
    shape = (len(alphas), *intercepts[0].shape[1:], len(shown))
    return replace(
        path,
        coefs=_sparse_rows(slopes, shape) if is_sparse else np.concatenate(slopes),
        intercepts=np.concatenate(intercepts),
        terms=None if len(shown) > MOST_DENSE_TERMS else list(map(training.schema.term_name, shown.tolist())),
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


def _training_losses(problem: Penalised, traced: list[Traced]) -> list[float]:
    if not estimates_theta(problem.training.loss):
        return [point.mean_loss * loss.held_out_factor for point, loss in traced]
    design = problem.design

    def likelihood_loss(step: Traced) -> float:
        assert isinstance(step.loss, Deviance)
        return step.point.mean_loss - design.mean_of(lazily(step.loss.family.saturated, design.y, 1.0, 1.0))

    return together(design.y, likelihood_loss, traced)
