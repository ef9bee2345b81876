"""Numerical derivatives of a user's function, and a check of the user's own against them.

Each comes from a polynomial through seven points on a line. Its step shrinks until the polynomial fits, or
grows while rounding is the larger error. `scipy.differentiate` only shrinks a step that its caller must
choose, stops at the first value that is not finite, and nests its differences for a Hessian.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from minrisk.errors import InputError

Array = np.ndarray

_NODES = np.sqrt([0.08, 0.38, 0.97])  # In no simple ratio, so that no period fits them all.
_FIRST_STEP, _STRIDE, _MOST_GROWTHS = 2.0**-7, 8.0, 10
_TOLERANCE = 1e-11
_SMOOTH = 1e-3  # A greater relative error suggests a kink, or a step that is far too long.
_MOST_CHECKED_ENTRIES, _CHECKED_DIRECTIONS = 20, 3


class Probe:
    """A user's function about the point x. It gets fresh arrays, and gives NaN outside its domain."""

    def __init__(self, f: Callable[..., Any], x: Any, is_scalar: bool = False) -> None:
        if not callable(f):
            raise InputError(f"f must be a function; got {type(f).__name__}.")
        point = as_point(x, "x")
        self.f, self.x, self.x_shape = f, point.ravel(), point.shape
        try:
            with np.errstate(all="ignore"):
                result = f(point.copy()[()])
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"The function fails at x = {point}: {error}") from error
        value = _real_array(result, "The function's value")
        if is_scalar and value.size != 1:
            raise InputError(f"f must return one number, not shape {value.shape}; `jacobian` takes arrays.")
        if not np.isfinite(value).all():
            raise InputError(f"The function is not finite at x = {point}: its value is {value}.")
        self.value, self.value_shape = value.ravel(), value.shape
        self.eps = float(np.finfo(np.float32 if np.asarray(result).dtype == np.float32 else float).eps)

    def __call__(self, points: Array) -> Array:
        """A row of values for each row of points."""
        values = np.full((len(points), self.value.size), np.nan)
        for row, point in zip(values, points.reshape(-1, *self.x_shape).copy()):
            try:
                value = np.asarray(self.f(point))
            except (ValueError, ArithmeticError):
                continue
            if value.size != row.size:
                raise InputError(f"The function's shape changes from {self.value_shape} to {value.shape}.")
            if value.dtype.kind != "c":  # Python's powers turn complex outside their domain.
                row[:] = value.ravel()
        return values

    def first_steps(self) -> Array:
        """Powers of two. Tiny entries get no tiny step, in which `exp(x) - 1` would seem constant."""
        return _FIRST_STEP * 2 ** np.round(np.log2(np.maximum(np.abs(self.x), 1)))


def as_point(values: Any, name: str) -> Array:
    point = _real_array(values, name)
    if not (point.size and np.isfinite(point).all()):
        raise InputError(f"{name} must hold one or more finite numbers; got {point}.")
    return point


def _real_array(values: Any, name: str) -> Array:
    try:
        if values is not None and not np.iscomplexobj(values):
            return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a real number or an array of them; got {values!r:.80}.")


class _Estimate(NamedTuple):
    """A derivative along a line, per unit of its direction. Each field has an entry for each output."""

    value: Array
    error: Array
    size: Array  # What the error is small or large beside. It counts higher terms, so it is rarely zero.
    misfit: Array  # In the function's own units.
    fit: Array  # 1 if no shorter step is needed.
    step: Array
    side: Array  # 0 for points on both sides of x.

    @property
    def relative_error(self) -> Array:
        # Equal values may be a flat stretch or a step lost in rounding: better than a kink, but no proof.
        return np.where(self.size == 0, 10 * _SMOOTH, self.error / self.size)

    @property
    def fits(self) -> Array:
        return self.fit == 1

    def agrees_with(self, other: "_Estimate") -> Array:
        return np.abs(self.value - other.value) <= 10 * (self.error + other.error)

    def updated(self, where: Array, other: "_Estimate") -> "_Estimate":
        return _Estimate(*np.where(where, other, self))


@lru_cache(maxsize=256)
def _weights(*nodes: float) -> tuple[Array, Array]:
    """From rises at the nodes to the terms t and t^2, and to their change without the last two nodes."""
    powers = np.vander(nodes, len(nodes) + 1, increasing=True)[:, 1:]
    weights = np.linalg.inv(powers)[:2]
    return weights, weights - np.pad(np.linalg.inv(powers[:-2, :-2])[:2], [(0, 0), (0, 2)])


