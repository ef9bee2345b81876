"""Linear and generalised linear models, as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin

from minrisk.data.learning import learn
from minrisk.data.table import as_table
from minrisk.data.vectors import as_numbers, as_vector, encode_labels
from minrisk.errors import InputError, check_choice
from minrisk.models.linear_base import LinearModel
from minrisk.models.rows import Rows
from minrisk.objective.deviance import TWO_CLASSES, class_loss, regression_loss
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.links import LINKS
from minrisk.objective.loss import Loss

_EVEN_ODDS = {link: float(LINKS[link].forward(0.5)) for link in TWO_CLASSES.links}
_BOTH_SIGNS = np.array([-1.0, 1.0])


def _logistic_pairs(eta: np.ndarray) -> np.ndarray:
    """Both classes' probabilities, each accurate in its own tail."""
    if len(eta) < 200:  # One call, but its exp is not vectorised.
        return expit(eta[:, None] * _BOTH_SIGNS)
    odds = np.exp(np.minimum(eta, 700.0, out=eta), out=eta)
    pairs = np.empty((2, len(eta)))
    np.reciprocal(np.add(odds, 1.0, out=pairs[0]), out=pairs[0])
    np.multiply(odds, pairs[0], out=pairs[1])
    return np.minimum(pairs, 1.0, out=pairs).T


@dataclass(eq=False, repr=False)
class LinearRegressor(RegressorMixin, LinearModel):
    """Least squares and generalised linear models, with standard errors.

    Minimises the weighted mean of half the deviance, plus any penalty:
    `alpha * (r * |w|_1 + (1 - r) / 2 * |w|^2)`, where r is 0 for ridge, 1 for the lasso, or `l1_ratio`.

    loss: "squared", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
        a `Tweedie`, a `NegativeBinomial`, or your own `Loss`.
    link: "identity", "logit", "probit", "cloglog", "log", "inverse" or "inverse_squared".
    penalty: None, "ridge", "lasso" or "elastic_net".
    alpha: its strength, values to cross-validate by `cv` and `cv_rule`, or "cv" for a grid of them.
    penalty_weights: a factor for each column, as a list or by name. 0 leaves a column free.
    solver: "auto", "newton", "coordinate", or `Coordinate(order="random")`.
    formula: a right-hand side such as "age + sex * dose + bs(weight, df=5)".
    columns: a `Columns`, for categories, base levels, exposure and gaps.
    standardize: whether the penalty sees numbers divided by their standard deviation.
    tol: the objective's relative distance from its minimum. None goes on until the coefficients settle.
    standard_errors: "auto", "model", "quasi", "hc0", "hc1", "cluster", or None to skip the work.
    """

    loss: Any = "squared"
    _classifies = False

    def _loss_for(self, rows: Rows) -> Loss:
        loss = regression_loss(self.loss, self.link)
        loss.check_target(rows.y)
        loss.check_fittable(rows.y)
        return loss

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The mean of the target."""
        return self.fitted_.means_of(self.fitted_.scores(X, offset))

    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> np.ndarray:
        """Each row's `loss_name_`."""
        eta = self.fitted_.scores(X, offset)
        target = as_numbers(y, "y", len(eta))
        self.fitted_.loss.check_target(target)
        return self.fitted_.row_losses(target, eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss != "squared" and not isinstance(self.loss, Loss)
        return tags

    @property
    def theta_(self) -> float | None:
        family = getattr(self.fitted_.loss, "family", None)
        if not isinstance(family, NegativeBinomial):
            raise AttributeError("Only the negative binomial has theta_.")
        return family.theta


@dataclass(eq=False, repr=False)
class LinearClassifier(ClassifierMixin, LinearModel):
    """Logistic regression for two or more classes, with standard errors.

    Takes the options of `LinearRegressor`. The loss is "log_loss". Two classes may use the "probit" or
    "cloglog" link, and the later in sorted order is the positive one.
    """

    loss: Any = "log_loss"
    _classifies = True

    def _loss_for(self, rows: Rows) -> Loss:
        check_choice("loss", self.loss, ("log_loss",))
        check_choice("link", self.link, (None, *TWO_CLASSES.links))
        assert rows.classes is not None
        if len(rows.classes) > 2 and self.link not in (None, "logit"):
            raise InputError(f"The {self.link} link is for two classes; y has {len(rows.classes):,}.")
        return class_loss(len(rows.classes), self.link)

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The linear predictor of the positive class, or with more classes one score for each."""
        fit = self.fitted_
        return fit.scores(X, offset) if fit.coef.ndim == 1 else fit.over_classes.scores(X, offset).T

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `classes_`."""
        fit = self.fitted_
        eta = fit.scores(X, offset)
        if eta.ndim == 2:
            proba = fit.loss.mean(eta).T
        elif fit.loss.link == "logit":
            proba = _logistic_pairs(eta)
        else:
            positive = np.clip(fit.means_of(eta), 0.0, 1.0)
            proba = np.column_stack([1 - positive, positive])
        # Separated rows have scores so far out that certainty would come from rounding alone.
        return np.clip(proba, 1e-300, 1 - 2**-53) if fit.has_prior else proba

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest class. `DecisionRule` takes costs into account."""
        eta = self.decision_function(X, offset)
        if eta.ndim == 2:
            return self.classes_[eta.argmax(axis=1)]
        return self.classes_.take(eta > _EVEN_ODDS[self.fitted_.loss.link])

    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> np.ndarray:
        """Each row's log loss. A class that training did not have counts as having probability 1e-15."""
        eta = self.fitted_.scores(X, offset)
        labels, codes = encode_labels(as_vector(y, "y", eta.shape[-1]), "y")
        number_of = {label: k for k, label in enumerate(self.classes_.tolist())}
        target = np.array([number_of.get(label, -1) for label in labels.tolist()])[codes]
        return self.fitted_.row_losses(target, eta)


@np.errstate(all="ignore")
def count_terms(model: LinearModel, X: Any) -> int:
    """How many coefficients the model would have on this table without a penalty, for one output."""
    schema, storage, *_ = learn(as_table(X), model.columns, model.formula, None)
    return storage.n_terms - len(schema.base_terms(model.fit_intercept)) - (not model.fit_intercept)
