"""Deciding at `fit` what each column holds."""

import re

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import CODE, Cells
from minrisk.app.files.date_columns import day_order, looks_dated
from minrisk.app.files.names import names_an_index
from minrisk.app.labels import as_labels, as_text
from minrisk.app.readings import Reading
from minrisk.app.strays import (
    FEW_LEVELS,
    holds_numbers,
    refuse_strays,
    strict_dates,
    strict_numbers,
    words_as_missing,
)
from minrisk.data.identifiers import is_identifier
from minrisk.data.words import is_prose
from minrisk.errors import InputError

MANY_LEVELS = 100  # More are pointed out.
MOST_LEVELS = 1000  # More need --categorical.
# Names of saved row numbers that a measurement may have too. R's are X and ...1.
_COUNTER_NAME = re.compile(r"X1?|\.\.\.1|V1|_c0|(?i:#|n[or°º]\.?|obs|(?:s|sr|sl)\.? ?no\.?|line|column_?1)")
_WITH_UNIT = r"^[(+-]?(?:[$€£¥]|USD|EUR|GBP|CHF)?\s?[+-]?\d[\d.,\s]*(?:[^\d\s]{1,8})?$"


def read_predictor(
    cells: Cells,
    declared: str | None,
    wanted: bool,
    takes_text: bool = False,
    shrinks: bool = False,
    exact: bool = False,
) -> tuple[Reading, pl.Series | None]:
    """declared: "category", "number" or "text", if the user said so. exact: see `as_labels`.

    wanted: in the formula, so not left out. takes_text: whether free text is used without being declared.
    shrinks: whether the model copes with any number of levels.
    """
    name = cells.name
    if declared == "text":
        return Reading(name, "text"), as_text(cells)
    if declared == "category":
        return Reading(name, "category"), as_labels(cells, exact)
    if declared == "number":
        values, strays = cells.numbers()
        if strays.any() and not values.count():
            refuse_strays(cells, strays, "numbers")
        reading = Reading(name, "number", words_are_missing=True).of_numbers(cells, values)
        return reading, words_as_missing(cells).values
    if not wanted and names_an_index(name):
        return _left_out(name, "a saved row index")
    if looks_dated(cells):
        order = day_order(cells)
        return Reading(name, "date", day_order=order), predictor_dates(cells, order)
    if holds_numbers(cells):
        return _read_numbers(cells, wanted)
    return _read_category(cells, wanted, takes_text, shrinks, exact)


def predictor_dates(cells: Cells, order: str) -> pl.Series:
    return strict_dates(cells, order, f"--categorical {cells.name!r}")


def predictor_numbers(cells: Cells) -> pl.Series:
    name = cells.name
    return strict_numbers(cells, f"--numeric {name!r} (they count as missing) or --categorical {name!r}")


def _read_numbers(cells: Cells, wanted: bool) -> tuple[Reading, pl.Series | None]:
    name = cells.name
    values = predictor_numbers(cells)
    if not values.count():
        return _left_out(name, "empty")
    if not wanted and _numbers_the_rows(cells, values):
        return _left_out(name, "an identifier", "--numeric")
    if len(values) > MANY_LEVELS and _counts_up(cells, values):
        terminal.notice(f"{name!r} goes up by 1 in every row. If it only numbers the rows, --ignore it.")
    return Reading(name, "number").of_numbers(cells, values), values


