"""Numbers as people write them: with a decimal point or comma, and with thousands marked or not."""

import polars as pl

_OTHER = {".": ",", ",": "."}
_GAP = r"\s'’"  # noqa: RUF001 - Swiss thousands marks.


def _pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_GAP}]\d{{3}})+"
    return rf"^[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)


def voted_mark(text: pl.Series) -> str | None:
    """The decimal mark of most cells that can be read in only one way."""
    marked = _tidy(text.filter(text.str.contains("[.,]")).head(1000))
    point, comma = (marked.str.contains(_pattern(mark)) for mark in ".,")
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def doubtful(text: pl.Series, marks: str) -> pl.Series:
    """Cells such as 1,234, whose mark may be for decimals or for thousands."""
    return text.str.contains(rf"^\s*[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}\s*$")


def parse_plain(text: pl.Series, mark: str) -> pl.Series:
    """The quick way, for cells with no spaces or thousands marks. Others become null."""
    cells = pl.first()  # A frame works on several threads, and a series on one.
    if mark == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])
    return text.to_frame().select(cells.cast(pl.Float64, strict=False)).to_series()


def parse_any(text: pl.Series, mark: str) -> pl.Series:
    text = _tidy(text)
    bare = text.str.replace_all(f"[{_OTHER[mark]}{_GAP}]", "")
    return parse_plain(bare.zip_with(text.str.contains(_pattern(mark)).fill_null(False), text), mark)
