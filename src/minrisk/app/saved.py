"""A model file with what `fit` noted in it, and new rows read as that model needs them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from minrisk.app.files.cells import Cells
from minrisk.app.files.tables import Table
from minrisk.app.predictors import DATES, Reading, read_again, refuse_strays
from minrisk.app.records import Record, model_record
from minrisk.app.rows import Unusable
from minrisk.assess.scoring import as_rule
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, listed

RECORD_KEY = "command_line"  # The rest of a file's `about` is its author's own.


@dataclass(frozen=True)
class Saved:
    """model: the estimator with the coefficients. rule: None for regression.

    record: what `fit` knew and the model does not; empty for a model saved from Python.
    """

    model: Any
    rule: DecisionRule | None
    record: Record

    @classmethod
    def of(cls, fitted: Any, record: Record) -> "Saved":
        rule = as_rule(fitted) if is_classifier(fitted) else None
        return cls(fitted if rule is None else rule.classifier_, rule, record)

    @classmethod
    def load(cls, path: Path) -> "Saved":
        from minrisk.store.model_file import load_with_about

        fitted, about = load_with_about(path)
        return cls.of(fitted, about.get(RECORD_KEY, {}))

    def save(self, path: Path) -> None:
        from minrisk.store.model_file import save

        parts = () if self.rule is None else (self.rule.costs, self.rule.reject_cost, self.rule.calibrator_)
        decides = any(part is not None for part in parts)
        save(self.rule if decides else self.model, path, about={RECORD_KEY: self.record})

    def summary(self) -> Any:
        return self.model.summary(positive=self.record.get("positive"))

    def read_inputs(self, table: Table, unusable: Unusable, *, refuse_any_stray: bool) -> pl.DataFrame:
        """The columns that the model and its costs need, under the model's names."""
        inputs = {column.name: column for column in self.model.schema_.inputs}
        priced = [] if self.rule is None else self.rule.cost_table_.columns
        names = list(dict.fromkeys([*inputs, *priced]))
        if len(absent := [name for name in names if table.find(name) is None]) > 1:
            raise InputError(
                f"{table.source} lacks the columns {listed(absent)}, which the model needs. "
                f"It has {listed(table.frame.columns)}."
            )
        readings, columns = {reading.name: reading for reading in self.readings}, []
        for name in names:
            cells = Cells(table, table.column(name, "which the model needs"))
            role = "cost" if name in priced else inputs[name].role
            levels = inputs[name].levels if role == "category" else None
            reading = Reading(name, role) if role == "text" else readings.get(name)
            values, strays = read_again(cells, levels, reading)
            is_date = values.dtype.is_temporal()
            if strays.any() and (refuse_any_stray or strays.sum() > max(values.count(), 1)):
                refuse_strays(cells, strays, DATES if is_date else "numbers")
            unusable.add(f"{name} is not a {'date' if is_date else 'number'}", strays)
            values = values.alias(name)
            if role == "exposure":
                unusable.require_exposure(values)
            elif role in ("offset", "cost"):
                unusable.require(values)
            columns.append(unusable.require_finite(values))
        # A model with only an intercept needs no column, but it does need the number of rows.
        X = pl.DataFrame(columns or {"row": np.arange(table.frame.height)})
        for term, rows in self.model.schema_.undefined(X).items() if X.height else ():
            unusable.add(f"{term} is undefined", pl.Series(rows) & unusable.usable())
        return X

    @property
    def readings(self) -> list[Reading]:
        return [Reading(**reading) for reading in self.record.get("readings", [])]

    def describe(self) -> Record:
        """What `fit` and `show` report."""
        noted = {key: value for key, value in self.record.items() if key != "readings"}
        return model_record(self.model, self.rule, self.readings) | noted