def _read_category(
    cells: Cells, wanted: bool, takes_text: bool, shrinks: bool, exact: bool
) -> tuple[Reading, pl.Series | None]:
    name, distinct = cells.name, cells.spellings.drop_nulls().unique()
    n_levels, n_filled = len(distinct), cells.count(cells.spellings.is_not_null())
    share = 1.0 if cells.table.digest is None else cells.table.digest.share
    spread = f"{n_levels:,}" if share == 1 else f"about {float(f'{n_levels / share:.2g}'):,.0f}"
    if n_levels > FEW_LEVELS and is_prose(distinct.to_list(), n_filled):
        if wanted or takes_text:
            return Reading(name, "text"), as_text(cells)
        return _left_out(name, f"free text, with {spread} different values", "--text")
    _refuse_amounts(cells, distinct)
    _doubt_codes(cells, distinct, n_filled)
    if not wanted:
        is_too_fine = not shrinks and n_levels > max(FEW_LEVELS, n_filled / 2)
        if is_too_fine or is_identifier(name, n_levels, n_filled, is_number=False):
            why = f"an identifier or free text, with {spread} different values"
            return _left_out(name, why, "--categorical")
        if n_levels > MOST_LEVELS and not shrinks:
            return _left_out(name, f"a category of {spread} levels", "--categorical")
    if n_levels > MANY_LEVELS and not shrinks:
        terminal.notice(f"{name!r} has {n_levels:,} levels. If it is an identifier, use --ignore or --group.")
    return Reading(name, "category"), as_labels(cells, exact)


def _doubt_codes(cells: Cells, distinct: pl.Series, n_filled: int) -> None:
    """Codes have one width, and repeat. Otherwise a 05 may be a slip, or the padding of an amount."""
    name, n_levels = cells.name, len(distinct)
    if not cells.has_leading_zeros or is_identifier(name, n_levels, n_filled, is_number=True):
        return
    if distinct.str.len_chars().n_unique() == 1 and n_levels <= max(FEW_LEVELS, n_filled / 2):
        return
    if cells.number_spellings.values.count() > n_levels / 2:
        example = cells.cite(cells.spread(cells.spellings.str.contains(CODE)))
        terminal.notice(
            f"{name!r} was read as codes, since {example} has a leading zero. "
            f"If it holds numbers, pass --numeric {name!r}."
        )


def _refuse_amounts(cells: Cells, distinct: pl.Series) -> None:
    """Amounts in several units, such as 12 kg and 900 g, are neither one column of numbers nor levels."""
    marked = distinct.str.contains(_WITH_UNIT)
    units = distinct.filter(marked).str.replace_all(r"[\d.,\s]", "")
    if marked.sum() <= 0.9 * len(distinct) or units.n_unique() > 4 or (units == "").all():
        return
    not_plain = cells.number_spellings.strays
    if not not_plain.any():  # Codes with leading zeros, and a -1 among them.
        return
    if len(distinct) > FEW_LEVELS or units.str.contains(r"^[-+()%$€£¥]*$").all():
        example = cells.cite(cells.spread(not_plain))
        raise InputError(
            f"Column {cells.name!r} holds numbers with several units or signs, such as {example}. "
            f"Write them in one unit, or pass --categorical {cells.name!r} or --ignore {cells.name!r}."
        )


def _left_out(name: str, why: str, option: str | None = None) -> tuple[Reading, None]:
    remedy = f" To use it, pass {option} {name!r}." if option else ""
    terminal.notice(f"{repr(name) if name else 'The unnamed first column'} is left out: it is {why}.{remedy}")
    return Reading(name, "left out", why), None


def _counts_up(cells: Cells, values: pl.Series) -> bool:
    if (digest := cells.table.digest) is not None:
        starts = values - digest.positions
        return starts[0] in (0, 1) and starts.n_unique() == 1 and digest.repeats.max() == 1
    first, last = values[0], values[-1]
    return first in (0, 1) and last == first + len(values) - 1 and (values.diff() == 1).sum() == last - first


def _numbers_the_rows(cells: Cells, values: pl.Series) -> bool:
    name, digest = cells.name, cells.table.digest
    if _COUNTER_NAME.fullmatch(name):
        return len(values) > FEW_LEVELS and _counts_up(cells, values)
    n_rows = len(values) if digest is None else int(digest.repeats.sum())
    if not is_identifier(name, n_rows, n_rows, True):  # Counting distinct values takes longer than reading.
        return False
    return is_identifier(name, values.n_unique(), n_rows, True) and (values == values.round()).all()
