"""What a user can tell the solvers, and which solver can do what."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from minrisk.errors import InputError, check_choice, listed
from minrisk.objective.constraints import Constraint, check_constraint
from minrisk.solvers.history import History, Watch

MOST_GRAM_TERMS = 3000  # That a path keeps a Gram matrix of.


def _check_least(name: str, value: Any, least: float, kind: type = Real) -> None:
    if value is not None and not (isinstance(value, kind) and least <= value < np.inf):  # type: ignore[operator]
        what = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} must be {what} of {least:g} or more; got {value!r}.")


class Solver:
    """It says whether it copes with a corner in the loss, the lasso, and a Simplex or a Ball."""

    name: ClassVar[str]
    takes_corners: ClassVar[bool] = False
    takes_lasso: ClassVar[bool] = True
    takes_any_constraint: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class Auto(Solver):
    name, takes_corners = "auto", True


@dataclass(frozen=True, kw_only=True)
class Newton(Solver):
    """Newton's method, with a step that is halved until the objective falls."""

    name, takes_lasso = "newton", False


@dataclass(frozen=True, kw_only=True)
class QuasiNewton(Solver):
    """L-BFGS, which learns curvature from the last `memory` steps."""

    memory: int = 20
    name, takes_lasso, takes_any_constraint = "quasi_newton", False, False

    def __post_init__(self) -> None:
        _check_least("memory", self.memory or 0, 1, Integral)


@dataclass(frozen=True, kw_only=True)
class Coordinate(Solver):
    """Coordinate descent that visits terms in "cyclic" or "random" order.

    sweeps: how many make one step of a model's fit. None solves each quadratic model of the loss.
    """

    order: str = "cyclic"
    sweeps: int | None = None
    name, takes_any_constraint = "coordinate", False

    def __post_init__(self) -> None:
        check_choice("order", self.order, ("cyclic", "random"))
        _check_least("sweeps", self.sweeps, 1, Integral)


@dataclass(frozen=True, kw_only=True)
class FirstOrder(Solver):
    step: float | Callable[[int], float] | None = None
    decay: float = 0.0
    strategy: str = "project"

    def __post_init__(self) -> None:
        if self.step is not None and not callable(self.step):
            self.step_at(0)
        _check_least("decay", -1 if self.decay is None else self.decay, 0)
        if self.decay and self.step is None:
            raise InputError("decay shrinks a step that you give. Without one, the solver adapts its own.")
        check_choice("strategy", self.strategy, ("project", "shorten"))

    def step_at(self, n_steps: int) -> float:
        step = self.step(n_steps) if callable(self.step) else self.step
        if not (isinstance(step, Real) and 0 < step < np.inf):
            raise InputError(f"step must be a positive number, or a function that gives one; got {step!r}.")
        return float(step) / (1 + self.decay * n_steps)


@dataclass(frozen=True, kw_only=True)
class Gradient(FirstOrder):
    """Gradient descent.

    step: a number, or a function of the steps taken so far, over 1 + `decay` times those steps. None guesses
        each from the last, and halves it until the objective falls.
    halving: whether a step that you give is halved too.
    accelerate: whether to add Nesterov's momentum.
    gradient_tol: stop when the gradient's norm is this small, instead of by `tol`.
    strategy: for a step that would break the constraint, "project" it or "shorten" it.
    """

    halving: bool = False
    accelerate: bool = False
    gradient_tol: float | None = None
    name = "gradient"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_least("gradient_tol", self.gradient_tol, 0)


@dataclass(frozen=True, kw_only=True)
class Stochastic(FirstOrder):
    """Descent on the mean gradient of batches, which take each row once in an epoch.

    step, decay, strategy: as for `Gradient`. A step of None is found by trial, and decays in a fixed batch.
    batch_size: None starts small, and doubles whenever noise outweighs progress or an epoch is not enough.
    growth: what a batch size that you give is multiplied by after each epoch.
    average: whether to return an average of the iterates, weighted towards the later ones.
    """

    batch_size: int | None = None
    growth: float = 1.0
    average: bool = True
    name, takes_corners = "stochastic", True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_least("batch_size", self.batch_size, 1, Integral)
        _check_least("growth", self.growth or 0, 1)


