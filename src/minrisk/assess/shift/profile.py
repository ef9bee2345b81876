"""Counts that stand in for the training rows, and the material ways in which new rows depart from them.

Every comparison is of the share of rows for which something holds, such as lying above a cut. A departure
must be both significant, which silences small tables, and large, which silences huge ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import log
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from minrisk.assess.shift.reading import (
    common_levels,
    level_codes,
    sample_of,
    sample_rows,
    text_lengths,
    words_in,
)
from minrisk.data.table import Table, as_table
from minrisk.data.vocabulary import Vocabulary

Array = np.ndarray
_QUANTILES = np.array([0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99])
_MIDDLE = len(_QUANTILES) // 2
_MOST_ROWS, _MOST_CELLS, _MOST_PAIRED, _MOST_LABELS, _LEAST_ROWS = 20_000, 5_000_000, 40, 100, 10
_LEVEL = 0.001
_LEAST_CHANGE, _LEAST_EFFECT = 0.05, 0.2  # In the share, and in Cohen's h. A share of 50% must reach 60%.


class Departure(NamedTuple):
    """The share of rows, `before` and `now`, whose column is `kind` the `values`.

    kind: "below", "above", "outside", "missing", "level", "other level", "levels", "word", "shorter",
        "longer", or "paired": on the same side of its median as the other column is of its own.
    """

    column: str
    kind: str
    values: tuple[Any, ...]
    before: float
    now: float
    effect: float


class _Events(NamedTuple):
    """`freedom` is the log of the number of ways in which the rows could have chosen each event."""

    column: str
    names: list[tuple[str, tuple[Any, ...]]]
    counts: tuple[Array, Array]
    totals: tuple[Any, Any]
    freedom: float = 0.0


@dataclass(frozen=True)
class Profile:
    """numbers: names of columns; then of texts, for their lengths. cuts, slack: see `_cuts`.

    tallies: for each, the rows below each cut, those above each, those missing, and all.
    agreements: for the first pairs of them, the rows on the same side of the middle cut, and on any.
    labels: by column, its kind, its common levels or words, the rows of each, and all rows.
    rows_per_group: how many rows count as one observation.
    """

    numbers: list[str]
    cuts: Array
    slack: Array
    tallies: Array
    agreements: Array
    labels: dict[str, tuple[str, list[str], Array, int]]
    rows_per_group: float

    @classmethod
    def learn(cls, X: Any, kinds: Mapping[str, str], groups: Array | None = None) -> "Profile":
        """`kinds` has "number", "category" or "text" for each column to keep track of."""
        table, rows = _sample(X, len(kinds))
        labels = {name: _learn_labels(table, name, kind) for name, kind in kinds.items() if kind != "number"}
        numbers = [name for wanted in ("number", "text") for name, kind in kinds.items() if kind == wanted]
        sizes = np.ones(1) if groups is None else np.unique(groups[rows], return_counts=True)[1]
        values = _numbers(table, numbers, labels)
        cuts, slack = _cuts(values)
        return cls(
            numbers, cuts, slack, *_tally(values, cuts, slack), labels, float(sizes @ sizes / sizes.sum())
        )

    def departures(self, X: Any) -> list[Departure]:
        """The greatest for each column that has one, the greatest first."""
        table = _sample(X, len(self.numbers) + len(self.labels))[0]
        tallies, agreements = _tally(_numbers(table, self.numbers, self.labels), self.cuts, self.slack)
        events = [*self._number_events(tallies), *self._label_events(table)]
        events += self._pair_events(agreements)
        hurdle = log(2 * max(sum(len(event.names) for event in events), 1) / _LEVEL)
        found: dict[str, Departure] = {}
        for event in events:
            for departure in _material(event, hurdle, self.rows_per_group):
                known = found.get(departure.column)
                if departure.kind == "paired" and (known or departure.values[0] in found):
                    continue  # One of the two has moved, which explains it.
                if known is None or departure.effect > known.effect * (1.5 if event.freedom else 1):
                    found[departure.column] = departure
        return sorted(found.values(), key=lambda departure: -departure.effect)

    def _number_events(self, tallies: Array) -> Iterator[_Events]:
        n_cuts = len(_QUANTILES)
        for name, cuts, *both in zip(self.numbers, self.cuts.tolist(), self.tallies, tallies):
            kinds = ("shorter", "longer") if name in self.labels else ("below", "above")
            names: list[Any] = [(kind, (cut,)) for kind in kinds for cut in cuts]
            old, new = (tally[: 2 * n_cuts] for tally in both)
            if name not in self.labels:
                names += [("outside", (cuts[k], cuts[-1 - k])) for k in range(_MIDDLE)]
                old, new = (np.r_[counts, counts[:_MIDDLE] + counts[::-1][:_MIDDLE]] for counts in (old, new))
            yield _Events(name, names, (old, new), (both[0][-1] - both[0][-2], both[1][-1] - both[1][-2]))
            yield _Events(
                name, [("missing", ())], (both[0][-2:-1], both[1][-2:-1]), (both[0][-1], both[1][-1])
            )

    def _label_events(self, table: Table) -> Iterator[_Events]:
        for name, (kind, known, old, n_old) in self.labels.items():
            new, totals = _count_labels(table, name, kind, known), (n_old, table.n_rows)
            names: list[Any] = [("word" if kind == "text" else "level", (label,)) for label in known]
            names += [] if kind == "text" else [("other level", ()), ("missing", ())]
            yield _Events(name, names, (old, new), totals)
            if kind != "text":  # Many small levels may rise together.
                risen = np.flatnonzero((new * n_old > old * table.n_rows)[: len(known)])
                counts = old[risen].sum(keepdims=True), new[risen].sum(keepdims=True)
                yield _Events(
                    name, [("levels", tuple(known[k] for k in risen))], counts, totals, len(old) * log(2)
                )

    def _pair_events(self, agreements: Array) -> Iterator[_Events]:
        for j, name in enumerate(paired := self.numbers[: agreements.shape[1]]):
            counts, totals = zip(self.agreements[:, j, j + 1 :], agreements[:, j, j + 1 :])
            yield _Events(name, [("paired", (other,)) for other in paired[j + 1 :]], counts, totals)

    def check(self) -> "Profile":
        """A model file may hold anything. Raises ValueError or TypeError."""
        n_numbers, n_paired, n_cuts = len(self.numbers), min(len(self.numbers), _MOST_PAIRED), len(_QUANTILES)
        shapes = [(n_numbers, n_cuts), (n_numbers, 1), (n_numbers, 2 * n_cuts + 2), (2, n_paired, n_paired)]
        arrays = [self.cuts, self.slack, self.tallies, self.agreements]
        for kind, known, counts, _ in self.labels.values():
            shapes.append((len(known) + 2 * (kind != "text"),))
            arrays.append(counts)
        if shapes != [np.shape(array) for array in arrays] or any(a.dtype.kind not in "if" for a in arrays):
            raise ValueError("its summaries of the columns do not fit together")
        return replace(self, rows_per_group=max(float(self.rows_per_group), 1.0))


def _material(event: _Events, hurdle: float, rows_per_group: float) -> Iterator[Departure]:
    """The greatest of these events' departures, if any. The tail's bound is Chernoff's."""
    (n_old, n_new), (old, new) = event.totals, event.counts
    before, now = old / np.maximum(n_old, 1), new / np.maximum(n_new, 1)
    is_large = np.abs(now - before) >= _LEAST_CHANGE
    if not is_large.any():
        return

    def fit(hits: Array, total: Any) -> Array:
        return xlogy(hits, hits) + xlogy(total - hits, total - hits) - xlogy(total, total)

    evidence = (fit(old, n_old) + fit(new, n_new) - fit(old + new, n_old + n_new)) / rows_per_group
    effect = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
    effect *= is_large & (evidence > hurdle + event.freedom)
    if effect[k := int((effect * np.where(now > before, 1, 0.999)).argmax())] >= _LEAST_EFFECT:
        yield Departure(event.column, *event.names[k], float(before[k]), float(now[k]), float(effect[k]))


