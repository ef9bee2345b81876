"""A fitted model's losses and costs on some rows, beside those of the best constant."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from minrisk.assess.residuals import Residuals
from minrisk.data.picking import take_rows
from minrisk.data.vectors import as_vector, as_weights
from minrisk.decisions.costs import REJECTED
from minrisk.decisions.curves import probability_losses
from minrisk.decisions.estimate import Estimate, estimate_mean
from minrisk.decisions.evaluation import Decided, Evaluation, row_costs
from minrisk.decisions.priors import class_shares, reweighted
from minrisk.decisions.rows import as_groups, class_positions, count_rows, given, positions_in
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError


@dataclass(frozen=True)
class Sample:
    """Labelled rows."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None

    @classmethod
    def of(
        cls, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> "Sample":
        n = count_rows(X)
        if n == 0:
            raise InputError("X has no rows.")
        offset = None if offset is None else as_vector(offset, "offset", n)
        return cls(X, as_vector(y, "y", n), as_weights(sample_weight, n), offset, as_groups(groups, n))

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(take_rows(getattr(self, each.name), rows) for each in fields(self)))

    def under(self, classes: np.ndarray, priors: np.ndarray | None) -> "Sample":
        """Weighted so that the classes have these shares."""
        if priors is None:
            return self
        return replace(self, weights=reweighted(class_positions(classes, self.y), self.weights, priors))


@dataclass(frozen=True)
class RowScores:
    """An entry per row. Decisions are positions among the actions of the rule that judges them."""

    loss_name: str
    loss: np.ndarray
    constant_loss: np.ndarray
    chosen: np.ndarray | None = None
    likeliest: np.ndarray | None = None
    constant_choice: np.ndarray | None = None
    proba: np.ndarray | None = None
    predicted: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: list["RowScores"]) -> "RowScores":
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls)[1:])
        arrays: list[Any] = [None if column[0] is None else np.concatenate(column) for column in columns]
        return cls(parts[0].loss_name, *arrays)

    def take(self, rows: np.ndarray) -> "RowScores":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)})


@dataclass(frozen=True)
class Contest:
    """A model against the best constant. The gain's standard error comes from each row's difference."""

    model: Estimate
    constant: Estimate
    gain: Estimate

    @classmethod
    def of(cls, means: dict[str, Estimate], measure: str) -> "Contest":
        """From the means of `row_measures`."""
        return cls(means[measure], means[f"constant {measure}"], means[f"{measure} gain"])


@dataclass(frozen=True)
class Assessment:
    """Means per row. The fields from `cost` to `evaluation` are None unless the target is classes.

    cost: on the rows that have a price, which a rejection without a `reject_cost` has not.
    likeliest: the costs of always predicting the likeliest class; None also if a class is no action.
    constant_action: the best constant decision; the commonest, if it differs by fold.
    residuals: for a numeric target, each row's prediction and truth.
    """

    n_rows: int
    n_folds: int | None
    loss_name: str
    loss: Contest
    cost: Contest | None = None
    likeliest: Evaluation | None = None
    constant_action: Any = None
    evaluation: Evaluation | None = None
    residuals: Residuals | None = field(default=None, repr=False, compare=False)

    def with_residuals(self, scores: RowScores, sample: Sample) -> "Assessment":
        assert scores.predicted is not None
        return replace(self, residuals=Residuals(scores.predicted, sample.y, sample.weights, sample.groups))

    def with_decisions(
        self,
        judge: "Judge",
        means: dict[str, Estimate],
        constant_choices: Counter[int],
        evaluations: dict[str, Any],
    ) -> "Assessment":
        action = judge.decisions.tolist()[constant_choices.most_common(1)[0][0]]
        return replace(self, cost=Contest.of(means, "cost"), constant_action=action, **evaluations)


class Judge:
    """Prices decisions under a rule's costs, over all classes, also those that one fold lacks."""

    def __init__(self, rule: DecisionRule, classes: np.ndarray) -> None:
        self.table, self.decisions = rule.costs_over(classes)

    def best_constant(self, sample: Sample) -> int:
        truth = class_positions(self.table.classes, sample.y)
        means = np.average(self.table.incurred(truth, sample.X), axis=0, weights=sample.weights)
        rejection = np.average(self.table.rejection(sample.X, len(truth)), weights=sample.weights)
        return REJECTED if rejection < means.min() else int(means.argmin())

    def decided(self, scores: RowScores, truth: np.ndarray, sample: Sample) -> dict[str, Decided]:
        """What each of an assessment's evaluations is made of, by its field."""
        assert scores.chosen is not None
        assert scores.likeliest is not None
        own = Decided(
            self.table, self.decisions, truth, scores.chosen, sample.X, sample.weights, scores.proba
        )
        if (positions_in(self.table.actions, self.table.classes) < 0).any():
            return {"evaluation": own}
        return {"evaluation": own, "likeliest": own._replace(chosen=scores.likeliest, proba=None)}


