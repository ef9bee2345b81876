"""What runs in a worker process: one contender on one case."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import joblib
import numpy as np

from benchmarks.job import Call, Contender
from benchmarks.memory import peak_bytes
from benchmarks.sweep.plan import CASES
from benchmarks.sweep.tables import FORMS, Posed, for_peers, make_table, make_target
from benchmarks.sweep.task import Case

MIN_SECONDS, LONG_RUN = 0.15, 0.25
LONGEST_REPEATED = 3.0  # Of a peer's runs. minrisk's first may have compiled, so is always repeated.


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()
    os.killpg(0, signal.SIGKILL)


def begin(folder: str) -> None:
    os.setpgid(0, 0)
    os.chdir(folder)
    threading.Thread(target=_end_with_parent, name="minrisk-sweep", daemon=True).start()
    os.dup2(os.open("worker.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    warnings.simplefilter("ignore")


@lru_cache(1)
def posed(name: str) -> tuple[Posed, Posed]:
    """The problem as the harness reads it, and in the case's form."""
    case = CASES[name]
    (n_rows, n_columns), (kind, convert), task = case.shape, FORMS[case.form], case.task
    X = joblib.Memory("tables", verbose=0).cache(make_table)(kind, n_rows + task.new_rows, n_columns)
    y = make_target(task.target, X)
    problem = task.pose(X[:n_rows], y[:n_rows]) if task.new_rows else task.pose(X, y)
    problem = replace(problem, X_new=X[n_rows:], y_new=y[n_rows:])
    return problem, replace(problem, X=convert(problem.X))


def load(name: str) -> None:
    posed(name)


def _call(case: Case, contender: Contender, tol: float | None) -> Call:
    problem = posed(case.name)[1]

    def converted() -> Any:
        return for_peers(problem.X, case.form)

    if not contender.is_peer or converted() is problem.X:
        return contender.prepare(problem, tol)
    call = contender.prepare(replace(problem, X=converted()), tol)
    return lambda: (converted(), call())[1]  # The conversion is the peer's cost too.


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _scores(case: Case, contender: Contender, result: Any) -> Any:
    score: Callable = case.task.score or (lambda *_: 1.0)
    return np.asarray(score(posed(case.name)[0], contender.read(result)), float).tolist()


def reference(name: str) -> Any:
    case = CASES[name]
    ours = case.task.ours
    return _scores(case, ours, _call(case, ours, ours.tolerances[-1])()) if case.task.score else 1.0


def attempt(name: str, peer: int | None, tol: float | None, best: Any, hopeless: float) -> dict[str, Any]:
    """One rung of minrisk or a peer. It is timed in earnest only if accurate, and not `hopeless`ly slow."""
    case = CASES[name]
    contender = case.task.ours if peer is None else case.task.peers[peer]
    call = _call(case, contender, tol)
    seconds, result = _timed(call)
    scores = _scores(case, contender, result)
    gap = case.task.gap(scores, scores if best is None else best)
    is_warm = contender.name in _warm and peer is not None
    _warm.add(contender.name)
    is_last = gap <= case.task.max_gap or tol == contender.tolerances[-1]
    # One slow run may be a stall, so whatever could be the fastest peer is repeated.
    if (is_last and seconds <= hopeless) or (not is_warm and (is_last or seconds > hopeless)):
        times = [_timed(call)[0]] if seconds < LONGEST_REPEATED or peer is None else [seconds]
        while sum(times) < MIN_SECONDS or (len(times) < 3 and times[0] < LONG_RUN):
            times.append(_timed(call)[0])
        seconds = min(seconds, *times)
    return {"seconds": seconds, "tolerance": tol, "gap": gap, "scores": scores}


_warm: set[str] = set()


def memory(name: str, tol: float | None) -> int | None:
    case = CASES[name]
    return peak_bytes(_call(case, case.task.ours, tol))
