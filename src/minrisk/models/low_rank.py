"""An approximation of a kernel by a few hundred columns, which any linear model can fit."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from minrisk.data.columns import Columns
from minrisk.data.schema import Schema
from minrisk.data.similarity import Kernel
from minrisk.data.table import as_table, refuse_partitions
from minrisk.data.vectors import as_weights
from minrisk.errors import InputError
from minrisk.models import by_partition
from minrisk.models.kernel_fit import KernelFit, KernelSpace
from minrisk.models.table_reader import TableReader
from minrisk.runtime.threads import chunks, own_threads, parallel_map
from minrisk.solvers.settings import check_seed

Array = np.ndarray
MOST_RANK = 10_000


def choose_landmarks(
    space: KernelSpace, kernel: Kernel, rows: Any, weights: Array | None, rank: Any, random_state: Any
) -> KernelFit:
    """Nystrom's method: outputs whose products are the kernel, as far as random rows span it."""
    if not (isinstance(rank, Integral) and 1 <= int(rank) <= MOST_RANK):
        raise InputError(f"rank must be a whole number from 1 to {MOST_RANK:,}; got {rank!r}.")
    check_seed(random_state)
    n_rows, chances = rows.shape[0], None if weights is None else weights / weights.sum()
    chosen = np.random.default_rng(random_state).choice(
        n_rows, min(int(rank), n_rows), replace=False, p=chances
    )
    landmarks = rows[np.sort(chosen)]
    points = space.points(kernel, landmarks)
    values, vectors = np.linalg.eigh(kernel.matrix(points, points))
    kept = values >= 1e-11 * values[-1]
    coef = (vectors[:, kept] / np.sqrt(np.maximum(values[kept], 1e-300)))[:, ::-1]
    return KernelFit(space, kernel, landmarks, np.ascontiguousarray(coef), np.zeros(1))


def features(landmarks: KernelFit, rows: Any, dtype: Any = np.float64) -> Array:
    space, kernel = landmarks.space, landmarks.kernel
    points, own = space.points(kernel, rows), space.points(kernel, landmarks.rows)
    result = np.empty((points.n_rows, landmarks.coef.shape[1]), dtype)

    def fill(part: slice) -> None:
        result[part] = kernel.matrix(points.take(part), own) @ landmarks.coef

    parallel_map(fill, chunks(slice(0, points.n_rows), 512))
    return result


def missed_share(landmarks: KernelFit, rows: Any, weights: Array | None) -> float:
    """Of the kernel matrix's trace, on up to 2,000 rows. What is missed is a kernel, so this bounds it."""
    some = slice(None, None, rows.shape[0] // 2000 + 1)
    whole = landmarks.kernel.diagonal(landmarks.space.points(landmarks.kernel, rows[some]))
    kept = np.square(features(landmarks, rows[some])).sum(axis=1)
    means = np.average([whole - kept, whole], axis=1, weights=None if weights is None else weights[some])
    return float(max(means[0], 0.0) / (means[1] or 1.0))


@dataclass(eq=False, repr=False)
class LowRankKernel(TransformerMixin, TableReader):
    """Up to `rank` columns whose products approximate an "rbf" or a "poly" kernel.

    Follow it with a linear model that has a ridge penalty and `standardize=False`. The other options are
    those of `SVMClassifier`. `kernel_error_` is the share of the kernel's trace that it misses.
    """

    kernel: str = "rbf"
    _: KW_ONLY
    rank: int = 500
    gamma: Any = "scale"
    degree: int = 3
    coef0: float = 1.0
    columns: Columns | None = None
    standardize: bool = True
    n_jobs: int | None = None
    random_state: Any = 0

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        refuse_partitions(
            X, "LowRankKernel's fit", "a linear model with splines, such as formula='bs(x, df=8)'"
        )
        table = as_table(X)
        if (weights := as_weights(sample_weight, table.n_rows)) is not None and not weights.all():
            table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        with own_threads(self.n_jobs):
            space, rows = KernelSpace.learn(table, weights, self.columns, self.standardize, self.kernel)
            kernel = space.kernel(self.kernel, self.gamma, self.degree, self.coef0)
            self.landmarks_ = choose_landmarks(space, kernel, rows, weights, self.rank, self.random_state)
            self.kernel_error_ = missed_share(self.landmarks_, rows, weights)
        space.schema.owner, self.gamma_ = type(self).__name__, kernel.gamma
        self.n_features_in_ = table.n_columns
        return self

    @by_partition.giving(lambda model: np.empty((0, model.landmarks_.coef.shape[1])))
    @np.errstate(all="ignore")
    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        with own_threads(self.n_jobs):
            return features(self.landmarks_, self.landmarks_.space.rows_of(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([f"kernel{k}" for k in range(self.landmarks_.coef.shape[1])], dtype=object)

    @property
    def schema_(self) -> Schema:
        return self.landmarks_.space.schema
