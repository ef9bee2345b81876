"""The loss of predicted means and probabilities, whichever model they came from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minrisk.assess.anatomy import inside, is_own, last_step
from minrisk.decisions.curves import floored_logs
from minrisk.models.fitted_linear import logistic_pairs
from minrisk.models.linear_fit import held_out_measure, measure_name
from minrisk.objective.deviance import Deviance, deviance, estimates_theta, regression_loss
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.links import LINKS
from minrisk.objective.loss import Loss

Array = np.ndarray


def answer_of_scores(loss: Any, classifies: bool, scale: str = "squared") -> Callable[[Array], Array] | None:
    """From a linear model's scores to its means, or to its two classes' probabilities, logs or votes.

    The outputs are a new first axis. None for least squares, whose scores are its means.
    """
    if not classifies:
        return None if loss.is_quadratic else lambda eta: loss.mean(eta)[None]
    if scale == "zero_one":
        return lambda eta: 1.0 * np.array([eta <= 0, eta > 0])

    def probabilities(eta: Array) -> Array:
        proba = logistic_pairs(eta.ravel()).T.reshape(2, *eta.shape)
        return floored_logs(proba) if scale == "log_loss" else proba

    return probabilities


class Measure(NamedTuple):
    """A regression loss. Deviances at different theta do not compare, so an estimated one changes it."""

    loss: Loss
    theta_was_estimated: bool = False

    @classmethod
    def named(cls, loss: Any) -> "Measure":
        loss = regression_loss(loss, None)
        return cls(loss, estimates_theta(loss))

    @classmethod
    def of(cls, fitted: Sequence[Any]) -> "Measure":
        """The loss that these fits of one model minimised, if that is known. Otherwise squared error."""
        models = [inside(last_step(inside(model))) for model in fitted]
        if hasattr(models[0], "estimators_") and is_own(models[0]):
            return cls.of([member for model in models for member in model.estimators_])
        loss = getattr(models[0], "loss", "squared") if is_own(models[0]) else "squared"
        if isinstance(loss, Loss) and not is_own(loss) and type(loss).mean is not Loss.mean:
            loss = "squared"  # A user's own link cannot be inverted.
        measure = cls.named(loss)
        if not measure.theta_was_estimated:
            return measure
        theta = float(np.median([model.theta_ for model in models]))
        return cls(deviance(NegativeBinomial(theta), None), True)

    @property
    def name(self) -> str:
        return measure_name(self.loss, self.theta_was_estimated)

    def is_like(self, other: "Measure") -> bool:
        if self.theta_was_estimated or other.theta_was_estimated:
            return self.theta_was_estimated == other.theta_was_estimated
        return self.loss == other.loss or (not is_own(self.loss) and type(self.loss) is type(other.loss))

    @np.errstate(all="ignore")
    def row_losses(self, y: Array, means: Array) -> Array:
        """A mean that the family cannot have costs infinity."""
        loss, eta = self.loss, means
        loss.check_target(y)
        if isinstance(loss, Deviance) and not loss.is_quadratic:
            means = np.where(means == 0, 1e-300, means)  # The ends of the range lie at infinity on the link.
            eta = LINKS[loss.link].forward(np.where(means == 1, 1 - 2**-53, means))
        return held_out_measure(loss, self.theta_was_estimated, y, eta)
