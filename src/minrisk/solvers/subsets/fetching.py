"""The rows of X'X that a forward search needs, fetched in few passes, and whether that beats forming it."""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.few_terms import gram_rows, multiplies_in_place
from minrisk.objective.loss import Loss
from minrisk.runtime.caching import cached_property
from minrisk.solvers.subsets.candidates import leading

Array = np.ndarray
_BATCH = 16  # Rows of X'X that one pass gives for about twice the price of one.
_FEW_PER_PASS = 3  # Of a batch of correlated terms, about so many go on to enter.
_MOST_GRAM_TERMS = 3000
_SAMPLED_ROWS = 128


def passes_per_gram(design: Design) -> float:
    """How many passes that fetch rows of X'X cost as much as all of it."""
    if design.n_terms > _MOST_GRAM_TERMS:
        return np.inf
    return design.costs.gram / (design.costs.sweep * _sweeps_per_pass(design))


def passes_for_steps(design: Design, n_steps: int) -> float:
    """About half of a batch's terms go on to enter."""
    return 2 + n_steps / (_BATCH / 2 if _is_batched(design) else 1)


def passes_for_folds(design: Design, n_steps: int, n_folds: int) -> float:
    """A sweep for each step. Folds that fetch must copy their rows, which uses up what batches save."""
    return (2 + n_folds * n_steps) / _sweeps_per_pass(design)


def _sweeps_per_pass(design: Design) -> int:
    return 2 if _is_batched(design) else 1


def _is_batched(design: Design) -> bool:
    """Whether a pass is one matrix product on a large table in memory."""
    return not (design.storage.is_small or design.is_partitioned) and multiplies_in_place(design)


class FetchedRows:
    """For a search of `n_steps`. `taken` has the first term of each step so far, and of the start."""

    def __init__(self, design: Design, squared_loss: Loss, n_steps: int) -> None:
        self.design, self.loss, self.is_batched = design, squared_loss, _is_batched(design)
        self.known = {0: design.moments.mean - design.storage.term_centres()}
        self.n_steps, self.n_passes, self.taken, self.spreads_out = n_steps, 0, set[int](), False

    def rows(self, terms: list[int], promise: Array | None) -> Array | None:
        """None once the passes still to come would cost as much as all of X'X."""
        if new := [j for j in terms if j not in self.known]:
            is_slow = len(self.taken) < _FEW_PER_PASS * self.n_passes
            may_stop = is_slow and self.spreads_out and self.is_batched  # Spreading out gets one try first.
            if may_stop and self._passes_to_come() >= passes_per_gram(self.design):
                return None
            self.spreads_out |= is_slow
            if promise is not None and self.design.storage.sparse is None and len(new) < _BATCH:
                new = self._filled_up(new, promise)
            self.known.update(zip(new, gram_rows(self.design, self.loss, np.array(new))))
            self.n_passes += 1
        self.taken.update(terms[:1])
        return np.array([self.known[j] for j in terms]).reshape(len(terms), self.design.n_terms)

    def _passes_to_come(self) -> float:
        """At the pace so far, which four passes at the usual pace keep steady."""
        pace = (len(self.taken) + 4 * _FEW_PER_PASS) / (self.n_passes + 4)
        return (self.n_steps + 1 - len(self.taken)) / pace

    def _filled_up(self, new: list[int], promise: Array) -> list[int]:
        """Of correlated terms few enter. Once that shows, each in the batch lowers the others' promise."""
        hopes, batch, sample = promise.copy(), new.copy(), self._sample if self.spreads_out else None
        hopes[[*self.known, *new]] = -np.inf
        if sample is None:
            return new + [j for j in leading(hopes, _BATCH - len(new)).tolist() if hopes[j] >= 0]
        while len(batch) < _BATCH:
            hopes *= np.maximum(1 - np.square(sample.dot(sample[batch[-1]])), 1e-6)
            if not hopes[best := int(hopes.argmax())] >= 0:
                break
            batch.append(best)
            hopes[best] = -np.inf
        return batch

    @cached_property
    def _sample(self) -> Array | None:
        """Terms by a few rows, whose products are correlations. None where they would rival a pass."""
        design = self.design
        if not self.is_batched or design.n_rows < 30 * _SAMPLED_ROWS:
            return None
        sample = design.storage.take(slice(None, None, design.n_rows // _SAMPLED_ROWS)).expand()
        sample -= sample.mean(axis=1, keepdims=True)
        return np.ascontiguousarray(
            sample / (np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300), np.float32
        )
