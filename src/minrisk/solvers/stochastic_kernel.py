"""Many small steps of stochastic descent in one call, since Python would cost more than their rows."""

from typing import Any

import numpy as np

from minrisk.data.blocked_design import BlockedDesign
from minrisk.data.blocks import whole
from minrisk.data.kernels import Coded, Dense, Sparse, loss_and_gradient
from minrisk.objective.risk import Risk
from minrisk.runtime.compiler import kernel

Array = np.ndarray


def take_plain_steps(
    risk: Risk, coef: Array, inverse: Array, starts: Array, run: int, steps: Array, usual_length: float
) -> tuple[Array, float, float, float]:
    """A step for each row of `starts`. Returns the iterates, and then what the kernel does."""
    design = risk.design
    assert isinstance(design, BlockedDesign)
    ridge, coefs = (
        np.zeros(risk.size) if risk.ridge is None else risk.ridge,
        np.empty((len(steps) + 1, risk.size)),
    )
    coefs[0], batches = coef, np.minimum(starts[..., None] + (0, run), design.n_rows)
    table = (
        *design.blocks.parts,
        design.blocks.chunk,
        (whole(design.y), whole(design.weights), whole(design.offset)),
    )
    problem = (risk.loss.formula, ridge, inverse, batches, design.n_rows / design.total_weight)
    count, lengths, values, usual_length = _plain_steps(*table, *problem, steps, usual_length, coefs)
    return coefs[1 : count + 1], lengths, values, usual_length


@kernel
def _plain_steps(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    chunk: int,
    per_row: tuple[Array, Array, Array],
    formula: Any,
    ridge: Array,
    inverse: Array,
    batches: Array,
    row_share: float,
    steps: Array,
    usual_length: float,
    coefs: Array,
) -> tuple[int, float, float, float]:
    """coefs[k + 1] = coefs[k] - steps[k] * inverse @ the gradient on the runs in batches[k].

    It stops before a step whose squared length is over five times the usual one. Returns how many it took,
    the sums of those lengths and of the batches' objectives, and the usual length now.
    """
    y, weights, offset = per_row
    gradient, no_curvature, lengths, values = np.empty(len(ridge)), np.empty(0), 0.0, 0.0
    for k in range(len(steps)):
        coef, runs, n_rows, length = coefs[k], batches[k], 0, 0.0
        for run in range(len(runs)):
            n_rows += runs[run, 1] - runs[run, 0]
        gradient[:] = 0.0
        value = (row_share / n_rows) * loss_and_gradient(
            dense, coded, sparse, runs, chunk, formula, coef, y, weights, offset, no_curvature, gradient
        )
        for j in range(len(coef)):
            gradient[j] = row_share / n_rows * gradient[j] + ridge[j] * coef[j]
            value += 0.5 * ridge[j] * coef[j] * coef[j]
        for j in range(len(coef)):
            move = 0.0
            for m in range(len(coef)):
                move += inverse[j, m] * gradient[m]
            coefs[k + 1, j] = coef[j] - steps[k] * move
            length += steps[k] * steps[k] * move * gradient[j]
        if not length <= 5 * usual_length:
            return k, lengths, values, usual_length
        lengths, values, usual_length = lengths + length, values + value, 0.8 * usual_length + 0.2 * length
    return len(steps), lengths, values, usual_length
