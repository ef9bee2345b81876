"""Coordinate descent on a quadratic given by its Gram matrix, finished by Newton steps on the active terms.

The problem is q(w) + sum(lasso * |w| + ridge * w ** 2 / 2), where q has the Hessian `gram`. Kernels update
`coef` and `slope` in place, keeping `slope` the gradient of q at `coef`. Sweeps find which terms are active,
and a Newton step then lands on their exact optimum, however correlated they are.
"""

import numpy as np

from minrisk.runtime.compiler import callee, inlined, kernel, scratch
from minrisk.solvers import active_factor
from minrisk.solvers.active_factor import ActiveFactor

Array = np.ndarray
_MOST_SWEEPS = 10_000


@inlined
def coordinate_step(
    coef: float, slope: float, curvature: float, lasso: float, ridge: float, lower: float, upper: float
) -> tuple[float, float]:
    """The best value of one coefficient, and how much the objective falls on the way there."""
    pull = curvature * coef - slope
    if not curvature + ridge > 0:
        return coef, 0.0
    free = (pull - lasso if pull > lasso else pull + lasso if pull < -lasso else 0.0) / (curvature + ridge)
    best = lower if free < lower else upper if free > upper else free
    step = best - coef
    # Written as parts that cannot be negative, since the plain difference cancels for small steps.
    subgradient = lasso if best > 0 or (best == 0 and free > 0) else -lasso if best < 0 or free < 0 else pull
    pressure = 0.0 if best == free else pull - subgradient - (curvature + ridge) * best
    kink = abs(coef) * (lasso - (subgradient if coef > 0 else -subgradient))
    return best, step * (0.5 * (curvature + ridge) * step + pressure) + kink


@callee
def _move(gram: Array, term: int, step: float, slope: Array) -> None:
    row = gram[term]
    for m in range(len(slope)):
        slope[m] += step * row[m]


@callee
def _sweep(
    gram: Array,
    order: Array,
    lasso: Array,
    ridge: Array,
    limits: Array,
    negligible: float,
    coef: Array,
    slope: Array,
) -> tuple[float, int]:
    """Returns the objective's fall and the number of terms moved."""
    fall, moved = 0.0, 0
    for j in order:
        best, gain = coordinate_step(
            coef[j], slope[j], gram[j, j], lasso[j], ridge[j], limits[0, j], limits[1, j]
        )
        if gain > negligible or (best == 0 and coef[j] != 0):
            _move(gram, j, best - coef[j], slope)
            coef[j], fall, moved = best, fall + gain, moved + 1
    return fall, moved


@inlined
def _is_active(gram: Array, lasso: Array, limits: Array, coef: Array, j: int) -> bool:
    return gram[j, j] > 0 and (coef[j] != 0 or lasso[j] == 0) and limits[0, j] < coef[j] < limits[1, j]


@callee
def _newton_cost(
    factor: ActiveFactor, gram: Array, lasso: Array, ridge: Array, limits: Array, coef: Array
) -> float:
    """In multiplications. Clears a factor that was made for another ridge."""
    for i in range(factor.length[0]):
        if factor.ridges[i] != ridge[factor.members[i]]:
            active_factor.clear(factor)
            break
    active = kept = 0
    for j in range(len(coef)):
        if _is_active(gram, lasso, limits, coef, j):
            active, kept = active + 1, kept + (factor.place[j] >= 0)
    return (active**3 - kept**3) / 6 + (factor.length[0] - kept + 1) * active**2


@callee
def _newton(
    factor: ActiveFactor, gram: Array, lasso: Array, ridge: Array, limits: Array, coef: Array, slope: Array
) -> None:
    """Minimise over the active terms with their signs fixed, dropping each that reaches zero or a bound."""
    size, members = len(coef), factor.members
    before, pull, buffer = scratch(size, 0.0), scratch(size, 0.0), scratch(size, 0.0)
    for i in range(factor.length[0] - 1, -1, -1):
        if not _is_active(gram, lasso, limits, coef, members[i]):
            active_factor.remove(factor, i)
    for j in range(size):
        before[j] = coef[j]
        pull[j] = -slope[j] - ridge[j] * coef[j] - (lasso[j] if coef[j] > 0 else -lasso[j])
        if factor.place[j] < 0 and _is_active(gram, lasso, limits, coef, j):
            active_factor.append(factor, gram, j, ridge[j], buffer)
    remaining = 1.0  # A partial step shrinks every member's pull by the same factor.
    while factor.length[0] > 0:
        direction, length, blocking, stop = buffer[: factor.length[0]], 1.0, -1, 0.0
        for i in range(len(direction)):
            direction[i] = remaining * pull[members[i]]
        active_factor.solve(factor, direction)
        if not abs(direction.sum()) < 1e150:
            break
        for i in range(len(direction)):
            j = members[i]
            end = limits[1, j] if direction[i] > 0 else limits[0, j]
            if lasso[j] > 0 and direction[i] * before[j] < 0 and end * before[j] < 0:
                end = 0.0
            if abs(end - coef[j]) < length * abs(direction[i]):
                length, blocking, stop = abs((end - coef[j]) / direction[i]), i, end
        for i in range(len(direction)):
            coef[members[i]] += length * direction[i]
        if blocking < 0:
            break
        coef[members[blocking]], remaining = stop, remaining * (1 - length)
        active_factor.remove(factor, blocking)
    for j in range(size):
        if coef[j] != before[j]:
            _move(gram, j, coef[j] - before[j], slope)


