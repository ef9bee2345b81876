"""The least-squares lasso path on a wide, dense table, checking several penalties in each pass.

On its working set the quadratic model is exact, so only the check of the other terms needs the table. That
check is one product for a batch of penalties, on a float32 copy; terms near its margin of error join the set.
"""

import numpy as np

from minrisk.data.design import Design
from minrisk.runtime.threads import chunks, parallel_map
from minrisk.solvers.coordinate import CoordinateSolver
from minrisk.solvers.history import History
from minrisk.solvers.local_models import GrowingGramModel
from minrisk.solvers.settings import MOST_GRAM_TERMS
from minrisk.solvers.solution import PathPoint

Array = np.ndarray
_BATCH_RATIO = 0.78  # How far the penalty falls within one batch.
_FLOAT32_ERROR = 1e-5  # Of a mean product, relative to its factors' root mean squares.


class _Screen:
    """The terms after the intercept, standardised and in float32, in tiles that BLAS need not repack."""

    def __init__(self, design: Design) -> None:
        storage, n_rows, self.spreads = design.storage, design.n_rows, np.sqrt(design.mean_squares)
        n_columns, width = design.n_terms - 1, max(2**12 // n_rows, 1) * 16
        self.tiles = np.empty((-(-n_columns // width), n_rows, width), dtype=np.float32)
        self.parts = chunks(slice(0, len(self.tiles)), max(1024 // width, 1))
        scales = 1 / np.maximum(self.spreads[1:], 1e-300)

        def fill(part: slice) -> None:
            columns = slice(part.start * width, min(part.stop * width, n_columns))
            buffer = np.zeros((64, (part.stop - part.start) * width))
            for rows in chunks(slice(0, n_rows), len(buffer)):
                padded = buffer[: rows.stop - rows.start]
                centred = padded[:, : columns.stop - columns.start]
                np.subtract(storage.dense_values(rows, columns), storage.centres[columns], out=centred)
                centred *= scales[columns]
                self.tiles[part, rows] = padded.reshape(len(padded), -1, width).transpose(1, 0, 2)

        parallel_map(fill, self.parts)

    def products(self, residuals: Array) -> Array:
        """Each row of `residuals` times each term."""
        size = max(float(np.abs(residuals).max()), 1e-300)
        scaled = (residuals / size).astype(np.float32)
        by_tile = np.concatenate(parallel_map(lambda part: scaled @ self.tiles[part], self.parts))
        products = np.zeros((len(residuals), len(self.spreads)))
        products[:, 1:] = by_tile.transpose(1, 0, 2).reshape(len(residuals), -1)[:, : len(self.spreads) - 1]
        products *= self.spreads * size
        return products


def solve_in_batches(solver: CoordinateSolver, alphas: Array) -> list[PathPoint]:
    """The first of the path's points: all of them, unless the working set outgrows a Gram matrix."""
    model, design, penalty = solver.model, solver.risk.design, solver.penalty
    assert isinstance(model, GrowingGramModel)
    screen, origin = _Screen(design), solver.point
    points: list[PathPoint] = []
    model.prepare(origin, np.union1d(solver.unpenalised, np.flatnonzero(origin.coef * model.outside)), False)
    roots = np.sqrt(model.shares)
    first_residuals = roots * (design.products(origin.coef, design.offset) - design.y)
    coef, urgency = origin.coef, penalty.pulls(origin.gradient, 0.0) * solver.inverse_lasso / alphas[0]
    while len(points) < len(alphas):
        batch = alphas[len(points) :]
        batch = batch[: max(np.count_nonzero(batch >= _BATCH_RATIO * batch[0]), 1)][:12]
        wanted = np.flatnonzero(model.outside & (urgency > 0.93))
        room = max(int(np.count_nonzero(coef)) // 2, 100)
        wanted = wanted if len(wanted) <= room else wanted[np.argpartition(-urgency[wanted], room)[:room]]
        if len(model.terms) + len(wanted) > MOST_GRAM_TERMS:
            break
        model.prepare(origin, wanted, False)
        terms, size = model.terms, len(model.terms)
        pull = origin.gradient[0] * model.profiles_intercept
        values = coef[terms]
        slope = (
            origin.gradient[terms]
            - pull * model.means
            + model.gram[:size, :size] @ (values - origin.coef[terms])
        )
        solutions, converged = np.empty((len(batch), size)), True
        for alpha, solution in zip(batch, solutions):
            ridge = alpha * penalty.ridge[terms] + penalty.prior[terms]
            tolerance = (
                0.1 * solver.tol * (points[-1].history[-1] if points else origin.value) + 1e-24 * origin.value
            )
            converged &= model.descend(alpha * penalty.lasso[terms], ridge, tolerance, values, slope)
            solution[:] = values
        steps = solutions - origin.coef[terms]
        residuals = first_residuals - pull * roots + steps @ model.columns[:size]
        gradients, squares = screen.products(residuals * roots), np.einsum("bi,bi->b", residuals, residuals)
        margins = _FLOAT32_ERROR * np.sqrt(squares.max()) * screen.spreads
        ratios = (penalty.pulls(gradients, 0.0) + margins) * (solver.inverse_lasso * model.outside)
        ratios /= batch[:, None]
        failed = ratios.max(axis=1) > 1
        n_good = int(failed.argmax()) if failed.any() else len(batch)
        for k in range(n_good):
            coef = np.zeros(len(coef))
            coef[terms] = solutions[k]
            coef[0] = origin.coef[0] - pull - model.means @ steps[k]
            active = np.r_[0, terms[solutions[k] != 0]]
            value = squares[k] / 2 + penalty.value(batch[k], active, coef[active])
            points.append(PathPoint(active, coef[active], squares[k] / 2, 0.0, converged, History([value])))
        urgency = ratios.max(axis=0)
        if len(batch) > 1 and len(points) < len(alphas):  # Gradients are piecewise linear in the penalty.
            horizon = max(_BATCH_RATIO * alphas[len(points)], alphas[-1])
            reach = (batch[-1] - horizon) / (batch[0] - batch[-1])
            ahead = gradients[-1] + reach * (gradients[-1] - gradients[0])
            urgency = np.maximum(
                urgency + (urgency > 1), penalty.pulls(ahead, 0.0) * solver.inverse_lasso / horizon
            )
    if len(points) < len(alphas):
        solver.trail = solver.trail._replace(point=solver.risk.evaluate(coef))
    return points
