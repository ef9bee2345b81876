"""A text column's words, learnt from one table and counted in any."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.words import Words


@dataclass(frozen=True)
class Vocabulary:
    """Every word that training had, sorted. Each is a term, whose value is its count in the row."""

    position: int
    words: tuple[str, ...]

    @classmethod
    def learn(cls, position: int, found: Words) -> "Vocabulary":
        is_used = np.zeros(len(found.words), dtype=bool)
        is_used[found.counts.indices] = True
        return cls(position, tuple(found.words.filter(is_used).to_list()))

    def with_words_of(self, found: Words) -> "Vocabulary":
        """Itself, or with the words that it lacks in their places."""
        new = [word for word in Vocabulary.learn(0, found).words if word not in self._code_of]
        return Vocabulary(self.position, tuple(sorted([*self.words, *new]))) if new else self

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    def count(self, found: Words) -> Any:
        """CSR, rows by its own words. Other words are left out."""
        counts, words = found.counts, found.words.to_list()
        if tuple(words) == self.words:
            return counts
        code_of = self._code_of
        codes = np.array([code_of.get(word, -1) for word in words], dtype=counts.indices.dtype)
        columns = codes[counts.indices]
        known = np.flatnonzero(columns >= 0)
        starts = np.searchsorted(known, counts.indptr).astype(columns.dtype)
        return scipy.sparse.csr_array(
            (counts.data[known], columns[known], starts), shape=(counts.shape[0], len(self.words))
        )
