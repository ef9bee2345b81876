"""Forward search for least squares, on a Cholesky factor that grows by a row for each term."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from minrisk.runtime.progress import Clock
from minrisk.solvers.subsets.candidates import Subset, next_of_step
from minrisk.solvers.subsets.quadratic import (
    SPANNED,
    block_change,
    independent_factor,
    single_changes,
    solve_lower,
)

if TYPE_CHECKING:
    from minrisk.solvers.subsets.least_squares import LeastSquares

Array = np.ndarray


class Growth:
    """Every term and the target, with the model's terms projected out. It needs only their rows of X'X.

    factor: a row for each term of the model, over all terms. `pull`, `spread` and `blocks` are what is left
    of the products with the target, of the squares, and of each wide candidate's own products.
    """

    def __init__(self, sums: "LeastSquares", members: Array) -> None:
        self.sums, self.candidates, self.members = sums, sums.candidates, members.copy()
        self.value, self.pull, self.spread = sums.value, sums.pull.copy(), sums.squares.copy()
        self.factor = np.empty((16, len(self.pull)))
        self.terms: list[int] = []
        self.moves: list[float] = []
        wide = ((self.candidates.widths > 1) & ~members).nonzero()[0].tolist()
        self.blocks = {c: (terms := self.candidates.terms_of(c), sums.block(terms)) for c in wide}
        self.promise: Array | None = None
        self._project(self.candidates.terms(members).nonzero()[0])

    def _project(self, terms: Array) -> None:
        rank, done = len(self.terms), self.factor[: len(self.terms)]
        rest = self.sums.rows(terms, self.promise) - done.take(terms, 1).T.dot(done)
        if len(terms) == 1 and (pivot := rest[0, terms[0]]) > SPANNED * self.sums.squares[terms[0]]:
            rows, moves = rest / pivot**0.5, self.pull[terms] / pivot**0.5
        else:
            lower, kept = independent_factor(rest[:, terms], self.sums.squares[terms])
            terms = terms[kept]
            rows, moves = solve_lower(lower, rest[kept]), solve_lower(lower, self.pull[terms])
        if rank + len(terms) > len(self.factor):
            self.factor = np.concatenate([done, np.empty((rank + len(terms), len(self.pull)))])
        self.factor[rank : rank + len(terms)] = rows
        self.terms += terms.tolist()
        self.moves += moves.tolist()
        self.value -= 0.5 * float(moves.dot(moves))
        self.pull -= moves.dot(rows)
        self.spread -= np.einsum("kj,kj->j", rows, rows)
        for own, block in self.blocks.values():
            block -= rows[:, own].T @ rows[:, own]

    def add(self, candidate: int) -> None:
        self.members[candidate] = True
        self.blocks.pop(candidate, None)
        self._project(self.candidates.terms_of(candidate))

    def gains(self, allowed: Array) -> Array:
        self.promise = single_changes(self.pull, self.spread, self.sums.squares)
        gains = self.candidates.totals(self.promise)
        for candidate, (terms, block) in self.blocks.items():
            if allowed[candidate]:
                gains[candidate] = block_change(block, self.pull[terms], self.sums.squares[terms])
        return gains


def grow(sums: "LeastSquares", most: int, per_step: int, clock: Clock) -> dict[int, Subset]:
    """Each step ranks the candidates by what they would add alone, and takes the first `per_step`."""
    candidates = sums.candidates
    growth = Growth(sums, candidates.kept)
    steps = [(growth.members.copy(), growth.value, len(growth.terms))]
    while (size := candidates.n_kept + len(steps) - 1) < most:
        allowed = candidates.may_enter(growth.members)
        now = np.where(allowed, growth.gains(allowed), -np.inf)
        if (len(steps) - 1) % per_step == 0:
            ranked = now
        growth.add(next_of_step(ranked, now, sums.tie))
        steps.append((growth.members.copy(), growth.value, len(growth.terms)))
        clock.report(lambda: f"size {size} of {most}")
    terms = np.array(growth.terms, dtype=np.intp)
    root = lapack.dtrtri(np.triu(growth.factor[: len(terms), terms]))[0] if len(terms) else np.empty((0, 0))
    coefs = np.cumsum(np.vstack([np.zeros(len(terms)), (root * growth.moves).T]), axis=0)
    return {
        size: sums.subset(members, value, terms[:rank], coefs[rank, :rank])
        for size, (members, value, rank) in enumerate(steps, candidates.n_kept)
    }
