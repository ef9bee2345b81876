"""Bootstrap resamples, as how often each row was drawn."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from minrisk.errors import InputError, counted
from minrisk.runtime.threads import parallel_map, split_evenly
from minrisk.solvers.settings import check_seed

Array = np.ndarray
MOST_ROUNDS = 100_000


def round_seeds(rounds: Any, random_state: Any, least: int = 1) -> Array:
    """One for each round, so that rounds can run in any order, and more rounds keep the earlier ones."""
    if isinstance(rounds, bool) or not (isinstance(rounds, Integral) and least <= int(rounds) <= MOST_ROUNDS):
        raise InputError(f"rounds must be a whole number from {least} to {MOST_ROUNDS:,}; got {rounds!r}.")
    check_seed(random_state)
    return np.random.default_rng(random_state).integers(2**31, size=int(rounds))


def stream_of(seed: int) -> np.random.Generator:
    """Unrelated to the stream that a model with this seed would draw from."""
    return np.random.default_rng([seed, 1])


def next_seed(seed: int) -> int:
    return int(np.random.default_rng([seed, 2]).integers(2**31))


@dataclass
class Bootstrap:
    """Each round draws `n_units` times, with replacement, from that many rows or groups.

    group_of_row: numbered from 0, or None where each row is a unit.
    """

    seeds: Array
    n_units: int
    group_of_row: Array | None

    @classmethod
    def of(cls, n_rows: int, groups: Array | None, seeds: Array) -> "Bootstrap":
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        n_units = n_rows if groups is None else int(groups.max()) + 1
        if n_units < 2:
            unit = "sample" if groups is None else "group"
            raise InputError(f"Resampling needs at least 2 {unit}s; there is {counted(n_units, unit)}.")
        return cls(seeds, n_units, groups)

    @property
    def n_rows(self) -> int:
        return self.n_units if self.group_of_row is None else len(self.group_of_row)

    def draw(self, seed: int) -> Array:
        drawn = stream_of(seed).integers(self.n_units, size=self.n_units)
        # The chance of a count past 255 is below 1e-500.
        counts = np.bincount(drawn, minlength=self.n_units).astype(np.uint8)
        return counts if self.group_of_row is None else counts[self.group_of_row]

    def counts(self, rounds: slice = slice(None)) -> Array:
        """Rounds by rows."""
        seeds = self.seeds[rounds].tolist()
        counts = np.empty((len(seeds), self.n_rows), dtype=np.uint8)

        def fill(part: slice) -> None:
            for k in range(part.start, part.stop):
                counts[k] = self.draw(seeds[k])

        parallel_map(fill, split_evenly(len(seeds), 16 if self.n_rows > 5000 else 1))
        return counts
