"""A ridge problem with more terms than rows, restated on as many terms as there are rows."""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from minrisk.data.by_column import compressed_columns
from minrisk.data.design import Design, make_design
from minrisk.data.moments import measure
from minrisk.data.storage import Storage
from minrisk.objective.penalty import Penalty
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum, split_evenly
from minrisk.solvers.factors import shifted_cholesky
from minrisk.solvers.gram_paths import ridge_slopes

Array = np.ndarray
MOST_ROWS = 4000


def is_worthwhile(design: Design, penalty: Penalty) -> bool:
    """For a wide table where no term is so large that rounding would hide the others."""
    shrunk = (penalty.ridge > 0) & ~penalty.held
    if not design.n_rows < np.count_nonzero(shrunk) or design.n_rows > MOST_ROWS or penalty.constraint:
        return False
    if penalty.prior[shrunk].any():  # A smooth term's does not scale with alpha, so no basis suits all.
        return False
    sizes = design.mean_squares[shrunk] / penalty.ridge[shrunk]
    return bool(sizes.max() <= 1e6 * np.median(sizes))


def pays_for_one_fit(design: Design) -> bool:
    """Whether the rows' products cost less than the passes of conjugate gradients that they spare."""
    return (
        design.storage.is_all_dense and design.n_rows <= 1500 and design.n_terms > max(3 * design.n_rows, 300)
    )


class RowSpace:
    """Ridge coefficients lie in the span of the rows, so the rows' principal components lose nothing.

    The reduced terms are the intercept, the unpenalised terms, and the components. For one fit, or least
    squares, any orthonormal basis of that span will do, and is quicker to find.
    """

    def __init__(self, design: Design, penalty: Penalty, takes_any_basis: bool = False) -> None:
        storage, self.original = design.storage, design
        self.inverse_ridge = _inverse_ridge(penalty)
        self.free = np.flatnonzero((penalty.ridge == 0) & ~penalty.held)
        self.free = self.free[self.free > 0]
        kernel, free_columns = _kernel(storage, self.inverse_ridge), np.empty((design.n_rows, 0))
        if len(self.free):
            indexed = compressed_columns(storage, np.isin(storage.dense_terms, self.free))
            free_columns = indexed[:, self.free].toarray()
        roots = np.sqrt(design.row_shares())
        root, inverse = (_triangular_root if takes_any_basis else _principal_root)(
            kernel * roots * roots[:, None]
        )
        self.to_rows = inverse * roots[:, None]
        columns = np.hstack([free_columns, root / roots[:, None]])
        width = columns.shape[1]
        reduced = Storage(design.n_rows, width + 1, columns, np.arange(1, width + 1), np.zeros(width))
        reduced, moments = measure(reduced, design.weights)
        reduced.centres = np.zeros(width)
        self.design = make_design(reduced, moments, design.y, design.weights, design.offset)
        own, components = np.r_[0, self.free], np.zeros(root.shape[1])
        self.penalty = Penalty(
            np.zeros(width + 1),
            np.r_[np.zeros(len(own)), components + 1],
            np.r_[penalty.prior[own], components],
            np.r_[penalty.held[own], components > 0],
        )

    def reduce_start(self, start: Array) -> Array:
        """Of coefficients whose penalised terms are zero."""
        reduced = np.zeros((*start.shape[:-1], self.design.n_terms))
        reduced[..., : len(self.free) + 1] = start[..., np.r_[0, self.free]]
        return reduced

    def restore(self, reduced: Array) -> Array:
        """Rows of coefficients for the original terms."""
        per_row = reduced[:, len(self.free) + 1 :] @ self.to_rows.T
        coefs = _slopes(self.original.storage, self.inverse_ridge, per_row)
        coefs[:, np.r_[0, self.free]] = reduced[:, : len(self.free) + 1]
        return coefs


