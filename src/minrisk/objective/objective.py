"""What solvers need of a function: a model's risk and a user's own function both offer this."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minrisk.objective.restraint import Restraint

Array = np.ndarray


class Point(NamedTuple):
    """`value` counts the lasso, if there is one, and `gradient` does not. `curvature` is each row's."""

    coef: Array
    value: float
    gradient: Array
    curvature: Array | None


class Hessian(NamedTuple):
    """Positive semi-definite, and given by its products where it is too large to form."""

    times: Callable[[Array], Array]
    diagonal: Array
    matrix: Array | None = None
    is_exact: bool = True

    @classmethod
    def of(cls, matrix: Array, is_exact: bool = True) -> "Hessian":
        return cls(matrix.dot, matrix.diagonal(), matrix, is_exact)


class Objective:
    """A function of `size` numbers, and a mean over `n_rows` rows.

    free: the positions that may move, or None for all.
    """

    size: int
    n_rows = 1
    is_smooth = True
    free: Array | None = None
    restraint: Restraint | None = None

    def evaluate(self, coef: Array) -> Point:
        raise NotImplementedError

    def value(self, coef: Array) -> float:
        return self.evaluate(coef).value

    def evaluate_batch(self, coef: Array, starts: Array, run: int) -> Point:
        """An unbiased estimate, from the runs of `run` rows that begin at `starts`."""
        raise NotImplementedError

    def hessian_at(self, point: Point, is_rough: bool = False) -> Hessian:
        """A rough one only has to tell how far the minimum is."""
        raise NotImplementedError

    def unit(self, first_value: float) -> float:
        """What floors are measured in."""
        return abs(first_value)

    def floor(self, size: float, last_fall: float) -> float:
        """A gap that counts as none, for a value that tends to zero. `size` is the value before any step."""
        return 1e-20 * size

    def noise(self, value: float, size: float) -> float:
        """A rise that may be rounding."""
        return 1e-6 * abs(value) + 1e-13 * size

    def is_rounding(self, point: Point, gap: float, size: float) -> bool:
        """Whether a gap that has stopped shrinking is as small as float64 lets it be."""
        return gap <= 1e-9 * abs(point.value) + 1e-20 * size

    def lasso_value(self, coef: Array) -> float:
        return 0.0 if self.restraint is None else self.restraint.value(coef)

    def inside(self, coef: Array) -> Array:
        """The nearest point that the constraint allows."""
        return coef if self.restraint is None else self.restraint.project(coef)
