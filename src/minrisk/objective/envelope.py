"""Rounding the corners of a user's own convex loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.objective.corners import CURVATURE_FLOOR, Cornered
from minrisk.objective.loss import Array, Loss

_HALVINGS = 45


@dataclass
class _Envelope(Loss):
    loss: Loss
    width: float

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        """The nearest point lies within one step down the slope, and bisection finds it."""
        near, gap = eta, -self.width * self.loss.derivatives(y, eta)[0]
        for _ in range(_HALVINGS):
            gap = gap / 2
            trial = near + gap
            near = np.where(
                (trial - eta + self.width * self.loss.derivatives(y, trial)[0]) * gap < 0, trial, near
            )
        (before, bend), after = self.loss.derivatives(y, near), self.loss.derivatives(y, near + 2 * gap)[0]
        slope, is_on_corner = (eta - near) / self.width, np.abs(after - before) > 1e-9 * np.abs(before)
        curvature = np.where(is_on_corner, 1 / self.width, bend / (1 + self.width * bend))
        floor = 0.1 * CURVATURE_FLOOR / self.width
        return (
            self.loss.value(y, near) + 0.5 * self.width * slope * slope,
            slope,
            np.maximum(curvature, floor),
        )


def envelope(loss: Loss, width: float) -> Loss:
    """Moreau's: the least loss(y, t) + (t - eta) ** 2 / (2 * width). It is smooth, and never higher."""
    return loss.widened(loss.width + width) if isinstance(loss, Cornered) else _Envelope(loss, width)
