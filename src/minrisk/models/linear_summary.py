"""The summary of a `LinearFit`."""

from math import nan
from typing import Any

import numpy as np
from scipy import special

from minrisk.data.levels import label
from minrisk.errors import InputError, counted, listed
from minrisk.inference.evidence import Evidence
from minrisk.inference.summary import Summary
from minrisk.inference.wald import ColumnTest, critical_value, joint_test, two_sided_p
from minrisk.models.estimation import Status
from minrisk.models.linear_fit import LinearFit
from minrisk.models.smooth_terms import about_smooths, effective_freedom, shrunk_terms, smooth_groups
from minrisk.models.telling_words import telling_words
from minrisk.objective.corners import Cornered, Huber, Quantile
from minrisk.objective.deviance import Deviance
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import Multinomial

_ERRORS_IN_WORDS = {
    "model": "model-based",
    "quasi": "model-based, with the dispersion estimated",
    "hc0": "robust (HC0)",
    "hc1": "robust (HC1)",
}


@np.errstate(all="ignore")
def summarise(fit: LinearFit, classes: np.ndarray | None, positive: Any, level: float) -> Summary:
    evidence, shown = fit.evidence or Evidence(), fit.status != Status.OMITTED
    link = link_of(fit.loss)
    labels = None if classes is None else classes.tolist()
    sign = positive_sign(labels, positive, link)
    coef, se = sign * fit.in_user_units(), np.full(fit.coef.shape, nan)
    tests: list[ColumnTest] = []
    shrunk, opaque = shrunk_terms(fit)
    is_tested = (fit.status == Status.ESTIMATED) & ~shrunk & (fit.alpha == 0)
    if evidence.root is not None:
        root = evidence.root.reshape(*fit.coef.shape, -1)
        se = np.sqrt(np.einsum("...r,...r->...", root, root))
        se[..., 0] = np.linalg.norm(root[..., 0, :] - fit.centres @ root, axis=-1)
        se[..., ~is_tested] = nan
        if evidence.intercept_rests_on_prior and fit.has_prior:
            se[..., 0] = nan
        tests = _column_tests(fit, is_tested, root, evidence.df)
    coef, se = coef[..., shown] + 0.0, se[..., shown]
    margin = critical_value(level, evidence.df) * se
    printed, about_words = telling_words(fit.schema, np.abs(np.atleast_2d(fit.coef)).max(axis=0))
    return Summary(
        title=_title(fit, labels, sign),
        terms=[name for name, show in zip(fit.schema.term_names, shown) if show],
        coef=coef,
        se=se,
        p=two_sided_p(coef / se, evidence.df),
        low=coef - margin,
        high=coef + margin,
        level=level,
        ratio_name={"logit": "odds ratio", "log": "rate ratio"}.get(link or ""),
        classes=labels[1:] if labels and len(labels) > 2 else None,
        column_tests=tests,
        deviance=fit.deviance,
        null_deviance=evidence.null_deviance,
        df_resid=nan if fit.alpha > 0 and fit.freedom is None else _residual_freedom(fit),
        dispersion=evidence.dispersion,
        aic=evidence.aic,
        hides_zeros=fit.alpha > 0 and fit.lasso_share > 0,
        edf=effective_freedom(fit),
        printed=(printed & ~opaque)[shown],
        notes=[
            *about_words,
            *_about_bases(fit),
            *_about_errors(fit, evidence),
            *about_smooths(fit),
            *_about_dispersion(fit, evidence),
            *fit.notices,
        ],
    )


def link_of(loss: Loss) -> str | None:
    if isinstance(loss, Multinomial):
        return "logit"
    return loss.link if isinstance(loss, Deviance) else None


def _residual_freedom(fit: LinearFit) -> float:
    if fit.freedom is not None:
        return fit.n_rows * fit.loss.n_outputs - float(fit.freedom.sum())
    n_estimated = np.count_nonzero(np.isin(fit.status, (Status.ESTIMATED, Status.SEPARATED)))
    return int(fit.n_rows - n_estimated) * fit.loss.n_outputs


def positive_sign(labels: list[Any] | None, positive: Any, link: str | None) -> int:
    if positive is None:
        return 1
    if labels is None or len(labels) != 2:
        raise InputError("positive applies only to a model of two classes.")
    if positive == labels[1] or label(positive) == label(labels[1]):
        return 1
    if not (positive == labels[0] or label(positive) == label(labels[0])):
        raise InputError(f"positive must be one of the classes, {listed(labels)}; got {positive!r}.")
    if link not in ("logit", "probit", None):
        raise InputError(
            f"The {link} link is not symmetric. Fit it to y == {positive!r} to make that positive."
        )
    return -1


def _column_tests(fit: LinearFit, is_tested: np.ndarray, root: np.ndarray, df: float) -> list[ColumnTest]:
    tests = []
    for name, _, terms in fit.schema.groups:
        tested = terms.start + np.flatnonzero(is_tested[terms])
        if len(tested):
            coef = fit.coef[..., tested].ravel()
            tests.append(joint_test(name, coef, root[..., tested, :].reshape(len(coef), -1), df))
    return tests


