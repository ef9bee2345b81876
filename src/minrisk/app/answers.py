"""New rows with their predictions or decisions, reasons and notes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.margins import TOTALS, total_rows
from minrisk.app.files.table import Table
from minrisk.app.reasons import reason_columns
from minrisk.app.rows import Unusable, vector
from minrisk.app.saved import Saved
from minrisk.data.schema import Gap
from minrisk.decisions.reasons import pushes_towards
from minrisk.decisions.rows import given
from minrisk.errors import InputError, listed

_GAP_NOTES = {
    "missing": "is missing",
    "unseen": "has an unseen level",
    "outside": "is outside the training range",
}


class Answerable(NamedTuple):
    """The inputs of the rows that get an answer."""

    X: pl.DataFrame
    offset: np.ndarray | None
    unusable: Unusable


def read_answerable(saved: Saved, offset: str | None, table: Table) -> Answerable:
    unusable = Unusable(table)
    unusable.add_rows(TOTALS, total_rows(table))
    offsets = saved.read_offset(table, offset, unusable)
    X = saved.read_inputs(table, unusable, refuse_any_stray=False, offset=offset)
    usable = unusable.usable()
    return Answerable(X.filter(usable), vector(offsets, usable), unusable)


def answer(
    saved: Saved, explain: int, table: Table, inputs: pl.DataFrame, rows: Answerable
) -> tuple[pl.DataFrame, Counter[Any], list[Gap]]:
    """The rows to write, how many have each decision or none, and their gaps."""
    answers = _answers(saved, rows.X, rows.offset, explain)
    usable, gaps = rows.unusable.usable(), saved.gaps(rows.X)
    if not usable.all():
        answer_of_row = (usable.cum_sum().cast(pl.Int64) - 1).set(~usable, None)
        answers = pl.DataFrame([column.gather(answer_of_row) for column in answers])
    answers = answers.with_columns(_notes(gaps, rows.unusable))
    rows.unusable.tell("without an answer")
    counts = {None: answers.height} if saved.rule is None else dict(answers["decision"].value_counts().rows())
    return _beside_input(table, inputs, answers), Counter(counts), gaps


def _answers(saved: Saved, X: pl.DataFrame, offset: np.ndarray | None, explain: int) -> pl.DataFrame:
    """Estimators refuse a table of no rows, so one is never passed to them."""
    rule, empty = saved.rule, X.is_empty()
    if rule is None:
        answers = {"prediction": np.empty(0) if empty else saved.model.predict(X, **given(offset=offset))}
    else:
        proba = np.empty((0, len(rule.classes_))) if empty else rule.predict_proba(X, offset)
        chosen, cost = rule.choose(proba, X)
        labels = rule.decisions_.tolist()
        if len({type(label) for label in labels}) > 1:  # A column has one type.
            labels = [str(label) for label in labels]
        answers = {"decision": pl.Series(labels).gather(chosen)}
        if rule.has_probabilities:
            answers["expected_cost"] = cost
            answers |= {f"p_{label}": proba[:, k] for k, label in enumerate(rule.classes_.tolist())}
    if explain and not hasattr(saved.model, "explain"):
        raise InputError(
            "--explain needs coefficients for the columns, and a kernel or a local fit has none."
        )
    explain = explain and min(explain, len(saved.model.explained_columns_))
    if empty:
        answers |= {f"reason_{rank + 1}": pl.Series(dtype=pl.String) for rank in range(explain)}
    elif explain:
        pushes = saved.model.explain(X)
        if rule is not None:
            pushes = pushes_towards(chosen, proba, pushes, rule.cost_table_, X)
        strength = abs(pushes) if rule is None else pushes
        answers |= reason_columns(saved.model.explained_columns_, X, pushes, strength, explain)
    return pl.DataFrame(answers).fill_nan(None)


def _notes(gaps: list[Gap], unusable: Unusable) -> pl.Series:
    usable = unusable.usable()
    row_of_answer = usable.arg_true()
    entries = [(rows.arg_true(), f"no answer: {reason}") for reason, rows in unusable.reasons.items()]
    for gap in gaps:
        entries.append((row_of_answer.gather(gap.rows), f"{gap.column} {_GAP_NOTES[gap.kind]}"))
    notes = pl.repeat(None, len(usable), dtype=pl.String, eager=True).alias("notes")
    if not entries:
        return notes
    listed_notes = pl.concat(
        pl.DataFrame({"row": rows}).with_columns(note=pl.lit(note)) for rows, note in entries
    )
    joined = listed_notes.group_by("row").agg(pl.col("note").str.join("; ")).sort("row")
    return notes.scatter(joined["row"], joined["note"])


def _beside_input(table: Table, inputs: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """The input's columns keep their names, so an added column gives way."""
    taken, renamed = {name.casefold() for name in table.frame.columns}, {}
    for name in answers.columns:
        free = name
        while free.casefold() in taken:
            free = f"minrisk_{free}"
        if free != name:
            renamed[name] = free
    if renamed:
        terminal.notice(
            f"The table already has {listed(renamed)}, so minrisk adds {listed(renamed.values())} instead."
        )
    return inputs.rename(table.headers).hstack(answers.rename(renamed))
