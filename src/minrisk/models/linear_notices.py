"""What a user is told about a linear fit."""

import numpy as np

from minrisk.data.schema import Schema
from minrisk.errors import (
    AliasWarning,
    ConvergenceWarning,
    MinriskWarning,
    SeparationWarning,
    counted,
    listed,
)
from minrisk.models.estimation import Estimate, Status
from minrisk.models.smooth_terms import smooth_groups
from minrisk.objective.deviance import Deviance
from minrisk.solvers.separation import PRIOR_SD
from minrisk.solvers.settings import Settings

Notice = tuple[str, type[MinriskWarning]]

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


def status_notices(schema: Schema, status: np.ndarray) -> list[Notice]:
    notices: list[Notice] = []
    if np.count_nonzero(status):
        for kind, (message, category) in _NOTICE_OF_STATUS.items():
            if len(terms := np.flatnonzero(status == kind.value)):
                names = listed(terms.data, 30, schema.term_name)
                if smooths := [g for g in smooth_groups(schema) if status[g.terms.stop - 1] == kind]:
                    whole = {j: group.name for group in smooths for j in np.r_[group.terms].tolist()}
                    names = listed(
                        dict.fromkeys(whole.get(j) or schema.term_name(j) for j in terms.tolist()), 30
                    )
                notices.append((message.format(names), category))
    return notices


def fit_notices(schema: Schema, estimate: Estimate, alpha: float, settings: Settings) -> list[Notice]:
    risk, solution, status, aliases_checked, _, on_boundary, _ = estimate
    loss = risk.loss
    notices = status_notices(schema, status)
    if not aliases_checked:
        message = (
            f"With {len(status):,} terms, those that repeat others cannot be found, and the "
            "coefficients may not be unique. Use a penalty, such as penalty='ridge'."
        )
        notices.append((message, AliasWarning))
    if on_boundary:
        message = (
            "The best fit gives some rows a mean at the very end of its range, which only this link can "
            "reach. Standard errors do not hold there; the family's default link avoids it."
        )
        notices.append((message, MinriskWarning))
    if loss.is_margin and alpha == 0 and solution.value < 1e-9 and not loss.is_quadratic:
        message = (
            "The classes are separable, so many boundaries have no loss and this is only one of them. "
            "Add penalty='ridge' for the one with the widest margin."
        )
        notices.append((message, SeparationWarning))
    if not (solution.converged or solution.history.was_stopped):
        remedy = "Try a penalty, a larger tol, or another solver."
        if len(solution.history) - 1 == settings.max_iter:
            remedy = "Raise max_iter."
        elif settings.solver.name == "dual" or (loss.is_margin and not settings.is_first_order):
            remedy = "Use solver='auto', a stronger penalty (a smaller C), or a larger tol or max_iter."
        elif getattr(settings.solver, "step", None) is not None:
            remedy = "Try another step, or step=None."
        elif isinstance(loss, Deviance) and loss.formula is None:
            remedy = "Try the family's default link, or a penalty."
        steps = counted(len(solution.history) - 1, "step")
        message = f"The fit did not converge in {steps}: the loss may still fall by {solution.gap:.2g}."
        notices.append((f"{message} {remedy}", ConvergenceWarning))
    return notices
