"""What the pieces of new rows note one by one, and is told once for them all."""

from functools import partial

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.table import Table
from minrisk.data.encoding import report_gaps
from minrisk.data.schema import Gap, Schema
from minrisk.errors import InputError, counted


def note_gaps(gaps: list[Gap]) -> None:
    for column, kind, rows in gaps:
        terminal.tally(("gap", column, kind), len(rows), partial(_outside, column))


def _outside(column: str, count: int) -> str:
    return f"{column!r} is outside the training range in {counted(count, 'row')}."


def note_conventions(table: Table) -> None:
    """Each piece goes by its own dates and decimal marks where they settle a doubt, so two may disagree."""
    for column, mark in table.marks.items():
        if _shows_mark(table.frame[column]):
            terminal.tally(("mark", column, mark), 1, str)
    for column, order in table.day_orders.items():
        if order != "ymd":
            terminal.tally(("order", column, order), 1, str)


def _shows_mark(cells: pl.Series) -> bool:
    def shows(some: pl.Series) -> bool:
        if some.dtype.is_numeric():
            return (some != some.floor()).any()
        return some.cast(pl.String).str.contains(r"[.,]\d").any()

    return shows(cells.head(200)) or shows(cells)


def check_conventions(held: terminal.Held) -> None:
    for _, column, mark in held.topics("mark"):
        if mark == "," and ("mark", column, ".") in held:
            raise InputError(
                f"Some numbers of column {column!r} seem to have a decimal point, and some a decimal comma. "
                "Name the mark with --decimal . or --decimal , and mend any cells that have the other."
            )
    for _, column, order in held.topics("order"):
        if order == "dmy" and ("order", column, "mdy") in held:
            raise InputError(
                f"Some dates of column {column!r} seem to have the day first, and some the month. Name the "
                "order: --dates dmy or --dates mdy."
            )


def tell_of_pieces(held: terminal.Held, schema: Schema | None) -> None:
    check_conventions(held)
    filled = [topic for topic in held.topics("gap") if topic[2] != "outside"]
    if schema is not None:
        names = [column.name for column in schema.inputs]
        filled.sort(key=lambda topic: (names.index(topic[1]), topic[2]))
        report_gaps(schema, [Gap(topic[1], topic[2], range(held[topic][0])) for topic in filled])
    silent = {*filled, *held.topics("order"), *held.topics("mark")}
    terminal.Held({topic: entry for topic, entry in held.items() if topic not in silent}).tell()
