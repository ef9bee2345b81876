"""The number of steps as a knob: the iterate that does best on held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from minrisk.data.encoding import report_gaps
from minrisk.errors import InputError
from minrisk.models.estimation import Estimate
from minrisk.models.held_out import HeldOut, unpack_judging_rows
from minrisk.models.linear_notices import Notice
from minrisk.models.linear_path import estimate_model, joined, make_path
from minrisk.models.linear_training import Training
from minrisk.models.penalised import Penalised, Traced
from minrisk.models.rows import Rows, read_more_rows
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import over_all_classes
from minrisk.selection.folds import hold_out
from minrisk.selection.path import Path
from minrisk.solvers.history import History
from minrisk.solvers.paths import solve_path
from minrisk.solvers.settings import Auto, Coordinate, Gradient, Solver, Stochastic, Subgradient
from minrisk.solvers.solution import PathPoint

Array = np.ndarray
DEFAULT_SHARE = 0.2
_MOST_KEPT_ENTRIES = 2**23


def set_aside(
    train_on: Callable[[Rows], Training], rows: Rows, share: Any, validation: Any, random_state: Any
) -> tuple[Training, Rows]:
    """The training, and the rows that judge it: the user's own, or else a share of these."""
    if not (isinstance(share, bool | np.bool_) or (isinstance(share, Real) and 0 <= float(share) < 1)):
        raise InputError(
            f"early_stopping must be True, False or the share of rows to hold out; got {share!r}."
        )
    if validation is None:
        share = DEFAULT_SHARE if share == 1 else float(share)
        fold = hold_out(share, rows.y, rows.classes is not None, rows.groups, random_state)
        # Folds that the user lists name the user's own rows.
        kept = np.ones(len(rows.y), dtype=bool) if rows.kept is None else rows.kept.copy()
        kept[np.flatnonzero(kept)[fold.test]] = False
        training, held_out = train_on(rows.take(fold.train)._replace(kept=kept)), rows.take(fold.test)
    else:
        training = train_on(rows)
        X, y, weights, offset = unpack_judging_rows(validation, "validation", rows.offset is not None)
        held_out = read_more_rows(training.schema.align(X), y, weights, offset, training.rows.classes)
    training.loss.check_target(held_out.y)
    return training, held_out.scored_for(training.loss)


class _Watch:
    """Keeps each step's held-out loss, and its coefficients while they fit in memory."""

    def __init__(
        self, problem: Penalised, held_out: HeldOut, loss: Loss, alpha: float, patience: int | None
    ) -> None:
        self.problem, self.held_out, self.loss, self.alpha = problem, held_out, loss, alpha
        self.patience = patience
        self.penalty = problem.penalty.for_outputs(problem.n_classes)
        self.steps: list[Traced] = []
        self.losses: list[float] = []
        self.errors: list[float] = []
        self.best, self.is_whole = 0, True

    def __call__(self, coef: Array, value: float) -> bool:
        n_terms, held_out = self.problem.design.n_terms, self.held_out
        if len(coef) < len(self.penalty.held):
            coef = over_all_classes(coef.reshape(-1, n_terms)).ravel()
        (losses,) = held_out.row_losses(coef.reshape(-1, n_terms).copy(), [self.loss])
        mean, step = held_out.mean(losses), len(self.losses)
        self.losses.append(mean)
        self.errors.append(np.sqrt(held_out.mean((losses - mean) ** 2) / max(len(losses) - 1, 1)))
        is_best = step == 0 or mean < self.losses[self.best]
        self.best, self.is_whole = step if is_best else self.best, step * len(coef) <= _MOST_KEPT_ENTRIES
        terms = slice(None) if self.is_whole else slice(0)
        point = PathPoint(
            terms,
            coef[terms],
            value - self.penalty.value(self.alpha, slice(None), coef),
            0.0,
            False,
            History(),
        )
        self.steps.append(Traced(point, self.loss))
        if is_best:
            self.best_point = point._replace(terms=slice(None), values=coef)
        return step - self.best >= (self.patience or 20 + self.best // 2)


def _stepping(solver: Solver, is_smooth: bool) -> Solver:
    """A solver whose steps are short enough to choose among."""
    if isinstance(solver, Auto):
        return Gradient() if is_smooth else Subgradient()
    return replace(solver, sweeps=solver.sweeps or 1) if isinstance(solver, Coordinate) else solver


def stop_early(
    training: Training, alpha: float | Array | None, rows: Rows, are_the_users: bool
) -> tuple[Estimate, float, Path, list[Notice]]:
    """A penalty that is not given is chosen first, on the training rows. No term is dropped as aliased."""
    patience, notices = training.options.patience, list[Notice]()
    if patience is not None and not (isinstance(patience, Integral) and int(patience) > 0):
        raise InputError(f"patience must be None or a positive whole number; got {patience!r}.")
    if not isinstance(alpha, float):
        _, alpha, _, notices = estimate_model(training, alpha)
    solver, parts = _stepping(training.settings.solver, training.loss.is_smooth), training.binary_parts()
    patience = int(patience) if patience else (5 if isinstance(solver, Stochastic) else None)
    watches, estimates = [], []
    for k, part in enumerate(parts):
        problem = Penalised(part)
        held_out = HeldOut(part, rows if len(parts) == 1 else rows.one_against_rest(k), part.schema.numbers)
        loss = problem.null.loss
        watch = _Watch(problem, held_out, loss, alpha, patience)
        settings = part.settings._replace(solver=solver, watch=watch)
        (last,) = solve_path(
            part.design, loss, problem.penalty, np.array([alpha]), problem.null.coef, settings
        )
        history, is_last = last.history.with_points(np.asarray), watch.best == len(watch.losses) - 1
        history.was_stopped = not is_last  # Otherwise the held-out loss was still falling.
        best = watch.best_point._replace(gap=last.gap, converged=last.converged and is_last, history=history)
        watches.append(watch)
        estimates.append(problem.estimate(Traced(best, loss)))
    if are_the_users:
        report_gaps(training.schema, held_out.gaps)
    return joined(training, estimates), alpha, _path_of_steps(watches), notices


def _path_of_steps(watches: list[_Watch]) -> Path:
    """Where each class has a fit of its own, it rests once it has passed its best step."""
    steps = np.arange(max(len(watch.losses) for watch in watches))
    taken = [np.minimum(steps, watch.best) if len(watches) > 1 else steps for watch in watches]
    traces = [[watch.steps[step] for step in own] for watch, own in zip(watches, taken)]
    path = make_path([watch.problem for watch in watches], steps, traces, all(w.is_whole for w in watches))
    losses, errors = np.array(
        [np.take([w.losses, w.errors], own, axis=1) for w, own in zip(watches, taken)]
    ).sum(axis=0)
    return replace(
        path, knob="steps", cv_loss=losses, cv_se=errors, chosen=max(watch.best for watch in watches)
    )
