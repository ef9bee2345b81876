"""Each column's distinct cells, with their counts, from one pass. `fit` decides on these as on all rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from minrisk import limits
from minrisk.app import terminal
from minrisk.app.files.cells import CODE, Cells
from minrisk.app.files.margins import without_totals
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Digest, Table
from minrisk.app.large.partitions import Loaded, PiecePartitions
from minrisk.app.large.stream import Stream
from minrisk.app.strays import FEW_LEVELS

_MOST_NUMBERS, _MOST_LABELS, _GLANCE = 2000, 20_000, 200


@dataclass(frozen=True)
class Sketch:
    """cells: each `cell` whose random `key` is below `share`, its `repeats`, and where it first is.

    is_verbatim: whether no text was turned into numbers. mark: the decimal mark that some piece showed.
    has_late_comma: whether some piece showed a decimal comma, which the table's first rows did not.
    """

    cells: pl.DataFrame
    share: float
    most: int
    is_verbatim: bool
    mark: str | None
    has_late_comma: bool

    @classmethod
    def of(cls, cells: Cells, first_row: int, in_full: bool) -> "Sketch":
        """in_full: keep every cell as it is written, for a column of labels."""
        table, values, share = cells.table, cells.text if in_full else cells.raw, 1.0
        most = limits.MOST_LEVELS + 1 if in_full else _MOST_LABELS
        if not in_full and cells.plain_numbers is not None and not cells.has_leading_zeros:
            values, most = cells.plain_numbers, _MOST_NUMBERS
        if is_measurement(values):  # Counting its cells would cost much, and tell nothing.
            rows = pl.Series(np.unique(np.linspace(0, len(values) - 1, _GLANCE).astype(np.int64)))
            found = pl.DataFrame({"cell": values.gather(rows), "row": rows}).with_columns(repeats=pl.lit(1))
            share = len(rows) / len(values)
        else:
            by_cell = values.to_frame("cell").with_row_index("row").group_by("cell")
            found = by_cell.agg(pl.col("row").min(), repeats=pl.len())
        key = pl.col("cell").hash().cast(pl.Float64) * (0.999999 * share / 2**64)
        if values.dtype == pl.String:  # One code such as 007 makes a whole column labels.
            code = pl.col("cell").filter(pl.col("cell").str.contains(CODE)).min()
            key = pl.when(pl.col("cell") == code).then(0.0).otherwise(key)
        rows = found["row"]
        found = found.select(
            "cell",
            repeats=pl.col("repeats").cast(pl.Int64),
            position=pl.col("row").cast(pl.Int64) + first_row,
            place=pl.Series(table.places[rows.to_numpy()], dtype=pl.Int64),
            file=pl.lit(table.source) if table.files is None else table.files.gather(rows).cast(pl.String),
            key=key,
        )
        is_verbatim = values.dtype == pl.String or (table.layout.separator is None and cells.is_numeric)
        mark = cells.mark if cells.raw.dtype == pl.String and values.dtype != pl.String else None
        return cls(found, share, most, is_verbatim, mark, _has_late_comma(cells))._bounded()

    def _bounded(self) -> "Sketch":
        share = self.share
        if self.cells.height > self.most:
            share = min(share, float(np.partition(self.cells["key"].to_numpy(), self.most)[self.most]))
        return replace(self, cells=self.cells.filter(pl.col("key") < share), share=share)

    def merged(self, later: "Sketch", decimal: str | None) -> "Sketch":
        frames, mark = [self.cells, later.cells], self.mark or later.mark
        if frames[0]["cell"].dtype != frames[1]["cell"].dtype:
            frames = [frame.with_columns(_as_text(frame["cell"], mark or decimal)) for frame in frames]
        others = pl.col("repeats").sum(), pl.col("position", "place", "file").first(), pl.col("key").min()
        cells = pl.concat(frames).group_by("cell").agg(*others)
        share, most = min(self.share, later.share), max(self.most, later.most)
        is_verbatim = self.is_verbatim and later.is_verbatim
        has_late_comma = self.has_late_comma or later.has_late_comma
        return Sketch(cells, share, most, is_verbatim, mark, has_late_comma)._bounded()

    def as_cells(self, name: str, head: Table) -> Cells:
        """`head` is the table's first rows."""
        found = self.cells.sort("position")
        table = replace(
            head,
            layout=replace(head.layout, decimal=head.layout.decimal or self.mark),
            frame=found["cell"].to_frame(name),
            places=found["place"].to_numpy(),
            has_quotes=True,
            files=None if head.files is None else found["file"],
            digest=Digest(found["repeats"], found["position"], self.share),
        )
        cells = Cells(table, name)
        if self.has_late_comma:  # The cells that showed it may not be among these.
            cells.usual_mark = ","
        elif head.layout.separator == "," and not head.has_quotes and not cells.is_money:
            cells.usual_mark = "."
        return cells


def _has_late_comma(cells: Cells) -> bool:
    if cells.raw.dtype != pl.String or cells.table.layout.decimal == ",":
        return False
    return cells.raw.str.contains(r"\d,\d").any() and cells.mark == ","


def is_measurement(values: pl.Series) -> bool:
    """Whether its first cells already rule out a date, an identifier and two classes."""
    if not values.dtype.is_float():
        return False
    first = values[:_GLANCE].to_numpy()
    return len(np.unique(first[np.isfinite(first) & (first != first.round())])) > FEW_LEVELS


def _as_text(cells: pl.Series, mark: str | None) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    return cells.cast(pl.String).str.strip_suffix(".0").str.replace(".", mark or ".", literal=True)


def sketch_columns(stream: Stream, names: Collection[str], in_full: Collection[str]) -> dict[str, Sketch]:
    """One pass, which of Parquet reads only these columns."""
    if not names:
        return {}
    partitions = PiecePartitions(stream, partial(_load, names))
    with terminal.holding():  # The next pass reads the same rows.
        merge = partial(_merge, stream.pieces[0].layout.decimal)
        return partitions.reduce(partial(_sketch, names, in_full), merge) or {}


def _load(names: Collection[str], piece: Piece) -> Loaded | None:
    table = without_totals(piece.read(only=names))
    return Loaded((table, piece.first_row)) if table.frame.height else None


def _sketch(
    names: Collection[str], in_full: Collection[str], _: int, table: Table, first_row: int
) -> dict[str, Sketch]:
    return {name: Sketch.of(Cells(table, name), first_row, name in in_full) for name in names}


def _merge(decimal: str | None, first: dict[str, Sketch], later: dict[str, Sketch]) -> dict[str, Sketch]:
    return {name: sketch.merged(later[name], decimal) for name, sketch in first.items()}
