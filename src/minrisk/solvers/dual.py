"""Coordinate ascent on the dual, for a cornered loss with ridge on a wide or sparse table.

Each row has a pull, minus its share times its slope, and the coefficients are X' pulls over the ridge. A free
intercept needs the pulls to sum to zero. It is that condition's multiplier, updated after each epoch.
"""

import numpy as np
import scipy.sparse

from minrisk.data.by_column import compressed_columns
from minrisk.data.kernels import Sparse
from minrisk.errors import InputError
from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.risk import Risk
from minrisk.runtime.compiler import frozen, unsigned
from minrisk.runtime.threads import parallel_map, split_evenly
from minrisk.solvers.dual_kernel import (
    LEAST,
    MOST,
    N_FIELDS,
    NORM,
    PULL,
    SOFTNESS,
    TARGET,
    epochs,
    squared_norms,
)
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution

Array = np.ndarray
_TOL, _MOST_EPOCHS = 1e-6, 2000
_STIFFNESS = 0.05  # Of the intercept, as a share of a typical row's.


def dual_ascent(risk: Risk, slopes: Array | None, settings: Settings) -> Solution:
    """From each row's slope in a nearby problem, if any. A step of the history is a check of the gap."""
    if not risk.shrinks_every_slope:
        raise InputError("The solver 'dual' needs a ridge penalty on every term. 'auto' needs none.")
    design, loss, history = risk.design, risk.loss, settings.history()
    assert isinstance(loss, Cornered)
    sparse, scales, inverse_ridge = _scaled_rows(risk)
    rows, shares = _row_records(risk, loss, sparse), design.row_shares()
    has_intercept, tol = risk.held is None or not risk.held[0], _TOL if settings.tol is None else settings.tol
    stiffness = has_intercept * _STIFFNESS * inverse_ridge * (float(rows[:, NORM].mean()) or 1.0)
    coef = np.zeros(risk.size)
    if slopes is not None:
        rows[:, PULL] = -shares * slopes
        coef[1:] = (inverse_ridge * scales * design.mean_products(-slopes))[1:]
    coef[0] = has_intercept * (0.0 if loss.is_margin else loss.start(design))
    # Under a strong ridge the bounded pulls could otherwise never carry the intercept far enough.
    distance = 1.0 if loss.is_margin else typical_size(rows[:, TARGET] - coef[0])
    stiffness = max(stiffness, has_intercept * distance / (loss.high - loss.low))
    history.record(scales * coef, value := risk.value(scales * coef))
    stream = np.random.default_rng(settings.random_state).integers(2**63, size=1, dtype=np.uint64)
    active, margin, optimism, gap = np.arange(design.n_rows, dtype=np.uint32), np.inf, 0.8, np.inf
    lower = 0.0 if slopes is None else value / 2  # Only a guess, which times the checks.
    visits = max(settings.max_iter or 0, _MOST_EPOCHS) * max(design.n_rows, 10_000)
    while True:
        # Dropped rows may be wrong by now, so a large gain calls for a check, unless the end is near.
        gain = 0.002 * min(gap, history[0])
        due = np.inf if settings.watch else gain * (gain > 10 * tol * value)
        enough = (due / optimism, tol * lower / optimism, tol / optimism)
        n_visits, met, margin = epochs(
            sparse, rows, active, inverse_ridge, stiffness, margin, enough, stream, coef
        )
        visits -= n_visits
        scores = design.products(own := scales * coef, design.offset)
        value, residuals = design.mean_of(loss.value(design.y, scores)), scores - design.y
        pulls, penalty = rows[:, PULL].copy(), risk.penalty(own)
        gap = value + pulls.dot(residuals + 0.5 * rows[:, SOFTNESS] * pulls)
        gap += has_intercept * abs(pulls.sum()) * (1.0 if loss.is_margin else typical_size(residuals))
        history.record(own, value := value + penalty)
        if (
            (converged := gap <= tol * (value - gap))
            or visits <= 0
            or history.is_over(settings.max_iter or _MOST_EPOCHS)
        ):
            return Solution(own, value, max(gap, 0.0), converged, history, None, -pulls / shares)
        lower = max(value - gap, 0.0)
        shortfalls = -residuals - rows[:, SOFTNESS] * pulls
        is_pressed = pulls == np.where(shortfalls > 0, rows[:, MOST], rows[:, LEAST])
        active = np.flatnonzero(~is_pressed | (np.abs(shortfalls) <= margin)).astype(np.uint32)
        optimism = float(np.clip(1.2 * gap / (met or gap), 0.5, 3.0))


def _scaled_rows(risk: Risk) -> tuple[Sparse, Array, float]:
    """The slopes' terms as CSR, scaled so that one ridge serves all; the scales; and 1 / that ridge.

    A dense table's rows are full, and name no columns.
    """
    storage, ridge = risk.design.storage.flattened(), risk.ridge
    assert ridge is not None
    is_used = ridge > 0 if risk.held is None else (ridge > 0) & ~risk.held
    largest = float(ridge.max())
    scales = np.sqrt(np.divide(largest, ridge, out=np.zeros(risk.size), where=is_used))
    matrix, scales[0] = storage.sparse, 1.0
    if storage.is_all_dense:
        values = (storage.dense_values(slice(None)) - storage.centres) * scales[1:]
        starts, no_columns = np.arange(0, values.size + 1, risk.size - 1), np.empty(0, dtype=np.int32)
        return Sparse(unsigned(starts), unsigned(no_columns), frozen(values.ravel())), scales, 1 / largest
    if storage.dense is not None or storage.codes is not None:
        matrix = scipy.sparse.csr_array(compressed_columns(storage)[:, 1:])
    is_as_stored = np.all((scales == 1) | (risk.design.mean_squares == 0))
    values = matrix.data if is_as_stored else matrix.data * scales[1:][matrix.indices]
    return Sparse(unsigned(matrix.indptr), unsigned(matrix.indices), frozen(values)), scales, 1 / largest


def _row_records(risk: Risk, loss: Cornered, sparse: Sparse) -> Array:
    design = risk.design
    rows, shares, (low, high) = (
        np.empty((design.n_rows, N_FIELDS)),
        design.row_shares(),
        loss.slope_range(design.y),
    )
    rows[:, PULL], rows[:, LEAST], rows[:, MOST] = 0.0, -shares * high, -shares * low
    rows[:, SOFTNESS] = loss.width / shares
    rows[:, TARGET] = design.y if design.offset is None else design.y - design.offset
    norms = np.empty(design.n_rows)
    parallel_map(lambda part: squared_norms(sparse, part.start, norms[part]), split_evenly(design.n_rows, 2))
    rows[:, NORM] = norms
    return rows
