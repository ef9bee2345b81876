"""Compiled branch and bound for least squares.

A node has candidates that are in, out or free, and a range of sizes that it may still improve. It keeps
the free terms' cross-products given those that are in, which settle the next two sizes, and their inverse,
which bounds every size. Taking a candidate in or out is one elimination.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from minrisk.runtime.compiler import callee, in_place, kernel
from minrisk.solvers.subsets import elimination
from minrisk.solvers.subsets.branching import FREE, IN, OUT
from minrisk.solvers.subsets.elimination import changes, remove
from minrisk.solvers.subsets.quadratic import SOUND, SPANNED

Array = np.ndarray
SLOTS, N_IN, N_FREE, LOW, HIGH, HAS_INVERSE = range(6)

_merged = partial(callee, inline="always")  # Each level of calls would compile all below it again.


class Stack(NamedTuple):
    """A row for each depth. owners: each slot's candidate. floors: bounds on the loss, by size."""

    products: Array
    inverses: Array
    owners: Array
    states: Array
    floors: Array
    counts: Array


class Rules(NamedTuple):
    """needs: pairs of a candidate and one that must be in first.

    most_slots: with more than this many, less those that are in, every fit is perfect and bounds nothing.
    """

    widths: Array
    needs: Array
    most_slots: int
    tie: float


@in_place
def _decide(stack: Stack, depth: int, unit: int, state: int, row: Array) -> None:
    counts, owners = stack.counts[depth], stack.owners[depth]
    stack.states[depth, unit] = state
    counts[N_FREE] -= 1
    counts[N_IN] += state == IN
    for slot in range(counts[SLOTS] - 1, 0, -1):
        if owners[slot] == unit:
            remove(stack.products[depth], counts[SLOTS], slot, state == IN, row)
            if counts[HAS_INVERSE]:
                remove(stack.inverses[depth], counts[SLOTS], slot, state == OUT, row)
            counts[SLOTS] -= 1
            owners[slot] = owners[counts[SLOTS]]


@in_place
def _first_needed(needs: Array, states: Array, unit: int) -> int:
    """The candidate itself, or one that it needs and that can come in now."""
    for k in range(len(needs)):
        if needs[k, 0] == unit and states[needs[k, 1]] == FREE:
            return needs[k, 1]
    return unit


@in_place
def _record(states: Array, size: int, n_all: int, value: float, best: Array, members: Array) -> None:
    best[size] = value
    for unit in range(len(states)):
        members[size, unit] = states[unit] == IN or (size == n_all and states[unit] == FREE)


@_merged
def _raise_floors(stack: Stack, depth: int, rules: Rules, block: Array, work: Array) -> int:
    """Bound each size by what its drops must cost. Returns the slot that costs most to drop."""
    inverse, owners, counts = stack.inverses[depth], stack.owners[depth], stack.counts[depth]
    size, n_free, row, costs, shares = counts[SLOTS], counts[N_FREE], work[0], work[1], work[2]
    ranked = work[3]
    changes(inverse, size, owners, rules.widths, block, row, costs)
    elimination.separable_costs(inverse, size, row, shares)
    dearest = 1
    for slot in range(2, size):
        dearest = slot if costs[slot] > costs[dearest] else dearest
    count = np.intp(0)
    for slot in range(1, size):
        if shares[slot] >= 0:
            total = shares[slot]
            for other in range(slot + 1, size if rules.widths[owners[slot]] > 1 else 0):
                if owners[other] == owners[slot]:
                    total, shares[other] = total + shares[other], -1.0
            shares[count], costs[count] = total, costs[slot]
            count += 1
    elimination.sort(shares, count, ranked)
    elimination.sort(costs, count, row)
    total, n_all = 0.0, counts[N_IN] + n_free
    for dropped in range(min(count, n_all - counts[LOW])):
        total += ranked[dropped]
        left = n_all - dropped - 1
        stack.floors[depth, left] = max(stack.floors[depth, left], max(total, row[dropped]) - inverse[0, 0])
    return dearest


@in_place
def _narrow(counts: Array, floors: Array, least: float, best: Array, tie: float) -> bool:
    """Give up sizes at either end that cannot improve. Returns whether any are left."""
    low, high = counts[LOW], min(counts[HIGH], counts[N_IN] + counts[N_FREE])
    while low <= high and max(floors[low], least) >= best[low] - tie:
        low += 1
    while low <= high and max(floors[high], least) >= best[high] - tie:
        high -= 1
    counts[LOW], counts[HIGH] = low, high
    return low <= high


