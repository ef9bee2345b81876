"""What a task and a case of the sweep are, and short ways to name a contender."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import isfunction
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.glm_problem import as_matrix
from benchmarks.job import Call, Contender
from benchmarks.sweep.tables import FORMS, Posed

WORDS, WIDE = 50_000, (500, 5000)
_PLAIN = partial(Posed, loss="squared")


@dataclass(frozen=True)
class Task:
    """`score(problem, answer)` is lower for a better answer, or with `is_curve` should match the reference's.

    The reference is minrisk's answer at its last tolerance. A peer that beats it by the gap is reported.
    """

    name: str
    target: str | int
    ours: Contender
    peers: Sequence[Contender]
    score: Callable[[Posed, Any], Any] | None = None
    max_gap: float = 1e-6
    usual: tuple[int, int] = (100_000, 50)
    pose: Callable[[Any, np.ndarray], Posed] = _PLAIN
    is_curve: bool = False
    new_rows: int = 0

    def gap(self, scores: Any, reference: Any) -> float:
        gaps = np.asarray(scores) / reference - 1
        return float(np.max(np.abs(gaps) if self.is_curve else gaps))


class Case(NamedTuple):
    task: Task
    size: str
    form: str

    @property
    def name(self) -> str:
        return f"{self.task.name}/{self.size}/{self.form}"

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.task.usual
        if FORMS[self.form][0] == "text":
            n_rows, n_columns = n_rows // 5, WORDS
        return {
            "small": (max(n_rows // 100, 200), min(n_columns, 10) if n_columns < WORDS else 5000),
            "usual": (n_rows, n_columns),
            "large": (10 * n_rows, n_columns),
            "wide": WIDE,
        }[self.size]


def decades(loosest: int, tightest: int) -> tuple[float, ...]:
    return tuple(10.0**power for power in range(loosest, tightest - 1, -1))


def build(path: str, problem: Posed, options: dict[str, Any]) -> Any:
    """An option that is a function is one of the problem."""
    return resolve_name(path)(**{key: v(problem) if isfunction(v) else v for key, v in options.items()})


def fitting(
    path: str,
    tolerances: Sequence[float | None] = (None,),
    use: Callable[[Any, Any, Posed], Any] = lambda model, X, problem: model.fit(X, problem.y),
    dtype: Any = None,
    tolerance_name: str = "tol",
    **options: Any,
) -> Contender:
    """The estimator at this import path, which `use` fits. A peer's one-hot coding and `dtype` are timed."""
    is_peer = not path.startswith("minrisk")

    def table(problem: Posed) -> Any:
        X = as_matrix(problem.X) if is_peer and not path.startswith("glum") else problem.X
        return X if dtype is None else X.astype(dtype, copy=False)

    def prepare(problem: Posed, tol: float | None) -> Call:
        model = build(path, problem, options | ({} if tol is None else {tolerance_name: tol}))
        return lambda: use(model, table(problem), problem)

    name = " ".join([path.split(".")[0], path.split(".")[-1], *filter(is_word, [options.get("solver")])])
    return Contender(name + " float32" * bool(dtype), prepare, tolerances=tolerances, is_peer=is_peer)


def is_word(value: Any) -> bool:
    return isinstance(value, str)


def serial(peer: Contender, package: str = "") -> Contender:
    """`with_serial_blas` for the length of each call only, since the sweep's peers share a process."""

    def prepare(problem: Posed, tol: float | None) -> Call:
        pools, call = ThreadpoolController().select(user_api="blas"), peer.prepare(problem, tol)
        chosen = pools.select(filepath=[p["filepath"] for p in pools.info() if package in p["filepath"]])
        return chosen.wrap(limits=1)(call)

    return replace(peer, prepare=prepare)


def predicting(fit: Contender, method: str) -> Contender:
    """Predictions for the training rows. The fit is not timed."""

    def prepare(problem: Posed, tol: float | None) -> Call:
        predict = getattr(fit.prepare(problem, tol)(), method)
        return lambda: predict(as_matrix(problem.X) if fit.is_peer else problem.X)

    return replace(fit, prepare=prepare)
