"""One thread pool, and the map-and-reduce that runs on it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

from minrisk.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# On fewer, threads hand Python's lock back and forth at each NumPy call, and take over twice as long as one.
LEAST_THREADED_ENTRIES = 2**18
_NAME = "minrisk"
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@cache
def _core_count() -> int:
    from joblib import cpu_count  # It knows of affinity masks and container quotas.

    return cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_core_count(), _NAME)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  Its own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside: its idle threads spin and starve ours.

    Only the thread that set a limit can lift it, and the first caller in need not be the last one out.
    So if the program has threads of its own, a keeper thread does both.
    """

    def __init__(self) -> None:
        self.lock, self.keeper, self.limits = threading.Lock(), ThreadPoolExecutor(1, _NAME), ExitStack()
        self.callers, self.is_alone = 0, True

    def _run(self, action: Callable[[], object]) -> None:
        action() if self.is_alone else self.keeper.submit(action).result()

    def _limit(self) -> None:
        """threadpoolctl's `limit` describes every library first, which takes as long as a small fit."""
        for library in _blas().lib_controllers:
            self.limits.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(1)

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.is_alone = (
                    sum(not thread.name.startswith(_NAME) for thread in threading.enumerate()) == 1
                )
                self._run(self._limit)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self._run(self.limits.close)


_serial_blas = _SerialBlas()


def _after_fork() -> None:
    global _serial_blas
    _pool.cache_clear()
    _serial_blas = _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs != 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")


@contextmanager
def own_threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run the block on `n_jobs` of our threads. None is all cores; -1 too, and -2 all but one."""
    token = _n_jobs.set(n_jobs or _n_jobs.get())
    try:
        with _serial_blas:
            yield
    finally:
        _n_jobs.reset(token)


def thread_count() -> int:
    n_jobs = _n_jobs.get() or -1
    return min(n_jobs, _core_count()) if n_jobs > 0 else max(_core_count() + 1 + n_jobs, 1)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in the items' order. The caller works too, so nested calls cannot deadlock."""
    if len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            for _ in waiting:  # After an error or Ctrl-C, leave nothing for the other threads.
                pass

    n_helpers = min(thread_count(), len(items)) - 1
    helpers = [_pool().submit(copy_context().run, work) for _ in range(n_helpers)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def map_fits(function: Callable[[Item], Result], items: Sequence[Item], entries: float) -> list[Result]:
    """`parallel_map` for work that loops in Python, over arrays of about so many `entries`."""
    return parallel_map(function, items) if entries >= LEAST_THREADED_ENTRIES else list(map(function, items))


def parallel_sum(function: Callable[[Item], Any], items: Sequence[Item]) -> Any:
    """Sums in the items' order, so that the thread count changes no result. Reuses the first result."""
    total, *rest = parallel_map(function, items)
    for result in rest:
        total += result
    return total


def split_evenly(n_rows: int, n_blocks: int) -> list[slice]:
    edges = [n_rows * k // n_blocks for k in range(n_blocks + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def chunks(rows: slice, size: int) -> list[slice]:
    return [slice(start, min(start + size, rows.stop)) for start in range(rows.start, rows.stop, size)]
