"""What any scikit-learn estimator is made of: which parts take weights, and which hold out rows."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError

# They learn the same from a row whether it comes once or often.
_BLIND_TO_COPIES = {"FunctionTransformer", "MaxAbsScaler", "MinMaxScaler", "Normalizer", "PolynomialFeatures"}


def _predicts(part: Any) -> bool:
    """A stack of models has no `predict` until it is fitted."""
    if isinstance(part, type) or not hasattr(part, "__sklearn_tags__"):
        return False
    return hasattr(part, "predict") or is_classifier(part) or is_regressor(part)


def check_estimator(model: Any, name: str) -> None:
    needs = ("fit", "get_params", "__sklearn_tags__")
    if not (all(hasattr(model, method) for method in needs) and _predicts(model)):
        raise InputError(f"{name} must be a scikit-learn regressor, classifier or pipeline; got {model!r}.")
    if isinstance(model, FrozenEstimator):
        raise InputError(
            f"{name} is frozen, so it cannot be fitted to other rows. Pass the estimator itself."
        )


def is_own(model: Any) -> bool:
    return type(model).__module__.startswith("minrisk.")


def _is_search(model: Any) -> bool:
    return hasattr(model, "_run_search")


def steps_of(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A pipeline's steps, or else the model itself, each with the prefix of its parameters."""
    if not hasattr(model, "steps"):
        yield prefix, model
        return
    for name, step in model.steps:
        if hasattr(step, "fit"):
            yield from steps_of(step, f"{prefix}{name}__")


def inside(fitted: Any) -> Any:
    """What a fitted search or rule has wrapped, or else the model itself."""
    inner = (
        fitted.classifier_ if isinstance(fitted, DecisionRule) else getattr(fitted, "best_estimator_", None)
    )
    return fitted if inner is None else inside(inner)


def last_step(model: Any) -> Any:
    return [*steps_of(model)][-1][1]


def has_only_scores(model: Any) -> bool:
    return (
        is_classifier(model) and hasattr(model, "decision_function") and not hasattr(model, "predict_proba")
    )


def has_own_decisions(model: Any) -> bool:
    """Whether it ends in a rule that may answer with something other than the likeliest class."""
    options = ("costs", "reject_cost", "min_probability", "max_reject_rate")
    rule = last_step(model)
    return isinstance(rule, DecisionRule) and any(getattr(rule, name) is not None for name in options)


def _takes_weights(step: Any) -> bool:
    """A wrapper may name weights, and then fail to give them to the model that it holds."""
    held = [] if hasattr(step, "rounds") else step.get_params(deep=False).values()
    pairs = (pair for value in held if isinstance(value, list) for pair in value if isinstance(pair, tuple))
    models = [part for part in (*held, *(pair[-1] for pair in pairs)) if _predicts(part)]
    return has_fit_parameter(step, "sample_weight") and all(map(_takes_weights, models))


def weight_routes(model: Any) -> tuple[list[str], bool]:
    """The names under which `fit` takes weights, and whether they reach every step that would heed copies."""
    names, is_whole = [], True
    for prefix, step in steps_of(model):
        if _is_search(step):
            own, is_weighed = weight_routes(step.estimator)
        elif isinstance(step, DecisionRule):  # It passes on any argument, but calibrates by only this one.
            own = weight_routes(step.classifier)[0]
            is_weighed = own == ["sample_weight"]
        else:
            own = ["sample_weight"] if _takes_weights(step) else []
            is_weighed = bool(own) or type(step).__name__ in _BLIND_TO_COPIES
        if _predicts(step) and not own:
            return [], False
        names += [prefix + name for name in own]
        is_whole &= is_weighed
    return names, is_whole


def routes(model: Any, argument: str) -> list[str]:
    """The names under which `fit` takes an offset or groups. Others' steps may name groups and split them."""
    return [prefix + argument for prefix, step in steps_of(model) if _takes(step, argument)]


def _takes(step: Any, argument: str) -> bool:
    if argument == "offset" and isinstance(step, DecisionRule):
        return _takes(step.classifier, argument)
    return (argument == "offset" or is_own(step)) and has_fit_parameter(step, argument)


def splitters(model: Any) -> tuple[dict[str, bool], bool]:
    """The `cv` parameters that split the model's own rows, each with whether its step takes groups itself.

    Also whether some part holds out rows in a way that no such parameter steers.
    """
    steerable, has_hidden = {}, False
    for prefix, step in steps_of(model):
        options, takes_groups = step.get_params(), _takes(step, "groups")
        if "cv" in options and not isinstance(options["cv"], str):
            steerable[prefix + "cv"] = takes_groups
        parts = [part for part in options.values() if hasattr(part, "fit")]
        if takes_groups and (hasattr(step, "rounds") or all(map(is_own, parts))):  # A bag steers its members.
            steerable |= {prefix + name: True for name in options if name in ("model__cv", "classifier__cv")}
            continue
        for name, value in options.items():
            owner, _, option = name.rpartition("__")
            stops = option == "n_iter_no_change" and name.replace(option, "early_stopping") not in options
            has_hidden |= bool(option == "cv" and owner) or (option == "probability" and value is True)
            has_hidden |= (stops or option == "early_stopping") and bool(value)
    return steerable, has_hidden


def shares_a_generator(model: Any) -> bool:
    """LIBLINEAR and LIBSVM draw from one generator for the whole process, so threads would change results."""
    options = model.get_params()
    return (
        any(type(part).__name__ in ("LinearSVC", "LinearSVR") for part in (model, *options.values()))
        or any(isinstance(value, str) and value == "liblinear" for value in options.values())
        or any(name.endswith("probability") and value is True for name, value in options.items())
    )
