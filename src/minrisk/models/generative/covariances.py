"""The classes' covariances, decomposed once so that any shrinkage of them is cheap."""

from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import numpy as np

from minrisk.data.class_moments import ColumnMoments, beyond_rounding, degrees_of_freedom, ratio
from minrisk.data.class_scatter import ClassScatter
from minrisk.models.estimation import Status
from minrisk.runtime.threads import parallel_map
from minrisk.solvers.aliasing import skipping_cholesky

Array = np.ndarray
_THREADED_TERMS = 64
_RESOLUTION = 1e-10  # Products of columns cannot tell a smaller eigenvalue of their correlations from 0.


@dataclass
class Spectrum:
    """A correlation matrix's eigenvalues, which shrinkage s moves to (1 - s) * value + s.

    basis: directions by terms: the eigenvectors, times the `scales`, which are 1 / sd, or 0 if left out.
    n_null: how many more directions there are, in which the rows do not vary.
    floor: the variance of such directions at s = 0, which is what one more row would give them.
    """

    values: Array
    basis: Array
    scales: Array
    n_null: int
    floor: float

    def variances(self, shrinkage: Array) -> tuple[Array, Array]:
        """For each shrinkage, along the basis and in the other directions."""
        null = np.where(shrinkage > 0, np.maximum(shrinkage, _RESOLUTION), self.floor)
        shrunk = (1 - (column := shrinkage[:, None])) * self.values + column
        return np.where(self.values > 0, shrunk, null[:, None]), null

    def precisions(self, shrinkage: Array) -> tuple[Array, Array]:
        """The inverse covariance is basis' diag(first) basis + second * diag(scales^2)."""
        along, null = self.variances(shrinkage)
        everywhere = (self.n_null > 0) / null
        return 1 / along - everywhere[:, None], everywhere

    def log_determinants(self, shrinkage: Array) -> Array:
        along, null = self.variances(shrinkage)
        of_scales = -2 * np.log(self.scales[self.scales > 0]).sum()
        return np.log(along).sum(axis=1) + self.n_null * np.log(null) + of_scales

    def solve(self, vectors: Array, shrinkage: Array) -> Array:
        """Shrinkages by vectors by terms: the inverse covariance times each vector."""
        along, everywhere = self.precisions(shrinkage)
        solved = (vectors @ self.basis.T * along[:, None]) @ self.basis
        return solved + everywhere[:, None, None] * (vectors * self.scales**2) if self.n_null else solved

    @property
    def is_singular(self) -> bool:
        return bool(self.n_null or self.rank < len(self.values))

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    def singular_terms(self) -> Array:
        """A mask of those that take part in a direction without spread."""
        spanned = np.square(ratio(self.basis[self.values > 0], self.scales)).sum(axis=0)
        return (self.scales > 0) & (spanned < 1 - 1e-8)


class Covariances:
    """Pooled and by class, dividing by the degrees of freedom.

    bases: terms that an unshrunk fit leaves out, as it does those that repeat others; None for a shrunk fit.
    status: of each term after the intercept.
    """

    def __init__(self, sums: ClassScatter, bases: Array | None) -> None:
        self.sums, total, one_row = sums, sums.weights.total, sums.weights.one_row
        self.freedom, self.n_rows = degrees_of_freedom(total, one_row), ratio(total, one_row)
        within = sums.pooled()
        squares = sums.diagonal(within)
        by_class = np.broadcast_to(total[:, None], sums.means.shape)
        self.mean, overall = ColumnMoments(by_class, sums.means, squares[None]).overall()
        self._size = np.abs(sums.centres) + np.abs(sums.means[total > 0]).max(axis=0)
        overall = beyond_rounding(overall, self._size)
        pooled = beyond_rounding(ratio(squares, self.freedom.sum()), self._size)
        self._pooled, self._overall, self._is_shrunk = pooled, overall, bases is None
        self.status = np.where(overall > 0, Status.ESTIMATED, Status.CONSTANT).astype(np.int8)
        if bases is not None:
            self.status[bases - 1] = Status.OMITTED
        pooling = (within, self.freedom.sum(), self.n_rows.sum())
        self._kept = self._estimated()
        self.pooled = self._spectrum(*pooling)
        if bases is not None and not sums.are_roots and self.pooled.rank < len(self.pooled.values):
            self.status[self._aliased(within, pooled > 0)] = Status.ALIASED
            self._kept = self._estimated()
            self.pooled = self._spectrum(*pooling)

    def _estimated(self) -> Array:
        return (self.status == Status.ESTIMATED.value).nonzero()[0]

    @cached_property
    def by_class(self) -> list[Spectrum]:
        classes = list(zip(self.sums.scatters, self.freedom, self.n_rows))
        if len(self.status) < _THREADED_TERMS:
            return list(starmap(self._spectrum, classes))
        return parallel_map(lambda own: self._spectrum(*own), classes)

    @property
    def spectra(self) -> list[Spectrum]:
        """Those that the boundary uses."""
        return [self.pooled] if len(self.sums.scatters) == 1 else self.by_class

    def _spectrum(self, scatter: Array, freedom: Array, n_rows: float) -> Spectrum:
        kept = self._kept
        squares = self.sums.diagonal(scatter)
        variance = beyond_rounding(ratio(squares, freedom), self._size)
        scales, varies = np.zeros(len(variance)), variance > 0
        if np.count_nonzero(varies) < len(varies):
            # A term without spread borrows the other classes' in full, so its scale makes up for the floor.
            lent = self._pooled * (1.0 if self._is_shrunk else max(n_rows, 1.0))
            variance = np.where(varies, variance, np.where(lent > 0, lent, self._overall))
        scales[kept] = variance[kept] ** -0.5
        to_unit = 1 / np.sqrt(np.where(varies, squares, np.inf)[kept])
        if self.sums.are_roots:
            root = scatter[:, kept] * to_unit
            values, vectors = np.linalg.eigh(root @ root.T)
            is_real = values > _RESOLUTION * max(values.max(initial=0.0), 1.0)
            values = values[is_real]
            vectors = root.T @ (vectors[:, is_real] / np.sqrt(values))
        else:
            values, vectors = np.linalg.eigh(scatter.take(kept, 0).take(kept, 1) * to_unit * to_unit[:, None])
            values[values < _RESOLUTION] = 0.0
        basis = np.zeros((len(values), len(scales)))
        basis[:, kept] = vectors.T * scales[kept]
        return Spectrum(values, basis, scales, len(kept) - len(values), 1 / max(n_rows, 1.0))

    def _aliased(self, within: Array, varies: Array) -> Array:
        """The terms that earlier ones span in all rows. If rows are merely too few for the terms, none."""
        total, free = self.sums.weights.total, self._kept
        spread = (self.sums.means - self.mean) * np.sqrt(total)[:, None]
        between, within = spread.T @ spread, within * varies * varies[:, None]
        # Classes that lie far apart would make every term look like every other.
        between /= max(ratio(between.diagonal(), within.diagonal()).max(), 1.0)
        aliased = skipping_cholesky(within + between, free)[1]
        rank, n_classes = len(free) - len(aliased), np.count_nonzero(total)
        is_saturated = rank - self.pooled.rank >= n_classes - 1 and varies[free].all()
        return aliased[:0] if is_saturated else aliased
