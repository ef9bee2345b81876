"""The pieces of a large table, and where they are worked on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minrisk.app import terminal
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Table, no_rows
from minrisk.errors import counted
from minrisk.runtime.passes import Passes, record_pass

_HEAD_ROWS = 2000


@dataclass(frozen=True)
class Stream:
    """client: a Dask cluster's, or None for this process. passes: those made so far."""

    source: str
    pieces: list[Piece]
    client: Any
    passes: Passes

    @property
    def n_rows(self) -> int:
        """With any blank lines and notes."""
        return self.pieces[-1].first_row + self.pieces[-1].n_rows

    def head(self) -> Table:
        """The first rows, for the columns' names and types."""
        for piece in self.pieces:
            with terminal.holding():  # The first pass gives the same notices.
                table = piece.read()
            if table.frame.height:
                return replace(table.take(np.arange(min(table.frame.height, _HEAD_ROWS))), reread=None)
        raise no_rows(self.source)

    def tell(self) -> dict[str, int]:
        """Say how the table was read, and return that for the record."""
        n_pieces, n_passes = len(self.pieces), self.passes.count
        passes = "1 pass" if n_passes == 1 else f"{n_passes:,} passes"
        terminal.status(f"Streamed {self.source} in {counted(n_pieces, 'piece')}, with {passes}.")
        return {"pieces": n_pieces, "passes": n_passes}

    def each(self, function: Callable[[Piece], Any]) -> Iterator[Any]:
        """One pass, which yields each piece's result in order. In this process it needs no Dask."""
        record_pass()
        if self.client is None:
            return map(function, self.pieces)
        from minrisk.app.large.cluster import in_order

        return in_order(self.client, function, self.pieces)
