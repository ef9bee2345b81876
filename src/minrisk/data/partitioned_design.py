"""The reductions of a partitioned table. Each is the same reduction in every partition, merged."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minrisk.data.design import Costs, Design, RowLoss, blocked_costs, make_design, upper_triangle
from minrisk.data.lazy import lazily, sampled, total
from minrisk.data.moments import Moments
from minrisk.data.partitioned_storage import PartitionedStorage, stack_storages
from minrisk.data.storage import Storage
from minrisk.runtime.caching import cached_property

Array = np.ndarray
MOST_GATHERED_ENTRIES = 2**25
_READING = 8.0  # Nanoseconds to read and decode one value.
_SCHEDULING = 4e6  # For a partition. A pass costs as much again as ten.
_TOO_MANY = "too many"


class PartitionedDesign(Design):
    """Whatever has a value per row is lazy: the targets, the weights, products and curvatures."""

    storage: PartitionedStorage
    _last: tuple[RowLoss, Array, tuple[float, Array, Any]] | None = None

    def __init__(
        self, storage: PartitionedStorage, moments: Moments, y: Any, weights: Any, offset: Any
    ) -> None:
        super().__init__(storage, moments, y, weights, offset)
        self.local = lazily(make_design, storage.local, moments, y, weights, offset)
        self.local.is_kept = True
        self.arithmetic = blocked_costs(storage.few, self.n_rows)
        self.width = 1 + len(storage.dense_terms) + len(storage.patches) + int(storage.few.indexed_per_row)
        partitions = self.local.source.partitions
        reading = _SCHEDULING * (10 + partitions.n_partitions)
        reading += 0.0 if partitions.is_persisted else _READING * self.n_rows * self.width
        self.costs = Costs(self.arithmetic.sweep + reading, self.arithmetic.gram)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.local.__reduce__()

    def sharing_passes(self) -> Design:
        """For one of many fits that run together: reading is then paid once, and only arithmetic counts."""
        design = PartitionedDesign(self.storage, self.moments, self.y, self.weights, self.offset)
        vars(design).update(vars(self), costs=self.arithmetic)
        # Each of the fits forms Hessians on the client, and a thousand rows to a term give three digits.
        if self.sample is not None and (stride := self.sample.n_rows // (1000 * self.n_terms)) > 1:
            fewer = self.sample.take(np.arange(0, self.sample.n_rows, stride))
            design.sample = (
                fewer if self._has_every_level(fewer.n_rows) and self._is_like(fewer) else self.sample
            )
        return design

    @property
    def cheap_hessian(self) -> float:  # type: ignore[override]
        """Without a sample's Hessian, an old one would take many more passes."""
        return 8.0 if self.sample is None else 1.5

    def _mean(self, method: str, *arguments: Any) -> Any:
        return total(partial(_summed, method), self.local, *arguments) / self.total_weight

    def products(self, coef: Array, offset: Any = None) -> Any:
        return lazily(partial(_call, "products"), self.local, coef, offset, ndim=coef.ndim)

    def map_rows(self, function: Callable[[Array, Array], Array], coef: Array) -> Any:
        return lazily(partial(_call, "map_rows"), self.local, function, coef, ndim=coef.ndim)

    def sum_rows(self, function: Callable[[Array, Array, Any], Array], coef: Array | None) -> Any:
        return total(partial(_call, "sum_rows"), self.local, function, coef)

    def evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Any]:
        """Where a Hessian costs little beside reading the rows, it comes along. A repeat is free."""
        if self._last is None or self._last[0] is not loss or not np.array_equal(self._last[1], coef):
            self._last = loss, coef.copy(), self._evaluate(loss, coef)
        value, gradient, curvature = self._last[2]
        return value, gradient.copy(), curvature

    def _evaluate(self, loss: RowLoss, coef: Array) -> tuple[float, Array, Any]:
        is_curved = not (loss.is_quadratic or getattr(loss, "reports_residual", False))
        brings_gram = (
            is_curved and coef.ndim == 1 and self.costs.gram <= self.cheap_hessian * self.costs.sweep
        )
        (value, gradient, *gram), least = total(
            _evaluated, self.local, loss, coef, brings_gram, combine=_merge_evaluated
        )
        curvature = None
        if not loss.is_quadratic:
            curvature = lazily(_curvature, self.local, loss, coef, ndim=coef.ndim)
            curvature.known["min"] = least
            if brings_gram:
                curvature.known["gram", id(self.local)] = gram[0] / self.total_weight
        return float(value) / self.total_weight, gradient / self.total_weight, curvature

    def constant_loss(self, loss: RowLoss, intercept: float) -> float:
        return self._mean("constant_loss", loss, intercept)

    def hessian_product(self, loss: RowLoss, curvature: Any, direction: Array) -> Array:
        return self._mean("hessian_product", loss, curvature, direction)

    def gram(self, curvature: Any = None) -> Array:
        brought = None if curvature is None else curvature.known.get(("gram", id(self.local)))
        return self._mean("gram", curvature) if brought is None else brought.copy()

    def rough_gram(self, curvature: Any) -> Array:
        return self._mean("rough_gram", curvature)

    def with_targets(self, y: Any) -> Design:
        return make_design(self.storage, self.moments, y, self.weights, self.offset)

    def gram_diagonal(self, curvature: Any) -> tuple[Array, Array]:
        first, second = self._mean("gram_diagonal", curvature)
        return first, second

    def mean_products(self, values: Any) -> Array:
        return self._mean("mean_products", values)

    def mean_of(self, values: Any) -> float:
        return np.average(values, weights=self.weights)

    def row_shares(self, curvature: Any = None) -> Any:
        return lazily(_shares, self.local, curvature) / self.total_weight

    def triangular_factor(self, curvature: Any) -> Array:
        return total(_triangle, self.local, curvature, combine=_stack_triangles) / np.sqrt(self.total_weight)

    def without_columns(self) -> Design:
        local = lazily(lambda y: Storage.intercept_only(len(y)), self.y)
        storage = PartitionedStorage.of(local, Storage.intercept_only(1), self.n_rows)
        design = make_design(storage, Moments(np.ones(1), np.zeros(1)), self.y, self.weights, self.offset)
        design.plain_gram = np.ones((1, 1))
        return design

    @property
    def sampled_rows(self) -> Design | None:
        return sampled(self.local)

    @cached_property
    def sample(self) -> Design | None:
        rows = self.sampled_rows
        is_enough = (
            rows is not None and rows.n_rows >= 10 * self.n_terms and self._has_every_level(rows.n_rows)
        )
        return rows if rows is not None and is_enough and self._is_like(rows) else None

    @cached_property
    def _tiny_sample(self) -> Design | None:
        return None

    def take(self, rows: Any) -> Design:
        """The rows that a lazy mask marks. They stay where they are."""
        weights, offset = (v if v is None else v[rows] for v in (self.weights, self.offset))
        return make_design(self.storage.take(rows), self.moments, self.y[rows], weights, offset)

    def gathered(self, mask: Any, values: Any) -> tuple[Design, Array] | None:
        most = MOST_GATHERED_ENTRIES // self.width
        parts = total(partial(_marked_rows, most), self.local, mask, values, combine=partial(_joined, most))
        if parts is None or isinstance(parts, str):
            return None
        storages, own_values, y, *others = zip(*parts)
        weights, offset = (None if each[0] is None else np.concatenate(each) for each in others)
        design = make_design(stack_storages(storages), self.moments, np.concatenate(y), weights, offset)
        return design, np.concatenate(own_values)


