"""Columns in which every cell must be a number or a date, or be missing."""

from functools import partial
from typing import NoReturn

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import Cells, Parsed
from minrisk.app.files.date_columns import read_dates
from minrisk.app.files.numbers import is_money
from minrisk.errors import InputError, counted

FEW_LEVELS = 20  # Up to this many labels are plausibly a category, whatever they look like.
DATES = "dates such as 2024-01-31"


def is_word(unit: str | None) -> bool:
    return unit not in (None, "%") and not is_money(unit)


def holds_numbers(cells: Cells) -> bool:
    """Whether most cells, or most distinct cells, are numbers. Codes such as 007 are not."""
    if cells.is_dated or cells.has_leading_zeros:
        return False
    if cells.plain_numbers is not None:
        return True
    values, strays = cells.number_spellings
    if not values.count():
        return not cells.spellings.count()
    if is_word(cells.unit) and values.count() <= FEW_LEVELS:  # "36 months" may well be a level.
        return False
    return values.count() > strays.sum() or cells.count(values.is_not_null()) >= cells.count(strays)


def strict_numbers(cells: Cells, remedy: str = "") -> pl.Series:
    values, strays = cells.numbers()
    if strays.any():
        refuse_strays(cells, strays, "numbers", remedy)
    return values


def strict_dates(cells: Cells, order: str, remedy: str = "") -> pl.Series:
    values, strays = read_dates(cells, order)
    if strays.any():
        refuse_strays(cells, strays, DATES, remedy)
    return values


def refuse_strays(cells: Cells, strays: pl.Series, expected: str, remedy: str = "") -> NoReturn:
    remedy, table = remedy and f", or pass {remedy}", cells.table
    if expected == "numbers" and cells.unit is not None:
        expected = f"numbers in {cells.unit!r}"
    count, is_exact = cells.count_rows(strays), table.digest is None or table.digest.share == 1
    below_names = strays[0] and count == 1 and table.places[0] == table.layout.first_line
    units = f" If that is a row of units, pass --first-row {table.places[0] + 1}." if below_names else ""
    raise InputError(
        f"Column {cells.name!r} should hold {expected}, but has something else in "
        f"{'' if is_exact else 'at least '}{counted(count, 'row')}, first {cells.cite(strays)}. "
        f"Mend or empty such cells{remedy}.{units}"
    )


def words_as_missing(cells: Cells) -> Parsed:
    values, strays = cells.numbers()
    if strays.any() and cells.table.digest is None:  # A digest's pieces count for themselves.
        wording = partial(_counted_as_missing, cells.name, cells.cite(strays))
        terminal.tally(("words", cells.name), int(strays.sum()), wording)
    return Parsed.clean(values)


def _counted_as_missing(name: str, example: str, count: int) -> str:
    return f"In {name!r}, {counted(count, 'cell')} of text counted as missing, first {example}."
