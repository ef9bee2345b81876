"""Taylor polynomials of a user's function.

Differences lose every digit by the tenth derivative. So the coefficients come from a series that fits the
function over a wide radius: Fourier's on a complex circle or, failing that, Chebyshev's on an interval.
Each coefficient is taken from the radius that bounds its error best.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from numpy.polynomial.polynomial import polyval

from minrisk.errors import InputError, notify
from minrisk.objective.derivatives import Probe, gradient, hessian

Array = np.ndarray

_MOST_ORDER, _MOST_GROWTHS = 100, 64
_TOLERANCE = 1e-6  # The relative error of a coefficient that earns a warning.


@dataclass(frozen=True, eq=False)
class TaylorPolynomial:
    """Call it to evaluate it. It indexes and converts like `coef`.

    About a number, `coef[k]` multiplies `(t - centre)**k`. About an array, `coef` holds the value, the
    gradient and the Hessian, and the polynomial is `value + gradient . d + d . Hessian . d / 2`.
    """

    coef: Any
    centre: Any

    def __call__(self, points: Any) -> Any:
        """The value at a point, or at each of several along the leading axes."""
        points, shape = np.asarray(points, float), np.shape(self.centre)
        if not shape:
            return polyval(points - self.centre, self.coef)
        if points.shape[-len(shape) :] != shape:
            raise InputError(f"A point must have the shape of x, {shape}; got shape {points.shape}.")
        moves = (points - self.centre).reshape(*points.shape[: -len(shape)], self.centre.size)
        total = np.full(moves.shape[:-1], self.coef[0])
        if len(self) > 1:
            total += moves @ self.coef[1].ravel()
        if len(self) > 2:
            total += (moves @ self.coef[2].reshape(self.centre.size, -1) * moves).sum(axis=-1) / 2
        return total[()]

    def __len__(self) -> int:
        return len(self.coef)

    def __getitem__(self, index: Any) -> Any:
        return self.coef[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if np.ndim(self.centre):
            raise InputError("About an array x, the terms differ in shape. Take them from `coef`.")
        return np.array(self.coef, dtype=dtype, copy=copy)


class _Series(NamedTuple):
    coef: Array
    error: Array
    misfit: float = np.inf  # Beside the function's size.
    rounding: float = 0.0  # The misfit that rounding would explain.

    def improved_by(self, other: "_Series") -> "_Series":
        agrees = np.abs(other.coef - self.coef) <= 10 * (self.error + other.error)
        better = (other.error < self.error) & agrees
        coef, error = np.where(better, other[:2], self[:2])
        return _Series(coef, error, min(self.misfit, other.misfit))


def _series(probe: Probe, radius: float, values: Array, noise: float, terms: Array, gain: Any) -> _Series:
    """From terms in (t - x) / radius, whose errors are `gain` times the noise in the fitted series."""
    size = max(np.abs(values).max(), np.finfo(float).tiny)
    rounding = probe.eps * (size + abs(probe.x[0]) / radius * np.abs(values - probe.value).max())
    if not np.isfinite(noise + rounding):
        return _Series(np.zeros(len(terms)), np.full(len(terms), np.inf))
    powers = radius ** np.arange(len(terms))
    error = gain * max(noise, rounding / 4) / powers
    return _Series(terms / powers, np.where(np.isinf(powers), np.inf, error), noise / size, rounding / size)


def _on_circle(probe: Probe, n_terms: int, radius: float) -> _Series:
    n_points = max(128, 4 * n_terms)
    try:
        with warnings.catch_warnings(action="ignore"):
            points = probe.x + radius * np.exp(2j * np.pi * np.arange(n_points) / n_points)
            values = np.array([probe.f(complex(point)) for point in points], complex).reshape(n_points)
    except Exception:  # A function for real numbers may refuse complex ones in any way.
        values = np.full(n_points, np.nan)
    terms = scipy.fft.fft(values) / n_points
    # A singularity inside the circle shows as negative powers, which come last. Real values expose the rest.
    checks = np.array([-0.7, -0.3, 0, 0.2, 0.6])
    mismatch = polyval(checks, terms.real) - probe(probe.x + radius * checks[:, None])[:, 0]
    noise = np.abs(np.append(terms[-n_points // 4 :], mismatch / 4)).max()
    return _series(probe, radius, values, noise, terms.real[:n_terms], gain=4)


def _on_interval(probe: Probe, n_terms: int, radius: float) -> _Series:
    n_points = 2 * max(64, n_terms) + 1  # Odd, so that x is among them.
    values = probe(probe.x + radius * np.polynomial.chebyshev.chebpts1(n_points)[::-1, None])[:, 0]
    terms = scipy.fft.dct(values) / n_points
    terms[0] /= 2
    noise = np.maximum(np.abs(terms[-n_points // 4 :]).max(), probe.eps * np.abs(values).max() / 4)
    n_kept = np.flatnonzero(np.abs(terms) > 2 * noise).max(initial=0) + 1
    # Row j holds the powers of the j-th Chebyshev polynomial. They grow so fast that noise must be cut off.
    powers = np.eye(n_points + 2, n_terms)
    for j in range(2, len(powers)):
        powers[j] = np.append(0, 2 * powers[j - 1, :-1]) - powers[j - 2]
    last_rows = np.maximum(n_kept + 1, np.arange(n_terms) + 2)
    gain = np.abs(powers).cumsum(axis=0)[last_rows, np.arange(n_terms)]
    return _series(probe, radius, values, noise, terms[:n_kept] @ powers[:n_kept], gain)


def _best_over_radii(fit: Callable[[float], _Series], x: float) -> _Series:
    """Shrink the radius until the series fits, then widen it while any coefficient gains."""
    radius, tried = max(abs(x), 1) / 2, {}
    while radius > 1e4 * np.spacing(abs(x) or 1e-6):
        tried[radius] = best = fit(radius)
        if best.misfit <= 4 * best.rounding:
            break
        radius /= 4
    else:
        radius = min(tried, key=lambda each: tried[each].misfit)
        best = tried[radius]
    for _ in range(_MOST_GROWTHS):
        radius *= np.sqrt(2)
        wider = fit(radius)
        if wider.misfit > _TOLERANCE or not (wider.error < 2 * best.error).any():
            break
        best = best.improved_by(wider)
    return best


def _doubtful(series: _Series, x: float) -> Array:
    """Which coefficients lack digits. One that seems to be zero is judged beside its neighbours."""
    degrees = np.arange(len(series.coef))
    known = degrees[np.abs(series.coef) > series.error]
    if not len(known):
        return series.error > 1e-300
    log_sizes = np.interp(degrees, known, np.log(np.abs(series.coef[known])))
    log_sizes -= np.maximum(degrees - known[-1], 0) * np.log(max(abs(x), 1))
    return series.error > _TOLERANCE * np.exp(log_sizes)


def _coefficients(probe: Probe, order: int) -> Array:
    x, n_terms = probe.x[0], order + 3  # Two more, as neighbours for the last.
    series = _best_over_radii(partial(_on_circle, probe, n_terms), x)
    if series.misfit > _TOLERANCE or _doubtful(series, x)[1 : order + 1].any():
        real = _best_over_radii(partial(_on_interval, probe, n_terms), x)
        series = real if series.misfit > _TOLERANCE else real.improved_by(series)
    if series.misfit > _TOLERANCE:
        raise InputError(f"f has no Taylor series at x = {x:g}: it is not smooth and finite on both sides.")
    coef = np.where(np.abs(series.coef) > series.error, series.coef, 0.0)[: order + 1]
    if len(doubtful := np.flatnonzero(_doubtful(series, x)[1 : order + 1]) + 1):
        k = doubtful[0]
        notify(
            f"The Taylor coefficients from degree {k} on are uncertain: that one is {coef[k]:.6g} "
            f"± {series.error[k]:.1g}. A smooth f that accepts complex numbers, as NumPy's functions do, "
            "gives more digits."
        )
    coef[0] = probe.value[0]
    return coef


@np.errstate(all="ignore")
def taylor(f: Callable[..., Any], x: Any, order: int) -> TaylorPolynomial:
    """The Taylor polynomial of f about x. It warns if a coefficient may have fewer than six right digits.

    About an array x, the order is at most 2.
    """
    if not isinstance(order, Integral) or not 0 <= order <= _MOST_ORDER:
        raise InputError(f"order must be a whole number from 0 to {_MOST_ORDER}; got {order!r}.")
    probe = Probe(f, x, is_scalar=True)
    centre = probe.x.reshape(probe.x_shape)[()]
    if not probe.x_shape:
        return TaylorPolynomial(_coefficients(probe, order) if order else probe.value, centre)
    if order > 2:
        raise InputError(f"About an array x, order must be 0, 1 or 2; got {order}. A number x allows more.")
    derivatives = (derivative(f, centre) for derivative in (gradient, hessian)[:order])
    return TaylorPolynomial((probe.value[0], *derivatives), centre)
