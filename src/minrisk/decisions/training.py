"""What a rule learns about its fitted classifier: whether to calibrate it, and how sure it is of new rows."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from minrisk.data.lazy import lazily, total
from minrisk.data.picking import take_rows
from minrisk.data.table import needs_all_rows
from minrisk.decisions.any_estimator import fit_arguments
from minrisk.decisions.calibration import Calibrator, as_counts, could_gain, fit_calibrator
from minrisk.decisions.folding import ENOUGH_ROWS, Folding, HeldOutScores
from minrisk.decisions.priors import class_shares, implied_priors, learnt_priors, reweighted, stated_priors
from minrisk.decisions.scores import Labelled, source_of
from minrisk.errors import InputError, listed, notify
from minrisk.models.fitted_linear import Classification
from minrisk.models.rows import Rows, read_any_rows
from minrisk.runtime.caching import cached_property
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import own_threads
from minrisk.selection.folds import thinned

Array = np.ndarray
_BALANCING = ("class_weight", "scale_pos_weight", "priors", "class_prior")


class Trial:
    """Folds are fitted only if something asks for their scores. Values per row may be lazy."""

    def __init__(self, folding: Folding, method: str) -> None:
        self.folding, self.method = folding, method
        self.fitted, self.data, self.is_frozen = folding.fitted, folding.data, folding.is_frozen

    @cached_property
    def source(self) -> str:
        return source_of(self.fitted, self.folding.at_hand)

    @cached_property
    def shares(self) -> Array:
        return class_shares(self.data.truth, self.data.weights, len(self.fitted.classes_))

    @cached_property
    def stated(self) -> Array | None:
        return stated_priors(self.fitted, self.fitted.classes_)

    @cached_property
    def held_out(self) -> HeldOutScores:
        appetite = 4 if self.method == "isotonic" else 1  # Its error falls more slowly with the rows.
        return self.folding.held_out(self.source, appetite)

    def trained_on(self, priors: Array | None) -> tuple[Any, Any, Any]:
        """X, its offset, and its weights under these priors."""
        return self.data.X, self.data.offset, reweighted(self.data.truth, self.data.weights, priors)

    def tested_on(self, priors: Array | None) -> tuple[Any, Any, Any]:
        """The held-out part of X, its scores, and its weights under these priors."""
        X, truth, weights = self._held_out_of(self.data.X, self.data.truth, self.data.weights)
        return X, self.held_out.scores, reweighted(truth, weights, priors)

    def _held_out_of(self, *values: Any) -> list[Any]:
        return [own if own is None else lazily(take_rows, own, self.held_out.rows) for own in values]

    def _gathered(self) -> list[Any]:
        """In memory: the held-out scores, and those rows' classes, weights and groups."""
        vectors = self._held_out_of(self.data.truth, self.data.weights, self.data.groups)
        parts = total(lambda *own: [own], self.held_out.scores, *vectors)
        return [None if each[0] is None else np.concatenate(each, axis=-1) for each in zip(*parts)]

    def _some_training_rows(self) -> tuple[Array, Array, Array]:
        """Their scores, classes and counts."""
        data = self.folding.at_hand
        rows = thinned(data.weighed(), 2 * ENOUGH_ROWS)
        counts = as_counts(take_rows(data.weights, rows), len(rows))
        return data.scored(self.fitted, self.source, rows), data.truth[rows], counts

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
        if (failure := self.held_out.failure) and is_optional:
            return Calibrator(
                note=f"The probabilities are not calibrated: no fold could be fitted ({failure})."
            )
        if failure:
            notify(
                f"No fold could be fitted ({failure}), so calibration uses training rows and may be too sure."
            )
        scores, truth, weights, groups = self._gathered()
        with own_threads():
            return fit_calibrator(
                "sigmoid" if self.method == "auto" and not is_optional else self.method,
                self.source,
                scores,
                truth,
                as_counts(reweighted(truth, weights, self.stated), len(truth)),
                groups,
                # These may be the rows that it was fitted to, and there every model looks too modest.
                may_sharpen=not (self.is_frozen and is_optional),
            )

    def assumed_priors(self, calibrator: Calibrator) -> Array:
        """Those behind the calibrated probabilities. Only a map with intercepts moves them to the rows'."""
        if self.stated is not None:
            return self.stated
        if calibrator.method in ("sigmoid", "isotonic") or not self._may_assume_other_shares():
            return self.shares
        if calibrator.method == "none" and (learnt := learnt_priors(self.fitted)) is not None:
            return learnt
        scores, truth, counts = self._some_training_rows()
        implied = implied_priors(calibrator.probabilities(scores), truth, counts)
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
        if not isinstance(self.fitted, Classification):
            return True
        scores, truth, counts = self._some_training_rows()
        # All the terms, also those that a search left out.
        n_terms = self.fitted.fitted_.coef.shape[-1] - 1 - len(self.fitted.schema_.base_terms(True))
        optimism = n_terms * (len(self.shares) - 1) * len(truth) / self.folding.n_units
        return could_gain(scores, truth, counts, optimism)


def fit_clone(
    rule: Any, X: Any, y: Any, weights: Any, offset: Any, groups: Any, params: dict[str, Any]
) -> Folding:
    """Of the rule's classifier."""
    classifier, options = rule.classifier, (rule.cv, rule.random_state, rule.n_jobs)
    arguments = params | fit_arguments(classifier, weights, offset, groups)
    if not (is_partitioned(X) or isinstance(X, Rows)):
        fitted = clone(classifier).fit(X, y, **arguments)
        return Folding(
            fitted, Labelled.of(fitted.classes_, X, y, weights, offset, groups, arguments), *options
        )
    if params or not (
        isinstance(classifier, FrozenEstimator) or getattr(classifier, "takes_partitions", False)
    ):
        raise needs_all_rows(
            f"{type(classifier).__name__}, as it is set up,",
            "a linear or generative classifier of minrisk's, or a fitted one in a FrozenEstimator",
        )
    rows = read_any_rows(X, y, weights, offset, groups, True)
    if not rows.table.is_partitioned:
        return fit_clone(rule, rows.table.native, rows.labels, rows.weights, rows.offset, rows.groups, params)
    from minrisk.decisions.partitioned_folding import PartitionedFolding

    return PartitionedFolding.of(clone(classifier).fit(rows, None), rows, *options)
