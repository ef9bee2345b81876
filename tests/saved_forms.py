"""The ways in which people save a table. Each takes rows of clean cells, and gives a file's bytes."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zipfile
from decimal import Decimal

import polars as pl
import xlsxwriter

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

AMOUNT, DATE = r"-?\d+\.\d+", r"\d{4}-\d\d-\d\d"


def text(rows, separator=",", end="\n", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return stream.getvalue()


def respelt(rows, pattern, spell):
    return [rows[0], *([spell(c) if re.fullmatch(pattern, c) else c for c in row] for row in rows[1:])]


def amounts(spell, separator=","):
    return lambda rows: text(respelt(rows, AMOUNT, lambda cell: spell(Decimal(cell))), separator)


def dates(form):
    return lambda rows: text(respelt(rows, DATE, lambda cell: dt.date.fromisoformat(cell).strftime(form)))


def continental(number, thousands=""):
    return f"{number:,}".translate({ord(","): thousands, ord("."): ","})


def totals(rows, label):
    """The first column of every table here holds labels."""
    sums = [sum(Decimal(c) for c in cells if re.fullmatch(AMOUNT, c)) for cells in zip(*rows[1:])]
    return [label, *(str(total or "") for total in sums[1:])]


def padded(cells, rows):
    return [*cells, *[""] * (len(rows[0]) - len(cells))]


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def typed(cell):
    if re.fullmatch(rf"{AMOUNT}|[1-9]\d*", cell):
        return float(cell)
    if re.fullmatch(DATE, cell):
        return dt.date.fromisoformat(cell)
    return {"true": True, "false": False, "": None}.get(cell, cell)


def workbook(fill):
    """`fill(book, sheet)` writes the cells."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as book:
        fill(book, book.add_worksheet("Data"))
    return stream.getvalue()


def sheet_of(rows, convert=typed, dressed=False):
    def fill(book, sheet):
        top, left = (3, 1) if dressed else (0, 0)
        money = book.add_format({"num_format": "$#,##0"}) if dressed else None
        for i, row in enumerate([*rows, totals(rows, "Total")] if dressed else rows):
            for j, cell in enumerate(map(convert, row)):
                if dressed and isinstance(cell, float):
                    sheet.write_formula(top + i, left + j, f"={cell}+0", money, cell)
                else:
                    sheet.write(top + i, left + j, cell)
        if dressed:
            sheet.merge_range(1, left, 1, len(rows[0]), "Quarterly figures")
            sheet.write(top + len(rows) + 2, left, "Figures are provisional")
            book.add_worksheet("Sheet2")

    return workbook(fill)


def parquet(rows):
    stream = io.BytesIO()
    pl.DataFrame({name: list(map(typed, cells)) for name, *cells in zip(*rows)}).write_parquet(stream)
    return stream.getvalue()


def late(rows, change):
    """Change only the last row, so that the clean spellings stay the commonest."""
    return text([*rows[:-1], [change(cell) for cell in rows[-1]]])


