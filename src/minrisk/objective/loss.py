"""What a loss is. It sees targets and linear predictors, and knows nothing of X."""

from typing import Any

import numpy as np

from minrisk.data.design import Design

Array = np.ndarray


class Loss:
    """Subclass this and write `value` and `derivatives` in NumPy, row by row.

    Write `mean` too if predictions are not the linear predictor itself.
    """

    name = "loss"
    formula: Any = None  # A NamedTuple whose `terms` method compiles; see data/kernels.py.
    is_quadratic = False
    is_canonical = False  # Whether its curvature is the expected information, whatever the target.
    is_smooth = True  # False for a loss with a corner, whose slope there may be any subgradient.
    is_margin = False  # Whether it takes two classes as -1 and 1, and gives no probabilities.
    has_limited_range = False  # Whether some linear predictors give no valid mean.
    has_true_curvature = False  # Whether `terms` is known never to raise it to a floor.
    for_samples: "Loss | None" = None  # One with the same mean curvature, that a few rows measure better.
    n_outputs = 1
    held_out_factor = 1.0  # Turns `value` into the measure that people quote.

    def value(self, y: Array, eta: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define value(y, eta).")

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The first and second derivatives with respect to eta."""
        raise NotImplementedError(f"{type(self).__name__} must define derivatives(y, eta).")

    def mean(self, eta: Array) -> Array:
        return eta

    def check_target(self, y: Array) -> None:
        """Raise if the loss is not defined for these targets."""

    def check_fittable(self, y: Array) -> None:
        """Raise if not even an intercept has a finite estimate from these targets."""

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        """Value, slope, and a curvature that is not negative."""
        slope, curvature = self.derivatives(y, eta)
        return self.value(y, eta), slope, np.maximum(curvature, np.zeros(len(y)))

    def bend(self, curvature: Array, move: Array) -> Array:
        """How each row's slope changes when its linear predictor moves."""
        return curvature * move

    def information(self, y: Array, eta: Array) -> Array:
        """The curvature that standard errors use."""
        return self.terms(y, eta)[2]

    def start(self, design: Design) -> Any:
        """An intercept from which to start."""
        guesses = [0.0, design.mean_of(design.y)]
        values = design.sum_rows(
            lambda y, _, weights: weights * np.array([self.value(y, np.full(len(y), b)) for b in guesses]),
            None,
        )
        return guesses[int(np.nan_to_num(values, nan=np.inf).argmin())]

    def first_stride(self, gap: float) -> float:
        """How far to stretch Newton's first step from the intercept alone, which predicts this gap."""
        return 1.0

    @property
    def sides(self) -> Array | None:
        """Those of `open_sides`, which are the same for any rows."""
        found = self.open_sides(np.empty(0))
        return None if found is None else found[1]

    def open_sides(self, y: Array) -> tuple[Array, Array] | None:
        """Where the loss can fall without end, if anywhere: a group per row, and groups' sides per output.

        A side is 1 if the loss keeps falling as eta grows, -1 if as it shrinks, and otherwise 0.
        """
        return None
