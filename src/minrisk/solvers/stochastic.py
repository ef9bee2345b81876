"""Stochastic descent: steps on batches of rows, checked on all rows after each epoch."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from minrisk.objective.objective import Objective, Point
from minrisk.objective.risk import Risk
from minrisk.solvers.audit import Audit
from minrisk.solvers.batches import Batches
from minrisk.solvers.gradient import gradient_descent
from minrisk.solvers.history import History
from minrisk.solvers.metric import Whitened, make_metric
from minrisk.solvers.settings import Gradient, Stochastic, Subgradient
from minrisk.solvers.solution import Solution
from minrisk.solvers.subgradient import subgradient_descent

Array = np.ndarray
MOST_EPOCHS = 1000
_ROUND = 6  # Steps between one look at the noise and the next.
_LAST_CHECK = 0.7  # The share of the first epoch after which a check may as well wait for its end.
_MOST_PLAIN_ENTRIES = 2**16  # A larger batch outweighs Python's share of its step.


@dataclass
class StochasticDescent:
    """`history` gets the start, and then each check: the objective of the average, if there is one."""

    objective: Objective
    coef: Array
    options: Stochastic
    audit: Audit
    history: History
    rng: np.random.Generator

    def __post_init__(self) -> None:
        n_rows, options = self.objective.n_rows, self.options
        self.is_tuned = options.step is None
        self.size: float = min(options.batch_size or _first_batch(self.objective), n_rows)
        self.batches = Batches(n_rows, int(self.size), self.rng)
        self.metric = make_metric(self.objective, self.coef, self.is_tuned, self.history.watch is None)
        self.scale, self.n_steps, self.seen, self.usual_length = 1.0, 0, 0, 0.0
        self.needed, self.checked, self.renewed = inf, 0, 0  # In rows seen.
        self._restart(self.coef)

    def _restart(self, coef: Array) -> None:
        self.coef, self.average, self.averaged_rows, self.weight = coef, coef, 0, 0.0

    def solve(self, max_iter: int | None, is_warm: bool) -> Solution:
        """A warm start may need no step at all."""
        objective, audit, history, options = self.objective, self.audit, self.history, self.options
        best = objective.evaluate(self.coef) if is_warm else None
        start, first_value = self.coef, objective.value(self.coef) if best is None else best.value
        history.record(start, first_value)
        audit.begin(objective, first_value)
        converged = best is not None and objective.is_smooth and audit.passes(best, 0.0)
        while not converged and not history.is_over(max_iter or MOST_EPOCHS):
            if (
                options.batch_size is None
                and self.is_tuned
                and 3 * self.size > objective.n_rows
                and self.seen
            ):
                return self._finish_on_all_rows(best or objective.evaluate(start), max_iter)
            point = self._checked() if self._run_epoch() else None
            least = first_value if best is None else best.value
            ceiling = first_value + (0.0 if self.is_tuned else abs(first_value) + abs(first_value - least))
            if point is None or not point.value <= ceiling:
                self.scale /= 2
                self.size *= 1 if options.batch_size else 2
                self._restart(start if best is None else best.coef)
                history.record(self.coef, least)
                continue
            history.record(point.coef, point.value)
            best = point if point.value <= least else best
            # A loss with a corner has no gradient that fades, so its fall is the sign to look for.
            estimate = 0.0 if objective.is_smooth else 0.3 * abs(least - point.value)
            converged = best is point and audit.passes(point, estimate)
            if options.batch_size is not None:
                self.size = min(self.size * options.growth, objective.n_rows)
            elif self.batches.ends_epoch:
                # After one epoch, most of a smooth objective's gap is noise.
                has_stalled = least - point.value < 0.2 * audit.gap
                growth = 2 ** (
                    has_stalled + (objective.is_smooth and self.is_tuned and isinstance(objective, Risk))
                )
                self.size = min(growth * self.size, objective.n_rows)
        best = best or objective.evaluate(start)
        converged = converged or (not history.was_stopped and audit.passes(best, 0.0, True))
        return Solution(best.coef, best.value, audit.gap, converged, history, best.curvature)

    def _run_epoch(self) -> bool:
        """To its end, or until the average should be good enough. Returns whether all stayed finite."""
        grows, n_rows = self.options.batch_size is None, self.objective.n_rows
        while True:
            first, lengths, values, began = self.coef, 0.0, 0.0, self.n_steps
            is_settled = self.needed < inf or (not grows and self.n_steps >= 60)
            # A fixed batch's noise changes slowly, so once it is known it needs fewer looks.
            count = max(_ROUND, self.n_steps // 4 * (is_settled and not grows and self.is_tuned))
            while (left := began + count - self.n_steps) > 0:
                is_tried = self.is_tuned and left == count and not is_settled
                due = max(self.needed, self.checked)
                most = (
                    int(min(left, (due - self.seen) / self.size + 1)) if due < _LAST_CHECK * n_rows else left
                )
                length, value = (is_settled and self._plain_steps(most)) or self._step(is_tried)
                if not isfinite(length + value):
                    return False
                if self.batches.ends_epoch or due <= self.seen < _LAST_CHECK * n_rows:
                    self.checked = 2 * self.seen
                    return True
                lengths, values = lengths + length, values + value
            # A random walk goes as far as the root of its summed squared steps.
            is_noise = self.metric.squared_length(self.coef - first) <= lengths
            if self._is_white and (
                self.n_steps == _ROUND or (not is_noise and self.seen >= 3 * self.renewed)
            ):
                self.metric, self.renewed = make_metric(self.objective, self.coef, True, True), self.seen
            elif self._is_white and is_noise:
                # The average of m rows' steps is about noise * (1 / m - 1 / n) / 2 above the minimum.
                step = self._step_size(self.n_steps - count // 2 * (count > _ROUND))
                noise = lengths / count / step**2 * self.size * (1 - min(step, 1.0) / 2)
                self.needed = noise / (self.audit.target(values / count) + noise / n_rows or 1.0)
            if is_noise and grows and 24 * self.size <= n_rows:
                self.size *= 2

    def _step_size(self, n_steps: Any) -> Any:
        """A tuned one may be asked for many steps at once."""
        if not self.is_tuned:
            return self.scale * self.options.step_at(n_steps)
        is_fixed = self.options.batch_size is not None and self.options.growth == 1
        if is_fixed and self._is_white and self.objective.is_smooth:  # Near Newton's, steps may fade faster.
            return self.scale / (1 + n_steps / 20)
        return self.scale / (1 + is_fixed * n_steps / 30) ** 0.5

    def _plain_steps(self, most: int) -> tuple[float, float] | None:
        """As `_step`, summed over several that need no trial. None unless they are worth compiling."""
        risk, metric, run = self.objective, self.metric, self.batches.run
        if not (self.options.batch_size and isinstance(risk, Risk) and isinstance(metric, Whitened)):
            return None
        design, size = risk.design, int(self.size)
        if design.storage.is_small or design.storage.patches or risk.loss.formula is None:
            return None
        if size * risk.size > _MOST_PLAIN_ENTRIES or not len(
            starts := self.batches.ahead(size, max(most, 1))
        ):
            return None
        from minrisk.solvers.stochastic_kernel import take_plain_steps

        steps = self._step_size(self.n_steps + np.arange(len(starts)))
        coefs, lengths, values, self.usual_length = take_plain_steps(
            risk, self.coef, metric.inverse, starts, run, steps, self.usual_length
        )
        if not len(coefs):
            return None
        self.batches.skip(starts[: len(coefs)])
        n_rows = starts.shape[1] * run
        weights = self._weight_of(n_rows, n_rows * np.arange(1, len(coefs) + 1))
        self._move_on(coefs[-1], len(coefs), n_rows, weights.dot(coefs) / weights.sum(), weights.sum())
        return lengths, values

    def _step(self, is_tried: bool) -> tuple[float, float]:
        """Returns the step's squared length, and the batch's objective before it."""
        starts, run = self.batches.draw(int(self.size)), self.batches.run
        point = self.objective.evaluate_batch(self.coef, starts, run)
        step = full = self._step_size(self.n_steps)
        for _ in range(60):
            coef = self.metric.advance(self.coef, point.gradient, step, self.options.strategy)
            length = self.metric.squared_length(coef - self.coef)
            # Trying a step on its batch doubles its cost, so only the first of a round and long ones are.
            if not (is_tried or (self.is_tuned and not length <= 5 * self.usual_length)):
                break
            fall = point.value - self.objective.evaluate_batch(coef, starts, run).value
            # From a corner even the shortest step may lead up, so only a leap counts against it.
            needed = 0.3 * length / step if self.objective.is_smooth else -0.3 * abs(point.value)
            if fall >= needed - 1e-13 * abs(point.value):
                break
            step /= 2
        if is_tried:
            is_short = step == full and fall > 0.8 * length / step and self.n_steps < 60
            self.scale *= 2.0 if is_short else step / full
        self.usual_length += 0.2 * (length - self.usual_length)
        n_rows = len(starts) * run
        self._move_on(coef, 1, n_rows, coef, self._weight_of(n_rows, n_rows))
        return length, point.value

    def _weight_of(self, n_rows: int, further: Any) -> Any:
        """In the average, of the iterate after a batch that ends so many rows further on."""
        # Far from white, early iterates stay off for long, and so must be forgotten sooner.
        power = 0.5 if self.seen < self.objective.n_rows and self._is_white else 3.0
        return n_rows * (self.averaged_rows + further) ** power

    def _move_on(self, coef: Array, n_steps: int, n_rows: int, mean: Array, weight: float) -> None:
        """By steps of `n_rows` each, whose iterates have this mean and this weight in all."""
        self.coef, self.n_steps, self.weight = coef, self.n_steps + n_steps, self.weight + weight
        self.seen, self.averaged_rows = self.seen + n_steps * n_rows, self.averaged_rows + n_steps * n_rows
        self.average = self.average + weight / self.weight * (mean - self.average)

    @property
    def _is_white(self) -> bool:
        return isinstance(self.metric, Whitened)

    def _checked(self) -> Point:
        objective = self.objective
        point = objective.evaluate(objective.inside(self.average if self.options.average else self.coef))
        if objective.restraint is None or not self.options.average:
            return point
        # Averaging blurs zeros and bounds, and one exact step brings them back.
        sharp = objective.evaluate(self.metric.advance(point.coef, point.gradient, self.scale))
        return sharp if sharp.value <= point.value else point

    def _finish_on_all_rows(self, point: Point, max_iter: int | None) -> Solution:
        """A batch that has grown to the whole table makes this the gradient or the subgradient method."""
        strategy, rest = self.options.strategy, (self.audit, self.history, max_iter)
        metric = make_metric(self.objective, point.coef, True, self._is_white)
        if self.objective.is_smooth:
            return gradient_descent(self.objective, point, metric, Gradient(strategy=strategy), *rest)
        return subgradient_descent(self.objective, point, metric, Subgradient(strategy=strategy), *rest)


def _first_batch(objective: Objective) -> int:
    """Large enough that a step's fixed cost, which grows with the coefficients, is worth paying."""
    size = objective.n_rows / 256
    if isinstance(objective, Risk):
        size = max(size, min(objective.size, objective.n_rows / 64), min(objective.n_rows / 4, 512))
    return int(2 ** np.floor(np.log2(max(size, min(objective.n_rows / 8, 32), 1))))
