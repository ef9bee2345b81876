"""Some rows of whatever a user may pass, in its own type."""

from typing import Any

import numpy as np

from minrisk.data.table import Table


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """None and a single number stand for all rows alike, and stay as they are."""
    if X is None or np.isscalar(X):
        return X
    if isinstance(X, Table):
        return X.take(rows)
    if type(X) is np.ndarray:
        return X.take(rows, axis=0) if X.flags.c_contiguous and rows.dtype != bool else X[rows]
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    from sklearn.utils import _safe_indexing  # Documented, despite its name. `decide` need not load it.

    return _safe_indexing(X, rows)
