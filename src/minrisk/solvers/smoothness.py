"""Choosing the strengths of several ridge penalties by the marginal likelihood of a quadratic model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minrisk.objective.objective import Point
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import Factor, Ridged

Array = np.ndarray

# A block stays at zero unless freeing it gains this much log-likelihood. Noise does about once in 100 times.
LEAST_EVIDENCE = 2.0
_SETTLED = 0.01  # A gain in log-likelihood that is not worth a step, in a small model.
_MOST_TRIES = 6
_FLAT = 1e7  # A ridge so many times a term's curvature holds it at zero.
_REACH = np.r_[np.arange(1, 5) / 16, 0.375, 0.5, 0.75, np.arange(1, 6, 0.5), np.arange(6, 20), 22:80:2]
_MOVES = np.r_[0.0, _REACH, -_REACH]


class Block(NamedTuple):
    """Terms whose ridge is one strength times their `roughness`. They stay at zero unless they pay a toll."""

    terms: Array
    roughness: Array
    toll: float = LEAST_EVIDENCE


class Move(NamedTuple):
    """The model's penalised minimum, its value there less the origin's loss, and the gain in the score."""

    coef: Array
    misfit: float
    gain: float


class _Trial(NamedTuple):
    """misfit and volume make up the negative log of the marginal likelihood."""

    strengths: Array
    ridge: Array
    coef: Array
    factor: Factor
    misfit: float
    volume: float


class Smoothness:
    """The blocks' log `strengths`, which start so high that their terms are all but zero.

    Each step finds every block's best strength with the others fixed, over its whole range. It treats the
    block's terms as uncorrelated, which leaves the optimum where it is, and is checked by the exact score.
    `risk.ridge` is a prior that the blocks add to. Several outputs are turned to have independent penalties.
    """

    def __init__(self, risk: Risk, blocks: Sequence[Block]) -> None:
        n_terms, n_outputs = risk.design.n_terms, risk.loss.n_outputs
        self.blocks, self.free = blocks, risk.free
        self.prior = np.zeros(n_terms) if risk.ridge is None else risk.ridge
        self.diagonal_terms, self.tolls = risk.diagonal_terms, np.array([block.toll for block in blocks])
        self.is_quadratic = risk.loss.is_quadratic
        self.turn = np.linalg.inv(np.linalg.cholesky(risk.class_penalty())).T
        self.members = [np.add.outer(n_terms * np.arange(n_outputs), block.terms).ravel() for block in blocks]
        self.is_started, self.settled = False, _SETTLED

    def _start(self, diagonal: Array) -> None:
        """Limits between which the Hessian keeps its digits."""
        self.least, self.most = np.zeros((2, len(diagonal)))
        self.bottom, self.top = np.zeros((2, len(self.blocks)))
        for j, (terms, roughness, _) in enumerate(self.blocks):
            sizes = np.maximum(diagonal[terms], 1e-9 * diagonal[terms].max() or 1.0)
            self.least[terms], self.most[terms] = 1e-9 * sizes, _FLAT * sizes
            self.bottom[j], self.top[j] = (
                np.log(1e-6 * (sizes / roughness).min()),
                np.log(_FLAT * (sizes / roughness).max()),
            )
        self.strengths, self.is_started = self.top - np.log(_FLAT) * (self.tolls == 0), True

    def ridge(self, strengths: Array) -> Array:
        ridge = np.zeros(len(self.prior))
        for (terms, roughness, _), strength in zip(self.blocks, strengths):
            ridge[terms] = np.exp(strength) * roughness
        return np.clip(ridge, self.least, self.most) + self.prior

    @property
    def flattened(self) -> Array:
        """A mask of the terms whose blocks the data gave no reason to free."""
        mask = np.zeros(len(self.prior), dtype=bool)
        for j in np.flatnonzero(self.strengths >= self.top).tolist():
            mask[self.blocks[j].terms] = True
        return mask

    def set_model(self, point: Point, hessian: Array) -> None:
        """The quadratic with this unpenalised gradient and Hessian."""
        n_outputs, n_terms = len(self.turn), len(self.prior)
        self.origin = np.linalg.solve(self.turn, point.coef.reshape(n_outputs, -1)).ravel()
        self.gradient = (self.turn.T @ point.gradient.reshape(n_outputs, -1)).ravel()
        for _ in range(2 * (n_outputs > 1)):  # The rows, and then the columns.
            hessian = (self.turn.T @ hessian.reshape(n_outputs, -1)).reshape(hessian.shape).T
        if not self.is_started:
            own = np.einsum("kikj->ij", hessian.reshape(n_outputs, n_terms, n_outputs, n_terms)) / n_outputs
            # Less the intercept's share, or the lattice would move with whether a term is stored centred.
            has_intercept = (self.free is None or 0 in self.free[:1]) and own[0, 0] > 0
            self._start(own.diagonal() - (own[0] ** 2 / own[0, 0] if has_intercept else 0.0))
        self.hessian, self.factorise = hessian, Ridged(hessian, self.free, self.diagonal_terms)
        self.squares = point.value if self.is_quadratic else None
        self.least_squares = max(1e-26 * float(hessian.diagonal() @ self.origin**2), 1e-290)
        self.first = self._try(self.strengths)

    def improve(self, precisions: Array, reach: float) -> Move:
        """From where the model was set, with no strength falling by more than `reach`.

        `precisions` turn the mean loss into a negative log-likelihood, for each block. For least squares they
        count the rows to spare instead, and the dispersion is at its best for each trial.
        """
        trial, gain = self.first, 0.0
        # The first 16 units down from the top hardly move any term.
        self.floor = np.maximum(np.minimum(trial.strengths, self.top - np.log(_FLAT)) - reach, self.bottom)
        for precision in np.unique(precisions)[::-1] if reach else ():
            before = self._score(trial, precision)
            trial = self._descend(trial, precision, np.flatnonzero(precisions == precision))
            gain += before - self._score(trial, precision)
        self.strengths, self.last = trial.strengths, trial
        return Move((self.turn @ trial.coef.reshape(len(self.turn), -1)).ravel(), trial.misfit, gain)

    def freedom(self) -> Array:
        """Each term's effective degrees of freedom, summed over the outputs."""
        variances = self.last.factor.inverse_diagonal()
        shares = np.where(variances > 0, 1 - variances * self.last.ridge, 0.0).clip(0, 1)
        return np.where(self.flattened, 0.0, shares.reshape(len(self.turn), -1).sum(axis=0))

    def _try(self, strengths: Array) -> _Trial:
        ridge = np.tile(self.ridge(strengths), len(self.turn))
        factor = self.factorise(ridge)
        step = -factor.solve(self.gradient + ridge * self.origin)
        coef = self.origin + step
        misfit = step @ (self.gradient + 0.5 * (self.hessian @ step)) + 0.5 * (ridge * coef) @ coef
        volume = 0.5 * (factor.log_determinant() - np.log(ridge[np.concatenate(self.members)]).sum())
        toll = self.tolls @ (strengths < self.top)
        return _Trial(strengths, ridge, coef, factor, float(misfit), float(volume + toll))

    def _unexplained(self, trial: _Trial) -> float:
        assert self.squares is not None
        return 2 * max(self.squares + trial.misfit, 1e-13 * self.squares, self.least_squares)

    def _score(self, trial: _Trial, precision: float) -> float:
        """The negative log of the marginal likelihood."""
        if self.squares is None:
            return precision * trial.misfit + trial.volume
        return precision / 2 * np.log(self._unexplained(trial)) + trial.volume

    def _descend(self, trial: _Trial, precision: float, movable: Array) -> _Trial:
        def is_better(other: _Trial) -> bool:
            return self._score(other, precision) < self._score(trial, precision) - _SETTLED / 10

        tries = 0
        while tries < _MOST_TRIES:
            best, gains = trial.strengths.copy(), np.zeros(len(self.blocks))
            variances, old = trial.factor.inverse_diagonal(), trial.strengths
            local = precision if self.squares is None else precision / self._unexplained(trial)
            for j in movable:
                best[j], gains[j] = self._best_alone(j, trial, variances, local)
            freedom = np.sum(1 - (variances * trial.ridge)[variances > 0])
            self.settled = _SETTLED * np.clip(freedom / 5, 1, 2 * len(self.blocks))
            # With few rows to spare, dispersion and strengths trade off, and each step sees little of that.
            is_tight = self.squares is not None and freedom > precision / 4
            if gains.sum() < self.settled / (30 if is_tight else 1):
                break
            for strengths in self._candidates(old, best, gains):
                tries += 1
                if is_better(other := self._try(strengths)):
                    trial = other
                    break
            else:
                break
            while is_tight and is_better(other := self._try(self._beyond(old, trial.strengths))):
                trial = other
        return trial

    def _beyond(self, old: Array, new: Array) -> Array:
        further = np.clip(2 * new - old, np.minimum(self.floor, new), self.top)
        return np.where((old < self.top) & (new < self.top), further, new)

    def _best_alone(self, j: int, trial: _Trial, variances: Array, precision: float) -> tuple[float, float]:
        """Block j's best strength, and the gain that it promises."""
        (terms, roughness, toll), members = self.blocks[j], self.members[j].reshape(len(self.turn), -1)
        # What the data say of each term, once the others have had their share.
        curvature = np.maximum(1 / variances[members] - trial.ridge[members], 0.0)
        squared_pull = precision * (trial.coef[members] / variances[members]) ** 2
        strengths = np.concatenate([trial.strengths[j] + _MOVES, self.top[j : j + 1]])
        strengths = strengths[(strengths >= self.floor[j]) & (strengths <= self.top[j])]
        ridge = np.clip(np.exp(strengths)[:, None, None] * roughness, self.least[terms], self.most[terms])
        ridge += self.prior[terms]
        scores = 0.5 * np.sum(np.log1p(curvature / ridge) - squared_pull / (curvature + ridge), axis=(1, 2))
        scores += toll * (strengths < self.top[j])
        best = np.argmax(scores <= scores.min() + 1e-6)  # The shortest of moves that rounding tells apart.
        return strengths[best], scores[0] - scores[best]

    def _candidates(self, old: Array, best: Array, gains: Array) -> Iterator[Array]:
        """Blocks that explain the same thing overshoot together, so fall back on fewer and shorter moves."""
        halfway = np.where((old < self.top) & (best < self.top), (old + best) / 2, best)
        yield best
        if not np.array_equal(halfway, best):
            yield halfway
            if len(self.blocks) == 1:
                yield from (old + (halfway - old) / 2**k for k in (1, 2))
        movers = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > _SETTLED)]
        few = [movers[: len(movers) // 3]] * (len(movers) > 5) + [movers[k : k + 1] for k in range(3)]
        for chosen in few if np.count_nonzero(best != old) > 1 else ():
            if len(chosen):
                yield np.where(np.isin(np.arange(len(old)), chosen), halfway, old)
