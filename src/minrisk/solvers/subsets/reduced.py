"""A least-squares search, restated for the exact methods: small, scaled, and without what cannot matter."""

from typing import NamedTuple

import numpy as np

from minrisk.solvers.subsets.growth import Growth
from minrisk.solvers.subsets.least_squares import LeastSquares
from minrisk.solvers.subsets.quadratic import SPANNED, independent_factor, solve_lower

Array = np.ndarray


class Reduced(NamedTuple):
    """The kept terms are projected out, and each free candidate's own terms made orthonormal.

    products: of the target, in slot 0, and then the terms. Times `scale`, their residual is a mean loss.
    owners: each slot's position in `free`, rising. Every free candidate has a slot, if only one of zeros.
    free: the candidates to search. The others are kept, or span nothing that one of these does not.
    """

    products: Array
    owners: Array
    free: Array
    needs: Array
    scale: float


def reduce_search(sums: LeastSquares) -> Reduced:
    candidates = sums.candidates
    growth = Growth(sums, candidates.kept)
    free = (~candidates.kept).nonzero()[0]
    terms = (candidates.terms(~candidates.kept) & (candidates.owners >= 0)).nonzero()[0]
    # A candidate without terms borrows the intercept's place, with a factor of zero.
    owners = np.concatenate((candidates.owners[terms], free[candidates.widths[free] == 0]))
    order = owners.argsort(kind="stable")
    terms, owners = np.concatenate((terms, np.zeros(len(owners) - len(terms), np.intp)))[order], owners[order]
    explained = growth.factor[: len(growth.terms)].take(terms, 1)
    rest = sums.gram.take(terms, 0).take(terms, 1) - explained.T.dot(explained)
    pull, squares = growth.pull[terms], sums.squares[terms]
    is_live = (rest.diagonal() > SPANNED * squares) & (terms > 0)
    factors = 1 / np.sqrt(np.where(is_live, rest.diagonal(), np.inf))
    for candidate in growth.blocks:
        at = np.flatnonzero(owners == candidate)
        lower, kept = independent_factor(rest[np.ix_(at, at)], squares[at])
        is_live[at], live = False, at[kept]
        rest[live], pull[live] = solve_lower(lower, rest[live]), solve_lower(lower, pull[live])
        rest[:, live] = solve_lower(lower, rest[:, live].T).T
        factors[at] = 0.0
        is_live[live], factors[live] = True, 1.0
    rest *= factors * factors[:, None]
    starts = owners.searchsorted(free)
    needs = candidates.needs[~candidates.kept[candidates.needs[:, 1]]]
    is_searched = ~_is_redundant(
        rest, starts, np.bincount(needs.ravel(), minlength=len(candidates))[free] > 0
    )
    is_live[starts[np.add.reduceat(is_live, starts) == 0]] = True
    slots, free = (is_live & is_searched[free.searchsorted(owners)]).nonzero()[0], free[is_searched]
    scale = max(growth.value, 1e3 * sums.tie, 1e-300)
    products = np.empty((len(slots) + 1,) * 2)
    products[0, 0], products[1:, 1:] = growth.value / scale, rest[slots[:, None], slots]
    products[0, 1:] = products[1:, 0] = (pull * factors)[slots] / np.sqrt(2 * scale)
    return Reduced(
        products,
        np.concatenate(([-1], free.searchsorted(owners[slots]))),
        free,
        free.searchsorted(needs),
        scale,
    )


def _is_redundant(products: Array, starts: Array, is_linked: Array) -> Array:
    """Which candidates span nothing, or just what an earlier one does. Each would double the ties."""
    overlap = np.add.reduceat(np.add.reduceat(products * products, starts), starts, axis=1)
    ranks = overlap.diagonal()
    is_same = (overlap >= np.maximum(ranks, ranks[:, None]) - SPANNED) & ~is_linked
    return ((is_same & (starts < starts[:, None])).any(axis=1) | (ranks < 0.5)) & ~is_linked
