"""Optima on the edge of a link's range, such as a fitted risk of 1 under the log link."""

import numpy as np

from minrisk.data.design import make_design
from minrisk.objective.deviance import Deviance, deviance
from minrisk.objective.families import Binomial
from minrisk.objective.risk import Risk, make_risk
from minrisk.solvers.newton import newton
from minrisk.solvers.solution import Solution


def has_boundary(risk: Risk) -> bool:
    """Whether a finite linear predictor can give a mean that equals a target at the end of its range."""
    loss, y = risk.loss, risk.design.y
    if not isinstance(loss, Deviance) or loss.family.links[0] == "identity":
        return False
    if isinstance(loss.family, Binomial) and loss.link in ("log", "identity") and y.max() == 1:
        return True
    return loss.link == "identity" and y.min() == 0


def approach_boundary(risk: Risk, tol: float | None, max_iter: int | None) -> tuple[Solution, bool]:
    """The optimum, and whether it is on the edge.

    Newton's steps jam against that edge. Pulling the targets inside it by a shrinking margin acts as a
    logarithmic barrier.
    """
    design, loss, history = risk.design, risk.loss, []
    solution: Solution | None = None
    assert isinstance(loss, Deviance)
    middle = design.mean_of(design.y)
    inside = deviance(Binomial(), loss.link) if isinstance(loss.family, Binomial) else loss
    for margin in np.geomspace(1e-1, 1e-10, 10):
        y = design.y + margin * (middle - design.y)
        pulled = make_design(design.storage, design.moments, y, design.weights, design.offset)
        start = None if solution is None else solution.coef
        solution = newton(make_risk(pulled, inside, risk.ridge, risk.held), True, start, tol, max_iter)
        history.append(risk.evaluate(solution.coef).value)
    assert solution is not None
    means = loss.mean(design.products(solution.coef, design.offset))
    at_zero = loss.link == "identity" and means.min() < 1e-6 * middle
    at_one = isinstance(loss.family, Binomial) and means.max() > 1 - 1e-6
    return solution._replace(value=history[-1], history=history), bool(at_zero or at_one)
