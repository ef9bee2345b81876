"""Optima on the edge of a link's range, such as a fitted risk of 1 under the log link."""

from collections.abc import Iterable, Iterator

import numpy as np

from minrisk.data.design import Design, make_design
from minrisk.data.lazy import lazily
from minrisk.objective.deviance import Deviance, deviance
from minrisk.objective.families import Binomial
from minrisk.objective.loss import Loss
from minrisk.objective.risk import Risk
from minrisk.solvers.history import History
from minrisk.solvers.newton import newton
from minrisk.solvers.solution import Solution


def has_boundary(design: Design, loss: Loss) -> bool:
    """Whether a finite linear predictor can give a mean that equals a target at the end of its range."""
    y = design.y
    if not loss.has_limited_range or not isinstance(loss, Deviance) or loss.family.links[0] == "identity":
        return False
    if isinstance(loss.family, Binomial) and loss.link in ("log", "identity") and y.max() == 1:
        return True
    return loss.link == "identity" and y.min() == 0


def pulled_inside(design: Design, loss: Loss, margins: Iterable[float]) -> Iterator[tuple[Design, Loss]]:
    """Newton's steps jam against the edge. Targets pulled inside it act as a logarithmic barrier."""
    assert isinstance(loss, Deviance)
    inside = deviance(Binomial(), loss.link) if isinstance(loss.family, Binomial) else loss
    for margin in margins:
        y = design.y + margin * (design.mean_of(design.y) - design.y)
        yield make_design(design.storage, design.moments, y, design.weights, design.offset), inside


def approach_boundary(risk: Risk, tol: float | None, max_iter: int | None) -> tuple[Solution, bool]:
    """The optimum, by a shrinking barrier, and whether it is on the edge."""
    design, loss, history = risk.design, risk.loss, History()
    assert isinstance(loss, Deviance)
    solution: Solution | None = None
    for pulled, inside in pulled_inside(design, loss, np.geomspace(1e-1, 1e-10, 10)):
        start = None if solution is None else solution.coef
        solution = newton(risk.on(pulled).under(inside), True, start, tol, max_iter)
        history.record(solution.coef, risk.evaluate(solution.coef).value)
    assert solution is not None
    means = lazily(loss.mean, design.products(solution.coef, design.offset))
    at_zero = loss.link == "identity" and means.min() < 1e-6 * design.mean_of(design.y)
    at_one = isinstance(loss.family, Binomial) and means.max() > 1 - 1e-6
    return solution._replace(value=history[-1], history=history), bool(at_zero or at_one)
