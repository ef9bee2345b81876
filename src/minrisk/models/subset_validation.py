"""Cross-validating a subset's size. The whole search is repeated on each training part."""

from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products
from minrisk.errors import InputError
from minrisk.models.held_out import HeldOut
from minrisk.models.subset_search import Method, Outcome, Search, at_size
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import chunks, map_fits, parallel_map
from minrisk.selection.path import choose
from minrisk.solvers.subsets.candidates import Subset

Array = np.ndarray
_MOST_SHARED_ENTRIES = 2**26


class _Scores(NamedTuple):
    """Mean losses, one per size. The weight is 0 for a fold that could not be fitted."""

    losses: Array
    weight: float
    is_proved: bool = True


class Validation:
    def __init__(self, search: Search, cv: Any, random_state: Any) -> None:
        self.search, self.folds = search, search.training.rows.folds(cv, random_state)

    @cached_property
    def _pieces(self) -> list[CrossProducts] | None:
        """The held-out parts' cross-products, if each training part is just the other ones."""
        design, folds = self.search.design, self.folds
        schema, everyone = self.search.training.schema, np.arange(design.n_rows)
        if (
            schema.formula is not None
            or schema.indicated
            or len(folds) * design.n_terms**2 > _MOST_SHARED_ENTRIES
        ):
            return None  # Knots and imputed means differ by fold.
        parts = [[fold.test for fold in folds], *folds]
        if not all(np.array_equal(np.bincount(np.concatenate(rows)), everyone >= 0) for rows in parts):
            return None
        of_rows = partial(cross_products, design, self.search.shift)
        tests = [fold.test for fold in folds]
        return list(map(of_rows, tests)) if design.storage.is_small else parallel_map(of_rows, tests)

    def run(self, method: Method, sizes: list[int], rule: str, clock: Clock) -> Outcome:
        search, count, most = self.search, len(self.folds), max(sizes)
        shares = search.training.loss.is_quadratic and search.wants_gram(method, count * most)
        pieces = self._pieces if shares and method.step is None else None
        whole = None if pieces is None else reduce(add, pieces)
        if (tie := search.fine_tie(method, whole)) is not None:
            pieces = whole = None

        def held_out(k: int) -> _Scores:
            clock.begin(f"Searching fold {k + 1} of {count}", 2 / (count - k + 1))
            if pieces is not None and self._has_every_term(
                train := reduce(add, pieces[:k] + pieces[k + 1 :])
            ):
                found = search.run(method, max(sizes), clock, train)
                coefs = _coefficients([at_size(found, size) for size in sizes], search.design.n_terms)
                coefs[:, 0] -= search.shift
                return _Scores(pieces[k].mean_squared_errors(coefs), pieces[k].weight, found.is_proved)
            return self._refit(k, method, sizes, clock)

        clock.begin("Searching all rows", 0.5)
        found = search.run(method, most, clock, whole)
        # A stagewise fit may end before the largest size.
        sizes = [size for size in sizes if size in found.subsets] or [max(found.subsets)]
        if method.name != "best" and pieces is None:  # An exact search has threads of its own.
            results = map_fits(held_out, range(count), search.design.n_rows * search.design.n_terms)
        else:
            results = list(map(held_out, range(count)))
        losses, weights, proved = map(np.array, zip(*results))
        if not weights.any():
            raise InputError("The size cannot be cross-validated: no fold has training targets that differ.")
        losses, weights = _level_ties(losses[weights > 0], np.argsort(sizes), tie), weights[weights > 0]
        choice = choose(losses, weights, rule, simplicity=-np.array(sizes))
        return Outcome(found, sizes, choice._asdict(), bool(proved.all()))

    def _has_every_term(self, train: CrossProducts) -> bool:
        """A level may be absent from these rows, or a held-out outlier may have dragged a centre far off."""
        means, squares = train.gram[0] / train.weight, train.gram.diagonal() / train.weight
        return bool(
            np.all((squares - means * means > 1e-4 * squares) | (self.search.design.moments.variance == 0))
        )

    def _refit(self, k: int, method: Method, sizes: list[int], clock: Clock) -> _Scores:
        whole = self.search.training
        train, test = whole.rows.split(self.folds[k])
        if not len(test.y) or (np.ptp(train.y) == 0 and not whole.loss.is_quadratic):
            return _Scores(np.zeros(len(sizes)), 0.0)
        part = Search(whole.on_part(train), self.search.keep)
        found, n_terms = part.run(method, max(sizes), clock), part.design.n_terms
        subsets = [part.finite(at_size(found, size)) for size in sizes]
        gapped = np.array(whole.schema.indicated) if whole.schema.indicated else None
        held_out, n_outputs = HeldOut(part.training, test, gapped), part.training.loss.n_outputs
        losses: list[float] = []
        for batch in chunks(slice(0, len(sizes)), max(2**22 // (max(n_terms, len(test.y)) * n_outputs), 1)):
            coefs = _coefficients(subsets[batch], n_terms * n_outputs).reshape(-1, n_outputs, n_terms)
            if n_outputs > 1:  # The first class gets its row, of zeros.
                coefs = np.pad(coefs, ((0, 0), (1, 0), (0, 0)))
            rows = held_out.row_losses(coefs.reshape(-1, n_terms), [subset.loss for subset in subsets[batch]])
            losses += map(held_out.mean, rows)
        weight = len(test.y) if test.weights is None else test.weights.sum()
        return _Scores(np.array(losses), float(weight), found.is_proved)


def _coefficients(subsets: list[Subset], size: int) -> Array:
    coefs = np.zeros((len(subsets), size))
    for row, subset in zip(coefs, subsets):
        row[subset.places] = subset.coef
    return coefs


def _level_ties(losses: Array, rising: Array, tie: float | None) -> Array:
    """A larger subset must not win by rounding, as it could after a perfect fit or with a copied column."""
    rounding = 1e-12 * np.nan_to_num(losses[:, rising[0]], posinf=0.0) if tie is None else 2 * tie
    for smaller, larger in pairwise(rising):
        is_tie = np.abs(losses[:, larger] - losses[:, smaller]) <= rounding
        losses[is_tie, larger] = losses[is_tie, smaller]
    return losses
