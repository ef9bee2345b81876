"""Fits along a sequence of one knob's values, and the choice among them."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Path:
    """Every array has one entry for each of `values`, in the order given.

    The losses are mean squared error, log loss, or otherwise mean deviance or loss.
    """

    values: np.ndarray
    train_loss: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    cv_loss: np.ndarray | None = None
    cv_se: np.ndarray | None = None

    def record_folds(self, fold_losses: np.ndarray, fold_weights: np.ndarray) -> None:
        """From each fold's mean held-out loss, folds by values, and its held-out weight."""
        shares = fold_weights / fold_weights.sum()
        self.cv_loss = shares @ fold_losses
        self.cv_se = np.sqrt(shares @ (fold_losses - self.cv_loss) ** 2 / max(len(shares) - 1, 1))

    def choose(self, rule: str) -> int:
        """The least held-out loss, or with "1se" the largest value within one standard error of it."""
        assert self.cv_loss is not None
        assert self.cv_se is not None
        losses = np.nan_to_num(self.cv_loss, nan=np.inf, posinf=np.inf)
        allowed = losses.min() + (np.nan_to_num(self.cv_se[losses.argmin()]) if rule == "1se" else 0.0)
        return int(np.where(losses <= allowed, self.values, -np.inf).argmax())
