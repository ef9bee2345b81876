"""Products with the patches of a large `Storage`. Results are sums over rows. Importing this loads Numba."""

from itertools import combinations_with_replacement

import numpy as np

from minrisk.data import patch_kernels
from minrisk.data.patches import Patch
from minrisk.data.storage import Storage
from minrisk.runtime.compiler import frozen
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum, split_evenly

Array = np.ndarray
_CHUNK = 2**15


def add_scores(storage: Storage, coef: Array, eta: Array) -> None:
    """Coefficients may be outputs by terms, and `eta` is then outputs by rows."""
    for row, out in zip(np.atleast_2d(coef), np.atleast_2d(eta)):
        curves = [
            (patch, patch.table @ row[patch.terms]) for patch in storage.patches if row[patch.terms].any()
        ]

        def block(rows: slice, curves: list[tuple[Patch, Array]] = curves, out: Array = out) -> None:
            for patch, pieces in curves:
                patch_kernels.add_values(patch.cells[rows], patch.places[rows], pieces, out[rows])

        parallel_map(block, chunks(slice(0, storage.n_rows), _CHUNK))


def sums(patch: Patch, per_row: Array) -> Array:
    """Of each term times `per_row`."""
    local = np.zeros(len(patch.flat_table))
    patch_kernels.add_sums(patch.cells, patch.places, frozen(per_row), local)
    return local @ patch.flat_table


def crossed(first: Patch, second: Patch, weights: Array) -> Array:
    local = np.zeros((len(first.table), len(second.table), 4, 4))
    patch_kernels.add_crossed(first.cells, first.places, second.cells, second.places, frozen(weights), local)
    return first.flat_table.T @ local.swapaxes(1, 2).reshape(len(first.flat_table), -1) @ second.flat_table


def fill_gram(storage: Storage, weights: Array, gram: Array) -> None:
    """The patches' rows and columns of X' diag(weights) X."""
    patches = storage.patches

    def place(rows: slice | Array, columns: slice, block: Array) -> None:
        gram[rows, columns], gram[columns, rows] = block, block.T

    def against_indexed(patch: Patch) -> None:
        if storage.sparse is not None:
            local = storage.sparse.T @ patch.local_matrix().multiply(weights[:, None])
            used = np.flatnonzero(np.diff(local.tocsr().indptr))
            place(used + 1, patch.terms, (local @ patch.flat_table)[used])
        for terms, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
            local = np.zeros((terms.stop - terms.start, len(patch.flat_table)))
            patch_kernels.add_sums_by_level(patch.cells, patch.places, frozen(codes), frozen(weights), local)
            place(terms, patch.terms, local @ patch.flat_table)

    parallel_map(against_indexed, patches)
    parallel_map(
        lambda pair: place(pair[0].terms, pair[1].terms, crossed(*pair, weights)),
        list(combinations_with_replacement(patches, 2)),
    )
    for patch, local in zip(patches, _against_dense(storage, weights)):
        by_column = local.swapaxes(0, 1).reshape(local.shape[1], -1)
        place(np.r_[0, storage.dense_terms], patch.terms, by_column @ patch.flat_table)


def _against_dense(storage: Storage, weights: Array) -> list[Array]:
    """For each patch, its cells by the intercept and the dense columns by 4."""
    ends = np.cumsum([len(patch.table) for patch in storage.patches])
    width = 1 + len(storage.dense_terms)

    def block(rows: slice) -> Array:
        total = np.zeros((ends[-1], width, 4))
        outs = np.split(total, ends[:-1])
        for part in chunks(rows, max(2**16 // width, 256)):
            matrix = np.empty((part.stop - part.start, width))
            matrix[:, 0] = weights[part]
            if storage.dense is not None:
                np.multiply(storage.dense_values(part) - storage.centres, matrix[:, :1], out=matrix[:, 1:])
            for patch, out in zip(storage.patches, outs):
                patch_kernels.add_sums_by_column(patch.cells[part], patch.places[part], matrix, out)
        return total

    return np.split(parallel_sum(block, split_evenly(storage.n_rows, 4)), ends[:-1])
