"""A fitted local model. It is its training rows: the fits are made when predictions ask for them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from minrisk.data.design import Design
from minrisk.data.moments import Moments
from minrisk.data.storage import Storage
from minrisk.models.linear_fit import held_out_measure
from minrisk.models.local_space import LocalSpace, as_masses, weight_unit
from minrisk.objective.deviance import Deviance, deviance, estimates_theta
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.links import LINKS
from minrisk.objective.loss import Loss
from minrisk.solvers.local.cloud import Cloud, Distinct, distinct
from minrisk.solvers.local.fits import Problem
from minrisk.solvers.local.newton import PRIOR_STRENGTH, Prior
from minrisk.solvers.local.smoother import Scores, Smoother
from minrisk.solvers.local.sums import Sample
from minrisk.solvers.theta import best_theta

Array = np.ndarray
PRIOR_BOUNDS = {"logit": 12.0, "log": 12.0, "cloglog": 12.0, "probit": 5.0}
_MOST_THETA_ROUNDS, _PROBES = 20, 24


class _Recomputed:
    """Copies and pickles hold the fields, and none of what is worked out from them."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(eq=False)
class LocalRows(_Recomputed):
    """What the fits of all spans share. `points` is axes by rows."""

    space: LocalSpace
    loss: Loss
    points: Array
    y: Array
    weights: Array | None
    offset: Array | None

    @cached_property
    def cloud(self) -> Cloud:
        """A deviance is linear in the target, so tied rows merge whatever their targets are."""
        others = [] if isinstance(self.loss, Deviance) else [self.y]
        if self.offset is not None and not self.loss.is_quadratic:
            others.append(self.offset)
        return Cloud(self.points, as_masses(self.weights), others)

    @cached_property
    def found(self) -> Distinct:
        return self.cloud.found if self.offset is None or self.loss.is_quadratic else distinct(self.points)

    @cached_property
    def design(self) -> Design:
        moments = Moments(np.ones(1), np.zeros(1))
        return Design(Storage.intercept_only(len(self.y)), moments, self.y, self.weights, self.offset)

    @cached_property
    def spread(self) -> float:
        """The target's standard deviation; of several classes, the rarest's."""
        if self.loss.n_outputs > 1:
            share = np.bincount(self.y, self.weights).min() / self.design.total_weight
            return float(np.sqrt(share * (1 - share)))
        deviations = self.y - self.design.mean_of(self.y)
        return float(np.sqrt(self.design.mean_of(np.square(deviations, out=deviations)))) or 1.0

    @property
    def probes(self) -> Array:
        """A few points of the cloud, spread through it."""
        return np.unique(np.linspace(0, self.cloud.size - 1, _PROBES).astype(np.intp))

    def mass(self, span: float, n_left_out: int = 0) -> float:
        """How many rows a neighbourhood has."""
        total = self.design.total_weight / weight_unit(self.weights)
        return min(max(np.floor((total - n_left_out) * span + 1e-5), 1.0) + n_left_out, total)

    def median(self, values: Array) -> float:
        if self.weights is None:
            return float(np.median(values))
        totals = self.weights[order := values.argsort()].cumsum()
        return float(
            values[order[totals.searchsorted(totals[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))]].mean()
        )

    def problem(self, loss: Loss, degree: int, robustness: Array | None) -> Problem:
        cloud, y, offset, weights = self.cloud, self.y, self.offset, self.weights
        if loss.is_quadratic and offset is not None:
            y, offset = y - offset, None
        if robustness is not None:
            weights = robustness if weights is None else weights * robustness
        pooled, rows = cloud.masses if weights is None else cloud.pooled(weights), cloud.found.rows
        noise = pooled if robustness is None else cloud.pooled(weights * robustness)
        if cloud.size < len(y) and isinstance(loss, Deviance):
            y = cloud.pooled(y if weights is None else weights * y) / pooled
        else:
            y = y.take(rows)
        sample = Sample(cloud.tree, cloud.points, y, pooled, None if offset is None else offset[rows])
        intercept = np.zeros(1) if loss.is_quadratic else np.atleast_1d(loss.start(self.design)).astype(float)
        return Problem(
            cloud,
            sample,
            noise,
            self.space.basis(degree),
            loss,
            intercept,
            *self._scale(loss, intercept),
            self.design.total_weight / len(self.y),
        )

    def _scale(self, loss: Loss, intercept: Array) -> tuple[float, Prior | None]:
        """A change of score that matters, and the prior if the loss can fall without end."""
        link = loss.link if isinstance(loss, Deviance) else "logit" if loss.n_outputs > 1 else None
        if link in PRIOR_BOUNDS:
            open_sides = loss.open_sides(self.y)
            if open_sides is None or not open_sides[1][:, open_sides[0]].any():
                return 1.0, None
            return 1.0, Prior(intercept, PRIOR_BOUNDS[link], PRIOR_STRENGTH * weight_unit(self.weights))
        if link is not None and "inverse" in link:
            return float(min(abs(intercept[0]), self.spread / abs(LINKS[link].slope(intercept)[0]))), None
        step = 1e-6 * max(abs(intercept[0]), 1.0)
        return self.spread * step / (
            abs(np.diff(loss.mean(intercept + np.array([0.0, step]))))[0] or step
        ), None


