"""From checked rows and options to a `LinearFit`."""

from copy import copy
from typing import Any

import numpy as np

from minrisk.data.design import make_design
from minrisk.data.learning import learn
from minrisk.data.moments import Moments
from minrisk.errors import (
    AliasWarning,
    ConvergenceWarning,
    InputError,
    MinriskWarning,
    SeparationWarning,
    counted,
    listed,
)
from minrisk.inference.evidence import Evidence, gather, null_deviance
from minrisk.models.estimation import (
    Estimate,
    Status,
    estimate_ridge,
    estimate_unpenalised,
)
from minrisk.models.linear_fit import LinearFit, add_offsets
from minrisk.models.penalties import lasso_share
from minrisk.models.rows import Rows
from minrisk.objective.deviance import Deviance, class_loss, estimates_theta
from minrisk.objective.loss import Loss
from minrisk.solvers.separation import PRIOR_SD
from minrisk.solvers.settings import Coordinate, Settings

Notice = tuple[str, type[MinriskWarning]]


class Training:
    """One table, encoded once, on which any number of penalties can be fitted.

    `options` is the estimator, for its parameters.
    """

    def __init__(self, options: Any, loss: Loss, rows: Rows) -> None:
        self.options, self.loss, self.rows = options, loss, rows
        coordinate = Coordinate() if options.solver == "coordinate" else options.solver
        coordinate = coordinate if isinstance(coordinate, Coordinate) else None
        self.settings = Settings(options.tol, options.max_iter, coordinate, options.random_state)
        self.lasso_share = lasso_share(options.penalty, options.l1_ratio)
        learnt = learn(rows.table, options.columns, options.formula, rows.weights)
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
        if self.schema.exposure is not None and isinstance(loss, Deviance) and "log" not in loss.link:
            raise InputError(
                f"Exposure multiplies a rate, so it needs a log link, as with loss='poisson'; this model's "
                f"link is {loss.link}."
            )
        self.design = make_design(storage, moments, rows.y, rows.weights, offset)

    def on_part(self, rows: Rows) -> "Training":
        """The same model on some of the rows, which may lack a class, a level, or the base level."""
        options, loss = copy(self.options), self.loss
        if options.columns is not None:
            options.columns = options.columns.for_folds()
        if rows.classes is not None and len(rows.classes) <= loss.n_outputs:
            loss = class_loss(len(rows.classes), None)
        return Training(options, loss, rows)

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
            if self.schema.categories:
                scales[self.schema.indicator_terms()] = 1.0
        scales[0] = 0.0
        return scales

    def estimate_ridge(self, alpha: float) -> Estimate:
        ridge = alpha * self.penalty_scales(self.design.moments)
        return estimate_ridge(self.design, self.loss, self.intercept, ridge, self.settings)

    def estimate_unpenalised(self, wants_covariance: bool) -> Estimate:
        base_terms = self.schema.base_terms(self.intercept)
        return estimate_unpenalised(
            self.design, self.loss, self.intercept, base_terms, self.settings, wants_covariance
        )

    def finish(self, estimate: Estimate, alpha: float, was_chosen: bool) -> tuple[LinearFit, list[Notice]]:
        design, loss, standard_errors = self.design, self.loss, self.options.standard_errors
        risk, solution, status, _, first_class, on_boundary = estimate
        deviance = 2 * design.total_weight * (solution.value - risk.penalty(solution.coef))
        notices = self._notices(estimate)
        fit = LinearFit(
            schema=self.schema,
            loss=risk.loss,
            coef=risk.shaped(solution.coef),
            centres=design.storage.term_centres(),
            means=design.moments.mean,
            status=status,
            alpha=alpha,
            needs_offset=self.rows.offset is not None,
            n_rows=design.n_rows,
            deviance=max(deviance, 0.0) if isinstance(loss, Deviance) else deviance,
            converged=solution.converged,
            history=solution.history,
            notices=[message for message, _ in notices],
            theta_was_estimated=risk.loss is not loss and estimates_theta(loss),
            lasso_share=self.lasso_share,
            first_class=first_class,
        )
        if standard_errors is not None and (alpha > 0 or was_chosen or on_boundary or not solution.converged):
            fit.evidence = Evidence(null_deviance(risk, self.intercept))
        elif standard_errors is not None:
            fit.evidence = gather(
                risk, solution.coef, fit.deviance, self.intercept, standard_errors, self.rows.groups
            )
        return fit, notices

    def status_notices(self, status: np.ndarray) -> list[Notice]:
        notices: list[Notice] = []
        if np.count_nonzero(status):
            for kind, (message, category) in _NOTICE_OF_STATUS.items():
                if len(terms := np.flatnonzero(status == kind)):
                    names = listed(terms, 30, self.schema.term_name)
                    notices.append((message.format(names), category))
        return notices

    def _notices(self, estimate: Estimate) -> list[Notice]:
        _, solution, status, aliases_checked, _, on_boundary = estimate
        notices = self.status_notices(status)
        if not aliases_checked:
            message = (
                f"With {self.design.n_terms:,} terms, those that repeat others cannot be found, and the "
                "coefficients may not be unique. Use a penalty, such as penalty='ridge'."
            )
            notices.append((message, AliasWarning))
        if on_boundary:
            message = (
                "The best fit gives some rows a mean at the very end of its range, which only this link can "
                "reach. Standard errors do not hold there; the family's default link avoids it."
            )
            notices.append((message, MinriskWarning))
        if not solution.converged:
            limited = len(solution.history) - 1 == self.settings.max_iter
            remedy = "Raise max_iter." if limited else "Try the family's default link, or a penalty."
            steps = counted(len(solution.history) - 1, "step")
            message = f"The fit did not converge in {steps}: the loss may still fall by {solution.gap:.2g}."
            notices.append((f"{message} {remedy}", ConvergenceWarning))
        return notices


_NOTICE_OF_STATUS = {
    Status.CONSTANT: ("Constant terms get coefficient 0: {}.", AliasWarning),
    Status.ALIASED: (
        "Aliased terms, which are combinations of earlier ones, get coefficient 0: {}.",
        AliasWarning,
    ),
    Status.SEPARATED: (
        "Separation by {}: some rows are predicted perfectly, so the maximum likelihood estimate does not "
        f"exist. These terms alone get a weak normal prior (sd {PRIOR_SD:g} per level, or per two sd of a "
        "number), and no standard errors. Merge rare levels, use a common level as the base, or add a "
        "penalty.",
        SeparationWarning,
    ),
}
