"""The estimators that choose their own model."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import NotFittedError

from minrisk.assess.comparison import Comparison
from minrisk.auto.candidates import NAMES, Fitter, suitable
from minrisk.auto.contest import Contest, row_losses
from minrisk.auto.copies import with_copies_grouped
from minrisk.auto.leaks import giveaways
from minrisk.auto.smooth_models import about_terms
from minrisk.auto.survey import Step, Survey, lone_classes, survey
from minrisk.auto.trials import plan
from minrisk.auto.variables import as_parsed
from minrisk.auto.verdict import Verdict
from minrisk.data.columns import Columns
from minrisk.data.schema import Schema
from minrisk.data.table import needs_all_rows
from minrisk.data.vectors import as_numbers
from minrisk.decisions.rows import given
from minrisk.errors import DataWarning, InputError, MinriskWarning, check_choice, notify
from minrisk.inference.evidence import KINDS
from minrisk.models import by_partition
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_fit import measure_name
from minrisk.models.rows import Rows, read_any_rows
from minrisk.models.scoring_mixins import ScoredByAccuracy, ScoredByR2
from minrisk.models.table_reader import TableReader
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import check_jobs, own_threads
from minrisk.selection.folds import Fold
from minrisk.solvers.settings import check_seed

Array = np.ndarray
_LEAST_OF_A_CLASS = 5000
_WORTH_A_WARNING = ("identifier", "leak", "stray", "copies", "lone")


def _about_sample(n_sampled: int, n_rows: int) -> Step:
    text = f"The model was chosen and tested on a sample of {n_sampled:,} rows, and fitted to all {n_rows:,}"
    return Step(None, "sample", text)


def _refit(on_sample: Fitter, name: str, whole: Rows) -> Any:
    """The sample settles the candidate's terms. All rows then settle its penalty and coefficients."""
    with warnings.catch_warnings(action="ignore", category=MinriskWarning):
        model = on_sample.fit(name)
    if not on_sample.terms:
        return clone(model).fit(whole, None)
    unfitted = clone(model).set_params(formula=as_parsed(on_sample.terms, whole.table))
    return unfitted.fit(whole, None).set_params(formula=model.formula)


