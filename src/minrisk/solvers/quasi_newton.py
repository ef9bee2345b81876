"""L-BFGS steps, within any bounds, for the loop of Newton's method."""

import numpy as np

from minrisk.objective.objective import Objective, Point
from minrisk.solvers.audit import Audit
from minrisk.solvers.metric import Metric
from minrisk.solvers.secants import Secants
from minrisk.solvers.steps import Stepper

Array = np.ndarray
MOST_STEPS = 10_000


class QuasiNewtonSteps(Stepper):
    def __init__(self, objective: Objective, metric: Metric, memory: int, audit: Audit) -> None:
        self.objective, self.metric, self.audit, self.secants = objective, metric, audit, Secants(memory)
        self.scale, self.patience, self.has_passed = 0.0, 200, False

    def propose(self, point: Point, target_gap: float) -> tuple[Array, float]:
        metric, secants, gradient = self.metric, self.secants, point.gradient
        bounds = self.objective.restraint
        free = None if bounds is None else bounds.may_descend(point.coef, gradient)

        def scaled(vector: Array) -> Array:
            return metric.solve(vector) if free is None else metric.solve(vector * free) * free

        if secants.learn(point):
            _, changed, curvature = secants.latest
            self.scale = curvature / (float(changed.dot(scaled(changed))) or curvature / self.scale)
        elif self.scale:  # No curvature, or a negative one: what was learnt only holds the steps back.
            self.scale *= 2
            secants.forget()
        else:
            self.scale = min(1.0, 1 / (np.sqrt(gradient.dot(scaled(gradient))) or 1.0))
        known, pull = (
            (secants, gradient) if free is None or free.all() else (secants.on(free), gradient * free)
        )
        step = known.solve(pull, lambda vector: self.scale * scaled(vector))
        if bounds is not None:
            step = self._within_bounds(point, step)
        estimate = 0.5 * float(step.dot(gradient))
        if self.has_passed:  # The loop's floor can be the lower one, and each audit costs a Hessian.
            return step, estimate
        self.has_passed = self.audit.passes(point, estimate)
        return step, self.audit.gap

    def _within_bounds(self, point: Point, step: Array) -> Array:
        """Clipping can turn a step uphill, but never a plain gradient step."""
        while True:
            clipped = point.coef - self.objective.inside(point.coef - step)
            if not clipped.dot(point.gradient) < 0.1 * step.dot(point.gradient):
                break
            plain = point.coef - self.metric.advance(point.coef, point.gradient, self.scale)
            if not plain.dot(point.gradient) < 0.1 * step.dot(point.gradient):
                return plain
            step = step / 2
        return (
            clipped
            if clipped.any()
            else point.coef - self.metric.advance(point.coef, point.gradient, self.scale)
        )
