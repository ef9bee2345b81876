"""Newton's method for a ridge on a wide, sparse table, with a number for each row in place of each term.

The slopes are a centre plus X'a / ridge, so a step needs only products with the rows' kernel,
X diag(1 / ridge) X', which is never formed. All other work is on vectors as short as the rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from minrisk.data.design import Design
from minrisk.objective.corners import Cornered
from minrisk.objective.loss import Loss
from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import Risk
from minrisk.solvers.conjugate import conjugate_gradients
from minrisk.solvers.history import History
from minrisk.solvers.newton import take_steps
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Conjugate, Stepper, choose_stepper

Array = np.ndarray
_MOST_STIFFNESS = 1e6  # Of a row's curvature over the ridge's. Rounding in the slopes grows with it.


class RowRisk(Objective):
    """mean loss + sum((coef - centre) ** 2 / inverse) / 2 + constant. An `inverse` of 0 holds its term.

    Its variables are the intercept's move, then a, then the scores that a gives. Those follow a linearly, so
    a value costs no pass. A gradient is given as its pulls on the intercept and on the scores.
    With a row of targets and of `centre` for each of several fits, it is their sum.
    """

    def __init__(
        self, design: Design, loss: Loss, inverse: Array, centre: Array, constant: float = 0.0
    ) -> None:
        self.design, self.loss, self.centre, self.constant = design, loss, centre, constant
        self.n_rows, self.shares, self.blocks = design.n_rows, design.row_shares(), cast(Any, design).blocks
        self.shape = (*centre.shape[:-1], 2 * self.n_rows + 1)
        self.size = centre.size // design.n_terms * self.shape[-1]
        self.has_intercept = bool(inverse[0])
        self.intercept_ridge = 1 / inverse[0] if self.has_intercept else 0.0
        self.inverse = np.append(0.0, inverse[1:])
        offset = 0.0 if design.offset is None else design.offset
        self.base = (
            design.products(centre, design.offset) if centre[..., 1:].any() else centre[..., :1] + offset
        )

    def _parts(self, variables: Array) -> tuple[Array, Array, Array]:
        shaped, edge = variables.reshape(self.shape), self.n_rows + 1
        return shaped[..., :1], shaped[..., 1:edge], shaped[..., edge:]

    def restore(self, variables: Array) -> Array:
        move, own, _ = self._parts(variables)
        coef = self.centre + self.blocks.transposed_products(own * self.shares) * self.inverse
        coef[..., :1] += move
        return coef

    def _pulls(self, move: Array, own: Array, slopes: Array) -> Array:
        on_intercept, _, on_scores = self._parts(pulls := np.zeros(self.size))
        if self.has_intercept:
            on_intercept[:] = slopes.dot(self.shares)[..., None] + self.intercept_ridge * move
        np.multiply(slopes + own, self.shares, out=on_scores)
        return pulls

    def evaluate(self, coef: Array) -> Point:
        move, own, scores = self._parts(coef)
        values, slopes, curvature = self.loss.terms(self.design.y, scores + move + self.base)
        value = (
            (values + 0.5 * own * scores).dot(self.shares) + 0.5 * self.intercept_ridge * move[..., 0] ** 2
        ).sum()
        curvature = None if self.loss.is_quadratic else curvature
        return Point(coef, float(value) + self.constant, self._pulls(move, own, slopes), curvature)

    def hessian_product(self, curvature: Array | None, direction: Array) -> Array:
        move, own, scores = self._parts(direction)
        return self._pulls(move, own, scores + move if curvature is None else curvature * (scores + move))

    def preconditioner(self, curvature: Array | None) -> Callable[[Array], Array]:
        """The ridge alone, once the intercept is eliminated. The Hessian is no less."""
        weights = self.shares if curvature is None else self.shares * curvature
        pivot = (weights.sum() + self.intercept_ridge if self.has_intercept else 0.0) or np.inf

        def solve(pulls: Array) -> Array:
            on_intercept, _, on_scores = self._parts(pulls)
            centred = on_scores - on_intercept / pivot * weights
            scores = self.blocks.kernel_product(self.inverse, centred)
            move = (on_intercept - scores.dot(weights)[..., None]) / pivot
            return np.concatenate([move, centred / self.shares, scores], axis=-1).ravel()

        return solve

    def minimum(self, tol: float | None, max_iter: int | None) -> Solution:
        """With coefficients for the terms, in the shape of `centre`."""
        point = self.evaluate(np.zeros(self.size))
        found = take_steps(self, _Steps(self), point, abs(point.value), tol, max_iter, History())
        return found._replace(coef=self.restore(found.coef), history=found.history.with_points(None))


class _Steps(Stepper):
    """Conjugate gradients, whose residual bounds the gap."""

    settled, is_sharp = 1e-16, False

    def __init__(self, risk: RowRisk) -> None:
        self.risk = risk

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        def leeway(fall: float) -> float:
            """A rough step sends stiff rows' scores too far, so even the first is solved to a hundredth."""
            share = min((fall / (abs(point.value) or fall)) ** 0.5, 0.01)
            return 0.0 if point.curvature is None else min(max(share, 0.1 * target_gap / fall), 0.05)

        times = partial(self.risk.hessian_product, point.curvature)
        solve = self.risk.preconditioner(point.curvature)
        step, fall = conjugate_gradients(times, solve, point.gradient, leeway, 0.5 * target_gap)
        is_far = point.curvature is not None and fall > 0.15 * abs(point.value)
        return self._stretched(point, step) if is_far else step, 1.5 * fall

    def _stretched(self, point: Point, step: Array) -> Array:
        """Far from the minimum Newton's steps often fall short, and a longer one is tried without a pass."""
        least = self.risk.value(point.coef - step)
        while (value := self.risk.value(point.coef - 1.5 * step)) < least:
            least, step = value, 1.5 * step
        return step


