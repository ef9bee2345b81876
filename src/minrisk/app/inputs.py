"""A command's table: one file or many, read into memory or streamed."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from minrisk.app.files.folders import find_parts, name_of
from minrisk.app.files.pieces import Piece
from minrisk.app.files.planning import plan_pieces, unpacked_size
from minrisk.app.files.table import Table, no_rows
from minrisk.app.files.tables import read_table
from minrisk.app.large.budget import Budget, in_words, needed
from minrisk.app.large.stream import Stream
from minrisk.app.options import Dialect
from minrisk.errors import InputError
from minrisk.runtime.passes import count_passes

_INSTALL = "Install it with: pip install 'minrisk[dask]'"


class Input:
    """source: what messages call it. name: what a record calls it.

    memory: the budget, such as 8GB. scheduler: the address of a Dask cluster.
    """

    def __init__(
        self, names: Sequence[Path], dialect: Dialect, memory: str | None, scheduler: str | None
    ) -> None:
        self.dialect, self.scheduler, self.budget = dialect, scheduler, Budget.of(memory)
        self.parts, self.source = find_parts(names), name_of(names)
        self.paths = [part.path for part in self.parts]
        self.is_one_file = self.paths == list(names[:1])
        self.name = names[0].name if len(names) == 1 and os.path.lexists(names[0]) else ""
        self.name = self.name or self.source

    def whole(self, as_text: bool = False, expected: Collection[str] = ()) -> Table:
        if self.is_one_file:
            return read_table(self.paths[0], self.dialect, as_text, expected)
        with ExitStack() as stack:
            table = self._pieces(sys.maxsize, stack)[0].read(as_text)
        if table.frame.is_empty():
            raise no_rows(self.source)
        return table

    @contextmanager
    def streaming(self, obstacle: str | None = None, needs_dask: bool = True) -> Iterator[Stream | None]:
        """None if the table is to be read whole. `obstacle` says why the command cannot stream, if so."""
        if self.scheduler is not None:
            self._check_for_cluster(obstacle)
        elif not self._must_stream(obstacle, lacks_dask=needs_dask and find_spec("dask") is None):
            yield None
            return
        with ExitStack() as stack:
            client = None
            if self.scheduler is not None:
                from minrisk.app.large import cluster

                client = stack.enter_context(cluster.connected(self.scheduler))
            elif needs_dask:
                import dask

                stack.enter_context(dask.config.set(scheduler="threads", num_workers=self.budget.n_threads))
            pieces = self._pieces(self.budget.piece_bytes, stack)
            if client is not None:
                cluster.check_files(client, pieces)
            yield Stream(self.source, pieces, client, stack.enter_context(count_passes()))

    def _check_for_cluster(self, obstacle: str | None) -> None:
        if obstacle is not None:
            raise InputError(f"{obstacle} That rules out --scheduler.")
        if find_spec("dask") is None or find_spec("distributed") is None:
            raise InputError(f"--scheduler needs Dask. {_INSTALL}")
        if pipes := [path for path in self.paths if path.exists() and not path.is_file()]:
            raise InputError(f"--scheduler needs files that workers can read, and {pipes[0]} is none.")

    def _must_stream(self, obstacle: str | None, lacks_dask: bool) -> bool:
        if not all(path.is_file() for path in self.paths):  # A pipe can be read only once.
            return False
        size = unpacked_size(self.parts, self.dialect, self.budget.usual)
        if self.budget.holds(size, at_a_pinch=lacks_dask or obstacle is not None):
            return False
        too_large = (
            f"{self.source} would take about {in_words(needed(size))} of memory, and the budget (--memory) "
            f"is {in_words(self.budget.most)}."
        )
        if obstacle is not None:
            raise InputError(f"{too_large} {obstacle}")
        if lacks_dask:
            raise InputError(f"{too_large} Reading it in pieces needs Dask. {_INSTALL}")
        return True

    def _pieces(self, most_bytes: int, stack: ExitStack) -> list[Piece]:
        folders, numbers = list[str](), count()

        def scratch() -> Path:
            if not folders:
                folders.append(stack.enter_context(TemporaryDirectory(prefix="minrisk-")))
            return Path(folders[0], str(next(numbers)))

        return plan_pieces(self.source, self.parts, self.dialect, most_bytes, scratch)
