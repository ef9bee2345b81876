"""A classifier joined to costs."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from minrisk.data.lazy import lazily
from minrisk.data.table import needs_all_rows
from minrisk.data.vectors import as_weights
from minrisk.decisions.beliefs import Beliefs
from minrisk.decisions.calibration import METHODS, Calibrator
from minrisk.decisions.costs import Cost, Costs, CostTable
from minrisk.decisions.evaluation import Decided, Evaluation
from minrisk.decisions.priors import learnt_priors
from minrisk.decisions.rejection import Rejection, check_rejection
from minrisk.decisions.rows import as_groups, column_of, count_rows
from minrisk.decisions.training import Trial, fit_clone
from minrisk.errors import InputError, check_choice
from minrisk.models import by_partition
from minrisk.models.class_priors import as_priors
from minrisk.models.rows import read_any_rows
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import check_jobs


class DecisionRule(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Take the action of least expected cost, under any classifier's probabilities.

    classifier: cloned by `fit`. Wrap a fitted one in scikit-learn's `FrozenEstimator` to keep it.
    costs: `costs[truth][action]`, a number or the name of a column of X. By default a mistake costs 1.
    reject_cost: reject a row where this is less than the expected cost of every action.
    min_probability: reject a row where no class is at least this likely.
    max_reject_rate: alone, reject up to this share of rows, those of highest expected cost. With either
        option above, cap what they reject. `fit` turns the share into `threshold_`, so a row's decision
        never depends on the other rows of its batch.
    reject_label: what `predict` returns for a rejected row.
    priors: the classes' shares where the rule is used, by class or in sorted order. They need no refit.
    calibrate: "sigmoid", "temperature", "isotonic" or None. "auto" takes one of the first two where that
        clearly lowers the held-out log loss, or where the classifier has only scores.
    cv, random_state: the folds for held-out scores. n_jobs: how many to fit at once; None is one.

    Fitted: `classifier_`, `classes_`, `actions_`, `threshold_`, `priors_`, `training_priors_`, and
    `calibration_`: the method, or "none". `print(rule.calibrator_)` says why.
    """

    def __init__(
        self,
        classifier: Any,
        *,
        costs: Costs | None = None,
        reject_cost: Cost | None = None,
        min_probability: float | None = None,
        max_reject_rate: float | None = None,
        reject_label: Any = "reject",
        priors: Any = None,
        calibrate: str | None = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.classifier = classifier
        self.costs = costs
        self.reject_cost = reject_cost
        self.min_probability = min_probability
        self.max_reject_rate = max_reject_rate
        self.reject_label = reject_label
        self.priors = priors
        self.calibrate = calibrate
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit the classifier with the weights, offsets and other parameters; with groups if it takes them."""
        method = self._check_options(self.classifier)
        if method == "none" and not hasattr(self.classifier, "predict_proba"):
            raise InputError(f"{type(self.classifier).__name__} gives no probabilities without calibration.")
        is_frozen = isinstance(self.classifier, FrozenEstimator)
        if y is None and is_frozen and method in ("auto", "none"):
            return self._fit_unlabelled(X, sample_weight, offset)
        trial = Trial(fit_clone(self, X, y, sample_weight, offset, groups, params), method)
        self._check_cost_columns(trial.fitted, trial.folding.at_hand.X)
        self.adopt(trial.fitted, None, calibrator := trial.calibrator(), trial.assumed_priors(calibrator))
        if not self.max_reject_rate:
            return self
        priors = trial.stated if self.priors is None else self.priors_
        self._cap_rejections(*trial.trained_on(priors))
        if not is_frozen:  # A flexible classifier is surer of its training rows than of new ones.
            part, scores, weights = trial.tested_on(priors)
            self._raise_threshold(lazily(self._beliefs.of_scores, scores), part, weights)
        return self

    def _fit_unlabelled(self, X: Any, sample_weight: Any, offset: Any) -> Self:
        self.adopt(self.classifier)
        if not is_partitioned(X):
            self._check_cost_columns(self.classifier, X)
            return self._cap_rejections(X, offset, as_weights(sample_weight, count_rows(X)))
        if self.max_reject_rate:
            rows: Any = read_any_rows(X, 0.0, sample_weight, offset, None, False)
            self._cap_rejections(rows.table.native, rows.offset, rows.weights)
        return self

    def _check_cost_columns(self, fitted: Any, X: Any) -> None:
        """Better to hear of a missing one now than at predict."""
        for name in self.costs_over(fitted.classes_)[0].columns:
            column_of(X, name, count_rows(X))

    def adopt(
        self,
        fitted_classifier: Any,
        threshold: float | None = None,
        calibrator: Calibrator | None = None,
        training_priors: Any = None,
    ) -> Self:
        """Become fitted without data, from a fitted classifier and an earlier fit's other results."""
        self._check_options(fitted_classifier)
        check_is_fitted(fitted_classifier)
        table, self.decisions_ = self.costs_over(fitted_classifier.classes_)
        self.classifier_, self.cost_table_ = fitted_classifier, table
        self.classes_, self.actions_ = table.classes, table.actions
        self.threshold_ = None if threshold is None else float(threshold)
        self.calibrator_ = calibrator or Calibrator()
        self.calibrator_.check(len(self.classes_))
        self.calibration_ = self.calibrator_.method
        if training_priors is None:
            training_priors = learnt_priors(fitted_classifier)
        self.training_priors_ = None if training_priors is None else as_priors(training_priors, self.classes_)
        needs_probabilities = self.costs is not None or len(self.decisions_) > len(self.actions_)
        if needs_probabilities and not self.has_probabilities:
            raise InputError(
                f"{type(fitted_classifier).__name__} gives no probabilities. Call fit, which adds them."
            )
        if self.priors is not None:
            self._beliefs.prior_ratios()
        return self

    def costs_over(self, classes: Any) -> tuple[CostTable, np.ndarray]:
        """The costs checked against these classes, and every label that `predict` could return."""
        table = CostTable.build(classes, self.costs, self.reject_cost)
        options = (self.reject_cost, self.min_probability, self.max_reject_rate)
        can_reject = any(option is not None for option in options)
        return table, table.labels(self.reject_label) if can_reject else table.actions

    @property
    def has_probabilities(self) -> bool:
        """If not, the rule was adopted from scores alone, and takes their class as certain."""
        return self._beliefs.has_probabilities

    @property
    def priors_(self) -> np.ndarray | None:
        """The class shares that the probabilities assume."""
        return self.training_priors_ if self.priors is None else as_priors(self.priors, self.classes_)

    @property
    def n_features_in_(self) -> int:
        return self.classifier_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.classifier_.feature_names_in_

    @by_partition.giving(by_partition.per_class)
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `classes_`, calibrated, and under the `priors`."""
        return self._beliefs.of_rows(X, offset)

    @by_partition.giving(lambda rule: np.empty((0, len(rule.actions_))))
    def expected_costs(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `actions_`."""
        proba = self.predict_proba(X, offset)
        return self.cost_table_.expected(proba, X)

    @by_partition.giving(lambda rule: rule.decisions_[:0])
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's action, or the reject label."""
        chosen, _ = self.choose(self.predict_proba(X, offset), X)
        return self.decisions_[chosen]

    def choose(self, proba: np.ndarray, X: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """From probabilities, each row's position in `actions_` (-1 if rejected) and its expected cost."""
        return self._rejection.choose(proba, X, self.threshold_)

    def with_priors(self, priors: Any) -> Self:
        """A fitted copy under other priors. It shares the classifier, and keeps `threshold_`."""
        check_is_fitted(self)
        rule = copy(self).set_params(priors=priors)
        return rule.adopt(self.classifier_, self.threshold_, self.calibrator_, self.training_priors_)

    def estimate_priors(self, X: Any, sample_weight: Any = None, offset: Any = None) -> dict[Any, float]:
        """The classes' shares among unlabelled rows, if each class still looks as it did in training."""
        if is_partitioned(X):
            raise needs_all_rows("estimate_priors", "a hundred thousand rows, which tell the shares well")
        shares = self._beliefs.likeliest_priors(X, sample_weight, offset)
        return dict(zip(self.classes_.tolist(), shares.tolist()))

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Evaluation:
        """What the rule's decisions cost on labelled rows. Rows of a group count as one observation."""
        if is_partitioned(X):
            from minrisk.decisions.partitioned_evaluation import evaluate_partitioned

            check_is_fitted(self)
            return evaluate_partitioned(self, X, y, sample_weight, offset, groups)
        decided = Decided.by(self, X, y, sample_weight, offset)
        return decided.evaluation(as_groups(groups, len(decided.truth)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean cost, so that a search finds the cheapest rule; without `costs`, 1 minus it."""
        cost = self.evaluate(X, y, sample_weight).mean_cost
        return 1 - cost if self.costs is None else -cost

    @property
    def _beliefs(self) -> Beliefs:
        check_is_fitted(self)
        return Beliefs(self.classifier_, self.classes_, self.calibrator_, self.training_priors_, self.priors)

    @property
    def _rejection(self) -> Rejection:
        return Rejection(self.cost_table_, self.min_probability, self.max_reject_rate)

    def _cap_rejections(self, X: Any, offset: Any, weights: np.ndarray | None) -> Self:
        if self.max_reject_rate:
            self._raise_threshold(lazily(self._beliefs.of_rows, X, offset), X, weights)
        return self

    def _raise_threshold(self, proba: np.ndarray, X: Any, weights: np.ndarray | None) -> None:
        thresholds = (self.threshold_, self._rejection.threshold(proba, X, weights))
        self.threshold_ = max((value for value in thresholds if value is not None), default=None)

    def _check_options(self, classifier: Any) -> str:
        """Returns the method of calibration."""
        if not (hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")):
            raise InputError(
                f"Expected costs need probabilities or scores, and {type(classifier).__name__} has no "
                "predict_proba and no decision_function."
            )
        check_rejection(self.min_probability, self.max_reject_rate, ("min_probability", "max_reject_rate"))
        check_jobs(self.n_jobs)
        method: Any = None if self.calibrate is False else self.calibrate
        check_choice("calibrate", method, ("auto", *METHODS, None))
        return method or "none"

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.classifier)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags
