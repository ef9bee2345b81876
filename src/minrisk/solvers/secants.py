"""What recent steps have shown of the curvature, as limited-memory BFGS keeps it."""

from collections import deque
from collections.abc import Callable

import numpy as np

from minrisk.objective.objective import Point

Array = np.ndarray


class Secants:
    """`pairs` holds each move, the change of gradient that it brought, and their product."""

    def __init__(self, memory: int) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self.last: tuple[Array, Array] | None = None

    def learn(self, point: Point) -> bool:
        """Returns whether the move to this point showed any positive curvature."""
        last, self.last = self.last, (point.coef, point.gradient)
        return last is not None and self._add(point.coef - last[0], point.gradient - last[1])

    def _add(self, moved: Array, changed: Array) -> bool:
        if is_convex := (curvature := float(moved @ changed)) > 0:
            self.pairs.append((moved, changed, curvature))
        return is_convex

    def on(self, free: Array) -> "Secants":
        """As seen by the coefficients that are marked."""
        part = Secants(len(self.pairs))
        for moved, changed, _ in self.pairs:
            part._add(moved * free, changed * free)
        return part

    def solve(self, gradient: Array, first_guess: Callable[[Array], Array]) -> Array:
        """H^-1 gradient, by correcting a first guess at that product."""
        vector, factors = gradient.copy(), []
        for moved, changed, curvature in reversed(self.pairs):
            factors.append(float(moved @ vector) / curvature)
            vector -= factors[-1] * changed
        vector = first_guess(vector)
        for (moved, changed, curvature), factor in zip(self.pairs, reversed(factors)):
            vector += (factor - float(changed @ vector) / curvature) * moved
        return vector
