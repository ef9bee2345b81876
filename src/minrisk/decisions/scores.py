"""Any classifier's scores, as an array of classes by rows, and those of rows that it was not fitted to."""

import warnings
from inspect import Parameter, signature
from math import ceil
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from minrisk.data.columns import Columns
from minrisk.data.picking import take_rows
from minrisk.data.vectors import as_vector, as_weights
from minrisk.decisions.rows import as_groups, class_positions, count_rows, given, take_params
from minrisk.errors import InputError, MinriskWarning
from minrisk.selection.folds import Fold, make_folds

# A few parameters that are learnt from this many rows cost about 1e-4 in log loss.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 10_000, 500
SOURCES = ("margins", "logits", "log probabilities")


class Labelled(NamedTuple):
    """`truth` is each row's position among the classes. `params` are the classifier's fit arguments."""

    X: Any
    y: np.ndarray
    truth: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None
    params: dict[str, Any]

    @classmethod
    def of(
        cls, classes: Any, X: Any, y: Any, weights: Any, offset: Any, groups: Any, params: dict[str, Any]
    ) -> "Labelled":
        X, n_rows = _indexable(X), count_rows(X)
        y, weights = as_vector(y, "y", n_rows), as_weights(weights, n_rows)
        # A class whose rows have no weight need not be one of the classifier's.
        truth = class_positions(
            classes, y if weights is None else np.where(weights, y, y[[weights.argmax()]])
        )
        offset = None if offset is None else as_vector(offset, "offset", n_rows)
        params = {name: _indexable(value) for name, value in params.items()}
        return cls(X, y, truth, weights, offset, as_groups(groups, n_rows), params)

    def weighed(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def scored(
        self, model: Any, source: str, rows: np.ndarray, train: np.ndarray | None = None
    ) -> np.ndarray:
        X = self.X if train is None and len(rows) == len(self.y) else _part(model, self.X, rows, train)
        with warnings.catch_warnings(action="ignore", category=MinriskWarning):  # The fit has named the gaps.
            return read_scores(model, source, X, None if self.offset is None else self.offset[rows])


def _indexable(value: Any) -> Any:
    return np.asarray(value) if hasattr(value, "__array__") and not hasattr(value, "shape") else value


def fit_arguments(model: Any, sample_weight: Any, offset: Any, groups: Any) -> dict[str, Any]:
    """Under the names that this model, or the steps of this pipeline, know them by."""
    if isinstance(model, FrozenEstimator):
        return {}
    if hasattr(model, "steps") and not get_config()["enable_metadata_routing"]:
        *earlier, (name, last) = model.steps
        params = {f"{name}__{k}": v for k, v in fit_arguments(last, sample_weight, offset, groups).items()}
        weighing = [name for name, step in earlier if has_fit_parameter(step, "sample_weight")]
        return params | given(**{f"{name}__sample_weight": sample_weight for name in weighing})
    params = _accepted(model, "fit", sample_weight=sample_weight, offset=offset)
    return params | (given(groups=groups) if has_fit_parameter(model, "groups") else {})


def _accepted(model: Any, method: str, **params: Any) -> dict[str, Any]:
    """Those that are set. The method must take them."""
    if params := given(**params):
        known = signature(getattr(model, method)).parameters
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in known.values())
        for name in () if takes_any else params.keys() - known.keys():
            raise InputError(f"{type(model).__name__} takes no {name}.")
    return params


def output_of(model: Any, method: str, X: Any, offset: Any) -> Any:
    return getattr(model, method)(X, **_accepted(model, method, offset=offset))


def softmax(scores: np.ndarray) -> np.ndarray:
    proba = np.exp(scores - scores.max(axis=0))
    proba /= proba.sum(axis=0)
    return proba


def read_scores(model: Any, source: str, X: Any, offset: Any = None) -> np.ndarray:
    if source != "log probabilities":
        scores = np.asarray(output_of(model, "decision_function", X, offset), dtype=np.float64)
        if scores.size == len(scores):
            return np.multiply.outer([-0.5, 0.5], scores.ravel())
        return np.ascontiguousarray(scores.T)
    with np.errstate(divide="ignore"):
        if hasattr(model, "predict_log_proba"):  # Naive Bayes's probabilities round to 0; their logs do not.
            logs = output_of(model, "predict_log_proba", X, offset)
            return np.ascontiguousarray(np.transpose(logs), dtype=np.float64)
        return np.log(np.transpose(output_of(model, "predict_proba", X, offset)), dtype=np.float64, order="C")


