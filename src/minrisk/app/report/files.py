"""Where a report goes, and writing it without endangering the rest of a command's work."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from minrisk.app import terminal
from minrisk.app.files.outputs import check_output
from minrisk.app.report.page import Subject, render
from minrisk.errors import InputError
from minrisk.store.atomic import replacing

SAMPLED = "The table was read in pieces. The figures count all its rows; the plots show a sample."
_SIGNATURE = b'<meta name="generator" content="minrisk '


def check_report(path: Path, inputs: Iterable[Path | None], output: Path | None = None) -> None:
    """`output` is the other file that the command writes."""
    check_output(path, inputs, "--report")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report needs a name that ends in .html; got {path.name!r}.")
    if output is not None and os.path.realpath(output) == os.path.realpath(path):
        raise InputError(f"--report {path} would replace the command's other output. Choose another name.")


def free_name(stem: str) -> Path:
    """In the current folder: the first that is unused, or that an earlier report has."""
    names = (Path(f"{stem}{f'-{k}' * (k > 1)}.html") for k in count(1))
    return next(path for path in names if not os.path.lexists(path) or _is_report(path))


def _is_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
        return False
    with path.open("rb") as stream:
        return _SIGNATURE in stream.read(300)


class Written(NamedTuple):
    """How writing a report went. A command tells it last, once its results are saved and printed."""

    path: Path
    failure: str | None = None

    def tell(self) -> None:
        if self.failure is not None:
            raise InputError(f"The report {self.path} was not written: {self.failure}.")
        terminal.status(f"Wrote the report to {self.path}.")


def write_report(path: Path, subject: Subject) -> Written:
    try:
        page = render(subject, terminal.notices).encode()
        with replacing(path) as stream:
            stream.write(page)
    except OSError as error:
        return Written(path, error.strerror or str(error))
    except Exception as error:  # Whatever went wrong, a long fit's results must still be printed.
        return Written(path, f"{type(error).__name__}: {error}".rstrip(". "))
    return Written(path)
