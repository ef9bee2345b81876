"""What people put below a table: empty rows, notes and totals."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files import numbers
from minrisk.app.files.header import is_figure
from minrisk.app.files.table import LABEL_TYPES, Table, is_flat

TOTALS = "it is a row of totals"
MOST_BELOW = 30
_MOST_BELOW_TOTALS = 5
_TOTAL = re.compile(
    r"(?i)(?:grand |overall )?totals?(?: general| général| \(.*\))?|sum|averages?|mean|"
    r"gesamt(?:summe|ergebnis)?|summe|totaal|totale|totalt|summa|suma|somme|razem|итого|合计|合計"
)
_SUBTOTAL = r"(?i)\btotal:?\s*$|^\s*sub-?total"
_NOTE = re.compile(r"(?i)\s*(?:(?:sources?|notes?|quelle)\s*:|```|\(?\d+ rows?\b)")

Others = Callable[[], Iterable[Table]] | None


def _last_rows(table: Table) -> list[list[str]]:
    tail = table.frame.tail(MOST_BELOW)
    texts = [c.to_list() for c in tail if is_flat(c.dtype)]
    return [["" if cell is None else str(cell).strip() for cell in row] for row in zip(*texts)]


def without_footer(table: Table) -> Table:
    """Drop the empty rows and the notes at the end of a text table or a sheet."""
    empty, end = table.empty_rows(), table.frame.height
    end -= int(np.count_nonzero(empty == np.arange(end - len(empty), end)))
    if end < table.frame.height and table.place_name == "line":
        terminal.notice(f"The empty rows at the end of {table.source} were skipped.")
    table = table.take(slice(end))
    rows = _last_rows(table)
    first = len(rows)  # Of the rows at the end that have only their first cell.
    while first and not any(rows[first - 1][1:]) and table.frame.width > 1:
        first -= 1
    for k in range(max(first, 1), len(rows)):
        row, text = end - len(rows) + k, rows[k][0]
        follows_gap = not any(rows[k - 1]) or table.places[row] - table.places[row - 1] > 1
        if text and not is_figure(text) and (follows_gap or _NOTE.match(text) or _is_labelled(rows[k - 1])):
            if not text.startswith("```"):
                terminal.notice(
                    f"The notes from {table.place(row)} of {table.source} on were skipped: {text[:60]!r}."
                )
            return without_footer(table.take(slice(row)))
    return table


def is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label.strip().rstrip(": ")))


def _is_labelled(row: list[str]) -> bool:
    return any(map(is_total, row))


def total_rows(table: Table, above: Others = None) -> list[int]:
    """The rows of totals at either end, with the subtotals that go with them and the lines below them.

    above: reads the file's earlier rows, if these are not all. It is called only if a row looks like sums.
    """
    if table.totals is not None:
        return table.totals
    rows, end, found = _last_rows(table), table.frame.height, []
    for row, cells in zip(range(end - 1, 1, -1), reversed(rows)):
        if not any(cells):
            continue
        if (column := _label_column(table, row) if _is_labelled(cells) else None) is None:
            break
        found += [row, *subtotal_rows(column.head(row))]
    if not found and end > 5 and _adds_up(table, above):
        return [end - 1]
    if found or end <= 5:
        return sorted(set(found))
    # Anywhere but at the end, the label is not enough.
    for row, cells in zip(range(end - 1, 4, -1), reversed(rows[-_MOST_BELOW_TOTALS - 1 :])):
        if _is_labelled(cells) and _adds_up(table.take(slice(row + 1)), above, is_labelled=True):
            return list(range(row, end))
    return [0] if above is None and starts_with_totals(table) else []


def ends_labelled(table: Table) -> bool:
    return any(map(_is_labelled, _last_rows(table)))


def starts_with_totals(table: Table, below: Others = None) -> bool:
    """below: reads the file's later rows, if these are not all."""
    upwards = np.arange(table.frame.height)[::-1] if ends_labelled(table.take(slice(1))) else np.arange(0)
    return len(upwards) > 5 and _adds_up(table.take(upwards), below, is_labelled=True)


def ends_with_a_sum(table: Table, above: Others) -> bool:
    """Whether the last row may be totals, where these are only some of its columns."""
    return table.frame.height > 5 and _adds_up(table, above, is_labelled=True)


def subtotal_rows(column: pl.Series) -> list[int]:
    return column.cast(pl.String).str.contains(_SUBTOTAL).arg_true().to_list()


def may_have_totals(ending: bytes, encoding: str) -> bool:
    return bool(_TOTAL.search(ending.decode(encoding, "ignore")))


def totals_column(table: Table) -> str | None:
    """The column that labels the totals, once they have been found."""
    column = _label_column(table, table.totals[-1]) if table.totals else None
    return None if column is None else column.name


def _label_column(table: Table, row: int) -> pl.Series | None:
    """The column in which this row is called a total. A word that other rows have too is a level."""
    for column in table.frame.select(pl.col(LABEL_TYPES)):
        if (cell := column[row]) and is_total(cell) and (column == cell).sum() == 1:
            return column
    return None


def _adds_up(table: Table, above: Others, is_labelled: bool = False) -> bool:
    """Whether the last row has the sums of two columns, or of one beside an empty cell or a label."""
    mark, tail = table.layout.decimal or ".", table.frame.tail(200)

    def values(column: pl.Series) -> np.ndarray:
        parsed = numbers.parse_any(column, mark) if column.dtype == pl.String else column
        array = parsed.cast(pl.Float64).to_numpy()
        return np.where(np.isnan(array), 0.0, array)

    sums, has_gap = {}, is_labelled
    for name in tail.columns[:: len(tail.columns) // 50 + 1]:
        column = tail[name]
        has_gap |= column[-1] is None and column.null_count() == 1
        if column.dtype.is_numeric() or (column.dtype == pl.String and re.search(r"\d", column[-1] or "")):
            sizes = np.abs(values(column))
            if sizes[:-1].max() < sizes[-1] < np.inf:  # Ordinary rows rarely get as far as a pass over all.
                whole = values(table.frame[name])
                if np.count_nonzero(whole) > 5 and np.isfinite(whole).all():
                    share = (whole[:-1] / whole[-1]).sum()
                    if above is None or (abs(share) < 1 and sizes[-1] > 3 * sizes[:-1].max()):
                        sums[name] = [share, whole[-1]]
    for earlier in above() if above is not None and len(sums) + has_gap >= 2 else ():
        for name, entry in sums.items():
            entry[0] += values(earlier.frame[name]).sum() / entry[1]
    return bool(sum(abs(share - 1) < 1e-5 for share, _ in sums.values()) + has_gap >= 2)


def without_totals(table: Table) -> Table:
    if not (rows := total_rows(table)):
        return table
    others = f", and so are {len(rows) - 1:,} more" if len(rows) > 1 else ""
    place = table.place(rows[-1]) + f" of {table.source}" * (table.files is None)
    terminal.notice(f"{place[0].upper()}{place[1:]} is skipped{others}: {TOTALS}.")
    if rows[0] + len(rows) == table.frame.height:
        return table.take(slice(rows[0]))
    return table.take(np.delete(np.arange(table.frame.height), rows))
