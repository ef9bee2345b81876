"""One column, of any library, as numbers or as labels."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from minrisk.data.vectors import is_missing

SECONDS_PER_DAY = 86_400
NUMBER_TYPES = (Real, Decimal, np.bool_, date, timedelta)


class Labels(NamedTuple):
    """A column as positions in a list of values, with -1 for missing. Some values may be unused."""

    codes: np.ndarray
    values: list[Any]


def as_date(value: Any) -> Any:
    """Text in the ISO form as a date. Anything else stays as it is."""
    if isinstance(value, str) and value[4:8:3] == "--":
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return value


def in_days(value: Any) -> Any:
    """Dates and durations that come as Python objects. Anything else stays as it is."""
    value = as_date(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp() / SECONDS_PER_DAY
    if isinstance(value, date):
        return (value - date(1970, 1, 1)).days
    return value / timedelta(days=1) if isinstance(value, timedelta) else value


def boxed(series: nw.Series[Any]) -> bool:
    """Whether it is a pandas column of Python objects, whose type says nothing of its values."""
    return series.implementation.is_pandas() and series.to_native().dtype == object


def is_boolean(column: Any) -> bool:
    """A missing value turns a pandas column of Booleans into one of objects."""
    if isinstance(column, nw.Series) and not boxed(column):
        return column.dtype == nw.Boolean
    values = np.asarray(column.to_native()) if isinstance(column, nw.Series) else column
    if values.dtype.kind != "O":
        return values.dtype == bool
    return set(map(type, values[~is_missing(values)])) in ({bool}, {np.bool_})


def series_numbers(series: nw.Series[Any]) -> np.ndarray:
    if series.implementation.is_pandas() and isinstance(series.to_native().dtype, np.dtype):
        return np.asarray(series.to_native())
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif series.dtype == nw.Decimal or (series.dtype == nw.Boolean and series.null_count()):
        series = series.cast(nw.Float64)
    return np.asarray(series.to_numpy())


def array_labels(array: np.ndarray) -> Labels:
    if array.dtype.kind in "iu" and 0 <= array.min() <= array.max() < len(array):
        return Labels(array, list(range(array.max() + 1)))
    if array.dtype.kind == "O":
        position: dict[Any, int] = {}
        codes = np.array([position.setdefault(value, len(position)) for value in array.tolist()])
        return _drop_missing(codes, list(position))
    values, codes = np.unique(array, return_inverse=True)
    return _drop_missing(codes, list(values) if array.dtype.kind in "fM" else values.tolist())


def _drop_missing(codes: np.ndarray, values: list[Any]) -> Labels:
    missing = is_missing(np.fromiter(values, dtype=object))
    if not missing.any():
        return Labels(codes, values)
    kept = np.where(missing, -1, np.cumsum(~missing) - 1)
    return Labels(kept[codes], [value for value, gone in zip(values, missing) if not gone])


def series_labels(series: nw.Series[Any]) -> Labels:
    """Each library hashes its own columns far faster than NumPy could."""
    native = series.to_native()
    if series.implementation.is_pandas():
        return _pandas_labels(native)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        if series.implementation.is_polars():
            return _polars_labels(native)
        if series.implementation.is_pyarrow():
            encoded = native.dictionary_encode().unify_dictionaries().combine_chunks()
            return Labels(
                encoded.indices.cast("int32").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
            )
    if series.dtype.is_integer() and series.null_count():  # As floats, long codes would lose digits.
        return array_labels(np.array(series.to_list(), dtype=object))
    return array_labels(np.asarray(series.to_numpy()))


def _pandas_labels(series: Any) -> Labels:
    if series.dtype == "category":
        return Labels(series.array.codes, series.array.categories.tolist())
    codes, values = series.factorize()
    return Labels(codes, list(values.to_numpy()) if values.dtype == np.float32 else values.tolist())


class PandasColumns(Sequence[Any]):
    """Arrays for the `plain` columns. A Narwhals wrapper costs more than predicting a small table, so each of
    the others gets one only when it is asked for.
    """

    def __init__(self, frame: Any, plain: list[bool]) -> None:
        self.natives = [
            column.to_numpy() if is_plain else column for is_plain, (_, column) in zip(plain, frame.items())
        ]
        self.wrapped: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.natives)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(native := self.natives[position], np.ndarray):
            return native
        if position not in self.wrapped:
            self.wrapped[position] = nw.from_native(native, series_only=True)
        return self.wrapped[position]

    def labels(self, position: int) -> Labels:
        native = self.natives[position]
        return array_labels(native) if isinstance(native, np.ndarray) else _pandas_labels(native)


def _polars_labels(series: Any) -> Labels:
    import polars as pl

    if series.dtype == pl.Categorical and not series.has_nulls():
        # Its codes are shared with other columns, so most are unused. A cast would hash every row's text.
        shared = series.to_physical().to_numpy().astype(np.intp)
        if (size := int(shared.max()) + 1) <= 4 * len(shared):
            row_of = np.full(size, -1)
            row_of[shared] = np.arange(len(shared))
            is_used = row_of >= 0
            return Labels((np.cumsum(is_used) - 1)[shared], series.gather(row_of[is_used]).to_list())
    if series.dtype != pl.Enum:
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes = series.to_physical()
    if series.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return Labels(codes.to_numpy(), series.dtype.categories.to_list())
