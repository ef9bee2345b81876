"""A classifier's probabilities, calibrated and then moved to new priors."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.vectors import as_weights
from minrisk.decisions.any_estimator import output_of
from minrisk.decisions.calibration import Calibrator, as_counts
from minrisk.decisions.costs import as_probabilities
from minrisk.decisions.priors import likeliest_priors, shifted
from minrisk.decisions.scores import read_scores
from minrisk.errors import InputError, counted, listed, notify
from minrisk.models.class_priors import as_priors

Array = np.ndarray


class Beliefs(NamedTuple):
    """training_priors: those behind the calibrated probabilities. priors: the new ones, as given."""

    classifier: Any
    classes: Array
    calibrator: Calibrator
    training_priors: Array | None
    priors: Any

    @property
    def has_probabilities(self) -> bool:
        return self.calibrator.method != "none" or hasattr(self.classifier, "predict_proba")

    def of_rows(self, X: Any, offset: Any) -> Array:
        return self._under_priors(self._calibrated(X, offset))

    def of_scores(self, scores: Array) -> Array:
        return self._under_priors(self.calibrator.probabilities(scores))

    def likeliest_priors(self, X: Any, sample_weight: Any, offset: Any) -> Array:
        proba = self._calibrated(X, offset)
        counts = as_counts(as_weights(sample_weight, len(proba)), len(proba))
        shares, errors = likeliest_priors(proba, self._old_priors(), counts)
        if errors.max() > 0.1:
            notify(
                f"These {counted(len(proba), 'row')} say little about the classes' shares: the estimate has "
                f"a standard error of {errors.max():.2f}."
            )
        return shares

    def prior_ratios(self) -> Array:
        return as_priors(self.priors, self.classes) / self._old_priors()

    def _calibrated(self, X: Any, offset: Any) -> Array:
        classifier, calibrator = self.classifier, self.calibrator
        if calibrator.method != "none":
            proba = calibrator.probabilities(read_scores(classifier, calibrator.source, X, offset))
        elif self.has_probabilities:
            proba = output_of(classifier, "predict_proba", X, offset)
        else:
            proba = 1.0 * (output_of(classifier, "predict", X, offset)[:, None] == self.classes)
        return as_probabilities(proba, len(self.classes))

    def _under_priors(self, proba: Array) -> Array:
        return proba if self.priors is None else shifted(proba, self.prior_ratios())

    def _old_priors(self) -> Array:
        if self.training_priors is None or not self.has_probabilities:
            raise InputError(
                "New priors need probabilities, and the classes' shares in training. Fit a DecisionRule to "
                "labelled rows, which learns both."
            )
        if absent := self.classes[self.training_priors == 0].tolist():
            raise InputError(f"New priors need training rows of every class, and {listed(absent)} had none.")
        return self.training_priors
