"""Compiled log-likelihoods of dense rows under normal classes."""

import numpy as np

from minrisk.data.dense_kernels import by_layout
from minrisk.data.turning import AHEAD, copy_to_columns, fetch_row
from minrisk.runtime.compiler import callee, in_place, kernel, scratch, summand
from minrisk.runtime.vector_math import exp

Array = np.ndarray
_CHUNK = 256
_SKEW = 8  # A stride that is a power of two would map every column to one cache set.


@summand
def _four(row: Array) -> tuple[float, float, float, float]:
    return row[0], row[1], row[2], row[3]


def _parabolas_along_rows(
    matrix: Array, start: int, n_rows: int, width: int, normals: Array, totals: Array
) -> None:
    """Four rows share each load of a normal. The last row stands in for any past the end."""
    rows, last = matrix[start : start + n_rows], n_rows - 1
    for i in range(0, n_rows, 4):
        w, x, y, z = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
        for ahead in range(i + AHEAD, i + AHEAD + 4):
            fetch_row(rows, ahead, width)
        for k in range(len(totals)):
            a = b = c = d = 0.0
            for j in range(width):
                mean, fall = normals[0, k, j], normals[1, k, j]
                a += fall * (w[j] - mean) * (w[j] - mean)
                b += fall * (x[j] - mean) * (x[j] - mean)
                c += fall * (y[j] - mean) * (y[j] - mean)
                d += fall * (z[j] - mean) * (z[j] - mean)
            totals[k, i] -= a
            totals[k, i + 1] -= b
            totals[k, i + 2] -= c
            totals[k, i + 3] -= d


def _without_rows(columns: Array, start: int, n_rows: int, width: int, normals: Array, totals: Array) -> None:
    """Lets the kernel compile for separate columns, for which it never comes here."""


_along_rows = by_layout(_parabolas_along_rows, _without_rows)


@in_place
def _parabolas_along_columns(columns: Array, normals: Array, totals: Array) -> None:
    """Four columns share each load and store of the totals."""
    for j in range(0, len(columns), 4):
        x = columns[j:]
        for k in range(len(totals)):
            (m0, m1, m2, m3), (f0, f1, f2, f3) = _four(normals[0, k, j:]), _four(normals[1, k, j:])
            total = totals[k]
            for i in range(len(total) - _SKEW):
                a, b, c, d = x[0, i] - m0, x[1, i] - m1, x[2, i] - m2, x[3, i] - m3
                total[i] -= f0 * a * a + f1 * b * b + f2 * c * c + f3 * d * d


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
            mean, fall, peak, total = normals[0, k, j], normals[1, k, j], normals[2, k, j], totals[k]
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
def add_normal_scores(
    dense: Array, start: int, along_rows: bool, normals: Array, out: Array, n_missing: Array
) -> None:
    """out[k, i] += the sum of peak - fall * (x - mean)^2 over the row's observed columns.

    along_rows: whether `dense` is a matrix of rows that are long enough to fill the vector registers.
    normals: (mean, fall, peak) by classes by columns, with zeros up to a multiple of 4 columns.
    """
    chunk, columns, totals = _buffers(normals.shape[2], len(out))
    zeros, ones, has_gaps = scratch(len(n_missing), 0.0), scratch(chunk, 1.0), False
    peaks = normals[2].sum(axis=1)
    for low in range(0, out.shape[1], chunk):
        n_rows = min(chunk, out.shape[1] - low)
        if not has_gaps:  # Chunks tend to be like the last.
            for k in range(len(totals)):
                totals[k] = peaks[k]
            if along_rows:
                _along_rows(dense, start + low, n_rows, len(n_missing), normals, totals)
            else:
                copy_to_columns(dense, start + low, zeros, ones[:n_rows], columns)
                _parabolas_along_columns(columns, normals, totals)
            for i in range(n_rows):
                has_gaps |= totals[0, i] != totals[0, i]
            if has_gaps:
                _move(totals, out, low, 0)
        if has_gaps:
            copy_to_columns(dense, start + low, zeros, ones[:n_rows], columns)
            has_gaps = _parabolas_with_gaps(columns, n_rows, normals, totals, n_missing)
        _move(totals, out, low, n_rows)


@kernel
def exponentiate(values: Array, least: float) -> None:
    """In place, with 0 below `least`. Without AVX-512, NumPy's exp takes one number at a time."""
    for i in range(len(values)):
        value = values[i]
        values[i] = exp(max(value, least)) * (value > least)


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
