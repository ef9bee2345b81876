"""The best subset of each size, by the exact method that suits the problem."""

from contextlib import suppress

import numpy as np

from minrisk.data.storage import SMALL
from minrisk.runtime.progress import Clock
from minrisk.solvers.subsets.branching import IN, Node, Records, branch_and_bound
from minrisk.solvers.subsets.candidates import Found, Subset
from minrisk.solvers.subsets.enumeration import enumerate_subsets, is_enumerable
from minrisk.solvers.subsets.fits import Fits, Postponed
from minrisk.solvers.subsets.glm_fits import GlmFits
from minrisk.solvers.subsets.glm_tree import GlmTree
from minrisk.solvers.subsets.least_squares import LeastSquares
from minrisk.solvers.subsets.reduced import Reduced, reduce_search
from minrisk.solvers.subsets.stepwise import backward, exchange, forward

Array = np.ndarray
MOST_TERMS = 2000
# With more candidates than these, a search may well not finish.
_MANY, _MANY_FOR_GLM = 56, 28
_MOST_FOR_BACKWARD = 100


def best_subsets(fits: Fits, most: int, clock: Clock) -> Found:
    """Of the sizes up to `most`. Where the clock cuts the search short, floors lie below the losses."""
    if most == fits.candidates.n_kept:
        subset = fits.fit(fits.candidates.kept).subset
        return Found({most: subset}, {most: subset.value})
    if isinstance(fits, GlmFits):
        return _by_refitting(fits, most, clock)
    assert isinstance(fits, LeastSquares)
    reduced, kept = reduce_search(fits), fits.candidates.kept
    n_kept, gaps = fits.candidates.n_kept, np.zeros(most + 1)
    seeds: dict[int, Subset] = {}
    if is_enumerable(reduced):
        members = enumerate_subsets(reduced, fits.tie / reduced.scale)
    else:
        members, found_gaps, seeds = _by_eliminating(
            fits, reduced, min(most - n_kept, len(reduced.free)), clock
        )
        gaps[n_kept : n_kept + len(found_gaps)] = found_gaps
    subsets, chosen = {}, kept
    for size in range(n_kept, most + 1):
        chosen = chosen.copy()
        if size - n_kept < len(members):
            chosen[reduced.free] = members[size - n_kept]
        else:  # Only candidates that add nothing are left.
            chosen[fits.candidates.may_enter(chosen).argmax()] = True
        is_seed = size in seeds and np.array_equal(seeds[size].members, chosen)
        subsets[size] = seeds[size] if is_seed else fits.solved(chosen)
    return Found(subsets, {size: subset.value - gaps[size] for size, subset in subsets.items()})


def _by_eliminating(
    fits: LeastSquares, reduced: Reduced, most: int, clock: Clock
) -> tuple[Array, Array, dict[int, Subset]]:
    """The members among the free candidates, how far above the least their losses may be, and any seeds."""
    from minrisk.solvers.subsets.compiled_tree import CompiledTree

    count = len(reduced.free)
    tree, is_hard = CompiledTree(reduced, fits.tie / reduced.scale), count > _MANY
    records = Records(np.full(most + 1, np.inf), np.zeros((most + 1, count), dtype=bool))

    def sow() -> dict[int, Subset]:
        seeds = forward(fits, fits.candidates.n_kept + most, clock)
        exchange(fits, seeds, clock)
        for size, seed in enumerate(seeds.values()):
            if (value := seed.value / reduced.scale) < records.values[size] - tree.tie:
                records.values[size], records.members[size] = value, _among(reduced, seed, size)
        return seeds

    root = Node(np.zeros(count, dtype=np.int8), 0, most, np.zeros(count + 1))
    clock.uncounted(lambda: tree.explore(root._replace(high=-1), records, True))  # Compiles.
    nodes = tree.explore(root, records, True)
    seeds = sow() if nodes and is_hard else {}
    floors = branch_and_bound(tree, nodes, records, clock, is_hard)
    if not seeds and (floors < records.values).any():  # What is returned must beat forward search.
        seeds = sow()
    return records.members, np.maximum(records.values - floors, 0.0) * reduced.scale, seeds


def _among(reduced: Reduced, seed: Subset, size: int) -> Array:
    """A seed's members among the free candidates. Others added nothing, so any free ones do as well."""
    members = seed.members[reduced.free]
    members[np.flatnonzero(~members)[: size - members.sum()]] = True
    return members


def _by_refitting(fits: GlmFits, most: int, clock: Clock) -> Found:
    candidates = fits.candidates
    subsets = forward(fits, most, clock, may_hurry=True)
    # Least squares is refitted for near copies, which may help only together and so never enter forwards.
    if fits.loss.is_quadratic and len(candidates) <= _MOST_FOR_BACKWARD:
        for size, subset in backward(
            fits, clock, may_stop=fits.design.n_rows * fits.design.n_terms > SMALL
        ).items():
            if size <= most and subset.value < subsets[size].value - fits.tie:
                subsets[size] = subset
    is_hard = len(candidates) - candidates.n_kept > _MANY_FOR_GLM
    if is_hard:
        with suppress(Postponed):
            exchange(fits, subsets, clock)
    records = Records(np.full(most + 1, np.inf), np.zeros((most + 1, len(candidates)), dtype=bool))
    for size, subset in subsets.items():
        records.values[size], records.members[size] = subset.value, subset.members
    tree = GlmTree(fits, records.members.sum(axis=0))
    root = Node(
        IN * candidates.kept.astype(np.int8), candidates.n_kept + 1, most, np.full(most + 1, fits.least)
    )
    floors = branch_and_bound(tree, tree.explore(root, records, True), records, clock, is_hard)
    gaps = records.values - floors
    for size, subset in subsets.items():
        if records.values[size] < subset.value:
            subsets[size] = fits.fit(records.members[size].copy()).subset
    return Found(subsets, {size: subset.value - gaps[size] for size, subset in subsets.items()})
