"""Results to standard output; notices and progress to standard error.

Everything is plain text, so markup and escape codes in users' data are shown and never obeyed.
"""

import io
import json
import math
import shutil
import sys
import textwrap
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from minrisk.errors import MinriskWarning, printable
from minrisk.runtime.progress import QUIET_SECONDS, listener

notices: list[str] = []


class Held(dict[Hashable, tuple[int, Callable[[int], str] | None]]):
    """Notices that wait for those of a table's other pieces: by topic, a count and its wording."""

    def __add__(self, later: "Held") -> "Held":
        both = Held(self)
        for topic, (count, wording) in later.items():
            before, first_wording = both.get(topic, (0, wording))
            both[topic] = before + count, first_wording
        return both

    def topics(self, kind: str) -> list[tuple[str, ...]]:
        """Those tuples that start with `kind`."""
        return [topic for topic in self if isinstance(topic, tuple) and topic[0] == kind]

    def tell(self) -> None:
        for topic, (count, wording) in self.items():
            if wording is None:
                notice(str(topic))
            else:
                tally(topic, count, wording)


_held: ContextVar[Held | None] = ContextVar("held", default=None)


@contextmanager
def holding() -> Iterator[Held]:
    """Keep this block's notices back."""
    token = _held.set(held := Held())
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def session() -> Iterator[None]:
    """Turn warnings into notices, and let any text be printed in any locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    notices.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("always", MinriskWarning)
        warnings.showwarning = lambda message, *_, **__: notice(str(message))
        yield


def notice(message: str) -> None:
    if (held := _held.get()) is not None:
        held[message] = 1, None
    elif message not in notices:
        notices.append(message)
        _tell(f"Note: {message}")


def tally(topic: Hashable, count: int, wording: Callable[[int], str]) -> None:
    """A notice whose count adds up over the pieces of a table. `wording` must survive pickling."""
    if (held := _held.get()) is None:
        notice(wording(count))
    else:
        held.update(held + Held({topic: (count, wording)}))


def not_yet_on_screen(messages: list[str]) -> list[str]:
    """Results that go to a file keep their caveats, but a screen has just shown them as notices."""
    one_screen = sys.stdout.isatty() and sys.stderr.isatty()
    return [message for message in messages if not (one_screen and message in notices)]


def status(message: str) -> None:
    _tell(message)


def fail(message: str) -> NoReturn:
    _tell(f"Error: {message}")
    raise SystemExit(2)


def _tell(message: str) -> None:
    """Logs get one line per message, which can be searched; a terminal gets it wrapped."""
    lines = [printable(line) for line in message.splitlines()]
    if sys.stderr.isatty():
        lines = ["\r\x1b[K" + _wrapped(line, "  ") for line in lines]  # First clear any line of progress.
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def _wrapped(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns - 1, 100)
    return textwrap.fill(
        text, max(width, 20), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def paragraph(text: str, indent: str = "") -> str:
    return _wrapped(printable(text), indent)


def grid(rows: Sequence[Sequence[Any]], align: str) -> str:
    """Aligned columns. `align` has a "<" or a ">" for each."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]

    def padded(cell: str, width: int, side: str) -> str:
        space = " " * (width - cell_len(cell))
        return cell + space if side == "<" else space + cell

    return "\n".join(("  " + "  ".join(map(padded, row, widths, align))).rstrip() for row in cells)


def print_sections(sections: Sequence[str]) -> None:
    print("\n\n".join(filter(None, sections)), flush=True)


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(json_ready({**record, "notices": notices}), indent=2, allow_nan=False), flush=True)


def json_ready(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(first_step: str) -> Iterator[Callable[[str], None]]:
    """Show the current step and the time so far. Yields the function that names the next step."""
    steps, start, finished = [first_step], time.monotonic(), threading.Event()
    live = sys.stderr.isatty()
    details: dict[int, str] = {}  # What the library last said of each step.

    def report() -> None:
        shown, pause = None, QUIET_SECONDS
        while not finished.wait(pause):
            step, pause = printable(steps[-1] + details.get(len(steps), "")), 0.25
            line = f"{step} ({time.monotonic() - start:.0f} s)"
            if live or step != shown:
                sys.stderr.write(f"\r\x1b[K{line}" if live else f"{line}\n")
                sys.stderr.flush()
            shown = step
        if live and shown:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    token = listener.set(lambda text: details.update({len(steps): f". {text}"}))
    try:
        yield steps.append
    finally:
        listener.reset(token)
        finished.set()
        reporter.join()
