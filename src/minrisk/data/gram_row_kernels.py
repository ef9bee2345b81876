"""A compiled pass for a few rows of X' diag(weights) X. BLAS would wait for memory while it repacked X."""

import numpy as np

from minrisk.runtime.compiler import kernel, scratch
from minrisk.runtime.memory import prefetch
from minrisk.runtime.outer_tiles import HEIGHT, WIDTH, add_outer_tile

Array = np.ndarray
_CHUNK = 24


@kernel
def products_with_chosen(matrix: Array, chosen: Array, centres: Array, weights: Array) -> Array:
    """Weighted sums of each chosen column less its centre, times 1 and then times every column as it stands.

    `matrix` has at least WIDTH columns. Memory is asked, a little at each tile, for its next chunk of rows.
    """
    width, height = matrix.shape[1], -(-len(chosen) // HEIGHT) * HEIGHT
    n_strips, chunk_bytes = -(-width // WIDTH), _CHUNK * matrix.strides[0]
    left = scratch(_CHUNK * height, 0.0).reshape(_CHUNK, height)
    sums = scratch(n_strips * height * WIDTH, 0.0).reshape(n_strips, height, WIDTH)
    out = np.zeros((len(chosen), 1 + width))
    lines_per_tile = chunk_bytes * HEIGHT // (64 * n_strips * height) + 1
    for low in range(0, len(weights), _CHUNK):
        rows, n_rows = matrix[low:], min(_CHUNK, len(weights) - low)
        for i in range(n_rows):
            for k, j in enumerate(chosen):
                left[i, k] = weights[low + i] * (rows[i, j] - centres[k])
                out[k, 0] += left[i, k]
        ahead = rows.ctypes.data + np.uintp(chunk_bytes)
        for strip in range(n_strips):
            column = min(strip * WIDTH, width - WIDTH)  # The last strip overlaps the one before.
            for first in range(0, height, HEIGHT):
                for _ in range(lines_per_tile):
                    prefetch(ahead)
                    ahead += np.uintp(64)
                add_outer_tile(left, rows, sums[strip], first, column, n_rows)
    for strip in range(n_strips):
        for k in range(len(chosen)):
            for j in range(WIDTH):
                out[k, 1 + min(strip * WIDTH, width - WIDTH) + j] = sums[strip, k, j]
    return out
