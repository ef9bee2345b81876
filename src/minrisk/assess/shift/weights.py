"""Importance weights: how much commoner each training row's kind is among the new rows."""

import warnings

import numpy as np

from minrisk.assess.shift.features import LEVEL, SPREAD
from minrisk.assess.shift.pool import Pool
from minrisk.assess.shift.reading import sample_of, sample_rows
from minrisk.data.table import Table
from minrisk.errors import MinriskWarning
from minrisk.models.linear import LinearClassifier
from minrisk.runtime.threads import chunks

Array = np.ndarray
_MOST_FEATURES, _MOST_ROWS = 200, 20_000


def discoveries(squares: Array, rate: float) -> Array:
    """Benjamini and Hochberg's choice among squared z-scores, the strongest first."""
    from scipy.special import chdtrc

    order = np.argsort(-squares, kind="stable")[:_MOST_FEATURES]
    passes = chdtrc(1, squares[order]) <= rate * np.arange(1, len(order) + 1) / max(len(squares), 1)
    return order[: np.flatnonzero(passes).max(initial=-1) + 1]


def importance_weights(
    pool: Pool, train: Table, moved: Array, pairs: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """The odds of a logistic regression that tells new rows from training rows, with mean 1.

    It sees the features that `moved`, and the products of the `pairs`. Also returns the share of new rows
    whose odds are higher than nearly any training row's, which no weights can stand in for.
    """
    n_train, n_new = pool.n_rows
    # A column that moves alone needs its correlated neighbours, to hold them still.
    levels = pool.joint_features[pool.kinds[pool.joint_features] == LEVEL]
    levels = levels if 25 * len(levels) <= min(pool.n_rows) else levels[:0]
    squares = np.flatnonzero((pool.kinds == SPREAD) & np.isin(pool.owners, pool.owners[pairs]))
    chosen = np.unique(np.r_[moved, levels, squares, pairs.ravel()])
    if not len(chosen):
        return np.ones(train.n_rows), 0.0
    first, second = np.searchsorted(chosen, pairs).T

    def terms(values: Array) -> Array:
        return np.vstack([values, values[first] * values[second]]).T

    rows = np.r_[sample_rows(n_train, _MOST_ROWS, rng), n_train + sample_rows(n_new, _MOST_ROWS, rng)]
    pooled, is_new = pool.values(chosen), rows >= n_train
    model = LinearClassifier(alpha=1 / len(rows), standardize=False, standard_errors=None, tol=1e-6)
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):
        slopes = model.fit(X := terms(pooled[:, rows]), is_new).coef_[0]
    if n_train == train.n_rows:
        log_odds = terms(pooled[:, :n_train]) @ slopes
    else:
        parts = (np.arange(part.start, part.stop) for part in chunks(slice(0, train.n_rows), 200_000))
        log_odds = np.concatenate([terms(pool.values(chosen, sample_of(train, p))) @ slopes for p in parts])
    weights = np.exp(log_odds - log_odds.max())
    weights = np.minimum(weights / weights.mean(), np.sqrt(len(weights)))  # Ionides's truncation.
    return weights / weights.mean(), float(np.mean(X[is_new] @ slopes > np.quantile(log_odds, 0.999) + 1e-9))
