"""Losses that are straight on both sides of a corner, which may be rounded."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import lazily, sampled
from minrisk.data.order_statistics import at_ranks
from minrisk.errors import InputError
from minrisk.objective import formulas
from minrisk.objective.loss import Array, Loss

# Newton's steps see this share of the curvature that would bound a straight part from above.
CURVATURE_FLOOR = 0.005


class Cornered(Loss):
    """The largest `a * r - width * a ** 2 / 2` over slopes a from `low` to `high`, where r = eta - y.

    A margin loss takes r times the sign of y.
    """

    low: float
    high: float
    width = 0.0
    reports_residual = False
    has_true_curvature = True  # But for a floor that is too faint to slow Newton's steps.
    centred_width = (
        0.0  # So much of the width lies evenly on both sides of r = 0, and leaves the rest as it was.
    )

    @property
    def is_smooth(self) -> bool:  # type: ignore[override]
        return self.width > 0

    @property
    def formula(self) -> formulas.Corner:
        span = self.high - self.low
        floor = CURVATURE_FLOOR * span if span < np.inf else 1e-10
        shift, lift = 0.0, 0.0
        if self.centred_width:
            shift = self.centred_width * (self.low + self.high) / 2
            lift = -self.centred_width * self.low * self.high / 2
        numbers = (
            self.low,
            self.high,
            self.width,
            1 / max(self.width, 1e-200),
            shift,
            lift,
            floor,
            self.is_margin,
        )
        return formulas.Corner(*map(float, (*numbers, self.reports_residual)))

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        return self.formula.terms(y, eta)

    def value(self, y: Array, eta: Array) -> Array:
        if self.width:
            return self.terms(y, eta)[0]
        residuals = (eta - y) * y if self.is_margin else eta - y
        return np.maximum(self.low * residuals, self.high * residuals)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return self.formula._replace(floor=0.0).terms(y, eta)[1:]

    def slope_range(self, y: Array) -> tuple[Array, Array]:
        """Each row's least and greatest slope with respect to eta."""
        if not self.is_margin and isinstance(y, np.ndarray):
            return np.full(len(y), self.low), np.full(len(y), self.high)
        flipped = (y < 0) & self.is_margin
        return np.where(flipped, -self.high, self.low), np.where(flipped, -self.low, self.high)

    def rounded(self, reach: float, for_samples: Loss | None = None) -> "Cornered":
        """With its corner rounded at least as far as residuals of `reach`, on both sides."""
        width = max(2 * reach / (self.high - self.low), self.width)
        return Rounded(self.low, self.high, width, self.is_margin, self.name, width - self.width, for_samples)

    def widened(self, width: float) -> "Cornered":
        return Rounded(self.low, self.high, width, self.is_margin, self.name)

    def reporting_residuals(self) -> "Cornered":
        return Rounded(self.low, self.high, self.width, self.is_margin, self.name, reports_residual=True)

    def start(self, design: Design) -> float:
        """For a sharp corner, this is the best intercept on its own."""
        if self.is_margin and self.width > 0:
            return design.mean_of(design.y)
        if self.is_margin and design.offset is None and abs(balance := design.mean_of(design.y)) > 1e-9:
            return float(np.sign(balance))  # The larger class sits on its margin.
        low = design.mean_of(self.slope_range(design.y)[0]) if self.is_margin else self.low
        level = -low / (self.high - self.low)
        targets = design.y if design.offset is None else design.y - design.offset
        return float(
            at_ranks(targets, design.weights, np.array([level * design.total_weight * (1 - 1e-13)]))[0]
        )

    def level_slopes(self, design: Design, coef: Array) -> Array:
        """Each row's slope, where those on the corner share what makes the mean zero."""
        residuals, (low, high) = design.products(coef, design.offset) - design.y, self.slope_range(design.y)
        is_on = np.abs(residuals) <= 1e-9 * typical_size(residuals)
        slopes, spans = np.where((residuals > 0) & ~is_on, high, low), (high - low) * is_on
        return slopes + spans * np.clip(-design.mean_of(slopes) / (design.mean_of(spans) or 1.0), 0, 1)


def may_be_sharp(loss: Loss) -> bool:
    """A narrow Huber loss is all but a corner too, and may hold too few rows for Newton's steps."""
    return not loss.is_smooth or (isinstance(loss, Cornered) and loss.high - loss.low < np.inf)


