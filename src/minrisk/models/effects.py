"""What each column, or crossed pair of columns, adds to a linear or additive model's score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from minrisk.data.expressions import CYCLES, positions_in
from minrisk.data.factors import Factor
from minrisk.data.formula import Formula
from minrisk.data.formula_terms import build_terms
from minrisk.data.levels import Category
from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.errors import InputError, listed
from minrisk.inference.wald import critical_value
from minrisk.models.linear_fit import LinearFit
from minrisk.models.linear_summary import link_of
from minrisk.objective.multinomial import over_all_classes
from minrisk.plots.effects import Axis, Effect

Array = np.ndarray
Variable = Any  # A column's position, or a cycle's name and its date's position.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOST_EFFECTS = 200
_MOST_LEVELS = (20, 8)  # For a column alone, and for one of a pair.
_POINTS = (120, 30)


@np.errstate(all="ignore")
def effects(
    fit: LinearFit, classes: Array | None, X: Any, columns: Sequence[str] | str | None, level: float
) -> list[Effect]:
    """Those of `columns` in their order, or else the strongest first."""
    schema, known = fit.schema, _variables(fit.schema)
    name_of = {key: name for name, key in known.items()}
    table = None if X is None else schema.align(X)
    if columns is None:
        chosen = _sources(fit, list(known.values()))
    else:
        chosen = [
            _named(schema, known, name) for name in ([columns] if isinstance(columns, str | int) else columns)
        ]
    found = [_effect(fit, classes, table, {name_of[key]: key for key in keys}, level) for keys in chosen]
    return found if columns is not None else sorted(found, key=lambda effect: -effect.strength)


def _variables(schema: Schema) -> dict[str, Variable]:
    """By name: the numbers, the categories, and the cycles of dates that the formula uses."""
    found: dict[str, Variable] = {}
    if schema.formula is None:
        found = {
            schema.name(j): j for j in [*schema.numbers.tolist(), *(c.position for c in schema.categories)]
        }
    for factor in () if schema.formula is None else schema.formula.factors:
        for key in _variables_in(factor):
            found[schema.name(key) if isinstance(key, int) else f"{key[0]}({schema.name(key[1])})"] = key
    return found


def _variables_in(factor: Factor) -> list[Variable]:
    match factor.expression:
        case [str() as cycle, ["column", int() as position]] if cycle in CYCLES:
            return [(cycle, position)]
    return list(positions_in(factor.expression))


def _by_term(formula: Formula) -> list[tuple[Variable, ...]]:
    return [
        tuple(dict.fromkeys(key for f in factors for key in _variables_in(f)))
        for factors in formula.products()
    ]


def _named(schema: Schema, known: dict[str, Variable], name: Any) -> tuple[Variable, ...]:
    name = schema.name(name) if str(name) not in known and name in known.values() else str(name)
    parts = [name] if name in known else name.split(":")
    if len(set(parts)) != len(parts) or len(parts) > 2 or not set(parts) <= set(known):
        raise InputError(
            f"{name!r} is no predictor, nor a pair such as 'a:b'. The predictors are {listed(known, 30)}."
        )
    return tuple(known[part] for part in parts)


def _sources(fit: LinearFit, variables: list[Variable]) -> list[tuple[Variable, ...]]:
    schema, sizes = fit.schema, np.atleast_2d(fit.coef**2 * fit.variances).sum(axis=0)
    if schema.formula is None:
        strengths = np.diff(np.r_[0.0, np.cumsum(sizes)][schema.first_terms()])[variables]
        return [(variables[k],) for k in np.argsort(-strengths, kind="stable")[:_MOST_EFFECTS]]
    crossed = zip(_by_term(schema.formula), schema.groups)
    pairs = {frozenset(keys): keys for keys, group in crossed if len(keys) == 2 and sizes[group.terms].any()}
    return [*((key,) for key in variables), *pairs.values()]


def level_axis(name: str, category: Category, most: int = _MOST_LEVELS[0]) -> tuple[Axis, Array]:
    """The commonest levels, with their codes."""
    codes = np.sort(np.argsort(-category.shares, kind="stable")[:most])
    names = np.array(category.level_names(), dtype=object)[codes]
    return Axis(name, names, category.shares[codes], len(category.levels) - len(codes)), codes


def number_axis(name: str, values: Array, n_points: int, has_dates: bool) -> Axis | None:
    """Points along all but the most extreme values. None if all are missing."""
    if not len(values := values[np.isfinite(values)].astype(np.float64)):
        return None
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    points = np.unique(values[(values >= low) & (values <= high)])
    if len(points) > 2:
        half = np.linspace(0, 1, n_points // 2)
        points = np.union1d(np.quantile(points, half), low + (high - low) * half)
    cells = np.searchsorted((points[1:] + points[:-1]) / 2, values)
    return Axis(name, points, np.bincount(cells, minlength=len(points)) / len(values), has_dates=has_dates)


def _axis(fit: LinearFit, table: Table | None, name: str, key: Variable, is_pair: bool) -> tuple[Axis, Array]:
    """With its points as numbers or level codes."""
    schema, (cycle, j) = fit.schema, (None, key) if isinstance(key, int) else key
    for category in schema.categories:
        if category.position == j:
            return level_axis(name, category, _MOST_LEVELS[is_pair])
    if cycle == "weekday":
        return Axis(name, np.array(_WEEKDAYS, dtype=object), None), np.arange(7.0)
    if table is not None:
        values = table.numbers(j) if cycle is None else CYCLES[cycle](table.numbers(j).astype(np.float64))
        if axis := number_axis(name, values, _POINTS[is_pair], cycle is None and table.holds_dates(j)):
            return axis, axis.points
    if cycle is not None:
        low, high = 0.0, CYCLES[cycle].period * CYCLES[cycle].per_day
    elif schema.formula is not None:
        low, high = schema.formula.ranges[j]
    else:
        term = schema.first_terms()[j]
        low, high = fit.means[term] + np.sqrt(fit.variances[term]) * np.array([-2, 2])
    points = np.unique(np.linspace(low, high, _POINTS[is_pair]))
    return Axis(name, points, None), points


def _terms_on(schema: Schema, grids: dict[Any, Array]) -> tuple[Array, Array]:
    """The terms that these variables enter, and their values by points. Other columns are at their average.

    A shrunk interaction averages to nothing over either side, so it counts only where both are given.
    """
    n_points = len(next(iter(grids.values())))
    if (formula := schema.formula) is None:
        edges, is_number = schema.first_terms(), set(schema.numbers.tolist())
        runs, parts = [np.arange(edges[j], edges[j + 1]) for j in grids], []
        for run, (j, points) in zip(runs, grids.items()):
            steps = (run - run[0])[:, None]
            parts.append((steps == 0) * points if j in is_number else steps == points)
        return np.concatenate(runs), np.vstack(parts).astype(np.float64)
    numbers = {j: np.full(n_points, mean) for j, mean in zip(schema.numbers.tolist(), schema.means)} | grids
    everywhere, first = np.arange(n_points), np.zeros(n_points, dtype=np.intp)
    coded = {
        c.position: (c, grids[c.position], everywhere[:0]) if c.position in grids else (c, first, everywhere)
        for c in schema.categories
    }
    entered = [
        k
        for k, (keys, factors) in enumerate(zip(_by_term(formula), formula.products()))
        if (all if all(factor.roughness.all() for factor in factors) else any)(key in grids for key in keys)
    ]
    part = replace(formula, terms=tuple(formula.terms[k] for k in entered))
    gappy = [
        g.terms.start for g, j in zip(schema.groups[len(formula.terms) :], schema.indicated) if j in grids
    ]
    values = build_terms(part, n_points, numbers, coded, [np.zeros(n_points)] * len(gappy)).expand()[1:]
    return np.r_[*(schema.groups[k].terms for k in entered), gappy].astype(np.intp), values


def _effect(
    fit: LinearFit, classes: Array | None, table: Table | None, variables: dict[str, Variable], level: float
) -> Effect:
    axes, points = zip(*(_axis(fit, table, *pair, len(variables) == 2) for pair in variables.items()))
    grids = [grid.ravel() for grid in np.meshgrid(*points, indexing="ij")]
    terms, values = _terms_on(fit.schema, dict(zip(variables.values(), grids)))
    values -= fit.means[terms, None]
    shape = (*fit.public_coef().shape[:-1], *map(len, points))
    centre, margin = (fit.public_coef()[..., terms] @ values).reshape(shape), None
    if fit.evidence is not None and fit.evidence.root is not None:
        root = fit.evidence.root.reshape(*fit.coef.shape, -1)[..., terms, :]
        root = root if fit.coef.ndim == 1 else over_all_classes(root)
        errors = np.linalg.norm(values.T @ root, axis=-1).reshape(shape)
        margin = critical_value(level, fit.evidence.df) * errors
    labels = [str(label) for label in classes] if classes is not None and fit.coef.ndim == 2 else None
    return Effect(axes, centre, margin, labels, _scale(fit, classes))


def _scale(fit: LinearFit, classes: Array | None) -> str:
    link = link_of(fit.loss)
    if classes is not None:
        scale = "log-odds" if link == "logit" else "score"
        return f"{scale} of {classes[1]}" if len(classes) == 2 else scale
    return "prediction" if link in (None, "identity") else f"{link} of the prediction"
