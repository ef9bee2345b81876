"""`minrisk evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from minrisk.app import records, terminal, wording
from minrisk.app.deciding import point_out_other_shares, under_priors
from minrisk.app.files.outputs import check_output
from minrisk.app.inputs import Input
from minrisk.app.labelled import Labelled, read_labelled
from minrisk.app.rows import naming_places
from minrisk.app.saved import Saved
from minrisk.app.shifts import tell_of_shift
from minrisk.assess.scoring import Assessment
from minrisk.assess.validation import assess_fitted
from minrisk.decisions.rule import DecisionRule
from minrisk.errors import InputError, counted, listed
from minrisk.store.atomic import replacing

_IMAGES = (".png", ".svg", ".pdf")


def run(
    model_path: Path,
    source: Input,
    named: dict[str, str | None],
    as_json: bool,
    priors: str | None,
    plot: Path | None,
    report: Path | None = None,
) -> None:
    """`named` has the column that the user gave for each role, or None."""
    saved = Saved.load(model_path)
    if plot is not None:
        check_output(plot, [model_path, *source.paths])
        if plot.suffix.lower() not in _IMAGES:
            raise InputError(f"--plot needs a name that ends in one of {listed(_IMAGES)}; got {plot.name!r}.")
        if saved.rule is None:
            raise InputError("--plot draws decisions, and this model predicts numbers.")
    if report is not None:
        from minrisk.app.report.files import SAMPLED, Subject, check_report, write_report

        check_report(report, [model_path, *source.paths], plot)
    with terminal.progress(f"Reading {source.source}") as step, source.streaming() as stream:
        data = read_labelled(
            saved, named, source.whole(expected=saved.input_names) if stream is None else stream
        )
        X, roles, n_rows = data.X, data.roles, data.n_rows
        step(f"Evaluating {counted(n_rows, 'row')}")
        if (rule := under_priors(saved.rule, priors, X, data.weights, data.offset)) is not None:
            point_out_other_shares(rule, data.y, data.weights)
        n_told = len(terminal.notices)
        shifts = tell_of_shift(saved.profile, X, source.source)
        cautions = terminal.notices[n_told:] + [SAMPLED] * (data.rows is not None) if report else []
        result = _assess(rule or saved.model, data)
        streamed = {} if stream is None else {"streamed": stream.tell()}
        if plot is not None:
            _save_plot(result.evaluation, plot)
        title = (
            f"{model_path.name} on {counted(n_rows, 'row')} of {source.name}{wording.describe_roles(roles)}"
        )
        if report is not None:
            step("Writing the report")
            if (saved.record.get("table"), saved.record.get("rows")) == (source.name, n_rows):
                cautions.append("These seem to be the training rows, so the figures flatter the model.")
            judged = replace(saved, rule=rule, record={"roles": roles} | saved.record)
            written = write_report(
                report, Subject(judged, X, result, f"The figures are for {title}", cautions)
            )
    record = records.assessment_record(result) | {"shift": [shift._asdict() for shift in shifts]}
    if rule is not None and rule.priors is not None:
        record["priors"] = rule.priors_.tolist()
    if as_json:
        terminal.print_json(
            {"table": source.name, "roles": roles, "set_aside": data.set_aside, **streamed, **record}
        )
    else:
        has_costs = records.costs_record(saved.rule) is not None
        terminal.print_sections(wording.assessment_sections(record, title, has_costs))
    if report is not None:
        written.tell()


def _assess(model: Any, data: Labelled) -> Assessment:
    with naming_places(data.roles["target"], data.places):
        if data.rows is not None:
            from minrisk.assess.partitioned import assess_rows

            return assess_rows(model, data.rows)
        truth = model.classes_[data.y] if isinstance(model, DecisionRule) else data.y
        return assess_fitted(
            model, data.X, truth, sample_weight=data.weights, offset=data.offset, groups=data.groups
        )


def _save_plot(evaluation: Any, path: Path) -> None:
    from matplotlib.figure import Figure  # Unlike pyplot, it never looks for a screen.

    with replacing(path) as stream:
        figure = evaluation.plot(Figure((10, 8), layout="constrained"))
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=120)
    terminal.status(f"Wrote the plots to {path}.")
