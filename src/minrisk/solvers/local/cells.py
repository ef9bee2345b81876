"""A polynomial that stands in for the local fits in a box.

A fit is smooth in its query and its radius together, but the radius is rough: it follows single rows. So the
polynomial has the radius as one more variable, and a query brings its exact radius where that matters.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from minrisk.solvers.local.basis import Monomials, monomials

Array = np.ndarray
DEGREES = {1: 6, 2: 6, 3: 4, 4: 4}  # By the number of axes.
_RADIUS_COST = 3  # The radius varies little, so it counts as a cube.


class Pattern(NamedTuple):
    """Twice as many nodes as monomials, in a cube whose last axis is the radius. The spare ones test the fit.

    `flat` monomials lack the radius. The `solvers` give least-squares coefficients from values at the nodes.
    """

    nodes: Array
    full: Monomials
    flat: Monomials
    full_terms: Array
    flat_terms: Array
    full_solver: Array
    flat_solver: Array
    is_flat: Array


@cache
def pattern(n_axes: int) -> Pattern:
    degree = DEGREES[n_axes]
    full, flat = monomials((1,) * n_axes + (_RADIUS_COST,), degree), monomials((1,) * n_axes, degree)
    ratio = np.roots([1.0, *[0.0] * n_axes, -1.0, -1.0]).real.max()  # Its powers spread points evenly.
    count = 2 * full.size
    steps = np.arange(1, count + 1) * ratio ** -np.arange(1.0, n_axes + 2)[:, None]
    nodes = np.cos(np.pi * (steps % 1))
    if n_axes == 1:
        nodes = np.cos(np.pi * np.array([np.linspace(0, 1, count), np.arange(count) * 0.381966 % 1]))
    corners = np.array([*product((-1.0, 1.0), repeat=n_axes + 1)]).T
    nodes = np.hstack([nodes[:, 1:-1], corners])
    terms, flat_terms = full.at(nodes).T, flat.at(nodes).T
    is_flat = full.at(np.append(np.ones(n_axes), 0.0)[:, None])[:, 0] > 0
    return Pattern(
        nodes, full, flat, terms, flat_terms, np.linalg.pinv(terms), np.linalg.pinv(flat_terms), is_flat
    )


class Box(NamedTuple):
    """Two corners, as columns, and the axes on which they differ."""

    low: Array
    high: Array
    axes: Array

    def nodes(self) -> Array:
        shares = (pattern(len(self.axes)).nodes[:-1] + 1) / 2
        queries = np.repeat(self.low, shares.shape[1], axis=1)
        queries[self.axes] += (self.high - self.low)[self.axes] * shares
        return queries


class Cell(NamedTuple):
    """The radius enters as its distance from the polynomial of `radius_coef`, in units of `play`.

    With no play it does not enter. `flags` has the bits of every fit behind the cell.
    """

    box: Box
    coef: Array
    radius_coef: Array
    play: float
    flags: int

    def at(self, queries: Array, radii: Array) -> tuple[Array, Any]:
        """The values, and which queries lie beyond what the cell has tested."""
        low, high, axes = self.box
        shape = pattern(len(axes))
        is_beyond = len(queries) > 1 and ((queries < low) | (queries > high)).any(
            axis=0
        )  # A line's come cut.
        inside = [(queries[a] - low[a]) * (2 / (high[a] - low[a])) - 1 for a in axes]
        terms = shape.flat.at(inside)
        if self.play:
            rise = (radii - self.radius_coef @ terms) / self.play
            terms, is_beyond = shape.full.at([*inside, rise]), is_beyond | (np.abs(rise) > 1)
        return (self.coef.T @ terms).T, is_beyond


def plan(box: Box, radii: Array) -> tuple[Cell, Array]:
    """A cell without its coefficients, and the radii at which to fit: around the nodes' own.

    It has no play if those are too wild for a polynomial.
    """
    shape = pattern(len(box.axes))
    coef = shape.flat_solver @ radii
    smooth = shape.flat_terms @ coef
    play = float(2.5 * np.abs(radii - smooth).max() + 1e-9 * radii.max())
    if not smooth.min() > 2 * play > 0:
        return Cell(box, coef, coef, 0.0, 0), radii
    return Cell(box, coef, coef, play, 0), smooth + play * shape.nodes[-1]
