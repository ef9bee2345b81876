"""Least squares on a line, without visiting most rows.

On either side of a query, the tricube weight times a product of monomials is a polynomial of degree 13. So a
block of rows there has the same sums as a few Chebyshev points with the right weights: its proxies.
"""

from typing import Any, NamedTuple

import numpy as np

from minrisk.runtime.compiler import in_place, inlined, kernel, scratch
from minrisk.solvers.local.sum_kernels import nearness

Array = np.ndarray
_PER_BLOCK = 14
_ANGLES = np.pi * (np.arange(_PER_BLOCK) + 0.5) / _PER_BLOCK
_FROM_MOMENTS = np.linalg.inv(np.cos(np.outer(_ANGLES, np.arange(_PER_BLOCK))))


class Proxies(NamedTuple):
    """`rows` and `blocks` each hold places, weights, and weights times residuals.

    A proxy's place is its block's first row's, plus its entry of `shifts`. So a far origin costs no digits.
    """

    rows: tuple[Array, Array, Array]
    blocks: tuple[Array, Array, Array]
    shifts: Array
    rows_per_block: int

    @classmethod
    def of(cls, x: Array, weights: Array, residuals: Array) -> "Proxies":
        """`x` rises. Rows after the last whole block have no proxies."""
        size, rows = int(np.sqrt(2 * len(x))), (x, weights, weights * residuals)
        highs = x[size - 1 :: size, None]
        lows = x[::size][: len(highs), None]
        shifts = (highs - lows) * (1 + np.cos(_ANGLES)) / 2
        masses, pulls = _moments(rows, size) @ _FROM_MOMENTS
        return cls(rows, (lows.repeat(_PER_BLOCK), masses.ravel(), pulls.ravel()), shifts.ravel(), size)

    def squares(self, queries: Array, radii: Array, size: int) -> tuple[Array, Array]:
        """Gradients and Hessians, for the first `size` powers of (x - query) / radius."""
        x = self.rows[0]  # The ends are rounded. A row at either one is weighed by its own distance.
        edges = x.searchsorted([np.nextafter(queries - radii, -np.inf), queries, queries + radii])
        edges[2] = np.minimum(edges[2] + 1, len(x))
        sums, powers = _sums(self, queries, radii, edges), np.arange(size)
        return sums[:, :size], sums[:, 3 + powers + powers[:, None]]


@kernel
def _moments(rows: Any, size: int) -> Array:
    """Each block's sums of Chebyshev polynomials, times the weights and times the weighted residuals."""
    x, weights, pulls = rows
    out = np.empty((2, len(x) // size, _PER_BLOCK))
    u, last, now = scratch(size, 0.0), scratch(size, 0.0), scratch(size, 0.0)
    for block in range(out.shape[1]):
        first = block * size
        places, masses, forces = x[first:], weights[first:], pulls[first:]
        low, scale = places[0], 2 / (places[size - 1] - places[0])
        for i in range(size):
            u[i] = last[i] = (places[i] - low) * scale - 1
            now[i] = 1.0
        for k in range(_PER_BLOCK):
            mass = pull = 0.0
            for i in range(size):
                value = now[i]
                mass, pull = mass + masses[i] * value, pull + forces[i] * value
                now[i], last[i] = 2 * u[i] * value - last[i], value
            out[0, block, k], out[1, block, k] = mass, pull
    return out


@kernel
def _sums(proxies: Any, queries: Array, radii: Array, edges: Array) -> Array:
    out, (rows, blocks, shifts, size) = np.zeros((len(radii), 8)), proxies
    for k in range(len(radii)):
        at, scale = queries[k], 1 / radii[k]
        for side in range(2):
            start, stop = edges[side, k], edges[side + 1, k]
            first, last = start // size + 1, (stop - 1) // size  # No block has an end's row.
            if first < last:
                _add(rows, None, start, first * size, at, scale, out[k])
                _add(blocks, shifts, first * _PER_BLOCK, last * _PER_BLOCK, at, scale, out[k])
                start = last * size
            _add(rows, None, start, stop, at, scale, out[k])
    return out


@in_place
def _add(rows: Any, shifts: Any, start: int, stop: int, at: float, scale: float, out: Array) -> None:
    x, weights, pulls = rows
    g0 = g1 = g2 = h0 = h1 = h2 = h3 = h4 = 0.0
    for i in range(np.uintp(start), np.uintp(stop)):
        u = _place(x, shifts, i, at) * scale
        uu = u * u
        weight = nearness(uu * abs(u), False)[0]
        g, h = weight * pulls[i], weight * weights[i]
        g0, g1, g2, huu = g0 + g, g1 + g * u, g2 + g * uu, h * uu
        h0, h1, h2, h3, h4 = h0 + h, h1 + h * u, h2 + huu, h3 + huu * u, h4 + huu * uu
    for j, total in enumerate((g0, g1, g2, h0, h1, h2, h3, h4)):
        out[j] += total


@inlined
def _place(x: Array, shifts: Any, i: Any, at: float) -> float:
    return x[i] - at if shifts is None else (x[i] - at) + shifts[i]
