"""Compiled passes over a block of rows, for dense, categorical and sparse columns side by side.

An absent kind of column is None, and its code is not compiled.
Arrays named `out` are added to.
"""

from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from minrisk.data import dense_kernels
from minrisk.runtime import vector_math
from minrisk.runtime.compiler import callee, inlined, kernel, scratch, summand

Array = np.ndarray


class Dense(NamedTuple):
    values: Array  # A matrix, or the addresses of separate columns.
    terms: Array
    centres: Array


class Coded(NamedTuple):
    codes: Array  # Columns by rows.
    first_terms: Array


class Sparse(NamedTuple):
    """CSR arrays. Column j is term j + 1."""

    starts: Array
    columns: Array
    values: Array


def row_terms(formula: Any, y: float, eta: float) -> Any:
    return formula.terms(y, eta)


@overload(row_terms, jit_options={"forceinline": True}, strict=False)
def _compile_formula(formula: Any, y: Any, eta: Any) -> Any:
    """The loss's own NumPy formula, with `np` rebound to functions of one number that vectorise."""
    written = formula.instance_class.terms
    rebound = FunctionType(written.__code__, written.__globals__ | {"np": vector_math})
    rebound.__qualname__ = written.__qualname__
    compiled = inlined(rebound)
    return lambda formula, y, eta: compiled(formula, y, eta)


@callee
def _gather(values: Array, positions: Array) -> Array:
    gathered = np.empty(len(positions))
    for j in range(len(positions)):
        gathered[j] = values[positions[j]]
    return gathered


@callee
def _fill_scores(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    start: int,
    ahead: int,
    coef: Array,
    dense_coef: Array,
    offset: Array,
    eta: Array,
) -> None:
    for i in range(len(eta)):
        eta[i] = coef[0] + offset[i] if len(offset) else coef[0]
    if dense is not None:
        dense_kernels.add_scores(dense.values, start, ahead, dense.centres, dense_coef, eta)
    if coded is not None:
        for c in range(len(coded.codes)):
            codes, effects = coded.codes[c, start:], coef[coded.first_terms[c] :]
            for i in range(len(eta)):
                eta[i] += effects[codes[i]]
    if sparse is not None:
        starts, columns, values, slopes = sparse.starts[start:], sparse.columns, sparse.values, coef[1:]
        for i in range(len(eta)):
            total = 0.0
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * slopes[columns[k]]
            eta[i] += total


@kernel
def scores(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    start: int,
    chunk: int,
    coef: Array,
    offset: Array,
    eta: Array,
) -> None:
    """Fill `eta` with the linear predictors of the rows from `start` on. An empty offset is zero."""
    dense_coef = coef if dense is None else _gather(coef, dense.terms)
    for low in range(0, len(eta), chunk):
        part = slice(low, low + chunk)
        _fill_scores(dense, coded, sparse, start + low, chunk, coef, dense_coef, offset[part], eta[part])


@callee
def apply_loss(formula: Any, y: Array, weights: Array, eta: Array, curvature: Array) -> tuple[float, float]:
    """Turn `eta` into weighted slopes of the loss. Returns the sums of the loss and of the slopes."""
    total = total_slope = 0.0
    for i in range(len(eta)):
        value, slope, bend = row_terms(formula, y[i], eta[i])
        weight = weights[i]
        total += weight * value
        total_slope += weight * slope
        eta[i] = weight * slope
        curvature[i] = bend
    return total, total_slope


@kernel
def loss_and_gradient(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    runs: Array,
    chunk: int,
    formula: Any,
    coef: Array,
    y: Array,
    weights: Array,
    offset: Array,
    curvature: Array,
    out: Array,
) -> float:
    """The loss summed over runs of rows, and its gradient in `out`, reading each chunk from memory once.

    Empty weights are ones, and an empty offset is zero. Fills `curvature` unless it is empty.
    """
    dense_coef = coef if dense is None else _gather(coef, dense.terms)
    dense_out = scratch(0 if dense is None else len(dense.terms), 0.0)
    buffer, unwanted, ones = scratch(chunk, 0.0), scratch(chunk, 0.0), scratch(chunk, 1.0)
    total = 0.0
    for run in range(len(runs)):
        for first in range(runs[run, 0], runs[run, 1], chunk):
            part, eta = slice(first, first + chunk), buffer[: min(chunk, runs[run, 1] - first)]
            is_last = first + chunk >= runs[run, 1] and run + 1 < len(runs)
            ahead = runs[run + 1, 0] - first if is_last else len(eta)
            _fill_scores(dense, coded, sparse, first, ahead, coef, dense_coef, offset[part], eta)
            value, slope = apply_loss(
                formula,
                y[part],
                weights[part] if len(weights) else ones,
                eta,
                curvature[part] if len(curvature) else unwanted,
            )
            total += value
            out[0] += slope
            if dense is not None:
                dense_kernels.add_products(dense.values, first, ahead, dense.centres, eta, dense_out)
            _add_indexed_products(coded, sparse, first, eta, out)
    if dense is not None:
        for j in range(len(dense.terms)):
            out[dense.terms[j]] += dense_out[j]
    return total


