"""Running many fits of any estimator: on our threads, or in processes if the fits hold Python's lock."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from pickle import PicklingError
from time import perf_counter, process_time
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.externals.loky.process_executor import BrokenProcessPool
from sklearn import config_context, get_config

from minrisk.assess.anatomy import is_own, shares_a_generator
from minrisk.assess.notices import listening
from minrisk.data.table import Table
from minrisk.runtime.threads import (
    LEAST_THREADED_ENTRIES,
    own_threads,
    parallel_map,
    split_evenly,
    thread_count,
)

Item = TypeVar("Item")
Result = TypeVar("Result")
_START_SECONDS = 2.0  # What it costs to start processes, which joblib then keeps.
_DISPATCH_SECONDS = 0.05
_stalled_seconds = 0.0  # Processes start once waiting for the lock has cost as much as they would.


@lru_cache(1)
def _openmp(n_modules: int) -> Any:
    """Looked for again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _run(function: Callable[[Item], Result], config: dict[str, Any], is_foreign: bool, item: Item) -> Result:
    """Each thread has its own settings for scikit-learn and OpenMP."""
    with config_context(**config), _openmp(len(sys.modules)).limit(limits=1) if is_foreign else nullcontext():
        return function(item)


def _run_all(run: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    with listening(), own_threads(1):
        return list(map(run, items))


def run_each(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    models: Sequence[Any],
    n_jobs: Any,
    may_move: bool = True,
    X: Any = None,
) -> list[Result]:
    """Results in the items' order. Warnings are dropped, except those that `function` listens for.

    If it `may_move` to another process, `function` must change nothing but what it returns.
    `X` is the table that the models read, whose size tells whether threads would gain.
    """
    global _stalled_seconds
    is_foreign, is_serial = not all(map(is_own, models)), any(map(shares_a_generator, models))
    if not is_foreign and isinstance(X, Table):
        is_serial |= X.n_rows * X.n_columns < LEAST_THREADED_ENTRIES
    run = partial(_run, function, get_config() | {"enable_metadata_routing": False}, is_foreign)
    results: list[Result] = []
    with listening(), own_threads(n_jobs):
        n_threads, seconds = thread_count(), 0.0

        def on_threads(items: Sequence[Item]) -> list[Result]:
            return list(map(run, items)) if is_serial else parallel_map(run, items)

        if n_threads == 1 or len(items) <= 3 * n_threads:
            return on_threads(items)
        for _ in range(2):  # The first try may only have waited for an import.
            start, cpu_start = perf_counter(), process_time()
            results += on_threads(items[len(results) : len(results) + n_threads])
            seconds = perf_counter() - start
            if process_time() - cpu_start > max(1.4, n_threads / 3) * seconds:
                return results + on_threads(items[len(results) :])
        rest = items[len(results) :]
        remaining = seconds * len(rest) / n_threads
        if is_foreign and may_move and remaining > _DISPATCH_SECONDS:
            _stalled_seconds += remaining
            if _stalled_seconds > _START_SECONDS:
                parts = [rest[part] for part in split_evenly(len(rest), n_threads)]
                with suppress(PicklingError, BrokenProcessPool):
                    done = Parallel(n_threads, max_nbytes=None)(
                        delayed(_run_all)(run, part) for part in parts
                    )
                    return results + [result for part in done for result in part]
        is_serial |= seconds < 1e-3 * n_threads * len(models)  # Threads would only queue for the lock.
        return results + on_threads(rest)
