"""A loss with its gradient and Hessian, summed over the neighbourhood of each of many queries."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from minrisk.objective.loss import Loss
from minrisk.runtime.threads import chunks, parallel_map
from minrisk.solvers.local.basis import Monomials, monomials, tricube
from minrisk.solvers.local.cloud import PAIRS_PER_CHUNK, Cloud, Tree

Array = np.ndarray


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
        if self.compiles and loss.formula is not None:
            return self._compiled(loss.formula, sample, windows, coefs[:, 0], twice)

        def work(part: slice) -> Sums:
            return _in_numpy(loss, sample, self.basis, windows.take(part), coefs[part], twice)

        parts = chunks(slice(0, len(coefs)), max(PAIRS_PER_CHUNK // len(sample.y), 1))
        return Sums(*map(np.concatenate, zip(*parallel_map(work, parts))))

    def _compiled(self, formula: Any, sample: Sample, windows: Windows, coefs: Array, twice: bool) -> Sums:
        from minrisk.solvers.local import sum_kernels

        n_axes, size = self.cloud.n_axes, self.basis.size
        if n_axes <= 2:  # These always sum for degree 2, whose monomials start with those of lower degrees.
            add, extra = sum_kernels.on_line if n_axes == 1 else sum_kernels.on_plane, ()
            places, width = _product_places(n_axes), 3 * n_axes
        else:
            later, earlier = np.maximum.outer(each := np.arange(size), each), np.minimum.outer(each, each)
            add, extra = sum_kernels.in_space, (self.basis,)  # type: ignore[assignment]
            places, width = later * (later + 1) // 2 + earlier, size
        padded, out = np.zeros((len(coefs), width)), np.zeros((len(coefs), 2 + width + places.max()))
        padded[:, :size] = coefs

        def work(part: slice) -> None:
            add(formula, sample[1:], sample.tree, windows.take(part), padded[part], twice, *extra, out[part])

        self.cloud.share_out(work, len(coefs))
        return Sums(out[:, 0], out[:, 1 : 1 + size], out[:, 1 + width + places[:size, :size]])


@cache
def _product_places(n_axes: int) -> Array:
    """Where the product of two monomials of degree 2 is among those of degree 4."""
    primes = np.array([[2.0], [3.0]])[:n_axes]
    factors, products = (monomials((1,) * n_axes, degree).at(primes)[:, 0] for degree in (2, 4))
    return (np.outer(factors, factors)[..., None] == products).argmax(axis=2)


def weigh(points: Array, basis: Monomials, windows: Windows) -> tuple[Array, Array]:
    """Tricube weights, windows by rows, and the monomials, windows by monomials by rows."""
    scales = 1 / windows.radii[:, None]
    shifted = points[:, None] - windows.queries.T[..., None]
    shifted *= scales
    squares = np.minimum(np.einsum("akn,akn->kn", shifted, shifted), 1.0)
    nearness = tricube(squares * np.sqrt(squares))
    if (windows.centres != windows.queries).any():
        shifted = (points[:, None] - windows.centres.T[..., None]) * scales
    shifted *= nearness > 0  # The polynomial could overflow at the other rows.
    return nearness, basis.at(shifted).transpose(1, 0, 2)


def _in_numpy(
    loss: Loss, sample: Sample, basis: Monomials, windows: Windows, coefs: Array, twice: bool
) -> Sums:
    (n_windows, n_outputs, size), margins = coefs.shape, windows.radii[:, None]
    low, high = (windows.queries - margins).min(axis=0), (windows.queries + margins).max(axis=0)
    near = np.flatnonzero(((sample.points >= low[:, None]) & (sample.points <= high[:, None])).all(axis=0))
    values, gradients = np.zeros(n_windows), np.zeros((n_windows, n_outputs, size))
    hessians = np.zeros((n_windows, n_outputs, size, n_outputs, size))
    for part in chunks(slice(0, len(near)), PAIRS_PER_CHUNK):
        rows = near[part]
        nearness, terms = weigh(sample.points.take(rows, axis=1), basis, windows)
        weights = (nearness * nearness if twice else nearness) * sample.weights[rows]
        eta = (coefs @ terms).transpose(1, 0, 2)
        if sample.offset is not None:
            eta += sample.offset[rows]
        eta = eta.reshape(n_outputs, -1)
        value, slope, curvature = loss.terms(
            np.tile(sample.y[rows], n_windows), eta if n_outputs > 1 else eta[0]
        )
        values += _weighted(value, weights)[0].sum(axis=1)
        across = terms.transpose(0, 2, 1)
        gradients += _weighted(slope, weights).transpose(1, 0, 2) @ across
        for k, move in enumerate(np.eye(n_outputs)):
            bends = _weighted(loss.bend(curvature, move[:, None]) if n_outputs > 1 else curvature, weights)
            for other in range(k + 1):
                hessians[:, k, :, other] += (terms * bends[other][:, None]) @ across
                hessians[:, other, :, k] = hessians[:, k, :, other]
    return Sums(values, gradients.reshape(n_windows, -1), hessians.reshape(n_windows, coefs[0].size, -1))


def _weighted(values: Any, weights: Array) -> Array:
    """Outputs by windows by rows. A row without weight counts as 0, also where its loss is not defined."""
    products = weights * (
        values.reshape(-1, *weights.shape) if np.ndim(values) else np.full((1, 1, 1), values)
    )
    return products if np.isfinite(products.sum()) else np.where(weights > 0, products, 0.0)
