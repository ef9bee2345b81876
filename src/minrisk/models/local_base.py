"""What the local regressor and classifier share."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from minrisk.data.columns import Columns
from minrisk.data.schema import Gap, Schema
from minrisk.data.table import refuse_partitions
from minrisk.errors import ConvergenceWarning, InputError, SeparationWarning, check_choice, counted, notify
from minrisk.inference.summary import Summary
from minrisk.models import by_partition
from minrisk.models.fitted_linear import Unfitted
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_fit import add_offsets, checked_offset, measure_name
from minrisk.models.local_evidence import separation_notice
from minrisk.models.local_fit import LocalFit, LocalRows
from minrisk.models.local_path import DEFAULT_SPANS, Recipe, span_path, usable_spans
from minrisk.models.rows import Rows, read_rows
from minrisk.models.table_reader import TableReader
from minrisk.objective.deviance import estimates_theta
from minrisk.objective.loss import Loss
from minrisk.runtime.threads import check_jobs, own_threads
from minrisk.selection.path import Path
from minrisk.solvers.local.smoother import HAS_PRIOR, UNCONVERGED
from minrisk.solvers.settings import check_limits, check_seed

Array = np.ndarray
DEFAULT_TOL = 1e-4


def read_spans(span: Any) -> tuple[Array, bool]:
    """Its values, and whether cross-validation is to choose."""
    if isinstance(span, str) and span == "cv":
        return DEFAULT_SPANS.copy(), True
    values = np.array(span, dtype=object)
    if not (
        values.ndim <= 1
        and values.size
        and all(isinstance(v, Real) and 0 < float(v) <= 1 for v in values.flat)
    ):
        raise InputError(
            f"span must be 'cv', a share of the rows above 0 and up to 1, or a list of shares; got {span!r}."
        )
    return np.atleast_1d(values).astype(np.float64), values.ndim == 1


@dataclass(eq=False, repr=False, kw_only=True)
class LocalModel(TableReader):
    span: Any = "cv"
    degree: int = 2
    link: str | None = None
    columns: Columns | None = None
    standardize: bool = True
    tol: float | None = DEFAULT_TOL
    cv: Any = None
    cv_rule: str = "min"
    n_jobs: int | None = None
    random_state: Any = 0

    fitted_: ClassVar[Any] = Unfitted()

    def _loss(self, rows: Rows) -> Loss:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds. The model keeps the rows, and fits them when it predicts."""
        (spans, chooses), path = read_spans(self.span), None
        with own_threads(self._jobs()):
            recipe, rows, local, spans = self._read(self.span, X, y, sample_weight, offset, groups)
            if chooses:
                with own_threads(1 if local.cloud.is_small else None):  # Short steps would fight for the GIL.
                    path = span_path(recipe, rows, local, spans, (self.cv, self.cv_rule, self.random_state))
            fit = recipe.fit(local, spans[0 if path is None else path.chosen or 0])
            fit.needs_offset = offset is not None
            if not recipe.loss.is_quadratic:
                fit.has_prior = _report(
                    fit, fit.smoother.exact_scores(local.cloud.points[:, local.probes]).flags
                )
        local.space.schema.owner = type(self).__name__
        return self.adopt(fit, rows.classes, path)

    @np.errstate(all="ignore")
    def path(self, X: Any, y: Any, values: Any = None, sample_weight: Any = None, offset: Any = None) -> Path:
        """Fit each of these spans, by default `span`'s own, without choosing one."""
        with own_threads(self._jobs()):
            return span_path(
                *self._read(self.span if values is None else values, X, y, sample_weight, offset), None
            )

    def _jobs(self) -> int | None:
        check_jobs(self.n_jobs)
        return self.n_jobs

    def _read(
        self, span: Any, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any = None
    ) -> tuple[Recipe, Rows, LocalRows, Array]:
        refuse_partitions(
            X, type(self).__name__, "a linear model with splines, such as formula='bs(x, df=8)'"
        )
        spans, rounds = read_spans(span)[0], getattr(self, "robust_iterations", 0)
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        check_limits(self.tol, None)
        check_seed(self.random_state)
        if not (isinstance(self.degree, Integral) and 0 <= int(self.degree) <= 2):
            raise InputError(f"degree must be 0, 1 or 2; got {self.degree!r}.")
        if not (isinstance(rounds, Integral) and 0 <= int(rounds) <= 100):
            raise InputError(f"robust_iterations must be a whole number from 0 to 100; got {rounds!r}.")
        if not isinstance(self.standardize, bool | np.bool_):
            raise InputError(f"standardize must be True or False; got {self.standardize!r}.")
        rows = read_rows(X, y, sample_weight, offset, groups, isinstance(self, ClassifierMixin))
        if len(rows.y) == 1:
            raise InputError("A local fit needs several rows, and there is 1 sample.")
        loss, tol = self._loss(rows), DEFAULT_TOL if self.tol is None else float(self.tol)
        if rounds and not loss.is_quadratic:
            raise InputError(
                f"robust_iterations is for the squared loss, and this model has the {loss.name}."
            )
        recipe = Recipe(loss, int(self.degree), tol, int(rounds), self.columns, bool(self.standardize))
        local, located = recipe.read(rows)
        spans = usable_spans(local, recipe.degree, spans, may_drop=isinstance(span, str))
        local.space.report_training(located)
        return recipe, rows, local, spans

    def adopt(self, fit: LocalFit, classes: Array | None, path: Path | None) -> Self:
        """Become the fitted model that these describe."""
        self.__dict__["fitted_"] = fit
        if classes is not None:
            self.classes_ = classes
        self.span_, self.path_, self.n_features_in_ = fit.span, path, self.schema_.n_columns
        self.loss_name_ = measure_name(fit.loss, estimates_theta(fit.rows.loss))
        return self

    @property
    def schema_(self) -> Schema:
        return self.fitted_.rows.space.schema

    @np.errstate(all="ignore")
    def _scores(self, X: Any, offset: Any) -> tuple[Array, Array]:
        """New rows' points, and their scores by rows, or by outputs and rows."""
        fit = self.fitted_
        located = fit.rows.space.locate(X)
        offset = checked_offset(offset, located.points.shape[1], fit.needs_offset, fit.loss.n_outputs > 1)
        fit.rows.space.report_new(located)
        with own_threads(self._jobs()):
            eta, flags = fit.scores(located.points, add_offsets(offset, located.offset))
        _report(fit, flags)
        return located.points, eta

    @np.errstate(all="ignore")
    def _evidence(self, read: Any) -> Any:
        with own_threads(self._jobs()):
            return read(self.fitted_.evidence)

    @by_partition.giving(lambda model: by_partition.per_output(model, 2))
    def predict_interval(
        self, X: Any, offset: Any = None, *, level: float = 0.95, kind: str = "mean"
    ) -> Array:
        """Rows by (low, high), for the "mean" or for one new "observation". They ignore the smoothing's bias.

        For two classes the mean is the positive class's probability; more classes add a middle axis.
        """
        points, eta = self._scores(X, offset)
        return self._evidence(lambda evidence: evidence.intervals(points, eta, level, kind))

    @np.errstate(all="ignore")
    def gaps(self, X: Any) -> list[Gap]:
        """What prediction would fill in for these rows, and which lie "outside" the training range."""
        located = (space := self.fitted_.rows.space).locate(X)
        return located.gaps + [gap for _, gap in space.outside(located.points)]

    def summary(self, positive: Any = None) -> Summary:
        """There are no coefficients, so `positive` changes nothing."""
        return self._evidence(lambda evidence: evidence.summary(getattr(self, "classes_", None), self.path_))

    @property
    def effective_df_(self) -> float:
        """The trace of the smoother matrix."""
        return self._evidence(lambda evidence: evidence.traces[0])

    @np.errstate(all="ignore")
    def plot(self, span: Any = None, *, columns: Any = None, level: float = 0.95) -> Any:
        """A Matplotlib figure of the fit with its band, or for two `columns` its contours.

        span: other spans to draw, each in a panel; "cv" is the default grid.
        columns: one or two numeric ones, by default the first. The others are held at typical values.
        """
        from minrisk.models.local_figure import draw_local

        fit, spans = self.fitted_, [self.fitted_.span]
        if span is not None:
            spans = usable_spans(fit.rows, fit.degree, read_spans(span)[0], isinstance(span, str)).tolist()
        with own_threads(self._jobs()):
            return draw_local(fit, spans, columns, level, getattr(self, "classes_", None))

    def constant(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Any:
        """The linear model with this one's loss, exposure and offset, and only an intercept, fitted anew."""
        kind = LinearClassifier if isinstance(self, ClassifierMixin) else LinearRegressor
        linear = kind(self.get_params()["loss"], link=self.link)
        return linear.constant_on(self.schema_, X, y, sample_weight, offset)

    def settled(self) -> Self:
        """An unfitted copy, with the span where this fit left it."""
        return replace(self, span=self.span_, cv=None)


def _report(fit: LocalFit, flags: Array) -> bool:
    """Returns whether the prior acted. Of that, the user hears only if `fit` said nothing."""
    found = int(np.bitwise_or.reduce(flags))
    if found & HAS_PRIOR and not fit.has_prior:
        notify(separation_notice(fit), SeparationWarning)
    if found & UNCONVERGED:
        count = counted(int(np.count_nonzero(flags & UNCONVERGED)), "row")
        notify(
            f"The local fits near {count} did not converge. Try the family's default link, a larger span "
            "or a lower degree.",
            ConvergenceWarning,
        )
    return bool(found & HAS_PRIOR)
