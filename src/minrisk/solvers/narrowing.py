"""Quantiles and the hinge, on tables of any size: Newton's method on a corner that narrows.

The slopes at each rounded minimum bound the true minimum from below. Once few rows are near the corner, the
interior point method solves for those alone.
"""

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import sampled, total
from minrisk.objective.corners import Cornered, typical_size
from minrisk.objective.objective import Point
from minrisk.objective.risk import Risk
from minrisk.solvers.factors import Factor, factorise, shifted_cholesky
from minrisk.solvers.history import History
from minrisk.solvers.multipliers import minimise_rounded, move_corners
from minrisk.solvers.newton import first_point, take_steps
from minrisk.solvers.progress import Progress
from minrisk.solvers.screening import MOST_TERMS, Screening, enough_rows, working_terms
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Corrected, Source

Array = np.ndarray
_MOST_STAGES, _STEPS_PER_STAGE = 20, 20
_STEPS_ON_PARTITIONS = 4  # Further ones only chase rare levels, whose rows are soon solved for exactly.


def minimise_cornered(risk: Risk, start: Array | None, settings: Settings) -> Solution:
    if not isinstance(risk.loss, Cornered):
        history, (point, _) = settings.history(), first_point(risk, start)
        history.record(point.coef, point.value)
        return move_corners(risk, point.coef, settings, history)
    first = risk.on(_few_rows(risk.design)).start() if start is None else risk.inside(start)
    n_terms = len(working_terms(risk, first))
    last_share = enough_rows(risk.n_rows, n_terms) / risk.n_rows
    narrows = (n_terms <= MOST_TERMS and last_share < 1 / 3) or risk.design.is_partitioned
    progress = Progress(risk, first, settings, is_measured=not narrows)
    if progress.value == 0:  # No loss is below zero.
        return progress.solution()
    reach = _narrow(progress, min(last_share, 0.5), start is not None) if narrows else 0.0
    if progress.is_over or progress.may_stop or Screening(progress, reach, start is not None).solve():
        return progress.solution()
    return move_corners(risk, progress.coef, settings, progress.history)


def _few_rows(design: Design) -> Design:
    return design.sample or design.sampled_rows or design


def _narrow(progress: Progress, last_share: float, is_warm: bool) -> float:
    """In stages, whose corner holds a falling share of the rows. Returns how far the last one reached."""
    risk, loss, rows = progress.risk, progress.loss, _few_rows(progress.design)
    share = float(np.clip(30 * min(risk.size, 200) / rows.n_rows, last_share, 0.5))
    span = loss.high - loss.low
    coef = progress.coef if is_warm else _roughly(risk.on(rows), loss, progress.coef, share)
    residuals = rows.products(coef, rows.offset) - rows.y
    for_samples = loss.rounded(_reach_of(residuals, max(share, 0.2)))
    most_steps = _STEPS_ON_PARTITIONS if progress.design.is_partitioned else _STEPS_PER_STAGE
    while True:
        # The rounding leaves about share * reach * span / 12 uncertain, and the reach grows with the share.
        allowed = progress.tol * min(progress.value, progress.size / 2)
        wide_enough = np.sqrt(4 * allowed * share / span / _reach_of(residuals, share))
        share = max(share / 30, min(wide_enough, share / 2), last_share)
        reach = _reach_of(residuals, share)
        rounded, rounding = loss.rounded(reach, for_samples), share * reach * span / 12
        tol = max(rounding, min(allowed, allowed * allowed / (4 * rounding))) / (4 * progress.value)
        found = minimise_rounded(risk.under(rounded), coef, min(tol, 0.01), most_steps)
        if progress.reach(coef := found.coef) or progress.settings.tol:
            is_known = found.converged and not _is_lopsided(progress.design, share)
            gap = _duality_gap(progress, rounded, reach, found.gap if is_known else np.inf)
            progress.lower = max(progress.lower, progress.value - gap)
        if progress.is_over or progress.may_stop or progress.value == 0 or share <= last_share:
            return reach
        residuals = progress.residuals


