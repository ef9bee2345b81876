"""Fits along a sequence of spans, and their held-out losses."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.columns import Columns
from minrisk.errors import InputError, counted
from minrisk.models.linear_fit import add_offsets, measure_name
from minrisk.models.local_fit import LocalFit, LocalRows
from minrisk.models.local_space import USE_ADDITIVE, LocalSpace, Located
from minrisk.models.rows import Rows
from minrisk.objective.deviance import class_loss, estimates_theta
from minrisk.objective.loss import Loss
from minrisk.runtime.threads import map_fits
from minrisk.selection.folds import Fold
from minrisk.selection.path import Path, choose

Array = np.ndarray
DEFAULT_SPANS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_PATH_TOL = 3e-2  # That bounds the worst error. A mean loss feels the typical one, which is far smaller.
_MOST_REFITS = 200


class Recipe(NamedTuple):
    """An estimator's options, but for the span."""

    loss: Loss
    degree: int
    tol: float
    robust_iterations: int
    columns: Columns | None
    standardize: bool

    def read(self, rows: Rows) -> tuple[LocalRows, Located]:
        self.loss.check_target(rows.y)
        self.loss.check_fittable(rows.y)
        space, located = LocalSpace.learn(rows.table, rows.weights, self.columns, self.standardize)
        offset = add_offsets(rows.offset, located.offset)
        if offset is not None and self.loss.n_outputs > 1:
            raise InputError("An offset has no meaning with three or more classes.")
        y, weights, offset = (v if v is None else v.copy() for v in (rows.y, rows.weights, offset))
        assert y is not None
        return LocalRows(space, self.loss, located.points, y, weights, offset), located

    def fit(self, rows: LocalRows, span: float) -> LocalFit:
        return LocalFit.of(rows, float(span), self.degree, self.tol, self.robust_iterations)

    def mean_loss(self, fit: LocalFit, y: Array, eta: Array, weights: Array | None) -> float:
        """A robust fit is not judged by its squared distance from the outliers that it ignores."""
        losses = np.abs(y - eta) if self.robust_iterations else fit.row_losses(y, eta)
        return float(np.average(losses, weights=weights))


def usable_spans(rows: LocalRows, degree: int, spans: Array, may_drop: bool) -> Array:
    """Those whose neighbourhoods have a row for each coefficient, and the farthest, which has no weight."""
    needed, total = rows.space.basis(degree).size + 1, rows.mass(1.0)
    masses = np.array([rows.mass(span) for span in spans])
    if masses.min() < needed:  # A neighbourhood has all the rows that tie with its query.
        found = rows.found
        masses = np.maximum(
            masses, np.bincount(found.positions[rows.cloud.found.rows], rows.cloud.masses).min()
        )
    is_usable = masses >= needed
    if is_usable.any() if may_drop else is_usable.all():
        return spans[is_usable]
    span = spans[~is_usable].max()
    least = np.ceil(100 * needed / total - 1e-6) / 100
    options = [f"a span of {least:g}" + " or more" * bool(least < 1)] if needed <= total else []
    options += ["a lower degree"] if degree else []
    raise InputError(
        f"Too few rows for a local fit: of {counted(len(rows.y), 'sample')}, span {span:g} gives each "
        f"neighbourhood {rows.mass(span):g}, and degree {degree} in "
        f"{counted(len(rows.space.terms), 'predictor')} needs {needed}. "
        f"Use {', '.join([*options, 'or '] if options else [])}{USE_ADDITIVE}."
    )


