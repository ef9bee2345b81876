"""Checking the arguments that hold one value per row: targets, weights, offsets and groups."""

import warnings
from math import isfinite
from typing import Any

import numpy as np

from minrisk.errors import InputError, RowsError, counted, listed


def as_vector(values: Any, name: str, n_rows: int) -> np.ndarray:
    """One value of any type per row."""
    vector = np.asarray(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        if name == "y":
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        vector = vector[:, 0]
    if vector.ndim != 1:
        if values is None:
            raise InputError(f"This call requires {name} to be passed, but the target {name} is None.")
        raise InputError(f"{name} should be a 1d array, with one value per row; its shape is {vector.shape}.")
    if len(vector) != n_rows:
        raise InputError(f"X has {counted(n_rows, 'row')} but {name} has {len(vector):,}; they must match.")
    return vector


def as_numbers(values: Any, name: str, n_rows: int) -> np.ndarray:
    """One finite float per row."""
    vector = as_vector(values, name, n_rows)
    if vector.dtype.kind in "cMm":
        raise InputError(f"{name} must hold real numbers, not {vector.dtype}. Complex data not supported.")
    if vector.dtype.kind == "O":
        refuse_rows(is_missing(vector), f"{name} is missing (NaN)")
    try:
        numbers = np.ascontiguousarray(vector, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not (isfinite(numbers.min()) and isfinite(numbers.max())):
        refuse_rows(np.isnan(numbers), f"{name} is missing (NaN)")
        refuse_rows(np.isinf(numbers), f"{name} holds infinity")
    return numbers


def as_weights(values: Any, n_rows: int) -> np.ndarray | None:
    if values is None:
        return None
    weights = as_numbers(np.full(n_rows, values) if np.isscalar(values) else values, "sample_weight", n_rows)
    refuse_rows(weights < 0, "sample_weight is negative")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no rows are left.")
    return weights


def encode_labels(vector: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's position among them."""
    kind = vector.dtype.kind
    if kind in "biuf":
        low, high = vector[vector.argmin()], vector[vector.argmax()]
        is_high = vector == high
        if np.count_nonzero(is_high) + np.count_nonzero(vector == low) == len(vector):  # Two need no sort.
            return np.array([low, high]), is_high.view(np.uint8)
        if kind in "iu" and int(high) - int(low) < min(
            len(vector), np.iinfo(vector.dtype).max
        ):  # Nor do codes.
            codes = (vector - low).astype(np.intp, copy=False)
            is_used = np.bincount(codes) > 0
            labels = np.flatnonzero(is_used).astype(vector.dtype) + low
            return labels, codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]
    if kind == "O":  # Sorting Python objects is slow, so hash them and sort the distinct ones.
        items = vector.tolist()
        labels = np.fromiter(set(items), dtype=object)
        if is_missing(labels).any():
            refuse_rows(is_missing(vector), f"{name} is missing")
        try:
            labels.sort()
        except TypeError:
            raise InputError(f"{name} mixes labels of several types: {listed(labels)}.") from None
        position = {label: k for k, label in enumerate(labels)}
        return labels, np.fromiter(map(position.__getitem__, items), np.intp, len(items))
    refuse_rows(vector != vector, f"{name} is missing (NaN)")
    labels = np.unique(vector)
    return labels, np.searchsorted(labels, vector)


def labels_of(values: Any, name: str, n_rows: int, kept: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """As `encode_labels`, for the `kept` rows of part of a table, which may have one label only."""
    if hasattr(values, "factorize") and kept is None and values.dtype.kind == "O":  # pandas hashes quicker.
        codes, distinct = values.factorize()
        refuse_rows(codes < 0, f"{name} is missing")
        labels, numbers = labels_of(np.asarray(distinct), name, len(distinct), None)
        return labels, numbers[codes]
    vector = as_vector(values, name, n_rows)
    labels, codes = encode_labels(vector if kept is None else vector[kept], name)
    return (labels[:1], codes * 0) if labels[0] == labels[-1] else (labels, codes)


def is_missing(objects: np.ndarray) -> np.ndarray:
    """None, NaN, NaT and pandas' NA, whose comparison with itself is neither true nor false."""
    return np.array([v is None or (v == v) not in _TRUE for v in objects.tolist()], dtype=bool)


_TRUE = frozenset([True])


def refuse_rows(bad: np.ndarray, problem: str, need: str | None = None) -> None:
    if bad.any():
        error, count = RowsError(), counted(int(bad.sum()), "row")
        error.problem, error.rows, error.need = problem, bad, need
        error.args = (f"{error.cause('y')} in {count}, the first at position {bad.argmax():,}.",)
        raise error
