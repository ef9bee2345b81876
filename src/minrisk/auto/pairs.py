"""Finding the pairs of variables whose interaction explains a fit's residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minrisk.auto.variables import Variable
from minrisk.data.smooths import smooth
from minrisk.models.linear_fit import LinearFit
from minrisk.models.rows import Rows

Array = np.ndarray
MOST_LEVELS = 24
_FEW_ROWS, _MOST_ROWS = 3000, 40_000
_MOST_COLUMNS = 500
_WAVES = 5
_STRENGTHS = 4 ** np.arange(-8, 5, dtype=np.float32)


class Pair(NamedTuple):
    """Positions among the variables, and the log-likelihood that their interaction is expected to gain."""

    first: int
    second: int
    gain: float


def _basis(variable: Variable, rows: Rows) -> tuple[Array, Array]:
    """Centred columns, by rows, and their roughness."""
    if variable.kind == "number":
        waves = smooth(x := variable.values(rows.table), rows.weights, _WAVES, 1)
        if waves.centre is not None:
            return np.empty((0, len(x))), np.empty(0)
        columns, roughness = waves(x).T, waves.roughness
    else:
        codes = rows.table.labels(variable.position).codes.astype(np.intp) + 1
        counts = np.bincount(codes, rows.weights)
        common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_LEVELS)]
        columns = (codes == common[: 1 if len(common) == 2 else None, None]).astype(np.float64)
        roughness = np.full(len(columns), 1 / max(len(common), 4))
    return columns - np.average(columns, axis=1, weights=rows.weights, keepdims=True), roughness


def _working_rows(fit: LinearFit, rows: Rows) -> tuple[Array, Array]:
    """Each output's weighted slopes and curvatures, as of a log-likelihood whose mean curvature is 1."""
    _, slopes, curvature = fit.loss.terms(rows.y, fit.scores(rows.table, rows.offset))
    if slopes.ndim == 2:
        slopes, curvature = np.vstack([-slopes.sum(axis=0), slopes]), curvature * (1 - curvature)
    slopes = np.atleast_2d(slopes)
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights / rows.weights.mean()
    curvature = weights * np.broadcast_to(curvature, slopes.shape)
    slopes = weights * slopes / np.sqrt(np.mean(weights * slopes**2) or 1.0)
    return slopes.astype(np.float32), (curvature / curvature.mean()).astype(np.float32)


class PairSearch:
    """Among the leading variables, as many as there is room for.

    One matrix product scores all pairs, each by its marginal likelihood as if its terms were uncorrelated.
    """

    def __init__(self, variables: Sequence[Variable], rows: Rows) -> None:
        self.share, self.rows = min(_MOST_ROWS / len(rows.y), 1.0), rows.at_most(_MOST_ROWS)
        bases: dict[int, tuple[Array, Array]] = {}
        for k, variable in enumerate(variables):
            has_room = sum(len(own) for _, own in bases.values()) < _MOST_COLUMNS
            if variable.kind != "text" and has_room and len((basis := _basis(variable, self.rows))[1]):
                bases[k] = basis
        self.owners, self.edges = list(bases), np.cumsum([0, *(len(own) for _, own in bases.values())])
        self.is_open = np.triu(np.ones((len(bases),) * 2, dtype=bool), 1)
        self.least = 1.5 + 0.5 * np.log(max(self.is_open.sum(), 1))  # More pairs give chance more tries.
        if bases:
            self.columns, roughness = (
                np.concatenate(parts, dtype=np.float32) for parts in zip(*bases.values())
            )
            self.ridges = len(self.rows.y) * _STRENGTHS[:, None, None] * np.outer(roughness, roughness)

    def best(self, fit: LinearFit, most: int) -> list[Pair]:
        """The best pair for this fit's residuals, then the best for what that leaves, and so on."""
        if not self.is_open.any():
            return []
        columns, squares, ridges, edges = self.columns, self.columns**2, self.ridges, self.edges
        slopes, curvature = _working_rows(fit, self.rows)
        bends = np.array([(squares * own) @ squares.T for own in curvature])
        volumes = _by_pair(np.array([np.log1p(bends / ridge).sum(axis=0) for ridge in ridges]), edges)
        found: list[Pair] = []
        while len(found) < most:
            pulls = np.array([(columns * own) @ columns.T for own in slopes])
            # Where residuals are larger than usual, as around an outlier, they are less evidence.
            spreads = np.array([(scaled := squares * np.abs(own)) @ scaled.T for own in slopes])
            evidence = pulls**2 * np.where(spreads > bends, bends / spreads, 1.0)
            fits = _by_pair(np.array([(evidence / (bends + ridge)).sum(axis=0) for ridge in ridges]), edges)
            gains = np.where(self.is_open, 0.5 * (fits - volumes), -np.inf)
            level, a, b = map(int, np.unravel_index(gains.argmax(), gains.shape))
            if not gains[level, a, b] > self.least:
                break
            if gains[level, a, b] > 2 * self.least and columns.shape[1] < _FEW_ROWS:
                # Where one pair is clear, others are likely, and few rows show them faintly.
                self.least = 0.5
            found.append(Pair(self.owners[a], self.owners[b], float(gains[level, a, b]) / self.share))
            self.is_open[a, b], first, second = False, slice(*edges[a : a + 2]), slice(*edges[b : b + 2])
            products = (columns[first, None] * columns[None, second]).reshape(-1, columns.shape[1])
            ridge = np.diag(ridges[level, first, second].ravel().astype(np.float64))
            for own, bend, pull in zip(slopes, curvature, pulls):
                coef = np.linalg.solve((products * bend) @ products.T + ridge, pull[first, second].ravel())
                own -= bend * (coef.astype(np.float32) @ products)
        return found


def _by_pair(values: Array, edges: Array) -> Array:
    return np.add.reduceat(np.add.reduceat(values, edges[:-1], axis=1), edges[:-1], axis=2)
