"""Two tables as one set of features, whose means differ where their distributions do.

Everything is learnt from the pooled rows, blind to which table a row is from. That keeps a permutation
test exact. Each feature has mean 0, or else is sparse, and has variance 1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import ndtri

from minrisk.assess.shift.binning import bins, quantile_bins
from minrisk.assess.shift.reading import common_levels, finite_numbers, level_codes, text_lengths, words_in
from minrisk.data.table import Table
from minrisk.data.vocabulary import Vocabulary
from minrisk.errors import InputError

Array = np.ndarray
LEVEL, SPREAD, SHAPE, GAP, RARE = range(5)  # What a feature is sensitive to.
_N_SHAPES, _LEAST_ROWS, _MOST_LEVELS, _MOST_SPARSE = 10, 5, 500, 3000
_NARROW, _MOSTLY_ZERO, _MOST_FEATURES = 100, 0.05, 20_000


class Binned(NamedTuple):
    """One column. `codes` are the pooled rows' bins, and `basis` is bins by features."""

    owner: int
    encode: Callable[[Table], Array]
    codes: Array
    basis: Array
    kinds: Array

    @property
    def owners(self) -> Array:
        return np.full(len(self.kinds), self.owner)

    def sums(self, block: Array, n_blocks: int) -> Array:
        cells = block * len(self.basis)
        cells += self.codes
        counts = np.bincount(cells, minlength=n_blocks * len(self.basis))
        return counts.reshape(n_blocks, -1).astype(np.float64) @ self.basis

    def values(self, features: Array, table: Table | None = None) -> Array:
        """Features by rows, of the pooled rows or of a table."""
        codes = self.codes if table is None else self.encode(table)
        return self.basis.T[features].astype(np.float32).take(codes, axis=1)


class Sparse(NamedTuple):
    """Words, or columns that are mostly zero. `matrix` is the pooled rows by features."""

    owners: Array
    encode: Callable[[Table], Any]
    matrix: Any
    kinds: Array

    def sums(self, block: Array, n_blocks: int) -> Array:
        rows = np.arange(len(block))
        members = scipy.sparse.csr_array((np.ones(len(block)), (block, rows)), shape=(n_blocks, len(block)))
        return (members @ self.matrix).toarray()

    def values(self, features: Array, table: Table | None = None) -> Array:
        matrix = self.matrix if table is None else self.encode(table)
        return matrix[:, features].astype(np.float32).T.toarray()


Part = Binned | Sparse
Bases = dict[bytes, tuple[Array, Array]]  # By the counts in the bins, which columns without ties share.


