"""The rounds of a bootstrap: those that a linear model settles at once, and then the others, refitted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minrisk.assess.notices import Heard, overhear, pass_on
from minrisk.assess.refitting import Labelled, Refitter
from minrisk.assess.running import run_each
from minrisk.errors import counted, notify
from minrisk.models.resampled import Resampled, Solved
from minrisk.runtime.threads import check_jobs, chunks, own_threads
from minrisk.selection.bootstrap import Bootstrap, round_seeds

Array = np.ndarray
_MOST_WAITING_ENTRIES = 2**25


class Rounds:
    def __init__(self, data: Labelled, rounds: Any, random_state: Any, n_jobs: Any, least: int = 1) -> None:
        check_jobs(n_jobs)
        seeds = round_seeds(rounds, random_state, least)
        self.bootstrap, self.n_jobs = Bootstrap.of(len(data.target), data.sample.groups, seeds), n_jobs
        self.is_done, self.n_redrawn = np.zeros(len(seeds), dtype=bool), 0
        self.heard: list[Heard] = [[] for _ in seeds]

    @contextmanager
    def threads(self) -> Iterator[None]:
        with own_threads(self.n_jobs), np.errstate(all="ignore"):
            yield

    def solved_by(self, shared: Resampled | None) -> Iterator[tuple[Array, Array, list[Solved]]]:
        """In batches: the rounds' numbers, their counts, and their solutions."""
        if shared is None:
            return
        heard = overhear(shared.report)[1]
        for batch in shared.batches(len(self.is_done)):
            counts = self.bootstrap.counts(batch)
            solved = shared.solve(counts)
            self.is_done[batch] = [each is not None for each in solved]
            if not len(done := np.flatnonzero(self.is_done[batch])):
                return  # The table itself is at fault, so later batches would fare no better.
            for k in done:
                self.heard[batch.start + k] = heard
            kept = counts if len(done) == len(counts) else counts[done]
            yield batch.start + done, kept, [each for each in solved if each is not None]

    def refitted(
        self,
        refitters: Sequence[Refitter],
        fit: Callable[[Array, Array, int], Any],
        answer: Callable[[Any, Array], Any],
        size: int,
        keeps_fits: bool = True,
        needs_rows: bool = True,
    ) -> Iterator[tuple[int, Any, Array, Any]]:
        """For each other round in order: its number, its fit, its out-of-bag rows, and `answer(fit, rows)`.

        `size` is the most entries that an answer has.
        """
        seeds, models = self.bootstrap.seeds, [refitter.model for refitter in refitters]

        def heard_fit(rows: Array, counts: Array, seed: int) -> tuple[Any, Heard]:
            return overhear(fit, rows, counts, seed)

        def one(k: int) -> tuple[Any, ...]:
            found = refitters[0].first_fittable(heard_fit, self.bootstrap.draw, int(seeds[k]))
            (fitted, heard), counts, seed = found
            rows = np.flatnonzero(counts == 0)
            values = answer(fitted, rows) if len(rows) or not needs_rows else None
            return seed, heard, fitted if keeps_fits else None, rows, values

        pending = np.flatnonzero(~self.is_done).tolist()
        for batch in chunks(slice(0, len(pending)), max(_MOST_WAITING_ENTRIES // size, 8)):
            results = run_each(one, pending[batch], models, self.n_jobs, X=refitters[0].X)
            for k, (seed, heard, fitted, rows, values) in zip(pending[batch], results):
                self.heard[k] = heard
                self.n_redrawn, seeds[k] = self.n_redrawn + int(seed != seeds[k]), seed
                yield k, fitted, rows, values

    def report(self) -> None:
        pass_on(self.heard, "round")
        if self.n_redrawn:
            notify(
                f"{self.n_redrawn:,} of {counted(len(self.heard), 'resample')} could not be fitted, as when "
                "one has a single class, and were drawn again. So the fits vary less than they should."
            )
