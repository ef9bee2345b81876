"""The warnings of many fits, heard on any thread and passed on once."""

import re
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from minrisk.errors import AliasWarning, DataWarning, counted, notify

Result = TypeVar("Result")
Heard = list[tuple[Any, str]]

_heard: ContextVar[Heard | None] = ContextVar("heard", default=None)


class _Listener:
    """Warning filters belong to the whole process, so the first caller in and the last one out set them."""

    def __init__(self) -> None:
        self.lock, self.callers, self.filters = threading.Lock(), 0, ExitStack()

    def enter(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.filters.enter_context(warnings.catch_warnings(action="always"))
                show = warnings.showwarning

                def hear(message: Any, category: Any, *place: Any, **options: Any) -> None:
                    if (heard := _heard.get()) is None:
                        show(message, category, *place, **options)
                    else:
                        heard.append((category, str(message)))

                warnings.showwarning = hear
            self.callers += 1

    def leave(self) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self.filters.close()


_listener = _Listener()


@contextmanager
def listening() -> Iterator[Heard]:
    """Keeps this thread's warnings from the user. Threads that listen must start inside such a block."""
    heard: Heard = []
    token = _heard.set(heard)
    _listener.enter()
    try:
        yield heard
    finally:
        _listener.leave()
        _heard.reset(token)


def overhear(function: Callable[..., Result], *arguments: Any) -> tuple[Result, Heard]:
    with listening() as heard:
        return function(*arguments), heard


def pass_on(heard: Sequence[Heard], noun: str, subject: str = "") -> None:
    """Each kind of warning once, in its commonest words, with how many of the fits gave it.

    Rare levels come and go with the rows, so notices about columns are news only if every fit gave them.
    """
    messages: dict[Any, Counter[str]] = defaultdict(Counter)
    fits: dict[Any, set[int]] = defaultdict(set)
    for k, own in enumerate(heard):
        for category, message in own:
            kind = category, *re.findall(r"[^\W\d]+", message)[:2]
            messages[kind][message] += 1
            fits[kind].add(k)
    for kind, counts in messages.items():
        if len(fits[kind]) == len(heard) or not issubclass(kind[0], AliasWarning | DataWarning):
            share = f"{len(fits[kind]):,} of {counted(len(heard), noun)}"
            notify(f"In {share}{subject}: {counts.most_common(1)[0][0]}", kind[0])
