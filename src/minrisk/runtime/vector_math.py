"""Stand-ins for NumPy's functions inside kernels. Numba's own exp and log stop loops from vectorising."""

import math
from typing import Any

import numpy as np

from minrisk.runtime.compiler import inlined, summand

_LN2_HIGH = float(np.float32(math.log(2)))  # Few bits, so that its product with an exponent is exact.
_LN2_LOW = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_SINGLE_ROUNDER = np.float32(1.5 * 2**23)
_POWER_SERIES: Any = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inlined
def minimum(x: float, bound: float) -> float:
    return bound if x > bound else x


@inlined
def maximum(x: float, bound: float) -> float:
    return bound if x < bound else x


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def exp(x: float) -> float:
    """2^k * exp(r) with |r| <= log(2) / 2. Results below 1e-307 are not flushed to zero."""
    inside = minimum(maximum(x, -708.0), 709.0)
    shifted = inside * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    power_of_two = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    result = _polynomial(_EXP_SERIES, inside - k * _LN2_HIGH - k * _LN2_LOW) * power_of_two
    return np.inf if x > 709.0 else result


@inlined
def exp_single(x: Any) -> Any:
    """The same in float32, for x up to 0."""
    twos = maximum(x * np.float32(1 / math.log(2)), np.float32(-100))
    shifted = twos + _SINGLE_ROUNDER
    power_of_two = np.int32((np.float32(shifted).view(np.int32) + 127) << 23).view(np.float32)
    return _polynomial(_POWER_SERIES, twos - (shifted - _SINGLE_ROUNDER)) * power_of_two


@inlined
def log(x: float) -> float:
    """k * log(2) + 2 atanh((m - 1) / (m + 1)) with m near 1, for positive, normal x."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (k << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return np.int32(k) * math.log(2) + s * _polynomial(_ATANH_SERIES, s * s) + (x - x)  # Keeps NaN.


@inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@summand
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Without BLAS, which costs more to call than a short sum."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
