"""A column as labels: one spelling for each level at `fit`, and the model's spelling later."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import Any

import polars as pl

from minrisk import limits
from minrisk.app import terminal
from minrisk.app.files.cells import MISSING, Cells
from minrisk.app.files.names import label_key, matcher, text_key, truth_of
from minrisk.app.strays import holds_numbers, refuse_strays
from minrisk.errors import listed

_SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")


def as_labels(cells: Cells, exact: bool = False) -> pl.Series:
    """Whole numbers stay numbers, so that 2 sorts before 10 and 2.0 is 2. Other labels are text.

    exact: keep labels apart that differ only in case or spacing.
    """
    if holds_numbers(cells) and cells.unit is None:
        values, strays = cells.numbers()
        values = values.set(values.is_infinite().fill_null(False), None)
        if not strays.any() and ((values == values.round()) & (values.abs() < 2**53)).all():
            if values.count() > limits.MOST_LEVELS:
                _check_levels(cells, values.drop_nulls().n_unique())
            return values.cast(pl.Int64)
    distinct = cells.spellings.drop_nulls().unique()
    _check_levels(cells, len(distinct))
    if exact:
        return cells.labels()
    if (errors := cells.spellings.is_in(_SPREADSHEET_ERRORS)).any():
        refuse_strays(cells, cells.spread(errors).fill_null(False), "labels", f"--exact {cells.name!r}")
    if not (alike := _lookalikes(cells.name, distinct)):
        return cells.labels()
    counts = cells.frequencies()
    usual = {label: max(group, key=counts.__getitem__) for group in alike for label in group}
    changed = sorted(label for label in usual if usual[label] != label)
    terminal.notice(
        f"In {cells.name!r}, {listed(changed)} was read as {listed(map(usual.get, changed))}. "
        f"To keep them apart, pass --exact {cells.name!r}."
    )
    return cells.labels(lambda _, label: usual.get(label, label))  # type: ignore[arg-type]


def _check_levels(cells: Cells, n_levels: int) -> None:
    remedy = "If it is an identifier, use --ignore or --group."
    limits.check_limit(f"Column {cells.name!r}", n_levels, "levels", limits.MOST_LEVELS, remedy)


def _lookalikes(name: str, distinct: pl.Series) -> list[list[str]]:
    """Groups of labels that mean the same. Short codes such as 'AA' and 'Aa' may differ by case alone."""
    is_yes_or_no = len(distinct) <= 30 and set(map(truth_of, distinct)) == {True, False}
    if not is_yes_or_no:  # Few labels share even their letters and digits, so Python sees few.
        rough = distinct.str.normalize("NFKC").str.to_uppercase().str.replace_all(r"[\s.]", "")
        distinct = distinct.filter(rough.is_duplicated())
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for label in sorted(distinct, reverse=True):
        groups[truth_of(label) if is_yes_or_no else text_key(label)].append(label)
    alike = {key: group for key, group in groups.items() if len(group) > 1}
    short = [key for key in alike if isinstance(key, str) and len(key) <= 2]
    codes = short if len(short) > 3 else [key for key in alike if _GENOTYPE.fullmatch(str(key))]
    if codes:
        terminal.notice(
            f"{name!r} has codes that differ only in case, and are kept apart: "
            f"{listed(sorted(label for key in codes for label in alike.pop(key)))}. "
            "If they mean the same, spell them the same."
        )
    return list(alike.values())


def as_text(cells: Cells) -> pl.Series:
    return cells.text.set(cells.text.is_in(MISSING).fill_null(False), None)


def respelt(cells: Cells, known: list[Any]) -> pl.Series:
    """Labels as text, in the model's spelling where only the case or a number's form differs."""
    exact, changed = set(map(str, known)), {}
    match = None

    def respell(cell: str, text: str | None) -> str | None:
        nonlocal match
        if cell in exact:  # Such as "NA", to a model from Python.
            return cell
        if text is None:
            return None
        match = match or matcher(known)
        found = match(text)
        if found is not None and str(found) != text and isinstance(label_key(text), str):
            changed[text] = str(found)
        return text if found is None else str(found)

    labels = cells.labels(respell)
    if changed:
        terminal.tally(("respelt", cells.name), 1, partial(_respellings, cells.name, changed))
    return labels


def _respellings(name: str, changed: dict[str, str], n_pieces: int) -> str:
    """`changed` is of the first piece that had any."""
    before, others = sorted(changed), ", and any like it in the same way" * (n_pieces > 1)
    return f"In {name!r}, {listed(before)} was read as {listed(map(changed.get, before))}{others}."
