"""Compiled passes over the rows of a `Patch`. Arrays named `out` are added to."""

import numpy as np

from minrisk.runtime.compiler import inlined, kernel

Array = np.ndarray


@inlined
def _add_locals(out: Array, at: np.uintp, factor: float, u: float, v: float) -> None:
    out[at] += factor
    out[at + np.uintp(1)] += factor * u
    out[at + np.uintp(2)] += factor * v
    out[at + np.uintp(3)] += factor * (u * v)


@kernel
def add_values(cells: Array, places: Array, pieces: Array, out: Array) -> None:
    """`pieces` are one function's, cells by 4."""
    for i in range(len(out)):
        cell, u, v = cells[i], places[i, 0], places[i, 1]
        out[i] += pieces[cell, 0] + u * pieces[cell, 1] + v * (pieces[cell, 2] + u * pieces[cell, 3])


@kernel
def add_sums(cells: Array, places: Array, per_row: Array, out: Array) -> None:
    """Of 1, u, v and uv times `per_row`. `out` is cells by 4, flat."""
    for i in range(len(cells)):
        _add_locals(out, np.uintp(cells[i]) * np.uintp(4), per_row[i], places[i, 0], places[i, 1])


@kernel
def add_sums_by_level(cells: Array, places: Array, codes: Array, per_row: Array, out: Array) -> None:
    """The same, in a row of `out` for each level."""
    flat, width = out.reshape(-1), np.uintp(out.shape[1])
    for i in range(len(cells)):
        at = np.uintp(codes[i]) * width + np.uintp(cells[i]) * np.uintp(4)
        _add_locals(flat, at, per_row[i], places[i, 0], places[i, 1])


@kernel
def add_crossed(
    cells: Array, places: Array, other_cells: Array, other_places: Array, weights: Array, out: Array
) -> None:
    """`out` is cells by other cells by 4 by 4."""
    flat, width, four = out.reshape(-1), np.uintp(out.shape[1]), np.uintp(4)
    for i in range(len(cells)):
        at = (np.uintp(cells[i]) * width + np.uintp(other_cells[i])) * four * four
        weight, u, v = weights[i], other_places[i, 0], other_places[i, 1]
        first, second = weight * places[i, 0], places[i, 1]
        _add_locals(flat, at, weight, u, v)
        _add_locals(flat, at + four, first, u, v)
        _add_locals(flat, at + four + four, weight * second, u, v)
        _add_locals(flat, at + four + four + four, first * second, u, v)


@kernel
def add_sums_by_column(cells: Array, places: Array, matrix: Array, out: Array) -> None:
    """The sums for each column of a matrix. `out` is cells by columns by 4."""
    flat, width = out.reshape(-1), np.uintp(4 * matrix.shape[1])
    for i in range(len(cells)):
        at, u, v = np.uintp(cells[i]) * width, places[i, 0], places[i, 1]
        for j in range(matrix.shape[1]):
            _add_locals(flat, at + np.uintp(4 * j), matrix[i, j], u, v)
