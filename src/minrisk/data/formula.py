"""A learnt formula: factors, and terms that are products of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from minrisk.data.expressions import positions_in
from minrisk.data.factors import Factor, Request, learn_factor
from minrisk.data.lazy import at_once, span, together
from minrisk.data.levels import Category
from minrisk.data.smooths import Smooth
from minrisk.errors import InputError
from minrisk.runtime.threads import parallel_map

MOST_FORMULA_TERMS = 10_000_000


class Parsed(NamedTuple):
    requests: list[Request]
    terms: list[tuple[int, ...]]
    intercept: bool
    positions: list[int]
    categorical: set[int]


def over_factors(function: Callable[[Any], Any], items: list[Any], n_rows: int) -> list[Any]:
    return parallel_map(function, items) if n_rows > 20_000 else list(map(function, items))


def _roughness(factors: list[Factor]) -> np.ndarray:
    """Factors that are shrunk as a whole multiply. Otherwise each adds its own, at the others' usual size."""
    if all(factor.roughness.all() for factor in factors):
        return reduce(np.kron, [factor.roughness for factor in factors])
    parts = [reduce(np.kron, [f.roughness if f is one else f.spreads for f in factors]) for one in factors]
    return np.sum(parts, axis=0)


@dataclass(frozen=True)
class Formula:
    """Each of `terms` lists its factors. Categories are coded in full; `redundant` says what to leave out.

    ranges: each numeric column's ends in training.
    """

    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    ranges: Mapping[int, tuple[float, float]]

    @classmethod
    def learn(
        cls,
        parsed: Parsed,
        numbers: Mapping[int, np.ndarray],
        categories: Mapping[int, Category],
        weights: np.ndarray | None,
    ) -> "Formula":
        rows = next(iter(numbers.values()), np.empty(0))

        def learn_factors() -> list[Factor]:
            learn = partial(learn_factor, numbers=numbers, categories=categories, weights=weights)
            return together(rows, learn, parsed.requests, lambda f, items: over_factors(f, items, len(rows)))

        factors, ends = at_once(rows, learn_factors, lambda: together(rows, span, list(numbers.values())))
        formula = cls(tuple(factors), tuple(parsed.terms), parsed.intercept, dict(zip(numbers, ends)))
        if (size := sum(width for *_, width in formula.layout())) > MOST_FORMULA_TERMS:
            raise InputError(f"The formula has {size:,} coefficients; the limit is {MOST_FORMULA_TERMS:,}.")
        return formula

    def products(self) -> list[list[Factor]]:
        return [[self.factors[k] for k in term] for term in self.terms]

    def layout(self) -> list[tuple[str, list[int], int]]:
        """Each formula term's name, columns and number of coefficients."""
        return [
            (
                ":".join(factor.name for factor in factors),
                sorted({j for factor in factors for j in positions_in(factor.expression)}),
                prod(len(factor.suffixes) for factor in factors),
            )
            for factors in self.products()
        ]

    def term_names(self) -> list[str]:
        return [
            ":".join(parts)
            for factors in self.products()
            for parts in product(
                *([factor.name + suffix for suffix in factor.suffixes] for factor in factors)
            )
        ]

    def indicators(self) -> np.ndarray:
        is_indicator = [all(factor.base is not None for factor in factors) for factors in self.products()]
        return np.repeat(is_indicator, [width for *_, width in self.layout()])

    @cached_property
    def is_smooth(self) -> list[bool]:
        """For each formula term, whether it has an `s`."""
        return [any(f.is_shrunk or isinstance(f.basis, Smooth) for f in each) for each in self.products()]

    def roughness(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *map(_roughness, self.products())])

    def redundant(self, intercept: bool) -> np.ndarray:
        """A category's base level is left out of a term where the rest of that term is already spanned."""
        spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
        masks = [np.empty(0, dtype=bool)]
        plain = {repr(f.expression): k for k, f in enumerate(self.factors) if f.basis is None}
        lines = [  # s(x) spans x.
            plain.get(repr(f.expression), k) if isinstance(f.basis, Smooth) and not f.roughness[0] else k
            for k, f in enumerate(self.factors)
        ]
        for term in self.terms:
            kept = [np.ones(len(self.factors[k].suffixes), dtype=bool) for k in term]
            if any(self.factors[k].is_shrunk for k in term):  # It may come out as zero, so it spans nothing.
                masks.append(~reduce(np.kron, kept))
                continue
            for k, levels in zip(term, kept):
                if self.factors[k].base is not None:
                    if frozenset(term) - {k} in spanned and len(levels) > 1:
                        levels[self.factors[k].base] = False
                    spanned.add(frozenset(term) - {k})
            spanned |= {frozenset(term), frozenset(lines[k] for k in term)}
            masks.append(~reduce(np.kron, kept))
        return np.concatenate(masks)
