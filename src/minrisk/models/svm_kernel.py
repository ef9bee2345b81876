"""The support vector machine under an exact kernel, along a path of C.

A fold is the same problem with its held-out rows' weights at zero. So all folds, classes and values of C
share one kernel matrix, and the solver's scores for those rows are the held-out predictions.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from minrisk.data.similarity import Kernel
from minrisk.errors import ConvergenceWarning, listed, notify
from minrisk.models.kernel_fit import KernelFit, KernelSpace
from minrisk.models.rows import Rows
from minrisk.models.svm_fit import SVMFit, in_users_rows
from minrisk.objective.corners import EachAgainstRest, Hinge
from minrisk.runtime.threads import map_fits
from minrisk.selection.folds import Fold
from minrisk.selection.path import Path, choose
from minrisk.solvers.kernel_matrix import MOST_IN_DOUBLE, KernelMatrix
from minrisk.solvers.kernel_svm import KernelSolution, KernelSolver

Array = np.ndarray


class KernelProblem:
    """`options` is the estimator, for its parameters."""

    def __init__(
        self, options: Any, rows: Rows, space: KernelSpace, own_rows: Any, kernel: Kernel, is_path: bool
    ) -> None:
        assert rows.classes is not None
        self.options, self.rows, self.space, self.own_rows = options, rows, space, own_rows
        n_rows, n_classes = len(rows.y), len(rows.classes)
        self.signs = np.where(rows.y == np.arange(n_classes == 2, n_classes)[:, None], 1.0, -1.0)
        self.weights = np.ones(n_rows) if rows.weights is None else rows.weights
        self.loss = Hinge() if n_classes == 2 else EachAgainstRest(Hinge(), n_classes)
        is_reused = is_path or n_classes > 3
        matrix = KernelMatrix.of(kernel, space.points(kernel, own_rows), options.memory_mb * 2**20, is_reused)
        self.matrix = replace(matrix, room=matrix.room / 2)
        defaults = (1e-12, 1e-6) if n_rows <= MOST_IN_DOUBLE else (1e-5, 1e-3)
        self.tol: float
        self.path_tol: float
        self.tol, self.path_tol = defaults if options.tol is None else (options.tol,) * 2

    def _solver(self, signs: Array, weights: Array) -> KernelSolver:
        return KernelSolver(self.matrix, signs, weights, self.options.fit_intercept, self.options.max_iter)

    def _enough(self, tol: float, loosest: float) -> float:
        """A default is tight only because that is usually cheap."""
        return max(tol, loosest) if self.options.tol is None else tol

    def _trace(self, signs: Array, weights: Array, values: Array) -> list[KernelSolution]:
        solver = self._solver(signs, weights)
        found = {
            C: solver.solve(C, self.path_tol, self._enough(self.path_tol, 1e-4))
            for C in np.unique(values).tolist()
        }
        return [found[C] for C in values.tolist()]

    def _losses(self, signs: Array, trace: list[KernelSolution], rows: Any) -> Array:
        losses = [Hinge().value(signs[rows], solution.scores[rows]) for solution in trace]
        return np.average(losses, axis=1, weights=self.weights[rows])

    def path(self, values: Array, folds: list[Fold]) -> tuple[Path, list[list[KernelSolution]]]:
        """With a choice if there are folds; and for each class the solutions on all rows."""

        def run(task: tuple[Array, Fold | None]) -> tuple[Array, Any, Array]:
            signs, fold = task
            weights = self.weights * (1 if fold is None else np.bincount(fold.train, minlength=len(signs)))
            trace = self._trace(signs, weights, values)
            losses = self._losses(signs, trace, slice(None) if fold is None else fold.test)
            return (
                losses,
                trace if fold is None else None,
                np.array([solution.converged for solution in trace]),
            )

        losses, traces, converged = zip(
            *map_fits(
                run,
                [(signs, fold) for fold in [None, *folds] for signs in self.signs],
                len(self.weights) ** 2,
            )
        )
        if len(failed := values[~np.all(converged, axis=0)]):
            notify(
                f"The path did not converge at C {listed(f'{C:.4g}' for C in failed)}. Raise max_iter, "
                "or stop at a smaller C.",
                ConvergenceWarning,
            )
        train_loss, *fold_losses = np.reshape(losses, (-1, len(self.signs), len(values))).sum(axis=1)
        path = Path(values, train_loss, "C", self.loss.name)
        if folds:
            weights = np.array([self.weights[fold.test].sum() for fold in folds])
            path = replace(
                path, **choose(np.array(fold_losses), weights, self.options.cv_rule, -values)._asdict()
            )
        return path, list(traces[: len(self.signs)])

    def fit(self, C: float, starts: list[KernelSolution] | None = None) -> SVMFit:
        def solve(k: int) -> KernelSolution:
            solver = self._solver(self.signs[k], self.weights)
            if starts is not None:
                solver.resume(C, starts[k])
            return solver.solve(C, self.tol, self._enough(self.tol, 1e-6))

        found = map_fits(solve, range(len(self.signs)), len(self.weights) ** 2)
        pulls, scores, intercept = (
            np.array([getattr(s, name) for s in found]) for name in ("pulls", "scores", "intercept")
        )
        support, dual_coef = in_users_rows(pulls, self.rows.kept)
        # A score is off by about the root of the gap, so an error far below that changes nothing.
        is_single = 0 < self.matrix.rounding * np.linalg.norm(dual_coef) <= 0.02 * np.sqrt(self.tol)
        own_rows = self.own_rows[np.flatnonzero(pulls.any(axis=0))]
        scorer = KernelFit(
            self.space, self.matrix.kernel, own_rows, dual_coef.T.copy(), intercept, bool(is_single)
        )
        budget = float(Hinge().value(self.signs, scores).dot(self.weights).sum())
        gap = sum(s.gap for s in found) / (sum(s.value for s in found) or 1.0)
        n_steps = sum(s.n_steps for s in found)
        if not (converged := all(solution.converged for solution in found)):
            notify(
                f"The fit did not converge in {n_steps:,} steps: its duality gap is {gap:.2g} of the "
                "objective. Raise max_iter or tol, or lower C.",
                ConvergenceWarning,
            )
        return SVMFit(
            scorer, self.loss, C, support, dual_coef, budget, gap, converged, n_steps, len(self.weights)
        )
