"""A bounded, uniform sample of a partitioned table's rows: those whose random keys are least."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.picking import take_rows
from minrisk.data.table import Table

Array = np.ndarray
MOST_ROWS, MOST_ENTRIES, LEAST_ROWS = 200_000, 2**22, 2000


def most_sampled(table: Table, most_rows: int) -> int:
    width = table.matrix.nnz / table.n_rows + 1 if table.is_sparse else table.n_columns
    for_hessian = min(20 * width, 8 * MOST_ENTRIES / max(width, 1))
    return min(int(max(MOST_ENTRIES / max(width, 1), for_hessian, LEAST_ROWS)), most_rows)


@dataclass
class RowSample:
    """Every row whose key is below `rate`. A part is some rows' keys, whereabouts, X and vectors."""

    parts: list[tuple[Any, ...]]
    rate: float
    most: int

    @classmethod
    def of(
        cls, given: tuple[Any, ...], whereabouts: Array, quota: int, rate: float, most: int
    ) -> "RowSample":
        keys = np.random.default_rng(int(whereabouts[0, 0])).random(int(whereabouts.shape[1]))
        rate = _lowered(rate, keys, min(quota, most))
        rows = np.flatnonzero(keys < rate)
        X, *vectors = (take_rows(values, whereabouts[1, rows]) for values in given)
        vectors = [v if v is None else np.asarray(v) for v in vectors]
        return cls([(keys[rows], whereabouts[:, rows].T, X, *vectors)], rate, most)

    def __add__(self, other: "RowSample") -> "RowSample":
        parts, most = self.parts + other.parts, min(self.most, other.most)
        rate = _lowered(min(self.rate, other.rate), np.concatenate([keys for keys, *_ in parts]), most)
        merged = RowSample(parts, rate, most)
        is_bulky = sum(len(keys) for keys, *_ in parts) > 1.25 * most  # Until then, copying can wait.
        return RowSample(merged._thinned(), rate, most) if is_bulky else merged

    def _thinned(self) -> list[tuple[Any, ...]]:
        parts = [
            tuple(take_rows(v, np.flatnonzero(part[0] < self.rate)) for v in part) for part in self.parts
        ]
        return [part for part in parts if len(part[0])] or parts[:1]

    @property
    def n_rows(self) -> int:
        return sum(int(np.count_nonzero(keys < self.rate)) for keys, *_ in self.parts)

    def arguments(self) -> tuple[Any, ...]:
        """As a partition, in the table's order: its rows' whereabouts, X and the vectors."""
        from minrisk.runtime.partitions import stack

        _, whereabouts, *tables = (None if each[0] is None else stack(each) for each in zip(*self._thinned()))
        return np.asarray(whereabouts).T, *tables


def _lowered(rate: float, keys: Array, most: int) -> float:
    return rate if len(keys) <= most else min(rate, float(np.partition(keys, most)[most]))
