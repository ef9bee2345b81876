"""Losses and costs on the rows of a partitioned table. Every figure is exact; plots get a sample."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil
from operator import add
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
)
from minrisk.assess.validation import fitting_folds, for_classes, with_judge
from minrisk.data.lazy import at_once, class_weights, lazily, sampled, together, total
from minrisk.decisions.estimate import MeanTotals
from minrisk.decisions.evaluation import Totals
from minrisk.decisions.priors import reweighted
from minrisk.decisions.rows import class_positions, column_of, positions_in
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError
from minrisk.selection.folds import Fold, thinned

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
            rows = rows._replace(weights=reweighted(rows.y, rows.weights, priors, shares / shares.sum()))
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
            own_priors = priors[positions_in(judge.table.classes, rows.classes)]
            rows = rows._replace(weights=reweighted(rows.y, rows.weights, own_priors))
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
    """plotted: some rows' scores, and those rows."""

    n_rows: int
    means: dict[str, MeanTotals]
    evaluations: dict[str, Totals]
    constant_choices: Counter[int]
    plotted: list[tuple[RowScores, Sample]]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.n_rows + other.n_rows,
            {name: mean.merged(other.means[name]) for name, mean in self.means.items()},
            {name: totals + other.evaluations[name] for name, totals in self.evaluations.items()},
            self.constant_choices + other.constant_choices,
            self.plotted + other.plotted,
        )


@dataclass(frozen=True)
class _Scorer:
    fitted: Any
    judge: Judge | None
    stand_in: Any
    constant: Any

    def __call__(self, share: float, mask: Array | None, X: Any, y: Array, *vectors: Any) -> _Totals | None:
        judge, test = self.judge, Sample(X, y, *vectors)
        if mask is not None:
            if not mask.any():
                return None
            test = test.take(np.flatnonzero(mask))
        truth: Any = None
        if judge is not None:
            test = replace(test, y=judge.table.classes[truth := test.y.astype(np.intp)])
        scores = score_rows(self.fitted, judge, self.stand_in, test, self.constant)
        measures, n_rows = row_measures(scores, judge, truth, test.X), len(test.y)
        means = {name: MeanTotals.of(values, test.weights, test.groups) for name, values in measures.items()}
        evaluations, choices, priced = {}, Counter[int](), None
        if judge is not None:
            for name, own in judge.decided(scores, truth, test).items():
                evaluations[name] = own.totals(test.groups, own.outcomes())
            choices[judge.best_constant(self.stand_in)] = n_rows
            priced = test.X[judge.table.columns] if judge.table.columns else None
        some = thinned(np.arange(n_rows), ceil(share * n_rows))
        return _Totals(
            n_rows, means, evaluations, choices, [(scores.take(some), replace(test, X=priced).take(some))]
        )


def _assess(
    rows: Any, judge: Judge | None, tests: list[tuple[Any, _Scorer]], n_folds: int | None
) -> Assessment:
    """One pass. Each test is a lazy mask of rows, or None for all, and what scores them."""
    n_tested = len(rows.y) * (1 if n_folds is None else n_folds / _FOLDS)
    share, own = (
        min(_PLOTTED_ROWS / n_tested, 1.0),
        (rows.table.native, rows.y, rows.weights, rows.offset, rows.groups),
    )
    parts = together(rows.y, lambda test: total(test[1], share, test[0], *own), tests)
    totals = reduce(add, (part for part in parts if part is not None))
    some_scores, some_rows = zip(*totals.plotted)
    scores, sample = RowScores.joined(list(some_scores)), _joined(some_rows)
    means = {name: mean.estimate for name, mean in totals.means.items()}
    result = Assessment(totals.n_rows, n_folds, scores.loss_name, Contest.of(means, "loss"))
    if judge is None:
        return result.with_residuals(scores, sample)
    plotted = judge.decided(scores, class_positions(judge.table.classes, sample.y), sample)
    evaluations = {
        name: sums.evaluation(judge.table, judge.decisions, plotted[name].outcomes())
        for name, sums in totals.evaluations.items()
    }
    return result.with_decisions(judge, means, totals.constant_choices, evaluations)


def _joined(samples: Any) -> Sample:
    from minrisk.runtime.partitions import stack

    fields = zip(*(vars(sample).values() for sample in samples))
    return Sample(*(None if parts[0] is None else stack(parts) for parts in fields))  # type: ignore[arg-type]
