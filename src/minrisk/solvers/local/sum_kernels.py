"""Compiled sums over the neighbourhoods of queries. Each query has a row of `out`, which is added to.

The polynomial of `coefs` is in (point - centre) / radius. With `twice`, the tricube weights are squared.
These serve one or two axes, and keep their sums in registers. general_kernel.py serves the rest.
"""

from typing import Any

import numpy as np

from minrisk.data.kernels import row_terms
from minrisk.runtime.compiler import in_place, inlined, kernel, summand
from minrisk.solvers.local.basis import EDGE, tricube

Array = np.ndarray
_WHOLE_ROWS = 128
_tricube = inlined(tricube)


@in_place
def find_runs(tree: Any, query: Array, radius: float, stack: Array, runs: Array) -> int:
    """Fill `runs` with the starts and stops of rows that may be within the radius. Returns how many."""
    stack[0], depth, count = 0, 1, 0
    while depth:
        depth -= 1
        node, near, far = stack[depth], 0.0, 0.0
        for a in range(len(query)):
            low, high = (tree.lows[node, a] - query[a]) / radius, (tree.highs[node, a] - query[a]) / radius
            near, far = near + max(low, -high, 0.0) ** 2, far + max(-low, high) ** 2
        start, stop, child = tree.starts[node], tree.stops[node], tree.children[node]
        if near >= 1:
            continue
        if far > 1 and child and stop - start > _WHOLE_ROWS:
            stack[depth], stack[depth + 1], depth = child + 1, child, depth + 2
        elif count and start - runs[count - 1, 1] < _WHOLE_ROWS // 4:
            runs[count - 1, 1] = stop
        else:
            runs[count, 0], runs[count, 1], count = start, stop, count + 1
    return count


@summand
def nearness(cubed_distance: float, twice: bool) -> tuple[float, bool]:
    """The tricube weight, and whether the row has any. The polynomial is not evaluated at other rows."""
    is_inside = cubed_distance < 1.0 - EDGE
    weight = _tricube(cubed_distance) if is_inside else 0.0
    return weight * weight if twice else weight, is_inside


@summand
def weighted_terms(formula: Any, y: Array, offset: Any, i: Any, eta: float, weight: float) -> Any:
    if offset is not None:
        eta += offset[i]
    value, slope, curvature = row_terms(formula, y[i], eta)
    return weight * value, weight * slope, weight * curvature


@kernel
def on_line(formula: Any, rows: Any, tree: Any, windows: Any, coefs: Array, twice: bool, out: Array) -> None:
    """The loss; its slopes times 1, u and u^2; and its curvatures times the powers of u up to 4."""
    (points, y, weights, offset), (queries, centres, radii) = rows, windows
    stack, runs, x = (
        np.empty(len(tree.starts) + 1, np.intp),
        np.empty((len(tree.starts), 2), np.intp),
        points[0],
    )
    for k in range(len(radii)):
        at, centre, scale = queries[k, 0], centres[k, 0], 1 / radii[k]
        b0, b1, b2 = _three(coefs[k], 0)
        f = g0 = g1 = g2 = h0 = h1 = h2 = h3 = h4 = 0.0
        for run in range(find_runs(tree, queries[k], radii[k], stack, runs)):
            for i in range(np.uintp(runs[run, 0]), np.uintp(runs[run, 1])):
                distance = abs(x[i] - at) * scale
                weight, is_inside = nearness(distance * distance * distance, twice)
                u = (x[i] - centre) * scale if is_inside else 0.0
                uu = u * u
                value, g, h = weighted_terms(
                    formula, y, offset, i, b0 + b1 * u + b2 * uu, weight * weights[i]
                )
                f, g0, g1, g2, huu = f + value, g0 + g, g1 + g * u, g2 + g * uu, h * uu
                h0, h1, h2, h3, h4 = h0 + h, h1 + h * u, h2 + huu, h3 + huu * u, h4 + huu * uu
        for j, total in enumerate((f, g0, g1, g2, h0, h1, h2, h3, h4)):
            out[k, j] += total


@kernel
def on_plane(formula: Any, rows: Any, tree: Any, windows: Any, coefs: Array, twice: bool, out: Array) -> None:
    """The same for the monomials of u and v, in the order of `Monomials`."""
    (points, y, weights, offset), (queries, centres, radii) = rows, windows
    stack, runs = np.empty(len(tree.starts) + 1, np.intp), np.empty((len(tree.starts), 2), np.intp)
    xs, zs = points[0], points[1]
    for k in range(len(radii)):
        at_x, at_z, centre_x, centre_z = queries[k, 0], queries[k, 1], centres[k, 0], centres[k, 1]
        scale, (b0, b1, b2), (b3, b4, b5) = 1 / radii[k], _three(coefs[k], 0), _three(coefs[k], 3)
        f = g0 = g1 = g2 = g3 = g4 = g5 = 0.0
        h0 = h1 = h2 = h3 = h4 = h5 = h6 = h7 = h8 = h9 = h10 = h11 = h12 = h13 = h14 = 0.0
        for run in range(find_runs(tree, queries[k], radii[k], stack, runs)):
            for i in range(np.uintp(runs[run, 0]), np.uintp(runs[run, 1])):
                square = ((xs[i] - at_x) * scale) ** 2 + ((zs[i] - at_z) * scale) ** 2
                weight, is_inside = nearness(square * np.sqrt(square), twice)
                u = (xs[i] - centre_x) * scale if is_inside else 0.0
                v = (zs[i] - centre_z) * scale if is_inside else 0.0
                uu, uv, vv = u * u, u * v, v * v
                eta = b0 + b1 * u + b2 * v + b3 * uu + b4 * uv + b5 * vv
                value, g, h = weighted_terms(formula, y, offset, i, eta, weight * weights[i])
                f, g0, g1, g2, huu, hvv = f + value, g0 + g, g1 + g * u, g2 + g * v, h * uu, h * vv
                g3, g4, g5 = g3 + g * uu, g4 + g * uv, g5 + g * vv
                h0, h1, h2, h3, h4, h5 = h0 + h, h1 + h * u, h2 + h * v, h3 + huu, h4 + h * uv, h5 + hvv
                h6, h7, h8, h9 = h6 + huu * u, h7 + huu * v, h8 + hvv * u, h9 + hvv * v
                h10, h11, h12 = h10 + huu * uu, h11 + huu * uv, h12 + huu * vv
                h13, h14 = h13 + hvv * uv, h14 + hvv * vv
        for j, total in enumerate(
            (f, g0, g1, g2, g3, g4, g5, h0, h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12, h13, h14)
        ):
            out[k, j] += total


@inlined
def _three(coef: Array, first: int) -> tuple[float, float, float]:
    return coef[first], coef[first + 1], coef[first + 2]
