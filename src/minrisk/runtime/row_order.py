"""Dask's shuffles, behind `merge`, `set_index` and `sort_values` too, order rows anew in every pass."""

import re
from typing import Any

import numpy as np

from minrisk.errors import InputError

_BARRIER = re.compile(r"(shuffle-)?barrier-[0-9a-f]{32}")


def _shuffles(collection: Any) -> set[str]:
    keys = collection.__dask_graph__() if hasattr(collection, "__dask_graph__") else ()
    names = (key[0] if isinstance(key, tuple) else key for key in keys)
    return {name for name in names if isinstance(name, str) and _BARRIER.fullmatch(name)}


def has_shuffle(collection: Any) -> bool:
    return bool(_shuffles(collection))


def check_shuffled_together(X: Any, vectors: dict[str, Any]) -> None:
    """Columns of one frame go through one shuffle. Anything else is paired with X by position."""
    given = {name: values for name, values in vectors.items() if np.ndim(values)}
    if all(hasattr(v, "divisions") and v.npartitions == X.npartitions for v in (X, *given.values())):
        return
    own = _shuffles(X)
    for name, values in given.items():
        if _shuffles(values) != own:
            raise InputError(
                f"The rows of X and {name} cannot be paired: a merge, sort or shuffle gives them a new order "
                "each time. Pass columns of one Dask frame, or first persist it or write it to files."
            )


def order_by_content(columns: tuple[Any, ...]) -> np.ndarray:
    """An order of a partition's rows that does not depend on the one in which they came."""
    import pandas as pd

    hashes = np.uint64(0)
    for values in filter(np.ndim, columns):
        table = values if hasattr(values, "iloc") else pd.DataFrame(values)
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_pandas_object(table, index=False).to_numpy()
    return np.argsort(hashes)
