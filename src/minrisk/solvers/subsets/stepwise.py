"""Stepwise searches. A step takes the candidate that leaves the least loss; the path is a heuristic."""

from collections.abc import Callable

import numpy as np

from minrisk.runtime.progress import Clock
from minrisk.solvers.subsets.candidates import Subset, first_best, next_of_step, toggled
from minrisk.solvers.subsets.fits import Fit, Fits
from minrisk.solvers.subsets.growth import grow
from minrisk.solvers.subsets.least_squares import LeastSquares

Array = np.ndarray
_MOST_TRIALS = 10


def _best_trial(
    fits: Fits, before: Fit, hopes: Array, attempt: Callable[[int, Array | None], Fit], hurry: bool
) -> Fit:
    """Fit candidates in the order of the fall that each may bring at best, while one could still win."""
    best, hopes = None, hopes.copy()
    for _ in range(1 if hurry else _MOST_TRIALS if fits.slack > 1 else len(hopes)):
        candidate = first_best(hopes, fits.tie)
        if best is not None and hopes[candidate] <= before.subset.value - best.subset.value + fits.tie:
            break
        to_beat = None if best is None else np.array([best.subset.value - fits.tie])
        trial, hopes[candidate] = attempt(candidate, to_beat), -np.inf
        if best is None or trial.subset.value < best.subset.value - fits.tie:
            best = trial
    assert best is not None
    return best


def add_one(fits: Fits, fit: Fit, hurry: bool = False) -> Fit:
    members = fit.subset.members
    gains, guess = fits.entries(fit, fits.candidates.may_enter(members))
    if fit.subset.value < fits.separated:  # All then tie at no loss, wherever the fit happened to stop.
        gains = np.where(gains > -np.inf, 0.0, gains)

    def attempt(candidate: int, to_beat: Array | None) -> Fit:
        return fits.fit(toggled(members, candidate), guess(candidate), to_beat)

    return _best_trial(fits, fit, fits.slack * gains, attempt, hurry)


def drop_one(fits: Fits, fit: Fit) -> Fit:
    members = fit.subset.members
    hopes = np.where(
        fits.candidates.may_leave(members), -fit.minimum.costs(len(members)) / fits.slack, -np.inf
    )

    def attempt(from_end: int, to_beat: Array | None) -> Fit:  # Of equals, the later one goes.
        left = toggled(members, len(members) - 1 - from_end)
        return fits.fit(left, fit.minimum.without(members & ~left), to_beat)

    return _best_trial(fits, fit, hopes[::-1], attempt, hurry=False)


def forward(
    fits: Fits, most: int, clock: Clock, per_step: int = 1, may_hurry: bool = False
) -> dict[int, Subset]:
    """One ranking serves `per_step` entries. If it `may_hurry`, it trusts predictions once time is up."""
    if isinstance(fits, LeastSquares):
        return grow(fits, most, per_step, clock)
    fit = fits.fit(fits.candidates.kept)
    subsets, ranked = {fits.candidates.n_kept: fit.subset}, np.empty(0)
    for size in range(fits.candidates.n_kept + 1, most + 1):
        if per_step == 1:
            fit = add_one(fits, fit, may_hurry and clock.is_up)
        else:
            now, guess = fits.entries(fit, fits.candidates.may_enter(fit.subset.members))
            ranked = now if (len(subsets) - 1) % per_step == 0 else ranked
            candidate = next_of_step(ranked, now, fits.tie)
            fit = fits.fit(toggled(fit.subset.members, candidate), guess(candidate))
        subsets[size] = fit.subset
        clock.report(lambda size=size: f"size {size} of {most}")  # type: ignore[misc]
    return subsets


def backward(fits: Fits, clock: Clock, may_stop: bool = False) -> dict[int, Subset]:
    """If it `may_stop`, it leaves out the smaller sizes once time is up."""
    count = len(fits.candidates)
    fit = fits.fit(np.ones(count, dtype=bool))
    subsets = {count: fit.subset}
    while (size := count - len(subsets)) >= fits.candidates.n_kept and not (may_stop and clock.is_up):
        fit = drop_one(fits, fit)
        subsets[size] = fit.subset
        clock.report(lambda: f"down to size {size}")
    return subsets


def exchange(fits: Fits, subsets: dict[int, Subset], clock: Clock) -> None:
    """Improve each size from its neighbours, a step up or a step down, until none improves."""
    waiting = sorted(subsets, reverse=True)
    while waiting and not clock.is_up:
        size = waiting.pop()
        fit = fits.fit(subsets[size].members)
        for other, step in ((size + 1, add_one), (size - 1, drop_one)):
            if other in subsets and (found := step(fits, fit).subset).value < subsets[other].value - fits.tie:
                subsets[other] = found
                waiting = [*(each for each in waiting if each != other), other]
        clock.report(lambda: "exchanging columns")
