"""The rows for `evaluate`: a saved model's inputs with their truth, from memory or a stream."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.files.cells import Cells
from minrisk.app.files.margins import without_totals
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Places, Table
from minrisk.app.labels import respelt
from minrisk.app.large.notices import note_conventions, note_gaps
from minrisk.app.large.stream import Stream
from minrisk.app.readings import Reading, read_again
from minrisk.app.roles import group_labels, read_role
from minrisk.app.rows import VECTORS, Unusable, vector
from minrisk.app.saved import Saved
from minrisk.app.strays import refuse_strays
from minrisk.errors import InputError, listed


class Labelled(NamedTuple):
    """y: numbers, or positions among the model's classes.

    With `rows`, which stay in their files, X and the vectors are a sample of them.
    """

    roles: dict[str, str]
    set_aside: dict[str, int]
    places: Places | None
    rows: Any
    X: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None

    @property
    def n_rows(self) -> int:
        return len(self.y if self.rows is None else self.rows.y)


def read_labelled(saved: Saved, named: dict[str, str | None], source: Table | Stream) -> Labelled:
    """`named` has the column that the user gave for each role, or None."""
    table = without_totals(source) if isinstance(source, Table) else source.head()
    roles, rows, places = _roles(saved, table, named), None, None
    if isinstance(source, Table):
        X, vectors, unusable = _read(saved, roles, named["offset"], table)
        usable, set_aside = unusable.set_aside()
        X, places = X.filter(usable), table.places_of(usable)
        y, *others = (vector(vectors.get(role), usable) for role in VECTORS)
    else:
        from minrisk.app.large.partitions import read_stream, sample_of

        load = partial(_load, saved, roles, named["offset"])
        rows, set_aside = read_stream(source, load, roles, None, saved.needs_offset, saved.model.schema_)
        X, sample = sample_of(rows)
        y, *others = sample.y, sample.weights, sample.offset, sample.groups
        rows = rows if rows.table.is_partitioned else None
    y = np.asarray(y, dtype=None if saved.rule is None else np.intp)
    return Labelled(roles, set_aside, places, rows, X, y, *others)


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
