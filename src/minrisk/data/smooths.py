"""The basis of `s(x)`: natural cubic splines, combined so that the penalty on bending is a plain ridge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.bases import basis_size
from minrisk.data.patches import Patch
from minrisk.data.value_tally import tally_values
from minrisk.errors import InputError
from minrisk.runtime.threads import chunks

Array = np.ndarray
MOST_SMOOTH_TERMS = 200
_GRID = 400
_ROWS_PER_KNOT = 3  # With fewer, a curve could pass through stray rows and swing wide between them.


@dataclass(frozen=True)
class Smooth:
    """A line, x - centre, and then waves of growing `roughness`, which go on straight beyond the knots.

    Without a centre there is no line, and the waves are straight between the knots and level beyond them.
    table: the waves as a `Patch`'s, with a cell between each two knots and, for a cubic, one beyond each end.
    spreads: each term's rough mean square.
    limits: where the line levels off.
    """

    centre: float | None
    knots: Array
    table: Array
    roughness: Array
    spreads: Array
    limits: tuple[float, float] = (-np.inf, np.inf)

    @property
    def width(self) -> int:
        return len(self.roughness)

    def waves(self, x: Array) -> Patch:
        return _located(x, self.knots, self.table)

    def line(self, x: Array) -> Array:
        return np.clip(x, *self.limits) - self.centre

    def __call__(self, x: Array) -> Array:
        if self.centre is None:
            return self.waves(x).values()
        line = self.line(x)[:, None]
        return line if self.width == 1 else np.hstack([line, self.waves(x).values()])


def _located(x: Array, knots: Array, table: Array) -> Patch:
    starts, scales, edges = knots[:-1], 1 / np.diff(knots), knots[1:-1]
    if has_ends := len(table) > len(knots):
        starts, scales, edges = np.r_[knots[0], knots], np.r_[scales[0], scales, scales[-1]], knots
    cells, places = np.empty(len(x), dtype=np.uint8), np.empty((len(x), 2))
    for rows in chunks(slice(0, len(x)), 2**14):  # Counting has no branches, so it beats a binary search.
        cells[rows] = (x[rows] >= edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        own = cells[rows].astype(np.intp)
        u = (x[rows] - starts[own]) * scales[own]
        inside = np.clip(u, 0.0, 1.0)  # Beyond the knots v has no coefficient, and must only stay finite.
        places[rows, 0], places[rows, 1] = u if has_ends else inside, inside * inside
    return Patch(slice(0), cells, places, table)


def smooth(
    x: Array, weights: Array | None, df: Any = 20, degree: Any = 3, damped: Any = False, **others: Any
) -> Smooth:
    """With at most `df` terms, and fewer than x has values. Degree 1 is penalised for its steps.

    A `damped` curve goes on beyond the data at its overall slope for half their range, and then is level.
    """
    df = basis_size(df, "df", 1, MOST_SMOOTH_TERMS)
    if degree not in (1, 3) or damped not in (True, False) or others:
        raise InputError("its options are df, degree (1 or 3) and damped (True or False)")
    tally = tally_values(x, weights)
    values, masses, counts = tally.values, tally.masses, tally.masses if tally.is_whole else tally.counts
    supported = 2 + int(np.minimum(counts, _ROWS_PER_KNOT).sum()) // _ROWS_PER_KNOT
    knots, shares = _knots(values, masses, min(df + 1, supported)), np.cumsum(masses) / masses.sum()
    # The grid stands in for the rows, and no knot may go unseen.
    grid = np.r_[_at_shares(values, shares, (np.arange(_GRID) + 0.5) / _GRID), knots]
    centre = float(grid.mean())
    spread = float(np.mean((grid - centre) ** 2))
    reach = (values[-1] - values[0]) / 2 if damped else np.inf
    limits = (float(values[0] - reach), float(values[-1] + reach))
    if len(knots) < (3 if degree == 3 else 2):
        return Smooth(centre, knots, np.empty((0, 4, 0)), np.zeros(1), np.array([spread]), limits)
    if degree == 1:
        table, roughness = _waves(*_cardinal_lines(knots), knots, grid, np.ones((1, len(grid))))
        return Smooth(None, knots, table, roughness, np.ones(len(roughness)))
    lines = np.array([np.ones(len(grid)), (grid - centre) / np.sqrt(spread)])
    table, roughness = _waves(*_cardinal_splines(knots), knots, grid, lines)
    table[[0, -1], 1] *= not damped
    return Smooth(centre, knots, table, np.r_[0.0, roughness], np.r_[spread, np.ones(len(roughness))], limits)


def _waves(pieces: Array, penalty_root: Array, knots: Array, grid: Array, free: Array) -> tuple[Array, Array]:
    """Combinations that are orthogonal under the penalty and on the grid, there also to what is `free`."""
    on_grid = _located(grid, knots, pieces).values()
    to_unit = np.linalg.inv(np.linalg.qr(on_grid, mode="r")) * np.sqrt(len(grid))
    others = to_unit @ np.linalg.svd(free @ on_grid @ to_unit).Vh[len(free) :].T
    _, roots, turn = np.linalg.svd(penalty_root @ others)
    waves = others @ turn[::-1].T
    waves *= np.where(np.cos(np.arange(len(knots))) @ waves < 0, -1.0, 1.0)  # The SVD's signs are arbitrary.
    roughness = np.maximum(roots[::-1], 1e-14 * roots[0]) ** 2
    return pieces @ waves, roughness / roughness[0]


def _cardinal_lines(knots: Array) -> tuple[Array, Array]:
    ones, pieces = np.eye(len(knots)), np.zeros((len(knots) - 1, 4, len(knots)))
    pieces[:, 0], pieces[:, 1] = ones[:-1], np.diff(ones, axis=0)
    return pieces, pieces[:, 1]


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
    # Bending counts by the square of the gaps around it, or a long tail could swing for nothing.
    usual = np.convolve(np.pad(gaps, 1, mode="reflect"), np.ones(3) / 3, mode="valid")
    return pieces, np.linalg.cholesky(overlaps(gaps * usual**2)).T @ inner_bends
