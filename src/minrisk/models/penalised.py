"""A penalised linear model on one training table, at any number of penalties."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.data.by_column import only_terms
from minrisk.data.cross_products import CrossProducts
from minrisk.data.design import make_design
from minrisk.data.moments import Moments
from minrisk.models.estimation import Estimate, Status, estimate_unpenalised, screen, with_theta
from minrisk.models.linear_training import Training
from minrisk.models.penalties import term_weights
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import against_first_class, over_all_classes
from minrisk.objective.penalty import Penalty
from minrisk.objective.risk import make_risk
from minrisk.solvers.newton import newton
from minrisk.solvers.paths import largest_useful_alpha, plain_risk, solve_path, suits_cross_products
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


class Penalised:
    def __init__(self, training: Training, whole: "Penalised | None" = None) -> None:
        """A fold takes its penalty weights from the `whole`, by name, since it may lack some terms."""
        self.training, self.design, given = training, training.design, training.options.penalty_weights
        n_terms = self.design.n_terms
        if given is None:
            self.weights = np.ones(n_terms)
        elif whole is None or whole.design.n_terms == n_terms:
            self.weights = term_weights(training.schema, n_terms, given)
        else:
            by_name = dict(zip(whole.training.schema.term_names, whole.weights))
            self.weights = np.array([by_name.get(name, 1.0) for name in training.schema.term_names])
        self.status = screen(self.design, training.intercept)
        self.free = np.flatnonzero((self.weights == 0) & (self.status == Status.ESTIMATED))
        self.n_classes = 1 if training.loss.n_outputs == 1 else training.loss.n_outputs + 1
        prior = self.null.prior if len(self.free) else np.zeros(n_terms)
        self.penalty = self.penalty_for(self.design.moments, self.status > 0)._replace(prior=prior)

    def penalty_for(self, moments: Moments, held: Array) -> Penalty:
        """Scaled by these moments. An infinite weight holds its term at zero."""
        squares, share = self.training.penalty_scales(moments), self.training.lasso_share
        excluded = np.isinf(self.weights)
        weights = np.where(excluded, 1.0, self.weights)
        lasso, ridge = share * weights * np.sqrt(squares), (1 - share) * weights * squares
        return Penalty(lasso, ridge, np.zeros(len(held)), held | excluded)

    @cached_property
    def null(self) -> Null:
        """Unpenalised terms may be aliased or separated, as in any unpenalised fit; this marks them."""
        training, design, own = self.training, self.design, np.r_[0, self.free]
        if len(self.free):
            centred = design.moments.mean - design.storage.term_centres()
            moments = Moments(centred[own], design.moments.variance[own])
            part = make_design(
                only_terms(design.storage, self.free), moments, design.y, design.weights, design.offset
            )
            bases = np.flatnonzero(np.isin(own, training.schema.base_terms(training.intercept)))
            risk, solution, self.status[own], *_ = estimate_unpenalised(
                part, training.loss, training.intercept, bases, Settings(), False
            )
        else:
            held = None if training.intercept else np.ones(1, dtype=bool)

            def solve(loss: Loss, _: Array | None) -> Estimate:
                risk = make_risk(design.without_columns(), loss, held=held)
                return Estimate(risk, newton(risk, True), self.status)

            risk, solution, *_ = with_theta(solve, design.without_columns(), training.loss, None)
        coef, prior = np.zeros((self.n_classes, design.n_terms)), np.zeros(design.n_terms)
        coef[:, own] = solution.coef if self.n_classes == 1 else over_all_classes(risk.shaped(solution.coef))
        prior[own] = 0.0 if risk.ridge is None else risk.ridge
        return Null(coef.ravel(), risk.loss, prior)

    def grid(self) -> Array:
        """From a penalty that flattens every coefficient to one that hardly touches any."""
        design, penalty, share = self.design, self.penalty, self.training.lasso_share
        point = plain_risk(design, self.null.loss).evaluate(self.null.coef)
        weights_are_counts = design.weights is not None and np.all(design.weights == np.round(design.weights))
        n_rows = design.total_weight if weights_are_counts else design.n_rows
        is_wide = np.count_nonzero(~penalty.held) > n_rows
        bend = (
            1.0 if point.curvature is None else design.mean_of(np.atleast_2d(point.curvature).mean(axis=0))
        ) or 1.0
        shrunk = (penalty.ridge > 0) & ~penalty.held
        curvatures = bend * (
            design.mean_squares[shrunk] / penalty.ridge[shrunk] if shrunk.any() else np.ones(1)
        )
        mildest_ridge = np.median(curvatures) * (1e-3 if is_wide else 1e-5)
        if share < 1e-3:
            return np.geomspace(100 * max(curvatures.max(), curvatures.sum() / n_rows), mildest_ridge, 50)
        largest = (1 + 1e-9) * largest_useful_alpha(point.gradient, penalty) or 1.0
        least = largest * (1e-2 if is_wide else 1e-4)
        # The lasso's range follows the target's units and the ridge's does not, so a mix must span both.
        return np.geomspace(largest, min(least, 100 * mildest_ridge) if shrunk.any() else least, 100)

    def trace(self, alphas: Array, sums: CrossProducts | None = None) -> list[Traced]:
        """In the order given, though each fit starts from that of the next larger penalty."""
        training, falling = self.training, np.unique(alphas[alphas > 0])[::-1]
        traced: list[Traced] = []
        if estimates_theta(training.loss):
            for alpha in falling:
                traced.append(self._with_theta(alpha, traced[-1] if traced else None))
        elif len(falling):
            arguments = (self.penalty, falling, self.null.coef, training.settings, sums)
            traced = [
                Traced(point, training.loss) for point in solve_path(self.design, training.loss, *arguments)
            ]
        by_alpha = dict(zip(falling.tolist(), traced))
        if not alphas.all():
            by_alpha[0.0] = self._as_traced(training.estimate_unpenalised(False))
        return [by_alpha[alpha] for alpha in alphas.tolist()]

    def polished(self, traced: Traced, alpha: float) -> Traced:
        """A point of a long path, as accurate as a fit at that penalty alone."""
        point, loss = traced
        settings, is_exact = self.training.settings, suits_cross_products(self.design, loss)
        if settings.tol is not None or is_exact or not self.training.lasso_share:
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
        risk, (coef, value, gap, converged, history, _), *_ = estimate
        values = coef if self.n_classes == 1 else over_all_classes(risk.shaped(coef)).ravel()
        terms = np.flatnonzero(values)
        return Traced(
            PathPoint(terms, values[terms], value - risk.penalty(coef), gap, converged, history), risk.loss
        )

    def coefficients(self, point: PathPoint) -> Array:
        """For the centred terms; with several classes a row for each, and unpenalised terms sum to zero."""
        coef = point.dense(self.n_classes * self.design.n_terms)
        if self.n_classes == 1:
            return coef
        matrix, own = coef.reshape(self.n_classes, -1), np.r_[0, self.free]
        matrix[:, own] -= matrix[:, own].mean(axis=0)
        return matrix

    def estimate(self, traced: Traced) -> Estimate:
        point, loss = traced
        coef = self.coefficients(point)
        flat, first_class = against_first_class(coef), None if coef.ndim == 1 else coef[0]
        solution = Solution(flat, point.mean_loss, point.gap, point.converged, point.history, None)
        return Estimate(make_risk(self.design, loss), solution, self.status, first_class=first_class)