def _sample(X: Any, n_columns: int) -> tuple[Table, Array]:
    table, most = as_table(X), np.clip(_MOST_CELLS // max(n_columns, 1), 2000, _MOST_ROWS)
    rows = sample_rows(table.n_rows, int(most), np.random.default_rng(0))
    return sample_of(table, rows), rows


def _numbers(table: Table, names: list[str], texts: Mapping[str, Any]) -> Array:
    values = np.empty((len(names), table.n_rows))
    for row, name in zip(values, names):
        j = table.position(name, "The model")
        row[:] = text_lengths(table.labels(j)) if name in texts else table.numbers(j)
    return values


def _cuts(values: Array) -> tuple[Array, Array]:
    """Quantiles with several rows beyond them, rounded so that none is a row's own value.

    A value within the slack of a cut is on neither side, so that single precision moves no count.
    """
    ordered, n_known = np.sort(values), np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    margin = np.minimum(_LEAST_ROWS // 2, n_known // 2)
    places = np.clip((_QUANTILES * n_known).astype(np.intp), margin, np.maximum(n_known - 1 - margin, margin))
    cuts = np.where(n_known >= _LEAST_ROWS, np.take_along_axis(ordered, places, axis=1), 0.0)
    spread = cuts[:, [_MIDDLE + 2]] - cuts[:, [_MIDDLE - 2]]
    for fallback in (cuts[:, -1:] - cuts[:, :1], np.abs(cuts[:, :1]), 1.0):
        spread = np.where(spread > 1e-290, spread, fallback)
    step = 10 ** np.floor(np.log10(spread / 5))
    return np.round(cuts / step) * step + 0.0, step / 1000


def _tally(values: Array, cuts: Array, slack: Array) -> tuple[Array, Array]:
    below = [np.count_nonzero(values < cut[:, None] - slack, axis=1) for cut in cuts.T]
    above = [np.count_nonzero(values > cut[:, None] + slack, axis=1) for cut in cuts.T]
    totals = [np.count_nonzero(np.isnan(values), axis=1), np.full(len(values), values.shape[1])]
    paired = values[:_MOST_PAIRED]
    known = (~np.isnan(paired)).astype(np.float32)
    sides = np.where(paired > (cuts[:, [_MIDDLE]] + slack)[:_MOST_PAIRED], known, -known)
    both = known @ known.T
    return np.column_stack([*below, *above, *totals]), np.array(
        [(both + sides @ sides.T) / 2, both], np.int64
    )


def _learn_labels(table: Table, name: str, kind: str) -> tuple[str, list[str], Array, int]:
    """Labels that are chosen for being common look commoner than they are, so other rows count them."""
    j = table.position(name, "The model")
    if kind != "text":
        levels = common_levels([table.labels(j)], _LEAST_ROWS, _MOST_LABELS)
        counts = _count_labels(table, name, kind, levels)
        if counts[-2] <= table.n_rows * _LEAST_CHANGE:
            return kind, levels, counts, table.n_rows
    choosing, counting = np.array_split(np.random.default_rng(0).permutation(table.n_rows), 2)
    part = table.take(choosing)
    if kind == "text":
        vocabulary = Vocabulary.learn(j, part.words(j))
        rows = words_in(part, vocabulary).sum(axis=0)
        commonest = np.argsort(-rows, kind="stable")[:_MOST_LABELS]
        known = [vocabulary.words[k] for k in commonest[rows[commonest] >= _LEAST_ROWS]]
    else:
        known = common_levels([part.labels(j)], _LEAST_ROWS // 2, _MOST_LABELS)
    return kind, known, _count_labels(table.take(counting), name, kind, known), len(counting)


def _count_labels(table: Table, name: str, kind: str, known: list[str]) -> Array:
    j = table.position(name, "The model")
    if kind == "text":
        return words_in(table, Vocabulary(j, tuple(known))).sum(axis=0)
    return np.bincount(level_codes(table.labels(j), known), minlength=len(known) + 2)
