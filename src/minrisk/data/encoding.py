"""From a table to the model matrix, by a schema."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data.column_values import Labels
from minrisk.data.formula_terms import build_terms
from minrisk.data.levels import Category
from minrisk.data.schema import Gap, Schema
from minrisk.data.storage import SMALL, Averaged, Storage
from minrisk.data.table import Table
from minrisk.data.vectors import refuse_rows
from minrisk.data.vocabulary import Vocabulary
from minrisk.errors import DataWarning, InputError, counted, listed, notify
from minrisk.runtime.threads import parallel_map


class Encoded(NamedTuple):
    storage: Storage
    offset: np.ndarray | None
    gaps: list[Gap]


def encode(
    schema: Schema,
    table: Table,
    suspects: np.ndarray | None = None,
    labels: Mapping[int, Labels] | None = None,
) -> Encoded:
    """Gaps are looked for in the `suspects` and in columns that had some in training.

    Looking costs a pass, so callers first try without, and come back if a result is not finite.
    """
    if table.is_partitioned:
        return table.encoded(schema, suspects)  # type: ignore[attr-defined]
    if suspects is None and table.matrix is not None and schema.is_plain:
        return Encoded(_plain_storage(table.matrix), None, [])
    if schema.formula is not None:
        suspects = schema.numbers
    indicated = schema.indicated
    searched = np.array(indicated, dtype=np.intp) if suspects is None else suspects
    if indicated and suspects is not None:
        searched = np.union1d(indicated, suspects).astype(np.intp)
    missing = missing_rows(table, searched, schema.refuse_missing)
    gaps = [Gap(schema.name(j), "missing", rows) for j, rows in missing.items()]
    codes, unseen = _encode_categories(schema, table, labels or {}, gaps)
    means = dict(zip(schema.numbers.tolist(), schema.means.tolist())) if missing else {}
    fills = {j: (rows, means[j]) for j, rows in missing.items()}
    indicators = [np.zeros(table.n_rows, dtype=np.uint8) for _ in indicated]
    for j, indicator in zip(indicated, indicators):
        indicator[missing.get(j, [])] = 1
    if schema.formula is not None:
        numbers = {j: _filled(table.numbers(j), fills.get(j)) for j in schema.numbers.tolist()}
        coded = {c.position: (c, row, rows) for c, row, rows in zip(schema.categories, codes, unseen)}
        storage = build_terms(schema.formula, table.n_rows, numbers, coded, indicators)
    else:
        storage = _number_storage(schema, table, fills, indicators)
        if schema.categories:
            starts = schema.first_terms()
            storage.codes = codes
            storage.level_terms = tuple(
                slice(*starts[c.position : c.position + 2].tolist()) for c in schema.categories
            )
            parts = zip(storage.level_terms, schema.categories, unseen)
            storage.averaged = tuple(Averaged(terms, c.shares, rows) for terms, c, rows in parts if len(rows))
    if schema.texts:
        _add_words(schema, table, storage, gaps)
    return Encoded(storage, _offset(schema, table), gaps)


def count_text(schema: Schema, table: Table, text: Vocabulary, gaps: list[Gap]) -> Any:
    """CSR, rows by the vocabulary's words. Adds to `gaps`."""
    found, name = table.words(text.position), schema.name(text.position)
    if found.is_missing.any():
        if schema.refuse_missing:
            refuse_rows(found.is_missing, f"The column {name!r} is missing")
        gaps.append(Gap(name, "missing", np.flatnonzero(found.is_missing)))
    return text.count(found)


def _add_words(schema: Schema, table: Table, storage: Storage, gaps: list[Gap]) -> None:
    storage.n_terms = schema.n_terms
    shape = (table.n_rows, storage.n_terms - 1)
    if storage.sparse is not None:
        storage.sparse.resize(shape)
    for text, terms in zip(schema.texts, schema.word_terms()):
        counts = count_text(schema, table, text, gaps)
        block = scipy.sparse.csr_array(
            (counts.data, counts.indices + (terms.start - 1), counts.indptr), shape
        )
        storage.sparse = block if storage.sparse is None else storage.sparse + block


def _plain_storage(matrix: np.ndarray) -> Storage:
    n_rows, width = matrix.shape
    if isinstance(matrix, np.ndarray):
        return Storage(n_rows, width + 1, matrix, np.arange(1, width + 1), np.zeros(width))
    return Storage(n_rows, width + 1, None, np.empty(0, dtype=np.intp), np.empty(0), sparse=matrix)


def missing_rows(table: Table, positions: np.ndarray, refuse: bool) -> dict[int, np.ndarray]:
    """The rows with NaN in each of these numeric columns that has any. Infinity is an error."""
    if table.matrix is not None and len(positions) > 1:
        with np.errstate(all="ignore"):
            positions = positions[~np.isfinite(table.matrix.sum(axis=0))[positions]]
    found = {}
    for j in positions.tolist():
        values = table.numbers(j)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            refuse_rows(np.isinf(values), f"The column {table.name(j)!r} holds infinity")
            if refuse:
                refuse_rows(np.isnan(values), f"The column {table.name(j)!r} is missing (NaN)")
            found[j] = np.flatnonzero(np.isnan(values))
    return found


