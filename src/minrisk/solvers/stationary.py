"""Telling a minimum from a saddle, where a function's gradient vanishes."""

from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import nnls

from minrisk.objective.function import Function, lanczos
from minrisk.objective.objective import Point

Array = np.ndarray
_MOST_PROBED = 4


def inspect(function: Function, point: Point, gap: float) -> tuple[str | None, Array | None]:
    """The point's kind, and unless it is a "minimum" a lower point nearby. None if it is not stationary.

    The Hessian names the least curved directions, and values along them decide. So x^3 and x^4 differ.
    """
    values, directions = _curvatures(function, point)
    flat = directions[:, values <= 1e-6 * np.abs(values).max(initial=0.0)]
    mixes = flat @ np.random.default_rng(0).standard_normal((flat.shape[1], 8 * (flat.shape[1] > 1)))
    noticeable = 10 * gap + 1e-12 * abs(point.value) + 1e-20
    for direction in [*directions.T[:_MOST_PROBED], *(mixes / np.linalg.norm(mixes, axis=0)).T]:
        for side in (direction, -direction):
            if (lower := _lower_point(function, point, side, noticeable)) is not None:
                if point.gradient.dot(point.coef - lower) > 0.5 * (point.value - function.value(lower)):
                    return None, lower
                is_top = values[-1] < 0 and len(values) == function.size
                is_top = is_top and _lower_point(function, point, -side, noticeable) is not None
                return "maximum" if is_top else "saddle", lower
            if _levels_off(function, point, side, noticeable):
                return None, None
    return "minimum", None


def corner_gap(function: Function, point: Point) -> float:
    """Twice the largest fall that a search finds, as in Wolfe's method for functions with corners.

    It looks along the shortest mix of the subgradients met so far, and adds the one that blocks the way.
    """
    slopes, here, fall, scale = list[Array](), point, 0.0, max(np.abs(point.coef).max(), 1.0)
    for _ in range(min(3 * function.size + 5, 100)):
        step = 1e-6 * scale / (np.linalg.norm(here.gradient) or 1.0)
        slopes.append(
            here.gradient
            if function.restraint is None
            else (point.coef - function.inside(point.coef - step * here.gradient)) / step
        )
        matrix = np.transpose(slopes) / (np.abs(slopes).max() or 1.0)
        direction = (
            -matrix
            @ nnls(
                np.vstack([matrix, np.ones(len(slopes))]), np.r_[np.zeros(function.size), 1.0], maxiter=10_000
            )[0]
        )
        if not (length := np.linalg.norm(direction)) > 1e-9:
            break
        tried = [
            function.inside(point.coef + distance * direction / length)
            for distance in scale * 4.0 ** np.arange(-22, 2)
        ]
        falls = point.value - np.nan_to_num(list(map(function.value, tried)), nan=np.inf)
        fall = max(fall, falls.max())
        # The way is blocked where the value has risen by more than the falls at stake.
        beyond = np.flatnonzero((falls < -fall - 1e-14 * abs(point.value)) & np.isfinite(falls))
        if not len(beyond):
            break
        here = function.evaluate(tried[beyond[0]])
    return 2 * fall


def _curvatures(function: Function, point: Point) -> tuple[Array, Array]:
    """Rising, with their directions as columns, along any constraint that the gradient presses on."""
    free, normal, bend = np.ones(function.size, dtype=bool), np.zeros(function.size), 0.0
    if (restraint := function.restraint) is not None:
        step = 1e-6 * (1 + np.abs(point.coef).max()) / (np.abs(point.gradient).max() or 1.0)
        stepped, multiplier = restraint.nearest(
            point.coef - step * point.gradient, np.full(function.size, step)
        )
        face = restraint.face(stepped, multiplier)
        pull = point.gradient + multiplier * (restraint.shape == "simplex")
        free, bend = face.free | (np.abs(pull) <= 1e-9 * np.abs(point.gradient).max()), face.bend
        if face.normal is not None:
            normal = free * (1.0 if restraint.shape == "simplex" else face.normal)
            normal /= np.linalg.norm(normal) or 1.0

    def tangent(vectors: Array) -> Array:
        return vectors * free - np.multiply.outer(vectors @ normal, normal)

    if (matrix := function.second_derivatives(point, is_rough=True)) is None:
        times = partial(function.times, point)
        values, vectors = lanczos(lambda v: tangent(times(tangent(v)) + bend * v), function.size)
    else:
        values, vectors = eigh(tangent(tangent(matrix + bend * np.eye(function.size)).T))
    directions = tangent(vectors.T)
    are_real = np.linalg.norm(directions, axis=1) > 0.1
    return values[are_real], directions[are_real].T


def _levels_off(function: Function, point: Point, direction: Array, noticeable: float) -> bool:
    """Whether it keeps falling, however little, as exp does to the left."""
    least = point.value
    for length in max(np.abs(point.coef).max(), 1.0) * 2.0 ** np.arange(-7, -1):
        value = function.value(function.inside(point.coef + length * direction))
        if not value - least < -1e-13 * abs(point.value):
            return False
        least = value
    return point.value - least <= noticeable


def _lower_point(function: Function, point: Point, direction: Array, noticeable: float) -> Array | None:
    """Go out until the value changes noticeably. If it has fallen, go on while it falls."""
    lower, least = None, point.value - noticeable
    for length in max(np.abs(point.coef).max(), 1.0) * 2.0 ** np.arange(-40, 1):
        value = function.value(coef := function.inside(point.coef + length * direction))
        if value < least:
            lower, least = coef, value
        elif lower is not None or not value <= point.value + noticeable:
            break
    return lower
