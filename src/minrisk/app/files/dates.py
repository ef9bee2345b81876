"""Dates as people write them."""

import polars as pl

LIKE_A_DATE = (
    r"^(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2}))(?:,?[ T]+\d{1,2}:\d\d.*)?$"
)
SHORT_YEAR = r"^\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(?:$|[ T,])"
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p"]
_SERIAL_OF_1970 = 25_569
_NAMED = r"^(\d\d?)(?:st|nd|rd|th)?[-/., ]*([A-Za-z]{3,9})[-/., ]*(\d{4}|\d\d)\b(.*)$"


def _with_century(year: pl.Expr) -> pl.Expr:
    """As Excel does it: 00 to 29 are this century's."""
    century = pl.when(year.str.len_chars() != 2).then(pl.lit("")).when(year < "30").then(pl.lit("20"))
    return century.otherwise(pl.lit("19")) + year


def in_digits(text: pl.Series) -> pl.Series:
    """Dates such as 5 Jan 2024, 5-Jan-24 and January 5, 2024 become 2024-01-05. Other text stays."""
    text = text.str.replace(r"^(\d{1,4})\. ?(\d\d?)\. ?(\d{4}|\d\d)\.?( |$)", "$1.$2.$3$4")  # 5. 1. 2024
    if not text.str.contains(r"[A-Za-z]{3}\W*\d+(?:$|\W)").any():
        return text
    turned = text.str.replace(r"^(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )", "").str.replace(
        r"^([A-Za-z]{3,9})\.?[-/ ](\d\d?)(?:st|nd|rd|th)?,?[-/ ](\d{4})", "$2 $1 $3"
    )
    day, month, year, time = (pl.col(str(k)) for k in range(1, 5))
    spaced = pl.concat_str(day, month.str.replace("(?i)^sept$", "Sep"), _with_century(year), separator=" ")
    time = time.str.replace("^:", " ")  # SAS writes 05JAN2024:06:30:00.
    digits = spaced.str.to_date("%d %B %Y", strict=False).cast(pl.String) + time
    return turned.str.extract_groups(_NAMED).struct.unnest().select(digits).to_series().fill_null(text)


def parse(text: pl.Series, order: str) -> pl.Series:
    """`text` is `in_digits`. A year of four digits that comes first settles a cell's own order."""
    parts = text.str.extract_groups(
        r"^(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:,?[ T]+(\d.*))?$"
    ).struct.unnest()
    first, second, third, time = (pl.col(str(k)) for k in range(1, 5))
    positions = {"ymd": (first, second, third), "dmy": (third, second, first), "mdy": (third, first, second)}

    def in_order(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        date = pl.concat_str(_with_century(year), month, day, separator="-")
        return pl.when(year.str.len_chars().is_in([2, 4])).then(date)

    date = pl.when(first.str.len_chars() == 4).then(in_order(*positions["ymd"]))
    time = (" " + time.str.replace(" ?UTC$", "Z")).fill_null("")
    text = parts.select(date.otherwise(in_order(*positions[order])) + time).to_series()
    dates = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for time_format in _TIMES:
        if dates.count() < text.count():
            read = text.str.to_datetime("%Y-%m-%d" + time_format, time_unit="us", strict=False)
            dates = dates.fill_null(read.dt.replace_time_zone(None))
    return dates


def from_eight_digits(values: pl.Series) -> pl.Series:
    """Numbers such as 20240131 as dates. Others become null."""
    whole = values.set(((values != values.round()) | ~values.is_between(19e6, 22e6)).fill_null(True), None)
    return whole.cast(pl.Int64).cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)


def from_serial_numbers(values: pl.Series) -> pl.Series:
    """Excel's day numbers as dates. Those below 30,000 may count from 1970 instead, and become null."""
    days = values.set(~values.is_between(30_000, 80_000).fill_null(False), None) - _SERIAL_OF_1970
    return ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
