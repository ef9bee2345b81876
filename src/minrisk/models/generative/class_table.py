"""A summary that sets the classes' estimates side by side."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from minrisk.errors import printable
from minrisk.inference.summary import MOST_PRINTED_TERMS, Summary, aligned, format_number

Array = np.ndarray


def without_inference(
    kind: type[Summary],
    title: str,
    terms: list[str],
    coef: Array,
    classes: Any,
    printed: Array,
    notes: list[str],
) -> Summary:
    se, p, low, high = np.full((4, *coef.shape), nan)
    return kind(
        title,
        terms,
        coef,
        se,
        p,
        low,
        high,
        0.95,
        None,
        classes,
        [],
        nan,
        nan,
        nan,
        nan,
        nan,
        notes,
        printed=printed,
    )


@dataclass(repr=False)
class ClassTable(Summary):
    """`coef` is every class by `terms`: means, standard deviations and probabilities."""

    def to_columns(self) -> dict[str, list[Any]]:
        columns = super().to_columns()
        return {"class": columns["class"], "term": columns["term"], "estimate": columns["coef"]}

    def _coefficient_table(self) -> str:
        assert self.classes is not None
        assert self.printed is not None
        shown = np.flatnonzero(self.printed)
        rows = [
            [printable(self.terms[j]), *map(format_number, self.coef[:, j].tolist())]
            for j in shown[:MOST_PRINTED_TERMS]
        ]
        table = aligned([["term", *map(printable, self.classes)], *rows], 1)
        hidden = len(shown) - len(rows)
        return f"{table}\n... and {hidden:,} more terms." if hidden else table
