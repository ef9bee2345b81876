"""`minrisk fit`."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

import minrisk
from minrisk.app import records, terminal, wording
from minrisk.app.automatic import implies_linear
from minrisk.app.deciding import build_rule, check_rule_options
from minrisk.app.files.names import matcher
from minrisk.app.files.outputs import check_output
from minrisk.app.files.tables import Table, read_table
from minrisk.app.generative import bayes_options, default_shrinkage
from minrisk.app.options import GENERATIVE, MODELS, STANDARD_ERRORS, TASKS, Dialect, FitOptions
from minrisk.app.saved import Saved
from minrisk.app.training import Training, read_training
from minrisk.assess.scoring import Assessment
from minrisk.assess.validation import cross_validate, running_forwards
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, check_choice, counted, listed

_OWN_OPTIONS = {
    "subset": ("search", "size", "max_size", "keep", "time_limit"),
    "svm": ("kernel", "C", "gamma", "rank"),
    "naive-bayes": ("likelihood", "smoothing"),
    "local": ("span", "degree", "robust_iterations"),
}
_NUMBERED_LOSSES = {"tweedie": ("power", 1.5), "quantile": ("level", 0.9), "huber": ("delta", 2.5)}


def run(
    path: Path,
    dialect: Dialect,
    options: FitOptions,
    out: Path | None,
    as_json: bool,
    report: Path | None = None,
) -> None:
    _check_options(options)
    if options.model == "auto" and implies_linear(options):
        options = replace(options, model="linear")
    if options.model == "additive":
        options = replace(options, formula=" + ".join(filter(None, ["s(.)", options.formula])))
    if out is not None:
        check_output(out, [path, options.costs])
    if report is not None:
        from minrisk.app.report.files import Subject, check_report, write_report

        check_report(report, [path, options.costs], out)
    with terminal.progress(f"Reading {path}") as step:
        table = read_table(path, dialect)
        data, searching = (
            read_training(table, options),
            _search_options(table, options) | bayes_options(table, options),
        )
        del table
        positive = _positive(options.positive, data)
        estimator = _choose_estimator(options, data, searching)
        step(f"Fitting {counted(len(data.y), 'row')}")
        fitted = running_forwards(estimator, data.time, data.groups)
        fitted.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
        n_told = len(terminal.notices)
        result = _validate(estimator, fitted, data, step)
        cautions = terminal.notices[n_told:]
        record = {
            "table": path.name,
            "rows": len(data.y),
            "set_aside": data.set_aside,
            "roles": data.roles,
            "readings": [asdict(reading) for reading in data.readings],
            "positive": positive,
            "validation": result and records.assessment_record(result),
        }
        if options.split:
            step("Choosing on half of the rows, and testing on the others")
            record["split_inference"] = _split_inference(estimator, data, options, positive)
        saved = Saved.of(fitted, terminal.json_ready(record))
        summary = saved.summary()
        if out is not None:  # Before printing, so that a closed pipe does not lose the work.
            saved.with_profile(data.X, data.groups).save(out)
        if report is not None:
            step("Writing the report")
            basis = wording.validation_title(saved.describe()) if result else ""
            written = write_report(report, Subject(saved, data.X, result, basis, cautions))
    if as_json:
        terminal.print_json(saved.describe() | {"summary": summary.to_dict()})
    else:
        summary.notes = terminal.not_yet_on_screen(summary.notes)
        terminal.print_sections(wording.model_sections(saved.describe(), summary))
    if out is not None and (n_held := records.rows_held(saved.describe())):
        terminal.notice(
            f"{out} holds {counted(n_held, 'row')} of the table. Share it only with those who may see them."
        )
    terminal.status("The model was not saved: pass --out FILE." if out is None else f"Saved {out}.")
    if report is not None:
        written.tell()


def _check_options(options: FitOptions) -> None:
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


def _positive(spelling: str | None, data: Training) -> Any:
    if spelling is None or data.classes is None:
        return None
    if (label := matcher(data.classes)(spelling)) is None:
        raise InputError(f"--positive {spelling!r} is no class. The classes are {listed(data.classes)}.")
    if len(data.classes) > 2:
        raise InputError(f"--positive is for two classes, and the target has {len(data.classes)}.")
    return label


def _loss(options: FitOptions, data: Training) -> dict[str, Any]:
    if options.loss is None:
        if data.classes is None and options.exposure is not None:
            terminal.notice("With --exposure and no --loss, the loss is 'poisson'.")
            return {"loss": "poisson"}
        return {}
    family, _, number = options.loss.strip().lower().replace("-", "_").partition(":")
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


def _own_options(options: FitOptions) -> dict[str, Any]:
    given = {name: v for name in _OWN_OPTIONS[options.model] if (v := getattr(options, name)) is not None}
    return given | {name: _knob(name, given[name]) for name in ("C", "gamma", "span") if name in given}


def _search_options(table: Table, options: FitOptions) -> dict[str, Any]:
    given = {
        name: value for name in _OWN_OPTIONS["subset"] if (value := getattr(options, name)) not in (None, ())
    }
    if options.size is not None:
        given["size"] = int(options.size) if options.size.isdecimal() else options.size.lower()
    if options.keep and options.formula is None:
        given["keep"] = list(table.columns(options.keep, "--keep"))
    elif options.keep:  # A comma inside a call, as in bs(x, df=5), separates no terms.
        given["keep"] = [term.strip() for terms in options.keep for term in re.split(r",(?![^()]*\))", terms)]
    return given


def _choose_estimator(options: FitOptions, data: Training, searching: dict[str, Any]) -> Any:
    from minrisk.models.linear import count_terms

    shared = {"columns": data.columns} | _loss(options, data)
    if options.robust_iterations is not None and data.classes is not None:
        raise InputError(f"--robust-iterations is for numbers, and {options.target!r} holds classes.")
    if options.model in ("svm", "local"):
        shared |= _own_options(options)
    elif options.model == "naive-bayes":
        shared |= searching
    elif options.model == "auto":
        if data.classes is not None:
            check_choice(
                "With classes and --model auto, --loss", shared.pop("loss", "log_loss"), ["log_loss"]
            )
    elif options.model in GENERATIVE:
        text = options.shrinkage
        shared["shrinkage"] = default_shrinkage(options, data) if text is None else _knob("shrinkage", text)
    else:
        shared |= searching if options.model == "subset" else {"standard_errors": options.standard_errors}
        shared["formula"] = options.formula

    def build(name: str) -> Any:
        kind = MODELS[name]
        if (estimator := kind.regressor if data.classes is None else kind.classifier) is None:
            raise InputError(
                f"--model {name} is for classes, and {options.target!r} holds numbers. If they are labels, "
                "add --task classification."
            )
        return getattr(minrisk, estimator)(**shared, **kind.params)

    name, n_rows = options.model, len(data.y)
    if name in ("linear", "additive") and data.columns.text:
        terminal.notice(
            "Words need a penalty, so a ridge is added, with its strength chosen by cross-validation."
        )
        name = "ridge"
    if name in ("linear", "additive") and (n_terms := count_terms(build(name), data.X)) > n_rows:
        terminal.notice(
            f"The model has {n_terms:,} terms but only {counted(n_rows, 'row')}, so a ridge penalty is "
            "added, with its strength chosen by cross-validation."
        )
        name = "ridge"
    if data.classes is None:
        return build(name)
    return build_rule(build(name), options, data)


def _hurried(estimator: Any, fitted: Any) -> Any:
    """If the exact search ran out of time, the five validating fits share one time limit."""
    model = getattr(fitted, "classifier_", fitted)
    if getattr(model, "search", None) != "best" or model.optimal_:
        return estimator
    limits = {name: v / 5 for name, v in estimator.get_params().items() if name.endswith("time_limit")}
    return clone(estimator).set_params(**limits)


def _split_inference(estimator: Any, data: Training, options: FitOptions, positive: Any) -> records.Record:
    model = estimator.classifier if isinstance(estimator, DecisionRule) else estimator
    result = minrisk.split_inference(
        model, data.X, data.y, data.weights, groups=data.groups, standard_errors=options.standard_errors
    )
    summary = result.summary(positive)
    return {"selected": result.selected, "summary": summary.to_dict(), "text": str(summary)}


def _validate(estimator: Any, fitted: Any, data: Training, step: Callable[[str], None]) -> Assessment | None:
    try:
        return cross_validate(
            _hurried(estimator, fitted),
            data.X,
            data.y,
            sample_weight=data.weights,
            groups=data.groups,
            time=data.time,
            fold_models=getattr(getattr(fitted, "classifier_", fitted), "fold_models_", None),
            progress=lambda done, total: step(f"Cross-validating, fold {done + 1} of {total}"),
        )
    except InputError as error:
        terminal.notice(f"The model could not be cross-validated. {error}")
        return None
