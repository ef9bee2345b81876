"""The support vector machine's dual under a kernel, solved until the duality gap is small.

Rows that press safely on a bound are set aside while the others are solved, and that nests. Where the kernel
matrix is held, pairs of rows move on it. Where it is not, they move within working sets.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minrisk.solvers import pairs
from minrisk.solvers.kernel_factor import pulls_on_factor
from minrisk.solvers.kernel_matrix import KernelMatrix
from minrisk.solvers.kernel_newton import follow_step, lower_factor

Array = np.ndarray
_WORKING_ROWS, _FEW_ROWS = 1024, 150
_MOST_FREE_ROWS, _MOST_BENDS = 2000, 400


class DualState(NamedTuple):
    """Each row's signed pull within its bounds, and its shortfall: its sign less its sum of kernels."""

    least: Array
    most: Array
    pulls: Array
    shortfalls: Array

    def take(self, rows: Array) -> "DualState":
        return DualState(*(part[rows] for part in self))

    def best_intercept(self) -> float:
        """A weighted quantile of the shortfalls. Of several equally good, the middle one."""
        order = np.argsort(-self.shortfalls)
        reached = np.cumsum((self.most - self.least)[order])
        needed, slack = (self.pulls - self.least).sum(), 1e-11 * reached[-1]
        ends = np.searchsorted(reached, [max(needed - slack, slack), min(needed + slack, reached[-1])])
        return float(self.shortfalls[order[ends]].mean())

    def rooms(self, residuals: Array) -> Array:
        """How far each pull may go in the direction that its residual asks for."""
        return np.where(residuals > 0, self.most, self.least) - self.pulls


class KernelSolution(NamedTuple):
    """`scores` are every row's, intercept included; also of rows that had no weight."""

    pulls: Array
    intercept: float
    scores: Array
    value: float
    gap: float
    converged: bool
    n_steps: int


