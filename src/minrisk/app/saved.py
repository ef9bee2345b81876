"""A model file with what `fit` noted in it, and new rows read as that model needs them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from minrisk.app.files.cells import Cells
from minrisk.app.files.table import Table
from minrisk.app.probabilities import probabilities_record
from minrisk.app.readings import Reading, read_again
from minrisk.app.records import Record, model_record
from minrisk.app.roles import read_role
from minrisk.app.rows import Unusable
from minrisk.app.strays import DATES, refuse_strays
from minrisk.assess.scoring import as_rule
from minrisk.assess.shift.profile import Profile
from minrisk.data.schema import Gap
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, ModelFileError, listed

# The rest of a file's `about` is its author's own.
RECORD_KEY, PROFILE_KEY, RULE_KEY = "command_line", "column_summaries", "plain_rule"
_RULE_OPTIONS = ("costs", "reject_cost", "min_probability", "max_reject_rate", "priors")


@dataclass(frozen=True)
class Saved:
    """model: the estimator with the coefficients. rule: None for regression.

    record: what `fit` knew and the model does not; empty for a model saved from Python.
    profile: summaries of the training columns; likewise None.
    """

    model: Any
    rule: DecisionRule | None
    record: Record
    profile: Profile | None = field(default=None, repr=False)

    @classmethod
    def of(cls, fitted: Any, record: Record) -> "Saved":
        rule = as_rule(fitted) if is_classifier(fitted) else None
        return cls(fitted if rule is None else rule.classifier_, rule, record)

    @classmethod
    def load(cls, path: Path) -> "Saved":
        from minrisk.store.model_file import load_with_about

        fitted, about = load_with_about(path)
        saved = cls.of(fitted, about.get(RECORD_KEY, {}))
        if not hasattr(saved.model, "schema_"):
            kind = type(saved.model).__name__
            raise InputError(f"{path} holds a {kind}, which only Python can use: open it with minrisk.load.")
        try:
            if RULE_KEY in about and saved.rule is not None:
                note, shares = about[RULE_KEY]
                saved.rule.adopt(saved.model, None, replace(saved.rule.calibrator_, note=str(note)), shares)
            return (
                replace(saved, profile=Profile(**about[PROFILE_KEY]).check())
                if PROFILE_KEY in about
                else saved
            )
        except (AttributeError, TypeError, ValueError) as error:
            raise ModelFileError(f"{str(path)!r} is damaged: {error}.") from None

    def with_profile(self, X: pl.DataFrame, groups: np.ndarray | None) -> "Saved":
        roles = {column.name: column.role for column in self.model.schema_.inputs}
        kinds = {name: role for name, role in roles.items() if role in ("number", "category", "text")}
        return replace(self, profile=Profile.learn(X, kinds, groups))

    def save(self, path: Path) -> None:
        from minrisk.store.model_file import save

        about: dict[str, Any] = {RECORD_KEY: self.record}
        if self.profile is not None:
            about[PROFILE_KEY] = vars(self.profile)
        if (rule := self.rule) is not None:
            if rule.calibration_ != "none" or any(getattr(rule, name) is not None for name in _RULE_OPTIONS):
                return save(rule, path, about)
            # A rule that changes nothing would only hide the coefficients from `mr.load`.
            about[RULE_KEY] = rule.calibrator_.note, rule.training_priors_
        return save(self.model, path, about)

    def summary(self) -> Any:
        summary = self.model.summary(positive=self.record.get("positive"))
        if hasattr(self.model, "verdict_"):
            summary.notes.pop()  # The verdict has sections of its own.
        return summary

    def read_offset(self, table: Table, name: str | None, unusable: Unusable) -> pl.Series | None:
        """The offset to pass beside the inputs, for a model that was fitted with an array of them."""
        if name is None or self._own_offset is not None:
            if self.needs_offset:
                raise InputError("This model was fitted with an offset. Name its column with --offset.")
            return None
        if not self.needs_offset:
            raise InputError("This model was fitted without an offset, so it takes no offset here.")
        return read_role(Cells(table, table.column(name, "--offset")), "offset", unusable)

    @property
    def needs_offset(self) -> bool:
        model = getattr(self.model, "model_", self.model)
        return getattr(getattr(model, "fitted_", None), "needs_offset", False)

    @property
    def _own_offset(self) -> str | None:
        schema = self.model.schema_
        return None if schema.offset is None or self.needs_offset else schema.name(schema.offset)

    def read_inputs(
        self, table: Table, unusable: Unusable, *, refuse_any_stray: bool, offset: str | None = None
    ) -> pl.DataFrame:
        """The columns that the model and its costs need, under the model's names.

        offset: the column to read in place of the model's own offset column, if it has one.
        """
        inputs = {column.name: column for column in self.model.schema_.inputs}
        priced = [] if self.rule is None else self.rule.cost_table_.columns
        names = list(dict.fromkeys([*inputs, *priced]))
        sources = {name: offset if offset and name == self._own_offset else name for name in names}
        if len(absent := [name for name in sources.values() if table.find(name) is None]) > 1:
            hint = table.header_hint(absent[0]) or f"It has {listed(table.frame.columns)}."
            raise InputError(
                f"{table.source} lacks the columns {listed(absent)}, which the model needs. {hint}"
            )
        readings, columns = {reading.name: reading for reading in self.readings}, []
        for name in names:
            column = table.column(sources[name], "which the model needs")
            role = "cost" if name in priced else inputs[name].role
            levels = inputs[name].levels if role == "category" else None
            reading = Reading(name, role) if role == "text" else readings.get(name)
            cells = Cells(table, column) if reading is None else reading.cells_in(table, column)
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
            unusable.require_moderate(values, None if reading is None else reading.size)
        # A model with only an intercept needs no column, but it does need the number of rows.
        X = pl.DataFrame(columns or {"row": np.arange(table.frame.height)})
        for term, rows in self.model.schema_.undefined(X).items() if X.height else ():
            unusable.add(f"{term} is undefined", pl.Series(rows) & unusable.usable())
        return X

    def gaps(self, X: pl.DataFrame) -> list[Gap]:
        return [] if X.is_empty() else getattr(self.model, "gaps", self.model.schema_.gaps)(X)

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in self.model.schema_.inputs]

    @property
    def readings(self) -> list[Reading]:
        return [Reading(**reading) for reading in self.record.get("readings", [])]

    def describe(self) -> Record:
        """What `fit` and `show` report."""
        noted = {key: value for key, value in self.record.items() if key != "readings"}
        return model_record(self.model, self.rule, self.readings) | probabilities_record(self.rule) | noted
