"""From the options of `fit` to an estimator."""

import re
from dataclasses import replace
from typing import Any

import minrisk
from minrisk.app import terminal
from minrisk.app.deciding import build_rule, check_rule_options
from minrisk.app.files.table import Table
from minrisk.app.generative import default_shrinkage, likelihoods
from minrisk.app.options import GENERATIVE, MODELS, STANDARD_ERRORS, TASKS, FitOptions
from minrisk.app.training import Training
from minrisk.errors import InputError, check_choice, counted

_OWN_OPTIONS = {
    "subset": ("search", "size", "max_size", "keep", "time_limit"),
    "svm": ("kernel", "C", "gamma", "rank"),
    "naive-bayes": ("likelihood", "smoothing"),
    "local": ("span", "degree", "robust_iterations"),
}
_NUMBERED_LOSSES = {"tweedie": ("power", 1.5), "quantile": ("level", 0.9), "huber": ("delta", 2.5)}


def check_options(options: FitOptions) -> None:
    check_choice("--model", options.model, MODELS)
    check_choice("--standard-errors", options.standard_errors, STANDARD_ERRORS)
    if options.task is not None:
        check_choice("--task", options.task, TASKS)
    if options.split and options.model not in ("subset", "lasso"):
        raise InputError("--split is for models that choose their columns: --model subset or lasso.")
    if options.model == "subset" and options.standard_errors != "auto" and not options.split:
        raise InputError("A subset model has standard errors only with --split.")
    for model, names in _OWN_OPTIONS.items():
        for name in names:
            if options.model != model and getattr(options, name) not in (None, ()):
                raise InputError(f"--{name.replace('_', '-')} needs --model {model}.")
    unused = ["formula", "exposure", "offset", "standard_errors", *["loss"] * (options.model in GENERATIVE)]
    for name in unused if options.model in ("svm", *GENERATIVE) else ():
        if getattr(options, name) not in (None, "auto"):
            raise InputError(f"--model {options.model} takes no --{name.replace('_', '-')}.")
    if options.shrinkage is not None and options.model not in ("lda", "qda"):
        raise InputError("--shrinkage needs --model lda or qda.")
    if options.model == "local" and (options.formula is not None or options.standard_errors != "auto"):
        raise InputError("--model local takes no --formula or --standard-errors. Drop columns with --ignore.")
    if options.gamma is not None and options.kernel in (None, "linear"):
        raise InputError("--gamma needs --kernel rbf or poly.")
    check_rule_options(options)


def with_implied(options: FitOptions) -> FitOptions:
    """`auto` gives way if the user has said what only a plain linear model has a use for."""
    if options.model == "additive":
        return replace(options, formula=" + ".join(filter(None, ["s(.)", options.formula])))
    for_classes = options.for_classes or options.task == "classification"
    has_margin = options.loss_key in ("hinge", "squared_hinge", *["squared"] * bool(for_classes))
    is_linear = options.formula or options.base or options.standard_errors != "auto" or has_margin
    return replace(options, model="linear") if options.model == "auto" and is_linear else options


def _loss(options: FitOptions, data: Training) -> dict[str, Any]:
    if options.loss_key is None:
        if data.classes is None and options.exposure is not None:
            terminal.notice("With --exposure and no --loss, the loss is 'poisson'.")
            return {"loss": "poisson"}
        return {}
    family, _, number = options.loss_key.partition(":")
    if family not in _NUMBERED_LOSSES:
        return {"loss": options.loss if number else family}
    name, example = _NUMBERED_LOSSES[family]
    try:
        value = float(number.replace("_", "-"))
    except ValueError:
        raise InputError(
            f"--loss {family} needs its {name}, as in {family}:{example}; got {options.loss!r}."
        ) from None
    return {"loss": getattr(minrisk, family.capitalize())(value)}


def _knob(name: str, text: str) -> Any:
    if text.lower() in ("cv", "scale"):
        return text.lower()
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--{name} takes a number, several between commas, or cv; got {text!r}.") from None
    return values if len(values) > 1 else values[0]


def own_options(table: Table, options: FitOptions) -> dict[str, Any]:
    """The parameters that only this kind of model has."""
    named = ((name, getattr(options, name)) for name in _OWN_OPTIONS.get(options.model, ()))
    given = {name: value for name, value in named if value not in (None, ())}
    given |= {name: _knob(name, given[name]) for name in ("C", "gamma", "span") if name in given}
    if options.size is not None:
        given["size"] = int(options.size) if options.size.isdecimal() else options.size.lower()
    if options.likelihood:
        given["likelihood"] = likelihoods(table, options.likelihood)
    if options.keep and options.formula is None:
        given["keep"] = table.columns(options.keep, "--keep")
    elif options.keep:  # A comma inside a call, as in bs(x, df=5), separates no terms.
        given["keep"] = [term.strip() for terms in options.keep for term in re.split(r",(?![^()]*\))", terms)]
    return given


def choose_estimator(options: FitOptions, data: Training, own: dict[str, Any]) -> Any:
    from minrisk.models.linear import count_terms

    shared = {"columns": data.columns} | _loss(options, data) | own
    if options.robust_iterations is not None and data.classes is not None:
        raise InputError(f"--robust-iterations is for numbers, and {options.target!r} holds classes.")
    if options.model == "auto" and data.classes is not None:
        check_choice("With classes and --model auto, --loss", shared.pop("loss", "log_loss"), ["log_loss"])
    if options.model in ("lda", "qda"):
        text = options.shrinkage
        shared["shrinkage"] = default_shrinkage(options, data) if text is None else _knob("shrinkage", text)
    if options.formula:
        shared["formula"] = options.formula
    if options.standard_errors != "auto" and options.model != "subset":  # There they are for --split.
        shared["standard_errors"] = options.standard_errors

    def build(name: str) -> Any:
        kind = MODELS[name]
        if (estimator := kind.regressor if data.classes is None else kind.classifier) is None:
            raise InputError(
                f"--model {name} is for classes, and {options.target!r} holds numbers. If they are labels, "
                "add --task classification."
            )
        return getattr(minrisk, estimator)(**shared, **kind.params)

    name, n_rows = options.model, data.n_rows
    if name in ("linear", "additive") and data.columns.text:
        terminal.notice(
            "Words need a penalty, so a ridge is added, with its strength chosen by cross-validation."
        )
        name = "ridge"
    may_be_wide = name in ("linear", "additive") and data.rows is None
    if may_be_wide and (n_terms := count_terms(build(name), data.X)) > n_rows:
        terminal.notice(
            f"The model has {n_terms:,} terms but only {counted(n_rows, 'row')}, so a ridge penalty is "
            "added, with its strength chosen by cross-validation."
        )
        name = "ridge"
    if data.classes is None:
        return build(name)
    return build_rule(build(name), options, data)
