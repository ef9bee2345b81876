"""The user's X, whatever its type, behind one interface. Nothing here copies or changes it."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from minrisk.data.column_values import (
    NUMBER_TYPES,
    SECONDS_PER_DAY,
    Labels,
    PandasColumns,
    array_labels,
    as_date,
    boxed,
    in_days,
    is_boolean,
    series_labels,
    series_numbers,
)
from minrisk.data.storage import SMALL
from minrisk.data.vectors import is_missing
from minrisk.data.words import Words, count_words, is_prose
from minrisk.errors import InputError, listed
from minrisk.runtime.passes import is_partitioned

_PLAIN_POLARS = ("Float64", "Float32", "Int64", "Int32")


class Table:
    """Either one numeric `matrix`, dense or CSR, or separate `columns`: arrays or Narwhals series."""

    is_partitioned = False
    native: Any = None  # The rows as the user gave them, if they came from partitions.

    def __init__(
        self, n_rows: int, names: Sequence[str] | None, matrix: Any = None, columns: Sequence[Any] = ()
    ) -> None:
        self.n_rows, self.names, self.matrix, self.columns = n_rows, names, matrix, columns
        self.n_columns = len(columns) if matrix is None else matrix.shape[1]
        self._words: dict[int, Words] = {}

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {self.name(j): j for j in range(self.n_columns)}

    def position(self, column: str | int, option: str) -> int:
        if str(column) in (names := self._position_of):
            return names[str(column)]
        if isinstance(column, int | np.integer) and -self.n_columns <= column < self.n_columns:
            return int(column) % self.n_columns
        raise InputError(f"{option} names the column {column!r}, which X lacks. It has {listed(names, 30)}.")

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.matrix)

    def _column(self, position: int) -> Any:
        if self.matrix is None:
            return self.columns[position]
        if isinstance(self.matrix, np.ndarray):
            return self.matrix[:, position]
        return self.matrix[:, [position]].toarray()[:, 0]

    def holds_text(self, position: int) -> bool:
        if self.matrix is not None:
            return False
        column = self.columns[position]
        if isinstance(column, nw.Series):
            if column.dtype in (nw.Categorical, nw.Enum) or (column.dtype == nw.String and not boxed(column)):
                return True
            if column.dtype not in (nw.Object, nw.String):
                return False
        elif column.dtype.kind in "biuf":
            return False
        return not all(isinstance(value, NUMBER_TYPES) for value in self.labels(position).values)

    def holds_dates(self, position: int) -> bool:
        if self.matrix is not None:
            return False
        column = self.columns[position]
        if isinstance(column, nw.Series) and (column.dtype.is_temporal() or column.dtype.is_numeric()):
            return column.dtype in (nw.Date, nw.Datetime)
        if not isinstance(column, nw.Series) and column.dtype.kind in "biufMm":
            return column.dtype.kind == "M"
        values = self.labels(position).values
        return bool(values) and all(isinstance(as_date(value), date) for value in values)

    def numbers(self, position: int) -> np.ndarray:
        """A numeric array with NaN for missing values. Dates and durations count in days."""
        column = self._column(position)
        try:
            values = series_numbers(column) if isinstance(column, nw.Series) else column
            if values.dtype.kind in "Mm":
                ticks = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
                return ticks / np.timedelta64(SECONDS_PER_DAY, "s")
            if values.dtype.kind in "OU":
                values = np.array(
                    [np.nan if gap else in_days(v) for v, gap in zip(values, is_missing(values))], object
                )
            if values.dtype.kind == "c":
                raise TypeError("Complex data not supported")
            return values if values.dtype.kind in "biuf" else values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The column {self.name(position)!r} must hold numbers: {error}.") from None

    def labels(self, position: int) -> Labels:
        try:
            if isinstance(self.columns, PandasColumns):
                return self.columns.labels(position)
            column = self._column(position)
            return series_labels(column) if isinstance(column, nw.Series) else array_labels(column)
        except TypeError as error:
            message = f"Each value of the column {self.name(position)!r} must be text or a number: {error}."
            raise InputError(message) from None

    def weighed_labels(self, position: int, weights: Any) -> tuple[Labels, Any, int]:
        """Labels and weights from which to learn a category, and how many rows are missing."""
        labels = self.labels(position)
        return labels, weights, int(np.count_nonzero(labels.codes < 0))

    def is_prose(self, position: int, labels: Labels | None = None) -> bool:
        codes, values = labels or self.labels(position)
        return is_prose(values, int(np.count_nonzero(codes >= 0)))

    def are_boolean(self, positions: np.ndarray) -> np.ndarray:
        if self.matrix is not None:
            return np.full(len(positions), self.matrix.dtype == bool)
        return np.array([is_boolean(self.columns[j]) for j in positions.tolist()], dtype=bool)

    def is_declared_category(self, position: int) -> bool:
        column = None if self.matrix is not None else self.columns[position]
        return isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)

    def words(self, position: int) -> Words:
        """Counted once, and passed on to the parts that `take` makes, so that folds split no text again."""
        if position not in self._words:
            try:
                self._words[position] = count_words(self._texts(position))
            except UnicodeError as error:
                raise InputError(f"The column {self.name(position)!r} is not valid text: {error}.") from None
        return self._words[position]

    def _texts(self, position: int) -> Any:
        import polars as pl

        column = self._column(position)
        if isinstance(column, nw.Series):
            if column.implementation.is_polars() and self.holds_text(position) and column.dtype != nw.Object:
                return column.to_native().cast(pl.String)
            values = column.to_list()
        else:
            values = column.tolist()
        if not set(map(type, values)) <= {str}:
            gaps = is_missing(np.fromiter(values, dtype=object))
            values = [None if gap else value for value, gap in zip(values, gaps)]
            if strays := [v for v in values if not isinstance(v, str | Real | None)]:
                kind = type(strays[0]).__name__
                raise InputError(f"The column {self.name(position)!r} must hold text, but holds {kind}.")
            values = [value if value is None else str(value) for value in values]
        return pl.Series(values, dtype=pl.String)

    def with_whole_entries(self) -> "Table":
        """Squares and extremes need a sparse matrix's duplicate entries added up."""
        if self.matrix is None or isinstance(self.matrix, np.ndarray) or self.matrix.has_canonical_format:
            return self
        table = Table(self.n_rows, self.names, self.matrix.copy())
        table.matrix.sum_duplicates()
        return table

    def take(self, rows: np.ndarray) -> "Table":
        if self.matrix is not None:
            return Table(len(rows), self.names, self.matrix[rows])
        part = Table(len(rows), self.names, columns=[c if c is None else c[rows] for c in self.columns])
        part._words = {position: words.take(rows) for position, words in self._words.items()}
        return part

    def arranged(self, names: Sequence[str]) -> "Table":
        """The columns of these names, in this order, with None for any that this table lacks."""
        assert self.names is not None
        position = {name: j for j, name in enumerate(self.names)}
        if self.matrix is not None and all(name in position for name in names):
            return Table(self.n_rows, names, self.matrix[:, [position[name] for name in names]])
        columns = [self._column(position[name]) if name in position else None for name in names]
        return Table(self.n_rows, names, columns=columns)


