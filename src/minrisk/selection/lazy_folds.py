"""Folds of a partitioned table, as lazy masks. They are those that the same rows would get in memory."""

from typing import Any

import numpy as np

from minrisk.data.lazy import Lazy, lazily, sampled, total
from minrisk.data.partitioned_table import PartitionedTable
from minrisk.errors import InputError
from minrisk.selection.folds import Complementary, Fold, check_count, make_folds, shuffled_units
from minrisk.selection.shuffling import class_ranks, shuffled_within, shuffling_keys

Array = np.ndarray
MOST_FOLDS = 100


def counted_folds(
    count: int, table: PartitionedTable, classes: Any, groups: Any, random_state: Any
) -> list[Fold]:
    check_count(count)
    _check_few(count)
    if groups is None:
        shuffled = lazily(shuffled_within, *pack_of(table), shuffling_keys(random_state))
    else:
        of_group = shuffled_units(groups, classes, random_state)
        count = min(count, int(of_group.max()) + 1)
        shuffled = lazily(np.take, (of_group % count).astype(np.uint8), groups)
    fold_of_row = shuffled % count
    fold_of_row.is_kept = True
    return Complementary(Fold(fold_of_row != k, fold_of_row == k) for k in range(count))


def pack_of(table: PartitionedTable) -> tuple[Lazy, Array]:
    """Each row's place in a pack of one class after another, and where the classes end."""
    if table.depth == 0:
        return table.origin[2], table.pack_ends
    if "pack" not in table.origin.known:
        table.origin.known["pack"] = _closed_up(table.origin[2], table.pack_ends)
    return table.origin.known["pack"]


def _closed_up(places: Lazy, ends: Array) -> tuple[Lazy, Array]:
    """The pack of these rows alone, in one pass. A run is the rows of one class in one partition."""
    in_sample = sampled(places)
    parts = total(_runs, places, ends, () if in_sample is None else in_sample)
    firsts, lengths, found, ranks = map(np.concatenate, zip(*parts))
    order = np.argsort(firsts)
    firsts, starts = firsts[order], np.append(0, np.cumsum(lengths[order]))
    closed = lazily(_run_starts, places, firsts, starts) + lazily(_ranks_in_runs, places, ends)
    if in_sample is not None:  # It has too few of a run's rows to rank them itself.
        order = np.argsort(found)
        own_ranks = ranks[order[np.searchsorted(found[order], in_sample)]]
        closed.is_kept, closed.known["sample"] = True, _run_starts(in_sample, firsts, starts) + own_ranks
    return closed, starts[np.searchsorted(firsts, ends)]


def _runs(places: Array, ends: Array, wanted: Array) -> list[tuple[Array, ...]]:
    """Each run's first place and length; and those of the wanted places that are here, with their ranks."""
    ranks, is_wanted = _ranks_in_runs(places, ends), np.isin(places, wanted)
    lengths = np.bincount(np.searchsorted(ends, places, "right"))
    return [(np.sort(places[ranks == 0]), lengths[lengths > 0], places[is_wanted], ranks[is_wanted])]


def _ranks_in_runs(places: Array, ends: Array) -> Array:
    order, ranks = np.argsort(places, kind="stable"), np.empty_like(places)
    ranks[order] = class_ranks(np.searchsorted(ends, places[order], "right"))
    return ranks


def _run_starts(places: Array, firsts: Array, starts: Array) -> Array:
    return starts[np.searchsorted(firsts, places, "right") - 1]


def listed_folds(cv: Any, positions: Lazy, n_rows: int) -> list[Fold]:
    """From a splitter that needs only the number of rows, or from pairs of row numbers."""
    if hasattr(cv, "split"):
        if any(word in type(cv).__name__ for word in ("Stratified", "Group", "Leave")):
            raise InputError(
                f"{type(cv).__name__} needs all rows at once. Give cv a count: it stratifies classes and "
                "keeps groups together."
            )
        cv = cv.split(np.empty((n_rows, 0)))
    folds = make_folds(cv, np.broadcast_to(0, n_rows))
    _check_few(len(folds))
    return [Fold(*(lazily(_is_marked, _bits(rows, n_rows), positions) for rows in fold)) for fold in folds]


def _check_few(count: int) -> None:
    if count > MOST_FOLDS:
        raise InputError(f"A partitioned table takes up to {MOST_FOLDS} folds; got {count:,}.")


def _bits(rows: Array, n_rows: int) -> Array:
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    if np.count_nonzero(mask) < len(rows):
        raise InputError("A fold of a partitioned table cannot hold a row twice. Use weights.")
    return np.packbits(mask, bitorder="little")


def _is_marked(bits: Array, positions: Array) -> Array:
    return (bits[positions >> 3] >> (positions & 7) & 1).astype(bool)