def numeric(owner: int, read: Callable[[Table], Array], tables: tuple[Table, Table], bases: Bases) -> Binned:
    """Powers of the normal score, and cosines of the rank: a smooth test, which no unit or outlier moves."""
    values = np.concatenate([read(table) for table in tables])
    edges, counts = quantile_bins(values)
    affordable = min(max(_MOST_FEATURES // tables[0].n_columns, 2), _N_SHAPES)
    if (key := counts.tobytes()) not in bases:
        bases[key] = _basis(counts, affordable)
    return Binned(owner, lambda table: bins(read(table), edges), bins(values, edges), *bases[key])


def _basis(counts: Array, most: int) -> tuple[Array, Array]:
    """Bins by features, and the features' kinds."""
    shares = counts / counts.sum()
    filled, gap = np.flatnonzero(shares[:-1]), shares[-1]
    n_features = max(min(len(filled) - 1, most, counts[:-1].sum() // 10 + 1), 0)
    basis, kinds = np.zeros((len(shares), n_features)), np.minimum(np.arange(n_features), SHAPE)
    if n_features:
        rank = (np.cumsum(shares[filled]) - shares[filled] / 2) / (1 - gap)
        powers, cosines = np.vander(ndtri(rank), 5, True), np.cos(np.pi * np.outer(rank, range(3, 9)))
        waves = np.hstack([powers, cosines])[:, : n_features + 1]
        root = np.sqrt(shares[filled])[:, None]
        orthogonal, triangle = np.linalg.qr(root * waves)
        basis[filled] = (orthogonal * np.copysign(1, triangle.diagonal()) / root)[:, 1:]
    if 0 < gap < 1:
        is_gap = np.arange(len(shares)) == len(shares) - 1
        basis, kinds = np.c_[basis, (is_gap - gap) / np.sqrt(gap * (1 - gap))], np.r_[kinds, GAP]
    return basis, kinds


def number_column(position: int, tables: tuple[Table, Table], bases: Bases) -> list[Part]:
    return [numeric(position, partial(finite_numbers, position=position), tables, bases)]


def category_column(position: int, tables: tuple[Table, Table]) -> list[Part]:
    """An indicator for each common level, one for all the others, and one for gaps."""
    parts = [table.labels(position) for table in tables]
    levels = common_levels(parts, _LEAST_ROWS, _MOST_LEVELS)
    codes = np.concatenate([level_codes(labels, levels) for labels in parts])
    shares = np.bincount(codes, minlength=len(levels) + 2) / len(codes)
    varied = np.flatnonzero((shares > 0) & (shares < 1))
    varied = varied[:1] if len(varied) == 2 else varied
    basis = ((np.eye(len(shares)) - shares)[:, varied]) / np.sqrt(shares * (1 - shares))[varied]
    kinds = np.where(shares[varied] < _MOSTLY_ZERO, RARE, LEVEL)
    return [Binned(position, lambda table: level_codes(table.labels(position), levels), codes, basis, kinds)]


def text_column(position: int, tables: tuple[Table, Table], bases: Bases) -> list[Part]:
    """The length, and which words occur."""
    vocabulary = Vocabulary.learn(position, tables[0].words(position)).with_words_of(
        tables[1].words(position)
    )
    read = partial(words_in, vocabulary=vocabulary)
    pooled = scipy.sparse.vstack([read(table) for table in tables], format="csr")
    words = _sparse(np.full(pooled.shape[1], position), read, pooled, position)
    return [numeric(position, lambda table: text_lengths(table.labels(position)), tables, bases), words]


def mostly_zero(tables: tuple[Table, Table], positions: Array) -> Array:
    """Those columns of a wide matrix that are best read all at once, whether it is stored dense or sparse."""
    if len(positions) <= _NARROW or any(table.matrix is None for table in tables):
        return positions[:0]
    counts = sum(np.asarray((table.matrix != 0).sum(axis=0)).ravel() for table in tables)
    is_thin = np.asarray(counts) < _MOSTLY_ZERO * sum(table.n_rows for table in tables)
    for table in tables:  # Gaps and infinities are for the column's own reader.
        is_thin &= np.isfinite(np.asarray(table.matrix.sum(axis=0, dtype=np.float64)).ravel())
    return positions[is_thin[positions]]


def sparse_columns(positions: Array, tables: tuple[Table, Table]) -> list[Part]:
    def read(table: Table) -> Any:
        matrix = scipy.sparse.csr_array(table.matrix[:, positions], dtype=np.float64)  # Indexing copies.
        if not np.isfinite(matrix.data).all():
            raise InputError("A column that is mostly zero holds infinity or NaN.")
        matrix.eliminate_zeros()
        return matrix

    return [
        _sparse(positions, read, scipy.sparse.vstack([read(table) for table in tables], format="csr"), -1)
    ]


def _sparse(owners: Array, read: Callable[[Table], Any], pooled: Any, rest_owner: int) -> Sparse:
    """For the commonest columns, whether each is set and if so how high; and how many others are set."""
    counts = np.bincount(pooled.indices, minlength=pooled.shape[1])
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= _LEAST_ROWS), _MOST_SPARSE)]
    common = common[np.lexsort((common, owners[common]))]

    def mean_where_set(matrix: Any, values: Array) -> Array:
        return np.bincount(matrix.indices, values, len(common)) / counts[common]

    kept = pooled[:, common]
    unit = np.exp(mean_where_set(kept, np.log(np.abs(kept.data))))
    centre = mean_where_set(kept, np.arcsinh(kept.data / unit[kept.indices]))

    def expand(matrix: Any) -> Any:
        kept = matrix[:, common]
        heights = np.arcsinh(kept.data / unit[kept.indices]) - centre[kept.indices]
        pairs = np.column_stack([np.ones(len(heights)), heights]).ravel()
        places = np.column_stack([2 * kept.indices, 2 * kept.indices + 1]).ravel()
        both = scipy.sparse.csr_array((pairs, places, 2 * kept.indptr), (matrix.shape[0], 2 * len(common)))
        others = np.log1p(np.diff(matrix.indptr) - np.diff(kept.indptr))[:, None]
        return scipy.sparse.hstack([both, scipy.sparse.csr_array(others)], format="csr")

    features = expand(pooled)
    means, squares = (
        np.bincount(features.indices, values, features.shape[1]) / features.shape[0]
        for values in (features.data, features.data**2)
    )
    varied = np.flatnonzero(squares - means**2 > 1e-12)
    scales = scipy.sparse.csr_array(
        ((squares - means**2)[varied] ** -0.5, (varied, np.arange(len(varied)))), (len(means), len(varied))
    )
    is_frequent = (np.arange(len(means)) % 2 == 0) & (means > 2 * _MOSTLY_ZERO)
    return Sparse(
        np.r_[owners[common].repeat(2), rest_owner][varied],
        lambda table: expand(read(table)) @ scales,
        features @ scales,
        np.where(is_frequent, LEVEL, RARE)[varied],
    )