def span_path(
    recipe: Recipe, rows: Rows, local: LocalRows, spans: Array, choice: tuple[Any, str, Any] | None
) -> Path:
    """With a `choice` of cv, cv_rule and random_state, the path has held-out losses and a chosen span."""
    if choice is not None and recipe.tol:
        recipe = recipe._replace(
            tol=max(recipe.tol, min((30 if len(local.points) == 1 else 300) * recipe.tol, _PATH_TOL))
        )

    def training_loss(span: float) -> float:
        fit = recipe.fit(local, span)
        return recipe.mean_loss(fit, local.y, fit.training_scores, local.weights)

    name = (
        "absolute error"
        if recipe.robust_iterations
        else measure_name(recipe.loss, estimates_theta(recipe.loss))
    )
    path = Path(spans, np.array(map_fits(training_loss, spans.tolist(), len(rows.y) ** 2)), "span", name)
    if choice is None:
        return path
    (cv, rule, random_state), results = choice, None
    if _suits_shortcut(recipe, rows, local, cv):
        results = _leave_each_out(recipe, rows, local, spans)
    losses, weights = results or _refit(
        recipe, rows, spans, rows.folds(5 if cv is None else cv, random_state)
    )
    if not weights.any():
        raise InputError("No fold could be fitted, so no span can be chosen. Give one, such as span=0.75.")
    return replace(path, **choose(losses[weights > 0], weights[weights > 0], rule, spans)._asdict())


def _suits_shortcut(recipe: Recipe, rows: Rows, local: LocalRows, cv: Any) -> bool:
    """Whether one fit gives what leaving out each row would: no scale or mean may be learnt from that row."""
    space, n_rows = local.space, len(rows.y)
    is_wanted = (
        cv is None or type(cv).__name__ == "LeaveOneOut" or (isinstance(cv, Integral) and int(cv) >= n_rows)
    )
    learns = space.n_indicators or (recipe.standardize and len(space.terms) > 1)
    is_plain = recipe.loss.is_quadratic and not recipe.robust_iterations
    return bool(is_wanted and is_plain and not learns and rows.groups is None and local.weights is None)


def _leave_each_out(recipe: Recipe, rows: Rows, local: LocalRows, spans: Array) -> tuple[Array, Array] | None:
    """Without it, a row's neighbourhood reaches one row further. Then its residual is r / (1 - leverage)."""
    target, everyone = local.y if local.offset is None else local.y - local.offset, np.arange(len(local.y))

    def squared_errors(span: float) -> Array:
        smoother = recipe.fit(local, span).smoother
        smoother.mass = local.mass(span, n_left_out=1)
        fitted, leverages = smoother.scores_and_influences(local.found)
        return np.where(leverages < 1 - 1e-6, np.square((target - fitted) / (1 - leverages)), np.nan)

    losses = np.array(map_fits(squared_errors, spans.tolist(), len(rows.y) ** 2)).T
    # Without one of these rows, its own fit has fewer terms.
    if len(pivotal := np.flatnonzero(np.isnan(losses).any(axis=1))) > _MOST_REFITS:
        return None
    weights = np.ones(len(losses))
    if len(pivotal):
        folds = [Fold(np.delete(everyone, i), everyone[[i]]) for i in pivotal]
        losses[pivotal], weights[pivotal] = _refit(recipe, rows, spans, folds)
    return losses, weights


def _refit(recipe: Recipe, rows: Rows, spans: Array, folds: list[Fold]) -> tuple[Array, Array]:
    """Each fold's mean held-out losses, and its weight, which is 0 if it could not be fitted."""
    recipe = recipe._replace(columns=recipe.columns and recipe.columns.for_folds())

    def score(fold: Fold) -> tuple[list[float], float]:
        (train, test), own = rows.split(fold), recipe
        if train.classes is not None and 1 < len(train.classes) != recipe.loss.n_outputs + 1:
            own = recipe._replace(loss=class_loss(len(train.classes), None))
        try:
            if not len(test.y) or (train.classes is not None and len(train.classes) == 1):
                raise InputError("The fold has one class.")
            local = own.read(train)[0]
        except InputError:
            return [np.nan] * len(spans), 0.0
        points, offset, _ = local.space.locate(test.table)
        offset, losses = add_offsets(test.offset, offset), []
        for span in spans:
            fit = own.fit(local, span)
            losses.append(own.mean_loss(fit, test.y, fit.scores(points, offset).values, test.weights))
        return losses, float(len(test.y) if test.weights is None else test.weights.sum())

    losses, weights = zip(*map_fits(score, folds, len(rows.y) ** 2))
    return np.array(losses), np.array(weights)
