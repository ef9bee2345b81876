"""The reasons that `predict --explain` writes beside each answer."""

from typing import Any

import numpy as np
import polars as pl

from minrisk.decisions.reasons import strongest


def reason_columns(
    names: list[str], X: pl.DataFrame, pushes: Any, strength: Any, most: int
) -> dict[str, Any]:
    """Cells such as `duration = 48 (+0.76)` or `message[prize] (+4.1)`, with the push on the link's scale."""
    labels, reasons = pl.Series(names, dtype=pl.String), {}
    is_column = labels.is_in(X.columns).to_numpy()
    for rank, columns in enumerate(strongest(strength, most).T, 1):
        text = pl.repeat(None, X.height, dtype=pl.String, eager=True)
        if len(rows := np.flatnonzero(columns >= 0)):
            columns = columns[rows]
            push, subject = pl.Series(pushes[rows, columns]), labels.gather(columns)
            for j in np.unique(columns[is_column[columns]]):
                among = np.flatnonzero(columns == j)
                subject = subject.scatter(among, f"{names[j]} = " + _text(X[names[j]].gather(rows[among])))
            sign = pl.Series([" (-", " (+"]).gather((push >= 0).cast(pl.UInt8))
            text = text.scatter(rows, subject + sign + _text(push.abs().round_sig_figs(3)) + ")")
        reasons[f"reason_{rank}"] = text
    return reasons


def _text(values: pl.Series) -> pl.Series:
    text = values.cast(pl.String)
    if values.dtype.is_float() or values.dtype.is_temporal():
        text = text.str.replace(r"( 00:00:00)?\.0+$", "")
    return text.fill_null("missing")
