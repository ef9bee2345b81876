"""Cross-validating a subset's size. The whole search is repeated on each training part."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from minrisk.data.cross_products import CrossProducts, cross_products
from minrisk.data.lazy import at_once, together
from minrisk.errors import InputError
from minrisk.models.held_out import HeldOut
from minrisk.models.subset_method import Method, Outcome, Stage, at_size, coefficients
from minrisk.models.subset_search import Search
from minrisk.runtime.caching import cached_property
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import chunks, map_fits, parallel_map
from minrisk.selection.folds import Complementary, Pieces
from minrisk.selection.path import FoldResult, choose

Array = np.ndarray
_MOST_SHARED_ENTRIES = 2**26


class Validation:
    def __init__(self, search: Search, cv: Any, random_state: Any) -> None:
        self.search, self.folds = search, search.training.rows.folds(cv, random_state)

    @cached_property
    def _pieces(self) -> Pieces | None:
        """The held-out parts' cross-products, if each training part is just the other ones."""
        design, folds = self.search.design, self.folds
        schema, tests = self.search.training.schema, [fold.test for fold in folds]
        if schema.formula is not None or schema.indicated:  # Knots and imputed means differ by fold.
            return None
        if len(folds) * design.n_terms**2 > _MOST_SHARED_ENTRIES or not isinstance(folds, Complementary):
            return None
        of_rows = partial(cross_products, design, self.search.shift)
        return Pieces(together(design.y, of_rows, tests, map if design.storage.is_small else parallel_map))

    def run(self, method: Method, sizes: list[int], rule: str, clock: Clock) -> Outcome:
        search, design, count, most = self.search, self.search.design, len(self.folds), max(sizes)
        shares = search.training.loss.is_quadratic and search.wants_gram(method, most, count)
        pieces = self._pieces if shares and method.step is None else None
        if (whole := None if pieces is None else pieces.whole) is not None:
            search.keep_sums(whole)
            if search.fine_tie(method, whole) is not None:
                pieces = whole = None

        def held_out(sizes: list[int], k: int) -> FoldResult:
            stage = Stage(f"Searching fold {k + 1} of {count}", 2 / (count - k + 1))
            if pieces is not None and self._has_every_term(train := pieces.without(k)):
                found = search.run(method, max(sizes), clock, stage, train)
                coefs = coefficients([at_size(found, size) for size in sizes], design.n_terms)
                coefs[:, 0] -= search.shift
                test = pieces.held_out[k]
                return FoldResult(test.mean_squared_errors(coefs), test.weight, found.is_proved)
            return self._refit(k, method, sizes, clock, stage)

        def in_folds(sizes: list[int]) -> list[FoldResult]:
            has_own_threads = method.name == "best" or pieces is not None
            each = partial(map_fits, entries=0 if has_own_threads else design.n_rows * design.n_terms)
            return together(design.y, partial(held_out, sizes), range(count), each)

        on_all_rows = partial(search.run, method, most, clock, Stage("Searching all rows", 0.5), whole)
        if design.is_partitioned:  # The folds share its passes, so they cannot wait to see where it ends.
            found, results = at_once(design.y, on_all_rows, partial(in_folds, sizes))
        else:
            found, results = on_all_rows(), []
        # A stagewise fit may end before the largest size.
        is_reached = np.array([size in found.subsets for size in sizes])
        sizes = [size for size in sizes if size in found.subsets] or [max(found.subsets)]
        if results and is_reached.any():
            results = [scores._replace(losses=scores.losses[is_reached]) for scores in results]
        else:
            results = in_folds(sizes)
        tie = search.fine_tie(method)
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

    def _refit(self, k: int, method: Method, sizes: list[int], clock: Clock, stage: Stage) -> FoldResult:
        whole = self.search.training
        train, test = whole.rows.split(self.folds[k])
        if not len(test.y) or (np.ptp(train.y) == 0 and not whole.loss.is_quadratic):
            return FoldResult(np.zeros(len(sizes)), 0.0)
        part = Search(whole.on_part(train), self.search.keep)
        found, n_terms = part.run(method, max(sizes), clock, stage), part.design.n_terms
        subsets = part.finite(found, sizes)
        gapped = np.array(whole.schema.indicated) if whole.schema.indicated else None
        held_out, n_outputs = HeldOut(part.training, test, gapped), part.training.loss.n_outputs

        def score(batch: slice) -> list[float]:
            coefs = coefficients(subsets[batch], n_terms * n_outputs).reshape(-1, n_outputs, n_terms)
            if n_outputs > 1:  # The first class gets its row, of zeros.
                coefs = np.pad(coefs, ((0, 0), (1, 0), (0, 0)))
            return held_out.mean_losses(coefs.reshape(-1, n_terms), [each.loss for each in subsets[batch]])

        per_batch = max(2**22 // (max(n_terms, len(test.y)) * n_outputs), 1)
        losses = np.concatenate(together(test.y, score, chunks(slice(0, len(sizes)), per_batch)))
        weight = len(test.y) if test.weights is None else test.weights.sum()
        return FoldResult(losses, float(weight), found.is_proved)


def _level_ties(losses: Array, rising: Array, tie: float | None) -> Array:
    """A larger subset must not win by rounding, as it could after a perfect fit or with a copied column."""
    rounding = 1e-12 * np.nan_to_num(losses[:, rising[0]], posinf=0.0) if tie is None else 2 * tie
    for smaller, larger in pairwise(rising):
        is_tie = np.abs(losses[:, larger] - losses[:, smaller]) <= rounding
        losses[is_tie, larger] = losses[is_tie, smaller]
    return losses
