"""Values that stay with the rows of a partitioned table. The client holds only the recipe for them.

`lazily`, `total`, `sampled` and `together` take plain arrays too, so the code that calls them serves both.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import add, getitem
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minrisk.data.program import Program, Step
from minrisk.runtime.lockstep import Lockstep

MOST_AT_ONCE = 128
_ROW_WISE = (np.where, np.clip, np.round, np.isin, np.searchsorted)


class Source:
    """Partitions, with `reduce(function, combine)`. `sample` stands in for one of them, on the client."""

    def __init__(self, partitions: Any) -> None:
        self.partitions, self.lockstep = partitions, Lockstep(self._serve)
        self.sample: Any = None

    def _serve(self, requests: list[tuple["Lazy", Callable[[Any, Any], Any]]]) -> list[Any]:
        outputs, combiners = zip(*requests)
        return self.partitions.reduce(Program(outputs), partial(_combine_each, combiners))

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that goes to the workers may refer to its solver, but never needs the client's state."""
        return type(None), ()


def _combine_each(combiners: Sequence[Callable[..., Any]], first: list[Any], second: list[Any]) -> list[Any]:
    return [b if a is None else a if b is None else f(a, b) for f, a, b in zip(combiners, first, second)]


class Lazy(NDArrayOperatorsMixin, Step):
    """`function(*arguments)` in each partition. An array has the partition's rows along its last axis.

    known: reductions that need no further pass.
    """

    def __init__(
        self, source: Source, function: Callable[..., Any] | None, arguments: Sequence[Any], ndim: int = 1
    ) -> None:
        self.source, self.function, self.arguments, self.ndim = source, function, arguments, ndim
        self.known: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.source.__reduce__()

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("The rows of a partitioned table stay in their partitions.")

    __bool__ = __iter__ = __array__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` then only rebinds its name.
        return lazily(partial(ufunc, **options), *inputs) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in _ROW_WISE:
            return lazily(partial(function, **options), *arguments)
        if function in _REDUCTIONS:
            return _REDUCTIONS[function](*arguments, **options)
        return NotImplemented

    def __getitem__(self, key: Any) -> "Lazy":
        """The rows that a lazy mask marks, or of a matrix some outputs."""
        if isinstance(key, Lazy):
            return lazily(_masked, self, key, ndim=self.ndim)
        assert self.ndim == 2
        return lazily(getitem, self, key, ndim=1 + isinstance(key, slice))

    def _once(self, name: str, function: Callable[..., Any], combine: Callable[[Any, Any], Any] = add) -> Any:
        if name not in self.known:
            self.known[name] = total(function, self, combine=combine)
        return self.known[name]

    def __len__(self) -> int:
        return self._once("len", len) or 0

    def min(self) -> Any:
        return self._once("min", np.min, np.minimum)

    def max(self) -> Any:
        return self._once("max", np.max, np.maximum)

    def sum(self) -> Any:
        return self._once("sum", np.sum) or 0

    def any(self) -> bool:
        return bool(np.count_nonzero(self))

    def all(self) -> bool:
        return not np.logical_not(self).any()

    def mean(self) -> float:
        return _average(self)

    def std(self) -> float:
        return float(np.sqrt(np.square(self - self.mean()).mean()))


def _masked(values: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    return values[..., mask] if mask.any() else None


def _weighed(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.array([values.sum(), values.size], dtype=np.float64)
    return np.array([(values @ weights).sum(), weights.sum() * values.size / len(weights)])


def _average(values: Lazy, weights: Lazy | None = None) -> float:
    if (key := ("mean", id(weights))) not in values.known:
        weighed, weight = total(_weighed, values, weights)
        values.known[key] = (float(weighed / weight), weights)  # While it is held, its id is its own.
    return values.known[key][0]


_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.average: _average,
    np.all: Lazy.all,
    np.count_nonzero: lambda values: values._once("count", np.count_nonzero) or 0,
    np.ptp: lambda values: -np.subtract(*span(values)),
    np.unique: lambda values: values._once("unique", np.unique, np.union1d),
}


def lazily(function: Callable[..., Any], *arguments: Any, ndim: int | None = None) -> Any:
    """`function(*arguments)`: now, or in each partition if an argument is lazy.

    There it may return None for no rows, and whatever depends on that is then skipped.
    """
    lazy = [argument for argument in arguments if isinstance(argument, Lazy)]
    if not lazy:
        return function(*arguments)
    fixed = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]  # Solvers reuse their arrays.
    return Lazy(lazy[0].source, function, fixed, ndim or max(each.ndim for each in lazy))


def total(function: Callable[..., Any], *arguments: Any, combine: Callable[[Any, Any], Any] = add) -> Any:
    """`function(*arguments)`, merged over the partitions if an argument is lazy. That takes a pass."""
    result = lazily(function, *arguments)
    return result.source.lockstep.ask((result, combine)) if isinstance(result, Lazy) else result


def sampled(values: Any) -> Any:
    """Lazy values for the client's sample of the rows, or None if it has none. Others stay as they are."""
    return Program([values]).run(values.source.sample, True)[0] if isinstance(values, Lazy) else values


def together(
    rows: Any,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    otherwise: Callable[..., Any] = map,
    most: int = MOST_AT_ONCE,
) -> list[Any]:
    """The function of each item. If `rows`, any value per row, is lazy, the calls share their passes."""
    if isinstance(rows, Lazy):
        return rows.source.lockstep.together(function, items, most)
    return list(otherwise(function, items))


def at_once(rows: Any, *tasks: Callable[[], Any]) -> list[Any]:
    return together(rows, lambda task: task(), tasks)


def span(values: Any) -> tuple[float, float]:
    low, high = at_once(values, values.min, values.max)
    return float(low), float(high)


def class_weights(y: Any, weights: Any, n_classes: int) -> np.ndarray:
    """The weight of each class, which y numbers from 0."""
    if isinstance(y, Lazy) and (known := y.known.get(("weights", id(weights)))) is not None:
        return np.bincount(known[0].astype(np.intp), known[1], n_classes)
    return total(lambda own, w: np.bincount(own.astype(np.intp, copy=False), w, n_classes), y, weights)


def as_rows(mask: Any) -> Any:
    """What `take` wants: the marked rows' numbers, or a lazy mask as it is."""
    return mask if isinstance(mask, Lazy) else np.flatnonzero(mask)
