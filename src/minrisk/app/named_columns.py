"""What the options of `fit` say about particular columns."""

import re
from collections.abc import Collection
from keyword import iskeyword
from typing import Any

import polars as pl

from minrisk.app.files.names import matcher
from minrisk.app.files.table import Table
from minrisk.app.options import FitOptions
from minrisk.errors import InputError, listed

_DECLARING = {"category": "categorical", "number": "numeric", "text": "text"}


def wanted_columns(table: Table, options: FitOptions, roles: dict[str, str]) -> list[str]:
    """Those that may become predictors."""
    named, takes_all = formula_columns(options.formula, table)
    others = {*roles.values(), *table.columns(options.ignore, "--ignore")}
    return [name for name in table.frame.columns if name in named or (takes_all and name not in others)]


def declared_kinds(table: Table, options: FitOptions) -> dict[str, str]:
    declared: dict[str, str] = {}
    for kind, option in _DECLARING.items():
        for name in table.columns(getattr(options, option), f"--{option}"):
            if declared.setdefault(name, kind) != kind:
                raise InputError(f"{name!r} cannot be both --{_DECLARING[declared[name]]} and --{option}.")
    return declared


def formula_columns(formula: str | None, table: Table) -> tuple[Collection[str], bool]:
    """The columns that a formula names, and whether to read the others too. The model does the parsing."""
    if formula is None:
        return [], True
    quoted = re.findall(r"`([^`]*)`", formula) + re.findall(r"\bQ\(['\"](.*?)['\"]\)", formula)
    bare = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", " ", formula)
    words = re.findall(r"(?<![\w.])[\w.]+(?![\w.]|\s*\(|\s*=[^=])", bare)
    used = {*quoted, *(word for word in words if word[0] not in "0123456789." and not iskeyword(word))}
    for name in sorted(used.difference(table.frame.columns)):
        spelling = table.column(name, "--formula")
        raise InputError(
            f"--formula has {name!r}, which the table spells {spelling!r}. Spell it so, in backticks."
        )
    named = dict.fromkeys(name for name in table.frame.columns if name in used)
    return named, "." in words or not named


def base_levels(table: Table, options: FitOptions, categories: dict[str, pl.Series]) -> dict[str, Any] | str:
    if list(options.base) == ["largest"]:
        return "largest"
    base = {}
    for value in options.base:
        pairs = value.split(",") if all("=" in part for part in value.split(",")) else [value]
        for pair in pairs:
            name, equals, spelling = (part.strip() for part in pair.partition("="))
            if not equals:
                raise InputError(f"--base takes COLUMN=LEVEL, or 'largest' on its own; got {pair!r}.")
            name = table.column(name, "--base")
            if name not in categories:
                raise InputError(f"--base names {name!r}, which is no category here. See --categorical.")
            levels = categories[name].drop_nulls().unique().sort().to_list()
            base[name] = matcher(levels)(spelling)
            if base[name] is None:
                raise InputError(f"--base: {name!r} has no level {spelling!r}. It has {listed(levels)}.")
    return base
