"""What the linear regressor and classifier share."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from minrisk.data.columns import Columns
from minrisk.data.encoding import report_gaps
from minrisk.data.schema import Schema
from minrisk.data.table import needs_all_rows, refuse_partitions
from minrisk.errors import InputError, check_choice, listed, notify
from minrisk.inference.evidence import KINDS
from minrisk.models.early_stopping import set_aside, stop_early
from minrisk.models.estimation import Estimate
from minrisk.models.fitted_linear import FittedLinear
from minrisk.models.linear_path import estimate_model, trace_path
from minrisk.models.linear_training import Training
from minrisk.models.penalties import lasso_share
from minrisk.models.rows import Rows, read_any_rows, read_classes, read_more_rows, read_rows
from minrisk.models.streaming import learn_batch
from minrisk.objective.constraints import Constraint
from minrisk.objective.corners import Cornered, EachAgainstRest
from minrisk.objective.loss import Loss
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import check_jobs, own_threads
from minrisk.selection.path import Path
from minrisk.solvers.settings import Stochastic, as_solver, check_limits, check_seed, check_suits

# Below this many entries BLAS starts no threads, and taking charge of them would cost more than the fit.
_TINY = 4096


def _is_automatic(alpha: Any) -> bool:
    return isinstance(alpha, str) and alpha == "cv"


def _as_alphas(alpha: Any) -> float | np.ndarray:
    alphas = np.asarray(alpha)
    is_numeric = alphas.dtype.kind in "iuf" and alphas.ndim <= 1 and alphas.size > 0
    if not (is_numeric and np.all(np.isfinite(alphas) & (alphas >= 0))):
        raise InputError(
            f"alpha must be 'cv', 'reml', a number of 0 or more, or a list of them; got {alpha!r}."
        )
    return float(alphas) if alphas.ndim == 0 else alphas.astype(np.float64)


@dataclass(eq=False, repr=False)
class LinearModel(FittedLinear):
    loss: Any
    _: KW_ONLY
    link: str | None = None
    penalty: str | None = None
    alpha: Any = "cv"
    l1_ratio: float = 0.5
    penalty_weights: Any = None
    constraint: Constraint | None = None
    formula: str | None = None
    columns: Columns | None = None
    standardize: bool = True
    fit_intercept: bool = True
    solver: Any = "auto"
    tol: float | None = None
    max_iter: int | None = None
    early_stopping: bool | float = False
    patience: int | None = None
    standard_errors: str | None = "auto"
    cv: Any = 5
    cv_rule: str = "min"
    n_jobs: int | None = None
    random_state: Any = 0

    @property
    def takes_partitions(self) -> bool:
        return not self.early_stopping

    def _loss_for(self, rows: Rows) -> Loss:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        validation: Any = None,
    ) -> Self:
        """`groups` stay together in folds, and cluster the standard errors.

        `validation` is rows to stop early by: (X, y), and then their weights and offset if they have any.
        """
        self._check_options(X.groups if isinstance(X, Rows) else groups)
        if (self.early_stopping or validation is not None) and is_partitioned(X):
            raise needs_all_rows("Early stopping", "penalty='ridge', whose strength is cross-validated")
        rows = read_any_rows(X, y, sample_weight, offset, groups, self._classifies)
        if rows.table.n_rows * rows.table.n_columns <= _TINY:
            return self._fit(rows, validation)
        with own_threads(self.n_jobs):
            return self._fit(rows, validation)

    def training_on(self, rows: Rows) -> Training:
        loss = self._loss_for(rows)
        if rows.classes is None:
            loss.check_fittable(rows.y)
        self._check_solver(loss)
        return Training(self, loss, rows.scored_for(loss))

    def _fit(self, rows: Rows, validation: Any) -> Self:
        if not self.early_stopping and validation is None:
            self.fit_training(self.training_on(rows))
        else:
            training, held_out = set_aside(
                self.training_on, rows, self.early_stopping, validation, self.random_state
            )
            self.fit_training(
                training, partial(stop_early, rows=held_out, are_the_users=validation is not None)
            )
        return self

    def fit_training(self, training: Training, estimator: Callable[..., Any] = estimate_model) -> Estimate:
        """For estimators that are this one under another parameter."""
        estimate, alpha, path, fold_notices = estimator(training, self._alphas())
        fit, notices = training.finish(estimate, alpha, was_chosen=path is not None)
        self.adopt(fit, training.rows.classes, path)
        if training.gaps:
            report_gaps(fit.schema, training.gaps)
        for notice in notices + fold_notices:
            notify(*notice)
        return estimate

    def _check_streams(self) -> bool:
        if (
            (isinstance(self.alpha, str) and (self.penalty is not None or self.alpha == "reml"))
            or np.ndim(self.alpha)
            or self.early_stopping
        ):
            raise AttributeError(
                "partial_fit holds out no rows: give alpha one value, and no early_stopping."
            )
        if re.search(r"\bs\(", str(self.formula)):
            raise AttributeError("partial_fit cannot choose the smoothness of s(x). Use ns(x, df=5).")
        if self.solver not in ("auto", "stochastic") and not (
            isinstance(self.solver, Stochastic) and self.solver.step is None
        ):
            raise AttributeError("partial_fit finds its own steps: use solver='auto' or 'stochastic'.")
        return True

    @available_if(_check_streams)
    @np.errstate(all="ignore")
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from one more batch of rows. The first call needs all `classes`, named or in its rows."""
        refuse_partitions(X, "partial_fit", "fit, which takes a Dask collection")
        self._check_options(groups=True)
        fit, known, alpha = self.__dict__.get("fitted_"), None, self._alphas()
        if self._classifies and fit is None and classes is None:
            rows = read_rows(X, y, sample_weight, offset, None, True)
        else:
            if self._classifies:
                known = self.classes_ if fit is not None else read_classes(classes)
                if classes is not None and not np.array_equal(read_classes(classes), known):
                    raise InputError(f"classes must stay {listed(known)}, as in the first call.")
            rows = read_more_rows(X if fit is None else fit.schema.align(X), y, sample_weight, offset, known)
        loss = self._loss_for(rows)
        self._check_solver(loss)
        assert isinstance(alpha, float)
        with own_threads(self.n_jobs) if rows.table.n_rows * rows.table.n_columns > _TINY else nullcontext():
            fit, training = learn_batch(self, loss, rows.scored_for(loss), alpha, fit)
        if "fitted_" in vars(self) and not self.fitted_.pasts:
            notify(
                "fit keeps no curvature, so partial_fit takes the earlier rows to be like this batch. For a "
                "closer result, pass them to partial_fit too."
            )
        self.adopt(fit, rows.classes, None)
        report_gaps(fit.schema, training.gaps)
        return self

    @np.errstate(all="ignore")
    def path(self, X: Any, y: Any, values: Any = None, sample_weight: Any = None, offset: Any = None) -> Path:
        """Fit each of these penalties, by default `alpha`'s or an automatic grid, without choosing one."""
        self._check_options(groups=True)
        rows = read_any_rows(X, y, sample_weight, offset, None, self._classifies)
        values = self.alpha if values is None else values
        values = "cv" if isinstance(values, str) and values == "reml" else values
        with own_threads(self.n_jobs):
            alphas = None if _is_automatic(values) else np.atleast_1d(_as_alphas(values))
            return self.path_of(self.training_on(rows), alphas)

    def path_of(self, training: Training, alphas: np.ndarray | None) -> Path:
        path, notices = trace_path(training, alphas)
        report_gaps(training.schema, training.gaps)
        for notice in notices:
            notify(*notice)
        return path

    def _check_options(self, groups: Any) -> None:
        check_choice("penalty", self.penalty, (None, "ridge", "lasso", "elastic_net"))
        check_choice("standard_errors", self.standard_errors, KINDS)
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        check_limits(self.tol, self.max_iter)
        check_seed(self.random_state)
        check_jobs(self.n_jobs)
        if self.standard_errors == "cluster" and groups is None:
            raise InputError("standard_errors='cluster' needs groups: pass fit(X, y, groups=...).")

    def _check_solver(self, loss: Loss) -> None:
        if self.solver != "auto" or self.constraint is not None:
            lasso = str(self.penalty).replace("_", " ") if lasso_share(self.penalty, self.l1_ratio) else None
            alphas = self._alphas()
            has_dual = isinstance(loss, Cornered | EachAgainstRest) and (
                alphas is None or isinstance(alphas, str) or bool(np.all(alphas))
            )
            check_suits(
                as_solver(self.solver),
                None if loss.is_smooth else loss.name,
                lasso,
                self.constraint,
                has_dual,
            )

    def _alphas(self) -> float | np.ndarray | str | None:
        """One value, several to choose among, "reml", or None for the automatic grid."""
        if isinstance(self.alpha, float) and 0 <= self.alpha < np.inf:
            return float(self.alpha)
        if _is_automatic(self.alpha):
            return 0.0 if self.penalty is None else None
        if isinstance(self.alpha, str) and self.alpha == "reml":
            if self.penalty not in (None, "ridge") or self.penalty_weights is not None or self.early_stopping:
                raise InputError("alpha='reml' chooses a plain ridge: no lasso, weights or early stopping.")
            return self.alpha
        return _as_alphas(self.alpha)

    def settled(self) -> Self:
        """An unfitted copy, with the penalty where this fit left it."""
        return replace(self, alpha=self.alpha_, cv=5)

    def constant(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """The model with this one's loss, exposure and offset, and only an intercept, fitted anew."""
        return self.constant_on(self.schema_, X, y, sample_weight, offset)

    def constant_on(self, schema: Schema, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        exposure, own_offset = (j if j is None else schema.name(j) for j in (schema.exposure, schema.offset))
        X, columns = (
            X if is_partitioned(X) or isinstance(X, Rows) else schema.align(X),
            Columns(exposure=exposure, offset=own_offset),
        )
        options: dict[str, Any] = {
            "formula": "1",
            "penalty": None,
            "alpha": "cv",
            "solver": "auto",
            "constraint": None,
            "early_stopping": False,
            "fit_intercept": True,
            "standard_errors": None,
        }
        return replace(self, columns=columns, **options).fit(X, y, sample_weight, offset)
