"""A stream's pieces as the partitions that the library's passes run over."""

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
from minrisk.app.targets import one_class
from minrisk.data.lazy import sampled
from minrisk.errors import OneClassError
from minrisk.models.partitioned_rows import read_partitioned
from minrisk.runtime.partitions import Partitions


class Loaded(NamedTuple):
    """What a pass gets of a piece, and where those rows are."""

    arguments: tuple[Any, ...]
    places: Places | None = None

    @classmethod
    def usable(cls, X: pl.DataFrame, vectors: dict[str, pl.Series], unusable: Unusable) -> "Loaded | None":
        """X, y, the weights, the offset and the groups of the rows that can be used, if any can."""
        usable = unusable.usable()
        X = X.filter(usable) if unusable.tell(SET_ASIDE) else X
        own = (vector(vectors.get(role), usable) for role in VECTORS)
        return cls((X, *own), unusable.table.places_of(usable)) if usable.any() else None


Load = Callable[[Piece], Loaded | None]


class PiecePartitions(Partitions):
    """Every pass loads each piece anew. The first gives the notices of that, and keeps them as `told`.

    schema: a fitted model's, if the pieces note their gaps.
    """

    def __init__(self, stream: Stream, load: Load, target: str = "", schema: Any = None) -> None:
        self.n_partitions, self.lengths = len(stream.pieces), None
        self.pieces, self.recipes = [()] * self.n_partitions, None
        self.is_persisted = self.is_shuffled = False
        self.call = partial(_work, stream.pieces, load, target)
        self.source, self.schema = stream.source, schema
        self.told: terminal.Held | None = None

    def reduce(self, function: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> Any:
        result, held = super().reduce(function, partial(_merge, combine))
        if self.told is None:
            self.told = held
            tell_of_pieces(held, self.schema)
            if result is None:
                raise nothing_usable(self.source, self.set_aside or ["it has none"])
        return result

    @property
    def set_aside(self) -> dict[str, int]:
        """The number of rows, by reason."""
        held = self.told or terminal.Held()
        return {topic[1]: held[topic][0] for topic in held.topics(SET_ASIDE)}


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
    try:
        rows = read_partitioned(
            partitions, True, "weight" in roles or None, has_offset or None, None, classes is not None
        )
    except OneClassError as error:  # The library saw only its position.
        raise one_class(roles["target"], (classes or [])[int(error.label)]) from None
    return rows, partitions.set_aside


def sample_of(rows: Any) -> tuple[pl.DataFrame, Any]:
    """X as it was loaded, and the library's rows: all of them if they are in memory."""
    return sampled(rows.table.native), rows.sample if rows.table.is_partitioned else rows
