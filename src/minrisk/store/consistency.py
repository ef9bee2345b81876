"""Checks that a loaded model's parts fit together. Compiled loops check no index, so this must."""

from dataclasses import astuple
from itertools import pairwise

import numpy as np
from sklearn.base import is_classifier

from minrisk.data.expressions import evaluate
from minrisk.data.formula import Formula
from minrisk.data.schema import Schema
from minrisk.data.smooths import MOST_SMOOTH_TERMS, Smooth
from minrisk.models.fitted_linear import FittedLinear
from minrisk.models.kernel_fit import KernelFit
from minrisk.models.subset import SubsetModel
from minrisk.models.svm import SVMClassifier


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} do not fit the rest")


def are_floats(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return array.dtype == np.float64 and array.shape == shape and bool(np.isfinite(array).all())


def check_linear(model: FittedLinear) -> None:
    fit = model.fitted_
    n_terms, n_outputs = check_schema(fit.schema), fit.loss.n_outputs
    require(are_floats(fit.coef, (n_terms,) if n_outputs == 1 else (n_outputs, n_terms)), "coefficients")
    require(
        all(are_floats(array, (n_terms,)) for array in (fit.centres, fit.means, fit.variances)),
        "column means",
    )
    for past in fit.pasts or ():
        size = past.coef.size
        require(
            size % n_terms == 0 and are_floats(past.coef, (size,)) and are_floats(past.gradient, (size,)),
            "past rows",
        )
        require(are_floats(past.curvature, (size, size)[: past.curvature.ndim]), "past rows")
    require(fit.first_class is None or are_floats(fit.first_class, (n_terms,)), "coefficients")
    require(fit.freedom is None or are_floats(fit.freedom, (n_terms,)), "degrees of freedom")
    require(fit.status.shape == (n_terms,), "terms")
    require(len(model.classes_) == n_outputs + 1 if is_classifier(model) else n_outputs == 1, "classes")
    if fit.evidence is not None and (root := fit.evidence.root) is not None:
        require(are_floats(root, (fit.coef.size, root.shape[-1])), "standard errors")
    if isinstance(model, SubsetModel):
        require(isinstance(model.selected_, list) and not model.gap_ < 0, "subsets")


def check_svm(model: SVMClassifier) -> None:
    fit, n_outputs = model.fitted_.scorer, 1 if len(model.classes_) == 2 else len(model.classes_)
    require(len(model.intercept_) == n_outputs, "classes")
    if isinstance(fit, KernelFit):
        space, n_terms, is_sparse = fit.space, check_schema(fit.space.schema), fit.space.origin is not None
        space.kernel(*astuple(fit.kernel))
        require(all(are_floats(array, (n_terms,)) for array in (space.centres, space.scales)), "scales")
        require(space.origin is None or are_floats(space.origin, (n_terms - 1,)), "scales")
        values = fit.rows.data if is_sparse else fit.rows
        require(fit.rows.shape[1:] == (n_terms - 1,) and are_floats(values, values.shape), "support vectors")
        require(
            are_floats(fit.coef, (fit.rows.shape[0], n_outputs)) and are_floats(fit.intercept, (n_outputs,)),
            "coefficients",
        )


def check_schema(schema: Schema) -> int:
    """Returns the number of terms."""
    require(schema.names is None or len(schema.names) == schema.n_columns, "column names")
    require(0 < schema.n_columns < 2**27, "columns")
    predictors = [*schema.numbers.tolist(), *(c.position for c in schema.categories)]
    predictors += [text.position for text in schema.texts]
    used = [*predictors, *(j for j in (schema.exposure, schema.offset) if j is not None)]
    require(all(isinstance(j, int) and 0 <= j < schema.n_columns for j in used), "columns")
    require(len(set(predictors)) == len(predictors) and set(schema.n_missing) <= set(predictors), "columns")
    require(
        np.all(np.diff(schema.numbers) > 0) and are_floats(schema.means, schema.numbers.shape),
        "column means",
    )
    for category in schema.categories:
        n_levels = len(category.levels)
        require(are_floats(category.shares, (n_levels,)) and 0 <= category.base < n_levels, "levels")
    for text in schema.texts:
        require(all(isinstance(word, str) for word in text.words), "words")
        require(all(a < b for a, b in pairwise(text.words)), "words")
    if schema.formula is not None:
        _check_formula(schema.formula, schema)
    return schema.n_terms


def _check_smooth(basis: Smooth) -> None:
    knots, width = basis.knots, basis.width
    require(are_floats(knots, (len(knots),)) and len(knots) <= MOST_SMOOTH_TERMS + 1, "knots")
    shape = (len(knots) - 1, 4, width) if basis.centre is None else (len(knots) + 1, 4, width - 1)
    if shape[2] or len(basis.table):
        require(len(knots) > 1 and np.all(np.diff(knots) > 0) and are_floats(basis.table, shape), "knots")
    require(are_floats(basis.roughness, (width,)) and are_floats(basis.spreads, (width,)), "smooth terms")


def _check_formula(formula: Formula, schema: Schema) -> None:
    levels = {category.position: len(category.levels) for category in schema.categories}
    one_row = {j: np.ones(1) for j in schema.numbers.tolist()}
    for factor in formula.factors:
        if factor.base is not None:
            width = levels[factor.expression[1]]
            if (merged := factor.merged) is not None:
                require(merged.shape == (width,) and merged.dtype.kind == "i" and merged.min() == 0, "levels")
                width = merged.max() + 1
        else:
            require(evaluate(factor.expression, one_row).shape == (1,), "formula terms")  # The allow-list.
            if isinstance(factor.basis, Smooth):
                _check_smooth(factor.basis)
            width = 1 if factor.basis is None else factor.basis(np.ones(1)).shape[1]
        require(width == len(factor.suffixes), "formula terms")
    require(all(term and min(term) >= 0 for term in formula.terms), "formula terms")
