"""Deciding at `fit` what each column holds, and reading it the same way later."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NoReturn

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import MISSING, Cells, Parsed
from minrisk.app.files.names import column_key, label_key, matcher
from minrisk.data.identifiers import is_identifier
from minrisk.data.words import is_prose
from minrisk.errors import InputError, counted, listed

FEW_LEVELS = 20  # Up to this many labels are plausibly a category, whatever they look like.
MANY_LEVELS = 100  # More are pointed out.
MOST_LEVELS = 1000  # More need --categorical.
DATES = "dates such as 2024-01-31"
_INDEX_NAME = re.compile(r"|unnamed:0|indexlevel\d|level0")
_WITH_UNIT = r"^[(+-]?(?:[$€£¥]|USD|EUR|GBP|CHF)?\s?[+-]?\d[\d.,\s]*(?:[^\d\s]{1,8})?$"


@dataclass(frozen=True)
class Reading:
    """How a column was read.

    kind: "number", "date", "category", "text", "left out", or a role such as "weight".
    """

    name: str
    kind: str
    why: str | None = None  # Why it was left out.
    day_order: str | None = None
    words_are_missing: bool = False


def read_predictor(
    cells: Cells, declared: str | None, wanted: bool, takes_text: bool = False, shrinks: bool = False
) -> tuple[Reading, pl.Series | None]:
    """declared: "category", "number" or "text", if the user said so.

    wanted: in the formula, so not left out. takes_text: whether free text is used without being declared.
    shrinks: whether the model copes with any number of levels.
    """
    name = cells.name
    if declared == "text":
        return Reading(name, "text"), as_text(cells)
    if declared == "category":
        return Reading(name, "category"), as_labels(cells)
    if declared == "number":
        return Reading(name, "number", words_are_missing=True), _words_as_missing(cells).values
    if not wanted and _INDEX_NAME.fullmatch(column_key(name)):
        return _left_out(name, "a saved row index")
    if holds_numbers(cells):
        values = strict_numbers(
            cells, f"--numeric {name!r} (they count as missing) or --categorical {name!r}"
        )
        if not values.count():
            return _left_out(name, "empty")
        if not wanted and _numbers_the_rows(name, values):
            return _left_out(name, "an identifier", "--numeric")
        if len(values) > MANY_LEVELS and _counts_up(values):
            terminal.notice(f"{name!r} goes up by 1 in every row. If it only numbers the rows, --ignore it.")
        return Reading(name, "number"), values
    if cells.looks_dated():
        order = cells.day_order()
        return Reading(name, "date", day_order=order), strict_dates(cells, order, f"--categorical {name!r}")
    return _read_category(cells, wanted, takes_text, shrinks)


def holds_numbers(cells: Cells) -> bool:
    """Whether most cells, or most distinct cells, are numbers. Codes such as 007 are not."""
    if cells.is_dated or cells.has_leading_zeros:
        return False
    if cells.plain_numbers is not None:
        return True
    values, strays = cells.number_spellings
    if not values.count():
        return not cells.spellings.count()
    return values.count() > strays.sum() or cells.spread(values).count() >= cells.spread(strays).sum()


def strict_numbers(cells: Cells, remedy: str = "") -> pl.Series:
    values, strays = cells.numbers()
    if strays.any():
        refuse_strays(cells, strays, "numbers", remedy)
    return values


def strict_dates(cells: Cells, order: str, remedy: str = "") -> pl.Series:
    values, strays = cells.dates(order)
    if strays.any():
        refuse_strays(cells, strays, DATES, remedy)
    return values


def refuse_strays(cells: Cells, strays: pl.Series, expected: str, remedy: str = "") -> NoReturn:
    remedy = remedy and f", or pass {remedy}"
    raise InputError(
        f"Column {cells.name!r} should hold {expected}, but has something else in "
        f"{counted(int(strays.sum()), 'row')}, first {cells.cite(strays)}. Mend or empty such cells{remedy}."
    )


def as_labels(cells: Cells) -> pl.Series:
    """Whole numbers stay numbers, so that 2 sorts before 10 and 2.0 is 2. Other labels are text."""
    if holds_numbers(cells) and not cells.number_spellings.strays.any():
        values = cells.numbers().values
        values = values.set(values.is_infinite().fill_null(False), None)
        if ((values == values.round()) & (values.abs() < 2**53)).all():
            return values.cast(pl.Int64)
    labels = cells.labels()
    _point_out_lookalikes(cells.name, labels)
    return labels


def as_text(cells: Cells) -> pl.Series:
    text = cells.raw.cast(pl.String)
    return text.set(text.is_in(MISSING).fill_null(False), None)


def read_again(cells: Cells, levels: tuple[Any, ...] | None, reading: Reading | None) -> Parsed:
    """A column of new rows. `levels` are a category's; a model saved from Python has no `reading`."""
    if levels is not None:
        labels = respelt(cells, [level for level in levels if level is not None])
        return Parsed(labels, pl.repeat(False, len(labels), eager=True))
    if reading is not None and reading.kind == "text":
        return Parsed(as_text(cells), pl.repeat(False, len(cells.raw), eager=True))
    if reading is not None and reading.words_are_missing:
        return _words_as_missing(cells)
    if reading is not None and reading.kind == "date":
        return cells.dates(cells.day_order(reading.day_order))
    if reading is None and cells.plain_numbers is None:
        if cells.looks_dated():
            return cells.dates(cells.day_order())
        truth = cells.spellings.str.to_lowercase()
        if truth.drop_nulls().is_in(["true", "false"]).all():
            values = cells.spread((truth == "true").cast(pl.Float64))
            return Parsed(values, pl.repeat(False, len(values), eager=True))
    return cells.numbers()


