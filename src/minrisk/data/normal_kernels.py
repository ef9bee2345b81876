"""Compiled log-likelihoods of dense rows under normal classes."""

import numpy as np

from minrisk.data.turning import copy_to_columns
from minrisk.runtime.compiler import callee, in_place, kernel, scratch, summand

Array = np.ndarray
_CHUNK = 256
_SKEW = 8  # A stride that is a power of two would map every column to one cache set.


@in_place
def _parabolas_of_complete_rows(columns: Array, normals: Array, totals: Array) -> None:
    """Four columns share each load and store of the totals."""
    for j in range(0, len(normals), 4):
        x = columns[j:]
        for k in range(len(totals)):
            own, total = normals[j : j + 4, k], totals[k]
            m0, m1, m2, m3 = own[0, 0], own[1, 0], own[2, 0], own[3, 0]
            f0, f1, f2, f3 = own[0, 1], own[1, 1], own[2, 1], own[3, 1]
            peak = own[0, 2] + own[1, 2] + own[2, 2] + own[3, 2]
            for i in range(len(total) - _SKEW):
                a, b, c, d = x[0, i] - m0, x[1, i] - m1, x[2, i] - m2, x[3, i] - m3
                total[i] += peak - f0 * a * a - f1 * b * b - f2 * c * c - f3 * d * d


@in_place
def _parabolas_with_gaps(
    columns: Array, n_rows: int, normals: Array, totals: Array, n_missing: Array
) -> bool:
    """Returns whether there were any."""
    has_gaps = False
    for j in range(len(n_missing)):
        x, n_gaps = columns[j], 0
        for i in range(n_rows):
            n_gaps += x[i] != x[i]
        n_missing[j] += n_gaps
        has_gaps |= n_gaps > 0
        for k in range(len(totals)):
            mean, fall, peak, total = normals[j, k, 0], normals[j, k, 1], normals[j, k, 2], totals[k]
            for i in range(len(total) - _SKEW):
                deviation = x[i] - mean
                total[i] += peak - fall * deviation * deviation if deviation == deviation else 0.0
    return has_gaps


@callee
def _buffers(width: int, n_outputs: int) -> tuple[int, Array, Array]:
    """A number of rows, and room for their columns and their totals."""
    chunk = _CHUNK if width <= 256 else 64
    stride = chunk + _SKEW
    columns = scratch(width * stride, 0.0).reshape(width, stride)
    return chunk, columns, scratch(n_outputs * stride, 0.0).reshape(n_outputs, stride)


@in_place
def _move(totals: Array, out: Array, low: int, n_rows: int) -> None:
    for k in range(len(totals)):
        target = out[k, low:]
        for i in range(n_rows):
            target[i] += totals[k, i]
        for i in range(totals.shape[1]):
            totals[k, i] = 0.0


@kernel
def add_normal_scores(dense: Array, start: int, normals: Array, out: Array, n_missing: Array) -> None:
    """out[k, i] += the sum of peak - fall * (x - mean)^2 over the row's observed columns.

    normals: columns by classes by (mean, fall, peak), with zeros up to a multiple of 4 columns.
    """
    chunk, columns, totals = _buffers(len(normals), len(out))
    zeros, ones, has_gaps = scratch(len(n_missing), 0.0), scratch(chunk, 1.0), False
    for low in range(0, out.shape[1], chunk):
        n_rows = min(chunk, out.shape[1] - low)
        copy_to_columns(dense, start + low, zeros, ones[:n_rows], columns)
        if not has_gaps:  # Chunks tend to be like the last.
            _parabolas_of_complete_rows(columns, normals, totals)
            for i in range(n_rows):
                has_gaps |= totals[0, i] != totals[0, i]
            if has_gaps:
                _move(totals, out, low, 0)
        if has_gaps:
            has_gaps = _parabolas_with_gaps(columns, n_rows, normals, totals, n_missing)
        _move(totals, out, low, n_rows)


@summand
def _four(row: Array) -> tuple[float, float, float, float]:
    return row[0], row[1], row[2], row[3]


@summand
def _dot(left: tuple[float, ...], right: tuple[float, ...]) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@kernel
def add_linear_forms(dense: Array, start: int, centres: Array, forms: Array, out: Array) -> None:
    """out[k, i] += forms[k] @ z, where z is the centred row, a 1, and zeros up to a multiple of 4."""
    chunk, columns, totals = _buffers(forms.shape[1], len(out))
    ones, columns[len(centres)] = scratch(chunk, 1.0), 1.0
    for low in range(0, out.shape[1], chunk):
        n_rows = min(chunk, out.shape[1] - low)
        copy_to_columns(dense, start + low, centres, ones[:n_rows], columns)
        for j in range(0, len(columns), 4):
            for k in range(len(out)):
                slopes, z, total = _four(forms[k, j:]), columns[j:], totals[k]
                for i in range(chunk):
                    total[i] += _dot(slopes, (z[0, i], z[1, i], z[2, i], z[3, i]))
        _move(totals, out, low, n_rows)


@kernel
def add_quadratic_forms(dense: Array, start: int, centres: Array, forms: Array, out: Array) -> None:
    """out[k, i] += z' forms[k] z, likewise.

    The forms are upper triangular, which halves the work of a matrix product.
    """
    size = forms.shape[1]
    chunk, columns, totals = _buffers(size, len(out))
    ones = scratch(chunk, 1.0)
    columns[len(centres)] = 1.0
    for low in range(0, out.shape[1], chunk):
        n_rows = min(chunk, out.shape[1] - low)
        copy_to_columns(dense, start + low, centres, ones[:n_rows], columns)
        for j in range(0, size, 4):
            for m in range(j, size, 4):
                left, right = columns[j:], columns[m:]
                for k in range(len(out)):
                    tile, total = forms[k, j:, m:], totals[k]
                    a, b, c, d = _four(tile[0]), _four(tile[1]), _four(tile[2]), _four(tile[3])
                    for i in range(chunk):
                        z = (right[0, i], right[1, i], right[2, i], right[3, i])
                        total[i] += (
                            left[0, i] * _dot(a, z)
                            + left[1, i] * _dot(b, z)
                            + left[2, i] * _dot(c, z)
                            + left[3, i] * _dot(d, z)
                        )
        _move(totals, out, low, n_rows)
