"""How much memory a command may plan for, and what follows from that."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from minrisk.errors import InputError
from minrisk.runtime.threads import thread_count

_CEILING, _LARGEST_PIECE = 4_000_000_000, 96_000_000
_COPIES_IN_MEMORY, _PIECES_IN_BUDGET, _PIECES_PER_THREAD = 4, 40, 10
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Budget(NamedTuple):
    """usual: past this, streaming is preferred. most: for work that cannot stream."""

    usual: int
    most: int

    @classmethod
    def of(cls, text: str | None) -> "Budget":
        if text is not None:
            return cls(size := _bytes(text), size)
        available = _available()
        return cls(min(available // 2, _CEILING), available)

    def holds(self, n_bytes: int, at_a_pinch: bool) -> bool:
        return needed(n_bytes) <= (self.most if at_a_pinch else self.usual)

    @property
    def piece_bytes(self) -> int:
        return min(max(self.usual // _PIECES_IN_BUDGET, 4096), _LARGEST_PIECE)

    @property
    def n_threads(self) -> int:
        return max(min(self.usual // (_PIECES_PER_THREAD * self.piece_bytes), thread_count()), 1)


def needed(n_bytes: int) -> int:
    """The memory for a table of this size, with its copies in a fit."""
    return _COPIES_IN_MEMORY * n_bytes


def in_words(n_bytes: int) -> str:
    power = min(max(len(str(n_bytes)) - 1, 3) // 3, 4)
    return f"{float(f'{n_bytes / 1000**power:.2g}'):g} {' kMGT'[power]}B"


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", text.strip().lower())
    if not (found and float(found[1])):
        raise InputError(f"--memory, or MINRISK_MEMORY, takes a size such as 500MB or 8GB; got {text!r}.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2]))


def _available() -> int:
    """What the system can spare, within any container's limit."""
    sizes = []
    with suppress(OSError):
        sizes += [
            1024 * int(kb) for kb in re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())
        ]
    with suppress(AttributeError, ValueError, OSError):
        sizes = sizes or [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2]
    for path in _GROUP_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes, default=2 * _CEILING)
