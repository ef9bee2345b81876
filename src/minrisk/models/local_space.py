"""How a local fit sees a table: as points, between which distances are measured."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.columns import Columns
from minrisk.data.encoding import encode, report_gaps
from minrisk.data.learning import learn
from minrisk.data.schema import Gap, Schema
from minrisk.data.storage import Storage
from minrisk.data.table import Table
from minrisk.errors import AliasWarning, DataWarning, InputError, counted, listed, notify
from minrisk.runtime.threads import chunks
from minrisk.solvers.local.basis import Monomials, monomials
from minrisk.solvers.local.fits import orthonormalise

Array = np.ndarray
MOST_PREDICTORS, MOST_AXES = 6, 12
USE_ADDITIVE = 'an additive model: formula="s(x) + ..." in a linear model, or --model additive'


class Located(NamedTuple):
    """Rows as points, axes by rows, with the offset that their columns give."""

    points: Array
    offset: Array | None
    gaps: list[Gap]


class Mixture(NamedTuple):
    """Points that stand in for rows. Each row's begin at its entry of `starts`; their shares add to 1."""

    points: Array
    starts: Array
    shares: Array

    def mean(self, values: Array) -> Array:
        """From points by columns to rows by columns."""
        return np.add.reduceat(values * self.shares[:, None], self.starts)


@dataclass
class LocalSpace:
    """Each axis is one of the schema's `terms`, less its centre, times its scale.

    The last `n_indicators` mark levels and missing numbers. Rows that differ in one such column are 1 apart.
    lows, highs: the range of the training points.
    """

    schema: Schema
    terms: Array
    n_indicators: int
    centres: Array
    scales: Array
    lows: Array
    highs: Array

    @classmethod
    def learn(
        cls, table: Table, weights: Array | None, columns: Columns | None, standardize: bool
    ) -> tuple["LocalSpace", Located]:
        schema, storage, (_, variances), offset, gaps = learn(table, columns, None, weights)
        if schema.texts:
            names = listed(schema.name(text.position) for text in schema.texts)
            raise InputError(
                f"A local fit cannot use the free text in {names}. Ignore such columns, or use a linear "
                "model or naive Bayes."
            )
        starts = schema.first_terms()
        numbers = starts[schema.numbers][variances[starts[schema.numbers]] > 0]
        indicators = {int(starts[j]) + 1: 1.0 for j in schema.indicated if variances[starts[j] + 1] > 0}
        categories = [category for category in schema.categories if len(category.levels) > 1]
        _check_width(len(numbers) + len(categories), len(numbers) + len(indicators), categories, schema)
        for category in categories:
            first, count = int(starts[category.position]), len(category.levels)
            indicators |= (
                {first + 1: 1.0} if count == 2 else dict.fromkeys(range(first, first + count), 0.5**0.5)
            )
        if not len(numbers) and not indicators:
            numbers = np.zeros(1, dtype=np.intp)  # The intercept: every row is at the same point.
        terms = np.array([*numbers, *indicators], dtype=np.intp)
        points, masses = _values(storage, terms), as_masses(weights)
        centres, scales = np.zeros(len(terms)), np.array([1.0] * len(numbers) + [*indicators.values()])
        if len(terms) > 1:
            for j, values in enumerate(points[: len(numbers)]):
                centres[j], spread = _middle_and_spread(values, masses)
                scales[j] = 1 / (spread or np.sqrt(variances[terms[j]])) if standardize else 1.0
            points = (points - centres[:, None]) * scales[:, None]
            kept = np.append(_are_new(points[: len(numbers)]), np.ones(len(indicators), dtype=bool))
            terms, centres, scales, points = terms[kept], centres[kept], scales[kept], points[kept]
        space = cls(schema, terms, len(indicators), centres, scales, points.min(axis=1), points.max(axis=1))
        return space, Located(points, offset, gaps)

    @property
    def n_numbers(self) -> int:
        return len(self.terms) - self.n_indicators

    def names(self) -> list[str]:
        return [self.schema.term_name(term) for term in self.terms.tolist()]

    def basis(self, degree: int) -> Monomials:
        return monomials((1,) * len(self.terms), degree, self.n_indicators)

    def in_user_units(self, axis: int, values: Any) -> Any:
        return values / self.scales[axis] + self.centres[axis]

    def locate(self, X: Any) -> Located:
        table = self.schema.align(X).with_whole_entries()
        storage, offset, gaps = encode(self.schema, table, self.schema.numbers)
        points = _values(storage, self.terms)
        if self.centres.any() or (self.scales != 1).any():
            points = (points - self.centres[:, None]) * self.scales[:, None]
        return Located(points, offset, gaps)

    def over_levels(self, points: Array) -> Mixture | None:
        """A point for every level in the place of each unseen one; None if there is none."""
        count, mixture = points.shape[1], None
        for category in self.schema.categories:
            levels = self.terms - self.schema.first_terms()[category.position]
            axes = np.flatnonzero((levels >= 0) & (levels < len(category.levels)))
            values, scales = points[axes], self.scales[axes, None]
            if (is_unseen := ((values != 0) & (values != scales)).any(axis=0)).any():
                starts, shares = (np.arange(count), np.ones(count)) if mixture is None else mixture[1:]
                copies = np.where(is_unseen, len(category.levels), 1)
                firsts, new = copies.cumsum() - copies, np.flatnonzero(is_unseen.repeat(copies))
                points, shares = points.repeat(copies, axis=1), shares.repeat(copies)
                codes = np.arange(len(new)) % len(category.levels)
                points[np.ix_(axes, new)] = scales * (levels[axes, None] == codes)
                shares[new] *= category.shares[codes]
                mixture = Mixture(points, firsts[starts], shares)
        return mixture

    def report_training(self, located: Located) -> None:
        report_gaps(self.schema, located.gaps)
        used = set(self.terms.tolist())
        unused = [g.name for g in self.schema.groups if used.isdisjoint(range(g.terms.start, g.terms.stop))]
        if unused:
            notify(f"Left out, as constant or implied by earlier columns: {listed(unused)}.", AliasWarning)

    def outside(self, points: Array) -> list[tuple[int, Gap]]:
        """Each numeric axis that some points leave the training range on, with those points."""
        found = []
        for j, (values, low, high) in enumerate(zip(points[: self.n_numbers], self.lows, self.highs)):
            if (excess := max(low - values.min(), values.max() - high)) > 0:
                name = self.schema.term_name(int(self.terms[j]))
                if excess > 1e12 * (high - low):
                    raise InputError(
                        f"The column {name!r} is too far outside its training range for a local fit."
                    )
                found.append((j, Gap(name, "outside", np.flatnonzero((values < low) | (values > high)))))
        return found

    def report_new(self, located: Located) -> None:
        report_gaps(self.schema, located.gaps)
        places = []
        for j, gap in self.outside(located.points):
            low, high = (self.in_user_units(j, ends[j]) for ends in (self.lows, self.highs))
            places.append(f"{gap.column!r} ({counted(len(gap.rows), 'row')}, not in {low:.6g} to {high:.6g})")
        if places:
            notify(
                f"Outside the training range, local fits are extrapolated: {', '.join(places)}.", DataWarning
            )


