"""From a table's sums to a discriminant analysis, and to a path over its shrinkage."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from minrisk.data.class_moments import Labelled, ratio
from minrisk.data.class_scatter import ClassScatter, class_scatter
from minrisk.data.columns import Columns
from minrisk.data.encoding import encode
from minrisk.data.learning import learn
from minrisk.data.schema import Gap, Schema
from minrisk.data.storage import Storage
from minrisk.data.table import Table
from minrisk.errors import InputError, SeparationWarning, listed, notify
from minrisk.models.generative.boundaries import Boundary, LinearBoundary, boundary_of, fisher_directions
from minrisk.models.generative.covariances import Covariances
from minrisk.models.generative.discriminant_fit import DiscriminantFit, centred_rows
from minrisk.models.generative.posterior import contrast, log_probabilities
from minrisk.models.linear_notices import Notice, status_notices
from minrisk.runtime.threads import chunks, map_fits, parallel_map, parallel_sum
from minrisk.selection.folds import Fold
from minrisk.selection.path import Path, choose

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
        return class_scatter(self.storage, self.labelled, self.centres, self.pools, rows)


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


def _boundaries(schema: Schema, sums: ClassScatter, values: Array) -> list[tuple[Array, Boundary]]:
    """Each with a mask of its values. One serves them all, unless the unshrunk fit is singular."""
    is_zero, shrunk = values == 0, _covariances(schema, sums, True)
    if not (is_zero.any() and (schema.categories or any(s.is_singular for s in shrunk.spectra))):
        return [(np.ones(len(values), dtype=bool), boundary_of(shrunk, values))]
    parts = [(is_zero, _covariances(schema, sums, False)), (~is_zero, shrunk)]
    return [(mask, boundary_of(covariances, values[mask])) for mask, covariances in parts if mask.any()]


def _losses(
    boundaries: list[tuple[Array, Boundary]],
    centres: Array,
    priors: Array,
    storage: Storage,
    labelled: Labelled,
) -> tuple[Array, float]:
    """Each shrinkage's mean log loss, and the rows' weight. A class with prior 0 is left out."""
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
    return parallel_sum(chunk, chunks(slice(0, storage.n_rows), size)) / (weights.sum() or 1.0), weights.sum()


def trace(whole: Summed, sums: ClassScatter, values: Array, priors: Priors) -> Path:
    boundaries, own_priors = _boundaries(whole.schema, sums, values), priors(sums.weights.total)
    losses, _ = _losses(boundaries, sums.centres, own_priors, whole.storage, whole.labelled)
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


def cross_validate(
    whole: Summed,
    table: Table,
    columns: Columns | None,
    values: Array,
    priors: Priors,
    folds: Sequence[Fold],
    rule: str,
) -> tuple[ClassScatter, Path]:
    """The sums of all rows, and the path. Every route equals a refit on each training part."""
    schema, labelled = whole.schema, whole.labelled
    has_fixed_terms = not (
        schema.categories or schema.indicated
    )  # Unseen levels and means are the fold's own.
    sums, shared = _shared_sums(whole, folds) if has_fixed_terms else (whole.sums(), None)

    def judge(k: int) -> tuple[Array, float]:
        train, test = folds[k]
        if has_fixed_terms:
            own, held_out = schema, whole.storage.take(test)
            part = whole.sums(train) if shared is None else shared(k)
        else:
            refit = Summed.learn(
                table.take(train), labelled.take(train), columns and columns.for_folds(), whole.pools
            )
            own, part = refit.schema, refit.sums()
            held_out = encode(own, table.take(test), np.array(schema.indicated, dtype=np.intp)).storage
        if np.count_nonzero(part.weights.total) < 2:
            return np.zeros(len(values)), 0.0
        boundaries = _boundaries(own, part, values)
        return _losses(boundaries, part.centres, priors(part.weights.total), held_out, labelled.take(test))

    losses, weights = map(np.array, zip(*map_fits(judge, range(len(folds)), table.n_rows * table.n_columns)))
    path = trace(whole, sums, values, priors)
    if weights.any():
        path.cv_loss, path.cv_se, path.chosen = choose(
            losses[weights > 0], weights[weights > 0], rule, values
        )
    else:
        path.chosen = int(values.argmax())
        notify("No fold holds out a class that it also trains on, so the strongest shrinkage is taken.")
    return sums, path


def _shared_sums(
    whole: Summed, folds: Sequence[Fold]
) -> tuple[ClassScatter, Callable[[int], ClassScatter] | None]:
    """If the folds split the rows, one pass gives each one's sums. Subtracting would lose digits."""
    n_rows, width = whole.storage.n_rows, len(whole.centres)
    size = 3 * len(folds) * width**2 * (1 if whole.pools else whole.labelled.n_classes)

    def covers(parts: Sequence[Array]) -> bool:
        return sum(map(len, parts)) == n_rows and bool(
            np.bincount(np.concatenate(parts), minlength=n_rows).all()
        )

    if (
        size > MOST_ENTRIES // 2
        or width >= n_rows // 2
        or not all(map(covers, [[f.test for f in folds], *folds]))
    ):
        return whole.sums(), None
    pieces = parallel_map(whole.sums, [fold.test for fold in folds])
    before, after = list(accumulate(pieces, add)), list(accumulate(pieces[::-1], add))[::-1]
    return before[
        -1
    ], lambda k: after[1] if k == 0 else before[-2] if k == len(folds) - 1 else before[k - 1] + after[k + 1]
