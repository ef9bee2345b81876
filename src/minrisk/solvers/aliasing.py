"""Finding the terms that earlier terms already span."""

import numpy as np
from scipy.linalg import lapack, qr_delete, solve_triangular

from minrisk.data.design import Design, upper_triangle
from minrisk.data.moments import EPSILON
from minrisk.objective.deviance import regression_loss
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import Factor, hessian_fits, plain_factor, qr_is_affordable

Array = np.ndarray

# A Gram matrix cannot tell a smaller unexplained share of a column's variance from none.
_GRAM_RESOLUTION = 1e-10
_PANEL = 128


def aliased_terms(design: Design, held: Array, exact_gram_is_needed: bool = False) -> Array | None:
    """Of the terms not held, those that are combinations of earlier ones, to within rounding.

    None if there are too many terms to tell.
    """
    least_squares = Risk(design, regression_loss("squared", None), None, None)
    if not hessian_fits(least_squares):
        return None
    if exact_gram_is_needed:
        design.sample = None
    free = np.flatnonzero(~held)
    if _has_full_rank(design, free, least_squares.diagonal_terms):
        return free[:0]
    factor, aliased = skipping_cholesky(design.plain_gram, free)
    if qr_is_affordable(design) and not _are_exact_combinations(design, factor, aliased):
        aliased = _aliased_by_qr(design, free)
    if design.sample and not _has_full_rank(
        design, np.setdiff1d(free, aliased), least_squares.diagonal_terms
    ):
        design.sample = None
    return aliased


def _has_full_rank(design: Design, terms: Array, diagonal_terms: slice | None) -> bool:
    """Samples are asked first: what they span, the whole does. One that falls short is given up."""
    if design.sample and _has_full_rank(design.sample, terms, diagonal_terms):
        return True
    factor = plain_factor(design, terms, diagonal_terms)
    if factor is None or factor.conditioning(design.plain_gram.diagonal(), False) <= 1e-7:
        return False
    design.sample = None
    return True


def _rounding(design: Design) -> Array:
    """How much of each term may be noise: that of our sums, and that of its own last digits."""
    return 1e-12 * np.sqrt(design.mean_squares) + 4 * EPSILON * np.abs(design.moments.mean)


def skipping_cholesky(gram: Array, free: Array) -> tuple[Factor, Array]:
    """The factor of the terms, in order, that each add something to those kept before; and the others."""
    lower, kept = np.zeros((len(free), len(free)), order="F"), np.empty(0, dtype=np.intp)
    for start in range(0, len(free), _PANEL):
        panel, rank = free[start : start + _PANEL], len(kept)
        explained = solve_triangular(
            lower[:rank, :rank], gram[np.ix_(kept, panel)], lower=True, check_finite=False
        )
        rest = gram[np.ix_(panel, panel)] - explained.T @ explained
        adds = np.zeros(len(panel), dtype=bool)
        for j, term in enumerate(panel):
            adds[j] = rest[j, j] > _GRAM_RESOLUTION * gram[term, term]
            if adds[j]:
                rest[j:, j] /= np.sqrt(rest[j, j])
                rest[j + 1 :, j + 1 :] -= np.outer(rest[j + 1 :, j], rest[j + 1 :, j])
        kept = np.concatenate([kept, panel[adds]])
        lower[rank : len(kept), :rank] = explained[:, adds].T
        lower[rank : len(kept), rank : len(kept)] = np.tril(rest[np.ix_(adds, adds)])
    return Factor(np.asfortranarray(lower[: len(kept), : len(kept)]), kept, len(gram)), np.setdiff1d(
        free, kept
    )


def null_direction(gram: Array, factor: Factor, spanned: Array) -> Array:
    """A random mix of the spanned terms, each of about unit length, less its fit by the factor's terms."""
    mix, lengths = np.zeros(len(gram)), np.sqrt(gram.diagonal()[spanned])
    mix[spanned] = np.random.default_rng(0).uniform(1, 2, len(spanned)) / np.where(lengths > 0, lengths, 1.0)
    return mix - factor.solve(gram @ mix)


def _are_exact_combinations(design: Design, factor: Factor, suspects: Array) -> bool:
    """One pass checks them all: a random mix of their residuals vanishes only if each does."""
    gram = design.plain_gram
    if factor.conditioning(gram.diagonal(), True) < 1e-8:
        return False
    mix = null_direction(gram, factor, suspects)
    return np.sqrt(design.mean_of(design.products(mix) ** 2)) <= np.linalg.norm(mix * _rounding(design))


def _aliased_by_qr(design: Design, free: Array) -> Array:
    triangle = upper_triangle(design.triangular_factor(None)[:, free])
    rounding, kept, j = _rounding(design), free, 0
    while j < min(len(kept), len(triangle)):
        mix = lapack.dtrtrs(triangle[:j, :j], triangle[:j, j])[0] if j else np.empty(0)
        if abs(triangle[j, j]) > rounding[kept[j]] + np.abs(mix) @ rounding[kept[:j]]:
            j += 1
        else:
            _, triangle = qr_delete(np.eye(len(triangle)), triangle, j, which="col", check_finite=False)
            kept = np.delete(kept, j)
    return np.setdiff1d(free, kept[:j])
