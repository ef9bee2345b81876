"""Linear and quadratic discriminant analysis, as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.metaestimators import available_if

from minrisk.data.class_scatter import ClassScatter
from minrisk.data.columns import Columns
from minrisk.data.encoding import encode, report_gaps
from minrisk.data.growth import following, grown, term_places
from minrisk.data.schema import Schema
from minrisk.errors import InputError, check_choice, notify
from minrisk.models import by_partition
from minrisk.models.generative.classifier import GenerativeClassifier, labelled
from minrisk.models.generative.discriminant_fit import DiscriminantFit
from minrisk.models.generative.discriminant_training import Summed, check_size, estimate, trace
from minrisk.models.generative.discriminant_validation import cross_validate
from minrisk.models.generative.posterior import read_priors
from minrisk.models.rows import Rows
from minrisk.selection.path import Path
from minrisk.solvers.settings import check_seed

Array = np.ndarray
DEFAULT_SHRINKAGE = np.array([0, 1e-4, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1])


def _as_values(shrinkage: Any) -> Array:
    """One value has no axis."""
    if isinstance(shrinkage, str) and shrinkage == "cv":
        return DEFAULT_SHRINKAGE.copy()
    values = np.asarray(shrinkage)
    if not (
        values.dtype.kind in "iuf"
        and values.ndim <= 1
        and values.size
        and 0 <= values.min() <= values.max() <= 1
    ):
        raise InputError(
            f"shrinkage must be 'cv', a number from 0 to 1, or a list of them; got {shrinkage!r}."
        )
    return values.astype(np.float64)


@dataclass(eq=False, repr=False)
class DiscriminantAnalysis(TransformerMixin, GenerativeClassifier):
    """Takes each class to be multivariate normal.

    boundary: "linear" for one covariance shared by the classes, or "quadratic" for one each.
    shrinkage: from 0 to 1, the share by which correlations are moved to zero; values to cross-validate by
        `cv` and `cv_rule`; or "cv" for a grid of them.
    priors: a mapping by class, or a list in sorted class order. By default the classes' shares.
    columns: a `Columns`, for text, categories and gaps.
    """

    boundary: str = "linear"
    _: KW_ONLY
    shrinkage: Any = 0.0
    priors: Any = None
    columns: Columns | None = None
    cv: Any = 5
    cv_rule: str = "min"
    n_jobs: int | None = None
    random_state: Any = 0

    @np.errstate(all="ignore")
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` stay together in folds."""
        rows, values = self._read(X, y, sample_weight, groups), _as_values(self.shrinkage)
        with self._threads(rows.table):
            whole = self._summed(rows)
            if values.ndim:
                folds, priors = rows.folds(self.cv, self.random_state), self._priors(rows)
                sums, path = cross_validate(whole, rows, self.columns, values, priors, folds, self.cv_rule)
                values = values[path.chosen]
            else:
                sums, path = whole.sums(), None
            fit, notices = estimate(whole.schema, sums, float(values), self._priors(rows)(sums.weights.total))
        self.adopt(replace(fit, sums=None) if sums.are_roots else fit, rows.classes, path)
        for notice in notices:
            notify(*notice)
        return self

    @np.errstate(all="ignore")
    def path(self, X: Any, y: Any, values: Any = None, sample_weight: Any = None) -> Path:
        """Fit each of these shrinkages, by default `shrinkage`'s list or a grid, without choosing one."""
        rows = self._read(X, y, sample_weight)
        if values is None:
            values = self.shrinkage if np.ndim(self.shrinkage) else "cv"
        with self._threads(rows.table):
            whole = self._summed(rows)
            return trace(whole, whole.sums(), np.atleast_1d(_as_values(values)), self._priors(rows))

    def _check_streams(self) -> bool:
        if isinstance(self.shrinkage, str) or np.ndim(self.shrinkage):
            raise AttributeError("partial_fit holds out no rows: give shrinkage one value.")
        return True

    @available_if(_check_streams)
    @np.errstate(all="ignore")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. Without missing numbers, the result is that of one fit to all of them.

        The first call needs all `classes`, named or in its rows.
        """
        rows, shrinkage = self._read_batch(X, y, classes, sample_weight), float(_as_values(self.shrinkage))
        with self._threads(rows.table):
            if "fitted_" in vars(self):
                schema, sums = self._with_batch(rows)
            else:
                schema, sums = (whole := self._summed(rows)).schema, whole.sums()
            fit, _ = estimate(schema, sums, shrinkage, self._priors(rows)(sums.weights.total))
        return self.adopt(fit, rows.classes, None)

    def _with_batch(self, rows: Rows) -> tuple[Schema, ClassScatter]:
        old, sums, pools = self.schema_, self.fitted_.sums, self.boundary == "linear"
        if sums is None:
            raise InputError(
                "A fit to more terms than rows keeps no sums. Use partial_fit from the first batch on."
            )
        if pools != (len(sums.scatters) == 1):
            raise InputError("boundary must stay as it was in the first call.")
        schema = grown(old, table := rows.table.with_whole_entries())
        check_size(sums.weights.n_rows + table.n_rows, schema.n_terms - 1, len(sums.scatters))
        if schema is not old:
            sums = sums.widened(term_places(old, schema)[1:] - 1, schema.n_terms - 1)
        storage, _, gaps = encode(schema, table, schema.numbers)
        sums += Summed(schema, storage, labelled(rows), sums.centres, pools, gaps).sums()
        if not all(np.isfinite(sums.diagonal(scatter)).all() for scatter in sums.scatters):
            raise InputError("Some values of X are too large to square. Rescale them.")
        report_gaps(schema, gaps)
        means = sums.centres + np.average(sums.means, axis=0, weights=sums.weights.total)
        return following(schema, np.append(1.0, means)), sums

    def _summed(self, rows: Rows) -> Summed:
        self._priors(rows)(np.ones(labelled(rows).n_classes))  # Finds their faults before the work.
        whole = Summed.learn(rows.table, labelled(rows), self.columns, self.boundary == "linear")
        if whole.gaps:
            report_gaps(whole.schema, whole.gaps)
        return whole

    def _priors(self, rows: Rows) -> Any:
        assert rows.classes is not None
        return partial(read_priors, self.priors, rows.classes)

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("boundary", self.boundary, ("linear", "quadratic"))
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        check_seed(self.random_state)

    def adopt(self, fit: DiscriminantFit, classes: Any, path: Path | None) -> Self:
        """Become the fitted model that these describe."""
        self._hold(fit, classes)
        self.path_, self.shrinkage_, self.explained_variance_ratio_ = path, fit.shrinkage, fit.variance_shares
        self.means_, self.scalings_ = fit.means[:, fit.shown][:, 1:], fit.projection[:, fit.shown][:, 1:].T
        return self

    @by_partition.giving(lambda model: np.empty((0, len(model.fitted_.projection))))
    @np.errstate(all="ignore")
    def transform(self, X: Any) -> Array:
        """Fisher's projection: the directions that best separate the classes, of variance 1 within them."""
        with self._threads(table := self.aligned(X)):
            return self.fitted_.project(table)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([f"discriminant{k + 1}" for k in range(len(self.fitted_.projection))], dtype=object)

    @property
    def terms_(self) -> list[str]:
        """A name for each column of `means_` and `coef_`, and each row of `scalings_`."""
        return [name for name, show in zip(self.schema_.term_names, self.fitted_.shown) if show][1:]

    @property
    def coef_(self) -> Array:
        return self.fitted_.linear_scores()[:, 1:]

    @property
    def intercept_(self) -> Array:
        return self.fitted_.linear_scores()[:, 0]

    def settled(self) -> Self:
        """An unfitted copy, with the shrinkage where this fit left it."""
        return replace(self, shrinkage=self.shrinkage_, cv=5)
