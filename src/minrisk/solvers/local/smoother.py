"""A local fit as a function of the query: its scores and their variances, to a tolerance."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.solvers.local.cloud import Distinct
from minrisk.solvers.local.fits import Doubt, Fits, Problem
from minrisk.solvers.local.surface import Surface

Array = np.ndarray
HAS_PRIOR, UNCONVERGED = 1, 2  # Bits of a query's flags.
_LARGEST_SCORE_ERROR = 0.25  # In the problem's units, however little the mean follows.


class Scores(NamedTuple):
    """Rows by outputs, and each row's flags."""

    values: Array
    flags: Array


class Smoother:
    """A neighbourhood has `mass`. Means may be off by `tol` times `scale`; a `tol` of 0 is exact."""

    def __init__(self, problem: Problem, mass: float, tol: float, scale: float) -> None:
        self.problem, self.mass, self.tol, self.scale = problem, mass, tol, scale
        self.precision = max(np.sqrt(tol) / 4, 1e-6) if not problem.cloud.is_small else 1e-6
        if problem.loss.formula is None:  # With a floor under the curvature, steps shrink more slowly.
            self.precision = min(self.precision, max(tol / 10, 1e-7))

    def _surface(
        self, read: Callable[[Fits], Array], excess: Callable[[Array, Array], float], n_columns: int
    ) -> Surface:
        def exact(queries: Array, radii: Array) -> tuple[Array, Array]:
            fits = Fits(self.problem, queries, radii, self.precision)
            return read(fits), HAS_PRIOR * fits.has_prior + UNCONVERGED * ~fits.converged

        return Surface(self.problem.cloud, self.mass, exact, excess if self.tol else None, n_columns)

    def scores(self, found: Distinct) -> Scores:
        return Scores(*self._scores.at(found))

    def exact_scores(self, queries: Array) -> Scores:
        return Scores(*self._scores.exact(queries, self._scores.reach(queries)))

    @cached_property
    def _scores(self) -> Surface:
        return self._surface(lambda fits: fits.scores, self._score_excess, self.problem.loss.n_outputs)

    def _score_excess(self, scores: Array, errors: Array) -> float:
        """The worst error is tried on the mean at every node, and halfway between any two."""
        loss, offset, allowed = self.problem.loss, self.problem.sample.offset, self.tol * self.scale
        if loss.is_quadratic:
            return float(np.abs(errors).max() / allowed)
        worst = errors[np.abs(errors).argmax(axis=0)]
        if loss.n_outputs > 1:  # A class that is absent can hide the errors between the others.
            worst = np.vstack(
                [worst, errors[np.ptp(errors, axis=1).argmax()], errors[errors.std(axis=1).argmin()]]
            )
            worst = errors
        tried = np.vstack([scores, (scores + scores[::-1]) / 2])
        if loss.n_outputs == 1:
            low, high = (0.0, 0.0) if offset is None else self._offset_range
            low, high = scores.min() + low, scores.max() + high
            tried = np.array([low, high, np.clip(0.0, low, high)])[:, None]
        moved = (
            (tried[:, None] + np.vstack([np.zeros_like(worst[0]), worst, -worst]))
            .reshape(-1, loss.n_outputs)
            .T
        )
        means = loss.mean(moved if loss.n_outputs > 1 else moved[0]).reshape(
            -1, len(tried), 2 * len(worst) + 1
        )
        on_scores = np.abs(errors).max() / (_LARGEST_SCORE_ERROR * self.problem.unit)
        return float(np.maximum(np.abs(means - means[..., :1]).max() / allowed, on_scores))

    @cached_property
    def _offset_range(self) -> tuple[float, float]:
        assert self.problem.sample.offset is not None
        return self.problem.sample.offset.min(), self.problem.sample.offset.max()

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

        def excess(_: Array, errors: Array) -> float:
            return float(np.abs(errors).max() / min(20 * self.tol, 0.02))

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