def _estimate(probe: Probe, direction: Array, order: int, step: float) -> _Estimate:
    """From both sides of x if the function is defined there, or else from one."""
    moved, reach = direction != 0, np.abs(step * direction)
    grain = (np.spacing(np.abs(probe.x) + 2 * reach)[moved] / reach[moved]).max()

    def sample(nodes: Array) -> tuple[Array, Array]:
        nodes = np.round(nodes / grain) * grain  # So that adding them to x loses nothing.
        return nodes, probe(probe.x + np.outer(nodes * step, direction)) - probe.value

    nodes, rises = sample(np.outer(_NODES, [1, -1]).ravel())
    forward, backward = np.isfinite(rises[::2]).all(), np.isfinite(rises[1::2]).all()
    if side := int(forward) - int(backward):
        nodes, rises = sample(side * np.sort(np.append(_NODES, _NODES * 0.4)))
    if not np.isfinite(rises).all():
        return _Estimate(*np.outer([np.nan, np.inf, 1, np.inf, 0, step, 0], np.ones_like(probe.value)))

    weights, changes = _weights(*nodes)
    terms = weights @ rises
    # A slope needs the even part to fit too: only that shows a kink or a spike between the points.
    misfit = np.abs(changes[order - 1 :] @ rises).max(axis=0)
    rounding = probe.eps * np.abs(weights[order - 1]).sum() * np.abs(rises + probe.value).max(axis=0)
    size = np.abs(rises - (order - 1) * np.outer(nodes, terms[0])).max(axis=0)
    if order == 1 and not side:  # Across a kink, a polynomial overshoots the slopes on both sides.
        chords = np.sort(rises[:2] / nodes[:2, None], axis=0)
        terms[0] = np.where(misfit > _SMOOTH * size + rounding, terms[0].clip(*chords), terms[0])
    if order == 2:  # A straight line is to curvature what a constant is to slope.
        terms[1], size = (size > rounding) * np.array([terms[1], size])
    fits = misfit <= np.maximum(rounding, _TOLERANCE * size)
    # A quartic fits at any step, but at a long one its rounding drowns the term that is wanted.
    fits &= size <= 100 * (np.abs(probe.value) + np.abs(terms[order - 1 :]).sum(axis=0))
    scaled = np.array([terms[order - 1], misfit + rounding, size]) * (order / step) / step ** (order - 1)
    return _Estimate._make([*scaled, misfit, fits, np.full_like(size, step), np.full_like(size, side)])


def _along(probe: Probe, direction: Array, order: int, growths: int = _MOST_GROWTHS) -> _Estimate:
    """The first or second derivative of f(x + t * direction). The direction holds zeros and powers of two."""
    sizes, lengths = np.abs(probe.x[direction != 0]), np.abs(direction[direction != 0])
    shortest = (256 * np.spacing(np.where(sizes, sizes, 1e-6)) / lengths).max()
    below_any_scale = (_FIRST_STEP * np.where(sizes, np.minimum(sizes, 1), 1) / lengths).min()
    best = first = last = _estimate(probe, direction, order, step := 1.0)

    settled = first.fits
    while not settled.all() and (step := step / _STRIDE) >= shortest:
        new = _estimate(probe, direction, order, step)
        # A small misfit that a short step does not reduce is rounding inside the function.
        is_small = (new.misfit < 1e-5 * np.abs(probe.value)) & (step < below_any_scale)
        is_small |= (best.relative_error < 1e-7) & (step * lengths.max() < _FIRST_STEP)
        is_noise = ~settled & is_small & (new.misfit > last.misfit / 3) & np.isfinite(new.misfit)
        noise_at_best = np.where(is_noise, 10 * new.error * (step / best.step) ** order, 0)
        best, settled = best._replace(error=np.maximum(best.error, noise_at_best)), settled | is_noise
        # Long steps can pass over ripples, so a short one that fits overrules them.
        overrules = new.fits & (new.relative_error < _SMOOTH)
        is_better = np.where(new.agrees_with(best), new.error < best.error / 2, overrules)
        best = best.updated(~settled & (is_better | (new.relative_error < 1.01 * best.relative_error)), new)
        settled, last = settled | new.fits, new
    # A flat stretch that only shorter steps found may be rounding too.
    best = best._replace(error=np.where((best.size == 0) & np.isfinite(first.error), first.error, best.error))

    growing = (best.step == 1) | ((order == 2) & (first.relative_error < 1e-7))
    growing &= (best.size > 0) | ~best.size.any()
    for step in _STRIDE ** np.arange(1, growths + 1):
        # A curvature's misfit is one number, which noise can leave small by chance.
        growing &= best.relative_error > (_TOLERANCE if order == 1 else _TOLERANCE / 100)
        if not growing.any():
            break
        new = _estimate(probe, direction, order, step)
        is_exact = (order == 2) & (new.error + np.abs(new.value - best.value) / 1000 < 1e-9 * best.size)
        growing &= is_exact | ((new.error < best.error / 2) & new.agrees_with(best))
        best = best.updated(growing, new)
    return best


def _only(entries: Any, direction: Array) -> Array:
    part = np.zeros_like(direction)
    part[entries] = direction[entries]
    return part


def _entry(position: Any, shape: tuple[int, ...]) -> str:
    return str([int(i) for i in np.unravel_index(position, shape)] or "")


