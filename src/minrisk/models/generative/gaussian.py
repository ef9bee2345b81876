"""Numbers that are normal within each class, and independent."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.data.class_moments import (
    ClassWeights,
    ColumnMoments,
    Labelled,
    beyond_rounding,
    column_moments,
    degrees_of_freedom,
    ratio,
)
from minrisk.data.numbers import Numbers
from minrisk.data.schema import Schema
from minrisk.data.table import Table
from minrisk.models.generative.likelihood import Estimates, Likelihood, Skipped
from minrisk.models.generative.posterior import contrast
from minrisk.runtime.threads import chunks

Array = np.ndarray
_LONG_ROW = 16  # Shorter ones are turned into columns, along which the loops then run.


class Normals(NamedTuple):
    """Classes by columns, and masks of the columns that are constant overall, or else within some class."""

    mean: Array
    variance: Array
    is_constant: Array
    is_degenerate: Array


@dataclass
class NormalColumns(Likelihood):
    positions: Array
    weights: ClassWeights
    moments: ColumnMoments
    kind = "gaussian"

    @classmethod
    def tally(
        cls, positions: Array, table: Table, labelled: Labelled, weights: ClassWeights, skipped: Skipped
    ) -> "NormalColumns":
        moments, n_missing = column_moments(Numbers.of(table, positions), labelled)
        skipped.add("missing", positions, n_missing)
        return cls(positions, weights, moments)

    def merged(self, batch: "NormalColumns", schema: Schema, wider: Schema) -> "NormalColumns":
        return NormalColumns(self.positions, self.weights + batch.weights, self.moments + batch.moments)

    @cached_property
    def normals(self) -> Normals:
        """A class without spread gets the others', or else what one more, typical row would give it."""
        weight, squares, one_row = self.moments.weight, self.moments.squares, self.weights.one_row[:, None]
        centre, overall = self.moments.overall()
        mean, overall = np.where(weight > 0, self.moments.mean, centre), beyond_rounding(overall, centre)
        freedom = degrees_of_freedom(weight, one_row)
        variance = beyond_rounding(ratio(squares, freedom), mean)
        pooled = ratio((variance * freedom).sum(axis=0), freedom.sum(axis=0))
        of_one_more_row = overall * np.minimum(ratio(one_row, weight), 1.0)
        borrowed = np.where(weight > 0, np.where(pooled > 0, pooled, of_one_more_row), overall)
        is_degenerate = ((variance == 0) & (self.weights.total[:, None] > 0)).any(axis=0) & (overall > 0)
        variance = np.where(variance > 0, variance, borrowed) * (overall > 0)
        return Normals(mean, variance, overall == 0, is_degenerate)

    @cached_property
    def _parabolas(self) -> Array:
        """(mean, fall, peak) by classes by columns. Peaks are relative, so that units cost no digits."""
        mean, variance, is_constant, _ = self.normals
        peak = -0.5 * np.log(np.where(is_constant, 1.0, ratio(variance, variance[0])))
        width = -(-len(self.positions) // 4) * 4  # The kernel takes four at once.
        parabolas = np.zeros((3, len(mean), width))
        parabolas[..., : len(self.positions)] = mean, ratio(np.array(0.5), variance), peak
        return parabolas

    def read(self, schema: Schema, table: Table, skipped: Skipped) -> Numbers:
        return Numbers.of(table, self.positions)

    def prepare(self) -> None:
        self._parabolas  # noqa: B018

    def _by_column(self, values: Array, gaps: Array, k: int) -> Array:
        mean, fall, peak = self._parabolas[:, k, : len(self.positions)]
        terms = values - mean
        terms *= terms * fall
        np.subtract(peak, terms, out=terms)
        terms[gaps] = 0.0
        return terms

    def add_scores(self, data: Numbers, rows: slice, out: Array, skipped: Skipped) -> None:
        n_missing = np.zeros(data.width, dtype=np.int64)
        if data.is_small and not data.is_sparse:
            values = data.block(rows)
            if has_gaps := (gaps := np.isnan(values)).any():
                n_missing += gaps.sum(axis=0)
            for k, (mean, fall, peak) in enumerate(self._parabolas[..., : data.width].swapaxes(0, 1)):
                if has_gaps:
                    out[k] += self._by_column(values, gaps, k).sum(axis=1)
                else:
                    out[k] += peak.sum() - np.square(values - mean) @ fall
        elif data.is_sparse:
            for part in chunks(rows, max(2**20 // data.width, 16)):
                dense = Numbers(data.dense_block(part), part.stop - part.start)
                dense.is_small = data.n_rows * data.width <= 2**22
                scores = np.zeros((len(out), dense.n_rows))
                self.add_scores(dense, slice(0, dense.n_rows), scores, skipped)
                out[:, part.start - rows.start : part.stop - rows.start] += scores
        else:
            from minrisk.data.normal_kernels import add_normal_scores

            values, along_rows = data.compiled.dense.values, data.compiled.by_row and data.width >= _LONG_ROW
            add_normal_scores(values, rows.start, along_rows, self._parabolas, out, n_missing)
        skipped.add("missing", self.positions, n_missing)

    def parts(self, data: Numbers, schema: Schema, skipped: Skipped) -> Iterator[Array]:
        values = data.dense_block(slice(None))
        skipped.add("missing", self.positions, (gaps := np.isnan(values)).sum(axis=0))
        yield from contrast(
            np.array([self._by_column(values, gaps, k) for k in range(len(self.weights.total))])
        )

    def estimates(self, schema: Schema) -> Estimates:
        mean, variance, *_ = self.normals
        names = [f"{schema.name(j)} ({what})" for j in self.positions.tolist() for what in ("mean", "sd")]
        values = np.stack([mean, np.sqrt(variance)], axis=-1).reshape(len(mean), -1)
        return Estimates(names, np.repeat(self.positions, 2), values)
