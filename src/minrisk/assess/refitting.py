"""Fitting any estimator to some of the rows, each counted some number of times."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from minrisk.assess.anatomy import last_step, routes, splitters, weight_routes
from minrisk.assess.scoring import Sample
from minrisk.data.picking import take_rows
from minrisk.data.table import as_table
from minrisk.data.vectors import as_numbers, encode_labels
from minrisk.decisions.any_estimator import for_folds
from minrisk.decisions.priors import stated_priors
from minrisk.decisions.rows import class_positions, given, positions_in
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, counted
from minrisk.models.rows import read_classes
from minrisk.models.table_reader import TableReader
from minrisk.selection.bootstrap import next_seed, stream_of
from minrisk.selection.folds import Fold, forward_folds, make_folds

Array = np.ndarray
Result = TypeVar("Result")
_MOST_DRAWS = 30


class Labelled(NamedTuple):
    """Rows of positive weight. `origin` has their positions among the user's `n_given` rows.

    target: numbers, or positions among `classes`.
    """

    sample: Sample
    origin: Array
    n_given: int
    target: Array
    classes: Array | None

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, offset: Any, groups: Any, classify: bool) -> "Labelled":
        if scipy.sparse.issparse(X):
            X = X.tocsr()
        elif not (hasattr(X, "shape") or isinstance(X, list | tuple)):
            if hasattr(X, "collect") or not hasattr(X, "__array__"):
                raise InputError(f"X must be a table that is held in memory; got {type(X).__name__}.")
            X = np.asarray(X)
        sample = Sample.of(X, y, weights, offset, groups)
        n_given, origin = len(sample.y), np.arange(len(sample.y))
        if not classify:
            sample = replace(sample, y=as_numbers(sample.y, "y", n_given))
        if sample.weights is not None and not sample.weights.all():
            origin = np.flatnonzero(sample.weights)
            sample = sample.take(origin)
        if not classify:
            return cls(sample, origin, n_given, sample.y, None)
        classes = read_classes(np.unique(encode_labels(sample.y, "y")[0]))
        return cls(sample, origin, n_given, class_positions(classes, sample.y), classes)

    def given_folds(self, cv: Any) -> list[Fold] | None:
        """Folds that name the user's own row numbers, in ours. None for a count or a splitter."""
        if cv is None or isinstance(cv, Integral) or (hasattr(cv, "split") and not hasattr(cv, "test_fold")):
            return None
        return within(make_folds(cv, np.zeros(self.n_given)), self.origin)


def within(folds: list[Fold], rows: Array) -> list[Fold]:
    """The same folds, as positions among these rows, which may repeat. Folds that lose a side are dropped."""
    parts = [Fold(*(np.flatnonzero(np.isin(rows, side)) for side in fold)) for fold in folds]
    return [fold for fold in parts if len(fold.train) and len(fold.test)]


def _is_tree(model: Any) -> bool:
    return type(model).__module__.startswith("sklearn.tree.")


def _stops_early(model: Any) -> bool:
    return bool(getattr(model, "early_stopping", False))


def readied(model: Any, X: Any) -> Any:
    """X after the conversions that each of many fits of this model would otherwise repeat."""
    if isinstance(model, TableReader):
        return as_table(X)
    return X.astype(np.float32) if _is_tree(model) and type(X) is np.ndarray and X.dtype == np.float64 else X


def _forget_absent(model: Any, classes: Array, is_present: Array, with_priors: bool) -> None:
    """Take the classes that a part of the rows lacks out of the costs, and perhaps the priors."""
    absent, parts = classes[~is_present].tolist(), (model, *model.get_params().values())
    if any(isinstance(part, FrozenEstimator) and is_classifier(part) for part in parts):
        return  # It knows every class, and is the user's own, not a copy.
    for part in parts:
        if isinstance(part, DecisionRule) and isinstance(part.costs, dict):
            part.costs = {truth: costs for truth, costs in part.costs.items() if truth not in absent}
        if with_priors and hasattr(part, "get_params") and not isinstance(part, type):
            for name in {"priors", "class_prior"} & set(part.get_params(deep=False)):
                if (priors := stated_priors(part, classes)) is not None and priors[is_present].any():
                    setattr(part, name, (priors[is_present] / priors[is_present].sum()).tolist())


def answers(fitted: Any, X: Any, offset: Any, classes: Array | None, votes: bool = False) -> Array:
    """Predictions; or rows by `classes`, of probabilities or else of 1 for the predicted class."""
    options = given(offset=offset)
    if classes is None:
        return np.asarray(fitted.predict(X, **options), dtype=np.float64).reshape(-1)
    if votes or not hasattr(fitted, "predict_proba"):
        chosen = class_positions(classes, np.asarray(fitted.predict(X, **options)))
        return 1.0 * (chosen[:, None] == np.arange(len(classes)))
    own = np.asarray(fitted.predict_proba(X, **options), dtype=np.float64)
    if np.array_equal(fitted.classes_, classes):
        return own
    proba = np.zeros((len(own), len(classes)))
    proba[:, positions_in(classes, fitted.classes_)] = own
    return proba


