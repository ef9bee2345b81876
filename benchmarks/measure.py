"""One contender's turn: find its tolerance, time it, and measure its memory."""

import statistics
import time
from dataclasses import dataclass
from typing import Any

from benchmarks.job import Call, Contender, Job
from benchmarks.memory import peak_bytes

MIN_RUNS = 3
MIN_SECONDS = 1.0


@dataclass(frozen=True)
class Measurement:
    """`problem` says why the contender has no time that counts."""

    problem: str | None = None
    seconds: float | None = None
    runs: int = 0
    tolerance: float | None = None
    gap: float | None = None
    peak_bytes: int | None = None


def measure(job: Job, contender: Contender, data: Any, reference: Any) -> Measurement:
    for tolerance in contender.tolerances:
        call = contender.prepare(data, tolerance)
        answer = contender.read(call())  # Also the warm-up.
        gap = job.gap(data, reference, answer) if job.gap else None
        # Beating the reference by more than the gap means that the reference is wrong.
        if gap is None or abs(gap) <= job.max_gap:
            break
    else:
        return Measurement("never came within the gap", tolerance=tolerance, gap=gap)
    times = time_runs(call)
    peak = peak_bytes(call) if job.measures_memory else None
    return Measurement(None, statistics.median(times), len(times), tolerance, gap, peak)


def time_runs(call: Call) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + MIN_SECONDS
    while len(times) < MIN_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
