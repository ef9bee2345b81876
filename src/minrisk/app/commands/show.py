"""`minrisk show`."""

from pathlib import Path

import polars as pl

from minrisk.app import records, terminal, wording
from minrisk.app.files.outputs import check_output, write_table
from minrisk.app.saved import Saved
from minrisk.errors import InputError


def run(path: Path, out: Path | None, as_json: bool) -> None:
    if out is not None:
        check_output(out, [path], table=True)
    saved = Saved.load(path)
    record, summary = saved.describe(), saved.summary()
    if out is not None and records.rows_held(record):
        raise InputError("--out writes the columns' coefficients, and a kernel or a local fit has none.")
    if out is not None:
        write_table(pl.DataFrame(summary.to_columns(), strict=False).fill_nan(None), out)
    if as_json:
        terminal.print_json(record | {"summary": summary.to_dict()})
    else:
        terminal.print_sections(wording.model_sections(record, summary))
    if out is not None:
        terminal.status(f"Wrote the coefficients to {out}.")
