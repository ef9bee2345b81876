"""A kernel of low rank, as on a few columns, is a linear problem. Pairs of rows crawl on it."""

import numpy as np

from minrisk.data.design import make_design
from minrisk.data.moments import measure
from minrisk.data.similarity import Kernel, Points
from minrisk.data.storage import Storage
from minrisk.objective.corners import Hinge
from minrisk.objective.risk import Risk
from minrisk.solvers.narrowing import minimise_cornered
from minrisk.solvers.settings import Settings

Array = np.ndarray
_MOST_RANK, _TRIAL_RANK = 600, 200


def kernel_factor(kernel: Kernel, points: Points, room: float) -> Array | None:
    """F with F'F the kernel matrix to rounding, by pivoted Cholesky. None if that takes too many rows."""
    left = kernel.diagonal(points).copy()
    factor, size = np.empty((int(min(_MOST_RANK, room / (24 * len(left)))), len(left))), left.max()
    for rank in range(len(factor)):
        pivot = int(left.argmax())
        if left[pivot] <= 1e-13 * size:
            return factor[:rank] if rank else None
        if rank == _TRIAL_RANK and left.mean() > 1e-3 * size:
            break
        column = kernel.matrix(points.take([pivot]), points)[0] - factor[:rank, pivot] @ factor[:rank]
        factor[rank] = column / np.sqrt(left[pivot])
        left -= factor[rank] ** 2
    return None


def pulls_on_factor(factor: Array, y: Array, costs: Array, has_intercept: bool) -> Array | None:
    rows, rank = np.flatnonzero(costs), len(factor)
    columns = np.ascontiguousarray(factor.T[rows])
    storage, moments = measure(
        Storage(len(rows), rank + 1, columns, np.arange(1, rank + 1), np.zeros(rank)), costs[rows]
    )
    storage.centres *= has_intercept
    ridge = np.r_[0.0, np.full(rank, 1 / costs.sum())]
    held = None if has_intercept else np.arange(rank + 1) == 0
    risk = Risk(make_design(storage, moments, y[rows], costs[rows], None), Hinge(), ridge, held)
    if (slopes := minimise_cornered(risk, None, Settings()).slopes) is None:
        return None
    pulls = np.zeros(len(y))
    pulls[rows] = y[rows] * np.clip(-slopes * y[rows], 0.0, 1.0) * costs[rows]
    rooms = np.minimum(np.abs(pulls), costs - np.abs(pulls))
    if has_intercept and (excess := pulls.sum()):
        if rooms.sum() < abs(excess):
            return pulls if abs(excess) <= 1e-13 * np.abs(pulls).sum() else None
        pulls -= excess * rooms / rooms.sum()
    return pulls
