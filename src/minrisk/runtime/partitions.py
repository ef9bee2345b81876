"""Passes over a Dask collection. This is all that knows Dask, and it is imported only for such input."""

import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial, reduce
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.optimization import cull

from minrisk.errors import InputError, counted
from minrisk.runtime.passes import Passes, record_pass
from minrisk.runtime.row_order import check_shuffled_together, has_shuffle
from minrisk.runtime.threads import own_threads

_FAN_IN = 8
_FILE = re.compile(r"'([^']+\.(?:parquet|parq|pq|csv|tsv|orc|json|npy)[^']*)'")


def _is_frame(values: Any) -> bool:
    return not hasattr(values, "chunks")


def _by_rows(values: Any) -> Any:
    """Each block of an array then holds whole rows."""
    return values if _is_frame(values) or values.ndim < 2 else values.rechunk({1: -1})


def _delayed_parts(values: Any) -> list[Any]:
    if _is_frame(values):  # Dask's full optimisation would merge partitions, and in each column differently.
        return values.simplify().to_delayed(optimize_graph=False)
    return list(values.to_delayed(optimize_graph=False).ravel())


def _count(values: Any) -> int:
    return values.shape[0]


def _stated_lengths(values: Any) -> list[int] | None:
    return None if _is_frame(values) or np.isnan(values.shape[0]) else list(values.chunks[0])


def _bundle(*parts: Any) -> tuple[Any, ...]:
    return parts


def _cut(edges: list[tuple[int, int]], *parts: Any) -> np.ndarray:
    return np.concatenate([np.asarray(part)[start:stop] for part, (start, stop) in zip(parts, edges)])


class _Recipe:
    """The tasks that load one partition, to be run inside the task that uses it.

    Left to itself, Dask now and then loads many partitions before it uses the first.
    """

    def __init__(self, graph: dict[Any, Any], key: Any) -> None:
        self.graph, self.key = graph, key

    def load(self) -> Any:
        piece = dask.get(self.graph, self.key)
        if "pyarrow" in sys.modules:  # Its allocator would keep the file's bytes, several partitions' worth.
            sys.modules["pyarrow"].default_memory_pool().release_unused()
        return piece

    @classmethod
    def of_each(cls, pieces: list[Any]) -> "list[_Recipe] | None":
        """None if partitions share tasks."""
        graph, recipes, seen = dask.delayed(list)(pieces).dask.to_dict(), [], set[Any]()
        for piece in pieces:
            own = cull(graph, [piece.key])[0]
            needs = (need for task in own.values() for need in getattr(task, "dependencies", ()))
            if not seen.isdisjoint(own) or any(need not in own for need in needs):
                return None
            seen.update(own)
            recipes.append(cls(own, piece.key))
        return recipes


def _work(function: Callable[..., Any], number: int, piece: Any) -> Any:
    piece = piece.load() if isinstance(piece, _Recipe) else piece
    with own_threads(1), np.errstate(all="ignore"):  # Dask's own threads keep the cores busy.
        return function(number, *piece)


def _naming_partition(function: Callable[..., Any], number: int, *arguments: Any) -> Any:
    try:
        return function(number, *arguments)
    except InputError as error:
        raise type(error)(f"In partition {number}: {error}") from None


