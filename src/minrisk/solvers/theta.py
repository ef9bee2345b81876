"""The negative binomial's theta, by maximum likelihood."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import special

from minrisk.data.design import Design
from minrisk.data.lazy import lazily, sampled, total

Array = np.ndarray


def largest_theta(design: Design) -> float:
    """From here on the variance is within 0.01% of a Poisson's."""
    return 1e4 * max(design.mean_of(design.y), 1.0)


def best_theta(design: Design, means: np.ndarray, guess: float) -> float:
    """The root of the likelihood's slope, with the means held fixed."""
    if design.is_partitioned:
        return _from_interpolant(design, means, guess)
    return _root(design, partial(_slope, _Rows.of(design.y, means, design.weights)), guess)


class _Rows(NamedTuple):
    counts: Array
    masses: Array
    residuals: Array
    means: Array
    weights: Array | None

    @classmethod
    def of(cls, y: Array, means: Array, weights: Array | None) -> "_Rows":
        counts, positions = np.unique(y, return_inverse=True)
        return cls(counts, np.bincount(positions, weights), means - y, means, weights)


def _slope(rows: _Rows, log_theta: float) -> float:
    theta = np.exp(log_theta)
    from_counts = rows.masses @ (special.digamma(rows.counts + theta) - special.digamma(theta))
    others = rows.residuals / (rows.means + theta) - np.log1p(rows.means / theta)
    return from_counts + (others.sum() if rows.weights is None else rows.weights @ others)


def _from_interpolant(design: Design, means: Array, guess: float) -> float:
    """One pass gives the slope at enough points to stand for it over a range, which moves if it must."""
    rows, curves = lazily(_Rows.of, design.y, means, design.weights), dict[int, Any]()
    if (few := sampled(rows)) is not None:
        rough = _root(design, partial(_slope, few), guess)
        guess = rough if abs(np.log(rough / guess)) > 0.3 else guess

    def slope(log_theta: float) -> float:
        if (place := round(log_theta - np.log(guess))) not in curves:
            points = np.log(guess) + place + np.polynomial.chebyshev.chebpts2(12) / 2
            slopes = total(lambda own: np.array([_slope(own, point) for point in points]), rows)
            curves[place] = np.polynomial.Chebyshev.fit(points, slopes, 11)
        return curves[place](log_theta)

    return _root(design, slope, guess)


def _root(design: Design, slope: Callable[[float], float], guess: float) -> float:
    near, rising = np.log(guess), slope(np.log(guess)) > 0
    limit, stride = np.log(largest_theta(design) if rising else 1e-10), 0.01
    while near != limit:
        far = min(near + stride, limit) if rising else max(near - stride, limit)
        if (slope(far) > 0) != rising:
            return float(np.exp(scipy.optimize.brentq(slope, near, far, xtol=1e-12)))
        near, stride = far, 8 * stride
    return float(np.exp(limit))
