"""One table, encoded once, on which subsets are searched for and then estimated."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products
from minrisk.data.few_terms import Narrower
from minrisk.data.lazy import lazily, together
from minrisk.data.moments import EPSILON
from minrisk.data.storage import SMALL
from minrisk.models.estimation import Estimate, Status, estimate_unpenalised, screen, with_theta
from minrisk.models.linear_training import Training
from minrisk.models.subset_candidates import find_kept, lay_out, make_candidates
from minrisk.models.subset_digits import count_distinct, finer_tie
from minrisk.models.subset_method import Method, Stage, at_size, run_method
from minrisk.objective.deviance import Deviance, estimates_theta
from minrisk.objective.loss import Loss
from minrisk.objective.risk import Risk, make_risk
from minrisk.runtime.caching import cached_property
from minrisk.runtime.progress import Clock
from minrisk.solvers.history import History
from minrisk.solvers.separation import separating_terms
from minrisk.solvers.solution import Solution
from minrisk.solvers.subsets.candidates import Candidates, Found, Subset
from minrisk.solvers.subsets.fetching import passes_for_folds, passes_for_steps, passes_per_gram
from minrisk.solvers.subsets.fits import Fits
from minrisk.solvers.subsets.glm_fits import GlmFits
from minrisk.solvers.subsets.least_squares import LeastSquares
from minrisk.solvers.subsets.rehearsal import rehearsed

Array = np.ndarray
_MOST_CHECKED_TERMS = 200  # With more, checking the digits would slow a heuristic down.


def _settled(coef: Array, value: float) -> Solution:
    return Solution(coef=coef, value=value, gap=0.0, converged=True, history=History([value]), curvature=None)


class _ThetaFits(GlmFits):
    """Every subset has its own theta, so negative log-likelihoods are compared, and no fit stops early."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.trusted_move = 0.0

    def solve(self, risk: Risk, start: Array) -> tuple[Risk, Solution, float]:
        def at_theta(loss: Loss, start: Any) -> Estimate:
            fixed, solution, _ = GlmFits.solve(self, make_risk(risk.design, loss, None, risk.held), start)
            return Estimate(risk=fixed, solution=solution, status=start[:0])

        found, design = with_theta(at_theta, risk.design, self.loss, start), risk.design
        assert isinstance(found.risk.loss, Deviance)
        saturated = design.mean_of(lazily(found.risk.loss.family.saturated, design.y, 1.0, 1.0))
        return found.risk, found.solution, found.solution.value - saturated


