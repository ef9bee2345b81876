"""Several linear fits with the same terms, which score new rows in one matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.data.design import scores
from minrisk.data.encoding import encode
from minrisk.data.storage import Storage
from minrisk.models.linear_fit import LinearFit, add_offsets

Array = np.ndarray


@dataclass
class Stacked:
    """coefs: a row for each fit, for the terms less the centres of the `first`."""

    first: LinearFit
    coefs: Array

    @classmethod
    def of(cls, fits: Sequence[LinearFit]) -> "Stacked | None":
        first = fits[0]
        if first.schema.formula is not None or any(fit.coef.shape != first.coef.shape[-1:] for fit in fits):
            return None
        # Names tell apart whatever a resample learnt of the terms, but a plain table may have a million.
        is_plain = all(fit.schema.is_plain for fit in fits)
        if not is_plain and any(fit.schema.term_names != first.schema.term_names for fit in fits):
            return None
        coefs = np.array([fit.coef for fit in fits])
        coefs[:, 0] += [fit.coef @ (first.centres - fit.centres) for fit in fits]
        return cls(first, coefs)

    def averaged(self) -> "Stacked":
        return Stacked(self.first, self.coefs.mean(axis=0, keepdims=True))

    def encoded(self, X: Any, offset: Any) -> tuple[Storage, Array | None] | None:
        """None where there are gaps, which each fit fills in its own way."""
        first, schema = self.first, self.first.schema
        table = schema.align(X)
        offset = first.given_offset(offset, table.n_rows)
        storage, own_offset, gaps = encode(schema, table)
        storage.centres = first.centres[storage.dense_terms]
        return None if gaps else (storage, add_offsets(offset, own_offset))

    def scores(self, storage: Storage, offset: Array | None) -> Array:
        """Fits by rows. A missing number gives NaN."""
        coefs = storage.adapted(self.coefs, self.first.centres)
        return np.atleast_2d(scores(storage, coefs[0] if len(coefs) == 1 else coefs, offset))
