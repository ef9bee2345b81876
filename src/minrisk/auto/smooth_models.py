"""The additive model that suits a table, and the same with interactions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minrisk.auto.pairs import MOST_LEVELS, Pair, PairSearch
from minrisk.auto.survey import Step
from minrisk.auto.variables import Part, Term, Variable
from minrisk.data.table import Table
from minrisk.models.rows import Rows

FitTerms = Callable[[Sequence[Term]], Any]
FEW_LEVELS = 12  # More have a shrinkage of their own.
_MOST_COEFFICIENTS = 1500  # Beside the largest category's, whose part of the work is cheap.
_ROUNDS, _PAIRS_PER_ROUND = 2, 12
_WORTH_A_FIT = 0.004  # In log-likelihood for each row: under 1% of the loss.


class Shaped(NamedTuple):
    model: Any
    terms: list[Term]


def unskewed(variable: Variable, rows: Rows) -> Variable:
    """On a scale that draws a long tail in, unless the target follows the raw values better."""
    if variable.kind != "number" or variable.template != "{}" or variable.n_values <= 2:
        return variable
    x = variable.values(rows.table)
    low, high = np.quantile(x, [0.1, 0.9])
    if max(x.max() - high, low - x.min()) <= 2 * (high - low):
        return variable
    # Unlike a logarithm, this also takes the zeros and negative values that new rows may have.
    size = np.quantile(np.abs(x[x != 0]), 0.25)
    drawn_in = variable.through("arcsinh", float(f"{size:.2g}"))
    targets = np.atleast_2d(
        rows.y if rows.classes is None else rows.y == np.arange(len(rows.classes))[:, None]
    )
    targets = targets - targets.mean(axis=1, keepdims=True)
    raw, tame = (np.sum((targets @ v) ** 2) / v.var() for v in (x, drawn_in.values(rows.table)))
    is_clearly_raw = raw - tame > 4 * np.sum(targets**2)
    return variable if is_clearly_raw else drawn_in


def main_terms(variables: Sequence[Variable], n_rows: int, n_outputs: int) -> list[Term]:
    """Curves and large categories are as rich as the rows support and the time allows."""
    room = _MOST_COEFFICIENTS // n_outputs
    n_curves = sum(v.kind == "number" and v.n_values > 2 for v in variables)
    df = int(
        min(
            np.clip(1.5 * n_rows ** (1 / 3), 5, 40),
            max(min(0.6 * room, max(min(n_rows / 3, 4 * n_rows**0.5), 150)) / max(n_curves, 1), 1),
        )
    )
    large = sorted(
        (v for v in variables if v.kind == "category" and v.n_values > FEW_LEVELS), key=lambda v: -v.n_values
    )
    terms: list[Term] = []
    for variable in variables:
        options: dict[str, Any] | None = None
        if variable.kind == "number" and variable.n_values > 2:
            options = {"df": df, "damped": True}
        elif variable in large:
            most = int(0.4 * room / len(large))
            if variable is large[0] and n_outputs == 1:
                most = int(np.clip(n_rows / 8, most, 4000))
            options = _merging(variable, most)
        terms.append((Part(variable, options),))
    return terms


def additive(fit: FitTerms, variables: Sequence[Variable], rows: Rows, n_outputs: int) -> Shaped:
    terms = main_terms([unskewed(variable, rows) for variable in variables], len(rows.y), n_outputs)
    return Shaped(fit(terms), terms)


def _trimmed(shaped: Shaped) -> list[tuple[Term, float]]:
    """With no more freedom than the fit found a use for, and each term's strength."""
    fit, kept = shaped.model.fitted_, []
    groups = iter(fit.schema.groups)
    for term in shaped.terms:
        if term[0].variable.kind == "text":
            kept.append((term, 0.0))
            continue
        own = next(groups).terms
        strength = float(np.sum(fit.coef[..., own] ** 2 * fit.variances[own]))
        (variable, options), *others = term
        if others and not strength:
            continue
        if fit.freedom is not None and not others and variable.kind == "number" and options is not None:
            waves = fit.freedom[own][1:].sum() / fit.loss.n_outputs
            term = (Part(variable, options | {"df": min(options["df"], int(2 * waves + 4) if waves else 1)}),)
        kept.append((term, strength))
    return kept


def _crossed(pair: Pair, variables: Sequence[Variable], room: int) -> tuple[Term, int]:
    """Finer, the more there is to gain. Returns its size too."""
    df = int(np.clip(3 * pair.gain**0.3, 5, 14))
    members = [variables[pair.first], variables[pair.second]]
    while True:
        levels = min(MOST_LEVELS, 4 * df)
        sizes = [
            min(v.n_values - 1, df) if v.kind == "number" else min(v.n_values, levels + 1) for v in members
        ]
        if df == 1 or sizes[0] * sizes[1] <= min(room, 200):
            break
        df -= 1
    parts = (Part(v, {"df": df, "degree": 1} if v.kind == "number" else _merging(v, levels)) for v in members)
    return tuple(parts), sizes[0] * sizes[1]


def _merging(category: Variable, most: int) -> dict[str, Any]:
    """The options of `s` that keep so many levels apart, if it has more."""
    return {"df": max(most, 2)} if category.n_values > most + 1 else {}


def with_interactions(fit: FitTerms, start: Shaped, rows: Rows, n_outputs: int) -> Shaped | None:
    """None if no pair earns its place."""
    ranked = sorted(_trimmed(start), key=lambda entry: -entry[1])
    variables = [term[0].variable for term, _ in ranked]
    shaped, search = start, PairSearch(variables, rows)
    room = int(np.clip(18 * len(rows.y) ** 0.5, 150, _MOST_COEFFICIENTS)) // n_outputs
    for done in range(_ROUNDS):
        added, pairs = [], search.best(shaped.model.fitted_, _PAIRS_PER_ROUND)
        if done and sum(pair.gain for pair in pairs) < _WORTH_A_FIT * len(rows.y):
            break
        for pair in pairs:
            term, size = _crossed(pair, variables, room // 3)
            if size <= room:
                added.append(term)
                room -= size
        if not added:
            break
        terms = [term for term, _ in _trimmed(shaped)] + added
        shaped = Shaped(fit(terms), terms)
    return shaped if any(len(term) > 1 for term, _ in _trimmed(shaped)) else None


def about_terms(terms: Sequence[Term], table: Table) -> list[Step]:
    steps = []
    for variable, options in (term[0] for term in terms if len(term) == 1):
        name = table.name(variable.position)
        if variable.template.startswith("arcsinh"):
            steps.append(
                Step(name, "skew", "has a long tail, so its effect is smooth on a logarithmic scale")
            )
        elif variable.kind == "category" and options:
            text = f"has {variable.n_values:,} levels; all but the commonest {options['df']:,} are merged"
            steps.append(Step(name, "merged", text))
    return steps
