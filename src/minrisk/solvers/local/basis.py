"""Monomials, and the tricube weight."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray
EDGE = 1e-9  # A row this close to the edge is on it: rounding must not decide whether it counts.


class Monomials(NamedTuple):
    """The first is 1. Each later one is its parent times a coordinate, so low degrees come first."""

    parents: Array
    axes: Array

    @property
    def size(self) -> int:
        return len(self.parents)

    def at(self, coordinates: Any) -> Array:
        """Monomials along a new first axis, in the place of the coordinates."""
        values = np.empty((self.size, *coordinates[0].shape))
        values[0] = 1.0
        for j in range(1, self.size):
            np.multiply(values[self.parents[j]], coordinates[self.axes[j]], out=values[j])
        return values


@cache
def monomials(costs: tuple[int, ...], degree: int, n_linear: int = 0) -> Monomials:
    """Those whose axes' costs add up to `degree` at most. Of the last `n_linear` axes each has only one."""
    parents, axes, totals = [0], [0], [0]
    for j, total in enumerate(totals):  # The list grows on the way.
        if j and axes[j] >= len(costs) - n_linear:
            continue
        for axis in range(axes[j], len(costs)):
            if total + costs[axis] <= degree:
                parents.append(j)
                axes.append(axis)
                totals.append(total + costs[axis])
    return Monomials(np.array(parents), np.array(axes))


def tricube(cubed_distance: Any) -> Any:
    """Of a distance up to 1, in radii. It runs in NumPy, and compiled on single numbers."""
    closeness = 1.0 - cubed_distance
    return closeness * closeness * closeness
