"""What recent steps have shown of the curvature, as limited-memory BFGS keeps it."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsv

from minrisk.objective.objective import Point

Array = np.ndarray


class Secants:
    """Rows `first` to `end` hold each move, the change of gradient that it brought, and their products.

    The window slides along buffers of twice its length, so rows are seldom copied.
    """

    def __init__(self, memory: int) -> None:
        self.memory, self.first, self.end = memory, 0, 0
        self.moves = self.changes = self.products = np.empty((0, 0))
        self.last: tuple[Array, Array] | None = None

    @property
    def latest(self) -> tuple[Array, Array, float]:
        k = self.end - 1
        return self.moves[k], self.changes[k], float(self.products[k, k])

    def forget(self) -> None:
        self.first = self.end = 0

    def learn(self, point: Point) -> bool:
        """Returns whether the move to this point showed any positive curvature."""
        last, self.last = self.last, (point.coef, point.gradient)
        return last is not None and self._add(point.coef - last[0], point.gradient - last[1])

    def _add(self, moved: Array, changed: Array) -> bool:
        if not (curvature := moved.dot(changed)) > 0:
            return False
        self.first = max(self.first, self.end + 1 - self.memory)
        if self.end == len(self.moves):
            self._make_room(len(moved))
        first, k = self.first, self.end
        self.moves[k], self.changes[k], self.end = moved, changed, k + 1
        self.products[k, first:k], self.products[k, k] = self.moves[first:k].dot(changed), curvature
        return True

    def _make_room(self, size: int) -> None:
        kept, count = slice(self.first, self.end), self.end - self.first
        room = max(2 * count, min(self.memory, 8))
        moves, changes, products = self.moves, self.changes, self.products
        if room > len(moves):
            (moves, changes), products = np.empty((2, room, size)), np.zeros((room, room))
        if count:
            moves[:count], changes[:count] = self.moves[kept], self.changes[kept]
            products[:count, :count] = self.products[kept, kept]
        self.moves, self.changes, self.products, self.first, self.end = moves, changes, products, 0, count

    def on(self, free: Array) -> "Secants":
        """As seen by the coefficients that are marked."""
        kept, part = slice(self.first, self.end), Secants(self.memory)
        if self.end:
            moves, changes = self.moves[kept] * free, self.changes[kept] * free
            products = changes @ moves.T
            rows = np.flatnonzero(products.diagonal() > 0)
            part.moves, part.changes, part.products = moves[rows], changes[rows], products[rows][:, rows]
            part.end = len(rows)
        return part

    def solve(self, gradient: Array, first_guess: Callable[[Array], Array]) -> Array:
        """H^-1 gradient, by correcting a first guess at that product.

        Each of the usual two loops over the pairs is one triangular solve.
        """
        if not self.end:
            return first_guess(gradient)
        kept = slice(self.first, self.end)
        moves, changes, upper = self.moves[kept], self.changes[kept], self.products[kept, kept].T
        factors = dtrsv(upper, moves.dot(gradient))
        vector = first_guess(gradient - factors.dot(changes))
        return vector + dtrsv(upper, upper.diagonal() * factors - changes.dot(vector), trans=1).dot(moves)
