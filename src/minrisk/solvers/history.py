"""What a solver went through."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Array = np.ndarray
Watch = Callable[[Array, float], bool]
MOST_TRACKED = 100


class History(NDArrayOperatorsMixin):
    """The objective at the start and after each step. It acts as the array `values`.

    seconds: when each was reached; NaN where that is not known, as in a model from a file.
    points: the iterates, for up to 100 variables; otherwise None.
    """

    def __init__(self, values: Iterable[float] = (), watch: Watch | None = None) -> None:
        """`watch(coef, value)` sees each step, and says whether to stop."""
        self._values, self._began, self.watch, self.was_stopped = list(values), perf_counter(), watch, False
        self._times = [np.nan] * len(self._values)
        self._points: list[Array] = []

    def record(self, coef: Array, value: float) -> None:
        """`coef` is kept, not copied."""
        self._values.append(value)
        self._times.append(perf_counter() - self._began)
        self.track(coef)
        if self.watch is not None:
            self.was_stopped = self.watch(coef, value)

    def track(self, coef: Array) -> None:
        """A point on the way, such as the end of one coordinate's move."""
        if coef.size <= MOST_TRACKED:
            self._points.append(coef)

    def is_over(self, most_steps: int) -> bool:
        return self.was_stopped or len(self._values) > most_steps or self._values[-1] < -1e100  # Unbounded.

    def with_points(self, convert: Callable[[Array], Array] | None) -> "History":
        """A copy that watches nothing, with its points converted or dropped."""
        history = History(self._values)
        history._times, history.was_stopped = self._times, self.was_stopped
        history._points = [] if convert is None else list(map(convert, self._points))
        return history

    @classmethod
    def total(cls, parts: list["History"]) -> "History":
        """Of separate problems, as if they took their steps together."""
        steps = np.arange(max(map(len, parts)))
        history = cls(np.sum([part.values.take(steps, mode="clip") for part in parts], axis=0).tolist())
        history._times = np.sum([part.seconds.take(steps, mode="clip") for part in parts], axis=0).tolist()
        history.was_stopped = any(part.was_stopped for part in parts)
        return history

    @property
    def values(self) -> Array:
        return np.array(self._values)

    @property
    def seconds(self) -> Array:
        return np.array(self._times)

    @property
    def points(self) -> Array | None:
        return np.array(self._points) if self._points else None

    def plot(self) -> Any:
        """A Matplotlib figure. `plot_histories` compares several."""
        from minrisk.plots.solvers import plot_histories

        return plot_histories({"objective": self})

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, position: Any) -> Any:
        return self._values[position] if isinstance(position, int) else self.values[position]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._values, dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def __repr__(self) -> str:
        return f"<History of {len(self) - 1:,} steps, from {self[0]:.6g} to {self[-1]:.6g}>"
