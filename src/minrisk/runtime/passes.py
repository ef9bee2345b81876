"""Counting the passes over partitioned data."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class Passes:
    """count: how often the partitions were read. bytes_returned: the size of all that came back."""

    count: int = 0
    bytes_returned: int = 0

    def add_answer(self, answer: Any) -> None:
        self.bytes_returned += len(pickle.dumps(answer))


_current: ContextVar[Passes | None] = ContextVar("passes", default=None)


@contextmanager
def count_passes() -> Iterator[Passes]:
    """Count the passes that the calls in this block make over Dask collections."""
    token = _current.set(passes := Passes())
    try:
        yield passes
    finally:
        _current.reset(token)


def record_pass() -> Passes | None:
    if (passes := _current.get()) is not None:
        passes.count += 1
    return passes


def is_partitioned(X: Any) -> bool:
    """Whether it is a Dask collection, which it cannot be unless Dask is loaded."""
    return "dask" in sys.modules and hasattr(X, "npartitions") and hasattr(X, "__dask_graph__")
