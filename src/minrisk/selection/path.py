"""Fits along a sequence of one knob's values, and the choice among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MOST_DENSE_TERMS = 10_000  # With more, a path that has mostly zeros keeps its coefficients sparse.


@dataclass(repr=False)
class Path:
    """Every array has one entry for each of `values`, in the order given.

    The losses are mean squared error, log loss, or otherwise mean deviance or loss, as `loss_name` says.
    coefs: values by terms, or values by classes by terms; sparse for a lasso on very many terms.
    scales: the terms' standard deviations, which make coefficients comparable in a plot.
    chosen: the position of the value that was chosen.

    A path of subsets also has:
    subsets: the columns of each size, by name or position.
    lower_bounds: from an exact search, what no subset's training loss is below. `optimal` says it finished.
    criterion: the values of `criterion_name`, AIC or BIC, if that chose the size.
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
    subsets: list[list[Any]] | None = None
    lower_bounds: np.ndarray | None = None
    optimal: bool | None = None
    criterion: np.ndarray | None = None
    criterion_name: str | None = None

    @property
    def gaps(self) -> np.ndarray | None:
        """The share by which another subset of each size could lower the training loss: 0 where proved."""
        if self.lower_bounds is None:
            return None
        room = self.train_loss - self.lower_bounds
        return np.divide(room, np.abs(self.train_loss), out=np.zeros(len(room)), where=room > 0)

    def plot(self) -> Any:
        """A Matplotlib figure of the losses along the path, and of the coefficients or the subsets."""
        from minrisk.plots.paths import plot_path
        from minrisk.plots.subsets import plot_subsets

        names = ["values", "train_loss", "loss_name", "cv_loss", "cv_se", "chosen"]
        draw: Any
        if self.subsets is None:
            draw, names = plot_path, [*names, "knob", "coefs", "terms", "scales"]
        else:
            draw, names = plot_subsets, [*names, "subsets", "lower_bounds", "criterion", "criterion_name"]
        return draw(**{name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        choice = "" if self.chosen is None else f"; chose {self.values[self.chosen]:.4g}"
        span = f"from {self.values[0]:.4g} to {self.values[-1]:.4g}"
        return f"<Path of {len(self.values)} values of {self.knob}, {span}{choice}>"


class FoldResult(NamedTuple):
    """Mean held-out losses, one for each value. The weight is 0 for a fold that could not be fitted."""

    losses: np.ndarray
    weight: float
    converged: bool = True


class Choice(NamedTuple):
    cv_loss: np.ndarray
    cv_se: np.ndarray
    chosen: int


def choose(fold_losses: np.ndarray, fold_weights: np.ndarray, rule: str, simplicity: np.ndarray) -> Choice:
    """From each fold's mean held-out losses, folds by values, and its held-out weight.

    "min" takes the least loss, and "1se" the simplest model within one standard error of that.
    """
    shares = fold_weights / fold_weights.sum()
    mean = (shares[:, None] * fold_losses).sum(axis=0)  # BLAS would round equal columns differently.
    se = np.sqrt(shares @ (fold_losses - mean) ** 2 / max(len(shares) - 1, 1))
    return Choice(mean, se, simplest_within(mean, se, rule, simplicity))


def simplest_within(mean: np.ndarray, se: np.ndarray, rule: str, simplicity: np.ndarray) -> int:
    losses = np.where(np.isnan(mean), np.inf, mean)
    allowed = losses.min() + (np.nan_to_num(se[losses.argmin()]) if rule == "1se" else 0.0)
    return int(np.where(losses <= allowed, simplicity, -np.inf).argmax())
