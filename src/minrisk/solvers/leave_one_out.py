"""Exact leave-one-out residuals of ridge regression, from one factorisation.

Leaving a row out is a rank-one change to the Gram matrix. It also eases the penalty a little, since the
loss is a mean and scales are learnt anew; a few rounds of refinement take that in, for all rows at once.
"""

import numpy as np

from minrisk.data.cross_products import CrossProducts
from minrisk.data.design import Design
from minrisk.objective.penalty import Penalty
from minrisk.runtime.threads import chunks, parallel_map
from minrisk.solvers.gram_paths import RidgeBasis, profile

Array = np.ndarray
_MOST_ROUNDS = 50


def leave_one_out(
    design: Design, sums: CrossProducts, shift: float, penalty: Penalty, standardised: Array, alphas: Array
) -> Array:
    """Residuals, alphas by rows. NaN for a row that needs a fit of its own, such as a level's only one.

    `standardised` marks the terms whose ridge is proportional to their variance.
    """
    terms, means, target_mean, gram, with_target = profile(sums, penalty.held)
    ridge, is_scaled = penalty.ridge[terms], standardised[terms]
    basis, intercept = RidgeBasis(gram, ridge), not penalty.held[0]
    rotated_target, noise = with_target @ basis.vectors, 1e-9 * np.sqrt(sums.target_squares / sums.weight)
    term_means = (design.moments.mean - design.storage.term_centres())[terms]
    precisions = 1 / np.where(design.moments.variance > 0, design.moments.variance, np.inf)[terms]
    is_learnt = standardised.copy()
    for levels in design.storage.level_terms:
        is_learnt[levels] = True
    all_targets = design.y - shift - target_mean - (0.0 if design.offset is None else design.offset)
    all_shares = design.row_shares()

    def block(rows: slice) -> Array:
        shares, targets, raw = all_shares[rows], all_targets[rows], design.storage.expand(rows)[terms].T
        rotated, odds = (raw - means) @ basis.vectors, shares / (1 - shares)
        pull = odds if intercept else shares
        lost_variance = odds[:, None] * (raw - term_means) ** 2 * precisions
        is_closed_form = design.weights is None and not is_scaled.any()
        gains = basis.gains(alphas * (1 - shares[0]) if is_closed_form else alphas)
        spare = 1 - pull * (gains @ (rotated * rotated).T)
        residuals = (targets - (gains * rotated_target) @ rotated.T) / spare
        if not is_closed_form:
            eased = np.where(is_scaled, lost_variance, shares[:, None])
            easing, rate = eased * ridge, eased.max(axis=1, initial=0.0)
            for k, alpha in enumerate(alphas):
                inverse = (basis.vectors * gains[k]).T
                fit = (rotated_target @ inverse, rotated @ inverse, pull, spare[k])
                _refine(*fit, basis.vectors, inverse, alpha * easing, rate / spare[k], noise, residuals[k])
        residuals[:, np.any(lost_variance[:, is_learnt[terms]] > 0.9, axis=1)] = np.nan
        residuals[spare < 1e-7] = np.nan
        return residuals / (1 - shares) if intercept else residuals

    return np.hstack(parallel_map(block, chunks(slice(0, design.n_rows), max(2**15 // design.n_terms, 64))))


def _refine(
    coef: Array,
    influence: Array,
    pull: Array,
    spare: Array,
    vectors: Array,
    inverse: Array,
    easing: Array,
    rate: Array,
    noise: float,
    residuals: Array,
) -> None:
    """Iterate on every row's own coefficients. A round shrinks a row's error by `rate` or better."""
    first, shifted = residuals.copy(), coef
    for _ in range(_MOST_ROUNDS):
        force = easing * (shifted - influence * (pull * residuals)[:, None])
        corrected = first - np.einsum("ij,ij->i", influence, force) / spare
        unsettled = ~(np.abs(corrected - residuals) * np.minimum(4 * rate, 1.0) <= noise)
        residuals[:] = corrected
        if not unsettled.any():
            return
        shifted = coef + force @ vectors @ inverse
    residuals[unsettled] = np.nan
