"""Linear and generalised linear models, as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.learning import learn
from minrisk.data.table import as_table
from minrisk.errors import InputError, check_choice
from minrisk.models.fitted_linear import Classification, Regression
from minrisk.models.linear_base import LinearModel
from minrisk.models.rows import Rows
from minrisk.objective.corners import MARGIN_LOSSES, EachAgainstRest
from minrisk.objective.deviance import TWO_CLASSES, class_loss, regression_loss
from minrisk.objective.loss import Loss


@dataclass(eq=False, repr=False)
class LinearRegressor(Regression, LinearModel):
    """Least squares and generalised linear models, with standard errors.

    Minimises the weighted mean of half the deviance, plus any penalty:
    `alpha * (r * |w|_1 + (1 - r) / 2 * |w|^2)`, where r is 0 for ridge, 1 for the lasso, or `l1_ratio`.

    loss: "squared", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
        "absolute", a `Tweedie`, a `NegativeBinomial`, a `Quantile`, a `Huber`, or your own `Loss`.
    link: "identity", "logit", "probit", "cloglog", "log", "inverse" or "inverse_squared".
    penalty: None, "ridge", "lasso" or "elastic_net".
    alpha: its strength, values to cross-validate by `cv` and `cv_rule`, or "cv" for a grid of them.
        "reml" takes the ridge of greatest marginal likelihood, which needs no folds.
    penalty_weights: a factor for each column, as a list or by name. 0 leaves a column free.
    constraint: a `Bounds`, a `Simplex` or a `Ball`, on the slopes in your units.
    solver: "auto", "newton", "quasi_newton", "gradient", "coordinate", "stochastic", "subgradient", "dual",
        or an object with options, such as `Stochastic(batch_size=64)`.
    early_stopping: True, or the share of rows to hold out, to return the step that does best on them.
    patience: how many steps early stopping waits for a better one.
    formula: a right-hand side such as "age + sex * dose + bs(weight, df=5) + s(height)". `s` is a spline
        whose smoothness is chosen from the data, and "s(.)" gives every number one.
    columns: a `Columns`, for categories, base levels, exposure and gaps.
    standardize: whether the penalty sees numbers divided by their standard deviation.
    tol: the objective's relative distance from its minimum. None is the solver's own.
    standard_errors: "auto", "model", "quasi", "hc0", "hc1", "cluster", or None to skip the work.
    """

    loss: Any = "squared"

    def _loss_for(self, rows: Rows) -> Loss:
        loss = regression_loss(self.loss, self.link)
        rows.check_targets(loss.check_target)
        return loss


@dataclass(eq=False, repr=False)
class LinearClassifier(Classification, LinearModel):
    """Logistic regression and other linear classifiers for two or more classes.

    Takes the options of `LinearRegressor`. The loss is "log_loss", for which two classes may use the "probit"
    or "cloglog" link, or one without probabilities: "hinge", "squared_hinge" or "squared". Of two classes the
    later in sorted order is the positive one.
    """

    loss: Any = "log_loss"

    def _loss_for(self, rows: Rows) -> Loss:
        check_choice("loss", self.loss, ("log_loss", *MARGIN_LOSSES))
        assert rows.classes is not None
        if self.loss != "log_loss":
            check_choice(f"The link of the loss {self.loss!r}", self.link, (None, "identity"))
            loss = MARGIN_LOSSES[self.loss]
            return loss if len(rows.classes) == 2 else EachAgainstRest(loss, len(rows.classes))
        check_choice("link", self.link, (None, *TWO_CLASSES.links))
        if len(rows.classes) > 2 and self.constraint is not None:
            raise InputError(
                "With three or more classes the log loss sees only differences between their slopes, so no "
                "solver takes a constraint on them. Use loss='hinge', 'squared_hinge' or 'squared'."
            )
        if len(rows.classes) > 2 and self.link not in (None, "logit"):
            raise InputError(f"The {self.link} link is for two classes; y has {len(rows.classes):,}.")
        return class_loss(len(rows.classes), self.link)


@np.errstate(all="ignore")
def count_terms(model: LinearModel, X: Any) -> int:
    """How many coefficients the model would have on this table without a penalty, for one output."""
    schema, storage, *_ = learn(as_table(X), model.columns, model.formula, None)
    n_smoothed = 0 if schema.formula is None else np.count_nonzero(schema.formula.roughness())
    return (
        storage.n_terms
        - int(n_smoothed)
        - len(schema.base_terms(model.fit_intercept))
        - (not model.fit_intercept)
    )
