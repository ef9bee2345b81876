"""Linear and generalised linear models on a chosen subset of the columns, as scikit-learn estimators."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from math import nan
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from minrisk.data.columns import Columns
from minrisk.data.encoding import report_gaps
from minrisk.errors import InputError, check_choice, counted, listed, notify
from minrisk.inference.summary import Summary
from minrisk.models.fitted_linear import Classification, FittedLinear, Regression
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_base import LinearModel
from minrisk.models.rows import read_any_rows
from minrisk.models.smooth_terms import refuse_smooths
from minrisk.models.subset_choice import Chooser
from minrisk.models.subset_method import Method
from minrisk.models.subset_search import Search
from minrisk.objective.corners import Cornered
from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import own_threads
from minrisk.selection.path import Path

SEARCHES = ("best", "forward", "backward", "stagewise")
_DEFAULT_STEP = 0.01
_CAVEAT = (
    "The same rows chose the columns, so standard errors and p-values would mislead. Sample splitting gives "
    "valid ones: see split_inference, or --split."
)
_SHARED_OPTIONS = ("link", "formula", "columns", "fit_intercept", "cv_rule", "n_jobs")


def _is_count(value: Any, least: int = 0) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _as_sizes(size: Any) -> int | str | list[int]:
    if isinstance(size, str) and size in ("cv", "aic", "bic"):
        return size
    if _is_count(size):
        return int(size)
    if np.iterable(size) and len(sizes := list(size)) and all(map(_is_count, sizes)):
        return list(map(int, sizes))
    raise InputError(
        f"size must be 'cv', 'aic', 'bic', a whole number from 0, or a list of them; got {size!r}."
    )


@dataclass(eq=False, repr=False)
class SubsetModel(FittedLinear):
    loss: Any
    _: KW_ONLY
    search: str = "best"
    size: Any = "cv"
    max_size: int | None = None
    keep: Any = ()
    time_limit: float | None = 20.0
    per_step: int | None = None
    step: float | None = None
    link: str | None = None
    formula: str | None = None
    columns: Columns | None = None
    fit_intercept: bool = True
    cv: Any = 5
    cv_rule: str = "min"
    progress: bool = True
    n_jobs: int | None = None
    random_state: Any = 0

    takes_partitions = True

    def without_search(self) -> LinearModel:
        """The unfitted linear model of every column, with this one's loss and reading of the table."""
        kind = LinearClassifier if self._classifies else LinearRegressor
        return kind(self.loss, **{name: getattr(self, name) for name in _SHARED_OPTIONS})

    def settled(self) -> Self:
        """An unfitted copy of this fit's size, for folds that share one time limit."""
        size = self.size_ if self.search != "stagewise" or self.per_step else self.size
        return replace(self, size=size, cv=5, time_limit=self.time_limit and self.time_limit / 5)

    def _method(self) -> Method:
        check_choice("search", self.search, SEARCHES)
        for name, least in (("max_size", 0), ("per_step", 1)):
            if (value := getattr(self, name)) is not None and not _is_count(value, least):
                raise InputError(f"{name} must be None or a whole number from {least}; got {value!r}.")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit >= 0):
            raise InputError(f"time_limit must be None or a number of seconds; got {self.time_limit!r}.")
        if self.step is not None and not (isinstance(self.step, Real) and 0 < self.step < np.inf):
            raise InputError(f"step must be None or a positive number; got {self.step!r}.")
        if self.search != "stagewise":
            if self.step is not None or self.per_step is not None:
                raise InputError(f"step and per_step are for search='stagewise', not {self.search!r}.")
            return Method(self.search)
        if self.per_step is None:
            return Method(self.search, step=float(self.step or _DEFAULT_STEP))
        if self.step is not None:
            raise InputError("Give per_step, to add whole columns, or step, to move coefficients; not both.")
        return Method(self.search, per_step=int(self.per_step))

    def _run(
        self, work: Callable[[Chooser], Any], X: Any, y: Any, weights: Any, offset: Any, groups: Any
    ) -> Any:
        method, linear = self._method(), self.without_search()
        linear._check_options(groups=None)
        rows = read_any_rows(X, y, weights, offset, groups, self._classifies)
        if isinstance(loss := linear._loss_for(rows), Cornered) or loss.is_margin or not loss.is_smooth:
            raise InputError(
                f"Subset searches take least squares, a GLM's loss or a smooth Loss of your own; got "
                f"{self.loss!r}. For that loss, the lasso chooses columns."
            )
        with own_threads(self.n_jobs), closing(Clock(self.time_limit, self.progress)) as clock:
            training = linear.training_on(rows)
            refuse_smooths(training.schema, "A subset search")
            training.schema.owner = type(self).__name__
            result = work(chooser := Chooser(self, Search(training, self.keep), method, clock))
        report_gaps(training.schema, training.gaps)
        for notice in chooser.notices:
            notify(*notice)
        return result

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds."""
        return self._run(partial(self._fit, _as_sizes(self.size)), X, y, sample_weight, offset, groups)

    def _fit(self, size: int | str | list[int], chooser: Chooser) -> Self:
        search, (subset, path) = chooser.search, chooser.choose(size)
        estimate = search.estimate(subset, refit=chooser.method.step is None)
        fit, notices = search.training.finish(estimate, 0.0, was_chosen=True)
        about = _about_choice(chooser.method, size, path, len(search.candidates))
        fit.notices += [about, *chooser.notes, *(message for message, _ in chooser.notices)]
        chooser.notices += notices
        return self.adopt(fit, search.training.rows.classes, path)

    @np.errstate(all="ignore")
    def path(self, X: Any, y: Any, values: Any = None, sample_weight: Any = None, offset: Any = None) -> Path:
        """The subsets of these sizes, by default those that `size` lists or else all, without choosing."""
        sizes = _as_sizes(self.size if values is None else np.atleast_1d(values).tolist())
        trace = partial(Chooser.trace, sizes=sizes if isinstance(sizes, list) else None)
        return self._run(trace, X, y, sample_weight, offset, None)

    def constant(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> LinearModel:
        """The model with this one's loss, exposure and offset, and only an intercept, fitted anew."""
        return self.without_search().constant_on(self.schema_, X, y, sample_weight, offset)

    @property
    def _path(self) -> Any:
        return self.fitted_ and self.path_

    @property
    def selected_(self) -> list[Any]:
        """The chosen columns by name, or by position if they have none; with a formula, its chosen terms."""
        return self._path.subsets[self._path.chosen]

    @property
    def size_(self) -> int:
        return len(self.selected_)

    @property
    def optimal_(self) -> bool:
        """Whether the search was exact and finished, inside cross-validation too."""
        return self._path.optimal

    @property
    def gap_(self) -> float:
        """The share of the training loss that another subset of this size may save. NaN for a heuristic."""
        return nan if self._path.gaps is None else float(self._path.gaps[self._path.chosen])

    def summary(self, positive: Any = None, *, level: float = 0.95) -> Summary:
        """The coefficient table, without p-values. `split_inference` gives valid ones."""
        whole, notices = super().summary(positive, level=level), self.fitted_.notices
        notes = [note for note in whole.notes if note in notices or "standard errors" not in note.lower()]
        title = f"{whole.title}; {counted(self.size_, 'column')} chosen"
        return replace(whole, title=title, df_resid=nan, hides_zeros=True, notes=[*notes, _CAVEAT])


