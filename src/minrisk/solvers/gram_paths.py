"""Penalised least squares from cross-products alone: whole paths with no further pass over the rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from minrisk.data.cross_products import CrossProducts
from minrisk.objective.penalty import Penalty
from minrisk.solvers.settings import Settings

Array = np.ndarray
_MOST_DIAGONALISED = 60


class Profiled(NamedTuple):
    """Mean cross-products of the terms not held, about their means if the intercept is fitted."""

    terms: Array
    means: Array
    target_mean: float
    gram: Array
    with_target: Array


def profile(sums: CrossProducts, held: Array) -> Profiled:
    terms, weight = 1 + np.flatnonzero(~held[1:]), sums.weight
    means = np.zeros(len(terms)) if held[0] else sums.gram[0, terms] / weight
    target_mean = 0.0 if held[0] else sums.with_target[0] / weight
    gram = sums.gram[terms[:, None], terms] / weight - np.outer(means, means)
    return Profiled(terms, means, target_mean, gram, sums.with_target[terms] / weight - means * target_mean)


def _even_scales(gram: Array, ridge: Array) -> Array | None:
    """Those that make the ridge 1. None if columns' units differ so much that rounding would hide some."""
    if not np.all(ridge > 0):
        return None
    spreads = gram.diagonal() / ridge
    return 1 / np.sqrt(ridge) if np.all(spreads > 1e-6 * spreads.max(initial=0.0)) else None


class RidgeBasis:
    """One factorisation that inverts gram + alpha * diag(ridge) for every alpha: T diag(gains) T'."""

    def __init__(self, gram: Array, ridge: Array) -> None:
        spreads = gram.diagonal()
        if (scales := _even_scales(gram, ridge)) is not None:
            self.data_part, vectors = np.linalg.eigh(gram * scales * scales[:, None])
            self.data_part, self.ridge_part = np.maximum(self.data_part, 0.0), np.ones(len(ridge))
            self.vectors = vectors * scales[:, None]
            return
        pivot = float(np.median(spreads[ridge > 0] / ridge[ridge > 0])) / 100 if ridge.any() else 1.0
        total = gram + np.diag(pivot * ridge + 1e-14 * spreads)
        self.ridge_part, self.vectors = eigh(np.diag(ridge), total, check_finite=False)
        self.ridge_part = np.maximum(self.ridge_part, 0.0)
        self.data_part = np.maximum(1 - pivot * self.ridge_part, 0.0)

    def gains(self, alphas: Array) -> Array:
        return 1 / (self.data_part + alphas[:, None] * self.ridge_part)


def ridge_slopes(gram: Array, ridge: Array, with_target: Array, alphas: Array) -> Array:
    """On many terms, a tridiagonal form serves every alpha at a fraction of the eigenvectors' cost."""
    size = len(gram)
    if size > _MOST_DIAGONALISED and (scales := _even_scales(gram, ridge)) is not None:
        scaled = gram * scales * scales[:, None]
        packed, diagonal, beside, factors, _ = lapack.dsytrd(scaled.T, 1, 32 * size, overwrite_a=1)
        reflectors = np.asfortranarray(packed[1:, :-1])

        def rotated(rows: Array, transposed: str) -> Array:
            room = 32 * len(rows) + 8192
            rows[:, 1:] = lapack.dormqr("L", transposed, reflectors, factors, rows[:, 1:].T, room)[0].T
            return rows

        targets = np.tile(rotated((scales * with_target)[None], "T")[0], len(alphas))
        bands = (diagonal + alphas[:, None]).ravel(), np.tile(np.append(beside, 0.0), len(alphas))[:-1]
        *_, solved, failed = lapack.dptsv(*bands, targets[:, None])
        if not failed:
            return rotated(solved.reshape(-1, size), "N") * scales
    basis = RidgeBasis(gram, ridge)
    return (basis.gains(alphas) * (with_target @ basis.vectors)) @ basis.vectors.T


def gram_path(sums: CrossProducts, penalty: Penalty, alphas: Array, settings: Settings) -> tuple[Array, bool]:
    """Coefficients for each of the falling `alphas`, and whether they all converged."""
    terms, means, target_mean, gram, with_target = profile(sums, penalty.held)
    gram.flat[:: len(terms) + 1] += penalty.prior[terms]
    lasso, ridge, converged = penalty.lasso[terms], penalty.ridge[terms], True
    if not lasso.any() and settings.coordinate is None and penalty.constraint is None:
        slopes = ridge_slopes(gram, ridge, with_target, alphas)
    else:
        from minrisk.solvers.active_factor import ActiveFactor
        from minrisk.solvers.gram_descent import descend_along

        # Each solution is exact or nearly so whatever the tolerance, so a tight one costs little.
        variance = max(sums.target_squares / sums.weight - target_mean**2, 0.0)
        tolerance = 1e-3 * min(settings.path_tol(gram.size), 1e-6) * variance
        slopes, factor = np.zeros((len(alphas), len(terms))), ActiveFactor.empty(len(terms))
        stream, limits = settings.random_stream(), penalty.limits(terms)
        slopes[0] = np.clip(0.0, *limits)
        first_slope = gram @ slopes[0] - with_target
        converged = descend_along(
            gram, factor, lasso, ridge, limits, np.array(alphas), tolerance, stream, first_slope, slopes
        )
    coefs = np.zeros((len(alphas), len(penalty.held)))
    coefs[:, 0], coefs[:, terms] = target_mean - slopes @ means, slopes
    return coefs, converged
