"""A permutation test of many features at once.

Each table's rows are dealt at random into blocks of one size. Without a shift the blocks are exchangeable,
so the test shuffles a few hundred sums, however many rows there are. In every array here the first column
is the split that was observed, and the others are shuffles, and all are treated alike.
"""

from itertools import pairwise

import numpy as np

from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
N_SPLITS, FIRST_SPLITS = 2000, 250
_BLOCKS, _LEAST_BLOCKS = 300, 25


def deal(n_train: int, n_new: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Blocks by their row numbers, and which blocks are new."""
    size = max(min((n_train + n_new) // _BLOCKS, min(n_train, n_new) // _LEAST_BLOCKS), 1)
    old, new = (rng.permutation(n)[: n - n % size].reshape(-1, size) for n in (n_train, n_new))
    return np.vstack([old, n_train + new]), np.arange(len(old) + len(new)) >= len(old)


def draw_splits(is_new: Array, count: int, rng: np.random.Generator) -> Array:
    """Blocks by splits: 1 where a block counts as new. Floyd's method draws each split's smaller side."""
    n_blocks, n_new = len(is_new), np.count_nonzero(is_new)
    is_drawn, each = np.zeros((n_blocks, count), dtype=bool), np.arange(count)
    lasts = np.arange(max(n_new, n_blocks - n_new), n_blocks)
    picks = (rng.random((len(lasts), count)) * (lasts[:, None] + 1)).astype(np.intp) * count + each
    flat = is_drawn.ravel()
    for last, pick in zip(lasts.tolist(), picks):
        # A block that was drawn before stands for the last, which cannot have been.
        is_drawn[last] = flat[pick]
        flat[pick] = True
    splits = is_drawn if len(lasts) == n_new else ~is_drawn
    splits[:, 0] = is_new
    return splits.astype(np.float32)


def standardised(sums: Array, is_new: Array) -> tuple[Array, Array]:
    """Features by blocks, whose total over the new blocks is a z-score; and what its skew discounts it by."""
    n_blocks, share = len(is_new), float(is_new.mean())
    sums = sums - sums.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.einsum("bj,bj->j", sums, sums) / n_blocks)
    root = np.sqrt(n_blocks * share * (1 - share) * n_blocks / (n_blocks - 1))
    sums *= 1 / np.where(spread > 1e-5, spread * root, np.inf)  # Anything less is rounding.
    scaled = sums.astype(np.float32)
    skew = np.einsum("bj,bj->j", scaled * scaled, scaled) * (root**2 * (1 - 2 * share) / (6 * n_blocks))
    return scaled.T, skew.astype(np.float32)[:, None]


def squared_scores(scaled: Array, skew: Array, splits: Array) -> Array:
    """Features by splits: the squared z-score of the new blocks' total.

    A rare feature's total is skewed, and would win every maximum by chance. Bernstein's bound on the tail
    gives the discount.
    """
    squares = np.empty((len(scaled), splits.shape[1]), np.float32)

    def fill(part: slice) -> None:
        z = np.matmul(scaled[part], splits, out=squares[part])
        discount = z * skew[part]
        discount += np.abs(discount)  # Twice its positive part, and quicker than a maximum.
        discount += 1
        z *= z
        z /= discount

    parallel_map(fill, chunks(slice(0, len(squares)), 2**18 // splits.shape[1]))
    return squares


def column_evidence(squares: Array, owners: Array) -> tuple[Array, Array]:
    """The columns, and by split about minus the log p-value of their best feature or of all together."""
    edges = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1], True])
    evidence = np.empty((len(edges) - 1, squares.shape[1]), np.float32)
    for row, (start, stop) in zip(evidence, pairwise(edges.tolist())):
        row[:] = squares[start:stop].max(axis=0) / 2 - np.log(stop - start)
        if stop - start > 2:  # The total is about a multiple of a chi-square, and this is Chernoff's bound.
            total = squares[start:stop].sum(axis=0)
            ratio = total / max(total.sum() / len(total), 1e-30)
            freedom = min(2 * len(total) / max((ratio - 1).dot(ratio - 1), 1e-30), stop - start)
            np.maximum(ratio, 1, out=ratio)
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
    rarity = least + 0.01 * np.log(ranks).mean(axis=0) / np.log(len(least))
    return float(np.mean(rarity <= rarity[0] + 1e-9))
