"""Coordinate descent that walks compressed columns: for sparse tables and large working sets.

It keeps `moves`, how far each row's linear predictors have moved from the model's centre, times the row's
weighted curvature. With several classes a last row holds the probability-weighted mean of the plain moves.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.by_column import compressed_columns
from minrisk.data.kernels import apply_loss
from minrisk.objective.objective import Point
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import Risk
from minrisk.runtime.compiler import frozen, kernel, unsigned
from minrisk.runtime.threads import parallel_map
from minrisk.solvers.gram_descent import coordinate_step, shuffle
from minrisk.solvers.local_models import LocalModel

Array = np.ndarray
_MOST_SWEEPS = 1000
_HISTORY = 5
_SHORT = 128


class Working(NamedTuple):
    """For each working coefficient: its column's range of entries, and its class."""

    starts: Array
    stops: Array
    classes: Array


@kernel
def _measure(
    rows: Array, values: Array, working: Working, weights: Array, sums: Array, squares: Array
) -> None:
    for j in range(len(sums)):
        own, first, second = weights[working.classes[j]], 0.0, 0.0
        for k in range(working.starts[j], working.stops[j]):
            weighted = own[rows[k]] * values[k]
            first += weighted
            second += weighted * values[k]
        sums[j], squares[j] = first, second


@kernel
def _add_scores(rows: Array, values: Array, starts: Array, terms: Array, coef: Array, eta: Array) -> None:
    for j, slope in zip(terms, coef):
        for k in range(starts[j], starts[j + 1]):
            eta[rows[k]] += slope * values[k]


@kernel
def _apply_loss(formula: Any, y: Array, shares: Array, eta: Array, curvature: Array) -> float:
    return apply_loss(formula, y, shares, eta, curvature)[0]


@kernel
def _column_products(rows: Array, values: Array, starts: Array, per_row: Array, out: Array) -> None:
    for j in range(len(out)):
        total = 0.0
        for k in range(starts[j], starts[j + 1]):
            total += values[k] * per_row[rows[k]]
        out[j] = total


@kernel
def _sweep(
    rows: Array,
    values: Array,
    working: Working,
    weights: Array,
    probabilities: Array | None,
    parts: tuple[Array, Array, Array, Array, Array, Array],
    total: float,
    negligible: float,
    order: Array,
    random_state: Array,
    coef: Array,
    moves: Array,
) -> float:
    """One pass over `order`. `parts`: slopes at the centre, curvatures, means, lasso, ridge, bounds."""
    slopes, curvatures, means, lasso, ridge, limits = parts
    drift, fall, shared = moves[0].sum(), 0.0, moves[-1]
    shuffle(order, random_state)
    for j in order:
        own, moved = weights[working.classes[j]], moves[working.classes[j]]
        entries, change = range(working.starts[j], working.stops[j]), 0.0
        for k in entries:
            i = rows[k]
            change += values[k] * (moved[i] if probabilities is None else moved[i] - own[i] * shared[i])
        best, gain = coordinate_step(
            coef[j],
            slopes[j] + change - means[j] * drift,
            curvatures[j],
            lasso[j],
            ridge[j],
            limits[0, j],
            limits[1, j],
        )
        if gain > negligible or (best == 0 and coef[j] != 0):
            step = best - coef[j]
            for k in range(working.starts[j], working.stops[j]):
                i = rows[k]
                moved[i] += step * values[k] * own[i]
                if probabilities is not None:
                    shared[i] += step * values[k] * probabilities[working.classes[j], i]
            coef[j], drift, fall = best, drift + step * means[j] * total, fall + gain
    return fall