@dataclass(frozen=True, kw_only=True)
class Subgradient(FirstOrder):
    """The subgradient method, which returns the best point that it met.

    step, decay, strategy: as for `Gradient`. A step of None is halved whenever progress stalls.
    """

    name, takes_corners = "subgradient", True


@dataclass(frozen=True, kw_only=True)
class Dual(Solver):
    """Coordinate ascent on the dual, a row at a time: for a quantile, Huber or margin loss with ridge."""

    name, takes_corners, takes_lasso = "dual", True, False


SOLVERS: dict[str, Solver] = {
    kind.name: kind()
    for kind in (Auto, Newton, QuasiNewton, Gradient, Coordinate, Stochastic, Subgradient, Dual)
}


def as_solver(solver: Any) -> Solver:
    if isinstance(solver, Solver):
        return solver
    check_choice("solver", solver, SOLVERS)
    return SOLVERS[solver]


def check_suits(
    solver: Solver,
    corner: str | None,
    lasso: str | None,
    constraint: Constraint | None,
    has_dual: bool = False,
) -> None:
    """`corner` and `lasso` name a loss and a penalty that are not smooth, if there are any.

    `has_dual` says whether the loss and the penalty are of the kind that the dual solver takes.
    """
    check_constraint(constraint)

    def obstacle(candidate: Solver) -> str | None:
        if isinstance(candidate, Dual) and (lasso or constraint or not has_dual):
            return "anything but a quantile, Huber or margin loss, with ridge and no constraint"
        if corner and not candidate.takes_corners:
            return f"the {corner}, which has a corner"
        if lasso and not candidate.takes_lasso:
            return f"the {lasso}"
        if constraint is not None and not (constraint.is_separable or candidate.takes_any_constraint):
            return f"a {type(constraint).__name__}"
        return None

    if cause := obstacle(solver):
        able = listed(name for name, candidate in SOLVERS.items() if not obstacle(candidate))
        raise InputError(f"The solver {solver.name!r} cannot handle {cause}. These can: {able}.")


def check_limits(tol: Any, max_iter: Any) -> None:
    if tol is not None and not (isinstance(tol, float | Real) and 0 <= float(tol) < 1):
        raise InputError(f"tol must be None, or at least 0 and below 1; got {tol!r}.")
    if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) > 0):
        raise InputError(f"max_iter must be None or a positive whole number; got {max_iter!r}.")


def check_seed(random_state: Any) -> None:
    if not (isinstance(random_state, int) and random_state >= 0):
        try:
            np.random.default_rng(random_state)
        except (TypeError, ValueError):
            raise InputError(
                f"random_state must be a whole number from 0, a generator or None; got {random_state!r}."
            ) from None


class Settings(NamedTuple):
    tol: float | None = None
    max_iter: int | None = None
    solver: Solver = Auto()
    random_state: Any = 0
    watch: Watch | None = None
    needs_slopes: bool = False  # Whether each row's must solve the dual, as support vectors do.

    @property
    def coordinate(self) -> Coordinate | None:
        return self.solver if isinstance(self.solver, Coordinate) else None

    @property
    def is_first_order(self) -> bool:
        return isinstance(self.solver, FirstOrder | QuasiNewton)

    def history(self) -> History:
        return History(watch=self.watch)

    def for_partitions(self) -> "Settings":
        """Methods that walk single rows or columns give way to Newton's, which finds the same minimum."""
        return self._replace(solver=Auto()) if isinstance(self.solver, Coordinate | Dual) else self

    def path_tol(self, n_entries: int) -> float:
        """Coordinate descent's tolerance. By default it is tighter on small tables, where steps are cheap."""
        return float(np.clip(4e-22 * n_entries**2, 1e-16, 1e-8)) if self.tol is None else self.tol

    def random_stream(self) -> np.ndarray:
        """The state of the generator that shuffles terms, or an empty one for cyclic order."""
        if self.coordinate is None or self.coordinate.order == "cyclic":
            return np.empty(0, dtype=np.uint64)
        return np.random.default_rng(self.random_state).integers(2**63, size=1, dtype=np.uint64)
