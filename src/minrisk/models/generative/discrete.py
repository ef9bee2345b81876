"""Levels, counts and presence: the likelihoods whose estimates are smoothed shares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.class_counts import add_count_scores, aligned_zeros, class_counts, cleaned, empty_slopes
from minrisk.data.class_moments import ClassWeights, Labelled
from minrisk.data.column_values import Labels
from minrisk.data.encoding import count_text, encode_category
from minrisk.data.growth import places_among
from minrisk.data.levels import Category
from minrisk.data.numbers import Numbers
from minrisk.data.schema import Gap, Schema
from minrisk.data.table import Table
from minrisk.models.generative.likelihood import Estimates, Likelihood, Skipped
from minrisk.models.generative.posterior import NEVER, contrast
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray


def _log_shares(counts: Array, totals: Array, n_outcomes: int, smoothing: float) -> Array:
    """At smoothing 0, the limit: of the classes that a row rules out, those ruled out least often remain."""
    if smoothing > 0:
        shares = counts + smoothing
        shares /= totals + n_outcomes * smoothing
        return np.log(shares, out=shares)
    logs = np.where(counts > 0, np.log(counts), NEVER) - np.log(totals)
    return np.where(totals > 0, logs, -np.log(n_outcomes))


def _widened(counts: Array, places: Array, width: int) -> Array:
    wide = np.zeros((len(counts), width))
    wide[:, places] = counts
    return wide


def _observed(levels: tuple[str | None, ...]) -> tuple[str | None, ...]:
    return levels[:-1] if levels and levels[-1] is None else levels


def _note(gaps: list[Gap], positions: Array, skipped: Skipped) -> None:
    for gap in gaps:
        skipped.add(gap.kind, positions, len(gap.rows))


@dataclass
class Categorical(Likelihood):
    """One column. `counts` is classes by its levels, of which a missing value is none."""

    positions: Array
    counts: Array
    smoothing: float
    kind = "categorical"

    @classmethod
    def tally(
        cls,
        schema: Schema,
        category: Category,
        labels: Labels,
        labelled: Labelled,
        smoothing: float,
        skipped: Skipped,
    ) -> "Categorical":
        positions, width = np.array([category.position]), len(_observed(category.levels)) + 1
        cells = labelled.y * width + _codes(schema, category, labels, skipped)
        counts = np.bincount(cells, labelled.weights, labelled.n_classes * width).reshape(-1, width)
        return cls(positions, counts[:, :-1].astype(np.float64), smoothing)

    def merged(self, batch: "Categorical", schema: Schema, wider: Schema) -> "Categorical":
        old, new = (_observed(s.category(self.positions[0]).levels) for s in (schema, wider))
        return replace(batch, counts=batch.counts + _widened(self.counts, places_among(old, new), len(new)))

    @cached_property
    def _logs(self) -> Array:
        """With a last column of zeros, for the rows to skip."""
        counts = self.counts
        logs = _log_shares(counts, counts.sum(axis=1, keepdims=True), counts.shape[1], self.smoothing)
        return np.column_stack([logs, np.zeros(len(logs))])

    def read(self, schema: Schema, table: Table, skipped: Skipped) -> Array:
        return _codes(schema, schema.category(j := int(self.positions[0])), table.labels(j), skipped)

    def add_scores(self, data: Array, rows: slice, out: Array, skipped: Skipped) -> None:
        out += self._logs.take(data[rows], axis=1)

    def parts(self, data: Array, schema: Schema, skipped: Skipped) -> Iterator[Array]:
        return (logs[data, None] for logs in contrast(self._logs))

    def estimates(self, schema: Schema) -> Estimates:
        name, levels = schema.name(j := self.positions[0]), _observed(schema.category(j).levels)
        return Estimates(
            [f"{name}[{level}]" for level in levels], np.full(len(levels), j), np.exp(self._logs[:, :-1])
        )


def _codes(schema: Schema, category: Category, labels: Labels, skipped: Skipped) -> Array:
    """Missing and unseen values get the code after the last level's."""
    codes = np.empty(len(labels.codes), dtype=np.uint16 if len(category.levels) < 2**16 else np.uint32)
    unseen, gaps = encode_category(schema, category, labels, codes)
    codes[unseen] = len(_observed(category.levels))
    _note(gaps, np.array([category.position]), skipped)
    return codes


