"""From checked rows and options to a `LinearFit`."""

from copy import copy
from typing import Any

import numpy as np

from minrisk.data.design import make_design
from minrisk.data.learning import Learnt, learn
from minrisk.data.moments import Moments
from minrisk.errors import (
    InputError,
)
from minrisk.inference.evidence import Evidence, gather, null_deviance
from minrisk.models.estimation import (
    Estimate,
    Restrain,
    estimate_ridge,
    estimate_unpenalised,
)
from minrisk.models.linear_fit import LinearFit, add_offsets
from minrisk.models.linear_notices import Notice, fit_notices
from minrisk.models.penalties import lasso_share, per_term
from minrisk.models.rows import Rows
from minrisk.objective.corners import Cornered, EachAgainstRest, may_be_sharp
from minrisk.objective.deviance import Deviance, class_loss, estimates_theta
from minrisk.objective.loss import Loss
from minrisk.objective.penalty import Penalty
from minrisk.objective.restraint import Restraint
from minrisk.runtime.caching import cached_property
from minrisk.solvers.boundary import has_boundary
from minrisk.solvers.paths import suits_cross_products
from minrisk.solvers.settings import Settings, as_solver


class Training:
    """One table, encoded once, on which any number of penalties can be fitted.

    `options` is the estimator, for its parameters.
    """

    penalises_sum = False

    def __init__(
        self,
        options: Any,
        loss: Loss,
        rows: Rows,
        whole: "Training | None" = None,
        learnt: Learnt | None = None,
    ) -> None:
        self.options, self.loss, self.rows, self.whole = options, loss, rows, whole
        self.settings = Settings(
            options.tol, options.max_iter, as_solver(options.solver), options.random_state
        )
        self.lasso_share = lasso_share(options.penalty, options.l1_ratio)
        if rows.table.is_partitioned:
            self.settings = self.settings.for_partitions()
        learnt = learnt or learn(rows.table, options.columns, options.formula, rows.weights)
        self.schema, storage, moments, offset, self.gaps = learnt
        self.schema.owner = type(options).__name__
        self.intercept = options.fit_intercept and (
            self.schema.formula is None or self.schema.formula.intercept
        )
        if not self.intercept:
            storage.centres = np.zeros(len(storage.centres))
        offset = add_offsets(rows.offset, offset)
        if offset is not None and loss.n_outputs > 1:
            raise InputError("An offset or exposure has no meaning with three or more classes.")
        link = (
            loss.link if isinstance(loss, Deviance) else "identity" if isinstance(loss, Cornered) else "log"
        )
        if self.schema.exposure is not None and "log" not in link:
            raise InputError(
                f"Exposure multiplies a rate, so it needs a log link, as with loss='poisson'; this model's "
                f"link is {link}."
            )
        self.design = make_design(storage, moments, rows.y, rows.weights, offset)

    def on_part(self, rows: Rows) -> "Training":
        """The same model on some of the rows, which may lack a class, a level, or the base level."""
        options, loss = copy(self.options), self.loss
        if options.columns is not None:
            options.columns = options.columns.for_folds()
        if rows.classes is not None and len(rows.classes) <= loss.n_outputs:
            loss = class_loss(len(rows.classes), None)
        return Training(options, loss, rows, self)

    def binary_parts(self) -> list["Training"]:
        """Itself, or for a margin loss on three or more classes, each class against the rest."""
        if not isinstance(self.loss, EachAgainstRest):
            return [self]
        parts, design = [copy(self) for _ in range(self.loss.n_classes)], self.design
        if suits_cross_products(design, self.loss.binary):
            _ = design.plain_gram  # Once for all classes.
        for k, part in enumerate(parts):
            part.loss, part.rows = self.loss.binary, self.rows.one_against_rest(k)
            part.design = design.with_targets(part.rows.y)
        return parts

    def per_term(self, given: Any, default: float, what: str) -> np.ndarray:
        """A fold takes its values from the whole, by name, since it may lack some terms."""
        if self.whole is None or self.whole.design.n_terms == self.design.n_terms:
            return per_term(self.schema, self.design.n_terms, given, default, what)
        by_name = dict(zip(self.whole.schema.term_names, self.whole.per_term(given, default, what)))
        return np.array([by_name.get(name, default) for name in self.schema.term_names])

    @cached_property
    def roughness(self) -> np.ndarray | None:
        """Of each term, if any are smooth."""
        formula = self.schema.formula
        if formula is None or not any(formula.is_smooth):
            return None
        roughness = formula.roughness()
        return np.pad(roughness, (1, self.design.n_terms - 1 - len(roughness)))

    @property
    def suits_patches(self) -> bool:
        """Whether the fit will need the design's reductions only, and never single rows or columns."""
        is_newton = self.settings.solver.name in ("auto", "newton") and self.restrain is None
        return is_newton and not (may_be_sharp(self.loss) or has_boundary(self.design, self.loss))

    @property
    def restrain(self) -> Restrain | None:
        return None if self.options.constraint is None else self._restraint

    def _restraint(self, held: np.ndarray) -> Restraint:
        return self.options.constraint.restrain(np.r_[False, ~held[1:]], self.per_term, self.schema.term_name)

    def standardised_terms(self) -> np.ndarray:
        """Those that the penalty sees divided by their standard deviation."""
        standardised = np.full(self.design.n_terms, bool(self.options.standardize))
        standardised[0] = standardised[self.schema.indicator_terms()] = False
        return standardised

    def penalty_scales(self, moments: Moments) -> np.ndarray:
        """What the ridge multiplies each squared coefficient by."""
        if not self.options.standardize:
            scales = np.ones(self.design.n_terms)
        else:
            scales = moments.variance.copy()
            if not self.intercept:
                scales = np.where(scales > 0, scales, moments.mean**2)
            if self.schema.categories or self.schema.texts:
                scales[self.schema.indicator_terms()] = 1.0
        scales[0] = 0.0
        return scales

    @cached_property
    def penalty_weights(self) -> np.ndarray:
        given = self.options.penalty_weights
        weights = (
            np.ones(self.design.n_terms) if given is None else self.per_term(given, 1.0, "penalty_weights")
        )
        if weights.min() < 0:
            raise InputError(f"penalty_weights must be numbers of 0 or more; got {given!r}.")
        return weights

    def penalty(self, moments: Moments, held: np.ndarray) -> Penalty:
        """Scaled by these moments. An infinite weight holds its term at zero."""
        squares, share = self.penalty_scales(moments), self.lasso_share
        excluded = np.isinf(self.penalty_weights)
        weights = np.where(excluded, 1.0, self.penalty_weights)
        lasso, ridge = share * weights * np.sqrt(squares), (1 - share) * weights * squares
        held, restrain = held | excluded, self.restrain
        return Penalty(lasso, ridge, np.zeros(len(held)), held, None if restrain is None else restrain(held))

    def estimate_ridge(self, alpha: float) -> Estimate:
        ridge = alpha * self.penalty_scales(self.design.moments)
        return estimate_ridge(self.design, self.loss, self.intercept, ridge, self.settings, self.restrain)

    def estimate_unpenalised(self, wants_covariance: bool) -> Estimate:
        base_terms = self.schema.base_terms(self.intercept)
        return estimate_unpenalised(
            self.design, self.loss, self.intercept, base_terms, self.settings, wants_covariance, self.restrain
        )

    def as_fit(self, estimate: Estimate, alpha: float, notices: list[str]) -> LinearFit:
        design, loss, (risk, solution, status, _, first_class, *_) = self.design, self.loss, estimate
        deviance = 2 * design.total_weight * (solution.value - risk.penalty(solution.coef))
        return LinearFit(
            schema=self.schema,
            loss=risk.loss,
            coef=risk.shaped(solution.coef),
            centres=design.storage.term_centres(),
            means=design.moments.mean,
            variances=design.moments.variance,
            status=status,
            alpha=alpha,
            needs_offset=self.rows.offset is not None,
            n_rows=design.n_rows,
            total_weight=design.total_weight,
            deviance=max(deviance, 0.0) if isinstance(loss, Deviance) else deviance,
            converged=bool(solution.converged),
            history=solution.history,
            notices=notices,
            theta_was_estimated=risk.loss is not loss and estimates_theta(loss),
            lasso_share=self.lasso_share,
            first_class=first_class,
        )

    def finish(self, estimate: Estimate, alpha: float, was_chosen: bool) -> tuple[LinearFit, list[Notice]]:
        design, loss, standard_errors = self.design, self.loss, self.options.standard_errors
        risk, solution, *_, on_boundary, freedom = estimate
        notices = fit_notices(self.schema, estimate, alpha, self.settings)
        fit = self.as_fit(estimate, alpha, [message for message, _ in notices])
        # A loose first-order fit can be many standard errors away from the optimum.
        is_rough = self.settings.is_first_order and solution.gap * design.n_rows > 0.01 * abs(solution.value)
        is_plain = not (
            (alpha > 0 and freedom is None) or was_chosen or on_boundary or self.restrain or is_rough
        )
        if standard_errors is not None and loss.is_margin:
            fit.evidence = Evidence()
        elif standard_errors is not None and not (is_plain and solution.converged):
            fit.evidence = Evidence(null_deviance(risk, self.intercept))
        elif standard_errors is not None:
            fit.evidence = gather(
                risk, solution.coef, fit.deviance, self.intercept, standard_errors, self.rows.groups, freedom
            )
        fit.freedom = freedom
        return fit, notices
