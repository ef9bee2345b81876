"""The minimum of a quadratic loss on some terms, and how it moves when a candidate enters or leaves.

For least squares all of this is exact. For other losses it predicts, as Wald and score tests do.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from minrisk.solvers.aliasing import skipping_cholesky
from minrisk.solvers.factors import Factor

Array = np.ndarray

# The share of a term's square that others leave unexplained. Below the first it is rounding; below the
# second, updates of an inverse lose too many digits.
SPANNED, SOUND = 1e-10, 1e-7
_NONE = np.empty(0, dtype=np.intp)


def independent_factor(matrix: Array, squares: Array) -> tuple[Array, Array]:
    """The Cholesky factor of the terms that add to those before, judged by their `squares`; and these."""
    if not len(matrix):
        return matrix, _NONE
    lower, failed = lapack.dpotrf(matrix, 1)
    if not failed and np.count_nonzero(np.square(lower.diagonal()) > SPANNED * squares) == len(matrix):
        return lower, np.arange(len(matrix))
    live = np.flatnonzero(matrix.diagonal() > SPANNED * squares)
    factor: Factor = skipping_cholesky(matrix, live)[0]
    assert factor.free is not None
    is_faint = factor.lower.diagonal() ** 2 <= SPANNED * squares[factor.free]
    if is_faint.any():
        rest = np.delete(live, np.searchsorted(live, factor.free[is_faint.argmax()]))
        lower, kept = independent_factor(matrix[np.ix_(rest, rest)], squares[rest])
        return lower, rest[kept]
    return factor.lower, factor.free


def solve_lower(lower: Array, right: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(lower, right, 1, transposed)[0] if len(lower) else right


def block_change(matrix: Array, pull: Array, squares: Array) -> float:
    """pull' inv(matrix) pull / 2, without the terms that add nothing."""
    lower, kept = independent_factor(matrix, squares)
    return 0.5 * float(np.square(solve_lower(lower, pull[kept])).sum())


def single_changes(pull: Array, spread: Array, squares: Array) -> Array:
    return np.divide(0.5 * pull * pull, spread, out=np.zeros(len(pull)), where=spread > SPANNED * squares)


def changes(matrix: Array, pull: Array, squares: Array, owners: Array, count: int) -> Array:
    """`block_change` for each of `count` candidates. Negative owners are none of them."""
    owned = (owners >= 0).nonzero()[0]
    totals = np.bincount(owners[owned], single_changes(pull, matrix.diagonal(), squares)[owned], count) + 0.0
    if len(wide := owned[np.bincount(owners[owned])[owners[owned]] > 1]):
        # A few small blocks cost less as one block-diagonal matrix than one by one.
        for at in [wide] if len(wide) <= 100 else [wide[owners[wide] == c] for c in np.unique(owners[wide])]:
            blocks = matrix.take(at, 0).take(at, 1) * (owners[at] == owners[at, None])
            lower, kept = independent_factor(blocks, squares[at])
            totals[owners[at]] = 0.0
            totals += np.bincount(owners[at[kept]], 0.5 * solve_lower(lower, pull[at[kept]]) ** 2, count)
    return totals


class Minimum(NamedTuple):
    """The arrays run over the coefficients that are estimated, which lie at `places` and belong to `owners`.

    replaceable: candidates that aliased terms could stand in for, so that `without` overstates their cost.
    is_sound: whether `without` is accurate.
    origin: what the caller wants to remember of where the quadratic came from.
    """

    value: float
    places: Array
    owners: Array
    coef: Array
    inverse: Array
    replaceable: Array = _NONE
    is_sound: bool = False
    origin: Any = None

    def costs(self, count: int) -> Array:
        """The rise of the loss if each candidate left, or less."""
        costs = changes(self.inverse, self.coef, self.inverse.diagonal(), self.owners, count)
        costs[self.replaceable] = 0.0
        return costs

    def without(self, members: Array) -> "Minimum":
        """The minimum once the candidates in this mask have left."""
        leaves = members[self.owners] & (self.owners >= 0)
        gone, left = leaves.nonzero()[0], (~leaves).nonzero()[0]
        rows = self.inverse[gone]
        lower, kept = independent_factor(rows[:, gone], self.inverse.diagonal()[gone])
        coupling, moves = solve_lower(lower, rows[kept][:, left]), solve_lower(lower, self.coef[gone[kept]])
        inverse = self.inverse.take(left, 0).take(left, 1)
        if coupling.size:
            inverse = blas.dgemm(-1.0, coupling, coupling, 1.0, inverse.T, trans_a=1, overwrite_c=1).T
        value, coef = self.value + 0.5 * float(moves @ moves), self.coef[left] - moves @ coupling
        return Minimum(
            value, self.places[left], self.owners[left], coef, inverse, _NONE, self.is_sound, self.origin
        )


def minimise(
    value: float, pull: Array, hessian: Array, start: Array, places: Array, owners: Array
) -> Minimum:
    """Of value - pull's + s'Hs / 2 over steps s from `start`. Of aliased terms the later are left out."""
    squares = hessian.diagonal()
    lower, kept = independent_factor(hessian, squares)
    root = lapack.dtrtri(lower, 1)[0] if len(kept) else np.empty((0, 0))
    inverse, whitened, replaceable = root.T @ root, root @ pull[kept], _NONE
    if len(kept) < len(pull):
        aliased = np.setdiff1d(np.arange(len(pull)), kept)
        parts = np.square(inverse @ hessian[np.ix_(kept, aliased)]) * squares[kept, None]
        replaceable = owners[kept][(parts > SPANNED * squares[aliased]).any(axis=1) & (owners[kept] >= 0)]
    is_sound = len(kept) == len(pull) and bool((inverse.diagonal() * squares < 1 / SOUND).all())
    value -= 0.5 * float(whitened @ whitened)
    coef = start[kept] + whitened @ root
    return Minimum(value, places[kept], owners[kept], coef, inverse, replaceable, is_sound)
