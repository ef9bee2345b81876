"""From a table and the options of `fit` to predictors, a target and costs."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

import numpy as np
import polars as pl

from minrisk.app.files.cells import Cells
from minrisk.app.files.cost_file import read_costs
from minrisk.app.files.margins import without_totals
from minrisk.app.files.names import matcher
from minrisk.app.files.table import Table
from minrisk.app.options import FitOptions
from minrisk.app.predictors import read_predictor
from minrisk.app.readings import Reading
from minrisk.app.rows import Unusable, read_role, vector
from minrisk.app.targets import check_classes, read_target
from minrisk.data.columns import Columns
from minrisk.errors import InputError, listed

ROLES = ("target", "weight", "group", "time", "exposure", "offset")
_DECLARING = {"category": "categorical", "number": "numeric", "text": "text"}


@dataclass(frozen=True)
class Training:
    """roles: the column of each role that has one. classes: None for regression.

    places, place_name: each row's number in the file, and what that counts.
    """

    X: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    time: np.ndarray | None
    classes: list[Any] | None
    costs: dict[Any, dict[Any, float | str]] | None
    columns: Columns
    roles: dict[str, str]
    readings: list[Reading]
    set_aside: dict[str, int]
    reject_cost: float | str | None
    places: np.ndarray
    place_name: str


def read_training(table: Table, options: FitOptions) -> Training:
    table = without_totals(table)
    unusable, roles = Unusable(table), _roles(table, options)
    cells = {name: Cells(table, name) for name in roles.values()}
    exact = table.columns(options.exact, "--exact")
    target = unusable.require(read_target(cells[roles["target"]], options, roles["target"] in exact))
    special = {
        role: read_role(cells[name], role, unusable) for role, name in roles.items() if role != "target"
    }
    classes = None if target.dtype.is_float() else target.drop_nulls().unique().sort().to_list()
    costs = None
    if classes:
        check_classes(roles["target"], target)
    if classes and options.costs is not None:
        costs = read_costs(options.costs, classes, table, options.costs_dialect)
    readings, predictors = _read_predictors(table, options, roles, exact)
    for values in predictors.values():
        unusable.require_finite(values)
    extras = {roles[role]: special[role] for role in ("exposure", "offset") if role in roles}
    cost_names = [cost for row in (costs or {}).values() for cost in row.values() if isinstance(cost, str)]
    if isinstance(reject_cost := options.reject_cost, str):
        cost_names.append(reject_cost := table.column(reject_cost, "--reject-cost, which is no number"))
    if roles["target"] in cost_names:
        raise InputError(f"A cost cannot name the target {roles['target']!r}, which new rows do not have.")
    cells |= {name: Cells(table, name) for name in cost_names}
    priced = {name: read_role(cells[name], "cost", unusable) for name in dict.fromkeys(cost_names)}
    amounts = priced | extras | ({roles["target"]: target} if classes is None else {})
    readings = [r.of_numbers(cells[r.name], amounts[r.name]) if r.name in amounts else r for r in readings]
    usable, set_aside = unusable.set_aside()
    inputs = predictors | priced | extras
    X, places = pl.DataFrame([inputs[name] for name in table.frame.columns if name in inputs]), table.places
    if set_aside:
        X, target, places = X.filter(usable), target.filter(usable), places[usable.to_numpy()]
    if classes is not None and set_aside:
        check_classes(roles["target"], target)
        classes = target.unique().sort().to_list()
    categories = [reading.name for reading in readings if reading.kind == "category"]
    columns = Columns(
        categorical=[name for name in categories if X[name].dtype.is_numeric() or options.model == "auto"],
        text=[reading.name for reading in readings if reading.kind == "text"],
        ignore=[name for name in priced if name not in predictors and name not in extras],
        base=_base_levels(table, options, {name: X[name] for name in categories}),
        exposure=roles.get("exposure"),
        offset=roles.get("offset"),
    )
    weights, groups, time = (vector(special.get(role), usable) for role in ("weight", "group", "time"))
    y = target_array(target)
    return Training(
        X,
        y,
        weights,
        groups,
        time,
        classes,
        costs,
        columns,
        roles,
        readings,
        set_aside,
        reject_cost,
        places,
        table.place_name,
    )


def target_array(target: pl.Series) -> np.ndarray:
    if isinstance(target.dtype, pl.Enum):  # Rows share their label's string, rather than make one each.
        return target.dtype.categories.to_numpy()[target.to_physical().to_numpy()]
    return target.to_numpy()


def _roles(table: Table, options: FitOptions) -> dict[str, str]:
    named = {role: getattr(options, role) for role in ROLES}
    roles = {role: table.column(name, f"--{role}") for role, name in named.items() if name is not None}
    for role, name in roles.items():
        if role != "target" and name == roles["target"]:
            raise InputError(f"{name!r} is the target, so it cannot also be the --{role}.")
    return roles


def _read_predictors(
    table: Table, options: FitOptions, roles: dict[str, str], exact: list[str]
) -> tuple[list[Reading], dict[str, pl.Series]]:
    ignored = set(table.columns(options.ignore, "--ignore"))
    declared: dict[str, str] = {}
    for kind, option in _DECLARING.items():
        for name in table.columns(getattr(options, option), f"--{option}"):
            if declared.setdefault(name, kind) != kind:
                raise InputError(f"{name!r} cannot be both --{_DECLARING[declared[name]]} and --{option}.")
    role_of = {name: role for role, name in reversed(roles.items())}
    named, takes_all = _formula_columns(options.formula, table)
    for name in named:
        if name in ignored or name == roles["target"]:
            cause = "you --ignore" if name in ignored else "is the target. Give only the right-hand side"
            raise InputError(f"--formula uses {name!r}, which {cause}.")
    # Words need a penalty, which would cost the other columns their standard errors.
    is_alone = len(set(table.frame.columns).difference(role_of, ignored)) == 1
    takes_text = is_alone or options.model in ("naive-bayes", "auto")
    wanted = [
        name
        for name in table.frame.columns
        if name in named or (takes_all and name not in role_of and name not in ignored)
    ]
    readings, predictors, cells = [], {}, Cells.of_each(table, wanted)
    for name in table.frame.columns:
        if name in role_of and name not in named:
            readings.append(Reading(name, role_of[name]))
        elif name not in cells:
            readings.append(Reading(name, "left out", "ignored" if name in ignored else "not in the formula"))
        else:
            reading, values = read_predictor(
                cells.pop(name),
                declared.get(name),
                name in named,
                takes_text,
                options.model == "auto",
                name in exact,
            )
            readings.append(reading)
            if values is not None:
                predictors[name] = values
    if not predictors:
        raise InputError(
            f"No column of {table.source} is left to predict {roles['target']!r} from. "
            f"Its columns are {listed(table.frame.columns)}."
        )
    return readings, predictors


def _formula_columns(formula: str | None, table: Table) -> tuple[Collection[str], bool]:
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


def _base_levels(table: Table, options: FitOptions, categories: dict[str, pl.Series]) -> dict[str, Any] | str:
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
