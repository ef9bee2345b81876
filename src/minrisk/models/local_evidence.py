"""A local fit's degrees of freedom, standard errors and summary."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np
from scipy.special import expit, logit

from minrisk.errors import InputError, check_choice, counted, printable
from minrisk.inference.summary import Summary
from minrisk.inference.wald import critical_value
from minrisk.models.local_fit import LocalFit
from minrisk.objective.deviance import Deviance
from minrisk.objective.links import LINKS
from minrisk.solvers.local.fits import Fits
from minrisk.solvers.local.newton import PRIOR_STRENGTH

Array = np.ndarray
MOST_EXACT_ROWS = 1500  # Up to here the smoother matrix is formed, for the exact degrees of freedom.


def separation_notice(fit: LocalFit) -> str:
    prior = fit.smoother.problem.prior
    assert prior is not None
    columns = ", ".join(map(repr, fit.rows.space.names()))
    return (
        f"Some neighbourhoods in {columns} are separated, or nearly: they have one class, only zeros, "
        "or a clean boundary. A weak prior keeps their scores finite, and they have no standard errors. "
        f"It adds {PRIOR_STRENGTH / 2:g} (s - {prior.bound:g})^2 where s, the root mean square distance of "
        f"the scores from the overall intercept, is above {prior.bound:g}. A larger span may avoid it."
    )


class LocalEvidence:
    """L is the matrix that gives the fitted values from the targets, and M = (I - L)'(I - L).

    A robust fit is judged by a plain fit to its pseudovalues (Cleveland and Grosse).
    """

    def __init__(self, fit: LocalFit) -> None:
        self.fit, self.plain, rows = fit, fit, fit.rows
        self.weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        family = getattr(fit.loss, "family", None)
        self.has_errors = family is not None or fit.loss.n_outputs > 1
        self.estimates_dispersion = family is not None and not family.fixed_dispersion
        if fit.robustness is not None:
            ratios, weights = fit.residual_ratios(), fit.robustness
            stretch = 1 / rows.design.mean_of(np.sqrt(weights) * (1 - 5 * ratios * ratios))
            y = fit.training_scores + stretch * weights * (rows.y - fit.training_scores)
            self.plain = LocalFit.of(replace(rows, y=y), fit.span, fit.degree, fit.tol, 0)

    @cached_property
    def traces(self) -> tuple[float, float]:
        """Of L and of M. Neighbourhoods under the prior count for nothing in L."""
        plain, eta = self.plain, self.plain.training_scores
        variances, influences = plain.smoother.doubt(plain.rows.found)
        if plain.loss.n_outputs > 1:
            return nan, nan
        curvatures = self.weights * plain.loss.information(plain.rows.y, eta)
        hat, squares = (float(np.nansum(curvatures * part[:, 0])) for part in (influences, variances))
        return hat, len(eta) - 2 * hat + squares

    @cached_property
    def pearson(self) -> float:
        """The dispersion that the residuals show."""
        loss, y, eta = self.plain.loss, self.plain.rows.y, self.plain.training_scores
        squares = np.square(loss.terms(y, eta)[1]) / np.maximum(loss.information(y, eta), 1e-300)
        return float(self.weights @ squares / self.traces[1]) if self.traces[1] > 1e-8 else nan

    @property
    def dispersion(self) -> float:
        return self.pearson if self.estimates_dispersion else 1.0

    @cached_property
    def df(self) -> float:
        """(tr M)^2 / tr(M^2). On many rows, tr M stands in for it."""
        plain, total = self.plain, self.traces[1]
        if len(self.weights) > MOST_EXACT_ROWS or not plain.loss.is_quadratic or not total > 1e-8:
            return total
        cloud, roots = plain.rows.cloud, np.sqrt(self.weights)
        radii, at = cloud.reach(plain.smoother.mass)(cloud.points), cloud.found.positions
        follows = Fits(plain.smoother.problem, cloud.points, radii, 0.0).smoother_rows()[np.ix_(at, at)]
        residual = np.eye(len(at)) - roots[:, None] * follows * roots
        return float(np.square(residual).sum() ** 2 / np.square(residual.T @ residual).sum())

    def score_errors(self, points: Array) -> Array:
        """Rows by 1, or by classes for their logits."""
        if not self.has_errors:
            raise InputError("Standard errors need a family's loss, and this model has a Loss of your own.")
        if (mixture := self.fit.rows.space.over_levels(points)) is not None:
            return mixture.mean(self.score_errors(mixture.points))  # A bound, whatever rows the fits share.
        return np.sqrt(self.dispersion * self.fit.smoother.doubt(self.fit.find(points)).variances)

    def mean_errors(self, points: Array, eta: Array) -> Array:
        """By the delta method."""
        loss, errors = self.fit.loss, self.score_errors(points)
        if isinstance(loss, Deviance):
            return errors[:, 0] * np.abs(LINKS[loss.link].slope(eta))
        return errors * (probabilities := loss.mean(eta).T) * (1 - probabilities)

    def intervals(self, points: Array, eta: Array, level: float, kind: str = "mean") -> Array:
        check_choice("kind", kind, ("mean", "observation"))
        loss, df = self.fit.loss, self.df if self.estimates_dispersion else inf
        margins = critical_value(level, df) * np.array([-1.0, 1.0])
        if kind == "observation" and not loss.is_quadratic:
            raise InputError("A local fit has intervals for one observation only under the squared loss.")
        errors = self.score_errors(points)
        if not isinstance(loss, Deviance):
            return expit(
                logit(loss.mean(eta).T.clip(1e-300, 1 - 1e-16))[..., None] + errors[..., None] * margins
            )
        if kind == "observation":
            errors = np.sqrt(errors**2 + self.dispersion)
        ends = eta[:, None] + errors * margins
        return np.sort(loss.mean(np.maximum(ends, 0.0) if "inverse" in loss.link else ends), axis=1)

    def summary(self, classes: Array | None, path: Any) -> "LocalSummary":
        fit, rows, loss = self.fit, self.fit.rows, self.fit.loss
        title = f"Local fit by the {loss.name}; span {fit.span:g}; degree {fit.degree}; "
        if classes is not None and len(classes) == 2:
            title += f"the positive class is {str(classes[1])!r}; "
        hat = self.traces[0] if self.has_errors else nan
        notes = [f"Each neighbourhood has {counted(round(rows.mass(fit.span)), 'row')}."]
        if hat == hat:
            notes[0] += f" The fit has {hat:.3g} effective degrees of freedom."
        if fit.robustness is not None:
            outliers = counted(int(np.count_nonzero(fit.robustness < 1e-50)), "row")
            notes.append(
                f"After {counted(fit.robust_iterations, 'robust iteration')}, {outliers} had no weight."
            )
        if isinstance(loss, Deviance) and loss.family.name == "Poisson" and self.pearson > 1.5:
            notes.append(
                f"The counts are overdispersed by a factor of {self.pearson:.3g}, so the standard errors "
                "are too small. Try the negative binomial loss."
            )
        notes += [separation_notice(fit)] if fit.has_prior else []
        notes.append(f"The model holds {counted(len(rows.y), 'training row')}, and so does its file.")
        figures = [nan, nan, nan, nan]
        if self.has_errors:
            figures[0] = 2 * float(self.weights @ loss.value(rows.y, fit.training_scores))
            figures[2:] = self.df, self.dispersion
        coefficients: Any = np.empty((5, 0))
        head: Any = (title + counted(len(rows.y), "row"), [], *coefficients, 0.95, None, None, [], *figures)
        return LocalSummary(*head, aic=nan, notes=notes, effective_df=hat, lines=_lines(fit, path))  # type: ignore[misc]


@dataclass(repr=False, kw_only=True)
class LocalSummary(Summary):
    """A local fit has no coefficients. In their place it prints `lines`, about its predictors and spans."""

    effective_df: float
    lines: list[str]

    def _coefficient_table(self) -> str:
        return "\n".join(self.lines)


def _lines(fit: LocalFit, path: Any) -> list[str]:
    space = fit.rows.space
    names = [printable(name) for name in space.names()]
    width = max(map(len, [*names, "predictor"]))
    lines = [f"{'predictor':{width}}  {'from':>11}  {'to':>11}"]
    for j, name in enumerate(names):
        low, high = (space.in_user_units(j, ends[j]) for ends in (space.lows, space.highs))
        lines.append(f"{name:{width}}  {low:11.6g}  {high:11.6g}")
    if path is not None and path.cv_loss is not None:
        lines += ["", f"  span  {'training':>11}  {'held out':>11}  {path.loss_name}"]
        for k, (span, train, held_out) in enumerate(zip(path.values, path.train_loss, path.cv_loss)):
            lines.append(f"{span:6g}  {train:11.6g}  {held_out:11.6g}" + "  chosen" * (k == path.chosen))
    return lines
