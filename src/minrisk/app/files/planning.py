"""Cutting a table's files into pieces of bounded size, after checking that they belong together."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from minrisk.app.files.cutting import OnDisk, Span, cut_lines
from minrisk.app.files.folders import Part
from minrisk.app.files.layout import Layout, find_layout
from minrisk.app.files.margins import may_have_totals, totals_column
from minrisk.app.files.packing import packing_of, unpacking
from minrisk.app.files.parquet import parquet_layout, parquet_shape
from minrisk.app.files.pieces import Piece, Run
from minrisk.app.files.table import LABEL_TYPES, is_flat, no_rows
from minrisk.app.files.tables import kind_of
from minrisk.app.options import Dialect
from minrisk.errors import InputError, listed

_MOST_RUNS, _SELDOM_PACKED_BY = 200, 4000


def unpacked_size(parts: Sequence[Part], dialect: Dialect, budget: int) -> int:
    """About how many bytes the cells take. The largest file shows how tightly they all are packed.

    A table that is tiny beside the budget is not opened, so that small tables do not wait.
    """
    sizes = [part.path.stat().st_size for part in parts]
    if sum(sizes) * _SELDOM_PACKED_BY < budget:
        return sum(sizes)
    path = parts[sizes.index(max(sizes))].path
    if not max(sizes) or (kind := kind_of(str(path), OnDisk(path))) == "workbook":
        return 0
    ratio = 1.0
    if kind == "parquet":
        n_rows, row_bytes, _ = parquet_shape(str(path), path, measure=True)
        ratio = n_rows * row_bytes / max(sizes)
    elif kind != "text":
        with open(path, "rb") as file:
            blocks = unpacking(str(path), file, max(sizes), kind, dialect.sheet)
            ratio = len(next(blocks, b"")) / min(max(file.tell(), 1), max(sizes))
    return int(sum(sizes) * max(ratio, 1.0))


def plan_pieces(
    source: str, parts: Sequence[Part], dialect: Dialect, most_bytes: int, scratch: Callable[[], Path]
) -> list[Piece]:
    """A compressed file that outgrows a piece is unpacked once, into a new file that `scratch` names."""
    planner = _Planner(dialect, most_bytes, scratch)
    sized = [entry for part in parts for entry in planner.runs_of(part)]
    if not sized:
        raise no_rows(source)
    layout, types = _shared_layout(source, [run for run, _ in sized], planner.schemas)
    batches: list[list[Run]] = []
    room = 0
    for run, size in sized:
        if size > room or not batches or (len(batches[-1]) >= _MOST_RUNS and most_bytes < 2**40):
            batches.append([])
            room = most_bytes
        batches[-1].append(run)
        room -= size
    pieces, n_rows = [], 0
    for runs in batches:
        pieces.append(
            Piece(layout, types, tuple(runs), n_rows, len(parts) > 1 or source != str(parts[0].path))
        )
        n_rows += pieces[-1].n_rows
    return pieces


class _Planner:
    def __init__(self, dialect: Dialect, most_bytes: int, scratch: Callable[[], Path]) -> None:
        self.dialect, self.most_bytes, self.scratch = dialect, most_bytes, scratch
        self.schemas: list[dict[str, pl.DataType]] = []
        self.row_bytes: float | None = None
        self.last: tuple[bytes, Layout] | None = None  # A text file's lines above its data, and its layout.

    def runs_of(self, part: Part) -> Iterator[tuple[Run, int]]:
        """Each with its unpacked size."""
        source, path = str(part.path), part.path.absolute()
        content: Any = OnDisk(part.path)
        if packing := packing_of(content[:16]) if kind_of(source, content) != "workbook" else None:
            content = self._unpacked(source, content, packing)
            if isinstance(content, OnDisk):
                path, packing = content.path, None
        if not content[:100].strip() and len(content) < 100:
            return
        if (kind := kind_of(source, content)) == "parquet":
            layout, spans, unit = self._parquet(source, content if packing else path, len(content))
        elif kind == "text":
            layout, unit = self._text(source, content), 1.0
            spans = list(cut_lines(layout, content, self.most_bytes))
        else:
            raise InputError(f"{source} is a workbook or holds an archive, where CSV or Parquet is needed.")
        if not spans:
            return
        last = Run(layout, path, path.stat().st_size, packing, part.keys, spans[-1], tuple(spans[:-1]))
        runs = _runs_up_to(last, content) if last.earlier else [last]
        yield from ((run, int(unit * (run.span.stop - run.span.start))) for run in runs)

    def _unpacked(self, source: str, packed: OnDisk, packing: str) -> OnDisk | bytes:
        held = io.BytesIO()
        with open(packed.path, "rb") as file:
            blocks = unpacking(source, file, len(packed), packing, self.dialect.sheet)
            for block in blocks:
                if held.write(block) and held.tell() > self.most_bytes:
                    with open(copy := self.scratch(), "wb") as stream:
                        stream.write(held.getbuffer())
                        stream.writelines(blocks)
                    return OnDisk(copy)
        return held.getvalue()

    def _parquet(self, source: str, file: Path | bytes, size: int) -> tuple[Layout, list[Span], float]:
        layout = parquet_layout(source, file, self.dialect)
        n_rows, row_bytes, types = parquet_shape(source, file, measure=self.row_bytes is None)
        if not n_rows:
            return layout, [], 0.0
        self.schemas.append({name: dtype for name, dtype in zip(layout.names, types) if name is not None})
        self.row_bytes = self.row_bytes or row_bytes
        row_bytes = max(self.row_bytes, size / n_rows)
        count = min(int(n_rows * row_bytes // self.most_bytes) + 1, n_rows)
        edges = [n_rows * k // count for k in range(count + 1)]
        return layout, [Span(a, b, a + 1, b - a) for a, b in pairwise(edges)], row_bytes

    def _text(self, source: str, content: Any) -> Layout:
        """A file that starts as the last one did has its separator and header, though it has few rows."""
        dialect = self.dialect
        if self.last is not None and content[: len(self.last[0])] == self.last[0]:
            like = self.last[1]
            dialect = replace(dialect, separator=like.separator, header=dialect.header or like.first_line - 1)
        layout = replace(find_layout(source, content, dialect), dialect=self.dialect)
        self.last = content[: layout.start], layout
        return layout


def _runs_up_to(last: Run, content: Any) -> list[Run]:
    """All of a file's runs. Its two ends show whether the earlier ones hold any totals."""
    layout = last.layout
    if layout.separator is None:
        may_start, may_end = last.labelled_ends()
    else:
        opening = content[layout.start : layout.start + 4096].partition(b"\n")[0]
        may_start, may_end = (may_have_totals(text, layout.encoding) for text in (opening, content[-4096:]))
    column = totals_column(last.read()) if may_end else None
    runs = [replace(last, span=span, earlier=None, subtotals_in=column) for span in last.earlier or ()]
    if may_start and column is None:
        runs[0] = replace(runs[0], totals_on_top=last.file_starts_with_totals())
    return [*runs, last]


