"""A Cholesky factor R'R of the Gram matrix's active terms, kept up to date as terms come and go."""

from typing import NamedTuple

import numpy as np

from minrisk.runtime.compiler import callee

Array = np.ndarray


class ActiveFactor(NamedTuple):
    """members: the terms, in the factor's order. place: each term's position there, or -1.

    ridges: what was added to each member's diagonal. length: how many members, as an array of one.
    """

    upper: Array
    members: Array
    place: Array
    ridges: Array
    length: Array

    @classmethod
    def empty(cls, capacity: int) -> "ActiveFactor":
        upper, members = np.empty((capacity, capacity)), np.empty(capacity, dtype=np.intp)
        return cls(upper, members, np.full(capacity, -1), np.empty(capacity), np.zeros(1, dtype=np.intp))


@callee
def _solve_transposed(upper: Array, vector: Array) -> None:
    size = len(vector)
    for i in range(size):
        value = vector[i] = vector[i] / upper[i, i]
        row, rest = upper[i, i + 1 : size], vector[i + 1 :]
        for m in range(len(rest)):
            rest[m] -= value * row[m]


@callee
def solve(factor: ActiveFactor, vector: Array) -> None:
    """In place, for a vector over the members."""
    upper, size = factor.upper, len(vector)
    _solve_transposed(upper, vector)
    for i in range(size - 1, -1, -1):
        row, rest, total = upper[i, i + 1 : size], vector[i + 1 :], 0.0
        for m in range(len(rest)):
            total += row[m] * rest[m]
        vector[i] = (vector[i] - total) / upper[i, i]


@callee
def append(factor: ActiveFactor, gram: Array, term: int, ridge: float, buffer: Array) -> None:
    """A term that the members span gets a tiny pivot. Steps then run along the flat direction to a zero."""
    size = factor.length[0]
    column = buffer[:size]
    for i in range(size):
        column[i] = gram[term, factor.members[i]]
    _solve_transposed(factor.upper, column)
    unexplained = gram[term, term] + ridge
    for i in range(size):
        factor.upper[i, size] = column[i]
        unexplained -= column[i] * column[i]
    if not unexplained > -1e-9 * gram[term, term]:  # After several such pivots, rounding takes over.
        return
    factor.upper[size, size] = np.sqrt(max(unexplained, 1e-12 * gram[term, term]))
    factor.members[size], factor.place[term], factor.ridges[size] = term, size, ridge
    factor.length[0] = size + 1


@callee
def remove(factor: ActiveFactor, position: int) -> None:
    """Close the gap, and rotate the rows that it leaves sticking out below the diagonal."""
    upper, size = factor.upper, factor.length[0] - 1
    factor.place[factor.members[position]] = -1
    for i in range(size + 1):
        row = upper[i, max(position, i - 1) : size + 1]
        for m in range(len(row) - 1):
            row[m] = row[m + 1]
    for i in range(position, size):
        above, below = upper[i, i:size], upper[i + 1, i:size]
        length = np.sqrt(above[0] * above[0] + below[0] * below[0])
        cosine, sine = above[0] / length, below[0] / length
        for m in range(len(above)):
            above[m], below[m] = cosine * above[m] + sine * below[m], cosine * below[m] - sine * above[m]
        factor.members[i], factor.ridges[i] = factor.members[i + 1], factor.ridges[i + 1]
        factor.place[factor.members[i]] = i
    factor.length[0] = size


@callee
def clear(factor: ActiveFactor) -> None:
    for i in range(factor.length[0]):
        factor.place[factor.members[i]] = -1
    factor.length[0] = 0
