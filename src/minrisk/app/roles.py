"""The columns that say something about each row: weights, groups, times, exposures and costs."""

import polars as pl

from minrisk.app.files.cells import Cells
from minrisk.app.files.date_columns import day_order
from minrisk.app.files.table import Table
from minrisk.app.options import FitOptions
from minrisk.app.rows import Unusable
from minrisk.app.strays import holds_numbers, strict_dates, strict_numbers
from minrisk.errors import InputError

ROLES = ("target", "weight", "group", "time", "exposure", "offset")


def find_roles(table: Table, options: FitOptions) -> dict[str, str]:
    named = {role: getattr(options, role) for role in ROLES}
    roles = {role: table.column(name, f"--{role}") for role, name in named.items() if name is not None}
    for role, name in roles.items():
        if role != "target" and name == roles["target"]:
            raise InputError(f"{name!r} is the target, so it cannot also be the --{role}.")
    return roles


def read_role(cells: Cells, role: str, unusable: Unusable) -> pl.Series:
    """A column that every row needs: the weight, group, time, exposure, offset or a cost."""
    name = cells.name
    if role == "group":
        return unusable.require(group_labels(cells, numbers_groups(cells))).to_physical()
    if role == "time" and not holds_numbers(cells):
        return unusable.require(_read_times(cells)).to_physical()
    values = strict_numbers(cells)
    if role == "weight" and (values < 0).any():
        raise InputError(f"Weights cannot be negative, but {name!r} has {cells.cite(values < 0)}.")
    if role == "weight":
        unusable.add(f"{name} is 0", values == 0)
    return unusable.require_exposure(values) if role == "exposure" else unusable.require(values)


def group_labels(cells: Cells, are_numbers: bool) -> pl.Series:
    return strict_numbers(cells) if are_numbers else cells.labels()


def numbers_groups(cells: Cells) -> bool:
    values = cells.plain_numbers
    return values is not None and not (cells.has_leading_zeros or (values.abs() >= 1e15).any())


def _read_times(cells: Cells) -> pl.Series:
    if not cells.is_dated and cells.spellings.str.contains(r"^\d{4}[-/ ]?(?:\d\d|[QH]\d|W\d\d)$").all():
        return cells.labels()  # Months, quarters and weeks after their year sort as text.
    return strict_dates(cells, day_order(cells))
