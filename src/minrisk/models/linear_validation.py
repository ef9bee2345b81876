"""Cross-validating a penalised linear model. Every route equals a refit on each training part."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from numbers import Integral
from operator import add
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products
from minrisk.data.lazy import together
from minrisk.data.moments import Moments
from minrisk.errors import InputError
from minrisk.models.held_out import HeldOut
from minrisk.models.penalised import Penalised, Traced
from minrisk.runtime.threads import chunks, map_fits
from minrisk.selection.folds import Complementary, Fold, Pieces
from minrisk.selection.path import FoldResult
from minrisk.solvers import row_space
from minrisk.solvers.gram_paths import gram_path
from minrisk.solvers.leave_one_out import leave_one_out
from minrisk.solvers.paths import has_own_path, suits_cross_products, target_shift
from minrisk.solvers.settings import MOST_GRAM_TERMS

Array = np.ndarray
_MOST_SHARED_ENTRIES = 2**27


class Validated(NamedTuple):
    traced: list[Traced]
    losses: Array
    weights: Array
    converged: bool


def cross_validate(problem: Penalised, alphas: Array, cv: Any, random_state: Any) -> Validated:
    """The path on all rows, and each fold's held-out losses and weight."""
    if _is_leave_one_out(cv, problem):
        return _leave_each_out(problem, alphas)
    folds, sums = problem.training.rows.folds(cv, random_state), None
    tasks: list[Callable[[], Any]] = [partial(_refit, problem, alphas, fold) for fold in folds]
    fits_in_memory = len(folds) * problem.design.n_terms**2 <= _MOST_SHARED_ENTRIES
    is_least_squares = suits_cross_products(problem.design, problem.training.loss)
    if is_least_squares and fits_in_memory and _has_fixed_terms(problem, alphas):
        sums, parts = _share_sums(problem, folds)
        tasks = [partial(_from_sums, problem, alphas, fold, *part) for fold, part in zip(folds, parts)]
    tasks.insert(0, partial(problem.trace, alphas, sums))
    traced, *results = together(
        problem.design.y, lambda task: task(), tasks, partial(map_fits, entries=problem.entries)
    )
    losses, weights, converged = map(np.array, zip(*results))
    return _validated(traced, losses, weights, converged.all())


def _validated(traced: list[Traced], losses: Array, weights: Array, converged: Any) -> Validated:
    if not weights.any():
        raise InputError(
            "The penalty cannot be cross-validated: no fold has training targets that differ. Give alpha, or "
            "C, one value."
        )
    return Validated(traced, np.where(weights[:, None] > 0, losses, 0.0), weights, bool(converged))


def _has_fixed_terms(problem: Penalised, alphas: Array) -> bool:
    """Whether every fold would have the same terms. Knots and imputed means are learnt from the rows."""
    training, schema = problem.training, problem.training.schema
    if training.penalises_sum or not has_own_path(training.loss, problem.penalty, training.settings):
        return False
    return schema.formula is None and not schema.indicated and not len(problem.free) and bool(alphas.all())


