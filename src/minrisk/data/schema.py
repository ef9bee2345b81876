"""What was learnt of a table's columns at fit, and the terms that they become."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.expressions import evaluate
from minrisk.data.formula import Formula
from minrisk.data.levels import Category
from minrisk.data.table import Table, as_table
from minrisk.data.vocabulary import Vocabulary
from minrisk.errors import InputError, counted, listed


class Input(NamedTuple):
    """A column that the model needs. Its role is "number", "category", "text", "exposure" or "offset".

    A text's `levels` are its words.
    """

    name: str
    role: str
    levels: tuple[str | None, ...] = ()
    base: int = 0
    n_missing: int = 0


class Gap(NamedTuple):
    """Rows whose value in a column is "missing" or "unseen". A partitioned table gives only their number."""

    column: str
    kind: str
    rows: Any


class Group(NamedTuple):
    """Terms that belong together: a column's, or a formula term's. `source` names the columns behind it."""

    name: str
    source: str
    terms: slice


@dataclass
class Schema:
    """Columns are known by their position in the training table.

    numbers, means: the numeric predictors, and the values that fill their gaps.
    n_missing: by position. A number that was ever missing has an indicator term after its own.
    texts: their words are terms in the columns' order, or after all others if there is a formula.
    is_sparse: whether training was a sparse matrix, too wide for a dense explanation.
    """

    names: tuple[str, ...] | None
    n_columns: int
    numbers: np.ndarray
    means: np.ndarray
    categories: tuple[Category, ...] = ()
    n_missing: dict[int, int] = field(default_factory=dict)
    exposure: int | None = None
    offset: int | None = None
    refuse_missing: bool = False
    refuse_unseen: bool = False
    formula: Formula | None = None
    owner: str = "the model"
    texts: tuple[Vocabulary, ...] = ()
    is_sparse: bool = False

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def lenient(self) -> "Schema":
        return replace(self, refuse_missing=False, refuse_unseen=False)

    @property
    def is_plain(self) -> bool:
        """Whether the terms are the table's own columns, as they stand."""
        return len(self.numbers) == self.n_columns and not self.n_missing and self.formula is None

    @property
    def indicated(self) -> list[int]:
        return sorted(self.n_missing.keys() - self.named_terms.keys()) if self.n_missing else []

    @property
    def named_terms(self) -> dict[int, tuple[str | None, ...]]:
        """Each category's levels and each text's words, by position."""
        return {c.position: c.levels for c in self.categories} | {t.position: t.words for t in self.texts}

    def category(self, position: int) -> Category:
        return self._named_columns[position]

    def text(self, position: int) -> Vocabulary:
        return self._named_columns[position]

    @cached_property
    def _named_columns(self) -> dict[int, Any]:
        return {c.position: c for c in self.categories} | {text.position: text for text in self.texts}

    @property
    def n_terms(self) -> int:
        if self.formula is None:
            return int(self.first_terms()[-1])
        return self.groups[-1].terms.stop if self.groups else 1

    def word_terms(self) -> list[slice]:
        """For each of the `texts`."""
        if self.formula is not None:
            return [group.terms for group in self.groups[len(self.groups) - len(self.texts) :]]
        starts = self.first_terms()
        return [slice(*starts[text.position : text.position + 2].tolist()) for text in self.texts]

    def first_terms(self) -> np.ndarray:
        """Where each column's terms start, without a formula, and at the end how many terms there are."""
        widths = np.zeros(self.n_columns + 1, dtype=np.intp)
        widths[0] = 1
        widths[self.numbers + 1] = 1
        widths[1:][self.indicated] = 2
        for position, names in self.named_terms.items():
            widths[position + 1] = len(names)
        return np.cumsum(widths)

    @cached_property
    def groups(self) -> list[Group]:
        if self.formula is None:
            edges = self.first_terms().tolist()
            used = [j for j in range(self.n_columns) if edges[j + 1] > edges[j]]
            return [Group(self.name(j), self.name(j), slice(edges[j], edges[j + 1])) for j in used]
        groups, start = [], 1
        for name, positions, width in self.formula.layout():
            groups.append(Group(name, ":".join(map(self.name, positions)), slice(start, start + width)))
            start += width
        for term, j in enumerate(self.indicated, start):
            groups.append(Group(f"{self.name(j)}[missing]", self.name(j), slice(term, term + 1)))
        start += len(self.indicated)
        for text in self.texts:
            name = self.name(text.position)
            groups.append(Group(name, name, slice(start, start := start + len(text.words))))
        return groups

    @cached_property
    def term_names(self) -> list[str]:
        """Of every term, base levels too, after "intercept"."""
        if self.formula is not None:
            return [
                "intercept",
                *self.formula.term_names(),
                *(f"{self.name(j)}[missing]" for j in self.indicated),
                *(f"{self.name(text.position)}[{word}]" for text in self.texts for word in text.words),
            ]
        levels = {self.name(category.position): category.level_names() for category in self.categories}
        levels |= {self.name(text.position): list(text.words) for text in self.texts}
        names = ["intercept"]
        for name, _, terms in self.groups:
            if name in levels:
                names += [f"{name}[{level}]" for level in levels[name]]
            else:
                names += [name, f"{name}[missing]"][: terms.stop - terms.start]
        return names

    def term_name(self, term: int) -> str:
        """One of `term_names`, without naming all of a million columns."""
        return self.name(term - 1) if self.is_plain and term else self.term_names[term]

    def base_terms(self, intercept: bool) -> np.ndarray:
        """The terms that an unpenalised fit leaves out. Without an intercept, one category keeps them all."""
        if self.formula is not None:
            return 1 + np.flatnonzero(self.formula.redundant(intercept))
        first_terms = self.first_terms()
        varied = [category for category in self.categories if len(category.levels) > 1]
        return np.array([first_terms[c.position] + c.base for c in varied[not intercept :]], dtype=np.intp)

    def indicator_terms(self) -> np.ndarray:
        """The terms that are a level's indicator or a word's count, which a penalty sees unscaled."""
        if self.formula is not None:
            runs = [1 + np.flatnonzero(self.formula.indicators())]
        else:
            first_terms = self.first_terms()
            runs = [first_terms[c.position] + np.arange(len(c.levels)) for c in self.categories]
        runs += [np.arange(terms.start, terms.stop) for terms in self.word_terms()]
        return np.concatenate([np.empty(0, dtype=np.intp), *runs])

    @property
    def inputs(self) -> tuple[Input, ...]:
        found = {j: Input(self.name(j), "number") for j in self.numbers.tolist()}
        for category in self.categories:
            found[category.position] = Input(
                self.name(category.position), "category", category.levels, category.base
            )
        for text in self.texts:
            found[text.position] = Input(self.name(text.position), "text", text.words)
        for role, position in (("exposure", self.exposure), ("offset", self.offset)):
            if position is not None:
                found[position] = Input(self.name(position), role)
        return tuple(found[j]._replace(n_missing=self.n_missing.get(j, 0)) for j in sorted(found))

    def align(self, X: Any) -> Table:
        """New data with its columns where training had them: by name if both have names."""
        table = as_table(X)
        names: Sequence[str] = self.names or ()
        if table.names is None or self.names is None:
            if table.n_columns != self.n_columns:
                raise InputError(
                    f"X has {table.n_columns} features, but {self.owner} is expecting {self.n_columns} "
                    "features as input."
                )
            if table.names is None or set(table.names) != set(
                names := [*map(self.name, range(self.n_columns))]
            ):
                return Table(table.n_rows, self.names, table.matrix, table.columns)
        if tuple(table.names) == tuple(names):
            return table
        present = set(table.names)
        if absent := [column.name for column in self.inputs if column.name not in present]:
            count = counted(len(absent), "column")
            raise InputError(f"X lacks {count} that the model needs: {listed(absent)}.")
        return table.arranged(names)

    def undefined(self, X: Any) -> dict[str, np.ndarray]:
        """For each formula term, a mask of the rows where it is no finite number, as log(0) is not."""
        if self.formula is None:
            return {}
        table = self.align(X)
        columns = {j: table.numbers(j).astype(np.float64) for j in self.numbers.tolist()}
        numbers = {j: np.where(np.isnan(v), mean, v) for (j, v), mean in zip(columns.items(), self.means)}
        return {
            f.name: ~np.isfinite(evaluate(f.expression, numbers))
            for f in self.formula.factors
            if f.base is None
        }

    def gaps(self, X: Any) -> list[Gap]:
        """What prediction would have to fill in for these rows."""
        from minrisk.data.encoding import encode

        return encode(self, self.align(X), self.numbers).gaps
