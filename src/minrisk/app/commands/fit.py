"""`minrisk fit`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sklearn.base import clone

import minrisk
from minrisk.app import records, terminal, wording
from minrisk.app.estimators import check_options, choose_estimator, own_options, with_implied
from minrisk.app.files.names import matcher
from minrisk.app.files.outputs import check_output
from minrisk.app.inputs import Input
from minrisk.app.options import FitOptions
from minrisk.app.rows import naming_places
from minrisk.app.saved import Saved
from minrisk.app.training import Training, read_training
from minrisk.assess.scoring import Assessment
from minrisk.assess.validation import cross_validate, running_forwards
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, counted, listed


def run(
    source: Input,
    options: FitOptions,
    out: Path | None,
    as_json: bool,
    report: Path | None = None,
) -> None:
    check_options(options)
    options = with_implied(options)
    if out is not None:
        check_output(out, [*source.paths, options.costs])
    if report is not None:
        from minrisk.app.report.files import SAMPLED, Subject, check_report, write_report

        check_report(report, [*source.paths, options.costs], out)
    with (
        terminal.progress(f"Reading {source.source}") as step,
        source.streaming(_obstacle(options)) as stream,
    ):
        table = source.whole(expected=[options.target]) if stream is None else stream.head()
        own = own_options(table, options)
        if stream is None:
            data = read_training(table, options)
        else:
            from minrisk.app.large.training import read_streamed_training

            data = read_streamed_training(stream, table, options)
        del table
        positive = _positive(options.positive, data)
        with naming_places(data.roles["target"], data.places):
            estimator = choose_estimator(options, data, own)
            step(f"Fitting {counted(data.n_rows, 'row')}")
            fitted = running_forwards(estimator, data.time, data.groups)
            if data.rows is None:
                fitted.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
            else:
                fitted.fit(data.rows, None)
        n_told = len(terminal.notices)
        result = _validate(estimator, fitted, data, step)
        cautions = terminal.notices[n_told:]
        record = {
            "table": source.name,
            "rows": data.n_rows,
            "set_aside": data.set_aside,
            "roles": data.roles,
            "readings": [asdict(reading) for reading in data.readings],
            "positive": positive,
            "validation": result and records.assessment_record(result),
        }
        if stream is not None:
            record["streamed"] = stream.tell()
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
            cautions += [SAMPLED] * (data.rows is not None)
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


def _obstacle(options: FitOptions) -> str | None:
    """What keeps this fit from reading its table in pieces."""
    obstacles = {
        "--model local": (options.model == "local", "--model additive"),
        f"--kernel {options.kernel}": (options.kernel in ("rbf", "poly"), "--model additive, or no kernel"),
        "--rank": (options.rank is not None, "no kernel"),
        "--split": (options.split, "one set of files to choose the columns, and another to test them"),
        "--time": (
            options.time is not None,
            "the earlier files here, and the later ones in `minrisk evaluate`",
        ),
    }
    found = (
        f"{name} needs all rows in memory at once; use {way}."
        for name, (is_on, way) in obstacles.items()
        if is_on
    )
    return next(found, None)


def _positive(spelling: str | None, data: Training) -> Any:
    if spelling is None or data.classes is None:
        return None
    if (label := matcher(data.classes)(spelling)) is None:
        raise InputError(f"--positive {spelling!r} is no class. The classes are {listed(data.classes)}.")
    if len(data.classes) > 2:
        raise InputError(f"--positive is for two classes, and the target has {len(data.classes)}.")
    return label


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
        if data.rows is not None:
            from minrisk.assess.partitioned import validate_rows

            step("Validating")
            return validate_rows(_hurried(estimator, fitted), fitted, data.rows)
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