def _along_axes(probe: Probe, order: int) -> _Estimate:
    """Fields are outputs by entries of x, and count in first steps."""
    steps = probe.first_steps()
    axes = _Estimate(*np.stack([_along(probe, _only(j, steps), order) for j in range(len(steps))], axis=-1))
    if len(lost := np.flatnonzero(np.isnan(axes.value).any(axis=0))):
        raise InputError(f"The function is not finite on either side of x{_entry(lost[0], probe.x_shape)}.")
    return axes


def _slopes(probe: Probe) -> Array:
    return _along_axes(probe, 1).value / probe.first_steps()


@np.errstate(all="ignore")
def gradient(f: Callable[..., Any], x: Any) -> Any:
    """The gradient of f at x, in the shape of x. At a kink it lies between the slopes on the two sides."""
    probe = Probe(f, x, is_scalar=True)
    return _slopes(probe).reshape(probe.x_shape)[()]


@np.errstate(all="ignore")
def jacobian(f: Callable[..., Any], x: Any) -> Any:
    """The derivative of each entry of f(x) by each entry of x, in the shape `f(x).shape + x.shape`."""
    probe = Probe(f, x)
    return _slopes(probe).reshape(probe.value_shape + probe.x_shape)[()]


@np.errstate(all="ignore")
def hessian(f: Callable[..., Any], x: Any) -> Any:
    """The second derivatives of f at x, in the shape `x.shape + x.shape`."""
    probe = Probe(f, x, is_scalar=True)
    axes, first_steps = _Estimate(*np.array(_along_axes(probe, 2))[:, 0]), probe.first_steps()
    # Along a straight axis the step grew without limit, and says nothing of the function's scale.
    is_straight = axes.size == 0
    steps = first_steps * np.where(is_straight, np.minimum(axes.step, 1), axes.step)
    steps[axes.side < 0] *= -1
    result = np.diag(axes.value / first_steps / first_steps)
    bends = result.diagonal() * steps * steps
    for i, j in combinations(range(len(steps)), 2):
        growths = 2 if is_straight[i] or is_straight[j] else 0
        for signs in (1, -1):  # The edge of a domain may leave only the other diagonal.
            direction = _only(i, steps) + signs * _only(j, steps)
            (bend,) = _along(probe, direction, 2, growths).value
            if not np.isnan(bend):
                break
        result[i, j] = result[j, i] = (bend - bends[i] - bends[j]) / (2 * direction[i]) / direction[j]
    return result.reshape(probe.x_shape * 2)[()]


@np.errstate(all="ignore")
def check_derivative(name: str, claimed: Any, f: Callable[..., Any], x: Any) -> None:
    """Raise if `claimed`, which the user's function `name` returned, is clearly not the derivative of f."""
    probe, claimed = Probe(f, x), _real_array(claimed, f"The value of {name}")
    n_outputs, steps = probe.value.size, probe.first_steps()
    shape = probe.x_shape * (2 if name == "hess" else 1)
    if claimed.size != n_outputs * len(steps):
        raise InputError(f"{name} must return an array of shape {shape}; it returned shape {claimed.shape}.")
    matrix = claimed.reshape(n_outputs, -1)

    def compare(entries: Any, direction: Array) -> tuple[float, int, float]:
        """The worst difference as a multiple of what is allowed, its output, and the numerical value."""
        found = _along(probe, _only(entries, direction), 1)
        expected = matrix[:, entries] @ direction[entries]
        # A function can round to a constant where its true slope is tiny.
        allowed = 10 * found.error + 1e-4 * found.size / np.maximum(found.step, 1) + 1e-12 * (found.size == 0)
        excess = np.nan_to_num(np.abs(expected - found.value) / allowed, nan=np.inf)
        # A slope can be infinite at an edge, and a gradient jumps at a kink.
        is_rough = (found.relative_error > _SMOOTH) & ~found.fits
        excess[is_rough & ((found.side != 0) | ~np.isfinite(expected) | (name == "hess"))] = 0
        excess[np.isnan(found.value)] = 0
        return excess.max(), int(excess.argmax()), found.value[excess.argmax()]

    suspects = list(range(len(steps)))
    if len(steps) > _MOST_CHECKED_ENTRIES:
        rng = np.random.default_rng(0)
        suspects = list(rng.choice(len(steps), _CHECKED_DIRECTIONS, replace=False))
        for k in range(_CHECKED_DIRECTIONS):
            # The first direction stays inside a domain of positive numbers.
            direction = steps * rng.choice([1, 0.5, 0.25, -1, -0.5, -0.25][: 6 if k else 3], len(steps))
            entries = np.arange(len(steps))
            if compare(entries, direction)[0] > 1:
                while len(entries) > 1:
                    entries = max(np.array_split(entries, 2), key=lambda half: compare(half, direction)[0])
                suspects.append(entries[0])
    excess, output, numerical, j = max((*compare([j], steps), j) for j in suspects)
    if excess > 1:
        entry = _entry(output * len(steps) + j, shape)
        raise InputError(
            f"{name} disagrees with the numerical derivative: {name}(x){entry} "
            f"is {matrix[output, j]:.6g}, but differences give {numerical / steps[j]:.6g}."
        )
