"""One column's cells as labels, numbers or dates."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from minrisk.app.files import numbers
from minrisk.app.files.tables import Table
from minrisk.errors import InputError

# "none" and "-" are missing among numbers, but may be real answers among labels.
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "?", "\\N"]
_NO_NUMBER = [
    *{text.lower() for text in MISSING},
    "none",
    "nil",
    "n.a.",
    "missing",
    ".",
    "-",
    "--",
    "\N{EN DASH}",
]
_DATE_LIKE = (
    r"^(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2}))(?:[ T]\d{1,2}:\d\d.*)?$"
)
_DAY_ORDERS = {"ymd": "%Y-%m-%d", "dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M:%S %p", " %I:%M %p"]


class Parsed(NamedTuple):
    """`values` is null where a cell is missing or a stray: something else than the column should hold."""

    values: pl.Series
    strays: pl.Series


class Cells:
    """The slow work on text is done once per distinct cell, and spread over the rows."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self.raw = table.frame[name]
        if self.raw.dtype.is_nested() or self.raw.dtype in (pl.Binary, pl.Object):
            raise InputError(f"Column {name!r} holds {self.raw.dtype}, not numbers or labels; --ignore it.")
        if self.raw.dtype == pl.Duration:
            self.raw = self.raw.dt.total_microseconds() / 86_400e6
        self.is_dated = self.raw.dtype in (pl.Date, pl.Datetime)
        if not (self.raw.dtype.is_numeric() or self.is_dated):
            self.raw = self.raw.cast(pl.String)

    def cite(self, rows: pl.Series) -> str:
        """The first of some cells, and its place."""
        row = rows.arg_true()[0]
        return f"{str(self.raw[row])[:60]!r} in {self.table.place(row)}"

    @cached_property
    def _text(self) -> pl.Series:
        return self.raw.cast(pl.String)

    @cached_property
    def _distinct(self) -> pl.Series:
        return self._text.drop_nulls().unique()

    @cached_property
    def _codes(self) -> pl.Series:
        return self._text.cast(pl.Enum(self._distinct)).to_physical()

    @cached_property
    def spellings(self) -> pl.Series:
        """A tidy label for each distinct cell; null if it means missing."""
        text = self._distinct.str.replace(r'^\s+"(.*)"\s*$', "$1").str.replace_all(
            r"^[\s\x00]+|[\s\x00]+$", ""
        )
        text = text.str.normalize("NFC")
        labels = text.set(text.is_in(MISSING), None)
        present = labels.drop_nulls()
        if present.n_unique() > 2 and present.str.to_lowercase().is_in(["true", "false"]).all():
            return labels.str.to_lowercase()
        return labels

    def spread(self, by_spelling: pl.Series) -> pl.Series:
        """From a value for each of `spellings` to one for each row."""
        return by_spelling.gather(self._codes).alias(self.name)

    def labels(self, rename: Callable[[str, str | None], str | None] | None = None) -> pl.Series:
        """`rename(cell, tidy)` may choose another label for each distinct cell."""
        spellings = self.spellings
        if rename is not None:
            spellings = pl.Series(list(map(rename, self._distinct, spellings)), dtype=pl.String)
        return self.spread(spellings.cast(pl.Enum(spellings.drop_nulls().unique().sort())))

    @cached_property
    def _mark(self) -> str | None:
        """The column's own evidence comes first, then the file's. None if neither settles it."""
        table = self.table
        if table.separator == "," and not table.has_quotes and table.decimal is None:
            return "."
        if voted := numbers.voted_mark(self._text.head(1000)) or numbers.voted_mark(self._text):
            return voted
        if table.separator == "," and table.decimal is None and table.decimal_mark == ",":
            return None  # Here "1,2" in another column may as well be a list of answers.
        return table.decimal_mark

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        """The quick way, if every cell is a number without frills or is missing."""
        if self.raw.dtype.is_numeric():
            return self.raw.cast(pl.Float64).fill_nan(None)
        first = self._text.head(20)
        if self.is_dated or not (first.str.contains(r"^[\d.,+-]") | first.is_in(MISSING)).all():
            return None
        values = numbers.parse_plain(self._text, self._mark or ".")
        if values.null_count() > self._text.null_count():
            others = self._text.filter(values.is_null())
            if not others.is_in(MISSING).all():
                return None
        return values.fill_nan(None)

    @cached_property
    def number_spellings(self) -> Parsed:
        """`spellings` as numbers."""
        return self._parsed(numbers.parse_any(self.spellings, self._mark or "."))

    def numbers(self) -> Parsed:
        if self.raw.dtype == pl.String and self._mark is None:
            # Semicolons and decimal commas come from where a point may mark thousands.
            continental = self.table.separator == ";" or self.table.decimal_mark == ","
            unsure = numbers.doubtful(self._text, ",." if continental else ",")
            if unsure.any():
                raise InputError(
                    f"Column {self.name!r} of {self.table.source} has {self.cite(unsure)}, whose mark may be "
                    "for decimals or for thousands. Name the decimal mark: --decimal . or --decimal ,"
                )
        if self.plain_numbers is not None:
            return self._without_strays(self.plain_numbers)
        return self._spread_both(self.number_spellings)

    @cached_property
    def has_leading_zeros(self) -> bool:
        if self.raw.dtype != pl.String:
            return False
        text = self._text if self.plain_numbers is not None else self.spellings
        zero_then_digit = text.is_between(pl.lit("00"), pl.lit("0:"))  # Quicker than a pattern on every row.
        return text.filter(zero_then_digit).str.contains(r"^0\d+$").any()

    def looks_dated(self) -> bool:
        share: Any = self.is_dated or self._date_text.str.contains(_DATE_LIKE).mean()
        return (share or 0) > 0.5

    def day_order(self, earlier: str | None = None) -> str:
        """Whether years, days or months come first. `earlier` is what `fit` found, and settles a tie."""
        if self.is_dated:
            return "ymd"
        read = {order: self._dates(order) for order in _DAY_ORDERS}
        most = max(dates.count() for dates in read.values())
        best = [order for order, dates in read.items() if dates.count() == most]
        if earlier in best:
            return earlier
        if most and len(best) > 1 and not read[best[0]].equals(read[best[1]]):
            example = self.cite(self.spread(read[best[0]].ne_missing(read[best[1]])))
            raise InputError(
                f"Column {self.name!r} has {example}, which may have the day or the month first. "
                "Write dates as 2024-01-31."
            )
        return best[0]

    def dates(self, order: str) -> Parsed:
        if self.is_dated:
            return self._without_strays(self.raw)
        return self._spread_both(self._parsed(self._dates(order)))

    @cached_property
    def _date_text(self) -> pl.Series:
        """`spellings`, with dates such as 5 Jan 2024 and January 5, 2024 in digits."""
        text = self.spellings.str.replace(r"^([A-Za-z]{3,9})\.? (\d\d?),? (\d{4})$", "$2 $1 $3")
        named = text.str.replace_all(r"[-/., ]+", " ").str.to_date("%d %B %Y", strict=False)
        return named.cast(pl.String).fill_null(self.spellings)

    def _dates(self, order: str) -> pl.Series:
        text = self._date_text.str.replace(r"^(\d+)[/.](\d+)[/.]", "${1}-${2}-").str.replace(
            r"(\d)T", "${1} "
        )
        # A year of two digits would be read as one of the first century.
        has_year = text.str.contains(r"^\d{4}-" if order == "ymd" else r"^\d\d?-\d\d?-\d{4}")
        text = text.set(~has_year.fill_null(False), None)
        dates = pl.Series([None] * len(text), dtype=pl.Datetime("us"))
        for time in _TIMES:
            if dates.count() < text.count():
                read = text.str.to_datetime(_DAY_ORDERS[order] + time, time_unit="us", strict=False)
                dates = dates.fill_null(read.dt.replace_time_zone(None))
        return dates if order == "ymd" else dates.fill_null(self._dates("ymd"))

    def _parsed(self, values: pl.Series) -> Parsed:
        strays = values.is_null() & ~self.spellings.str.to_lowercase().is_in(_NO_NUMBER).fill_null(True)
        return Parsed(values.fill_nan(None) if values.dtype.is_float() else values, strays)

    def _spread_both(self, parsed: Parsed) -> Parsed:
        return Parsed(self.spread(parsed.values), self.spread(parsed.strays).fill_null(False))

    def _without_strays(self, values: pl.Series) -> Parsed:
        return Parsed(values, pl.repeat(False, len(values), eager=True))
