"""A local fit as a function of the query: its scores and their variances, to a tolerance."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.runtime.threads import chunks
from minrisk.solvers.local.cloud import Distinct
from minrisk.solvers.local.fits import Doubt, Fits, Problem
from minrisk.solvers.local.surface import Surface

Array = np.ndarray
HAS_PRIOR, UNCONVERGED = 1, 2  # Bits of a query's flags.
_MOST_ENTRIES = 2**21  # Of the Hessians of one batch.
_LARGEST_SCORE_ERROR = 0.25  # In the problem's units, however little the mean follows.


class Scores(NamedTuple):
    """Rows by outputs, and each row's flags."""

    values: Array
    flags: Array


class Smoother:
    """A neighbourhood has `mass`. Means may be off by `tol` times `scale`; a `tol` of 0 is exact."""

    def __init__(self, problem: Problem, mass: float, tol: float, scale: float) -> None:
        self.problem, self.mass, self.tol, self.scale = problem, mass, tol, scale
        self.precision = np.sqrt(tol) / 4
        if problem.loss.formula is None and problem.loss.n_outputs == 1:  # Its curvature may have a floor.
            self.precision = min(self.precision, tol / 4)

    def _surface(
        self, read: Callable[[Fits], Array], excess: Callable[[Array, Array], float], n_columns: int
    ) -> Surface:
        def exact(queries: Array, radii: Array, for_cell: bool) -> tuple[Array, Array]:
            values, flags = np.empty((len(radii), n_columns)), np.empty(len(radii), dtype=np.uint8)
            size = self.problem.basis.size * self.problem.loss.n_outputs
            for part in chunks(slice(0, len(radii)), max(_MOST_ENTRIES // size**2, 1)):
                fits = Fits(self.problem, queries[:, part], radii[part], self.precision if for_cell else 0.0)
                values[part] = read(fits)
                flags[part] = HAS_PRIOR * fits.has_prior + UNCONVERGED * ~fits.converged
            return values, flags

        return Surface(self.problem.cloud, self.mass, exact, excess if self.tol else None, n_columns)

    def scores(self, found: Distinct) -> Scores:
        return Scores(*self._scores.at(found))

    def exact_scores(self, queries: Array) -> Scores:
        return Scores(*self._scores.exact(queries, self._scores.reach(queries), False))

    @cached_property
    def _scores(self) -> Surface:
        return self._surface(lambda fits: fits.scores, self._score_excess, self.problem.loss.n_outputs)

    def _score_excess(self, scores: Array, errors: Array) -> float:
        """How far the errors could move a mean, wherever in the cell they fall."""
        loss, allowed, largest = self.problem.loss, self.tol * self.scale, np.abs(errors).max()
        if loss.is_quadratic:
            return float(largest / allowed)
        if loss.n_outputs > 1:  # Every error is tried at every node, and between nodes.
            tried = np.vstack([scores, (scores + np.roll(scores, 1, axis=0)) / 2]).T
            moved = loss.mean((tried[..., None] + errors.T[:, None]).reshape(loss.n_outputs, -1))
            moves = moved.reshape(len(moved), tried.shape[1], -1) - loss.mean(tried)[..., None]
        else:  # A link is steepest at an end, or near 0.
            low, high = np.add((scores.min(), scores.max()), self._offset_range)
            steepest = np.clip([low, 0.0, high], low, high)
            moves = np.append(*(loss.mean(steepest + e) - loss.mean(steepest) for e in (largest, -largest)))
        return float(
            np.maximum(np.abs(moves).max() / allowed, largest / _LARGEST_SCORE_ERROR / self.problem.unit)
        )

    @cached_property
    def _offset_range(self) -> tuple[float, float]:
        offset = self.problem.sample.offset
        return (0.0, 0.0) if offset is None else (offset.min(), offset.max())

    def doubt(self, found: Distinct) -> Doubt:
        """NaN where the prior acts."""
        logs = self._doubt.at(found)[0]
        values = np.where(logs[:, :1] > 0.5, np.nan, np.exp(logs[:, 1:]))
        return Doubt(*np.split(values, 2, axis=1))

    @cached_property
    def _doubt(self) -> Surface:
        def read(fits: Fits) -> Array:
            logs = np.where(fits.has_prior[:, None], 0.0, np.log(np.maximum(np.hstack(fits.doubt()), 1e-300)))
            return np.column_stack([fits.has_prior, logs])

        def excess(logs: Array, errors: Array) -> float:
            share = 0.05  # A standard error, over the target's spread. Least squares knows a bound on it.
            if self.problem.loss.is_quadratic:
                share = np.sqrt(np.exp(logs[:, 1].max()) * self.problem.row_weight)
            return float(np.abs(errors).max() / min(2 * self.tol / share, 0.02))

        n_outputs = self.problem.loss.n_outputs
        return self._surface(read, excess, 1 + 2 * (n_outputs + (n_outputs > 1)))

    def scores_and_influences(self, found: Distinct) -> tuple[Array, Array]:
        """Under least squares, from which leaving a row out follows."""

        def read(fits: Fits) -> Array:
            return np.column_stack([fits.scores, fits.influences()])

        def excess(_: Array, errors: Array) -> float:
            return float((np.abs(errors).max(axis=0) / (self.tol * self.scale, self.tol)).max())

        scores, influences = self._surface(read, excess, 2).at(found)[0].T
        return scores, influences
