"""What a rule learns about its fitted classifier: whether to calibrate it, and how sure it is of new rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from minrisk.data.lazy import sampled
from minrisk.data.picking import take_rows
from minrisk.data.table import needs_all_rows
from minrisk.decisions.calibration import Calibrator, as_counts, could_gain, fit_calibrator
from minrisk.decisions.priors import class_shares, implied_priors, learnt_priors, reweighted, stated_priors
from minrisk.decisions.scores import (
    ENOUGH_ROWS,
    Labelled,
    at_most,
    fit_arguments,
    held_out_scores,
    plan_folds,
    source_of,
)
from minrisk.errors import InputError, listed, notify
from minrisk.models.rows import Rows, read_any_rows
from minrisk.runtime.caching import cached_property
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import own_threads

_BALANCING = ("class_weight", "scale_pos_weight", "priors", "class_prior")


class Scored(NamedTuple):
    """Held-out rows' scores, classes by rows. `failure` says why they are training rows after all."""

    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    failure: str | None


@dataclass
class Trial:
    """A fitted classifier and its rows. Folds are fitted only if something asks for their scores."""

    fitted: Any
    data: Labelled
    method: str
    cv: Any
    random_state: Any
    n_jobs: int | None

    @property
    def is_frozen(self) -> bool:
        return isinstance(self.fitted, FrozenEstimator)

    @cached_property
    def source(self) -> str:
        return source_of(self.fitted, self.data)

    @cached_property
    def shares(self) -> np.ndarray:
        return class_shares(self.data.truth, self.data.weights, len(self.fitted.classes_))

    @cached_property
    def stated(self) -> np.ndarray | None:
        return stated_priors(self.fitted, self.fitted.classes_)

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray, str | None]:
        if self.is_frozen:
            return (rows := self.data.weighed()), self.data.scored(self.fitted, self.source, rows), None
        appetite = 4 if self.method == "isotonic" else 1  # Its error falls more slowly with the rows.
        folds = plan_folds(self.data, self.cv, self.random_state, appetite)
        return held_out_scores(self.fitted, self.source, self.data, folds, self.n_jobs)

    def weights(self, rows: np.ndarray, priors: np.ndarray | None) -> np.ndarray | None:
        weights = None if self.data.weights is None else self.data.weights[rows]
        return weights if priors is None else reweighted(self.data.truth[rows], weights, priors)

    @cached_property
    def scored(self) -> Scored:
        rows, scores, failure = self.held_out
        groups = None if self.data.groups is None else self.data.groups[rows]
        return Scored(scores, self.data.truth[rows], self.weights(rows, None), groups, failure)

    def trained_on(self, priors: np.ndarray | None) -> tuple[Any, Any, Any]:
        """X, its offset, and its weights under these priors."""
        return self.data.X, self.data.offset, self.weights(np.arange(len(self.data.y)), priors)

    def tested_on(self, priors: np.ndarray | None) -> tuple[Any, Any, Any]:
        """The held-out part of X, its scores, and its weights under these priors."""
        rows, scores, _ = self.held_out
        return take_rows(self.data.X, rows), scores, self.weights(rows, priors)

    @property
    def n_units(self) -> int:
        """At worst, a group's rows are copies of one."""
        weighed = self.data.weighed()
        return len(weighed) if self.data.groups is None else len(np.unique(self.data.groups[weighed]))

    def calibrator(self) -> Calibrator:
        is_optional = self.method == "auto" and hasattr(self.fitted, "predict_proba")
        if self.method == "none":
            return Calibrator()
        shares = self.shares if self.stated is None else self.shares * self.stated
        if absent := listed(self.fitted.classes_[shares == 0].tolist()):
            if is_optional:
                return Calibrator(note=f"The probabilities are not calibrated: {absent} has no weight.")
            raise InputError(f"Calibration needs rows of every class, and {absent} has none, or no weight.")
        if len(shares) < 2 or (is_optional and not self._could_gain()):
            return Calibrator(
                note="The probabilities need no calibration: the model was fitted to their log loss, and has "
                "too few terms to overfit it."
            )
        scores, truth, weights, groups, failure = self.scored
        if failure and is_optional:
            return Calibrator(
                note=f"The probabilities are not calibrated: no fold could be fitted ({failure})."
            )
        if failure:
            notify(
                f"No fold could be fitted ({failure}), so calibration uses training rows and may be too sure."
            )
        weights = weights if self.stated is None else reweighted(truth, weights, self.stated)
        with own_threads():
            return fit_calibrator(
                "sigmoid" if self.method == "auto" and not is_optional else self.method,
                self.source,
                scores,
                truth,
                as_counts(weights, len(truth)),
                groups,
                # These may be the rows that it was fitted to, and there every model looks too modest.
                may_sharpen=not (self.is_frozen and is_optional),
            )

    def assumed_priors(self, calibrator: Calibrator) -> np.ndarray:
        """Those behind the calibrated probabilities. Only a map with intercepts moves them to the rows'."""
        if self.stated is not None:
            return self.stated
        if calibrator.method in ("sigmoid", "isotonic") or not self._may_assume_other_shares():
            return self.shares
        if calibrator.method == "none" and (learnt := learnt_priors(self.fitted)) is not None:
            return learnt
        rows = at_most(self.data.weighed(), 2 * ENOUGH_ROWS)
        proba = calibrator.probabilities(self.data.scored(self.fitted, calibrator.source, rows))
        implied = implied_priors(proba, self.data.truth[rows], as_counts(self.weights(rows, None), len(rows)))
        return self.shares if implied is None else implied

    def _may_assume_other_shares(self) -> bool:
        """Whether it was fitted to other rows, or it or a model within it gives the classes other weights."""
        if self.is_frozen:
            return True
        options = [(name.split("__")[-1], value) for name, value in self.fitted.get_params().items()]
        return any(
            value is False if name == "fit_prior" else name in _BALANCING and value is not None
            for name, value in options
        )

    def _could_gain(self) -> bool:
        """Spares the folds for a logistic model with many rows to a term."""
        from minrisk.models.fitted_linear import Classification

        if not isinstance(self.fitted, Classification):
            return True
        rows = at_most(self.data.weighed(), 2 * ENOUGH_ROWS)
        # All the terms, also those that a search left out.
        n_terms = self.fitted.fitted_.coef.shape[-1] - 1 - len(self.fitted.schema_.base_terms(True))
        optimism = n_terms * (len(self.shares) - 1) * len(rows) / self.n_units
        scores = self.data.scored(self.fitted, self.source, rows)
        return could_gain(
            scores, self.data.truth[rows], as_counts(self.weights(rows, None), len(rows)), optimism
        )


