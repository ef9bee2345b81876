"""`minrisk fit`."""

from collections.abc import Callable
from dataclasses import asdict
from math import isfinite
from pathlib import Path
from typing import Any

import minrisk
from minrisk.app import records, terminal, wording
from minrisk.app.files.names import matcher
from minrisk.app.files.outputs import check_output
from minrisk.app.files.tables import read_table
from minrisk.app.options import AUTO, MODELS, STANDARD_ERRORS, TASKS, Dialect, FitOptions
from minrisk.app.saved import Saved
from minrisk.app.training import Training, read_training
from minrisk.assess.validation import cross_validate, running_forwards
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, check_choice, counted, listed


def run(path: Path, dialect: Dialect, options: FitOptions, out: Path | None, as_json: bool) -> None:
    _check_options(options)
    if out is not None:
        check_output(out, [path, options.costs])
    with terminal.progress(f"Reading {path}") as step:
        data = read_training(read_table(path, dialect), options)
        positive = _positive(options.positive, data)
        estimator = _choose_estimator(options, data)
        step(f"Fitting {counted(len(data.y), 'row')}")
        fitted = running_forwards(estimator, data.time, data.groups)
        fitted.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
        record = {
            "table": path.name,
            "rows": len(data.y),
            "set_aside": data.set_aside,
            "roles": data.roles,
            "readings": [asdict(reading) for reading in data.readings],
            "positive": positive,
            "validation": _validate(estimator, data, step),
        }
        saved = Saved.of(fitted, terminal.json_ready(record))
        summary = saved.summary()
        if out is not None:  # Before printing, so that a closed pipe does not lose the work.
            saved.save(out)
    if as_json:
        terminal.print_json(saved.describe() | {"summary": summary.to_dict()})
    else:
        summary.notes = terminal.not_yet_on_screen(summary.notes)
        terminal.print_sections(wording.model_sections(saved.describe(), summary))
    terminal.status("The model was not saved: pass --out FILE." if out is None else f"Saved {out}.")


def _check_options(options: FitOptions) -> None:
    check_choice("--model", options.model, ["auto", *MODELS])
    check_choice("--standard-errors", options.standard_errors, STANDARD_ERRORS)
    if options.task is not None:
        check_choice("--task", options.task, TASKS)
    if options.reject_cost is not None and not isfinite(options.reject_cost):
        raise InputError(f"--reject-cost must be a finite number; got {options.reject_cost}.")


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
    family, _, power = options.loss.strip().lower().replace("-", "_").partition(":")
    if family != "tweedie":
        return {"loss": options.loss if power else family}
    try:
        number = float(power)
    except ValueError:
        raise InputError(
            f"--loss tweedie needs its power, as in tweedie:1.5; got {options.loss!r}."
        ) from None
    return {"loss": minrisk.Tweedie(number)}


def _choose_estimator(options: FitOptions, data: Training) -> Any:
    from minrisk.models.linear import count_terms

    shared: dict[str, Any] = {
        "columns": data.columns,
        "formula": options.formula,
        "standard_errors": options.standard_errors,
    }
    shared |= _loss(options, data)

    def build(name: str) -> Any:
        kind = MODELS[name]
        return getattr(minrisk, kind.regressor if data.classes is None else kind.classifier)(
            **shared, **kind.params
        )

    name = AUTO if options.model == "auto" else options.model
    n_rows = len(data.y)
    if name == "linear" and (n_terms := count_terms(build(name), data.X)) > n_rows:
        terminal.notice(
            f"The model has {n_terms:,} terms but only {counted(n_rows, 'row')}, so a ridge penalty is "
            "added, with its strength chosen by cross-validation."
        )
        name = "ridge"
    if data.classes is None:
        return build(name)
    rule = DecisionRule(build(name), costs=data.costs, reject_cost=options.reject_cost)
    rule.costs_over(data.classes)  # Faults in the costs are found before the work.
    return rule


def _validate(estimator: Any, data: Training, step: Callable[[str], None]) -> records.Record | None:
    try:
        result = cross_validate(
            estimator,
            data.X,
            data.y,
            sample_weight=data.weights,
            groups=data.groups,
            time=data.time,
            progress=lambda done, total: step(f"Cross-validating, fold {done + 1} of {total}"),
        )
    except InputError as error:
        terminal.notice(f"The model could not be cross-validated. {error}")
        return None
    return records.assessment_record(result)
