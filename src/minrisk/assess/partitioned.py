"""Losses and costs on the rows of a partitioned table. Every figure is exact; plots get a sample."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from minrisk.assess.scoring import (
    Assessment,
    Contest,
    Judge,
    NoLoss,
    RowScores,
    Sample,
    as_rule,
    fit_constant,
    row_measures,
    score_rows,
    summarise,
)
from minrisk.assess.validation import fitting_folds, for_classes, with_judge
from minrisk.data.lazy import at_once, class_weights, lazily, sampled, together, total
from minrisk.decisions.costs import REJECTED
from minrisk.decisions.curves import Outcomes, Reliability
from minrisk.decisions.estimate import MeanTotals
from minrisk.decisions.evaluation import confusion_of
from minrisk.decisions.rows import column_of, positions_in
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError
from minrisk.selection.folds import Fold

Array = np.ndarray
MOST_ROWS_IN_FOLDS, _FOLDS, _PLOTTED_ROWS = 1_000_000, 5, 100_000


def validate_rows(model: Any, fitted: Any, rows: Any, random_state: Any = 0) -> Assessment:
    """As `cross_validate`, with folds that share their passes. Of a large table one fold tells enough.

    `fitted` is the model on all of `rows`, whose table is a Polars frame in each partition.
    """
    model, judge, priors = with_judge(model, rows.classes)
    folds = rows.folds(_FOLDS, random_state)
    folds = folds[:1] if len(rows.y) > MOST_ROWS_IN_FOLDS else folds

    def fit(fold: Fold) -> tuple[Any, Any] | InputError:
        try:
            train = rows.split(fold)[0]
            own = for_classes(model, None if judge is None else train.classes[np.unique(train.y).astype(int)])
            tasks = partial(own.fit, train, None), partial(_baseline, fitted, judge, train, priors, False)
            own, baseline = at_once(rows.y, *tasks)
        except InputError as error:
            return error
        return fold.test, _Scorer(own, judge, *baseline)

    with fitting_folds(len(folds)) as failures:
        outcomes = together(rows.y, fit, folds)
        failures += [outcome for outcome in outcomes if isinstance(outcome, InputError)]
        tests = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
        if not tests:
            raise failures[0]
        if priors is not None:
            shares = np.sum(together(rows.y, lambda test: _masses(rows, test[0]), tests), axis=0)
            rows = _reweighted(rows, priors * shares.sum() / np.maximum(shares, 1e-300))
        return _assess(rows, judge, tests, len(tests))


def assess_rows(model: Any, rows: Any) -> Assessment:
    """As `assess_fitted`. With classes, y holds positions among the model's."""
    judge = None
    if is_classifier(model):
        judge, classes = Judge(as_rule(model), model.classes_), model.classes_
        rows = rows._replace(
            y=rows.y if len(classes) == 2 else lazily(np.asarray, rows.y, np.intp), classes=classes
        )
    scorer = _Scorer(model, judge, *_baseline(model, judge, rows, None, True))
    return _assess(rows, judge, [(None, scorer)], None)


def _masses(rows: Any, mask: Any) -> Array:
    return class_weights(
        rows.y[mask], None if rows.weights is None else rows.weights[mask], len(rows.classes)
    )


def _reweighted(rows: Any, factors: Array) -> Any:
    weights = lazily(np.take, factors, lazily(np.asarray, rows.y, np.intp))
    return rows._replace(weights=weights if rows.weights is None else weights * rows.weights)


def _baseline(fitted: Any, judge: Judge | None, rows: Any, priors: Array | None, is_test: bool) -> Any:
    """What the best constants need: a row that stands for each class, and the constant model."""
    model = fitted.classifier_ if isinstance(fitted, DecisionRule) else fitted
    stand_in = None
    if judge is not None:
        masses = class_weights(rows.y, rows.weights, len(rows.classes))
        present = np.flatnonzero(masses)
        X = sampled(rows.table.native)[np.zeros(len(present), dtype=np.intp)]
        if names := list(judge.table.columns):  # Costs are linear in these, so each class's means will do.
            sums = total(partial(_class_sums, names, len(masses)), rows.table.native, rows.y, rows.weights)
            X = X.with_columns(**dict(zip(names, sums[:, present] / masses[present])))
        stand_in = Sample(X, rows.classes[present], masses[present], None, None)
        if priors is not None:
            stand_in = stand_in.under(judge.table.classes, priors)
        schema = model.schema_
        if rows.offset is None and schema.offset is None and schema.exposure is None:
            return stand_in, fit_constant(model, stand_in, is_test) if hasattr(model, "row_losses") else None
        if priors is not None:
            rows = _reweighted(rows, priors[positions_in(judge.table.classes, rows.classes)] / masses)
            rows = rows.take(rows.weights > 0)
    try:
        return stand_in, model.constant(rows, None)
    except InputError:
        if is_test and not np.ptp(rows.y):
            return stand_in, NoLoss()
        raise


