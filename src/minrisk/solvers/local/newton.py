"""Newton's method in many neighbourhoods at once, each with its own step length."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minrisk.solvers.local.sums import Sums

Array = np.ndarray
_MOST_PASSES = 200
PRIOR_STRENGTH = 0.01


class Prior(NamedTuple):
    """Keeps scores finite where the classes are separated, or where every count is zero.

    With s the root mean square distance of a neighbourhood's scores from `centre`, it adds
    strength * (s - bound)^2 / 2 once s passes the bound. Until then the fit is the likelihood's own.
    """

    centre: Array
    bound: float
    strength: float

    def _pulls(self, coefs: Array) -> tuple[Array, Array, Array]:
        """The metric, which favours no class; s; and its gradient."""
        n_outputs = len(self.centre)
        shifts = coefs.reshape(len(coefs), n_outputs, -1).copy()
        shifts[..., 0] -= self.centre
        metric = np.kron(2 * (np.eye(n_outputs) - 1 / (n_outputs + 1)), np.eye(shifts.shape[-1]))
        pulls = shifts.reshape(coefs.shape) @ metric
        distances = np.sqrt((pulls * shifts.reshape(coefs.shape)).sum(axis=1))
        return metric, distances, pulls / np.maximum(distances, 1e-300)[:, None]

    def acts_on(self, coefs: Array) -> Array:
        return self._pulls(coefs)[1] > self.bound

    def add_to(self, sums: Sums, coefs: Array) -> None:
        metric, distances, slopes = self._pulls(coefs)
        if len(beyond := np.flatnonzero(distances > self.bound)):
            excess, slopes = distances[beyond] - self.bound, slopes[beyond]
            share, along = (excess / distances[beyond])[:, None, None], slopes[:, :, None] * slopes[:, None]
            sums.values[beyond] += self.strength * excess**2 / 2
            sums.gradients[beyond] += self.strength * excess[:, None] * slopes
            sums.hessians[beyond] += self.strength * (share * metric + (1 - share) * along)


def solve(hessians: Array, sides: Array) -> Array:
    """With a ridge at the level of rounding, so that directions without curvature do not move."""
    largest = hessians.diagonal(axis1=1, axis2=2).max(axis=1)
    hessians = hessians + (1e-13 * largest + 1e-300)[:, None, None] * np.eye(hessians.shape[1])
    try:
        return np.linalg.solve(hessians, sides)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(np.nan_to_num(hessians), hermitian=True) @ sides


def minimise(
    evaluate: Callable[[Array, Array], Sums], coefs: Array, prior: Prior | None, unit: float, precision: Array
) -> Array:
    """Updates `coefs`, of orthonormal polynomials, in place. Returns which windows converged.

    `evaluate(windows, coefs)` is called on those still moving. One stops at a step below its `precision`
    times the `unit` of the scores. It takes that step too, so about the square of the precision is left.
    """
    moving, steps, lengths = np.arange(len(coefs)), np.zeros_like(coefs), np.ones(len(coefs))
    values, converged = np.full(len(coefs), np.inf), np.zeros(len(coefs), dtype=bool)
    falls, floor = np.full(len(coefs), np.inf), 0.0 if prior is None else prior.strength
    for _ in range(_MOST_PASSES):
        trials = coefs[moving] + lengths[moving, None] * steps[moving]
        sums = evaluate(moving, trials)
        if prior is not None:
            prior.add_to(sums, trials)
        is_better = sums.values <= values[moving] + 1e-11 * np.abs(values[moving])
        is_better &= np.isfinite(sums.values + sums.hessians.sum(axis=(1, 2)))
        better = moving[is_better]
        lengths[moving] /= 3
        coefs[better], values[better] = trials[is_better], sums.values[is_better]
        gradients = sums.gradients[is_better, :, None]
        steps[better] = -solve(sums.hessians[is_better], gradients)[..., 0]
        sizes = np.linalg.norm(steps[better], axis=1)
        longest = 4 * unit + np.linalg.norm(coefs[better], axis=1)  # A flat tail suggests huge steps.
        lengths[better] = longest / np.maximum(sizes, longest)
        falls[better] = np.abs(gradients[..., 0] * steps[better]).sum(axis=1) / (
            np.abs(values[better]) + floor
        )
        done = better[sizes <= precision[better] * unit]
        coefs[done] += steps[done]
        converged[done] = converged[better[falls[better] < 1e-16]] = True
        moves = lengths[moving] * np.linalg.norm(steps[moving], axis=1)
        if not len(moving := moving[~converged[moving] & (moves > 1e-10 * unit)]):
            break
    return converged | (falls < 1e-8)  # The loss's rounding can hide the last steps across a flat floor.
