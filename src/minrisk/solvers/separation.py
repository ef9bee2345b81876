"""Terms whose maximum likelihood estimate is infinite, and the weak prior that keeps them finite."""

from functools import partial

import numpy as np

from minrisk.data.design import Design, make_design
from minrisk.data.extremes import group_extremes
from minrisk.data.lazy import as_rows, lazily
from minrisk.data.moments import measure
from minrisk.objective.deviance import Deviance
from minrisk.objective.loss import Loss
from minrisk.objective.risk import Risk, make_risk
from minrisk.solvers.aliasing import aliased_terms, null_direction, skipping_cholesky
from minrisk.solvers.factors import hessian_fits, is_ill_conditioned
from minrisk.solvers.solution import Solution
from minrisk.solvers.whitening import can_whiten, whiten

Array = np.ndarray

# The prior's standard deviation for the effect of a two-valued term, or of two sd of any other.
PRIOR_SD = 5.0


def separating_terms(design: Design, loss: Loss, intercept: bool) -> Array:
    """Which terms separate the targets on their own. That takes no fit, so a rare level costs little."""
    if (sides_by_output := loss.sides) is None:
        return np.zeros(design.n_terms, dtype=bool)
    groups = lazily(lambda y: loss.open_sides(y)[0], design.y)  # type: ignore[index]

    def separates(low: Array, high: Array) -> Array:
        """Whether some threshold has all rows that may rise on one side, and that may fall on the other."""
        found = np.zeros(low.shape[1], dtype=bool)
        for sides in sides_by_output:
            for below, above in ((sides <= 0, sides >= 0), (sides >= 0, sides <= 0)):
                top, bottom = high[below].max(axis=0), low[above].min(axis=0)
                found |= top <= bottom if intercept else (top <= 0) & (bottom >= 0)
        return found & (design.moments.variance > 0)

    low, high = group_extremes(design.storage, groups, sides_by_output.shape[1], separates)
    return separates(low, high)


def _is_unitless(loss: Loss) -> bool:
    return not isinstance(loss, Deviance) or loss.family.fixed_dispersion


def unsupported_terms(risk: Risk, solution: Solution, free: Array) -> Array:
    """Which of the `free` terms are left undetermined by the rows that are not predicted perfectly.

    If the loss has no minimum, Newton's method drives the separated rows' residuals to zero. The
    directions that move no other row are those in which the loss falls without end.
    """
    design, loss, none = risk.design, risk.loss, np.zeros(len(free), dtype=bool)
    size = abs(solution.history[0])
    least = min(
        max(1e-8 * (min(size, 1.0) if _is_unitless(loss) else size), 1e3 * design.n_rows * solution.gap),
        1e-6 * size,
    )
    if loss.sides is None or solution.curvature is None or not solution.curvature.min() < least:
        return none
    for rows in (
        design.sample and design.sample.sample,
        design.sample,
        design,
    ):  # What a sample determines, the whole does.
        if rows is not None:
            eta = rows.products(risk.shaped(solution.coef), rows.offset)
            live = lazily(partial(_live, loss, least), rows.y, eta)
            if not (found := _undetermined(risk.on(rows), live, free)).any():
                break
    return found


def _live(loss: Loss, least: float, y: Array, eta: Array) -> Array:
    if loss.n_outputs > 1:
        return (loss.mean(eta) >= least) | (y == np.arange(len(eta) + 1)[:, None])
    _, slopes, curvature = loss.terms(y, eta)
    return np.maximum(np.abs(slopes), curvature) >= least


def _undetermined(risk: Risk, live: Array, free: Array) -> Array:
    """`live` marks rows, or classes by rows."""
    mask = live if live.ndim == 1 else lazily(lambda classes: classes.sum(axis=0) > 1, live, ndim=1)
    slopes, rows = free & (np.arange(len(free)) > 0), as_rows(mask)
    if not mask.any():
        return slopes
    # Centred anew, since a perfectly predicted outlier may have dragged the means far off.
    storage, moments = measure(risk.design.storage.take(rows), None)
    if not free[0]:
        storage.centres = np.zeros(len(storage.centres))
    design = make_design(storage, moments, risk.design.y[rows], None, None)
    found = slopes & ((moments.variance if free[0] else design.mean_squares) == 0)
    remaining = make_risk(design, risk.loss, held=~free | found)
    if not hessian_fits(remaining):
        return slopes if design.n_rows < np.count_nonzero(free & ~found) else found
    spanned = aliased_terms(design, ~free | found, True)
    assert spanned is not None
    if len(spanned):
        factor, _ = skipping_cholesky(design.plain_gram, np.setdiff1d(np.flatnonzero(free & ~found), spanned))
        found[spanned] = True
        direction = null_direction(design.plain_gram, factor, spanned)
    elif live.ndim == 2:
        direction = _flat_direction(remaining, 1.0 * (live[rows] if design.is_partitioned else live[:, rows]))
    else:
        return found
    moves = np.abs(direction).reshape(-1, len(free)).max(axis=0) * np.sqrt(design.plain_gram.diagonal())
    return found | (slopes & (moves > 1e-6 * moves.max()))


def _flat_direction(risk: Risk, live: Array) -> Array:
    """One that changes no log-odds between a row's live classes, or zeros."""
    flat, to_original = whiten(risk) if is_ill_conditioned(risk) and can_whiten(risk.design) else (risk, None)
    assert flat.free is not None
    hessian = flat.hessian(live)
    direction = null_direction(hessian, *skipping_cholesky(hessian, flat.free))
    return direction if to_original is None else to_original @ direction[flat.free]


def weak_prior(design: Design, loss: Loss, terms: Array) -> Array:
    """The ridge penalty that equals the prior on these terms."""
    one_group = lazily(np.zeros_like, design.y, np.uint8)
    (low,), (high,) = group_extremes(design.storage, one_group, 1, lambda *_: terms)
    mean, variance = design.moments
    # Only two values reach this bound on the variance (Bhatia and Davis).
    two_valued = variance >= (1 - 1e-6) * (high - mean) * (mean - low)
    squared_span = np.where(two_valued, (high - low) ** 2, 4 * variance)
    dispersion = 1.0
    if not _is_unitless(loss):  # The deviance has the target's units.
        null = make_risk(design.without_columns(), loss)
        dispersion = 2 * null.evaluate(null.start()).value
    return np.where(terms, dispersion * squared_span / (PRIOR_SD**2 * design.total_weight), 0.0)
