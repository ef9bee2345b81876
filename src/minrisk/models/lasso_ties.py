"""Choosing among lasso solutions that predict alike and pay the same penalty, so that every route agrees.

All levels of a category can move against the intercept, and a term can move in all classes. With an even
number of them, the sum of their sizes stays the same between the middle two.
"""

import numpy as np

from minrisk.data.design import Design
from minrisk.objective.penalty import Penalty

Array = np.ndarray


def settle_ties(coefs: Array, design: Design, penalty: Penalty) -> Array:
    """In place, on points by terms, or by classes by terms. One of the middle two becomes zero."""
    is_lasso = (penalty.lasso > 0) & (penalty.ridge == 0) & (penalty.prior == 0) & ~penalty.held
    if penalty.constraint is not None or not is_lasso.any():
        return coefs
    for levels in () if penalty.held[0] else design.storage.level_terms:
        if is_lasso[levels].all() and not np.ptp(penalty.lasso[levels]):
            shift = _middle(coefs[..., levels], design.moments.mean[levels].round(12))
            coefs[..., levels] -= shift[..., None]
            coefs[..., 0] += shift
    if coefs.ndim == 3:
        coefs[..., 0] -= coefs[..., 0].mean(axis=1, keepdims=True)
        active = np.flatnonzero(is_lasso & coefs.any(axis=(0, 1)))
        coefs[..., active] -= _middle(coefs[..., active].swapaxes(1, 2), np.zeros(coefs.shape[1]))[:, None]
    return coefs


def _middle(values: Array, shares: Array) -> Array:
    """Of the last axis' middle two, that of greater share, or else the earlier. 0 if there is no choice."""
    half, is_odd = divmod(len(shares), 2)
    if is_odd:
        return np.zeros(values.shape[:-1])
    pair = np.sort(np.argpartition(values, [half - 1, half], axis=-1)[..., half - 1 : half + 1], axis=-1)
    first, second = np.moveaxis(np.take_along_axis(values, pair, axis=-1), -1, 0)
    chosen = np.where(shares[pair[..., 1]] > shares[pair[..., 0]], second, first)
    # Several that are exactly zero stay so.
    return np.where(np.count_nonzero(values, axis=-1) >= len(shares) - 1, chosen, 0.0)