FORMS = {
    **{
        encoding: lambda rows, encoding=encoding: text(rows).encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
    },
    "big-endian with a mark": lambda rows: ("\ufeff" + text(rows)).encode("utf-16-be"),
    "Excel's Unicode text": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "decomposed accents": lambda rows: unicodedata.normalize("NFD", text(rows)),
    "gz": lambda rows: gzip.compress(text(rows).encode()),
    "bz2": lambda rows: bz2.compress(text(rows).encode()),
    "xz": lambda rows: lzma.compress(text(rows).encode(), preset=0),
    "zstd": lambda rows: zstd.compress(text(rows).encode("utf-16")),
    "zip": lambda rows: zipped({"a/t.csv": text(rows), "__MACOSX/a/._t.csv": "x", "README.md": "x"}),
    "parquet": parquet,
    "workbook": sheet_of,
    "workbook of text": lambda rows: sheet_of(rows, str),
    "workbook with some amounts as text": lambda rows: sheet_of(
        rows, lambda c: continental(Decimal(c), ".") if re.fullmatch(r"-?\d+\.\d*[15]", c) else typed(c)
    ),
    "workbook with a title, formulas and totals": lambda rows: sheet_of(rows, dressed=True),
    "zipped workbook": lambda rows: zipped({"t.xlsx": sheet_of(rows)}),
    "tabs": lambda rows: text(rows, "\t"),
    "bars": lambda rows: text(rows, "|"),
    "semicolons": lambda rows: text(rows, ";"),
    "declared separator": lambda rows: "sep=;\r\n" + text(rows, ";"),
    "all in quotes": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "spaces before quotes": lambda rows: text(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces around cells": lambda rows: text(rows).replace(",", " , "),
    "crlf": lambda rows: text(rows, end="\r\n"),
    "cr": lambda rows: text(rows, end="\r"),
    "mixed line ends": lambda rows: text(rows[:2]) + text(rows[2:3], end="\r") + text(rows[3:], end="\r\n"),
    "no last line end": lambda rows: text(rows).rstrip("\n"),
    "decimal commas": amounts(continental, ";"),
    "decimal commas in quotes": amounts(continental),
    "thousands commas": amounts("{:,}".format),
    "thousands points": amounts(lambda x: continental(x, "."), ";"),
    "thousands spaces": amounts(lambda x: continental(x, "\N{NARROW NO-BREAK SPACE}"), ";"),
    "thousands apostrophes": amounts(lambda x: f"{x:,}".replace(",", "'"), ";"),
    "dollars": amounts(lambda x: f"{'-' * (x < 0)}${abs(x):,}"),
    "euros": amounts(lambda x: f"{continental(x, '.')}\N{NO-BREAK SPACE}€", ";"),
    "currency codes": amounts("CHF {}".format),
    "accountants' brackets": amounts(lambda x: f" £({-x:,})" if x < 0 else f" £{x:,} "),
    "Excel's accounting format": amounts(
        lambda x: f" $({-x:,})" if x < 0 else f" ${x:,} " if x else " $-   "
    ),
    "trailing minus": amounts(lambda x: f"{abs(x)}{'-' * (x < 0)}"),
    "typographic minus": amounts(lambda x: str(x).replace("-", "\N{MINUS SIGN}")),
    "percent": amounts(lambda x: f"{x * 100}%"),
    "exponents": amounts("{:E}".format),
    "title": lambda rows: "Loans, by month\n\n" + text(rows),
    "padded title": lambda rows: text([padded(["Loans"], rows), padded([], rows), *rows], ";"),
    "export details": lambda rows: 'Made by,A 5" tool\nDate,2024-01-31\n\n' + text(rows),
    "names of groups": lambda rows: text([padded(["Who", "", "What"], rows), *rows]),
    "code fence": lambda rows: f"```csv\n{text(rows)}```\n",
    "blank lines": lambda rows: "\n" + text(rows, end="\n\n") + "  \n",
    "empty rows": lambda rows: text([*rows[:2], padded([], rows), *rows[2:], *[padded([], rows)] * 40]),
    "empty columns": lambda rows: text(["", row[0], "", *row[1:], ""] for row in rows),
    "totals": lambda rows: text([*rows, totals(rows, "Total")]),
    "totals after a gap": lambda rows: text([*rows, [], totals(rows, "GRAND TOTAL:")]),
    "a note below": lambda rows: text(rows) + "\nSource: the ledger\nAll rights reserved\n",
    "names in capitals": lambda rows: text([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "a label in capitals": lambda rows: late(rows, str.upper),
    "spaces around a label": lambda rows: late(rows, "\N{NO-BREAK SPACE}{} ".format),
    "saved row index": lambda rows: text([i - 1 if i else "", *row] for i, row in enumerate(rows)),
    "index saved twice": lambda rows: text([i or "Unnamed: 0", *row] for i, row in enumerate(rows)),
}

# Of cells that only the tables have.
TABLE_FORMS = {
    **{
        f"missing as {gap}": lambda rows, gap=gap: text(respelt(rows, "", lambda _: gap))
        for gap in ("NA", "n/a", "#N/A", "NULL", "NaN", "?", " ")
    },
    **{
        f"dates as {form}": dates(form) for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d")
    },
    **{f"dates as {form}": dates(form) for form in ("%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z")},
    "Booleans in capitals": lambda rows: text(respelt(rows, "true|false", str.upper)),
    "yes and no": lambda rows: text(respelt(rows, "true|false", {"true": "Yes", "false": "No"}.get)),
    "ones and zeros": lambda rows: text(respelt(rows, "true|false", {"true": "1", "false": "0"}.get)),
    "whole numbers with a point": lambda rows: text(respelt(rows, r"[1-9]\d", "{}.0".format)),
    "a row of dashes": lambda rows: text([rows[0], padded("---", rows), *rows[1:]]),
    "totals without a label": lambda rows: text([*rows, totals(rows, "")]),
    "totals in another language": lambda rows: text([*rows, totals(rows, "Yhteensä")]),
    "subtotals": lambda rows: text(
        [*rows[:9], totals(rows[:9], "Köln Total"), *rows[9:], totals(rows, "Grand Total")]
    ),
}
