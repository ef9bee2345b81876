"""Cross-validating a subset's size. The whole search is repeated on each training part."""

from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products
from minrisk.data.design import scores
from minrisk.data.encoding import encode
from minrisk.errors import InputError
from minrisk.models.linear_fit import add_offsets, held_out_measure
from minrisk.models.subset_search import Method, Outcome, Search, at_size
from minrisk.objective.deviance import estimates_theta
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import chunks, parallel_map
from minrisk.selection.path import choose
from minrisk.solvers.subsets.candidates import Subset

Array = np.ndarray
_MOST_SHARED_ENTRIES = 2**26
_LEAST_THREADED_ENTRIES = 2**18


class HeldOut(NamedTuple):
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

        def held_out(k: int) -> HeldOut:
            clock.begin(f"Searching fold {k + 1} of {count}", 2 / (count - k + 1))
            if pieces is not None and self._has_every_term(
                train := reduce(add, pieces[:k] + pieces[k + 1 :])
            ):
                found = search.run(method, max(sizes), clock, train)
                coefs = _coefficients([at_size(found, size) for size in sizes], search.design.n_terms)
                coefs[:, 0] -= search.shift
                return HeldOut(pieces[k].mean_squared_errors(coefs), pieces[k].weight, found.is_proved)
            return self._refit(k, method, sizes, clock)

        clock.begin("Searching all rows", 0.5)
        found = search.run(method, most, clock, None if pieces is None else reduce(add, pieces))
        # A stagewise fit may end before the largest size.
        sizes = [size for size in sizes if size in found.subsets] or [max(found.subsets)]
        is_large = search.design.n_rows * search.design.n_terms >= _LEAST_THREADED_ENTRIES
        if method.name != "best" and pieces is None and is_large:  # An exact search has threads of its own.
            results = parallel_map(held_out, range(count))
        else:
            results = list(map(held_out, range(count)))
        losses, weights, proved = map(np.array, zip(*results))
        if not weights.any():
            raise InputError("The size cannot be cross-validated: no fold has training targets that differ.")
        losses, weights = _level_ties(losses[weights > 0], np.argsort(sizes)), weights[weights > 0]
        choice = choose(losses, weights, rule, simplicity=-np.array(sizes))
        return Outcome(found, sizes, choice._asdict(), bool(proved.all()))

    def _has_every_term(self, train: CrossProducts) -> bool:
        """A level may be absent from these rows, or a held-out outlier may have dragged a centre far off."""
        means, squares = train.gram[0] / train.weight, train.gram.diagonal() / train.weight
        return bool(
            np.all((squares - means * means > 1e-4 * squares) | (self.search.design.moments.variance == 0))
        )

    def _refit(self, k: int, method: Method, sizes: list[int], clock: Clock) -> HeldOut:
        whole = self.search.training
        train, test = whole.rows.split(self.folds[k])
        if not len(test.y) or (np.ptp(train.y) == 0 and not whole.loss.is_quadratic):
            return HeldOut(np.zeros(len(sizes)), 0.0)
        part = Search(whole.on_part(train), self.search.keep)
        found, n_terms = part.run(method, max(sizes), clock), part.design.n_terms
        subsets = [part.finite(at_size(found, size)) for size in sizes]
        gapped = np.array(whole.schema.indicated) if whole.schema.indicated else None
        storage, offset, _ = encode(part.training.schema, test.table, gapped)
        centres, n_outputs = part.design.storage.term_centres(), part.training.loss.n_outputs
        storage.centres, offset = centres[storage.dense_terms], add_offsets(test.offset, offset)
        weights, losses = np.ones(len(test.y)) if test.weights is None else test.weights, []
        for batch in chunks(slice(0, len(sizes)), max(2**22 // (max(n_terms, len(weights)) * n_outputs), 1)):
            coefs = _coefficients(subsets[batch], n_terms * n_outputs).reshape(-1, n_terms)
            coefs[:, 0] -= coefs @ (centres - storage.term_centres())
            for subset, eta in zip(
                subsets[batch], scores(storage, coefs, offset).reshape(-1, n_outputs, len(weights))
            ):
                rows = held_out_measure(
                    subset.loss, estimates_theta(whole.loss), test.y, eta if n_outputs > 1 else eta[0]
                )
                losses.append(rows @ weights / weights.sum())
        return HeldOut(np.array(losses), float(weights.sum()), found.is_proved)


def _coefficients(subsets: list[Subset], size: int) -> Array:
    coefs = np.zeros((len(subsets), size))
    for row, subset in zip(coefs, subsets):
        row[subset.places] = subset.coef
    return coefs


def _level_ties(losses: Array, rising: Array) -> Array:
    """A larger subset must not win by rounding, as it could after a perfect fit or with a copied column."""
    for smaller, larger in pairwise(rising):
        is_tie = np.abs(losses[:, larger] - losses[:, smaller]) <= 1e-12 * np.nan_to_num(
            losses[:, rising[0]], posinf=0.0
        )
        losses[is_tie, larger] = losses[is_tie, smaller]
    return losses
