"""From options that are given by column to a number for each term."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from minrisk.data.schema import Schema
from minrisk.errors import InputError, listed
from minrisk.objective.constraints import as_limits

Array = np.ndarray


def lasso_share(penalty: str | None, l1_ratio: Any) -> float:
    if penalty != "elastic_net":
        return float(penalty == "lasso")
    if not (isinstance(l1_ratio, Real) and 0 <= float(l1_ratio) <= 1):
        raise InputError(f"l1_ratio must be from 0 to 1; got {l1_ratio!r}.")
    return float(l1_ratio)


def per_term(schema: Schema, n_terms: int, given: Any, default: float, what: str) -> Array:
    """From one value, one per column or term, or a mapping from columns, formula terms or single terms."""
    spread = np.full(n_terms, default)
    if hasattr(given, "keys") and all(isinstance(key, str) for key in given.keys()):  # noqa: SIM118  A Series.
        given = dict(given)
    values = as_limits(list(given.values()) if isinstance(given, Mapping) else given, default, what)
    if values.ndim > 1:
        raise InputError(f"{what} must be a number, a list or a mapping; got {given!r}.")
    if isinstance(given, Mapping):
        for key, value in zip(given, values):
            spread[_terms_named(schema, key, what)] = value
    elif values.shape == (schema.n_columns,) and schema.formula is None:
        spread[1:] = np.repeat(values, np.diff(schema.first_terms()))
    elif values.shape in ((), (n_terms - 1,)):
        spread[1:] = values
    elif len(values) == len(shown := np.setdiff1d(np.arange(1, n_terms), schema.base_terms(True))):
        spread[shown] = values
    else:
        raise InputError(
            f"{what} has {len(values):,} values, for {schema.n_columns:,} columns and "
            f"{n_terms - 1:,} terms. Give one for each, or a mapping by name."
        )
    return spread


def _terms_named(schema: Schema, key: Any, what: str) -> Array:
    name = str(key)
    if isinstance(key, int | np.integer) and name not in (schema.names or ()) and 0 <= key < schema.n_columns:
        name = schema.name(int(key))
    runs = [np.r_[group.terms] for group in schema.groups if name in (group.name, group.source)]
    if runs:
        return np.concatenate(runs)
    if name in schema.term_names[1:]:
        return np.array([schema.term_names.index(name, 1)])
    known = listed((group.name for group in schema.groups), 30)
    raise InputError(f"{what} names {key!r}, which is no predictor. The predictors are {known}.")
