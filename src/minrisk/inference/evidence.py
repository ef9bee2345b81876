"""What must be worked out while the training rows are at hand, for summaries and intervals."""

from dataclasses import dataclass
from functools import partial
from math import inf, nan

import numpy as np

from minrisk.data.lazy import at_once
from minrisk.errors import InputError
from minrisk.inference.covariance import covariance
from minrisk.inference.sparsity import stand_in
from minrisk.objective.corners import Cornered
from minrisk.objective.deviance import Deviance
from minrisk.objective.families import Binomial
from minrisk.objective.multinomial import Multinomial
from minrisk.objective.risk import Risk
from minrisk.solvers.dispatch import fit_intercept
from minrisk.solvers.factors import hessian_fits

KINDS = ("auto", "model", "quasi", "hc0", "hc1", "cluster", None)


@dataclass
class Evidence:
    """root: of the centred coefficients' covariance, or None if there are no standard errors.

    df: of the t distribution behind tests and intervals; infinite for the normal.
    pearson_ratio: Pearson's chi-square over the residual degrees of freedom.
    """

    null_deviance: float = nan
    kind: str | None = None
    root: np.ndarray | None = None
    df: float = inf
    dispersion: float = nan
    pearson_ratio: float = nan
    aic: float = nan
    n_clusters: int | None = None
    intercept_rests_on_prior: bool = False


def null_deviance(risk: Risk, intercept: bool) -> float:
    """Of the model with only the intercept and the offset."""
    null, coef = fit_intercept(risk.design, risk.loss, intercept)
    design = risk.design
    is_one_score = risk.loss.n_outputs == 1 and not design.is_partitioned
    value = design.constant_loss(risk.loss, coef[0]) if is_one_score else null.evaluate(coef).value
    return 2 * design.total_weight * value


def gather(
    risk: Risk,
    coef: np.ndarray,
    deviance: float,
    intercept: bool,
    kind: str,
    clusters: np.ndarray | None,
    freedom: np.ndarray | None = None,
) -> Evidence:
    """The evidence of a fit that is unpenalised, but for smooth terms with this `freedom`."""
    design, loss = risk.design, risk.loss
    n_rows, n_coef = design.n_rows, risk.size if risk.free is None else len(risk.free)
    n_coef = n_coef if freedom is None else freedom.sum()
    df_resid = n_rows - n_coef if loss.n_outputs == 1 else n_rows * loss.n_outputs - n_coef
    family = loss.family if isinstance(loss, Deviance) else None
    if kind == "auto":  # A user's own loss need be no likelihood, and the sandwich holds for any.
        kind = "cluster" if clusters is not None else "model" if family or loss.n_outputs > 1 else "hc1"
    if not (loss.is_smooth or isinstance(loss, Cornered)):
        return Evidence(null_deviance(risk, intercept))
    evidence = Evidence(nan, kind, dispersion=1.0)
    estimates_dispersion = kind == "quasi" or (family is not None and not family.fixed_dispersion)

    def find_null() -> None:
        evidence.null_deviance = null_deviance(risk, intercept)

    def find_dispersion() -> None:
        if df_resid > 0 and (estimates_dispersion or family not in (None, Binomial(proportions=False))):
            evidence.pearson_ratio = (deviance if loss.is_quadratic else _pearson(risk, coef)) / df_resid
        if estimates_dispersion:
            evidence.dispersion = evidence.pearson_ratio

    def find_aic() -> None:
        if isinstance(loss, Multinomial):
            evidence.aic = deviance + 2 * n_coef
        elif family is not None and kind != "quasi":
            scale = np.float64(1.0 if family.fixed_dispersion else deviance / n_rows)
            saturated = design.sum_rows(lambda y, _, weights: family.saturated(y, weights, scale), None)
            evidence.aic = float(deviance / scale - 2 * saturated + 2 * (n_coef + family.n_shape_parameters))

    if isinstance(loss, Cornered):
        at_once(design.y, find_null, partial(_about_corner, evidence, risk, coef, n_coef, clusters))
        return evidence
    evidence.df = df_resid if estimates_dispersion else inf
    is_sandwich = kind not in ("model", "quasi")
    find_covariance = partial(_add_covariance, evidence, risk, coef, n_coef, clusters, is_sandwich)
    at_once(design.y, find_null, find_dispersion, find_aic, find_covariance)
    if not is_sandwich and evidence.root is not None:
        evidence.root = evidence.root * np.sqrt(evidence.dispersion) if evidence.dispersion >= 0 else None
    return evidence


def _about_corner(
    evidence: Evidence, risk: Risk, coef: np.ndarray, n_coef: float, clusters: np.ndarray | None
) -> None:
    """Always a sandwich. The "model" kind assumes that all rows' errors have one distribution."""
    evidence.kind = "model" if evidence.kind == "quasi" else evidence.kind
    evidence.dispersion, evidence.df = nan, risk.n_rows - n_coef
    smooth = stand_in(risk, coef, round(n_coef), str(evidence.kind)) if evidence.df > 0 else None
    if smooth is not None:
        _add_covariance(evidence, risk.under(smooth), coef, n_coef, clusters, True)


def _add_covariance(
    evidence: Evidence,
    risk: Risk,
    coef: np.ndarray,
    n_coef: float,
    clusters: np.ndarray | None,
    is_sandwich: bool,
) -> None:
    kind, n_rows, inflation = evidence.kind, risk.n_rows, 1.0
    spare_rows = n_rows - n_coef / risk.loss.n_outputs
    if kind in ("hc1", "cluster"):
        inflation = n_rows / spare_rows if spare_rows > 0 else nan
    if kind == "cluster":
        assert clusters is not None
        evidence.n_clusters = int(clusters.max()) + 1
        if evidence.n_clusters < 2:
            raise InputError("Clustered standard errors need at least 2 groups; all rows are in one.")
        evidence.df = evidence.n_clusters - 1
        inflation *= evidence.n_clusters / evidence.df * (n_rows - 1) / n_rows
    if hessian_fits(risk) and inflation >= 0 and (spare_rows > 0 or not is_sandwich):
        units = clusters if kind == "cluster" else None
        evidence.root, evidence.intercept_rests_on_prior = covariance(risk, coef, is_sandwich, units)
        evidence.root *= np.sqrt(inflation)


def _pearson(risk: Risk, coef: np.ndarray) -> float:
    loss = risk.loss

    def squared_residuals(y: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if isinstance(loss, Multinomial):
            return weights * (1 / loss.mean(eta)[y, np.arange(len(y))] - 1)
        squared_slopes = loss.terms(y, eta)[1] ** 2
        return weights * np.where(squared_slopes > 0, squared_slopes / loss.information(y, eta), 0.0)

    return float(risk.design.sum_rows(squared_residuals, risk.shaped(coef)))