def as_rule(classifier: Any) -> DecisionRule:
    """A fitted classifier as the rule that counts its mistakes; a rule as it is."""
    return classifier if isinstance(classifier, DecisionRule) else DecisionRule(classifier).adopt(classifier)


def score_rows(
    fitted: Any, judge: Judge | None, train: Sample, test: Sample, constant: Any = None
) -> RowScores:
    """Score `fitted` on the test rows, beside constants that are learnt from the training rows.

    constant: the model's best constant, if it has been fitted already.
    """
    model = fitted.classifier_ if isinstance(fitted, DecisionRule) else fitted
    if judge is None:
        predicted = model.predict(test.X, **given(offset=test.offset))
        return replace(_own_losses(model, train, test, constant), predicted=predicted)
    rule, actions, classes = as_rule(fitted), judge.table.actions, judge.table.classes
    proba = rule.predict_proba(test.X, test.offset)
    chosen = np.append(positions_in(actions, rule.actions_), REJECTED)[rule.choose(proba, test.X)[0]]
    likeliest = positions_in(actions, rule.classes_)[proba.argmax(axis=1)]
    over_all = np.zeros((len(proba), len(classes)))
    over_all[:, positions_in(classes, rule.classes_)] = proba
    if hasattr(model, "row_losses"):
        scores = _own_losses(model, train, test, constant)
    else:
        shares = class_shares(class_positions(classes, train.y), train.weights, len(classes))
        losses = probability_losses(np.broadcast_to(shares, over_all.shape), class_positions(classes, test.y))
        scores = RowScores("log loss", losses, losses)
    is_adjusted = rule.calibration_ != "none" or rule.priors is not None
    if scores.loss_name == "log loss" and (is_adjusted or not hasattr(model, "row_losses")):
        scores = replace(scores, loss=probability_losses(over_all, class_positions(classes, test.y)))
    return replace(
        scores,
        chosen=chosen,
        likeliest=likeliest,
        constant_choice=np.full(len(proba), judge.best_constant(train)),
        proba=over_all if rule.has_probabilities else None,
    )


def _own_losses(model: Any, train: Sample, test: Sample, constant: Any) -> RowScores:
    constant = fit_constant(model, train, train is test) if constant is None else constant
    losses = (each.row_losses(test.X, test.y, **given(offset=test.offset)) for each in (model, constant))
    return RowScores(model.loss_name_, *losses)


class NoLoss:
    """The constant for rows of one class, or of only zero counts. It is right."""

    def row_losses(self, X: Any, y: np.ndarray, offset: Any = None) -> np.ndarray:
        return np.zeros(len(y))


def fit_constant(model: Any, train: Sample, is_test: bool) -> Any:
    """is_test: whether it is for these same rows."""
    try:
        return model.constant(train.X, train.y, **given(sample_weight=train.weights, offset=train.offset))
    except InputError:
        weighed = train.y if train.weights is None else train.y[train.weights > 0]
        if is_test and (weighed == weighed[0]).all():
            return NoLoss()
        raise


def row_measures(scores: RowScores, judge: Judge | None, truth: Any, X: Any) -> dict[str, np.ndarray]:
    """Each row's part in every mean of an assessment. `truth` is positions among the judge's classes."""
    pairs, measures = {"loss": (scores.loss, scores.constant_loss)}, dict[str, np.ndarray]()
    if judge is not None:
        choices: Any = scores.chosen, scores.constant_choice
        cost, constant = (row_costs(judge.table, truth, choice, X) for choice in choices)
        pairs["cost"] = cost, np.where(np.isnan(cost), np.nan, constant)
    for name, (own, constant) in pairs.items():
        measures |= {name: own, f"constant {name}": constant, f"{name} gain": constant - own}
    return measures


def summarise(scores: RowScores, judge: Judge | None, sample: Sample, n_folds: int | None) -> Assessment:
    truth: Any = None if judge is None else class_positions(judge.table.classes, sample.y)
    measures = row_measures(scores, judge, truth, sample.X)
    means = {name: estimate_mean(values, sample.weights, sample.groups) for name, values in measures.items()}
    result = Assessment(len(sample.y), n_folds, scores.loss_name, Contest.of(means, "loss"))
    if judge is None:
        return result.with_residuals(scores, sample)
    assert scores.constant_choice is not None
    evaluations = {
        name: own.evaluation(sample.groups) for name, own in judge.decided(scores, truth, sample).items()
    }
    return result.with_decisions(judge, means, Counter(scores.constant_choice.tolist()), evaluations)
