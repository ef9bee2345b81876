"""A stream's pieces as the partitions that the library's passes run over."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from minrisk.app import terminal
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import Places
from minrisk.app.large.notices import tell_of_pieces
from minrisk.app.large.stream import Stream
from minrisk.app.rows import SET_ASIDE, VECTORS, Unusable, naming_places, nothing_usable, vector
from minrisk.app.targets import check_classes
from minrisk.data.lazy import sampled
from minrisk.errors import InputError
from minrisk.models.partitioned_rows import read_partitioned
from minrisk.runtime.partitions import Partitions


class Loaded(NamedTuple):
    """What a pass gets of a piece, and where those rows are."""

    arguments: tuple[Any, ...]
    places: Places | None = None

    @classmethod
    def usable(cls, X: pl.DataFrame, vectors: dict[str, pl.Series], unusable: Unusable) -> "Loaded":
        """X, y, the weights, the offset and the groups of the rows that can be used."""
        usable = unusable.usable()
        X = X.filter(usable) if unusable.tell(SET_ASIDE) else X
        own = (vector(vectors.get(role), usable) for role in VECTORS)
        return cls((X, *own), unusable.table.places_of(usable))


Load = Callable[[Piece], Loaded | None]


class PiecePartitions(Partitions):
    """Every pass loads each piece anew. The first gives the notices of that, and keeps them as `told`.

    schema: a fitted model's, if the pieces note their gaps.
    """

    def __init__(self, stream: Stream, load: Load, target: str = "", schema: Any = None) -> None:
        self.n_partitions, self.lengths = len(stream.pieces), None
        self.pieces, self.recipes = [()] * self.n_partitions, None
        self.is_persisted = self.is_shuffled = False
        self.work = partial(_work, stream.pieces, load, target)
        self.schema = schema
        self.told: terminal.Held | None = None

    def reduce(self, function: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> Any:
        try:
            result, held = super().reduce(partial(self.work, function), partial(_merge, combine))
        except InputError as error:  # Files and lines mean more to the user.
            raise InputError(re.sub(r"^In partition \d+: ", "", str(error))) from None
        if self.told is None:
            self.told = held
            tell_of_pieces(held, self.schema)
        return result


def _work(pieces: list[Piece], load: Load, target: str, function: Callable[..., Any], number: int) -> Any:
    with terminal.holding() as held:
        loaded = load(pieces[number])
    if loaded is None:
        return None, held
    with terminal.holding(), naming_places(target, loaded.places):  # One piece's counts would mislead.
        return function(number, *loaded.arguments), held


def _merge(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    (a, earlier), (b, later) = first, second
    return b if a is None else a if b is None else combine(a, b), earlier + later


def read_stream(
    stream: Stream,
    load: Load,
    roles: dict[str, str],
    classes: list[Any] | None,
    has_offset: bool = False,
    schema: Any = None,
) -> tuple[Any, dict[str, int]]:
    """The library's rows, and how many were set aside for each reason. A small table ends up in memory."""
    partitions = PiecePartitions(stream, load, roles["target"], schema)

    def set_aside() -> dict[str, int]:
        topics = ((topic, count) for topic, (count, _) in (partitions.told or {}).items())
        return {
            topic[1]: count for topic, count in topics if isinstance(topic, tuple) and topic[0] == SET_ASIDE
        }

    try:
        rows = read_partitioned(
            partitions, True, "weight" in roles or None, has_offset or None, None, classes is not None
        )
    except InputError as error:
        if str(error).startswith("X is empty"):
            raise nothing_usable(stream.source, set_aside() or ["it has none"]) from None
        if classes and (only := re.match(r"y has only one class, '(\d+)'", str(error))):
            check_classes(roles["target"], pl.Series([classes[int(only[1])]]), 1)
        raise
    return rows, set_aside()


def sample_of(rows: Any) -> tuple[pl.DataFrame, Any]:
    """X as it was loaded, and the library's rows: all of them if they are in memory."""
    return sampled(rows.table.native), rows.sample if rows.table.is_partitioned else rows
