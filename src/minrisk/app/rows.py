"""The rows that cannot be used, and why."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from math import isfinite

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.table import Places, Table
from minrisk.errors import InputError, RowsError, counted

SET_ASIDE = "set aside"
VECTORS = ("target", "weight", "given offset", "group")  # As the library takes them.
_HUGE = 1e100


class Unusable:
    """Reasons, each with a mask of the rows that it holds for."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.reasons: dict[str, pl.Series] = {}
        self.add_rows("it is empty", table.empty_rows())

    def add_rows(self, reason: str, positions: np.ndarray | list[int]) -> None:
        if len(positions):
            self.add(reason, pl.repeat(False, self.table.frame.height, eager=True).scatter(positions, True))

    def add(self, reason: str, rows: pl.Series) -> None:
        if rows.any():
            self.reasons[reason] = rows.fill_null(False)

    def require(self, values: pl.Series) -> pl.Series:
        """Mark the rows where a value is missing or infinite."""
        self.add(f"{values.name} is missing", values.is_null())
        return self.require_finite(values)

    def require_finite(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_float() and not isfinite(values.sum()):
            self.add(f"{values.name} is infinite", values.is_infinite())
        return values

    def require_moderate(self, values: pl.Series, usual_size: float | None) -> None:
        """A number whose square overflows would stop a model's answers for every row."""
        most = max(_HUGE, 1e20 * (usual_size or 0))
        if values.dtype.is_float() and values.count() and not -most < values.min() <= values.max() < most:  # type: ignore[operator]
            self.add(f"{values.name} is too large", values.is_finite() & (values.abs() >= most))

    def require_exposure(self, values: pl.Series) -> pl.Series:
        self.add(f"{values.name} is not above 0", values <= 0)
        return self.require(values)

    def usable(self) -> pl.Series:
        usable = pl.repeat(True, self.table.frame.height, eager=True)
        for rows in self.reasons.values():
            usable &= ~rows
        return usable

    def tell(self, consequence: str) -> dict[str, int]:
        """Give a notice per reason, and return the counts. A row counts under its first reason."""
        counts, untold = {}, pl.repeat(True, self.table.frame.height, eager=True)
        for reason, rows in self.reasons.items():
            if len(fresh := (rows & untold).arg_true()):
                counts[reason] = len(fresh)
                wording = partial(_sentence, consequence, reason, self.table.place(fresh[0]))
                terminal.tally((consequence, reason), len(fresh), wording)
            untold &= ~rows
        return counts

    def set_aside(self) -> tuple[pl.Series, dict[str, int]]:
        """The mask of the rows that are left, and how many went for each reason."""
        usable = self.usable()
        if not usable.any():
            raise nothing_usable(self.table.source, self.reasons)
        return usable, self.tell(SET_ASIDE)


def _sentence(consequence: str, reason: str, place: str, count: int) -> str:
    return f"{counted(count, 'row')} {consequence}: {reason} ({'first ' * (count > 1)}in {place})."


def nothing_usable(source: str, reasons: Iterable[str]) -> InputError:
    return InputError(f"No row of {source} can be used: {'; '.join(reasons)}.")


def vector(values: pl.Series | None, usable: pl.Series) -> np.ndarray | None:
    if values is None:
        return None
    values = values.filter(usable)
    if isinstance(values.dtype, pl.Enum):  # Rows share their label's string, rather than make one each.
        return values.dtype.categories.to_numpy()[values.to_physical().to_numpy()]
    return values.to_numpy()


@contextmanager
def naming_places(target: str, places: Places | None) -> Iterator[None]:
    """The library speaks of y and of positions, and a user of columns and lines. `places` are its rows'."""
    try:
        yield
    except RowsError as error:
        is_whole = places is not None and len(error.rows) == len(places.numbers)
        where = f", first in {places.of(error.rows.argmax())}" if places and is_whole else ""
        count = counted(int(error.rows.sum()), "row")
        raise InputError(f"{error.cause(f'column {target!r}')} in {count}{where}.") from None