def _about_choice(method: Method, size: Any, path: Any, count: int) -> str:
    search = (
        "An exact search" if method.name == "best" else f"{method.name.capitalize()} search, a heuristic,"
    )
    rule = "given" if isinstance(size, int) else f"chosen by {path.criterion_name or 'cross-validation'}"
    selected = path.subsets[path.chosen]
    names = listed(selected, 30, lambda label: label if isinstance(label, str) else f"x{label}")
    return f"{search} kept {len(selected):,} of {count:,}{': ' * bool(names)}{names}. The size was {rule}."


@dataclass(eq=False, repr=False)
class SubsetRegressor(Regression, SubsetModel):
    """Least squares or a generalised linear model on the columns that a search chooses.

    A category or a formula term counts as one column. An interaction never stands without its main effects.

    loss, link, formula, columns, fit_intercept: as in `LinearRegressor`, for smooth losses.
    search: "best", which is exact, or the heuristics "forward", "backward" and "stagewise".
    size: how many columns, with those in `keep`: a number, "aic", "bic", "cv", or sizes to cross-validate.
    max_size: the largest size to search.
    keep: columns or formula terms that every subset has.
    time_limit: seconds for all exact searches of a fit, which then returns the best found; or None.
        On a Dask collection a GLM's passes count towards it, and those of least squares do not.
    per_step: stagewise adds this many columns at a time, and refits.
    step: or else it moves one coefficient by this many standard deviations (0.01), and never refits.
    progress: whether a search that takes more than two seconds reports on standard error.
    """

    loss: Any = "squared"


@dataclass(eq=False, repr=False)
class SubsetClassifier(Classification, SubsetModel):
    """Logistic regression for two or more classes on the columns that a search chooses.

    Takes the options of `SubsetRegressor`. The loss is "log_loss".
    """

    loss: Any = "log_loss"
