"""Widening a schema for the levels and words of a later batch of rows."""

from dataclasses import replace

import numpy as np

from minrisk.data.schema import Schema
from minrisk.data.table import Table


def grown(old: Schema, table: Table) -> Schema:
    """Itself if the table has nothing new. A formula's terms are fixed."""
    if old.formula is not None:
        return old
    categories = tuple(
        c if old.refuse_unseen else c.with_levels_of(table.labels(c.position)) for c in old.categories
    )
    texts = tuple(text.with_words_of(table.words(text.position)) for text in old.texts)
    if all(new is part for new, part in zip((*categories, *texts), (*old.categories, *old.texts))):
        return old
    return replace(old, categories=categories, texts=texts)


def places_among(old: tuple[str | None, ...], new: tuple[str | None, ...]) -> np.ndarray:
    if old is new:
        return np.arange(len(old))
    place_of = dict(zip(new, range(len(new))))
    return np.array([place_of[name] for name in old], dtype=np.intp)


def term_places(old: Schema, new: Schema) -> np.ndarray:
    """Where each of a schema's terms lies once it has grown."""
    starts, old_starts = new.first_terms(), old.first_terms()
    places = np.arange(old_starts[-1]) + np.repeat(
        np.r_[0, starts - old_starts][:-1], np.diff(old_starts, prepend=0)
    )
    for j, names in old.named_terms.items():
        places[old_starts[j] : old_starts[j + 1]] = starts[j] + places_among(names, new.named_terms[j])
    return places


def following(schema: Schema, means: np.ndarray) -> Schema:
    """Gaps are filled by these means of the terms, which are those of all rows so far."""
    if schema.formula is not None:
        return schema
    if schema.is_plain:
        return replace(schema, means=means[1:])
    starts = schema.first_terms()
    categories = (
        replace(c, shares=means[slice(*starts[c.position : c.position + 2])]) for c in schema.categories
    )
    return replace(schema, means=means[starts[schema.numbers]], categories=tuple(categories))
