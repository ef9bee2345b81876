"""Each class's means, and the products of its rows' deviations from them. These merge."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from minrisk.data.class_moments import ClassWeights, Labelled, ratio
from minrisk.data.numbers import Numbers
from minrisk.data.storage import Storage
from minrisk.runtime.threads import chunks, parallel_map, split_evenly

Array = np.ndarray


@dataclass
class ClassScatter:
    """Over the terms after the intercept.

    means: classes by terms, less the `centres`, which keeps a timestamp's digits.
    scatters: one for each class, or one for all, which is their sum.
    are_roots: whether each is held as a matrix R of fewer rows than terms, and is R'R.
    """

    weights: ClassWeights
    centres: Array
    means: Array
    scatters: list[Array]
    are_roots: bool

    def __add__(self, other: "ClassScatter") -> "ClassScatter":
        weights, shift = self.weights + other.weights, other.means - self.means
        share = ratio(other.weights.total, weights.total)
        gaps = shift * np.sqrt(self.weights.total * share)[:, None]
        between = [gaps] if len(self.scatters) == 1 else gaps[:, None]
        are_roots = self.are_roots and other.are_roots and weights.n_rows <= len(self.centres)
        if are_roots:
            scatters = [np.vstack(parts) for parts in zip(self.scatters, other.scatters, between)]
        else:
            scatters = [a + b + g.T @ g for a, b, g in zip(self.squares(), other.squares(), between)]
        return ClassScatter(weights, self.centres, self.means + share[:, None] * shift, scatters, are_roots)

    def squares(self) -> list[Array]:
        return [root.T @ root for root in self.scatters] if self.are_roots else self.scatters

    def pooled(self) -> Array:
        return np.vstack(self.scatters) if self.are_roots else reduce(add, self.scatters)

    def diagonal(self, scatter: Array) -> Array:
        return np.einsum("ij,ij->j", scatter, scatter) if self.are_roots else scatter.diagonal()

    def widened(self, places: Array, width: int) -> "ClassScatter":
        """With new terms, which were 0 in all these rows."""

        def wide(array: Array) -> Array:
            result = np.zeros((*array.shape[:-1], width))
            result[..., places] = array
            return result

        scatters = [wide(part) if self.are_roots else wide(wide(part).T) for part in self.scatters]
        return replace(self, centres=wide(self.centres), means=wide(self.means), scatters=scatters)


def class_scatter(
    storage: Storage, labelled: Labelled, centres: Array, pools: bool, rows: Array | None = None
) -> ClassScatter:
    """Of all rows, or of these. Each class's are gathered a few at a time, so the copy stays in the cache."""
    n_rows, width = storage.n_rows if rows is None else len(rows), len(centres)
    are_roots = width >= n_rows

    def chunk(part: slice) -> ClassScatter:
        places = np.arange(part.start, part.stop) if rows is None else rows[part]
        own = labelled.take(part if rows is None else places)
        means = np.zeros((own.n_classes, width))
        groups: list[list[Array]] = [[] for _ in range(1 if pools else own.n_classes)]
        for k, members in own.members():
            weights = None if own.weights is None else own.weights[members]
            means[k], scatter = _of_one_class(storage, places[members], weights, centres, are_roots)
            group = groups[0 if pools else k]
            group.append(scatter if are_roots or not group else group.pop() + scatter)
        empty = np.zeros((0 if are_roots else width, width))
        scatters = [np.concatenate(group) if group else empty for group in groups]
        return ClassScatter(ClassWeights.of(own), centres, means, scatters, are_roots)

    def dense_chunk(part: slice) -> ClassScatter:
        assert numbers is not None
        if rows is not None:
            return _of_matrix(
                numbers.compiled.dense.values, rows[part], labelled.take(rows[part]), centres, pools
            )
        own, runs = labelled.take(part), numbers.by_rows(part, size // 4)
        return reduce(add, (_of_matrix(matrix, None, own.take(run), centres, pools) for run, matrix in runs))

    numbers = None
    if storage.is_all_dense and not (are_roots or storage.is_small) and (rows is None or storage.by_row):
        numbers = Numbers(storage.dense, storage.n_rows)
        numbers.compiled  # noqa: B018  Before the threads would each settle it.
    per_class = max(2**18 // (len(storage.dense_terms) + 8), 8 * width)
    size = min(per_class * labelled.n_classes, max(2**24 // (len(storage.dense_terms) + 1), 2 * width))
    result_size = (1 if pools else labelled.n_classes) * width * width
    n_blocks = 1 if n_rows <= size else 2 if result_size > 2**20 or n_rows <= 16 * size else 8
    blocks = parallel_map(
        lambda block: reduce(add, map(chunk if numbers is None else dense_chunk, chunks(block, size))),
        split_evenly(n_rows, n_blocks),
    )
    return reduce(add, blocks)


def _of_matrix(
    matrix: Array, rows: Array | None, labelled: Labelled, centres: Array, pools: bool
) -> ClassScatter:
    """`labelled` describes these rows of the matrix, by default all."""
    from minrisk.data.class_kernels import add_class_products

    (order, edges), weights, width = labelled.in_class_order(), ClassWeights.of(labelled), len(centres)
    size = width // 4 * 4 + 4
    anchors, firsts = np.zeros((2, labelled.n_classes, width))
    products = np.zeros((1 if pools else labelled.n_classes, size, size))
    in_order = np.empty(0) if labelled.weights is None else labelled.weights[order]
    add_class_products(
        matrix, order if rows is None else rows[order], edges, in_order, anchors, firsts, products
    )
    shifts, upper = ratio(firsts, weights.total[:, None]), products[:, :width, :width]
    upper = np.triu(upper - (firsts.T @ shifts if pools else firsts[:, :, None] * shifts[:, None]))
    scatters = list(upper + np.triu(upper, 1).swapaxes(1, 2))
    return ClassScatter(weights, centres, (anchors - centres) + shifts, scatters, False)


def _of_one_class(
    storage: Storage, rows: Array, weights: Array | None, centres: Array, is_root: bool
) -> tuple[Array, Array]:
    """Sums are about one of the class's own rows, so a term that is constant in it has exactly no spread."""
    part, anchor = storage.take(rows), 0 if weights is None else int(weights.argmax())
    if part.dense is not None:
        part.centres = part.dense_values(slice(anchor, anchor + 1))[0].astype(np.float64)
    origin = part.term_centres()[1:] - centres
    if is_root or storage.is_small or len(rows) < 64:
        matrix = part.expand()[1:].T
        first = matrix[anchor].copy()
        matrix -= first
        mean = matrix.sum(axis=0) / len(rows) if weights is None else weights @ matrix / weights.sum()
        matrix -= mean
        if weights is not None:
            matrix *= np.sqrt(weights)[:, None]
        return origin + first + mean, matrix if is_root else matrix.T @ matrix
    from minrisk.data.blocks import Blocks

    gram = Blocks(part).gram(weights)
    mean = gram[0, 1:] / gram[0, 0]
    scatter = gram[1:, 1:] - np.outer(gram[0, 1:], mean)
    if not part.is_all_dense:  # Levels and sparse terms have no anchor.
        is_flat = scatter.diagonal() <= 1e-11 * gram.diagonal()[1:]
        scatter[is_flat], scatter[:, is_flat] = 0.0, 0.0
        mean[is_flat] = part.expand(slice(anchor, anchor + 1))[1:, 0][is_flat]
    return origin + mean, scatter
