"""What a classifier answers as two columns vary and the others stay at typical values."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.pipeline import Pipeline

from minrisk.data.table import Table, as_table, refuse_partitions
from minrisk.data.vectors import as_vector
from minrisk.errors import InputError, counted
from minrisk.plots.regions import Points, Regions, draw_regions
from minrisk.selection.folds import thinned

_GRID, _MOST_POINTS, _MOST_HELD_NAMED = 200, 2000, 4
_BATCH_ENTRIES = 4_000_000


def plot_regions(classifier: Any, X: Any, y: Any = None, columns: Any = None, ax: Any = None) -> Any:
    """Draw a fitted classifier's or `DecisionRule`'s answers over two columns, and return the figure.

    `columns` are two names or positions, by default the first two numeric columns. The others are held at
    their median (the lower, of two middle values) or commonest level. Up to 2,000 rows are drawn as points,
    coloured by `y`. A support vector machine of two classes, alone or at the end of a pipeline, also shows
    its margins, and its support vectors if X has as many rows as its training table.
    """
    refuse_partitions(X, "plot_regions", "the classifier's predict on a grid of your own")
    if not (hasattr(classifier, "classes_") and hasattr(classifier, "predict")):
        raise InputError(
            f"plot_regions needs a fitted classifier; this {type(classifier).__name__} is not one."
        )
    if ax is not None and not hasattr(ax, "imshow"):
        raise InputError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}.")
    table = as_table(X).with_whole_entries()
    if table.names is None and getattr(classifier, "n_features_in_", table.n_columns) != table.n_columns:
        fitted_to = f"the classifier was fitted to {classifier.n_features_in_:,}"
        raise InputError(f"X has {counted(table.n_columns, 'column')}, but {fitted_to}. Pass them all.")
    frame = None if table.names is None else nw.from_native(X, eager_only=True)
    pair = _choose_pair(
        table, frame, columns, getattr(getattr(classifier, "classifier_", classifier), "schema_", None)
    )
    xy = np.column_stack([table.numbers(j) for j in pair]).astype(float)
    truths = np.full(len(xy), None) if y is None else as_vector(y, "y", len(xy))
    shown = thinned(np.flatnonzero(np.isfinite(xy).all(axis=1)), _MOST_POINTS)
    support = _support(classifier, table.n_rows)

    xs, ys = map(_axis, xy.T)
    grid = np.column_stack([each.ravel() for each in np.meshgrid(xs, ys)])
    typical = _typical_row(table, frame, X)

    def on_grid(answer: Callable[[Any], Any]) -> np.ndarray:
        width = typical.nnz + 2 if scipy.sparse.issparse(typical) else table.n_columns
        batches = np.array_split(grid, min(1 + len(grid) * width // _BATCH_ENTRIES, len(grid)))
        return np.concatenate([answer(_varied(typical, pair, batch)) for batch in batches])

    positions = {label: k for k, label in enumerate(classifier.classes_)}
    answers = _codes(on_grid(classifier.predict), positions).reshape(_GRID, _GRID)
    scores = None if support is None else on_grid(classifier.decision_function).reshape(_GRID, _GRID)
    is_support = np.isin(shown, [] if support is None else support)
    points = Points(xy[shown], _codes(truths[shown], positions), is_support)
    caption = _caption(table, typical, pair, len(shown))
    names, rejection = [table.name(j) for j in pair], getattr(classifier, "reject_label", None)
    return draw_regions(Regions(xs, ys, answers, scores), points, [*positions], names, caption, rejection, ax)


def _choose_pair(table: Table, frame: Any, columns: Any, schema: Any) -> list[int]:
    """A minrisk model's `schema` says which columns it reads as numbers."""
    numbers = set() if schema is None else {schema.name(j) for j in schema.numbers.tolist()}

    def is_numeric(position: int) -> bool:
        if schema is not None:
            name = table.name(position) if schema.names and table.names else schema.name(position)
            if name not in numbers:
                return False
        dtype = nw.Object if frame is None else frame[:, position].dtype
        may_hold_numbers = dtype.is_numeric() or dtype in (nw.Object, nw.String, nw.Unknown)
        return (
            may_hold_numbers and not table.holds_text(position) and np.isfinite(table.numbers(position)).any()
        )

    if columns is None:
        pair = list(islice(filter(is_numeric, range(table.n_columns)), 2))
        if len(pair) < 2:
            raise InputError(f"plot_regions needs two numeric columns; X has {len(pair)}.")
        return pair
    is_sequence = isinstance(columns, Iterable) and not isinstance(columns, str)
    pair = [table.position(column, "columns") for column in columns] if is_sequence else []
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError(f"columns must name two different columns; got {columns!r}.")
    for position in pair:
        if not is_numeric(position):
            raise InputError(
                f"The column {table.name(position)!r} must hold numbers that the model uses, to be an axis."
            )
    return pair


