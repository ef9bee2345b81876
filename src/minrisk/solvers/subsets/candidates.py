"""What a search chooses among, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minrisk.objective.loss import Loss
from minrisk.runtime.caching import cached_property

Array = np.ndarray
NEVER, ALWAYS = -2, -1
_OF_NEVER_AND_ALWAYS = np.array([False, True])


@dataclass
class Candidates:
    """Sets of terms that enter and leave a model whole. A subset is a mask over them, called its members.

    owners: each term's candidate, or ALWAYS for the intercept, or NEVER for a base level or a constant.
    kept: those that every subset has, with all that they need.
    needs: pairs of a candidate and each that it cannot stand without, those of lower order first.
    """

    owners: Array
    kept: Array
    needs: Array

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def n_kept(self) -> int:
        return int(np.count_nonzero(self.kept))

    @cached_property
    def widths(self) -> Array:
        return np.bincount(self.owners[self.owners >= 0], minlength=len(self))

    def terms(self, members: Array) -> Array:
        """A mask over the terms."""
        return np.concatenate((members, _OF_NEVER_AND_ALWAYS))[self.owners]

    def terms_of(self, candidate: int) -> Array:
        return (self.owners == candidate).nonzero()[0]

    def totals(self, by_term: Array) -> Array:
        return np.bincount(self.owners - NEVER, by_term, len(self) - NEVER)[-NEVER:]

    def may_enter(self, members: Array) -> Array:
        allowed = ~members
        if len(self.needs):
            allowed[self.needs[allowed[self.needs[:, 1]], 0]] = False
        return allowed

    def may_leave(self, members: Array) -> Array:
        allowed = members & ~self.kept
        allowed[self.needs[members[self.needs[:, 0]], 1]] = False
        return allowed


def toggled(members: Array, candidates: int | Array) -> Array:
    changed = members.copy()
    changed[candidates] = ~members[candidates]
    return changed


def first_best(gains: Array, tie: float) -> int:
    """Rounding must not decide between equals, such as a column and its copy: the earlier one wins."""
    return int((gains >= gains[gains.argmax()] - tie).argmax())


def leading(values: Array, count: int) -> Array:
    """The positions of the largest values, largest first."""
    some = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return some[np.lexsort((some, -values[some]))]


def next_of_step(ranked: Array, now: Array, tie: float) -> int:
    """The best by the gains at the step's start, unless it adds nothing now that others have entered."""
    if ranked is now:
        return first_best(now, tie)
    useful = np.where(now > tie, ranked, -np.inf)
    return first_best(useful if useful.max() > tie else now, tie)


class Subset(NamedTuple):
    """A fitted subset. `value` is its mean loss.

    places: where `coef` lies among all coefficients, which run over outputs and then centred terms.
    may_diverge: whether the loss may have no minimum here, so that `coef` is only a point on the way.
    """

    members: Array
    value: float
    places: Array
    coef: Array
    loss: Loss
    may_diverge: bool = False


class Found(NamedTuple):
    """Subsets by size. floors: what an exact search has proved that no subset's mean loss is below."""

    subsets: dict[int, Subset]
    floors: dict[int, float] | None = None

    @property
    def is_proved(self) -> bool:
        """Whether no exact search was cut short."""
        return all(floor >= self.subsets[size].value for size, floor in (self.floors or {}).items())