class ColumnModel(LocalModel):
    """The exact Hessian at each point, never formed. Anderson extrapolation speeds up slow sweeps."""

    def __init__(self, risk: Risk, penalty: Penalty, random_state: Array) -> None:
        super().__init__(risk, penalty, random_state)
        self.shares = risk.design.row_shares()
        # Short columns lie in order of length, or the processor would guess wrong where each one ends.
        matrix = compressed_columns(risk.design.storage)
        order = np.argsort(np.minimum(np.diff(matrix.indptr), _SHORT).astype(np.uint8), kind="stable")
        self.place = np.empty_like(order)
        self.place[order] = np.arange(len(order))
        matrix = matrix if np.all(order[1:] > order[:-1]) else matrix[:, order]
        self.entries, self.starts = (unsigned(matrix.indices), frozen(matrix.data)), unsigned(matrix.indptr)
        shares = np.linspace(1, matrix.nnz, min(matrix.nnz // 2**18 + 1, 16), endpoint=False)
        firsts = np.searchsorted(matrix.indptr, shares.astype(matrix.indptr.dtype)) - 1
        self.parts = [slice(*pair) for pair in pairwise([*firsts.tolist(), len(order)])]

    def evaluate(self, coef: Array) -> Point:
        """By columns, scores need only the terms that are not zero, and threads share no output."""
        design, loss = self.risk.design, self.risk.loss
        if loss.n_outputs > 1:
            return self.risk.evaluate(coef)
        eta = np.zeros(design.n_rows) if design.offset is None else design.offset.copy()
        terms = np.flatnonzero(coef != 0)
        _add_scores(*self.entries, self.starts, self.place[terms], coef[terms], eta)
        shares, sums = self.shares, np.zeros(design.n_terms)
        if loss.formula is None:
            values, slopes, curvature = loss.terms(design.y, eta)
            value, per_row = float(shares.dot(values)), slopes * shares
        else:
            per_row, curvature = eta, np.empty(design.n_rows)
            value = _apply_loss(loss.formula, frozen(design.y), shares, per_row, curvature)
        parallel_map(
            lambda part: _column_products(*self.entries, self.starts[part.start :], per_row, sums[part]),
            self.parts,
        )
        gradient = sums.take(self.place)
        return Point(coef, value, gradient, None if loss.is_quadratic else curvature)

    def prepare(self, point: Point, wanted: Array, is_slow: bool) -> None:
        """Terms that are at zero and far from entering leave the working set."""
        design, terms = self.risk.design, self.terms
        is_working = np.zeros(self.risk.size, dtype=bool)
        is_working[terms] = (point.coef[terms] != 0) | (self.penalty.lasso[terms] == 0)
        is_working[wanted] = True
        self.terms = np.flatnonzero(is_working)
        classes, columns = np.divmod(self.terms, design.n_terms)
        places = self.place[columns]
        self.working = Working(self.starts[places], self.starts[places + 1], classes)
        self.weights = np.atleast_2d(design.row_shares(point.curvature))
        self.probabilities = point.curvature if len(self.weights) > 1 else None
        own = self.weights if self.probabilities is None else self.weights * (1 - self.probabilities)
        sums, squares = np.empty(len(self.terms)), np.empty(len(self.terms))
        _measure(*self.entries, self.working, own, sums, squares)
        self.total = max(float(own[0].sum()), 1e-300)
        self.means = sums / self.total if self.profiles_intercept else np.zeros(len(sums))
        self.curvatures = np.maximum(squares - self.means * sums, 1e-12 * squares)

    def _descend(self, lasso: Array, ridge: Array, tolerance: float, coef: Array, slope: Array) -> float:
        centre, everything, limits = coef.copy(), np.arange(len(coef)), self.penalty.limits(self.terms)
        moves = np.zeros((len(self.weights) + (self.probabilities is not None), self.weights.shape[1]))
        parts = (slope, self.curvatures, self.means, lasso, ridge, limits)
        model = (*self.entries, self.working, self.weights, self.probabilities, parts, self.total)

        def objective(coef: Array, moves: Array) -> float:
            penalty = lasso @ (np.abs(coef) - np.abs(centre)) + 0.5 * ridge @ (
                (coef + centre) * (coef - centre)
            )
            return float(slope @ (coef - centre) + self._quadratic_part(moves) + penalty)

        fall, last_gain, history = 0.0, 0.0, []
        for _ in range(self.sweeps or _MOST_SWEEPS):
            gain = _sweep(
                *model, 0.1 * tolerance / (len(coef) + 1), everything, self.random_state, coef, moves
            )
            fall += gain
            rate = min(gain / last_gain, 0.99) if last_gain > 0 else 0.9
            # The outer steps correct what is left, so far from the end a rough minimum is enough.
            if gain * rate / (1 - rate) <= max(tolerance, 1e-3 * fall) or not np.isfinite(gain):
                break
            last_gain = gain
            history.append((coef.copy(), moves.copy()))
            if len(history) > _HISTORY:
                guess = _extrapolate(history)
                is_inside = np.all((limits[0] <= guess[0]) & (guess[0] <= limits[1]))
                if is_inside and (extra := objective(coef, moves) - objective(*guess)) > 0:
                    coef[:], moves[:], fall, last_gain = *guess, fall + extra, 0.0
                history.clear()
        return fall

    def _quadratic_part(self, moves: Array) -> float:
        own = moves[: len(self.weights)]
        squares = np.divide(own * own, self.weights, out=np.zeros_like(own), where=self.weights > 0).sum()
        if self.probabilities is not None:
            return 0.5 * (squares - self.weights.sum(axis=0) @ moves[-1] ** 2)
        return 0.5 * (squares - self.profiles_intercept * own.sum() ** 2 / self.total)


def _extrapolate(history: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The combination of the last iterates whose steps most nearly cancel."""
    coefs = np.array([coef for coef, _ in history])
    steps = np.diff(coefs, axis=0)
    overlaps = steps @ steps.T
    mix = np.linalg.solve(
        overlaps + (1e-10 * np.trace(overlaps) + 1e-300) * np.eye(len(steps)), np.ones(len(steps))
    )
    mix /= mix.sum()
    return mix @ coefs[1:], np.tensordot(mix, [moves for _, moves in history[1:]], axes=1)
