"""A permutation test of many features at once.

Each table's rows are dealt at random into blocks of one size. Without a shift the blocks are exchangeable,
so the test shuffles a few hundred sums, however many rows there are. In every array here the first column
is the split that was observed, and the others are shuffles, and all are treated alike.
"""

from itertools import pairwise

import numpy as np

from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
N_SPLITS = 2000
_BLOCKS, _LEAST_BLOCKS = 300, 25


def deal(n_train: int, n_new: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Blocks by their row numbers, and blocks by splits: 1 where a block counts as new."""
    size = max(min((n_train + n_new) // _BLOCKS, min(n_train, n_new) // _LEAST_BLOCKS), 1)
    old, new = (rng.permutation(n)[: n - n % size].reshape(-1, size) for n in (n_train, n_new))
    is_new = np.arange(len(old) + len(new)) >= len(old)
    draws = rng.random((N_SPLITS, len(is_new)))
    splits = draws >= np.partition(draws, len(old))[:, [len(old)]]
    splits[0] = is_new
    return np.vstack([old, n_train + new]), splits.T.astype(np.float32)


def squared_scores(sums: Array, splits: Array) -> Array:
    """Features by splits: the squared z-score of the new blocks' total.

    A rare feature's total is skewed, and would win every maximum by chance. Bernstein's bound on the tail
    gives the discount.
    """
    n_blocks, share = len(splits), float(splits[:, 0].mean())
    sums = sums - sums.mean(axis=0, dtype=np.float64)
    spread = np.sqrt((sums * sums).mean(axis=0))
    sums /= np.where(spread > 1e-5, spread, np.inf)  # Anything less is rounding.
    root = np.sqrt(n_blocks * share * (1 - share) * n_blocks / (n_blocks - 1))
    skew = ((sums * sums * sums).mean(axis=0) * (1 - 2 * share) / (6 * root)).astype(np.float32)[:, None]
    scaled, squares = (sums.T / root).astype(np.float32), np.empty((sums.shape[1], N_SPLITS), np.float32)

    def fill(part: slice) -> None:
        z = np.matmul(scaled[part], splits, out=squares[part])
        discount = z * skew[part]
        discount += np.abs(discount)  # Twice its positive part, and quicker than a maximum.
        discount += 1
        z *= z
        z /= discount

    parallel_map(fill, chunks(slice(0, len(squares)), 128))
    return squares


def column_evidence(squares: Array, owners: Array) -> tuple[Array, Array]:
    """The columns, and by split about minus the log p-value of their best feature or of all together."""
    edges = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1], True])
    evidence = np.empty((len(edges) - 1, N_SPLITS), np.float32)
    for row, (start, stop) in zip(evidence, pairwise(edges.tolist())):
        row[:] = squares[start:stop].max(axis=0) / 2 - np.log(stop - start)
        if stop - start > 2:  # The total is about a multiple of a chi-square, and this is Chernoff's bound.
            total = squares[start:stop].sum(axis=0)
            ratio = np.maximum(total / max(total.mean(), 1e-30), 1)
            freedom = min(2 * total.mean() ** 2 / max(total.var(), 1e-30), stop - start)
            np.maximum(row, (ratio - 1 - np.log(ratio)) * freedom / 2, out=row)
    return owners[edges[:-1]], evidence


def _at_least(values: Array) -> Array:
    """Equal splits may be summed in different orders."""
    return values - 1e-4 * (np.abs(values) + 1)


def step_down(evidence: Array) -> Array:
    """Each row's p-value, allowing for all the others (Westfall and Young)."""
    p_values, largest = np.empty(len(evidence)), np.full(N_SPLITS, -np.inf, np.float32)
    order, observed = np.argsort(evidence[:, 0], kind="stable"), _at_least(evidence[:, 0])
    for j in order.tolist():
        p_values[j] = (
            np.count_nonzero(np.maximum(largest, evidence[j], out=largest) >= observed[j]) / N_SPLITS
        )
    p_values[order] = np.maximum.accumulate(p_values[order[::-1]])[::-1]
    return p_values


def _ranks(values: Array) -> Array:
    """How many are at least as large as each. A search is far quicker for keys that rise."""
    order, ranks = values.argsort(), np.empty(len(values), np.intp)
    ranks[order] = len(values) - (rising := values[order]).searchsorted(_at_least(rising))
    return ranks


def combined(statistics: list[tuple[Array, int]]) -> float:
    """The p-value of the least of several p-values, each over its weight. Their product breaks ties."""
    ranks = np.array([_ranks(statistic) for statistic, _ in statistics])
    weights = np.array([[weight] for _, weight in statistics])
    least = np.where(ranks == 1, 0, ranks / weights).min(axis=0)  # Past every shuffle, no rank says how far.
    rarity = least + 0.01 * np.log(ranks).mean(axis=0) / np.log(N_SPLITS)
    return float(np.mean(rarity <= rarity[0] + 1e-9))
