"""Work that Newton's method can be spared."""

import numpy as np

from minrisk.data.by_column import with_terms
from minrisk.data.moments import EPSILON
from minrisk.objective.objective import Hessian, Point
from minrisk.objective.risk import Risk, make_risk
from minrisk.solvers.factors import cholesky
from minrisk.solvers.history import History
from minrisk.solvers.quadratic import minimise_model
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import gram_is_cheap

Array = np.ndarray
_WORST_ERROR = 1e-8  # Of a value that no pass checks, relatively.


def from_cross_products(risk: Risk, tol: float) -> Solution | None:
    """Least squares without the pass that refines it, if a bound on the rounding is within `tol`."""
    design = risk.design
    if not risk.loss.is_quadratic or risk.diagonal_terms:
        return None
    if design.is_partitioned or design.storage.is_small:
        return None
    if not (design.has_plain_gram or (design.storage.is_all_dense and gram_is_cheap(design))):
        return None
    history, hessian = History(), risk.hessian(None)  # Its pass gives the gradient too.
    point = risk.evaluate(risk.start())
    history.record(point.coef, point.value)
    if (factor := cholesky(hessian.copy(), risk.free)) is None:
        return None
    if risk.restraint is None:
        step = factor.solve(point.gradient)
        coef, value, gap = point.coef - step, point.value - 0.5 * float(step.dot(point.gradient)), 0.0
    else:
        coef, fall = minimise_model(risk, point, model := Hessian.of(hessian))
        value, gradient = point.value - fall, point.gradient + hessian.dot(coef - point.coef)
        gap = minimise_model(risk, Point(coef, value, gradient, None), model)[1]
    rounding = EPSILON * (risk.size + np.sqrt(risk.n_rows)) * point.value
    conditioning = factor.conditioning(hessian.diagonal(), True)
    if not rounding < (min(tol, _WORST_ERROR) * value - gap) * conditioning:
        return None
    history.record(coef, value)
    return Solution(coef, value, gap + rounding / conditioning, True, history, None)


def without_empty_terms(risk: Risk) -> tuple[Risk, Array] | None:
    """If a sparse table's held terms are a real share of a step: the risk of the others, and their places."""
    design, held = risk.design, risk.held
    if held is None or risk.restraint is not None or design.is_partitioned or design.storage.sparse is None:
        return None
    n_held = np.count_nonzero(held[1:])
    if 5 * n_held < design.n_terms or n_held * risk.loss.n_outputs < max(
        design.storage.sparse.nnz / 2, 10_000
    ):
        return None
    terms = np.r_[0, 1 + np.flatnonzero(~held[1:])]
    ridge, own_held = None if risk.ridge is None else risk.ridge[terms], held[terms] if held[0] else None
    places = np.add.outer(np.arange(0, risk.size, design.n_terms), terms).ravel()
    return make_risk(with_terms(design, terms[1:]), risk.loss, ridge, own_held), places
