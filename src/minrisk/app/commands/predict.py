"""`minrisk predict`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from minrisk.app import terminal
from minrisk.app.answers import answer, read_answerable
from minrisk.app.deciding import under_priors
from minrisk.app.files.outputs import check_output, format_of, write_table
from minrisk.app.files.table import Table
from minrisk.app.inputs import Input
from minrisk.app.large.predicting import predict_stream
from minrisk.app.saved import Saved
from minrisk.app.shifts import tell_of_shift
from minrisk.errors import InputError, counted


def run(
    model_path: Path,
    source: Input,
    out: Path,
    explain: int,
    offset: str | None,
    priors: str | None,
) -> None:
    if explain < 0:
        raise InputError(f"--explain takes a number of columns, 0 or more; got {explain}.")
    check_output(out, [model_path, *source.paths], table=True)
    saved = Saved.load(model_path)
    is_workbook = format_of(out) == ".xlsx"
    obstacle = "A workbook is written all at once; write CSV or Parquet." if is_workbook else None
    with (
        terminal.progress(f"Reading {source.source}") as step,
        source.streaming(obstacle, needs_dask=False) as stream,
    ):
        if stream is None:
            table = source.whole(as_text=True, expected=saved.input_names)
            inputs = _for_workbook(table) if is_workbook else table.frame
            rows = read_answerable(saved, offset, table)
            step(f"Predicting {counted(rows.X.height, 'row')}")
            saved = replace(saved, rule=under_priors(saved.rule, priors, rows.X, None, rows.offset))
            frame, counts, _ = answer(saved, explain, table, inputs, rows)
            tell_of_shift(saved.profile, rows.X, table.source)
            step(f"Writing {out}")
            write_table(frame, out, like=table.layout)
        else:
            counts = predict_stream(saved, stream, out, explain, offset, priors, step)
    terminal.status(f"Wrote {counted(counts.total(), 'row')} to {out}{_tally(counts)}.")


def _for_workbook(table: Table) -> pl.DataFrame:
    from minrisk.app.files.workbook_output import check_fits_a_sheet, with_numbers

    check_fits_a_sheet(table.frame)
    return with_numbers(table)


def _tally(counts: Counter[Any]) -> str:
    decided = sorted((-count, label) for label, count in counts.items() if label is not None)
    if not 0 < len(decided) <= 10:
        return ""
    return ": " + ", ".join(f"{-count:,} {label!r}" for count, label in decided)
