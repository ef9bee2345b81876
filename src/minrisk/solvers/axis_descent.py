"""Coordinate descent on a user's function: a safeguarded Newton step along each axis in turn."""

import numpy as np

from minrisk.objective.function import Function
from minrisk.solvers.audit import Audit
from minrisk.solvers.newton import search_line
from minrisk.solvers.settings import Settings
from minrisk.solvers.solution import Solution
from minrisk.solvers.steps import Modelled

_MOST_SWEEPS = 5000


def axis_descent(function: Function, start: np.ndarray, settings: Settings, audit: Audit) -> Solution:
    """A step of the history is one sweep, and its points show each move."""
    history, rng = settings.history(), np.random.default_rng(settings.random_state)
    point = function.evaluate(start)
    history.record(start, point.value)
    audit.begin(function, point.value)
    is_random = settings.coordinate is not None and settings.coordinate.order == "random"
    while True:
        coef = point.coef
        for k, j in enumerate(rng.permutation(function.size) if is_random else range(function.size)):
            if k:
                history.track(coef)
            line = function.along(coef, j)
            here = line.evaluate(coef[[j]])
            step, gap = Modelled(line).propose(here, 0.0)
            if gap > 0 and (there := search_line(line, here, step, function.unit(history[0]))) is not None:
                coef = np.r_[coef[:j], there.coef, coef[j + 1 :]]
        before, point = point, function.evaluate(coef)
        history.record(coef, point.value)
        is_last = history.is_over(settings.max_iter or _MOST_SWEEPS) or np.array_equal(coef, before.coef)
        if (converged := audit.passes(point, before.value - point.value, is_last)) or is_last:
            return Solution(coef, point.value, audit.gap, converged, history, None)