@callee
def _add_indexed_products(
    coded: Coded | None, sparse: Sparse | None, start: int, per_row: Array, out: Array
) -> None:
    if coded is not None:
        for c in range(len(coded.codes)):
            codes, sums = coded.codes[c, start:], out[coded.first_terms[c] :]
            for i in range(len(per_row)):
                sums[codes[i]] += per_row[i]
    if sparse is not None:
        starts, columns, values, sums = sparse.starts[start:], sparse.columns, sparse.values, out[1:]
        for i in range(len(per_row)):
            factor = per_row[i]
            for k in range(starts[i], starts[i + 1]):
                sums[columns[k]] += values[k] * factor


@kernel
def transposed_products(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    start: int,
    chunk: int,
    per_row: Array,
    out: Array,
) -> None:
    """out += X' @ per_row, over the rows from `start` on."""
    out[0] += per_row.sum()
    if dense is not None:
        dense_out = scratch(len(dense.terms), 0.0)
        for low in range(0, len(per_row), chunk):
            part = per_row[low : low + chunk]
            dense_kernels.add_products(dense.values, start + low, chunk, dense.centres, part, dense_out)
        for j in range(len(dense.terms)):
            out[dense.terms[j]] += dense_out[j]
    _add_indexed_products(coded, sparse, start, per_row, out)


@kernel
def kernel_product(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    chunk: int,
    scales: Array,
    per_row: Array,
    eta: Array,
) -> None:
    """Fill `eta` with X diag(scales) X' per_row."""
    coef = np.zeros(len(scales))
    transposed_products(dense, coded, sparse, 0, chunk, per_row, coef)
    for j in range(len(coef)):
        coef[j] *= scales[j]
    scores(dense, coded, sparse, 0, chunk, coef, eta[:0], eta)


@kernel
def dense_moments(dense: Dense, start: int, stop: int, chunk: int, weights: Array, out: Array) -> None:
    """Weighted sums of each centred column and of its square. Empty weights are ones."""
    ones = scratch(chunk, 1.0)
    for low in range(start, stop, chunk):
        high = min(low + chunk, stop)
        part = weights[low:high] if len(weights) else ones[: high - low]
        dense_kernels.add_moments(dense.values, low, dense.centres, part, out)


@kernel
def sparse_moments(sparse: Sparse, start: int, stop: int, weights: Array, out: Array) -> None:
    """As for dense columns, uncentred; `out` is columns by the two sums, which share a cache line."""
    starts, columns, values = sparse
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for k in range(starts[i], starts[i + 1]):
            out[columns[k], 0] += weight * values[k]
            out[columns[k], 1] += weight * values[k] * values[k]


@summand
def _add_few_scores(sparse: Sparse, row: int, slopes: Array, out: Array) -> None:
    """A loop over few outputs is too short to pay for itself, so four sums at a time stay in registers."""
    starts, columns, values = sparse
    for first in range(0, len(out) - 3, 4):
        a = b = c = d = 0.0
        for k in range(starts[row], starts[row + 1]):
            column, value = columns[k], values[k]
            a += value * slopes[column, np.uintp(first)]
            b += value * slopes[column, np.uintp(first + 1)]
            c += value * slopes[column, np.uintp(first + 2)]
            d += value * slopes[column, np.uintp(first + 3)]
        for m, total in enumerate((a, b, c, d)):
            out[first + m] += total
    for m in range(len(out) // 4 * 4, len(out)):
        a = 0.0
        for k in range(starts[row], starts[row + 1]):
            a += values[k] * slopes[columns[k], np.uintp(m)]
        out[m] += a


@kernel
def add_indexed_scores(
    coded: Coded | None, sparse: Sparse | None, start: int, coef: Array, out: Array
) -> None:
    """out += X @ coef over the categorical and sparse columns, for a coefficient matrix."""
    if coded is not None:
        for c in range(len(coded.codes)):
            codes, effects = coded.codes[c, start:], coef[coded.first_terms[c] :]
            for i in range(len(out)):
                for m in range(out.shape[1]):
                    out[i, m] += effects[codes[i], m]
    if sparse is not None:
        starts, columns, values, slopes = sparse.starts[start:], sparse.columns, sparse.values, coef[1:]
        for i in range(len(out)):
            if out.shape[1] <= 12:
                _add_few_scores(sparse, start + i, slopes, out[i])
                continue
            for k in range(starts[i], starts[i + 1]):
                column, value = columns[k], values[k]
                for m in range(out.shape[1]):
                    out[i, m] += value * slopes[column, m]


@kernel
def add_indexed_products(
    coded: Coded | None, sparse: Sparse | None, start: int, per_row: Array, out: Array
) -> None:
    """out += X' @ per_row over the categorical and sparse columns, for a matrix of per-row values."""
    if coded is not None:
        for c in range(len(coded.codes)):
            codes, sums = coded.codes[c, start:], out[coded.first_terms[c] :]
            for i in range(len(per_row)):
                code = codes[i]
                for m in range(out.shape[1]):
                    sums[code, m] += per_row[i, m]
    if sparse is not None:
        starts, columns, values, sums = sparse.starts[start:], sparse.columns, sparse.values, out[1:]
        for i in range(len(per_row)):
            for k in range(starts[i], starts[i + 1]):
                column, value = columns[k], values[k]
                for m in range(out.shape[1]):
                    sums[column, m] += value * per_row[i, m]