def weight_unit(weights: Array | None) -> float:
    """What counts as one row. Whole weights are repeats; others count in proportion to their mean."""
    return 1.0 if weights is None or (weights == np.rint(weights)).all() else float(weights.mean())


def as_masses(weights: Array | None) -> Array | None:
    return None if weights is None else weights / weight_unit(weights)


def _check_width(n_predictors: int, n_axes: int, categories: list[Any], schema: Schema) -> None:
    n_axes += sum(len(category.levels) - (len(category.levels) == 2) for category in categories)
    if n_predictors > MOST_PREDICTORS:
        raise InputError(
            f"A local fit takes up to {MOST_PREDICTORS} predictors, and there are {n_predictors:,}: among so "
            f"many, no row has near neighbours. Ignore some columns, or use {USE_ADDITIVE}."
        )
    if n_axes > MOST_AXES:
        raise InputError(
            f"A local fit takes up to {MOST_AXES} numbers and levels in all, and with those of "
            f"{listed(schema.name(category.position) for category in categories)} there are {n_axes:,}. "
            f"Ignore some columns, or use {USE_ADDITIVE}."
        )


def _values(storage: Storage, terms: Array) -> Array:
    if storage.is_all_dense and storage.sparse is None and terms.all():
        dense = storage.dense_values(slice(None))
        return np.array([dense[:, term - 1] for term in terms], dtype=np.float64)
    storage.centres = np.zeros(len(storage.centres))
    parts = chunks(slice(0, storage.n_rows), max(2**22 // storage.n_terms, 1))
    return np.ascontiguousarray(np.hstack([storage.expand(part)[terms] for part in parts]))


def _middle_and_spread(values: Array, masses: Array | None) -> tuple[float, float]:
    """The median, and the standard deviation without a tenth of the rows at each end."""
    if masses is None:
        values, masses = np.sort(values), np.ones(len(values))
    else:
        values, masses = values[order := values.argsort()], masses[order]
    totals = np.append(0.0, masses.cumsum())
    middle, cut = values[totals[1:].searchsorted(totals[-1] / 2)], np.ceil(totals[-1] / 10 - 1e-9)
    kept = np.diff(totals.clip(cut, max(totals[-1] - cut, cut)))
    kept[kept < 1e-6 * masses] = 0.0
    if (total := kept.sum()) < 1.5:
        return middle, 0.0
    return middle, float(
        np.sqrt(kept @ np.square(values - middle - kept @ (values - middle) / total) / (total - 1))
    )


def _are_new(points: Array) -> Array:
    """Which axes are no linear function of those before them."""
    terms = np.concatenate([np.ones((1, points.shape[1])), points])
    return orthonormalise((terms @ terms.T)[None])[0][0].diagonal()[1:] != 0
