"""What the linear regressor and classifier share."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from minrisk.data.columns import Columns
from minrisk.data.encoding import report_gaps
from minrisk.data.schema import Schema
from minrisk.errors import InputError, check_choice, notify
from minrisk.inference.evidence import KINDS
from minrisk.inference.summary import Summary
from minrisk.models.estimation import Status
from minrisk.models.linear_fit import LinearFit, over_all_classes
from minrisk.models.linear_intervals import intervals
from minrisk.models.linear_path import automatic_grid, cross_validate, trace_path
from minrisk.models.linear_summary import summarise
from minrisk.models.linear_training import Training
from minrisk.models.rows import Rows, read_rows
from minrisk.objective.loss import Loss
from minrisk.runtime.threads import own_threads
from minrisk.selection.path import Path

# Below this many entries BLAS starts no threads, and taking charge of them would cost more than the fit.
_TINY = 4096


class _Unfitted:
    """Stands in for `fitted_` until `fit` sets it on the instance, at no cost afterwards."""

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        raise NotFittedError(f"This {owner.__name__} is not fitted yet. Call fit first.")


@dataclass(eq=False, repr=False)
class LinearModel(BaseEstimator):
    loss: Any
    _: KW_ONLY
    link: str | None = None
    penalty: str | None = None
    alpha: Any = "cv"
    formula: str | None = None
    columns: Columns | None = None
    standardize: bool = True
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    standard_errors: str | None = "auto"
    cv: Any = 5
    cv_rule: str = "min"
    n_jobs: int | None = None
    random_state: Any = 0

    _classifies: ClassVar[bool]
    fitted_: ClassVar[Any] = _Unfitted()

    def _loss_for(self, rows: Rows) -> Loss:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds, and cluster the standard errors."""
        self._check_options(groups)
        rows = read_rows(X, y, sample_weight, offset, groups, self._classifies)
        if rows.table.n_rows * rows.table.n_columns <= _TINY:
            return self._fit(rows)
        with own_threads(self.n_jobs):
            return self._fit(rows)

    def _fit(self, rows: Rows) -> Self:
        training, alpha, path = Training(self, self._loss_for(rows), rows), self._alphas(), None
        if not isinstance(alpha, float):
            path = trace_path(training, automatic_grid(training) if alpha is None else alpha)
            cross_validate(training, path, self.cv, self.random_state)
            alpha = float(path.values[path.choose(self.cv_rule)])
        fit, notices = training.fit(alpha, self.standard_errors)
        self.adopt(fit, rows.classes, path)
        if training.gaps:
            report_gaps(fit.schema, training.gaps)
        for notice in notices:
            notify(*notice)
        return self

    def adopt(self, fit: LinearFit, classes: np.ndarray | None, path: Path | None) -> Self:
        """Become the fitted model that these describe."""
        coef = fit.in_user_units()
        slopes = coef[..., 1:]
        if np.count_nonzero(fit.status):
            slopes = slopes[..., fit.status[1:] != Status.OMITTED]
        if classes is None:
            self.coef_ = slopes
            self.intercept_: Any = float(coef[0])
        elif coef.ndim == 1:
            self.coef_, self.intercept_, self.classes_ = slopes[None], coef[:1], classes
        else:
            self.coef_, self.intercept_, self.classes_ = (
                over_all_classes(slopes),
                over_all_classes(coef[:, 0]),
                classes,
            )
        self.__dict__["fitted_"] = fit
        self.path_, self.alpha_, self.converged_ = path, fit.alpha, fit.converged
        self.n_iter_, self.n_features_in_ = max(len(fit.history) - 1, 1), fit.schema.n_columns
        return self

    def _check_options(self, groups: Any) -> None:
        check_choice("penalty", self.penalty, (None, "ridge"))
        check_choice("solver", self.solver, ("auto", "newton"))
        check_choice("standard_errors", self.standard_errors, KINDS)
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        if self.tol is not None and not (isinstance(self.tol, float | Real) and 0 <= self.tol < 1):
            raise InputError(f"tol must be None, or at least 0 and below 1; got {self.tol!r}.")
        if self.max_iter is not None and not (isinstance(self.max_iter, Integral) and int(self.max_iter) > 0):
            raise InputError(f"max_iter must be None or a positive whole number; got {self.max_iter!r}.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs != 0):
            raise InputError(f"n_jobs must be None or a whole number other than 0; got {self.n_jobs!r}.")
        if self.standard_errors == "cluster" and groups is None:
            raise InputError("standard_errors='cluster' needs groups: pass fit(X, y, groups=...).")

    def _alphas(self) -> float | np.ndarray | None:
        """One value, several to choose among, or None for the automatic grid."""
        if isinstance(self.alpha, float) and 0 <= self.alpha < np.inf:
            return float(self.alpha)
        if isinstance(self.alpha, str) and self.alpha == "cv":
            return 0.0 if self.penalty is None else None
        alphas = np.asarray(self.alpha)
        is_numeric = alphas.dtype.kind in "iuf" and alphas.ndim <= 1 and alphas.size > 0
        if not (is_numeric and np.all(np.isfinite(alphas) & (alphas >= 0))):
            raise InputError(
                f"alpha must be 'cv', a number of 0 or more, or a list of them; got {self.alpha!r}."
            )
        return float(alphas) if alphas.ndim == 0 else alphas.astype(np.float64)

    @property
    def schema_(self) -> Schema:
        return self.fitted_.schema

    @property
    def terms_(self) -> list[str]:
        """A name for each coefficient."""
        shown = self.fitted_.status[1:] != Status.OMITTED
        return [name for name, show in zip(self.schema_.term_names[1:], shown) if show]

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.names is None:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.schema_.names, dtype=object)

    @property
    def history_(self) -> np.ndarray:
        """The objective at the start and after each step."""
        return np.array(self.fitted_.history)

    @property
    def loss_name_(self) -> str:
        """What `row_losses` measures."""
        return "negative log-likelihood" if self.fitted_.theta_was_estimated else self.fitted_.loss.name

    def summary(self, positive: Any = None, *, level: float = 0.95) -> Summary:
        """The coefficient table. Of two classes, `positive` is the one whose odds it describes."""
        return summarise(self.fitted_, getattr(self, "classes_", None), positive, level)

    def predict_interval(
        self, X: Any, offset: Any = None, *, level: float = 0.95, kind: str = "mean"
    ) -> np.ndarray:
        """Rows by (low, high), for the "mean" or for one new "observation" of weight 1.

        For two classes the mean is the positive class's probability; more classes add a middle axis.
        """
        return intervals(self.fitted_, X, offset, level, kind)

    def _scores_coef(self) -> np.ndarray:
        coef = self.fitted_.coef
        return coef if coef.ndim == 1 else over_all_classes(coef)

    def explain(self, X: Any) -> np.ndarray:
        """What each of `explained_columns_` adds to each row's score, from `baseline_`, on the link scale.

        Three or more classes add a middle axis.
        """
        return self.fitted_.explain(X, self._scores_coef())

    @property
    def explained_columns_(self) -> list[str]:
        return self.fitted_.sources()

    @property
    def baseline_(self) -> Any:
        """The score of the mean training row, without any offset."""
        return self._scores_coef() @ (self.fitted_.means - self.fitted_.centres)

    def constant(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """The model with this one's loss, exposure and offset, and only an intercept, fitted anew."""
        schema = self.schema_
        exposure, own_offset = (j if j is None else schema.name(j) for j in (schema.exposure, schema.offset))
        X, columns = schema.align(X), Columns(exposure=exposure, offset=own_offset)
        options: dict[str, Any] = {
            "formula": "1",
            "penalty": None,
            "alpha": "cv",
            "fit_intercept": True,
            "standard_errors": None,
        }
        return replace(self, columns=columns, **options).fit(X, y, sample_weight, offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
