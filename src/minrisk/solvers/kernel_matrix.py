"""A kernel's values among some points: held if that pays and fits in memory, or else worked out anew."""

from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.similarity import Kernel, Points
from minrisk.solvers import pairs
from minrisk.solvers.kernel_factor import kernel_factor

Array = np.ndarray
_ALWAYS_HELD, _COSTLY_COLUMNS = 2500, 150
MOST_IN_DOUBLE = 1500


@dataclass(frozen=True)
class KernelMatrix:
    """`room` is the bytes that may still be held. Single precision is used where its `rounding` is small."""

    kernel: Kernel
    points: Points
    diagonal: Array
    dtype: Any
    rounding: float
    room: float
    held: Array | None = None
    _factors: list[Array | None] = field(default_factory=list)
    _lock: Any = field(default_factory=Lock)

    @classmethod
    def of(cls, kernel: Kernel, points: Points, room: float, is_reused: bool) -> "KernelMatrix":
        rounding = kernel.rounding(points)
        is_single = points.n_rows > MOST_IN_DOUBLE and rounding < 1e-5
        matrix = cls(
            kernel,
            points,
            kernel.diagonal(points),
            np.float32 if is_single else np.float64,
            is_single * min(rounding, 1.0),
            room,
        )
        is_costly = scipy.sparse.issparse(points.rows) or points.rows.shape[1] > _COSTLY_COLUMNS
        return matrix.holding() if is_reused or is_costly or points.n_rows <= _ALWAYS_HELD else matrix

    def factor(self) -> Array | None:
        """Of the whole matrix, if its rank is low. Folds share it."""
        with self._lock:
            if not self._factors:
                self._factors.append(kernel_factor(self.kernel, self.points, self.room))
        return self._factors[0]

    def holding(self) -> "KernelMatrix":
        if (size := self.points.n_rows**2 * np.dtype(self.dtype).itemsize) > self.room:
            return self
        return replace(
            self, held=self.kernel.matrix(self.points, self.points, self.dtype), room=self.room - size
        )

    def among(self, rows: Array, is_needed: bool = False) -> "KernelMatrix":
        """If `is_needed`, the values are held whatever the room."""
        size = len(rows) ** 2 * np.dtype(self.dtype).itemsize
        part = replace(
            self,
            points=self.points.take(rows),
            diagonal=self.diagonal[rows],
            held=None,
            room=max(self.room, is_needed * size),
        )
        if self.held is None or size > part.room:
            return part.holding() if len(rows) <= _ALWAYS_HELD else part
        return replace(part, held=self.square(rows), room=part.room - size)

    def square(self, rows: Array) -> Array:
        """A copy of the held values among these rows."""
        pairs.gather(self.held, rows.astype(np.uint32), square := np.empty((len(rows),) * 2, self.dtype))
        return square

    def products(self, rows: Array, coef: Array, at: Array | None = None, is_exact: bool = False) -> Array:
        """The values at all points, or `at` these, of the function with `coef` on the points `rows`."""
        if self.held is None or (is_exact and self.rounding):
            left = self.points if at is None else self.points.take(at)
            dtype = np.float64 if is_exact else self.dtype
            return self.kernel.products(left, self.points.take(rows), coef, dtype, self.rounding > 0)
        pairs.subtract_rows(self.held, rows, -coef, values := np.zeros(self.points.n_rows))
        return values if at is None else values[at]
