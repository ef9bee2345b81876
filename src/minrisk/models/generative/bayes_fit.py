"""A fitted naive Bayes model: its likelihoods' sums, and no training rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from minrisk.data.class_moments import ClassWeights
from minrisk.data.contributions import Sources, by_class, placed
from minrisk.data.encoding import missing_rows
from minrisk.data.numbers import NotFinite, Numbers
from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.errors import (
    AliasWarning,
    DataWarning,
    InputError,
    MinriskWarning,
    SeparationWarning,
    counted,
    listed,
    notify,
)
from minrisk.inference.summary import Summary
from minrisk.models.generative.class_table import ClassTable, without_inference
from minrisk.models.generative.discrete import Counts
from minrisk.models.generative.far_values import Reach, TooFar
from minrisk.models.generative.gaussian import NormalColumns
from minrisk.models.generative.likelihood import Likelihood, Skipped
from minrisk.models.generative.posterior import Finish, in_blocks
from minrisk.models.linear_notices import Notice
from minrisk.models.telling_words import telling_words

Array = np.ndarray
_MOST_NAMED = 30


@contextmanager
def naming_faults(
    schema: Schema, table: Table, plan: Iterable[tuple[str, Array]], skipped: Skipped
) -> Iterator[None]:
    """Passes only notice a bad value. This finds its column."""
    try:
        yield
    except NotFinite:
        _refuse_values(schema, table, plan)
    if skipped.found and schema.refuse_missing:
        missing_rows(table, np.array(list(skipped.counts("missing"))[:1], dtype=np.intp), refuse=True)


def report_skipped(schema: Schema, skipped: Skipped) -> None:
    if not skipped.found:
        return
    for kind, subject in (("missing", "Missing values"), ("unseen", "Unseen levels")):
        if counts := skipped.counts(kind):
            places = [
                f"{schema.name(j)!r} ({counted(n, 'row')})" for j, n in list(counts.items())[:_MOST_NAMED]
            ]
            rest = f" and {len(counts) - len(places):,} more columns" * (len(counts) > len(places))
            notify(f"{subject} were skipped: {', '.join(places)}{rest}.", DataWarning)


def _refuse_values(schema: Schema, table: Table, plan: Iterable[tuple[str, Array]]) -> None:
    largest = {}
    for kind, positions in plan:
        if positions[0] not in schema.named_terms:
            numbers = Numbers.of(table, positions)
            block = numbers.block(slice(None))
            if numbers.is_sparse:
                block.data[np.isnan(block.data)] = 0.0
                low, high = block.min(axis=0).toarray(), block.max(axis=0).toarray()
            else:
                low, high = np.fmin.reduce(block, initial=0.0), np.fmax.reduce(block, initial=0.0)
            size = np.maximum(high, -low)
            missing_rows(table, positions[np.isinf(size)][:1], refuse=False)
            if kind == "multinomial" and low.min() < 0:
                raise InputError(
                    f"Negative values in data: {listed(positions[low < 0], name=schema.name)} cannot be "
                    "counts of a multinomial likelihood. Use 'gaussian' or 'bernoulli'."
                )
            largest[size.max()] = positions[size.argmax()]
    raise TooFar(f"The values of {schema.name(largest[max(largest)])!r} are too large. Rescale them.")


@dataclass
class BayesFit:
    schema: Schema
    parts: list[Likelihood]
    weights: ClassWeights
    priors: Array
    smoothing: float

    @property
    def _plan(self) -> Iterator[tuple[str, Array]]:
        return ((part.kind, part.positions) for part in self.parts)

    def posterior(self, table: Table, finish: Finish) -> Array:
        skipped = Skipped()
        with naming_faults(self.schema, table, self._plan, skipped):
            data = [part.read(self.schema, table, skipped) for part in self.parts]
            for part in self.parts:
                part.prepare()

            def likelihoods(rows: slice) -> Array:
                scores = np.zeros((len(self.priors), rows.stop - rows.start))
                for part, columns in zip(self.parts, data):
                    part.add_scores(columns, rows, scores, skipped)
                return scores

            compiles = any(isinstance(columns, Numbers) and not columns.is_small for columns in data)
            result = in_blocks(
                likelihoods, table.n_rows, table.n_rows // 4 + 256, self.priors, finish, compiles
            )
        report_skipped(self.schema, skipped)
        return result

    def reach(self) -> Reach:
        for part in self.parts:
            if isinstance(part, NormalColumns):
                mean, variance, *_ = part.normals
                return Reach(part.positions, mean[0], np.ptp(mean, axis=0) + np.sqrt(variance.max(axis=0)))
        return Reach(np.empty(0, dtype=np.intp), np.empty(0), np.empty(0))

    @cached_property
    def _sources(self) -> tuple[list[str], list[Array], bool]:
        """The names, each likelihood's places among them, and whether an explanation is sparse."""
        sources, starts = Sources(self.schema), self.schema.first_terms()
        names, places = sources.names, []
        for part in self.parts:
            j = part.positions[0]
            is_text = isinstance(part, Counts) and part.is_text
            own = (
                sources.owners[starts[j] : starts[j + 1]]
                if is_text
                else sources.owners[starts[part.positions]]
            )
            if is_text and part.kind == "bernoulli":
                own = np.append(own, len(names))
                names.append(f"{self.schema.name(j)} (missing)")
            places.append(own)
        return names, places, sources.is_sparse

    def sources(self) -> list[str]:
        return list(self._sources[0])

    def baseline(self) -> Array:
        return sum((part.baseline(self.schema) for part in self.parts), np.zeros(len(self.priors)))

    def explain(self, table: Table) -> Any:
        (names, places, is_sparse), skipped = self._sources, Skipped()

        def joined(blocks: tuple[Any, ...]) -> Any:
            if is_sparse:
                whole = reduce(add, (placed(block, own, len(names)) for block, own in zip(blocks, places)))
            else:
                whole = np.empty((table.n_rows, len(names)))
                for block, own in zip(blocks, places):
                    whole[:, own] = block
            if not np.isfinite(whole.sum()):
                raise NotFinite
            return whole

        with naming_faults(self.schema, table, self._plan, skipped):
            each = [
                part.parts(part.read(self.schema, table, skipped), self.schema, skipped)
                for part in self.parts
            ]
            result = by_class(list(map(joined, zip(*each))))
        report_skipped(self.schema, skipped)
        return result

    def likelihoods(self) -> dict[str, str]:
        kinds = {j: kind for kind, positions in self._plan for j in positions.tolist()}
        return {self.schema.name(j): kinds[j] for j in sorted(kinds)}

    def notices(self) -> list[Notice]:
        notices: list[Notice] = []

        def about(positions: Array, message: str, category: type[MinriskWarning]) -> None:
            if len(positions):
                notices.append((message.format(listed(positions, _MOST_NAMED, self.schema.name)), category))

        for part in self.parts:
            if isinstance(part, NormalColumns):
                about(
                    part.positions[part.normals.is_constant],
                    "Constant columns are skipped: {}.",
                    AliasWarning,
                )
                about(
                    part.positions[part.normals.is_degenerate],
                    "Some class has no spread in {}, so it gets the pooled variance, or else that of one "
                    "more row. For flags and codes, use the 'bernoulli' or 'categorical' likelihood.",
                    SeparationWarning,
                )
            elif isinstance(part, Counts) and part.kind == "multinomial" and part.counts.shape[1] < 2:
                about(
                    part.positions,
                    "A multinomial compares two or more counts or words, so {} tells it nothing.",
                    AliasWarning,
                )
        return notices

    def summary(self, classes: list[Any], positive: Any) -> Summary:
        tables = [part.estimates(self.schema) for part in self.parts]
        strength, starts = np.zeros(self.schema.n_terms), self.schema.first_terms()
        terms = []
        for table in tables:
            terms.append(starts[table.positions])
            if table.strength is not None:
                terms[-1] += np.arange(len(table.strength))
                strength[terms[-1]] = table.strength
        printed, notes = telling_words(self.schema, strength)
        term_of_name = np.concatenate([[0], *terms]).astype(np.intp)
        order = np.argsort(term_of_name, kind="stable")
        names = ["(prior)", *(name for table in tables for name in table.names)]
        kinds = " and ".join(dict.fromkeys(part.kind for part in self.parts))
        title = f"Naive Bayes; {kinds or 'no'} likelihoods; smoothing {self.smoothing:g}; "
        if any(part.kind != "gaussian" for part in self.parts):
            notes.append("A level, word or count has its smoothed probability within each class.")
        return without_inference(
            ClassTable,
            title + counted(self.weights.n_rows, "row"),
            [names[k] for k in order.tolist()],
            np.column_stack([self.priors, *(table.values for table in tables)])[:, order],
            classes,
            printed[term_of_name[order]],
            notes + [message for message, _ in self.notices()],
        )