@dataclass
class KernelSolver:
    """For signs `y`. Call `solve` with rising values of C: each starts from the last."""

    matrix: KernelMatrix
    y: Array
    weights: Array
    has_intercept: bool
    max_iter: int | None = None

    def __post_init__(self) -> None:
        self.pulls, self.shortfalls, self.C = np.zeros(len(self.y)), self.y.copy(), 0.0
        self.rng, self.has_crawled = np.random.default_rng(0), False
        self.exact_at = self.pulls.copy()  # The pulls for which the shortfalls last had no rounding error.

    def resume(self, C: float, solution: KernelSolution) -> None:
        self.C, self.pulls, self.exact_at = C, solution.pulls.copy(), np.zeros(len(self.y))
        self.shortfalls = self.y - solution.scores + solution.intercept

    def solve(self, C: float, tol: float, enough: float) -> KernelSolution:
        """To a relative gap of `tol` or, if that proves slow, of `enough`."""
        y, costs = self.y, C * self.weights
        self._rescale(C)
        dual = DualState(np.minimum(costs * y, 0.0), np.maximum(costs * y, 0.0), self.pulls, self.shortfalls)
        allowed = self.max_iter or 300_000 + 30 * len(y)
        patience = 0 if self.has_crawled else min(10_000 + 5 * len(y), allowed)
        n_steps = self._run(dual, tol, patience)
        crawls = patience <= n_steps < allowed and not self._is_within(dual, enough)
        factor = self.matrix.factor() if crawls else None
        if (
            factor is not None
            and (pulls := pulls_on_factor(factor, y, costs, self.has_intercept)) is not None
        ):
            dual.pulls[:], self.has_crawled = pulls, True
            self._refresh(dual)
        n_steps += self._run(dual, enough, allowed - n_steps)
        intercept, gap = self._gap(dual)
        pulls, scores, lower = dual.pulls.copy(), y - dual.shortfalls + intercept, self._lower(dual)
        # Under a huge C, rounding on the margin costs more than stepping clear of it.
        stretch = 1 + min(2 * np.abs(1 - y * scores)[pulls != 0].max(initial=0.0) + 1e-14, 1e-10)
        stretched = 0.5 * stretch**2 * pulls.dot(y - dual.shortfalls) + costs.dot(
            np.maximum(1 - stretch * y * scores, 0)
        )
        if gap > enough * lower and stretched - lower < gap:
            pulls, intercept, scores = stretch * pulls, stretch * intercept, stretch * scores
            gap = stretched - lower
        converged = bool(gap <= max(enough, 1e-13) * lower or gap == 0)
        return KernelSolution(pulls, intercept, scores, lower + gap, gap, converged, n_steps)

    def _run(self, dual: DualState, tol: float, n_steps: int) -> int:
        """Returns how many of the steps it took."""
        self.steps_left = n_steps
        while True:
            gap, lower = self._gap(dual)[1], self._lower(dual)
            target = tol * lower + 1e-15 * (dual.most - dual.least)[dual.pulls != 0].sum() * (lower > 0)
            if self._is_rounded(dual, max(target, 0.01 * gap)):
                self._refresh(dual)
            elif not gap > target or self.steps_left <= 0:
                return n_steps - self.steps_left
            else:  # The bound below rises as the gap falls, and the target with it.
                self._improve(
                    self.matrix, dual, max(0.99 * target, 0.3 * gap if lower < gap else 0.0, 1e-5 * gap)
                )

    def _refresh(self, dual: DualState) -> None:
        support = np.flatnonzero(dual.pulls)
        dual.shortfalls[:] = self.y - self.matrix.products(support, dual.pulls[support], is_exact=True)
        self.exact_at = dual.pulls.copy()

    def _lower(self, dual: DualState) -> float:
        return 0.5 * float(dual.pulls.dot(self.y + dual.shortfalls))

    def _is_within(self, dual: DualState, tol: float) -> bool:
        return self._gap(dual)[1] <= tol * self._lower(dual)

    def _rescale(self, C: float) -> None:
        """To the best multiple of the last pulls that the new bounds allow. It needs no kernel value."""
        scores, ratio = self.y - self.shortfalls, C / (self.C or C)
        if (norm := self.pulls.dot(scores)) > 0:
            factor = min(self.pulls.dot(self.y) / norm, ratio)
            was_full = np.abs(self.pulls) == self.C * self.weights
            self.pulls, self.exact_at = factor * self.pulls, factor * self.exact_at
            self.shortfalls = self.y - factor * scores
            if factor == ratio:
                self.pulls[was_full] = (C * self.weights * self.y)[was_full]
        self.C = C

    def _is_rounded(self, dual: DualState, target: float) -> bool:
        """Whether single precision may have moved the gap by a fair share of the target."""
        error = self.matrix.rounding * np.linalg.norm(dual.pulls - self.exact_at)
        at_stake = np.minimum(dual.most - dual.pulls, dual.pulls - dual.least).sum() + np.linalg.norm(
            dual.pulls
        )
        return bool(error * at_stake > 0.3 * target)

    def _gap(self, dual: DualState) -> tuple[float, float]:
        intercept = dual.best_intercept() if self.has_intercept else 0.0
        residuals = dual.shortfalls - intercept
        return intercept, float(dual.rooms(residuals).dot(residuals))

    def _improve(self, matrix: KernelMatrix, dual: DualState, target: float) -> None:
        size, credit, has_climbed = len(dual.pulls), 0.0, False
        while self.steps_left > 0:
            intercept, gap = self._gap(dual)
            if not gap > target:
                return
            self.steps_left -= 10 + size // 200  # Even a round that moves nothing must count.
            residuals = dual.shortfalls - intercept
            violations = np.abs(residuals) * (dual.rooms(residuals) != 0)
            margin = 1.5 * np.sqrt(violations.dot(violations) / np.count_nonzero(violations))
            active = np.flatnonzero(
                ((violations > 0) | (np.abs(residuals) <= margin)) & (dual.least < dual.most)
            )
            # A held matrix is copied for the active rows, which pays only after many steps.
            if _FEW_ROWS < size >= 2 * len(active) and (matrix.held is None or credit > len(active) ** 2):
                self._improve_part(matrix, dual, active, max(0.7 * target, 0.01 * gap))
            elif matrix.held is None:
                rows = _working_rows(dual, residuals, margin, self.rng)
                self._improve_part(matrix, dual, rows, None, intercept)
                credit += size * len(rows) + len(rows) ** 2
                if credit > 3 * size * size:  # By now, holding all values would have been cheaper.
                    matrix, credit = matrix.holding(), 0.0
            elif has_climbed and (left := self._newton(matrix, dual, credit)) < credit:
                credit, has_climbed = left, False
            else:
                credit += size * self._climb(matrix, dual, intercept, 0.0, max(size // 4, 200))
                has_climbed = True

    def _improve_part(
        self, matrix: KernelMatrix, dual: DualState, rows: Array, target: float | None, intercept: float = 0.0
    ) -> None:
        """To the target, or without one until the worst violation has shrunk."""
        part, among = dual.take(rows), matrix.among(rows, target is None)
        if target is None:
            self._climb(among, part, intercept, 0.1, 2 * len(rows))
        else:
            self._improve(among, part, target)
        changes, others = part.pulls - dual.pulls[rows], np.delete(np.arange(len(dual.pulls)), rows)
        dual.shortfalls[others] -= matrix.products(rows[changes != 0], changes[changes != 0], others)
        dual.pulls[rows], dual.shortfalls[rows] = part.pulls, part.shortfalls

    def _climb(
        self, matrix: KernelMatrix, dual: DualState, intercept: float, share: float, most_steps: int
    ) -> int:
        climb = pairs.climb_by_pairs if self.has_intercept else pairs.climb_singly
        limits = (intercept, share, int(max(min(most_steps, self.steps_left), 1)))
        n_steps = climb(
            matrix.held, matrix.diagonal, dual.least, dual.most, *limits, dual.pulls, dual.shortfalls
        )
        self.steps_left -= n_steps
        return n_steps

    def _newton(self, matrix: KernelMatrix, dual: DualState, credit: float) -> float:
        """A Newton step for the free rows, since pairs crawl where the kernel is nearly singular among them.

        It may take a few times as long as the pairs have, which is the `credit`. Returns what is left of it.
        """
        free = np.flatnonzero((dual.pulls > dual.least) & (dual.pulls < dual.most))
        size = len(free)
        cost = 2e4 + size * size * (size * np.dtype(matrix.dtype).itemsize / 3000 + 0.7)
        if cost > credit or not 2 <= size <= _MOST_FREE_ROWS:
            return credit
        if (lower := lower_factor(matrix.square(free), matrix.rounding)) is None:
            return -cost
        part, basis = dual.take(free), np.empty((min(size, _MOST_BENDS), size))
        n_bends = follow_step(
            lower, part.least, part.most, self.has_intercept, part.shortfalls.copy(), basis, part.pulls
        )
        changes = part.pulls - dual.pulls[free]
        rises = matrix.products(free, changes)
        if changes.dot(part.shortfalls - 0.5 * rises[free]) > 0:
            dual.pulls[free] = part.pulls
            dual.shortfalls[:] -= rises
        return credit - cost - n_bends * size * size / 30


def _working_rows(dual: DualState, residuals: Array, margin: float, rng: np.random.Generator) -> Array:
    """Up to half are free rows, which must give way to the others: violators, pulling up and pulling down.

    The worst violators are much alike, and a few would cure the rest. So chance has a large say.
    """
    is_free = (dual.pulls > dual.least) & (dual.pulls < dual.most)
    chances = np.square(np.square(rng.random(len(residuals))))
    is_low = dual.pulls == dual.least
    wishes = np.where(is_free, np.abs(residuals), np.where(is_low, residuals, -residuals))
    # A violator needs a partner, which may be no violator itself.
    claims, chosen, room = (wishes + 0.1 * margin) * chances * (dual.least < dual.most), [], _WORKING_ROWS
    for share, group in ((2, is_free), (2, is_low), (1, ~is_free & ~is_low)):
        rows = np.flatnonzero(group & (claims > 0))
        chosen.append(
            rows
            if len(rows) <= room // share
            else rows[np.argpartition(-claims[rows], room // share)[: room // share]]
        )
        room -= len(chosen[-1])
    return np.sort(np.concatenate(chosen))
