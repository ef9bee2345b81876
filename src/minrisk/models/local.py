"""Local regression and classification, as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from minrisk.data.vectors import as_numbers, as_vector
from minrisk.errors import InputError, check_choice
from minrisk.models import by_partition
from minrisk.models.fitted_linear import class_losses
from minrisk.models.local_base import LocalModel
from minrisk.models.local_space import USE_ADDITIVE
from minrisk.models.rows import Rows
from minrisk.models.scoring_mixins import ScoredByAccuracy, ScoredByR2
from minrisk.objective.corners import Cornered
from minrisk.objective.deviance import class_loss, regression_loss
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import over_all_classes

Array = np.ndarray
MOST_CLASSES = 20


@dataclass(eq=False, repr=False)
class LocalRegressor(ScoredByR2, LocalModel):
    """Loess, and local GLMs: at each point, a polynomial fitted to the nearest rows, with tricube weights.

    loss, link: any smooth loss of `LinearRegressor`.
    span: the share of the rows in a neighbourhood, several to cross-validate, or "cv" for 0.1 to 0.9.
    degree: of the polynomial; 0, 1 or 2.
    robust_iterations: refits that weigh rows down by their residuals, under the squared loss.
    standardize: whether several predictors are divided by their trimmed standard deviations.
    tol: the error allowed in a prediction, in standard deviations of the target. 0 is exact.
    cv: by default leave-one-out where one fit gives it exactly, and otherwise five folds.
    """

    loss: Any = "squared"
    _: KW_ONLY
    robust_iterations: int = 0

    def _loss(self, rows: Rows) -> Loss:
        if isinstance(loss := regression_loss(self.loss, self.link), Cornered) or not loss.is_smooth:
            raise InputError(
                f"A local fit needs a smooth loss, which the {loss.name} is not. To resist outliers, use the "
                "squared loss with robust_iterations=3."
            )
        return loss

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def predict(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """The mean of the target and, if asked, its standard error."""
        points, eta = self._scores(X, offset)
        means = self.fitted_.loss.mean(eta)
        return (
            (means, self._evidence(lambda evidence: evidence.mean_errors(points, eta)))
            if return_std
            else means
        )

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> Array:
        """Each row's `loss_name_`."""
        eta = self._scores(X, offset)[1]
        self.fitted_.loss.check_target(target := as_numbers(y, "y", len(eta)))
        return self.fitted_.row_losses(target, eta)

    @property
    def residual_scale_(self) -> float:
        """The root of the dispersion: under the squared loss, the noise's standard deviation."""
        return self._evidence(lambda evidence: evidence.dispersion**0.5)

    @property
    def theta_(self) -> float | None:
        if not isinstance(family := getattr(self.fitted_.loss, "family", None), NegativeBinomial):
            raise AttributeError("Only the negative binomial has theta_.")
        return family.theta

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss != "squared" and not isinstance(self.loss, Loss)
        return tags


@dataclass(eq=False, repr=False)
class LocalClassifier(ScoredByAccuracy, LocalModel):
    """Local logistic regression, for two or more classes. The options are `LocalRegressor`'s.

    tol: the error allowed in a probability, in standard deviations of the rarest class's indicator.
    """

    span: Any = "cv"
    _: KW_ONLY
    degree: int = 1
    loss: str = "log_loss"

    def _loss(self, rows: Rows) -> Loss:
        assert rows.classes is not None
        if len(rows.classes) > MOST_CLASSES:
            raise InputError(
                f"A local fit takes up to {MOST_CLASSES} classes, not {len(rows.classes):,}. Merge "
                f"some, or use {USE_ADDITIVE}."
            )
        check_choice("The loss of a local classifier", self.loss, ("log_loss",))
        links = (None, "logit", "probit", "cloglog") if len(rows.classes) == 2 else (None, "logit")
        check_choice(f"The link for {len(rows.classes)} classes", self.link, links)
        return class_loss(len(rows.classes), self.link)

    @by_partition.giving(by_partition.class_scores)
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The positive class's score, or with more classes one score for each."""
        eta = self._scores(X, offset)[1]
        return eta if eta.ndim == 1 else over_all_classes(eta).T

    @by_partition.giving(by_partition.per_class)
    @np.errstate(all="ignore")
    def predict_proba(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """Rows by `classes_` and, if asked, their standard errors."""
        (points, eta), loss = self._scores(X, offset), self.fitted_.loss
        proba = loss.mean(eta).T
        if eta.ndim == 1:  # Each class is accurate in its own tail, if the link is symmetric.
            proba = np.column_stack([1 - proba if loss.link == "cloglog" else loss.mean(-eta), proba])
        proba = proba.clip(1e-300, 1 - 2**-53)
        if not return_std:
            return proba
        errors = self._evidence(lambda evidence: evidence.mean_errors(points, eta))
        return proba, errors if eta.ndim == 2 else np.column_stack([errors, errors])

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return np.log(self.predict_proba(X, offset))

    @by_partition.giving(by_partition.labels)
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class. `DecisionRule` takes costs into account."""
        likeliest = self.predict_proba(X, offset).argmax(axis=1)
        return self.classes_[likeliest]

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> Array:
        """Each row's log loss."""
        eta = self._scores(X, offset)[1]
        return class_losses(self.fitted_.loss, self.classes_, as_vector(y, "y", eta.shape[-1]), eta)