def _title(fit: LinearFit, labels: list[Any] | None, sign: int) -> str:
    loss = fit.loss
    if isinstance(loss, Multinomial) and labels:
        model = f"Multinomial logistic regression of each class against {str(labels[0])!r}"
    elif labels and len(labels) > 2:
        model = f"Each class against the rest by the {loss.name}, less the scores of {str(labels[0])!r}"
    elif labels and loss.is_margin:
        model = f"Linear classifier with the {loss.name}; the positive class is {str(labels[sign > 0])!r}"
    elif isinstance(loss, Cornered):
        model = {
            Quantile: "Quantile regression at {0.tau:g}",
            Huber: "Huber regression with delta {0.delta:g}",
        }.get(type(loss), "Median regression").format(loss)
    elif isinstance(loss, Deviance) and labels:
        kind = "Logistic" if loss.link == "logit" else f"Binomial ({loss.link} link)"
        model = f"{kind} regression; the positive class is {str(labels[sign > 0])!r}"
    elif isinstance(loss, Deviance) and not loss.is_quadratic:
        name = loss.family.name
        model = f"{name[0].upper()}{name[1:]} regression with the {loss.link} link"
        if isinstance(loss.family, NegativeBinomial):
            model += f" and theta {loss.family.theta:.4g}"
    else:
        model = "Least squares" if loss.is_quadratic else f"Linear model with the loss {type(loss).__name__}"
    name = {0.0: "ridge", 1.0: "lasso"}.get(fit.lasso_share, f"elastic net ({fit.lasso_share:g} lasso)")
    penalty = f"; {name} penalty {fit.alpha:.3g}" if fit.alpha > 0 else ""
    if n_smooths := len(smooth_groups(fit.schema)):
        penalty += f"; {counted(n_smooths, 'smooth term')}"
    return f"{model}{penalty}; {counted(fit.n_rows, 'row')}"


def _about_bases(fit: LinearFit) -> list[str]:
    if not np.any(fit.status[1:] == Status.OMITTED):
        return []
    factors = () if fit.schema.formula is None else fit.schema.formula.factors
    shrunk = {factor.expression[1] for factor in factors if factor.is_shrunk}
    bases = [
        f"{fit.schema.name(c.position)}[{c.level_names()[c.base]}]"
        for c in fit.schema.categories
        if c.position not in shrunk
    ]
    if fit.schema.formula is None:
        bases = [fit.schema.term_names[j + 1] for j in np.flatnonzero(fit.status[1:] == Status.OMITTED)]
    return [f"Base levels: {', '.join(bases)}."]


def _about_errors(fit: LinearFit, evidence: Evidence) -> list[str]:
    if fit.alpha > 0 and fit.lasso_share > 0:
        kept = np.count_nonzero(np.atleast_2d(fit.public_coef())[:, 1:], axis=0) > 0
        return [
            f"The penalty kept {kept.sum():,} of {counted(kept.size, 'term')}; the others are 0.",
            "It chose and shrank the coefficients, so standard errors and p-values would mislead.",
        ]
    if fit.alpha > 0:
        return ["The penalty shrinks the coefficients, so standard errors and p-values would mislead."]
    if fit.pasts:
        return ["There are no standard errors, because partial_fit keeps no rows."]
    if fit.loss.is_margin:
        return [f"The {fit.loss.name} is no likelihood of the classes, so there are no standard errors."]
    if evidence.kind is None and fit.evidence is not None:
        return [
            "Standard errors hold only at a precise, unconstrained optimum that no held-out rows chose, so "
            "there are none."
        ]
    if evidence.kind is None:
        return ["There are no standard errors, because the fit had standard_errors=None."]
    if evidence.root is None and isinstance(fit.loss, Cornered) and evidence.df > 0 and fit.coef.size <= 5000:
        return ["There are no standard errors: too many residuals are tied, or too few lie near the fit."]
    if evidence.root is None:
        cause = (
            "too many coefficients" if evidence.dispersion >= 0 and fit.coef.size > 5000 else "too few rows"
        )
        return [f"There are no standard errors: the model has {cause} for them."]
    if evidence.n_clusters is None:
        return [f"Standard errors are {_ERRORS_IN_WORDS[evidence.kind]}."]
    caution = " With so few groups they are rough." if evidence.n_clusters < 30 else ""
    return [f"Standard errors are clustered by {evidence.n_clusters:,} groups.{caution}"]


def _about_dispersion(fit: LinearFit, evidence: Evidence) -> list[str]:
    ratio, df = evidence.pearson_ratio, _residual_freedom(fit)
    assumed = evidence.kind == "model" and evidence.dispersion == 1
    if not (assumed and ratio > 1.2 and special.chdtrc(df, ratio * df) < 0.01):
        return []
    return [
        f"Overdispersion: the variance is {ratio:.2f} times what this family assumes, so standard errors "
        "may be too small. Ask for 'quasi' or 'hc1' standard errors, or for counts use the negative binomial."
    ]
