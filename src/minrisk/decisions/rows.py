"""Rows, columns and labels of whatever a scikit-learn estimator accepts."""

import re
from typing import Any

import narwhals as nw
import numpy as np

from minrisk.data.picking import take_rows
from minrisk.data.table import needs_all_rows
from minrisk.data.vectors import as_numbers, as_vector, encode_labels
from minrisk.errors import InputError, listed
from minrisk.runtime.passes import is_partitioned


def count_rows(X: Any) -> int:
    if is_partitioned(X):
        raise needs_all_rows("This")
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X) if hasattr(X, "__len__") else len(np.asarray(X))


def _is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def take_params(params: dict[str, Any], rows: np.ndarray, n_rows: int) -> dict[str, Any]:
    """Fit parameters for some rows: those with a value per row are cut, and the others kept."""

    def per_row(value: Any) -> bool:
        return not isinstance(value, str | dict) and np.ndim(value) > 0 and count_rows(value) == n_rows

    return {name: take_rows(value, rows) if per_row(value) else value for name, value in params.items()}


def given(**params: Any) -> dict[str, Any]:
    """Only the parameters that are set, since an estimator need not know the others."""
    return {name: value for name, value in params.items() if value is not None}


def column_of(X: Any, name: str, n_rows: int) -> np.ndarray:
    """A column of costs. An array's columns are x0, x1 and so on."""
    if X is None:
        raise InputError(f"A cost names the column {name!r}, so pass the table that holds it as X.")
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    values = None
    if isinstance(frame, nw.DataFrame):
        values = frame[name].to_numpy() if name in frame.columns else None
    elif re.fullmatch(r"x\d+", name):
        matrix: Any = X.tocsr() if _is_sparse(X) else np.asarray(X)
        j = int(name[1:])
        if matrix.ndim == 2 and j < matrix.shape[1]:
            values = matrix[:, [j]].toarray() if _is_sparse(X) else matrix[:, j]
    if values is None:
        raise InputError(f"A cost names the column {name!r}, which the table does not have.")
    return as_numbers(values, f"The cost column {name!r}", n_rows) if n_rows else np.empty(0)


def positions_in(known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's position among the known ones, or -1."""
    position = {label: k for k, label in enumerate(known.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()], dtype=np.intp)


def class_positions(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    labels, codes = encode_labels(y, "y")
    positions = positions_in(classes, labels)
    if (positions < 0).any():
        unknown = listed(dict.fromkeys(labels[positions < 0].tolist()))
        raise InputError(f"The target holds {unknown}, but the model's classes are {listed(classes)}.")
    return positions[codes]


def as_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as an integer."""
    return None if groups is None else encode_labels(as_vector(groups, "groups", n_rows), "groups")[1]
