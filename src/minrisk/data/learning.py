"""Learning a schema from a training table."""

from math import isfinite
from typing import Any, NamedTuple, cast

import numpy as np

from minrisk.data.column_values import Labels
from minrisk.data.columns import Columns
from minrisk.data.encoding import encode, missing_rows
from minrisk.data.expressions import positions_in
from minrisk.data.formula import Formula, Parsed
from minrisk.data.lazy import lazily
from minrisk.data.levels import Category
from minrisk.data.moments import Moments, measure
from minrisk.data.schema import Gap, Schema
from minrisk.data.storage import SMALL, Storage
from minrisk.data.table import Table
from minrisk.data.vocabulary import Vocabulary
from minrisk.errors import InputError, listed
from minrisk.runtime.threads import parallel_map

_MOST_DENSE_COLUMNS = 1000


class Learnt(NamedTuple):
    schema: Schema
    storage: Storage
    moments: Moments
    offset: np.ndarray | None
    gaps: list[Gap]


def learn(table: Table, columns: Columns | None, formula: str | None, weights: np.ndarray | None) -> Learnt:
    """The schema, and the training table encoded by it. Call with NumPy's floating-point warnings off."""
    table = table.with_whole_entries()
    schema, labels = learn_roles(table, columns, formula, weights)
    if table.is_partitioned:
        return _from_totals(schema, table, weights)
    while True:
        storage, offset, gaps = encode(schema, table, labels=labels)
        storage, moments = measure(storage, weights)
        if isfinite(moments.variance.sum()):
            break
        if schema.formula is not None or schema.indicated or not _learn_gaps(schema, table, weights):
            raise too_large(schema, moments)
    if schema.is_plain:
        schema.means = moments.mean[1:]
    elif schema.formula is None:
        schema.means = moments.mean[schema.first_terms()[schema.numbers]]
    return Learnt(schema, storage, moments, offset, gaps)


def _from_totals(schema: Schema, table: Any, weights: Any) -> Learnt:
    _learn_gaps(schema, table, weights)
    storage, offset, gaps = table.encoded(schema, None)
    is_known = schema.formula is None and not schema.texts
    storage, moments = storage.measured(weights, table.moments(schema) if is_known else None)
    if not isfinite(moments.variance.sum()):
        raise too_large(schema, moments)
    return Learnt(schema, storage, moments, offset, gaps)


def too_large(schema: Schema, moments: Moments) -> InputError:
    huge = [g.name for g in schema.groups if not np.isfinite(moments.variance[g.terms]).all()]
    return InputError(f"The values of {listed(huge)} are too large to square. Rescale them.")


