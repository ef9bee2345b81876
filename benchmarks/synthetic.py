"""Random data with the awkward traits of real data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit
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
    loadings = rng.normal(0, FACTOR_LOADING_SD, (SHARED_FACTORS, n_columns))
    X = rng.standard_normal((n_rows, n_columns))
    X[:, 1:] *= np.sqrt(1 - NEIGHBOUR_CORRELATION**2)
    X = lfilter([1], [1, -NEIGHBOUR_CORRELATION], X)  # Wide data has no room for a covariance matrix.
    X += rng.standard_normal((n_rows, SHARED_FACTORS)) @ loadings
    X /= np.sqrt(1 + np.sum(loadings**2, axis=0))
    return X


def make_raw(rng: np.random.Generator, X: np.ndarray) -> None:
    """Give the columns offsets of a few standard deviations and scales from 0.1 to 100, in place."""
    X += rng.normal(0, 3, X.shape[1])
    X *= rng.permutation(np.geomspace(0.1, 100, X.shape[1]))


def zipf_codes(rng: np.random.Generator, n_draws: int, n_levels: int) -> np.ndarray:
    """Codes whose k-th commonest value has a frequency proportional to 1 / k, in no order of frequency."""
    frequency = 1 / rng.permutation(np.arange(1, n_levels + 1))
    return rng.choice(n_levels, n_draws, p=frequency / frequency.sum())


def tf_idf(
    rng: np.random.Generator, n_rows: int, n_words: int, words_per_row: int = WORDS_PER_ROW
) -> sparse.csr_matrix:
    """Rows of unit length, from Zipf word counts."""
    # About a fifth of the draws repeat a word of their row.
    rows = np.repeat(np.arange(n_rows), rng.poisson(1.3 * words_per_row, n_rows))
    words = zipf_codes(rng, len(rows), n_words)
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    return sparse.csr_matrix(TfidfTransformer().fit_transform(counts))


def some_columns(rng: np.random.Generator, X: Any, n_columns: int) -> Any:
    """The columns that carry a sparse signal. Words are among the commonest, as a rare one shows nothing."""
    candidates = np.argsort(-X.getnnz(axis=0))[: 10 * n_columns] if sparse.issparse(X) else X.shape[1]
    return X[:, rng.choice(candidates, n_columns, replace=False)]


def planted_scores(rng: np.random.Generator, X: Any, sd: float) -> np.ndarray:
    """A random linear function of all the columns, centred and with the given standard deviation."""
    scores = X @ rng.standard_normal(X.shape[1])
    return (scores - scores.mean()) * (sd / scores.std())


def two_classes(rng: np.random.Generator, X: Any) -> np.ndarray:
    return rng.binomial(1, expit(planted_scores(rng, X, sd=2.0) - 0.5))


def several_classes(rng: np.random.Generator, columns_by_class: Sequence[np.ndarray]) -> np.ndarray:
    scores = np.column_stack([planted_scores(rng, X, sd=1.5) for X in columns_by_class])
    return np.argmax(rng.gumbel(scores), axis=1)  # A draw from the softmax of the scores.


def frame_and_counts(
    rng: np.random.Generator, n_rows: int, category_sizes: Sequence[int], active_share: float = 1.0
) -> tuple[Any, np.ndarray]:
    """A pandas frame of 10 numbers and some categories, and counts that depend on a share of its terms."""
    import pandas as pd

    numbers = correlated_columns(rng, n_rows, 10)
    frame = pd.DataFrame(numbers).add_prefix("number")
    log_rate = planted_scores(rng, some_columns(rng, numbers, round(10 * active_share)), sd=0.4) - 1
    for j, n_levels in enumerate(category_sizes):
        codes = zipf_codes(rng, n_rows, n_levels)
        effects = rng.normal(0, 0.2, n_levels) * (rng.random(n_levels) < active_share)
        log_rate += effects[codes]
        # Sorted names and no unused level, so that every library has the same terms in the same order.
        levels = [f"level{code:04}" for code in range(n_levels)]
        frame[f"category{j}"] = pd.Categorical.from_codes(codes, levels).remove_unused_categories()
    return frame, rng.poisson(np.exp(log_rate)).astype(float)
