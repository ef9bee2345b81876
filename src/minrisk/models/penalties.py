"""From the penalty's options to a penalty on each term."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from minrisk.data.schema import Schema
from minrisk.errors import InputError, listed

Array = np.ndarray


def lasso_share(penalty: str | None, l1_ratio: Any) -> float:
    if penalty != "elastic_net":
        return float(penalty == "lasso")
    if not (isinstance(l1_ratio, Real) and 0 <= float(l1_ratio) <= 1):
        raise InputError(f"l1_ratio must be from 0 to 1; got {l1_ratio!r}.")
    return float(l1_ratio)


def term_weights(schema: Schema, n_terms: int, given: Any) -> Array:
    """From a weight per column of X, or a mapping from columns, formula terms or single terms to weights."""
    weights = np.ones(n_terms)
    try:
        values = np.array(list(given.values()) if isinstance(given, Mapping) else given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim != 1 or not np.all(values >= 0):
        raise InputError(
            f"penalty_weights must be a list or a mapping of numbers of 0 or more; got {given!r}."
        )
    if isinstance(given, Mapping):
        for key, value in zip(given, values):
            weights[_terms_named(schema, key)] = value
    elif len(values) == schema.n_columns and schema.formula is None:
        weights[1:] = np.repeat(values, np.diff(schema.first_terms()))
    elif len(values) == n_terms - 1:
        weights[1:] = values
    else:
        raise InputError(
            f"penalty_weights has {len(values):,} values, for {schema.n_columns:,} columns and "
            f"{n_terms - 1:,} terms. Give one for each, or a mapping by name."
        )
    return weights


def _terms_named(schema: Schema, key: Any) -> Array:
    name = str(key)
    if isinstance(key, int | np.integer) and name not in (schema.names or ()) and 0 <= key < schema.n_columns:
        name = schema.name(int(key))
    runs = [np.r_[group.terms] for group in schema.groups if name in (group.name, group.source)]
    if runs:
        return np.concatenate(runs)
    if name in schema.term_names[1:]:
        return np.array([schema.term_names.index(name, 1)])
    known = listed((group.name for group in schema.groups), 30)
    raise InputError(f"penalty_weights names {key!r}, which is no predictor. The predictors are {known}.")
