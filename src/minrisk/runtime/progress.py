"""Telling the user how long work is getting on, and when it must stop."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

QUIET_SECONDS = 2.0  # Shorter work shows no progress.

# A program with a display of its own sets this, and gets the reports in place of standard error.
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


class Clock:
    """One time limit, which several stages of work share."""

    def __init__(self, seconds: float | None, shows_progress: bool) -> None:
        self.started, self.shows_progress, self.stage, self.width = monotonic(), shows_progress, "", 0
        self.end = self.deadline = inf if seconds is None else self.started + seconds
        self.next_report, self.idle_since = self.started + QUIET_SECONDS, self.started

    def begin(self, stage: str, share: float) -> None:
        """The stage may use this share of the time that is left."""
        now = monotonic()
        self.stage, self.deadline = stage, now + share * (self.end - now)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """The time since the last such block, or since the start, does not count."""
        self.end += monotonic() - self.idle_since
        yield
        self.idle_since = monotonic()

    def uncounted(self, work: Callable[[], object]) -> None:
        before = monotonic()
        work()
        taken = monotonic() - before
        self.end, self.deadline = self.end + taken, self.deadline + taken
        self.next_report = self.next_report + taken

    @property
    def left(self) -> float:
        return self.deadline - monotonic()

    @property
    def is_up(self) -> bool:
        return monotonic() >= self.deadline

    def report(self, describe: Callable[[], str]) -> None:
        """A terminal gets one line that changes; a log or a notebook gets a new one now and then."""
        if not self.shows_progress or sys.stderr is None or (now := monotonic()) < self.next_report:
            return
        live, text = sys.stderr.isatty(), f"{self.stage}: {describe()}"
        self.next_report = now + (0.5 if live else 5.0)
        if (tell := listener.get()) is not None:
            return tell(text)
        text += f" ({now - self.started:.0f} s)"
        self.width = max(self.width, len(text) * live)
        print(f"\r{text:{self.width}}" if live else f"{text}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.width:
            print("\r" + " " * self.width, end="\r", file=sys.stderr, flush=True)
