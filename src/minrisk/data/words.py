"""Splitting raw text into words, and counting them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.runtime.threads import chunks, parallel_map

# Chinese and Japanese leave no spaces, so there each character is a word.
_WORD = r"[\p{Han}\p{Hiragana}]|[\w--\p{Han}--\p{Hiragana}]{2,}"
_UNSPACED = re.compile("[\u3041-\u30ff\u3400-\u9fff]")  # Kana and the common Chinese characters.
_ROWS_PER_BLOCK = 4096
_FEW_LABELS, _PROSE_WORDS = 20, 3


class Words(NamedTuple):
    """`counts` is CSR, rows by `words`, which are a sorted Polars series. Some may be unused."""

    counts: Any
    words: Any
    is_missing: np.ndarray

    def take(self, rows: np.ndarray) -> "Words":
        return Words(self.counts[rows], self.words, self.is_missing[rows])


def count_words(texts: Any) -> Words:
    """From a Polars series of text. A word is two or more letters or digits, in lower case."""
    import polars as pl

    def split(rows: slice) -> tuple[np.ndarray, Any, Any]:
        part = texts[rows].fill_null("")
        if len(not_ascii := (part.str.len_bytes() != part.str.len_chars()).arg_true()):
            part = part.scatter(not_ascii, part.gather(not_ascii).str.normalize("NFC"))
        lists = part.str.to_lowercase().str.extract_all(_WORD)
        lengths = lists.list.len()
        tokens = lists.filter(lengths > 0).list.explode().drop_nulls()
        return lengths.to_numpy(), tokens, tokens.unique()

    lengths, tokens, distinct = zip(*parallel_map(split, chunks(slice(0, len(texts)), _ROWS_PER_BLOCK)))
    words = pl.concat(distinct).unique().sort()
    known = pl.Enum(words)
    columns = np.concatenate(parallel_map(lambda part: part.cast(known).to_physical().to_numpy(), tokens))
    index = np.int32 if len(columns) < 2**31 else np.int64
    starts = np.cumsum(np.concatenate([[0], *lengths]), dtype=index)
    counts = scipy.sparse.csr_array(
        (np.ones(len(columns)), columns.astype(index), starts), shape=(len(texts), len(words))
    )
    counts.sum_duplicates()
    return Words(counts, words, texts.is_null().to_numpy())


def is_prose(distinct: Sequence[Any], n_filled: int) -> bool:
    """Whether a column is free text rather than labels: most values differ, and they have several words."""
    if len(distinct) < min(max(n_filled / 2, _FEW_LABELS), n_filled) or len(distinct) < 3:
        return False
    if not all(isinstance(value, str) for value in distinct):
        return False
    lacking = _PROSE_WORDS * len(distinct) - sum(value.count(" ") + 1 for value in distinct)
    if lacking <= 0:
        return True
    # Three such characters count as a word here, or a column of names would pass for prose.
    return sum(len(_UNSPACED.findall(value)) for value in distinct if not value.isascii()) >= 3 * lacking
