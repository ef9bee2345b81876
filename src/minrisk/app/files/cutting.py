"""Where a text table can be cut into runs of whole lines, found in one walk of bounded memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minrisk.app.files.layout import Layout
from minrisk.errors import InputError

_LONGEST_LINE = 1 << 26


class Span(NamedTuple):
    """From `start` to `stop` in bytes of text, or in rows of Parquet. `n_rows` counts blank lines too."""

    start: int
    stop: int
    first_line: int
    n_rows: int


class OnDisk:
    """A file's bytes by slices. A memory map would count all that was ever read as in use."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.size)
        with open(self.path, "rb") as stream:
            stream.seek(start)
            return stream.read(max(stop - start, 0))


def cut_lines(layout: Layout, content: OnDisk | bytes, most_bytes: int) -> Iterator[Span]:
    """The last run is never short, so that any notes and totals below the table have rows above them."""
    unit = _code_unit(layout)
    start, line, size = layout.start, layout.first_line, most_bytes
    while start < len(content):
        left = len(content) - start
        block = content[start : start + (left if left <= size else min(size, left // 2))]
        ends = _line_ends(np.frombuffer(block, unit, len(block) // unit.itemsize), layout)
        if left <= size:
            yield Span(start, len(content), line, len(ends) + 1)
            return
        if len(ends):
            stop = start + (int(ends[-1]) + 1) * unit.itemsize
            yield Span(start, stop, line, len(ends))
            start, line, size = stop, line + len(ends), most_bytes
        elif (size := 2 * size) > max(_LONGEST_LINE, 4 * most_bytes):
            raise InputError(
                f"Line {line:,} of {layout.source} does not end within {len(block):,} bytes. It may have a "
                "stray quotation mark. If the file never puts cells in quotes, pass --no-quotes."
            )


def _code_unit(layout: Layout) -> np.dtype:
    size = len("\n\n".encode(layout.encoding)) - len("\n".encode(layout.encoding))
    is_big = layout.encoding.endswith("be") or layout.byte_order_mark.endswith(b"\xfe\xff")
    return np.dtype(f"{'>' if is_big else '<'}u{size}")


def _line_ends(codes: np.ndarray, layout: Layout) -> np.ndarray:
    """Those outside quotes. `codes` start a line."""
    ends = np.flatnonzero(codes == ord("\n"))
    if not len(ends):  # Old Mac line ends. The last code may be half of a Windows one.
        ends = np.flatnonzero(codes[:-1] == ord("\r"))
    if layout.dialect.quotes and len(quotes := np.flatnonzero(codes == ord('"'))):
        return ends[np.searchsorted(_enclosing(codes, quotes, str(layout.separator)), ends) % 2 == 0]
    return ends


def _enclosing(codes: np.ndarray, quotes: np.ndarray, separator: str) -> np.ndarray:
    """Without the marks in the middle of a bare cell, as in `5" nails`."""
    before = codes[quotes - 1]
    starts_cell = np.isin(before, [ord(separator), ord("\n"), ord("\r")]) | (quotes == 0)
    starts_cell |= (before == ord(" ")) & (codes[np.maximum(quotes - 2, 0)] == ord(separator))
    if (starts_cell | (before == ord('"')))[::2].all():
        return quotes
    kept: list[int] = []
    for place, may_open in zip(quotes.tolist(), starts_cell.tolist()):
        if len(kept) % 2 or may_open or (kept and kept[-1] == place - 1):
            kept.append(place)
    return np.array(kept, dtype=np.intp)
