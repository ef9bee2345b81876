"""Valid inference after choosing columns: some rows choose, and the others estimate and test."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from minrisk.data.columns import Columns
from minrisk.data.factors import Factor
from minrisk.data.schema import Schema
from minrisk.data.table import refuse_partitions
from minrisk.errors import InputError, counted, listed
from minrisk.inference.summary import Summary
from minrisk.models.linear_base import LinearModel
from minrisk.models.rows import Rows, read_rows
from minrisk.models.subset import SubsetModel
from minrisk.models.subset_candidates import lay_out, public_labels

_PARTS = 100  # Rows are dealt into this many parts, of which a share choose.
_SHARED_OPTIONS = ("loss", "link", "columns", "fit_intercept", "n_jobs")


@dataclass(repr=False)
class SplitInference:
    """selector: the estimator, fitted to `choosing_rows`. `selected` is what it chose.

    model: the unpenalised linear model of those columns, fitted to `testing_rows`.
    """

    selector: Any
    selected: list[Any]
    model: LinearModel
    choosing_rows: np.ndarray
    testing_rows: np.ndarray

    def summary(self, positive: Any = None, *, level: float = 0.95) -> Summary:
        """Coefficients, p-values and intervals that the choice of columns does not distort."""
        summary = self.model.summary(positive, level=level)
        note = (
            f"Sample splitting: {counted(len(self.choosing_rows), 'other row')} chose "
            f"{listed(self.selected, 30) or 'no column'}. These tests are of the model with just that "
            "choice, and are not adjusted for their number."
        )
        return replace(summary, notes=[note, *summary.notes])

    def __repr__(self) -> str:
        return repr(self.summary())


def split_inference(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    *,
    share: float = 0.5,
    standard_errors: str = "auto",
    random_state: Any = 0,
) -> SplitInference:
    """Let a subset model, a lasso or an elastic net choose on a `share` of the rows, and test on the rest.

    Classes are spread evenly over the two parts, and `groups` stay together and cluster the standard errors.
    """
    _check(estimator, share)
    refuse_partitions(
        X, "split_inference", "X.random_split: choose on one part, and fit a linear model to the other"
    )
    rows = read_rows(X, y, sample_weight, offset, groups, is_classifier(estimator))
    parts = rows.folds(_PARTS, random_state)
    count = min(max(round(share * len(parts)), 1), len(parts) - 1)
    chooses = np.zeros(len(rows.y), dtype=bool)
    for k in range(count):  # Evenly spaced parts, since rows are dealt one class after another.
        chooses[parts[k * len(parts) // count].test] = True
    choosing, testing = np.flatnonzero(chooses), np.flatnonzero(~chooses)
    selector = clone(estimator)
    if selector.columns is not None:
        selector.columns = selector.columns.for_folds()
    if isinstance(selector, LinearModel):
        selector.standard_errors = None
    _fit(selector, rows.take(choosing), "choose")
    schema, layout = selector.schema_, lay_out(selector.schema_)
    labels = public_labels(schema, layout)
    if isinstance(selector, SubsetModel):
        chosen = set(selector.selected_)
        members = np.array([label in chosen for label in labels], dtype=bool)
    else:
        is_used = np.atleast_2d(selector.fitted_.public_coef())[:, 1:].any(axis=0)
        members = layout.with_needs(np.bincount(layout.owners[1:], is_used, len(labels)) > 0)
    linear = selector.without_search() if isinstance(selector, SubsetModel) else selector
    options = {name: getattr(estimator, name) for name in _SHARED_OPTIONS}
    if schema.formula is None and schema.names is not None:  # A formula cannot quote every name.
        columns = estimator.columns or Columns()
        left_out = [labels[k] for k in np.flatnonzero(~members)]
        options["columns"] = replace(columns, ignore=[*columns.ignore, *left_out])
    else:
        options["formula"] = _formula(schema, layout.labels, members)
    model = type(linear)(**options, standard_errors=standard_errors)
    _fit(model, rows.take(testing), "test")
    selected = [labels[k] for k in np.flatnonzero(members)]
    return SplitInference(selector, selected, model, rows.originals[choosing], rows.originals[testing])


def _check(estimator: Any, share: Any) -> None:
    is_sparse = isinstance(estimator, LinearModel) and estimator.penalty in ("lasso", "elastic_net")
    if not (is_sparse or isinstance(estimator, SubsetModel)):
        raise InputError(
            "split_inference takes a SubsetRegressor, a SubsetClassifier, or a linear model with the penalty "
            f"'lasso' or 'elastic_net'; got {estimator!r}."
        )
    if getattr(estimator, "constraint", None) is not None:
        raise InputError("split_inference tests an unconstrained model, so it takes none with a constraint.")
    if not (isinstance(share, Real) and 0 < float(share) < 1):
        raise InputError(f"share must be above 0 and below 1; got {share!r}.")
    if not (isinstance(estimator.cv, Integral) or hasattr(estimator.cv, "split")):
        raise InputError(
            "Folds that list rows do not fit a part of the table. Give cv as a count or a splitter."
        )


def _fit(model: Any, rows: Rows, task: str) -> None:
    try:
        model.fit(rows.table, rows.labels, rows.weights, rows.offset, rows.groups)
    except InputError as error:  # It may be true of this part alone.
        raise InputError(f"Fitting the {counted(len(rows.y), 'row')} set aside to {task}: {error}") from None


def _formula(schema: Schema, labels: list[Any], members: np.ndarray) -> str:
    def written(factor: Factor) -> str:
        is_column = factor.expression[0] == "column" and factor.name == schema.name(factor.expression[1])
        return f"`{factor.name}`" if is_column else factor.name

    chosen, formula = np.flatnonzero(members), schema.formula
    if formula is None:
        return " + ".join(["1", *(schema.name(labels[k]) for k in chosen)])
    terms = (":".join(written(formula.factors[f]) for f in formula.terms[k]) for k in chosen)
    return " + ".join([str(int(formula.intercept)), *terms])
