"""Incremental stagewise fitting: many small moves, each of the candidate whose slope is steepest."""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.few_terms import Narrower
from minrisk.data.lazy import together
from minrisk.errors import InputError
from minrisk.objective.risk import make_risk
from minrisk.runtime.progress import Clock
from minrisk.solvers.subsets.candidates import ALWAYS, Candidates, Subset, first_best
from minrisk.solvers.subsets.fits import Fits
from minrisk.solvers.subsets.least_squares import LeastSquares
from minrisk.solvers.subsets.lookahead import Evaluate, looking_ahead
from minrisk.solvers.subsets.quadratic import independent_factor, solve_lower

Array = np.ndarray
MOST_MOVES = 200_000


class _Moves:
    """A move has length 1 if it changes the linear predictor by one standard deviation."""

    def __init__(self, design: Design, candidates: Candidates) -> None:
        self.candidates, narrow = candidates, Narrower(design)
        self.means = (design.moments.mean - design.storage.term_centres()) * (candidates.owners[0] == ALWAYS)
        self.means[0] = 0.0
        spreads = np.where(candidates.owners >= 0, design.mean_squares - self.means**2, np.inf)
        self.precisions, self.roots = 1 / spreads, dict[int, tuple[Array, Array]]()

        def find_root(candidate: int) -> None:
            own, terms = narrow(candidates.owners == candidate)
            at = np.flatnonzero(candidates.owners[terms] == candidate)
            terms, products = terms[at], own.plain_gram[np.ix_(at, at)]
            lower, kept = independent_factor(
                products - np.outer(*[self.means[terms]] * 2), products.diagonal()
            )
            self.roots[candidate] = terms[kept], solve_lower(lower, np.eye(len(kept)))

        together(design.y, find_root, np.flatnonzero(candidates.widths > 1).tolist())

    def steepest(self, gradient: Array, allowed: Array) -> tuple[int, Array, Array]:
        """The candidate, its terms, and the move of length 1 downhill, outputs by terms."""
        slopes = gradient - gradient[:, :1] * self.means
        if len(slopes) > 1:  # No class is special: the first has its slopes too.
            slopes = np.vstack([-slopes.sum(axis=0), slopes])
        squares = self.candidates.totals(np.einsum("kj,kj,j->j", slopes, slopes, self.precisions))
        for candidate, (terms, root) in self.roots.items():
            squares[candidate] = np.square(slopes[:, terms] @ root.T).sum()
        squares[~allowed] = -1.0
        candidate = first_best(squares, 1e-10 * abs(squares.max()))
        if candidate in self.roots:
            terms, root = self.roots[candidate]
            move = slopes[:, terms] @ root.T @ root
        else:
            terms = self.candidates.terms_of(candidate)
            move = slopes[:, terms] * self.precisions[terms]
        move /= -np.sqrt(squares[candidate]) if squares[candidate] > 0 else np.inf
        return candidate, terms, move if len(move) == 1 else move[1:] - move[0]


def stagewise(fits: Fits, design: Design, most: int, step: float, clock: Clock) -> dict[int, Subset]:
    """Each size's model is the last before another candidate enters.

    It ends when no move lowers the loss, or the classes are separated.
    """
    candidates, first = fits.candidates, fits.fit(fits.candidates.kept).subset
    risk, moves = make_risk(design, first.loss), _Moves(design, candidates)
    start = np.zeros((first.loss.n_outputs, design.n_terms))
    start.ravel()[first.places] = first.coef
    origin = risk.evaluate(start.ravel().copy())
    constant = first.value - origin.value
    bend = make_risk(design.without_columns(), first.loss).hessian(origin.curvature)
    if getattr(first.loss, "link", "logit") in ("identity", "inverse", "inverse_squared"):
        step *= np.sqrt(
            2 * abs(origin.value) / bend[0, 0]
        )  # These scores have units: take the residuals' own.
    recentre = np.linalg.pinv(bend) * (candidates.owners[0] == ALWAYS)

    def walk(evaluate: Evaluate) -> dict[int, Subset]:
        coef, members, subsets = start.copy(), first.members.copy(), {}
        value, gradient = origin.value, origin.gradient.reshape(coef.shape)

        def keep() -> int:
            places = np.flatnonzero(np.tile(candidates.terms(members), len(coef)))
            size = int(np.count_nonzero(members))
            subsets[size] = Subset(members.copy(), value + constant, places, coef.ravel()[places], first.loss)
            return size

        for count in range(MOST_MOVES if len(candidates) else 0):
            candidate, terms, move = moves.steepest(gradient, members | candidates.may_enter(members))
            move = np.column_stack(
                [-recentre @ gradient[:, 0] - step * move @ moves.means[terms], step * move]
            )
            terms = np.append(0, terms)
            if isinstance(fits, LeastSquares):
                change = move @ fits.rows(terms, gradient[0] ** 2 * moves.precisions)
                after, following = (
                    value + float(move[0] @ (gradient + change / 2)[0, terms]),
                    gradient + change,
                )
            else:
                trial = coef.copy()
                trial[:, terms] += move
                point = evaluate(trial.ravel())
                after, following = point.value, point.gradient.reshape(coef.shape)
            if not (fits.separated <= value and after < value - fits.tie) or (
                not members[candidate] and keep() == most
            ):
                break
            coef[:, terms] += move
            value, gradient, members[candidate] = after, following, True
            clock.report(lambda count=count: f"{count:,} moves")  # type: ignore[misc]
        else:
            if len(candidates):
                raise InputError(f"Stagewise fitting had not ended after {MOST_MOVES:,} moves. Raise step.")
        keep()
        return subsets

    if design.is_partitioned and not isinstance(fits, LeastSquares):
        return looking_ahead(walk, risk, origin)
    return walk(risk.evaluate)
