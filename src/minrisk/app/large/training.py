"""The rows for `fit` from a stream: decide on sketches of the columns, then read each piece as decided."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import Cells
from minrisk.app.files.margins import without_totals
from minrisk.app.files.numbers import is_money
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Table
from minrisk.app.labels import as_text
from minrisk.app.large.notices import note_conventions
from minrisk.app.large.partitions import Loaded, read_stream, sample_of
from minrisk.app.large.sketches import Sketch, is_measurement, sketch_columns
from minrisk.app.large.stream import Stream
from minrisk.app.named_columns import wanted_columns
from minrisk.app.options import FitOptions
from minrisk.app.predictors import predictor_dates, predictor_numbers
from minrisk.app.readings import Reading
from minrisk.app.roles import find_roles, group_labels, numbers_groups
from minrisk.app.strays import strict_numbers, words_as_missing
from minrisk.app.training import Plan, Training, decide, gather


def read_streamed_training(stream: Stream, head: Table, options: FitOptions) -> Training:
    reader = _decide(stream, head, options)
    plan = reader.plan
    # The pieces give positions among the classes, which are quicker than labels.
    rows, set_aside = read_stream(stream, reader, plan.roles, plan.classes)
    if plan.classes is not None:
        labels = np.array(plan.classes, dtype=object if isinstance(plan.classes[0], str) else None)
        rows = rows._replace(classes=labels[rows.classes])
        plan = replace(plan, classes=rows.classes.tolist())
    X, sample = sample_of(rows)
    return Training(
        **vars(plan),
        X=X,
        y=sample.labels,
        weights=sample.weights,
        groups=sample.groups,
        time=None,
        set_aside=set_aside,
        places=None,
        rows=rows if rows.table.is_partitioned else None,
    )


def _decide(stream: Stream, head: Table, options: FitOptions) -> "_Reader":
    roles = find_roles(head, options)
    in_full = head.columns(options.categorical, "--categorical")
    names = [*wanted_columns(head, options, roles), *(roles[r] for r in ("target", "group") if r in roles)]
    is_typed = head.layout.separator is None  # Then a column's other rows can hold no words.
    names = [
        n for n in dict.fromkeys(names) if n in in_full or not (is_typed and is_measurement(head.frame[n]))
    ]
    sketches = sketch_columns(stream, names, in_full)
    late = [name for name, sketch in sketches.items() if sketch.has_late_comma]
    misread = [name for name in late if not sketches[name].is_verbatim]  # Other pieces took 5.813 as it is.
    sketches |= sketch_columns(stream, misread, misread)

    def cells_of(wanted: list[str]) -> dict[str, Cells]:
        return {n: sketches[n].as_cells(n, head) if n in sketches else Cells(head, n) for n in wanted}

    with terminal.holding() as held:
        plan, values = decide(head, options, cells_of)
    labelled = [reading.name for reading in plan.readings if reading.kind == "category"]
    labelled += [roles["target"]] if plan.classes else []
    if rough := [name for name in labelled if not _has_all_labels(sketches.get(name), values[name])]:
        sketches |= sketch_columns(stream, rough, rough)
        plan, values = decide(head, options, cells_of)
    else:
        held.tell()
    renamed = {name: _renamed(cells, values[name]) for name, cells in cells_of(labelled).items()}
    has_numbered_groups = False
    if (name := roles.get("group")) is not None:
        has_numbered_groups = (cells := cells_of([name])[name]).is_numeric and numbers_groups(cells)
    marks = {name: cells.mark for name, cells in cells_of(late).items()}
    return _Reader(plan, renamed, marks, has_numbered_groups)


def _has_all_labels(sketch: Sketch | None, labels: pl.Series) -> bool:
    return sketch is not None and sketch.share == 1 and (sketch.is_verbatim or labels.dtype.is_integer())


def _renamed(cells: Cells, labels: pl.Series) -> dict[str, str] | None:
    """The labels that take another's spelling. None where labels are whole numbers."""
    if labels.dtype.is_integer():
        return None
    pairs = pl.DataFrame({"own": cells.labels(), "usual": labels}).cast(pl.String)
    return dict(pairs.filter(pl.col("own") != pl.col("usual")).rows())


@dataclass(frozen=True)
class _Reader:
    """renamed: for each column of labels, see `_renamed`.

    marks: the decimal marks of the columns that a piece might, by its own cells, read with another.
    """

    plan: Plan
    renamed: dict[str, dict[str, str] | None]
    marks: dict[str, str | None]
    has_numbered_groups: bool

    def __call__(self, piece: Piece) -> Loaded | None:
        plan, target = self.plan, self.plan.roles["target"]
        used = [r for r in plan.readings if r.kind in ("target", "number", "date", "category", "text")]
        table = without_totals(piece.read(only={*(r.name for r in used), *plan.roles.values(), *plan.priced}))
        if table.frame.is_empty():
            return None
        values = {reading.name: self._values(table, reading) for reading in used}
        if plan.classes is not None:
            classes = pl.Enum([str(label) for label in plan.classes])
            values[target] = values[target].cast(pl.String).cast(classes).to_physical()
        groups = None
        if "group" in plan.roles:
            groups = group_labels(Cells(table, plan.roles["group"]), self.has_numbered_groups)
        gathered = gather(table, plan, values, groups)
        note_conventions(table)
        return Loaded.usable(*gathered)

    def _values(self, table: Table, reading: Reading) -> pl.Series:
        cells = reading.cells_in(table, reading.name)
        if reading.name in self.marks:
            cells = Cells(table.as_written(reading.name), reading.name)
            cells.mark = self.marks[reading.name]
        if reading.name in self.renamed:
            if (usual := self.renamed[reading.name]) is None:
                values = strict_numbers(cells)
                return values.set(values.is_infinite().fill_null(False), None).cast(pl.Int64)
            return cells.labels(lambda _, label: usual.get(label, label)) if usual else cells.labels()  # type: ignore[arg-type]
        if reading.kind == "text":
            return as_text(cells)
        if reading.kind == "date":
            return predictor_dates(cells, str(reading.day_order))
        cells.unit = reading.unit  # The whole column's, so that a piece in another unit has strays.
        if reading.unit is not None and not is_money(reading.unit):
            cells.plain_numbers = None
        if reading.words_are_missing:
            return words_as_missing(cells).values
        return strict_numbers(cells) if reading.kind == "target" else predictor_numbers(cells)
