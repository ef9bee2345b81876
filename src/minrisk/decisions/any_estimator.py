"""Calling and copying any scikit-learn estimator or pipeline."""

from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from minrisk.data.columns import Columns
from minrisk.decisions.rows import given
from minrisk.errors import InputError


def fit_arguments(model: Any, sample_weight: Any, offset: Any, groups: Any) -> dict[str, Any]:
    """Under the names that this model, or the steps of this pipeline, know them by."""
    if isinstance(model, FrozenEstimator):
        return {}
    if hasattr(model, "steps") and not get_config()["enable_metadata_routing"]:
        *earlier, (name, last) = model.steps
        params = {f"{name}__{k}": v for k, v in fit_arguments(last, sample_weight, offset, groups).items()}
        weighing = [name for name, step in earlier if has_fit_parameter(step, "sample_weight")]
        return params | given(**{f"{name}__sample_weight": sample_weight for name in weighing})
    params = _accepted(model, "fit", sample_weight=sample_weight, offset=offset)
    return params | (given(groups=groups) if has_fit_parameter(model, "groups") else {})


def _accepted(model: Any, method: str, **params: Any) -> dict[str, Any]:
    """Those that are set. The method must take them."""
    if params := given(**params):
        known = signature(getattr(model, method)).parameters
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in known.values())
        for name in () if takes_any else params.keys() - known.keys():
            raise InputError(f"{type(model).__name__} takes no {name}.")
    return params


def output_of(model: Any, method: str, X: Any, offset: Any) -> Any:
    return getattr(model, method)(X, **_accepted(model, method, offset=offset))


def for_folds(model: Any) -> Any:
    """An unfitted copy that skips inference, and bears with the levels that a fold lacks."""
    model = clone(model)
    params = model.get_params()
    skip_inference = {name: None for name in params if name.endswith("standard_errors")}
    lenient = {name: value.for_folds() for name, value in params.items() if isinstance(value, Columns)}
    return model.set_params(**skip_inference, **lenient)


def settled(fitted: Any) -> Any:
    """The knobs stay where they are, or each fold would search again."""
    if hasattr(fitted, "settled"):
        return fitted.settled()
    if hasattr(fitted, "steps"):
        return clone(fitted).set_params(**{fitted.steps[-1][0]: settled(fitted.steps[-1][1])})
    # A list of folds numbers the rows of the whole table.
    stale = [k for k, v in fitted.get_params().items() if k.split("__")[-1] == "cv" and isinstance(v, list)]
    return clone(fitted).set_params(**dict.fromkeys(stale, 5))