def _filled(values: np.ndarray, fill: tuple[np.ndarray, float] | None) -> np.ndarray:
    if fill is not None:
        values = values.astype(np.float64)
        values[fill[0]] = fill[1]
    return values


def _number_storage(
    schema: Schema, table: Table, fills: dict[int, tuple[np.ndarray, float]], indicators: list[np.ndarray]
) -> Storage:
    starts, indicator_of = schema.first_terms(), dict(zip(schema.indicated, indicators))
    terms = starts[schema.numbers]
    if indicators:
        terms = np.union1d(terms, starts[schema.indicated] + 1)
    storage = Storage.intercept_only(table.n_rows)
    storage.n_terms = int(starts[-1])
    if scipy.sparse.issparse(table.matrix):
        matrix = table.matrix.astype(np.float64)
        gaps = np.flatnonzero(np.isnan(matrix.data))
        means = np.full(schema.n_columns, np.nan)
        means[list(fills)] = [mean for _, mean in fills.values()]
        matrix.data[gaps] = means[matrix.indices[gaps]]
        places = (schema.numbers, starts[schema.numbers] - 1)
        shape = (schema.n_columns, storage.n_terms - 1)
        storage.sparse = matrix @ scipy.sparse.csr_array((np.ones(len(schema.numbers)), places), shape=shape)
        storage.dense, terms = indicators or None, starts[schema.indicated] + 1
    elif table.matrix is not None and not table.matrix.flags.f_contiguous and len(terms):
        # One gather along the rows: separate columns of a C-ordered matrix would each read all of it.
        positions = np.sort(np.concatenate([schema.numbers, schema.indicated])).astype(np.intp)
        storage.dense = dense = table.matrix.take(positions, axis=1).astype(np.float64, copy=False)
        for j, (rows, mean) in fills.items():
            dense[rows, np.searchsorted(positions, j)] = mean
        for j, indicator in indicator_of.items():
            dense[:, np.searchsorted(positions, j) + 1] = indicator
    elif len(terms):
        storage.dense = columns = []
        for j in schema.numbers.tolist():
            columns.append(_filled(table.numbers(j), fills.get(j)))
            columns += [indicator_of[j]] if j in indicator_of else []
    storage.dense_terms, storage.centres = terms, np.zeros(len(terms))
    return storage


def _encode_categories(
    schema: Schema, table: Table, known: Mapping[int, Labels], gaps: list[Gap]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Every category's codes and unseen rows. Adds to `gaps`."""
    most = max((len(category.levels) for category in schema.categories), default=0)
    codes = np.empty((len(schema.categories), table.n_rows), dtype=np.uint16 if most < 2**16 else np.uint32)

    def encode_one(pair: tuple[Category, np.ndarray]) -> tuple[np.ndarray, list[Gap]]:
        category, out = pair
        return encode_category(
            schema, category, known.get(category.position) or table.labels(category.position), out
        )

    pairs = list(zip(schema.categories, codes))
    results = parallel_map(encode_one, pairs) if codes.size > SMALL else list(map(encode_one, pairs))
    gaps += [gap for _, found in results for gap in found]
    return codes, [unseen for unseen, _ in results]


def encode_category(
    schema: Schema, category: Category, labels: Labels, out: np.ndarray
) -> tuple[np.ndarray, list[Gap]]:
    """Write the rows' codes. Returns the rows that have no level of their own, and the gaps."""
    name = schema.name(category.position)
    unseen, found = category.encode(labels, out), []
    if labels.codes.min() < 0:
        if schema.refuse_missing:
            refuse_rows(labels.codes < 0, f"The column {name!r} is missing")
        found.append(Gap(name, "missing", np.flatnonzero(labels.codes < 0)))
    if len(new := unseen[labels.codes[unseen] >= 0]):
        if schema.refuse_unseen:
            values = listed(labels.values[k] for k in np.unique(labels.codes[new]))
            raise InputError(f"The column {name!r} has levels that training did not have: {values}.")
        found.append(Gap(name, "unseen", new))
    return unseen, found


def _offset(schema: Schema, table: Table) -> np.ndarray | None:
    total = None
    for role, position in (("exposure", schema.exposure), ("offset", schema.offset)):
        if position is not None:
            values, subject = (
                table.numbers(position).astype(np.float64),
                f"The {role} {schema.name(position)!r}",
            )
            refuse_rows(~np.isfinite(values), f"{subject} is missing or infinite")
            if role == "exposure":
                refuse_rows(values <= 0, f"{subject} must be positive, but is zero or less")
                np.log(values, out=values)
            total = values if total is None else total + values
    return total


def report_gaps(schema: Schema, gaps: list[Gap]) -> None:
    levels = {schema.name(category.position): category.levels for category in schema.categories}
    texts = {schema.name(text.position) for text in schema.texts}
    by_action: dict[str, list[str]] = {}
    for column, kind, rows in gaps:
        if kind == "unseen":
            action = "Unseen levels got the average effect"
        elif column in texts:
            action = "Missing text has no words"
        elif column not in levels:
            action = "Missing numbers got the training mean"
        elif None in levels[column]:
            action = "Missing values count as a level of their own"
        else:
            action = "Missing levels got the average effect"
        by_action.setdefault(action, []).append(f"{column!r} ({counted(len(rows), 'row')})")
    for action, places in by_action.items():
        notify(f"{action}: {', '.join(places)}.", DataWarning)
