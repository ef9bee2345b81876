"""The model matrix by columns, for solvers that walk them one at a time."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.design import Design, make_design
from minrisk.data.lazy import lazily
from minrisk.data.moments import Moments
from minrisk.data.storage import Storage

Array = np.ndarray


def compressed_columns(storage: Storage, with_dense: Array | None = None) -> Any:
    """The centred matrix as float64 CSC. Of the dense columns it has those marked, or else all."""
    n_rows = storage.n_rows
    kept = np.arange(len(storage.dense_terms)) if with_dense is None else np.flatnonzero(with_dense)
    full = np.ones((1 + len(kept), n_rows))
    if len(kept):
        np.subtract(storage.dense_values(slice(None), kept).T, storage.centres[kept, None], out=full[1:])
    rows = np.arange(n_rows, dtype=np.int32 if full.size < 2**31 else np.int64)
    starts = n_rows * np.arange(len(full) + 1, dtype=rows.dtype)
    parts = [scipy.sparse.csc_array((full.ravel(), np.tile(rows, len(full)), starts), shape=full.shape[::-1])]
    owners = [np.r_[0, storage.dense_terms[kept]]]
    for terms, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
        shape = (n_rows, terms.stop - terms.start)
        parts.append(scipy.sparse.csc_array((np.ones(n_rows), (rows, codes)), shape=shape))
        owners.append(np.arange(terms.start, terms.stop))
    rest = np.ones(storage.n_terms, dtype=bool)
    rest[np.concatenate(owners)] = False
    owners.append(np.flatnonzero(rest))
    if storage.sparse is None:
        parts.append(scipy.sparse.csc_array((n_rows, len(owners[-1]))))
    else:
        columns = storage.sparse.tocsc()
        parts.append(columns if rest[1:].all() else columns[:, owners[-1] - 1])
    stacked, all_owners = scipy.sparse.hstack(parts, format="csc", dtype=np.float64), np.concatenate(owners)
    return stacked if np.all(np.diff(all_owners) > 0) else stacked[:, np.argsort(all_owners)]


def dense_columns(storage: Storage, terms: Array) -> Array:
    """These centred terms by rows, of a table whose terms after the intercept are all dense."""
    return storage.dense_values(slice(None), terms - 1).T - storage.centres[terms - 1, None]


def size_bounds(design: Design) -> Array:
    """For each centred term, a bound on its size in any row that needs no pass over the dense columns."""
    storage = design.storage
    lightest = 1.0 if design.weights is None else design.weights.min()
    bounds = np.sqrt(design.mean_squares * design.total_weight / lightest)
    largest = 1.0 if storage.sparse is None else max(np.abs(storage.sparse.data).max(initial=0.0), 1.0)
    is_indexed = np.ones(design.n_terms, dtype=bool)
    is_indexed[storage.dense_terms] = False
    return np.where(is_indexed, np.minimum(bounds, largest), bounds)


def largest_sizes(storage: Storage, dense_terms: Array) -> Array:
    columns = np.searchsorted(storage.dense_terms, dense_terms)
    return np.abs(storage.dense_values(slice(None), columns) - storage.centres[columns]).max(axis=0)


def with_terms(design: Design, terms: Array) -> Design:
    """The intercept and then these terms, which rise, centred as they are here."""
    storage, own = design.storage.derived(partial(_only_terms, terms=terms)), np.r_[0, terms]
    means = (design.moments.mean - design.storage.term_centres())[own] + storage.term_centres()
    moments = Moments(means, design.moments.variance[own])
    return make_design(storage, moments, design.y, design.weights, design.offset)


def _only_terms(storage: Storage, terms: Array) -> Storage:
    if storage.is_all_dense and len(terms):
        values, own = storage.dense_values(slice(None), terms - 1), np.arange(1, len(terms) + 1)
        return Storage(storage.n_rows, len(terms) + 1, values, own, storage.centres[terms - 1])
    if len(terms) and storage.dense is None and storage.codes is None and not storage.patches:
        return replace(storage, n_terms=len(terms) + 1, sparse=storage.sparse[:, terms - 1])
    if any(np.isin(np.r_[patch.terms], terms).any() for patch in storage.patches):
        storage = storage.flattened()
    subset, place = Storage.intercept_only(storage.n_rows), np.zeros(storage.n_terms, dtype=np.intp)
    subset.n_terms, place[terms] = len(terms) + 1, np.arange(1, len(terms) + 1)
    if len(dense := np.flatnonzero(place[storage.dense_terms])):
        columns = storage.dense if isinstance(storage.dense, list) else None
        subset.dense = [columns[j] for j in dense] if columns else storage.dense_values(slice(None), dense)
        subset.dense_terms, subset.centres = place[storage.dense_terms[dense]], storage.centres[dense]
    if whole := [k for k, levels in enumerate(storage.level_terms) if place[levels].all()]:
        assert storage.codes is not None
        runs = [place[storage.level_terms[k]].tolist() for k in whole]
        subset.codes, subset.level_terms = storage.codes[whole], tuple(slice(r[0], r[-1] + 1) for r in runs)
    is_left = np.ones(subset.n_terms, dtype=bool)
    is_left[np.r_[0, subset.dense_terms, *subset.level_terms]] = False
    if is_left.any():
        rest = compressed_columns(storage, np.zeros(len(storage.dense_terms), dtype=bool))[:, terms]
        subset.sparse = (rest @ scipy.sparse.diags_array(is_left[1:].astype(np.float64))).tocsr()
    return subset


def rough_leverages(design: Design) -> Array | float:
    """Each row's x' H^-1 x for a diagonal H, with dense columns at their usual size. Rare terms raise it."""
    inverse = 1 / np.maximum(design.mean_squares, 1e-300)
    return lazily(_leverages, design.storage.local, inverse)


def _leverages(storage: Storage, inverse: Array) -> Array | float:
    leverages: Any = 1.0 + len(storage.dense_terms)
    for terms, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
        leverages = leverages + inverse[terms][codes]
    return leverages if storage.sparse is None else leverages + storage.sparse.power(2) @ inverse[1:]
