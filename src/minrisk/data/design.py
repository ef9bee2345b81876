"""All that solvers see of the data: a few reductions over its rows."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from minrisk.data.lazy import lazily
from minrisk.data.moments import Moments
from minrisk.data.storage import Rows, Storage
from minrisk.runtime.caching import cached_property
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum, split_evenly

Array = np.ndarray
LEAST_SAMPLED_ROWS = 10_000
_CACHED_ENTRIES = 2**15
_PRIMES = (5, 11, 17, 29, 47, 79, 127, 211, 353, 587, 977)


def upper_triangle(matrix: Array) -> Array:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def rows_of_runs(starts: Array, run: int, n_rows: int) -> Array:
    if run == 1:
        return starts
    rows = np.add.outer(starts, np.arange(run)).ravel()
    return rows[rows < n_rows]


class RowLoss(Protocol):
    """What a pass needs of a loss. `formula`, if not None, has a `terms` method that compiles."""

    is_quadratic: bool

    @property
    def formula(self) -> Any: ...

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]: ...

    def bend(self, curvature: Array, move: Array) -> Array: ...


class Costs(NamedTuple):
    """Rough nanoseconds on one core, to choose between algorithms. They depend on shapes alone."""

    sweep: float
    gram: float


def blocked_costs(storage: Storage, n_rows: int) -> Costs:
    """For so many rows like these, read in blocks."""
    dense, n_levels, n_patches = len(storage.dense_terms) + 1, len(storage.level_terms), len(storage.patches)
    indexed = storage.indexed_per_row
    sweep = 1e5 + n_rows * (3 + 0.3 * dense + 1.2 * indexed)
    gram = (
        1e5 + n_rows * (dense * (0.6 + dense / 80) + indexed * (indexed + 0.5 * dense)) + storage.n_terms**2
    )
    if not n_patches:
        return Costs(sweep, gram)
    others = (dense - 1) / 2 + n_levels
    return Costs(
        2 * sweep + n_rows * (10 + 2 * n_patches), gram + n_rows * n_patches * 2 * (n_patches + others)
    )


class Design:
    """Rows with their targets, positive weights and offsets. Every result is a weighted mean over them.

    Coefficients are a vector over terms, or a matrix of outputs by terms. `curvature` is per-row state
    that `evaluate` returns and other methods take back; None stands for ones.
    """

    costs: Costs
    cheap_hessian = 2.5  # One that costs up to so many passes is worth forming at every step.
    last_factor: Any = None  # Of `plain_gram`, for `solvers.factors`.
    spacing = 0  # Of a sample's rows in the table that it was taken from, where they are evenly spaced.

    def __init__(
        self, storage: Storage, moments: Moments, y: Array, weights: Array | None, offset: Array | None
    ) -> None:
        self.storage, self.moments, self.y, self.weights, self.offset = storage, moments, y, weights, offset
        self.n_rows, self.n_terms = storage.n_rows, storage.n_terms
        self.total_weight = float(self.n_rows if weights is None else weights.sum())

    @property
    def is_partitioned(self) -> bool:
        return self.storage.is_partitioned

    def sharing_passes(self) -> "Design":
        return self

    def products(self, coef: Array, offset: Array | None = None) -> Array:
        """X @ coef + offset."""
        raise NotImplementedError

    def evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Array | None]:
        """The mean loss, its gradient, and each row's curvature."""
        raise NotImplementedError

    def evaluate_batch(self, loss: RowLoss, coef: Array, starts: Array, run: int) -> tuple[float, Array]:
        """Unbiased estimates of the first two, from the runs of `run` rows that begin at `starts`."""
        batch = self.take(rows_of_runs(starts, run, self.n_rows))
        value, gradient, _ = batch.evaluate(loss, coef)
        heaviness = batch.total_weight / batch.n_rows * self.n_rows / self.total_weight
        return heaviness * value, heaviness * gradient

    def constant_loss(self, loss: RowLoss, intercept: float) -> float:
        if self.offset is not None:
            return self.without_columns().evaluate(loss, np.array([intercept]))[0]
        low, high = self.y.min(), self.y.max()
        if np.count_nonzero(is_high := self.y == high) + np.count_nonzero(self.y == low) == self.n_rows:
            share = self.mean_of(is_high)  # Two classes have only two losses.
            return float(loss.terms(np.array([low, high]), np.full(2, intercept))[0].dot([1 - share, share]))
        total = self.sum_rows(
            lambda y, _, weights: weights * loss.terms(y, np.full(len(y), intercept))[0], None
        )
        return float(total) / self.total_weight

    def hessian_product(self, loss: RowLoss, curvature: Array | None, direction: Array) -> Array:
        raise NotImplementedError

    def gram(self, curvature: Array | None = None) -> Array:
        """The mean of curvature * x x'."""
        raise NotImplementedError

    def rough_gram(self, curvature: Array) -> Array:
        """`gram` less at most a hundredth of the curvature, which often leaves few rows to read."""
        rows = np.flatnonzero(curvature >= 0.01 * self.mean_of(curvature))
        return (
            self._gram_of(rows, curvature[rows]) if 0 < 2 * len(rows) < self.n_rows else self.gram(curvature)
        )

    def _gram_of(self, rows: Array, curvature: Array) -> Array:
        part = self.take(rows)
        return part.gram(curvature) * (part.total_weight / self.total_weight)

    def gram_diagonal(self, curvature: Array | None) -> tuple[Array, Array]:
        """The first row and the diagonal of `gram`."""
        raise NotImplementedError

    @cached_property
    def plain_gram(self) -> Array:
        return self.gram()

    def target_products(self, shift: float) -> tuple[Array, float]:
        """The means of t * x and of t * t, where t is the target less its offset and `shift`."""
        target = self.y - shift if self.offset is None else self.y - shift - self.offset
        return self.mean_products(target), self.mean_of(target * target)

    @property
    def has_plain_gram(self) -> bool:
        return "plain_gram" in self.__dict__

    def weighted(self, curvature: Array | None) -> Array | None:
        if curvature is None or self.weights is None:
            return self.weights if curvature is None else curvature
        return self.weights * curvature

    def mean_products(self, values: Array) -> Array:
        """The mean of values * x."""
        raise NotImplementedError

    def row_shares(self, curvature: Array | None = None) -> Array:
        """Each row's share of the weight, times its curvature."""
        weights = self.weighted(curvature)
        return (np.ones(self.n_rows) if weights is None else weights) / self.total_weight

    def take(self, rows: Rows) -> "Design":
        """Some rows, which keep the whole table's centres and moments."""
        weights, offset = (
            v if v is None else np.ascontiguousarray(v[rows]) for v in (self.weights, self.offset)
        )
        return make_design(
            self.storage.take(rows), self.moments, np.ascontiguousarray(self.y[rows]), weights, offset
        )

    def gathered(self, mask: Array, values: Array) -> "tuple[Design, Array] | None":
        """The marked rows and their values, in memory. None if a partitioned table has too many."""
        return (self, values) if mask.all() else (self.take(np.flatnonzero(mask)), values[mask])

    @property
    def sampled_rows(self) -> "Design | None":
        """Those that are at hand."""
        return self

    def with_targets(self, y: Array) -> "Design":
        """It shares all that is known of the columns. Whatever holds targets is made anew."""
        twin = copy(self)
        twin.y = y
        for name in ("sample", "_tiny_sample", "_with_target"):
            vars(twin).pop(name, None)
        return twin

    def flattened(self) -> "Design":
        if not self.storage.patches:
            return self
        return make_design(self.storage.flattened(), self.moments, self.y, self.weights, self.offset)

    @cached_property
    def weights_are_counts(self) -> bool:
        return self.weights is None or bool(np.all(self.weights == np.round(self.weights)))

    @property
    def n_observations(self) -> float:
        """Whole weights count as repeated rows."""
        return self.total_weight if self.weights_are_counts else self.n_rows

    def mean_of(self, values: Array) -> float:
        return (values.sum() if self.weights is None else self.weights.dot(values)) / self.total_weight

    def triangular_factor(self, curvature: Array | None) -> Array:
        """R with R'R = `gram`, by merged QR factors: slower, but it squares no condition number."""
        weights = self.weighted(curvature)

        def factor(rows: slice) -> Array:
            triangle: Array = np.empty((0, self.n_terms))
            for part in chunks(rows, max(8 * self.n_terms, 2**16 // self.n_terms)):
                matrix = self.storage.expand(part)
                if weights is not None:
                    matrix *= np.sqrt(weights[part])
                triangle = upper_triangle(np.hstack([triangle.T, matrix]).T)
            return triangle

        triangles = parallel_map(factor, split_evenly(self.n_rows, 1 if self.storage.is_small else 4))
        return upper_triangle(np.vstack(triangles)) / np.sqrt(self.total_weight)

    def sum_rows(self, function: Callable[[Array, Array, Any], Array], coef: Array | None) -> Any:
        """The sum over rows of `function(y, eta, weights)`. Without coefficients it must ignore eta."""
        eta = self.y if coef is None else self.products(coef, self.offset)

        def block(rows: slice) -> Any:
            weights = 1.0 if self.weights is None else self.weights[rows]
            return np.sum(function(self.y[rows], eta[..., rows], weights), axis=-1)

        return parallel_sum(block, chunks(slice(0, self.n_rows), _CACHED_ENTRIES))

    def map_rows(self, function: Callable[[Array, Array], Array], coef: Array) -> Array:
        """Per-row state `function(y, eta)`, in the shape of eta."""
        eta = self.products(coef, self.offset)

        def block(rows: slice) -> None:
            eta[..., rows] = function(self.y[rows], eta[..., rows])

        parallel_map(block, chunks(slice(0, self.n_rows), _CACHED_ENTRIES))
        return eta

    def without_columns(self) -> "Design":
        moments = Moments(np.ones(1), np.zeros(1))
        return make_design(Storage.intercept_only(self.n_rows), moments, self.y, self.weights, self.offset)

    @cached_property
    def mean_squares(self) -> Array:
        """The diagonal of `plain_gram`, known without a pass."""
        return self.moments.variance + np.square(self.moments.mean - self.storage.term_centres())

    @cached_property
    def sample(self) -> "Design | None":
        """A share of the rows whose curvature is like the whole's, if there is one and it saves work."""
        return self._spaced_rows(max(self.n_rows // 17, self._least_sample), (5, 11, 13, 17))

    @property
    def _least_sample(self) -> int:
        return max(45 * self.n_terms, LEAST_SAMPLED_ROWS // 5)

    def _spaced_rows(self, size: int, strides: tuple[int, ...]) -> "Design | None":
        if 5 * size > self.n_rows or not self._has_every_level(size):
            return None
        # Evenly spaced rows need no copy, and a prime spacing is the least likely to follow a period.
        rows = slice(None, None, max(stride for stride in strides if stride * size <= self.n_rows))
        sample = self._sample_of(rows)
        sample.spacing = rows.step
        return sample if self._is_like(sample) else None

    def _sample_of(self, rows: slice) -> "Design":
        return self.take(rows)

    def _has_every_level(self, size: int) -> bool:
        return all(self.moments.mean[terms].min() * size >= 20 for terms in self.storage.level_terms)

    def _is_like(self, sample: "Design") -> bool:
        """It may have missed a rare column."""
        varies = self.moments.variance > 0
        first, second = sample.gram_diagonal(None)
        ratio = (second - first * first)[varies] / self.moments.variance[varies]
        return bool(np.all((ratio > 1 / 3) & (ratio < 3)))

    @property
    def smallest_sample(self) -> "Design":
        """Or else itself. Samples that are already made may have been checked further, so they come first."""
        if "sample" not in vars(self) and self._tiny_sample is not None:
            return self._tiny_sample
        return self if self.sample is None else self.sample.smallest_sample

    @cached_property
    def _tiny_sample(self) -> "Design | None":
        return self._spaced_rows(self._least_sample, _PRIMES)


class ExpandedDesign(Design):
    """A small table, as one plain matrix in NumPy."""

    def __init__(
        self, storage: Storage, moments: Moments, y: Array, weights: Array | None, offset: Array | None
    ) -> None:
        super().__init__(storage, moments, y, weights, offset)
        self.matrix = storage.expand()
        self.shares = (self.matrix[0] if weights is None else weights) / self.total_weight
        size = self.matrix.size
        self.costs = Costs(15e3 + 6 * self.n_rows + 0.3 * size, 4e3 + size * (0.5 + self.n_terms / 30))

    def products(self, coef: Array, offset: Array | None = None) -> Array:
        return coef.dot(self.matrix) if offset is None else coef.dot(self.matrix) + offset

    def evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Array | None]:
        values, slopes, curvature = loss.terms(self.y, self.products(coef, self.offset))
        gradient = (slopes * self.shares).dot(self.matrix.T)
        return float(self.shares.dot(values)), gradient, None if loss.is_quadratic else curvature

    def evaluate_batch(self, loss: RowLoss, coef: Array, starts: Array, run: int) -> tuple[float, Array]:
        rows = rows_of_runs(starts, run, self.n_rows)
        matrix, shares = self.matrix[:, rows], self.shares[rows] * (self.n_rows / len(rows))
        eta = coef.dot(matrix) if self.offset is None else coef.dot(matrix) + self.offset[rows]
        values, slopes, _ = loss.terms(self.y[rows], eta)
        return float(shares.dot(values)), (slopes * shares).dot(matrix.T)

    def hessian_product(self, loss: RowLoss, curvature: Array | None, direction: Array) -> Array:
        move = direction.dot(self.matrix)
        return ((move if curvature is None else loss.bend(curvature, move)) * self.shares).dot(self.matrix.T)

    def mean_products(self, values: Array) -> Array:
        return self.matrix.dot(values * self.shares)

    def gram(self, curvature: Array | None = None) -> Array:
        weights = self.shares if curvature is None else self.shares * curvature
        if self.matrix.size <= _CACHED_ENTRIES:
            return (self.matrix * weights).dot(self.matrix.T)
        gram, roots = np.zeros((self.n_terms, self.n_terms)), np.sqrt(weights)
        for rows in chunks(slice(0, self.n_rows), max(_CACHED_ENTRIES // self.n_terms, 4 * self.n_terms)):
            scaled = self.matrix[:, rows] * roots[rows]
            gram += scaled @ scaled.T
        return gram

    def _gram_of(self, rows: Array, curvature: Array) -> Array:
        scaled = self.matrix.T[rows] * np.sqrt(self.shares[rows] * curvature)[:, None]
        return scaled.T @ scaled

    def gram_diagonal(self, curvature: Array | None) -> tuple[Array, Array]:
        weights = self.shares if curvature is None else self.shares * curvature
        return self.matrix.dot(weights), np.einsum("ji,ji,i->j", self.matrix, self.matrix, weights)


def make_design(
    storage: Storage, moments: Moments, y: Array, weights: Array | None, offset: Array | None
) -> Design:
    if storage.is_small:
        return ExpandedDesign(storage, moments, y, weights, offset)
    if storage.is_partitioned:
        from minrisk.data.partitioned_design import PartitionedDesign

        return PartitionedDesign(cast(Any, storage), moments, y, weights, offset)
    if storage.patches:
        from minrisk.data.patched_design import PatchedDesign

        return PatchedDesign(storage, moments, y, weights, offset)
    from minrisk.data.blocked_design import BlockedDesign

    return BlockedDesign(storage, moments, y, weights, offset)


def scores(storage: Storage, coef: Array, offset: Array | None) -> Array:
    """X @ coef + offset for new rows, which have no targets and may have unseen levels."""
    if storage.is_small:
        eta = coef.dot(storage.expand())
        return eta if offset is None else eta + offset
    if storage.is_partitioned:
        return lazily(scores, storage.local, coef, offset, ndim=coef.ndim)
    from minrisk.data.blocks import Blocks

    eta = Blocks(storage).scores(coef, offset)
    if storage.patches:
        from minrisk.data.patch_products import add_scores

        add_scores(storage, coef, eta)
    for terms, shares, rows in storage.averaged:  # Their stored code is the first level's.
        eta[..., rows] += (coef[..., terms] @ shares - coef[..., terms.start])[..., None]
    return eta
