"""Dealing rows into batches, each row once in an epoch."""

import numpy as np

Array = np.ndarray
_LARGE = 2**14
_STRATA, _LONGEST_RUN = 16, 128


class Batches:
    """A batch is runs of `run` neighbouring rows, which a large table can read at full speed.

    Each 16 runs come from 16 different stretches of the table, so a batch of sorted rows is a fair sample.
    """

    def __init__(self, n_rows: int, least_size: int, rng: np.random.Generator) -> None:
        self.n_rows, self.rng = n_rows, rng
        longest = min(least_size // _STRATA, _LONGEST_RUN) if n_rows >= _LARGE else 1
        self.run = next((run for run in range(longest, 1, -1) if least_size % run == 0), 1)
        self.starts = np.empty(0, dtype=np.intp)

    @property
    def ends_epoch(self) -> bool:
        return not len(self.starts)

    def ahead(self, size: int, most: int) -> Array:
        """The starts of the next batches, a row for each, short of the epoch's last. None is yet drawn."""
        count = max(size // self.run, 1)
        return self.starts[: count * min(most, max(len(self.starts) // count - 2, 0))].reshape(-1, count)

    def skip(self, batches: Array) -> None:
        self.starts = self.starts[batches.size :]

    def draw(self, size: int) -> Array:
        """The first row of each run. A remainder of under half a batch joins it."""
        if self.ends_epoch:
            depth = -(-self.n_rows // (self.run * _STRATA))
            runs = self.rng.permuted(np.arange(depth * _STRATA).reshape(_STRATA, depth), axis=1)
            starts = self.rng.permuted(runs, axis=0).T.ravel() * self.run
            self.starts = starts[starts < self.n_rows]
        count = max(size // self.run, 1)
        count = len(self.starts) if len(self.starts) < 1.5 * count else count
        batch, self.starts = self.starts[:count], self.starts[count:]
        return batch