def _shared_layout(
    source: str, runs: list[Run], schemas: list[dict[str, pl.DataType]]
) -> tuple[Layout, dict[str, pl.DataType]]:
    """Columns are matched by name, in the first file's order."""
    files = [run for run in runs if run.earlier is not None]
    first = files[0]
    marked = next((run for run in files if run.layout.decimal), first)
    for run in files[1:]:
        _check_alike(first, marked, run)
    named = zip(first.layout.names, first.layout.headers)
    headers = {name: header for name, header in named if name is not None}
    types = {name: _common_type(name, files, schemas) for name in headers} if schemas else {}
    for key in first.keys.keys() - headers.keys():
        values = (run.keys.get(key) or "0" for run in files)
        is_whole = schemas and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values)
        types[key] = pl.Int64() if is_whole else pl.String()
    headers |= {key: key for key in first.keys if key not in headers}
    names, spelt = tuple(headers), tuple(headers.values())
    return replace(
        first.layout, source=source, names=names, headers=spelt, decimal=marked.layout.decimal
    ), types


def _check_alike(first: Run, marked: Run, run: Run) -> None:
    own, other = run.layout, first.layout
    if own.separator != other.separator:
        kinds = ["Parquet" if s is None else f"text with {s!r}" for s in (own.separator, other.separator)]
        raise InputError(
            f"{own.source} is {kinds[0]}, but {other.source} is {kinds[1]}. The files of a table must be "
            "written alike; a pattern such as 'folder/*.csv' takes only some."
        )
    if own.decimal not in (None, marked.layout.decimal):
        raise InputError(
            f"{own.source} has the decimal mark {own.decimal!r}, but {marked.layout.source} has "
            f"{marked.layout.decimal!r}. The files of a table must be written alike."
        )
    names, expected = ({*each.layout.names, *each.keys} - {None} for each in (run, first))
    differences = {"lacks": expected - names, "adds": names - expected}
    if clauses := [f"{verb} {listed(sorted(map(str, some)))}" for verb, some in differences.items() if some]:
        raise InputError(f"{own.source} has other columns than {other.source}: it {' and '.join(clauses)}.")


def _common_type(name: str, files: list[Run], schemas: list[dict[str, pl.DataType]]) -> pl.DataType:
    sources = {schema.get(name, pl.String()): run.layout.source for run, schema in zip(files, schemas)}
    types = [dtype for dtype in sources if dtype != pl.Null] or [pl.Null()]
    if len(types) == 1:
        return types[0]
    are_numbers = all(t.is_numeric() or t == pl.Boolean for t in types)
    if are_numbers or all(t in (pl.Date, pl.Datetime) for t in types):
        with suppress(pl.exceptions.PolarsError):
            empties = [pl.DataFrame(schema={name: dtype}) for dtype in types]
            return pl.concat(empties, how="vertical_relaxed").schema[name]
    has_text = any(t in LABEL_TYPES for t in types)
    if has_text and all(is_flat(t) and t != pl.Duration for t in types):
        return pl.String()
    kinds = " but ".join(f"{dtype} in {sources[dtype]}" for dtype in types[:2])
    raise InputError(f"Column {name!r} is {kinds}. The files of a table must be written alike.")
