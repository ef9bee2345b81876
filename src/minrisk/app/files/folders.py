"""The files that a folder or a pattern stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from minrisk.app import terminal
from minrisk.app.files.outputs import format_of
from minrisk.errors import InputError, counted, listed

_TABLES = (".csv", ".tsv", ".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """One file of a table. keys: what folders such as `year=2024` say of all its rows."""

    path: Path
    keys: dict[str, str | None]


def find_parts(names: Sequence[Path]) -> list[Part]:
    """Each name is a file, a folder or a pattern. The files of each come in natural order."""
    found = {}
    for name in names:
        is_pattern = not os.path.lexists(name) and glob.escape(str(name)) != str(name)
        if not (is_pattern or name.is_dir()):
            found[name.resolve()] = Part(name, _keys(name) if len(names) > 1 else {})
            continue
        matches = map(Path, glob.glob(str(name), recursive=True)) if is_pattern else [name]
        n_fixed = next((k for k, part in enumerate(name.parts) if glob.escape(part) != part), 0)
        shown = (m for m in matches if not (is_pattern and any(map(_is_hidden, m.parts[n_fixed:]))))
        files = sorted({file for match in shown for file in _files_in(match)}, key=_natural)
        if not files:
            raise InputError(f"No file matches {name}." if is_pattern else f"The folder {name} has no files.")
        tables = [file for file in files if format_of(file) in _TABLES] or files
        if others := sorted(set(files).difference(tables)):
            terminal.notice(f"Of {name}, only CSV and Parquet files are read, and not {listed(others, 3)}.")
        for file in tables:
            found[file.resolve()] = Part(file, _keys(file if is_pattern else file.relative_to(name)))
    return list(found.values())


def name_of(names: Sequence[Path]) -> str:
    return f"{names[0]} and {counted(len(names) - 1, 'other')}" if len(names) > 1 else str(names[0])


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _files_in(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above:  # A link may lead back up.
        for entry in path.iterdir():
            if not _is_hidden(entry.name):
                yield from _files_in(entry, (*above, real))


def _natural(path: Path) -> tuple[list[list[str | int]], Path]:
    """So that part-2 comes before part-10."""
    runs = (enumerate(re.split(r"([0-9]+)", part)) for part in path.parts)
    return [[int(run) if k % 2 else run for k, run in part] for part in runs], path


def _keys(file: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder[1:])
    return {unquote(key): None if value in ("", _NO_VALUE) else unquote(value) for key, value in pairs}