def as_table(X: Any, keeps_integers: bool = False) -> Table:
    """A sparse matrix of integers or Booleans is turned into floats, unless the caller `keeps_integers`."""
    if isinstance(X, Table):
        return X
    if is_partitioned(X):
        raise needs_all_rows("This")
    if _is_list_of_texts(X):
        table = Table(len(X), None, columns=[np.asarray(X, dtype=object)])
    elif isinstance(X, np.ndarray):
        table = _array_table(X)
    elif scipy.sparse.issparse(X):
        table = _sparse_table(X, None, keeps_integers)
    elif nw.dependencies.is_pandas_dataframe(X):
        table = _pandas_table(X, keeps_integers)
    elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        table = _frame_table(frame)
    elif isinstance(frame, nw.LazyFrame):
        raise InputError("X is a lazy frame. Collect it first.")
    else:
        table = _array_table(X)
    if table.n_rows == 0:
        raise InputError("X is empty: it has 0 rows.")
    return table


def needs_all_rows(subject: str, instead: str | None = None) -> InputError:
    instead = instead or (
        "the fit of a linear model, a subset search, a linear SVM, naive Bayes, a discriminant or an "
        "automatic model, which take Dask collections"
    )
    return InputError(
        f"{subject} needs all rows at once, and X is a Dask collection. Use {instead}; or pass a sample that "
        "fits in memory, such as X.sample(frac=0.01).compute()."
    )


