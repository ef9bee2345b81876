"""The covariance of unpenalised coefficients, held as a root F with F F' the covariance."""

import numpy as np
from scipy.linalg import lapack

from minrisk.objective.risk import Risk
from minrisk.runtime.threads import chunks, parallel_sum, split_evenly
from minrisk.solvers.factors import factorise

Array = np.ndarray


def covariance_root(risk: Risk, coef: Array, sandwich: bool, clusters: Array | None) -> Array:
    """The inverse of the expected information, or the sandwich on it, with no small-sample factor.

    `clusters` numbers each row's cluster from 0. Without them a row is a unit of its own.
    """
    design = risk.design
    factor = factorise(risk, risk.information(coef), for_covariance=True)
    root = factor.inverse_root()
    root /= np.sqrt(design.total_weight)
    if not sandwich or not root.size:
        return root
    slopes = design.weighted(design.map_rows(lambda y, eta: risk.loss.terms(y, eta)[1], risk.shaped(coef)))
    assert slopes is not None
    if clusters is None and slopes.ndim == 1 and not factor.from_qr:
        squares = slopes**2 if design.weights is None else slopes**2 / design.weights
        meat = root.T @ (design.gram(squares) * design.total_weight) @ root
    elif factor.from_qr:  # Whitening the scores before they are squared keeps their digits.
        meat = _summed_squares(risk, slopes, clusters, root)
    else:
        meat = root.T @ _summed_squares(risk, slopes, clusters, None) @ root
    triangle, pivots, rank, _ = lapack.dpstrf(meat, lower=1, tol=1e-15 * meat.diagonal().max())
    return root[:, pivots - 1] @ np.tril(triangle)[:, :rank]


def _summed_squares(risk: Risk, slopes: Array, clusters: Array | None, whitener: Array | None) -> Array:
    """The sum of s s' over clusters, where s is the sum of a cluster's rows' scores."""
    n_rows, storage = risk.design.n_rows, risk.design.storage
    clusters = np.arange(n_rows) if clusters is None else clusters
    order = np.argsort(clusters, kind="stable")
    sorted_clusters, slopes = clusters[order], np.atleast_2d(slopes)

    def block(rows: slice) -> Array:
        size = risk.size if whitener is None else whitener.shape[1]
        total, unfinished = np.zeros((size, size)), np.zeros(size)
        for part in chunks(rows, max(2**18 // risk.size, 256)):
            scores = slopes[:, None, order[part]] * storage.take(order[part]).expand()
            firsts = np.flatnonzero(np.diff(sorted_clusters[part], prepend=-1))
            sums = np.add.reduceat(scores.reshape(risk.size, -1), firsts, axis=1)
            sums = sums if whitener is None else whitener.T @ sums
            sums[:, 0] += unfinished
            goes_on = part.stop < rows.stop and sorted_clusters[part.stop] == sorted_clusters[part.stop - 1]
            sums, unfinished = (sums[:, :-1], sums[:, -1]) if goes_on else (sums, np.zeros(size))
            total += sums @ sums.T
        return total

    starts = [
        np.searchsorted(sorted_clusters, sorted_clusters[rows.start]) for rows in split_evenly(n_rows, 2)
    ]
    blocks = [slice(start, stop) for start, stop in zip(starts, [*starts[1:], n_rows])]
    return parallel_sum(block, [slice(0, n_rows)] if storage.is_small else blocks)
