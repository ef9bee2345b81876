"""The minimum of a quadratic under the lasso and a constraint.

A projected gradient step shows which coefficients are pinned, and a Newton step solves for the others. The
forward-backward envelope (Patrinos and Bemporad), a smooth function with the same minimum, judges that step.
So it may cross many bounds at once, and the last one is exact.
"""

from typing import NamedTuple

import numpy as np

from minrisk.objective.objective import Hessian, Objective, Point
from minrisk.objective.restraint import Face
from minrisk.solvers.conjugate import conjugate_gradients
from minrisk.solvers.factors import shifted_cholesky

Array = np.ndarray
_MOST_ROUNDS = 200


class _Trial(NamedTuple):
    """A point, which may lie outside, with the model's value and slope, and its projected gradient step."""

    coef: Array
    value: float
    slope: Array
    stepped: Array
    multiplier: float
    envelope: float


def minimise_model(
    objective: Objective, point: Point, hessian: Hessian, negligible: float = 0.0
) -> tuple[Array, float]:
    """The minimum of the objective's quadratic model at a point inside, and how far below it lies."""
    restraint, origin = objective.restraint, point.coef
    movable = np.full(objective.size, objective.free is None)
    if objective.free is not None:
        movable[objective.free] = True
    if restraint is None:
        step = _newton_step(hessian, Face(movable), point.gradient, np.zeros(objective.size), negligible)
        return origin + step, max(-0.5 * float(step.dot(point.gradient)), 0.0)
    scales = np.where(hessian.diagonal > 0, hessian.diagonal, 1e-12 * hessian.diagonal.max() or 1.0)
    steps = 0.9 / _largest_eigenvalue(hessian, scales, movable) / scales
    sizes, pulls = np.abs(origin), steps * movable

    def trial(coef: Array, value: float, slope: Array) -> _Trial:
        stepped, multiplier = restraint.nearest(coef - pulls * slope, steps)
        move = stepped - coef
        envelope = value + move.dot(slope + 0.5 * move / steps) + restraint.lasso.dot(np.abs(stepped) - sizes)
        return _Trial(coef, value, slope, stepped, multiplier, envelope)

    def moved(start: _Trial, move: Array, bent: Array) -> _Trial:
        return trial(start.coef + move, start.value + move.dot(start.slope + 0.5 * bent), start.slope + bent)

    now, damping = trial(origin, 0.0, point.gradient), 0.0
    accuracy = 1e-3 if hessian.matrix is None else 1e-12
    for _ in range(_MOST_ROUNDS):
        move = now.stepped - now.coef
        bent, face = hessian.times(move), restraint.face(now.stepped, now.multiplier)
        face = face._replace(free=face.free & movable)
        residual, base = bent - move / steps, moved(now, move, bent)
        added = damping * scales + (face.bend and face.bend * restraint.is_member)
        step = _newton_step(hessian, face, residual, added, 0.0)
        bent, length = hessian.times(step), 1.0
        noise = 1e-15 * (abs(now.envelope) + np.abs(now.slope).dot(np.abs(move)))
        while not (following := moved(base, length * step, length * bent)).envelope <= base.envelope + noise:
            if (length := length / 4) < 1e-14:
                following = base
                break
        gain, now = now.envelope - following.envelope, following
        left = np.square(now.stepped - now.coef).dot(1 / steps)
        if max(gain, left) <= accuracy * -now.envelope + noise + 1e-4 * negligible and (
            damping == 0 or gain <= noise
        ):
            break
        if left <= 1e-28 * -now.envelope:
            break
        # Where the Hessian is singular a full step runs off along a flat direction.
        damping = (
            max(damping * 30, 1e-10) if length < 1e-3 else damping / 30 * (damping > 1e-11 or length < 1)
        )
    return now.stepped, max(-now.envelope, 0.0)


def _largest_eigenvalue(hessian: Hessian, scales: Array, movable: Array) -> float:
    """Of the Hessian scaled to a unit diagonal: a bound, or for one that is not formed an estimate."""
    roots = movable / np.sqrt(scales)
    if hessian.matrix is not None:
        return max(float((np.abs(hessian.matrix).dot(roots) * roots).max()), 1.0)
    vector, size = 1 + np.random.default_rng(0).standard_normal(len(scales)), 1.0
    for _ in range(10):
        vector = roots * hessian.times(roots * vector / (np.linalg.norm(vector) or 1.0))
        size = float(np.linalg.norm(vector))
    return max(1.3 * size, 1.0)


def _newton_step(hessian: Hessian, face: Face, residual: Array, added: Array, negligible: float) -> Array:
    """On the face, with `added` on the Hessian's diagonal."""
    if hessian.matrix is not None:
        matrix = hessian.matrix.copy()
        matrix.ravel()[:: len(matrix) + 1] += added
        solve = shifted_cholesky(matrix, np.flatnonzero(face.free)).solve
    else:
        diagonal = hessian.diagonal + added
        inverse = (face.free & (diagonal > 0)) / np.maximum(diagonal, 1e-300)
        added = added + 1e-12 * diagonal

        def solve(vector: Array) -> Array:
            return conjugate_gradients(
                lambda move: hessian.times(move) + added * move,
                lambda pull: inverse * pull,
                vector,
                lambda fall: min(max(0.1 * negligible / fall, 5e-4), 0.05),
            )[0]

    step = solve(-residual)
    if face.normal is not None:
        across = solve(face.normal)
        step -= across * face.normal.dot(step) / (face.normal.dot(across) or 1.0)
    return step