def try_out(
    classifier: Any,
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    groups: Any,
    params: dict[str, Any],
    options: Any,
) -> Trial:
    """Fit a clone of the classifier. `options` are the trial's own fields."""
    arguments = params | fit_arguments(classifier, weights, offset, groups)
    if not (is_partitioned(X) or isinstance(X, Rows)):
        fitted = clone(classifier).fit(X, y, **arguments)
        return Trial(fitted, Labelled.of(fitted.classes_, X, y, weights, offset, groups, arguments), *options)
    if params or not (
        isinstance(classifier, FrozenEstimator) or getattr(classifier, "takes_partitions", False)
    ):
        raise needs_all_rows(
            f"{type(classifier).__name__}, as it is set up,",
            "a linear or generative classifier of minrisk's, or a fitted one in a FrozenEstimator",
        )
    rows: Any = read_any_rows(X, y, weights, offset, groups, True)
    if not rows.table.is_partitioned:
        return try_out(
            classifier,
            rows.table.native,
            rows.labels,
            rows.weights,
            rows.offset,
            rows.groups,
            params,
            options,
        )
    from minrisk.decisions.partitioned_trial import PartitionedTrial

    fitted, sample = clone(classifier).fit(rows, None), rows.sample
    own = (sampled(rows.table.native), sample.labels, sample.weights, sample.offset, sample.groups)
    data = Labelled.of(fitted.classes_, *own, {})
    trial = PartitionedTrial(fitted, data, *options)
    trial.rows = rows
    return trial
