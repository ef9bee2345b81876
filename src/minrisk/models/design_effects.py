"""How much groups of like rows add to the variance of each smooth term's gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import MOST_AT_ONCE, at_once, together, total
from minrisk.runtime.caching import cached_property
from minrisk.solvers.smoothness import Block

Array = np.ndarray
_PROBES = 4
_MOST_GROUP_SUMS = 2**22  # In one pass over partitions.


class _Pulls(NamedTuple):
    """On a probe. by_group: outputs by groups. by_row: their summed squares, if each row stood alone."""

    by_group: Array
    by_row: float

    def __add__(self, other: "_Pulls") -> "_Pulls":  # type: ignore[override]
        return _Pulls(self.by_group + other.by_group, self.by_row + other.by_row)


class DesignEffects:
    """Each block is probed along a few random mixes of its terms. On partitions all probes share a pass."""

    def __init__(self, design: Design, blocks: list[Block], groups: Array) -> None:
        self.design, self.groups, self.n_groups = design, groups, int(groups.max()) + 1
        self.probes = [
            (block.terms, signs / block.roughness**0.25)
            for block in blocks
            for signs in np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(block.terms)))
        ]

    def of(self, slopes: Array) -> Array:
        """For each block, in steps of the root of 2, and at least 1."""
        design, (shares, means) = self.design, self._shares_and_means
        pulls_on = partial(_pulls, self.n_groups, 1 if design.weights_are_counts else 2)

        def variances(k: int) -> tuple[float, float]:
            sums, by_row = total(pulls_on, slopes * (self._values(k) - means[k]), design.weights, self.groups)
            sums = sums - sums.sum(axis=1, keepdims=True) * shares  # What all groups share is signal.
            return np.sum(sums**2) / max(1 - shares @ shares, 1e-9), by_row

        by_block = np.reshape(self._each_probe(variances), (-1, _PROBES, 2)).sum(axis=1)
        return np.array([2 ** (np.rint(2 * np.log2(a / b)) / 2) if a > b > 0 else 1.0 for a, b in by_block])

    @cached_property
    def _shares_and_means(self) -> tuple[Array, list[float]]:
        """The groups' shares of the weight, and each probe's mean."""
        design = self.design
        weights, means = at_once(
            design.y,
            partial(total, np.bincount, self.groups, design.weights, self.n_groups),
            partial(self._each_probe, lambda k: design.mean_of(self._values(k))),
        )
        return weights / design.total_weight, means

    def _values(self, k: int) -> Array:
        coef, (terms, sizes) = np.zeros(self.design.n_terms), self.probes[k]
        coef[terms] = sizes
        return self.design.products(coef)

    def _each_probe(self, function: Callable[[int], Any]) -> list[Any]:
        most = min(max(_MOST_GROUP_SUMS // self.n_groups, 1), MOST_AT_ONCE)
        return together(self.design.y, function, range(len(self.probes)), most=most)


def _pulls(n_groups: int, power: int, scores: Array, weights: Array | None, groups: Array) -> _Pulls:
    scores, weights = np.atleast_2d(scores), np.ones(len(groups)) if weights is None else weights
    by_group = np.array([np.bincount(groups, weights * own, n_groups) for own in scores])
    return _Pulls(by_group, float(np.sum(scores**2 @ weights**power)))
