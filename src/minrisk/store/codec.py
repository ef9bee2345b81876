"""Models to JSON and arrays, and back. Only the types listed here are ever built from a file."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from math import isfinite
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator

from minrisk.assess.bagging import Bag, BaggedClassifier, BaggedRegressor, OutOfBag
from minrisk.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from minrisk.auto.verdict import Verdict
from minrisk.data.bases import Polynomials, Spline
from minrisk.data.class_moments import ClassWeights, ColumnMoments
from minrisk.data.class_scatter import ClassScatter
from minrisk.data.columns import Columns
from minrisk.data.factors import Factor
from minrisk.data.formula import Formula
from minrisk.data.levels import Category
from minrisk.data.schema import Schema
from minrisk.data.similarity import Kernel
from minrisk.data.smooths import Smooth
from minrisk.data.vocabulary import Vocabulary
from minrisk.decisions.calibration import Calibrator
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError
from minrisk.inference.evidence import Evidence
from minrisk.models.generative.bayes_fit import BayesFit
from minrisk.models.generative.boundaries import LinearBoundary, QuadraticBoundary
from minrisk.models.generative.discrete import Categorical, Counts
from minrisk.models.generative.discriminant import DiscriminantAnalysis
from minrisk.models.generative.discriminant_fit import DiscriminantFit
from minrisk.models.generative.gaussian import NormalColumns
from minrisk.models.generative.naive_bayes import NaiveBayes
from minrisk.models.kernel_fit import KernelFit, KernelSpace
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_fit import LinearFit
from minrisk.models.local import LocalClassifier, LocalRegressor
from minrisk.models.local_fit import LocalFit, LocalRows
from minrisk.models.local_space import LocalSpace
from minrisk.models.subset import SubsetClassifier, SubsetRegressor
from minrisk.models.svm import SVMClassifier
from minrisk.models.svm_fit import SVMFit
from minrisk.objective.constraints import Ball, Bounds, Simplex
from minrisk.objective.corners import MARGIN_LOSSES, Absolute, EachAgainstRest, Huber, Quantile
from minrisk.objective.deviance import Deviance
from minrisk.objective.families import FAMILIES, Tweedie
from minrisk.objective.loss import Loss
from minrisk.objective.multinomial import Multinomial
from minrisk.objective.past import Past
from minrisk.selection.bootstrap import Bootstrap
from minrisk.selection.path import Path
from minrisk.solvers.history import History
from minrisk.solvers.settings import SOLVERS
from minrisk.store.checks import check_model
from minrisk.store.checks.field_types import with_checked_types

# These classes' names and fields are the file format: a change to them needs a new version and a migration.
_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(Category, Columns, Factor, Formula, Polynomials, Schema, Smooth, Spline, Vocabulary),
        *(Deviance, Multinomial, Tweedie, *map(type, FAMILIES.values())),
        *(Absolute, EachAgainstRest, Huber, Quantile, *map(type, MARGIN_LOSSES.values())),
        *(Bootstrap, OutOfBag),
        *(Ball, Bounds, Simplex, *map(type, SOLVERS.values())),
        *(Calibrator, Verdict),
        *(Kernel, KernelFit, KernelSpace, SVMFit),
        *(BayesFit, Categorical, ClassWeights, ColumnMoments, Counts, NormalColumns),
        *(ClassScatter, DiscriminantFit, LinearBoundary, QuadraticBoundary),
        *(LocalFit, LocalRows, LocalSpace),
        *(Evidence, LinearFit, Past, Path),
    )
}
ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        AutoClassifier,
        AutoRegressor,
        BaggedClassifier,
        BaggedRegressor,
        DecisionRule,
        DiscriminantAnalysis,
        LinearClassifier,
        LinearRegressor,
        NaiveBayes,
        LocalClassifier,
        LocalRegressor,
        SubsetClassifier,
        SubsetRegressor,
        SVMClassifier,
    )
}


def _state(model: Any) -> list[Any] | None:
    """The arguments of the model's `adopt`, if it is fitted."""
    if isinstance(model, Bag):
        return model.state()
    if isinstance(model, DecisionRule):
        return (
            [model.classifier_, model.threshold_, model.calibrator_, model.training_priors_]
            if hasattr(model, "classifier_")
            else None
        )
    if isinstance(model, AutoModel):
        return [model.model_, model.verdict_] if hasattr(model, "model_") else None
    if isinstance(model, NaiveBayes):
        return [model.fitted_, model.classes_] if hasattr(model, "classes_") else None
    if isinstance(model, SVMClassifier):
        return (
            [model.fitted_, model.classes_, model.path_, model.gamma_path_]
            if hasattr(model, "path_")
            else None
        )
    return [model.fitted_, getattr(model, "classes_", None), model.path_] if hasattr(model, "path_") else None


