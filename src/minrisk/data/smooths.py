"""The basis of `s(x)`: natural cubic splines, combined so that the penalty on bending is a plain ridge."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space, solve_triangular

from minrisk.data.bases import basis_size
from minrisk.data.patches import Patch

Array = np.ndarray
MOST_SMOOTH_TERMS = 200
_GRID = 400


@dataclass(frozen=True)
class Smooth:
    """A line, x - centre, and then waves of growing `roughness`, which go on straight beyond the knots.

    table: the waves as a `Patch`'s, with a cell between each two knots and one beyond each end.
    spreads: each term's rough mean square.
    """

    centre: float
    knots: Array
    table: Array
    roughness: Array
    spreads: Array

    @property
    def width(self) -> int:
        return len(self.roughness)

    def waves(self, x: Array, terms: slice = slice(0)) -> Patch:
        return _located(x, self.knots, self.table, terms)

    def __call__(self, x: Array) -> Array:
        line = (x - self.centre)[:, None]
        return line if self.width == 1 else np.hstack([line, self.waves(x).values()])


def _located(x: Array, knots: Array, table: Array, terms: slice) -> Patch:
    cells, places = np.searchsorted(knots, x, "right"), np.empty((len(x), 2))
    inverse_gaps = 1 / np.diff(knots)
    u = x - np.r_[knots[0], knots].take(cells)
    u *= np.r_[inverse_gaps[0], inverse_gaps, inverse_gaps[-1]].take(cells)
    places[:, 0] = u
    # Beyond the knots v has no coefficient, and must only stay finite.
    np.square(np.clip(u, 0.0, 1.0, out=u), out=places[:, 1])
    return Patch(terms, cells.astype(np.uint16), places, table)


def smooth(x: Array, weights: Array | None, df: Any = 20) -> Smooth:
    """With at most `df` terms, and fewer than x has values."""
    df = basis_size(df, "df", 1, MOST_SMOOTH_TERMS)
    if weights is None:
        values, masses = np.unique(x, return_counts=True)
    else:
        values, positions = np.unique(x, return_inverse=True)
        masses = np.bincount(positions, weights)
    shares = np.cumsum(masses) / masses.sum()
    grid = _at_shares(values, shares, (np.arange(_GRID) + 0.5) / _GRID)
    knots = _knots(values, masses, df + 1)
    grid = np.r_[grid, knots]  # It stands in for the rows, and no knot may go unseen.
    centre = float(grid.mean())
    spread = float(np.mean((grid - centre) ** 2))
    if len(knots) < 3:
        return Smooth(centre, knots, np.empty((0, 4, 0)), np.zeros(1), np.array([spread]))
    pieces, bending_root = _cardinal_splines(knots)
    on_grid = _located(grid, knots, pieces, slice(0)).values()
    to_unit = solve_triangular(np.linalg.qr(on_grid, mode="r"), np.eye(len(knots)) * np.sqrt(len(grid)))
    lines = np.column_stack([np.ones(len(grid)), (grid - centre) / np.sqrt(spread)])
    curved = to_unit @ null_space(lines.T @ on_grid @ to_unit)
    _, roots, turn = np.linalg.svd(bending_root @ curved)
    waves = curved @ turn[::-1].T
    waves *= np.where(np.cos(np.arange(len(knots))) @ waves < 0, -1.0, 1.0)  # The SVD's signs are arbitrary.
    roughness = np.maximum(roots[::-1], 1e-14 * roots[0]) ** 2
    return Smooth(
        centre,
        knots,
        pieces @ waves,
        np.r_[0.0, roughness / roughness[0]],
        np.r_[spread, np.ones(len(roots))],
    )


def _at_shares(values: Array, shares: Array, levels: Array) -> Array:
    """A level that falls on a step, as round ones do, must depend neither on rounding nor on x's sign."""
    below, above = (values[np.searchsorted(shares[:-1], levels + shift)] for shift in (-1e-9, 1e-9))
    return below + (above - below) / 2


def _knots(values: Array, masses: Array, count: int) -> Array:
    """Spread half by where the rows lie, and half evenly on a scale that draws the tails in."""
    if len(values) > count:
        roots = np.sqrt(masses)  # So that one common value does not draw all knots to itself.
        crowding = np.r_[0.0, np.cumsum(roots[1:] + roots[:-1])]
        values = np.interp(np.linspace(0, crowding[-1], min(len(values), 40 * count)), crowding, values)
        low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
        extent = np.diff(np.arcsinh((values - middle) / (2 * (high - low))))
        steps = 1 / len(extent) + extent / extent.sum()
        for _ in range(8):  # A gap in the values needs one knot at most, and hands the others back.
            steps = np.minimum(steps, steps.sum() / (count - 1))
        places = np.r_[0.0, np.cumsum(steps)]
        values = np.interp(np.linspace(0, places[-1], count), places, values)
    # Values that differ by rounding alone cannot both be knots.
    return values[np.r_[True, np.diff(values) > 1e-12 * np.abs(values[1:])]]


def _cardinal_splines(knots: Array) -> tuple[Array, Array]:
    """The table of the natural splines that are 1 at one knot and 0 at the rest, and their penalty's root."""
    gaps, ones = np.diff(knots) / (knots[-1] - knots[0]), np.eye(len(knots))

    def overlaps(sizes: Array) -> Array:
        """Integrals of the products of the inner knots' hat functions, over gaps of these sizes."""
        return np.diag(sizes[:-1] + sizes[1:]) / 3 + (np.diag(sizes[1:-1], 1) + np.diag(sizes[1:-1], -1)) / 6

    rises = np.diff(ones, axis=0)
    inner_bends = np.linalg.solve(overlaps(gaps), np.diff(rises / gaps[:, None], axis=0))
    bends = np.pad(inner_bends, ((1, 1), (0, 0)))
    left, right = bends[:-1] * gaps[:, None] ** 2, bends[1:] * gaps[:, None] ** 2
    pieces = np.zeros((len(knots) + 1, 4, len(knots)))
    pieces[1:-1] = np.stack([ones[:-1], rises - left / 3 - right / 6, left / 2, (right - left) / 6], axis=1)
    pieces[0, :2] = pieces[1, :2]
    pieces[-1, :2] = ones[-1], rises[-1] + left[-1] / 6
    # Bending counts by the square of its gap, or a skewed column's long tail could swing for nothing.
    return pieces, np.linalg.cholesky(overlaps(gaps**3)).T @ inner_bends
