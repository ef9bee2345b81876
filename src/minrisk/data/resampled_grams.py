"""A design's cross-products under many resamples, without a copy of the rows for each."""

import numpy as np

from minrisk.data.design import Design
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum, split_evenly

Array = np.ndarray
_BLOCK_ENTRIES = 2**23
# From this many rows on, patterns over one more round are shared by enough rows to save work.
_ROWS_FOR_ANOTHER_ROUND = (300, 2_500, 15_000, 120_000)


def resampled_grams(design: Design, target: Array, weights: Array | None, counts: Array) -> Array:
    """For each row of `counts`, the sum of count * weight * z z', with z the terms and then the target."""
    return (_by_pairs if design.storage.is_small else _by_patterns)(design, target, weights, counts)


def _fill(design: Design, target: Array, weights: Array | None, rows: slice, out: Array) -> None:
    """Rows by terms and target, times the root of their weight."""
    out[:, : design.n_terms], out[:, design.n_terms] = design.storage.expand(rows).T, target[rows]
    if weights is not None:
        out *= np.sqrt(weights[rows, None])


def _by_pairs(design: Design, target: Array, weights: Array | None, counts: Array) -> Array:
    """The counts times the products of each pair of columns is one matrix product."""
    width = design.n_terms + 1
    upper, columns = np.triu_indices(width), np.empty((width, design.n_rows))
    _fill(design, target, weights, slice(None), columns.T)
    starts, size = np.searchsorted(upper[0], np.arange(width + 1)), max(2**18 // len(upper[0]), 64)

    def block(rows: slice) -> Array:
        total, products = np.zeros((len(upper[0]), len(counts))), np.empty((len(upper[0]), size))
        for part in chunks(rows, size):
            own = products[:, : part.stop - part.start]
            for j in range(width):
                np.multiply(columns[j:, part], columns[j, part], out=own[starts[j] : starts[j + 1]])
            total += own @ counts[:, part].astype(np.float64).T
        return total

    sums = parallel_sum(block, split_evenly(design.n_rows, 2 if design.n_rows > 2 * size else 1))
    pair = np.empty((width, width), dtype=np.intp)
    pair[upper] = pair[upper[::-1]] = np.arange(len(sums))
    return sums.T.take(pair, axis=1)


def _by_patterns(design: Design, target: Array, weights: Array | None, counts: Array) -> Array:
    from minrisk.data.pattern_kernels import TILE, add_counted_grams

    width = design.n_terms + 1
    padded = -(-width // TILE) * TILE
    blocks = split_evenly(design.n_rows, -(-design.n_rows // max(_BLOCK_ENTRIES // padded, 8192)))
    most_rows = max(block.stop - block.start for block in blocks)
    memory = np.zeros(most_rows * padded + 8)
    memory = memory[-memory.ctypes.data // 8 % 8 :]  # Each row starts on a cache line.
    together = 1 + int(np.searchsorted(_ROWS_FOR_ANOTHER_ROUND, most_rows, side="right"))
    grams = np.zeros((len(counts), width, width))

    def add(block: slice) -> None:
        low = block.start
        table = memory[: (block.stop - low) * padded].reshape(-1, padded)
        parallel_map(
            lambda rows: _fill(design, target, weights, rows, table[rows.start - low : rows.stop - low]),
            chunks(block, max(2**16 // padded, 256)),
        )
        parallel_map(
            lambda rounds: add_counted_grams(table, counts[rounds], low, grams[rounds]),
            chunks(slice(0, len(counts)), together),
        )

    for block in blocks:
        add(block)
    return grams
