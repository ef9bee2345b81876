"""Choosing each column's likelihood, and summing a batch of rows for them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from minrisk.data.class_moments import ClassWeights, Labelled
from minrisk.data.column_values import Labels
from minrisk.data.columns import Columns
from minrisk.data.growth import grown
from minrisk.data.lazy import sampled, total
from minrisk.data.learning import learn_roles
from minrisk.data.numbers import Numbers
from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.errors import InputError, check_choice, listed
from minrisk.models.generative.bayes_fit import BayesFit, naming_faults, report_skipped
from minrisk.models.generative.discrete import Categorical, Counts
from minrisk.models.generative.gaussian import NormalColumns
from minrisk.models.generative.likelihood import Likelihood, Skipped
from minrisk.runtime.threads import chunks

Array = np.ndarray
KINDS = ("auto", "bernoulli", "multinomial", "gaussian", "categorical")
_COUNTING = ("bernoulli", "multinomial")
_LEAST_COUNT_COLUMNS, _MOST_FILLED = 10, 1 / 3

Plan = list[tuple[str, Array]]  # Kinds, with the numeric columns or the one text that each covers.


def check_likelihood(likelihood: Any) -> None:
    for kind in likelihood.values() if isinstance(likelihood, Mapping) else [likelihood]:
        check_choice("likelihood", kind, KINDS)


def first_batch(
    table: Table,
    labelled: Labelled,
    likelihood: Any,
    columns: Columns | None,
    smoothing: float,
    is_boolean: bool,
) -> BayesFit:
    """`is_boolean` says that X was a matrix of Booleans, which its table may no longer show."""
    default, named = ("auto", likelihood) if isinstance(likelihood, Mapping) else (likelihood, {})
    default = "bernoulli" if is_boolean and default == "auto" else default
    kinds = {table.position(column, "likelihood"): kind for column, kind in named.items() if kind != "auto"}
    schema, labels = learn_roles(table, _declaring(table, columns, default, kinds), None, labelled.weights)
    plan = _plan(schema, table, labelled, default, kinds)
    return _tally(schema, table, labels, labelled, plan, smoothing)


def later_batch(fit: BayesFit, table: Table, labelled: Labelled, smoothing: float) -> BayesFit:
    """The fit to all rows so far. `fit` is left as it is."""
    schema = replace(grown(fit.schema, table))
    plan = [(part.kind, part.positions) for part in fit.parts if part.kind != "categorical"]
    batch = _tally(schema, table, {}, labelled, plan, smoothing)
    for j, count in fit.schema.n_missing.items():
        schema.n_missing[j] = schema.n_missing.get(j, 0) + count
    parts = [old.merged(new, fit.schema, schema) for old, new in zip(fit.parts, batch.parts)]
    return replace(batch, parts=parts, weights=fit.weights + batch.weights)


def _declaring(table: Table, columns: Columns | None, default: str, kinds: dict[int, str]) -> Columns | None:
    """A likelihood may say how to read its column."""
    if default != "categorical" and not kinds:
        return columns
    columns = columns or Columns()
    texts = {table.position(column, "text") for column in columns.text}
    declared = {table.position(column, "categorical") for column in columns.categorical}
    labels = [j for j, kind in kinds.items() if kind == "categorical"]
    if default == "categorical":
        labels = [j for j in range(table.n_columns) if j not in texts]
    counted = [j for j, kind in kinds.items() if kind in _COUNTING and j not in declared]
    words = [j for j in counted if table.holds_text(j) and not table.is_declared_category(j)]
    return replace(
        columns,
        categorical=[*columns.categorical, *map(table.name, labels)],
        text=[*columns.text, *map(table.name, words)],
    )


def _plan(schema: Schema, table: Table, labelled: Labelled, default: str, kinds: dict[int, str]) -> Plan:
    plan: Plan = []
    for j, kind in kinds.items():
        if j in schema.named_terms:
            is_text = any(text.position == j for text in schema.texts)
            if kind not in (suitable := _COUNTING if is_text else ("categorical",)):
                holds = "text" if is_text else "labels"
                raise InputError(
                    f"{schema.name(j)!r} holds {holds}, so its likelihood must be {listed(suitable)}."
                )
    for text in schema.texts:
        kind = kinds.get(text.position, default if default in _COUNTING else "multinomial")
        plan.append((kind, np.array([text.position])))
    numbers = schema.numbers
    chosen = np.full(len(numbers), KINDS.index(default))
    for j, kind in kinds.items():
        chosen[numbers == j] = KINDS.index(kind)
    if default == "auto":
        chosen[(chosen == 0) & table.are_boolean(numbers)] = KINDS.index("bernoulli")
        are_counts = _are_counts(table, numbers[chosen == 0], labelled.weights)
        chosen[chosen == 0] = KINDS.index("multinomial" if are_counts else "gaussian")
    return plan + [(kind, numbers[chosen == k]) for k, kind in enumerate(KINDS) if (chosen == k).any()]


def _are_counts(table: Table, positions: Array, weights: Array | None) -> bool:
    """Many columns, mostly zeros and nowhere negative, however they are stored."""
    if len(positions) < _LEAST_COUNT_COLUMNS:
        return False
    allowed = _MOST_FILLED * len(positions) * (table.n_rows if weights is None else weights.sum())
    filled = partial(_filled, positions, allowed)
    if not table.is_partitioned:
        return filled(table, weights, may_guess=True) <= allowed
    local = cast(Any, table).local
    if (sample := sampled(local)) is not None and filled(sample, sampled(weights), may_guess=True) > allowed:
        return False
    return total(filled, local, weights) <= allowed


def _filled(
    positions: Array, allowed: float, table: Table, weights: Array | None, may_guess: bool = False
) -> float:
    """The weight of the positive entries. Infinity if one is negative, or once it is over what is allowed."""
    numbers, weight = Numbers.of(table, positions), 0.0
    if may_guess and numbers.is_sparse:
        most = numbers.n_entries if weights is None else weights @ np.diff(numbers.values.indptr)
        if most <= allowed and numbers.values.data.min(initial=0) >= 0:
            return float(most)
    elif may_guess and weights is None and numbers.n_rows > 1000:  # Measurements show in a few rows.
        sample = numbers.block(slice(None, None, numbers.n_rows // 251))
        if np.count_nonzero(sample) > 0.9 * sample.size:
            return np.inf
    for rows in chunks(slice(0, numbers.n_rows), numbers.rows_per(2**17)):
        block = numbers.block(rows)
        filled = (block > 0).sum(axis=1)
        weight += float(filled.sum() if weights is None else weights[rows] @ filled)
        if weight > allowed or (block < 0).sum():
            return np.inf
    return weight


class _Sums(NamedTuple):
    parts: list[Likelihood]
    weights: ClassWeights
    skipped: Skipped


def _tally(
    schema: Schema,
    table: Table,
    labels: Mapping[int, Labels],
    labelled: Labelled,
    plan: Plan,
    smoothing: float,
) -> BayesFit:
    of_rows = partial(_sums, schema, {} if table.is_partitioned else labels, plan, smoothing)
    parts, weights, skipped = total(
        of_rows, getattr(table, "local", table), labelled.local, combine=partial(_merged, schema)
    )
    report_skipped(schema, skipped)
    schema.n_missing = skipped.counts("missing")
    return BayesFit(schema, parts, weights, weights.total / weights.total.sum(), smoothing)


def _sums(
    schema: Schema,
    labels: Mapping[int, Labels],
    plan: Plan,
    smoothing: float,
    table: Table,
    labelled: Labelled,
) -> _Sums:
    weights, texts = ClassWeights.of(labelled), {text.position for text in schema.texts}
    parts, skipped = list[Likelihood](), Skipped()
    with naming_faults(schema, table, plan, skipped):
        for kind, positions in plan:
            if kind == "gaussian":
                parts.append(NormalColumns.tally(positions, table, labelled, weights, skipped))
            else:
                empty = Counts.empty(kind, positions, positions[0] in texts, smoothing)
                parts.append(empty.tally(schema, table, labelled, weights, skipped))
        for category in schema.categories:
            found = labels.get(category.position) or table.labels(category.position)
            parts.append(Categorical.tally(schema, category, found, labelled, smoothing, skipped))
    return _Sums(parts, weights, skipped)


def _merged(schema: Schema, first: _Sums, second: _Sums) -> _Sums:
    parts = [mine.merged(theirs, schema, schema) for mine, theirs in zip(first.parts, second.parts)]
    return _Sums(parts, first.weights + second.weights, first.skipped + second.skipped)
