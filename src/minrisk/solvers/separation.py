"""Terms whose maximum likelihood estimate is infinite, and the weak prior that keeps them finite."""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.extremes import group_extremes
from minrisk.objective.loss import Loss

Array = np.ndarray

# The prior's standard deviation for the effect of a two-valued term, or of two sd of any other.
PRIOR_SD = 5.0


def separating_terms(design: Design, loss: Loss, intercept: bool) -> Array:
    """Which terms separate the targets on their own. Newton's method finds combinations that do."""
    if (open_sides := loss.open_sides(design.y)) is None:
        return np.zeros(design.n_terms, dtype=bool)
    groups, sides_by_output = open_sides

    def separates(low: Array, high: Array) -> Array:
        """Whether some threshold has all rows that may rise on one side, and that may fall on the other."""
        found = np.zeros(low.shape[1], dtype=bool)
        for sides in sides_by_output:
            for below, above in ((sides <= 0, sides >= 0), (sides >= 0, sides <= 0)):
                top, bottom = high[below].max(axis=0), low[above].min(axis=0)
                found |= top <= bottom if intercept else (top <= 0) & (bottom >= 0)
        return found

    low, high = group_extremes(design.storage, groups, sides_by_output.shape[1], separates)
    return separates(low, high) & (design.moments.variance > 0)


def escaping_terms(design: Design, escape: Array) -> Array:
    """The terms that take part in a direction along which the loss falls without end."""
    reach = np.abs(escape.reshape(-1, design.n_terms)).max(axis=0) * np.sqrt(design.mean_squares)
    reach[0] = 0.0
    return reach > 1e-3 * reach.max()


def weak_prior(design: Design, terms: Array) -> Array:
    """The ridge penalty that equals the prior on these terms."""
    one_group = np.zeros(design.n_rows, dtype=np.uint8)
    wanted = terms[design.storage.dense_terms]
    (low,), (high,) = group_extremes(design.storage, one_group, 1, lambda *_: wanted)
    mean, variance = design.moments
    # Only two values reach this bound on the variance (Bhatia and Davis).
    two_valued = variance >= (1 - 1e-6) * (high - mean) * (mean - low)
    squared_span = np.where(two_valued, (high - low) ** 2, 4 * variance)
    return np.where(terms, squared_span / (PRIOR_SD**2 * design.total_weight), 0.0)
