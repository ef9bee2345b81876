"""Least squares on any subset, from cross-products that are worked out as they are needed."""

import numpy as np

from minrisk.data.cross_products import CrossProducts
from minrisk.data.design import Design
from minrisk.data.few_terms import Narrower
from minrisk.objective.loss import Loss
from minrisk.runtime.caching import cached_property
from minrisk.solvers.subsets.candidates import Candidates, Subset
from minrisk.solvers.subsets.fetching import FetchedRows
from minrisk.solvers.subsets.fits import Entries, Fit, Fits
from minrisk.solvers.subsets.growth import Growth
from minrisk.solvers.subsets.quadratic import Minimum, independent_factor, minimise, solve_lower

Array = np.ndarray


class LeastSquares(Fits):
    """Means of x x', x y and y y / 2, for the target less its offset and `shift`.

    They are those of the design's rows, or else of the rows that `sums` has. `most` is the largest size.
    """

    slack = 1.0

    def __init__(
        self,
        design: Design,
        loss: Loss,
        candidates: Candidates,
        shift: float,
        sums: CrossProducts | None = None,
        most: int = 0,
    ) -> None:
        self.design, self.loss, self.candidates, self.shift, self.most = design, loss, candidates, shift, most
        if sums is None:
            target = design.y - shift if design.offset is None else design.y - shift - design.offset
            self.pull, self.value = design.mean_products(target), 0.5 * design.mean_of(target * target)
            self.squares = design.mean_squares.copy()
            self.squares[0] = 1.0
        else:
            self.gram = sums.gram / sums.weight
            self.pull, self.value = sums.with_target / sums.weight, 0.5 * sums.target_squares / sums.weight
            self.squares = self.gram.diagonal()
        self.tie = 1e-13 * self.value

    @cached_property
    def gram(self) -> Array:
        return self.design.plain_gram

    @cached_property
    def fetched(self) -> FetchedRows:
        return FetchedRows(self.design, self.loss, self.most - self.candidates.n_kept)

    @cached_property
    def narrow(self) -> Narrower:
        return Narrower(self.design)

    @property
    def has_gram(self) -> bool:
        return "gram" in self.__dict__

    def rows(self, terms: Array, promise: Array | None = None) -> Array:
        """Of the Gram matrix. A pass that is needed anyway also fetches terms of high `promise`."""
        if not self.has_gram:
            if (rows := self.fetched.rows(terms.tolist(), promise)) is not None:
                return rows
            self.gram = self.design.plain_gram
        return self.gram[terms]

    def block(self, terms: Array) -> Array:
        """The products of these terms with each other."""
        if self.has_gram:
            return self.gram.take(terms, 0).take(terms, 1)
        if self.fetched.known.keys() >= set(terms.tolist()):
            return self.rows(terms).take(terms, 1)
        wanted = np.zeros(len(self.pull), dtype=bool)
        wanted[terms] = True
        design, its_terms = self.narrow(wanted)
        at = np.searchsorted(its_terms, terms)
        return design.gram()[np.ix_(at, at)]

    def fit(self, members: Array, guess: Minimum | None = None, thresholds: Array | None = None) -> Fit:
        """A sound guess is an update of an exact fit, and so exact itself."""
        if guess is None or not guess.is_sound:
            terms = self.candidates.terms(members).nonzero()[0]
            owners = self.candidates.owners[terms]
            guess = minimise(
                self.value, self.pull[terms], self.block(terms), np.zeros(len(terms)), terms, owners
            )
        return Fit(self.subset(members, guess.value, guess.places, guess.coef), guess, guess.value)

    def solved(self, members: Array) -> Subset:
        """The subset of `fit`, without what only its neighbours need."""
        terms = self.candidates.terms(members).nonzero()[0]
        lower, kept = independent_factor(self.block(terms), self.squares[terms])
        terms = terms[kept]
        whitened = solve_lower(lower, self.pull[terms])
        coef = solve_lower(lower, whitened, transposed=True)
        return self.subset(members, self.value - 0.5 * float(whitened.dot(whitened)), terms, coef)

    def subset(self, members: Array, value: float, terms: Array, coef: Array) -> Subset:
        """With the intercept shifted back. If the model has one, it is the first term."""
        coef = coef.copy()
        if len(coef):
            coef[0] += self.shift
        return Subset(members, max(value, 0.0), terms, coef, self.loss)

    def entries(self, fit: Fit, allowed: Array) -> Entries:
        gains = Growth(self, fit.subset.members).gains(allowed)
        return Entries(np.where(allowed, gains, -np.inf), lambda candidate: None)
