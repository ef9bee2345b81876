"""Sums of RBF kernels, a tile at a time, without returning to Python between tiles."""

from typing import Any

import numpy as np
from numba.extending import overload

from minrisk.runtime.compiler import kernel
from minrisk.runtime.vector_math import exp, exp_single

Array = np.ndarray
_HEIGHT, _WIDTH = 128, 256


def _exp(x: Any) -> Any:
    raise TypeError("Only kernels can call this.")


@overload(_exp, jit_options={"forceinline": True}, strict=False)
def _exp_in_own_precision(x: Any) -> Any:
    chosen = exp_single if x.bitwidth == 32 else exp
    return lambda x: chosen(x)


@kernel
def add_rbf_sums(left: Array, right: Array, coef: Array, out: Array) -> None:
    """out += exp(left @ right) @ coef."""
    buffer = np.empty(_HEIGHT * _WIDTH, dtype=left.dtype)
    for first in range(0, len(coef), _WIDTH):
        factors = coef[first : first + _WIDTH]
        columns = np.ascontiguousarray(right[:, first : first + _WIDTH])
        for top in range(0, len(left), _HEIGHT):
            rows = left[top : top + _HEIGHT]
            tile = buffer[: len(rows) * len(factors)].reshape(len(rows), len(factors))
            np.dot(rows, columns, tile)
            for i in range(len(rows)):
                exponents, total = tile[i], left.dtype.type(0)
                for k in range(len(factors)):
                    total += _exp(exponents[k]) * factors[k]
                out[top + i] += total
