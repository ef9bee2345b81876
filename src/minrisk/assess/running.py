"""Running many fits of any estimator on our threads."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeVar

from sklearn import config_context, get_config

from minrisk.assess.anatomy import is_own, shares_a_generator
from minrisk.assess.notices import listening
from minrisk.runtime.threads import own_threads, parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")
_FEW_ROWS = 2000
_BRIEF_SECONDS = (
    1.5e-3  # A fit this short is mostly Python, and threads would only queue for the interpreter.
)


@lru_cache(1)
def _openmp(n_modules: int) -> Any:
    """Looked for again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def run_each(
    function: Callable[[Item], Result], items: Sequence[Item], models: Sequence[Any], n_rows: int, n_jobs: Any
) -> list[Result]:
    """Results in the items' order. Warnings are dropped, except those that `function` listens for."""
    config = get_config() | {"enable_metadata_routing": False}  # Each thread has its own.
    openmp = None if all(map(is_own, models)) else _openmp(len(sys.modules))

    def run(item: Item) -> Result:
        with config_context(**config), openmp.limit(limits=1) if openmp else nullcontext():
            return function(item)

    results: list[Result] = []
    with listening(), own_threads(n_jobs):
        is_serial = any(map(shares_a_generator, models))
        if n_rows < _FEW_ROWS and len(items) > 8:
            results.append(run(items[0]))
            start = perf_counter()
            results.append(run(items[1]))
            is_serial |= perf_counter() - start < _BRIEF_SECONDS * len(models)
        rest = items[len(results) :]
        return results + (list(map(run, rest)) if is_serial else parallel_map(run, rest))
