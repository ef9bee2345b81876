"""Keeping a spreadsheet from running users' text: an apostrophe goes before it, and comes off on reading."""

import polars as pl

from minrisk.app.files.numbers import parse_plain

# Text that already starts with apostrophes gets one more, or reading could not tell the two apart.
_FORMULA = r"^'*(?:\s*[=+@-]|[\t\r])"
_HARMLESS = r"^'*\s*[+-][\d\s.,%$€£]*(?:\d[eE][+-]?\d+)?\s*$"


def needs_guard(text: pl.Series) -> pl.Series:
    # Casting clears a column of numbers several times faster than the patterns would.
    risky = text.is_not_null() & parse_plain(text, ".").is_null()
    if risky.any():
        risky &= text.str.contains(_FORMULA)
    return risky & ~text.str.contains(_HARMLESS) if risky.any() else risky


def guard(text: pl.Series) -> tuple[pl.Series, int]:
    """The guarded cells, and how many needed it."""
    risky = needs_guard(text)
    count = int(risky.sum())
    return (("'" + text).zip_with(risky, text).alias(text.name) if count else text), count


def unguard(text: pl.Series) -> pl.Series:
    marked = text.str.starts_with("'").fill_null(False)
    if not marked.any():
        return text
    bare = text.str.slice(1)
    return bare.zip_with(marked & needs_guard(bare), text)