@dataclass(eq=False, repr=False)
class AutoModel(TableReader):
    takes_partitions = True

    _: KW_ONLY
    candidates: Sequence[str] | None = None
    columns: Columns | None = None
    standard_errors: str | None = "auto"
    cv: Any = 5
    progress: bool = True
    n_jobs: int | None = None
    random_state: Any = 0

    def _plain(self) -> Any:
        """The linear model with the same loss."""
        raise NotImplementedError

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds."""
        check_seed(self.random_state)
        check_jobs(self.n_jobs)
        check_choice("standard_errors", self.standard_errors, KINDS)
        if is_partitioned(X) and not isinstance(self.cv, Integral):
            raise needs_all_rows("An automatic model with folds of your own", "a count for cv")
        whole: Any = read_any_rows(X, y, sample_weight, offset, groups, isinstance(self, ClassifierMixin))
        loss, is_sampled = self._plain()._loss_for(whole), whole.table.is_partitioned
        rows = whole.in_memory(_LEAST_OF_A_CLASS, self.random_state) if is_sampled else whole
        with own_threads(self.n_jobs), closing(Clock(None, self.progress)) as clock:
            found, copies = survey(rows.table, self.columns), list[Step]()
            if isinstance(self.cv, Integral):
                rows, copies = with_copies_grouped(rows, found)
            nests = plan(rows, self.cv, self.random_state)
            names = self._names(found, rows, loss)
            steps = [*found.steps, *giveaways(found.variables or [], rows), *copies, *lone_classes(rows)]
            if is_sampled:
                names = [name for name in names if "multiplicative" not in name or whole.y.min() >= 0]
                steps.append(_about_sample(len(rows.y), len(whole.y)))
            for step in steps:
                if step.kind in _WORTH_A_WARNING:
                    notify(str(step), DataWarning)
            own_folds = [] if isinstance(self.cv, Integral) else [nest.outer for nest in nests]
            final = Fitter(found, rows._replace(kept=None), self, loss.n_outputs, own_folds, is_final=True)
            clock.begin("Trying the candidates", 1.0)
            contest = Contest(names, rows, final.for_part, measure_name(loss, estimates_theta(loss)), clock)
            outcome = contest.run(nests)
            clock.begin("Fitting all rows", 1.0)
            final.on_fit = lambda count: clock.report(lambda: f"{outcome.chosen}, fit {count}")
            model = _refit(final, outcome.chosen, whole) if is_sampled else final.fit(outcome.chosen)
        model.schema_.owner = type(self).__name__
        self.adopt(model, Verdict.of(outcome, steps + about_terms(final.terms, rows.table)))
        self.comparison_: Comparison | None = outcome.comparison
        self.fold_models_ = [
            (Fold(rows.originals[train], rows.originals[test]), replace(self).adopt(own, self.verdict_))
            for (train, test), own in (() if is_sampled else outcome.tested)
        ]
        return self

    def _names(self, found: Survey, rows: Rows, loss: Loss) -> list[str]:
        names = suitable(found, rows, loss)
        if self.candidates is None:
            return names
        wanted = [self.candidates] if isinstance(self.candidates, str) else list(self.candidates)
        for name in wanted:
            check_choice("Each of candidates", name, NAMES)
        if not set(wanted) & set(names) and len(names) > 1:
            raise InputError(f"None of candidates suits this table. These do: {', '.join(names)}.")
        return [name for name in names if name in wanted or name == "constant"]

    def adopt(self, model: Any, verdict: Verdict) -> Self:
        """Become the fitted model that these describe."""
        self.model_, self.verdict_ = model, verdict
        self.comparison_ = None
        self.n_features_in_ = model.n_features_in_
        if hasattr(model, "classes_"):
            self.classes_ = model.classes_
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "model_":
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        is_result = name.endswith("_") and not name.startswith("_")
        if is_result or name in ("effects", "explain", "plot_effects", "predict_interval"):
            return getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def schema_(self) -> Schema:
        return self.model_.schema_

    @property
    def loss_name_(self) -> str:
        return self.verdict_.loss_name

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self.model_.predict(X, **given(offset=offset))

    @by_partition.giving(by_partition.numbers)
    def row_losses(self, X: Any, y: Any, offset: Any = None) -> Array:
        """Each row's `loss_name_`."""
        is_squared = self.loss_name_ == "squared error"
        return row_losses(self.model_, X, as_numbers(y, "y", len(y)) if is_squared else y, offset, is_squared)

    def constant(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Any:
        """The model with this one's loss, exposure and offset, and only an intercept, fitted anew."""
        return self._plain().constant_on(self.schema_, X, y, sample_weight, offset)

    def settled(self) -> Any:
        """An unfitted copy of the chosen model."""
        return clone(self.model_)

    def summary(self, positive: Any = None) -> Any:
        """That of `model_`, with the steps that were taken and the reason for the choice."""
        summary = self.model_.summary(positive)
        summary.notes = [*summary.notes, *(step["text"] for step in self.verdict_.steps), str(self.verdict_)]
        return summary


@dataclass(eq=False, repr=False)
class AutoRegressor(ScoredByR2, AutoModel):
    """Tries the readable models that suit a table, and refits the simplest that is as good as the best.

    loss: as in `LinearRegressor`. It fits the candidates and judges them.
    candidates: the names of those to try, by default all that suit.
    columns: a `Columns`, for what the table's types do not say.
    cv: the folds. With a count, over 25,000 rows are split once only.
    progress: whether a long fit reports on standard error.

    Fitted: `model_`; `comparison_`, of the candidates; and `verdict_`, with the held-out `loss` of the whole
    procedure and the `steps` that were taken. Other results are those of `model_`.
    """

    loss: Any = "squared"

    def _plain(self) -> Any:
        return LinearRegressor(self.loss)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags = self._plain().__sklearn_tags__().target_tags
        return tags


@dataclass(eq=False, repr=False)
class AutoClassifier(ScoredByAccuracy, AutoModel):
    """As `AutoRegressor`, for classes. Candidates are judged by their log loss."""

    def _plain(self) -> Any:
        return LinearClassifier()

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Rows by `classes_`."""
        return self.model_.predict_proba(X, **given(offset=offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return self.model_.predict_log_proba(X, **given(offset=offset))
