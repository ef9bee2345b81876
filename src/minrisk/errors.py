"""What minrisk raises and warns of, and how its messages list things."""

import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class ModelFileError(InputError):
    """A model file is damaged, is no model file, or comes from a newer release."""


class RowsError(InputError):
    """Some rows cannot be used. `rows` marks them, so that a caller can name them in its own terms.

    need: what the loss needs of the target, if that is at fault. `problem` then lacks its subject.
    """

    problem: str
    rows: Any
    need: str | None

    def cause(self, target: str) -> str:
        return self.problem if self.need is None else f"{self.need}, but {target} {self.problem}"


class OneClassError(InputError):
    """The target has only the class `label`."""

    label: Any


class MinriskWarning(UserWarning):
    """The base of every notice."""


class DataWarning(MinriskWarning):
    """Values were imputed, or levels were unseen."""


class AliasWarning(MinriskWarning):
    """Terms were constant or repeated what earlier terms say, and got coefficient 0."""


class SeparationWarning(MinriskWarning):
    """The maximum likelihood estimate does not exist, and a weak prior keeps the fit finite."""


class ConvergenceWarning(MinriskWarning):
    """A solver stopped before it could verify the optimum."""


def notify(message: str, category: type[MinriskWarning] = MinriskWarning) -> None:
    """Warn at the user's own line, however deep the call."""
    import numpy as np

    package = os.path.dirname(__file__) + os.sep
    inside = (package, np.errstate.__call__.__code__.co_filename)  # Our methods wear that decorator.
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(items: Iterable[Any], most: int = 10, name: Callable[[Any], str] = str) -> str:
    """Quote the first few items. Quoting escapes control characters in users' text."""
    items = items if isinstance(items, Sequence) else list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(name(item)) for item in items[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_choice(option: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that a terminal shows it and obeys none of it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