def respelt(cells: Cells, known: list[Any]) -> pl.Series:
    """Labels as text, in the model's spelling where only the case or a number's form differs."""
    exact, match, changed = set(map(str, known)), matcher(known), {}

    def respell(cell: str, text: str | None) -> str | None:
        if cell in exact:  # Such as "NA", to a model from Python.
            return cell
        if text is None:
            return None
        found = match(text)
        if found is not None and str(found) != text and isinstance(label_key(text), str):
            changed[text] = str(found)
        return text if found is None else str(found)

    labels = cells.labels(respell)
    if changed:
        before = sorted(changed)
        terminal.notice(
            f"In {cells.name!r}, {listed(before)} was read as {listed(map(changed.get, before))}."
        )
    return labels


def _words_as_missing(cells: Cells) -> Parsed:
    values, strays = cells.numbers()
    if strays.any():
        if not values.count():
            refuse_strays(cells, strays, "numbers")
        count = counted(int(strays.sum()), "cell")
        terminal.notice(f"In {cells.name!r}, {count} of text counted as missing, first {cells.cite(strays)}.")
    return Parsed(values, strays & False)


def _read_category(
    cells: Cells, wanted: bool, takes_text: bool, shrinks: bool
) -> tuple[Reading, pl.Series | None]:
    name, distinct = cells.name, cells.spellings.drop_nulls().unique()
    n_levels, n_filled = len(distinct), cells.spread(cells.spellings.is_not_null()).sum()
    if n_levels > FEW_LEVELS and is_prose(distinct.to_list(), int(n_filled)):
        if wanted or takes_text:
            return Reading(name, "text"), as_text(cells)
        return _left_out(name, f"free text, with {n_levels:,} different values", "--text")
    _refuse_amounts(cells, distinct)
    if not wanted:
        is_too_fine = not shrinks and n_levels > max(FEW_LEVELS, n_filled / 2)
        if is_too_fine or is_identifier(name, n_levels, int(n_filled), is_number=False):
            why = f"an identifier or free text, with {n_levels:,} different values"
            return _left_out(name, why, "--categorical")
        if n_levels > MOST_LEVELS and not shrinks:
            return _left_out(name, f"a category of {n_levels:,} levels", "--categorical")
    if n_levels > MANY_LEVELS and not shrinks:
        terminal.notice(f"{name!r} has {n_levels:,} levels. If it is an identifier, use --ignore or --group.")
    return Reading(name, "category"), as_labels(cells)


def _refuse_amounts(cells: Cells, distinct: pl.Series) -> None:
    """$12, 5% and (30) are amounts. So is 12 kg, unless there are few: '36 months' may well be a level."""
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
            f"Column {cells.name!r} holds numbers with a unit or a sign, such as {example}. "
            f"Write plain numbers, or pass --categorical {cells.name!r} or --ignore {cells.name!r}."
        )


def _left_out(name: str, why: str, option: str | None = None) -> tuple[Reading, None]:
    remedy = f" To use it, pass {option} {name!r}." if option else ""
    terminal.notice(f"{repr(name) if name else 'The unnamed first column'} is left out: it is {why}.{remedy}")
    return Reading(name, "left out", why), None


def _counts_up(values: pl.Series) -> bool:
    return values[0] in (0, 1) and not values.has_nulls() and (values.diff() == 1).all()


def _numbers_the_rows(name: str, values: pl.Series) -> bool:
    if name == "X":  # R's name for saved row names, but also a common name for a measurement.
        return len(values) > FEW_LEVELS and _counts_up(values)
    return is_identifier(name, values.n_unique(), len(values), True) and (values == values.round()).all()


def _point_out_lookalikes(name: str, labels: pl.Series) -> None:
    """'Male' and 'male' are likely one level, but 'AA' and 'Aa' are two genotypes: only the user knows."""
    alike = defaultdict(list)
    for label in labels.drop_nulls().unique().sort().head(MOST_LEVELS):
        alike[label_key(label.rstrip("."))].append(label)
    if lookalikes := [label for group in alike.values() if len(group) > 1 for label in group]:
        terminal.notice(
            f"{name!r} has labels that look alike and are kept apart: {listed(lookalikes)}. "
            "If they mean the same, spell them the same."
        )
