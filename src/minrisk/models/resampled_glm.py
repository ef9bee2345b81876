"""A generalised linear model, with ridge or no penalty, on many resamples at once.

Each starts from the fit to all rows, and steps by its own Hessian there. So one pass over the rows gives
every resample's gradient by two matrix products. A resample whose steps do not shrink quickly, as under
separation, is left to a fit of its own.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from minrisk.data.resampled_grams import resampled_grams
from minrisk.models.resampled import Resampled, Solved, safe_scales
from minrisk.runtime.threads import chunks, parallel_sum, split_evenly

Array = np.ndarray
_SETTLED = 1e-19  # The fall that the next step predicts, relative to the objective.
_SLOWEST = 0.6  # The largest ratio between one predicted fall and the last.
_CACHED_ENTRIES = 2**15


class ResampledGLM(Resampled):
    @cached_property
    def _starts(self) -> list[Array] | None:
        """None if the whole table's fit is in any way irregular."""
        starts, training = [], self.training
        for alpha in self.alphas.tolist():
            estimate = training.estimate_ridge(alpha) if alpha else training.estimate_unpenalised(False)
            is_regular = np.array_equal(estimate.status, self.status if alpha else self.unpenalised_status)
            if not (is_regular and estimate.solution.converged):
                return None
            starts.append(estimate.solution.coef)
        return starts

    def _sum(self, counts: Array, rounds: Array, function: Callable[[slice, Array, Array], Array]) -> Array:
        """Over chunks of rows, of `function(rows, terms by rows, the rounds' weights)`."""
        design, size = self.design, max(_CACHED_ENTRIES // len(rounds), 128)

        def chunk(rows: slice) -> Array:
            weights = counts[rounds, rows] * (1.0 if design.weights is None else design.weights[rows])
            return function(rows, design.storage.expand(rows), weights)

        blocks = split_evenly(design.n_rows, 8 if design.n_rows > 8 * size else 1)
        return parallel_sum(lambda block: sum(map(chunk, chunks(block, size))), blocks)

    def solve(self, counts: Array) -> list[Solved | None]:
        solved: list[Solved | None] = [None] * len(counts)
        if self._starts is None:
            return solved
        n_terms = self.design.n_terms
        sums = self._sum(counts, np.arange(len(counts)), lambda _, z, w: w @ np.vstack([z, z * z]).T)
        weights = sums[:, 0]
        moments = [self.moments(*own.reshape(2, -1)) for own in sums / weights[:, None]]
        penalties = [own and self.training.penalty(own, self.status > 0) for own in moments]
        ridges = np.array([np.zeros(n_terms) if own is None else own.ridge for own in penalties])
        is_alive, coefs, losses = np.array([own is not None for own in moments]), [], []
        for alpha, start in zip(self.alphas, self._starts):
            free = np.flatnonzero((self.status if alpha else self.unpenalised_status) == 0)
            coef, loss = self._descend(counts, weights, alpha * ridges, start, free, is_alive)
            coefs.append(coef)
            losses.append(loss)
        for k, (own, penalty) in enumerate(zip(moments, penalties)):
            if is_alive[k] and own is not None and penalty is not None:
                solved[k] = Solved(np.array([c[k] for c in coefs]), losses[0][k], weights[k], own, penalty)
        return solved

    def _descend(
        self, counts: Array, weights: Array, ridges: Array, start: Array, free: Array, is_alive: Array
    ) -> tuple[Array, Array]:
        """Each round's coefficients and mean loss. Clears `is_alive` for those that do not settle."""
        design, loss = self.design, self.training.loss
        curvature = loss.terms(design.y, design.products(start, design.offset))[2]
        grams = resampled_grams(design, design.y, design.weighted(curvature), counts)
        inverses = np.zeros((len(counts), len(free), len(free)))
        for k in np.flatnonzero(is_alive):
            hessian = grams[k][free][:, free] / weights[k] + np.diag(ridges[k, free])
            is_alive[k] = len(free) and safe_scales(hessian) is not None
            inverses[k] = np.linalg.inv(hessian) if is_alive[k] else 0.0
        coefs, losses, falls = (
            np.tile(start, (len(counts), 1)),
            np.zeros(len(counts)),
            np.full(len(counts), np.inf),
        )
        moving = np.flatnonzero(is_alive)

        def gradient_and_loss(rows: slice, matrix: Array, row_weights: Array) -> Array:
            eta = points @ matrix if design.offset is None else points @ matrix + design.offset[rows]
            values, slopes, _ = loss.terms(design.y[rows], eta)
            total = np.einsum("ri,ri->r", values, row_weights)
            return np.column_stack([(slopes * row_weights) @ matrix.T, total])

        while len(moving):
            points = coefs[moving]
            means = self._sum(counts, moving, gradient_and_loss) / weights[moving, None]
            gradients, losses[moving] = (means[:, :-1] + ridges[moving] * points)[:, free], means[:, -1]
            steps = (inverses[moving] @ gradients[..., None])[..., 0]
            fall = np.einsum("rj,rj->r", steps, gradients) / 2
            coefs[np.ix_(moving, free)] -= steps
            is_settled = fall <= _SETTLED * losses[moving]
            is_alive[moving] = np.isfinite(fall) & (is_settled | (fall < _SLOWEST * falls[moving]))
            falls[moving] = fall
            moving = moving[is_alive[moving] & ~is_settled]
        return coefs, losses
