"""From a table and the options of `fit` to predictors, a target and costs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from minrisk.app.files.cells import Cells
from minrisk.app.files.cost_file import read_costs
from minrisk.app.files.margins import without_totals
from minrisk.app.files.table import Places, Table
from minrisk.app.named_columns import base_levels, declared_kinds, formula_columns, wanted_columns
from minrisk.app.options import FitOptions
from minrisk.app.predictors import read_predictor
from minrisk.app.readings import Reading
from minrisk.app.roles import find_roles, read_role
from minrisk.app.rows import Unusable, vector
from minrisk.app.strays import strict_numbers
from minrisk.app.targets import check_classes, read_target
from minrisk.data.columns import Columns
from minrisk.errors import InputError, listed

_EXTRAS = ("exposure", "offset")


CellsOf = Callable[[list[str]], dict[str, Cells]]


@dataclass(frozen=True)
class Plan:
    """What was decided about the columns. roles: the column of each role that has one.

    classes: None for regression. priced: the columns that costs name.
    """

    roles: dict[str, str]
    readings: list[Reading]
    classes: list[Any] | None
    costs: dict[Any, dict[Any, float | str]] | None
    reject_cost: float | str | None
    priced: list[str]
    columns: Columns


@dataclass(frozen=True)
class Training(Plan):
    """With `rows`, which stay in their files, X and the vectors are a sample of them."""

    X: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    time: np.ndarray | None
    set_aside: dict[str, int]
    places: Places | None
    rows: Any = None

    @property
    def n_rows(self) -> int:
        return len(self.y if self.rows is None else self.rows.y)


def read_training(table: Table, options: FitOptions) -> Training:
    table = without_totals(table)
    plan, values = decide(table, options, partial(Cells.of_each, table))
    X, vectors, unusable = gather(table, plan, values)
    usable, set_aside = unusable.set_aside()
    if plan.classes is not None and set_aside:
        check_classes(plan.roles["target"], target := vectors["target"].filter(usable), len(target))
        plan = replace(plan, classes=target.unique().sort().to_list())
    y, weights, groups, time = (vector(vectors.get(r), usable) for r in ("target", "weight", "group", "time"))
    assert y is not None
    X, places = X.filter(usable) if set_aside else X, table.places_of(usable)
    return Training(
        **vars(plan), X=X, y=y, weights=weights, groups=groups, time=time, set_aside=set_aside, places=places
    )


def decide(table: Table, options: FitOptions, cells_of: CellsOf) -> tuple[Plan, dict[str, pl.Series]]:
    """Also the values of the target and the predictors. `table` gives the names, and `cells_of` the cells."""
    roles, exact = find_roles(table, options), table.columns(options.exact, "--exact")
    name = roles["target"]
    cells = cells_of([name])[name]
    target = read_target(cells, options, name in exact)
    classes = None if target.dtype.is_float() else target.drop_nulls().unique().sort().to_list()
    costs = None
    if classes:
        check_classes(name, target, cells.count_rows(target.is_not_null()))
    if classes and options.costs is not None:
        costs = read_costs(options.costs, classes, table, options.costs_dialect)
    readings, predictors = _read_predictors(table, options, roles, exact, cells_of)
    priced = [cost for row in (costs or {}).values() for cost in row.values() if isinstance(cost, str)]
    if isinstance(reject_cost := options.reject_cost, str):
        priced.append(reject_cost := table.column(reject_cost, "--reject-cost, which is no number"))
    if name in priced:
        raise InputError(f"A cost cannot name the target {name!r}, which new rows do not have.")
    priced, extras = list(dict.fromkeys(priced)), [roles[role] for role in _EXTRAS if role in roles]
    amounts = cells_of([*priced, *extras]) | ({name: cells} if classes is None else {})
    readings = [
        r.of_numbers(amounts[r.name], strict_numbers(amounts[r.name])) if r.name in amounts else r
        for r in readings
    ]
    categories = {r.name: predictors[r.name] for r in readings if r.kind == "category"}
    columns = Columns(
        categorical=[
            c for c, labels in categories.items() if labels.dtype.is_numeric() or options.model == "auto"
        ],
        text=[reading.name for reading in readings if reading.kind == "text"],
        ignore=[column for column in priced if column not in predictors and column not in extras],
        base=base_levels(table, options, categories),
        exposure=roles.get("exposure"),
        offset=roles.get("offset"),
    )
    return Plan(roles, readings, classes, costs, reject_cost, priced, columns), predictors | {name: target}


def gather(
    table: Table, plan: Plan, values: dict[str, pl.Series], groups: pl.Series | None = None
) -> tuple[pl.DataFrame, dict[str, pl.Series], Unusable]:
    """The model's inputs, and each role's values, for every row. `values` are as `decide` gives them.

    groups: for a piece of a table, labels that mean the same in every piece.
    """
    unusable, inputs = Unusable(table), dict(values)
    vectors = {"target": unusable.require(inputs.pop(plan.roles["target"]))}
    for role, name in plan.roles.items():
        if role == "group" and groups is not None:
            vectors[role] = unusable.require(groups)
        elif role != "target":
            vectors[role] = read_role(Cells(table, name), role, unusable)
    for predictor in inputs.values():
        unusable.require_finite(predictor)
    inputs |= {name: read_role(Cells(table, name), "cost", unusable) for name in plan.priced}
    inputs |= {plan.roles[role]: vectors[role] for role in _EXTRAS if role in vectors}
    return pl.DataFrame([inputs[name] for name in table.frame.columns if name in inputs]), vectors, unusable


def _read_predictors(
    table: Table, options: FitOptions, roles: dict[str, str], exact: list[str], cells_of: CellsOf
) -> tuple[list[Reading], dict[str, pl.Series]]:
    ignored = set(table.columns(options.ignore, "--ignore"))
    declared = declared_kinds(table, options)
    role_of = {name: role for role, name in reversed(roles.items())}
    named = formula_columns(options.formula, table)[0]
    for name in named:
        if name in ignored or name == roles["target"]:
            cause = "you --ignore" if name in ignored else "is the target. Give only the right-hand side"
            raise InputError(f"--formula uses {name!r}, which {cause}.")
    # Words need a penalty, which would cost the other columns their standard errors.
    is_alone = len(set(table.frame.columns).difference(role_of, ignored)) == 1
    takes_text = is_alone or options.model in ("naive-bayes", "auto")
    readings, predictors, cells = [], {}, cells_of(wanted_columns(table, options, roles))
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
