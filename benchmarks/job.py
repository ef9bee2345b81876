"""What a job and its contenders are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Call = Callable[[], Any]


def ladder(loosest: int, tightest: int) -> tuple[float, ...]:
    """Tolerances from 10**loosest down to 10**tightest, two to a decade."""
    rungs = [float(f"{digit}e{power}") for power in range(loosest - 1, tightest - 1, -1) for digit in (3, 1)]
    return (float(f"1e{loosest}"), *rungs)


@dataclass(frozen=True)
class Speedup:
    """A target: at least `factor` times as fast as the fastest peer."""

    factor: float

    def is_met(self, seconds: float, speedup: float | None) -> bool | None:
        return None if speedup is None else speedup >= self.factor

    def __str__(self) -> str:
        return f"{self.factor:g}x"


@dataclass(frozen=True)
class Within:
    """A target: no longer than `seconds`, whatever the peers do."""

    seconds: float

    def is_met(self, seconds: float, speedup: float | None) -> bool | None:
        return seconds <= self.seconds

    def __str__(self) -> str:
        return f"{self.seconds:g} s"


@dataclass(frozen=True)
class Contender:
    """One way to do a job. It runs in a process of its own, in a scratch folder.

    `prepare(data, tolerance)` is not timed: it imports the library and returns the call that is.
    Converting the data belongs inside that call. `read` turns the call's result into the answer that
    the job checks, also untimed. `tolerances` run from loosest to tightest.
    """

    name: str
    prepare: Callable[[Any, Any], Call]
    read: Callable[[Any], Any] = lambda result: result
    tolerances: Sequence[float | None] = (None,)
    is_peer: bool = True
    target: Speedup | Within | None = None


@dataclass(frozen=True)
class Job:
    """A piece of work, and how to tell whether it was done well enough.

    `make_data(rng, scale)` and `reference(data)` run once, and their results must pickle. An answer is
    accurate if `gap(data, reference, answer)` is within `max_gap` of zero. `memory_limit(data)` gives
    the bytes that minrisk may use beyond the input.
    """

    name: str
    description: str
    make_data: Callable[[np.random.Generator, float], Any]
    contenders: Sequence[Contender]
    reference: Callable[[Any], Any] = lambda data: None
    gap: Callable[[Any, Any, Any], float] | None = None
    max_gap: float = 1e-6
    measures_memory: bool = True
    memory_limit: Callable[[Any], int] | None = None

    def data(self, scale: float = 1.0, seed: int = 0) -> Any:
        return self.make_data(np.random.default_rng(seed), scale)

    def contender(self, name: str) -> Contender:
        return {contender.name: contender for contender in self.contenders}[name]