@dataclass
class Counts(Likelihood):
    """Numeric columns, or one text's words: one multinomial over them all, or a Bernoulli for each.

    counts: classes by columns or words, weighted.
    observed: the weight of the rows that had a value, by class, and by column too if they differ.
    """

    kind: str
    positions: Array
    is_text: bool
    counts: Array
    observed: Array
    smoothing: float

    @classmethod
    def empty(cls, kind: str, positions: Array, is_text: bool, smoothing: float) -> "Counts":
        return cls(kind, positions, is_text, np.empty(0), np.empty(0), smoothing)

    def tally(
        self, schema: Schema, table: Table, labelled: Labelled, weights: ClassWeights, skipped: Skipped
    ) -> "Counts":
        numbers, no_text = self.read(schema, table, skipped)
        counts, absent, n_missing = class_counts(numbers, labelled, self._is_bernoulli)
        observed = weights.total[:, None]
        if no_text is not None:
            observed = ClassWeights.of(labelled.take(np.flatnonzero(~no_text))).total[:, None]
        elif absent is not None:
            skipped.add("missing", self.positions, n_missing)
            observed = self._less(observed, absent)
        return replace(self, counts=counts, observed=observed)

    @staticmethod
    def _less(total: Array, part: Array) -> Array:
        rest = total - part
        rest[rest < 1e-12 * total] = 0.0
        return rest

    def merged(self, batch: "Counts", schema: Schema, wider: Schema) -> "Counts":
        counts = self.counts
        if self.is_text:
            old, new = (s.text(self.positions[0]).words for s in (schema, wider))
            counts = counts if old is new else _widened(counts, places_among(old, new), len(new))
        return replace(batch, counts=counts + batch.counts, observed=self.observed + batch.observed)

    @property
    def _is_bernoulli(self) -> bool:
        return self.kind == "bernoulli"

    @cached_property
    def _totals(self) -> Array:
        """What each count is a share of."""
        totals = self.observed if self._is_bernoulli else self.counts.sum(axis=1, keepdims=True)
        return np.broadcast_to(totals, self.counts.shape)

    def _logs(self, columns: slice = slice(None)) -> tuple[Array, Array | None]:
        """Of each column's probability, and for a Bernoulli of its absence."""
        counts, totals, smoothing = self.counts[:, columns], self._totals[:, columns], self.smoothing
        if not self._is_bernoulli:
            return _log_shares(counts, totals, self.counts.shape[1], smoothing), None
        return _log_shares(counts, totals, 2, smoothing), _log_shares(
            self._less(totals, counts), totals, 2, smoothing
        )

    @cached_property
    def _line(self) -> tuple[Array, Array, Array | None]:
        """Against the first class: slopes, the scores of a row of zeros, and what a gap adds to them."""
        n_outputs, width = len(self.counts) - 1, self.counts.shape[1]
        slopes, at_gaps = empty_slopes(width, n_outputs), aligned_zeros(n_outputs, width * self._is_bernoulli)

        def fill(columns: slice) -> None:
            logs, absent = self._logs(columns)
            if absent is not None:
                np.subtract(absent[0], absent[1:], out=at_gaps[:, columns])
                logs -= absent
            slopes[columns, :n_outputs] = (logs[1:] - logs[0]).T

        parallel_map(fill, chunks(slice(0, width), 2**15 // n_outputs + 1))
        return slopes, -at_gaps.sum(axis=1, keepdims=True), at_gaps if self._is_bernoulli else None

    def read(self, schema: Schema, table: Table, skipped: Skipped) -> tuple[Numbers, Array | None]:
        """Also a mask of the rows whose text is missing, if any is."""
        if not self.is_text:
            return Numbers.of(table, self.positions), None
        gaps: list[Gap] = []
        counts = count_text(schema, table, schema.text(j := int(self.positions[0])), gaps)
        _note(gaps, self.positions, skipped)
        return Numbers(counts, table.n_rows), table.words(j).is_missing if gaps else None

    def prepare(self) -> None:
        self._line  # noqa: B018

    def add_scores(self, data: Any, rows: slice, out: Array, skipped: Skipped) -> None:
        (numbers, no_text), (slopes, of_zeros, at_gaps) = data, self._line
        n_missing = add_count_scores(numbers, rows, self._is_bernoulli, slopes, at_gaps, out[1:])
        skipped.add("missing", self.positions, n_missing)
        if at_gaps is not None:
            out[1:] += of_zeros if no_text is None else of_zeros * ~no_text[rows]

    def baseline(self, schema: Schema) -> Any:
        """Words that a row lacks would fill its explanation, so the baseline holds their absence."""
        absent = self._logs()[1]
        return absent.sum(axis=1) if absent is not None and (self.is_text or schema.is_sparse) else 0.0

    def parts(self, data: Any, schema: Schema, skipped: Skipped) -> Iterator[Any]:
        """A Bernoulli text has a last column, which undoes the baseline where the text is missing."""
        (numbers, no_text), (present, absent) = data, self._logs()
        counts, gaps = cleaned(numbers, slice(None), self._is_bernoulli)
        if gaps is not None:
            skipped.add("missing", self.positions, gaps.sum(axis=0).astype(np.int64))
        is_sparse = self.is_text or schema.is_sparse
        if is_sparse != numbers.is_sparse:
            convert: Any = scipy.sparse.csr_array if is_sparse else lambda matrix: matrix.toarray()
            counts, gaps = convert(counts), None if gaps is None else convert(gaps)
        if absent is None:
            yield from (counts * slopes for slopes in contrast(present))
            return
        for slopes, at_zero in zip(contrast(present - absent), contrast(absent)):
            parts = counts * slopes if gaps is None else counts * slopes - gaps * at_zero
            if self.is_text:
                undone = np.zeros(numbers.n_rows) if no_text is None else -at_zero.sum() * no_text
                parts = scipy.sparse.hstack([parts, scipy.sparse.csr_array(undone[:, None])], format="csr")
            yield parts if is_sparse else parts + at_zero

    def estimates(self, schema: Schema) -> Estimates:
        logs = self._logs()[0]
        if not self.is_text:
            return Estimates([*map(schema.name, self.positions.tolist())], self.positions, np.exp(logs))
        name, words = schema.name(j := self.positions[0]), schema.text(j).words
        # A word tells much if it is both common in one class and rare in another.
        strength = np.exp(logs.max(axis=0)) * np.minimum(np.ptp(logs, axis=0), 10.0) ** 2
        return Estimates(
            [f"{name}[{word}]" for word in words], np.full(len(words), j), np.exp(logs), strength
        )