@callee
def shuffle(order: Array, state: Array) -> None:
    """With a generator of its own, so that threads share nothing. An empty state keeps the order."""
    for i in range(len(order) - 1 if len(state) else 0, 0, -1):
        state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp(state[0] >> np.uint64(33)) % (i + 1)
        order[i], order[other] = order[other], order[i]


@kernel
def descend(
    gram: Array,
    factor: ActiveFactor,
    lasso: Array,
    ridge: Array,
    limits: Array,
    tolerance: float,
    sweeps: int,
    random_state: Array,
    coef: Array,
    slope: Array,
) -> bool:
    """Minimise to within `tolerance`, or unless `sweeps` is 0 make that many.

    Only the first len(coef) rows and columns of `gram` count. `limits` are the lower and the upper bounds.
    """
    size = len(coef)
    order, negligible = np.arange(size), 1e-4 * tolerance / (size + 1)
    budget, last_fall, settling = 20.0 * size * (size + 1) / 2, np.inf, 0
    for _ in range(sweeps or _MOST_SWEEPS):
        # A Newton step waits until the sweeps that it would spare have cost as much as it does.
        cost = _newton_cost(factor, gram, lasso, ridge, limits, coef)
        is_polished = cost <= budget and sweeps == 0
        if is_polished:
            _newton(factor, gram, lasso, ridge, limits, coef, slope)
        shuffle(order, random_state)
        fall, moved = _sweep(gram, order, lasso, ridge, limits, negligible, coef, slope)
        budget += (moved + 1) * size
        rate = min(fall / last_fall, 0.9999)
        settling = settling + 1 if fall <= 0.1 * (1 - rate) * tolerance else 0
        if moved == 0 or (is_polished and fall <= 1e-3 * tolerance) or settling >= 5:
            return True
        last_fall = fall
    return False


@kernel
def quadratic_fall(
    lasso: Array, ridge: Array, before: Array, after: Array, first_slope: Array, last_slope: Array
) -> float:
    """Along a straight line a quadratic changes by the step times its mean slope."""
    fall = 0.0
    for j in range(len(after)):
        if after[j] != before[j]:
            fall += _fall(lasso[j], ridge[j], before[j], after[j], 0.5 * (first_slope[j] + last_slope[j]))
    return fall


@inlined
def _fall(lasso: float, ridge: float, before: float, after: float, mean_slope: float) -> float:
    sign = 1.0 if after > 0 else -1.0 if after < 0 else 0.0
    rate = mean_slope + 0.5 * ridge * (before + after) + lasso * sign
    return lasso * (abs(before) - sign * before) - (after - before) * rate


@kernel
def descend_along(
    gram: Array,
    factor: ActiveFactor,
    lasso: Array,
    ridge: Array,
    limits: Array,
    alphas: Array,
    tolerance: float,
    random_state: Array,
    slope: Array,
    out: Array,
) -> bool:
    """From `out[0]`, a solution in `out` for each multiple of the penalties, each the start of the next."""
    size, converged = len(slope), True
    coef, lasso_now, ridge_now = scratch(size, 0.0), scratch(size, 0.0), scratch(size, 0.0)
    for j in range(size):
        coef[j] = out[0, j]
    for k in range(len(alphas)):
        for j in range(size):
            lasso_now[j], ridge_now[j] = alphas[k] * lasso[j], alphas[k] * ridge[j]
        converged &= descend(
            gram, factor, lasso_now, ridge_now, limits, tolerance, np.intp(0), random_state, coef, slope
        )
        for j in range(size):
            out[k, j] = coef[j]
    return converged
