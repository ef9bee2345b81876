"""A fitted model's coefficient table, and how it prints."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import floor, isfinite, isnan, log10
from typing import Any

import numpy as np

from minrisk.errors import printable
from minrisk.inference.wald import ColumnTest

MOST_PRINTED_TERMS = 300
STATISTICS = ("deviance", "null_deviance", "df_resid", "dispersion", "aic")


class Preformatted:
    """A notebook shows it as its text."""

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


@dataclass(repr=False)
class Summary(Preformatted):
    """`coef`, `se`, `p`, `low` and `high` line up with `terms`, and are NaN where they are not valid.

    With three or more classes they have one row for each of `classes`, which it contrasts with the first.
    edf: each smooth term's effective degrees of freedom, 1 for a straight line.
    """

    title: str
    terms: list[str]
    coef: np.ndarray
    se: np.ndarray
    p: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    ratio_name: str | None
    classes: list[Any] | None
    column_tests: list[ColumnTest]
    deviance: float
    null_deviance: float
    df_resid: float
    dispersion: float
    aic: float
    notes: list[str]
    hides_zeros: bool = False
    edf: dict[str, float] = field(default_factory=dict)
    printed: np.ndarray | None = None  # A mask of the terms to print, where most are words or waves.

    @property
    def ratio(self) -> np.ndarray | None:
        """exp(coef), for the logit and log links."""
        with np.errstate(over="ignore"):
            return None if self.ratio_name is None else np.exp(self.coef)

    def to_columns(self) -> dict[str, list[Any]]:
        """The table as lists of equal length."""
        numbers = {"coef": self.coef, "se": self.se, "p": self.p, "low": self.low, "high": self.high}
        if self.ratio_name is not None:
            ratio = self.ratio_name.replace(" ", "_")
            with np.errstate(over="ignore"):
                numbers[ratio] = np.exp(self.coef)
                numbers |= {f"{ratio}_{end}": np.exp(numbers[end]) for end in ("low", "high")}
        labels: dict[str, list[Any]] = {"term": list(self.terms)}
        if self.classes is not None:
            labels = {
                "class": [c for c in self.classes for _ in self.terms],
                "term": self.terms * len(self.classes),
            }
        return labels | {name: values.ravel().tolist() for name, values in numbers.items()}

    def to_frame(self) -> Any:
        """The table as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.to_columns()).set_index(
            "term" if self.classes is None else ["class", "term"]
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON: a number that is not finite becomes None."""

        def record(pairs: Any) -> dict[str, Any]:
            return {key: None if isinstance(v, float) and not isfinite(v) else v for key, v in pairs}

        columns = self.to_columns()
        return {
            "title": self.title,
            "coefficients": [record(zip(columns, row)) for row in zip(*columns.values())],
            "level": self.level,
            "edf": self.edf,
            "column_tests": [record(test._asdict().items()) for test in self.column_tests],
            **record((name, getattr(self, name)) for name in STATISTICS),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        parts = [printable(self.title), self._coefficient_table()]
        if self.edf:
            rows = [[printable(name), f"{edf:.2f}"] for name, edf in self.edf.items()]
            parts.append(aligned([["smooth term", "effective df"], *rows], 1))
        if any(test.df > 1 for test in self.column_tests):
            tests = self.column_tests[:MOST_PRINTED_TERMS]
            rows = [
                [printable(t.column), str(t.df), format_number(t.statistic), _p_value(t.p)] for t in tests
            ]
            parts.append(aligned([["whole column", "df", "chi-square", "p"], *rows], 1))
        names = ("deviance", "null deviance", "residual df", "dispersion", "AIC")
        values = (getattr(self, name) for name in STATISTICS)
        statistics = ", ".join(
            f"{name} {format_number(value, 6)}" for name, value in zip(names, values) if not isnan(value)
        )
        notes = [textwrap.fill(printable(note), 100) for note in self.notes]
        totals = [statistics.capitalize().replace("aic", "AIC") + "."] if statistics else []
        return "\n\n".join([*parts, "\n".join(totals + notes)])

    def _coefficient_table(self) -> str:
        columns = self.to_columns()
        if self.ratio_name is not None:  # One interval is enough, and people read the ratio's.
            del columns["low"], columns["high"]
        kept = self.coef != 0 if self.hides_zeros else np.ones(self.coef.shape, dtype=bool)
        kept = (kept if self.printed is None else kept & self.printed).ravel()
        columns = {name: list(compress(values, kept)) for name, values in columns.items()}
        n_labels, n_rows = 1 + (self.classes is not None), len(columns["term"])
        cells = []
        for k, (name, values) in enumerate(columns.items()):
            show = printable if k < n_labels else _p_value if name == "p" else format_number
            end = name.rpartition("_")[2]
            heading = f"{100 * self.level:g}% {end}" if end in ("low", "high") else name.replace("_", " ")
            if k < n_labels or not np.all(np.isnan(values)):
                cells.append([heading, *map(show, values[:MOST_PRINTED_TERMS])])
        if self.ratio_name is not None:
            _show_distance_from_one(cells, list(columns.values())[-3:])
        return aligned(list(zip(*cells)), n_labels) + unprinted(n_rows)


def unprinted(n_terms: int) -> str:
    """The last line of a table that stops at `MOST_PRINTED_TERMS`."""
    return f"\n... and {n_terms - MOST_PRINTED_TERMS:,} more terms." * (n_terms > MOST_PRINTED_TERMS)


def _show_distance_from_one(cells: list[list[str]], ratios: list[list[float]]) -> None:
    """Per dollar or gram, a ratio and its interval would all round to 1. They are the last of `cells`."""
    ratios = [values for values in ratios if not np.all(np.isnan(values))]
    for row, values in zip(range(1, MOST_PRINTED_TERMS + 1), zip(*ratios)):
        distance = max((abs(value - 1) for value in values if not isnan(value)), default=0)
        if 1e-14 < distance < 0.005:
            for column, value in zip(cells[-len(ratios) :], values):
                column[row] = "" if isnan(value) else f"{value:.{1 - floor(log10(distance))}f}"


def format_number(value: float, digits: int = 4) -> str:
    return (
        "" if isnan(value) else f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:,.{digits}g}"
    )


def _p_value(value: float) -> str:
    return "" if isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def aligned(rows: Sequence[Sequence[str]], n_labels: int) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        "  ".join(
            cell.ljust(w) if k < n_labels else cell.rjust(w) for k, (cell, w) in enumerate(zip(row, widths))
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