def refuse_partitions(X: Any, subject: str, instead: str | None = None) -> None:
    if is_partitioned(X):
        raise needs_all_rows(subject, instead)


def _is_list_of_texts(X: Any) -> bool:
    """A list, vector or series of strings can only be one column."""
    if not (isinstance(X, list) or len(getattr(X, "shape", ())) == 1) or scipy.sparse.issparse(X):
        return False
    return any(isinstance(value, str) for value in islice(X, 100))


def _refuse_shape_and_type(X: Any) -> None:
    if X.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns; its shape is {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")


def _array_table(X: Any) -> Table:
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    _refuse_shape_and_type(array)
    if isinstance(X, np.ma.MaskedArray):
        array = np.where(X.mask, np.nan, array)
    if array.dtype.kind in "biuf":
        return Table(len(array), None, array if array.itemsize <= 8 else array.astype(np.float64))
    if not isinstance(X, np.ndarray):  # NumPy would turn the numbers in mixed lists into text.
        array = np.asarray(X, dtype=object)
    if array.dtype.kind == "O":
        try:
            numbers = array.astype(np.float64)
        except ValueError:
            pass
        else:
            if not any(isinstance(value, str) for value in array.flat):
                return Table(len(array), None, numbers)
    return Table(len(array), None, columns=list(array.T))


def _sparse_table(X: Any, names: Sequence[str] | None, keeps_integers: bool) -> Table:
    _refuse_shape_and_type(X)
    stays = X.dtype in (np.float32, np.float64) or (keeps_integers and X.dtype in (bool, np.int32, np.int64))
    X = X if stays else X.astype(np.float64)
    if X.shape[0] * (X.shape[1] + 1) <= SMALL:
        return Table(X.shape[0], names, X.toarray() if X.dtype == bool else X.astype(np.float64).toarray())
    matrix = scipy.sparse.csr_array(X)
    return Table(matrix.shape[0], names, matrix)


def _pandas_table(frame: Any, keeps_integers: bool) -> Table:
    names = list(map(str, frame.columns.tolist()))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"X has several columns named {listed(repeated)}.")
    dtypes = frame.dtypes.tolist()
    kinds = [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes]
    if names and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return _sparse_table(frame.sparse.to_coo(), names, keeps_integers)
    if set(dtypes) in ({np.dtype("f8")}, {np.dtype("f4")}) and (frame.size <= SMALL or _is_one_matrix(frame)):
        return Table(len(frame), names, frame.to_numpy())
    # Integers beside labels may be codes, which pandas hashes quickly.
    plain = "iuf" if set(kinds) <= set("iuf") else "f"
    return Table(len(frame), names, columns=PandasColumns(frame, [kind in plain for kind in kinds]))


def _frame_table(frame: nw.DataFrame[Any]) -> Table:
    names = [str(name) for name in frame.columns]
    if frame.implementation.is_polars() and names:
        columns = frame.to_native().get_columns()
        if all(str(column.dtype) in _PLAIN_POLARS and not column.has_nulls() for column in columns):
            return Table(len(frame), names, columns=[column.to_numpy() for column in columns])
    return Table(len(frame), names, columns=list(frame.iter_columns()))


def _is_one_matrix(frame: Any) -> bool:
    """Whether a pandas frame gives its matrix back for free, or else has columns that are strided."""
    first = frame.iloc[:, 0].to_numpy()
    return not first.flags.contiguous or getattr(first.base, "size", 0) == frame.size
