"""What any estimator offers once it holds a `LinearFit`, however it chose the coefficients."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from minrisk.data.schema import Schema
from minrisk.data.vectors import as_numbers, as_vector
from minrisk.inference.summary import Summary
from minrisk.models import by_partition
from minrisk.models.effects import effects
from minrisk.models.estimation import Status
from minrisk.models.linear_fit import LinearFit, held_out_measure, measure_name
from minrisk.models.linear_intervals import intervals
from minrisk.models.linear_summary import summarise
from minrisk.models.rows import class_numbers
from minrisk.models.scoring_mixins import ScoredByAccuracy, ScoredByR2
from minrisk.models.smooth_terms import effective_freedom
from minrisk.models.table_reader import TableReader
from minrisk.objective.deviance import TWO_CLASSES
from minrisk.objective.families import NegativeBinomial
from minrisk.objective.links import LINKS
from minrisk.objective.loss import Loss
from minrisk.plots.effects import Effect, plot_effects
from minrisk.selection.path import Path
from minrisk.solvers.history import History

_EVEN_ODDS = {link: float(LINKS[link].forward(0.5)) for link in TWO_CLASSES.links}
_BOTH_SIGNS = np.array([-1.0, 1.0])


def logistic_pairs(eta: np.ndarray) -> np.ndarray:
    """Both classes' probabilities, each accurate in its own tail."""
    if len(eta) < 200:  # One call, but its exp is not vectorised.
        return expit(eta[:, None] * _BOTH_SIGNS)
    odds = np.exp(np.minimum(eta, 700.0, out=eta), out=eta)
    pairs = np.empty((2, len(eta)))
    np.reciprocal(np.add(odds, 1.0, out=pairs[0]), out=pairs[0])
    np.multiply(odds, pairs[0], out=pairs[1])
    return np.minimum(pairs, 1.0, out=pairs).T


def class_losses(loss: Loss, classes: np.ndarray, labels: np.ndarray, eta: np.ndarray) -> np.ndarray:
    target = class_numbers(classes, labels)
    if loss.is_margin and eta.ndim == 1:  # An unknown class is on the wrong side.
        target = np.where(target < 0, np.where(eta > 0, -1.0, 1.0), 2.0 * target - 1)
    return held_out_measure(loss, False, target, eta)


class Unfitted:
    """Stands in for `fitted_` until `fit` sets it on the instance, at no cost afterwards."""

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        raise NotFittedError(f"This {owner.__name__} is not fitted yet. Call fit first.")


class FittedLinear(TableReader):
    _classifies: ClassVar[bool]
    fitted_: ClassVar[Any] = Unfitted()

    def adopt(self, fit: LinearFit, classes: np.ndarray | None, path: Path | None) -> Self:
        """Become the fitted model that these describe."""
        coef = fit.in_user_units(fit.public_coef())
        slopes = coef[..., 1:]
        if np.count_nonzero(fit.status) and not (is_shown := fit.status[1:] != Status.OMITTED.value).all():
            slopes = slopes[..., is_shown]
        self.intercept_: Any
        if classes is None:
            self.coef_, self.intercept_ = slopes, float(coef[0])
        elif coef.ndim == 1:
            self.coef_, self.intercept_, self.classes_ = slopes[None], coef[:1], classes
        else:
            self.coef_, self.intercept_, self.classes_ = slopes, coef[:, 0], classes
        self.__dict__["fitted_"] = fit
        self.path_, self.alpha_, self.converged_ = path, fit.alpha, fit.converged
        self.n_iter_, self.n_features_in_ = max(len(fit.history) - 1, 1), fit.schema.n_columns
        return self

    @property
    def schema_(self) -> Schema:
        return self.fitted_.schema

    @property
    def terms_(self) -> list[str]:
        """A name for each coefficient."""
        shown = self.fitted_.status[1:] != Status.OMITTED
        return [name for name, show in zip(self.schema_.term_names[1:], shown) if show]

    @property
    def history_(self) -> History:
        """The objective at the start and after each step, with the time that it took."""
        return self.fitted_.public_history()

    @property
    def loss_name_(self) -> str:
        """What `row_losses` measures."""
        return measure_name(self.fitted_.loss, self.fitted_.theta_was_estimated)

    def summary(self, positive: Any = None, *, level: float = 0.95) -> Summary:
        """The coefficient table. Of two classes, `positive` is the one whose odds it describes."""
        return summarise(self.fitted_, getattr(self, "classes_", None), positive, level)

    @by_partition.giving(lambda model: by_partition.per_output(model, 2))
    def predict_interval(
        self, X: Any, offset: Any = None, *, level: float = 0.95, kind: str = "mean"
    ) -> np.ndarray:
        """Rows by (low, high), for the "mean" or for one new "observation" of weight 1.

        For two classes the mean is the positive class's probability; more classes add a middle axis.
        """
        return intervals(self.fitted_, X, offset, level, kind)

    @by_partition.giving(by_partition.explanations)
    def explain(self, X: Any) -> Any:
        """What each of `explained_columns_` adds to each row's score, from `baseline_`, on the link scale.

        Three or more classes add a middle axis. With text, or after a fit to a wide sparse matrix, the result
        is a SciPy sparse array, with an entry for each word that a row has.
        """
        return self.fitted_.explain(X)

    def effects(self, X: Any = None, columns: Any = None, *, level: float = 0.95) -> list[Effect]:
        """What each column, and each crossed pair, adds to the score along its range, the strongest first.

        X: rows that show where each column's values lie. columns: names, or pairs such as "age:sex".
        """
        return effects(self.fitted_, getattr(self, "classes_", None), X, columns, level)

    def plot_effects(self, X: Any = None, columns: Any = None, *, level: float = 0.95) -> Any:
        """A figure of `effects`, with their bands. Without `columns` it has the strongest 24."""
        return plot_effects(self.effects(X, columns, level=level)[: 24 if columns is None else None])

    @property
    def edf_(self) -> dict[str, float]:
        """Each smooth term's effective degrees of freedom, 1 for a straight line."""
        return effective_freedom(self.fitted_)

    @property
    def explained_columns_(self) -> list[str]:
        return self.fitted_.sources()

    @property
    def baseline_(self) -> Any:
        """The score of the mean training row, without any words or offset."""
        return self.fitted_.baseline()


