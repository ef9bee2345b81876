"""The kinds of subset search, and what one leaves."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.design import Design
from minrisk.runtime.progress import Clock
from minrisk.solvers.subsets.best import best_subsets
from minrisk.solvers.subsets.candidates import Found, Subset
from minrisk.solvers.subsets.fits import Fits
from minrisk.solvers.subsets.stagewise import stagewise
from minrisk.solvers.subsets.stepwise import backward, forward


class Method(NamedTuple):
    """A search. Stagewise has a `step`, or else adds `per_step` candidates at a time."""

    name: str
    per_step: int = 1
    step: float | None = None


class Stage(NamedTuple):
    """A search's name in reports, and its share of the time that is left."""

    name: str
    share: float


class Outcome(NamedTuple):
    """choice: the fields of a `Path` that say which of `sizes` was chosen, and why."""

    found: Found
    sizes: list[int]
    choice: dict[str, Any]
    folds_are_proved: bool = True

    @property
    def size(self) -> int:
        return self.sizes[self.choice["chosen"]]


def run_method(method: Method, most: int, design: Design, fits: Fits, clock: Clock) -> Found:
    if method.name == "best":
        return best_subsets(fits, most, clock)
    if method.name == "backward":
        return Found({size: subset for size, subset in backward(fits, clock).items() if size <= most})
    if method.step is not None:
        return Found(stagewise(fits, design, most, method.step, clock))
    return Found(forward(fits, most, clock, method.per_step))


def at_size(found: Found, size: int) -> Subset:
    """Or the largest there is: a stagewise fit may end early."""
    return found.subsets[min(size, max(found.subsets))]


def coefficients(subsets: list[Subset], size: int) -> np.ndarray:
    """A row of this size for each subset."""
    coefs = np.zeros((len(subsets), size))
    for row, subset in zip(coefs, subsets):
        row[subset.places] = subset.coef
    return coefs