class Refitter:
    """A row that counts several times has that weight, where weights reach every step of the model.

    Otherwise it is copied, and the model's inner folds are made before the copying. If the model holds out
    rows in a way that cannot be steered, no row is copied.
    """

    def __init__(self, model: Any, data: Labelled, time: Array | None = None) -> None:
        self.model, self.data, self.time = for_folds(model), data, time
        self.X, self.options = readied(model, data.sample.X), self.model.get_params()
        self.weight_names, is_weighed = weight_routes(model)
        self.group_names, self.offset_names = routes(model, "groups"), routes(model, "offset")
        self.splitters, has_hidden_split = splitters(model)
        self.copies = not (is_weighed or has_hidden_split)
        last = last_step(model)
        if data.sample.groups is None and getattr(last, "formula", None) and not _stops_early(last):
            # Folds keep copies together. As groups they would also make a smooth term too stiff.
            self.group_names, self.splitters = [], dict.fromkeys(self.splitters, False)
        self.seed_names = [name for name in self.options if name.rpartition("__")[2] == "random_state"]
        self.listed = {name: data.given_folds(self.options[name]) for name in self.splitters}
        self.fits_all_rows = False
        if data.sample.offset is not None and not self.offset_names:
            raise InputError(f"{type(last).__name__} takes no offset.")

    def arguments(self, rows: Array, counts: Array | None, seed: int | None) -> tuple[Array, dict[str, Any]]:
        """The rows to pass, some perhaps repeated, and the other arguments of `fit`."""
        sample = self.data.sample
        weights, groups = None if sample.weights is None else sample.weights[rows], sample.groups
        if counts is not None and self.copies:
            if weights is not None and not self.weight_names:  # So they become copies too, on average.
                luck = stream_of(next_seed(seed or 0)).random(len(rows))
                counts = (counts * weights / weights.mean() + luck).astype(np.intp)
            rows, groups = np.repeat(rows, counts), np.arange(len(sample.y)) if groups is None else groups
            weights = None if sample.weights is None else sample.weights[rows]
        elif counts is not None:
            weights = counts.astype(np.float64) if weights is None else counts * weights
        arguments = dict.fromkeys(self.weight_names, weights)
        for names, values in ((self.group_names, groups), (self.offset_names, sample.offset)):
            arguments |= dict.fromkeys(names, None if values is None else values[rows])
        return rows, given(**arguments)

    def fit(self, rows: Array, counts: Array | None = None, seed: int | None = None) -> Any:
        """With a seed, every random part of the model takes that one."""
        has_copies = counts is not None and self.copies
        (rows, arguments), model = self.arguments(rows, counts, seed), clone(self.model)
        folds = given(**{name: self._inner_folds(name, rows, has_copies, seed) for name in self.splitters})
        if changes := folds | dict.fromkeys(self.seed_names if seed is not None else (), seed):
            model.set_params(**changes)
        X, y = take_rows(self.X, rows), self.data.sample.y[rows]
        if (classes := self.data.classes) is not None:
            is_present = np.bincount(self.data.target[rows], minlength=len(classes)) > 0
            if not is_present.all():  # A resample can be drawn again, and then it keeps the priors.
                _forget_absent(model, classes, is_present, with_priors=counts is None)
        if _is_tree(model) and type(X) is np.ndarray:
            X = np.asfortranarray(X)  # A split reads one column at a time.
        model.fit(X, y, **arguments)
        return model.set_params(**{name: self.options[name] for name in folds}) if folds else model

    def _inner_folds(self, name: str, rows: Array, has_copies: bool, seed: int | None) -> list[Fold] | None:
        """None where the model's own are right."""
        cv, groups = self.options[name], self.data.sample.groups
        if (listed := self.listed[name]) is not None:
            return within(listed, rows)
        if self.time is not None and np.any(self.time[rows] != self.time[rows[0]]):
            return forward_folds(self.time[rows], groups=None if groups is None else groups[rows])
        if self.splitters[name] and (isinstance(cv, Integral) or not has_copies):
            return None
        if groups is None and not has_copies:
            return None
        distinct, position = np.unique(rows, return_inverse=True)
        folds = make_folds(
            5 if cv is None else cv,
            self.data.target[distinct],
            stratify=is_classifier(self.model),
            groups=None if groups is None else groups[distinct],
            random_state=seed or 0,
        )
        return within(folds, position)

    def first_fittable(
        self, fit: Callable[[Array, Array, int], Result], draw: Callable[[int], Array], seed: int
    ) -> tuple[Result, Array, int]:
        """`fit(rows, counts, seed)`, each row's count, and the seed. A draw may lack a second class, say."""
        for _ in range(_MOST_DRAWS):
            counts = draw(seed)
            rows = np.flatnonzero(counts)
            try:
                return fit(rows, counts[rows], seed), counts, seed
            except ValueError as error:
                failure, seed = error, next_seed(seed)
            if not self.fits_all_rows:  # If a row or an option is at fault, another draw would only hide it.
                everyone = np.arange(len(counts))
                fit(everyone, np.ones(len(counts), dtype=np.uint8), seed)
                self.fits_all_rows = True
        raise InputError(
            f"The model could not be fitted to {counted(_MOST_DRAWS, 'resample')} in a row: {failure}"
        )
