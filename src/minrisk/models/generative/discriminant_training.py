"""From a table's sums to a discriminant analysis, and to a path over its shrinkage."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.class_moments import Labelled, ratio
from minrisk.data.class_scatter import ClassScatter, class_scatter
from minrisk.data.columns import Columns
from minrisk.data.lazy import total
from minrisk.data.learning import learn
from minrisk.data.schema import Gap, Schema
from minrisk.data.storage import Storage
from minrisk.data.table import Table
from minrisk.errors import InputError, SeparationWarning, listed
from minrisk.models.generative.boundaries import Boundary, LinearBoundary, boundary_of, fisher_directions
from minrisk.models.generative.covariances import Covariances
from minrisk.models.generative.discriminant_fit import DiscriminantFit, centred_rows
from minrisk.models.generative.posterior import contrast, log_probabilities
from minrisk.models.linear_notices import Notice, status_notices
from minrisk.runtime.threads import chunks, parallel_sum
from minrisk.selection.path import Path

Array = np.ndarray
MOST_DIRECTIONS, MOST_ENTRIES = 5000, 2**27
Priors = Callable[[Array], Array]  # From the classes' weights.


class Summed(NamedTuple):
    """A table ready to be summed, whole or in parts. `pools` says whether the classes share a covariance."""

    schema: Schema
    storage: Storage
    labelled: Labelled
    centres: Array
    pools: bool
    gaps: list[Gap]

    @classmethod
    def learn(cls, table: Table, labelled: Labelled, columns: Columns | None, pools: bool) -> "Summed":
        schema, storage, moments, _, gaps = learn(table, columns, None, labelled.weights)
        check_size(table.n_rows, storage.n_terms - 1, 1 if pools else labelled.n_classes)
        return cls(schema, storage, labelled, moments.mean[1:], pools, gaps)

    def sums(self, rows: Array | None = None) -> ClassScatter:
        return _over_rows(partial(_scatter, self.centres, self.pools), self.storage, self.labelled, rows)


def _scatter(centres: Array, pools: bool, storage: Storage, labelled: Labelled, rows: Any) -> ClassScatter:
    return class_scatter(storage, labelled, centres, pools, rows)


def _over_rows(function: Callable[..., Any], storage: Storage, labelled: Labelled, rows: Any) -> Any:
    """`function(storage, labelled, rows)`, added up over any partitions. There `rows` is a lazy mask."""
    if not storage.is_partitioned or rows is None:
        return total(function, storage.local, labelled.local, rows)
    return total(partial(_of_marked, function), storage.local, labelled.local, rows)


def _of_marked(function: Callable[..., Any], storage: Storage, labelled: Labelled, mask: Array) -> Any:
    return function(storage, labelled, np.flatnonzero(mask)) if mask.any() else None


def check_size(n_rows: int, width: int, n_scatters: int) -> None:
    if width == 0:
        raise InputError("X has no predictors left.")
    entries = width * (n_rows if width >= n_rows else width) * n_scatters
    if min(n_rows, width) > MOST_DIRECTIONS or entries > MOST_ENTRIES:
        raise InputError(
            f"{n_rows:,} rows by {width:,} terms are too many for discriminant analysis: one of the two "
            f"must be {MOST_DIRECTIONS:,} or less, and the covariances must fit in 1 GB. Use naive Bayes or "
            "a ridge."
        )


def _covariances(schema: Schema, sums: ClassScatter, is_shrunk: bool) -> Covariances:
    return Covariances(sums, None if is_shrunk else schema.base_terms(True))


def estimate(
    schema: Schema, sums: ClassScatter, shrinkage: float, priors: Array
) -> tuple[DiscriminantFit, list[Notice]]:
    covariances = _covariances(schema, sums, shrinkage > 0)
    boundary = boundary_of(covariances, np.array([shrinkage]))
    spectra = covariances.spectra
    status = np.append(0, covariances.status).astype(np.int8)
    notices = status_notices(schema, status)
    fitted = [s for s, weight in zip(spectra, sums.weights.total) if weight or len(spectra) == 1]
    if shrinkage == 0 and (singular := [s.singular_terms() for s in fitted if s.is_singular]):
        names = listed(1 + np.flatnonzero(np.any(singular, axis=0)), 30, schema.term_name)
        where = "the classes" if len(spectra) == 1 else "some class"
        message = (
            f"Separation by {names}: within {where} these terms, "
            "or a mix of them, do not vary, so the covariance is singular. Those directions alone get the "
            "pooled variance, or else that of one more row. Any shrinkage above 0 avoids this."
        )
        notices.append((message, SeparationWarning))
    directions, shares = fisher_directions(covariances, shrinkage, priors)
    freedoms = [covariances.freedom.sum()] if len(spectra) == 1 else covariances.freedom
    sds = np.sqrt([ratio(sums.diagonal(scatter), np.array(n)) for scatter, n in zip(sums.scatters, freedoms)])
    fit = DiscriminantFit(
        schema=schema,
        boundary=boundary,
        priors=priors,
        shrinkage=shrinkage,
        centres=np.append(0.0, sums.centres),
        origin=np.append(1.0, sums.centres + covariances.mean),
        means=np.column_stack([np.ones(len(priors)), sums.centres + sums.means]),
        sds=np.column_stack([np.zeros(len(priors)), np.broadcast_to(sds, sums.means.shape)]),
        status=status,
        projection=np.column_stack([-directions @ (priors @ sums.means), directions]),
        variance_shares=shares,
        n_rows=sums.weights.n_rows,
        notices=[message for message, _ in notices],
        sums=sums,
    )
    return fit, notices


def boundaries_at(schema: Schema, sums: ClassScatter, values: Array) -> list[tuple[Array, Boundary]]:
    """Each with a mask of its values. One serves them all, unless the unshrunk fit is singular."""
    is_zero, shrunk = values == 0, _covariances(schema, sums, True)
    if not (is_zero.any() and (schema.categories or any(s.is_singular for s in shrunk.spectra))):
        return [(np.ones(len(values), dtype=bool), boundary_of(shrunk, values))]
    parts = [(is_zero, _covariances(schema, sums, False)), (~is_zero, shrunk)]
    return [(mask, boundary_of(covariances, values[mask])) for mask, covariances in parts if mask.any()]


def mean_losses(
    boundaries: list[tuple[Array, Boundary]],
    centres: Array,
    priors: Array,
    storage: Storage,
    labelled: Labelled,
    rows: Any = None,
) -> tuple[Array, float]:
    """Each shrinkage's mean log loss, and the rows' weight. A class with prior 0 is left out."""
    sums = _over_rows(partial(_summed_losses, boundaries, centres, priors), storage, labelled, rows)
    return (np.zeros(len(boundaries[0][0])), 0.0) if sums is None else (sums[1:] / (sums[0] or 1.0), sums[0])


def _summed_losses(
    boundaries: list[tuple[Array, Boundary]],
    centres: Array,
    priors: Array,
    storage: Storage,
    labelled: Labelled,
    chosen: Array | None,
) -> Array:
    """After the rows' weight."""
    if chosen is not None:
        storage, labelled = storage.take(chosen), labelled.take(chosen)
    read, log_priors = centred_rows(storage, np.append(0.0, centres)), np.log(priors)
    weights = (priors[labelled.y] > 0) * (1.0 if labelled.weights is None else labelled.weights)

    def chunk(rows: slice) -> Array:
        matrix, totals = read(rows), np.zeros(len(boundaries[0][0]))
        counted = np.flatnonzero(weights[rows])
        for mask, boundary in boundaries:
            log_probabilities(scores := boundary.scores(matrix), log_priors, scores)
            totals[mask] = -scores[:, labelled.y[rows][counted], counted] @ weights[rows][counted]
        return totals

    size = min(boundary.rows_per_chunk for _, boundary in boundaries)
    return np.append(weights.sum(), parallel_sum(chunk, chunks(slice(0, storage.n_rows), size)))


def trace(whole: Summed, sums: ClassScatter, values: Array, priors: Priors) -> Path:
    boundaries, own_priors = boundaries_at(whole.schema, sums, values), priors(sums.weights.total)
    losses, _ = mean_losses(boundaries, sums.centres, own_priors, whole.storage, whole.labelled)
    path = Path(values, losses, "shrinkage", "log loss")
    if whole.pools:
        coef = np.empty((len(own_priors), len(values), len(sums.centres) + 1))
        for mask, boundary in boundaries:
            assert isinstance(boundary, LinearBoundary)
            coef[:, mask] = boundary.coef.swapaxes(0, 1)
        coef[..., 0] += np.log(own_priors)[:, None] - coef[..., 1:] @ sums.centres
        coef = contrast(coef).swapaxes(0, 1)
        coef = coef[:, 0] if len(own_priors) == 2 else coef
        path.coefs, path.intercepts, path.terms = coef[..., 1:], coef[..., 0], whole.schema.term_names[1:]
        path.scales = np.sqrt(sums.diagonal(sums.pooled()) / sums.weights.total.sum())
    return path
