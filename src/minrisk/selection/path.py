"""Fits along a sequence of one knob's values, and the choice among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(repr=False)
class Path:
    """Every array has one entry for each of `values`, in the order given.

    The losses are mean squared error, log loss, or otherwise mean deviance or loss, as `loss_name` says.
    coefs: values by terms, or values by classes by terms; sparse for a lasso on very many terms.
    scales: the terms' standard deviations, which make coefficients comparable in a plot.
    chosen: the position of the value that cross-validation chose.
    """

    values: np.ndarray
    train_loss: np.ndarray
    knob: str
    loss_name: str
    coefs: Any = None
    intercepts: np.ndarray | None = None
    terms: list[str] | None = None
    scales: np.ndarray | None = None
    cv_loss: np.ndarray | None = None
    cv_se: np.ndarray | None = None
    chosen: int | None = None

    def plot(self) -> Any:
        """A Matplotlib figure of the coefficients and the losses along the path."""
        from minrisk.plots.paths import plot_path

        return plot_path(**{name: value for name, value in vars(self).items() if name != "intercepts"})

    def __repr__(self) -> str:
        choice = "" if self.chosen is None else f"; chose {self.values[self.chosen]:.4g}"
        span = f"from {self.values[0]:.4g} to {self.values[-1]:.4g}"
        return f"<Path of {len(self.values)} values of {self.knob}, {span}{choice}>"


class Choice(NamedTuple):
    cv_loss: np.ndarray
    cv_se: np.ndarray
    chosen: int


def choose(fold_losses: np.ndarray, fold_weights: np.ndarray, rule: str, simplicity: np.ndarray) -> Choice:
    """From each fold's mean held-out losses, folds by values, and its held-out weight.

    "min" takes the least loss, and "1se" the simplest model within one standard error of that.
    """
    shares = fold_weights / fold_weights.sum()
    mean = shares @ fold_losses
    se = np.sqrt(shares @ (fold_losses - mean) ** 2 / max(len(shares) - 1, 1))
    losses = np.where(np.isnan(mean), np.inf, mean)
    allowed = losses.min() + (np.nan_to_num(se[losses.argmin()]) if rule == "1se" else 0.0)
    return Choice(mean, se, int(np.where(losses <= allowed, simplicity, -np.inf).argmax()))
