"""Whether X'X has the digits to compare subsets, or each must be fitted to the rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import total
from minrisk.data.moments import EPSILON
from minrisk.solvers.subsets.candidates import Subset
from minrisk.solvers.subsets.least_squares import LeastSquares

_FEW = 12  # So many candidates are soon searched by fitting, so the least doubt is reason enough.
_MOST_INFLATION, _LEAST_RESIDUAL = 1e9, 1e-9


def finer_tie(sums: LeastSquares, least_loss: Callable[[Subset], float]) -> float | None:
    """None if `sums` will do. Otherwise, how close the losses of fits to the rows must be to count as equal.

    X'X loses what tells near copies apart, such as a start and an end time, and residuals that are tiny
    beside the target's spread. `least_loss` fits a subset with all its digits.
    """
    design, count = sums.design, len(sums.candidates)
    subset, full, _ = sums.fit(np.ones(count, dtype=bool))
    n_lost = np.count_nonzero(sums.candidates.terms(subset.members)) - len(full.places)
    is_inflated = bool(np.any(full.inverse.diagonal() * sums.squares[full.places] > _MOST_INFLATION))
    is_close = full.value < _LEAST_RESIDUAL * sums.value
    if not (n_lost or is_inflated or is_close) or not sums.value > 0:
        return None
    least = least_loss(subset)
    rounding = 1e-22 * sums.value + design.mean_of(np.square(4 * EPSILON * design.y))
    # A rounded copy differs by noise, which is not worth a slow search of many columns.
    share = 1e-7 if count <= _FEW else (10 + 2 * n_lost) / design.n_rows
    is_off = abs(full.value - least) > share * least + sums.tie
    is_coarse = is_close and (count <= _FEW or least > rounding)
    return 1e-10 * least + rounding if is_off or is_coarse else None


def count_distinct(design: Design, most: int) -> int | None:
    """How many different rows there are, or None for over `most`, which a few rows mostly show."""
    at_hand = design.sampled_rows
    if at_hand is not None and len(np.unique(at_hand.y[: most + 19])) > most:
        return None
    squares = design.mean_squares
    direction = np.cos(np.arange(design.n_terms)) / np.sqrt(np.where(squares > 0, squares, 1))
    least = partial(_least_distinct, most + 1)
    for rows in dict.fromkeys([at_hand and at_hand.take(slice(most + 19)), at_hand, design]):
        if rows is not None:
            marks = rows.products(direction) + (rows.y - rows.y.min()) / (np.ptp(rows.y) or 1)
            if (count := len(total(least, marks, combine=least))) > most:
                return None
    return count


def _least_distinct(count: int, *parts: np.ndarray) -> np.ndarray:
    marks = np.sort(np.concatenate(parts))
    return marks[np.append(True, np.diff(marks) > 1e-11)][:count]
