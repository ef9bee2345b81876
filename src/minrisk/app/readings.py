"""What `fit` recorded of each column, and reading other rows of that column in the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import Cells, Parsed
from minrisk.app.files.date_columns import day_order, looks_dated, read_dates
from minrisk.app.files.names import truth_of
from minrisk.app.files.numbers import is_money
from minrisk.app.files.table import Table
from minrisk.app.labels import as_text, respelt
from minrisk.app.strays import is_word, words_as_missing
from minrisk.errors import InputError


@dataclass(frozen=True)
class Reading:
    """How a column was read.

    kind: "number", "date", "category", "text", "left out", or a role such as "weight".
    unit, size: the sign or word beside a column's numbers, and their mean absolute value.
    separator, decimal: those of the file and the column. They settle 1,234 in a file of the same separator.
    """

    name: str
    kind: str
    why: str | None = None  # Why it was left out.
    day_order: str | None = None
    words_are_missing: bool = False
    unit: str | None = None
    size: float | None = None
    separator: str | None = None
    decimal: str | None = None

    def of_numbers(self, cells: Cells, values: pl.Series) -> "Reading":
        if cells.unit == "%":
            terminal.notice(f"{self.name!r} holds percentages, which were read as shares: 12% is 0.12.")
        separator = cells.table.layout.separator
        return replace(self, unit=cells.unit, size=_size(values), separator=separator, decimal=cells.mark)

    def cells_in(self, table: Table, name: str) -> Cells:
        layout = table.layout
        usual_mark = self.decimal if self.separator == layout.separator else None
        if usual_mark == "," and layout.decimal is None and "." not in layout.doubtful_marks:
            table = table.as_written(name)  # The reader may have taken 5.813 for a fraction.
        return Cells(table, name, usual_mark)


def read_again(cells: Cells, levels: tuple[Any, ...] | None, reading: Reading | None) -> Parsed:
    """A column of new rows. `levels` are a category's; a model saved from Python has no `reading`."""
    kind = reading and reading.kind
    if levels is not None or kind == "category":
        return Parsed.clean(respelt(cells, [level for level in levels or () if level is not None]))
    if kind == "text":
        return Parsed.clean(as_text(cells))
    if reading is not None and kind == "date":
        order = cells.table.day_orders[cells.name] = day_order(cells, reading.day_order)
        return read_dates(cells, order)
    if cells.plain_numbers is None:
        if reading is None and looks_dated(cells):
            return read_dates(cells, day_order(cells))
        may_be_flags = reading is None or (reading.size or 0) <= 1
        if may_be_flags and (flags := _flags(cells)) is not None:
            return Parsed.clean(flags)
    parsed = words_as_missing(cells) if reading is not None and reading.words_are_missing else cells.numbers()
    _check_unit(cells, parsed.values, reading or Reading(cells.name, "number"))
    return parsed


def _flags(cells: Cells) -> pl.Series | None:
    """Yes and no as 1 and 0, if the column has nothing else."""
    if cells.is_dated or len(cells.spellings) > 30:
        return None
    flags = pl.Series([label and truth_of(label) for label in cells.spellings], dtype=pl.Boolean)
    return cells.spread(flags.cast(pl.Float64)) if flags.count() == cells.spellings.count() else None


def _size(values: pl.Series) -> float | None:
    some = np.abs((values if len(values) < 2000 else values.gather_every(len(values) // 1000)).to_numpy())
    some = some[some < 1e300]
    return float(some.mean()) if len(some) else None


def _check_unit(cells: Cells, values: pl.Series, reading: Reading) -> None:
    now, before = cells.unit, reading.unit
    if now == before or not (size := _size(values)):
        return
    if {now, before} == {"%", None}:
        # Without its sign, 12% is 12 or 0.12. The reading stands if it is nearer than the other would be.
        ratio = size / reading.size if reading.size else 1
        if ratio > 0.1 if now == "%" else ratio < 10:
            return
    elif (
        now is None
        or (before is None and is_money(now))
        or (is_word(now) and now.lower() == str(before).lower())
    ):
        return
    was = "plain numbers" if before is None else f"numbers in {before!r}"
    raise InputError(
        f"Column {cells.name!r} of {cells.table.source} has {cells.cite(values.is_not_null())}, but the "
        f"model was fitted to {was}{', and 12% is read as 0.12' if '%' in (now, before) else ''}. "
        "Write the column as it was then."
    )
