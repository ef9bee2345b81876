"""The distributions behind generalised linear models."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from minrisk.data.vectors import refuse_rows
from minrisk.errors import InputError
from minrisk.objective import formulas

Array = np.ndarray


class Family:
    """`links` lists the usable ones; the first is the default, and the scale that `formula` is on."""

    links: ClassVar[tuple[str, ...]] = ("log", "identity", "inverse", "inverse_squared")
    fixed_dispersion: ClassVar[bool] = False
    n_shape_parameters: ClassVar[int] = 1  # Beside the coefficients, for AIC.
    name: Any

    def formula(self, floor: float) -> Any:
        raise NotImplementedError

    def check_target(self, y: Array) -> None:
        if y.min() < 0:
            refuse_rows(y < 0, "is negative", f"The {self.name} family needs targets of 0 or more")

    def check_fittable(self, y: Array) -> None:
        if y.max() == 0:
            raise InputError(
                f"The target is 0 in every row, so the {self.name} family has no rate to estimate."
            )

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        """Each row's log-likelihood if its mean were y. The deviance measures the rest."""
        return np.full(len(y), np.nan)

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        raise InputError(f"The {self.name} family has intervals for the mean, but none for one observation.")


def _check_positive(family: Family, y: Array) -> None:
    if y.min() <= 0:
        refuse_rows(y <= 0, "is zero or negative", f"The {family.name} family needs positive targets")


@dataclass(frozen=True)
class Gaussian(Family):
    name = "Gaussian"
    links = ("identity", "log", "inverse", "inverse_squared", "logit", "probit", "cloglog")

    def formula(self, floor: float) -> Any:
        return formulas.Squared()

    def check_target(self, y: Array) -> None:
        pass

    def check_fittable(self, y: Array) -> None:
        pass

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        return np.broadcast_to(-np.log(2 * np.pi * dispersion / weights) / 2, y.shape)

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        return mean + special.ndtri(level) * np.sqrt(dispersion)


@dataclass(frozen=True)
class Binomial(Family):
    """Of proportions, whose weights are the numbers of trials, or of zeros and ones."""

    proportions: bool = True
    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    fixed_dispersion = True
    n_shape_parameters = 0

    def formula(self, floor: float) -> Any:
        return formulas.Logistic(self.proportions)

    def check_target(self, y: Array) -> None:
        refuse_rows((y < 0) | (y > 1), "is out of range", "The binomial family needs proportions from 0 to 1")

    def check_fittable(self, y: Array) -> None:
        if y.max() == 0 or y.min() == 1:
            raise InputError(f"The target is {y.max():g} in every row, so there is only one class.")

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        if not self.proportions:
            return np.zeros(len(y))
        hits, misses = weights * y, weights * (1 - y)
        ways = special.gammaln(weights + 1) - special.gammaln(hits + 1) - special.gammaln(misses + 1)
        return ways + special.xlogy(hits, y) + special.xlogy(misses, 1 - y)


@dataclass(frozen=True)
class Poisson(Family):
    name = "Poisson"
    fixed_dispersion = True
    n_shape_parameters = 0

    def formula(self, floor: float) -> Any:
        return formulas.LogPoisson()

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        return weights * (special.xlogy(y, y) - y - special.gammaln(y + 1))

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        from scipy import stats

        if dispersion <= 1:
            return stats.poisson.ppf(level, mean)
        return stats.nbinom.ppf(level, mean / (dispersion - 1), 1 / dispersion)  # Of the same variance.


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    check_target = _check_positive

    def formula(self, floor: float) -> Any:
        return formulas.LogGamma()

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        shape = weights / dispersion
        return shape * np.log(shape) - shape - special.gammaln(shape) - np.log(y)

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        return special.gammaincinv(1 / dispersion, level) * mean * dispersion


@dataclass(frozen=True)
class InverseGaussian(Family):
    name = "inverse Gaussian"
    check_target = _check_positive

    def formula(self, floor: float) -> Any:
        return formulas.LogTweedie(3.0, floor)

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        return -(np.log(2 * np.pi * dispersion / weights) + 3 * np.log(y)) / 2

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        from scipy import stats

        return stats.invgauss.ppf(level, mean * dispersion, scale=1 / dispersion)


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance proportional to mean ** power. Between 1 and 2 the target may be zero, as claim costs are."""

    power: float = 1.5

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not (self.power == 0 or 1 <= self.power < np.inf):
            raise InputError(f"The Tweedie power must be 0, or 1 or more; got {self.power!r}.")

    @property
    def name(self) -> str:
        return f"Tweedie({self.power:g})"

    def formula(self, floor: float) -> Any:
        limits = {1.0: formulas.LogPoisson(), 2.0: formulas.LogGamma()}
        return limits.get(self.power, formulas.LogTweedie(float(self.power), floor))

    def check_target(self, y: Array) -> None:
        (_check_positive if self.power >= 2 else Family.check_target)(self, y)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts with variance mean + mean ** 2 / theta. With `theta=None` it is estimated."""

    theta: float | None = None
    name = "negative binomial"
    fixed_dispersion = True

    def __post_init__(self) -> None:
        if self.theta is not None and not (isinstance(self.theta, Real) and 0 < self.theta < np.inf):
            raise InputError(f"theta must be a positive number or None; got {self.theta!r}.")

    def formula(self, floor: float) -> Any:
        return formulas.LogNegativeBinomial(float(self.theta or 1.0))

    def saturated(self, y: Array, weights: Any, dispersion: float) -> Array:
        assert self.theta is not None
        ways = -special.betaln(self.theta, y + 1) - np.log(self.theta + y)
        return weights * (
            ways - self.theta * np.log1p(y / self.theta) + special.xlogy(y, y / (y + self.theta))
        )

    def quantile(self, level: float, mean: Array, dispersion: float) -> Array:
        from scipy import stats

        assert self.theta is not None
        return stats.nbinom.ppf(level, self.theta, self.theta / (self.theta + mean))


FAMILIES = {
    "squared": Gaussian(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "inverse_gaussian": InverseGaussian(),
    "negative_binomial": NegativeBinomial(),
}
