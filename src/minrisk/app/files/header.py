"""Finding the names among a table's first rows, which may start with titles and notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from minrisk import limits
from minrisk.app import terminal
from minrisk.app.options import Dialect
from minrisk.errors import InputError, listed

Row = Sequence[str]
_FIGURE = re.compile(r"[(+-]?[$€£]?[.,]?\d[\d.,:/ -]*(?:[eE][+-]?\d+)?[%)€]?")
_MOST_TITLES = 100


def is_figure(cell: str) -> bool:
    """A number, a date or a time."""
    return bool(_FIGURE.fullmatch(cell.strip()))


def find_header(source: str, rows: Sequence[Row], dialect: Dialect) -> tuple[int, int]:
    """The positions of the row of names and of the first row of data."""
    if not (filled := _filled(rows)):
        raise InputError(f"{source} is empty.")
    if dialect.header is None:
        header = first_full_row(rows)
        above = filled_cells(rows[:header])
        if above and not above[0].startswith(("sep=", "```")):
            terminal.notice(
                f"The names of {source} were found in line {header + 1}, below {above[0][:60]!r}. "
                f"If they are elsewhere, pass {dialect.option('header')} LINE."
            )
    elif (header := dialect.header - 1) not in filled:
        raise InputError(f"{dialect.option('header')} {dialect.header}: that line of {source} has no names.")
    if dialect.first_row is not None and dialect.first_row <= header + 1:
        raise InputError(f"--first-row must be below the names of {source}, which are in line {header + 1}.")
    return header, header + 1 if dialect.first_row is None else dialect.first_row - 1


def filled_cells(rows: Sequence[Row]) -> tuple[str, ...]:
    return tuple(cell for row in rows for cell in row if cell.strip())


def _filled(rows: Sequence[Row]) -> dict[int, int]:
    """The number of filled cells in each row that has any."""
    return {i: n for i, row in enumerate(rows) if (n := sum(1 for cell in row if cell.strip()))}


def first_full_row(rows: Sequence[Row]) -> int:
    """Names fill as many cells as any row does, except above a saved row index. Titles fill fewer."""
    if not (filled := dict(list(_filled(rows).items())[:_MOST_TITLES])):
        return 0
    most = max(filled.values())
    left = min(next(j for j, cell in enumerate(rows[i]) if cell.strip()) for i in filled if filled[i] == most)

    def lacks_only_first(row: Row) -> bool:
        return not "".join(row[: left + 1]).strip() and all(map(str.strip, row[left + 1 : left + 2]))

    full = next(i for i, n in filled.items() if n == most or (n == most - 1 and lacks_only_first(rows[i])))
    rival = max((i for i in filled if i < full), key=filled.__getitem__, default=None)
    if rival is None:
        return full
    cells = {j: cell for j, cell in enumerate(rows[full]) if cell.strip()}
    if all(map(is_figure, cells.values())) and len(cells) == most:
        return rival
    if filled[rival] == 1 or (filled[rival] == 2 and full - 1 not in filled):
        return full
    # Below a row that might be the names, the full row must look unlike data: no figure, and no repeat.
    below = rows[full + 1 : full + _MOST_TITLES]
    repeats = any(cell == cells.get(j) for row in below for j, cell in enumerate(row))
    is_heading = full - 1 in filled and filled[full - 1] > most / 2 and full - 1 != rival
    return rival if repeats or is_heading or any(map(is_figure, cells.values())) else full


def tidy_names(
    source: str, headers: Sequence[str], has_values: Sequence[bool], dialect: Dialect
) -> tuple[str | None, ...]:
    """None for a column to drop. Only the first may be kept without a name, as a saved row index is."""
    limits.check_limit(source, len(headers), "columns", limits.MOST_COLUMNS)
    names: list[str | None] = [_tidy(header) or None for header in headers]
    first = next((j for j, name in enumerate(names) if name or has_values[j]), None)
    if first is not None and names[first] is None:
        names[first] = ""
    kept = [name for name in names if name is not None]
    if repeated := [name for name, count in Counter(kept).items() if count > 1]:
        raise InputError(
            f"{source} has several columns named {listed(repeated)}. Rename all but one or, if the names are "
            f"in another line, pass {dialect.option('header')} LINE."
        )
    if patterns := [name for name in kept if name.startswith("^") and name.endswith("$")]:
        raise InputError(f"Rename the column {listed(patterns)}: Polars takes ^...$ for a pattern of names.")
    if "*" in kept:
        raise InputError("Rename the column '*': Polars takes it for all columns.")
    return tuple(names)


def _tidy(header: str) -> str:
    text = re.sub(r'^\s+"(.*)"\s*$', r"\1", header)
    return unicodedata.normalize(
        "NFC", re.sub(r"[\x00\ufeff\u200b]", "", re.sub(r"\s*[\r\n]\s*", " ", text)).strip()
    )
