"""The curvature that standard errors use for a loss with a corner: the density of residuals there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from minrisk.data.lazy import at_once, lazily
from minrisk.data.order_statistics import at_ranks, quantiles
from minrisk.objective.corners import Cornered
from minrisk.objective.loss import Array, Loss
from minrisk.objective.risk import Risk


@dataclass
class _StandIn(Loss):
    """Where they are given, all rows have one size of `slope`, and one `curvature`."""

    loss: Cornered
    bandwidth: float
    slope: float | None = None
    curvature: float | None = None
    interpolated: float = -1.0  # Residuals up to this size are zero by the fit's making.

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        value, slope, curvature = self.loss.terms(y, eta)
        if self.slope is not None:
            return value, np.full(len(y), self.slope), curvature
        return value, slope * (self.loss.is_smooth | (np.abs(eta - y) > 1e-8 * self.bandwidth)), curvature

    def information(self, y: Array, eta: Array) -> Array:
        if self.curvature is not None:
            return np.full(len(y), self.curvature)
        if self.loss.is_smooth:
            return self.loss.derivatives(y, eta)[1] + 1e-12
        density = np.exp(-0.5 * np.square((eta - y) / self.bandwidth)) / (self.bandwidth * np.sqrt(2 * np.pi))
        return (
            (self.loss.high - self.loss.low)
            * density
            * np.where(np.abs(eta - y) > self.interpolated, 1, 1e-4)
        )


def stand_in(risk: Risk, coef: Array, n_coef: int, kind: str) -> Loss | None:
    """A loss whose sandwich is the covariance: Powell's for quantiles, or Huber's. None if there is none."""
    design, loss = risk.design, risk.loss
    assert isinstance(loss, Cornered)
    eta = design.products(coef, design.offset)
    if loss.is_smooth:
        smooth = _StandIn(loss, 0.0)
        slopes, is_inside = (
            lazily(lambda y, e, k: loss.derivatives(y, e)[k], design.y, eta, k) for k in (0, 1)
        )
        n_inside, mean_square = at_once(eta, is_inside.sum, lambda: design.mean_of(slopes * slopes))
        if n_inside < 2 * n_coef:
            return None
    else:
        level = loss.low / (loss.low - loss.high)
        residuals = eta - design.y
        sizes = np.abs(residuals)
        # The fit passes through as many rows as it has coefficients, which says nothing of the spread.
        least, usual = at_once(eta, lambda: at_ranks(sizes, None, np.array([n_coef]))[0], sizes.mean)
        others = residuals[sizes >= least - 1e-7 * usual]  # Rounding must not choose among tied rows.
        sd, quartiles = at_once(eta, others.std, lambda: quantiles(others, None, np.array([0.75, 0.25])))
        spread = min(sd, np.subtract(*quartiles) / 1.34)
        if not spread > 1e-9 * usual:
            return None
        smooth, mean_square = _StandIn(loss, spread * _bandwidth(level, design.n_rows)), -loss.low * loss.high
        if np.count_nonzero(sizes <= 1e-8 * spread) <= n_coef:
            smooth.interpolated = 1e-8 * spread
        smooth.slope = None if kind == "cluster" else np.sqrt(mean_square)
    if kind == "model":
        smooth.slope, smooth.curvature = (
            np.sqrt(mean_square),
            design.mean_of(lazily(smooth.information, design.y, eta)),
        )
    return smooth


def _bandwidth(level: float, n_rows: int) -> float:
    """Hall and Sheather's range of levels, as a range of standard normal residuals, over the root of 12.

    A normal kernel of that standard deviation spreads as widely as the range itself.
    """
    point = ndtri(level)
    density = np.exp(-0.5 * point * point) / np.sqrt(2 * np.pi)
    reach = (ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * point * point + 1) / n_rows) ** (1 / 3)
    reach = min(reach, 0.9 * level, 0.9 * (1 - level))
    return float(ndtri(level + reach) - ndtri(level - reach)) / np.sqrt(12)