def _merge(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    with np.errstate(all="ignore"):
        filled = [result for result in results if result is not None]
        return reduce(combine, filled) if filled else None


def _constant(value: Any) -> Any:
    """Sent once, and not with every task. It lies in the graph, so a lost worker loses nothing."""
    return dask.delayed(value, name=f"minrisk-{uuid4().hex}", traverse=False)


class Partitions:
    """A table and its vectors, cut at the same rows. A vector may also be None, one number, or in memory."""

    call: Callable[..., Any] = staticmethod(_naming_partition)  # How a pass runs a function on a partition.

    def __init__(self, X: Any, vectors: dict[str, Any], trusts_lengths: bool = True) -> None:
        X = _by_rows(X)
        self.X, self.trusts_lengths = X, trusts_lengths
        self.lengths, self.n_partitions = _stated_lengths(X), X.npartitions
        collections = [X, *(values for values in vectors.values() if np.ndim(values))]
        if all(dask.is_dask_collection(c) and _is_frame(c) and self._is_cut_alike(c) for c in collections):
            import dask.dataframe as dd

            # As one expression, so that a file that holds several of them is read once.
            options = {"align_dataframes": False, "enforce_metadata": False, "transform_divisions": False}
            self.pieces = _delayed_parts(
                dd.map_partitions(_bundle, X, *vectors.values(), meta=X._meta, **options)
            )
        else:
            parts = [self._cut_alike(name, values) for name, values in vectors.items()]
            self.pieces = [dask.delayed(_bundle)(*piece) for piece in zip(_delayed_parts(X), *parts)]
        self.is_shuffled = has_shuffle(self.pieces[0])
        if self.is_shuffled:
            check_shuffled_together(X, vectors)
        self.is_persisted = "distributed" in sys.modules and bool(
            sys.modules["distributed"].futures_of(collections)
        )
        self.recipes = None if self.is_persisted else _Recipe.of_each(self.pieces)

    def _is_cut_alike(self, values: Any) -> bool:
        """Unknown lengths are taken on trust here, and checked when the rows are read."""
        lengths = _stated_lengths(values)
        is_alike = self.trusts_lengths if lengths is None else lengths == self.lengths
        return is_alike and values.npartitions == self.n_partitions

    def _cut_alike(self, name: str, values: Any) -> Sequence[Any]:
        if not np.ndim(values):
            return [values] * self.n_partitions
        if not dask.is_dask_collection(values):
            parts, lengths = [np.asarray(values)], [len(values)]
        elif self._is_cut_alike(values := _by_rows(values)):
            return _delayed_parts(values)
        else:
            parts, lengths = _delayed_parts(values), self._lengths(values)
        self.lengths = self.lengths or self._lengths(self.X)
        if sum(lengths) != sum(self.lengths):
            raise InputError(
                f"X has {counted(sum(self.lengths), 'row')} but {name} has {sum(lengths):,}; they must match."
            )
        cut, own = [], np.cumsum([0, *lengths])
        for start, stop in pairwise(np.cumsum([0, *self.lengths])):
            met = np.flatnonzero((own[:-1] < stop) & (own[1:] > start)).tolist() or [0]
            edges = [(max(start - own[k], 0), stop - own[k]) for k in met]
            cutter = dask.delayed(_cut) if dask.is_dask_collection(values) else _cut
            cut.append(cutter(edges, *(parts[k] for k in met)))
        return cut

    def _lengths(self, values: Any) -> list[int]:
        if (lengths := _stated_lengths(values)) is not None:
            return lengths
        parts = _delayed_parts(values)
        return _compute(dask.delayed(list)([dask.delayed(_count)(part) for part in parts]), parts)

    def mapped(self, function: Callable[..., Any]) -> list[Any]:
        """`function(number, X, *vectors)` of each partition, not yet computed."""
        shared = _constant(partial(self.call, function))
        return [
            dask.delayed(_work)(shared, number, piece)
            for number, piece in enumerate(self.recipes or self.pieces)
        ]

    def reduce(self, function: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> Any:
        """One pass. Results merge on the workers, in a fixed order. None stands for no rows."""
        results, shared = self.mapped(function), _constant(partial(combine))
        while len(results) > 1:
            starts = range(0, len(results), _FAN_IN)
            results = [dask.delayed(_merge)(shared, *results[k : k + _FAN_IN]) for k in starts]
        return _compute(results[0], self.pieces)

    def stacked(self, function: Callable[..., np.ndarray], like: np.ndarray) -> Any:
        """A lazy array of each partition's results, which have a row for each of its rows."""
        import dask.array as da

        lengths: Any = self.lengths or [np.nan] * self.n_partitions
        blocks = [
            da.from_delayed(result, (length, *like.shape[1:]), meta=like)
            for result, length in zip(self.mapped(function), lengths)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _compute(result: Any, pieces: list[Any]) -> Any:
    passes: Passes | None = record_pass()
    try:
        value = result.compute(optimize_graph=False)
    except (InputError, MemoryError, CancelledError):
        raise
    except Exception as error:
        if type(error).__name__ == "KilledWorker":
            raise InputError(
                "Workers keep dying on the same partition. It may not fit in their memory: make partitions "
                f"smaller. Dask says: {error}"
            ) from None
        raise _damage(pieces, range(len(pieces))) or error from None
    if passes is not None:
        passes.add_answer(value)
    return value


def _damage(pieces: list[Any], suspects: range) -> InputError | None:
    """Dask's error does not say which partition failed to load, so halve until one is left."""
    try:
        dask.compute(*(dask.delayed(len)(pieces[k]) for k in suspects))
    except Exception as error:
        if len(suspects) > 1:
            half = len(suspects) // 2
            return _damage(pieces, suspects[:half]) or _damage(pieces, suspects[half:])
        tasks = dask.optimize(pieces[suspects[0]])[0].dask.values()
        files = set(_FILE.findall(" ".join(repr(getattr(task, "args", "")) for task in tasks)))
        source = f", from {files.pop()}," if len(files) == 1 else ""
        return InputError(f"Partition {suspects[0]}{source} cannot be read: {str(error).strip()}")
    return None


def stack(tables: Sequence[Any]) -> Any:
    """One table from the rows of several partitions, whose categories may differ."""
    first = tables[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(tables)
    if hasattr(first, "tocsr"):
        import scipy.sparse

        return scipy.sparse.vstack(tables, format="csr")
    if hasattr(first, "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(list(tables), uniform=True, ignore_index=True)
    import polars as pl

    labelled = [table.with_columns(pl.col(pl.Enum).cast(pl.Categorical)) for table in tables]
    return pl.concat(labelled, how="vertical_relaxed")
