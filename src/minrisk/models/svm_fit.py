"""A fitted support vector machine, and its summary."""

from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np

from minrisk.errors import counted
from minrisk.inference.summary import Summary
from minrisk.models.kernel_fit import KernelFit
from minrisk.models.linear import LinearClassifier
from minrisk.objective.loss import Loss

Array = np.ndarray


@dataclass
class SVMFit:
    """`scorer` gives the scores. With three or more classes, `dual_coef` has a row for each.

    support: positions among the user's rows. budget: the weighted sum of hinge losses, if that is the loss.
    gap: the duality gap, relative to the objective. kernel_error: what a low rank misses, if it has one.
    """

    scorer: LinearClassifier | KernelFit
    loss: Loss
    C: float
    support: Array
    dual_coef: Array
    budget: float | None
    gap: float
    converged: bool
    n_steps: int
    n_rows: int
    kernel_error: float | None = None

    def summary(self, classes: Array, positive: Any) -> Summary:
        scorer, sign = self.scorer, -1 if positive is not None and str(positive) == str(classes[0]) else 1
        notes = []
        if self.budget is not None:
            opening = f"{counted(len(self.support), 'support vector')}; the" if len(self.support) else "The"
            notes = [f"{opening} violations of the margin add up to {self.budget:,.4g}."]
        if isinstance(scorer, LinearClassifier):
            summary, kernel = scorer.summary(positive), "linear kernel"
        else:
            coef = (
                sign * scorer.intercept
                if len(classes) == 2
                else (scorer.intercept[1:] - scorer.intercept[0])[:, None]
            )
            se, p, low, high = np.full((4, *coef.shape), nan)
            others = classes[1:].tolist() if len(classes) > 2 else None
            summary = Summary(
                "", ["intercept"], coef, se, p, low, high, 0.95, None, others, [], nan, nan, nan, nan, nan, []
            )
            kind = (
                "RBF kernel"
                if scorer.kernel.kind == "rbf"
                else f"polynomial kernel of degree {scorer.kernel.degree}"
            )
            kernel = f"{kind}, gamma {scorer.kernel.gamma:.4g}"
            notes.append(
                f"The model holds {counted(scorer.rows.shape[0], 'training row')}, and so does its file."
            )
        if self.kernel_error is not None:
            notes.append(
                f"The kernel is a low-rank approximation, which misses {self.kernel_error:.2%} of its trace."
            )
        side = (
            f"the positive class is {str(classes[int(sign > 0)])!r}"
            if len(classes) == 2
            else f"scores less those of {str(classes[0])!r}"
        )
        name = (
            "Support vector machine"
            if self.loss.name == "hinge loss"
            else f"Classifier by the {self.loss.name}"
        )
        title = f"{name}; {kernel}; C {self.C:.4g}; {side}; {counted(self.n_rows, 'row')}"
        return replace(summary, title=title, deviance=nan, notes=notes + summary.notes)


def in_users_rows(dual_coef: Array, kept: Array | None) -> tuple[Array, Array]:
    """From outputs by rows of positive weight, the support vectors' positions and their columns."""
    support = np.flatnonzero(dual_coef.any(axis=0))
    return support if kept is None else np.flatnonzero(kept)[support], dual_coef[:, support]
