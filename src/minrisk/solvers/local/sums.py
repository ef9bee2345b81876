"""A loss with its gradient and Hessian, summed over the neighbourhood of each of many queries."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.objective.formulas import Squared
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import Multinomial
from minrisk.runtime.threads import chunks, parallel_map
from minrisk.solvers.local.basis import EDGE, Monomials, monomials, tricube
from minrisk.solvers.local.cloud import PAIRS_PER_CHUNK, Cloud, Tree, squared_distances

Array = np.ndarray
_MOST_INSIDE = 0.6  # With a larger share of the rows in a window, picking them out saves nothing.


class Sample(NamedTuple):
    """Rows in the order of their tree."""

    tree: Tree
    points: Array
    y: Array
    weights: Array
    offset: Array | None


class Windows(NamedTuple):
    """Neighbourhoods, one to a row. Each one's polynomial is in (point - centre) / radius."""

    queries: Array
    centres: Array
    radii: Array

    def take(self, chosen: Any) -> "Windows":
        return Windows(self.queries[chosen], self.centres[chosen], self.radii[chosen])


class Sums(NamedTuple):
    """By windows, and then by outputs times monomials."""

    values: Array
    gradients: Array
    hessians: Array


class Summer(NamedTuple):
    """`compiles`: whether there is enough work to wait for the compiler."""

    cloud: Cloud
    basis: Monomials
    compiles: bool

    def __call__(
        self, loss: Loss, sample: Sample, windows: Windows, coefs: Array, twice: bool = False
    ) -> Sums:
        """`coefs` is windows by outputs by monomials. With `twice`, the tricube weights are squared."""
        if self.compiles and (loss.formula is not None or isinstance(loss, Multinomial)):
            return self._compiled(loss.formula, sample, windows, coefs, twice)
        return self._by_chunks(partial(_in_numpy, loss, twice), sample, windows, coefs)

    def squares(self, sample: Sample, windows: Windows, level: float) -> tuple[Array, Array]:
        """The gradients and Hessians of least squares, at a constant level."""
        coefs = np.zeros((len(windows.radii), 1, self.basis.size))
        coefs[..., 0] = level
        if self.compiles:
            return self._compiled(Squared(), sample, windows, coefs, False)[1:]
        return self._by_chunks(_squares_in_numpy, sample, windows, coefs)[1:]

    def _by_chunks(self, add: Callable[..., Sums], sample: Sample, windows: Windows, coefs: Array) -> Sums:
        def work(part: slice) -> Sums:
            own, axes = windows.take(part), sample.points
            lows, highs = (own.queries + sign * own.radii[:, None] for sign in (-1, 1))
            is_near = (axes >= lows.min(axis=0)[:, None]) & (axes <= highs.max(axis=0)[:, None])
            near = np.flatnonzero(is_near.all(axis=0))
            pieces = [near[piece] for piece in chunks(slice(0, max(len(near), 1)), PAIRS_PER_CHUNK)]
            sums = [
                add(sample, rows, *weigh(axes.take(rows, axis=1), self.basis, own), coefs[part])
                for rows in (_by_window(axes, piece, own) for piece in pieces)
            ]
            return sums[0] if len(sums) == 1 else Sums(*(np.sum(each, axis=0) for each in zip(*sums)))

        parts = chunks(slice(0, len(coefs)), max(PAIRS_PER_CHUNK // len(sample.y), 1))
        sums = map(work, parts) if self.cloud.is_small else parallel_map(work, parts)
        return Sums(*map(np.concatenate, zip(*sums)))

    def _compiled(self, formula: Any, sample: Sample, windows: Windows, coefs: Array, twice: bool) -> Sums:
        from minrisk.solvers.local import general_kernel, sum_kernels

        (n_windows, n_outputs, n_terms), n_axes, size = coefs.shape, self.cloud.n_axes, coefs[0].size
        add: Any
        if n_axes <= 2 and n_outputs == 1:  # Always for degree 2, whose monomials start with the others'.
            add, extra = sum_kernels.on_line if n_axes == 1 else sum_kernels.on_plane, []
            places, width = _product_places(n_axes), 3 * n_axes
        else:
            add, extra, within, width = general_kernel.in_space, [self.basis], _triangle_places(n_terms), size
            places = _triangle_places(n_outputs)[:, None, :, None] * (within.max() + 1) + within[:, None]
            places = places.reshape(size, size)
        padded, out = np.zeros((n_windows, width)), np.zeros((n_windows, 2 + width + places.max()))
        padded[:, :size] = coefs.reshape(n_windows, size)

        def work(part: slice) -> None:
            add(formula, sample[1:], sample.tree, windows.take(part), padded[part], twice, *extra, out[part])

        self.cloud.share_out(work, n_windows)
        return Sums(out[:, 0], out[:, 1 : 1 + size], out[:, 1 + width + places[:size, :size]])


@cache
def _triangle_places(size: int) -> Array:
    """Where each entry of a symmetric matrix is in its lower triangle."""
    later, earlier = np.maximum.outer(each := np.arange(size), each), np.minimum.outer(each, each)
    return later * (later + 1) // 2 + earlier


@cache
def _product_places(n_axes: int) -> Array:
    """Where the product of two monomials of degree 2 is among those of degree 4."""
    primes = np.array([[2.0], [3.0]])[:n_axes]
    factors, products = (monomials((1,) * n_axes, degree).at(primes)[:, 0] for degree in (2, 4))
    return (np.outer(factors, factors)[..., None] == products).argmax(axis=2)


def _by_window(points: Array, rows: Array, windows: Windows) -> Array:
    """Windows by rows: each one's own, filled up with others. Or one list for all, if hardly longer."""
    if len(points) == 1:
        return rows[None]
    points, queries, limits = (
        points.take(rows, axis=1),
        windows.queries.T,
        (1 - EDGE / 2) * np.square(windows.radii[:, None]),
    )
    if np.count_nonzero(squared_distances(points, queries[:, :1]) <= limits[0]) >= _MOST_INSIDE * len(rows):
        return rows[None]
    is_inside = squared_distances(points, queries) <= limits
    counts = is_inside.view(np.uint8).sum(axis=1, dtype=np.uint16)
    if (most := int(counts.max())) == counts.min() > 0:  # So it is without ties or weights.
        places = is_inside.ravel().nonzero()[0].reshape(-1, most)
        return rows.take(places - np.arange(0, is_inside.size, len(rows))[:, None])
    return rows.take((~is_inside).argsort(kind="stable")[:, : max(most, 1)])


def weigh(points: Array, basis: Monomials, windows: Windows) -> tuple[Array, Array]:
    """Tricube weights, windows by rows, and the monomials, windows by monomials by rows.

    `points` is axes by windows, or by 1, by rows.
    """
    scales = 1 / windows.radii[:, None]
    shifted = points - windows.queries.T[..., None]
    shifted *= scales
    squares = np.minimum(np.einsum("akn,akn->kn", shifted, shifted), 1.0)
    cubes = squares * np.sqrt(squares)
    is_inside = cubes < 1 - EDGE
    if (windows.centres != windows.queries).any():
        shifted = (points - windows.centres.T[..., None]) * scales
    shifted *= is_inside  # The polynomial could overflow at the other rows.
    return tricube(cubes) * is_inside, basis.at(shifted).transpose(1, 0, 2)


def _squares_in_numpy(sample: Sample, rows: Array, nearness: Array, terms: Array, coefs: Array) -> Sums:
    nearness *= sample.weights[rows]
    weighted = terms * nearness[:, None]
    slopes = (coefs[0, 0, 0] - sample.y[rows])[..., None]
    return Sums(coefs[:, 0, 0], (weighted @ slopes)[..., 0], weighted @ terms.transpose(0, 2, 1))


def _in_numpy(
    loss: Loss, twice: bool, sample: Sample, rows: Array, nearness: Array, terms: Array, coefs: Array
) -> Sums:
    (n_windows, n_outputs, size), across = coefs.shape, terms.transpose(0, 2, 1)
    weights = (nearness * nearness if twice else nearness) * sample.weights[rows]
    eta = (coefs @ terms).transpose(1, 0, 2)
    if sample.offset is not None:
        eta += sample.offset[rows]
    eta = eta.reshape(n_outputs, weights.size)
    y = np.broadcast_to(sample.y[rows], weights.shape).flatten()
    value, slope, curvature = loss.terms(y, eta if n_outputs > 1 else eta[0])
    gradients = _weighted(slope, weights).transpose(1, 0, 2) @ across
    hessians = np.empty((n_windows, n_outputs, size, n_outputs, size))
    for k, move in enumerate(np.eye(n_outputs)):
        bends = _weighted(loss.bend(curvature, move[:, None]) if n_outputs > 1 else curvature, weights)
        for other in range(k + 1):
            hessians[:, other, :, k] = hessians[:, k, :, other] = (terms * bends[other][:, None]) @ across
    values = _weighted(value, weights)[0].sum(axis=1)
    return Sums(values, gradients.reshape(n_windows, -1), hessians.reshape(n_windows, n_outputs * size, -1))


def _weighted(values: Any, weights: Array) -> Array:
    """Outputs by windows by rows. A row without weight counts as 0, also where its loss is not defined."""
    products = weights * np.reshape(
        values, (len(np.atleast_2d(values)), *(weights.shape if np.ndim(values) else (1, 1)))
    )
    return products if np.isfinite(products.sum()) else np.where(weights > 0, products, 0.0)
