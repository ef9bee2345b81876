"""A penalised linear model on one training table, at any number of penalties."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.data.cross_products import CrossProducts
from minrisk.data.lazy import lazily, together
from minrisk.models.additive import estimate_additive, smooth_beside_penalty
from minrisk.models.estimation import Estimate, Status, estimate_unpenalised, screen, with_theta
from minrisk.models.lasso_ties import settle_ties
from minrisk.models.linear_training import Training
from minrisk.objective.corners import Cornered, may_be_sharp, spread_curvature
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import against_first_class, over_all_classes
from minrisk.objective.risk import make_risk
from minrisk.runtime.caching import cached_property
from minrisk.solvers.dispatch import fit_intercept
from minrisk.solvers.history import History
from minrisk.solvers.paths import (
    as_point,
    has_own_path,
    largest_useful_alpha,
    most_side_by_side,
    plain_risk,
    solve_path,
    suits_cross_products,
)
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import PathPoint, Solution

Array = np.ndarray


class Traced(NamedTuple):
    """A point of the path, with its loss, in which theta may have been estimated."""

    point: PathPoint
    loss: Loss


class Null(NamedTuple):
    """The fit of the unpenalised terms alone, with flat coefficients for every class."""

    coef: Array
    loss: Loss
    prior: Array


def _over_classes(curvature: Array) -> Array:
    return np.atleast_2d(curvature).mean(axis=0)


class Penalised:
    def __init__(self, training: Training) -> None:
        self.status = screen(training.design, training.intercept)
        smoothing, flattened = smooth_beside_penalty(training, self.status)
        training.design = training.design.flattened()
        self.training, self.design = training, training.design
        is_free = (training.penalty_weights == 0) & (smoothing == 0) & ~flattened
        self.free = np.flatnonzero(is_free & (self.status == Status.ESTIMATED))
        self.n_classes = 1 if training.loss.n_outputs == 1 else training.loss.n_outputs + 1
        prior = self.null.prior + smoothing if len(self.free) else smoothing
        self.penalty = training.penalty(self.design.moments, (self.status > 0) | flattened)._replace(
            prior=prior
        )

    @property
    def entries(self) -> int:
        """Roughly how many numbers a step works on."""
        return self.design.n_rows * self.design.n_terms * max(self.n_classes // 2, 1)

    @cached_property
    def null(self) -> Null:
        """Unpenalised terms may be aliased or separated, as in any unpenalised fit; this marks them."""
        training, design, own = self.training, self.design, np.append(0, self.free)
        if len(self.free):
            part = with_terms(design, self.free)
            bases = np.flatnonzero(np.isin(own, training.schema.base_terms(training.intercept)))
            risk, solution, self.status[own], *_ = estimate_unpenalised(
                part, training.loss, training.intercept, bases, Settings(), False
            )
        else:
            bare = design.without_columns()

            def solve(loss: Loss, _: Array | None) -> Estimate:
                risk, coef = fit_intercept(bare, loss, training.intercept)
                return Estimate(risk, Solution(coef, 0.0, 0.0, True, History(), None), self.status)

            risk, solution, *_ = with_theta(solve, bare, training.loss, None)
        coef, prior = np.zeros((self.n_classes, design.n_terms)), np.zeros(design.n_terms)
        coef[:, own] = solution.coef if self.n_classes == 1 else over_all_classes(risk.shaped(solution.coef))
        prior[own] = 0.0 if risk.ridge is None else risk.ridge
        return Null(coef.ravel(), risk.loss, prior)

    def grid(self) -> Array:
        """From a penalty that flattens every coefficient to one that hardly touches any."""
        design, penalty, share = self.design, self.penalty, self.training.lasso_share
        point = plain_risk(design, self.null.loss).evaluate(self.null.coef)
        n_rows = design.n_observations
        is_wide = np.count_nonzero(~penalty.held) > n_rows
        bend = (
            1.0 if point.curvature is None else design.mean_of(lazily(_over_classes, point.curvature, ndim=1))
        ) or 1.0
        if may_be_sharp(loss := self.null.loss):
            bend = spread_curvature(loss, design, self.null.coef)
        if isinstance(loss, Cornered) and not loss.is_smooth and self.training.intercept:
            point = point._replace(gradient=design.mean_products(loss.level_slopes(design, self.null.coef)))
        shrunk = (penalty.ridge > 0) & ~penalty.held
        # The intercept centres every term, also a sparse one that is stored without its centre.
        squares = design.moments.variance if self.training.intercept else design.mean_squares
        curvatures = bend * (squares[shrunk] / penalty.ridge[shrunk] if shrunk.any() else np.ones(1))
        mildest_ridge = np.median(curvatures) * (1e-3 if is_wide else 1e-5)
        if share < 1e-3:
            return np.geomspace(100 * max(curvatures.max(), curvatures.sum() / n_rows), mildest_ridge, 50)
        largest = (1 + (1e-9 if loss.is_smooth else 1e-4)) * largest_useful_alpha(
            point.gradient, penalty
        ) or 1.0
        least = largest * (1e-2 if is_wide else 1e-4)
        # The lasso's range follows the target's units and the ridge's does not, so a mix must span both.
        return np.geomspace(largest, min(least, 100 * mildest_ridge) if shrunk.any() else least, 100)

    def trace(self, alphas: Array, sums: CrossProducts | None = None) -> list[Traced]:
        """In the order given, though each fit starts from that of the next larger penalty."""
        training, falling = self.training, np.unique(alphas[alphas > 0])[::-1]
        traced: list[Traced] = []
        if estimates_theta(training.loss) and self.design.is_partitioned:
            most = most_side_by_side(len(self.null.coef))
            traced = together(self.design.y, lambda a: self._with_theta(a, None), list(falling), most=most)
        elif estimates_theta(training.loss):
            for alpha in falling:
                traced.append(self._with_theta(alpha, traced[-1] if traced else None))
        elif len(falling):
            arguments = (self.penalty, falling, self.null.coef, training.settings, sums)
            traced = [
                Traced(point, training.loss) for point in solve_path(self.design, training.loss, *arguments)
            ]
        by_alpha = dict(zip(falling.tolist(), traced))
        if not alphas.all():
            is_plain = training.roughness is None
            unpenalised = training.estimate_unpenalised(False) if is_plain else estimate_additive(training)[0]
            by_alpha[0.0] = self._as_traced(unpenalised)
        return [by_alpha[alpha] for alpha in alphas.tolist()]

    def polished(self, traced: Traced, alpha: float) -> Traced:
        """A point of a long path, as accurate as a fit at that penalty alone."""
        point, loss = traced
        settings, is_exact = self.training.settings, suits_cross_products(self.design, loss)
        is_rough = (self.training.lasso_share or self.design.is_partitioned) and has_own_path(
            loss, self.penalty, settings
        )
        # A small table's path keeps no full history, and one more fit costs it little.
        if (settings.tol is not None and not self.design.storage.is_small) or is_exact or not is_rough:
            return traced
        start = point.dense(len(self.null.coef))
        return Traced(
            solve_path(self.design, loss, self.penalty, np.array([alpha]), start, settings)[0], loss
        )

    def _with_theta(self, alpha: float, previous: Traced | None) -> Traced:
        def solve(loss: Loss, start: Array | None) -> Estimate:
            assert start is not None
            (point,) = solve_path(
                self.design, loss, self.penalty, np.array([alpha]), start, self.training.settings
            )
            return self.estimate(Traced(point, loss))

        start = self.null.coef if previous is None else previous.point.dense(self.design.n_terms)
        guess = self.null.loss if previous is None else previous.loss
        return self._as_traced(with_theta(solve, self.design, self.training.loss, start, guess))

    def _as_traced(self, estimate: Estimate) -> Traced:
        return Traced(as_point(estimate.risk, estimate.solution), estimate.risk.loss)

    def coefficients(self, traced: Sequence[Traced]) -> Array:
        """For the centred terms, by points. Classes add a middle axis, and their free terms sum to 0."""
        coefs: Array = np.zeros((len(traced), self.n_classes * self.design.n_terms))
        for coef, (point, _) in zip(coefs, traced):
            coef[point.terms] = point.values
        if self.n_classes == 1:
            return coefs
        coefs, own = coefs.reshape(len(traced), self.n_classes, -1), np.r_[0, self.free]
        coefs[..., own] -= coefs[..., own].mean(axis=1, keepdims=True)
        return coefs

    def shown_coefficients(self, traced: Sequence[Traced], unpenalised: Array | slice = slice(0)) -> Array:
        """With the lasso's ties settled, except at the `unpenalised` points."""
        coefs = self.coefficients(traced)
        kept = coefs[unpenalised].copy()
        settle_ties(coefs, self.design, self.penalty)[unpenalised] = kept
        return coefs

    def estimate(self, traced: Traced) -> Estimate:
        point, loss = traced
        (coef,) = self.shown_coefficients([traced])
        flat, first_class = against_first_class(coef), None if coef.ndim == 1 else coef[0]
        solution = Solution(
            flat, point.mean_loss, point.gap, point.converged, point.history, None, point.slopes
        )
        return Estimate(make_risk(self.design, loss), solution, self.status, first_class=first_class)
