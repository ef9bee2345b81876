"""What a column holds, as far as shift goes: numbers, labels or text."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.levels import label
from minrisk.data.table import Labels, Table
from minrisk.errors import InputError

_WORD = re.compile(r"\w\w+")
_MOST_PHRASES = 20  # So few are the levels of a category, however long.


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


def is_prose(labels: Labels) -> bool:
    """Many different values, of three words or more on average."""
    if len(labels.values) <= _MOST_PHRASES:
        return False
    values = labels.values[:: len(labels.values) // 500 + 1]
    return sum(len(str(value).split()) for value in values) >= 3 * len(values)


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


def words_in(labels: Labels, vocabulary: dict[str, int], grow: bool = False) -> Any:
    """Which rows have which words, as a sparse matrix. With `grow`, new words join the vocabulary."""
    found = [set(_WORD.findall(str(value).lower())) for value in labels.values]
    if grow:
        for word in sorted(set().union(*found).difference(vocabulary)):
            vocabulary[word] = len(vocabulary)
    else:
        found = [words & vocabulary.keys() for words in found]
    indices = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(found)), np.intp)
    starts = np.cumsum([0, *map(len, found), 0])  # The last row, without words, is for gaps.
    shape = len(found) + 1, max(len(vocabulary), 1)
    return scipy.sparse.csr_array((np.ones(len(indices)), indices, starts), shape=shape)[labels.codes]


def text_lengths(labels: Labels) -> np.ndarray:
    return np.array([*(len(str(value)) for value in labels.values), np.nan])[labels.codes]
