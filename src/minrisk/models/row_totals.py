"""All that a fit needs to know of some partitioned rows before it starts, as totals that merge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.column_totals import ColumnTotals, totals_by_type
from minrisk.data.lazy import Lazy
from minrisk.data.table import Table
from minrisk.data.vectors import encode_labels

Array = np.ndarray


@dataclass
class RowTotals:
    """y: its least value, its greatest, and its weighted sum. by_class: each label's rows and weight."""

    n_rows: int
    weight: float
    y: Array
    by_class: dict[Any, Any]
    columns: ColumnTotals

    @classmethod
    def of(cls, table: Table, y: Array, weights: Array | None, has_classes: bool) -> "RowTotals":
        by_class = {}
        if has_classes:
            labels, codes = encode_labels(y, "y")
            sums = np.column_stack([np.bincount(codes, each, len(labels)) for each in (None, weights)])
            by_class = {label: own for label, own in zip(labels.tolist(), sums) if own[1]}
        weight, weighed = (len(y), y.sum()) if weights is None else (weights.sum(), weights @ y)
        extremes = np.array([y.min(), y.max(), weighed], dtype=np.float64)
        return cls(len(y), float(weight), extremes, by_class, totals_by_type(table, weights))

    def __add__(self, other: "RowTotals") -> "RowTotals":
        y = np.array([min(self.y[0], other.y[0]), max(self.y[1], other.y[1]), self.y[2] + other.y[2]])
        by_class = {
            k: self.by_class.get(k, 0.0) + other.by_class.get(k, 0.0) for k in self.by_class | other.by_class
        }
        return RowTotals(
            self.n_rows + other.n_rows, self.weight + other.weight, y, by_class, self.columns + other.columns
        )

    def tell(self, y: Lazy, weights: Lazy | None, classes: Array | None = None) -> None:
        """So that no pass asks again. With `classes`, these totals are by label and y is their numbers."""
        low, high, weighed = self.y
        if self.by_class:
            labels = sorted(self.by_class) if classes is None else classes.tolist()
            sizes, masses = np.array([self.by_class[label] for label in labels], dtype=np.float64).T
            values = np.array(labels) if classes is None else np.arange(len(labels))
            low, high, weighed = values[0], values[-1], values @ masses
            y.known |= {"unique": values, ("weights", id(None)): (values, sizes)}
            y.known["weights", id(weights)] = values, masses
        y.known |= {"len": self.n_rows, "min": low, "max": high}
        y.known["mean", id(weights)] = (weighed / self.weight, weights)
        if weights is not None:
            weights.known |= {"len": self.n_rows, "sum": self.weight}
