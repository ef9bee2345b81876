"""Intervals around a `LinearFit`'s predictions."""

from typing import Any

import numpy as np
from scipy import special

from minrisk.errors import InputError, check_choice
from minrisk.inference.wald import critical_value
from minrisk.models.linear_fit import LinearFit, add_offsets
from minrisk.objective.deviance import Deviance
from minrisk.runtime.threads import chunks, own_threads, parallel_map


@np.errstate(all="ignore")
def intervals(fit: LinearFit, X: Any, offset: Any, level: float, kind: str) -> np.ndarray:
    """Lower and upper ends along the last axis, after rows and, if there are three or more, classes."""
    check_choice("kind", kind, ("mean", "observation"))
    if fit.evidence is None or fit.evidence.root is None:
        cause = "is penalised" if fit.alpha > 0 else "has none"
        raise InputError(f"Intervals need standard errors, and this model {cause}.")
    if kind == "observation" and not isinstance(fit.loss, Deviance):
        raise InputError("This model has intervals for the mean, but none for one observation.")
    storage, own_offset = fit.encoded(X)
    offset = add_offsets(fit.given_offset(offset, storage.n_rows), own_offset)
    margins = critical_value(level, fit.evidence.df) * np.array([-1.0, 1.0])
    root = fit.evidence.root.reshape(*fit.coef.shape, -1)
    uncentred = (fit.centres - storage.term_centres())[:, None]

    def block(rows: slice) -> np.ndarray:
        matrix = storage.expand(rows)
        matrix -= uncentred
        eta = fit.coef @ matrix + (0.0 if offset is None else offset[rows])
        if fit.coef.ndim == 2:
            return _for_classes(fit.loss.mean(eta), matrix.T @ root, margins)
        parts = root.T @ matrix
        return _for_one_output(fit, eta, np.sqrt(np.einsum("ji,ji->i", parts, parts)), margins, level, kind)

    with own_threads():
        blocks = chunks(slice(0, storage.n_rows), max(2**17 // fit.coef.size, 128))
        return np.concatenate(parallel_map(block, blocks))


def _for_one_output(
    fit: LinearFit, eta: np.ndarray, se: np.ndarray, margins: np.ndarray, level: float, kind: str
) -> np.ndarray:
    assert fit.evidence is not None
    loss, dispersion = fit.loss, fit.evidence.dispersion
    if kind == "observation" and loss.is_quadratic:
        se = np.sqrt(se**2 + dispersion)
    ends = eta + se * margins[:, None]
    if isinstance(loss, Deviance) and "inverse" in loss.link:
        ends = np.maximum(ends, 0.0)  # Past the pole the mean is unbounded.
    means = loss.mean(ends)
    ends = np.column_stack([np.minimum(*means), np.maximum(*means)])
    if kind == "mean" or loss.is_quadratic:
        return ends
    assert isinstance(loss, Deviance)
    tails = ((1 - level) / 2, (1 + level) / 2)
    return np.column_stack([loss.family.quantile(tail, end, dispersion) for tail, end in zip(tails, ends.T)])


def _for_classes(probabilities: np.ndarray, score_roots: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """By the delta method on the logit of each class's probability."""
    deviations = np.concatenate([np.zeros_like(score_roots[:1]), score_roots])
    deviations -= np.einsum("ki,kir->ir", probabilities, deviations)
    inside = np.clip(probabilities, 1e-300, 1 - 1e-16)
    se = np.linalg.norm(deviations, axis=2) / (1 - inside)
    return special.expit(special.logit(inside).T[..., None] + se.T[..., None] * margins)
