"""A summary that sets the classes' estimates side by side."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from minrisk.errors import printable
from minrisk.inference.summary import (
    MOST_PRINTED_TERMS,
    STATISTICS,
    Summary,
    aligned,
    format_number,
    unprinted,
)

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
    unknown: dict[str, Any] = {name: np.full(coef.shape, nan) for name in ("se", "p", "low", "high")}
    unknown |= dict.fromkeys(STATISTICS, nan) | {"level": 0.95, "ratio_name": None, "column_tests": []}
    return kind(title, terms, coef, classes=classes, notes=notes, printed=printed, **unknown)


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
        return aligned([["term", *map(printable, self.classes)], *rows], 1) + unprinted(len(shown))
