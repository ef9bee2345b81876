"""One factor of a naive Bayes model: some columns' sums in each class, and their distribution."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.schema import Schema
from minrisk.data.table import Table

Array = np.ndarray


class Skipped:
    """How many values were missing or unseen, by column position. Threads may add to it."""

    def __init__(self) -> None:
        self.found: list[tuple[str, Array, Array]] = []

    def add(self, kind: str, positions: Array, counts: Any) -> None:
        if counts is not None and (counts := np.atleast_1d(counts)).any():
            self.found.append((kind, positions[counts > 0], counts[counts > 0]))

    def __add__(self, other: "Skipped") -> "Skipped":
        """With one entry for each kind, however many partitions there are."""
        both, merged = Skipped(), Skipped()
        both.found = self.found + other.found
        for kind in sorted({kind for kind, *_ in both.found}):
            merged.add(kind, *np.array(list(both.counts(kind).items())).T)
        return merged

    def counts(self, kind: str) -> dict[int, int]:
        totals: dict[int, int] = {}
        for found, positions, counts in self.found:
            for j, count in zip(positions.tolist(), counts.tolist()) if found == kind else ():
                totals[j] = totals.get(j, 0) + count
        return dict(sorted(totals.items()))


class Estimates(NamedTuple):
    """For a summary. `values` is classes by `names`, and `positions` has each name's column."""

    names: list[str]
    positions: Array
    values: Array
    strength: Array | None = None  # Of words: how much each tells the classes apart.


class Likelihood:
    """`kind` is its name to the user, and `positions` are its columns'."""

    kind: str
    positions: Array

    def read(self, schema: Schema, table: Table, skipped: Skipped) -> Any:
        """Its columns, as its other methods take them."""
        raise NotImplementedError

    def merged(self, batch: Any, schema: Schema, wider: Schema) -> "Likelihood":
        """With a batch's sums, which follow the `wider` schema."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Work out what scoring needs, before the threads would each do so."""

    def add_scores(self, data: Any, rows: slice, out: Array, skipped: Skipped) -> None:
        """Add the log-likelihoods, classes by rows. What is the same for all classes may be left out."""
        raise NotImplementedError

    def parts(self, data: Any, schema: Schema, skipped: Skipped) -> Iterator[Any]:
        """For each `contrast` of the classes, rows by columns or words: the scores less the `baseline`."""
        raise NotImplementedError

    def baseline(self, schema: Schema) -> Any:
        return 0.0

    def estimates(self, schema: Schema) -> Estimates:
        raise NotImplementedError
