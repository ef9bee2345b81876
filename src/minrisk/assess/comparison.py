"""Several models' losses and costs on the same held-out rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minrisk.decisions.estimate import Estimate, estimate_mean
from minrisk.errors import InputError, check_choice, counted, listed, printable
from minrisk.inference.summary import Preformatted, aligned, format_number

Array = np.ndarray


class _Column:
    """One column of the table, as an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, comparison: Any, owner: type) -> Any:
        return self if comparison is None else comparison.to_columns().get(self.name)


@dataclass(repr=False)
class Comparison(Preformatted):
    """`loss`, `cost`, their `_se`, `_gap` and `_gap_se`, and `seconds` have an entry for each of `names`.

    A gap is the excess over the `best` model's, and its standard error comes from each row's difference.
    row_losses, row_costs: models by held-out rows. Regressors have no costs, and then those are None.
    rows, folds: each held-out row's position in X, and its fold. A splitter may hold a row out many times.
    weights, units: each held-out row's weight, and the group or row that it is one observation with.
    cost_name: "cost", which then decides the best, or "error rate" if none were given.
    seconds: for all folds' fits and predictions. failures: why each model that was set aside was.
    """

    names: list[Any]
    loss_name: str
    cost_name: str | None
    row_losses: Array
    row_costs: Array | None
    rows: Array
    folds: Array
    weights: Array | None
    units: Array | None
    seconds: Array
    failures: dict[Any, str]

    loss, loss_se, loss_gap, loss_gap_se = _Column(), _Column(), _Column(), _Column()
    cost, cost_se, cost_gap, cost_gap_se = _Column(), _Column(), _Column(), _Column()

    def _mean(self, values: Array) -> Estimate:
        return estimate_mean(values, self.weights, self.units)

    def _by_row(self) -> dict[str, Array]:
        return {"loss": self.row_losses} | ({} if self.row_costs is None else {"cost": self.row_costs})

    @cached_property
    def _order(self) -> list[int]:
        """Best first. The loss breaks a tie in cost, and then the order given."""
        keys = list(self._by_row().values())[: 1 + (self.cost_name == "cost")]
        return np.lexsort([np.average(values, axis=1, weights=self.weights) for values in keys]).tolist()

    @property
    def best(self) -> Any:
        """The name of the model of least cost or, without costs, of least loss."""
        return self.names[self._order[0]]

    @np.errstate(invalid="ignore")
    def difference(self, first: Any, second: Any, of: str = "loss") -> Estimate:
        """The first model's mean "loss" or "cost" less the second's, with its paired standard error."""
        check_choice("of", of, tuple(self._by_row()))
        if unknown := [name for name in (first, second) if name not in self.names]:
            raise InputError(f"No model is named {listed(unknown)}. The names are {listed(self.names, 30)}.")
        values = self._by_row()[of]
        gap = self._mean(values[self.names.index(first)] - values[self.names.index(second)])
        return gap._replace(mean=0.0) if abs(gap.mean) < 1e-12 * gap.se else gap  # As many wins as losses.

    @cached_property
    def _columns(self) -> dict[str, Array]:
        columns = {}
        for of, values in self._by_row().items():
            columns[of], columns[f"{of}_se"] = np.transpose([self._mean(own) for own in values])
            gaps = [self.difference(name, self.best, of) for name in self.names]
            columns[f"{of}_gap"], columns[f"{of}_gap_se"] = np.transpose(gaps)
        return columns | {"seconds": self.seconds}

    def to_columns(self) -> dict[str, Array]:
        return dict(self._columns)

    def to_frame(self) -> Any:
        """The table as a pandas frame, in the order given."""
        import pandas as pd

        return pd.DataFrame(self._columns, index=pd.Index(self.names, name="model"))

    def plot(self) -> Any:
        """A Matplotlib figure: each model's loss, cost and time, with the best at the top."""
        from minrisk.plots.comparison import plot_comparison

        order, titles = self._order, {"loss": self.loss_name, "cost": self.cost_name}
        panels = {
            str(titles[of]): (self._columns[of][order], self._columns[f"{of}_gap_se"][order])
            for of in self._by_row()
        }
        return plot_comparison([self.names[k] for k in order], panels, self.seconds[order])

    def __repr__(self) -> str:
        titles = {"loss": self.loss_name, "cost": self.cost_name, "seconds": "seconds"}
        cells = [["model", *(printable(self.names[k]) for k in self._order)]]
        for name, values in self._columns.items():
            heading = titles.get(name) or name.rpartition("_")[2]
            digits = 4 if name in ("loss", "cost") else 2
            own = [format_number(values[k], digits) for k in self._order]
            cells.append([heading, "" if "gap" in name else own[0], *own[1:]])
        held_out = (
            f"{counted(len(self.rows), 'held-out row')} in {counted(len(np.unique(self.folds)), 'fold')}"
        )
        notes = ["A gap is the excess over the first model. Its standard error is paired, row by row."]
        notes += [f"Set aside: {printable(name)}. {printable(why)}" for name, why in self.failures.items()]
        return "\n\n".join([f"Means over {held_out}", aligned(list(zip(*cells)), 1), "\n".join(notes)])