class Search:
    """status: of every term, whichever are chosen."""

    def __init__(self, training: Training, keep: Any) -> None:
        self.training, self.design, self.keep, schema = training, training.design, keep, training.schema
        self.status = screen(self.design, training.intercept)
        if training.intercept:  # Without one, a category needs all its levels when it stands alone.
            self.status[schema.base_terms(True)] = Status.OMITTED
        self.layout = lay_out(schema)
        kept = find_kept(schema, self.layout, training.rows.table, keep)
        self.candidates = make_candidates(self.layout, kept, self.status)
        self._fine_ties: list[float | None] = []  # Empty until it is first needed.
        self.sums: CrossProducts | None = None  # Of all rows, once folds or a partitioned pass have them.
        self._squares: LeastSquares | None = None  # Of the last search that had all rows' cross-products.

    @property
    def shift(self) -> float:
        """Taken off the target before it is squared, to keep its digits."""
        design = self.design
        if design.offset is not None:  # Any number near the mean will do, and is not worth a pass.
            design = design.sampled_rows or design
        target = design.y if design.offset is None else design.y - design.offset
        return design.mean_of(target) if self.training.intercept else 0.0

    @cached_property
    def saturating_rows(self) -> int | None:
        """How many different rows there are, if the terms may fit each exactly. Repeats are as weights."""
        return count_distinct(self.design, int(self.candidates.widths.sum()) + 1)

    @cached_property
    def saturated(self) -> float:
        """The mean log-likelihood of a perfect fit, at a dispersion of 1."""
        design, loss = self.design, self.training.loss
        if not isinstance(loss, Deviance) or estimates_theta(loss):
            return 0.0
        if design.weights is not None and loss.family.name == "binomial":  # The weights are trials.
            return lazily(loss.family.saturated, design.y, design.weights, 1.0).sum() / design.total_weight
        return design.mean_of(lazily(loss.family.saturated, design.y, 1.0, 1.0))

    def keep_sums(self, sums: CrossProducts) -> None:
        self.sums = sums
        if self.design.is_partitioned:
            self.design.plain_gram = sums.gram / sums.weight

    def _partitions_sums(self) -> CrossProducts | None:
        if self.design.is_partitioned and self.sums is None:
            self.keep_sums(cross_products(self.design, self.shift))
        return self.sums

    def fine_tie(self, method: Method, sums: CrossProducts | None = None) -> float | None:
        """If X'X lacks the digits, so that subsets must be fitted to the rows: how close losses tie.

        `sums`, of all rows, spare a pass.
        """
        design, loss = self.design, self.training.loss
        is_cheap = design.n_rows * design.n_terms <= SMALL and design.n_terms <= _MOST_CHECKED_TERMS
        is_checked = method.name in ("best", "backward") or (is_cheap and method.step is None)
        if not (loss.is_quadratic and is_checked and self.saturating_rows is None):
            return None
        if not self._fine_ties:
            sums = sums or self._partitions_sums()
            fits = LeastSquares(design, loss, self.candidates, self.shift, sums)
            if sums is None:
                fits.gram = design.plain_gram
            self._fine_ties.append(finer_tie(fits, lambda full: self.estimate(full, True).solution.value))
        return self._fine_ties[0]

    def wants_gram(self, method: Method, most: int, n_folds: int = 0) -> bool:
        """Whether all of X'X is needed, or costs less than the rows of it that forward steps would fetch."""
        if method.name in ("best", "backward"):
            return True
        design = self.design
        passes = passes_for_folds(design, most, n_folds) if n_folds else passes_for_steps(design, most)
        return passes_per_gram(design) <= passes

    def run(
        self, method: Method, most: int, clock: Clock, stage: Stage, sums: CrossProducts | None = None
    ) -> Found:
        """Subsets up to size `most`, of the design's rows or of those that `sums` has."""
        candidates = self.candidates if method.step is not None else self._rebased()
        found = self._run(candidates, method, min(most, len(candidates)), clock, stage, sums)
        moved = candidates.owners[(candidates.owners != self.candidates.owners) & (candidates.owners >= 0)]
        for size, subset in found.subsets.items():
            if subset.members[moved].any():  # So it will be estimated anew, against the user's base.
                found.subsets[size] = subset._replace(may_diverge=True)
        return found

    def _rebased(self) -> Candidates:
        """Against a separated base every contrast runs off, and fits crawl. The largest level stands in."""
        design, owners = self.design, self.candidates.owners.copy()
        if self.training.loss.is_quadratic or not design.storage.level_terms:
            return self.candidates
        separates = separating_terms(design, self.training.loss, self.training.intercept)
        for levels in design.storage.level_terms:
            bases = np.flatnonzero(separates[levels] & (self.status[levels] == Status.OMITTED))
            if len(bases):
                pair = levels.start + np.array([bases[0], design.moments.mean[levels].argmax()])
                owners[pair] = owners[pair[::-1]]
        return replace(self.candidates, owners=owners)

    def _run(
        self,
        candidates: Candidates,
        method: Method,
        most: int,
        clock: Clock,
        stage: Stage,
        sums: CrossProducts | None,
    ) -> Found:
        design, loss = self.design, self.training.loss
        fits: Fits
        if not loss.is_quadratic:
            fits = (_ThetaFits if estimates_theta(loss) else GlmFits)(design, loss, candidates)
        elif sums is None and (tie := self.fine_tie(method)) is not None:
            fits = GlmFits(design, loss, candidates)
            fits.tie = tie
        else:
            wants_gram = self.wants_gram(method, most)
            sums = sums or (self._partitions_sums() if wants_gram else None)
            fits = LeastSquares(design, loss, candidates, self.shift, sums, most)
            if sums is None and wants_gram:
                fits.gram = design.plain_gram
            if sums is None or sums is self.sums:
                self._squares = fits
        search = partial(run_method, method, most, design)
        if not design.is_partitioned:
            clock.begin(*stage)
            return search(fits, clock)
        if isinstance(fits, GlmFits):  # The folds run together, so each has all the time.
            clock.begin("Searching", 1.0)
            if method.step is None:
                return rehearsed(search, fits, clock, is_timed=method.name == "best")
            return search(fits, clock)
        with clock.resumed():  # However long the rows took to read, the search gets its time.
            clock.begin(*stage)
            return search(fits, clock)

    def estimate(self, subset: Subset, refit: bool) -> Estimate:
        """Over all terms. A refit is the linear model's own, with its care for digits and for separation."""
        training, status = self.training, self.status.copy()
        risk = make_risk(self.design, subset.loss)
        coef = np.zeros(risk.size)
        coef[subset.places] = subset.coef
        if not refit:
            return Estimate(risk, _settled(coef, risk.evaluate(coef).value), status)
        wanted = self.candidates.terms(subset.members)
        # A very few terms cost less to copy than a pass over all of them.
        if wanted.mean() > 1 / 32 and (solution := self._confirmed(risk, subset)) is not None:
            return Estimate(risk, solution, status)
        # Holding a few terms at zero costs less than copying all the others.
        design, terms = (
            (self.design, np.arange(len(wanted))) if wanted.mean() > 0.6 else Narrower(self.design)(wanted)
        )
        bases = np.flatnonzero(~wanted[terms])
        start = (
            risk.shaped(coef)[..., terms].ravel()
            if design.is_partitioned and not subset.may_diverge
            else None
        )
        own = estimate_unpenalised(
            design, training.loss, training.intercept, bases, training.settings, False, start=start
        )
        risk, found = make_risk(self.design, own.risk.loss), own.solution
        status[wanted] = own.status[wanted[terms]]
        risk.shaped(coef)[..., terms] = own.risk.shaped(found.coef)
        solution = found._replace(coef=coef, value=found.value - own.risk.penalty(found.coef))
        return own._replace(risk=risk, solution=solution, status=status)

    def _confirmed(self, risk: Risk, subset: Subset) -> Solution | None:
        """One pass mostly shows that cross-products gave the least squares, and refines their last digits."""
        if self._squares is None or self.design.is_partitioned:
            return None
        fitted, minimum, _ = self._squares.fit(subset.members)
        if not minimum.is_sound:
            return None
        coef = np.zeros(risk.size)
        coef[fitted.places] = fitted.coef
        point = risk.evaluate(coef)
        slopes = point.gradient[fitted.places]
        step = minimum.inverse.dot(slopes)
        if not slopes.dot(step) <= EPSILON * point.value:
            return None
        coef[fitted.places] -= step
        return _settled(coef, point.value)

    def finite(self, found: Found, sizes: list[int]) -> list[Subset]:
        return together(self.design.y, self._finite, [at_size(found, size) for size in sizes])

    def _finite(self, subset: Subset) -> Subset:
        """With the coefficients of this subset's model, which under separation rest on a prior."""
        if not subset.may_diverge:
            return subset
        estimate = self.estimate(subset, refit=True)
        places = np.flatnonzero(estimate.solution.coef)
        return subset._replace(places=places, coef=estimate.solution.coef[places], loss=estimate.risk.loss)
