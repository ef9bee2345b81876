"""The loss of a generalised linear model: half the deviance of a family under a link."""

from dataclasses import dataclass
from functools import lru_cache
from math import isfinite
from typing import Any

import numpy as np

from minrisk.data.design import Design
from minrisk.errors import InputError, check_choice
from minrisk.objective.corners import Absolute, Cornered
from minrisk.objective.families import FAMILIES, Binomial, Family, Gaussian, NegativeBinomial, Tweedie
from minrisk.objective.formulas import Logistic, LogPoisson
from minrisk.objective.links import LINKS, to_natural
from minrisk.objective.loss import Array, Loss
from minrisk.objective.multinomial import Multinomial

TWO_CLASSES = Binomial(proportions=False)

# Where a loss is not convex, a row's curvature is kept above this share of its expected value.
_CURVATURE_FLOOR = 0.01


@dataclass
class Deviance(Loss):
    family: Family
    link: str

    def __post_init__(self) -> None:
        check_choice(f"The link of the {self.family.name} family", self.link, self.family.links)
        if self.link == self.family.links[0]:
            self.formula = self.family.formula(_CURVATURE_FLOOR)
        self.has_limited_range = self.formula is None and self.link not in ("probit", "cloglog")
        is_floored = getattr(self.formula, "power", 0) > 2
        self.has_true_curvature = not (self.has_limited_range or is_floored)
        self.is_canonical = isinstance(self.formula, Logistic | LogPoisson)
        self.is_quadratic = self.link == "identity" and self.family == Gaussian()
        self.name, self.held_out_factor = f"{self.family.name} deviance", 2.0
        if self.family == Gaussian():
            self.name = "squared error"
        elif self.family == TWO_CLASSES:
            self.name, self.held_out_factor = "log loss", 1.0

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Any]:
        if self.formula is not None:
            return self.formula.terms(y, eta)
        natural, first, second = to_natural(LINKS[self.link], self.family.links[0], eta)
        value, slope, curvature = self.family.formula(-1e100).terms(y, natural)
        floor = _CURVATURE_FLOOR * self._natural_information(natural)
        return value, slope * first, np.maximum(curvature * first**2 + slope * second, floor * first**2)

    def _natural_information(self, natural: Array) -> Any:
        """Curvature is linear in y, so its expected value is its value at the mean."""
        return self.family.formula(0.0).terms(LINKS[self.family.links[0]].mean(natural), natural)[2]

    def information(self, y: Array, eta: Array) -> Array:
        if self.formula is not None:
            return np.broadcast_to(self._natural_information(eta), eta.shape)
        natural, first, _ = to_natural(LINKS[self.link], self.family.links[0], eta)
        return self._natural_information(natural) * first**2

    def value(self, y: Array, eta: Array) -> Array:
        return self.terms(y, eta)[0]

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return self.terms(y, eta)[1:]

    def mean(self, eta: Array) -> Array:
        return LINKS[self.link].mean(eta)

    def check_target(self, y: Array) -> None:
        self.family.check_target(y)

    def check_fittable(self, y: Array) -> None:
        self.family.check_fittable(y)

    def start(self, design: Design) -> float:
        """Without an offset, this is the best intercept on its own."""
        intercept = float(LINKS[self.link].forward(design.mean_of(design.y)))
        if not isfinite(intercept):
            raise InputError(f"The target's mean is outside the range of the {self.link} link.")
        if design.offset is None:
            return intercept
        if self.link == "log":
            top = design.offset.max()
            return intercept - top - np.log(design.mean_of(np.exp(design.offset - top)))
        return intercept - (design.offset.min() if "inverse" in self.link else design.mean_of(design.offset))

    def first_stride(self, gap: float) -> float:
        """That step is least squares with R^2 = 2 gap. Over 1 - R^2 it is the discriminant."""
        is_symmetric = isinstance(self.family, Binomial) and self.link in ("logit", "probit")
        return 1 / max(1 - 2 * gap, 0.3) if is_symmetric else 1.0

    def is_in_range(self, eta: Array) -> Array:
        """Whether the family can have the mean that these scores give."""
        return ~np.isnan(to_natural(LINKS[self.link], self.family.links[0], eta)[0])

    def open_sides(self, y: Array) -> tuple[Array, Array] | None:
        if self.link == "identity":
            return None
        if self.family == Gaussian() and self.link == "inverse":  # Its mean passes through zero at infinity.
            return None
        groups = (y > 0).view(np.uint8)
        if self.link in ("logit", "probit", "cloglog"):
            return groups + (y >= 1), np.array([[-1, 0, 1]])
        return groups, np.array([[1 if "inverse" in self.link else -1, 0]])


@lru_cache(64)
def deviance(family: Family, link: str | None) -> Deviance:
    family = Gaussian() if family == Tweedie(0) else family
    return Deviance(family, family.links[0] if link is None else link)


def class_loss(n_classes: int, link: str | None) -> Loss:
    return deviance(TWO_CLASSES, link) if n_classes == 2 else Multinomial(n_classes)


def estimates_theta(loss: Loss) -> bool:
    return (
        isinstance(loss, Deviance) and isinstance(loss.family, NegativeBinomial) and loss.family.theta is None
    )


def regression_loss(loss: Any, link: Any) -> Loss:
    """What the `loss` and `link` options stand for."""
    check_choice("link", link, (None, *LINKS))
    loss = Absolute() if isinstance(loss, str) and loss == "absolute" else loss
    if isinstance(loss, Cornered):
        check_choice(f"The link of the {loss.name}", link, (None, "identity"))
        return loss
    if isinstance(loss, Loss):
        if link is not None:
            raise InputError("A Loss of your own takes no link: write it in terms of the linear predictor.")
        return loss
    if isinstance(loss, Family):
        return deviance(loss, link)
    if not isinstance(loss, str) or loss not in FAMILIES:
        names = ", ".join(map(repr, [*FAMILIES, "absolute"]))
        raise InputError(
            f"loss must be one of {names}, a Tweedie(power), a Quantile(tau), a Huber(delta) or an "
            f"instance of Loss; got {loss!r}."
        )
    return deviance(FAMILIES[loss], link)
