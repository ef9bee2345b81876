"""Reading a whole file as a table. Its content, not its name, says what kind it is."""

import mmap
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from minrisk.app.files.cutting import OnDisk
from minrisk.app.files.delimited import read_whole
from minrisk.app.files.layout import Content, find_layout
from minrisk.app.files.margins import without_footer
from minrisk.app.files.packing import packing_of, unpack
from minrisk.app.files.parquet import parquet_layout, read_parquet_rows
from minrisk.app.files.table import Table, no_rows
from minrisk.app.files.workbook_checks import check_workbook, is_zipped_workbook
from minrisk.app.options import Dialect
from minrisk.errors import InputError

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_MAPPED_FROM = 1 << 22


def read_table(path: Path, dialect: Dialect, as_text: bool = False, expected: Collection[str] = ()) -> Table:
    """as_text: keep a text table's numbers as they are written, so that they can be written back.

    expected: names of columns. If only one of a workbook's sheets has any of them, that is the table.
    """
    with open(path, "rb") as stream:
        is_large = path.is_file() and path.stat().st_size >= _MAPPED_FROM
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if is_large else stream.read()
    table = _read(str(path), content, path.absolute() if is_large else None, dialect, as_text, expected)
    if table.frame.is_empty():
        raise no_rows(path)
    return table


def _read(
    source: str,
    content: Content,
    path: Path | None,
    dialect: Dialect,
    as_text: bool,
    expected: Collection[str],
) -> Table:
    """`path` has `content`, if it is given."""
    kind = kind_of(source, content)
    sheet_is_unused = dialect.sheet is not None and kind != ".zip"
    if kind.startswith("."):
        content, path = unpack(source, content[:], kind, dialect.sheet), None
        if (kind := kind_of(source, content)).startswith(".") or content[257:262] == b"ustar":
            raise InputError(f"{source} holds another archive. Unpack it first.")
    if kind == "workbook":
        from minrisk.app.files.workbooks import read_sheet

        if content[:4] != _OLD_WORKBOOK:
            check_workbook(source, content[:])
        return without_footer(read_sheet(source, content[:], dialect, expected))
    if sheet_is_unused:
        raise InputError(f"{dialect.option('sheet')} is for workbooks, and {source} is none.")
    if kind == "parquet":
        file = path or content[:]
        return read_parquet_rows(parquet_layout(source, file, dialect), file)
    return without_footer(read_whole(find_layout(source, content, dialect), content, path, as_text))


def kind_of(source: str, content: Any) -> str:
    """One of "parquet", "workbook", "text", or the ending of a kind of compressed file."""
    head = content[:16]
    if re.match(rb"PAR1(?![\w,;|\t])", head):  # Not a column of that name.
        return "parquet"
    packing = packing_of(head)
    if head.startswith(_OLD_WORKBOOK) or (
        packing == ".zip" and is_zipped_workbook(source, _as_file(content))
    ):
        return "workbook"
    return packing or "text"


def _as_file(content: Any) -> Path | bytes:
    return content.path if isinstance(content, OnDisk) else content[:]
