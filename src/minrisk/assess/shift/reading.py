"""What a column holds, as far as shift goes: numbers, labels or text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minrisk.data.column_values import Labels
from minrisk.data.levels import label
from minrisk.data.table import Table
from minrisk.data.vocabulary import Vocabulary
from minrisk.data.words import is_prose
from minrisk.errors import InputError


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def sample_of(table: Table, rows: np.ndarray) -> Table:
    return table if len(rows) == table.n_rows else table.take(rows)


def finite_numbers(table: Table, position: int) -> np.ndarray:
    """Or NaN, for a gap."""
    values = np.ascontiguousarray(table.numbers(position), dtype=np.float64)
    if np.isinf(values).any():
        raise InputError(f"The column {table.name(position)!r} holds infinity.")
    return values


def holds_prose(table: Table, position: int) -> bool:
    """Whether an estimator would read this column of strings as text, without being told to."""
    if table.is_declared_category(position):
        return False
    codes, values = table.labels(position)
    return is_prose(values, int(np.count_nonzero(codes >= 0)))


def level_codes(labels: Labels, levels: Sequence[str]) -> np.ndarray:
    """Each row's position among the levels; one past them for any other, and two past them for a gap."""
    position = {level: k for k, level in enumerate(levels)}
    codes = [position.get(label(value), len(levels)) for value in labels.values]
    return np.array([*codes, len(levels) + 1])[labels.codes]


def common_levels(parts: Sequence[Labels], least: int, most: int) -> list[str]:
    """The commonest first."""
    counts: dict[str, int] = {}
    for codes, values in parts:
        tally = np.bincount(codes[codes >= 0])
        for k, count in zip(np.flatnonzero(tally).tolist(), tally[tally > 0].tolist()):
            level = label(values[k])
            counts[level] = counts.get(level, 0) + count
    return sorted((level for level in counts if counts[level] >= least), key=lambda k: (-counts[k], k))[:most]


def words_in(table: Table, vocabulary: Vocabulary) -> Any:
    """Which rows have which words, as a sparse matrix of ones."""
    return vocabulary.count(table.words(vocabulary.position)).sign()


def text_lengths(labels: Labels) -> np.ndarray:
    return np.array([*(len(str(value)) for value in labels.values), np.nan])[labels.codes]
