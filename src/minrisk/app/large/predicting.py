"""`predict` on a stream: each piece is answered and written in turn, and spoken of at the end."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from minrisk.app import terminal
from minrisk.app.answers import Answerable, answer, read_answerable
from minrisk.app.deciding import asks_estimate, under_priors
from minrisk.app.files.outputs import write_pieces
from minrisk.app.files.pieces import Piece
from minrisk.app.files.table import no_rows
from minrisk.app.large.notices import check_conventions, note_conventions, note_gaps, tell_of_pieces
from minrisk.app.large.stream import Stream
from minrisk.app.saved import Saved
from minrisk.app.shifts import tell_of_shift
from minrisk.errors import DataWarning

_SAMPLED_CELLS = 4_000_000


def predict_stream(
    saved: Saved,
    stream: Stream,
    out: Path,
    explain: int,
    offset: str | None,
    priors: str | None,
    step: Callable[[str], None],
) -> Counter[Any]:
    """One pass, after another for any estimate of the priors."""
    share = min(_SAMPLED_CELLS / (len(saved.input_names) + 40) / stream.n_rows, 1.0)
    X, offsets = pl.DataFrame(), None
    if saved.rule is not None and asks_estimate(priors):
        X, offsets = _joined(list(stream.each(partial(_sample_piece, saved, offset, share))))
    saved = replace(saved, rule=under_priors(saved.rule, priors, X, None, offsets))
    counts, held, samples = Counter[Any](), terminal.Held(), []

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal held
        for frame, own, notices, sample in stream.each(partial(_answer_piece, saved, explain, offset, share)):
            counts.update(own)
            samples.append(sample)
            held += notices
            check_conventions(held)
            yield frame
        if not counts.total():
            raise no_rows(stream.source)

    step(f"Predicting, and writing {out}")
    write_pieces(frames(), out, like=stream.pieces[0].layout)
    tell_of_pieces(held, saved.model.schema_)
    tell_of_shift(saved.profile, _joined(samples)[0], stream.source)
    stream.tell()
    return counts


def _answer_piece(saved: Saved, explain: int, offset: str | None, share: float, piece: Piece) -> Any:
    with terminal.holding() as held, warnings.catch_warnings(action="ignore", category=DataWarning):
        table = piece.read(as_text=True)
        rows = read_answerable(saved, offset, table)
        frame, counts, gaps = answer(saved, explain, table, table.frame, rows)
        note_conventions(table)
        note_gaps(gaps)
    return frame, counts, held, _some(rows, share, piece)


def _sample_piece(saved: Saved, offset: str | None, share: float, piece: Piece) -> Any:
    with terminal.holding():
        return _some(read_answerable(saved, offset, piece.read()), share, piece)


def _some(rows: Answerable, share: float, piece: Piece) -> tuple[pl.DataFrame, np.ndarray | None]:
    chosen = np.flatnonzero(np.random.default_rng(piece.first_row).random(rows.X.height) < share)
    X = rows.X[chosen].with_columns(pl.col(pl.Enum).cast(pl.Categorical))
    return X, None if rows.offset is None else rows.offset[chosen]


def _joined(samples: list[tuple[pl.DataFrame, Any]]) -> tuple[pl.DataFrame, np.ndarray | None]:
    frames, offsets = zip(*samples)
    return pl.concat(frames, how="vertical_relaxed"), None if offsets[0] is None else np.concatenate(offsets)