def spread_curvature(loss: Loss, design: Design, coef: Array) -> float:
    """A corner has no curvature of its own. What counts is how thickly residuals lie around it."""
    eta = design.products(coef, design.offset)
    # Most rows may sit all but on the corner, as a large class does at the start.
    spread = max(typical_size(eta - design.y), typical_size(eta - design.y, 0.95) / 10, loss.is_margin / 4)
    if isinstance(loss, Cornered):
        return 1 / (4 * spread / (loss.high - loss.low) + loss.width)
    return (
        design.mean_of(np.abs(lazily(lambda y, e: loss.terms(y, e)[1], design.y, eta))) / (2 * spread) or 1.0
    )


def typical_size(residuals: Array, level: float = 0.5) -> float:
    """A quantile of the sizes that neither outliers nor a majority of zeros decide."""
    residuals = sampled(residuals)
    (sizes := np.abs(residuals[:: len(residuals) // 4096 + 1])).sort()
    sizes = sizes[sizes.searchsorted(1e-12 * _quantile(sizes, 0.9), "right") :]
    return _quantile(sizes, level) if len(sizes) else float(np.abs(residuals).max()) or 1.0


def _quantile(ordered: Array, level: float) -> float:
    """NumPy's own takes longer to start than a small fit's step."""
    place, share = divmod(level * (len(ordered) - 1), 1)
    below, above = ordered.item(int(place)), ordered.item(int(place) + int(share > 0))
    return float(below + share * (above - below))


@dataclass(frozen=True)
class Rounded(Cornered):
    low: float
    high: float
    width: float
    is_margin: bool
    name: str
    centred_width: float = 0.0
    for_samples: Loss | None = None
    reports_residual: bool = False


@dataclass(frozen=True)
class Absolute(Cornered):
    name = "absolute error"
    low, high = -1.0, 1.0


@dataclass(frozen=True)
class Quantile(Cornered):
    """The pinball loss, whose minimum is the quantile `tau`: tau * r above the fit, (1 - tau) * |r| below."""

    tau: float = 0.5
    name = "quantile loss"

    def __post_init__(self) -> None:
        if not (isinstance(self.tau, Real) and 0 < self.tau < 1):
            raise InputError(f"tau must lie between 0 and 1, such as 0.9; got {self.tau!r}.")
        vars(self).update(low=-float(self.tau), high=1 - float(self.tau))


@dataclass(frozen=True)
class Huber(Cornered):
    """r ** 2 / 2 up to `delta`, which is in the target's units, and delta * (|r| - delta / 2) beyond."""

    delta: float
    name = "Huber loss"
    width = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.delta, Real) and 0 < self.delta < np.inf):
            raise InputError(f"delta must be a positive number; got {self.delta!r}.")
        vars(self).update(low=-float(self.delta), high=float(self.delta))


@dataclass(frozen=True)
class Hinge(Cornered):
    name = "hinge loss"
    low, high, is_margin = -1.0, 0.0, True


@dataclass(frozen=True)
class SquaredHinge(Cornered):
    name = "squared hinge loss"
    low, high, width, is_margin = -np.inf, 0.0, 0.5, True


@dataclass(frozen=True)
class SquaredMargin(Cornered):
    """Least squares on targets of -1 and 1."""

    name = "squared error"
    low, high, width, is_margin = -np.inf, np.inf, 1.0, True
    is_quadratic, held_out_factor = True, 2.0
    formula = formulas.Squared()  # type: ignore[assignment]

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return eta - y, np.ones(len(y))


@dataclass
class EachAgainstRest(Loss):
    """The sum of a margin loss over three or more classes. It takes every class's score, not contrasts."""

    binary: Cornered
    n_classes: int
    is_margin = True

    def __post_init__(self) -> None:
        self.n_outputs, self.name = self.n_classes - 1, self.binary.name
        self.held_out_factor, self.is_smooth = self.binary.held_out_factor, self.binary.is_smooth

    def value(self, y: Array, eta: Array) -> Array:
        return self.binary.value(np.where(y == np.arange(self.n_classes)[:, None], 1.0, -1.0), eta).sum(
            axis=0
        )


MARGIN_LOSSES = {"hinge": Hinge(), "squared_hinge": SquaredHinge(), "squared": SquaredMargin()}