def _roughly(risk: Risk, loss: Cornered, coef: Array, last_share: float) -> Array:
    """The first stages, which need only a sample of the rows. Their accuracy is that of the sample."""
    rows, share, tol = risk.design, 0.9, min(risk.size / risk.n_rows, 0.01)
    residuals = rows.products(coef, rows.offset) - rows.y
    for _ in range(_MOST_STAGES):
        reach = _reach_of(residuals, share)
        coef = _on_sample(risk.under(loss.rounded(reach)), coef, tol).coef
        residuals = rows.products(coef, rows.offset) - rows.y
        if share == 0.9 and _reach_of(residuals, share) < 0.4 * reach:
            continue  # Nearly all residuals shrank, so the corner is now too wide for them.
        if share <= 4 * last_share:
            break
        share = max(share / 8, 2 * last_share)
    return coef


def _on_sample(risk: Risk, start: Array, tol: float) -> Solution:
    """Under a wide corner, rows have much the same curvature. So one Gram matrix can guide every stage."""
    design = risk.design
    if risk.restraint is not None or not design.storage.is_all_dense or design.n_rows < 40 * risk.size:
        return minimise_rounded(risk, start, tol, _STEPS_PER_STAGE)

    def even(point: Point) -> Factor:
        assert point.curvature is not None
        return shifted_cholesky(
            risk.plus_ridge(design.mean_of(point.curvature) * design.plain_gram), risk.free
        )

    sweep, gram = risk.costs()
    sources = [Source(even, 0.0), Source(lambda point: factorise(risk, point.curvature), gram / sweep, True)]
    point, size = first_point(risk, start)
    # This stepper adds a margin to the gap that it predicts.
    return take_steps(risk, Corrected(risk, sources), point, size, 2 * tol, _STEPS_PER_STAGE, History())


def _is_lopsided(design: Design, share: float) -> bool:
    """Whether a few heavy rows give the corner its curvature. Newton's method then understates its gap."""
    if design.weights is None:
        return False
    effective_rows = design.total_weight / design.mean_of(design.weights)
    return effective_rows < min(5 * design.n_terms / share, design.n_rows / 4)


def _duality_gap(progress: Progress, rounded: Cornered, reach: float, rounded_gap: float) -> float:
    """From the rounded loss's slopes, with an allowance for the Newton step that would balance them."""
    loss, design = progress.loss, progress.design

    def near_corner(y: Array, residuals: Array, weights: Array | None) -> Array:
        rows = np.flatnonzero(np.abs(residuals) <= reach + loss.width * (loss.high - loss.low))
        y, near, weights = y[rows], residuals[rows], np.ones(len(rows)) if weights is None else weights[rows]
        slopes = rounded.formula._replace(reports_residual=1.0).terms(y, y + near)[1]  # With no curvature.
        keep_slopes(residuals, rows, slopes)
        slack = loss.value(y, y + near) - slopes * (near - 0.5 * loss.width * slopes)
        return np.array([weights.dot(slack), weights.dot(near * near)])

    keep_slopes = (lambda *_: None) if design.is_partitioned else progress.keep_slopes
    slack, squares = total(near_corner, design.y, progress.residuals, design.weights) / design.total_weight
    return float(rounded_gap + slack + np.sqrt(2 * rounded_gap * squares / rounded.width))


def _reach_of(residuals: Array, share: float) -> float:
    """How far from the corner that share of the rows reaches, ties aside."""
    residuals = sampled(residuals)
    sizes = np.abs(residuals[:: int(len(residuals) * share) // 200 + 1])
    sizes = sizes[sizes > 0]
    place = int(share * len(sizes))
    return float(np.partition(sizes, place)[place]) if len(sizes) else typical_size(residuals)