class Regression(ScoredByR2, FittedLinear):
    loss: Any
    _classifies = False

    @by_partition.giving(by_partition.numbers)
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The mean of the target."""
        return self.fitted_.means_of(self.fitted_.scores(X, offset))

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> np.ndarray:
        """Each row's `loss_name_`."""
        eta = self.fitted_.scores(X, offset)
        target = as_numbers(y, "y", len(eta))
        self.fitted_.loss.check_target(target)
        return self.fitted_.row_losses(target, eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss not in ("squared", "absolute") and not isinstance(
            self.loss, Loss
        )
        return tags

    @property
    def theta_(self) -> float | None:
        family = getattr(self.fitted_.loss, "family", None)
        if not isinstance(family, NegativeBinomial):
            raise AttributeError("Only the negative binomial has theta_.")
        return family.theta


class Classification(ScoredByAccuracy, FittedLinear):
    loss: Any
    _classifies = True

    @by_partition.giving(by_partition.class_scores)
    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The linear predictor of the positive class, or with more classes one score for each."""
        fit = self.fitted_
        return fit.scores(X, offset) if fit.coef.ndim == 1 else fit.over_classes.scores(X, offset).T

    def _check_probabilities(self) -> bool:
        if self.loss != "log_loss":
            raise AttributeError(f"The loss {self.loss!r} gives no probabilities. Use loss='log_loss'.")
        return True

    @available_if(_check_probabilities)
    @by_partition.giving(by_partition.per_class)
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `classes_`."""
        fit = self.fitted_
        eta = fit.scores(X, offset)
        if eta.ndim == 2:
            proba = fit.loss.mean(eta).T
        elif fit.loss.link == "logit":
            proba = logistic_pairs(eta)
        else:
            positive = np.clip(fit.means_of(eta), 0.0, 1.0)
            proba = np.column_stack([1 - positive, positive])
        # Separated rows have scores so far out that certainty would come from rounding alone.
        return np.clip(proba, 1e-300, 1 - 2**-53) if fit.has_prior else proba

    @available_if(_check_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    @by_partition.giving(by_partition.labels)
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest class. `DecisionRule` takes costs into account."""
        eta = self.decision_function(X, offset)
        if eta.ndim == 2:
            return self.classes_[eta.argmax(axis=1)]
        loss = self.fitted_.loss
        return self.classes_.take(eta > (0.0 if loss.is_margin else _EVEN_ODDS[loss.link]))

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> np.ndarray:
        """Each row's `loss_name_`. A class that training did not have counts as having probability 1e-15."""
        fit = self.fitted_
        eta = (fit.over_classes if fit.loss.is_margin else fit).scores(X, offset)
        return class_losses(fit.loss, self.classes_, as_vector(y, "y", eta.shape[-1]), eta)
