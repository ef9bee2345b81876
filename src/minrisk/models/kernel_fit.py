"""How a kernel sees a table, and a fitted sum of kernels."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from minrisk.data.columns import Columns
from minrisk.data.encoding import encode, report_gaps
from minrisk.data.learning import learn
from minrisk.data.schema import Schema
from minrisk.data.similarity import Kernel, Points, scaled_rows
from minrisk.data.table import Table
from minrisk.errors import InputError, check_choice
from minrisk.runtime.threads import own_threads

Array = np.ndarray


@dataclass
class KernelSpace:
    """Terms, less their `centres`, times their `scales`. For sparse rows, `origin` is the centring left.

    spread: the terms' summed variance, whose inverse is the default gamma.
    """

    schema: Schema
    centres: Array
    scales: Array
    origin: Array | None
    spread: float

    @classmethod
    def learn(
        cls,
        table: Table,
        weights: Array | None,
        columns: Columns | None,
        standardize: bool,
        kind: str,
        centre: bool = True,
    ) -> tuple["KernelSpace", Any]:
        """Also returns the table's own rows in that space."""
        schema, storage, (means, variances), offset, gaps = learn(table, columns, None, weights)
        if offset is not None:
            raise InputError("A kernel takes no exposure or offset.")
        report_gaps(schema, gaps)
        scales = np.ones(storage.n_terms)
        if standardize:
            scales = np.divide(1.0, np.sqrt(variances), out=np.zeros(len(scales)), where=variances > 0)
            scales[schema.indicator_terms()] = 1.0
        centres, origin = means if (standardize and centre) or kind == "rbf" else np.zeros(len(means)), None
        if storage.n_terms > max(200, 10 * (len(storage.dense_terms) + storage.indexed_per_row)):
            centres, origin = storage.term_centres(), ((centres - storage.term_centres()) * scales)[1:]
        space = cls(schema, centres, scales, origin, float(variances.dot(scales * scales)) or 1.0)
        return space, scaled_rows(storage, centres, scales, origin is not None)

    def rows_of(self, X: Any) -> Any:
        storage, _, gaps = encode(self.schema, self.schema.align(X).with_whole_entries(), self.schema.numbers)
        report_gaps(self.schema, gaps)
        storage = storage if self.origin is None else storage.centred_on(self.centres)
        return scaled_rows(storage, self.centres, self.scales, self.origin is not None)

    def kernel(self, kind: str, gamma: Any, degree: Any, coef0: Any) -> Kernel:
        check_choice("kernel", kind, ("rbf", "poly"))
        gamma = 1 / self.spread if isinstance(gamma, str) and gamma == "scale" else gamma
        if not (isinstance(gamma, Real) and 0 < float(gamma) < np.inf):
            raise InputError(f"gamma must be 'scale' or a positive number; got {gamma!r}.")
        if not (isinstance(degree, Integral) and 1 <= int(degree) <= 20):
            raise InputError(f"degree must be a whole number from 1 to 20; got {degree!r}.")
        if not (isinstance(coef0, Real) and 0 <= float(coef0) < np.inf):
            raise InputError(f"coef0 must be 0 or more, or the polynomial is no kernel; got {coef0!r}.")
        return Kernel(kind, float(gamma), int(degree), float(coef0))

    def points(self, kernel: Kernel, rows: Any) -> Points:
        points = kernel.points(rows, self.origin)
        if not np.isfinite(points.terms.sum() + kernel.diagonal(points).max(initial=0.0) ** 2):
            raise InputError(
                "The kernel's values overflow: X holds huge numbers, or gamma or degree is too large."
            )
        return points


@dataclass
class KernelFit:
    """Scores are `intercept` plus `coef`, rows by outputs, times the kernel at some scaled training `rows`.

    is_single: whether single precision is far more accurate than the fit itself.
    """

    space: KernelSpace
    kernel: Kernel
    rows: Any
    coef: Array
    intercept: Array
    is_single: bool = False

    @cached_property
    def _points(self) -> Points:
        return self.kernel.points(self.rows, self.space.origin)

    @np.errstate(all="ignore")
    def scores(self, X: Any, n_jobs: int | None = None) -> Array:
        """Rows by outputs."""
        with own_threads(n_jobs):
            points = self.space.points(self.kernel, self.space.rows_of(X))
            dtype = np.float32 if self.is_single else np.float64
            sums = self.kernel.products(points, self._points, self.coef, dtype, may_compile=self.is_single)
            return sums + self.intercept
