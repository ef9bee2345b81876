"""The constraints that a user can put on slopes, or on a function's variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from minrisk.errors import InputError, listed
from minrisk.objective.restraint import Restraint

Array = np.ndarray
Spread = Callable[[Any, float, str], Array]


class Constraint:
    is_separable = False

    def restrain(self, covered: Array, spread: Spread, name: Callable[[int], str]) -> Restraint:
        """On the coefficients that are marked. `spread(value, default, what)` gives a number for each."""
        raise NotImplementedError

    def on_array(self, shape: tuple[int, ...]) -> Restraint:
        def spread(given: Any, default: float, what: str) -> Array:
            try:
                return np.broadcast_to(as_limits(given, default, what), shape).ravel()
            except ValueError:
                raise InputError(
                    f"{what} must be a number, or fit x's shape {shape}; got {given!r}."
                ) from None

        return self.restrain(np.ones(shape, dtype=bool).ravel(), spread, lambda j: f"x[{j}]")

    def contains(self, x: Any) -> bool:
        """To within rounding."""
        x = np.asarray(x, dtype=np.float64)
        return bool(np.allclose(self.project(x), x, rtol=1e-9, atol=1e-12 * np.abs(x).max()))

    def project(self, x: Any) -> Array:
        """The nearest point inside."""
        x = np.asarray(x, dtype=np.float64)
        return self.on_array(x.shape).project(x.ravel()).reshape(x.shape)


def as_limits(given: Any, default: float, what: str) -> Array:
    """Numbers, with `default` for None."""
    try:
        values = np.array(given, dtype=object)
        values = np.where(values == None, default, values).astype(np.float64)  # noqa: E711  By element.
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if np.isnan(values).any():
        raise InputError(f"{what} must hold numbers or None; got {given!r}.")
    return values


def _check_size(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{name} must be a positive number; got {value!r}.")


def _limited(covered: Array, shape: str, limit: float) -> Restraint:
    return replace(
        Restraint.none(len(covered)), shape=shape, limit=float(limit), members=covered.nonzero()[0]
    )


@dataclass(frozen=True)
class Bounds(Constraint):
    """Each end is None, a number, one for each column or variable, or for a model a mapping by name."""

    lower: Any = None
    upper: Any = None
    is_separable = True

    def restrain(self, covered: Array, spread: Spread, name: Callable[[int], str]) -> Restraint:
        lower = np.where(covered, spread(self.lower, -np.inf, "The lower bound"), -np.inf)
        upper = np.where(covered, spread(self.upper, np.inf, "The upper bound"), np.inf)
        if len(empty := np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))):
            raise InputError(
                f"No value lies between the lower and upper bounds of {listed(empty, name=name)}."
            )
        return Restraint(np.zeros(len(covered)), lower, upper)


@dataclass(frozen=True)
class Simplex(Constraint):
    """No slope is negative, and they sum to `total`."""

    total: float = 1.0

    def __post_init__(self) -> None:
        _check_size("total", self.total)

    def restrain(self, covered: Array, spread: Spread, name: Callable[[int], str]) -> Restraint:
        if not covered.any():
            raise InputError("A Simplex needs at least one column that varies.")
        return replace(_limited(covered, "simplex", self.total), lower=np.where(covered, 0.0, -np.inf))


@dataclass(frozen=True)
class Ball(Constraint):
    """The slopes' norm, 1, 2 or infinity, is at most `radius`."""

    radius: float = 1.0
    norm: float = 2

    def __post_init__(self) -> None:
        _check_size("radius", self.radius)
        if not (isinstance(self.norm, Real) and self.norm in (1, 2, np.inf)):
            raise InputError(f"norm must be 1, 2 or numpy.inf; got {self.norm!r}.")

    @property
    def is_separable(self) -> bool:  # type: ignore[override]
        return self.norm == np.inf

    def restrain(self, covered: Array, spread: Spread, name: Callable[[int], str]) -> Restraint:
        if self.is_separable:
            return Bounds(-self.radius, self.radius).restrain(covered, spread, name)
        if not covered.any():
            return Restraint.none(len(covered))
        return _limited(covered, "diamond" if self.norm == 1 else "sphere", self.radius)


def check_constraint(constraint: Any) -> None:
    if constraint is not None and not isinstance(constraint, Constraint):
        raise InputError(f"constraint must be None, a Bounds, a Simplex or a Ball; got {constraint!r}.")