@_merged
def _settle_small_sizes(
    stack: Stack, depth: int, rules: Rules, block: Array, work: Array, best: Array, members: Array
) -> None:
    """Try every way to add none, one and, where candidates are single terms, two more."""
    products, owners, states = stack.products[depth], stack.owners[depth], stack.states[depth]
    counts = stack.counts[depth]
    size, n_in, loss, gains = counts[SLOTS], counts[N_IN], products[0, 0], work[1]
    n_all = n_in + counts[N_FREE]
    if counts[LOW] <= n_in and loss < best[n_in] - rules.tie:
        _record(states, n_in, n_all, loss, best, members)
    if counts[LOW] <= n_in + 1 <= counts[HIGH]:
        changes(products, size, owners, rules.widths, block, work[0], gains)
        for slot in range(1, size):
            unit, value = owners[slot], loss - gains[slot]
            if value < best[n_in + 1] - rules.tie and _first_needed(rules.needs, states, unit) == unit:
                _record(states, n_in + 1, n_all, value, best, members)
                members[n_in + 1, unit] = True
    counts[LOW] = max(counts[LOW], n_in + 2)
    if counts[LOW] == n_in + 2 <= counts[HIGH] and size == counts[N_FREE] + 1 and not len(rules.needs):
        gain, first, second = elimination.best_pair(products, size, loss - best[n_in + 2] + rules.tie, gains)
        if first:
            _record(states, n_in + 2, n_all, loss - gain, best, members)
            members[n_in + 2, owners[first]] = members[n_in + 2, owners[second]] = True
        counts[LOW] += 1


@partial(kernel, _nrt=False)
def explore(
    stack: Stack,
    rules: Rules,
    start: Array,
    budget: float,
    block: Array,
    work: Array,
    best: Array,
    members: Array,
) -> int:
    """Search below the node whose states are `start`, from the root at depth 0, for about `budget` products.

    Improves `best` and `members`, by size. Returns how many nodes are left on the stack.
    """
    depth, row = np.intp(0), work[0]
    for state in (OUT, IN):
        for unit in range(len(start)):
            if start[unit] == state:
                _decide(stack, depth, unit, state, row)
    while 0 <= depth < len(stack.counts) - 1 and budget > 0:
        products, inverse, owners = stack.products[depth], stack.inverses[depth], stack.owners[depth]
        counts, states, floors = stack.counts[depth], stack.states[depth], stack.floors[depth]
        size, n_in, n_all = counts[SLOTS], counts[N_IN], counts[N_IN] + counts[N_FREE]
        budget -= size * size + 200
        least, slot = -inverse[0, 0] if counts[HAS_INVERSE] else -np.inf, 0
        is_open, inflation = _narrow(counts, floors, least, best, rules.tie), 0.0
        if (
            is_open
            and not counts[HAS_INVERSE]
            and counts[HIGH] > n_in + 3
            and size + n_in <= rules.most_slots
        ):
            slot, inflation = elimination.invert(products, size, inverse, row)
            counts[HAS_INVERSE] = inflation < 1 / SPANNED
            least = -inverse[0, 0] - (0.0 if counts[HAS_INVERSE] else 1e-6)
            budget -= size * size * size / 8
        if is_open and counts[HAS_INVERSE] and size > 1:
            if counts[HIGH] == n_all:
                if least < best[n_all] - rules.tie:
                    _record(states, n_all, n_all, least, best, members)
                counts[HIGH] -= 1
            slot = _raise_floors(stack, depth, rules, block, work)
        if is_open and _narrow(counts, floors, least, best, rules.tie):
            _settle_small_sizes(stack, depth, rules, block, work, best, members)
        if not _narrow(counts, floors, least, best, rules.tie):
            depth -= 1
            continue
        if slot == 0:
            changes(products, size, owners, rules.widths, block, row, work[1])
            for other in range(1, size):
                slot = other if slot == 0 or work[1, other] > work[1, slot] else slot
        unit = _first_needed(rules.needs, states, owners[slot])
        if inflation > 1 / SOUND:  # Good for this node, but updates of it would not be.
            counts[HAS_INVERSE] = 0
        # The branch with the candidate goes on top. This node becomes the branch without it.
        for k in range(len(counts)):
            stack.counts[depth + 1, k] = counts[k]
        for k in range(size):
            stack.owners[depth + 1, k] = owners[k]
        for k in range(len(states)):
            stack.states[depth + 1, k] = states[k]
        for k in range(counts[LOW], counts[HIGH] + 1):
            stack.floors[depth + 1, k] = floors[k]
        elimination.copy(products, size, stack.products[depth + 1])
        if counts[HIGH] <= n_in + 3 and size == counts[N_FREE] + 1:
            stack.counts[depth + 1, HAS_INVERSE] = 0
        elif counts[HAS_INVERSE]:
            elimination.copy(inverse, size, stack.inverses[depth + 1])
        _decide(stack, depth + 1, unit, np.intp(IN), row)
        _decide(stack, depth, unit, np.intp(OUT), row)
        for k in range(len(rules.needs)):
            if rules.needs[k, 1] == unit and states[rules.needs[k, 0]] == FREE:
                _decide(stack, depth, rules.needs[k, 0], np.intp(OUT), row)
        depth += 1
    return int(depth + 1)
