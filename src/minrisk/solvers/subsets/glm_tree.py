"""The nodes of a search with any smooth loss. A node's bound is the fit of every candidate that is not out.

The quadratic around the last fit predicts each bound, and only those that may prune are fitted.
"""

from typing import NamedTuple

import numpy as np

from minrisk.solvers.subsets.branching import FREE, IN, OUT, Node, Records
from minrisk.solvers.subsets.glm_fits import GlmFits
from minrisk.solvers.subsets.quadratic import Minimum

Array = np.ndarray
_NODES_PER_TURN = 8
_MOST_BOUNDED = 400  # Coefficients. Fitting more costs too much for a bound that is then weak.


class Hint(NamedTuple):
    """The minimum of a fit that had these members, which the node's own are among."""

    minimum: Minimum
    members: Array
    is_fitted: bool
    costs: Array | None = None


class GlmTree:
    """`priority` ranks the candidates where no fit can."""

    is_wide = False

    def __init__(self, fits: GlmFits, priority: Array) -> None:
        self.fits, self.tie, self.is_heavy, self.priority = fits, fits.tie, fits.is_heavy, priority
        self.widths = fits.candidates.widths
        self.most_terms = min(_MOST_BOUNDED // fits.loss.n_outputs, fits.design.n_rows)

    def explore(self, node: Node, records: Records, is_first: bool) -> list[Node]:
        stack = [node]
        for _ in range(_NODES_PER_TURN):
            if stack:
                stack += self._branch(stack.pop(), records, is_first and not stack)
        return stack

    def _branch(self, node: Node, records: Records, must_fit: bool) -> list[Node]:
        states, low, high, floors, hint = node
        members = states != OUT
        n_in, n_all = int(np.count_nonzero(states == IN)), int(np.count_nonzero(members))
        sizes = self._open_sizes(floors, max(low, n_in), min(high, n_all), records)
        if not len(sizes):
            return []
        if sizes[-1] == n_in < n_all:
            states, members, n_all = np.where(states == IN, IN, OUT), states == IN, n_in
        if hint is not None and np.count_nonzero(hint.members) > n_all:
            hint = Hint(hint.minimum.without(~members), members, False)
        is_candidate = sizes[-1] == n_all
        thresholds = records.values[sizes] - self.tie
        may_prune = must_fit or hint is None or (not hint.is_fitted and hint.minimum.value >= thresholds[-1])
        if is_candidate or (may_prune and self.widths[members].sum() < self.most_terms):
            thresholds = thresholds if is_candidate else np.append(thresholds, -np.inf)
            fit = self.fits.fit(members, hint and hint.minimum, thresholds)
            if is_candidate and fit.subset.value < thresholds[-1]:
                records.values[n_all], records.members[n_all] = fit.subset.value, members
            hint, floors = Hint(fit.minimum, members, True), np.maximum(floors, fit.floor)
            sizes = self._open_sizes(floors, sizes[0], min(sizes[-1], n_all - 1), records)
            if not len(sizes):
                return []
        low, high, needs = int(sizes[0]), int(sizes[-1]), self.fits.candidates.needs
        if hint is not None and hint.costs is None:
            hint = hint._replace(costs=hint.minimum.costs(len(states)))
        costs = self.priority if hint is None else hint.costs
        candidate = int(np.where(states == FREE, costs, -np.inf).argmax())
        if len(needed := needs[(needs[:, 0] == candidate) & (states[needs[:, 1]] == FREE), 1]):
            candidate = needed[0]
        taken, left = states.copy(), states.copy()
        taken[candidate] = IN
        left[candidate] = left[needs[needs[:, 1] == candidate, 0]] = OUT
        return [Node(left, low, high, floors, hint), Node(taken, low, high, floors, hint)]

    def _open_sizes(self, floors: Array, low: int, high: int, records: Records) -> Array:
        return low + (floors[low : high + 1] < records.values[low : high + 1] - self.tie).nonzero()[0]
