"""Naive Bayes, as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from minrisk.data.columns import Columns
from minrisk.errors import InputError, notify
from minrisk.models.generative.bayes_fit import BayesFit
from minrisk.models.generative.bayes_learning import check_likelihood, first_batch, later_batch
from minrisk.models.generative.classifier import GenerativeClassifier, labelled
from minrisk.models.generative.posterior import read_priors
from minrisk.models.rows import Rows
from minrisk.runtime.passes import is_partitioned


@dataclass(eq=False, repr=False)
class NaiveBayes(GenerativeClassifier):
    """Takes the columns to be independent within each class. Missing values and unseen levels are skipped.

    likelihood: "bernoulli" (of X > 0), "multinomial", "gaussian", "categorical", or {column: one of these}.
        "auto" makes Booleans Bernoulli, labels categorical, text multinomial, and numbers Gaussian, unless
        there are ten or more, mostly zero and never negative, which are then multinomial counts.
    smoothing: added to every count. 0 gives the maximum likelihood estimate.
    priors: a mapping by class, or a list in sorted class order. By default the classes' shares.
    columns: a `Columns`, for text and categories.
    """

    likelihood: Any = "auto"
    _: KW_ONLY
    smoothing: float = 1.0
    priors: Any = None
    columns: Columns | None = None
    n_jobs: int | None = None

    _keeps_integers = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` are accepted, and not needed: nothing here is resampled."""
        is_boolean = is_partitioned(X) and hasattr(X, "chunks") and X.dtype == bool
        self._learn(self._read(X, y, sample_weight, None if is_partitioned(X) else groups), None, is_boolean)
        for notice in self.fitted_.notices():
            notify(*notice)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, with any new levels and words. The result is that of one fit to all of them.

        The first call settles the likelihoods, and needs all `classes`, named or in its rows.
        """
        return self._learn(self._read_batch(X, y, classes, sample_weight), vars(self).get("fitted_"))

    @np.errstate(all="ignore")
    def _learn(self, rows: Rows, earlier: BayesFit | None, is_boolean: bool = False) -> Self:
        assert rows.classes is not None
        table, smoothing = rows.table, float(self.smoothing)
        with self._threads(table):
            if earlier is None:
                fit = first_batch(table, labelled(rows), self.likelihood, self.columns, smoothing, is_boolean)
            else:
                fit = later_batch(earlier, table, labelled(rows), smoothing)
        fit.priors = read_priors(self.priors, rows.classes, fit.weights.total)
        return self.adopt(fit, rows.classes)

    def _check_options(self) -> None:
        super()._check_options()
        check_likelihood(self.likelihood)
        if not (isinstance(self.smoothing, Real) and 0 <= self.smoothing < 1e100):
            raise InputError(f"smoothing must be a number of 0 or more; got {self.smoothing!r}.")

    def adopt(self, fit: BayesFit, classes: np.ndarray) -> Self:
        """Become the fitted model that these describe."""
        self._hold(fit, classes)
        return self

    @property
    def likelihoods_(self) -> dict[str, str]:
        """Each predictor's likelihood."""
        return self.fitted_.likelihoods()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.likelihood == "multinomial"
        tags.classifier_tags.poor_score = self.likelihood in ("multinomial", "bernoulli", "categorical")
        return tags
