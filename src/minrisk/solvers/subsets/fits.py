"""Fitting one subset after another, each from what is known of a neighbour."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minrisk.objective.loss import Loss
from minrisk.solvers.subsets.candidates import Candidates, Subset
from minrisk.solvers.subsets.quadratic import Minimum

Array = np.ndarray


class Postponed(Exception):
    """A fit is not at hand, and must wait for a pass. A search that can end here does so."""


class Fit(NamedTuple):
    """`floor` is a lower bound on the subset's least loss: that loss itself, unless the fit stopped early."""

    subset: Subset
    minimum: Minimum
    floor: float


class Entries(NamedTuple):
    """The predicted fall of the loss if each candidate entered, minus infinity if it may not; and the fit."""

    gains: Array
    guess: Callable[[int], Minimum | None]


class Fits:
    """What searches need of a loss on a table.

    tie: losses closer than this count as equal.
    slack: the factor by which a predicted change of the loss may be off; 1 if predictions are exact.
    separated: a mean loss below this proves that the classes are separated.
    is_heavy: whether one fit is enough work to give to another thread.
    """

    candidates: Candidates
    loss: Loss
    tie: float
    slack: float
    is_heavy = False
    separated = -np.inf

    def fit(self, members: Array, guess: Minimum | None = None, thresholds: Array | None = None) -> Fit:
        """It may stop once it knows which side of each threshold the least loss is on, if above the last."""
        raise NotImplementedError

    def entries(self, fit: Fit, allowed: Array) -> Entries:
        raise NotImplementedError