def _class_sums(names: list[str], n_classes: int, X: Any, y: Array, weights: Array | None) -> Array:
    columns = (column_of(X, name, len(y)) * (1.0 if weights is None else weights) for name in names)
    return np.array([np.bincount(y.astype(np.intp), column, n_classes) for column in columns])


@dataclass
class _Totals:
    """sums: the arrays that evaluations are made of. plotted: some rows' scores, and those rows."""

    n_rows: int
    means: dict[str, MeanTotals]
    sums: dict[str, Array]
    constant_choices: Counter[int]
    plotted: list[tuple[RowScores, Sample]]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.n_rows + other.n_rows,
            {name: mean.merged(other.means[name]) for name, mean in self.means.items()},
            {name: sums + other.sums[name] for name, sums in self.sums.items()},
            self.constant_choices + other.constant_choices,
            self.plotted + other.plotted,
        )


@dataclass(frozen=True)
class _Scorer:
    fitted: Any
    judge: Judge | None
    stand_in: Any
    constant: Any

    def __call__(self, share: float, X: Any, y: Array, *vectors: Any) -> _Totals | None:
        judge, (*vectors, mask) = self.judge, vectors  # type: ignore[assignment]
        truth = None if judge is None else y.astype(np.intp)
        test = Sample(X, y if judge is None else judge.table.classes[truth], *vectors)
        if mask is not None:
            if not mask.any():
                return None
            test, truth = test.take(np.flatnonzero(mask)), None if truth is None else truth[mask]
        scores = score_rows(self.fitted, judge, self.stand_in, test, self.constant)
        measures, n_rows = row_measures(scores, judge, truth, test.X), len(test.y)
        means = {name: MeanTotals.of(values, test.weights, test.groups) for name, values in measures.items()}
        sums, choices = {}, Counter[int]()
        if judge is not None and truth is not None:
            for name in ("chosen", "likeliest"):
                sums[name] = confusion_of(
                    judge.table, judge.decisions, truth, getattr(scores, name), test.weights
                )
            is_rejected = np.asarray(scores.chosen) == REJECTED
            sums["rejected"] = is_rejected.sum() if test.weights is None else test.weights @ is_rejected
            if scores.proba is not None:
                sums["binned"] = Outcomes.of(judge.table, scores.proba, truth, test.X, test.weights).binned()
            choices[int(scores.constant_choice[0])] = n_rows  # type: ignore[index]
        some = np.sort(np.random.default_rng(0).choice(n_rows, int(np.ceil(share * n_rows)), replace=False))
        priced = test.X[judge.table.columns] if judge is not None and judge.table.columns else None
        return _Totals(
            n_rows, means, sums, choices, [(scores.take(some), replace(test, X=priced).take(some))]
        )


def _assess(
    rows: Any, judge: Judge | None, tests: list[tuple[Any, _Scorer]], n_folds: int | None
) -> Assessment:
    """One pass. Each test is a lazy mask of rows, or None for all, and what scores them."""
    n_tested = len(rows.y) * (1 if n_folds is None else n_folds / _FOLDS)
    share, vectors = min(_PLOTTED_ROWS / n_tested, 1.0), (rows.y, rows.weights, rows.offset, rows.groups)
    parts = together(
        rows.y, lambda test: total(partial(test[1], share), rows.table.native, *vectors, test[0]), tests
    )
    first, *others = (part for part in parts if part is not None)
    totals: _Totals = sum(others, first)
    scores, samples = zip(*totals.plotted)
    result = summarise(RowScores.joined(list(scores)), judge, _joined(samples), n_folds)
    means = {name: mean.estimate for name, mean in totals.means.items()}
    result = replace(result, n_rows=totals.n_rows, loss=Contest.of(means, "loss"))
    if judge is None or result.evaluation is None:
        return result
    sums = totals.sums
    rate = float(sums["rejected"] / sums["chosen"].sum())
    cost, likeliest = means["cost"], means["likeliest cost"]
    evaluation = replace(
        result.evaluation, mean_cost=cost.mean, se=cost.se, reject_rate=rate, confusion=sums["chosen"]
    )
    if "binned" in sums:
        vars(evaluation)["reliability"] = Reliability.of(sums["binned"])
    return replace(
        result,
        cost=Contest.of(means, "cost"),
        likeliest=result.likeliest
        and replace(result.likeliest, mean_cost=likeliest.mean, se=likeliest.se, confusion=sums["likeliest"]),
        constant_action=judge.decisions.tolist()[totals.constant_choices.most_common(1)[0][0]],
        evaluation=evaluation,
    )


def _joined(samples: Any) -> Sample:
    from minrisk.runtime.partitions import stack

    fields = zip(*(vars(sample).values() for sample in samples))
    return Sample(*(None if parts[0] is None else stack(parts) for parts in fields))  # type: ignore[arg-type]
