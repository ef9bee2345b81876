"""Random predictors with the awkward traits of real ones."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

MIN_ROWS = 100
NEIGHBOUR_CORRELATION = 0.6
SHARED_FACTORS = 3
FACTOR_LOADING_SD = 0.3
WORDS_PER_ROW = 70


def scaled_rows(n_rows: int, scale: float) -> int:
    return max(round(n_rows * scale), MIN_ROWS)


def correlated_columns(rng: np.random.Generator, n_rows: int, n_columns: int) -> np.ndarray:
    """C-ordered normal columns of unit variance: a chain of correlated neighbours, plus shared factors."""
    position = np.arange(n_columns)
    loadings = rng.normal(0, FACTOR_LOADING_SD, (n_columns, SHARED_FACTORS))
    covariance = NEIGHBOUR_CORRELATION ** np.abs(position[:, None] - position) + loadings @ loadings.T
    root = np.linalg.cholesky(covariance) / np.sqrt(np.diag(covariance))[:, None]
    return rng.standard_normal((n_rows, n_columns)) @ root.T


def make_raw(rng: np.random.Generator, X: np.ndarray) -> None:
    """Give the columns offsets of a few standard deviations and scales from 0.1 to 100, in place."""
    X += rng.normal(0, 3, X.shape[1])
    X *= rng.permutation(np.geomspace(0.1, 100, X.shape[1]))


def zipf_codes(rng: np.random.Generator, n_draws: int, n_levels: int) -> np.ndarray:
    """Codes whose k-th commonest value has a frequency proportional to 1 / k, in no order of frequency."""
    frequency = 1 / rng.permutation(np.arange(1, n_levels + 1))
    return rng.choice(n_levels, n_draws, p=frequency / frequency.sum())


def tf_idf(rng: np.random.Generator, n_rows: int, n_words: int) -> sparse.csr_matrix:
    """Rows of unit length, from Zipf word counts."""
    # About a fifth of the draws repeat a word of their row.
    rows = np.repeat(np.arange(n_rows), rng.poisson(1.3 * WORDS_PER_ROW, n_rows))
    words = zipf_codes(rng, len(rows), n_words)
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    return sparse.csr_matrix(TfidfTransformer().fit_transform(counts))


def planted_scores(rng: np.random.Generator, X: Any, sd: float) -> np.ndarray:
    """A random linear function of all the columns, centred and with the given standard deviation."""
    scores = X @ rng.standard_normal(X.shape[1])
    return (scores - scores.mean()) * (sd / scores.std())