def _refit(problem: Penalised, alphas: Array, fold: Fold) -> FoldResult:
    whole = problem.training
    train, test = whole.rows.split(fold)
    if not len(test.y) or (np.ptp(train.y) == 0 and not whole.loss.is_quadratic):
        return FoldResult(np.zeros(len(alphas)), 0.0)
    part = Penalised(whole.on_part(train))
    # A penalty on the summed loss is a stronger one on the mean of fewer rows.
    factor = whole.design.total_weight / part.design.total_weight if whole.penalises_sum else 1.0
    traced = part.trace(factor * alphas)
    held_out = HeldOut(
        part.training, test, np.array(whole.schema.indicated) if whole.schema.indicated else None
    )
    per_batch = max(min(2**22 // part.design.n_terms, 2**23 // len(test.y)) // part.n_classes, 1)

    def score(batch: slice) -> list[float]:
        coefs = part.coefficients(traced[batch]).reshape(-1, part.design.n_terms)
        return held_out.mean_losses(coefs, [loss for _, loss in traced[batch]])

    losses = np.concatenate(together(test.y, score, chunks(slice(0, len(alphas)), per_batch)))
    weight = len(test.y) if test.weights is None else test.weights.sum()
    return FoldResult(np.array(losses), float(weight), all(point.converged for point, _ in traced))


def _share_sums(
    problem: Penalised, folds: Sequence[Fold]
) -> tuple[CrossProducts | None, list[tuple[CrossProducts, CrossProducts]]]:
    """The whole table's cross-products if they come free, and each fold's training and held-out ones."""
    design = problem.design
    of_rows = partial(cross_products, design, target_shift(design, problem.penalty))
    if design.is_partitioned and not isinstance(folds, Complementary):
        return None, together(design.y, lambda fold: tuple(together(design.y, of_rows, fold)), folds)
    tests = together(
        design.y, of_rows, [fold.test for fold in folds], partial(map_fits, entries=problem.entries)
    )
    if isinstance(folds, Complementary):
        shared = Pieces(tests)
        return shared.whole, [(shared.without(k), test) for k, test in enumerate(tests)]
    owner = np.full(design.n_rows, len(folds))
    for k, fold in enumerate(folds):
        owner[fold.test] = k
    sizes = np.bincount(owner, minlength=len(folds) + 1)
    if any(size != len(fold.test) for size, fold in zip(sizes, folds)):  # Held-out parts overlap.
        return None, list(zip(map_fits(of_rows, [fold.train for fold in folds], problem.entries), tests))
    pieces = [*tests, of_rows(np.flatnonzero(owner == len(folds)))] if sizes[-1] else tests

    def training_sums(fold: Fold) -> CrossProducts:
        """Added up from whole pieces where it can be. Subtracting would lose digits."""
        counts = np.bincount(owner[fold.train], minlength=len(sizes))
        if np.all((counts == 0) | (counts == sizes)) and np.bincount(fold.train).max() == 1:
            return reduce(add, (pieces[k] for k in np.flatnonzero(counts)))
        return of_rows(fold.train)

    return reduce(add, pieces), list(zip(map_fits(training_sums, folds, problem.entries), tests))


def _from_sums(
    problem: Penalised, alphas: Array, fold: Fold, train: CrossProducts, test: CrossProducts
) -> FoldResult:
    storage = problem.design.storage
    means, squares = train.gram[0] / train.weight, train.gram.diagonal() / train.weight
    variance = squares - means * means
    faint = variance <= 1e-7 * squares
    doubtful = np.flatnonzero((faint & ~problem.penalty.held)[storage.dense_terms])
    if len(doubtful) and (
        storage.is_partitioned
        or np.ptp(np.array(storage.dense_values(slice(None), doubtful)[fold.train], float), axis=0).any()
    ):
        return _refit(problem, alphas, fold)  # A held-out outlier dragged the centre too far off.
    variance[faint] = 0.0
    held = problem.penalty.held | (faint if problem.training.intercept else squares == 0)
    held[0] = problem.penalty.held[0]
    penalty = problem.training.penalty(Moments(means + storage.term_centres(), variance), held)
    falling, position = np.unique(-alphas, return_inverse=True)
    coefs, converged = gram_path(train, penalty, -falling, problem.training.settings)
    for levels in storage.level_terms:  # A level that training lacks gets the average effect.
        coefs[:, levels][:, means[levels] == 0] = (coefs[:, levels] @ means[levels])[:, None]
    return FoldResult(test.mean_squared_errors(coefs)[position], test.weight, converged)


def _is_leave_one_out(cv: Any, problem: Penalised) -> bool:
    rows = problem.training.rows
    if problem.design.is_partitioned:
        return False
    if isinstance(cv, Integral):
        return rows.groups is None and int(cv) >= len(rows.y) > 2
    return type(cv).__name__ == "LeaveOneOut" and len(rows.y) > 2


def _leave_each_out(problem: Penalised, alphas: Array) -> Validated:
    training, design, penalty = problem.training, problem.design, problem.penalty
    losses, standardised = np.full((design.n_rows, len(alphas)), np.nan), training.standardised_terms()
    is_ridge = not penalty.lasso.any() and penalty.constraint is None
    if training.loss.is_quadratic and is_ridge and _has_fixed_terms(problem, alphas):
        has_learnt_values = standardised.any() or design.storage.level_terms
        if not has_learnt_values and row_space.is_worthwhile(design, penalty):
            space = row_space.RowSpace(design, penalty)
            design, penalty = space.design, space.penalty
            standardised = np.zeros(space.design.n_terms, dtype=bool)
        if design.n_terms <= max(MOST_GRAM_TERMS, min(design.n_rows + 1, row_space.MOST_ROWS)):
            shift = target_shift(design, penalty)
            losses = (
                leave_one_out(design, cross_products(design, shift), shift, penalty, standardised, alphas).T
                ** 2
            )
    everyone, pending = np.arange(design.n_rows), np.flatnonzero(np.isnan(losses).any(axis=1))
    results = map_fits(
        lambda i: _refit(problem, alphas, Fold(np.delete(everyone, i), everyone[[i]])),
        pending.tolist(),
        problem.entries,
    )
    weights = np.ones(design.n_rows) if design.weights is None else design.weights.copy()
    for i, result in zip(pending, results):
        losses[i], weights[i] = result.losses, result.weight
    return _validated(problem.trace(alphas), losses, weights, all(result.converged for result in results))
