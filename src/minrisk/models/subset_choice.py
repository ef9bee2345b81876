"""Which sizes to search, and the choice of one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from minrisk.data.lazy import at_once
from minrisk.errors import ConvergenceWarning, InputError, MinriskWarning, counted, listed
from minrisk.models.linear_notices import Notice, status_notices
from minrisk.models.subset_candidates import public_labels
from minrisk.models.subset_method import Method, Outcome, Stage, at_size
from minrisk.models.subset_path import check_has_likelihood, criterion, make_path
from minrisk.models.subset_search import Search
from minrisk.models.subset_validation import Validation
from minrisk.runtime.progress import Clock
from minrisk.selection.path import Path
from minrisk.solvers.subsets.best import MOST_TERMS
from minrisk.solvers.subsets.candidates import Found, Subset

Attempt = Callable[[Method, list[int]], Outcome]  # Searches these sizes, and chooses one.
MANY_CANDIDATES = 100  # With more, sizes are searched only as far as they keep helping.
_FIRST_REACH = 24
_MOST_FACTOR_ENTRIES = 2**28


class Chooser:
    """`options` is the estimator. `notices` are warnings; `notes` only go into the summary."""

    def __init__(self, options: Any, search: Search, method: Method, clock: Clock) -> None:
        self.options, self.search, self.method, self.clock = options, search, method, clock
        self.notices: list[Notice] = []
        self.notes: list[str] = []
        self.least, self.count = search.candidates.n_kept, len(search.candidates)
        self._check_limits()

    def _check_limits(self) -> None:
        search, name = self.search, self.method.name
        widths, n_rows = search.candidates.widths * search.training.loss.n_outputs, search.design.n_rows
        n_terms = int(search.candidates.widths.sum())
        if len(wide := np.flatnonzero(widths > MOST_TERMS)):
            labels = public_labels(search.training.schema, search.layout)
            raise InputError(
                f"A column may have up to {MOST_TERMS:,} coefficients in a subset search, and "
                f"{listed(labels[k] for k in wide)} has more. Merge its levels, or use the lasso."
            )
        if name == "backward" and (n_terms >= n_rows or widths.sum() > MOST_TERMS):
            raise InputError(
                f"Backward search starts from all {n_terms:,} terms, so it needs more rows than that, "
                f"and at most {MOST_TERMS:,} coefficients. X has {counted(n_rows, 'sample')}. "
                "Use search='forward'."
            )
        if name == "best" and search.design.n_terms > MOST_TERMS + 1:
            self.method = Method("forward")
            message = (
                f"An exact search takes up to {MOST_TERMS:,} terms, not {search.design.n_terms - 1:,}. "
                "Forward search, a heuristic, was used instead. Ask for it with search='forward'."
            )
            self.notices.append((message, ConvergenceWarning))
        if self.options.max_size is not None:
            self._check_sizes("max_size", [min(self.options.max_size, self.count)])

    def _check_sizes(self, option: str, sizes: list[int]) -> None:
        if min(sizes) < self.least:
            raise InputError(
                f"{option} is {min(sizes)}, but it counts what keep holds, which is {self.least}."
            )
        if max(sizes) > self.count:
            raise InputError(f"{option} is {max(sizes)}, but X has {self.count} feature(s) to choose from.")
        if self.options.max_size is not None and max(sizes) > self.options.max_size:
            raise InputError(f"{option} is {max(sizes)}, which is above max_size, {self.options.max_size}.")
        if max(sizes) * self.search.design.n_terms > _MOST_FACTOR_ENTRIES:
            raise InputError(
                f"With {self.search.design.n_terms:,} terms, {option} can be at most {self._affordable:,}."
            )

    @property
    def _affordable(self) -> int:
        return _MOST_FACTOR_ENTRIES // self.search.design.n_terms

    def _limit(self, share_of_rows: float) -> int:
        """Where terms can fit every row exactly, larger sizes say nothing."""
        if self.options.max_size is not None:
            return min(int(self.options.max_size), self.count)
        n_rows = self.search.saturating_rows
        limit = self.count if n_rows is None else min(self.count, max(int(share_of_rows * (n_rows - 1)), 1))
        return max(min(limit, self._affordable), self.least)

    def _sizes(self, most: int, method: Method) -> list[int]:
        return [*range(self.least, most, method.per_step), most]

    def _search(self, method: Method, most: int) -> Found:
        return self.search.run(method, most, self.clock, Stage("Searching", 1.0))

    def trace(self, sizes: list[int] | None) -> Path:
        """The path of these sizes, or of all."""
        if sizes is not None:
            self._check_sizes("size", sizes)
        is_capped = self.options.max_size is None and self.count > MOST_TERMS
        limit = min(self._limit(1.0), self.least + MANY_CANDIDATES) if is_capped else self._limit(1.0)
        found = self._search(self.method, limit if sizes is None else max(sizes))
        most = self._reached(found, max(sizes)) if sizes else max(found.subsets)
        reached = [size for size in sizes or () if size <= most]
        path = make_path(self.search, found, reached or self._sizes(most, self.method))
        self.notices += status_notices(self.search.training.schema, self.search.status)
        self._report(path, found, True)
        return path

    def choose(self, size: int | str | list[int]) -> tuple[Subset, Path]:
        if isinstance(size, int):
            self._check_sizes("size", [size])
            found = self._search(self.method, size if self.options.max_size is None else self._limit(1.0))
            size = self._reached(found, size)
            sizes = sorted({size, *self._sizes(max(found.subsets), self.method)})
            outcome = Outcome(found, sizes, {"chosen": sizes.index(size)})
        else:
            outcome = self._among_sizes(size)
        path = replace(make_path(self.search, outcome.found, outcome.sizes), **outcome.choice)
        path.optimal = path.optimal and outcome.folds_are_proved
        self._report(path, outcome.found, outcome.folds_are_proved)
        return at_size(outcome.found, outcome.size), path

    def _reached(self, found: Found, size: int) -> int:
        if size > (largest := max(found.subsets)):
            message = f"No move of this step lowers the loss past size {largest}, so the path ends there."
            self.notices.append((message, MinriskWarning))
        return min(size, largest)

    def _among_sizes(self, rule: str | list[int]) -> Outcome:
        options, method, limit = self.options, self.method, self._limit(0.5)
        attempt: Attempt
        if rule in ("aic", "bic"):
            check_has_likelihood(self.search, str(rule))
            self._check_weights()
            attempt = partial(self._by_criterion, str(rule))
        else:
            validation = Validation(self.search, options.cv, options.random_state)
            attempt = partial(validation.run, rule=options.cv_rule, clock=self.clock)
        if isinstance(rule, list):
            self._check_sizes("size", rule)
            return attempt(method, rule)
        if options.max_size is None and self.count > MANY_CANDIDATES and method.name != "backward":
            return self._while_promising(attempt, limit)
        return attempt(method, self._sizes(limit, method))

    def _by_criterion(self, name: str, method: Method, sizes: list[int]) -> Outcome:
        tasks = partial(self._search, method, max(sizes)), lambda: self.search.saturated
        found, _ = at_once(self.search.design.y, *tasks)
        sizes = self._sizes(max(found.subsets), method)
        scores = criterion(self.search, found, sizes, name, self.search.fine_tie(method))
        choice = {"criterion": scores, "criterion_name": name.upper(), "chosen": int(scores.argmin())}
        return Outcome(found, sizes, choice)

    def _while_promising(self, attempt: Attempt, limit: int) -> Outcome:
        """Reach further until the choice is well short of the end. Forward search scouts for an exact one."""
        scout = Method("forward") if self.method.name == "best" else self.method
        most = min(self.least + _FIRST_REACH * scout.per_step, limit)
        outcome = attempt(scout, self._sizes(most, scout))
        while outcome.size > 0.7 * most and most < limit:
            most = min(3 * most, limit)
            outcome = attempt(scout, self._sizes(most, scout))
        if scout != self.method:
            most = min(max(outcome.size * 3 // 2 + 5, self.least + 20), limit)
            outcome = attempt(self.method, self._sizes(most, self.method))
        if most < limit:
            self.notes.append(f"Sizes above {most:,} showed no promise and were not searched. See max_size.")
        return outcome

    def _check_weights(self) -> None:
        design = self.search.design
        if design.total_weight < design.n_rows / 2:
            message = (
                f"AIC and BIC count a weight as that many rows, and these {design.n_rows:,} rows weigh only "
                f"{design.total_weight:.4g} in all. If the weights are relative, scale them to a mean of 1."
            )
            self.notices.append((message, MinriskWarning))

    def _report(self, path: Path, found: Found, folds_are_proved: bool) -> None:
        if found.is_proved and folds_are_proved:
            return
        gaps = path.gaps
        assert gaps is not None
        parts = [f"The exact search reached its time limit of {self.options.time_limit:g} s."]
        if not found.is_proved:
            parts.append(
                f"{np.count_nonzero(gaps == 0)} of {counted(len(gaps), 'size')} are proved; at the others, "
                f"the best subset's training loss is at most {gaps.max():.2%} lower."
            )
        if path.chosen is not None:
            gap, size = gaps[path.chosen], path.values[path.chosen]
            parts.append(f"The chosen size, {size}, is " + (f"within {gap:.2%}." if gap else "proved."))
        if not folds_are_proved:
            parts.append("Searches inside cross-validation were cut short.")
        parts.append(
            "These are the best subsets found. Raise time_limit, lower max_size, or use search='forward'."
        )
        self.notices.append((" ".join(parts), ConvergenceWarning))
