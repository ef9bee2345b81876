"""Searches of a partitioned table, whose fits share their passes.

A search asks for one fit at a time. So it is rehearsed: a fit that is not at hand is predicted from a
quadratic, and noted. The noted fits are then made together, and the search starts again. A rehearsal that
needed no prediction is the search itself.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import cast

import numpy as np

from minrisk.data.lazy import together
from minrisk.errors import InputError
from minrisk.runtime.progress import Clock
from minrisk.solvers.newton import newton
from minrisk.solvers.subsets.candidates import Found, Subset
from minrisk.solvers.subsets.expansion import Expansion
from minrisk.solvers.subsets.fits import Entries, Fit, Fits, Postponed
from minrisk.solvers.subsets.glm_fits import MOST_SCORED, GlmFits, spread
from minrisk.solvers.subsets.quadratic import Minimum

Array = np.ndarray
_LEAST_NOTED, _MOST_NOTED = 16, 128
_MOST_NOTED_ENTRIES = 2**22  # Of the Hessians that one pass brings back.
_CAUTION = 1.2  # On the slack, once predictions are in play: a rival that is overlooked costs more passes.
_FAR = 0.01  # Where the loss is predicted to change by a greater share, the sample knows a better start.


def rehearsed(search: Callable[[Fits, Clock], Found], fits: GlmFits, clock: Clock, is_timed: bool) -> Found:
    """If it `is_timed`, rounds shrink to the time that is left, and it ends where the fits at hand do."""
    rehearsal, patient, most = _Rehearsal(fits), copy(clock), _MOST_NOTED
    patient.deadline, patient.shows_progress = np.inf, False
    hurried = copy(patient)
    hurried.deadline = -np.inf
    while True:
        if is_up := is_timed and clock.is_up:
            most = _MOST_NOTED
            with suppress(Postponed):
                return search(rehearsal.restarted(0), patient)
        before = clock.left
        with suppress(Postponed):
            found = search(rehearsal.restarted(most), hurried if is_up else patient)
        if not (count := rehearsal.fit_noted()):
            return found
        if is_timed and (taken := before - clock.left) > 0:
            most = int(np.clip(count * clock.left / taken, _LEAST_NOTED, _MOST_NOTED))
        clock.report(lambda: f"{len(rehearsal.fitted):,} subsets fitted")


class _Rehearsal(GlmFits):
    """Fits are known by their members.

    guide: the quadratic that predicts: that of the last real score tests, and at first of all candidates.
    """

    def __init__(self, real: GlmFits) -> None:
        vars(self).update(vars(real), is_heavy=False)
        self.real, self.fitted, self.expanded = real, dict[bytes, Fit](), dict[bytes, Expansion]()
        self.first_guide = self._overall()
        self.restarted(0)

    def restarted(self, most_noted: int) -> "_Rehearsal":
        self.most_noted, self.room, self.slack = most_noted, _MOST_NOTED_ENTRIES, self.real.slack
        self.noted: dict[bytes, tuple[Array, Minimum | None, bool]] = {}
        self.noted_tests: dict[bytes, Array] = {}
        self.guide: Expansion | None = self.first_guide
        self.trusted_value = self.first_value
        return self

    def _overall(self) -> Expansion | None:
        """Of all rows, around the sample's fit of all candidates."""
        everything, self.first_value = np.ones(len(self.candidates), dtype=bool), np.nan
        if self.candidates.widths.sum() * self.loss.n_outputs > MOST_SCORED:
            return None
        if (start := self._on_sample(everything, None)) is None:
            return None
        expansion = self.real.expand(everything, self.loss, start)
        self.first_value = expansion.point.value
        return expansion.about_zero() if np.isfinite(expansion.hessian.sum() + self.first_value) else None

    def _on_sample(self, members: Array, guess: Minimum | None) -> Minimum | None:
        risk, places = self.real.risk_of(members)
        if (rows := risk.design.sampled_rows) is None or rows.n_rows < 10 * risk.size:
            return None
        # A faint ridge keeps a level that the sample lacks, or that separates it, near zero.
        risk = risk.on(rows)
        risk.ridge = np.r_[0.0, risk.design.mean_squares[1:]] * 0.1 / rows.n_rows
        for terms in rows.storage.level_terms:  # By its mean square, a rare level would hardly be held.
            risk.ridge[terms] = 1 / rows.total_weight
        try:
            start = None if guess is None else spread(guess, places)
            solution = newton(risk, True, start, 0.1 / rows.n_rows, 12)
        except InputError:  # The sample may hold one class only.
            return None
        if not solution.converged:
            return None
        return Minimum(solution.value, places, places[:0], solution.coef, np.empty((0, 0)))

    def _note(self, members: Array, guess: Minimum | None) -> None:
        if members.tobytes() in self.noted:
            return
        if len(self.noted) >= self.most_noted or self.room < 0:
            raise Postponed
        is_far = guess is None or not abs(guess.value - self.trusted_value) <= _FAR * abs(guess.value)
        self.noted[members.tobytes()] = members.copy(), guess, is_far
        self.room -= (self.candidates.widths[members].sum() * self.loss.n_outputs) ** 2
        self.slack = _CAUTION * self.real.slack

    def _guide_for(self, members: Array) -> Expansion | None:
        return None if self.guide is None or (members & ~self.guide.covered).any() else self.guide

    def fit(self, members: Array, guess: Minimum | None = None, thresholds: Array | None = None) -> Fit:
        if (known := self.fitted.get(members.tobytes())) is not None:
            return known
        if guess is None and (guide := self._guide_for(members)) is not None:
            terms = guide.places % self.design.n_terms
            guess = guide.minimum(np.flatnonzero(self.candidates.terms(members)[terms]))
        self._note(members, guess)
        if guess is None:
            raise Postponed
        return Fit(Subset(members, guess.value, guess.places, guess.coef, self.loss), guess, guess.value)

    def entries(self, fit: Fit, allowed: Array) -> Entries:
        members = fit.subset.members
        if (expansion := self.expanded.get(members.tobytes())) is not None:
            self.guide, self.trusted_value = expansion.about_zero(), fit.subset.value
        else:
            self._note(members, fit.minimum)
            self.noted_tests[members.tobytes()] = allowed
            if (expansion := self._guide_for(members)) is None:
                raise Postponed
        gains, guess = self.score_tests(expansion, fit, allowed)
        # Real and predicted losses are compared, so both count from this fit's.
        return Entries(gains, lambda k: cast(Minimum, guess(k))._replace(value=fit.subset.value - gains[k]))

    def fit_noted(self) -> int:
        """How many there were."""
        return len(together(self.design.y, self._make, list(self.noted), most=_MOST_NOTED))

    def _make(self, key: bytes) -> None:
        members, guess, is_far = self.noted[key]
        if key not in self.fitted:
            fit = self.real.fit(members, (self._on_sample(members, guess) if is_far else None) or guess)
            self.fitted[key] = fit._replace(minimum=fit.minimum._replace(origin=None))
        if key in self.noted_tests:
            expansion = self.real.expand_around(self.fitted[key].subset, self.noted_tests[key])
            self.expanded[key] = expansion._replace(
                point=expansion.point._replace(curvature=None), origin=None
            )
