"""What each column of a table holds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from minrisk.auto.variables import Variable
from minrisk.data.columns import Columns
from minrisk.data.identifiers import is_identifier, names_a_key
from minrisk.data.learning import learn_roles
from minrisk.data.table import Table
from minrisk.errors import counted, listed
from minrisk.models.rows import Rows

MOST_SURVEYED_COLUMNS = 500  # Wider tables get linear models only, and are taken as they stand.
_RARE = 10


class Step(NamedTuple):
    """Something that was done about a column, or found in it, as the end of a sentence; or about rows."""

    column: str | None
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.text}." if self.column is None else f"{self.column!r} {self.text}."


class Survey(NamedTuple):
    """`variables` is None for a table that is too wide to look at column by column."""

    columns: Columns
    variables: list[Variable] | None
    n_terms: int
    steps: list[Step]

    def has(self, kind: str) -> bool:
        return any(variable.kind == kind for variable in self.variables or ())


def survey(table: Table, columns: Columns | None) -> Survey:
    schema, labels = learn_roles(table, columns, None, None)
    columns = columns or Columns()
    declared = {table.position(column, "categorical") for column in columns.categorical}
    if dated := [table.name(j) for j in labels if j not in declared and table.holds_dates(j)]:
        return survey(table, replace(columns, dates=[*columns.dates, *dated]))
    if table.n_columns > MOST_SURVEYED_COLUMNS and not schema.texts:
        return Survey(columns, None, schema.n_terms, [])
    if scipy.sparse.issparse(table.matrix):
        table = Table(table.n_rows, table.names, table.matrix.tocsc())
    found = {j: _number(table, j) for j in schema.numbers.tolist()}
    found |= {j: _category(table, j, j in declared) for j in labels}
    for text in schema.texts:
        step = Step(
            table.name(text.position), "text", f"is free text, read as counts of {len(text.words):,} words"
        )
        found[text.position] = [Variable(["column", text.position], "{}", "text", len(text.words))], [step]
    variables = [variable for j in sorted(found) for variable in found[j][0]]
    categorical = [j for j in found if j not in labels and any(v.kind == "category" for v in found[j][0])]
    columns = replace(
        columns,
        ignore=[*columns.ignore, *(table.name(j) for j in found if not found[j][0])],
        categorical=[*columns.categorical, *map(table.name, categorical)],
        text=[table.name(text.position) for text in schema.texts],
    )
    labelled = [table.name(v.position) for v in variables if v.kind == "category" and v.n_values > 2]
    columns = replace(columns, categorical=list(dict.fromkeys([*columns.categorical, *labelled])))
    n_terms = 1 + sum(1 if v.kind == "number" else v.n_values for v in variables)
    return Survey(columns, variables, n_terms, [step for j in sorted(found) for step in found[j][1]])


def _left_out(name: str, kind: str, why: str) -> tuple[list[Variable], list[Step]]:
    return [], [Step(name, kind, f"is left out: {why}")]


def _number(table: Table, j: int) -> tuple[list[Variable], list[Step]]:
    name, x = table.name(j), table.numbers(j).astype(np.float64)
    values = np.unique(present := x[~np.isnan(x)])
    variable = Variable(["column", j], "{}", "number", len(values))
    if len(values) + (len(present) < len(x)) < 2 and np.isfinite(values).all():
        return _left_out(name, "constant", "it never varies")
    if table.holds_dates(j):
        return _date(name, variable, values)
    if len(values) > 2 and np.all(values == np.round(values)) and np.isfinite(values).all():
        if is_identifier(name, len(values), len(present), is_number=True):
            return _left_out(name, "identifier", "it is an identifier")
        if names_a_key(name):
            variables, steps = _category(table, j, True)
            return variables, [Step(name, "key", "holds keys, so it is read as a category"), *steps]
    return [variable], _strays(name, values) if np.isfinite(values).all() else []


def _strays(name: str, values: np.ndarray) -> list[Step]:
    """Of the sorted, distinct values, one at either end that lies far beyond all the others."""
    if len(values) < 20:
        return []
    ends = [(values[0], values[1] - values[0]), (values[-1], values[-1] - values[-2])]
    far = [f"{value:g}" for value, gap in ends if gap > 20 * (values[-2] - values[1])]
    text = (
        f"has {' and '.join(far)}, far beyond all its other values. If that is a mistake or a code, empty it"
    )
    return [Step(name, "stray", text)] if far else []


def _date(name: str, trend: Variable, days: np.ndarray) -> tuple[list[Variable], list[Step]]:
    """A cycle must come round twice, or it could not be told from the trend."""
    cycles = {"day_of_year": ("the season", 700), "weekday": ("the weekday", 13), "hour": ("the hour", 1.9)}
    variables, parts = [trend], ["a trend"]
    for cycle, (words, least_span) in cycles.items():
        variable = trend.through(cycle)
        n_values = len(np.unique(variable.of(days)))
        if len(days) and np.ptp(days) >= least_span and n_values > (2 if cycle == "day_of_year" else 1):
            variables.append(variable._replace(n_values=n_values))
            parts.append(words)
    return variables, [Step(name, "date", f"is a date, which smooth models read as {', '.join(parts)}")]


def _category(table: Table, j: int, is_declared: bool) -> tuple[list[Variable], list[Step]]:
    name, codes = table.name(j), table.labels(j).codes
    counts = np.bincount(codes.astype(np.intp) + 1)
    n_named, counts = np.count_nonzero(counts[1:]), counts[counts > 0]
    if len(counts) < 2:
        return _left_out(name, "constant", "it never varies")
    if not is_declared and is_identifier(
        name, int(n_named), int(np.count_nonzero(codes >= 0)), is_number=False
    ):
        return _left_out(name, "identifier", f"it is an identifier, with {n_named:,} different values")
    steps = []
    if n_rare := int(np.count_nonzero(counts < _RARE)):
        rare = f"{counted(len(counts), 'level')}, of which {n_rare:,} with fewer than {_RARE} rows"
        steps.append(Step(name, "rare", f"has {rare}. Penalised models draw those towards the average"))
    return [Variable(["column", j], "{}", "category", len(counts))], steps


def lone_classes(rows: Rows) -> list[Step]:
    if rows.classes is None or not (is_lone := np.bincount(rows.y.astype(np.intp)) == 1).any():
        return []
    names = listed(rows.classes[is_lone])
    text = f"A class with one row cannot be both learnt and tested, so no reported loss covers {names}"
    return [Step(None, "lone", text)]
