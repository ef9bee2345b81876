"""How well a model or a rule does on rows that it was not fitted to."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from minrisk.assess.scoring import Assessment, Judge, RowScores, Sample, as_rule, score_rows, summarise
from minrisk.data.vectors import as_vector, encode_labels
from minrisk.decisions.any_estimator import for_folds
from minrisk.decisions.rows import class_positions, given
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import ConvergenceWarning, InputError, MinriskWarning, counted, notify
from minrisk.models.class_priors import as_priors
from minrisk.selection.folds import Fold, forward_folds, make_folds


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
    random_state: Any = 0,
    progress: Callable[[int, int], None] | None = None,
    fold_models: Sequence[tuple[Fold, Any]] | None = None,
) -> Assessment:
    """The held-out loss and cost of a minrisk model, any classifier or a rule, beside the best constant's.

    Under a rule's `priors`, the rows are weighted so that the classes have those shares.
    With `time`, `cv` folds run forwards. `progress(done, total)` is called before each fold.
    `fold_models` are folds with the model already fitted to each, or under a rule its classifier.
    """
    sample = Sample.of(X, y, sample_weight, offset, groups)
    time = None if time is None else as_vector(time, "time", len(sample.y))
    if isinstance(cv, int) and not fold_models and sample.weights is not None and not sample.weights.all():
        kept = np.flatnonzero(sample.weights)  # Rows of no weight must not move the others between folds.
        sample, time = sample.take(kept), None if time is None else time[kept]
    classes, strata = encode_labels(sample.y, "y") if is_classifier(model) else (None, sample.y)
    model, judge, priors = with_judge(model, classes)
    if fold_models:
        folds = [fold for fold, _ in fold_models]
    elif time is None:
        stratify = judge is not None
        folds = make_folds(cv, strata, stratify=stratify, groups=sample.groups, random_state=random_state)
    else:
        folds = forward_folds(time, cv, sample.groups)
    models = [_around(model, own) for _, own in fold_models] if fold_models else [model] * len(folds)
    scored = _score_folds(models, judge, sample, time, folds, progress)
    tested = sample.take(np.concatenate([fold.test for fold, _ in scored]))
    if judge is not None:
        tested = tested.under(judge.table.classes, priors)
    return summarise(RowScores.joined([scores for _, scores in scored]), judge, tested, len(scored))


def with_judge(model: Any, classes: np.ndarray | None) -> tuple[Any, Judge | None, np.ndarray | None]:
    """A classifier as a rule, with what prices its decisions, and its priors if it has any."""
    if classes is None:
        return model, None, None
    if not isinstance(model, DecisionRule):  # Its own probabilities are the ones to assess.
        model = DecisionRule(model, calibrate=None if hasattr(model, "predict_proba") else "auto")
    judge, priors = Judge(model, classes), None
    if model.priors is not None:
        priors = as_priors(model.priors, classes)
        model = clone(model).set_params(priors=dict(zip(classes.tolist(), priors.tolist())))
    return model, judge, priors


def assess_fitted(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, groups: Any = None
) -> Assessment:
    """A fitted model's loss and cost on these rows, beside the constant that is best for them."""
    sample = Sample.of(X, y, sample_weight, offset, groups)
    judge = None
    if is_classifier(model):
        judge = Judge(as_rule(model), model.classes_)
        class_positions(model.classes_, sample.y)  # Names any class that has no costs.
    return summarise(score_rows(model, judge, sample, sample), judge, sample, None)


def _around(model: Any, fitted: Any) -> Any:
    """The model of one fold. A rule that needs held-out scores must fit its classifier again."""
    if not isinstance(model, DecisionRule):
        return FrozenEstimator(fitted)
    needs_refit = model.calibrate not in (None, "none") or model.max_reject_rate
    return clone(model).set_params(classifier=fitted.settled() if needs_refit else FrozenEstimator(fitted))


def _score_folds(
    models: list[Any],
    judge: Judge | None,
    sample: Sample,
    time: np.ndarray | None,
    folds: list[Fold],
    progress: Callable[[int, int], None] | None,
) -> list[tuple[Fold, RowScores]]:
    """Score each fold that can be fitted."""
    scored = []
    with fitting_folds(len(folds)) as failures:
        for done, (model, fold) in enumerate(zip(models, folds)):
            if progress is not None:
                progress(done, len(folds))
            train = sample.take(fold.train)
            try:
                part_time = None if time is None else time[fold.train]
                fitted = _fit_fold(running_forwards(model, part_time, train.groups), train)
            except InputError as error:
                failures.append(error)
            else:
                if getattr(fitted, "priors", None) is not None:
                    train = train.under(fitted.classes_, fitted.priors_)
                scored.append((fold, score_rows(fitted, judge, train, sample.take(fold.test))))
        if not scored:
            raise failures[0]
    return scored


@contextmanager
def fitting_folds(n_folds: int) -> Iterator[list[InputError]]:
    """Speak once of the folds that did not converge, and of those whose errors are put in the list."""
    failures: list[InputError] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", MinriskWarning)  # Rare levels come and go by fold; that is no news.
        warnings.simplefilter("always", ConvergenceWarning)
        yield failures
    for category, message in {warning.category: warning.message for warning in caught}.items():
        warnings.warn(f"In cross-validation: {message}", category, stacklevel=5)
    if failures:
        notify(
            f"{len(failures)} of {counted(n_folds, 'fold')} could not be fitted, so the held-out figures "
            f"leave out their rows and may be too good. The first said: {failures[0]}"
        )


def running_forwards(model: Any, time: np.ndarray | None, groups: np.ndarray | None) -> Any:
    """The model, choosing its own complexity on folds that run forwards, if these rows have any."""
    if isinstance(model, FrozenEstimator):
        return model
    inner = [name for name in model.get_params() if name.rpartition("__")[2] == "cv"]
    try:
        folds = None if time is None else forward_folds(time, groups=groups)
    except InputError:  # One period has no future to leak.
        folds = None
    return model if folds is None else clone(model).set_params(**dict.fromkeys(inner, folds))


def _fit_fold(model: Any, train: Sample) -> Any:
    if isinstance(model, FrozenEstimator):
        return model
    present = None
    if isinstance(model, DecisionRule) and not (model.costs is None and model.priors is None):
        present = encode_labels(train.y if train.weights is None else train.y[train.weights > 0], "y")[0]
    params = given(sample_weight=train.weights, offset=train.offset, groups=train.groups)
    return for_classes(model, present).fit(train.X, train.y, **params)


def for_classes(model: Any, present: np.ndarray | None) -> Any:
    """An unfitted copy for a fold, with the costs and priors of the classes that it has."""
    model = for_folds(model)
    if present is not None:
        classes = present.tolist()
        if model.costs is not None:
            model.set_params(costs={truth: model.costs[truth] for truth in classes})
        if isinstance(model.priors, dict) and (total := sum(model.priors[truth] for truth in classes)):
            model.set_params(priors={truth: model.priors[truth] / total for truth in classes})
    return model
