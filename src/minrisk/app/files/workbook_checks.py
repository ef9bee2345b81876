"""What calamine would not tell of a workbook: a size that exhausts memory, or formulas without results."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from minrisk import limits
from minrisk.app.files.packing import check_unpacked, naming_damage, open_member
from minrisk.errors import InputError

_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")
# Only cells with content count. Those that are only formatted close at once.
_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_FAR_CELL = re.compile(rb' r="([A-Z]{2,})\d+"[^>]*(?<!/)>')
_FORMULA = re.compile(rb'<c r="(\w+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*))?')


def is_zipped_workbook(source: str, file: Path | bytes) -> bool:
    with (
        naming_damage(source),
        zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(file)) as archive,
    ):
        return not set(_PARTS).isdisjoint(archive.namelist())


def check_workbook(source: str, data: bytes) -> None:
    with naming_damage(source), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{source} is an .xlsb or .ods workbook. Save it as .xlsx or CSV.")
        check_unpacked(source, sum(member.file_size for member in archive.infolist()), len(data))
        is_stale = False
        for member in sorted(archive.infolist(), key=lambda member: member.filename != "xl/workbook.xml"):
            with open_member(source, archive, member, len(data)) as stream:
                if member.filename == "xl/workbook.xml":
                    is_stale = b'fullCalcOnLoad="1"' in stream.read()
                elif re.search(r"worksheets/[^/]*xml$", member.filename):
                    _check_sheet(source, stream, is_stale)
                else:
                    while stream.read(1 << 22):  # The checksum shows that the stated size was true.
                        pass


def _whole_cells(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := stream.read(1 << 22):
        cells, end, tail = block.rpartition(b"c>")
        yield rest + cells + end
        rest = tail if end else b""


def _check_sheet(source: str, stream: IO[bytes], is_stale: bool) -> None:
    """A sheet is read as a full rectangle, so one stray value far from the table can take gigabytes."""
    n_rows, n_columns, first_formula, results = 0, 26, None, set()
    for block in _whole_cells(stream):
        for letters in set(_FAR_CELL.findall(block)):
            n_columns = max(n_columns, sum(26**k * (code - 64) for k, code in enumerate(letters[::-1])))
        n_rows = max([n_rows, *(int(row) for _, row in _CELL.findall(block, max(block.rfind(b' r="'), 0)))])
        limits.check_limit(
            f"A sheet of {source}",
            n_rows * n_columns,
            "cells up to its last row and column",
            limits.MOST_SHEET_CELLS,
            "Clear any values far from the table, or save the table as CSV.",
        )
        for cell, attributes, result in _FORMULA.findall(block) if b"<f" in block else ():
            first_formula = first_formula or cell.decode()
            # Programs that write formulas leave no result, or 0 and a request to work them out.
            results.add(result != b"0" or not is_stale if result else b't="str"' in attributes)
    if results == {False}:
        raise InputError(
            f"The formulas of {source}, as in cell {first_formula}, were saved without their results. "
            "Open it in a spreadsheet, and save it again."
        )