def learn_roles(
    table: Table, columns: Columns | None, formula: str | None, weights: np.ndarray | None
) -> tuple[Schema, dict[int, Labels]]:
    """A schema that does not yet know the numbers' means or gaps, and the categories' rows."""
    if table.n_columns == 0:
        raise InputError(
            f"X is empty: it has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        )
    names = None if table.names is None else tuple(table.names)
    schema = Schema(names, table.n_columns, np.arange(table.n_columns), np.zeros(table.n_columns))
    schema.is_sparse = table.n_columns > _MOST_DENSE_COLUMNS and table.is_sparse
    if columns is None and formula is None and table.matrix is not None:
        return schema, {}
    return schema, _assign_roles(schema, table, columns or Columns(), formula, weights)


def _assign_roles(
    schema: Schema, table: Table, columns: Columns, formula: str | None, weights: np.ndarray | None
) -> dict[int, Labels]:
    """Fill in the schema's numbers, categories, texts and formula. Returns the categories' rows."""
    if not isinstance(columns, Columns):
        raise InputError(f"columns must be a minrisk.Columns; got {columns!r}.")
    schema.refuse_missing, schema.refuse_unseen = columns.missing == "error", columns.unseen == "error"
    if columns.exposure is not None:
        schema.exposure = table.position(columns.exposure, "exposure")
    if columns.offset is not None:
        schema.offset = table.position(columns.offset, "offset")
    excluded = {table.position(column, "ignore") for column in columns.ignore} | {
        schema.exposure,
        schema.offset,
    }
    predictors = [j for j in range(table.n_columns) if j not in excluded]
    declared = {table.position(column, "categorical") for column in columns.categorical}
    texts = {table.position(column, "text") for column in columns.text}
    if formula is not None:
        from minrisk.data.formula_parsing import parse

        parsed = parse(formula, table, predictors, declared | texts)
        predictors, declared = parsed.positions, declared | parsed.categorical
    if both := texts & declared:
        raise InputError(f"{listed(map(table.name, both))} cannot be both text and categorical.")
    not_labels = texts | {table.position(column, "dates") for column in columns.dates}
    categorical = [j for j in predictors if j not in not_labels and (j in declared or table.holds_text(j))]
    largest = isinstance(columns.base, str)
    bases = (
        {}
        if isinstance(columns.base, str)
        else {table.position(c, "base"): v for c, v in columns.base.items()}
    )
    if strays := set(bases).intersection(predictors).difference(categorical):
        kind = "text" if strays <= texts else "numbers"
        raise InputError(
            f"base needs categorical columns, but {listed(map(table.name, strays))} holds {kind}."
        )

    def may_be_text(j: int) -> bool:
        return not (j in declared or j in bases or table.is_declared_category(j))

    def learn_category(j: int) -> tuple[Labels, Category] | None:
        """None for free text."""
        labels, own_weights, n_missing = table.weighed_labels(j, weights)
        if not table.is_partitioned and may_be_text(j) and table.is_prose(j, labels):
            return None
        if n_missing:
            schema.n_missing[j] = n_missing
        return labels, Category.learn(j, table.name(j), labels, own_weights, bases.get(j), largest)

    if table.is_partitioned:  # Roles must be known before the pass that counts levels and words.
        texts = texts.intersection(predictors) | {
            j for j in categorical if may_be_text(j) and table.is_prose(j)
        }
        categorical = [j for j in categorical if j not in texts]
        cast(Any, table).prepare(
            np.setdiff1d(predictors, [*categorical, *texts]).tolist(), categorical, sorted(texts)
        )
    large = table.n_rows * len(categorical) > SMALL and not table.is_partitioned
    found = parallel_map(learn_category, categorical) if large else list(map(learn_category, categorical))
    learnt = [pair for pair in found if pair is not None]
    texts = texts.intersection(predictors) | {j for j, pair in zip(categorical, found) if pair is None}
    schema.texts = tuple(Vocabulary.learn(j, table.words(j)) for j in sorted(texts))
    for j in texts:
        if n_missing := int(np.count_nonzero(table.words(j).is_missing)):
            schema.n_missing[j] = n_missing
    schema.categories = tuple(category for _, category in learnt)
    schema.n_missing = dict(sorted(schema.n_missing.items()))
    schema.numbers = np.setdiff1d(predictors, [*categorical, *texts]).astype(np.intp)
    schema.means = np.zeros(len(schema.numbers))
    if formula is not None:
        _learn_gaps(schema, table, weights)
        numbers = {}
        for k, j in enumerate(schema.numbers.tolist()):
            numbers[j] = lazily(_filled, table.numbers(j), schema.means[k])
            if not table.is_partitioned:
                schema.means[k] = np.average(numbers[j], weights=weights)
        categories = {category.position: category for category in schema.categories}
        schema.formula = Formula.learn(_without(parsed, texts, table), numbers, categories, weights)
    return {category.position: labels for labels, category in learnt}


def _filled(values: np.ndarray, mean: float) -> np.ndarray:
    values = values.astype(np.float64)
    values[np.isnan(values)] = mean
    return values


def _without(parsed: Parsed, texts: set[int], table: Table) -> Parsed:
    """Words are no formula terms: the schema puts them after those."""
    if not texts:
        return parsed
    number_of: dict[int, int] = {}
    for k, request in enumerate(parsed.requests):
        if not (used := texts.intersection(positions_in(request.expression))):
            number_of[k] = len(number_of)
        elif (
            request.expression[0] != "column"
            or request.basis is not None
            or any(k in term and len(term) > 1 for term in parsed.terms)
        ):
            raise InputError(
                f"{listed(map(table.name, used))} is text, so a formula can only add it as it stands. If it "
                "holds labels, declare it categorical."
            )
    return parsed._replace(
        requests=[parsed.requests[k] for k in number_of],
        terms=[tuple(number_of[k] for k in term) for term in parsed.terms if term[0] in number_of],
    )


def _learn_gaps(schema: Schema, table: Table, weights: np.ndarray | None) -> bool:
    """Record the numbers that have gaps, and the means of their other rows. Returns whether any do."""
    if table.is_partitioned:
        return table.learn_gaps(schema)  # type: ignore[attr-defined]
    missing = missing_rows(table, schema.numbers, schema.refuse_missing)
    for j, rows in missing.items():
        schema.n_missing[j] = len(rows)
        if len(rows) < table.n_rows:
            present = np.delete(table.numbers(j), rows).astype(np.float64)
            mean = np.average(present, weights=None if weights is None else np.delete(weights, rows))
            schema.means[np.searchsorted(schema.numbers, j)] = mean
    return bool(missing)
