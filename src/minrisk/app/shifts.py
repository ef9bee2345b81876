"""Telling the user that new rows are unlike the training rows."""

from datetime import date, timedelta

import polars as pl

from minrisk.app import terminal
from minrisk.assess.shift.profile import Departure, Profile
from minrisk.errors import counted, listed

_MOST_DESCRIBED = 3
_PHRASES = {
    "below": "is below {}",
    "above": "is above {}",
    "outside": "is outside {} to {}",
    "shorter": "is shorter than {} characters",
    "longer": "is longer than {} characters",
    "missing": "is missing",
    "level": "is {}",
    "other level": "has a rare or new level",
    "word": "has the word {}",
    "paired": "is high or low together with {}",
}


def tell_of_shift(profile: Profile | None, X: pl.DataFrame, source: str) -> list[Departure]:
    found = [] if profile is None or X.is_empty() else profile.departures(X)
    if found:
        clauses = [_in_words(d, X[d.column].dtype.is_temporal()) for d in found[:_MOST_DESCRIBED]]
        if rest := [departure.column for departure in found[_MOST_DESCRIBED:]]:
            clauses.append(f"{counted(len(rest), 'more column')} moved: {listed(rest)}")
        terminal.notice(
            f"{source} has shifted from the training rows, so the model may do worse than it did there: "
            f"{'; '.join(clauses)}."
        )
    return found


def _in_words(departure: Departure, is_date: bool) -> str:
    def spelt(value: float | str) -> str:
        if isinstance(value, str):
            return repr(value)
        return str(date(1970, 1, 1) + timedelta(value)) if is_date and abs(value) < 7e5 else f"{value:,.12g}"

    if departure.kind == "levels":
        phrase = f"is one of {listed(departure.values, 3)}"
    else:
        phrase = _PHRASES[departure.kind].format(*map(spelt, departure.values))
    if is_date:
        phrase = phrase.replace("is below", "is before").replace("is above", "is after")
    return f"{departure.column!r} {phrase} in {departure.now:.0%} of rows, against {departure.before:.0%}"
