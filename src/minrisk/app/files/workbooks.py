"""Reading a sheet of an Excel workbook. A formula gives its saved result, and nothing is run."""

import datetime as dt
import io
from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from minrisk.app import terminal
from minrisk.app.files import numbers
from minrisk.app.files.header import filled_cells, find_header, first_full_row, tidy_names
from minrisk.app.files.layout import Layout
from minrisk.app.files.names import column_key, matcher
from minrisk.app.files.packing import naming_damage
from minrisk.app.files.table import Table
from minrisk.app.options import Dialect
from minrisk.errors import InputError, listed

_HEAD_ROWS = 200


def read_sheet(source: str, data: bytes, dialect: Dialect, expected: Collection[str]) -> Table:
    with naming_damage(f"The workbook {source}", CalamineError, OverflowError, pl.exceptions.PanicException):
        sheet = _choose_sheet(source, CalamineWorkbook.from_filelike(io.BytesIO(data)), dialect, expected)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        merged = sheet.merged_cell_ranges
    for (top, left), (bottom, _) in merged:  # A label that is merged down some rows holds for each.
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    head = [[_as_text(cell) or "" for cell in row] for row in rows[: _HEAD_ROWS + (dialect.header or 0)]]
    header, first = find_header(source, head, dialect)
    while first < len(rows) and rows[first] == rows[header]:  # Names that are merged down several rows.
        first += 1
    cells = list(zip(*rows[first:])) or [()] * len(head[header])
    typed = [[cell for cell in column[:_HEAD_ROWS] if isinstance(cell, str)] for column in cells]
    mark = dialect.decimal or numbers.agreed_mark(typed) or "."  # Numbers among text are written as it is.
    columns = [_as_column(column, mark) for column in cells]
    names = tidy_names(source, head[header], [column.count() > 0 for column in columns], dialect)
    texts = [
        column.head(_HEAD_ROWS).fill_null("").to_list() for column in columns if column.dtype == pl.String
    ]
    decimal = dialect.decimal or numbers.agreed_mark(texts)
    # The byte-order mark is for a CSV that is written from this table: Excel needs it.
    layout = Layout(source, tuple(head[header]), names, dialect, decimal, byte_order_mark=BOM_UTF8)
    layout = replace(layout, first_line=first + 1, titles=filled_cells(head[:header]))
    return Table.of(layout, columns, np.arange(first, len(rows)) + 1, "row")


def _choose_sheet(source: str, workbook: Any, dialect: Dialect, expected: Collection[str]) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, option = [sheet.name for sheet in sheets], dialect.option("sheet")
    if (wanted := dialect.sheet) is not None:
        name = matcher(names, column_key)(wanted)
        if name is None and wanted.isdecimal() and 0 < int(wanted) <= len(names):
            name = names[int(wanted) - 1]
        if name is None:
            raise InputError(f"{source} has no sheet {wanted!r} ({option}). Its sheets are {listed(names)}.")
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    keys, filled, found = set(map(column_key, expected)), [], None
    for name in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if head := [[_as_text(cell) or "" for cell in row] for row in sheet.to_python(nrows=_HEAD_ROWS)]:
            has_names = not keys.isdisjoint(map(column_key, head[first_full_row(head)]))
            found = sheet if has_names or found is None else found
            filled.append((name, has_names))
    if found is None:
        raise InputError(f"{source} is empty.")
    if len(filled) > 1:
        if sum(has_names for _, has_names in filled) != 1:
            raise InputError(f"{source} has the sheets {listed(dict(filled))}. Name one with {option}.")
        terminal.notice(f"Of {source}, the sheet {found.name!r} was read. {option} names another.")
    return found


def _as_column(cells: tuple[Any, ...], mark: str) -> pl.Series:
    """Numbers, dates or Booleans keep their type if the column has no other. Otherwise all become text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {int, float}:
        values = pl.Series(cells, dtype=pl.Float64, strict=False)
        is_whole = ((values == values.round()) & (values.abs() < 2**53)).all()
        return values.cast(pl.Int64) if is_whole else values
    if kinds == {dt.date, dt.datetime}:
        return pl.Series([dt.datetime.combine(c, dt.time()) if type(c) is dt.date else c for c in cells])
    if len(kinds) == 1 and kinds != {CellError}:
        return pl.Series(cells)
    return pl.Series([_as_text(cell, mark) for cell in cells], dtype=pl.String)


def _as_text(cell: Any, mark: str = ".") -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, dt.timedelta):
        cell = cell / dt.timedelta(days=1)
    if not isinstance(cell, float):
        return str(cell).lower()
    text = repr(cell).removesuffix(".0")
    # With a fourth decimal, the mark can never be taken for one of thousands.
    return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", mark)
