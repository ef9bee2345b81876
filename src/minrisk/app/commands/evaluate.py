"""`minrisk evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from minrisk.app import records, terminal, wording
from minrisk.app.deciding import point_out_other_shares, under_priors
from minrisk.app.files.cells import Cells
from minrisk.app.files.margins import without_totals
from minrisk.app.files.outputs import check_output
from minrisk.app.files.table import Table
from minrisk.app.files.tables import read_table
from minrisk.app.labels import respelt
from minrisk.app.options import Dialect
from minrisk.app.readings import Reading, read_again
from minrisk.app.rows import Unusable, naming_places, read_role, vector
from minrisk.app.saved import Saved
from minrisk.app.shifts import tell_of_shift
from minrisk.app.strays import refuse_strays
from minrisk.assess.validation import assess_fitted
from minrisk.errors import InputError, counted, listed
from minrisk.store.atomic import replacing

_IMAGES = (".png", ".svg", ".pdf")


def run(
    model_path: Path,
    path: Path,
    dialect: Dialect,
    named: dict[str, str | None],
    as_json: bool,
    priors: str | None,
    plot: Path | None,
    report: Path | None = None,
) -> None:
    """`named` has the column that the user gave for each role, or None."""
    saved = Saved.load(model_path)
    if plot is not None:
        check_output(plot, [model_path, path])
        if plot.suffix.lower() not in _IMAGES:
            raise InputError(f"--plot needs a name that ends in one of {listed(_IMAGES)}; got {plot.name!r}.")
        if saved.rule is None:
            raise InputError("--plot draws decisions, and this model predicts numbers.")
    if report is not None:
        from minrisk.app.report.files import Subject, check_report, write_report

        check_report(report, [model_path, path], plot)
    with terminal.progress(f"Reading {path}") as step:
        table = without_totals(read_table(path, dialect, expected=saved.input_names))
        roles, unusable = _roles(saved, table, named), Unusable(table)
        target = unusable.require(_read_target(table, roles["target"], saved))
        special = {
            role: read_role(Cells(table, roles[role]), role, unusable)
            for role in ("weight", "group")
            if role in roles
        }
        offsets = saved.read_offset(table, named["offset"], unusable)
        X = saved.read_inputs(table, unusable, refuse_any_stray=True, offset=named["offset"])
        usable, set_aside = unusable.set_aside()
        y = target.filter(usable).to_numpy()
        weights, groups, offset = (
            vector(v, usable) for v in (special.get("weight"), special.get("group"), offsets)
        )
        step(f"Evaluating {counted(len(y), 'row')}")
        X = X.filter(usable)
        if (rule := under_priors(saved.rule, priors, X, weights, offset)) is not None:
            point_out_other_shares(rule, y, weights)
        n_told = len(terminal.notices)
        shifts = tell_of_shift(saved.profile, X, table.source)
        cautions = terminal.notices[n_told:]
        with naming_places(roles["target"], table.places[usable.to_numpy()], table.place_name):
            truth = y if saved.rule is None else saved.rule.classes_[y]
            result = assess_fitted(
                rule or saved.model, X, truth, sample_weight=weights, offset=offset, groups=groups
            )
        if plot is not None:
            _save_plot(result.evaluation, plot)
        title = f"{model_path.name} on {counted(len(y), 'row')} of {path.name}{wording.describe_roles(roles)}"
        if report is not None:
            step("Writing the report")
            if (saved.record.get("table"), saved.record.get("rows")) == (path.name, len(y)):
                cautions.append("These seem to be the training rows, so the figures flatter the model.")
            judged = replace(saved, rule=rule, record={"roles": roles} | saved.record)
            written = write_report(
                report, Subject(judged, X, result, f"The figures are for {title}", cautions)
            )
    record = records.assessment_record(result) | {"shift": [shift._asdict() for shift in shifts]}
    if rule is not None and rule.priors is not None:
        record["priors"] = rule.priors_.tolist()
    if as_json:
        terminal.print_json({"table": path.name, "roles": roles, "set_aside": set_aside, **record})
    else:
        has_costs = records.costs_record(saved.rule) is not None
        terminal.print_sections(wording.assessment_sections(record, title, has_costs))
    if report is not None:
        written.tell()


def _save_plot(evaluation: Any, path: Path) -> None:
    from matplotlib.figure import Figure  # Unlike pyplot, it never looks for a screen.

    with replacing(path) as stream:
        figure = evaluation.plot(Figure((10, 8), layout="constrained"))
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=120)
    terminal.status(f"Wrote the plots to {path}.")


def _roles(saved: Saved, table: Table, named: dict[str, str | None]) -> dict[str, str]:
    at_fit = saved.record.get("roles", {})
    roles = {role: table.column(name, f"--{role}") for role, name in named.items() if name is not None}
    if "target" not in roles:
        if "target" not in at_fit:
            raise InputError("This model was saved from Python and does not name its target. Pass --target.")
        roles["target"] = table.column(at_fit["target"], "the target; --target names another")
    for role in ("weight", "group"):
        if role in at_fit and role not in roles:
            if (name := table.find(at_fit[role])) is not None:
                roles[role] = name
            else:
                terminal.notice(
                    f"{table.source} lacks the {role} column {at_fit[role]!r}; rows count equally."
                )
    return roles


def _read_target(table: Table, name: str, saved: Saved) -> pl.Series:
    """Numbers, or positions among the model's classes."""
    reading = next(
        (reading for reading in saved.readings if reading.kind == "target"), Reading(name, "target")
    )
    cells = reading.cells_in(table, name)
    if saved.rule is None:
        values, strays = read_again(cells, None, reading)
        if strays.any():
            refuse_strays(cells, strays, "numbers")
        return values
    classes: list[Any] = saved.rule.classes_.tolist()
    names = [str(label) for label in classes]
    labels = respelt(cells, classes).cast(pl.String)
    if (unknown := ~labels.is_in(names)).any():
        raise InputError(
            f"The target {cells.name!r} has {cells.cite(unknown)}, but the classes are {listed(classes)}."
        )
    return labels.cast(pl.Enum(names)).to_physical()
