"""One column's cells as labels or numbers."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import polars as pl

from minrisk.app.files import dates, numbers
from minrisk.app.files.table import Table, in_days, is_flat
from minrisk.errors import InputError
from minrisk.runtime.threads import parallel_map

# "none" and "-" are missing among numbers, but may be real answers among labels. "Na" and "Nan" are names.
MISSING = [
    *("", "NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "(null)", "?", "\\N"),
]
_NO_NUMBER = [
    *{text.lower() for text in MISSING},
    *("none", "nil", "missing", "#nv", "#n/d", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
]
CODE = r"^0\d+$"  # Such as 007.
_SAMPLE = 5000
_EDGE = r"[\s\x00\u200b\ufeff]+"
_ACCOUNTING_ZERO = r"^ +-   $"  # Excel pads it so, to line up with the digits of other cells.


class Parsed(NamedTuple):
    """`values` is null where a cell is missing or a stray: something else than the column should hold."""

    values: pl.Series
    strays: pl.Series

    @classmethod
    def clean(cls, values: pl.Series) -> "Parsed":
        return cls(values, pl.Series([False]).new_from_index(0, len(values)))


class Cells:
    """The slow work on text is done once per distinct cell, and spread over the rows.

    usual_mark: the decimal mark to take if nothing in the table settles it.
    """

    def __init__(self, table: Table, name: str, usual_mark: str | None = None) -> None:
        self.table, self.name, self.usual_mark = table, name, usual_mark
        self.raw = in_days(table.frame[name])
        self._coding: tuple[pl.Series, pl.Series] | None = None
        dtype = self.raw.dtype
        if not is_flat(dtype):
            raise InputError(f"Column {name!r} holds {dtype}, not numbers or labels; --ignore it.")
        self.is_dated, self.is_numeric = dtype in (pl.Date, pl.Datetime), dtype.is_numeric()
        if not (self.is_numeric or self.is_dated):
            self.raw = self.raw.cast(pl.String)

    @classmethod
    def of_each(cls, table: Table, names: Iterable[str]) -> dict[str, "Cells"]:
        """Several columns, with the passes over those that hold labels or dates done side by side."""
        columns = {name: cls(table, name) for name in names}
        if table.frame.height > 10 * _SAMPLE:
            parallel_map(cls._coded, [cells for cells in columns.values() if cells._starts_with_text])
        return columns

    @property
    def _starts_with_text(self) -> bool:
        if self.is_numeric or self.is_dated:
            return False
        first = self.text.head(20)
        return not (first.str.contains(r"^[+-]?[\d.,]*(?:[eE].*)?$") | first.is_in(MISSING)).all()

    def cite(self, rows: pl.Series) -> str:
        """The first of some cells, and its place."""
        row = rows.arg_true()[0]
        return f"{str(self.text[row])[:60]!r} in {self.table.place(row)}"

    @cached_property
    def text(self) -> pl.Series:
        return (self.raw if self.table.reread is None else self.table.written(self.name)).cast(pl.String)

    def _coded(self) -> tuple[pl.Series, pl.Series]:
        # Not a cached_property, whose lock in Python 3.11 would make the columns take turns.
        self._coding = self._coding or _distinct_and_codes(self.text)
        return self._coding

    @property
    def _distinct(self) -> pl.Series:
        return self._coded()[0]

    @cached_property
    def spellings(self) -> pl.Series:
        """A tidy label for each distinct cell; null if it means missing."""
        text = self._distinct.str.replace(r'^\s+"(.*)"\s*$', "$1").str.replace_all(f"^{_EDGE}|{_EDGE}$", "")
        text = text.str.replace(r'^="([^"]*)"$', "$1").str.normalize("NFC")  # ="007" keeps zeros from Excel.
        return text.set(text.is_in(MISSING), None)

    def spread(self, by_spelling: pl.Series) -> pl.Series:
        """From a value for each of `spellings` to one for each row."""
        return by_spelling.gather(self._coded()[1]).alias(self.name)

    def count(self, by_spelling: pl.Series) -> int:
        """The number of rows whose spelling is marked."""
        if by_spelling.all() and not by_spelling.has_nulls() and self.table.digest is None:
            return self.text.count()
        return self.count_rows(self.spread(by_spelling))

    def count_rows(self, marked: pl.Series) -> int:
        digest = self.table.digest
        return int((marked if digest is None else digest.repeats.filter(marked)).sum())

    def frequencies(self) -> dict[str, int]:
        """The number of rows with each label."""
        rows = pl.len() if self.table.digest is None else pl.col("repeats").sum()
        frame = pl.DataFrame(
            {"label": self.labels(), "repeats": self.table.digest and self.table.digest.repeats}
        )
        return dict(frame.group_by("label").agg(rows).rows())

    def labels(self, rename: Callable[[str, str | None], str | None] | None = None) -> pl.Series:
        """`rename(cell, tidy)` may choose another label for each distinct cell."""
        spellings = self.spellings
        if rename is not None:
            spellings = pl.Series(list(map(rename, self._distinct, spellings)), dtype=pl.String)
        return self.spread(spellings.cast(pl.Enum(spellings.drop_nulls().unique().sort())))

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark: by the column's own evidence, then the file's. None if neither settles it."""
        layout = self.table.layout
        if self.is_numeric:
            return layout.decimal
        named = layout.dialect.decimal
        has_no_commas = layout.separator == "," and not self.table.has_quotes
        if has_no_commas and named is None and self.usual_mark != "," and not self.is_money:
            return "."
        if voted := numbers.voted_mark(self.text.head(200)) or numbers.voted_mark(self._marked):
            return voted
        if layout.separator == "," and named is None and layout.decimal == ",":
            return self.usual_mark  # Here "1,2" in another column may as well be a list of answers.
        return layout.decimal or self.usual_mark

    @cached_property
    def is_money(self) -> bool:
        """By its first cells. Prices seldom have three decimals, so in any file € 2.500 is in doubt."""
        return self.raw.dtype == pl.String and numbers.has_money(self.raw.drop_nulls().head(200))

    @cached_property
    def _marked(self) -> pl.Series:
        return self.text.filter(self.text.str.contains_any([".", ","])).unique()

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        """The quick way, if every cell is a number without frills or is missing."""
        if self.is_numeric:
            return _without_nan(self.raw.cast(pl.Float64))
        if self.is_dated or self._starts_with_text:
            return None
        values = numbers.parse_plain(self.text, self.mark or ".")
        if values.null_count() > self.text.null_count():
            others = self.text.filter(values.is_null())
            if not others.is_in(MISSING).all():
                return None
        return _without_nan(values)

    @cached_property
    def _amounts(self) -> pl.DataFrame:
        """For each of `spellings`, its digits, unit and value."""
        amounts = numbers.split_amounts(
            self.spellings.set(self._distinct.str.contains(_ACCOUNTING_ZERO), "0")
        )
        is_marked = amounts["digits"].str.contains(r"[.,]\d").any()  # Labels need no search for a mark.
        values = numbers.parse_amounts(amounts, (is_marked and self.mark) or ".")
        return amounts.with_columns(value=values, unit=pl.when(values.is_not_null()).then("unit"))

    @cached_property
    def unit(self) -> str | None:
        """The sign or word that the numbers carry. Only money may go without its sign in some cells."""
        if self.is_dated or self.plain_numbers is not None:
            return None
        values, units = self._amounts["value"], self._amounts["unit"]
        if not units.count():
            return None
        commonest = self.spread(units).drop_nulls().mode().sort()[0]
        if numbers.is_money(commonest):
            return commonest
        return (
            commonest
            if self.count(units.is_null() & (values != 0)) < self.count(units.is_not_null())
            else None
        )

    @cached_property
    def number_spellings(self) -> Parsed:
        """`spellings` as numbers. One in another unit than the column's is a stray."""
        value, unit = self._amounts["value"], self._amounts["unit"]
        fits = unit.eq_missing(self.unit) | (unit.is_null() & ((value == 0) | numbers.is_money(self.unit)))
        return self.parsed(value.set(~fits.fill_null(False), None))

    def numbers(self) -> Parsed:
        if not (self.is_numeric or self.is_dated) and self.mark is None and len(self._marked):
            digits = numbers.split_amounts(self._marked)["digits"]
            marks = ",." if self.is_money else self.table.layout.doubtful_marks
            unsure = self._marked.filter(numbers.doubtful(digits, marks))
            if len(unsure):
                option = self.table.layout.dialect.option("decimal")
                raise InputError(
                    f"Column {self.name!r} of {self.table.source} has "
                    f"{self.cite(self.text.is_in(unsure.implode()))}, whose mark may be for decimals or for "
                    f"thousands. Name the decimal mark: {option} . or {option} ,"
                )
        if not self.is_dated and not (self.is_numeric and self.table.layout.separator is None):
            self.table.marks[self.name] = self.mark or "."
        if self.plain_numbers is not None:
            return Parsed.clean(self.plain_numbers)
        return self.spread_parsed(self.number_spellings)

    @cached_property
    def has_leading_zeros(self) -> bool:
        if self.is_numeric or self.is_dated:
            return False
        text = self.text if self.plain_numbers is not None else self.spellings
        zero_then_digit = text.is_between(pl.lit("00"), pl.lit("0:"))  # Quicker than a pattern on every row.
        return text.filter(zero_then_digit).str.contains(CODE).any()

    @cached_property
    def date_text(self) -> pl.Series:
        return dates.in_digits(self.spellings)

    def parsed(self, values: pl.Series) -> Parsed:
        """`values` are those of `spellings`. One without a value is a stray, unless it means missing."""
        strays = values.is_null() & ~self.spellings.str.to_lowercase().is_in(_NO_NUMBER).fill_null(True)
        return Parsed(values.fill_nan(None) if values.dtype.is_float() else values, strays)

    def spread_parsed(self, parsed: Parsed) -> Parsed:
        if not parsed.strays.any():
            return Parsed.clean(self.spread(parsed.values))
        return Parsed(self.spread(parsed.values), self.spread(parsed.strays).fill_null(False))


def _distinct_and_codes(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct cells, and each row's position among them."""
    if len(text) > 10 * _SAMPLE:
        counts = text.gather_every(len(text) // _SAMPLE).drop_nulls().alias("cell").value_counts()
        if (counts["count"] > 1).all():  # Then the sample may well have them all, which saves a pass.
            codes = text.cast(pl.Enum(counts["cell"]), strict=False).to_physical()
            if codes.null_count() == text.null_count():
                return counts["cell"], codes
    distinct = text.unique().drop_nulls()
    return distinct, text.cast(pl.Enum(distinct)).to_physical()


def _without_nan(values: pl.Series) -> pl.Series:
    total = values.sum()
    return values if total == total else values.fill_nan(None)
