"""Writing an Excel workbook. Text is written as text, so that a spreadsheet never runs or reshapes it."""

import datetime as dt
from collections.abc import Callable
from math import isfinite
from typing import Any, BinaryIO

import polars as pl
from xlsxwriter import Workbook

from minrisk.app.files.cells import Cells
from minrisk.app.files.table import Table
from minrisk.errors import InputError
from minrisk.limits import check_limit

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_REMEDY = "Excel holds no more: write to .csv or .parquet."


def check_fits_a_sheet(frame: pl.DataFrame) -> None:
    check_limit("The table", frame.height, "rows", _MOST_ROWS, _REMEDY)
    check_limit("The table", frame.width, "columns", _MOST_COLUMNS, _REMEDY)
    for column in frame.select(pl.col(pl.String)):
        longest: Any = column.str.len_chars().max()
        check_limit(f"A cell of {column.name!r}", longest or 0, "characters", _MOST_CHARACTERS, _REMEDY)


def with_numbers(table: Table) -> pl.DataFrame:
    """A text table's plain numbers as numbers, unless that would lose a leading zero or a digit."""

    def typed(cells: Cells) -> pl.Series:
        if (
            cells.plain_numbers is None
            or cells.has_leading_zeros
            or cells.text.str.contains(r"^-?\d{16}").any()
        ):
            return cells.raw
        try:
            return cells.numbers().values
        except InputError:  # The mark is in doubt.
            return cells.raw

    if table.layout.separator is None:
        return table.frame
    return pl.DataFrame({name: typed(Cells(table, name)) for name in table.frame.columns})


def write_workbook(frame: pl.DataFrame, stream: BinaryIO) -> None:
    check_fits_a_sheet(frame)
    with Workbook(stream, {"in_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        for j, column in enumerate(frame):
            _text_writer(sheet)(0, j, column.name)
            sheet.set_column(
                j, j, min(max(len(column.name) + 2, 19 if column.dtype == pl.Datetime else 12), 40)
            )
            write = _writer(book, sheet, column.dtype)
            for i, cell in enumerate(column.to_list(), 1):
                if cell is not None:
                    write(i, j, cell)


def _text_writer(sheet: Any) -> Callable[[int, int, Any], Any]:
    def write(i: int, j: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
            sheet.write_rich_string(i, j, text[0], text[1], text[2:])
        else:
            sheet.write_string(i, j, text)

    return write


def _writer(book: Any, sheet: Any, dtype: pl.DataType) -> Callable[[int, int, Any], Any]:
    text = _text_writer(sheet)
    if dtype == pl.String:
        return text
    if dtype == pl.Boolean:
        return sheet.write_boolean
    if dtype.is_temporal():
        shown = "hh:mm:ss" if dtype == pl.Time else "yyyy-mm-dd" + " hh:mm:ss" * (dtype == pl.Datetime)
        style = book.add_format({"num_format": shown})
        return lambda i, j, cell: (  # Excel's calendar starts in 1900, and is wrong until that March.
            sheet.write_datetime(i, j, cell, style)
            if isinstance(cell, dt.time) or (cell.year, cell.month) > (1900, 2)
            else text(i, j, str(cell))
        )
    is_exact = (lambda cell: abs(cell) < 1e15) if dtype.is_integer() else isfinite
    return lambda i, j, cell: sheet.write_number(i, j, cell) if is_exact(cell) else text(i, j, str(cell))