def squares_path(design: Design, penalty: Penalty, alphas: Array) -> tuple[Array, Array] | None:
    """Coefficients and mean losses of least squares, straight from the rows' kernel.

    None if a term is unpenalised, or a penalty is so mild that repeated rows would magnify the rounding.
    """
    inverse, storage, has_intercept = _inverse_ridge(penalty), design.storage, not penalty.held[0]
    is_mild = alphas[-1] < 1e-8 * inverse.dot(design.mean_squares)
    if is_mild or not np.all((inverse > 0)[1:] | penalty.held[1:]):
        return None
    kernel, shares = _kernel(storage, inverse), design.row_shares()
    target, roots = design.y if design.offset is None else design.y - design.offset, np.sqrt(shares)
    level, means = has_intercept * shares.dot(target), has_intercept * kernel.dot(shares)
    kernel -= means  # The intercept centres every term, also one that is stored without its centre.
    kernel -= (means - shares.dot(means))[:, None]
    kernel *= roots
    kernel *= roots[:, None]
    target = roots * (target - level)
    if len(alphas) > 1:
        duals = ridge_slopes(kernel, np.ones(design.n_rows), target, alphas)
    else:
        kernel.flat[:: design.n_rows + 1] += alphas[0]
        duals = shifted_cholesky(kernel, None).solve(target)[None]
    per_row = duals * roots
    per_row -= has_intercept * np.outer(per_row.sum(axis=1), shares)  # They add up to 0, but for rounding.
    coefs = _slopes(storage, inverse, per_row)
    coefs[:, 0] = level - per_row.dot(means)
    return coefs, 0.5 * np.square(alphas[:, None] * duals).sum(axis=1)


def _inverse_ridge(penalty: Penalty) -> Array:
    return np.where((penalty.ridge > 0) & ~penalty.held, 1 / penalty.ridge, 0.0)


def _indexed_columns(storage: Storage) -> Any:
    return compressed_columns(storage, np.zeros(len(storage.dense_terms), dtype=bool))


def _kernel(storage: Storage, inverse_ridge: Array) -> Array:
    """X diag(inverse_ridge) X'."""
    scales, parts = np.sqrt(inverse_ridge), []
    if not storage.is_all_dense:
        indexed = (_indexed_columns(storage) @ scipy.sparse.diags_array(scales)).tocsr()
        parts.append((indexed @ indexed.T).toarray())
    if storage.dense is not None:
        halves = split_evenly(len(storage.dense_terms), 2 if not storage.is_small else 1)
        parts.append(parallel_sum(lambda half: _dense_kernel(storage, scales, half), halves))
    return reduce(iadd, parts)


def _slopes(storage: Storage, inverse_ridge: Array, per_row: Array) -> Array:
    """per_row @ X diag(inverse_ridge)."""
    coefs = (
        np.empty((len(per_row), storage.n_terms))
        if storage.is_all_dense
        else per_row @ _indexed_columns(storage)
    )
    coefs[:, 0] = 0.0

    def fill(part: slice) -> None:
        terms = slice(part.start + 1, part.stop + 1) if storage.is_all_dense else storage.dense_terms[part]
        coefs[:, terms] = per_row @ _centred(storage, part)

    parallel_map(fill, chunks(slice(0, len(storage.dense_terms)), _tile_width(storage)))
    coefs *= inverse_ridge
    return coefs


def _principal_root(kernel: Array) -> tuple[Array, Array]:
    """R and S with R R' = kernel and S'R = I. These R's columns are uncorrelated, which makes steps cheap."""
    variances, vectors = np.linalg.eigh(kernel)
    kept = variances > 1e-14 * variances[-1]
    lengths, vectors = np.sqrt(variances[kept]), vectors[:, kept]
    return vectors * lengths, vectors / lengths


def _triangular_root(kernel: Array) -> tuple[Array, Array]:
    """The same, by a pivoted Cholesky factor."""
    factor, pivots, rank, _ = lapack.dpstrf(kernel.T, lower=1, tol=1e-13 * kernel.diagonal().max())
    root, inverse = np.zeros((2, len(kernel), rank))
    root[pivots - 1] = lower = np.tril(factor[:, :rank])
    inverse[pivots[:rank] - 1] = lapack.dtrtri(lower[:rank].T)[0]
    return root, inverse


def _tile_width(storage: Storage) -> int:
    return max(2**17 // storage.n_rows, 256)


def _centred(storage: Storage, part: slice) -> Array:
    return storage.dense_values(slice(None), part) - storage.centres[part]


def _dense_kernel(storage: Storage, scales: Array, columns: slice) -> Array:
    def product(part: slice) -> Array:
        tile = _centred(storage, part)
        tile *= scales[storage.dense_terms[part]]
        return tile @ tile.T

    # Each product also costs passes over the kernel.
    return reduce(iadd, map(product, chunks(columns, 4 * _tile_width(storage))))
