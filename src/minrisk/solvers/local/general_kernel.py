"""Compiled sums over neighbourhoods, as in sum_kernels.py, for any monomials and any number of classes."""

from typing import Any

import numpy as np

from minrisk.runtime.compiler import in_place, kernel, scratch
from minrisk.runtime.vector_math import exp, log, maximum
from minrisk.solvers.local.sum_kernels import find_runs, nearness, weighted_terms

Array = np.ndarray
_CHUNK = 256
_WIDTH = 2 * _CHUNK + 40


@kernel
def in_space(
    formula: Any, rows: Any, tree: Any, windows: Any, coefs: Array, twice: bool, basis: Any, out: Array
) -> None:
    """The loss, its gradient, and the lower triangles of its Hessian's lower blocks.

    Without a `formula` the loss is the multinomial. Rows inside the neighbourhood are gathered in chunks.
    """
    (points, y, weights, offset), (queries, centres, radii) = rows, windows
    n_terms = len(basis.parents)
    n_outputs = coefs.shape[1] // n_terms
    stack, runs = np.empty(len(tree.starts) + 1, np.intp), np.empty((len(tree.starts), 2), np.intp)
    squares, near, chosen = scratch(_CHUNK, 0.0), scratch(_WIDTH, 0.0), np.empty(_WIDTH, np.uintp)
    terms = scratch((n_terms + len(points) + 3) * _WIDTH, 0.0).reshape(-1, _WIDTH)
    work = scratch((n_outputs + 4) * _WIDTH, 0.0).reshape(-1, _WIDTH)
    for k in range(len(radii)):
        scale, size = 1 / radii[k], 0
        n_runs = find_runs(tree, queries[k], radii[k], stack, runs)
        for run in range(n_runs):
            for start in range(runs[run, 0], runs[run, 1], _CHUNK):
                count = min(_CHUNK, runs[run, 1] - start)
                _weigh(points, weights, start, queries[k], scale, twice, squares[:count])
                for i in range(count):
                    near[size], chosen[size] = squares[i], start + i
                    size += squares[i] > 0
                if size >= _CHUNK or (run == n_runs - 1 and start + count == runs[run, 1]):
                    _fill_terms(points, chosen[:size], centres[k], scale, basis, terms)
                    _fill_scores(terms[:n_terms], size, coefs[k], work)
                    if formula is None:
                        _add_classes(y, chosen[:size], near, terms, n_terms, work, out[k])
                    else:
                        _add_formula(formula, y, offset, chosen[:size], near, terms, n_terms, work, out[k])
                    size = 0


@in_place
def _weigh(
    points: Array, weights: Array, start: int, query: Array, scale: float, twice: bool, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for a in range(len(points)):
        x, at = points[a, start:], query[a]
        for i in range(len(out)):
            out[i] += ((x[i] - at) * scale) ** 2
    own = weights[start:]
    for i in range(len(out)):
        out[i] = own[i] * nearness(out[i] * np.sqrt(out[i]), twice)[0]


@in_place
def _fill_terms(points: Array, chosen: Array, centre: Array, scale: float, basis: Any, terms: Array) -> None:
    n_terms, ones = len(basis.parents), terms[0]
    for a in range(len(points)):
        x, u, middle = points[a], terms[n_terms + a], centre[a]
        for i in range(len(chosen)):
            u[i], ones[i] = (x[chosen[i]] - middle) * scale, 1.0
    for j in range(1, n_terms):
        term, parent, u = terms[j], terms[basis.parents[j]], terms[n_terms + basis.axes[j]]
        for i in range(len(chosen)):
            term[i] = parent[i] * u[i]


@in_place
def _fill_scores(terms: Array, size: int, coef: Array, work: Array) -> None:
    for k in range(len(coef) // len(terms)):
        eta, intercept = work[k], coef[k * len(terms)]
        for i in range(size):
            eta[i] = intercept
        for j in range(1, len(terms)):
            term, b = terms[j], coef[k * len(terms) + j]
            for i in range(size if b else 0):
                eta[i] += b * term[i]


@in_place
def _add_formula(
    formula: Any,
    y: Array,
    offset: Any,
    chosen: Array,
    near: Array,
    terms: Array,
    n_terms: int,
    work: Array,
    out: Array,
) -> None:
    eta, slopes, curvatures, total = work[0], work[1], work[2], 0.0
    for i in range(len(chosen)):
        value, slopes[i], curvatures[i] = weighted_terms(formula, y, offset, chosen[i], eta[i], near[i])
        total += value
    out[0] += total
    _add_gradient(terms, len(chosen), slopes, out[1 : 1 + n_terms])
    _add_triangle(terms, n_terms, curvatures[: len(chosen)], work[3], out[1 + n_terms :])


@in_place
def _add_classes(
    y: Array, chosen: Array, near: Array, terms: Array, n_terms: int, work: Array, out: Array
) -> None:
    """The scores, which are the first rows of `work`, become probabilities."""
    size, n_outputs, total = len(chosen), len(work) - 4, 0.0
    top, odds, labels, factors = work[-1], work[-2], work[-3], work[-4]
    for i in range(size):
        top[i], labels[i] = 0.0, y[chosen[i]] - 1
    for k in range(n_outputs):
        eta = work[k]
        for i in range(size):
            top[i] = maximum(top[i], eta[i])
            total -= near[i] * eta[i] * (labels[i] == k)
    for i in range(size):
        odds[i] = exp(-top[i])
    for k in range(n_outputs):
        eta = work[k]
        for i in range(size):
            eta[i] = exp(eta[i] - top[i])
            odds[i] += eta[i]
    for i in range(size):
        total += near[i] * (log(odds[i]) + top[i])
    out[0] += total
    place = 1 + n_outputs * n_terms
    for k in range(n_outputs):
        shares = work[k]
        for i in range(size):
            shares[i] /= odds[i]
            factors[i] = near[i] * (shares[i] - (labels[i] == k))
        _add_gradient(terms, size, factors, out[1 + k * n_terms : 1 + (k + 1) * n_terms])
        for other in range(k + 1):
            others, same = work[other], 1.0 * (other == k)
            for i in range(size):
                factors[i] = near[i] * shares[i] * (same - others[i])
            _add_triangle(terms, n_terms, factors[:size], top, out[place:])
            place += n_terms * (n_terms + 1) // 2


@in_place
def _add_gradient(terms: Array, size: int, slopes: Array, out: Array) -> None:
    for j in range(len(out)):
        term, total = terms[j], 0.0
        for i in range(size):
            total += slopes[i] * term[i]
        out[j] += total


@in_place
def _add_triangle(terms: Array, n_terms: int, curvatures: Array, bent: Array, out: Array) -> None:
    place = 0
    for j in range(n_terms):
        term = terms[j]
        for i in range(len(curvatures)):
            bent[i] = curvatures[i] * term[i]
        for first in range(0, j + 1, 4):  # Four products at a time share their loads.
            t0, t1, t2, t3 = terms[first], terms[first + 1], terms[first + 2], terms[first + 3]
            s0 = s1 = s2 = s3 = 0.0
            for i in range(len(curvatures)):
                b = bent[i]
                s0, s1, s2, s3 = s0 + b * t0[i], s1 + b * t1[i], s2 + b * t2[i], s3 + b * t3[i]
            for other in range(min(4, j + 1 - first)):
                out[place] += (s0, s1, s2, s3)[other]
                place += 1
