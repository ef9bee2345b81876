"""`minrisk evaluate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from minrisk.app import records, terminal, wording
from minrisk.app.deciding import point_out_other_shares, under_priors
from minrisk.app.files.cells import Cells
from minrisk.app.files.margins import without_totals
from minrisk.app.files.outputs import check_output
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Table
from minrisk.app.inputs import Input
from minrisk.app.labels import respelt
from minrisk.app.large.notices import note_conventions, note_gaps
from minrisk.app.readings import Reading, read_again
from minrisk.app.rows import VECTORS, Unusable, group_labels, naming_places, read_role, vector
from minrisk.app.saved import Saved
from minrisk.app.shifts import tell_of_shift
from minrisk.app.strays import refuse_strays
from minrisk.assess.validation import assess_fitted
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
        table = without_totals(source.whole(expected=saved.input_names)) if stream is None else stream.head()
        roles = _roles(saved, table, named)
        rows, places = None, None
        if stream is None:
            X, vectors, unusable = _read(saved, roles, named["offset"], table)
            usable, set_aside = unusable.set_aside()
            X, places = X.filter(usable), table.places_of(usable)
            y, weights, offset, groups = (vector(vectors.get(role), usable) for role in VECTORS)
        else:
            from minrisk.app.large.partitions import read_stream, sample_of

            load, has_offset = partial(_load, saved, roles, named["offset"]), saved.needs_offset
            rows, set_aside = read_stream(stream, load, roles, None, has_offset, saved.model.schema_)
            X, sample = sample_of(rows)
            y, weights, offset, groups = sample[1:5]
            rows = rows if rows.table.is_partitioned else None
        y = np.asarray(y, dtype=None if saved.rule is None else np.intp)
        n_rows = len(y if rows is None else rows.y)
        step(f"Evaluating {counted(n_rows, 'row')}")
        if (rule := under_priors(saved.rule, priors, X, weights, offset)) is not None:
            point_out_other_shares(rule, y, weights)
        n_told = len(terminal.notices)
        shifts = tell_of_shift(saved.profile, X, table.source)
        cautions = terminal.notices[n_told:] + [SAMPLED] * (rows is not None) if report else []
        with naming_places(roles["target"], places):
            if rows is None:
                truth = y if saved.rule is None else saved.rule.classes_[y]
                result = assess_fitted(
                    rule or saved.model, X, truth, sample_weight=weights, offset=offset, groups=groups
                )
            else:
                from minrisk.assess.partitioned import assess_rows

                result = assess_rows(rule or saved.model, rows)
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
            {"table": source.name, "roles": roles, "set_aside": set_aside, **streamed, **record}
        )
    else:
        has_costs = records.costs_record(saved.rule) is not None
        terminal.print_sections(wording.assessment_sections(record, title, has_costs))
    if report is not None:
        written.tell()


def _read(
    saved: Saved, roles: dict[str, str], offset: str | None, table: Table, is_piece: bool = False
) -> tuple[pl.DataFrame, dict[str, pl.Series], Unusable]:
    unusable = Unusable(table)
    vectors = {"target": unusable.require(_read_target(table, roles["target"], saved))}
    for role in (role for role in ("weight", "group") if role in roles):
        cells = Cells(table, roles[role])
        if role == "group" and is_piece:  # Only Parquet promises numbers in the other pieces too.
            are_numbers = table.layout.separator is None and cells.raw.dtype.is_float()
            vectors[role] = unusable.require(group_labels(cells, are_numbers))
        else:
            vectors[role] = read_role(cells, role, unusable)
    if (offsets := saved.read_offset(table, offset, unusable)) is not None:
        vectors["given offset"] = offsets
    return saved.read_inputs(table, unusable, refuse_any_stray=True, offset=offset), vectors, unusable


def _load(saved: Saved, roles: dict[str, str], offset: str | None, piece: Piece) -> Any:
    from minrisk.app.large.partitions import Loaded

    table = without_totals(piece.read())
    if table.frame.is_empty():
        return None
    loaded = Loaded.usable(*_read(saved, roles, offset, table, is_piece=True))
    note_conventions(table)
    if loaded is not None:
        note_gaps(saved.gaps(loaded.arguments[0]))
    return loaded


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
