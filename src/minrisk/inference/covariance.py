"""The covariance of unpenalised coefficients, held as a root F with F F' the covariance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, hstack

from minrisk.data.by_column import compressed_columns
from minrisk.data.lazy import total
from minrisk.data.storage import Storage
from minrisk.objective.risk import Risk
from minrisk.runtime.threads import chunks, parallel_sum, split_evenly
from minrisk.solvers.factors import factorise

Array = np.ndarray
_MOST_CLUSTER_SUMS = 2**23


class Covariance(NamedTuple):
    root: Array
    intercept_rests_on_prior: bool


def covariance(risk: Risk, coef: Array, sandwich: bool, clusters: Array | None) -> Covariance:
    """The inverse of the expected information, or the sandwich on it, with no small-sample factor.

    `clusters` numbers each row's cluster from 0. Without them a row is a unit of its own.
    """
    factor = factorise(risk, risk.information(coef), for_covariance=True)
    root = factor.inverse_root()
    rests_on_prior = risk.ridge is not None and _intercept_rests_on_prior(risk, root)
    root /= np.sqrt(risk.design.total_weight)
    if sandwich and root.size:
        root = _sandwich_root(risk, coef, root, factor.from_qr, clusters)
    return Covariance(root, rests_on_prior)


def _intercept_rests_on_prior(risk: Risk, root: Array) -> bool:
    """As when a base level is separated: then the prior supplies a fair share of its precision."""
    contrast = -risk.design.storage.term_centres()
    contrast[0] = 1.0
    for output_root in root.reshape(-1, len(contrast), root.shape[1]):
        projected = contrast @ output_root
        if 2 * risk.penalty(root @ projected) > 0.03 * (projected @ projected):
            return True
    return False


def _sandwich_root(risk: Risk, coef: Array, root: Array, whiten: bool, clusters: Array | None) -> Array:
    design, loss = risk.design, risk.loss
    slopes = design.weighted(design.map_rows(lambda y, eta: loss.terms(y, eta)[1], risk.shaped(coef)))
    assert slopes is not None
    if clusters is None and slopes.ndim == 1 and not whiten:
        squares = slopes**2 if design.weights is None else slopes**2 / design.weights
        meat = root.T @ (design.gram(squares) * design.total_weight) @ root
    elif whiten:  # Whitening the scores before they are squared keeps their digits.
        meat = _summed_squares(risk, slopes, clusters, root)
    else:
        meat = root.T @ _summed_squares(risk, slopes, clusters, None) @ root
    triangle, pivots, rank, _ = lapack.dpstrf(meat, lower=1, tol=1e-15 * meat.diagonal().max())
    return root[:, pivots - 1] @ np.tril(triangle)[:, :rank]


def _summed_squares(risk: Risk, slopes: Array, clusters: Array | None, whitener: Array | None) -> Array:
    """The sum of s s' over clusters, where s is the sum of a cluster's rows' scores."""
    storage = risk.design.storage
    if clusters is None or not storage.is_partitioned:
        return total(_squares_in_memory, storage.local, slopes, clusters, whitener)
    squares, count = 0.0, max(_MOST_CLUSTER_SUMS // risk.size, 1)
    for some in chunks(slice(0, clusters.max() + 1), count):  # A cluster may lie in many partitions.
        sums = total(_cluster_sums, storage.local, slopes, clusters, some).toarray()
        sums = sums if whitener is None else sums @ whitener
        squares += sums.T @ sums
    return np.asarray(squares)


def _cluster_sums(storage: Storage, slopes: Array, clusters: Array, some: slice) -> Any:
    """These clusters by coefficients."""
    rows, shape = (
        np.flatnonzero((clusters >= some.start) & (clusters < some.stop)),
        (some.stop - some.start, len(clusters)),
    )
    matrix = compressed_columns(storage.flattened()).tocsr()
    members = (
        csr_array((own[rows], (clusters[rows] - some.start, rows)), shape) for own in np.atleast_2d(slopes)
    )
    return hstack([each @ matrix for each in members], format="csr")


def _squares_in_memory(
    storage: Storage, slopes: Array, clusters: Array | None, whitener: Array | None
) -> Array:
    n_rows, n_coef = storage.n_rows, storage.n_terms * len(np.atleast_2d(slopes))
    clusters = np.arange(n_rows) if clusters is None else clusters
    order = np.argsort(clusters, kind="stable")
    sorted_clusters, slopes = clusters[order], np.atleast_2d(slopes)

    def block(rows: slice) -> Array:
        size = n_coef if whitener is None else whitener.shape[1]
        squares, unfinished = np.zeros((size, size)), np.zeros(size)
        for part in chunks(rows, max(2**18 // n_coef, 256)):
            scores = slopes[:, None, order[part]] * storage.take(order[part]).expand()
            firsts = np.flatnonzero(np.diff(sorted_clusters[part], prepend=-1))
            sums = np.add.reduceat(scores.reshape(n_coef, -1), firsts, axis=1)
            sums = sums if whitener is None else whitener.T @ sums
            sums[:, 0] += unfinished
            goes_on = part.stop < rows.stop and sorted_clusters[part.stop] == sorted_clusters[part.stop - 1]
            sums, unfinished = (sums[:, :-1], sums[:, -1]) if goes_on else (sums, np.zeros(size))
            squares += sums @ sums.T
        return squares

    starts = [
        np.searchsorted(sorted_clusters, sorted_clusters[rows.start]) for rows in split_evenly(n_rows, 2)
    ]
    blocks = [slice(start, stop) for start, stop in zip(starts, [*starts[1:], n_rows])]
    return parallel_sum(block, [slice(0, n_rows)] if storage.is_small else blocks)