def _parameters(model: Any) -> dict[str, Any]:
    """Splitters, generators and schedules are code, and they served their purpose in the fit."""
    parameters = model.get_params(deep=False)
    for name, default in (("cv", 5), ("random_state", None)):
        if name in parameters and not isinstance(parameters[name], Integral | None):
            parameters[name] = default
    if hasattr(priors := parameters.get("priors"), "keys"):  # Such as a pandas Series.
        parameters["priors"] = dict(priors)
    if callable(getattr(solver := parameters.get("solver"), "step", None)):
        parameters["solver"] = replace(solver, step=None, decay=0.0)
    return parameters


def encode(value: Any, keep_array: Callable[[np.ndarray], str]) -> Any:
    """Every JSON object in the result has a "type". `keep_array` stores an array and returns its name."""

    def each(items: Any) -> list[Any]:
        return [encode(item, keep_array) for item in items]

    def named(items: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(items, each(items.values())))

    kind = type(value).__name__
    if isinstance(value, np.generic):
        return encode(value.item(), keep_array)
    if isinstance(value, float) and not isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"type": "tuple", "items": each(value)}
    if isinstance(value, Mapping):
        return {"type": "mapping", "keys": each(value), "values": each(value.values())}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"type": "labels", "items": each(value.tolist())}
        return {"type": "array", "file": keep_array(value)}
    if isinstance(value, History):
        return {"type": "history", "values": each(value.values.tolist())}
    if scipy.sparse.issparse(value):
        entries = value.tocoo()
        parts = {"values": entries.data, "positions": np.array(entries.coords), "shape": list(value.shape)}
        return {"type": "sparse", **named(parts)}
    if type(value) is FrozenEstimator:
        return {"type": "frozen", "estimator": encode(value.estimator, keep_array)}
    if ESTIMATORS.get(kind) is type(value):
        return {
            "type": kind,
            "parameters": named(_parameters(value)),
            "state": encode(_state(value), keep_array),
        }
    if _RECORDS.get(kind) is type(value) and is_dataclass(value):
        return {
            "type": kind,
            "fields": named({field.name: getattr(value, field.name) for field in fields(value)}),
        }
    what = "a Loss of your own is code" if isinstance(value, Loss) else f"it holds a {kind}"
    raise InputError(
        f"This model cannot be saved: {what}. Model files hold only minrisk's own models and plain data."
    )


def decode(node: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    def each(items: list[Any]) -> list[Any]:
        return [decode(item, read_array) for item in items]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(items, each(list(items.values()))))

    match node:
        case list():
            return each(node)
        case {"type": "float", "value": str() as text}:
            return float(text)
        case {"type": "tuple", "items": list() as items}:
            return tuple(each(items))
        case {"type": "mapping", "keys": list() as keys, "values": list() as values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"type": "labels", "items": list() as items}:
            return np.fromiter(each(items), dtype=object)
        case {"type": "history", "values": list() as values}:
            return History(map(float, each(values)))
        case {"type": "array", "file": str() as name}:
            return read_array(name)
        case {"type": "sparse", "values": values, "positions": positions, "shape": list() as shape}:
            values, positions = each([values, positions])
            matrix = scipy.sparse.coo_array((values, tuple(positions)), shape=tuple(shape))
            return matrix.tocsr() if len(shape) == 2 else matrix
        case {"type": "frozen", "estimator": estimator}:
            return FrozenEstimator(decode(estimator, read_array))
        case {"type": str() as kind, "fields": dict() as values} if kind in _RECORDS:
            return with_checked_types(_RECORDS[kind](**named(values)))
        case {"type": str() as kind, "parameters": dict() as parameters, "state": state} if (
            kind in ESTIMATORS
        ):
            model = ESTIMATORS[kind](**named(parameters))
            if state is not None:
                model.adopt(*each(state))
                check_model(model)
            return model
        case dict():
            raise ValueError(f"it holds an unknown kind of entry, {node.get('type')!r}")
    return node