def source_of(fitted: Any, data: Labelled) -> str:
    """The decision function never rounds to certainty, so it is best wherever it gives the probabilities."""
    if not hasattr(fitted, "predict_proba"):
        return "margins"
    if hasattr(fitted, "decision_function"):
        rows = data.weighed()
        rows = rows[:: len(rows) // 50 + 1]
        logits, logs = (data.scored(fitted, source, rows) for source in SOURCES[1:])
        if logits.shape == logs.shape and np.abs(softmax(logits) - np.exp(logs)).max() < 1e-5:
            return "logits"
    return "log probabilities"


def for_folds(model: Any) -> Any:
    """An unfitted copy that skips inference, and bears with the levels that a fold lacks."""
    model = clone(model)
    params = model.get_params()
    skip_inference = {name: None for name in params if name.endswith("standard_errors")}
    lenient = {name: value.for_folds() for name, value in params.items() if isinstance(value, Columns)}
    return model.set_params(**skip_inference, **lenient)


def settled(fitted: Any) -> Any:
    """The knobs stay where they are, or each fold would search again."""
    if hasattr(fitted, "settled"):
        return fitted.settled()
    if hasattr(fitted, "steps"):
        return clone(fitted).set_params(**{fitted.steps[-1][0]: settled(fitted.steps[-1][1])})
    # A list of folds numbers the rows of the whole table.
    stale = [k for k, v in fitted.get_params().items() if k.split("__")[-1] == "cv" and isinstance(v, list)]
    return clone(fitted).set_params(**dict.fromkeys(stale, 5))


def _part(model: Any, X: Any, rows: np.ndarray, train: np.ndarray | None) -> Any:
    part = take_rows(X, rows)
    if train is not None and get_tags(model).input_tags.pairwise:
        return (part if hasattr(part, "tocsr") else np.asarray(part))[:, train]
    return part


def plan_folds(data: Labelled, cv: Any, random_state: Any, appetite: int = 1) -> list[Fold]:
    """Of a number of folds, only as many as give enough held-out rows: on a large table, one."""
    rows = data.weighed()
    if not isinstance(cv, Integral):
        folds = make_folds(cv, data.truth, groups=data.groups)
        return [Fold(*(part[np.isin(part, rows)] for part in fold)) for fold in folds]
    truth, groups = data.truth[rows], None if data.groups is None else data.groups[rows]
    n_units = len(rows) if groups is None else np.count_nonzero(np.bincount(groups))
    if n_units < 2:
        return []
    counts = np.bincount(truth)
    units = appetite * max(ENOUGH_ROWS, ENOUGH_OF_A_CLASS * len(rows) / counts[counts > 0].min())
    needed = units * len(rows) / n_units
    if groups is None and 2 * needed <= int(cv) * needed <= len(rows):
        is_test = np.zeros(len(rows), dtype=bool)
        size = min(int(2 * needed), len(rows) // int(cv))
        is_test[np.random.default_rng(random_state).choice(len(rows), size, replace=False)] = True
        return [Fold(rows[~is_test], rows[is_test])]
    folds = make_folds(cv, truth, stratify=True, groups=groups, random_state=random_state)
    return [Fold(rows[train], rows[test]) for train, test in folds[: ceil(len(folds) * needed / len(rows))]]


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))


def _score_fold(model: Any, source: str, data: Labelled, fold: Fold, n_classes: int) -> np.ndarray | str:
    """The scores, or why there are none."""
    if np.count_nonzero(np.bincount(data.truth[fold.train])) < n_classes or not len(fold.test):
        return "a fold lacks a class"
    with warnings.catch_warnings(action="ignore"):  # The fit on all rows has given them.
        try:
            params = take_params(data.params, fold.train, count_rows(data.X))
            fitted = clone(model).fit(
                _part(model, data.X, fold.train, fold.train), data.y[fold.train], **params
            )
            scores = data.scored(fitted, source, fold.test, fold.train)
        except (ValueError, LookupError) as error:  # Such as an encoder that meets a new level.
            return str(error).rstrip(".")
    return scores if np.isfinite(scores.max(axis=0)).all() else "a fold's scores are not finite"


def held_out_scores(
    fitted: Any, source: str, data: Labelled, folds: list[Fold], n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Row numbers, their scores from fits without them, and why there are none, if so.

    A class that no fold could score, such as one of a single row, gets its scores from `fitted`.
    """
    model, weighed = for_folds(settled(fitted)), data.weighed()
    present = np.bincount(data.truth[weighed]) > 0
    results = Parallel(n_jobs)(delayed(_score_fold)(model, source, data, f, present.sum()) for f in folds)
    parts = [(fold.test, scores) for fold, scores in zip(folds, results) if not isinstance(scores, str)]
    failure = None if parts else next(iter(results), "there is only one group")
    for rows, _ in parts:
        present[data.truth[rows]] = False
    if len(rest := weighed[present[data.truth[weighed]]]):
        parts.append((rest, data.scored(fitted, source, rest)))
    return np.concatenate([rows for rows, _ in parts]), np.hstack([scores for _, scores in parts]), failure
