"""Conjugate gradients, for a Newton step whose Hessian is never formed."""

from collections.abc import Callable

import numpy as np

Array = np.ndarray


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    gradient: Array,
    leeway: Callable[[float], float],
    negligible: float = 0.0,
) -> tuple[Array, float]:
    """H^-1 gradient and the fall that it brings. `leeway(fall)` is the share of that which may be missed.

    It also stops once the preconditioner predicts a `negligible` fall.
    `times` and `precondition` must return new arrays.
    """
    step, residual = np.zeros(len(gradient)), gradient.copy()
    direction = precondition(residual)
    first = size = float(residual @ direction)
    n_steps, fall = 0, 0.0
    while size > 2 * negligible and n_steps < min(2 * len(gradient) + 10, 1000):
        bent = times(direction)
        if not (curvature := float(direction @ bent)) > 0:
            break
        residual -= np.multiply(bent, size / curvature, out=bent)  # In place, since fresh memory is slow.
        step += np.multiply(direction, size / curvature, out=bent)
        gain, scaled = 0.5 * size * size / curvature, precondition(residual)
        size, before, fall, n_steps = float(residual @ scaled), size, fall + gain, n_steps + 1
        share = leeway(fall)
        if size <= share * first and n_steps * gain <= max(10 * share, 0.5) * fall:
            break
        direction *= size / before
        direction += scaled
    return (step, fall) if n_steps else (direction, 0.5 * first)
