"""A user's own function as an objective. Derivatives that it lacks are numerical."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite, nan, prod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import eigh, lapack

from minrisk.data.design import rows_of_runs
from minrisk.errors import InputError
from minrisk.objective import derivatives
from minrisk.objective.objective import Hessian, Objective, Point
from minrisk.objective.restraint import Restraint

Array = np.ndarray
HUGE = 1e150  # Beyond this a square overflows, so a value or a variable counts as infinite.
_MOST_FORMED = 500
_LANCZOS_STEPS = 40


class _Bends(NamedTuple):
    """A Hessian, which holds within `reach` of `coef`."""

    coef: Array
    reach: Array | float
    matrix: Array


@dataclass
class Function(Objective):
    """`f`, `grad` and `hess` take x in its `shape`, and then `arguments`. `take` cuts those to some rows."""

    f: Callable[..., Any]
    grad: Callable[..., Any] | None
    hess: Callable[..., Any] | None
    shape: tuple[int, ...]
    restraint: Restraint | None = None
    is_smooth: bool = True
    arguments: tuple[Any, ...] = ()
    take: Callable[[Array], Any] | None = None
    n_rows: int = 1

    def __post_init__(self) -> None:
        self.size = prod(self.shape)
        self._ones = np.ones(self.size)  # A product with these is quicker than a sum.
        self._last_bends: _Bends | None = None

    def _call(self, function: Callable[..., Any], coef: Any) -> Any:
        x = np.array(coef)
        return function(x if len(self.shape) == 1 == x.ndim else x.reshape(self.shape)[()], *self.arguments)

    def check(self, coef: Array) -> None:
        """Raise if the function fails here, or a derivative that the user gave is wrong."""
        x, f = coef.reshape(self.shape), partial(self._call, self.f)
        derivatives.Probe(f, x, is_scalar=True)
        if self.grad is not None:
            derivatives.check_derivative("grad", self._call(self.grad, x), f, x)
        if self.hess is not None:
            slopes = partial(derivatives.gradient, f) if self.grad is None else partial(self._call, self.grad)
            derivatives.check_derivative("hess", _dense(self._call(self.hess, x)), slopes, x)

    def value(self, coef: Array) -> float:
        """NaN outside the function's domain."""
        try:
            value = self._call(self.f, coef)
            value = value if isinstance(value, float) else np.asarray(value).item()
        except (ValueError, ArithmeticError):
            return nan
        is_valid = not isinstance(value, complex) and abs(value) < HUGE and coef.dot(coef) < HUGE * HUGE
        return float(value) if is_valid else nan

    def _gradient(self, coef: Array) -> Array:
        if self.grad is not None:
            return np.array(self._call(self.grad, coef), np.float64).reshape(self.size)
        return derivatives.gradient(partial(self._call, self.f), coef)

    def evaluate(self, coef: Array) -> Point:
        if isfinite(value := self.value(coef)):
            try:
                if isfinite((gradient := self._gradient(coef)).dot(self._ones)):
                    return Point(coef, value, gradient, None)
            except (InputError, ArithmeticError):  # It has no slope here.
                pass
        return Point(coef, nan, np.zeros(self.size), None)

    def evaluate_batch(self, coef: Array, starts: Array, run: int) -> Point:
        assert self.take is not None
        return replace(self, arguments=(self.take(rows_of_runs(starts, run, self.n_rows)),)).evaluate(coef)

    def along(self, coef: Array, j: int) -> "Function":
        """Of one variable, with the others as they are."""

        def restricted(function: Callable[..., Any], entry: int) -> Callable[[Any], Any]:
            return lambda t: np.ravel(_dense(self._call(function, np.r_[coef[:j], t, coef[j + 1 :]])))[entry]

        restraint = None if self.restraint is None else self.restraint.on(np.array([j]))
        grad = self.grad and restricted(self.grad, j)
        return Function(
            restricted(self.f, 0),
            grad,
            self.hess and restricted(self.hess, j * (self.size + 1)),
            (),
            restraint,
        )

    def second_derivatives(self, point: Point, is_rough: bool = False) -> Array | None:
        """None if there are too many. Rough ones are enough to judge a point, but not to polish it."""
        if not (is_rough and self.hess is None and self.size <= _MOST_FORMED):
            return self._second_derivatives(point)
        bends = self._last_bends
        if bends is None or not np.all(np.abs(point.coef - bends.coef) <= bends.reach):
            if self.grad is None or (bends := self._clearly_convex(point)) is None:
                matrix = self._second_derivatives(point)
                assert matrix is not None
                bends = _Bends(point.coef.copy(), 0.0, matrix)
            self._last_bends = bends
        return bends.matrix

    def _clearly_convex(self, point: Point) -> _Bends | None:
        """The Hessian from one gradient a variable, if its errors are far below its least curvature.

        They show in its asymmetry, and in a longer step back along all axes at once. So it also serves
        any point that is far nearer than those steps.
        """
        coef, gradient = point.coef, point.gradient
        steps = (coef + 1e-7 * np.maximum(np.abs(coef), 1.0)) - coef
        try:
            changes = np.array([self._gradient(x) for x in coef + np.diag(steps)]) - gradient
            misses = (self._gradient(coef - 7 * steps) - gradient) / 7 + changes.sum(axis=0)
        except (ValueError, ArithmeticError):
            return None
        matrix = changes / steps[:, None]
        scales = 1 / np.sqrt(matrix.diagonal())
        scaled = matrix * scales * scales[:, None]
        error = np.linalg.norm(scaled - scaled.T) + np.abs(misses * scales * scales / steps).max()
        if not error < 1e-3 or lapack.dpotrf(scaled - (100 * error + 1e-6) * np.eye(self.size))[1]:
            return None
        return _Bends(coef.copy(), steps / 10, (matrix + matrix.T) / 2)

    def _second_derivatives(self, point: Point) -> Array | None:
        if self.hess is not None:
            matrix = np.array(_dense(self._call(self.hess, point.coef)), dtype=np.float64)
        elif self.size > _MOST_FORMED:
            return None
        elif self.grad is not None:
            matrix = derivatives.jacobian(self._gradient, point.coef)
        else:
            matrix = derivatives.hessian(partial(self._call, self.f), point.coef)
        matrix = np.nan_to_num(matrix.reshape(self.size, self.size), posinf=HUGE, neginf=-HUGE)
        return (matrix + matrix.T) / 2

    def times(self, point: Point, direction: Array) -> Array:
        """The Hessian's product, from one difference of gradients."""
        length = 1e-7 * (1 + np.linalg.norm(point.coef)) / (np.linalg.norm(direction) or 1.0)
        for signed in (length, -length):
            if isfinite((moved := self.evaluate(point.coef + signed * direction)).value):
                return (moved.gradient - point.gradient) / signed
        return np.zeros(self.size)

    def hessian_at(self, point: Point, is_rough: bool = False) -> Hessian:
        """Where the function is not convex, curvature counts by its size, so every step leads downhill."""
        matrix = self.second_derivatives(point, is_rough)
        # Without curvature, a step is about as long as x.
        least = np.linalg.norm(point.gradient * self._unpinned(point)) / max(
            float(np.linalg.norm(point.coef)), 1.0
        )
        if matrix is None:
            values, _ = lanczos(partial(self.times, point), self.size)
            shift = 0.0 if values[0] > 0 else least - 2 * values[0]
            diagonal = np.full(self.size, max(np.abs(values).mean() + shift, 1e-300))
            return Hessian(lambda direction: self.times(point, direction) + shift * direction, diagonal)
        # What presses on a bound stays there, so its curvature must not spoil the rest.
        if lapack.dpotrf(matrix)[1]:
            pinned = ~self._unpinned(point)
            matrix = np.where(pinned | pinned[:, None], np.diag(np.abs(matrix.diagonal())), matrix)
        if not lapack.dpotrf(matrix)[1]:
            return Hessian.of(matrix)
        scales = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-8 * np.abs(matrix).max(axis=0)))
        scales = np.where(scales > 0, scales, 1.0)
        values, vectors = eigh(matrix / scales / scales[:, None])
        vectors *= scales[:, None]
        floors = least * (values <= 1e-10 * values[-1]) / np.square(vectors).sum(axis=0)
        return Hessian.of((vectors * np.maximum(np.abs(values), floors)) @ vectors.T, is_exact=False)

    def _unpinned(self, point: Point) -> Array:
        bounds = self.restraint
        if bounds is None or bounds.shape is not None:
            return np.ones(self.size, dtype=bool)
        return bounds.may_descend(point.coef, point.gradient) | (point.gradient == 0)

    def unit(self, first_value: float) -> float:
        """A start may be absurdly high, so its value is no measure of what counts as small."""
        return min(abs(first_value), 1.0) or 1.0

    def floor(self, size: float, last_fall: float) -> float:
        return 1e-24 * size + 1e-16 * min(last_fall, 1e4)

    def noise(self, value: float, size: float) -> float:
        return 1e-12 * abs(value) + 1e-15 * size


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def lanczos(times: Callable[[Array], Array], size: int) -> tuple[Array, Array]:
    """The outer eigenvalues, rising, and their vectors as columns, from a fixed number of products.

    ARPACK has no such budget, and fails on products that are only differences.
    """
    basis, images, vector = np.empty((0, size)), [], np.random.default_rng(0).standard_normal(size)
    while len(basis) < min(_LANCZOS_STEPS, size):
        before = np.linalg.norm(vector)
        for _ in range(2):
            vector = vector - basis.dot(vector).dot(basis)
        if not np.linalg.norm(vector) > 1e-6 * before:
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        images.append(vector := times(basis[-1]))
    projected = basis @ np.transpose(images)
    values, vectors = eigh(projected + projected.T)
    return values / 2, basis.T @ vectors
