"""What naive Bayes and discriminant analysis offer once they hold a fit."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from minrisk.data.class_moments import Labelled
from minrisk.data.columns import Columns
from minrisk.data.lazy import lazily
from minrisk.data.schema import Schema
from minrisk.data.table import Table, as_table, refuse_partitions
from minrisk.data.vectors import as_vector
from minrisk.errors import InputError, listed
from minrisk.inference.summary import Summary
from minrisk.models import by_partition
from minrisk.models.fitted_linear import Unfitted
from minrisk.models.generative import posterior
from minrisk.models.generative.far_values import TooFar
from minrisk.models.linear import LinearClassifier
from minrisk.models.linear_fit import UNSEEN_CLASS_LOSS
from minrisk.models.rows import Rows, class_numbers, read_any_rows, read_classes, read_more_rows
from minrisk.models.scoring_mixins import ScoredByAccuracy
from minrisk.models.table_reader import TableReader
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import check_jobs, own_threads

Array = np.ndarray
_TINY = 2**14  # Entries, below which taking charge of the threads would cost more than the work.


def labelled(rows: Rows) -> Labelled:
    assert rows.classes is not None
    return Labelled(lazily(np.asarray, rows.y, np.intp), rows.weights, len(rows.classes))


class GenerativeClassifier(ScoredByAccuracy, TableReader):
    """Its fit has a `schema`, `priors`, `posterior`, `reach`, `explain`, `sources` and `baseline`."""

    columns: Columns | None
    n_jobs: int | None
    classes_: Array
    fitted_: ClassVar[Any] = Unfitted()
    _keeps_integers: ClassVar[bool] = False
    takes_partitions: ClassVar[bool] = True

    def _hold(self, fit: Any, classes: Array) -> None:
        self.__dict__["fitted_"], fit.schema.owner = fit, type(self).__name__
        self.classes_, self.priors_, self.n_features_in_ = classes, fit.priors, fit.schema.n_columns
        self.loss_name_ = "log loss"

    def _threads(self, table: Table) -> AbstractContextManager[None]:
        return own_threads(self.n_jobs) if table.n_rows * table.n_columns > _TINY else nullcontext()

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Rows:
        self._check_options()
        X = X if isinstance(X, Rows) or is_partitioned(X) else as_table(X, self._keeps_integers)
        return read_any_rows(X, y, sample_weight, None, groups, True)

    def _read_batch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Rows:
        refuse_partitions(X, "partial_fit", "fit, which takes a Dask collection")
        is_first = "fitted_" not in vars(self)
        if is_first and classes is None:
            return self._read(X, y, sample_weight)
        self._check_options()
        known = read_classes(classes) if is_first else self.classes_
        if classes is not None and not np.array_equal(read_classes(classes), known):
            raise InputError(f"classes must stay {listed(known)}, as in the first call.")
        table = as_table(X, self._keeps_integers) if is_first else self.aligned(X)
        return read_more_rows(table, y, sample_weight, None, known)

    def _check_options(self) -> None:
        check_jobs(self.n_jobs)
        if not isinstance(self.columns, Columns | None):
            raise InputError(f"columns must be a minrisk.Columns; got {self.columns!r}.")
        if self.columns is not None and (self.columns.exposure, self.columns.offset) != (None, None):
            raise InputError(f"{type(self).__name__} takes no exposure or offset.")

    def aligned(self, X: Any) -> Table:
        return self.schema_.align(as_table(X, self._keeps_integers))

    @np.errstate(all="ignore")
    def _posterior(self, X: Any, finish: posterior.Finish) -> Array:
        with self._threads(table := self.aligned(X)):
            try:
                return self.fitted_.posterior(table, finish)
            except TooFar:
                return self.fitted_.posterior(self.fitted_.reach().drawn_in(table), finish)

    @property
    def schema_(self) -> Schema:
        return self.fitted_.schema

    @by_partition.giving(by_partition.per_class)
    def predict_proba(self, X: Any) -> Array:
        """Rows by `classes_`."""
        return self._posterior(X, posterior.probabilities).T

    @by_partition.giving(by_partition.per_class)
    def predict_log_proba(self, X: Any) -> Array:
        return self._posterior(X, posterior.log_probabilities).T

    @by_partition.giving(by_partition.class_scores)
    def decision_function(self, X: Any) -> Array:
        """The positive class's log odds, or with more classes the log probabilities less their mean."""
        scores = self._posterior(X, posterior.contrasts)
        return scores[0] if len(scores) == 1 else scores.T

    @by_partition.giving(by_partition.labels)
    def predict(self, X: Any) -> Array:
        """The likeliest class. `DecisionRule` takes costs into account."""
        numbers = self._posterior(X, posterior.likeliest)[0]
        return self.classes_.take(numbers)

    @by_partition.giving(by_partition.numbers)
    def row_losses(self, X: Any, y: Any) -> Array:
        """Each row's log loss. A class that was ruled out, or that training lacked, counts as 1e-15."""
        logs = self._posterior(X, posterior.log_probabilities)
        truth = class_numbers(self.classes_, as_vector(y, "y", logs.shape[1]))
        losses = -logs[truth, np.arange(len(truth))]
        return np.where((truth < 0) | (losses >= -posterior.NEVER / 2), UNSEEN_CLASS_LOSS, losses)

    @by_partition.giving(by_partition.explanations)
    @np.errstate(all="ignore")
    def explain(self, X: Any) -> Any:
        """What each of `explained_columns_` adds to each row's `decision_function`, from `baseline_`.

        Three or more classes add a middle axis. With text, or after a fit to a wide sparse matrix, the result
        is a SciPy sparse array, with an entry for each word that a row has.
        """
        return self.fitted_.explain(self.aligned(X))

    @property
    def explained_columns_(self) -> list[str]:
        return self.fitted_.sources()

    @property
    def baseline_(self) -> Any:
        with np.errstate(all="ignore"):
            scores = posterior.contrast(self.fitted_.baseline()) + posterior.prior_scores(
                np.log(self.priors_)
            )
        return scores[0] if len(scores) == 1 else scores

    @np.errstate(all="ignore")
    def summary(self, positive: Any = None) -> Summary:
        """The estimates. Of two classes, `positive` is the one whose odds any coefficients describe."""
        return self.fitted_.summary(self.classes_.tolist(), positive)

    def constant(self, X: Any, y: Any, sample_weight: Any = None) -> LinearClassifier:
        """The model that knows only the classes' shares, fitted anew."""
        return LinearClassifier().constant_on(self.schema_, X, y, sample_weight, None)
