"""Sums of RBF kernels in single precision, a tile at a time, without returning to Python between tiles."""

import numpy as np

from minrisk.runtime.compiler import kernel
from minrisk.runtime.vector_math import exp_single

Array = np.ndarray
_HEIGHT, _WIDTH = 128, 256


@kernel
def add_rbf_sums(left: Array, right: Array, coef: Array, out: Array) -> None:
    """out += exp(left @ right) @ coef."""
    buffer = np.empty(_HEIGHT * _WIDTH, dtype=np.float32)
    for first in range(0, len(coef), _WIDTH):
        factors = coef[first : first + _WIDTH]
        columns = np.ascontiguousarray(right[:, first : first + _WIDTH])
        for top in range(0, len(left), _HEIGHT):
            rows = left[top : top + _HEIGHT]
            tile = buffer[: len(rows) * len(factors)].reshape(len(rows), len(factors))
            np.dot(rows, columns, tile)
            for i in range(len(rows)):
                exponents, total = tile[i], np.float32(0)
                for k in range(len(factors)):
                    total += exp_single(exponents[k]) * factors[k]
                out[top + i] += total
