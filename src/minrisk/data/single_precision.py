"""A lighter copy of a table, for solvers that read it hundreds of times."""

from dataclasses import replace

import numpy as np

from minrisk.data.design import Design, make_design
from minrisk.data.moments import Moments
from minrisk.runtime.threads import parallel_map, split_evenly


def in_single_precision(design: Design) -> Design:
    """With a centred float32 copy of a large dense matrix, which halves what each pass reads.

    Rounding moves an objective's minimum by about 1e-14 of it. Sums stay in float64.
    """
    storage, spreads = design.storage, np.sqrt(design.mean_squares[design.storage.dense_terms])
    if storage.is_small or not storage.by_row or getattr(storage.dense, "itemsize", 0) != 8:
        return design
    stride = max(design.n_rows // 200, 2)
    typical = np.minimum(*(storage.dense_values(slice(k, None, stride)).std(axis=0) for k in (0, 1)))
    if np.any((typical < 0.1 * spreads) | (spreads > 1e30) | ((spreads > 0) & (spreads < 1e-30))):
        return design  # An outlier has dragged a centre so far off that the other rows would lose digits.
    copy = np.empty((design.n_rows, len(spreads)), dtype=np.float32)
    parallel_map(
        lambda rows: np.subtract(
            storage.dense_values(rows), storage.centres, out=copy[rows], casting="same_kind"
        ),
        split_evenly(design.n_rows, 4),
    )
    moments = Moments(design.moments.mean - storage.term_centres(), design.moments.variance)
    rounded = replace(storage, dense=copy, centres=np.zeros(len(spreads)))
    return make_design(rounded, moments, design.y, design.weights, design.offset)
