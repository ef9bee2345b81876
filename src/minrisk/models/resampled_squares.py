"""Penalised least squares on many resamples, from their cross-products alone."""

import numpy as np
from scipy.linalg import lapack

from minrisk.data.cross_products import CrossProducts
from minrisk.data.resampled_grams import resampled_grams
from minrisk.models.resampled import FAINT, Resampled, Solved, safe_scales
from minrisk.objective.penalty import Penalty
from minrisk.solvers.gram_paths import gram_path, profile
from minrisk.solvers.paths import target_shift

Array = np.ndarray
_MOST_FACTORISED = 24  # With more penalties than this, one eigendecomposition is quicker.


class ResampledSquares(Resampled):
    def solve(self, counts: Array) -> list[Solved | None]:
        design = self.design
        shift = target_shift(design, self.training.penalty(design.moments, self.status > 0))
        target = design.y - shift if design.offset is None else design.y - shift - design.offset
        return [self._solve(gram, shift) for gram in resampled_grams(design, target, design.weights, counts)]

    def _solve(self, gram: Array, shift: float) -> Solved | None:
        sums = CrossProducts(gram[:-1, :-1], gram[-1, :-1], gram[-1, -1])
        means, squares = gram[0] / sums.weight, gram.diagonal() / sums.weight
        moments = self.moments(means[:-1], squares[:-1])
        if moments is None or not squares[-1] - means[-1] ** 2 > FAINT * squares[-1]:
            return None
        penalty = self.training.penalty(moments, self.status > 0)
        coefs, is_penalised = np.empty((len(self.alphas), self.design.n_terms)), self.alphas > 0
        for own, held in ((is_penalised, penalty.held), (~is_penalised, self.unpenalised_status > 0)):
            if own.any():
                if (found := self._along(sums, penalty._replace(held=held), self.alphas[own])) is None:
                    return None
                coefs[own] = found
        mean_loss = float(sums.mean_squared_errors(coefs[:1])[0]) / 2
        coefs[:, 0] += shift
        return Solved(coefs, mean_loss, sums.weight, moments, penalty)

    def _along(self, sums: CrossProducts, penalty: Penalty, alphas: Array) -> Array | None:
        terms, means, target_mean, gram, with_target = profile(sums, penalty.held)
        ridge = penalty.ridge[terms]
        if not len(terms) or (scales := safe_scales(gram + np.diag(alphas.min() * ridge))) is None:
            return None
        if (alphas.any() and penalty.lasso.any()) or len(alphas) > _MOST_FACTORISED:
            falling, position = np.unique(-alphas, return_inverse=True)
            coefs, converged = gram_path(sums, penalty, -falling, self.training.settings)
            return coefs[position] if converged else None
        systems = np.empty((len(alphas), *gram.shape))
        systems[:] = gram * scales * scales[:, None]
        systems.reshape(len(alphas), -1)[:, :: len(terms) + 1] += np.outer(alphas, ridge * scales * scales)
        slopes = scales * np.array(
            [lapack.dposv(s.T, scales * with_target, overwrite_a=1)[1] for s in systems]
        )
        coefs = np.zeros((len(alphas), len(penalty.held)))
        coefs[:, 0], coefs[:, terms] = target_mean - slopes @ means, slopes
        return coefs
