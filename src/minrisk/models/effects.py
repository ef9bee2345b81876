"""What each column, or crossed pair of columns, adds to a linear or additive model's score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from minrisk.data.formula_terms import build_terms
from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.errors import InputError, listed
from minrisk.inference.wald import critical_value
from minrisk.models.linear_fit import LinearFit
from minrisk.objective.deviance import Deviance
from minrisk.objective.multinomial import Multinomial, over_all_classes
from minrisk.plots.effects import Axis, Effect

Array = np.ndarray
_MOST_EFFECTS = 200
_MOST_LEVELS = (20, 8)  # For a column alone, and for one of a pair.
_POINTS = (120, 30)


@np.errstate(all="ignore")
def effects(
    fit: LinearFit, classes: Array | None, X: Any, columns: Sequence[str] | str | None, level: float
) -> list[Effect]:
    """Those of `columns` in their order, or else the strongest first."""
    schema = fit.schema
    table = None if X is None else schema.align(X)
    if columns is None:
        chosen = _sources(fit)
    else:
        chosen = [_named(schema, name) for name in ([columns] if isinstance(columns, str | int) else columns)]
    found = [_effect(fit, classes, table, positions, level) for positions in chosen]
    return found if columns is not None else sorted(found, key=lambda effect: -effect.strength)


def _predictors(schema: Schema) -> list[int]:
    return sorted([*schema.numbers.tolist(), *(category.position for category in schema.categories)])


def _named(schema: Schema, name: Any) -> tuple[int, ...]:
    known = {schema.name(j): j for j in _predictors(schema)}
    parts = (
        [str(name)]
        if str(name) in known
        else [schema.name(name)]
        if name in known.values()
        else str(name).split(":")
    )
    if len(set(parts)) != len(parts) or len(parts) > 2 or not set(parts) <= set(known):
        raise InputError(
            f"{name!r} is no predictor, nor a pair such as 'a:b'. The predictors are {listed(known, 30)}."
        )
    return tuple(known[part] for part in parts)


def _sources(fit: LinearFit) -> list[tuple[int, ...]]:
    schema, sizes = fit.schema, np.atleast_2d(fit.coef**2 * fit.variances).sum(axis=0)
    predictors = _predictors(schema)
    if schema.formula is None:
        edges, totals = schema.first_terms(), np.r_[0.0, np.cumsum(sizes)]
        strengths = np.diff(totals[edges])[predictors]
        return [(predictors[k],) for k in np.argsort(-strengths, kind="stable")[:_MOST_EFFECTS]]
    crossed = zip(schema.formula.layout(), schema.groups)
    pairs = {tuple(at) for (_, at, _), group in crossed if len(at) == 2 and sizes[group.terms].any()}
    return [*((j,) for j in predictors), *sorted(pair for pair in pairs if set(pair) <= set(predictors))]


def _axis(fit: LinearFit, table: Table | None, j: int, is_pair: bool) -> tuple[Axis, Array]:
    """With its points as numbers or level codes."""
    schema = fit.schema
    for category in schema.categories:
        if category.position == j:
            codes = np.sort(np.argsort(-category.shares, kind="stable")[: _MOST_LEVELS[is_pair]])
            names = np.array(category.level_names(), dtype=object)[codes]
            return Axis(
                schema.name(j), names, category.shares[codes], len(category.levels) - len(codes)
            ), codes
    values = np.empty(0) if table is None else table.numbers(j).astype(np.float64)
    if len(values := values[np.isfinite(values)]):
        low, high = np.quantile(values, [0.002, 0.998], method="nearest")
        points = np.unique(values[(values >= low) & (values <= high)])
        if len(points) > 2:
            half = np.linspace(0, 1, _POINTS[is_pair] // 2)
            points = np.union1d(np.quantile(points, half), low + (high - low) * half)
        cells = np.searchsorted((points[1:] + points[:-1]) / 2, values)
        return Axis(schema.name(j), points, np.bincount(cells, minlength=len(points)) / len(values)), points
    if schema.formula is not None:
        low, high = schema.formula.ranges[j]
    else:
        term = schema.first_terms()[j]
        low, high = fit.means[term] + np.sqrt(fit.variances[term]) * np.array([-2, 2])
    points = np.unique(np.linspace(low, high, _POINTS[is_pair]))
    return Axis(schema.name(j), points, None), points


def _terms_on(schema: Schema, grids: dict[int, Array]) -> tuple[Array, Array]:
    """The terms that these columns enter, and their values by points. Other columns are at their average."""
    n_points = len(next(iter(grids.values())))
    if (formula := schema.formula) is None:
        edges, is_number = schema.first_terms(), set(schema.numbers.tolist())
        runs, parts = [np.arange(edges[j], edges[j + 1]) for j in grids], []
        for run, (j, points) in zip(runs, grids.items()):
            steps = (run - run[0])[:, None]
            parts.append((steps == 0) * points if j in is_number else steps == points)
        return np.concatenate(runs), np.vstack(parts).astype(np.float64)
    numbers = {
        j: grids.get(j, np.full(n_points, mean)) for j, mean in zip(schema.numbers.tolist(), schema.means)
    }
    everywhere, first = np.arange(n_points), np.zeros(n_points, dtype=np.intp)
    coded = {
        c.position: (c, grids[c.position], everywhere[:0]) if c.position in grids else (c, first, everywhere)
        for c in schema.categories
    }
    entered = [k for k, (_, at, _) in enumerate(formula.layout()) if not grids.keys().isdisjoint(at)]
    part = replace(formula, terms=tuple(formula.terms[k] for k in entered))
    gappy = [
        g.terms.start for g, j in zip(schema.groups[len(formula.terms) :], schema.indicated) if j in grids
    ]
    values = build_terms(part, n_points, numbers, coded, [np.zeros(n_points)] * len(gappy)).expand()[1:]
    return np.r_[*(schema.groups[k].terms for k in entered), gappy].astype(np.intp), values


def _effect(
    fit: LinearFit, classes: Array | None, table: Table | None, positions: tuple[int, ...], level: float
) -> Effect:
    axes, points = zip(*(_axis(fit, table, j, len(positions) == 2) for j in positions))
    grids = [grid.ravel() for grid in np.meshgrid(*points, indexing="ij")]
    terms, values = _terms_on(fit.schema, dict(zip(positions, grids)))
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
    link = fit.loss.link if isinstance(fit.loss, Deviance) else None
    if classes is not None and len(classes) == 2:
        return f"{'log-odds' if link == 'logit' else 'score'} of {classes[1]}"
    if classes is not None:
        return "log-odds" if isinstance(fit.loss, Multinomial) else "score"
    return "prediction" if link in (None, "identity") else f"{link} of the prediction"
