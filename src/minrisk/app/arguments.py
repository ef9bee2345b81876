"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


TablePaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="TABLE",
        help="CSV (it may be compressed), Parquet or Excel; or several files, as a folder or a pattern.",
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `minrisk fit` or `mr.save`.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Weight = Annotated[str | None, option("COLUMN", "Each row's weight.")]
Group = Annotated[str | None, option("COLUMN", "Rows that belong together, such as one patient's.")]
Offset = Annotated[str | None, option("COLUMN", "Added to the linear predictor as it is.")]
NewPriors = Annotated[
    str | None, option("SHARES", "The classes' shares, as in bad=0.05,good=0.95; or equal; or estimate.")
]
Report = Annotated[Path | None, option("FILE.html", "Write a report: one page that needs no network.")]
Encoding = Annotated[str | None, option("NAME", "The table's encoding, such as cp1251.")]
Separator = Annotated[str | None, option("CHAR", "What separates the table's fields; also `tab` or `space`.")]
Decimal = Annotated[str | None, option("CHAR", "The decimal mark, where 1,234 or 1.234 could be either.")]
Sheet = Annotated[str | None, option("NAME", "A workbook's sheet, or a zip archive's file.")]
Header = Annotated[int | None, option("LINE", "The line that holds the column names.")]
FirstRow = Annotated[int | None, option("LINE", "The line where the data start, as below a row of units.")]
Dates = Annotated[str | None, option("ORDER", "dmy, mdy or ymd, where 01/02/2024 could be either.")]
NoQuotes = Annotated[bool, typer.Option("--no-quotes", help="Quotation marks are plain text.")]
RowNames = Annotated[
    bool, typer.Option("--row-names", help="The header has no field for the first column, as R writes it.")
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", envvar="MINRISK_MEMORY", help="Such as 8GB. A table that needs more is streamed."
    ),
]
Scheduler = Annotated[str | None, option("ADDRESS", "Work on an existing Dask cluster.")]
