"""From a table to the decision of least expected cost.

Public names load on first use, so that importing the package is quick.
"""

from typing import Any

from minrisk.runtime.imports import import_lightly

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "assess.bagging": ["BaggedClassifier", "BaggedRegressor"],
    "assess.bias_variance": ["bias_variance"],
    "assess.compare": ["compare"],
    "assess.comparison": ["Comparison"],
    "assess.decomposition": ["BiasVariance"],
    "assess.simulation": ["simulate_bias_variance"],
    "assess.regions": ["plot_regions"],
    "assess.shift.detection": ["Shift", "detect_shift"],
    "auto.estimators": ["AutoClassifier", "AutoRegressor"],
    "data.columns": ["Columns"],
    "decisions.costs": ["decide"],
    "decisions.rule": ["DecisionRule"],
    "errors": [
        "AliasWarning",
        "ConvergenceWarning",
        "DataWarning",
        "InputError",
        "MinriskWarning",
        "ModelFileError",
        "SeparationWarning",
    ],
    "inference.summary": ["Summary"],
    "models.generative.discriminant": ["DiscriminantAnalysis"],
    "models.generative.naive_bayes": ["NaiveBayes"],
    "models.linear": ["LinearClassifier", "LinearRegressor"],
    "models.local": ["LocalClassifier", "LocalRegressor"],
    "models.minimize": ["Minimum", "minimize"],
    "models.low_rank": ["LowRankKernel"],
    "models.svm": ["SVMClassifier"],
    "objective.constraints": ["Ball", "Bounds", "Simplex"],
    "objective.corners": ["Huber", "Quantile"],
    "objective.derivatives": ["gradient", "hessian", "jacobian"],
    "models.splitting": ["SplitInference", "split_inference"],
    "models.subset": ["SubsetClassifier", "SubsetRegressor"],
    "objective.families": ["NegativeBinomial", "Tweedie"],
    "objective.loss": ["Loss"],
    "objective.taylor": ["taylor"],
    "plots.solvers": ["plot_histories", "plot_tracks"],
    "runtime.passes": ["count_passes"],
    "selection.path": ["Path"],
    "solvers.history": ["History"],
    "solvers.settings": [
        "Coordinate",
        "Dual",
        "Gradient",
        "Newton",
        "QuasiNewton",
        "Stochastic",
        "Subgradient",
    ],
    "store.model_file": ["load", "save"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'minrisk' has no attribute {name!r}")
    value = globals()[name] = getattr(import_lightly(f"minrisk.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
