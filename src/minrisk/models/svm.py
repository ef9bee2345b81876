"""The support vector machine, as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils.metaestimators import available_if

from minrisk.data.columns import Columns
from minrisk.data.schema import Schema
from minrisk.data.table import needs_all_rows
from minrisk.data.vectors import as_vector
from minrisk.errors import InputError, check_choice
from minrisk.inference.summary import Summary
from minrisk.models import by_partition
from minrisk.models.fitted_linear import Unfitted, class_losses
from minrisk.models.kernel_fit import KernelFit, KernelSpace
from minrisk.models.linear import LinearClassifier
from minrisk.models.low_rank import choose_landmarks
from minrisk.models.rows import Rows, read_any_rows
from minrisk.models.scoring_mixins import ScoredByAccuracy
from minrisk.models.svm_fit import SVMFit
from minrisk.models.svm_linear import fit_linear, fit_low_rank
from minrisk.models.table_reader import TableReader
from minrisk.objective.corners import MARGIN_LOSSES
from minrisk.runtime.passes import is_partitioned
from minrisk.runtime.threads import check_jobs, own_threads
from minrisk.selection.path import Path, simplest_within
from minrisk.solvers.settings import check_limits, check_seed

Array = np.ndarray
DEFAULT_C, GAMMA_FACTORS = 2.0 ** np.arange(-4, 11), 2.0 ** np.arange(-4, 5, 2)
MOST_EXACT_ROWS = 300_000


def _knob(name: str, value: Any, grid: Array) -> tuple[Array, bool]:
    """Its values, and whether cross-validation is to choose."""
    if isinstance(value, str) and value == "cv":
        return grid, True
    values = np.array(value, dtype=object)
    values = np.array(values.tolist()) if all(isinstance(entry, Real) for entry in values.flat) else values
    if not (
        values.dtype.kind in "iuf"
        and values.ndim <= 1
        and values.size
        and np.all((values > 1e-100) & (values < 1e100))
    ):
        words = "'cv'" if name == "C" else "'scale', 'cv'"
        raise InputError(f"{name} must be {words}, a positive number, or a list of them; got {value!r}.")
    return np.atleast_1d(values).astype(np.float64), values.ndim == 1


@dataclass(eq=False, repr=False)
class SVMClassifier(ScoredByAccuracy, TableReader):
    """Minimises |w|^2 / 2 + C * sum(hinge), with a free intercept. More classes each face the rest.

    kernel: "linear", "rbf" for exp(-gamma |x - z|^2), or "poly" for (gamma x'z + coef0)^degree.
    C: a number, values to cross-validate, or "cv" for the powers of 2 from 2^-4 to 2^10.
    gamma: the same, or "scale" for 1 over the columns' summed variance; "cv" tries multiples of that.
    rank: approximate the kernel by this many columns, for tables too large for the exact one.
    loss: with a rank, any loss of `LinearClassifier`. "log_loss" is kernel logistic regression.
    standardize: whether numbers are centred and divided by their standard deviation.
    solver: for a linear kernel or a rank, one of `LinearClassifier`'s, such as "dual".
    tol: the duality gap, relative to the objective.
    memory_mb: the most that an exact kernel's values may take.
    """

    kernel: str = "linear"
    _: KW_ONLY
    C: Any = "cv"
    gamma: Any = "scale"
    degree: int = 3
    coef0: float = 1.0
    rank: int | None = None
    loss: str = "hinge"
    columns: Columns | None = None
    standardize: bool = True
    fit_intercept: bool = True
    solver: Any = "auto"
    tol: float | None = None
    max_iter: int | None = None
    memory_mb: float = 1024
    cv: Any = 5
    cv_rule: str = "min"
    n_jobs: int | None = None
    random_state: Any = 0

    fitted_: ClassVar[Any] = Unfitted()

    @property
    def takes_partitions(self) -> bool:
        return self.kernel == "linear"

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds. With a kernel, the model keeps some of the rows of X."""
        rows = self._read(X, y, sample_weight, groups)
        with own_threads(self.n_jobs):
            fit, path, gamma_path = self._fit(rows, *_knob("C", self.C, DEFAULT_C))
        self.adopt(
            replace(fit, n_rows=len(rows.y if rows.kept is None else rows.kept)),
            rows.classes,
            path,
            gamma_path,
        )
        self.schema_.owner = type(self).__name__
        return self

    @np.errstate(all="ignore")
    def path(self, X: Any, y: Any, values: Any = None, sample_weight: Any = None) -> Path:
        """Fit each of these values of C, by default `C`'s own, without choosing one."""
        rows = self._read(X, y, sample_weight, None)
        (values, _) = _knob("C", self.C if values is None else values, DEFAULT_C)
        with own_threads(self.n_jobs):
            path = self._fit(rows, values, None)[1]
        assert path is not None
        return path

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        check_choice("kernel", self.kernel, ("linear", "rbf", "poly"))
        check_choice("loss", self.loss, ("log_loss", *MARGIN_LOSSES))
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        check_limits(self.tol, self.max_iter)
        check_seed(self.random_state)
        check_jobs(self.n_jobs)
        for name in ("standardize", "fit_intercept"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        is_exact = self.kernel != "linear" and self.rank is None
        if self.kernel == "linear" and self.rank is not None:
            raise InputError("rank approximates an 'rbf' or a 'poly' kernel. The linear one needs none.")
        if is_exact and (self.loss != "hinge" or self.solver not in ("auto", "dual")):
            raise InputError(
                "An exact kernel has the hinge loss and its own solver. For others, give a rank, such as 500."
            )
        if not (isinstance(self.memory_mb, Real) and self.memory_mb >= 16):
            raise InputError(f"memory_mb must be 16 or more; got {self.memory_mb!r}.")
        if self.kernel != "linear" and is_partitioned(X):
            raise needs_all_rows(
                "A kernel", "kernel='linear', or LinearClassifier with formula='s(.)' for curves"
            )
        rows = read_any_rows(X, y, sample_weight, None, groups, True)
        if is_exact and len(rows.y) > MOST_EXACT_ROWS:
            raise InputError(
                "An exact kernel's time grows with the square of the rows, so it takes up to "
                f"{MOST_EXACT_ROWS:,}; X has {len(rows.y):,}. Approximate it, as with rank=1000."
            )
        return rows

    def _fit(self, rows: Rows, values: Array, chooses: bool | None) -> tuple[Any, Path | None, Path | None]:
        """`chooses` is None for a path alone."""
        if self.kernel == "linear":
            return *fit_linear(
                self,
                rows,
                values,
                rows.folds(self.cv, self.random_state) if chooses else [] if chooses is None else None,
            ), None
        space, own_rows = KernelSpace.learn(
            rows.table, rows.weights, self.columns, self.standardize, self.kernel, self.fit_intercept
        )
        is_scale = isinstance(self.gamma, str) and self.gamma == "scale"
        gammas, chooses_gamma = _knob(
            "gamma", 1 / space.spread if is_scale else self.gamma, GAMMA_FACTORS / space.spread
        )
        if chooses is None and chooses_gamma:
            raise InputError("A path over C needs one gamma.")
        folds = (
            rows.folds(self.cv, self.random_state)
            if chooses or chooses_gamma
            else []
            if chooses is None
            else None
        )
        fits, paths = zip(
            *(self._fit_kernel(rows, space, own_rows, gamma, values, folds) for gamma in gammas)
        )
        if not chooses_gamma:
            return fits[0], paths[0], None
        places = [int(np.argmin(path.cv_loss)) for path in paths]
        train, loss, se = np.transpose(
            [(p.train_loss[k], p.cv_loss[k], p.cv_se[k]) for p, k in zip(paths, places)]
        )
        best = simplest_within(loss, se, "min" if chooses else self.cv_rule, -gammas)
        gamma_path = Path(gammas, train, "gamma", paths[0].loss_name, cv_loss=loss, cv_se=se, chosen=best)
        return fits[best], paths[best] if chooses else gamma_path, gamma_path

    def _fit_kernel(
        self, rows: Rows, space: KernelSpace, own_rows: Any, gamma: float, values: Array, folds: Any
    ) -> tuple[Any, Any]:
        """Without folds, one fit. With an empty list of them, only the path."""
        from minrisk.models.svm_kernel import KernelProblem

        kernel = space.kernel(self.kernel, gamma, self.degree, self.coef0)
        if self.rank is not None:
            landmarks = choose_landmarks(space, kernel, own_rows, rows.weights, self.rank, self.random_state)
            return fit_low_rank(self, rows, own_rows, landmarks, values, folds)
        problem = KernelProblem(self, rows, space, own_rows, kernel, folds is not None)
        if folds is None:
            return problem.fit(float(values[0])), None
        path, traces = problem.path(values, folds)
        if path.chosen is None:
            return None, path
        return problem.fit(float(values[path.chosen]), [trace[path.chosen] for trace in traces]), path

    def adopt(self, fit: SVMFit, classes: Any, path: Path | None, gamma_path: Path | None) -> Self:
        """Become the fitted model that these describe."""
        self.__dict__["fitted_"], scorer = fit, fit.scorer
        self.classes_, self.path_, self.gamma_path_ = classes, path, gamma_path
        self.intercept_ = scorer.intercept if isinstance(scorer, KernelFit) else scorer.intercept_
        self.gamma_ = scorer.kernel.gamma if isinstance(scorer, KernelFit) else None
        self.C_, self.support_, self.dual_coef_, self.budget_ = fit.C, fit.support, fit.dual_coef, fit.budget
        self.gap_, self.converged_, self.n_iter_ = fit.gap, fit.converged, max(fit.n_steps, 1)
        self.kernel_error_ = fit.kernel_error
        self.n_features_in_, self.loss_name_ = self.schema_.n_columns, fit.loss.name
        self.shape_fit_ = (fit.n_rows, self.n_features_in_)
        return self

    @property
    def schema_(self) -> Schema:
        scorer = self.fitted_.scorer
        return scorer.space.schema if isinstance(scorer, KernelFit) else scorer.schema_

    @property
    def linear_(self) -> LinearClassifier:
        """The same model as a `LinearClassifier`, with its `history_`."""
        if isinstance(self.fitted_.scorer, KernelFit):
            raise AttributeError("Only the linear kernel has coefficients for columns.")
        return self.fitted_.scorer

    @property
    def coef_(self) -> Array:
        return self.linear_.coef_

    @property
    def terms_(self) -> list[str]:
        return self.linear_.terms_

    @property
    def explained_columns_(self) -> list[str]:
        return self.linear_.explained_columns_

    @available_if(lambda model: model.kernel == "linear")
    @by_partition.giving(by_partition.explanations)
    def explain(self, X: Any) -> Array:
        """As `LinearClassifier`'s."""
        return self.linear_.explain(X)

    @by_partition.giving(by_partition.class_scores)
    def decision_function(self, X: Any) -> Array:
        """The positive class's score, which is 1 on its margin, or with more classes one score for each."""
        if isinstance(scorer := self.fitted_.scorer, LinearClassifier):
            return scorer.decision_function(X)
        scores = scorer.scores(X, self.n_jobs)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @by_partition.giving(by_partition.labels)
    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    @available_if(lambda model: model.loss == "log_loss")
    @by_partition.giving(by_partition.per_class)
    def predict_proba(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return softmax(
            scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores]), axis=1
        )

    @by_partition.giving(by_partition.numbers)
    @np.errstate(all="ignore")
    def row_losses(self, X: Any, y: Any) -> Array:
        """Each row's `loss_name_`."""
        scores, loss = self.decision_function(X).T, self.fitted_.loss
        scores = scores if scores.ndim == 1 or loss.is_margin else scores[1:] - scores[0]
        return class_losses(loss, self.classes_, as_vector(y, "y", scores.shape[-1]), scores)

    def summary(self, positive: Any = None) -> Summary:
        return self.fitted_.summary(self.classes_, positive)

    def constant(self, X: Any, y: Any, sample_weight: Any = None) -> LinearClassifier:
        """The model with this one's loss and only an intercept, fitted anew."""
        return LinearClassifier(self.loss).constant_on(self.schema_, X, y, sample_weight, None)

    def settled(self) -> Self:
        """An unfitted copy, with the knobs where this fit left them."""
        return replace(self, C=self.C_, gamma=self.gamma_ or self.gamma, cv=5)
