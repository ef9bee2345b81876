"""From a table's columns, or a formula's terms, to what a subset search chooses among."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.errors import InputError, listed
from minrisk.solvers.subsets.candidates import ALWAYS, NEVER, Candidates

Array = np.ndarray


class Layout(NamedTuple):
    """As in `Candidates`, with labels: each one's column as a position, or its formula term as text."""

    labels: list[Any]
    owners: Array
    needs: Array

    def with_needs(self, members: Array) -> Array:
        complete = members.copy()
        complete[self.needs[members[self.needs[:, 0]], 1]] = True
        return complete


def lay_out(schema: Schema) -> Layout:
    """A column's indicator of gaps goes with the column, or with its first main effect."""
    if schema.formula is None:
        widths = np.diff(schema.first_terms())
        used = np.flatnonzero(widths)
        owners = np.append(ALWAYS, np.repeat(np.arange(len(used)), widths[used]))
        return Layout(used.tolist(), owners, np.empty((0, 2), dtype=np.intp))
    if schema.texts:
        raise InputError("A subset search takes text columns or a formula, but not both.")
    terms, groups = schema.formula.terms, schema.groups
    owners = np.full(groups[-1].terms.stop if groups else 1, ALWAYS)
    for k, group in enumerate(groups[: len(terms)]):
        owners[group.terms] = k
    for j, group in zip(schema.indicated, groups[len(terms) :]):
        owners[group.terms] = min(
            (len(at), k) for k, (_, at, _) in enumerate(schema.formula.layout()) if j in at
        )[1]
    number_of = {frozenset(term): k for k, term in enumerate(terms)}
    needs = [
        (k, number_of[part])
        for k, term in enumerate(terms)
        for order in range(1, len(term))
        for part in map(frozenset, combinations(term, order))
        if part in number_of
    ]
    return Layout(
        [group.name for group in groups[: len(terms)]], owners, np.array(needs, dtype=np.intp).reshape(-1, 2)
    )


def public_labels(schema: Schema, layout: Layout) -> list[Any]:
    """Names, or positions in a table without names."""
    if schema.formula is not None or schema.names is None:
        return layout.labels
    return [schema.names[j] for j in layout.labels]


def find_kept(schema: Schema, layout: Layout, table: Table, keep: Any) -> Array:
    kept = np.zeros(len(layout.labels), dtype=bool)
    is_one = isinstance(keep, str) or not np.iterable(keep)
    for entry in () if keep is None else [keep] if is_one else keep:
        if schema.formula is None:
            found = [
                label == position for position in [table.position(entry, "keep")] for label in layout.labels
            ]
        else:
            name = entry if isinstance(entry, str) else table.name(table.position(entry, "keep"))
            # Spaces are overlooked only if need be: they may be all that tells two columns apart.
            found = [_factors(label) == _factors(name) for label in layout.labels]
            if not any(found):
                found = [_factors(label, " ") == _factors(name, " ") for label in layout.labels]
        if not any(found):
            kind = "predictor" if schema.formula is None else "term of the formula"
            known = listed(public_labels(schema, layout), 30)
            raise InputError(f"keep names {entry!r}, which is no {kind}. They are {known}.")
        kept |= found
    return layout.with_needs(kept)


def _factors(term: str, overlooked: str = "") -> set[str]:
    return {factor.strip() for factor in term.replace(overlooked, "").replace("`", "").split(":")}


def make_candidates(layout: Layout, kept: Array, status: Array) -> Candidates:
    """Terms with a status other than 0 are never fitted."""
    return Candidates(np.where(status > 0, NEVER, layout.owners), kept, layout.needs)
