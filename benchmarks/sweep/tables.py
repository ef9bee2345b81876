"""The sweep's tables and targets, and the forms in which a user may hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import synthetic
from benchmarks.glm_problem import as_matrix
from benchmarks.path_problem import PathProblem

CATEGORY_SIZES = (3, 10, 40, 200)
MOST_SIGNALS = 50


@dataclass(frozen=True, kw_only=True)
class Posed(PathProblem):
    """It has the fields that the races' contenders read, so the sweep can borrow them."""

    alphas: Any = None
    penalty: str = "ridge"
    delta: float = 1.5
    gamma: float | None = None
    X_new: Any = None
    y_new: Any = None


def make_table(kind: str, n_rows: int, n_columns: int) -> Any:
    rng = np.random.default_rng(0)
    if kind == "mixed":
        return synthetic.frame_and_counts(rng, n_rows, [k for k in CATEGORY_SIZES if 25 * k <= n_rows])[0]
    if kind == "text":
        X = synthetic.tf_idf(rng, n_rows, n_columns)
        X.sort_indices()
        return X
    return synthetic.correlated_columns(rng, n_rows, n_columns)


def make_target(target: str | int, table: Any) -> np.ndarray:
    """A kind of number, or so many classes."""
    rng, X = np.random.default_rng(1), as_matrix(table)

    def signal() -> Any:
        return X if X.shape[1] <= 10 * MOST_SIGNALS else synthetic.some_columns(rng, X, MOST_SIGNALS)

    if isinstance(target, int):
        if target == 2:
            return synthetic.two_classes(rng, signal())
        return synthetic.several_classes(rng, [signal() for _ in range(target)])
    score = synthetic.planted_scores(rng, signal(), sd=1.0)
    return {
        "signs": lambda: np.where(rng.logistic(2 * score - 0.5) > 0, 1, -1),
        "numbers": lambda: rng.normal(3 + 2 * score),
        "heavy tails": lambda: 3 + 2 * score + rng.standard_t(2, len(score)),
        "waves": lambda: rng.normal(np.sin(2 * score) + score**2 / 4, 0.5),
        "wavy classes": lambda: (rng.logistic(2 * np.sin(2 * score) + score) > 0).astype(int),
        "counts": lambda: rng.poisson(np.exp(score / 2)).astype(float),
        "spread counts": lambda: rng.poisson(rng.gamma(2, np.exp(score / 2))).astype(float),
        "amounts": lambda: rng.gamma(2, np.exp(score / 2)),
    }[target]()


def _pandas(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(X.T)})  # By columns, as from a file.


def _polars(X: Any) -> Any:
    import polars as pl

    return pl.from_pandas(X if isinstance(X, pd.DataFrame) else _pandas(X))


# Each form's kind of table, and how to convert that.
FORMS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "C": ("dense", np.asarray),
    "F": ("dense", np.asfortranarray),
    "float32": ("dense", lambda X: X.astype(np.float32)),
    "pandas": ("dense", _pandas),
    "polars": ("dense", _polars),
    "csr": ("text", sparse.csr_matrix),
    "csc": ("text", sparse.csc_matrix),
    "pandas-mixed": ("mixed", pd.DataFrame),
    "polars-mixed": ("mixed", _polars),
    "csv": ("mixed", _polars),
    "parquet": ("mixed", _polars),
}


def for_peers(X: Any, form: str) -> Any:
    """What the races' contenders take: an array, a CSR matrix, or a pandas frame with categories."""
    if form in ("pandas", "polars"):
        return X.to_numpy()
    if form == "polars-mixed":  # With sorted levels, so that everyone has the same terms.
        frame = X.to_pandas()
        for name, column in frame.select_dtypes("category").items():
            frame[name] = column.cat.reorder_categories(sorted(column.cat.categories))
        return frame
    return X.tocsr() if form == "csc" else X
