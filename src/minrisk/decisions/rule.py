"""A classifier joined to costs."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from minrisk.data.vectors import as_vector, as_weights, encode_labels
from minrisk.decisions.calibration import as_columns, fit_calibrator
from minrisk.decisions.costs import REJECTED, Cost, Costs, CostTable, as_probabilities
from minrisk.decisions.evaluation import Evaluation, evaluate_decisions
from minrisk.decisions.rows import (
    as_groups,
    class_positions,
    column_of,
    count_rows,
    given,
    positions_in,
    take_params,
    take_rows,
)
from minrisk.errors import InputError, MinriskWarning, listed
from minrisk.selection.folds import make_folds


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

    A classifier that has only `decision_function`, such as an SVM, gets its probabilities from `calibrator_`:
    a logistic regression on its held-out scores.

    Fitted: `classifier_`, `calibrator_`, `classes_`, `actions_` and `threshold_`.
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
    ) -> None:
        self.classifier = classifier
        self.costs = costs
        self.reject_cost = reject_cost
        self.min_probability = min_probability
        self.max_reject_rate = max_reject_rate
        self.reject_label = reject_label

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit the classifier with the weights, offsets and other parameters; with groups if it takes them."""
        self._check_options(self.classifier)
        params |= given(sample_weight=sample_weight, offset=offset)
        if has_fit_parameter(self.classifier, "groups"):
            params |= given(groups=groups)
        fitted, calibrator = clone(self.classifier).fit(X, y, **params), None
        weights = as_weights(sample_weight, count_rows(X))
        is_frozen, held_out = isinstance(fitted, FrozenEstimator), None
        if not hasattr(fitted, "predict_proba"):
            scores = as_columns(fitted.decision_function(X, **given(offset=offset)))
            if not is_frozen:  # The knobs stay where they are, or each fold would search again.
                model = fitted.settled() if hasattr(fitted, "settled") else fitted
                scores = _held_out(model, X, y, groups, params, scores, fitted.classes_)
            codes = positions_in(fitted.classes_, as_vector(y, "y", len(scores)))
            calibrator = fit_calibrator(scores, codes, weights)
            if calibrator.classes_.tolist() != list(range(len(fitted.classes_))):
                raise InputError(
                    f"To give scores their probabilities, y needs just the classes {listed(fitted.classes_)}."
                )
            held_out = calibrator.predict_proba(scores)
        self.adopt(fitted, None, calibrator)
        for name in self.cost_table_.columns:  # Better to hear of an absent column now than at predict.
            column_of(X, name, count_rows(X))
        if self.max_reject_rate:
            # A flexible classifier is surer of its training rows than of new ones, so cap the share of both.
            samples = [self.predict_proba(X, offset)]
            if held_out is not None:
                samples.append(held_out)
            elif not is_frozen:
                samples.append(_held_out(self.classifier, X, y, groups, params, samples[0], self.classes_))
            thresholds = [self._threshold(proba, X, weights) for proba in samples]
            self.threshold_ = max((value for value in thresholds if value is not None), default=None)
        return self

    def adopt(self, fitted_classifier: Any, threshold: float | None = None, calibrator: Any = None) -> Self:
        """Become fitted without data, from a fitted classifier and an earlier fit's other results."""
        self._check_options(fitted_classifier)
        check_is_fitted(fitted_classifier)
        table, self.decisions_ = self.costs_over(fitted_classifier.classes_)
        self.classifier_, self.cost_table_ = fitted_classifier, table
        self.classes_, self.actions_ = table.classes, table.actions
        self.threshold_, self.calibrator_ = None if threshold is None else float(threshold), calibrator
        weighs_doubt = self.costs is not None or len(self.decisions_) > len(self.actions_)
        if weighs_doubt and not self.has_probabilities:
            raise InputError(
                f"{type(fitted_classifier).__name__} gives no probabilities. Call fit, which adds them."
            )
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
        return self.calibrator_ is not None or hasattr(self.classifier_, "predict_proba")

    @property
    def n_features_in_(self) -> int:
        return self.classifier_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.classifier_.feature_names_in_

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `classes_`."""
        check_is_fitted(self)
        if self.calibrator_ is not None:
            proba = self.calibrator_.predict_proba(
                as_columns(self.classifier_.decision_function(X, **given(offset=offset)))
            )
        elif self.has_probabilities:
            proba = self.classifier_.predict_proba(X, **given(offset=offset))
        else:
            proba = 1.0 * (self.classifier_.predict(X, **given(offset=offset))[:, None] == self.classes_)
        return as_probabilities(proba, len(self.classes_))

    def expected_costs(self, X: Any, offset: Any = None) -> np.ndarray:
        """Rows by `actions_`."""
        proba = self.predict_proba(X, offset)
        return self.cost_table_.expected(proba, X)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's action, or the reject label."""
        chosen, _ = self.choose(self.predict_proba(X, offset), X)
        return self.decisions_[chosen]

    def choose(self, proba: np.ndarray, X: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """From probabilities, each row's position in `actions_` (-1 if rejected) and its expected cost."""
        chosen, risk = self.cost_table_.cheapest(proba, X)
        if len(self.decisions_) == len(self.actions_) or self.max_reject_rate == 0:
            return chosen, risk
        rejected, urgency = self._doubts(proba, risk, X)
        if self.threshold_ is not None:
            rejected &= urgency > self.threshold_
        elif self.reject_cost is None and self.min_probability is None:
            raise InputError("max_reject_rate has no threshold yet: call fit, or pass one to adopt.")
        price = self.cost_table_.rejection(X, len(proba))
        return np.where(rejected, REJECTED, chosen), np.where(rejected, price, risk)

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Evaluation:
        """What the rule's decisions cost on labelled rows. Rows of a group count as one observation."""
        chosen, _ = self.choose(self.predict_proba(X, offset), X)
        n_rows = len(chosen)
        truth = class_positions(self.classes_, as_vector(y, "y", n_rows))
        weights, groups = as_weights(sample_weight, n_rows), as_groups(groups, n_rows)
        return evaluate_decisions(self.cost_table_, self.decisions_, truth, chosen, X, weights, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean cost, so that a search finds the cheapest rule; without `costs`, 1 minus it."""
        cost = self.evaluate(X, y, sample_weight).mean_cost
        return 1 - cost if self.costs is None else -cost

    def _doubts(self, proba: np.ndarray, risk: np.ndarray, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows to reject if there were no cap, and the expected cost that rejecting each would save."""
        urgency = risk
        rejected = np.full(len(risk), self.reject_cost is None and self.min_probability is None)
        if self.reject_cost is not None:
            urgency = risk - self.cost_table_.rejection(X, len(risk))
            rejected |= urgency > 0
        if self.min_probability is not None:
            rejected |= np.logical_and.reduce([column < self.min_probability for column in proba.T])
        return rejected, urgency

    def _threshold(self, proba: np.ndarray, X: Any, weights: np.ndarray | None) -> float | None:
        """The least threshold that keeps the rejected share within the cap; None if it is so already."""
        assert self.max_reject_rate is not None
        rejected, urgency = self._doubts(proba, self.cost_table_.cheapest(proba, X)[1], X)
        weights = np.ones(len(proba)) if weights is None else weights
        allowed = self.max_reject_rate * weights.sum() * (1 + 1e-12)  # 0.29 * 100 rounds to below 29.
        urgency, weights = urgency[rejected], weights[rejected]
        order = np.argsort(-urgency)
        first_kept = np.searchsorted(np.cumsum(weights[order]), allowed, side="right")
        return float(urgency[order[first_kept]]) if first_kept < len(order) else None

    def _check_options(self, classifier: Any) -> None:
        if not (hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")):
            raise InputError(
                f"Expected costs need probabilities or scores, and {type(classifier).__name__} has no "
                "predict_proba and no decision_function."
            )
        least: Any = self.min_probability
        if least is not None and not (isinstance(least, Real) and 0 <= float(least) <= 1):
            raise InputError(f"min_probability must be from 0 to 1; got {least!r}.")
        share: Any = self.max_reject_rate
        if share is not None and not (isinstance(share, Real) and 0 <= float(share) < 1):
            raise InputError(f"max_reject_rate must be at least 0 and below 1; got {share!r}.")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.classifier)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags


def _held_out(
    classifier: Any, X: Any, y: Any, groups: Any, params: dict[str, Any], in_sample: np.ndarray, classes: Any
) -> np.ndarray:
    """Each row's probabilities, or else scores, from a fit without it. Failing that, those in sample."""
    values, n_rows, has_proba = in_sample.copy(), len(in_sample), hasattr(classifier, "predict_proba")
    y = as_vector(y, "y", n_rows)
    codes, weights = encode_labels(y, "y")[1], as_weights(params.get("sample_weight"), n_rows)
    for train, test in make_folds(5, codes, stratify=True, groups=as_groups(groups, n_rows)):
        n_classes = len(np.unique(codes[train if weights is None else train[weights[train] > 0]]))
        if n_classes < (2 if has_proba else len(classes)):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MinriskWarning)  # The fit on all rows has given them.
            model = clone(classifier).fit(take_rows(X, train), y[train], **take_params(params, train, n_rows))
            offset = take_params(given(offset=params.get("offset")), test, n_rows)
            if has_proba:
                values[test] = 0
                values[np.ix_(test, positions_in(classes, model.classes_))] = model.predict_proba(
                    take_rows(X, test), **offset
                )
            else:
                values[test] = as_columns(model.decision_function(take_rows(X, test), **offset))
    return values
