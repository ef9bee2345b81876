"""Checks that a loaded linear model or support vector machine fits together."""

from dataclasses import astuple

from sklearn.base import is_classifier

from minrisk.models.fitted_linear import FittedLinear
from minrisk.models.kernel_fit import KernelFit
from minrisk.models.subset import SubsetModel
from minrisk.models.svm import SVMClassifier
from minrisk.store.checks.parts import are_floats, check_schema, require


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
