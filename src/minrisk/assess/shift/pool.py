"""The features of both tables side by side, and their sums over blocks of rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minrisk.assess.shift import features
from minrisk.assess.shift.features import GAP, LEVEL, SPREAD, Part
from minrisk.assess.shift.reading import holds_prose
from minrisk.data.table import Table
from minrisk.runtime.threads import chunks, map_fits, parallel_map, parallel_sum

Array = np.ndarray
_MOST_JOINT, _MOST_COMPARED, _MOST_TRIPLED, _N_WAVES = 128, 2000, 14, 128


class Joint(NamedTuple):
    """Sums by block, for the features that are tested together.

    levels: of the features after whitening, so that a move against their correlation counts for more.
    products: of their products, for the `pairs`.
    waves: of random cosines of two or three of them and, if they are few, of all products of three.
    """

    levels: Array
    products: Array
    pairs: Array
    waves: Array


class Pool:
    """Training rows, then new rows. `owners` has each feature's column, or -1 if it has several."""

    def __init__(self, tables: tuple[Table, Table], kinds: dict[int, str | None]) -> None:
        """`kinds` has the columns to compare, each with "category", "text", or None to go by its type."""
        self.n_rows, train = tuple(table.n_rows for table in tables), tables[0]
        plain = np.array([j for j, kind in kinds.items() if kind is None], dtype=np.intp)
        thin = features.mostly_zero(tables, plain)
        others = sorted(kinds.keys() - set(thin.tolist()))
        tables_by_column = _by_column(tables[0], others), _by_column(tables[1], others)
        bases: features.Bases = {}

        def read(j: int) -> list[Part]:
            if kinds[j] is None and not train.holds_text(j):
                return features.number_column(j, tables_by_column, bases)
            if kinds[j] == "text" or (kinds[j] is None and holds_prose(train, j)):
                return features.text_column(j, tables_by_column, bases)
            return features.category_column(j, tables_by_column)

        found = self._each(read, others) if train.matrix is not None else [read(j) for j in others]
        found += [features.sparse_columns(thin, tables)] if len(thin) else []
        self.parts = [part for parts in found for part in parts if len(part.kinds)]
        self.owners, self.kinds = (
            np.concatenate([np.empty(0, np.intp), *(getattr(part, name) for part in self.parts)])
            for name in ("owners", "kinds")
        )
        self.starts = np.cumsum([0, *(len(part.kinds) for part in self.parts)])

    def _each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Passes over all rows, on threads if those are many."""
        return parallel_map(function, items) if sum(self.n_rows) > 20_000 else list(map(function, items))

    def values(self, chosen: Array, table: Table | None = None) -> Array:
        """These features, in rising order, by the pooled rows or by a table's."""
        part_of = np.searchsorted(self.starts, chosen, side="right") - 1
        values = np.empty((len(chosen), sum(self.n_rows) if table is None else table.n_rows), np.float32)

        def fill(k: int) -> None:
            values[part_of == k] = self.parts[k].values(chosen[part_of == k] - self.starts[k], table)

        parts = np.unique(part_of).tolist()
        self._each(fill, parts) if table is None else list(map(fill, parts))
        return values

    def sums(self, blocks: Array) -> Array:
        """Blocks by features. `blocks` has a row of row numbers for each."""
        block = np.full(sum(self.n_rows), len(blocks))  # Rows that are left over.
        block[blocks] = np.arange(len(blocks))[:, None]
        return np.hstack(self._each(lambda part: part.sums(block, len(blocks) + 1)[:-1], self.parts))

    @cached_property
    def joint_features(self) -> Array:
        """With room for them, squares and gaps too. If there are too many, the most correlated."""
        most = min(_MOST_JOINT, sum(self.n_rows) // 4)
        for kinds in ([LEVEL, GAP, SPREAD], [LEVEL, GAP], [LEVEL]):
            if len(chosen := np.flatnonzero(np.isin(self.kinds, kinds))) <= most // len(kinds):
                return chosen
        chosen = chosen[:_MOST_COMPARED]
        pieces = (self.values(chosen[part]) for part in chunks(slice(0, len(chosen)), 100))
        sample = np.vstack([piece[:, :: sum(self.n_rows) // 2000 + 1] for piece in pieces])
        sample -= sample.mean(axis=1, keepdims=True)
        closeness = np.abs(sample @ sample.T) * (self.owners[chosen] != self.owners[chosen, None])
        return np.sort(chosen[np.argsort(-closeness.max(axis=1), kind="stable")[:most]])

    def joint_sums(self, blocks: Array, rng: np.random.Generator) -> Joint | None:
        chosen = self.joint_features
        first, second = np.nonzero(np.triu(self.owners[chosen] != self.owners[chosen, None]))
        if not len(first):
            return None
        values, covariance = _centred_rows(self.values(chosen))
        variances, axes = np.linalg.eigh(covariance)
        # The symmetric root keeps each feature close to its own column, which the pairs are named by.
        whitening = (axes / np.sqrt(np.maximum(variances, 0) + 0.02) @ axes.T).astype(np.float32)
        is_level = (self.kinds[chosen] != SPREAD) + rng.random((_N_WAVES, len(chosen)))
        in_wave = np.argsort(np.argsort(-is_level)) < rng.integers(2, 4, (_N_WAVES, 1))
        frequencies = (1.3 * rng.normal(size=in_wave.shape) * in_wave).T.astype(np.float32)
        phases = rng.uniform(0, 2 * np.pi, _N_WAVES).astype(np.float32)
        few = np.flatnonzero(self.kinds[chosen] == LEVEL)
        few = few if len(few) <= _MOST_TRIPLED else few[:0]
        left, right = np.triu_indices(len(few), 1)
        is_triple, ones = right[:, None] < np.arange(len(few)), np.ones(blocks.shape[1], np.float32)

        def add_up(part: slice) -> tuple[Array, ...]:
            rows, shape = values.take(blocks[part].ravel(), axis=0), blocks[part].shape
            white, waves = (whitening @ rows.T).reshape(-1, *shape).swapaxes(0, 1), rows @ frequencies
            waves += phases
            waves = np.cos(waves, out=waves).reshape(*shape, _N_WAVES)
            triples = ((white[:, few[left]] * white[:, few[right]]) @ white[:, few].mT)[:, is_triple]
            return white @ ones, (white @ white.mT)[:, first, second], np.hstack([ones @ waves, triples])

        pieces = self._each(add_up, chunks(slice(0, len(blocks)), min(2000 // blocks.shape[1] + 1, 100)))
        levels, products, waves = map(np.vstack, zip(*pieces))
        return Joint(levels, products, np.column_stack([chosen[first], chosen[second]]), waves)


def _centred_rows(columns: Array) -> tuple[Array, Array]:
    """Also returns their covariance."""
    rows, means = np.empty(columns.shape[::-1], columns.dtype), columns.mean(axis=1)

    def turn(part: slice) -> Array:
        centred = np.subtract(columns[:, part].T, means, out=rows[part])
        return (centred.T @ centred).astype(np.float64)

    return rows, parallel_sum(turn, chunks(slice(0, len(rows)), 8000)) / len(rows)


def _by_column(table: Table, needed: list[int]) -> Table:
    """Taking one column of a matrix of rows reads all of it, so turn it once."""
    if table.matrix is None:
        return table
    columns: list[Any] = [None] * table.n_columns
    picked = table.matrix if len(needed) == table.n_columns else table.matrix[:, needed]
    picked = picked if isinstance(picked, np.ndarray) else picked.toarray(order="F")
    turned = np.empty(picked.shape[::-1], picked.dtype)
    parts = chunks(slice(0, table.n_rows), 512)
    map_fits(lambda rows: np.copyto(turned[:, rows], picked[rows].T), parts, turned.size)
    for j, column in zip(needed, turned):
        columns[j] = column
    return Table(table.n_rows, table.names, columns=columns)