def inverse_ridge(ridge: Array | None, held: Array | None) -> Array:
    """0 for held terms, and all but infinite for free ones."""
    assert ridge is not None
    inverse = np.maximum(ridge, 1e-300)
    return np.divide(1.0 if held is None else ~held, inverse, out=inverse)


def is_wide_and_sparse(risk: Risk) -> bool:
    """And with one score for each row, which nothing restrains."""
    design, storage, loss = risk.design, risk.design.storage, risk.loss
    if design.is_partitioned or storage.is_small or storage.sparse is None or storage.patches:
        return False
    is_free = not (loss.has_limited_range or risk.restraint)
    return design.n_terms > design.n_rows and loss.n_outputs == 1 and is_free


def suits_rows(risk: Risk) -> bool:
    """Whether the ridge preconditions about as well as the Hessian's diagonal would, or better.

    The stiffest term gives the kernel's greatest eigenvalue. Where terms far outnumber rows, those after the
    `n_rows` stiffest hold up all its others.
    """
    design, loss, n_rows = risk.design, risk.loss, risk.n_rows
    has_corner = isinstance(loss, Cornered) and not loss.is_quadratic  # Its flat rows take far more steps.
    if not is_wide_and_sparse(risk) or has_corner or not risk.shrinks_every_slope:
        return False
    if not isinstance(choose_stepper(risk, True), Conjugate):
        return False
    inverse, bend = inverse_ridge(risk.ridge, risk.held), 1.0
    if not loss.is_quadratic:
        eta = risk.start()[0] + (np.zeros(n_rows) if design.offset is None else design.offset)
        bend = design.mean_of(loss.terms(design.y, eta)[2])
    stiffness = bend * inverse[1:] * (design.moments.variance if inverse[0] else design.mean_squares)[1:]
    width, total = np.count_nonzero(stiffness > 0) / n_rows, stiffness.sum() / n_rows
    if not (width > 1 and total <= _MOST_STIFFNESS):
        return False
    greatest, limit = stiffness.max(), 200 if width >= 3 else 4
    if not limit < greatest <= limit * (1 + total):  # That settles it without sorting.
        return bool(greatest <= limit)
    return bool(greatest <= limit * (1 + np.sort(stiffness)[:-n_rows].sum() / n_rows))


def ridge_on_rows(risk: Risk, tol: float | None, max_iter: int | None) -> Solution:
    on_rows = RowRisk(risk.design, risk.loss, inverse_ridge(risk.ridge, risk.held), risk.start())
    return on_rows.minimum(tol, max_iter)