def _call(method: str, design: Design, *arguments: Any) -> Any:
    return getattr(design, method)(*arguments)


def _summed(method: str, design: Design, *arguments: Any) -> Array:
    return np.multiply(_call(method, design, *arguments), design.total_weight)


def _shares(design: Design, curvature: Array | None) -> Array:
    return design.row_shares(curvature) * design.total_weight


def _curvature(design: Design, loss: RowLoss, coef: Array) -> Any:
    return np.asarray(design.evaluate(loss, coef)[2])


def _evaluated(design: Design, loss: RowLoss, coef: Array, brings_gram: bool) -> tuple[list[Any], float]:
    value, gradient, curvature = design.evaluate(loss, coef)
    means: list[Any] = [value, gradient, *([design.gram(curvature)] if brings_gram else [])]
    return [mean * design.total_weight for mean in means], 1.0 if curvature is None else curvature.min()


def _merge_evaluated(first: Any, second: Any) -> tuple[list[Any], float]:
    return [a + b for a, b in zip(first[0], second[0])], np.minimum(first[1], second[1])


def _triangle(design: Design, curvature: Array | None) -> Array:
    return design.triangular_factor(curvature) * np.sqrt(design.total_weight)


def _stack_triangles(first: Array, second: Array) -> Array:
    return upper_triangle(np.vstack([first, second]))


def _marked_rows(most: int, design: Design, mask: Array, values: Array) -> Any:
    if len(rows := np.flatnonzero(mask)) > most:
        return _TOO_MANY
    vectors = [v if v is None else v[rows] for v in (values, design.y, design.weights, design.offset)]
    return [(design.storage.take(rows).flattened(), *vectors)] if len(rows) else None


def _joined(most: int, first: Any, second: Any) -> Any:
    if isinstance(first, str) or isinstance(second, str):
        return _TOO_MANY
    return first + second if sum(part[0].n_rows for part in first + second) <= most else _TOO_MANY
