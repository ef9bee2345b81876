"""The rows that cannot be used, and the columns that say something about each row: weights, groups, times."""

from dataclasses import replace

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import Cells
from minrisk.app.files.tables import Table
from minrisk.app.predictors import holds_numbers, strict_dates, strict_numbers
from minrisk.errors import InputError, counted

TOTALS = "it is a row of totals"
_TOTAL_WORDS = ["total", "totals", "total:", "grand total", "sum"]


class Unusable:
    """Reasons, each with a mask of the rows that it holds for."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.reasons: dict[str, pl.Series] = {}

    def add(self, reason: str, rows: pl.Series) -> None:
        if rows.any():
            self.reasons[reason] = rows.fill_null(False)

    def require(self, values: pl.Series) -> pl.Series:
        """Mark the rows where a value is missing or infinite."""
        self.add(f"{values.name} is missing", values.is_null())
        return self.require_finite(values)

    def require_finite(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_float():
            self.add(f"{values.name} is infinite", values.is_infinite())
        return values

    def require_exposure(self, values: pl.Series) -> pl.Series:
        self.add(f"{values.name} is not above 0", values <= 0)
        return self.require(values)

    def usable(self) -> pl.Series:
        usable = pl.repeat(True, self.table.frame.height, eager=True)
        for rows in self.reasons.values():
            usable &= ~rows
        return usable

    def tell(self, consequence: str) -> dict[str, int]:
        """Give a notice per reason, and return the counts. A row counts under its first reason."""
        counts, untold = {}, pl.repeat(True, self.table.frame.height, eager=True)
        for reason, rows in self.reasons.items():
            if len(fresh := (rows & untold).arg_true()):
                counts[reason] = len(fresh)
                where = f"{'first ' if len(fresh) > 1 else ''}in {self.table.place(fresh[0])}"
                terminal.notice(f"{counted(len(fresh), 'row')} {consequence}: {reason} ({where}).")
            untold &= ~rows
        return counts

    def set_aside(self) -> tuple[pl.Series, dict[str, int]]:
        """The mask of the rows that are left, and how many went for each reason."""
        usable = self.usable()
        if not usable.any():
            raise InputError(f"No row of {self.table.source} can be used: {'; '.join(self.reasons)}.")
        return usable, self.tell("set aside")


def ends_in_totals(table: Table) -> bool:
    """Whether the last row is labelled as a total, in a column where no other row is."""
    for column in table.frame.select(pl.col(pl.String)):
        last = column[-1]
        if last is not None and last.strip().lower() in _TOTAL_WORDS and (column == last).sum() == 1:
            return len(column) > 2
    return False


def without_totals(table: Table) -> Table:
    if not ends_in_totals(table):
        return table
    terminal.notice(f"The last row, in {table.place(table.frame.height - 1)}, is skipped: {TOTALS}.")
    return replace(table, frame=table.frame[:-1])


def read_role(table: Table, role: str, name: str, unusable: Unusable) -> pl.Series:
    """A column that every row needs: the weight, group, time, exposure, offset or a cost."""
    cells = Cells(table, name)
    if role == "group":
        if cells.raw.dtype.is_float():
            return unusable.require(strict_numbers(cells))
        return unusable.require(cells.labels()).to_physical()
    if role == "time" and not holds_numbers(cells):
        return unusable.require(_read_times(cells)).to_physical()
    values = strict_numbers(cells)
    if role == "weight" and (values < 0).any():
        raise InputError(f"Weights cannot be negative, but {name!r} has {cells.cite(values < 0)}.")
    if role == "weight":
        unusable.add(f"{name} is 0", values == 0)
    return unusable.require_exposure(values) if role == "exposure" else unusable.require(values)


def _read_times(cells: Cells) -> pl.Series:
    if not cells.is_dated and cells.spellings.str.contains(r"^\d{4}[-/ ]?(?:\d\d|[QH]\d|W\d\d)$").all():
        return cells.labels()  # Months, quarters and weeks after their year sort as text.
    return strict_dates(cells, cells.day_order())


def vector(values: pl.Series | None, usable: pl.Series) -> np.ndarray | None:
    return None if values is None else values.filter(usable).to_numpy()