def _support(classifier: Any, n_rows: int) -> Any:
    """None if there are no margins, and empty if the support vectors are rows of another table."""
    model = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    if (
        len(model.classes_) != 2
        or not (hasattr(model, "support_") and hasattr(model, "decision_function"))
        or not len(model.support_)
    ):
        return None
    return model.support_ if getattr(model, "shape_fit_", [None])[0] == n_rows else []


def _axis(values: np.ndarray) -> np.ndarray:
    low, high = np.quantile(values[np.isfinite(values)], [0, 1])
    margin = 0.05 * (high - low or abs(high) or 1)
    # A model may take the logarithm of a positive column, or refuse a negative count.
    return np.linspace(low - (margin if low < 0 else min(margin, low / 2)), high + margin, _GRID)


def _typical_position(table: Table, column: int) -> int:
    """A row with the median or commonest value. A value that occurs is valid for codes and dates too."""
    if table.holds_text(column):
        codes = table.labels(column).codes
        return int(np.argmax(codes == np.bincount(codes[codes >= 0], minlength=1).argmax()))
    values = table.numbers(column).astype(float)
    middle = max(int(np.sum(~np.isnan(values))) - 1, 0) // 2
    return int(np.argpartition(values, middle)[middle])  # NaN sorts last.


def _typical_row(table: Table, frame: Any, X: Any) -> Any:
    """One row: a Narwhals frame, a CSR matrix or an array, as X is."""
    columns = list(range(table.n_columns))
    if frame is not None:
        cells = [nw.maybe_reset_index(frame[[_typical_position(table, j)], [j]]) for j in columns]
        return nw.concat(cells, how="horizontal")
    if table.matrix is None:
        return np.array([[table.columns[j][_typical_position(table, j)] for j in columns]], object)
    if scipy.sparse.issparse(table.matrix):  # A column that is mostly zeros has that median.
        columns = np.flatnonzero(2 * np.bincount(table.matrix.indices) >= table.n_rows).tolist()
    row = np.zeros((1, table.n_columns), np.result_type(table.matrix.dtype, np.float32))
    row[0, columns] = [table.matrix[_typical_position(table, j), j] for j in columns]
    return scipy.sparse.csr_matrix(row) if scipy.sparse.issparse(X) else row


def _varied(typical: Any, pair: list[int], xy: np.ndarray) -> Any:
    """Copies of the typical row, with `xy` in the pair of columns."""
    rows = typical[np.zeros(len(xy), int)]
    if isinstance(rows, nw.DataFrame):
        backend = rows.implementation
        axes = [nw.new_series(rows.columns[j], values, backend=backend) for j, values in zip(pair, xy.T)]
        return nw.maybe_reset_index(rows).with_columns(axes).to_native()
    if isinstance(rows, np.ndarray):
        rows[:, pair] = xy
        return rows
    rows.data[np.isin(rows.indices, pair)] = 0
    cells = (np.arange(len(xy)).repeat(2), np.tile(pair, len(xy)))
    return rows + scipy.sparse.csr_matrix((xy.ravel(), cells), rows.shape, rows.dtype)


def _codes(values: np.ndarray, positions: dict[Any, int]) -> np.ndarray:
    """Each value's position, or -1 if it is missing. Values that `positions` lacks are added to it."""
    codes, labels = Table(len(values), ["y"], columns=[values.astype(object)]).labels(0)
    return np.array([*(positions.setdefault(label, len(positions)) for label in labels), -1])[codes]


def _caption(table: Table, typical: Any, pair: list[int], n_shown: int) -> str:
    def setting(j: int) -> str:
        value = typical.item(0, j) if isinstance(typical, nw.DataFrame) else typical[0, j]
        text = f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
        return f"{table.name(j):.30} = {text:.30}"

    sentences = []
    if held := [j for j in range(table.n_columns) if j not in pair]:
        settings = ", ".join(map(setting, held[:_MOST_HELD_NAMED]))
        rest = f" and {len(held) - _MOST_HELD_NAMED:,} more" if len(held) > _MOST_HELD_NAMED else ""
        sentences.append(f"Held at their median or commonest level: {settings}{rest}.")
    if n_shown < table.n_rows:
        sentences.append(f"{n_shown:,} of {table.n_rows:,} rows are shown.")
    return " ".join(sentences)
