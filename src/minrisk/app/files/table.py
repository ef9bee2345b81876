"""A table's cells as the file has them, before anything is decided about its columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from minrisk.app.files.layout import Layout
from minrisk.app.files.names import column_key, matcher
from minrisk.errors import InputError, listed

LABEL_TYPES = (pl.String, pl.Categorical, pl.Enum)


class Places(NamedTuple):
    """Where some rows are, without their cells. `name` is what the numbers count."""

    numbers: np.ndarray
    name: str
    files: pl.Series | None

    def of(self, row: int) -> str:
        return f"{self.name} {self.numbers[row]:,}" + (
            "" if self.files is None else f" of {self.files[int(row)]}"
        )


class Digest(NamedTuple):
    """Of a table that has each distinct cell of a large table's column once.

    repeats: how many rows each stands for. positions: the first of them. share: of the cells that it has.
    """

    repeats: pl.Series
    positions: pl.Series
    share: float


@dataclass
class Table:
    """frame: the cells, under tidied names. places: each row's line as a spreadsheet counts them, or its row.

    has_quotes: without them, no cell holds the separator.
    reread: the text of a column that was read straight into numbers.
    files: each row's, if there are several. totals: the rows of totals, if they were found file by file.
    day_orders: by column, what new rows' dates were taken to have first.
    marks: by column, the decimal mark that its numbers were read with.
    """

    layout: Layout
    frame: pl.DataFrame
    places: np.ndarray
    place_name: str = "line"
    has_quotes: bool = True
    reread: Callable[[str], pl.Series] | None = None
    files: pl.Series | None = None
    totals: list[int] | None = None
    digest: Digest | None = None
    day_orders: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, layout: Layout, columns: Sequence[pl.Series], places: np.ndarray, place_name: str) -> "Table":
        """From a column for each of the layout's fields."""
        for j, (name, column) in enumerate(zip(layout.names, columns)):
            if name is None and (filled := _is_filled(column)).any():
                raise InputError(
                    f"Column {j + 1} of {layout.source} has no name, but has a value in {place_name} "
                    f"{places[filled.arg_true()[0]]:,}. Name it or, if the names are not in {place_name} "
                    f"{layout.first_line - 1:,}, pass {layout.dialect.option('header')} LINE."
                )
        named = {name: column for name, column in zip(layout.names, columns) if name is not None}
        return cls(layout, pl.DataFrame(named), places, place_name)

    @property
    def source(self) -> str:
        return self.layout.source

    @property
    def headers(self) -> dict[str, str]:
        """Each name as the file spells it."""
        return {name: text for name, text in zip(self.layout.names, self.layout.headers) if name is not None}

    def place(self, row: int) -> str:
        return Places(self.places, self.place_name, self.files).of(row)

    def places_of(self, marked: pl.Series) -> Places:
        if marked.all():
            return Places(self.places, self.place_name, self.files)
        files = None if self.files is None else self.files.filter(marked)
        return Places(self.places[marked.to_numpy()], self.place_name, files)

    def written(self, name: str) -> pl.Series:
        """A column as it was before any text became numbers."""
        column = self.frame[name]
        return column if self.reread is None or column.dtype == pl.String else self.reread(name).alias(name)

    def as_written(self, name: str) -> "Table":
        """Only that column."""
        return replace(self, frame=self.written(name).to_frame())

    def take(self, rows: slice | np.ndarray) -> "Table":
        """`rows` is a slice or positions."""
        whole = self.reread
        reread = None if whole is None else lambda name: whole(name)[rows]
        frame, files = self.frame[rows], None if self.files is None else self.files[rows]
        return replace(self, frame=frame, places=self.places[rows], reread=reread, files=files, totals=None)

    def empty_rows(self) -> np.ndarray:
        """The positions of the rows that hold nothing or, across three columns or more, only dashes."""
        rows, content = None, r"[^\s-]" if self.frame.width > 2 else r"\S"
        for column in sorted(self.frame, key=lambda column: column.dtype == pl.String):  # Text is slower.
            empty = _empty_cells(column if rows is None else column.gather(rows), content)
            rows = empty if rows is None else rows.gather(empty)
            if rows.is_empty():
                break
        return np.arange(0) if rows is None else rows.to_numpy()

    @cached_property
    def find(self) -> Callable[[str], str | None]:
        """The column that a name stands for, whatever its case and spacing."""
        return matcher(self.frame.columns, column_key)

    def column(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        close = get_close_matches(name, self.frame.columns, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(self.frame.columns)}."
        raise InputError(
            f"{self.source} has no column {name!r} ({purpose}). {self.header_hint(name) or hint}"
        )

    def columns(self, values: Iterable[str], purpose: str) -> list[str]:
        """The columns of a repeatable option, whose values are names or lists of names."""
        lists = ([value] if self.find(value) is not None else value.split(",") for value in values)
        return [self.column(name.strip(), purpose) for names in lists for name in names if name.strip()]

    def header_hint(self, name: str) -> str:
        """What to do about a name that no column has, if the layout looks like the cause."""
        option = self.layout.dialect.option
        if self.frame.width == 1 and self.layout.separator and name in self.frame.columns[0]:
            return (
                f"It was read as one column, {self.frame.columns[0][:60]!r}: name the {option('separator')}."
            )
        for row, cells in enumerate(self.frame.head(20).select(pl.col(pl.String)).rows()):
            if any(cell and column_key(cell) == column_key(name) for cell in cells):
                return f"If the names are in {self.place(row)}, pass {option('header')} {self.places[row]}."
        return ""


def no_rows(source: object) -> InputError:
    return InputError(f"{source} has no rows of data.")


def is_flat(dtype: pl.DataType) -> bool:
    """Whether a cell of text could hold it."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def in_days(column: pl.Series) -> pl.Series:
    """Durations become numbers of days. Other columns stay."""
    return column.dt.total_microseconds() / 86_400e6 if column.dtype == pl.Duration else column


def _is_filled(column: pl.Series, content: str = r"\S") -> pl.Series:
    if column.dtype != pl.String:
        return column.is_not_null()
    return column.str.contains(content).fill_null(False)


def _empty_cells(column: pl.Series, content: str) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null().arg_true()
    rows = (column < ".").fill_null(True).arg_true()  # Quicker than a pattern on every row.
    return rows.filter(~_is_filled(column.gather(rows), content))