@dataclass(eq=False)
class LocalFit(_Recomputed):
    """`loss` has any theta settled. `robustness` is each row's last bisquare weight.

    has_prior: whether the fit found separation, and said so.
    """

    rows: LocalRows
    loss: Loss
    span: float
    degree: int
    tol: float
    robust_iterations: int = 0
    robustness: Array | None = None
    needs_offset: bool = False
    has_prior: bool = False

    @classmethod
    def of(cls, rows: LocalRows, span: float, degree: int, tol: float, robust_iterations: int) -> "LocalFit":
        fit = cls(rows, rows.loss, span, degree, tol, robust_iterations)
        for _ in range(robust_iterations):
            # No weight is quite 0, so a neighbourhood of nothing but outliers still has a fit.
            fit = replace(fit, robustness=np.square(np.maximum(1 - fit.residual_ratios() ** 2, 1e-50)))
        if estimates_theta(rows.loss):
            assert isinstance(rows.loss, Deviance)
            theta = 1.0
            for _ in range(_MOST_THETA_ROUNDS):
                before, theta = theta, best_theta(rows.design, fit.loss.mean(fit.training_scores), theta)
                fit = replace(fit, loss=deviance(NegativeBinomial(theta), rows.loss.link))
                if abs(np.log(theta / before)) <= max(10 * tol, 1e-8):
                    break
        return fit

    @cached_property
    def smoother(self) -> Smoother:
        rows = self.rows
        problem = rows.problem(self.loss, self.degree, self.robustness)
        exact, scale = Smoother(problem, rows.mass(self.span), 0.0, 1.0), rows.spread
        if self.robust_iterations and self.tol and not rows.cloud.is_small:
            # An error moves the next round's weights by its ratio to the residuals, whatever the spread is.
            probes = rows.cloud.found.rows[rows.probes]
            residuals = rows.y[probes] - exact.exact_scores(rows.points[:, probes]).values[:, 0]
            typical = np.median(np.abs(residuals - (0.0 if rows.offset is None else rows.offset[probes])))
            scale = min(scale / 2, 2 * typical if typical > 1e-9 * scale else 1e-3 * scale)
        return Smoother(problem, exact.mass, self.tol, scale)

    def scores(self, points: Array, offset: Array | None) -> Scores:
        """The values are by rows, or by outputs and rows."""
        mixture = self.rows.space.over_levels(points)
        values, flags = self.smoother.scores(self.find(points if mixture is None else mixture.points))
        if mixture is not None:
            values, flags = mixture.mean(values), np.bitwise_or.reduceat(flags, mixture.starts)
        eta = values[:, 0] if self.loss.n_outputs == 1 else values.T
        eta = eta if offset is None else eta + offset
        return Scores(np.minimum(eta, 700.0) if getattr(self.loss, "link", None) == "log" else eta, flags)

    def find(self, points: Array) -> Distinct:
        """The training rows are sorted already."""
        own = self.rows.points
        return self.rows.found if points is own or np.array_equal(points, own) else distinct(points)

    @property
    def training_scores(self) -> Array:
        if "_own" not in vars(self):  # Before Python 3.12, cached_property would let one thread in at a time.
            self._own = self.scores(self.rows.points, self.rows.offset).values
        return self._own

    def residual_ratios(self) -> Array:
        """Each residual over six times their median size."""
        residuals = self.rows.y - self.training_scores
        return residuals / max(6 * self.rows.median(np.abs(residuals)), 1e-10 * self.rows.spread)

    def row_losses(self, y: Array, eta: Array) -> Array:
        return held_out_measure(self.loss, estimates_theta(self.rows.loss), y, eta)

    @cached_property
    def evidence(self) -> Any:
        from minrisk.models.local_evidence import LocalEvidence

        return LocalEvidence(self)
