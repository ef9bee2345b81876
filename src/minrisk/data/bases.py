"""Bases that turn one number into several terms, learnt from the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.lazy import span, total
from minrisk.data.order_statistics import quantiles
from minrisk.errors import InputError

MOST_BASIS_TERMS = 1000


def basis_size(value: Any, name: str, least: int, most: int = MOST_BASIS_TERMS) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}; got {value!r}")
    return value


@dataclass(frozen=True)
class Spline:
    """Combinations of B-splines, which go on linearly beyond the outer knots."""

    knots: np.ndarray
    degree: int
    combinations: np.ndarray

    @property
    def width(self) -> int:
        return self.combinations.shape[1]

    def _curve(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.combinations, self.degree)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        curve, inside = self._curve(), np.clip(x, self.knots[0], self.knots[-1])
        values, outside = curve(inside), x != inside
        values[outside] += curve(inside[outside], nu=1) * (x - inside)[outside, None]
        return values


def b_spline(
    x: np.ndarray, weights: np.ndarray | None, df: Any = None, knots: Any = None, degree: Any = 3
) -> Spline:
    """Inner knots lie at quantiles. The first B-spline is left out, since the intercept spans it."""
    degree, (low, high) = basis_size(degree, "degree", 1), span(x)
    if low == high:
        raise InputError("a spline needs at least two different values")
    if knots is None:
        n_inner = basis_size(degree if df is None else df, "df", degree) - degree
        knots = quantiles(x, weights, np.arange(1, n_inner + 1) / (n_inner + 1))
    inner = np.unique(np.asarray(knots, dtype=np.float64))
    all_knots = np.r_[[low] * (degree + 1), inner[(inner > low) & (inner < high)], [high] * (degree + 1)]
    return Spline(all_knots, degree, np.eye(len(all_knots) - degree - 1)[:, 1:])


def natural_spline(x: np.ndarray, weights: np.ndarray | None, df: Any = 3, knots: Any = None) -> Spline:
    """The cubic splines that have no curvature at either end."""
    cubic = b_spline(x, weights, basis_size(df, "df", 1) + 2, knots)
    end_curvatures = cubic._curve()(cubic.knots[[0, -1]], nu=2)
    straight_ended = np.linalg.qr(end_curvatures.T, mode="complete").Q[:, 2:]
    return Spline(cubic.knots, 3, cubic.combinations @ straight_ended)


@dataclass(frozen=True)
class Polynomials:
    """By p[k + 1] = ((x - shifts[k]) p[k] - carries[k] p[k - 1]) / scales[k], from p[0] = 1."""

    shifts: np.ndarray
    carries: np.ndarray
    scales: np.ndarray

    @property
    def width(self) -> int:
        return len(self.shifts)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        terms = [np.zeros(len(x)), np.ones(len(x))]
        for shift, carry, scale in zip(self.shifts, self.carries, self.scales, strict=True):
            terms.append(((x - shift) * terms[-1] - carry * terms[-2]) / scale)
        return np.array(terms[2:]).T


def polynomials(x: np.ndarray, weights: np.ndarray | None, degree: Any = 1, raw: Any = False) -> Polynomials:
    """Orthogonal with mean square 1 over the training rows, or with `raw` the plain powers."""
    degree = basis_size(degree, "degree", 1)
    basis = Polynomials(np.zeros(degree), np.zeros(degree), np.ones(degree))
    if raw:
        return basis
    if len(total(lambda values: np.unique(values)[: degree + 1], x, combine=np.union1d)) <= degree:
        raise InputError(f"degree {degree} needs more than {degree} different values")
    before, current = 0 * x, 0 * x + 1
    for k in range(degree):
        basis.shifts[k] = np.average(x * current**2, weights=weights)
        basis.carries[k] = basis.scales[k - 1] if k else 0.0
        following = (x - basis.shifts[k]) * current - basis.carries[k] * before
        basis.scales[k] = np.sqrt(np.average(following**2, weights=weights))
        before, current = current, following / basis.scales[k]
    return basis


def centred(x: np.ndarray, weights: np.ndarray | None) -> Polynomials:
    return Polynomials(np.array([np.average(x, weights=weights)]), np.zeros(1), np.ones(1))


def standardised(x: np.ndarray, weights: np.ndarray | None) -> Polynomials:
    return polynomials(x, weights)
