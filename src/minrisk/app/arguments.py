"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
ARGUMENTS = {
    "TABLE": "CSV (it may be compressed), Parquet or Excel; or several files, as a folder or a pattern.",
    "MODEL": "A file from `minrisk fit` or `mr.save`.",
}


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        named = [str(param.metavar).strip(".") for param in self.params if isinstance(param, click.Argument)]
        if named:
            with formatter.section("Arguments"):
                formatter.write_dl([(name, ARGUMENTS[name]) for name in named])
        super().format_options(ctx, formatter)


def option(name: str, metavar: str, text: str, **settings: Any) -> Any:
    return click.option(name, name[2:].replace("-", "_"), metavar=metavar, help=text, **settings)


def flag(name: str, text: str) -> Any:
    return click.option(name, is_flag=True, help=text)


TABLE = click.argument("table", metavar="TABLE...", type=PATH, nargs=-1, required=True)
MODEL = click.argument("model", metavar="MODEL", type=PATH)
REPORT = option("--report", "FILE.html", "Write a report: one page that needs no network.", type=PATH)
OFFSET = option("--offset", "COLUMN", "Added to the linear predictor as it is.")
WEIGHT = option("--weight", "COLUMN", "Each row's weight.")
GROUP = option("--group", "COLUMN", "Rows that belong together, such as one patient's.")
JSON = flag("--json", "Print the results as JSON.")
NEW_PRIORS = option(
    "--priors", "SHARES", "The classes' shares, as in bad=0.05,good=0.95; or equal; or estimate."
)
_TABLE_OPTIONS = (
    option("--encoding", "NAME", "The table's encoding, such as cp1251."),
    option("--separator", "CHAR", "What separates the table's fields; also `tab` or `space`."),
    option("--decimal", "CHAR", "The decimal mark, where 1,234 or 1.234 could be either."),
    option("--sheet", "NAME", "A workbook's sheet, or a zip archive's file."),
    option("--header", "LINE", "The line that holds the column names.", type=int),
    option("--first-row", "LINE", "The line where the data start, as below a row of units.", type=int),
    option("--dates", "ORDER", "dmy, mdy or ymd, where 01/02/2024 could be either."),
    flag("--no-quotes", "Quotation marks are plain text."),
    flag("--row-names", "The header has no field for the first column, as R writes it."),
    option(
        "--memory",
        "SIZE",
        "Such as 8GB. A table that needs more is streamed.",
        envvar="MINRISK_MEMORY",
        show_envvar=True,
    ),
    option("--scheduler", "ADDRESS", "Work on an existing Dask cluster."),
)


def table_options(command: Any) -> Any:
    """How to read the table."""
    for add in reversed(_TABLE_OPTIONS):
        command = add(command)
    return command
