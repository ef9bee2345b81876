"""Links between a mean and its linear predictor.

Each family is written once, on its natural scale: the identity, the log or the logit of the mean.
Another link is a change of variable to that scale, with its first two derivatives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Array = np.ndarray
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Link(NamedTuple):
    """With m the mean, `slope` is m' and `bend` is m'' / m'.

    `tails` gives log m, log(1 - m) and log m' without forming m, which rounds to 0 or 1 early.
    """

    forward: Callable[[Any], Any]
    mean: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    bend: Callable[[Array], Any]
    tails: Callable[[Array], tuple[Array, Array, Array]] | None = None


def _probit_tails(eta: Array) -> tuple[Array, Array, Array]:
    below, is_negative = -np.abs(eta), eta < 0
    tail = special.ndtr(below)
    # log_ndtr is the slower, and is needed only where the tail underflows.
    rarer, likelier = np.log(tail) if np.all(below > -35) else special.log_ndtr(below), np.log1p(-tail)
    return (
        np.where(is_negative, rarer, likelier),
        np.where(is_negative, likelier, rarer),
        -0.5 * eta * eta - _LOG_ROOT_TWO_PI,
    )


def _hazard(eta: Array) -> Array:
    return np.exp(np.minimum(eta, 15.0))  # The mean has rounded to 1 long before.


def _cloglog_tails(eta: Array) -> tuple[Array, Array, Array]:
    hazard = _hazard(eta)
    return np.where(eta < -40, eta, np.log(-np.expm1(-hazard))), -hazard, np.minimum(eta, 15.0) - hazard


LINKS = {
    "identity": Link(lambda mean: mean, lambda eta: eta, np.ones_like, np.zeros_like),
    "logit": Link(
        special.logit,
        special.expit,
        lambda eta: special.expit(eta) * special.expit(-eta),
        lambda eta: -np.tanh(eta / 2),
    ),
    "probit": Link(
        special.ndtri,
        special.ndtr,
        lambda eta: np.exp(-eta * eta / 2 - _LOG_ROOT_TWO_PI),
        np.negative,
        _probit_tails,
    ),
    "cloglog": Link(
        lambda mean: np.log(-np.log1p(-mean)),
        lambda eta: -np.expm1(-_hazard(eta)),
        lambda eta: np.exp(_cloglog_tails(eta)[2]),
        lambda eta: 1 - _hazard(eta),
        _cloglog_tails,
    ),
    "log": Link(np.log, np.exp, np.exp, np.ones_like),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2, lambda eta: -2 / eta),
    "inverse_squared": Link(
        lambda mean: 1 / np.square(mean),
        lambda eta: eta**-0.5,
        lambda eta: -0.5 * eta**-1.5,
        lambda eta: -1.5 / eta,
    ),
}


def to_natural(link: Link, natural: str, eta: Array) -> tuple[Array, Array, Array]:
    """The natural parameter and its derivatives in eta. NaN where the mean is out of range."""
    bend = link.bend(eta)
    if natural == "identity":
        slope = link.slope(eta)
        return link.mean(eta), slope, slope * bend
    if natural == "log":
        mean = link.mean(eta)
        rate = link.slope(eta) / mean
        return np.log(mean), rate, rate * (bend - rate)
    if link.tails is None:
        log_p, log_q, log_slope = np.log(link.mean(eta)), np.log1p(-link.mean(eta)), np.log(link.slope(eta))
    else:
        log_p, log_q, log_slope = link.tails(eta)
    up, down = np.exp(log_slope - log_p), np.exp(log_slope - log_q)
    return log_p - log_q, up + down, up * (bend - up) + down * (bend + down)
