"""Which of the table's columns a fitted estimator uses."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import OneToOneFeatureMixin

from minrisk.assess.anatomy import inside, steps_of
from minrisk.models.fitted_linear import FittedLinear

Array = np.ndarray


def used_columns(fitted: Any) -> Array | None:
    """A mask over the columns, or None if the model does not tell."""
    *transformers, (_, last) = steps_of(inside(fitted))
    if not transformers:
        return _used_by(last) if inside(last) is last else used_columns(last)
    used = used_columns(last)
    for _, step in reversed(transformers):
        if hasattr(step, "get_support"):
            support = np.array(step.get_support())
            support[support] = True if used is None else used
            used = support
        elif not isinstance(step, OneToOneFeatureMixin):
            used = None
    return used


def _is_nonzero(coef: Array) -> Array:
    """For any class."""
    return np.asarray(np.atleast_2d(coef).any(axis=0))


def _used_by(model: Any) -> Array | None:
    model = getattr(model, "linear_", model)
    if isinstance(model, FittedLinear):
        schema, is_live = model.schema_, _is_nonzero(model.fitted_.coef)
        if schema.is_plain:
            return is_live[1:]
        used, position = (
            np.zeros(schema.n_columns, dtype=bool),
            {schema.name(j): j for j in range(schema.n_columns)},
        )
        crossed = [] if schema.formula is None else [columns for _, columns, _ in schema.formula.layout()]
        for k, group in enumerate(schema.groups):
            used[crossed[k] if k < len(crossed) else position[group.source]] |= is_live[group.terms].any()
        return used
    if hasattr(model, "get_support"):
        return np.array(model.get_support())
    for name in ("coef_", "feature_importances_"):
        values = getattr(model, name, None)
        values = values.toarray() if values is not None and scipy.sparse.issparse(values) else values
        if values is not None and np.shape(values)[-1:] == (getattr(model, "n_features_in_", None),):
            return _is_nonzero(values)
    return None
