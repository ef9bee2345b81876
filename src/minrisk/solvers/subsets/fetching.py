"""The rows of X'X that a forward search needs, fetched in few passes, and whether that beats forming it."""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.few_terms import gram_rows, multiplies_in_place
from minrisk.objective.loss import Loss
from minrisk.runtime.caching import cached_property
from minrisk.solvers.subsets.candidates import leading

Array = np.ndarray
_BATCH = 16  # Rows of X'X that one pass gives for about twice the price of one.
_MOST_GRAM_TERMS = 3000
_SAMPLED_ROWS = 128


def passes_per_gram(design: Design) -> float:
    """How many passes that fetch rows of X'X cost as much as all of it."""
    if design.n_terms > _MOST_GRAM_TERMS:
        return np.inf
    return design.costs.gram / (design.costs.sweep * (2 if _is_batched(design) else 1))


def passes_for_steps(design: Design, n_steps: int) -> float:
    """About half of a batch's terms go on to enter."""
    return 2 + n_steps / (_BATCH / 2 if _is_batched(design) else 1)


def _is_batched(design: Design) -> bool:
    """Whether a pass is one matrix product on a large table in memory."""
    return not (design.storage.is_small or design.is_partitioned) and multiplies_in_place(design)


class FetchedRows:
    def __init__(self, design: Design, squared_loss: Loss) -> None:
        self.design, self.loss, self.is_batched = design, squared_loss, _is_batched(design)
        self.known = {0: design.moments.mean - design.storage.term_centres()}
        self.n_passes, self.used, self.spreads_out = 0, set[int](), False

    def rows(self, terms: list[int], promise: Array | None) -> Array | None:
        """None once the passes have cost as much as all of X'X would."""
        if new := [j for j in terms if j not in self.known]:
            if self.is_batched and self.n_passes >= passes_per_gram(self.design):
                return None
            self.spreads_out |= len(self.used) < 3 * self.n_passes
            if promise is not None and self.design.storage.sparse is None and len(new) < _BATCH:
                new = self._filled_up(new, promise)
            self.known.update(zip(new, gram_rows(self.design, self.loss, np.array(new))))
            self.n_passes += 1
        self.used.update(terms)
        return np.array([self.known[j] for j in terms]).reshape(len(terms), self.design.n_terms)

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
