"""Numbers as people write them: with either decimal mark, thousands marks, and signs of money or percent."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

_OTHER = {".": ",", ",": "."}
_GAP = r"\s'’"  # noqa: RUF001 - Swiss thousands marks.
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|kr|Kr|zł|Kč|Ft|Fr|Rs"
_CURRENCY = rf"[A-Z]{{0,2}}[\p{{Sc}}--¢]|(?:{_CODES})\.?"
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_AMOUNT = (
    rf"^(?<open>\()?(?<sign>[+-])? ?(?<before>{_CURRENCY})? ?(?<late_open>\()?(?<late_sign>[+-])?"
    rf"(?<digits>[.,]?\d(?:[\d.,{_GAP}]*\d)?(?:[eE][+-]?\d+)?)(?<early_close>[)-])? ?"
    rf"(?<after>%|{_CURRENCY}|[\p{{L}}°][\p{{L}}/]{{0,7}}[23]?)?(?<close>[)-])?$"
)
_COMMON_GAPS = ("NA", "N/A", "n/a", "NULL", "null", "#N/A", "?", "\\N", "None", ".", "-")


def _pattern(mark: str) -> str:
    gap = f"[{_OTHER[mark]}{_GAP}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # The last is Indian.
    return rf"^[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


def is_money(unit: str | None) -> bool:
    return unit is not None and bool(pl.Series([unit]).str.contains(f"^(?:{_CURRENCY})$")[0])


def has_money(text: pl.Series) -> bool:
    return text.str.contains(rf"(?:{_CURRENCY})\s?[(+-]?\d|\d\s?(?:{_CURRENCY})").any()


def split_amounts(text: pl.Series) -> pl.DataFrame:
    """Each cell's `digits`, with their sign, and its `unit`. A cell that is no amount stays as it is."""
    text = text.str.normalize("NFKC").str.strip_chars().str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-")
    if text.str.contains(r"-\D*$").any():  # Dashes for zeros: accountants' $ -, and 12,- for 12,00.
        text = text.str.replace(rf"^({_CURRENCY})\s*-$|^-\s*({_CURRENCY})$", "${1}${2}0")
        text = text.str.replace(rf"(\d[.,])--?(\s*(?:{_CURRENCY}))?$", "${1}00${2}")
    if not text.str.contains(r"\d.*[^\d.,]$|^[+-]?[^\d.,+-].*\d|^[+-]?\d[^\d.,]$").any():
        return text.to_frame("digits").with_columns(unit=pl.lit(None, pl.String))
    part = pl.col
    opens = pl.concat_str("open", "late_open", ignore_nulls=True)
    signs = pl.concat_str(opens, "sign", "late_sign", "early_close", "close", ignore_nulls=True)
    is_amount = part("digits").is_not_null() & signs.is_in(["", "+", "-", "()"])
    is_amount &= part("before").is_null() | part("after").is_null()
    signed = pl.when(signs.is_in(["-", "()"])).then("-" + part("digits")).otherwise("digits")
    return (
        text.str.extract_groups(_AMOUNT)
        .struct.unnest()
        .with_columns(text=text)
        .select(
            digits=pl.when(is_amount).then(signed).otherwise("text"),
            unit=pl.when(is_amount).then(pl.coalesce("before", "after").replace(_SAME_CURRENCY)),
        )
    )


def _votes(text: pl.Series) -> pl.Series:
    """1 for a cell that can be read only with a decimal point, and -1 only with a comma."""
    digits = split_amounts(text)["digits"]
    point, comma = (digits.str.contains(_pattern(mark)).cast(pl.Int32) for mark in ".,")
    return point - comma


def voted_mark(text: pl.Series) -> str | None:
    """The decimal mark of most cells that can be read in only one way."""
    lead = _votes(text).sum()
    return None if lead == 0 else "." if lead > 0 else ","


def agreed_mark(columns: Sequence[Sequence[str]]) -> str | None:
    """The mark of all those columns that show one."""
    marked = [
        (j, c) for j, cells in enumerate(columns) for c in cells if len(c) < 40 and ("." in c or "," in c)
    ]
    if not marked:
        return None
    positions, cells = zip(*marked)
    votes = pl.DataFrame({"column": positions, "vote": _votes(pl.Series(cells))})
    sides = set(votes.group_by("column").agg(pl.col("vote").sum().sign())["vote"]) - {0}
    return None if len(sides) != 1 else "." if 1 in sides else ","


def plain_columns(
    columns: Sequence[Sequence[str]], mark: str
) -> tuple[tuple[int, ...], tuple[int, ...], str | None]:
    """Those with only plain numbers and gaps: with fractions, and without; and how gaps are spelt."""
    fraction = rf"(?:[{mark}]\d+)?" if mark else ""
    number = re.compile(rf"(?:(?:-?(?:0|[1-9]\d*){fraction}(?:[eE][+-]?\d+)?)?\n)*+", re.ASCII)
    gaps = Counter(gap for cells in columns for gap in set(cells).intersection(_COMMON_GAPS))
    missing = gaps.most_common(1)[0][0] if gaps else None
    fractional: list[int] = []
    whole: list[int] = []
    for j, cells in enumerate(columns):
        text = "\n".join(set(cells) - {missing, ""})
        if text and number.fullmatch(text + "\n"):
            (fractional if mark and mark in text else whole).append(j)
    return tuple(fractional), tuple(whole), missing


def doubtful(text: pl.Series, marks: str) -> pl.Series:
    """Cells such as 1,234, whose mark may be for decimals or for thousands."""
    return text.str.contains(rf"^\s*[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}\s*$")


def parse_plain(text: pl.Series, mark: str) -> pl.Series:
    """The quick way, for cells with no spaces or thousands marks. Others become null."""
    cells = pl.first()  # A frame works on several threads, and a series on one.
    if mark == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])
    return text.to_frame("text").select(cells.cast(pl.Float64, strict=False)).to_series().alias(text.name)


def parse_amounts(amounts: pl.DataFrame, mark: str) -> pl.Series:
    """From `split_amounts`. As in a spreadsheet, 12% is 0.12."""
    digits = amounts["digits"]
    bare = digits.str.replace_all(f"[{_OTHER[mark]}{_GAP}]", "")
    bare = bare.zip_with(digits.str.contains(_pattern(mark)).fill_null(False), digits)
    values = parse_plain(bare, mark)
    if not (is_percent := amounts["unit"].eq_missing("%")).any():
        return values
    # An exponent gives the very number that 0.123 does. Dividing 12.3 by 100 would not.
    return parse_plain(bare + "e-2", mark).fill_null(values / 100).zip_with(is_percent, values)


def parse_any(text: pl.Series, mark: str) -> pl.Series:
    return parse_amounts(split_amounts(text), mark)
